//! Which rows a query must see together.

use std::ops::ControlFlow;

use marketkit_core::lineage::{Identity, Lineage};
use marketkit_core::order::SortColumn;
use marketkit_core::prelude::*;
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, JoinOperator, Select, SelectItem, SetExpr, TableFactor,
    visit_expressions,
};

use crate::aggregates::has_aggregate;
use crate::parse::Parsed;
use crate::query::{order_keys, position, small_limit};
use crate::relation::{Attribute, SortKey};
use crate::types::Type;
use crate::window::is_window;

/// The query's one SELECT, if it starts from a table that it reads once, and only looks up in
/// others.
fn plain_select(sql: &Parsed) -> Option<&Select> {
    let (SetExpr::Select(select), None, None) = (
        sql.query.body.as_ref(),
        &sql.query.with,
        &sql.query.limit_clause,
    ) else {
        return None;
    };
    let [from] = select.from.as_slice() else {
        return None;
    };
    let is_table = |factor: &TableFactor| matches!(factor, TableFactor::Table { args: None, .. });
    let looks_up = |operator: &JoinOperator| {
        matches!(
            operator,
            JoinOperator::Join(_)
                | JoinOperator::Inner(_)
                | JoinOperator::Left(_)
                | JoinOperator::LeftOuter(_)
        )
    };
    let joins_are_plain = from
        .joins
        .iter()
        .all(|join| is_table(&join.relation) && looks_up(&join.join_operator));
    let has_no_subquery = sql.references.len() == from.joins.len() + 1;
    let (first, others) = sql.references.split_first()?;
    let is_read_once = others.iter().all(|other| other.table != first.table);
    (is_table(&from.relation) && joins_are_plain && has_no_subquery && is_read_once)
        .then_some(select)
}

pub(crate) fn any_expression(sql: &Parsed, mut test: impl FnMut(&Expr) -> bool) -> bool {
    visit_expressions(&sql.query, |expr| {
        if test(expr) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
    .is_break()
}

fn aggregates(sql: &Parsed, select: &Select) -> bool {
    select.having.is_some() || has_groups(select) || any_expression(sql, has_aggregate)
}

/// Whether its rows are groups, and not sorted.
pub(crate) fn is_unordered(sql: &Parsed) -> bool {
    sql.query.order_by.is_none()
        && matches!(sql.query.body.as_ref(), SetExpr::Select(select) if has_groups(select))
}

/// The columns of its result that settle its order, if ORDER BY has only their names or numbers.
pub(crate) fn sorted_by(
    sql: &Parsed,
    tables: &Tables<LazyFrame>,
    context: &Context,
) -> Result<Option<Vec<SortColumn>>> {
    let source = |(name, rows): (&String, &LazyFrame)| {
        let lineage = Lineage::of_source(name, frame::schema_of(rows)?, |_| Identity::None);
        Ok((name.clone(), lineage))
    };
    let result = sql.trace(
        &tables.0.iter().map(source).collect::<Result<_>>()?,
        context,
    )?;
    let (columns, mut names) = (&result.attributes, PlHashSet::new());
    // An interval is stored as text, and a name that repeats gets a number.
    let is_plain = |own: &Attribute| {
        !matches!(own.ty, Type::Interval(_)) && names.insert(own.name.to_lowercase())
    };
    let picks_rows = matches!(sql.query.body.as_ref(), SetExpr::Select(own) if matches!(own.distinct, Some(Distinct::On(_))));
    if picks_rows || !columns.iter().all(is_plain) {
        return Ok(None);
    }
    let mut keys = Vec::new();
    for key in order_keys(sql.query.order_by.as_ref(), columns.len()) {
        let column = match &key.expr {
            Expr::Identifier(name) => {
                (columns.iter()).find(|own| own.name.to_lowercase() == name.value.to_lowercase())
            }
            other => position(other, columns.len())?.map(|index| &columns[index]),
        };
        let Some(column) = column else {
            return Ok(None);
        };
        keys.push(SortKey::new(column.clone(), &key.options));
    }
    keys.extend(result.tie_breakers(&keys));
    let column = |key: SortKey| SortColumn {
        name: key.attribute.name,
        descending: key.descending,
        nulls_last: key.nulls_last,
    };
    Ok(Some(keys.into_iter().map(column).collect()))
}

/// The columns that it plainly selects from its one table, or `None` for a bare `SELECT *` from it.
pub(crate) fn only_copies(sql: &Parsed) -> Option<Vec<String>> {
    let is_unrenamed = |select: &&Select| match &select.from[0].relation {
        TableFactor::Table { alias, .. } => alias.as_ref().is_none_or(|own| own.columns.is_empty()),
        _ => false,
    };
    let select = plain_select(sql).filter(|_| sql.references.len() == 1);
    let items = (select.filter(is_unrenamed)).map_or(&[][..], |select| &select.projection);
    let (mut copies, mut taken) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name))
                if !taken.contains(&name.value.to_lowercase()) =>
            {
                copies.push(name.value.clone());
            }
            SelectItem::ExprWithAlias { alias, .. } => taken.push(alias.value.to_lowercase()),
            SelectItem::Wildcard(_) if taken.is_empty() && item.to_string() == "*" => return None,
            // It could take the name of any later item.
            _ => break,
        }
    }
    Some(copies)
}

pub(crate) fn has_groups(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

fn has_window(sql: &Parsed) -> bool {
    any_expression(sql, is_window)
}

/// The memory that it holds for each row of its table number `index`, where the tree tells. Most
/// queries stream, and a grouping by the key has about a row for each.
pub(crate) fn bytes_per_row(sql: &Parsed, index: usize, has_key: bool) -> u32 {
    let keeps_all = |select: &Select| {
        select.selection.is_none()
            && select.from.iter().all(|from| {
                from.joins.is_empty() && matches!(from.relation, TableFactor::Table { .. })
            })
            && sql.query.with.is_none()
            && sql.references.len() == 1
            && !aggregates(sql, select)
    };
    let sorts_all = sql.query.order_by.is_some() && small_limit(&sql.query).is_none();
    match sql.query.body.as_ref() {
        // A join holds the rows that it looks up in.
        _ if index > 0 => 100 * u32::from(has_key),
        _ if has_key && !is_row_by_row(sql) => 300,
        SetExpr::Select(select) if keeps_all(select) && sorts_all => 150,
        SetExpr::Select(select) if keeps_all(select) && has_window(sql) => 100,
        _ => 0,
    }
}

pub(crate) fn is_row_by_row(sql: &Parsed) -> bool {
    plain_select(sql).is_some_and(|select| {
        matches!(select.distinct, None | Some(Distinct::All))
            && !aggregates(sql, select)
            && !has_window(sql)
    })
}

/// Refuses a query in which rows that differ in `key` could affect one another, or whose column of
/// that name is another. Of its tables, those without the column are only looked up in.
pub(crate) fn verify_key(
    sql: &Parsed,
    key: &str,
    tables: &Tables<LazyFrame>,
    context: &Context,
) -> Result<()> {
    let (mut sources, mut types, mut column) = (Tables::of([]), PlHashSet::new(), None);
    for table in sql.tables() {
        // Under one name, their keys are copies of one column.
        let mut source = Lineage::of_source("", frame::schema_of(&tables.get(table)?)?, |_| {
            Identity::None
        });
        match source.schema.get(key) {
            Some(dtype) => _ = types.insert(dtype.clone()),
            None => source.columns.clear(),
        }
        column = column.or(source.column(key).copy_of);
        sources.0.insert(table.into(), source);
    }
    if types.len() > 1 {
        return Err(not_a_key(key, "it must have one type in all tables"));
    }
    let result = (sql.trace(&sources, context)).map_err(|error| error.about("query"))?;
    let is_selected = column.is_some() && result.lineage()?.column(key).copy_of == column;
    match column.and_then(|column| result.rows.mixes(&column)) {
        Some(rule) => Err(not_a_key(key, rule)),
        None if !is_selected => Err(not_a_key(
            key,
            "it must select that column as it is, under its own name",
        )),
        None => Ok(()),
    }
}

/// Of the columns that could be the query's key, the one with the most values in the first rows.
pub(crate) fn best_key(
    sql: &Parsed,
    tables: &Tables<LazyFrame>,
    context: &Context,
) -> Result<Option<String>> {
    const SAMPLE_ROWS: IdxSize = 200_000;
    let Some(main) = sql
        .tables()
        .next()
        .map(|name| tables.get(name))
        .transpose()?
    else {
        return Ok(None);
    };
    let schema = frame::schema_of(&main)?;
    let keys = schema.iter_names();
    let keys = keys.filter(|key| verify_key(sql, key, tables, context).is_ok());
    let counts = Vec::from_iter(keys.map(|key| frame::named(key).n_unique()));
    let counts = frame::collect(main.limit(SAMPLE_ROWS).select(counts))?;
    let values = |own: &&Column| own.get(0).ok().and_then(|count| count.extract::<u64>());
    let best = counts.columns().iter().max_by_key(values);
    Ok(best.map(|key| key.name().to_string()))
}

pub(crate) fn not_a_key(key: &str, rule: &str) -> Error {
    Error::usage(format!("`{key}` is not a key of this query: {rule}"))
        .fix("change the query, or remove `key`")
        .about("key")
}
