//! What the parse tree proves about which rows a query must see together.

use std::ops::ControlFlow;

use marketkit_core::{Error, Result};
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, JoinOperator, Query, Select, SelectItem, SetExpr, TableFactor, WindowType,
    visit_expressions,
};

use crate::Sql;
use crate::aggregate::has_aggregate;
use crate::query::{few_wanted, whole_number};

/// The query's one SELECT, if it starts from a table that it reads once, and only looks up in others.
fn plain_select(sql: &Sql) -> Option<&Select> {
    let (SetExpr::Select(select), None, None) = (sql.query.body.as_ref(), &sql.query.with, &sql.query.limit_clause)
    else {
        return None;
    };
    let [from] = select.from.as_slice() else { return None };
    let is_table = |factor: &TableFactor| matches!(factor, TableFactor::Table { .. });
    let looks_up = |operator: &JoinOperator| {
        matches!(
            operator,
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::Left(_) | JoinOperator::LeftOuter(_)
        )
    };
    let joins_are_plain = from.joins.iter().all(|join| is_table(&join.relation) && looks_up(&join.join_operator));
    let has_no_subquery = sql.tables.len() == from.joins.len() + 1;
    (is_table(&from.relation) && joins_are_plain && has_no_subquery && !sql.tables[1..].contains(&sql.tables[0]))
        .then_some(select)
}

fn any_expression(sql: &Sql, test: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(&sql.query, |expr| if test(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

fn aggregates(sql: &Sql, select: &Select) -> bool {
    select.having.is_some()
        || !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        || any_expression(sql, has_aggregate)
}

fn has_window(sql: &Sql) -> bool {
    any_expression(sql, |expr| matches!(expr, Expr::Function(function) if function.over.is_some()))
}

/// The memory that it holds for each row of its first table, where the tree tells. Most queries stream, and a
/// grouping by the key has about a row for each.
pub(crate) fn bytes_a_row(sql: &Sql, has_key: bool) -> u32 {
    let keeps_all = |select: &Select| {
        select.selection.is_none()
            && select
                .from
                .iter()
                .all(|from| from.joins.is_empty() && matches!(from.relation, TableFactor::Table { .. }))
            && sql.query.with.is_none()
            && sql.tables.len() == 1
            && !aggregates(sql, select)
    };
    let sorts_all = sql.query.order_by.is_some() && few_wanted(&sql.query).is_none();
    match sql.query.body.as_ref() {
        _ if has_key && !is_row_by_row(sql) => 300,
        SetExpr::Select(select) if keeps_all(select) && sorts_all => 150,
        SetExpr::Select(select) if keeps_all(select) && has_window(sql) => 100,
        _ => 0,
    }
}

pub(crate) fn is_row_by_row(sql: &Sql) -> bool {
    plain_select(sql).is_some_and(|select| {
        select.distinct != Some(Distinct::Distinct) && !aggregates(sql, select) && !has_window(sql)
    })
}

/// Refuses a query in which rows with different values of `key` could affect one another.
pub(crate) fn verify_key(sql: &Sql, key: &str) -> Result<()> {
    verify_level(sql, &sql.query, key)
}

/// The query's one SELECT, and the subquery that it reads in place of a table.
fn level(query: &Query) -> Option<(&Select, Option<&Query>)> {
    let (SetExpr::Select(select), None, None) = (query.body.as_ref(), &query.with, &query.limit_clause) else {
        return None;
    };
    let [from] = select.from.as_slice() else { return None };
    match &from.relation {
        _ if !from.joins.is_empty() => None,
        TableFactor::Table { .. } => Some((select, None)),
        TableFactor::Derived { subquery, alias, .. } if alias.iter().all(|alias| alias.columns.is_empty()) => {
            Some((select, Some(subquery)))
        }
        _ => None,
    }
}

fn verify_level(sql: &Sql, query: &Query, key: &str) -> Result<()> {
    let refuse = |reason: &str| {
        Err(Error::usage(format!("`{key}` is not a key of this query: {reason}"))
            .fix("change the query, or remove `key`"))
    };
    let Some((select, inner)) = level(query).filter(|_| sql.tables.len() == 1) else {
        return refuse(
            "it must be one SELECT from one table or from another such SELECT, without WITH, joins or LIMIT",
        );
    };
    let is_key = |expr: &Expr| matches!(expr, Expr::Identifier(name) if name.value == key);
    let selects_key = |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(expr) if is_key(expr));
    if !select.projection.iter().any(selects_key) {
        return refuse("it must select that column as it is");
    }
    let names_key = |expr: &Expr| {
        is_key(expr)
            || whole_number(expr)
                .and_then(|number| select.projection.get(number.checked_sub(1)?))
                .is_some_and(selects_key)
    };
    if aggregates(sql, select)
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.iter().any(names_key))
    {
        return refuse("it must GROUP BY that column");
    }
    let mixes =
        |window: &WindowType| !matches!(window, WindowType::WindowSpec(spec) if spec.partition_by.iter().any(is_key));
    if any_expression(sql, |expr| matches!(expr, Expr::Function(function) if function.over.as_ref().is_some_and(mixes)))
    {
        return refuse("each window must PARTITION BY that column");
    }
    inner.map_or(Ok(()), |inner| verify_level(sql, inner, key))
}
