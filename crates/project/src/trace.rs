//! Following the sources' columns through every step.

use std::collections::BTreeMap;
use std::sync::Arc;

use marketkit_contacts::{IdColumns, source_identity};
use marketkit_core::lineage::{Identity, Lineage};
use marketkit_core::polars::prelude::Schema;
use marketkit_core::{Context, Error, Outputs, Result, TableRef, Tables, Version, frame};
use marketkit_exec::Catalogue;
use marketkit_ingest::rejects_schema;
use marketkit_sources::reconciliation_schema;
use marketkit_store::{LOG_TABLES, Store, history_frame};

use crate::tracing::{Tracing, schema_of};
use crate::{Project, RECONCILIATION, REJECTS, Step, order};

impl Project {
    /// From those of the sources in `catalogue` that `is_wanted` names. One that is damaged counts
    /// as not loaded.
    pub fn trace_stored(
        &self,
        catalogue: &Catalogue,
        is_wanted: impl Fn(&String) -> bool,
    ) -> Result<Arc<Tracing>> {
        let mut schemas = BTreeMap::new();
        for source in self.file.sources.keys().filter(|source| is_wanted(source)) {
            let schema = catalogue
                .current(source)?
                .and_then(|parts| schema_of(&catalogue.store.files, &parts).ok());
            schemas.extend(schema.map(|schema| (source.clone(), schema)));
        }
        self.trace(catalogue.store, schemas)
    }

    /// Follows the sources that have these `schemas` through every step that reads no others.
    pub fn trace(&self, store: &Store, schemas: BTreeMap<String, Schema>) -> Result<Arc<Tracing>> {
        if let Some(last) = self
            .last_tracing
            .lock()
            .clone()
            .filter(|last| last.schemas == schemas)
        {
            return Ok(last);
        }
        let columns = schemas
            .iter()
            .map(|(source, schema)| (source.clone(), IdColumns::of_headers(schema)))
            .collect();
        let mut tracing = Tracing {
            columns,
            schemas,
            ..Tracing::default()
        };
        self.trace_steps(store, &mut tracing)?;
        if tracing.learn_from_steps() {
            self.trace_steps(store, &mut tracing)?;
        }
        Ok(Arc::clone(
            self.last_tracing.lock().insert(Arc::new(tracing)),
        ))
    }

    fn trace_steps(&self, store: &Store, tracing: &mut Tracing) -> Result<()> {
        let of_source = |(source, schema): (&String, &Schema)| {
            let identity = |name: &str| source_identity(&tracing.columns[source], name);
            (
                source.clone(),
                Lineage::of_source(source, schema.clone(), identity),
            )
        };
        let (mut tables, mut failures): (BTreeMap<_, _>, _) = (
            tracing.schemas.iter().map(of_source).collect(),
            BTreeMap::new(),
        );
        let of_rejects = |name: &str| {
            if ["raw", "reason"].contains(&name) {
                Identity::Detail
            } else {
                Identity::None
            }
        };
        let mut rejects = rejects_schema();
        frame::HIDDEN_COLUMNS
            .iter()
            .for_each(|name| _ = rejects.shift_remove(name));
        tables.insert(
            REJECTS.into(),
            Lineage::of_source(REJECTS, rejects, of_rejects),
        );
        tables.insert(
            RECONCILIATION.into(),
            impersonal(RECONCILIATION, reconciliation_schema()),
        );
        let is_read = |log: &&str| {
            self.jobs
                .iter()
                .flat_map(|job| job.all_steps())
                .any(|step| step.tables_read().any(|own| own == *log))
        };
        for log in LOG_TABLES.iter().map(|(name, _)| *name).filter(is_read) {
            let rows = store.log_table(log, self.timezone)?.unwrap_or_default();
            tables.insert(log.into(), impersonal(log, frame::columns_of(&rows)));
        }
        for job in &self.jobs {
            let context = Context {
                variables: job.variables.clone(),
                ..self.context()
            };
            for steps in [&job.steps, &job.handlers] {
                for step in order::of_steps(steps)
                    .into_iter()
                    .map(|index| &steps[index])
                {
                    match trace_step(step, store, &tables, &failures, context.clone()) {
                        Ok(outputs) => {
                            for (table, own) in step.tables.iter().zip(outputs) {
                                let earlier = tables.remove(table);
                                tables.insert(
                                    table.clone(),
                                    earlier.map_or(own.clone(), |earlier| {
                                        Lineage::stacked(&[earlier, own])
                                    }),
                                );
                            }
                        }
                        Err(error) => failures.extend(
                            step.tables
                                .iter()
                                .map(|table| (table.clone(), error.clone())),
                        ),
                    }
                }
            }
        }
        tables.retain(|table, _| !failures.contains_key(table));
        (tracing.tables, tracing.failures) = (tables, failures);
        Ok(())
    }
}

fn impersonal(table: &str, schema: Schema) -> Lineage {
    Lineage::of_source(table, schema, |_| Identity::None)
}

fn trace_step(
    step: &Step,
    store: &Store,
    tables: &BTreeMap<String, Lineage>,
    failures: &BTreeMap<String, Error>,
    mut context: Context,
) -> Result<Vec<Lineage>> {
    let mut inputs = Tables::of([]);
    for (_, table) in &step.reads {
        let lineage = match TableRef::parse(table) {
            TableRef {
                version: Version::History,
                ..
            } => impersonal(
                table,
                frame::columns_of(&history_frame(&[], context.timezone)?),
            ),
            TableRef { name, .. } if let Some(error) = failures.get(&name) => {
                return Err(error.clone());
            }
            TableRef { name, .. } => tables.get(&name).cloned().ok_or_else(|| {
                Error::failed(format!("`{name}` has not been loaded"))
                    .fix("run the whole project first: `marketkit run`")
            })?,
        };
        inputs.0.insert(table.clone(), lineage);
    }
    context.variables.extend(step.constants.clone());
    let stage = step.stage(&context.variables)?;
    let schemas = inputs
        .0
        .iter()
        .map(|(table, lineage)| (table.clone(), lineage.schema.clone()))
        .collect();
    // What a step wrote before it began to fail must still be screened, and forgotten.
    let stored = |table: &String| schema_of(&store.files, &store.current(table).ok()??.parts).ok();
    let outputs = stage.schemas(&schemas, &context).map(Outputs::into_vec);
    let outputs = outputs.or_else(|error| {
        step.tables
            .iter()
            .map(stored)
            .collect::<Option<_>>()
            .ok_or(error)
    });
    outputs
        .and_then(|outputs| stage.lineage(&inputs, outputs, &context))
        .map_err(|error| step.locate(error))
}
