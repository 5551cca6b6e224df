//! Expressions over one row: literals, operators, comparisons and CASE.

use marketkit_core::Variable;
use marketkit_core::prelude::*;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator as Op, CastKind, CeilFloorKind, DateTimeField, Expr as Node,
    Subscript, UnaryOperator, Value,
};

use crate::aggregates::is_aggregate;
use crate::call::Call;
use crate::dates::Unit;
use crate::planner::Planner;
use crate::refuse::{at, shown, unsupported};
use crate::relation::Relation;
use crate::shorthands::ITEM;
use crate::types::{MAX_DECIMALS, Type, Typed, folded, unify, unify_pair};
use crate::{arithmetic, date_functions, intervals, limits, patterns, text};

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
                .ok_or_else(|| {
                    unsupported(format!("the outer query's {} in this place", shown(node)))
                        .fix("use it in the subquery's own WHERE or select list")
                })?
                .typed(),
            Node::Interval(interval) => self.interval(interval, rows)?,
            Node::Array(list) => call("list_value", list.elem.iter().collect())?,
            Node::Tuple(fields) => {
                let field =
                    |(index, node): (usize, _)| Ok(value(node)?.expr.alias(index.to_string()));
                let fields = fields
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<Result<_>>()?;
                Typed::new(as_struct(fields), Type::Opaque)
            }
            Node::CompoundFieldAccess { root, access_chain } => {
                let access = |whole, access| self.item(whole, access, rows);
                access_chain.iter().try_fold(value(root)?, access)?
            }
            Node::AtTimeZone {
                timestamp,
                time_zone,
            } => match timestamp.as_ref() {
                // Where timestamps have no zone, the first says which they are in.
                Node::AtTimeZone {
                    timestamp,
                    time_zone: first,
                } => {
                    if value(first)?
                        .literal
                        .is_none_or(|name| !name.eq_ignore_ascii_case(self.timezone.name()))
                    {
                        return Err(unsupported("a second AT TIME ZONE").fix(
                            "timestamps know their zone here, so name only the one that you want",
                        ));
                    }
                    call("timezone", vec![time_zone, timestamp])?
                }
                _ => call("timezone", vec![time_zone, timestamp])?,
            },
            Node::SimilarTo {
                negated,
                expr,
                pattern,
                escape_char: None,
            } => boolean(
                call("regexp_full_match", vec![expr, pattern])?.expr,
                *negated,
            ),
            Node::InUnnest {
                expr,
                array_expr,
                negated,
            } => boolean(call("contains", vec![array_expr, expr])?.expr, *negated),
            Node::AnyOp {
                left,
                compare_op: Op::Eq,
                right,
                ..
            } => call("list_contains", vec![right, left])?,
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
                other => match value(other)? {
                    own if matches!(own.ty, Type::Interval(_)) => {
                        intervals::binary(own, &Op::Multiply, Typed::integer(-1), self.timezone)?
                    }
                    own => arithmetic::binary(Typed::integer(0), &Op::Minus, own, self.timezone)?,
                },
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
                self.in_column(value(expr)?, self.one_column(subquery)?)?,
                *negated,
            ),
            Node::Exists { subquery, negated } => boolean(lit(self.has_rows(subquery)?), *negated),
            Node::Subquery(query) => self.one_value(query)?,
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
                    patterns::like(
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
                    if strict && matches!(value.ty, Type::Text | Type::Json) {
                        self.where_taken(value)
                    } else {
                        value
                    },
                    data_type,
                    strict,
                )?
            }
            Node::Extract { field, expr, .. } => {
                date_functions::part(&field.to_string(), value(expr)?, self.timezone)?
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
                if function.over.is_some() || is_aggregate(&parts.name) {
                    let error =
                        Error::usage(format!("{} cannot be used in this place", shown(node)));
                    return Err(error.fix(
                        "compute it in a subquery, or filter on it with HAVING (aggregates) or QUALIFY (windows)",
                    ));
                }
                if parts.distinct || parts.filter.is_some() || !parts.order.is_empty() {
                    return Err(unsupported(shown(node)));
                }
                match (parts.name.as_str(), &parts.arguments[..]) {
                    (name @ "time_filter", []) => {
                        self.function(name, vec![self.time_column(rows)?.typed()])?
                    }
                    (name @ ("if" | "iff" | "iif"), [test, then, otherwise]) => {
                        let holds = is(test, true)?;
                        let result = |node, is_taken: Expr| {
                            let taken = self.taken.clone().unwrap_or(lit(true)).and(is_taken);
                            self.in_branch(taken).scalar(node, rows)
                        };
                        let results = (
                            result(then, holds.clone())?,
                            result(otherwise, holds.not())?,
                        );
                        self.function(name, vec![value(test)?, results.0, results.1])?
                    }
                    (name @ ("list_transform" | "list_filter"), [list, body]) => {
                        self.for_each_item(value(list)?, body, name == "list_filter", rows)?
                    }
                    // BigQuery's hashes are bytes until then.
                    ("to_hex", [hash @ Node::Function(inner)])
                        if ["md5", "sha256"].contains(&inner.name.to_string().as_str()) =>
                    {
                        value(hash)?
                    }
                    (name, _) => call(name, parts.arguments.clone())?,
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
        if let Some(ty) = self.item.filter(|_| placeholder == ITEM) {
            return Ok(Typed::new(element(), ty));
        }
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
        let call = |name| self.function(name, vec![value(left)?, value(right)?]);
        let is_time = |own: &Typed| own.ty.is_temporal() || matches!(own.ty, Type::Interval(_));
        Ok(match op {
            Op::And => boolean(
                self.condition(left, rows)?
                    .and(self.condition(right, rows)?),
                false,
            ),
            Op::Or => boolean(
                self.condition(left, rows)?.or(self.condition(right, rows)?),
                false,
            ),
            Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => {
                boolean(self.compare(value(left)?, op, value(right)?)?, false)
            }
            Op::StringConcat => Typed::new(
                text::to_text(value(left)?, self.timezone)?
                    + text::to_text(value(right)?, self.timezone)?,
                Type::Text,
            ),
            Op::Arrow => call("json_extract")?,
            Op::LongArrow => call("json_extract_string")?,
            Op::BitwiseXor => call("power")?,
            Op::PGRegexMatch | Op::PGRegexNotMatch => {
                boolean(call("regexp_matches")?.expr, *op == Op::PGRegexNotMatch)
            }
            _ => match (value(left)?, value(right)?) {
                (a, b) if is_time(&a) || is_time(&b) => intervals::binary(a, op, b, self.timezone)?,
                (a, b) => arithmetic::binary(a, op, b, self.timezone)?,
            },
        })
    }

    /// `INTERVAL '7 days'`, `INTERVAL '7' DAY`, `INTERVAL 7 DAY` or `INTERVAL (n) DAY`.
    fn interval(&self, interval: &ast::Interval, rows: &Relation) -> Result<Typed> {
        let count = self.scalar(&interval.value, rows)?;
        let unit = interval.leading_field.as_ref().map(ToString::to_string);
        match (&count.literal, unit) {
            _ if interval.last_field.is_some() => Err(unsupported(shown(interval))),
            (Some(text), unit) => intervals::parse(&format!("{text} {}", unit.unwrap_or_default())),
            (None, unit) => intervals::of(
                count,
                Unit::parse(&unit.unwrap_or_default())?,
                self.timezone,
            ),
        }
    }

    /// `whole[2]` or `whole[2:3]`.
    fn item(&self, whole: Typed, access: &AccessExpr, rows: &Relation) -> Result<Typed> {
        let bound = |node: &Option<Node>, default| match node {
            Some(node) => self.scalar(node, rows),
            None => Ok(Typed::integer(default)),
        };
        match access {
            AccessExpr::Subscript(Subscript::Index { index }) => {
                self.function("list_extract", vec![whole, self.scalar(index, rows)?])
            }
            AccessExpr::Subscript(Subscript::Slice {
                lower_bound,
                upper_bound,
                stride: None,
            }) => self.function(
                "list_slice",
                vec![whole, bound(lower_bound, 1)?, bound(upper_bound, -1)?],
            ),
            other => Err(unsupported(shown(other))),
        }
    }

    pub fn compare(&self, left: Typed, op: &Op, right: Typed) -> Result<Expr> {
        let is_equality = matches!(op, Op::Eq | Op::NotEq);
        let (left, right) = if is_equality {
            (as_id(left.clone(), right.ty), as_id(right, left.ty))
        } else {
            (left, right)
        };
        let (left, right) = (intervals::comparable(left), intervals::comparable(right));
        let (left, right, ty) = unify_pair(left, right, self.timezone)?;
        let [left, right] =
            [left, right].map(|side| if ty.is_temporal() { folded(side) } else { side });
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
    pub fn in_column(&self, tested: Typed, (members, ty): (Column, Type)) -> Result<Expr> {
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
