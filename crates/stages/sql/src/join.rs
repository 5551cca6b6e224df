//! The FROM clause: tables, subqueries and joins.

use marketkit_core::TableRef;
use marketkit_core::lineage::ColumnLineage;
use marketkit_core::prelude::*;
use sqlparser::ast::{
    self, BinaryOperator, JoinConstraint, JoinOperator, ObjectName, TableFactor, TableWithJoins,
};

use crate::filter::{conjuncts, keep_where};
use crate::lineage::may_be_missing;
use crate::names::{lower_name, reference, rewrite};
use crate::planner::Planner;
use crate::query::aliased;
use crate::refuse::{at, shown, unsupported};
use crate::relation::{Attribute, Relation, RowLineage};
use crate::types::{Type, Typed, unify, unify_pair};

/// Whether each side keeps its rows that have no match.
#[derive(Clone, Copy)]
struct Keeps {
    left: bool,
    right: bool,
}

const INNER: Keeps = Keeps {
    left: false,
    right: false,
};

impl Planner<'_> {
    pub fn from(&self, tables: &[TableWithJoins]) -> Result<Relation> {
        let Some((first, others)) = tables.split_first() else {
            return Relation::one_row();
        };
        others.iter().try_fold(self.joined(first)?, |left, right| {
            self.join(left, self.joined(right)?, INNER, Vec::new())
        })
    }

    fn joined(&self, table: &TableWithJoins) -> Result<Relation> {
        table
            .joins
            .iter()
            .try_fold(self.factor(&table.relation)?, |left, join| {
                let (keeps, constraint) = match &join.join_operator {
                    JoinOperator::Join(on)
                    | JoinOperator::Inner(on)
                    | JoinOperator::CrossJoin(on) => (INNER, on),
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (
                        Keeps {
                            left: true,
                            right: false,
                        },
                        on,
                    ),
                    JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (
                        Keeps {
                            left: false,
                            right: true,
                        },
                        on,
                    ),
                    JoinOperator::FullOuter(on) => (
                        Keeps {
                            left: true,
                            right: true,
                        },
                        on,
                    ),
                    _ => return Err(at(&join.relation, unsupported("this kind of join"))),
                };
                let right = self.factor(&join.relation)?;
                match constraint {
                    JoinConstraint::On(condition) => {
                        let condition = self
                            .names(&side_by_side(&left, &right), &[])
                            .resolve(condition)?;
                        self.join(left, right, keeps, conjuncts(condition))
                    }
                    JoinConstraint::Using(columns) => self.join_using(left, right, keeps, columns),
                    JoinConstraint::None
                        if matches!(join.join_operator, JoinOperator::CrossJoin(_)) =>
                    {
                        self.join(left, right, keeps, Vec::new())
                    }
                    _ => Err(Error::usage("the join does not say which rows match")
                        .fix("add ON or USING, or write CROSS JOIN")),
                }
                .map_err(|error| at(&join.relation, error))
            })
    }

    fn factor(&self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                version: None,
                with_ordinality: false,
                json_path: None,
                sample: None,
                with_hints,
                partitions,
                index_hints,
            } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => {
                let name = lower_name(name);
                self.table(&name)
                    .and_then(|table| aliased(table, &TableRef::parse(&name).name, alias.as_ref()))
            }
            TableFactor::Derived {
                lateral: false,
                subquery,
                alias,
                sample: None,
            } => aliased(self.query(subquery)?, "subquery", alias.as_ref()),
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => self.joined(table_with_joins),
            other => Err(unsupported(shown(other))),
        }
        .map_err(|error| at(factor, error))
    }

    /// Each named column appears once, and first, with the value of whichever side has one.
    fn join_using(
        &self,
        left: Relation,
        right: Relation,
        keeps: Keeps,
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
        let equal = |(a, b): &(Attribute, Attribute)| ast::Expr::BinaryOp {
            left: reference(a).into(),
            op: BinaryOperator::Eq,
            right: reference(b).into(),
        };
        let mut joined = self.join(left, right, keeps, pairs.iter().map(equal).collect())?;
        for (a, b) in pairs.iter().rev() {
            let (values, ty) = unify(vec![a.typed(), b.typed()], self.timezone)?;
            // Where both sides have a value it is the same, so their order is free.
            let mut sides: Vec<_> = [a, b]
                .iter()
                .filter_map(|side| Some(joined.by_id(&side.id)?.lineage.clone()))
                .collect();
            sides.sort_by_key(|side| std::cmp::Reverse(side.subject));
            let merged = joined.compute_traced(
                &a.name,
                Typed::new(coalesce(&values), ty),
                ColumnLineage::first_of(&sides),
            );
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

    fn join(
        &self,
        mut left: Relation,
        mut right: Relation,
        keeps: Keeps,
        conditions: Vec<ast::Expr>,
    ) -> Result<Relation> {
        let equal: Vec<_> = conditions
            .iter()
            .filter_map(|condition| equality_across(condition, &left, &right))
            .collect();
        self.tell_sides_apart(
            [&mut left, &mut right],
            equal.into_iter().map(<[_; 2]>::from),
        );
        if keeps.left && left.rows.is_personal {
            may_be_missing(&mut right.attributes);
        }
        if keeps.right && right.rows.is_personal {
            may_be_missing(&mut left.attributes);
        }
        let both = side_by_side(&left, &right);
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
            let how = if left_keys.is_empty() {
                JoinType::Cross
            } else {
                how
            };
            let arguments = JoinArgs {
                coalesce: JoinCoalesce::KeepColumns,
                maintain_order: MaintainOrderJoin::LeftRight,
                ..JoinArgs::new(how)
            };
            keep_where(
                frame::cancellable(left.join(right, &left_keys, &right_keys, arguments)),
                &others,
                &both,
            )
        };
        let in_order = JoinArgs {
            maintain_order: MaintainOrderJoin::Left,
            ..JoinArgs::new(JoinType::Anti)
        };
        let plan = match (keeps.left, keeps.right) {
            (false, false) => pair_up(left.plan, right.plan, JoinType::Inner),
            _ if left_keys.is_empty() || !others.is_empty() => {
                // Polars' outer joins take only equalities, so unmatched rows are found by row
                // number.
                let ((left, left_row), (right, right_row)) = (numbered(left)?, numbered(right)?);
                let matches = pair_up(left.clone(), right.clone(), JoinType::Inner)
                    .collect()?
                    .lazy();
                let unmatched = |side: LazyFrame, row: Expr| {
                    side.join(matches.clone(), [row.clone()], [row], in_order.clone())
                };
                let parts = [
                    Some(matches.clone()),
                    keeps.left.then(|| unmatched(left, left_row)),
                    keeps.right.then(|| unmatched(right, right_row)),
                ];
                concat_lf_diagonal(
                    parts.into_iter().flatten().collect::<Vec<_>>(),
                    UnionArgs::default(),
                )?
            }
            (true, false) => pair_up(left.plan, right.plan, JoinType::Left),
            // Polars' own right and full joins give the unmatched rows in an order that differs
            // from run to run.
            (keeps_left, true) => {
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
                );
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
fn side_by_side(left: &Relation, right: &Relation) -> Relation {
    let mut rows = RowLineage::of([&left.rows, &right.rows]);
    rows.mix([], "it cannot have a join");
    Relation {
        plan: LazyFrame::default(),
        attributes: [&left.attributes[..], &right.attributes].concat(),
        rows,
    }
}

fn numbered(relation: Relation) -> Result<(LazyFrame, Expr)> {
    let row = Attribute::new("row", Type::Integer);
    Ok((
        relation
            .plan
            .with_row_index(&row.id, None)
            .collect()?
            .lazy(),
        row.expr(),
    ))
}

/// The two halves of `a = b`, left side's first, where each reads columns of just one side.
fn equality_across<'a>(
    condition: &'a ast::Expr,
    left: &Relation,
    right: &Relation,
) -> Option<(&'a ast::Expr, &'a ast::Expr)> {
    let ast::Expr::BinaryOp {
        left: a,
        op: BinaryOperator::Eq,
        right: b,
    } = condition
    else {
        return None;
    };
    let reads_only = |expr: &ast::Expr, side: &Relation| {
        let mut found = Vec::new();
        let walk = rewrite(&mut expr.clone(), |expr| {
            if let ast::Expr::Identifier(id) = expr {
                found.push(side.by_id(&id.value).is_some());
            }
            Ok(false)
        });
        walk.is_ok() && !found.is_empty() && found.iter().all(|&is_there| is_there)
    };
    [(a, b), (b, a)]
        .into_iter()
        .find(|(a, b)| reads_only(a, left) && reads_only(b, right))
        .map(|(a, b)| (a.as_ref(), b.as_ref()))
}
