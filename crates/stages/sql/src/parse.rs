//! Text to a checked parse tree, and that to a plan.

use std::ops::ControlFlow;

use marketkit_core::lineage::Lineage;
use marketkit_core::polars::prelude::{DataFrame, IntoLazy, LazyFrame, PlIndexSet};
use marketkit_core::{Context, Error, Position, Result, Tables};
use sqlparser::ast::{Expr, Query, Spanned, Statement, TableFactor, Visit, Visitor};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use crate::names::lower_name;
use crate::planner::Planner;
use crate::refuse::at;
use crate::relation::Relation;
use crate::{limits, run_time, snapshots};

/// Other dialects reserve these for clauses that are refused here, and analysts have columns of
/// these names.
const COLUMN_WORDS: [Keyword; 11] = [
    Keyword::ANALYZE,
    Keyword::CLUSTER,
    Keyword::DISTRIBUTE,
    Keyword::FORMAT,
    Keyword::KEY,
    Keyword::RETURNING,
    Keyword::SETTINGS,
    Keyword::SORT,
    Keyword::START,
    Keyword::USER,
    Keyword::VIEW,
];

/// One parsed `SELECT`.
#[derive(Clone, Debug)]
pub(crate) struct Parsed {
    pub query: Box<Query>,
    /// In the order in which they appear, repeats included. `WITH` names are not among them.
    pub references: Vec<TableReference>,
    pub reads_run_time: bool,
}

/// A place where a query reads a table.
#[derive(Clone, Debug)]
pub(crate) struct TableReference {
    /// In lower case, with any snapshot clause.
    pub table: String,
    pub span: Span,
    pub has_alias: bool,
}

impl Parsed {
    pub fn new(text: &str) -> Result<Self> {
        if text.len() > limits::MAX_BYTES {
            return Err(Error::usage("the query is longer than 1 MB")
                .fix("put long lists of values in a source table, and join it"));
        }
        let mut tokens = snapshots::fold_clauses(&tokenize(text)?)?;
        for token in &mut tokens {
            if let Token::Word(word) = &mut token.token
                && COLUMN_WORDS.contains(&word.keyword)
            {
                word.keyword = Keyword::NoKeyword;
            }
        }
        let mut statements = Parser::new(&GenericDialect)
            .with_tokens_with_locations(tokens)
            .parse_statements()
            .map_err(syntax_error)?;
        let (Some(Statement::Query(query)), true) = (statements.pop(), statements.is_empty())
        else {
            return Err(Error::usage("the SQL must be exactly one SELECT")
                .fix("tables are written by the steps of a job, not by statements"));
        };
        limits::check_tree(&query)?;
        let mut finder = TableFinder::default();
        if let ControlFlow::Break(error) = query.visit(&mut finder) {
            return Err(error);
        }
        Ok(Self {
            query,
            references: finder.references,
            reads_run_time: finder.reads_run_time,
        })
    }

    /// The tables that the query reads, in lower case.
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.references
            .iter()
            .map(|reference| reference.table.as_str())
            .collect::<PlIndexSet<_>>()
            .into_iter()
    }

    /// The plan under a run's time zone and as-of day. Subqueries and windows are computed here.
    pub fn plan(&self, tables: &Tables<LazyFrame>, context: &Context) -> Result<LazyFrame> {
        Planner::new(tables, &Tables::of([]), context)
            .query(&self.query)?
            .into_named()
    }

    /// The query planned without rows, with the lineage that follows from that of its `tables`.
    pub fn trace(&self, tables: &Tables<Lineage>, context: &Context) -> Result<Relation> {
        let empty = tables.0.iter().map(|(name, table)| {
            (
                name.clone(),
                DataFrame::empty_with_schema(&table.schema).lazy(),
            )
        });
        let empty = empty.collect();
        let planner = Planner::new(&empty, tables, context);
        let mut relation = planner.query(&self.query)?;
        if !planner.notes.subqueries.borrow().is_empty() {
            relation.rows.mix([], "it can have a subquery only in FROM");
        }
        Ok(relation)
    }
}

/// Without spaces and comments.
pub(crate) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&GenericDialect, text.trim_start_matches('\u{feff}'))
        .tokenize_with_location();
    let mut tokens = tokens.map_err(|error| syntax_error(error.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

fn syntax_error(error: sqlparser::parser::ParserError) -> Error {
    let message = error.to_string().replace("sql parser error: ", "");
    let (cause, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
    let position = place.split_once(", Column: ").and_then(|(line, column)| {
        Some(Position {
            line: line.parse().ok()?,
            column: column.parse().ok()?,
        })
    });
    let error = Error::usage(format!("the SQL cannot be parsed: {cause}"));
    Error {
        position,
        ..error.fix("correct the syntax; a column name with spaces goes in \"double quotes\"")
    }
}

/// Finds the tables that are read, and whether the run's time is.
#[derive(Default)]
struct TableFinder {
    references: Vec<TableReference>,
    reads_run_time: bool,
    /// For each open query, its `WITH` names, each with its own query and whether that has ended.
    scopes: Vec<Vec<(String, *const Query, bool)>>,
}

impl Visitor for TableFinder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(
            ctes.map(|cte| {
                (
                    cte.alias.name.value.to_lowercase(),
                    &raw const *cte.query,
                    recursive,
                )
            })
            .collect(),
        );
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.scopes.pop();
        // A WITH name is in scope only after its own query, which may read a table of that name.
        for (_, body, is_defined) in self.scopes.last_mut().into_iter().flatten() {
            *is_defined |= std::ptr::eq(*body, query);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table {
                name,
                args: Some(_),
                ..
            } => {
                let error = Error::usage(format!(
                    "`{name}(…)` is refused: a query reads only the project's tables"
                ));
                return ControlFlow::Break(at(
                    factor,
                    error.fix("add the file as a source in marketkit.toml"),
                ));
            }
            TableFactor::Table { name, alias, .. } => {
                let table = lower_name(name);
                if !self
                    .scopes
                    .iter()
                    .flatten()
                    .any(|(cte, _, is_defined)| *is_defined && *cte == table)
                {
                    self.references.push(TableReference {
                        table,
                        span: name.span(),
                        has_alias: alias.is_some(),
                    });
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.reads_run_time |= matches!(expr, Expr::Function(function) if run_time::FUNCTIONS.contains(&lower_name(&function.name).as_str()));
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_with_name_is_a_table_until_its_own_query_has_ended() -> Result<()> {
        let parsed =
            Parsed::new("with a as (select 1 from b), b as (select 1 from a) select 1 from b, c")?;
        assert_eq!(Vec::from_iter(parsed.tables()), ["b", "c"]);
        Ok(())
    }
}
