//! Finding, in other jobs' tables, the columns that a step wants and its input lacks.

use std::collections::BTreeSet;
use std::sync::Arc;

use marketkit_core::polars::prelude::{DataFrame, Schema};
use marketkit_core::{Error, Lookup, Result, TableRef, frame, words};
use marketkit_ingest::{Reader, SourceSpec, list_files};
use marketkit_store::Store;

use crate::arrange::arrange;
use crate::{Job, Project, Role, Step, Tracing, schema_of};

impl Project {
    /// Has each step with a [`Lookup`] read the tables that hold its columns, which puts its job
    /// after theirs. A column that is nowhere is left for the step to report. Steps with a
    /// [`marketkit_core::Feed`] get their tables too.
    pub fn find_lookups(&mut self) -> Result<()> {
        self.find_feeds()?;
        let mut steps = self.jobs.iter().flat_map(|job| &job.steps);
        if self.jobs.len() < 2 || steps.all(|step| step.properties.lookup.is_none()) {
            return Ok(());
        }
        // The command that needs the warehouse says what is wrong with it.
        let Ok(store) = Store::read(&self.root.join("warehouse")).and_then(Store::detached) else {
            return Ok(());
        };
        let sources = self
            .sources()
            .iter()
            .map(|(name, spec)| (name.clone(), self.source_columns(&store, name, spec)));
        let tracing = self.trace(&store, sources.collect())?;
        self.last_tracing.lock().take();

        let mut changed = Vec::new();
        for (place, job) in self.jobs.iter().enumerate() {
            for (index, step) in job.steps.iter().enumerate() {
                let Some(lookup) = &step.properties.lookup else {
                    continue;
                };
                let search = Search {
                    project: self,
                    tracing: &tracing,
                    job,
                    step,
                    lookup,
                };
                let found = search.step().map_err(|error| step.locate(error))?;
                changed.extend(found.map(|step| (place, index, step)));
            }
        }
        self.replace_steps(changed)
    }

    /// Each is the place of a job and of its step, and the step to put there.
    pub(crate) fn replace_steps(&mut self, changed: Vec<(usize, usize, Step)>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let mut jobs = std::mem::take(&mut self.jobs);
        for (place, index, step) in changed {
            jobs[place].steps[index] = Arc::new(step);
        }
        self.jobs = arrange(self, jobs)?;
        crate::protection::protect(self)
    }

    /// Its fields, and the other columns of its table or, before there is one, of its first file.
    fn source_columns(&self, store: &Store, source: &str, spec: &SourceSpec) -> Schema {
        let stored = || schema_of(&store.files, &store.current(source).ok()??.parts).ok();
        let of_file = || {
            let reader = Reader {
                source,
                spec,
                layouts: &self.layouts,
                folder: "",
                timezone: self.timezone,
                today: chrono::Utc::now().date_naive(),
            };
            let file = list_files(&self.root, spec)
                .ok()?
                .files
                .into_iter()
                .next()?;
            let schema = reader.schema(&file, &file.to_string_lossy()).ok()?;
            let rows = DataFrame::empty_with_schema(&schema);
            frame::schema_of(&marketkit_store::as_shown(rows).ok()?).ok()
        };
        let mut schema = stored().or_else(of_file).unwrap_or_default();
        for (name, field) in &spec.fields {
            schema.insert(name.into(), field.kind.data_type(self.timezone));
        }
        schema
    }

    /// Those that the warehouse has without any row.
    pub fn empty_tables(&self) -> Vec<String> {
        let Ok(store) = Store::read(&self.root.join("warehouse")) else {
            return Vec::new();
        };
        let is_empty = |table: &String| {
            let current = store.current(table).ok().flatten();
            current.is_some_and(|own| marketkit_store::row_count(&own.parts) == 0)
        };
        self.tables().into_iter().filter(is_empty).collect()
    }

    /// The tables from which `table` is made, directly or not.
    fn upstream<'a>(&'a self, table: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut open) = (BTreeSet::new(), vec![table]);
        while let Some(table) = open.pop() {
            let reads = self.writers(table).flat_map(Step::tables_read);
            open.extend(reads.filter(|read| found.insert(*read)));
        }
        found.remove(table);
        found
    }
}

/// For the columns of one step.
struct Search<'a> {
    project: &'a Project,
    tracing: &'a Tracing,
    job: &'a Job,
    step: &'a Step,
    lookup: &'a Lookup,
}

impl Search<'_> {
    /// The step with the tables that it must read too, if there are any.
    fn step(&self) -> Result<Option<Step>> {
        let (step, parameter) = (self.step, self.lookup.parameter);
        let listed = step.reads.iter().filter(|(own, _)| *own == parameter);
        let mut tables: Vec<String> = listed.map(|(_, table)| table.clone()).collect();
        let (listed, Some((_, input))) = (tables.len(), step.reads.first()) else {
            return Ok(None);
        };
        if self.tracing.lineage(&TableRef::parse(input).name).is_err() {
            return Ok(None);
        }
        let given: Vec<String> = tables.iter().chain([input]).cloned().collect();
        for column in &self.lookup.columns {
            if !given.iter().any(|table| self.has(table, column))
                && let Some(table) = self.table_of(column)?.filter(|own| !tables.contains(own))
            {
                tables.push(table);
            }
        }
        if tables.len() == listed {
            return Ok(None);
        }
        step.reading(parameter, tables, &self.job.variables)
            .map(Some)
    }

    fn has(&self, table: &str, column: &str) -> bool {
        self.tracing
            .lineage(&TableRef::parse(table).name)
            .is_ok_and(|own| own.schema.contains(column))
    }

    fn table_of(&self, column: &str) -> Result<Option<String>> {
        let others = || {
            let jobs = self.project.jobs.iter();
            jobs.filter(|job| job.name != self.job.name)
        };
        if let Some((table, column)) = column.split_once('.')
            && self.has(table, column)
        {
            let is_own = |step: &Arc<Step>| step.tables.iter().any(|own| own == table);
            return Ok((!self.job.steps.iter().any(is_own)).then(|| table.into()));
        }
        let holders: Vec<Vec<&str>> = others().map(|job| self.holders(job, column)).collect();
        // A table that is made from another with the column may have fewer of its rows.
        let is_origin = |table: &&str| {
            let upstream = self.project.upstream(table);
            holders.iter().flatten().all(|own| !upstream.contains(own))
        };
        let mut found = Vec::new();
        for (job, tables) in others().zip(&holders) {
            let origins = tables.iter().copied().filter(is_origin);
            let (unique, rest): (Vec<&str>, _) = origins.partition(|own| self.is_unique(job, own));
            found.extend(if unique.is_empty() { rest } else { unique });
        }
        match found.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some((*only).into())),
            _ => {
                let names: Vec<String> = found
                    .iter()
                    .map(|own| format!("`{own}.{column}`"))
                    .collect();
                let tables = words::list(found.iter().map(|own| format!("`{own}`")));
                Err(
                    Error::usage(format!("{tables} each have a column `{column}`"))
                        .fix(format!("write {}", names.join(" or ")))
                        .about("name"),
                )
            }
        }
    }

    /// The tables of `job` with the key and `column` that do not wait for this step.
    fn holders<'j>(&self, job: &'j Job, column: &str) -> Vec<&'j str> {
        let is_downstream = |table: &str| {
            let upstream = self.project.upstream(table);
            self.step.tables.iter().any(|own| upstream.contains(&**own))
        };
        let steps = job.steps.iter().filter(|step| step.role == Role::Table);
        let tables: BTreeSet<&str> = steps
            .map(|step| step.tables[0].as_str())
            .filter(|table| self.has(table, self.lookup.key) && self.has(table, column))
            .filter(|table| !is_downstream(table))
            .collect();
        tables.into_iter().collect()
    }

    /// Whether a check holds `table` to one row for each key.
    fn is_unique(&self, job: &Job, table: &str) -> bool {
        job.file.check.iter().any(|check| {
            check.table.as_deref() == Some(table)
                && check
                    .unique
                    .as_ref()
                    .is_some_and(|own| *own == [self.lookup.key])
        })
    }
}
