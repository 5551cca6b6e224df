//! Everything that can be known before data flows.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_delivery::exports::untraceable;
use marketkit_ingest::{list_files, rejects_schema};
use marketkit_project::{Place, RECONCILIATION, REJECTS, declared_schemas, order};
use marketkit_sources::{SourceState, reconciliation_schema, sample_remote};
use marketkit_store::{Severity, Store};

use crate::Engine;
use crate::people::Register;
use crate::report::check_returns;

/// The sources, or one job's steps in the order in which they can run.
#[derive(Clone, Debug, Serialize)]
pub struct Chain {
    /// Which of those it is.
    pub title: String,
    /// In order.
    pub links: Vec<ChainLink>,
}

/// A source, a step or an export.
#[derive(Clone, Debug, Serialize)]
pub struct ChainLink {
    /// Its name, or its table's.
    pub name: String,
    /// What it does, in a line.
    pub summary: String,
    /// Of its table.
    pub columns: Vec<String>,
}

impl Engine {
    /// Opens each source's files, and follows their columns through every step.
    pub fn check(&self) -> Result<Vec<Chain>> {
        let (store, project) = (self.read_store()?.detached()?, &self.project);
        let mut schemas = BTreeMap::from([
            (REJECTS.into(), rejects_schema()),
            (RECONCILIATION.into(), reconciliation_schema()),
        ]);
        let columns = |schema: &Schema| {
            schema
                .iter_names()
                .filter(|name| !frame::HIDDEN_COLUMNS.contains(&name.as_str()))
                .map(ToString::to_string)
                .collect()
        };
        let mut sources = Chain {
            title: "sources".into(),
            links: Vec::new(),
        };
        for (source, spec) in &project.file.sources {
            let schema = self
                .source_schema(&store, source)
                .map_err(|error| project.source_place(source).locate(error))?;
            if let Some(warning) = self.unread_neighbours(&store, source)? {
                self.say(Severity::Warning, &warning);
            }
            sources.links.push(ChainLink {
                name: source.clone(),
                summary: spec.path.clone(),
                columns: columns(&schema),
            });
            schemas.insert(source.clone(), schema);
        }
        for schema in schemas.values_mut() {
            *schema = frame::schema_of(&marketkit_store::as_shown(DataFrame::empty_with_schema(
                schema,
            ))?)?;
        }

        let of_sources = schemas
            .iter()
            .filter(|(table, _)| project.file.sources.contains_key(*table));
        let of_sources = of_sources
            .map(|(source, schema)| (source.clone(), schema.clone()))
            .collect();
        let tracing = Register::screens_exports(project, &store)?
            .then(|| project.trace(&store, of_sources))
            .transpose()?;

        let mut chains = vec![sources];
        for job in &project.jobs {
            let (context, mut links) = (
                Context {
                    variables: job.variables.clone(),
                    ..self.project.context()
                },
                Vec::new(),
            );
            for steps in [&job.steps, &job.handlers] {
                let outside = |table: &str| match store.log_table(table, project.timezone)? {
                    Some(log) => Ok(log.schema().as_ref().clone()),
                    None => schemas.get(table).cloned().ok_or_else(|| {
                        Error::usage(format!("`{table}` is written only after this step"))
                            .fix("read another table")
                    }),
                };
                let declared =
                    declared_schemas(steps, &(0..steps.len()).collect(), &context, outside)
                        .map_err(|(_, error)| error)?;
                for index in order::of_steps(steps) {
                    let step = &steps[index];
                    links.push(ChainLink {
                        name: step.name().into(),
                        summary: step.summary() + &self.price(&store, step)?.unwrap_or_default(),
                        columns: columns(&declared[&step.tables[0]]),
                    });
                }
                schemas.extend(declared);
            }
            check_returns(job, &schemas, &context)?;
            for (index, export) in job
                .file
                .export
                .iter()
                .enumerate()
                .filter(|(_, export)| !export.anonymous)
            {
                if tracing.as_ref().map_or(Ok(false), |tracing| {
                    tracing.table(&export.table).map(|own| own.is_untraceable)
                })? {
                    return Err(Place::new(&job.document, "export", index)
                        .locate(untraceable(&export.table)));
                }
            }
            links.extend(job.file.export.iter().map(|export| ChainLink {
                name: export.table.clone(),
                summary: format!("export to {}", export.destination()),
                columns: schemas.get(&export.table).map(columns).unwrap_or_default(),
            }));
            let follows = (!job.after.is_empty())
                .then(|| format!(", after {}", marketkit_core::words::list(&job.after)));
            chains.push(Chain {
                title: format!("job {}{}", job.name, follows.unwrap_or_default()),
                links,
            });
        }
        Ok(chains)
    }

    /// The columns of the stored table and of the files that are not loaded yet, from their first
    /// rows.
    fn source_schema(&self, store: &Store, source: &str) -> Result<Schema> {
        let (loader, state) = (
            self.loader(store, source)?,
            SourceState::stored(store, source)?,
        );
        let sample = sample_remote(loader.spec).map_err(|error| error.about("path"))?;
        let files = match &sample {
            Some(sample) => sample.iter().map(|file| file.to_path_buf()).collect(),
            None => {
                list_files(&self.project.root, loader.spec)
                    .map_err(|error| error.about("path"))?
                    .files
            }
        };
        if files.is_empty() && (state.rows.is_empty() || state.path != loader.spec.path) {
            return Err(
                Error::usage(format!("there is no data file at {}", loader.spec.path))
                    .fix("correct the path, or put the files there")
                    .about("path"),
            );
        }
        let mut schemas = Vec::new();
        for path in &files {
            schemas.push(
                loader.reader().schema(
                    path,
                    &path
                        .strip_prefix(&self.project.root)
                        .unwrap_or(path)
                        .to_string_lossy(),
                )?,
            );
        }
        if files.is_empty() {
            schemas.push(frame::schema_of(&store.files.scan(&state.rows)?)?);
        }
        Ok(marketkit_store::union_schema(&schemas))
    }
}
