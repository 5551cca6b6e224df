//! PIVOT as a grouping with a filtered aggregate for each value, and UNPIVOT as a union.

use marketkit_core::lineage::ColumnLineage;
use marketkit_core::prelude::*;
use sqlparser::ast::{Expr as Node, ExprWithAlias, Ident, PivotValueSource, Value};

use crate::aggregates::as_aggregate;
use crate::call::call_to;
use crate::filter::{and, equal};
use crate::grouping::Grouping;
use crate::names::{has, reference, rewrite};
use crate::planner::Planner;
use crate::refuse::{shown, unsupported};
use crate::relation::{Relation, SortKey};
use crate::respell::PIVOT_GROUPS;
use crate::select::default_name;
use crate::text::to_text;
use crate::types::{Type, Typed};
use crate::wildcard::columns_of;

const MAX_COLUMNS: usize = 1_000;

impl Planner<'_> {
    pub fn pivot(
        &self,
        mut rows: Relation,
        aggregates: &[ExprWithAlias],
        on: &[Node],
        values: &PivotValueSource,
    ) -> Result<Relation> {
        let [on] = on else {
            return Err(unsupported("a pivot on several columns").fix("join them into one with ||"));
        };
        let names = self.names(&rows, &[]);
        let (mut groups, mut cells) = (None, Vec::new());
        for own in aggregates {
            if let Some(call) = call_to(&[PIVOT_GROUPS], &own.expr) {
                let group = |key: &&Node| Ok((default_name(key), names.resolve(key)?));
                groups = Some(
                    call.arguments
                        .iter()
                        .map(group)
                        .collect::<Result<Vec<_>>>()?,
                );
            } else {
                cells.push((own, names.resolve(&own.expr)?));
            }
        }
        let on = names.resolve(on)?;
        let mut items = groups.unwrap_or_else(|| {
            let is_used = |column: &Node| {
                cells
                    .iter()
                    .map(|(_, cell)| cell)
                    .chain([&on])
                    .any(|own| has(own, |node| node == column))
            };
            let all = rows
                .visible()
                .map(|column| (column.name.clone(), reference(column)));
            all.filter(|(_, column)| !is_used(column)).collect()
        });
        let grouping = Grouping::by(items.iter().map(|(_, key)| key.clone()).collect());

        for (value, test) in self.pivot_values(&mut rows, on, values)? {
            for (own, cell) in &cells {
                let name = match &own.alias {
                    Some(alias) => format!("{value}_{}", alias.value),
                    None if cells.len() > 1 => format!("{value}_{}", own.expr),
                    None => value.clone(),
                };
                items.push((name, only_where(cell.clone(), &test)?));
            }
        }
        let grouped = self.aggregate(
            rows,
            grouping,
            items.iter_mut().map(|(_, item)| item).collect(),
        )?;
        let column = |(name, item): &(String, Node)| {
            let (value, lineage) = self.traced(item, &grouped)?;
            Ok((name.clone(), value, lineage))
        };
        let columns = items.iter().map(column).collect::<Result<_>>()?;
        Ok(grouped.project(columns))
    }

    /// Each value's name, with the condition that a row has it.
    fn pivot_values(
        &self,
        rows: &mut Relation,
        on: Node,
        values: &PivotValueSource,
    ) -> Result<Vec<(String, Node)>> {
        if let PivotValueSource::List(values) = values {
            let listed = |own: &ExprWithAlias| {
                // DuckDB takes a bare word for text here.
                let value = match &own.expr {
                    Node::Identifier(word) => text(&word.value),
                    other => other.clone(),
                };
                let name = own.alias.as_ref().map(|alias| alias.value.clone());
                let name = name
                    .or(self.scalar(&value, rows)?.literal)
                    .unwrap_or(value.to_string());
                Ok((name, equal(on.clone(), value)))
            };
            return values.iter().map(listed).collect();
        }
        if !matches!(values, PivotValueSource::Any(_)) {
            return Err(
                unsupported("a subquery for a pivot's values").fix("list them, or leave IN out")
            );
        }
        let key = self.scalar(&on, rows)?;
        let (name, key) = (
            Typed::new(to_text(key.clone(), self.timezone)?, Type::Text),
            rows.compute("key", key),
        );
        let name = rows.compute("name", name);
        let mut found = rows.clone().keep(vec![key.clone(), name.clone()]);
        found.plan = found
            .plan
            .filter(key.expr().is_not_null())
            .unique(None, UniqueKeepStrategy::Any);
        let found = frame::collect(found.sorted(&[SortKey::ascending(&key)], false).plan)?;
        if found.height() > MAX_COLUMNS {
            return Err(Error::failed(format!(
                "the pivot would have {}",
                words::counted(found.height(), "column")
            ))
            .fix(format!(
                "list up to {} values of {} with IN (…)",
                words::thousands(MAX_COLUMNS),
                shown(&on)
            )));
        }
        let values = frame::texts(&found, &name.id)?.into_iter().flatten();
        Ok(values
            .map(|value| (value.into(), equal(reference(&name), text(value))))
            .collect())
    }

    /// `called` names the two new columns: that of names, and that of values.
    pub fn unpivot(
        &self,
        rows: Relation,
        columns: &[ExprWithAlias],
        called: [&Ident; 2],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let rows = self.computed_once(rows)?;
        let (names, mut turned) = (self.names(&rows, &[]), Vec::new());
        for column in columns {
            match columns_of(&column.expr, names)? {
                Some(all) => turned.extend(all),
                None => {
                    let name = column
                        .alias
                        .as_ref()
                        .map_or(default_name(&column.expr), |alias| alias.value.clone());
                    turned.push((name, names.resolve(&column.expr)?));
                }
            }
        }
        let is_turned = |column: &Node| {
            turned
                .iter()
                .any(|(_, own)| has(own, |node| node == column))
        };
        let kept: Vec<_> = (rows
            .visible()
            .filter(|column| !is_turned(&reference(column))))
        .map(|column| (column.name.clone(), column.typed(), column.lineage.clone()))
        .collect();
        let part = |(name, column): &(String, Node)| {
            let (value, lineage) = self.traced(column, &rows)?;
            let mut part = rows.clone();
            if !keeps_nulls {
                part.plan = part.plan.filter(value.expr.clone().is_not_null());
            }
            let new = [
                (
                    called[0].value.clone(),
                    Typed::text(name),
                    ColumnLineage::default(),
                ),
                (called[1].value.clone(), value, lineage),
            ];
            Ok(part.project([&kept[..], &new].concat()))
        };
        self.stack(turned.iter().map(part).collect::<Result<_>>()?)
    }
}

fn text(value: &str) -> Node {
    Node::value(Value::SingleQuotedString(value.into()))
}

/// `cell` with each aggregate over just the rows that pass `test`.
fn only_where(mut cell: Node, test: &Node) -> Result<Node> {
    rewrite(&mut cell, |node| {
        let is_aggregate = as_aggregate(node).is_some();
        if let (true, Node::Function(function)) = (is_aggregate, node) {
            let both = function
                .filter
                .take()
                .into_iter()
                .fold(test.clone(), |test, own| and(test, *own));
            function.filter = Some(both.into());
        }
        Ok(is_aggregate)
    })?;
    Ok(cell)
}
