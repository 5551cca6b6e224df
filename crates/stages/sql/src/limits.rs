//! Bounds on a query's size, far above what people write, so that planning is quick and its
//! recursion shallow.

use std::ops::ControlFlow;

use marketkit_core::prelude::*;
use sqlparser::ast::{self, Query, SetExpr, Visit, Visitor};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::correlated::subquery_of;
use crate::respell::{closes, is, opens};

pub(crate) const MAX_BYTES: usize = 1_000_000;
const MAX_DEPTH: usize = 500;
/// Each level of subqueries in expressions doubles the time to plan.
const MAX_SUBQUERY_DEPTH: usize = 8;
const MAX_NODES: usize = 100_000;

fn too_large() -> Error {
    Error::usage(format!(
        "the query chains or nests more than {MAX_DEPTH} operations or {MAX_SUBQUERY_DEPTH} subqueries, or repeats too many"
    ))
    .fix("use IN (…) or a joined table for a long list of cases, or split the query into steps")
}

/// A respelling may read or move all the other tokens.
pub(crate) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut depth, mut respelled) = (0_usize, 0);
    for run in tokens.windows(3) {
        depth = (depth + usize::from(opens(&run[0]))).saturating_sub(usize::from(closes(&run[0])));
        let is_chained = run[0].token == Token::Period && opens(&run[2]);
        let is_short = (is(&run[0], "in") && run[1].token != Token::LParen)
            || (is(&run[0], "filter") && !is(&run[2], "where"))
            || (run[0].token == Token::Comma && run[2].token == Token::Arrow);
        respelled += usize::from(
            is_chained
                || is_short
                || ["pivot", "unpivot", "lambda", "fetch"]
                    .iter()
                    .any(|word| is(&run[0], word)),
        );
        if depth > MAX_DEPTH || respelled * tokens.len() > MAX_NODES * MAX_DEPTH {
            return Err(too_large());
        }
    }
    Ok(())
}

/// Checks a parse tree: a whole query, or an expression in which names have been replaced by what
/// they stand for.
pub(crate) fn check_tree(tree: &impl Visit) -> Result<()> {
    tree.visit(&mut Gauge::default())
        .break_value()
        .map_or(Ok(()), |()| Err(too_large()))
}

/// Some translations repeat an operand, which doubles the plan at each level of nesting.
pub(crate) fn check_plan(expr: &Expr) -> Result<()> {
    expr.into_iter()
        .nth(MAX_NODES)
        .map_or(Ok(()), |_| Err(too_large()))
}

#[derive(Default)]
struct Gauge {
    depth: usize,
    subquery_depth: usize,
    nodes: usize,
}

/// A CASE is planned as one branch inside another.
fn levels(expr: &ast::Expr) -> usize {
    if let ast::Expr::Case { conditions, .. } = expr {
        conditions.len()
    } else {
        1
    }
}

fn stop_if(is_past: bool) -> ControlFlow<()> {
    if is_past {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    }
}

impl Visitor for Gauge {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let chain = std::iter::successors(Some(query.body.as_ref()), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left.as_ref()),
            _ => None,
        });
        stop_if(chain.count() > MAX_DEPTH)
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        self.depth += levels(expr);
        self.nodes += 1;
        self.subquery_depth += usize::from(subquery_of(expr).is_some());
        stop_if(
            self.depth > MAX_DEPTH
                || self.subquery_depth > MAX_SUBQUERY_DEPTH
                || self.nodes > MAX_NODES,
        )
    }

    fn post_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        self.depth -= levels(expr);
        self.subquery_depth -= usize::from(subquery_of(expr).is_some());
        ControlFlow::Continue(())
    }
}
