//! What is in scope while a query is planned. Each clause adds its methods in a file of its own,
//! and they call one another as SQL's grammar does: a query holds tables and expressions, and both
//! can hold queries.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use marketkit_core::lineage::{ColumnLineage, Lineage, Party};
use marketkit_core::prelude::*;
use sqlparser::ast;
use sqlparser::tokenizer::Location;

use crate::call::Call;
use crate::correlated::{Correlated, Outer};
use crate::footprint::Footprint;
use crate::kept_sums::KeptSums;
use crate::names::Names;
use crate::relation::{Relation, RowLineage};
use crate::types::Type;
use crate::window::WINDOW_FUNCTIONS;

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
    /// Where those stand that are read more than once.
    pub reused: &'a BTreeSet<Location>,
    pub outer: Outer,
    /// The ids of those that have been used.
    pub used_outer: Rc<RefCell<BTreeSet<String>>>,
    /// In a subquery that uses them, their distinct values. Its result ends in these columns.
    pub domain: Option<Relation>,
    /// Whether tables are read without their rows.
    pub is_trial: bool,
    /// Inside a branch of CASE, the rows that take it.
    pub taken: Option<Expr>,
    /// Inside a lambda, the type of its parameter.
    pub item: Option<Type>,
    /// Where the query is only planned to see how much memory it takes.
    pub footprint: Option<&'a Footprint>,
    /// Where each grouping is planned in two halves.
    pub kept_sums: Option<&'a KeptSums<'a>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        tables: &'a Tables<LazyFrame>,
        lineages: &'a Tables<Lineage>,
        context: &'a Context,
        reused: &'a BTreeSet<Location>,
    ) -> Self {
        Self {
            tables,
            lineages,
            notes: Rc::default(),
            context,
            timezone: context.timezone,
            ctes: Vec::new(),
            reused,
            outer: Vec::new(),
            used_outer: Rc::default(),
            domain: None,
            is_trial: false,
            item: None,
            taken: None,
            footprint: None,
            kept_sums: None,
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
            planner: self,
        }
    }

    pub fn table(&self, name: &str) -> Result<Relation> {
        let table = self.with_rows(name)?;
        Ok(if self.is_trial {
            Relation::empty(table.attributes, self.timezone)
        } else {
            table
        })
    }

    fn with_rows(&self, name: &str) -> Result<Relation> {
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

    pub fn in_lambda(&self, item: Type) -> Self {
        Self {
            item: Some(item),
            taken: None,
            ..self.clone()
        }
    }

    /// The planner for a branch of CASE that the rows in `taken` take.
    pub fn in_branch(&self, taken: Expr) -> Self {
        Self {
            taken: Some(taken),
            ..self.clone()
        }
    }

    pub fn in_subquery(&self, outer: Outer, mut domain: Option<Relation>) -> Self {
        // They are reached through `outer`, after the subquery's own columns.
        for column in domain.iter_mut().flat_map(|domain| &mut domain.attributes) {
            (column.hidden, column.table) = (true, None);
        }
        Self {
            outer,
            domain,
            taken: None,
            item: None,
            ..self.clone()
        }
    }

    /// The planner for a query in WITH or FROM.
    pub fn in_table(&self) -> Self {
        self.in_subquery(self.outer.clone(), None)
    }
}

/// What the parts of one query have found, by their text.
#[derive(Default)]
pub(crate) struct Notes {
    /// The value of each subquery in an expression.
    pub subqueries: RefCell<BTreeMap<String, ColumnLineage>>,
    /// Whether one of those reads a table whose columns are traced.
    pub has_traced_subquery: Cell<bool>,
    pub correlated: RefCell<Vec<Correlated>>,
    parties: RefCell<BTreeMap<String, Party>>,
}

impl Notes {
    /// Of a subquery in an expression.
    pub fn note_rows(&self, rows: &RowLineage) {
        self.has_traced_subquery.update(|has| has || rows.is_traced);
    }

    /// Window functions that differ only in their first argument pick from the same row.
    pub fn party(&self, call: &Call, window: &ast::WindowSpec) -> Party {
        let others: Vec<String> = call
            .arguments
            .iter()
            .skip(1)
            .map(ToString::to_string)
            .collect();
        // Only these pick by position alone.
        let is_by_position = WINDOW_FUNCTIONS.contains(&call.name.as_str()) && !call.ignores_nulls;
        let text = format!("{} {others:?} {window}", call.name);
        if !is_by_position {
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
