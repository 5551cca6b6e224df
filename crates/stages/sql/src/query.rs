//! Whole queries: WITH, set operations, VALUES, ORDER BY and LIMIT.

use marketkit_core::lineage::{ColumnLineage, Party, Subject, stacked_column};
use marketkit_core::prelude::*;
use sqlparser::ast::{
    self, LimitClause, OrderByExpr, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier,
    TableAlias,
};

use crate::filter::barrier;
use crate::planner::Planner;
use crate::refuse::{at, none_of, shown, unsupported};
use crate::relation::{Attribute, Relation, RowLineage, SortKey};
use crate::types::common_type;

/// Up to this many first rows of a sort are picked batch by batch.
const MAX_TOP_K: usize = 10_000;

impl Planner<'_> {
    /// Plans a subquery of an expression over `around`.
    pub fn subquery(&self, query: &Query, around: &Relation) -> Result<Relation> {
        let relation = self.in_subquery(around).query(query)?;
        let mut value = relation
            .visible()
            .next()
            .map(|column| column.lineage.reformatted())
            .unwrap_or_default();
        value.assign_to(Party::fresh());
        self.notes.subqueries.borrow_mut().insert(
            query.to_string(),
            ColumnLineage {
                subject: Subject::Never,
                ..value
            },
        );
        Ok(relation)
    }

    pub fn query(&self, query: &Query) -> Result<Relation> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        none_of([
            (
                "WITH RECURSIVE",
                with.as_ref().is_some_and(|with| with.recursive),
            ),
            ("FETCH (use LIMIT)", fetch.is_some()),
            ("FOR", !locks.is_empty() || for_clause.is_some()),
            (
                "SETTINGS or FORMAT",
                settings.is_some() || format_clause.is_some(),
            ),
            ("the pipe operator", !pipe_operators.is_empty()),
        ])?;
        let mut planner = self.clone();
        for cte in with.iter().flat_map(|with| &with.cte_tables) {
            let relation = aliased(
                planner.query(&cte.query)?,
                &cte.alias.name.value,
                Some(&cte.alias),
            )?;
            planner
                .ctes
                .push((cte.alias.name.value.to_lowercase(), relation));
        }
        let order = match order_by
            .as_ref()
            .map(|order| (&order.kind, &order.interpolate))
        {
            None => &[][..],
            Some((OrderByKind::Expressions(keys), None))
                if keys.iter().all(|key| key.with_fill.is_none()) =>
            {
                keys
            }
            Some(_) => return Err(unsupported("this form of ORDER BY")),
        };
        let relation = match body.as_ref() {
            SetExpr::Select(select) => planner.select(select, order, small_limit(query))?,
            other => planner.order_result(planner.set(other)?, order, small_limit(query))?,
        };
        limit(relation, limit_clause.as_ref(), !order.is_empty())
    }

    fn set(&self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &[], None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.stack(
                values
                    .rows
                    .iter()
                    .map(|row| self.values_row(&row.content))
                    .collect::<Result<_>>()?,
            ),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let sides = vec![self.set(left)?, self.set(right)?];
                let how = match (op, set_quantifier) {
                    (SetOperator::Union, SetQuantifier::All) => return self.stack(sides),
                    (SetOperator::Union, SetQuantifier::None | SetQuantifier::Distinct) => {
                        return Ok(distinct(self.stack(sides)?));
                    }
                    (SetOperator::Intersect, SetQuantifier::None | SetQuantifier::Distinct) => {
                        JoinType::Semi
                    }
                    (SetOperator::Except, SetQuantifier::None | SetQuantifier::Distinct) => {
                        JoinType::Anti
                    }
                    _ => return Err(unsupported(format!("{op} {set_quantifier}"))),
                };
                let left = sides[0].clone();
                let mut rows = RowLineage::of(sides.iter().map(|side| &side.rows));
                let (mut plans, mut attributes) = self.align(sides)?;
                // The right side only says which of the left one's rows stay.
                rows.mix(
                    &attributes,
                    "both sides of INTERSECT or EXCEPT must select that column in the same place",
                );
                for (attribute, own) in attributes.iter_mut().zip(left.attributes) {
                    attribute.lineage = ColumnLineage {
                        copy_of: attribute.lineage.copy_of.take(),
                        ..own.lineage
                    };
                }
                let keys: Vec<Expr> = attributes.iter().map(Attribute::expr).collect();
                let arguments = JoinArgs {
                    nulls_equal: true,
                    maintain_order: MaintainOrderJoin::Left,
                    ..JoinArgs::new(how)
                };
                Ok(distinct(Relation {
                    plan: plans
                        .remove(0)
                        .join(plans.remove(0), &keys, &keys, arguments),
                    attributes,
                    rows,
                }))
            }
            other => Err(unsupported(shown(other))),
        }
    }

    fn values_row(&self, row: &[ast::Expr]) -> Result<Relation> {
        let relation = Relation::one_row()?;
        let value = |(index, expr)| {
            let expr = self.names(&relation, &[]).resolve(expr)?;
            let (value, lineage) = self.traced(&expr, &relation)?;
            Ok((format!("column{}", index + 1), value, lineage))
        };
        let values = row.iter().enumerate().map(value).collect::<Result<_>>()?;
        Ok(relation.project(values))
    }

    fn stack(&self, parts: Vec<Relation>) -> Result<Relation> {
        let rows = RowLineage::of(parts.iter().map(|part| &part.rows));
        let (plans, attributes) = self.align(parts)?;
        Ok(Relation {
            plan: concat(plans, UnionArgs::default())?,
            attributes,
            rows,
        })
    }

    /// Gives all parts the first one's names and, column by column, one type.
    fn align(&self, parts: Vec<Relation>) -> Result<(Vec<LazyFrame>, Vec<Attribute>)> {
        let first = parts.first().map_or(&[][..], |part| &part.attributes);
        if let Some(other) = parts
            .iter()
            .find(|part| part.attributes.len() != first.len())
        {
            let counts = format!("{} and {}", first.len(), other.attributes.len());
            return Err(
                Error::usage(format!("the parts of the query have {counts} columns"))
                    .fix("give each part the same columns"),
            );
        }
        let column = |(index, attribute): (usize, &Attribute)| {
            let ty = common_type(parts.iter().map(|part| part.attributes[index].ty))?;
            let own = parts.iter().map(|part| {
                (
                    part.attributes[index].lineage.clone(),
                    part.rows.is_personal,
                )
            });
            Ok(Attribute {
                lineage: stacked_column(own.collect()),
                ..Attribute::new(&attribute.name, ty)
            })
        };
        let attributes: Vec<Attribute> = first
            .iter()
            .enumerate()
            .map(column)
            .collect::<Result<_>>()?;
        let convert = |part: Relation| {
            let widen = |(from, to): (&Attribute, &Attribute)| {
                Ok(from.typed().widen(to.ty, self.timezone)?.alias(&to.id))
            };
            let columns: Vec<Expr> = part
                .attributes
                .iter()
                .zip(&attributes)
                .map(widen)
                .collect::<Result<_>>()?;
            Ok(Relation {
                plan: part.plan.with_columns(columns),
                ..part
            }
            .keep(attributes.clone())
            .plan)
        };
        Ok((
            parts.into_iter().map(convert).collect::<Result<_>>()?,
            attributes,
        ))
    }

    fn order_result(
        &self,
        mut relation: Relation,
        order: &[OrderByExpr],
        wanted: Option<usize>,
    ) -> Result<Relation> {
        let outputs = relation.attributes.clone();
        let mut keys = Vec::new();
        for key in order {
            let value = match position(&key.expr, outputs.len())? {
                Some(index) => outputs[index].typed(),
                None => self.scalar(&self.names(&relation, &[]).resolve(&key.expr)?, &relation)?,
            };
            keys.push(SortKey::new(relation.compute("key", value), &key.options));
        }
        Ok(relation
            .first_sorted(&keys, !keys.is_empty(), wanted)
            .keep(outputs))
    }
}

/// `relation` as the table `name`, with fresh ids, since one table may be joined to itself.
pub(crate) fn aliased(
    relation: Relation,
    name: &str,
    alias: Option<&TableAlias>,
) -> Result<Relation> {
    let renames = alias.map_or(&[][..], |alias| &alias.columns);
    none_of([(
        "a typed column in an alias",
        renames.iter().any(|column| column.data_type.is_some()),
    )])?;
    if renames.len() > relation.visible().count() {
        return Err(
            Error::usage(format!("`{name}` names more columns than it has"))
                .fix("remove names from its column list"),
        );
    }
    let rename = |(index, attribute): (usize, &Attribute)| {
        let name = renames
            .get(index)
            .map_or(&attribute.name, |column| &column.name.value);
        (name.clone(), attribute.typed(), attribute.lineage.clone())
    };
    let values = relation.visible().enumerate().map(rename).collect();
    let mut relation = relation.project(values);
    let table = alias.map_or(name, |alias| &alias.name.value);
    relation
        .attributes
        .iter_mut()
        .for_each(|attribute| attribute.table = Some(table.into()));
    Ok(relation)
}

pub(crate) fn distinct(mut relation: Relation) -> Relation {
    relation.rows.group(
        &relation.attributes,
        "each DISTINCT or UNION must select that column",
    );
    Relation {
        plan: relation.plan.unique_stable(None, UniqueKeepStrategy::First),
        ..relation
    }
}

pub(crate) fn whole_number(expr: &ast::Expr) -> Option<usize> {
    match expr {
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::Number(digits, _),
            ..
        }) => digits.parse().ok(),
        _ => None,
    }
}

/// The index that `ORDER BY 2` or `GROUP BY 1` means, where `expr` is such a number.
pub(crate) fn position(expr: &ast::Expr, columns: usize) -> Result<Option<usize>> {
    match whole_number(expr) {
        Some(number) if !(1..=columns).contains(&number) => Err(at(
            expr,
            Error::usage(format!("there is no column number {number}"))
                .fix(format!("use a number from 1 to {columns}")),
        )),
        number => Ok(number.map(|number| number - 1)),
    }
}

/// The rows that LIMIT and OFFSET reach, if they are few.
pub(crate) fn small_limit(query: &Query) -> Option<usize> {
    let (limit, offset) = limit_and_offset(query.limit_clause.as_ref()?).ok()?;
    Some(limit? as usize + offset.unwrap_or(0) as usize)
        .filter(|rows| (1..=MAX_TOP_K).contains(rows))
}

fn limit(
    mut relation: Relation,
    clause: Option<&LimitClause>,
    is_sorted: bool,
) -> Result<Relation> {
    let Some((limit, offset)) = clause.map(limit_and_offset).transpose()? else {
        return Ok(relation);
    };
    relation.rows.mix([], "it cannot have LIMIT");
    // Polars would move the slice into a join, and then drop the order that says which rows come
    // first.
    let mut plan = relation.plan;
    if !is_sorted
        && plan
            .logical_plan
            .into_iter()
            .any(|node| matches!(node, DslPlan::Join { .. }))
    {
        plan = barrier(plan);
    }
    let plan = plan.slice(
        offset.unwrap_or(0).into(),
        limit.unwrap_or(i32::MAX as IdxSize),
    );
    Ok(Relation { plan, ..relation })
}

fn limit_and_offset(clause: &LimitClause) -> Result<(Option<IdxSize>, Option<IdxSize>)> {
    let (limit, offset) = match clause {
        LimitClause::LimitOffset {
            limit,
            offset,
            limit_by,
        } if limit_by.is_empty() => (limit.as_ref(), offset.as_ref().map(|offset| &offset.value)),
        LimitClause::OffsetCommaLimit { offset, limit } => (Some(limit), Some(offset)),
        _ => return Err(unsupported("LIMIT BY")),
    };
    let rows = |expr: &ast::Expr| {
        let rows = whole_number(expr).map(|rows| rows.min(i32::MAX as usize) as IdxSize);
        rows.ok_or_else(|| {
            at(
                expr,
                Error::usage(format!("{} is not a number of rows", shown(expr)))
                    .fix("give LIMIT and OFFSET a whole number"),
            )
        })
    };
    Ok((limit.map(rows).transpose()?, offset.map(rows).transpose()?))
}
