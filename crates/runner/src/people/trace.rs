//! The lineage of every table of a project, and from it the columns that say whom each row is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use marketkit_contacts::{IdColumns, Identifier, source_identity};
use marketkit_core::lineage::{Identity, Lineage, Subject};
use marketkit_core::polars::prelude::Schema;
use marketkit_core::{Context, Error, Outputs, Result, TableRef, Tables, Version, frame};
use marketkit_ingest::rejects_schema;
use marketkit_store::{Files, LOG_TABLES, Part, Snapshot, Store, history_frame};
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::project::{RECONCILIATION, REJECTS, Step, order};
use crate::sources::reconciliation_schema;
use crate::tables::Catalogue;

/// What one table says of people. Each snapshot keeps it, since the query that made it may change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Traced {
    pub columns: IdColumns,
    /// Its rows are about people, and no column says who each is.
    pub is_untraceable: bool,
    /// The columns that could tell who someone is.
    pub telling: BTreeSet<String>,
    /// A source has another way of naming its people, which the table has lost. So a row that names nobody may
    /// still be about someone.
    pub is_partial: bool,
}

impl Traced {
    const STAMP: &str = "people";

    pub fn stamp(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.origin[Self::STAMP] = serde_json::to_value(self)?;
        Ok(())
    }

    pub fn stamped_on(snapshot: &Snapshot) -> Result<Option<Self>> {
        Ok(snapshot.origin.get(Self::STAMP).map(Self::deserialize).transpose()?)
    }
}

#[derive(Default)]
pub(crate) struct Tracing {
    schemas: BTreeMap<String, Schema>,
    /// For each source.
    pub columns: BTreeMap<String, IdColumns>,
    tables: BTreeMap<String, Lineage>,
    /// Why a table is not among those.
    failures: BTreeMap<String, Error>,
}

impl Tracing {
    pub fn lineage(&self, table: &str) -> Result<&Lineage> {
        let unknown = || {
            let error = Error::failed(format!("it is not known where the columns of `{table}` come from"));
            self.failures.get(table).cloned().unwrap_or(error.fix("run the whole project first: `marketkit run`"))
        };
        self.tables.get(table).ok_or_else(unknown)
    }

    /// As today's files would make it.
    pub fn table(&self, table: &str) -> Result<Traced> {
        let (lineage, mut columns) = (self.lineage(table)?, IdColumns::default());
        let mut copied = Vec::new();
        for (name, column) in &lineage.columns {
            let is_subject = column.subject > Subject::Never;
            for source in column.copied() {
                let of_source = self.columns.get(&*source.table).and_then(|own| own.0.get(&*source.name));
                of_source.iter().flat_map(|own| &own.holds).for_each(|own| columns.add(name, own.clone(), is_subject));
                copied.extend(is_subject.then_some(source));
            }
            // Such as the id that a stage makes up for a visitor or a lead who has none.
            if is_subject && Identifier::id(name).is_personal() {
                columns.add(name, Identifier::id(name), true);
            }
        }
        let is_lost = |table: &str, name: &str| copied.iter().all(|own| *own.table != *table || *own.name != *name);
        let has_lost = |table: &str| {
            self.columns.get(table).is_some_and(|own| own.subjects().any(|(name, _)| is_lost(table, name)))
        };
        Ok(Traced {
            is_untraceable: lineage.is_untraceable(),
            telling: lineage.columns.iter().filter(|(_, own)| own.is_personal()).map(|own| own.0.to_string()).collect(),
            is_partial: copied.iter().any(|source| has_lost(&source.table)),
            columns,
        })
    }

    /// As it was when it was made, with what is known today of the columns that it still has.
    pub fn snapshot(&self, snapshot: &Snapshot, files: &Files) -> Result<Traced> {
        let schema = schema_of(files, &snapshot.parts)?;
        let is_alike =
            self.lineage(&snapshot.table).is_ok_and(|today| today.schema.iter_names().eq(schema.iter_names()));
        match Traced::stamped_on(snapshot)? {
            Some(mut traced) if is_alike => {
                let today = self.table(&snapshot.table)?;
                // A stamp that found nobody was made before a source's people were known.
                if traced.columns.subjects().next().is_none() && !traced.is_untraceable {
                    traced = today;
                }
                Ok(traced)
            }
            Some(traced) => Ok(traced),
            None => {
                let today = self.table(&snapshot.table)?;
                let mut columns = today.columns.within(&schema);
                columns.extend(&if is_alike { IdColumns::default() } else { IdColumns::of_headers(&schema) });
                let has_lost_subject = today.columns.subjects().next().is_some() && columns.subjects().next().is_none();
                Ok(Traced { is_untraceable: today.is_untraceable || has_lost_subject, columns, ..today })
            }
        }
    }

    /// Notes the source columns that a step renames to `customer_id`, `email` or the like. Returns whether there are any.
    fn learn_from_steps(&mut self) -> bool {
        let mut learned = Vec::new();
        for lineage in self.tables.values() {
            for (name, column) in IdColumns::of_headers(&lineage.schema).subjects() {
                for source in lineage.columns[name.as_str()].copied().filter(|own| own.identity == Identity::None) {
                    learned.extend(column.holds.iter().map(|identifier| (source.clone(), identifier.clone())));
                }
            }
        }
        // An order's id that stands in for a missing customer's is still not a customer's id.
        let is_alike = |a: &Identifier, b: &Identifier| std::mem::discriminant(a) == std::mem::discriminant(b);
        learned.retain(|(source, identifier)| {
            let known = self.columns.get(&*source.table);
            known.is_some_and(|known| {
                !known.subjects().flat_map(|(_, own)| &own.holds).any(|own| is_alike(own, identifier))
            })
        });
        for (source, identifier) in &learned {
            self.columns.entry(source.table.to_string()).or_default().add(&source.name, identifier.clone(), true);
        }
        !learned.is_empty()
    }
}

/// A table's columns, from one file of each shape.
pub(super) fn schema_of(files: &Files, parts: &[Part]) -> Result<Schema> {
    frame::schema_of(&files.scan_within(&[], parts)?)
}

impl Engine {
    /// From those of the sources in `catalogue` that `is_wanted` names. One that is damaged counts as not loaded.
    pub(crate) fn trace_stored(
        &self,
        catalogue: &Catalogue,
        is_wanted: impl Fn(&String) -> bool,
    ) -> Result<Arc<Tracing>> {
        let mut schemas = BTreeMap::new();
        for source in self.project.file.sources.keys().filter(|source| is_wanted(source)) {
            let schema = catalogue.current(source)?.and_then(|parts| schema_of(&catalogue.store.files, &parts).ok());
            schemas.extend(schema.map(|schema| (source.clone(), schema)));
        }
        self.trace(catalogue.store, schemas)
    }

    /// Follows the sources that have these `schemas` through every step that reads no others.
    pub(crate) fn trace(&self, store: &Store, schemas: BTreeMap<String, Schema>) -> Result<Arc<Tracing>> {
        if let Some(last) = self.last_tracing.lock().clone().filter(|last| last.schemas == schemas) {
            return Ok(last);
        }
        let columns = schemas.iter().map(|(source, schema)| (source.clone(), IdColumns::of_headers(schema))).collect();
        let mut tracing = Tracing { columns, schemas, ..Tracing::default() };
        self.trace_steps(store, &mut tracing)?;
        if tracing.learn_from_steps() {
            self.trace_steps(store, &mut tracing)?;
        }
        Ok(Arc::clone(self.last_tracing.lock().insert(Arc::new(tracing))))
    }

    fn trace_steps(&self, store: &Store, tracing: &mut Tracing) -> Result<()> {
        let of_source = |(source, schema): (&String, &Schema)| {
            let identity = |name: &str| source_identity(&tracing.columns[source], name);
            (source.clone(), Lineage::of_source(source, schema.clone(), identity))
        };
        let (mut tables, mut failures): (BTreeMap<_, _>, _) =
            (tracing.schemas.iter().map(of_source).collect(), BTreeMap::new());
        let of_rejects = |name: &str| if ["raw", "reason"].contains(&name) { Identity::Detail } else { Identity::None };
        let mut rejects = rejects_schema();
        frame::HIDDEN_COLUMNS.iter().for_each(|name| _ = rejects.shift_remove(name));
        tables.insert(REJECTS.into(), Lineage::of_source(REJECTS, rejects, of_rejects));
        tables.insert(RECONCILIATION.into(), impersonal(RECONCILIATION, reconciliation_schema()));
        let is_read = |log: &&str| {
            self.project
                .jobs
                .iter()
                .flat_map(|job| job.all_steps())
                .any(|step| step.tables_read().any(|own| own == *log))
        };
        for log in LOG_TABLES.iter().map(|(name, _)| *name).filter(is_read) {
            let rows = store.log_table(log, self.project.timezone)?.unwrap_or_default();
            tables.insert(log.into(), impersonal(log, frame::columns_of(&rows)));
        }
        for job in &self.project.jobs {
            let context = Context { variables: job.variables.clone(), ..self.context() };
            for steps in [&job.steps, &job.handlers] {
                for step in order::of_steps(steps).into_iter().map(|index| &steps[index]) {
                    match trace_step(step, store, &tables, &failures, context.clone()) {
                        Ok(outputs) => {
                            for (table, own) in step.tables.iter().zip(outputs) {
                                let earlier = tables.remove(table);
                                tables.insert(
                                    table.clone(),
                                    earlier.map_or(own.clone(), |earlier| Lineage::stacked(&[earlier, own])),
                                );
                            }
                        }
                        Err(error) => failures.extend(step.tables.iter().map(|table| (table.clone(), error.clone()))),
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
            TableRef { version: Version::History, .. } => {
                impersonal(table, frame::columns_of(&history_frame(&[], context.timezone)?))
            }
            TableRef { name, .. } if let Some(error) = failures.get(&name) => return Err(error.clone()),
            TableRef { name, .. } => tables.get(&name).cloned().ok_or_else(|| {
                Error::failed(format!("`{name}` has not been loaded"))
                    .fix("run the whole project first: `marketkit run`")
            })?,
        };
        inputs.0.insert(table.clone(), lineage);
    }
    context.variables.extend(step.constants.clone());
    let stage = step.stage(&context.variables)?;
    let schemas = inputs.0.iter().map(|(table, lineage)| (table.clone(), lineage.schema.clone())).collect();
    // What a step wrote before it began to fail must still be screened, and forgotten.
    let stored = |table: &String| schema_of(&store.files, &store.current(table).ok()??.parts).ok();
    let outputs = stage.schemas(&schemas, &context).or_else(|error| {
        let mut side: Vec<Schema> = step.tables.iter().map(stored).collect::<Option<_>>().ok_or(error)?;
        Ok(Outputs { main: side.remove(0), side })
    });
    outputs
        .and_then(|outputs| stage.lineage(&inputs, outputs, &context))
        .map(Outputs::into_vec)
        .map_err(|error| step.locate(error))
}
