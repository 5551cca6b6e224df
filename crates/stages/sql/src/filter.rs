//! WHERE and its relatives, in an order that keeps errors to the rows which they concern.

use marketkit_core::prelude::*;
use sqlparser::ast::{BinaryOperator, Expr as Node};

use crate::planner::Planner;
use crate::relation::Relation;
use crate::types::folded;

impl Planner<'_> {
    pub fn filter(&self, mut relation: Relation, condition: Option<&Node>) -> Result<Relation> {
        let parts = condition.cloned().into_iter().flat_map(conjuncts);
        // The other parts leave fewer rows to look up.
        let (correlated, plain): (Vec<_>, Vec<_>) =
            parts.partition(|part| self.is_correlated(part));
        for parts in [plain, correlated] {
            let (mut conditions, mut subqueries) = (Vec::new(), Vec::new());
            for mut part in parts {
                self.correlate(&mut part, &mut relation, &mut subqueries)?;
                conditions.push(self.condition(&part, &relation)?);
            }
            relation.plan = keep_where(relation.plan.clone(), &conditions, &relation);
        }
        Ok(relation)
    }
}

/// Applies the `parts` that cannot fail, and then the others from left to right. `rows` names their
/// columns.
pub(crate) fn keep_where(mut plan: LazyFrame, parts: &[Expr], rows: &Relation) -> LazyFrame {
    let parts: Vec<Expr> = parts.iter().cloned().map(folded).collect();
    // Polars would read every row to drop it.
    if parts.contains(&lit(false)) {
        return plan.limit(0);
    }
    let (risky, safe): (Vec<Expr>, Vec<Expr>) = parts
        .into_iter()
        .partition(|part| can_fail(part) && !joins_tables(part, rows));
    if let Some(safe) = safe.into_iter().reduce(Expr::and) {
        plan = plan.filter(safe);
    }
    // Pushed further down, a part would meet rows that are filtered out, and panic if it failed in
    // the Parquet reader.
    risky
        .into_iter()
        .fold(plan, |plan, part| barrier(plan).filter(part))
}

/// The same rows, at a place that Polars moves no filter or slice past.
pub(crate) fn barrier(plan: LazyFrame) -> LazyFrame {
    plan.map(
        Ok,
        OptFlags::PROJECTION_PUSHDOWN | OptFlags::STREAMING,
        None,
        Some("barrier"),
    )
}

/// Such a condition goes no further down than its join, which needs it to avoid making every pair.
fn joins_tables(condition: &Expr, rows: &Relation) -> bool {
    let mut tables = condition.into_iter().filter_map(|node| match node {
        Expr::Column(id) => rows.by_id(id).map(|column| &column.table),
        _ => None,
    });
    tables
        .next()
        .is_some_and(|first| tables.any(|table| table != first))
}

pub(crate) fn and(left: Node, right: Node) -> Node {
    Node::BinaryOp {
        left: left.into(),
        op: BinaryOperator::And,
        right: right.into(),
    }
}

pub(crate) fn equal(left: Node, right: Node) -> Node {
    Node::BinaryOp {
        left: left.into(),
        op: BinaryOperator::Eq,
        right: right.into(),
    }
}

pub(crate) fn conjuncts(condition: Node) -> Vec<Node> {
    match condition {
        Node::BinaryOp {
            left,
            op: BinaryOperator::And,
            right,
        } => [conjuncts(*left), conjuncts(*right)].concat(),
        Node::Between {
            expr,
            negated: false,
            low,
            high,
        } => [(BinaryOperator::GtEq, low), (BinaryOperator::LtEq, high)]
            .map(|(op, right)| Node::BinaryOp {
                left: expr.clone(),
                op,
                right,
            })
            .into(),
        other => vec![other],
    }
}

pub(crate) fn can_fail(condition: &Expr) -> bool {
    condition.into_iter().any(|node| match node {
        Expr::AnonymousFunction { .. } => true,
        Expr::BinaryExpr { op, .. } => op.is_arithmetic(),
        // A regular expression is first compiled when rows arrive.
        Expr::Function {
            function: FunctionExpr::StringExpr(function),
            ..
        } => {
            matches!(function, StringFunction::Contains { .. })
        }
        _ => false,
    })
}
