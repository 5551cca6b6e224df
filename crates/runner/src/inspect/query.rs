//! SQL over the published tables, their history and the log.

use std::collections::BTreeMap;

use marketkit_core::polars::prelude::{DataFrame, LazyFrame};
use marketkit_core::{Context, Error, Result, StageStep, TableRef, Tables, frame, words};
use marketkit_exec::{Catalogue, Rows, Variables};
use marketkit_project::{Document, Job, LastRun, is_built_in, query_stage};
use marketkit_report::{JobReport, has_real_returns, return_comparison};
use marketkit_store::{LOG_TABLES, Snapshot, Store, history_frame, row_count};

use crate::Engine;

const RETURN_COMPARISON: &str = "return_comparison";

/// `error`, shown at its place in the query `sql` if it has one.
pub fn in_query(sql: &str, error: Error) -> Error {
    if error.position.is_none() {
        return error;
    }
    let query = Document {
        name: "query".into(),
        text: sql.into(),
    };
    query.locate_position(error)
}

impl Engine {
    /// All tables are read as one commit left them, whatever is published meanwhile.
    pub fn query(&self, sql: &str) -> Result<DataFrame> {
        let stage = self.query_step(sql)?;
        let inputs = stage.inputs().map_err(|error| in_query(sql, error))?;
        let (tables, context) = self.tables(inputs.iter().map(|input| input.table.as_str()))?;
        let outcome = stage.run(tables, &context);
        frame::collect(outcome.map_err(|error| in_query(sql, error))?.tables.main)
    }

    /// The tables with these `names`, each with any snapshot clause, as one commit left them, and
    /// what a query knows of the last run.
    pub fn tables<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<(Tables<LazyFrame>, Context)> {
        let store = self.read_store()?;
        let catalogue = Catalogue::published(&store, self.project.timezone);
        let mut tables = Vec::new();
        for name in names {
            let table = TableRef::parse(name);
            let rows = match catalogue.rows(&table, &Variables::new())? {
                Some(rows) => rows,
                None if self.is_comparison(name) => {
                    Rows::Computed(return_comparison(&self.reports(&store)?)?)
                }
                None => return Err(self.no_table(&store, &table.name)),
            };
            tables.push((name.to_owned(), rows));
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
        Ok((tables, context))
    }

    /// The `name` of each table that a query can read, its `rows`, and what it is `made_by`.
    pub fn table_list(&self) -> Result<DataFrame> {
        let (store, project) = (self.read_store()?, &self.project);
        let mut tables = BTreeMap::new();
        for table in store.table_names()? {
            let writes = |job: &&Job| job.all_steps().any(|step| step.tables.contains(&table));
            let maker = match project.jobs.iter().find(writes) {
                Some(job) => Some(format!("job {}", job.name)),
                None if project.sources().contains_key(&table) => Some("source".into()),
                None => is_built_in(&table).then(|| "marketkit".into()),
            };
            let rows = store
                .current(&table)?
                .map_or(0, |own| row_count(&own.parts));
            tables.insert(table, (rows as i64, maker));
        }
        let computed = LOG_TABLES.iter().map(|(name, _)| *name);
        let computed =
            computed.chain(Some(RETURN_COMPARISON).filter(|own| self.is_comparison(own)));
        for table in computed {
            let rows = match store.log_table(table, project.timezone)? {
                Some(rows) => rows,
                None => return_comparison(&self.reports(&store)?)?,
            };
            tables.insert(
                table.into(),
                (rows.height() as i64, Some("marketkit".into())),
            );
        }
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("name", tables.keys()),
            frame::integer_column("rows", tables.values().map(|own| own.0)),
            frame::optional_text_column("made_by", tables.values().map(|own| own.1.as_ref())),
        ])?)
    }

    /// Whether one of `tables` is a source that is simulated, or a table of a job that has one.
    pub fn reads_simulated(&self, tables: &[&str]) -> Result<bool> {
        if tables.iter().any(|table| self.is_comparison(table))
            && !has_real_returns(&self.reports(&self.read_store()?)?)
        {
            return Ok(true);
        }
        let is_read = |name: &String| tables.iter().any(|own| TableRef::parse(own).name == *name);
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
