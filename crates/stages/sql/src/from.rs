//! The FROM clause: tables, files, subqueries and lists, and which join puts them together.

use marketkit_core::TableRef;
use marketkit_core::prelude::*;
use sqlparser::ast::{
    Expr as Node, Join, JoinConstraint, JoinOperator, NullInclusion, Query, TableAlias,
    TableFactor, TableWithJoins, Value,
};

use crate::correlated::{by_keys, subquery_of};
use crate::files::{file_key, file_of};
use crate::filter::{and, conjuncts};
use crate::join::{INNER, Kind, side_by_side};
use crate::names::{has, lower_name};
use crate::planner::Planner;
use crate::query::aliased;
use crate::refuse::{at, shown, unsupported};
use crate::relation::{Attribute, Relation};
use crate::subqueries::of_another_row;
use crate::unnest::ListTable;

impl Planner<'_> {
    /// `selection` is the WHERE that will follow.
    pub fn from(&self, tables: &[TableWithJoins], selection: Option<&Node>) -> Result<Relation> {
        let Some((first, others)) = tables.split_first() else {
            return Relation::one_row();
        };
        others
            .iter()
            .try_fold(self.joined(first, selection)?, |left, table| {
                // In `a, b JOIN c`, the join may use `a`, unless it keeps rows of `c`.
                if table.joins.iter().any(keeps_right) {
                    return self.join(left, self.joined(table, None)?, INNER, Vec::new());
                }
                let both = self.cross(left, &table.relation, selection)?;
                table
                    .joins
                    .iter()
                    .try_fold(both, |left, join| self.joined_to(left, join, selection))
            })
    }

    fn joined(&self, table: &TableWithJoins, selection: Option<&Node>) -> Result<Relation> {
        // An outer join would fill in for rows that WHERE is still to see.
        let selection = selection.filter(|_| !table.joins.iter().any(keeps_right));
        let first = self.factor(&table.relation)?;
        table
            .joins
            .iter()
            .try_fold(first, |left, join| self.joined_to(left, join, selection))
    }

    fn joined_to(&self, left: Relation, join: &Join, selection: Option<&Node>) -> Result<Relation> {
        let joined = || {
            let (kind, constraint) = kind_of(join)?;
            let is_always = matches!(&constraint, JoinConstraint::On(Node::Value(own)) if own.value == Value::Boolean(true));
            let is_cross = matches!(
                join.join_operator,
                JoinOperator::CrossJoin(JoinConstraint::None)
            );
            if is_cross || (kind == INNER && is_always) {
                return self.cross(left, &join.relation, selection);
            }
            let keeps_left = kind
                == Kind::Pairs {
                    left: true,
                    right: false,
                };
            if keeps_left
                && is_always
                && let Some(both) = self.lateral(&left, &join.relation, true)?
            {
                return Ok(both);
            }
            if let (INNER, JoinConstraint::On(condition)) = (kind, &constraint)
                && let Some(both) = self.lateral(&left, &join.relation, false)?
            {
                let condition = self.names(&both, &[]).resolve(condition)?;
                return self.filter(both, Some(&condition));
            }
            let mut right = self.factor(&join.relation)?;
            match (kind, &constraint) {
                (INNER, JoinConstraint::On(on)) => {
                    right = self.narrowed(right, selection.into_iter().chain([on]));
                }
                (INNER, _) => right = self.narrowed(right, selection),
                _ => {}
            }
            self.join_on(left, right, kind, &constraint)
        };
        joined().map_err(|error| at(&join.relation, error))
    }

    fn cross(
        &self,
        left: Relation,
        factor: &TableFactor,
        selection: Option<&Node>,
    ) -> Result<Relation> {
        if let Some(both) = self
            .lateral(&left, factor, false)
            .map_err(|error| at(factor, error))?
        {
            return Ok(both);
        }
        let right = self.narrowed(self.factor(factor)?, selection);
        let both = side_by_side(&left, &right);
        // A part that names a later table is not for this join.
        let parts = selection.cloned().into_iter().flat_map(conjuncts);
        let resolved = self.resolved_in(&both, parts).into_iter();
        self.join_where(left, right, resolved.reduce(and).as_ref())
    }

    /// The `parts` of a condition that need only these `rows`, and no subquery.
    pub fn resolved_in(&self, rows: &Relation, parts: impl Iterator<Item = Node>) -> Vec<Node> {
        let plain = parts.filter(|part| !has(part, |node| subquery_of(node).is_some()));
        let apart = self.in_subquery(Vec::new(), None);
        Vec::from_iter(plain.filter_map(|part| apart.names(rows, &[]).resolve(&part).ok()))
    }

    /// Each row of `left` with the rows that `factor` has for it, if that may use its columns.
    fn lateral(
        &self,
        left: &Relation,
        factor: &TableFactor,
        keeps_left: bool,
    ) -> Result<Option<Relation>> {
        match (ListTable::of(factor), factor) {
            (Some(list), _)
                if self
                    .names(&Relation::one_row()?, &[])
                    .resolve(&list.list)
                    .is_err() =>
            {
                self.with_items(left.clone(), &list, keeps_left).map(Some)
            }
            (
                _,
                TableFactor::Derived {
                    lateral: true,
                    subquery,
                    alias,
                    sample: None,
                },
            ) => self.lateral_query(left.clone(), subquery, alias.as_ref(), keeps_left),
            _ => Ok(None),
        }
    }

    fn lateral_query(
        &self,
        mut left: Relation,
        query: &Query,
        alias: Option<&TableAlias>,
        keeps_left: bool,
    ) -> Result<Option<Relation>> {
        let outer = self.outer_columns(query, &left)?;
        let keys = outer.concat();
        if keys.is_empty() {
            return Ok(None);
        }
        let (plan, mut columns, found) = self.for_each_key(query, &outer, &keys, &mut left)?;
        let keys: Vec<Expr> = keys.iter().map(Attribute::expr).collect();
        let how = if keeps_left {
            JoinType::Left
        } else {
            JoinType::Inner
        };
        left.plan = left.plan.join(plan, keys, found, by_keys(how));
        let mut renames = alias.into_iter().flat_map(|alias| &alias.columns);
        for column in &mut columns {
            column.lineage = of_another_row(column);
            column.table = alias.map(|alias| alias.name.value.clone());
            column.name = renames
                .next()
                .map_or(&column.name, |own| &own.name.value)
                .clone();
        }
        let all = [left.attributes.clone(), columns].concat();
        Ok(Some(left.keep(all)))
    }

    pub fn factor(&self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            _ if let Some(list) = ListTable::of(factor) => {
                self.in_table()
                    .with_items(Relation::one_row()?, &list, false)
            }
            TableFactor::Table { alias, .. } if let Some(path) = file_of(factor)? => {
                let stem = std::path::Path::new(&path).file_stem().unwrap_or_default();
                (self.table(&file_key(&path)))
                    .and_then(|table| aliased(table, &stem.to_string_lossy(), alias.as_ref()))
            }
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
                subquery,
                alias,
                sample: None,
                ..
            } => aliased(self.in_table().query(subquery)?, "subquery", alias.as_ref()),
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => self.joined(table_with_joins, None),
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null: None,
                alias,
            } => {
                let turned = self.in_table().pivot(
                    self.factor(table)?,
                    aggregate_functions,
                    value_column,
                    value_source,
                );
                turned.and_then(|turned| aliased(turned, "pivot", alias.as_ref()))
            }
            TableFactor::Unpivot {
                table,
                value: Node::Identifier(value),
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let keeps_nulls = *null_inclusion == Some(NullInclusion::IncludeNulls);
                let turned = self.unpivot(self.factor(table)?, columns, [name, value], keeps_nulls);
                turned.and_then(|turned| aliased(turned, "unpivot", alias.as_ref()))
            }
            other => Err(unsupported(shown(other))),
        }
        .map_err(|error| at(factor, error))
    }
}

fn kind_of(join: &Join) -> Result<(Kind, JoinConstraint)> {
    use JoinOperator as J;
    let pairs = |left, right| Kind::Pairs { left, right };
    let (kind, constraint) = match (&join.join_operator, join.global) {
        (J::Join(on) | J::Inner(on), true) => (Kind::AsOf { left: false }, on),
        (J::Left(on) | J::LeftOuter(on), true) => (Kind::AsOf { left: true }, on),
        (J::Join(on) | J::Inner(on) | J::CrossJoin(on), _) => (INNER, on),
        (J::Left(on) | J::LeftOuter(on), _) => (pairs(true, false), on),
        (J::Right(on) | J::RightOuter(on), _) => (pairs(false, true), on),
        (J::FullOuter(on), _) => (pairs(true, true), on),
        (J::Semi(on) | J::LeftSemi(on), _) => (Kind::Test { matched: true }, on),
        (J::Anti(on) | J::LeftAnti(on), _) => (Kind::Test { matched: false }, on),
        // Snowflake's form.
        (
            J::AsOf {
                match_condition,
                constraint: on @ (JoinConstraint::On(_) | JoinConstraint::None),
            },
            _,
        ) => {
            let keys = if let JoinConstraint::On(keys) = on {
                Some(keys.clone())
            } else {
                None
            };
            let all = keys.into_iter().fold(match_condition.clone(), and);
            return Ok((Kind::AsOf { left: true }, JoinConstraint::On(all)));
        }
        _ => return Err(unsupported("this kind of join")),
    };
    Ok((kind, constraint.clone()))
}

fn keeps_right(join: &Join) -> bool {
    matches!(kind_of(join), Ok((Kind::Pairs { right: true, .. }, _)))
}
