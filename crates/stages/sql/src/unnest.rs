//! Lists to rows: `unnest` in the select list, and it and `generate_series` in FROM.

use marketkit_core::prelude::*;
use sqlparser::ast::{Expr as Node, FunctionArg, FunctionArgExpr, TableAlias, TableFactor};

use crate::call::{call_of, call_to};
use crate::lists::item_type;
use crate::names::{lower_name, reference, rewrite};
use crate::planner::Planner;
use crate::refuse::{none_of, unsupported};
use crate::relation::{Attribute, Relation};

/// A list in FROM, with the name of its column and of its table.
pub(crate) struct ListTable<'a> {
    pub list: Node,
    name: String,
    alias: Option<&'a TableAlias>,
}

impl<'a> ListTable<'a> {
    pub fn of(factor: &'a TableFactor) -> Option<Self> {
        let (name, arguments, alias) = match factor {
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_ordinality: false,
                ..
            } => ("unnest".to_owned(), array_exprs.clone(), alias),
            TableFactor::Table {
                name,
                alias,
                args: Some(arguments),
                with_ordinality: false,
                ..
            } => (lower_name(name), unnamed(&arguments.args)?, alias),
            TableFactor::Function {
                name,
                args,
                alias,
                with_ordinality: false,
                ..
            } => (lower_name(name), unnamed(args)?, alias),
            _ => return None,
        };
        let list = match (name.as_str(), &arguments[..]) {
            ("unnest", [list]) => list.clone(),
            ("generate_series" | "range", _) => call_of(&name, arguments),
            _ => return None,
        };
        Some(Self {
            list,
            name,
            alias: alias.as_ref(),
        })
    }
}

fn unnamed(arguments: &[FunctionArg]) -> Option<Vec<Node>> {
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    arguments.iter().map(value).collect()
}

impl Planner<'_> {
    /// Each of `rows` once for each item of the list, which may use their columns.
    pub fn with_items(
        &self,
        mut rows: Relation,
        table: &ListTable,
        keeps_empty: bool,
    ) -> Result<Relation> {
        let mut list = self.names(&rows, &[]).resolve(&table.list)?;
        self.correlate(&mut list, &mut rows, &mut Vec::new())?;
        let item = self.explode(&mut rows, &list, keeps_empty)?;
        let columns = table.alias.map_or(&[][..], |alias| &alias.columns);
        none_of([("a second column's name for a list", columns.len() > 1)])?;
        let called = table.alias.map_or(&table.name, |alias| &alias.name.value);
        rows.attributes.pop();
        rows.attributes.push(Attribute {
            name: columns
                .first()
                .map_or(called, |column| &column.name.value)
                .clone(),
            table: Some(called.clone()),
            hidden: false,
            ..item
        });
        Ok(rows)
    }

    /// Repeats `rows` for the items of the list that `outputs` unnest, and rewrites those to read
    /// the item.
    pub fn unnest<'e>(
        &self,
        mut rows: Relation,
        outputs: impl Iterator<Item = &'e mut Node>,
    ) -> Result<Relation> {
        let mut known: Option<(Node, Attribute)> = None;
        for output in outputs {
            rewrite(output, |node| {
                let item = match (
                    call_to(&["unnest"], node)
                        .as_ref()
                        .map(|call| &call.arguments[..]),
                    &known,
                ) {
                    (None, _) => return Ok(false),
                    (_, Some((own, item))) if own == node => item.clone(),
                    (Some([list]), None) => self.explode(&mut rows, list, false)?,
                    _ => {
                        return Err(unsupported("unnesting several lists side by side")
                            .fix("unnest each in FROM"));
                    }
                };
                known = Some((std::mem::replace(node, reference(&item)), item));
                Ok(true)
            })?;
        }
        Ok(rows)
    }

    /// Gives `rows` the item as their last column.
    fn explode(&self, rows: &mut Relation, list: &Node, keeps_empty: bool) -> Result<Attribute> {
        let (list, lineage) = self.traced(list, rows)?;
        let item = Attribute {
            hidden: true,
            lineage: lineage.reformatted(),
            ..Attribute::new("item", item_type(&list)?)
        };
        rows.plan = exploded(
            rows.plan.clone().with_column(list.expr.alias(&item.id)),
            &item.id,
            keeps_empty,
        );
        rows.attributes.push(item.clone());
        Ok(item)
    }
}

pub(crate) fn exploded(rows: LazyFrame, list: &str, keeps_empty: bool) -> LazyFrame {
    let options = ExplodeOptions {
        empty_as_null: keeps_empty,
        keep_nulls: keeps_empty,
    };
    rows.explode(by_name([list], true, false), options)
}
