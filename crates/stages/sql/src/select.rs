//! One SELECT, in SQL's order: FROM, WHERE, GROUP BY, HAVING, windows, QUALIFY, the list, DISTINCT,
//! ORDER BY.

use marketkit_core::{Error, Result, words};
use sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, OrderByExpr, Select, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use crate::aggregate::{as_aggregate, has_aggregate};
use crate::names::{Names, lower_name, reference, rewrite};
use crate::planner::Planner;
use crate::query::{distinct, position};
use crate::refuse::{at, none_of, shown, unsupported};
use crate::relation::{Relation, SortKey};
use crate::window::inline_named_windows;

impl Planner<'_> {
    /// Only the first `wanted` rows are sure to be there.
    pub fn select(
        &self,
        select: &Select,
        order: &[OrderByExpr],
        wanted: Option<usize>,
    ) -> Result<Relation> {
        refuse_other_clauses(select)?;
        let mut relation = self.from(&select.from)?;
        let mut items = self.items(select, &relation)?;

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
        let keys: Vec<Expr> = match &select.group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => items
                .iter()
                .map(|(_, expr)| expr.clone())
                .filter(|expr| !has_aggregate(expr))
                .collect(),
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => {
                keys.iter().map(resolve_key).collect::<Result<_>>()?
            }
            other => return Err(unsupported(shown(other))),
        };
        if let Some(having) = &mut having {
            use_aliases_for_ungrouped(having, &keys, names)?;
        }
        // In ORDER BY alone, a name from the select list comes before a column of that name.
        let sort_key = |key: &OrderByExpr| match &key.expr {
            Expr::Identifier(name) => names
                .alias(&name.value)
                .cloned()
                .map_or_else(|| resolve_key(&key.expr), Ok),
            other => resolve_key(other),
        };
        let mut sort_keys: Vec<Expr> = order.iter().map(sort_key).collect::<Result<_>>()?;
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        if let Some(key) = sort_keys
            .iter()
            .find(|&key| is_distinct && items.iter().all(|(_, item)| item != key))
        {
            return Err(at(
                key,
                Error::usage(format!("with DISTINCT, ORDER BY cannot use {}", shown(key)))
                    .fix("add it to the select list"),
            ));
        }

        relation = self.filter(relation, selection.as_ref())?;
        let mut outputs: Vec<&mut Expr> = items
            .iter_mut()
            .map(|(_, expr)| expr)
            .chain(&mut sort_keys)
            .chain(&mut qualify)
            .collect();
        if !keys.is_empty() || having.is_some() || outputs.iter().any(|expr| has_aggregate(expr)) {
            relation = self.aggregate(
                relation,
                &keys,
                outputs
                    .iter_mut()
                    .map(|expr| &mut **expr)
                    .chain(&mut having),
            )?;
            relation = self.filter(relation, having.as_ref())?;
        }
        relation = self.windows(relation, outputs)?;
        relation = self.filter(relation, qualify.as_ref())?;

        let columns = items
            .iter()
            .map(|(name, expr)| (name.as_str(), expr))
            .chain(sort_keys.iter().map(|expr| ("key", expr)));
        let value = |(name, expr): (&str, &Expr)| {
            let (value, lineage) = self.traced(expr, &relation)?;
            Ok((name.to_owned(), value, lineage))
        };
        let values = columns.map(value).collect::<Result<_>>()?;
        relation = relation.project(values);
        if is_distinct {
            relation = distinct(relation);
        }
        let mut outputs = relation.attributes.clone();
        let keys: Vec<SortKey> = outputs
            .split_off(items.len())
            .into_iter()
            .zip(order)
            .map(|(key, order)| SortKey::new(key, &order.options))
            .collect();
        Ok(relation
            .first_sorted(&keys, !keys.is_empty(), wanted)
            .keep(outputs))
    }

    /// The select list as names and resolved expressions. An item can use the names before it.
    fn items(&self, select: &Select, relation: &Relation) -> Result<Vec<(String, Expr)>> {
        let mut items = Vec::new();
        for item in &select.projection {
            let (name, expr) = match item {
                SelectItem::ExprWithAlias { expr, alias } => (alias.value.clone(), expr),
                SelectItem::UnnamedExpr(expr) => (default_name(expr), expr),
                SelectItem::Wildcard(options) => {
                    items.extend(
                        wildcard(relation, None, options).map_err(|error| at(item, error))?,
                    );
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    items.extend(
                        wildcard(relation, Some(&lower_name(table)), options)
                            .map_err(|error| at(item, error))?,
                    );
                    continue;
                }
                other => return Err(at(other, unsupported(shown(other)))),
            };
            let expr = self
                .names(relation, &items)
                .resolve(&inline_named_windows(expr, &select.named_window)?)?;
            items.push((name, expr));
        }
        Ok(items)
    }
}

/// In `SELECT sum(x) AS x … HAVING x > 10`, the column `x` has no one value, so the alias is meant.
fn use_aliases_for_ungrouped(having: &mut Expr, keys: &[Expr], names: Names) -> Result<()> {
    rewrite(having, |expr| {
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

fn default_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(parts) if parts.len() == 2 => parts[1].value.clone(),
        other => other.to_string(),
    }
}

fn wildcard(
    relation: &Relation,
    table: Option<&str>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<(String, Expr)>> {
    let WildcardAdditionalOptions {
        wildcard_token: _,
        opt_ilike,
        opt_exclude,
        opt_except,
        opt_replace,
        opt_rename,
        opt_alias,
    } = options;
    none_of([(
        "this form of `*`",
        opt_ilike.is_some() || opt_replace.is_some() || opt_rename.is_some() || opt_alias.is_some(),
    )])?;
    let mut columns: Vec<_> = match table {
        Some(table) => relation
            .attributes
            .iter()
            .filter(|column| {
                column
                    .table
                    .as_ref()
                    .is_some_and(|own| own.to_lowercase() == table)
            })
            .collect(),
        None => relation.visible().collect(),
    };
    if columns.is_empty() {
        return Err(
            Error::usage("`*` stands for no columns here").fix("name a table that is in FROM")
        );
    }
    let mut left_out: Vec<String> = match opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![lower_name(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(lower_name).collect(),
        None => Vec::new(),
    };
    let excepted = opt_except.iter().flat_map(|except| {
        [&except.first_element]
            .into_iter()
            .chain(&except.additional_elements)
    });
    left_out.extend(excepted.map(|name| name.value.to_lowercase()));
    if let Some(name) = left_out.iter().find(|&name| {
        columns
            .iter()
            .all(|column| column.name.to_lowercase() != *name)
    }) {
        let fix = words::suggest(name, columns.iter().map(|column| &column.name));
        return Err(Error::usage(format!("there is no column `{name}` to leave out")).fix(fix));
    }
    columns.retain(|column| !left_out.contains(&column.name.to_lowercase()));
    Ok(columns
        .into_iter()
        .map(|column| (column.name.clone(), reference(column)))
        .collect())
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
        distinct,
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
        (
            "DISTINCT ON (use QUALIFY row_number() OVER (…) = 1)",
            matches!(distinct, Some(Distinct::On(_))),
        ),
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
