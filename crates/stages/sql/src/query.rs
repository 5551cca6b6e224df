//! Whole queries: WITH, set operations, VALUES, ORDER BY and LIMIT.

use marketkit_core::lineage::{ColumnLineage, stacked_column};
use marketkit_core::prelude::*;
use sqlparser::ast::{
    self, LimitClause, OrderBy, OrderByExpr, OrderByKind, Query, SetExpr, SetOperator,
    SetQuantifier, TableAlias,
};

use crate::correlated::by_keys;
use crate::filter::barrier;
use crate::footprint::Holder;
use crate::planner::Planner;
use crate::refuse::{at, none_of, shown, unsupported};
use crate::relation::{Attribute, Relation, RowLineage, SortKey};
use crate::types::{Typed, common_type};

/// Up to this many first rows of a sort are picked batch by batch.
const MAX_TOP_K: usize = 10_000;

impl Planner<'_> {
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
            ("this form of FETCH (use LIMIT)", fetch.is_some()),
            ("FOR", !locks.is_empty() || for_clause.is_some()),
            (
                "SETTINGS or FORMAT",
                settings.is_some() || format_clause.is_some(),
            ),
            ("the pipe operator", !pipe_operators.is_empty()),
        ])?;
        let mut planner = self.clone();
        for cte in with.iter().flat_map(|with| &with.cte_tables) {
            let name = &cte.alias.name;
            let mut relation = aliased(
                planner.in_table().query(&cte.query)?,
                &name.value,
                Some(&cte.alias),
            )?;
            if self.reused.contains(&name.span.start) {
                relation = self.computed_once(relation)?;
            }
            planner.ctes.push((name.value.to_lowercase(), relation));
        }
        let (order, keys) = (order_by.as_ref(), self.domain_keys().len());
        let wanted = small_limit(query).filter(|_| keys == 0);
        let mut relation = match body.as_ref() {
            SetExpr::Select(select) => planner.select(select, order, wanted)?,
            other => planner.order_result(planner.set(other)?, order, wanted)?,
        };
        relation.rows.is_ordered |= order.is_some();
        limit(relation, limit_clause.as_ref(), order.is_some(), keys)
    }

    fn set(&self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, None, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) if self.domain_keys().is_empty() || self.is_trial => self
                .stack(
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
                let side = |body| match self.set(body)? {
                    // Polars would fill the tables of both groupings at once.
                    grouped if grouped.rows.are_groups => grouped.computed(),
                    other => Ok(other),
                };
                let mut sides = vec![side(left)?, side(right)?];
                let how = match (op, set_quantifier) {
                    (SetOperator::Union, SetQuantifier::All) => return self.stack(sides),
                    (SetOperator::Union, SetQuantifier::None | SetQuantifier::Distinct) => {
                        return self.distinct(self.stack(sides)?);
                    }
                    (SetOperator::Union, SetQuantifier::AllByName) if self.domain.is_none() => {
                        return self.stack(by_name(sides));
                    }
                    (SetOperator::Union, SetQuantifier::ByName) if self.domain.is_none() => {
                        return self.distinct(self.stack(by_name(sides))?);
                    }
                    (SetOperator::Intersect, SetQuantifier::None | SetQuantifier::Distinct) => {
                        JoinType::Semi
                    }
                    (SetOperator::Except, SetQuantifier::None | SetQuantifier::Distinct) => {
                        JoinType::Anti
                    }
                    _ => return Err(unsupported(format!("{op} {set_quantifier}"))),
                };
                self.hold(&mut sides[1], Holder::Join)?;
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
                self.distinct(Relation {
                    plan: plans
                        .remove(0)
                        .join(plans.remove(0), &keys, &keys, by_keys(how)),
                    attributes,
                    rows,
                })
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

    pub fn stack(&self, parts: Vec<Relation>) -> Result<Relation> {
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
                ..Attribute::computed(&attribute.name, ty, [&attribute.expr()])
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
        order: Option<&OrderBy>,
        wanted: Option<usize>,
    ) -> Result<Relation> {
        let outputs = relation.attributes.clone();
        let mut keys = Vec::new();
        for key in order_keys(order, outputs.len()) {
            let value = match position(&key.expr, outputs.len())? {
                Some(index) => outputs[index].typed(),
                None => self.scalar(&self.names(&relation, &[]).resolve(&key.expr)?, &relation)?,
            };
            keys.push(SortKey::new(relation.compute("key", value), &key.options));
        }
        Ok(self.order_by(relation, &keys, wanted)?.keep(outputs))
    }

    /// Only the first `wanted` rows are sure to be there.
    pub fn order_by(
        &self,
        mut relation: Relation,
        keys: &[SortKey],
        wanted: Option<usize>,
    ) -> Result<Relation> {
        if !keys.is_empty() && wanted.is_none() {
            self.hold(&mut relation, Holder::Sort("an ORDER BY"))?;
        }
        Ok(relation.first_sorted(keys, !keys.is_empty(), wanted))
    }

    /// The same rows, to be read several times. They are computed now, unless that is no more than
    /// reading a table, which takes less memory than holding it.
    pub fn computed_once(&self, mut relation: Relation) -> Result<Relation> {
        if relation.only_reads() {
            return Ok(relation);
        }
        self.hold(&mut relation, Holder::Whole("a part that is read twice"))?;
        relation.computed()
    }

    pub fn distinct(&self, mut relation: Relation) -> Result<Relation> {
        let all = relation.attributes.clone();
        self.hold(&mut relation, Holder::Grouping(&all, &[]))?;
        (relation.rows).group(&all, "each DISTINCT or UNION must select that column");
        Ok(Relation {
            plan: relation.plan.unique_stable(None, UniqueKeepStrategy::First),
            ..relation
        })
    }
}

/// The keys of ORDER BY, where `ALL` is each of so many `columns`.
pub(crate) fn order_keys(order: Option<&OrderBy>, columns: usize) -> Vec<OrderByExpr> {
    match order.map(|order| &order.kind) {
        None => Vec::new(),
        Some(OrderByKind::Expressions(keys)) => keys.clone(),
        Some(OrderByKind::All(options)) => (1..=columns)
            .map(|number| OrderByExpr {
                expr: ast::Expr::value(ast::Value::Number(number.to_string(), false)),
                options: *options,
                with_fill: None,
            })
            .collect(),
    }
}

/// Gives each part every column that one of them has, with nulls where it lacks one.
fn by_name(parts: Vec<Relation>) -> Vec<Relation> {
    let mut names: PlIndexMap<String, String> = PlIndexMap::default();
    for column in parts.iter().flat_map(|part| &part.attributes) {
        names
            .entry(column.name.to_lowercase())
            .or_insert(column.name.clone());
    }
    let complete = |part: Relation| {
        let column = |(key, name): (&String, &String)| match part
            .attributes
            .iter()
            .find(|own| own.name.to_lowercase() == *key)
        {
            Some(own) => (name.clone(), own.typed(), own.lineage.clone()),
            None => (name.clone(), Typed::null(), ColumnLineage::default()),
        };
        let columns = names.iter().map(column).collect();
        part.project(columns)
    };
    parts.into_iter().map(complete).collect()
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

/// In a subquery, it counts apart for each value of the last `keys` columns.
fn limit(
    mut relation: Relation,
    clause: Option<&LimitClause>,
    is_sorted: bool,
    keys: usize,
) -> Result<Relation> {
    let Some((limit, offset)) = clause.map(limit_and_offset).transpose()? else {
        return Ok(relation);
    };
    relation.rows.mix([], "it cannot have LIMIT");
    let (offset, limit) = (offset.unwrap_or(0), limit.unwrap_or(i32::MAX as IdxSize));
    if keys > 0 {
        let keys = relation
            .attributes
            .iter()
            .rev()
            .take(keys)
            .map(Attribute::expr);
        let number = int_range(lit(0), len(), 1, DataType::Int64).over(keys.collect::<Vec<_>>())?;
        let is_kept = number
            .clone()
            .gt_eq(lit(offset))
            .and(number.lt(lit(offset + limit)));
        return Ok(Relation {
            plan: relation.plan.filter(is_kept),
            ..relation
        });
    }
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
    let plan = plan.slice(offset.into(), limit);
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
