//! What is in scope while a query is planned. Each clause adds its methods in a file of its own,
//! and they call one another as SQL's grammar does: a query holds tables and expressions, and both
//! can hold queries.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use marketkit_core::lineage::{ColumnLineage, Lineage, Party};
use marketkit_core::prelude::*;
use sqlparser::ast;

use crate::call::Call;
use crate::names::Names;
use crate::relation::{Attribute, Relation};

#[derive(Clone)]
pub(crate) struct Planner<'a> {
    tables: &'a Tables<LazyFrame>,
    /// Of those tables whose columns are to be traced.
    lineages: &'a Tables<Lineage>,
    pub notes: Rc<Notes>,
    pub context: &'a Context,
    pub timezone: Tz,
    /// The WITH queries in scope, innermost last.
    pub ctes: Vec<(String, Relation)>,
    /// The columns of the queries around this one.
    outer: Vec<Attribute>,
    /// Inside a branch of CASE, the rows that take it.
    pub taken: Option<Expr>,
}

impl<'a> Planner<'a> {
    pub fn new(
        tables: &'a Tables<LazyFrame>,
        lineages: &'a Tables<Lineage>,
        context: &'a Context,
    ) -> Self {
        Self {
            tables,
            lineages,
            notes: Rc::default(),
            context,
            timezone: context.timezone,
            ctes: Vec::new(),
            outer: Vec::new(),
            taken: None,
        }
    }

    pub fn names<'b>(
        &'b self,
        relation: &'b Relation,
        aliases: &'b [(String, ast::Expr)],
    ) -> Names<'b> {
        Names {
            relation,
            aliases,
            outer: &self.outer,
        }
    }

    pub fn table(&self, name: &str) -> Result<Relation> {
        if let Some((_, relation)) = self.ctes.iter().rfind(|(cte, _)| cte == name) {
            return Ok(relation.clone());
        }
        let known = self
            .tables
            .0
            .keys()
            .chain(self.ctes.iter().map(|(cte, _)| cte));
        let missing = || {
            Error::usage(format!("there is no table {}", words::quoted(name)))
                .fix(words::suggest(name, known))
        };
        Relation::scan(
            self.tables.0.get(name).ok_or_else(missing)?.clone(),
            self.lineages.0.get(name),
            self.timezone,
        )
    }

    /// The planner for a branch of CASE that the rows in `taken` take.
    pub fn in_branch(&self, taken: Expr) -> Self {
        Self {
            taken: Some(taken),
            ..self.clone()
        }
    }

    /// The planner for a subquery of an expression over `around`.
    pub fn in_subquery(&self, around: &Relation) -> Self {
        Self {
            outer: [&self.outer[..], &around.attributes].concat(),
            taken: None,
            ..self.clone()
        }
    }
}

/// What the parts of one query have found, by their text.
#[derive(Default)]
pub(crate) struct Notes {
    /// The value of each subquery in an expression.
    pub subqueries: RefCell<BTreeMap<String, ColumnLineage>>,
    parties: RefCell<BTreeMap<String, Party>>,
}

impl Notes {
    /// Window functions that differ only in their first argument pick from the same row.
    pub fn party(&self, call: &Call, window: &ast::WindowSpec) -> Party {
        let others: Vec<String> = call
            .arguments
            .iter()
            .skip(1)
            .map(ToString::to_string)
            .collect();
        let is_extreme = ["min", "max"].contains(&call.name.as_str());
        let text = format!("{} {others:?} {window}", call.name);
        if is_extreme {
            Party::fresh()
        } else {
            *self
                .parties
                .borrow_mut()
                .entry(text)
                .or_insert_with(Party::fresh)
        }
    }
}
