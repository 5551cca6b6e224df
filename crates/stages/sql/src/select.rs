//! One SELECT, in SQL's order: FROM, WHERE, GROUP BY, HAVING, windows, QUALIFY, the list, DISTINCT,
//! ORDER BY.

use marketkit_core::prelude::{Error, Result, UniqueKeepStrategy};
use sqlparser::ast::{
    Distinct, Expr, OrderBy, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
};

use crate::aggregates::{as_aggregate, has_aggregate};
use crate::footprint::Holder;
use crate::grouping::Grouping;
use crate::kept_sums;
use crate::named_windows::inline_named_windows;
use crate::names::{Names, lower_name, rewrite};
use crate::planner::Planner;
use crate::query::{order_keys, position};
use crate::refuse::{at, none_of, shown, unsupported};
use crate::relation::{Attribute, Relation, SortKey};
use crate::wildcard::{for_each_column, wildcard};

impl Planner<'_> {
    /// Only the first `wanted` rows are sure to be there.
    pub fn select(
        &self,
        select: &Select,
        order: Option<&OrderBy>,
        wanted: Option<usize>,
    ) -> Result<Relation> {
        refuse_other_clauses(select)?;
        let mut relation = self.from(&select.from, select.selection.as_ref())?;
        let mut items = self.items(select, &relation)?;
        let order = order_keys(order, items.len());

        let names = self.names(&relation, &items);
        let resolve =
            |expr: &Expr| names.resolve(&inline_named_windows(expr, &select.named_window)?);
        let resolve_key = |expr: &Expr| {
            position(expr, items.len())?
                .map_or_else(|| resolve(expr), |index| Ok(items[index].1.clone()))
        };
        let selection = select.selection.as_ref().map(resolve).transpose()?;
        let mut having = select.having.as_ref().map(resolve).transpose()?;
        let mut qualify = select.qualify.as_ref().map(resolve).transpose()?;
        let grouping = Grouping::new(&select.group_by, &items, resolve_key)?;
        // In ORDER BY and DISTINCT ON, a name from the select list comes before a column of that name.
        let sort_key = |key: &Expr| match key {
            Expr::Identifier(name) if let Some(aliased) = names.alias(&name.value) => {
                Ok(aliased.clone())
            }
            other => resolve_key(other),
        };
        let distinct_on = match &select.distinct {
            Some(Distinct::On(keys)) => &keys[..],
            _ => &[],
        };
        let keys = order.iter().map(|key| &key.expr).chain(distinct_on);
        let mut keys: Vec<Expr> = keys.map(sort_key).collect::<Result<_>>()?;
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        if let Some(key) = keys
            .iter()
            .find(|&key| is_distinct && items.iter().all(|(_, item)| item != key))
        {
            return Err(at(
                key,
                Error::usage(format!("with DISTINCT, ORDER BY cannot use {}", shown(key)))
                    .fix("add it to the select list"),
            ));
        }
        let mut all = items
            .iter()
            .map(|(_, item)| item)
            .chain(&keys)
            .chain(&qualify);
        let is_grouped = !grouping.keys.is_empty() || having.is_some() || all.any(has_aggregate);
        if self.kept_sums.is_some() && !is_grouped {
            return Err(kept_sums::refusal("it has nothing to group"));
        }
        for expr in having
            .iter_mut()
            .chain(&mut qualify)
            .chain(&mut keys)
            .filter(|_| is_grouped)
        {
            use_aliases_for_ungrouped(expr, &grouping.keys, names)?;
        }

        let shown_items = items.len();
        if let Some(domain) = &self.domain {
            relation = self.join_where(domain.clone(), relation, selection.as_ref())?;
            items.extend(
                self.domain_keys()
                    .into_iter()
                    .map(|key| ("key".into(), key)),
            );
        }
        relation = self.filter(relation, selection.as_ref())?;
        let mut outputs: Vec<&mut Expr> = (items.iter_mut().map(|(_, expr)| expr))
            .chain(&mut keys)
            .chain(&mut qualify)
            .collect();
        outputs
            .iter_mut()
            .try_for_each(|expr| self.partition_by_domain(expr))?;
        if is_grouped {
            let all = outputs
                .iter_mut()
                .map(|expr| &mut **expr)
                .chain(&mut having);
            relation = self.aggregate(relation, grouping, all.collect())?;
            relation = self.filter(relation, having.as_ref())?;
        }
        let mut subqueries = Vec::new();
        for expr in &mut outputs {
            self.correlate(expr, &mut relation, &mut subqueries)?;
        }
        relation = self.windows(relation, outputs)?;
        relation = self.filter(relation, qualify.as_ref())?;
        relation = self.unnest(
            relation,
            items.iter_mut().map(|(_, expr)| expr).chain(&mut keys),
        )?;

        let columns = (items.iter().map(|(name, expr)| (name.as_str(), expr)))
            .chain(keys.iter().map(|expr| ("key", expr)));
        let value = |(name, expr): (&str, &Expr)| {
            let (value, lineage) = self.traced(expr, &relation)?;
            Ok((name.to_owned(), value, lineage))
        };
        let values = columns.map(value).collect::<Result<_>>()?;
        relation = relation.project(values);
        if is_distinct {
            relation = self.distinct(relation)?;
        }
        let mut outputs = relation.attributes.clone();
        let distinct_on = outputs.split_off(items.len() + order.len());
        let keys: Vec<SortKey> = (outputs.split_off(items.len()).into_iter().zip(&order))
            .map(|(key, order)| SortKey::new(key, &order.options))
            .collect();
        if distinct_on.is_empty() {
            return Ok(self.order_by(relation, &keys, wanted)?.keep(outputs));
        }
        self.hold(&mut relation, Holder::Sort("a DISTINCT ON"))?;
        relation = relation.sorted(&keys, true);
        relation
            .rows
            .mix(&distinct_on, "DISTINCT ON must have that column");
        let same = distinct_on
            .iter()
            .chain(&outputs[shown_items..])
            .map(Attribute::expr);
        relation.plan = relation
            .plan
            .unique_stable_generic(Some(same.collect()), UniqueKeepStrategy::First);
        Ok(relation.keep(outputs))
    }

    /// The select list as names and resolved expressions. An item can use the names before it.
    fn items(&self, select: &Select, relation: &Relation) -> Result<Vec<(String, Expr)>> {
        let mut items = Vec::new();
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            return wildcard(self.names(relation, &[]), None, &Default::default());
        }
        for item in &select.projection {
            let (name, expr) = match item {
                SelectItem::ExprWithAlias { expr, alias } => (alias.value.clone(), expr),
                SelectItem::UnnamedExpr(expr) => (default_name(expr), expr),
                SelectItem::Wildcard(options) => {
                    items.extend(
                        wildcard(self.names(relation, &[]), None, options)
                            .map_err(|error| at(item, error))?,
                    );
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    items.extend(
                        wildcard(self.names(relation, &[]), Some(&lower_name(table)), options)
                            .map_err(|error| at(item, error))?,
                    );
                    continue;
                }
                other => return Err(at(other, unsupported(shown(other)))),
            };
            let each = for_each_column(expr, self.names(relation, &[]))?;
            for (name, expr) in each.unwrap_or_else(|| vec![(name, expr.clone())]) {
                let expr = inline_named_windows(&expr, &select.named_window)?;
                items.push((name, self.names(relation, &items).resolve(&expr)?));
            }
        }
        Ok(items)
    }
}

/// In `SELECT sum(x) AS x … HAVING x > 10`, the column `x` has no one value, so the alias is meant.
fn use_aliases_for_ungrouped(clause: &mut Expr, keys: &[Expr], names: Names) -> Result<()> {
    rewrite(clause, |expr| {
        if keys.contains(expr) || as_aggregate(expr).is_some() {
            return Ok(true);
        }
        let Expr::Identifier(id) = expr else {
            return Ok(false);
        };
        if let Some(aliased) = names
            .relation
            .by_id(&id.value)
            .and_then(|column| names.alias(&column.name))
        {
            *expr = aliased.clone();
        }
        Ok(true)
    })
}

pub(crate) fn default_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(parts) if parts.len() == 2 => parts[1].value.clone(),
        other => other.to_string(),
    }
}

/// Every field is named, so that a clause which a new parser adds cannot be ignored unnoticed.
fn refuse_other_clauses(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints: _,
        top_before_distinct: _,
        window_before_qualify: _,
        flavor: _,
        projection: _,
        from: _,
        selection: _,
        group_by: _,
        having: _,
        named_window: _,
        qualify: _,
        distinct: _,
        select_modifiers,
        top,
        exclude,
        into,
        lateral_views,
        prewhere,
        connect_by,
        cluster_by,
        distribute_by,
        sort_by,
        value_table_mode,
    } = select;
    none_of([
        ("TOP (use LIMIT)", top.is_some()),
        ("SELECT INTO", into.is_some()),
        (
            "this form of SELECT",
            select_modifiers.is_some() || exclude.is_some() || value_table_mode.is_some(),
        ),
        ("LATERAL VIEW", !lateral_views.is_empty()),
        ("PREWHERE", prewhere.is_some()),
        ("CONNECT BY", !connect_by.is_empty()),
        (
            "CLUSTER, DISTRIBUTE or SORT BY",
            !(cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty()),
        ),
    ])
}
