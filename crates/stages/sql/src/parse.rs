//! Text to a checked parse tree, and that to a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use marketkit_core::lineage::Lineage;
use marketkit_core::polars::prelude::{DataFrame, IntoLazy, LazyFrame, PlIndexSet};
use marketkit_core::{Context, Error, Position, Result, Tables};
use sqlparser::ast::{
    Expr, PivotValueSource, Query, Spanned, Statement, TableFactor, Visit, Visitor,
};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use crate::dialect::Grammar;
use crate::files::{file_key, file_of};
use crate::footprint::Footprint;
use crate::kept_sums::KeptSums;
use crate::names::lower_name;
use crate::planner::Planner;
use crate::refuse::at;
use crate::relation::Relation;
use crate::respell::respell;
use crate::shorthands::spell_out;
use crate::{limits, run_time, snapshots};

/// One parsed `SELECT`.
#[derive(Clone, Debug)]
pub(crate) struct Parsed {
    pub query: Box<Query>,
    /// In the order in which they appear, repeats included. `WITH` names are not among them.
    pub references: Vec<TableReference>,
    /// The path of each file that it reads, by the name that it has among the tables.
    pub files: BTreeMap<String, String>,
    pub reads_run_time: bool,
    /// Why a job cannot have it, though `query` can.
    pub not_for_jobs: Option<Error>,
    /// Where the `WITH` names stand that are read more than once.
    reused: BTreeSet<Location>,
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
        let tokens = tokenize(text)?;
        limits::check_tokens(&tokens)?;
        let tokens = respell(&spell_out(snapshots::fold_clauses(&tokens)?))?;
        let mut statements = Parser::new(&Grammar)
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
            files: finder.files,
            reads_run_time: finder.reads_run_time,
            not_for_jobs: finder.not_for_jobs,
            reused: finder.reused,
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
        self.plan_with(tables, context, None)
    }

    /// The same, where each grouping may go by way of its `kept_sums`.
    pub fn plan_with(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
        kept_sums: Option<&KeptSums>,
    ) -> Result<LazyFrame> {
        let lineages = Tables::of([]);
        let mut planner = Planner::new(tables, &lineages, context, &self.reused);
        planner.kept_sums = kept_sums;
        planner.query(&self.query)?.into_named()
    }

    /// Plans the query as far as its clauses fit in the room of `footprint`, and notes there what
    /// they hold.
    pub fn measure(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
        footprint: &Footprint,
    ) -> Result<()> {
        let lineages = Tables::of([]);
        let mut planner = Planner::new(tables, &lineages, context, &self.reused);
        planner.footprint = Some(footprint);
        match planner.query(&self.query) {
            Err(error) if !footprint.is_exceeded() => Err(error.about("query")),
            _ => Ok(()),
        }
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
        let planner = Planner::new(&empty, tables, context, &self.reused);
        let mut relation = planner.query(&self.query)?;
        if planner.notes.has_traced_subquery.get() {
            (relation.rows).mix(
                [],
                "of a table with that column, it can have a subquery only in FROM",
            );
        }
        Ok(relation)
    }
}

/// Without spaces and comments.
pub(crate) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > limits::MAX_BYTES {
        return Err(Error::usage("the query is longer than 1 MB")
            .fix("put long lists of values in a source table, and join it"));
    }
    let tokens =
        Tokenizer::new(&Grammar, text.trim_start_matches('\u{feff}')).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| syntax_error(error.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// In bytes. The tokenizer counts lines and characters from 1, after any byte order mark.
pub(crate) fn offset(query: &str, location: Location) -> usize {
    let text = query.trim_start_matches('\u{feff}');
    let lines: usize = text
        .split_inclusive('\n')
        .take(location.line as usize - 1)
        .map(str::len)
        .sum();
    let columns: usize = text[lines..]
        .chars()
        .take(location.column as usize - 1)
        .map(char::len_utf8)
        .sum();
    query.len() - text.len() + lines + columns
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
    files: BTreeMap<String, String>,
    reads_run_time: bool,
    not_for_jobs: Option<Error>,
    reused: BTreeSet<Location>,
    /// The `WITH` names of each open query.
    scopes: Vec<Vec<WithName>>,
}

struct WithName {
    name: String,
    at: Location,
    body: *const Query,
    is_defined: bool,
    is_read: bool,
}

impl Visitor for TableFinder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(
            ctes.map(|cte| WithName {
                name: cte.alias.name.value.to_lowercase(),
                at: cte.alias.name.span.start,
                body: &raw const *cte.query,
                is_defined: recursive,
                is_read: false,
            })
            .collect(),
        );
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.scopes.pop();
        // A WITH name is in scope only after its own query, which may read a table of that name.
        for cte in self.scopes.last_mut().into_iter().flatten() {
            cte.is_defined |= std::ptr::eq(cte.body, query);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        let mut keep_from_jobs = |error| _ = self.not_for_jobs.get_or_insert(at(factor, error));
        match (file_of(factor), factor) {
            (Err(error), _) => return ControlFlow::Break(at(factor, error)),
            (Ok(Some(path)), _) => {
                keep_from_jobs(
                    Error::usage("a job reads only the project's tables, and no file")
                        .fix("add the file as a source in marketkit.toml"),
                );
                self.files.insert(file_key(&path), path);
            }
            (_, TableFactor::Pivot { value_source, .. })
                if !matches!(value_source, PivotValueSource::List(_)) =>
            {
                keep_from_jobs(
                    Error::usage("the columns of a job's table cannot depend on the data")
                        .fix("list the pivot's values, as in ON channel IN ('email', 'search')"),
                );
            }
            (
                _,
                TableFactor::Table {
                    name,
                    alias,
                    args: None,
                    ..
                },
            ) => {
                let table = lower_name(name);
                let mut ctes = self.scopes.iter_mut().flatten();
                match ctes.rfind(|cte| cte.is_defined && cte.name == table) {
                    Some(cte) if cte.is_read => _ = self.reused.insert(cte.at),
                    Some(cte) => cte.is_read = true,
                    None => self.references.push(TableReference {
                        table,
                        span: name.span(),
                        has_alias: alias.is_some(),
                    }),
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.reads_run_time |= matches!(expr, Expr::Function(function) if run_time::FUNCTIONS.iter().any(|own| own.is(&lower_name(&function.name))));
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
