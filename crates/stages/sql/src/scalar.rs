//! Expressions over one row: literals, logic, comparisons, CASE, CAST and subqueries.

use marketkit_core::Variable;
use marketkit_core::prelude::*;
use sqlparser::ast::{
    self, BinaryOperator as Op, CastKind, CeilFloorKind, DateTimeField, ExactNumberInfo,
    Expr as Node, UnaryOperator, Value,
};

use crate::call::Call;
use crate::dates::{self, Unit};
use crate::planner::Planner;
use crate::refuse::{at, shown, unsupported};
use crate::relation::Relation;
use crate::types::{MAX_DECIMALS, Type, Typed, convert, mismatch, unify, unify_pair};
use crate::{arithmetic, limits, text};

fn boolean(expr: Expr, negated: bool) -> Typed {
    Typed::new(if negated { expr.not() } else { expr }, Type::Boolean)
}

impl Planner<'_> {
    /// Translates an expression whose names are resolved against `rows`.
    pub fn scalar(&self, node: &Node, rows: &Relation) -> Result<Typed> {
        self.translate(node, rows)
            .and_then(|value| limits::check_plan(&value.expr).map(|()| value))
            .map_err(|error| at(node, error))
    }

    pub fn condition(&self, node: &Node, rows: &Relation) -> Result<Expr> {
        let value = self.scalar(node, rows)?;
        let found = value.ty.name();
        let not_a_condition = |_| {
            at(
                node,
                Error::usage(format!("{} is {found}, not a condition", shown(node)))
                    .fix("compare it with something"),
            )
        };
        value
            .widen(Type::Boolean, self.timezone)
            .map_err(not_a_condition)
    }

    fn translate(&self, node: &Node, rows: &Relation) -> Result<Typed> {
        let value = |node: &Node| self.scalar(node, rows);
        let call = |name: &str, nodes: Vec<&Node>| {
            self.function(name, nodes.into_iter().map(value).collect::<Result<_>>()?)
        };
        let is = |node: &Node, truth: bool| {
            Ok::<_, Error>(self.condition(node, rows)?.eq_missing(lit(truth)))
        };
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        Ok(match node {
            Node::Identifier(id) => rows
                .by_id(&id.value)
                .ok_or_else(|| unsupported(format!("{} in this place", shown(node))))?
                .typed(),
            Node::Value(ast::ValueWithSpan {
                value: Value::Placeholder(name),
                ..
            }) => self.variable(name)?,
            Node::Value(literal) => self::literal(&literal.value)?,
            Node::TypedString(typed) => {
                self.cast(self::literal(&typed.value.value)?, &typed.data_type, true)?
            }
            Node::IsNull(inner) => boolean(value(inner)?.expr.is_null(), false),
            Node::IsNotNull(inner) => boolean(value(inner)?.expr.is_null(), true),
            Node::IsTrue(inner) | Node::IsNotTrue(inner) => {
                boolean(is(inner, true)?, matches!(node, Node::IsNotTrue(_)))
            }
            Node::IsFalse(inner) | Node::IsNotFalse(inner) => {
                boolean(is(inner, false)?, matches!(node, Node::IsNotFalse(_)))
            }
            Node::IsDistinctFrom(a, b) | Node::IsNotDistinctFrom(a, b) => {
                let (a, b, _) = unify_pair(value(a)?, value(b)?, self.timezone)?;
                boolean(a.eq_missing(b), matches!(node, Node::IsDistinctFrom(..)))
            }
            Node::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => boolean(self.condition(expr, rows)?, true),
            Node::UnaryOp {
                op: UnaryOperator::Plus,
                expr,
            } => arithmetic::binary(Typed::integer(0), &Op::Plus, value(expr)?, self.timezone)?,
            Node::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => match expr.as_ref() {
                Node::Value(ast::ValueWithSpan {
                    value: Value::Number(digits, _),
                    ..
                }) => number(&format!("-{digits}"))?,
                other => {
                    arithmetic::binary(Typed::integer(0), &Op::Minus, value(other)?, self.timezone)?
                }
            },
            Node::BinaryOp { left, op, right } => self.binary(left, op, right, rows)?,
            Node::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let tested = value(expr)?;
                let from_low = self.compare(tested.clone(), &Op::GtEq, value(low)?)?;
                boolean(
                    from_low.and(self.compare(tested, &Op::LtEq, value(high)?)?),
                    *negated,
                )
            }
            Node::InList {
                expr,
                list,
                negated,
            } => boolean(
                self.in_list(value(expr)?, list.iter().map(value).collect::<Result<_>>()?)?,
                *negated,
            ),
            Node::InSubquery {
                expr,
                subquery,
                negated,
            } => boolean(
                self.in_column(value(expr)?, self.one_column(subquery, rows)?)?,
                *negated,
            ),
            Node::Exists { subquery, negated } => boolean(
                lit(self
                    .subquery(subquery, rows)?
                    .plan
                    .limit(1)
                    .collect()?
                    .height()
                    > 0),
                *negated,
            ),
            Node::Subquery(query) => self.one_value(query, rows)?,
            Node::Like {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            }
            | Node::ILike {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            } => {
                let escape = escape_char
                    .clone()
                    .and_then(|escape| escape.into_string()?.chars().next());
                boolean(
                    text::like(
                        value(expr)?,
                        value(pattern)?,
                        escape,
                        matches!(node, Node::ILike { .. }),
                    )?,
                    *negated,
                )
            }
            Node::Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let test = |when: &Node| match operand {
                    Some(operand) => self.compare(value(operand)?, &Op::Eq, value(when)?),
                    None => self.condition(when, rows),
                };
                let (mut branches, mut left) =
                    (Vec::new(), self.taken.clone().unwrap_or(lit(true)));
                let result = |node, taken| self.in_branch(taken).scalar(node, rows);
                for branch in conditions {
                    let test = test(&branch.condition)?;
                    let holds = test.clone().eq_missing(lit(true));
                    branches.push((
                        test,
                        result(&branch.result, left.clone().and(holds.clone()))?,
                    ));
                    left = left.and(holds.not());
                }
                self.case(
                    branches,
                    else_result
                        .as_deref()
                        .map_or(Ok(Typed::null()), |node| result(node, left))?,
                )?
            }
            Node::Cast {
                kind,
                expr,
                data_type,
                array: false,
                format: None,
            } => {
                let (value, strict) = (
                    value(expr)?,
                    matches!(kind, CastKind::Cast | CastKind::DoubleColon),
                );
                self.cast(
                    if strict && value.ty == Type::Text {
                        self.where_taken(value)
                    } else {
                        value
                    },
                    data_type,
                    strict,
                )?
            }
            Node::Extract { field, expr, .. } => {
                dates::part(&field.to_string(), value(expr)?, self.timezone)?
            }
            Node::Ceil { expr, field } if *field == WHOLE => call("ceil", vec![expr])?,
            Node::Floor { expr, field } if *field == WHOLE => call("floor", vec![expr])?,
            Node::Position { expr, r#in } => call("strpos", vec![r#in, expr])?,
            Node::Substring {
                expr,
                substring_from: Some(from),
                substring_for,
                ..
            } => call(
                "substr",
                [expr.as_ref(), from]
                    .into_iter()
                    .chain(substring_for.as_deref())
                    .collect(),
            )?,
            Node::Trim {
                expr,
                trim_where,
                trim_what,
                trim_characters,
            } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what
                    .as_deref()
                    .into_iter()
                    .chain(trim_characters.iter().flatten());
                call(
                    name,
                    [expr.as_ref()].into_iter().chain(characters).collect(),
                )?
            }
            Node::Function(function) => {
                let parts = Call::new(function)?;
                if function.over.is_some()
                    || crate::aggregate::AGGREGATES.contains(&parts.name.as_str())
                {
                    let error =
                        Error::usage(format!("{} cannot be used in this place", shown(node)));
                    return Err(error.fix(
                        "compute it in a subquery, or filter on it with HAVING (aggregates) or QUALIFY (windows)",
                    ));
                }
                if parts.distinct || parts.filter.is_some() {
                    return Err(unsupported(shown(node)));
                }
                match parts.name.as_str() {
                    "time_filter" => boolean(self.time_filter(&parts.arguments, rows)?, false),
                    name => call(name, parts.arguments)?,
                }
            }
            other => return Err(unsupported(shown(other))),
        })
    }

    /// Polars computes every branch of a CASE for every row, so what can fail is given nulls in the
    /// rows of other branches.
    pub fn where_taken(&self, value: Typed) -> Typed {
        match self.taken.clone().filter(|_| value.literal.is_none()) {
            Some(taken) => Typed::new(when(taken).then(value.expr).otherwise(lit(NULL)), value.ty),
            None => value,
        }
    }

    fn variable(&self, placeholder: &str) -> Result<Typed> {
        let variables = &self.context.variables;
        match placeholder
            .strip_prefix('$')
            .and_then(|name| variables.get(name))
        {
            Some(Variable::Null) => Ok(Typed::null()),
            Some(Variable::Boolean(truth)) => literal(&Value::Boolean(*truth)),
            Some(Variable::Number(digits)) => number(digits),
            Some(Variable::Text(text)) => Ok(Typed::text(text)),
            None if variables.is_empty() => Err(Error::usage(format!(
                "there is no variable `{placeholder}`"
            ))
            .fix("give it a value under [variables] in the job file")),
            None => Err(
                Error::usage(format!("there is no variable `{placeholder}`")).fix(words::suggest(
                    placeholder,
                    variables.keys().map(|name| format!("${name}")),
                )),
            ),
        }
    }

    fn binary(&self, left: &Node, op: &Op, right: &Node, rows: &Relation) -> Result<Typed> {
        let value = |node: &Node| self.scalar(node, rows);
        Ok(match (left, op, right) {
            (_, Op::And, _) => boolean(
                self.condition(left, rows)?
                    .and(self.condition(right, rows)?),
                false,
            ),
            (_, Op::Or, _) => boolean(
                self.condition(left, rows)?.or(self.condition(right, rows)?),
                false,
            ),
            (_, Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq, _) => {
                boolean(self.compare(value(left)?, op, value(right)?)?, false)
            }
            (_, Op::StringConcat, _) => Typed::new(
                text::to_text(value(left)?, self.timezone)?
                    + text::to_text(value(right)?, self.timezone)?,
                Type::Text,
            ),
            (moment, Op::Plus | Op::Minus, Node::Interval(interval))
            | (Node::Interval(interval), Op::Plus, moment) => {
                let (count, unit) = dates::interval(interval)?;
                dates::add(
                    value(moment)?,
                    Typed::integer(if *op == Op::Minus { -count } else { count }),
                    unit,
                    self.timezone,
                )?
            }
            _ => match (value(left)?, value(right)?) {
                (a, b) if a.ty == Type::Date && b.ty == Type::Date && *op == Op::Minus => {
                    dates::difference(Unit::Day, b, a, self.timezone)?
                }
                (a, b)
                    if a.ty == Type::Date
                        && b.ty == Type::Integer
                        && matches!(op, Op::Plus | Op::Minus) =>
                {
                    dates::add(
                        a,
                        arithmetic::binary(Typed::integer(0), op, b, self.timezone)?,
                        Unit::Day,
                        self.timezone,
                    )?
                }
                (a, b) if a.ty.is_temporal() || b.ty.is_temporal() => {
                    return Err(unsupported(format!(
                        "`{op}` on {} and {}",
                        a.ty.name(),
                        b.ty.name()
                    ))
                    .fix("use datediff('day', start, end), or add an INTERVAL '7 days'"));
                }
                (a, b) => arithmetic::binary(a, op, b, self.timezone)?,
            },
        })
    }

    pub fn compare(&self, left: Typed, op: &Op, right: Typed) -> Result<Expr> {
        let is_equality = matches!(op, Op::Eq | Op::NotEq);
        let (left, right) = if is_equality {
            (as_id(left.clone(), right.ty), as_id(right, left.ty))
        } else {
            (left, right)
        };
        let (left, right, _) = unify_pair(left, right, self.timezone)?;
        Ok(match op {
            Op::Eq => left.eq(right),
            Op::NotEq => left.neq(right),
            Op::Lt => left.lt(right),
            Op::LtEq => left.lt_eq(right),
            Op::Gt => left.gt(right),
            _ => left.gt_eq(right),
        })
    }

    pub fn case(&self, branches: Vec<(Expr, Typed)>, otherwise: Typed) -> Result<Typed> {
        let (tests, results): (Vec<Expr>, Vec<Typed>) = branches.into_iter().unzip();
        let (mut results, ty) = unify([results, vec![otherwise]].concat(), self.timezone)?;
        let mut expr = results.remove(tests.len());
        for (test, result) in tests.into_iter().zip(results).rev() {
            expr = when(test).then(result).otherwise(expr);
        }
        Ok(Typed::new(expr, ty))
    }

    fn in_list(&self, tested: Typed, list: Vec<Typed>) -> Result<Expr> {
        let list: Vec<Typed> = list
            .into_iter()
            .map(|item| as_id(item, tested.ty))
            .collect();
        if list
            .iter()
            .any(|item| item.literal.is_none() && item.ty != Type::Null)
        {
            return list.into_iter().try_fold(lit(false), |any, item| {
                Ok(any.or(self.compare(tested.clone(), &Op::Eq, item)?))
            });
        }
        // A set, since a long chain of ORs would be slow and deep.
        let (mut values, ty) = unify([vec![tested], list].concat(), self.timezone)?;
        let tested = Typed::new(values.remove(0), ty);
        let values: Vec<Expr> = values
            .into_iter()
            .enumerate()
            .map(|(index, value)| value.alias(index.to_string()))
            .collect();
        let mut members = Column::new_empty("members".into(), &ty.data_type(self.timezone));
        for member in DataFrame::empty()
            .lazy()
            .select(values)
            .collect()?
            .columns()
        {
            members.append(member)?;
        }
        self.in_column(tested, (members, ty))
    }

    /// True if found; otherwise null if a null might have been it, else false.
    fn in_column(&self, tested: Typed, (members, ty): (Column, Type)) -> Result<Expr> {
        if members.is_empty() {
            return unify_pair(tested, Typed::new(lit(NULL), ty), self.timezone)
                .map(|_| lit(false));
        }
        let has_null = members.has_nulls();
        let (tested, members, _) = unify_pair(
            tested,
            Typed::new(lit(members.take_materialized_series()), ty),
            self.timezone,
        )?;
        let members = DataFrame::empty()
            .lazy()
            .select([members.alias("members")])
            .collect()?;
        let found = tested.is_in(
            lit(Scalar::new_list(
                members.column("members")?.as_materialized_series().clone(),
            )),
            false,
        );
        Ok(if has_null {
            found.or(lit(NULL).cast(DataType::Boolean))
        } else {
            found
        })
    }

    fn one_column(&self, query: &ast::Query, rows: &Relation) -> Result<(Column, Type)> {
        let Relation {
            plan, attributes, ..
        } = self.subquery(query, rows)?;
        let [only] = attributes.as_slice() else {
            return Err(Error::usage(format!(
                "the subquery gives {} columns where one is needed",
                attributes.len()
            ))
            .fix("select one column"));
        };
        Ok((frame::collect(plan)?.column(&only.id)?.clone(), only.ty))
    }

    fn one_value(&self, query: &ast::Query, rows: &Relation) -> Result<Typed> {
        let (values, ty) = self.one_column(query, rows)?;
        let value = match values.len() {
            0 => AnyValue::Null,
            1 => values.get(0)?.into_static(),
            many => {
                return Err(Error::failed(format!(
                    "the subquery gives {many} rows where one value is needed"
                ))
                .fix("use IN, an aggregate, or ORDER BY with LIMIT 1"));
            }
        };
        Ok(Typed::new(
            lit(Scalar::new(values.dtype().clone(), value)),
            ty,
        ))
    }

    /// A failed conversion is an error if `strict`, else null.
    fn cast(&self, value: Typed, target: &ast::DataType, strict: bool) -> Result<Typed> {
        use ast::DataType as T;
        let wanted = match target {
            T::Text | T::String(None) | T::Varchar(None) => {
                return Ok(Typed::new(text::to_text(value, self.timezone)?, Type::Text));
            }
            T::Date => return dates::to_date(value, strict, self.timezone),
            T::Timestamp(None, _) | T::Datetime(None) => {
                return dates::to_timestamp(value, strict, self.timezone);
            }
            T::Bool | T::Boolean => Type::Boolean,
            T::Int(_) | T::Integer(_) | T::BigInt(_) | T::SmallInt(_) | T::Int64 => Type::Integer,
            T::Float(_) | T::Real | T::Double(_) | T::DoublePrecision | T::Float64 | T::Float8 => {
                Type::Float
            }
            T::Decimal(digits) | T::Numeric(digits) => match *digits {
                ExactNumberInfo::None => Type::Decimal(marketkit_core::money::SCALE),
                ExactNumberInfo::Precision(_) => Type::Decimal(0),
                ExactNumberInfo::PrecisionAndScale(_, scale)
                    if (0..=MAX_DECIMALS as i64).contains(&scale) =>
                {
                    Type::Decimal(scale as usize)
                }
                ExactNumberInfo::PrecisionAndScale(..) => return Err(unsupported(shown(target))),
            },
            other => return Err(unsupported(format!("the type {}", shown(other)))),
        };
        let expr = match (value.ty, wanted) {
            (Type::Null, _) => return Ok(Typed::new(value.widen(wanted, self.timezone)?, wanted)),
            (Type::Date | Type::Timestamp | Type::Opaque, _) | (Type::Text, Type::Boolean) => {
                return Err(mismatch(wanted, value.ty).fix("use a comparison, EXTRACT or datediff"));
            }
            (Type::Decimal(_), Type::Integer) => self.function("trunc", vec![value])?.expr,
            (Type::Decimal(_) | Type::Float, Type::Decimal(scale)) => {
                self.function("round", vec![value, Typed::integer(scale as i64)])?
                    .expr
            }
            // Polars would take a half to the even digit.
            (Type::Text, Type::Decimal(scale)) if scale < MAX_DECIMALS => {
                let widest =
                    T::Decimal(ExactNumberInfo::PrecisionAndScale(38, MAX_DECIMALS as i64));
                return self.cast(self.cast(value, &widest, strict)?, target, strict);
            }
            (Type::Boolean, _) => value.expr.cast(DataType::Int64),
            (Type::Text, _) => value.expr.str().strip_chars(lit(" ")),
            _ => value.expr,
        };
        let stored = wanted.data_type(self.timezone);
        let fix = "correct it, or use TRY_CAST, which gives null";
        Ok(Typed::new(
            if strict {
                convert(expr, stored, wanted.name(), fix)
            } else {
                expr.cast(stored)
            },
            wanted,
        ))
    }
}

/// Ids are text, so `customer_id = 12347` means `customer_id = '12347'`.
fn as_id(value: Typed, other: Type) -> Typed {
    match &value.literal {
        Some(digits) if value.ty == Type::Integer && other == Type::Text => Typed::text(digits),
        _ => value,
    }
}

fn literal(value: &Value) -> Result<Typed> {
    Ok(match value {
        Value::Null => Typed::null(),
        Value::Boolean(truth) => Typed::new(lit(*truth), Type::Boolean),
        Value::SingleQuotedString(text) => Typed::text(text),
        Value::Number(digits, _) => number(digits)?,
        other => return Err(unsupported(shown(other))),
    })
}

/// A literal with a point is exact, so that `amount * 1.2` stays money.
fn number(text: &str) -> Result<Typed> {
    let scale = text
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len());
    let (scalar, ty) = match (
        text.parse::<i64>(),
        text.replace('.', "").parse::<i128>(),
        text.parse::<f64>(),
    ) {
        (Ok(whole), ..) => (Scalar::from(whole), Type::Integer),
        (_, Ok(digits), _) if scale <= MAX_DECIMALS && text.len() <= 38 => {
            (Scalar::new_decimal(digits, 38, scale), Type::Decimal(scale))
        }
        (.., Ok(float)) => (Scalar::from(float), Type::Float),
        _ => return Err(unsupported(format!("the number `{text}`"))),
    };
    Ok(Typed {
        expr: lit(scalar),
        ty,
        literal: Some(text.into()),
    })
}
