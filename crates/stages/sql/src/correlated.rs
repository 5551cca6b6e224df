//! Subqueries that use the outer query's columns, as joins.
//!
//! Such a subquery is planned once, joined to the distinct values of those columns: its domain. It
//! groups, ranks and limits within each row of the domain, and its result is joined back by them.
//! See Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use std::rc::Rc;

use marketkit_core::lineage::{ColumnLineage, Derivation};
use marketkit_core::prelude::*;
use sqlparser::ast::{self, Expr as Node, Query};

use crate::call::{Call, call_of};
use crate::names::{has, reference, rewrite};
use crate::planner::Planner;
use crate::refuse::at;
use crate::relation::{Attribute, Relation};
use crate::subqueries::{of_another_row, only_column, too_many_rows};
use crate::types::{Type, Typed, unify_pair};

/// Starts the name of a call that stands for such a subquery. The outer columns are its arguments,
/// so that grouping treats them as any others.
const STAND_IN: &str = "subquery ";

#[derive(Clone, PartialEq)]
pub(crate) struct Correlated {
    /// `EXISTS (…)`, `x IN (…)` or `(…)`.
    node: Node,
    outer: Outer,
}

/// The columns of the queries around a subquery, innermost last.
pub(crate) type Outer = Vec<Vec<Attribute>>;

pub(crate) fn subquery_of(node: &Node) -> Option<&Query> {
    match node {
        Node::Exists { subquery, .. }
        | Node::InSubquery { subquery, .. }
        | Node::Subquery(subquery) => Some(subquery),
        _ => None,
    }
}

impl Planner<'_> {
    /// Those columns of `around` and of the queries further out that `query` uses, found by
    /// planning it without rows.
    pub fn outer_columns(&self, query: &Query, around: &Relation) -> Result<Outer> {
        let mut outer = [&self.outer[..], std::slice::from_ref(&around.attributes)].concat();
        let domain = Relation::empty(outer.concat(), self.timezone);
        let mut trial = self.in_subquery(outer.clone(), Some(domain));
        (trial.is_trial, trial.used_outer) = (true, Rc::default());
        let planned = trial.query(query);
        let used = trial.used_outer.take();
        // Any other query meets its error again, or needs its rows, as a pivot does.
        if !used.is_empty() {
            planned?;
        }
        outer
            .iter_mut()
            .for_each(|level| level.retain(|column| used.contains(&column.id)));
        self.used_outer.borrow_mut().extend(used);
        Ok(outer)
    }

    /// The call that stands for `node`, if its subquery uses an outer column. A value that `IN`
    /// tests has been resolved.
    pub fn stand_in(&self, node: &Node, around: &Relation) -> Result<Option<Node>> {
        let Some(query) = subquery_of(node) else {
            return Ok(None);
        };
        let outer = self.outer_columns(query, around)?;
        let mut arguments: Vec<Node> = outer.iter().flatten().map(reference).collect();
        if arguments.is_empty() {
            return Ok(None);
        }
        if let Node::InSubquery { expr, .. } = node {
            arguments.push((**expr).clone());
        }
        let (own, mut all) = (
            Correlated {
                node: node.clone(),
                outer,
            },
            self.notes.correlated.borrow_mut(),
        );
        let number = all
            .iter()
            .position(|other| *other == own)
            .unwrap_or(all.len());
        if number == all.len() {
            all.push(own);
        }
        Ok(Some(call_of(&format!("{STAND_IN}{number}"), arguments)))
    }

    /// Computes each such subquery in `node` as a column of `rows`, and rewrites `node` to read it.
    /// `known` are those that `rows` has.
    pub fn correlate(
        &self,
        node: &mut Node,
        rows: &mut Relation,
        known: &mut Vec<(Node, Attribute)>,
    ) -> Result<()> {
        rewrite(node, |node| {
            let Some((own, call)) = self.stood_for(node) else {
                return Ok(false);
            };
            let column = match known.iter().find(|(other, _)| other == node) {
                Some((_, column)) => column.clone(),
                None => {
                    let mut arguments: Vec<Node> = call.arguments.into_iter().cloned().collect();
                    arguments
                        .iter_mut()
                        .try_for_each(|own| self.correlate(own, rows, known))?;
                    let arguments = arguments.iter().map(|argument| {
                        let (value, lineage) = self.traced(argument, rows)?;
                        Ok(rows.compute_traced("key", value, lineage))
                    });
                    let arguments = arguments.collect::<Result<Vec<_>>>()?;
                    self.look_up(&own, &arguments, rows)
                        .map_err(|error| at(&own.node, error))?
                }
            };
            known.push((std::mem::replace(node, reference(&column)), column));
            Ok(true)
        })
    }

    pub fn is_correlated(&self, node: &Node) -> bool {
        has(node, |node| self.stood_for(node).is_some())
    }

    fn stood_for<'n>(&self, node: &'n Node) -> Option<(Correlated, Call<'n>)> {
        let Node::Function(function) = node else {
            return None;
        };
        let call = Call::new(function).ok()?;
        let number: usize = call.name.strip_prefix(STAND_IN)?.parse().ok()?;
        Some((self.notes.correlated.borrow().get(number)?.clone(), call))
    }

    /// The rows of `query` for each distinct `keys` of `rows`, which stand for its `outer` columns.
    /// It gives the query's own columns, and those that hold the keys.
    pub fn for_each_key(
        &self,
        query: &Query,
        outer: &Outer,
        keys: &[Attribute],
        rows: &mut Relation,
    ) -> Result<(LazyFrame, Vec<Attribute>, Vec<Expr>)> {
        let columns = outer.concat();
        let values = keys
            .iter()
            .zip(&columns)
            .map(|(key, column)| key.expr().alias(&column.id));
        let distinct = (rows.plan.clone().select(values.collect::<Vec<_>>()))
            .unique_stable(None, UniqueKeepStrategy::Any);
        let domain = Relation {
            plan: frame::collect(distinct)?.lazy(),
            ..Relation::empty(columns, self.timezone)
        };
        let Relation {
            plan,
            mut attributes,
            rows: inner,
        } = self.in_subquery(outer.clone(), Some(domain)).query(query)?;
        let found = attributes.split_off(attributes.len().saturating_sub(keys.len()));
        self.notes.note_rows(&inner);
        Ok((
            plan,
            attributes,
            found.iter().map(Attribute::expr).collect(),
        ))
    }

    fn look_up(
        &self,
        own: &Correlated,
        arguments: &[Attribute],
        rows: &mut Relation,
    ) -> Result<Attribute> {
        let (keys, tested) = arguments.split_at(own.outer.iter().flatten().count());
        let query = subquery_of(&own.node).ok_or_else(|| Error::failed("the subquery is lost"))?;
        let (plan, columns, found) = self.for_each_key(query, &own.outer, keys, rows)?;
        let keys: Vec<Expr> = keys.iter().map(Attribute::expr).collect();
        let tested_columns = columns
            .iter()
            .chain(arguments)
            .map(|column| &column.lineage);
        let mut lineage = ColumnLineage::derived(Derivation::Summarised, tested_columns);
        // Gives `rows` the `summary` of the subquery's rows with equal keys.
        let mut join = |plan: LazyFrame, found: &[Expr], keys: &[Expr], summary: Expr| {
            let id = Attribute::new("found", Type::Null).id;
            let names: Vec<Attribute> = found
                .iter()
                .map(|_| Attribute::new("key", Type::Null))
                .collect();
            let groups = found
                .iter()
                .zip(&names)
                .map(|(key, name)| key.clone().alias(&name.id));
            let summaries = plan
                .group_by(groups.collect::<Vec<_>>())
                .agg([summary.alias(&id)]);
            let found: Vec<Expr> = names.iter().map(Attribute::expr).collect();
            rows.plan = rows.plan.clone().join(
                frame::collect(summaries)?.lazy(),
                keys,
                &found[..],
                by_keys(JoinType::Left),
            );
            Ok::<_, Error>(frame::named(&id))
        };
        let test = |holds: Expr, negated: bool| {
            Typed::new(if negated { holds.not() } else { holds }, Type::Boolean)
        };
        let value = match (&own.node, tested) {
            (Node::Exists { negated, .. }, _) => {
                test(join(plan, &found, &keys, len())?.is_not_null(), *negated)
            }
            (Node::InSubquery { negated, .. }, [tested]) => {
                let (tested, member, _) = unify_pair(
                    tested.typed(),
                    only_column(&columns)?.typed(),
                    self.timezone,
                )?;
                let plan = frame::collect(plan)?.lazy();
                let nulls = join(plan.clone(), &found, &keys, member.clone().null_count())?;
                let with = |keys: &[Expr], more: Expr| [keys, &[more]].concat();
                let equal = join(
                    plan,
                    &with(&found, member),
                    &with(&keys, tested.clone()),
                    len(),
                )?;
                let holds = when(nulls.clone().is_null())
                    .then(lit(false))
                    .when(tested.clone().is_not_null().and(equal.is_not_null()))
                    .then(lit(true))
                    .when(tested.is_not_null().and(nulls.eq(lit(0))))
                    .then(lit(false))
                    .otherwise(lit(NULL));
                test(holds, *negated)
            }
            _ => {
                let (only, plan) = (only_column(&columns)?, frame::collect(plan)?.lazy());
                let sizes = plan
                    .clone()
                    .group_by(&found)
                    .agg([len()])
                    .select([col("len").max()]);
                if let Some(many @ 2..) = frame::collect(sizes)?.columns()[0].get(0)?.extract() {
                    return Err(too_many_rows(many));
                }
                lineage = of_another_row(only);
                Typed::new(join(plan, &found, &keys, only.expr().first())?, only.ty)
            }
        };
        Ok(rows.compute_traced("subquery", value, lineage))
    }

    /// Adds the domain's columns to each window of `node`, so that no window spans two of its rows.
    pub fn partition_by_domain(&self, node: &mut Node) -> Result<()> {
        rewrite(node, |node| {
            if let Node::Function(ast::Function {
                over: Some(ast::WindowType::WindowSpec(window)),
                ..
            }) = node
            {
                window.partition_by.extend(self.domain_keys());
            }
            Ok(false)
        })
    }

    pub fn domain_keys(&self) -> Vec<Node> {
        (self.domain.iter().flat_map(|domain| &domain.attributes))
            .map(reference)
            .collect()
    }
}

/// A join in which a null key matches a null, and the left rows keep their order.
pub(crate) fn by_keys(how: JoinType) -> JoinArgs {
    JoinArgs {
        nulls_equal: true,
        coalesce: JoinCoalesce::KeepColumns,
        maintain_order: MaintainOrderJoin::LeftRight,
        ..JoinArgs::new(how)
    }
}
