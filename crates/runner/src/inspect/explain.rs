//! One customer or conversion, from lines in files to every table that has them.

use marketkit_contacts::Identifier;
use marketkit_core::frame::{FILE_COLUMN, LINE_COLUMN};
use marketkit_core::prelude::*;
use marketkit_exec::StepState;
use marketkit_project::{Job, REJECTS, Role, Step, order};
use marketkit_sources::{Forgotten, SourceState};
use marketkit_store::Store;

use super::Section;
use crate::Engine;
use crate::run::Origin;

impl Engine {
    /// The rows whose `column` is `id`: in the sources with file and line, then in each step's
    /// table.
    pub fn explain(&self, column: &str, id: &str) -> Result<Vec<Section>> {
        let (store, id) = (
            self.read_store()?.detached()?,
            marketkit_ingest::normal_id(id),
        );
        let mut has_column = false;
        let mut find = |plan: LazyFrame| {
            let is_there = frame::schema_of(&plan)?.contains(column);
            has_column |= is_there;
            let rows = is_there.then(|| {
                frame::collect(
                    plan.filter(
                        frame::named(column)
                            .cast(DataType::String)
                            .eq(lit(id.as_str())),
                    ),
                )
            });
            Ok::<_, Error>(rows.transpose()?.filter(|rows| rows.height() > 0))
        };
        let mut sections = Vec::new();
        for source in self.project.file.sources.keys() {
            let state = SourceState::stored(&store, source)?;
            for (parts, note) in [
                (&state.rows, "as read from its files"),
                (&state.replaced, "replaced by a newer file, and not counted"),
                (
                    &state.aside,
                    "set aside, as cancelled or repeated, and not counted",
                ),
            ] {
                let Some(rows) = find(store.files.scan_stored(parts)?)? else {
                    continue;
                };
                let rows = rows.sort([FILE_COLUMN, LINE_COLUMN], Default::default())?;
                let names: StringChunked = rows
                    .column(FILE_COLUMN)?
                    .u32()?
                    .iter()
                    .map(|file| Some(state.file_name(file?)))
                    .collect();
                let taken = |name: &str| {
                    if rows.schema().contains(name) {
                        format!("source_{name}")
                    } else {
                        name.into()
                    }
                };
                let place = [
                    names.with_name(taken("file").into()).into_column(),
                    rows.column(LINE_COLUMN)?
                        .clone()
                        .with_name(taken("line").into()),
                ];
                let rows = DataFrame::new_infer_height(place.into())?
                    .hstack(rows.drop_many(frame::HIDDEN_COLUMNS).columns())?;
                sections.push(Section {
                    title: format!("{source}: {} {note}", words::counted(rows.height(), "row")),
                    rows,
                });
            }
        }
        if let Some(rejects) = store.current(REJECTS)? {
            let (rejects, mut person) = (
                frame::collect(store.files.scan(&rejects.parts)?)?,
                Forgotten::default(),
            );
            person.add(&Identifier::id(column), &id, None);
            let rows = rejects.filter(
                &rejects
                    .column("raw")?
                    .str()?
                    .iter()
                    .map(|raw| raw.map(|raw| person.is_in(raw)))
                    .collect(),
            )?;
            sections.extend((rows.height() > 0).then(|| Section {
                title: format!("{REJECTS}: rows that mention {id} and cannot be read"),
                rows,
            }));
        }

        let mut seen = std::collections::BTreeSet::new();
        for job in &self.project.jobs {
            for step in order::of_steps(&job.steps)
                .into_iter()
                .map(|index| &job.steps[index])
                .filter(|step| step.role == Role::Table)
            {
                for table in step.tables.iter().filter(|table| seen.insert(*table)) {
                    let Some(snapshot) = store.current(table)? else {
                        continue;
                    };
                    let title = format!(
                        "{table}: {}",
                        step.description().unwrap_or_else(|| step.summary())
                    );
                    let Some(rows) = find(store.files.scan(&snapshot.parts)?)? else {
                        continue;
                    };
                    let own = if *table == step.tables[0] {
                        self.account_of(&store, job, step, column, &rows)?
                    } else {
                        Vec::new()
                    };
                    sections.extend(if own.is_empty() {
                        vec![Section { title, rows }]
                    } else {
                        own
                    });
                }
            }
        }
        match (has_column, sections.is_empty()) {
            (false, _) => Err(Error::usage(format!("no published table has a column `{column}`"))
                .fix("run the project first, and name what the id is of, as in `marketkit explain customer 12347`")),
            (_, true) => Err(Error::failed(format!("no table has the `{column}` {}", words::quoted(&id)))
                .fix("ids are text: check leading zeros and letter case")),
            _ => Ok(sections),
        }
    }

    /// The stage's own account of `rows`, from the inputs that it last ran on. A step that has been
    /// edited since gives none.
    fn account_of(
        &self,
        store: &Store,
        job: &Job,
        step: &Step,
        column: &str,
        rows: &DataFrame,
    ) -> Result<Vec<Section>> {
        let origin = store
            .current(&step.tables[0])?
            .map(|snapshot| serde_json::from_value::<Origin>(snapshot.origin))
            .transpose()?;
        let (Some(origin), Some(record)) = (origin, store.record(&StepState::key(step.name()))?)
        else {
            return Ok(Vec::new());
        };
        if origin.step == step.name() && origin.parameters != step.parameters {
            return Ok(Vec::new());
        }
        let inputs = StepState::from_record(&record)?.inputs;
        let inputs = inputs
            .into_iter()
            .map(|(table, view)| Ok((table, view.scan(&store.files)?)))
            .collect::<Result<_>>()?;
        let variables = job
            .variables
            .clone()
            .into_iter()
            .chain(step.constants.clone())
            .chain(origin.variables)
            .collect();
        step.stage(&variables)?
            .explain(column, rows, &inputs, &self.project.context())
    }
}
