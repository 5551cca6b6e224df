//! SQL over the published tables, their history and the log.

use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Context, Error, Result, StageStep, TableRef, Tables, frame, words};
use marketkit_exec::{Catalogue, Rows, Variables};
use marketkit_project::{Document, LastRun, query_stage};
use marketkit_report::{JobReport, has_real_returns, return_comparison};
use marketkit_store::{LOG_TABLES, Snapshot, Store, history_frame};

use crate::Engine;

const RETURN_COMPARISON: &str = "return_comparison";

impl Engine {
    /// All tables are read as one commit left them, whatever is published meanwhile.
    pub fn query(&self, sql: &str) -> Result<DataFrame> {
        let in_query = |error: Error| {
            if error.position.is_some() {
                Document {
                    name: "query".into(),
                    text: sql.into(),
                }
                .locate_position(error)
            } else {
                error
            }
        };
        let stage = self.query_step(sql)?;
        let store = self.read_store()?;
        let catalogue = Catalogue::published(&store, self.project.timezone);
        let mut tables = Vec::new();
        for input in stage.inputs().map_err(in_query)? {
            let table = TableRef::parse(&input.table);
            let rows = match catalogue.rows(&table, &Variables::new())? {
                Some(rows) => rows,
                None if self.is_comparison(&input.table) => {
                    Rows::Computed(return_comparison(&self.reports(&store)?)?)
                }
                None => return Err(self.no_table(&store, &table.name)),
            };
            tables.push((input.table, rows));
        }
        let (context, files) = (
            Context {
                interval: store.value::<LastRun>(LastRun::KEY)?.interval,
                ..self.project.context()
            },
            store.files.clone(),
        );
        drop(store);
        let tables: Tables<_> = tables
            .into_iter()
            .map(|(name, rows)| Ok((name, rows.scan(&files)?)))
            .collect::<Result<_>>()?;
        frame::collect(stage.run(tables, &context).map_err(in_query)?.tables.main)
    }

    /// Whether a query reads a source that is simulated, or a table of a job that has one.
    pub fn reads_simulated(&self, sql: &str) -> Result<bool> {
        let inputs = self.query_step(sql)?.inputs()?;
        if inputs.iter().any(|input| self.is_comparison(&input.table))
            && !has_real_returns(&self.reports(&self.read_store()?)?)
        {
            return Ok(true);
        }
        let is_read = |name: &String| {
            inputs
                .iter()
                .any(|input| TableRef::parse(&input.table).name == *name)
        };
        let jobs = self
            .project
            .jobs
            .iter()
            .filter(|job| job.all_steps().flat_map(|step| &step.tables).any(is_read));
        let sources = self.project.sources().keys().filter(|name| is_read(name));
        Ok(!self
            .project
            .simulated(jobs.flat_map(|job| &job.lineage).chain(sources))
            .is_empty())
    }

    /// A row for each of the table's snapshots.
    pub fn history(&self, table: &str) -> Result<DataFrame> {
        history_frame(
            &self.history_of(&self.read_store()?, &table.to_lowercase())?,
            self.project.timezone,
        )
    }

    pub(crate) fn history_of(&self, store: &Store, table: &str) -> Result<Vec<Snapshot>> {
        Some(store.history(table)?)
            .filter(|history| !history.is_empty())
            .ok_or_else(|| self.no_table(store, table))
    }

    /// A project's own table of that name comes first.
    fn is_comparison(&self, table: &str) -> bool {
        let has_views = self
            .project
            .jobs
            .iter()
            .any(|job| job.file.returns.is_some());
        table == RETURN_COMPARISON
            && has_views
            && !self.project.tables().iter().any(|own| own == table)
    }

    fn reports(&self, store: &Store) -> Result<Vec<JobReport>> {
        Ok(crate::report::published(&self.project, store)?
            .into_iter()
            .map(|(_, report)| report)
            .collect())
    }

    fn query_step(&self, sql: &str) -> Result<StageStep> {
        let (kind, parameters) = query_stage(self.project.stages, sql)?;
        kind.configure(parameters)
    }

    fn no_table(&self, store: &Store, table: &str) -> Error {
        let mut known = self.project.tables();
        if known.iter().any(|name| name == table) {
            return Error::usage(format!("the table `{table}` has not been published yet"))
                .fix("run `marketkit run`");
        }
        known.extend(
            store
                .table_names()
                .unwrap_or_default()
                .into_iter()
                .filter(|name| !self.project.tables().contains(name)),
        );
        known.extend(LOG_TABLES.map(|(name, _)| name.to_owned()));
        Error::usage(format!("there is no table {}", words::quoted(table)))
            .fix(words::suggest(table, known))
    }
}
