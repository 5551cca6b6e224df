//! Joins.

use marketkit_core::lineage::ColumnLineage;
use marketkit_core::prelude::*;
use sqlparser::ast::{self, BinaryOperator, JoinConstraint, ObjectName};

use crate::correlated::by_keys;
use crate::filter::{conjuncts, equal, keep_where};
use crate::footprint::Holder;
use crate::lineage::may_be_missing;
use crate::names::{lower_name, reference};
use crate::planner::Planner;
use crate::refuse::{at, unsupported};
use crate::relation::{Attribute, Relation, RowLineage};
use crate::sorted_join::{Comparison, comparison_across};
use crate::types::{Type, Typed, unify, unify_pair};

/// What a query must do for a column to be its key.
const MATCH_RULE: &str = "each join of tables that have that column must match it";
const OUTER_RULE: &str = "an outer join must keep the rows of a table that has that column";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// With whether each side keeps its rows that have no match.
    Pairs { left: bool, right: bool },
    /// Each left row with its nearest match, and whether it stays without one.
    AsOf { left: bool },
    /// The left rows that have a match, or that have none.
    Test { matched: bool },
}

pub(crate) const INNER: Kind = Kind::Pairs {
    left: false,
    right: false,
};

impl Planner<'_> {
    pub fn join_on(
        &self,
        left: Relation,
        right: Relation,
        kind: Kind,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        match constraint {
            JoinConstraint::On(condition) => {
                let condition = self
                    .names(&side_by_side(&left, &right), &[])
                    .resolve(condition)?;
                if self.is_correlated(&condition) {
                    return Err(unsupported("a subquery in ON that uses the joined rows")
                        .fix("move it to WHERE"));
                }
                self.join(left, right, kind, conjuncts(condition))
            }
            JoinConstraint::Using(columns) => self.join_using(left, right, kind, columns),
            _ => Err(Error::usage("the join does not say which rows match")
                .fix("add ON or USING, or write CROSS JOIN")),
        }
    }

    /// Every pair, but for those that a comparison in the resolved WHERE would drop anyway.
    pub fn join_where(
        &self,
        left: Relation,
        right: Relation,
        selection: Option<&ast::Expr>,
    ) -> Result<Relation> {
        let compares = |part: &ast::Expr| {
            comparison_across(part, &left, &right).is_some() && !self.is_correlated(part)
        };
        let parts = selection.cloned().into_iter().flat_map(conjuncts);
        let conditions = parts.filter(compares).collect();
        self.join(left, right, INNER, conditions)
    }

    /// Each named column appears once, and first, with the value of whichever side has one.
    fn join_using(
        &self,
        left: Relation,
        right: Relation,
        kind: Kind,
        columns: &[ObjectName],
    ) -> Result<Relation> {
        let find = |side: &Relation, name: &str| {
            let known = side.visible().map(|column| &column.name);
            let missing = || {
                Error::usage(format!("one side of the join has no column `{name}`"))
                    .fix(words::suggest(name, known))
            };
            side.find(None, name)?.cloned().ok_or_else(missing)
        };
        let pair = |name: String| Ok((find(&left, &name)?, find(&right, &name)?));
        let pairs: Vec<(Attribute, Attribute)> = columns
            .iter()
            .map(lower_name)
            .map(pair)
            .collect::<Result<_>>()?;
        let matches = |(a, b): &(Attribute, Attribute)| equal(reference(a), reference(b));
        let mut conditions: Vec<_> = pairs.iter().map(matches).collect();
        if let (Kind::AsOf { .. }, Some(ast::Expr::BinaryOp { op, .. })) =
            (kind, conditions.last_mut())
        {
            *op = BinaryOperator::GtEq;
        }
        let mut joined = self.join(left, right, kind, conditions)?;
        if matches!(kind, Kind::Test { .. }) {
            return Ok(joined);
        }
        for (a, b) in pairs.iter().rev() {
            let (values, ty) = unify(vec![a.typed(), b.typed()], self.timezone)?;
            // Where both sides have a value it is the same, so their order is free.
            let mut sides: Vec<_> = [a, b]
                .iter()
                .filter_map(|side| Some(joined.by_id(&side.id)?.lineage.clone()))
                .collect();
            sides.sort_by_key(|side| std::cmp::Reverse(side.subject));
            let mut lineage = ColumnLineage::first_of(&sides);
            if let Some(always) = joined.by_id(&a.id).filter(|own| own.ty == ty) {
                lineage.copy_of = always.lineage.copy_of.clone();
            }
            let merged = joined.compute_traced(&a.name, Typed::new(coalesce(&values), ty), lineage);
            joined.attributes.pop();
            joined
                .attributes
                .iter_mut()
                .for_each(|column| column.hidden |= column.id == a.id || column.id == b.id);
            joined.attributes.insert(
                0,
                Attribute {
                    hidden: false,
                    ..merged
                },
            );
        }
        Ok(joined)
    }

    pub fn join(
        &self,
        mut left: Relation,
        mut right: Relation,
        kind: Kind,
        mut conditions: Vec<ast::Expr>,
    ) -> Result<Relation> {
        let (keeps_left, keeps_right) = match kind {
            Kind::Pairs { left, right } => (left, right),
            Kind::AsOf { left } => (left, false),
            Kind::Test { .. } => (false, false),
        };
        if let Kind::Test { matched } = kind {
            self.hold(&mut left, Holder::Whole("a join"))?;
            let (plan, row) = numbered(left.plan)?;
            let mut numbered = Relation {
                plan: plan.clone(),
                attributes: left.attributes.clone(),
                rows: left.rows.clone(),
            };
            numbered.attributes.push(row.clone());
            let pairs = self.join(numbered, right, INNER, conditions)?;
            let how = if matched {
                JoinType::Semi
            } else {
                JoinType::Anti
            };
            let plan = plan.join(pairs.plan, [row.expr()], [row.expr()], by_keys(how));
            let mut rows = pairs.rows;
            (rows.is_personal, rows.is_ordered) = (left.rows.is_personal, left.rows.is_ordered);
            if !left.rows.is_traced {
                rows.mix([], OUTER_RULE);
            }
            return Ok(Relation {
                plan,
                attributes: Vec::new(),
                rows,
            }
            .keep(left.attributes));
        }
        let equal: Vec<_> = conditions
            .iter()
            .filter_map(|condition| equality_across(condition, &left, &right))
            .collect();
        let matched = copies_among(&equal, &left, &right);
        self.tell_sides_apart(
            [&mut left, &mut right],
            equal.into_iter().map(<[_; 2]>::from),
        );
        if keeps_left {
            may_be_missing(&mut right.attributes, left.rows.is_personal);
        }
        if keeps_right {
            may_be_missing(&mut left.attributes, right.rows.is_personal);
        }
        let mut both = side_by_side(&left, &right);
        // A row that stays without a match, or takes the nearest, depends on all of the other side.
        let searches = [keeps_left || matches!(kind, Kind::AsOf { .. }), keeps_right];
        match [&left, &right].map(|side| side.rows.is_traced) {
            [true, true] => both.rows.mix(&matched, MATCH_RULE),
            [false, true] if searches[0] => both.rows.mix([], OUTER_RULE),
            [true, false] if searches[1] => both.rows.mix([], OUTER_RULE),
            _ => {}
        }
        let is_equality = |own: &ast::Expr| equality_across(own, &left, &right).is_some();
        let is_as_of = matches!(kind, Kind::AsOf { .. });
        let has_keys = is_as_of || conditions.iter().any(is_equality);
        // Such a join numbers its rows first, with all their columns.
        let is_numbered =
            (keeps_left || keeps_right) && !(has_keys && conditions.iter().all(is_equality));
        self.hold(&mut right, Holder::Join)?;
        if is_as_of || is_numbered {
            self.hold(&mut left, Holder::Whole("a join"))?;
        } else if keeps_right {
            self.hold(&mut left, Holder::Join)?;
        }
        if is_as_of {
            conditions.push(self.nearest(&mut left, &mut right, &conditions)?);
        }
        let band = if has_keys {
            None
        } else {
            self.band(&mut left, &mut right, &conditions)?
        };
        let (mut left_keys, mut right_keys, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for condition in &conditions {
            match equality_across(condition, &left, &right) {
                Some((of_left, of_right)) => {
                    let sides = unify_pair(
                        self.scalar(of_left, &left)?,
                        self.scalar(of_right, &right)?,
                        self.timezone,
                    );
                    let (of_left, of_right, ty) = sides.map_err(|error| at(condition, error))?;
                    left_keys.push(left.compute("key", Typed::new(of_left, ty)).expr());
                    right_keys.push(right.compute("key", Typed::new(of_right, ty)).expr());
                }
                None => others.push(self.condition(condition, &both)?),
            }
        }
        let pair_up = |left: LazyFrame, right: LazyFrame, how: JoinType| {
            let arguments = JoinArgs {
                nulls_equal: false,
                ..by_keys(if has_keys { how } else { JoinType::Cross })
            };
            let within = band
                .as_ref()
                .map(|band| band.pairs(&left, &right))
                .transpose()?
                .flatten();
            let pairs =
                within.unwrap_or_else(|| left.join(right, &left_keys, &right_keys, arguments));
            Ok::<_, Error>(keep_where(frame::cancellable(pairs), &others, &both))
        };
        let plan = match (keeps_left, keeps_right) {
            (false, false) => pair_up(left.plan, right.plan, JoinType::Inner)?,
            _ if is_numbered => {
                // Polars' outer joins take only equalities, so unmatched rows are found by row
                // number.
                let ((left, left_row), (right, right_row)) =
                    (numbered(left.plan)?, numbered(right.plan)?);
                let matches = pair_up(left.clone(), right.clone(), JoinType::Inner)?
                    .collect()?
                    .lazy();
                let unmatched = |side: LazyFrame, row: Attribute| {
                    side.join(
                        matches.clone(),
                        [row.expr()],
                        [row.expr()],
                        by_keys(JoinType::Anti),
                    )
                };
                let parts = [
                    Some(matches.clone()),
                    keeps_left.then(|| unmatched(left, left_row)),
                    keeps_right.then(|| unmatched(right, right_row)),
                ];
                concat_lf_diagonal(
                    parts.into_iter().flatten().collect::<Vec<_>>(),
                    UnionArgs::default(),
                )?
            }
            (true, false) => pair_up(left.plan, right.plan, JoinType::Left)?,
            // Polars' own right and full joins give the unmatched rows in an order that differs
            // from run to run.
            (_, true) => {
                let rows = [(); 2].map(|()| Attribute::new("row", Type::Integer));
                let (left, right) = (
                    left.plan.with_row_index(&rows[0].id, None),
                    right.plan.with_row_index(&rows[1].id, None),
                );
                let paired = pair_up(
                    left,
                    right,
                    if keeps_left {
                        JoinType::Full
                    } else {
                        JoinType::Right
                    },
                )?;
                paired.sort_by_exprs(
                    rows.map(|row| row.expr()),
                    SortMultipleOptions::default().with_nulls_last(true),
                )
            }
        };
        Ok(Relation {
            plan,
            attributes: Vec::new(),
            rows: both.rows,
        }
        .keep(both.attributes))
    }
}

/// The columns of both, without a plan.
pub(crate) fn side_by_side(left: &Relation, right: &Relation) -> Relation {
    let mut rows = RowLineage::of([&left.rows, &right.rows]);
    rows.is_mixed = true;
    Relation {
        plan: LazyFrame::default(),
        attributes: [&left.attributes[..], &right.attributes].concat(),
        rows,
    }
}

/// Of the pairs that are `equal`, the columns that are copies of the same on both sides.
fn copies_among(
    equal: &[(&ast::Expr, &ast::Expr)],
    left: &Relation,
    right: &Relation,
) -> Vec<Attribute> {
    let column = |side: &Relation, value: &ast::Expr| match value {
        ast::Expr::Identifier(id) => side.by_id(&id.value).cloned(),
        _ => None,
    };
    let pairs = (equal.iter()).filter_map(|(a, b)| column(left, a).zip(column(right, b)));
    let copies = pairs.filter(|(a, b)| a.lineage.copy_of == b.lineage.copy_of);
    copies.map(|(column, _)| column).collect()
}

fn numbered(plan: LazyFrame) -> Result<(LazyFrame, Attribute)> {
    let row = Attribute::new("row", Type::Integer);
    Ok((plan.with_row_index(&row.id, None).collect()?.lazy(), row))
}

/// The two halves of `a = b`, left side's first, where each reads columns of just one side.
fn equality_across<'a>(
    condition: &'a ast::Expr,
    left: &Relation,
    right: &Relation,
) -> Option<(&'a ast::Expr, &'a ast::Expr)> {
    let Comparison { left, op, right } = comparison_across(condition, left, right)?;
    (op == BinaryOperator::Eq).then_some((left, right))
}
