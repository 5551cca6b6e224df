//! A query's groupings in two halves: exact sums, which add up over parts of the rows and so can be
//! kept from run to run, and all that follows from those.

use std::cell::RefCell;

use marketkit_core::prelude::*;
use sqlparser::ast::{Expr as Node, Query, SetExpr, SetOperator, TableFactor, Value};

use crate::aggregates::{as_aggregate, counts_distinct, is_count};
use crate::call::{Call, call_to};
use crate::parse::Parsed;
use crate::planner::Planner;
use crate::relation::{Attribute, Relation};
use crate::scope::{any_expression, has_groups};
use crate::types::{Type, Typed};

/// As if most rows were a group of their own, or a value of a distinct count.
pub(crate) const BYTES_PER_ROW: u32 = 200;
/// Sums of whole numbers are kept in this, where they cannot overflow unseen.
const WHOLE: DataType = DataType::Decimal(38, 0);

pub(crate) struct KeptSums<'a> {
    /// The tables of the first half, where the second is planned.
    stored: Option<&'a Tables<LazyFrame>>,
    /// The first half of each grouping so far.
    halves: RefCell<Tables<LazyFrame>>,
}

impl KeptSums<'_> {
    /// The first half: a table for each grouping.
    pub fn add_up(
        sql: &Parsed,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let sums = KeptSums {
            stored: None,
            halves: RefCell::new(Tables::of([])),
        };
        _ = sql.plan_with(tables, context, Some(&sums))?;
        Ok(sums.halves.into_inner())
    }

    /// The query's result, where `tables` also has those of the first half. A group may have several
    /// rows there.
    pub fn finish(
        sql: &Parsed,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<LazyFrame> {
        let sums = KeptSums {
            stored: Some(tables),
            halves: RefCell::new(Tables::of([])),
        };
        let mut unread = Tables::of([]);
        for table in sql.tables() {
            (unread.0).insert(table.into(), without_rows(&tables.get(table)?)?);
        }
        sql.plan_with(&unread, context, Some(&sums))
    }

    /// What the second half of a grouping reads in place of its `rows`: its `keys` and `addends`.
    pub fn in_place_of(
        &self,
        rows: LazyFrame,
        keys: &[Attribute],
        mut addends: Addends,
    ) -> Result<LazyFrame> {
        if keys.iter().any(|key| key.ty.is_nested()) {
            return Err(refusal("it cannot group by a list"));
        }
        // A group is gone once all its sums are 0.
        _ = addends.add(len().cast(DataType::Int64));
        // The ids of a plan's columns are never the same twice.
        let name = |place: usize| format!("#key {place}");
        let by = Vec::from_iter(
            (0..)
                .zip(keys)
                .map(|(place, key)| key.expr().alias(name(place))),
        );
        let half = match by.is_empty() {
            true => rows.select(addends.0),
            false => rows.group_by(by).agg(addends.0),
        };
        let halves = &mut self.halves.borrow_mut().0;
        let table = format!("#sums of grouping {}", halves.len() + 1);
        let sums = (self.stored).map_or_else(|| without_rows(&half), |all| all.get(&table))?;
        halves.insert(table, half);
        let ids = (0..)
            .zip(keys)
            .map(|(place, key)| frame::named(&name(place)).alias(&key.id));
        Ok(sums.with_columns(Vec::from_iter(ids)))
    }
}

fn without_rows(rows: &LazyFrame) -> Result<LazyFrame> {
    Ok(DataFrame::empty_with_schema(&frame::schema_of(rows)?).lazy())
}

/// What the first half of a grouping adds up.
#[derive(Default)]
pub(crate) struct Addends(Vec<Expr>);

impl Addends {
    /// Takes over the aggregate `call`, which is `value` on `rows`. Returns it for the second half.
    pub fn take(
        &mut self,
        planner: &Planner,
        call: &Call,
        value: Typed,
        rows: &mut Relation,
    ) -> Result<Typed> {
        if is_count(&call.name) {
            return Ok(Typed::new(self.add(value.expr), value.ty));
        }
        let is_sum = ["sum", "count_if", "countif"].contains(&call.name.as_str()) && !call.distinct;
        if !is_sum {
            return Err(refusal(
                "of the aggregates, it can have only count, count_if, and sum without DISTINCT",
            ));
        }
        let operands = planner.operands(call, rows)?;
        let total = match value.ty {
            Type::Decimal(_) => self.add(operands.total()?),
            Type::Integer => {
                (self.add(operands.total()?.strict_cast(WHOLE))).strict_cast(DataType::Int64)
            }
            _ => {
                return Err(refusal(
                    "it can add up only whole numbers and decimals, as in sum(cast(x as decimal(38, 6)))",
                ));
            }
        };
        let total = when(self.add(operands.count()).gt(lit(0))).then(total);
        Ok(Typed::new(total.otherwise(lit(NULL)), value.ty))
    }

    /// Returns the sum of `addend` in the second half.
    fn add(&mut self, addend: Expr) -> Expr {
        let name = format!("{}{}", Pass::SUM, self.0.len());
        self.0.push(addend.alias(&name));
        frame::named(&name).sum()
    }
}

/// The rows that the first half must see together, given the query's `key`. It refuses a query that
/// reads its table in any other way than to add it up.
pub(crate) fn scope(sql: &Parsed, key: &[String]) -> Result<Scope> {
    let has_subquery = |node: &Node| {
        matches!(
            node,
            Node::Subquery(_) | Node::Exists { .. } | Node::InSubquery { .. }
        )
    };
    if sql.tables().count() != 1 || !only_groups(&sql.query) || any_expression(sql, has_subquery) {
        return Err(refusal(
            "it must be a GROUP BY of one table, or a UNION of such, without a join, WITH or subquery",
        ));
    }
    if sql.reads_run_time {
        return Err(refusal("it cannot read the run's time"));
    }
    let mut counted = PlHashSet::new();
    any_expression(sql, |node| {
        let call = as_aggregate(node).and_then(|function| Call::new(function).ok());
        let calls = call.iter().filter(|call| counts_distinct(call));
        counted.extend(calls.map(|call| counted_column(call.arguments[0])));
        false
    });
    // Rows that differ in the one column that is counted never count as one.
    let column = match Vec::from_iter(counted).as_slice() {
        [] => return Ok(Scope::Row),
        [Some(column)] => Some(column.clone()).filter(|column| !key.contains(column)),
        _ if key.is_empty() => {
            return Err(refusal(
                "without a `key`, its distinct counts must all be of one column",
            ));
        }
        _ => None,
    };
    Ok(Scope::Key(key.iter().cloned().chain(column).collect()))
}

/// Refuses a counted column that the `table` lacks, as no rows could be told apart by it.
pub(crate) fn require_columns(scope: &Scope, table: &Schema) -> Result<()> {
    match scope {
        Scope::Key(key) if let Some(name) = key.iter().find(|name| !table.contains(name)) => {
            Err(refusal(&format!(
                "{} must be a column of its table, in the same letter case",
                words::quoted(name)
            )))
        }
        _ => Ok(()),
    }
}

fn only_groups(query: &Query) -> bool {
    fn is_grouping(body: &SetExpr) -> bool {
        match body {
            SetExpr::Select(select) => {
                let is_table = |factor: &TableFactor| {
                    matches!(factor, TableFactor::Table { args: None, alias, .. }
                        if alias.as_ref().is_none_or(|own| own.columns.is_empty()))
                };
                matches!(&select.from[..], [from] if from.joins.is_empty() && is_table(&from.relation))
                    && has_groups(select)
            }
            SetExpr::Query(query) => only_groups(query),
            SetExpr::SetOperation {
                left, op, right, ..
            } => *op == SetOperator::Union && is_grouping(left) && is_grouping(right),
            _ => false,
        }
    }
    query.with.is_none() && is_grouping(&query.body)
}

/// The column whose value `node` has wherever it is not null.
fn counted_column(node: &Node) -> Option<String> {
    let is_null = |node: &Node| matches!(node, Node::Value(own) if own.value == Value::Null);
    match node {
        Node::Identifier(name) => Some(name.value.clone()),
        Node::CompoundIdentifier(parts) if parts.len() == 2 => Some(parts[1].value.clone()),
        Node::Case {
            conditions,
            else_result,
            ..
        } if conditions.len() == 1 && else_result.as_deref().is_none_or(is_null) => {
            counted_column(&conditions[0].result)
        }
        _ => match call_to(&["if", "iff", "iif"], node)?.arguments[..] {
            [_, value, otherwise] if is_null(otherwise) => counted_column(value),
            _ => None,
        },
    }
}

pub(crate) fn refusal(rule: &str) -> Error {
    Error::usage(format!("the sums of this query cannot be kept: {rule}"))
        .fix("change the query, or remove `keep_sums`")
        .about("keep_sums")
}
