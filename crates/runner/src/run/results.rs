//! A step's result, as snapshots and records of the run's commit.

use std::collections::BTreeMap;

use marketkit_core::polars::prelude::{DataFrame, Schema};
use marketkit_core::{Error, Result, TableRef, frame, words};
use marketkit_exec::{Accumulation, Produced, StepState, Task, WriteMode, writes};
use marketkit_project::config::OnFailure;
use marketkit_project::{Role, Step};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Parts, Record, Severity, Size, Snapshot, StepLog, row_count};

use super::{Kept, Origin, Run};

impl Run<'_> {
    /// Settles a step whose result is already there: published, or left by a run that failed later.
    pub(super) fn reuse(&mut self, step: &Step, task: &Task) -> Result<Option<StepLog>> {
        if let Some(previous) = task
            .previous
            .as_ref()
            .filter(|previous| !self.request.is_past && task.is_answered_by(previous))
        {
            for table in step.tables.iter().filter(|_| step.is_published()) {
                if !self.has_sound(table)? {
                    self.write_table(step, task, table, Size::of(&previous.output(table)))?;
                }
            }
            return self.conclude(step, previous, "skipped").map(Some);
        }
        let waiting = self
            .store
            .record(&self.resume_key(&StepState::key(step.name())))?;
        let (Some(record), basis) = (waiting, self.basis(task)?) else {
            return Ok(None);
        };
        let state = StepState::from_record(&record)?;
        if self.request.is_past || state.resumes != Some(basis) || !task.is_answered_by(&state) {
            return Ok(None);
        }
        if !self
            .store
            .files
            .damaged(record.contents.values().flatten())?
            .is_empty()
        {
            return Ok(None);
        }
        let written = Size::of(&state.output(&step.tables[0]));
        self.stage_state(step, task, &state, written)?;
        self.conclude(step, &state, "resumed").map(Some)
    }

    pub(super) fn accept(
        &mut self,
        step: &Step,
        task: &Task,
        produced: Produced,
    ) -> Result<StepLog> {
        let table = &step.tables[0];
        self.produced.insert(step.name().into(), produced.clone());
        let Produced {
            mut state,
            continues,
            shortcut,
        } = produced;
        let written = Size::of(&state.output(table));
        if let Some(previous) = task
            .previous
            .as_ref()
            .filter(|previous| continues && previous.accumulation == step.accumulation)
        {
            let all = writes::accumulate(
                &task.files,
                step,
                previous.output(table),
                state.output(table),
                self.context.interval,
            );
            state.outputs.insert(
                table.clone(),
                all.map_err(|error| step.locate(error.about("write")))?,
            );
        }
        let log = self.conclude(step, &state, "ran")?;
        if self.request.is_past && step.role == Role::Table {
            // The step's memory stays that of the latest run.
            state = StepState {
                outputs: state.outputs,
                accumulation: step.accumulation,
                ..task.previous.clone().unwrap_or_default()
            };
        }
        self.stage_state(step, task, &state, written)?;
        Ok(StepLog {
            rows_out: Some(written.rows),
            message: shortcut,
            ..log
        })
    }

    /// A step that is passed over leaves its tables as they are, or empty if they are new.
    pub(super) fn pass_over(
        &mut self,
        step: &Step,
        schemas: &BTreeMap<String, Schema>,
        reason: &str,
    ) -> Result<StepLog> {
        for table in &step.tables {
            if self.lost.contains(table) {
                let error = Error::failed(format!(
                    "`{table}` is lost or damaged, and cannot be made anew while {reason}"
                ));
                return Err(step.locate(error.fix("run once so that the step is not passed over, or leave it empty with `marketkit verify --drop-lost`")));
            }
            if !self.has_sound(table)? {
                let mut parts = self.combined(table, None)?;
                if parts.is_empty() {
                    parts.push(
                        self.store
                            .files
                            .write(DataFrame::empty_with_schema(&schemas[table]))?,
                    );
                }
                self.stage_table(table, parts, Size::default(), "replace", &Origin::default())?;
            }
        }
        Ok(StepLog {
            status: "passed over",
            message: Some(reason.into()),
            ..StepLog::default()
        })
    }

    /// What the rows of a check or of an alert's query mean for the run.
    pub(super) fn judge(&mut self, step: &Step, log: StepLog) -> Result<StepLog> {
        let (table, rows) = (&step.tables[0], log.rows_out.unwrap_or(0));
        if step.role == Role::Table || rows == 0 {
            return Ok(log);
        }
        let output = |record: Option<Record>| {
            Ok::<_, Error>(
                record
                    .as_ref()
                    .map(StepState::from_record)
                    .transpose()?
                    .unwrap_or_default()
                    .output(table),
            )
        };
        let (key, files) = (StepState::key(step.name()), &self.store.files);
        let parts = output(self.record(&key)?)?;
        match &step.role {
            Role::Check(on_failure, promise) => {
                let cause = format!(
                    "the check that {promise} fails on {}",
                    words::counted(rows, "row")
                );
                let look = format!("see them with `marketkit query \"select * from {table}\"`");
                if *on_failure == OnFailure::Warn {
                    self.log(Severity::Warning, format!("{cause}; {look}"));
                    return Ok(StepLog {
                        status: "warned",
                        ..log
                    });
                }
                if *on_failure == OnFailure::PublishAndFail {
                    self.warnings.push(format!("{cause}; {look}"));
                    self.alarm.get_or_insert(
                        Error::failed(format!("{cause}; the tables are published"))
                            .fix(format!("read the report, and {look}")),
                    );
                    return Ok(StepLog {
                        status: "failed",
                        ..log
                    });
                }
                self.failed_check = Some(format!(
                    "The check that {promise} fails on {}.",
                    words::counted(rows, "row")
                ));
                let snapshot = self.snapshot(&self.survivors.snapshots, table, parts, "replace")?;
                let origin = Origin {
                    is_protected: self.engine.project.protected.contains(table),
                    ..Origin::default()
                };
                self.survivors.snapshots.push(Snapshot {
                    origin: serde_json::to_value(origin)?,
                    ..snapshot
                });
                // Its table now differs from its last published result, so it must run again.
                let unsettled = self
                    .store
                    .record(&key)?
                    .as_ref()
                    .map(StepState::from_record)
                    .transpose()?
                    .unwrap_or_default();
                self.survivors.records.insert(
                    key,
                    Some(
                        StepState {
                            logic: String::new(),
                            outputs: BTreeMap::new(),
                            ..unsettled
                        }
                        .record()?,
                    ),
                );
                Err(step.locate(Error::failed(cause).fix(format!(
                    "{look}; correct the data, or set `on_failure = \"warn\"`"
                ))))
            }
            Role::Alert(index)
                if self.request.send_alerts
                    && let told = output(self.store.record(&key)?)?
                    && (!files.are_sound(&told)? || !files.delta(&told, &parts)?.is_empty()) =>
            {
                let message = format!("Its query returned {}.", words::counted(rows, "row"));
                let notice = self.job.notice(self.id, message).with_rows(
                    &frame::collect(files.scan(&parts)?.limit(100))?,
                    rows as usize,
                );
                self.commit.alerts.extend(
                    self.engine.project.file.alert[*index].raise(&notice, self.engine.now()),
                );
                Ok(log)
            }
            _ => Ok(log),
        }
    }

    fn conclude(
        &mut self,
        step: &Step,
        state: &StepState,
        status: &'static str,
    ) -> Result<StepLog> {
        self.context.variables.extend(state.sets.clone());
        if !state.sets.is_empty() && !self.is_behind()? {
            let values = self
                .kept()?
                .values
                .into_iter()
                .chain(state.sets.clone())
                .collect();
            self.keep(
                &self.variables_key(),
                Record::of(&Kept {
                    values,
                    as_of: self.context.interval.map(|interval| interval.end),
                })?,
            );
        }
        state
            .findings
            .warnings
            .iter()
            .for_each(|warning| self.log(Severity::Warning, warning.clone()));
        Ok(StepLog {
            status,
            rows_in: Some(state.rows_in),
            rows_out: Some(row_count(&state.output(&step.tables[0]))),
            rows_dropped: Some(
                state
                    .findings
                    .dropped
                    .iter()
                    .map(|dropped| dropped.rows as u64)
                    .sum(),
            ),
            ..StepLog::default()
        })
    }

    /// Whether `table` has been written, and can still be read.
    pub(super) fn has_sound(&self, table: &str) -> Result<bool> {
        self.catalogue()
            .current(table)?
            .map_or(Ok(false), |parts| self.store.files.are_sound(&parts))
    }

    /// A fingerprint of the published state that the task builds on.
    fn basis(&self, task: &Task) -> Result<String> {
        let record = task
            .previous
            .as_ref()
            .map(StepState::record)
            .transpose()?
            .unwrap_or_default();
        Ok(fingerprint(serde_json::to_string(&(
            &*record.value,
            record.contents,
        ))?))
    }

    fn stage_state(
        &mut self,
        step: &Step,
        task: &Task,
        state: &StepState,
        written: Size,
    ) -> Result<()> {
        let key = StepState::key(step.name());
        self.keep(
            &key,
            StepState {
                resumes: None,
                ..state.clone()
            }
            .record()?,
        );
        if step.role == Role::Table && !self.request.is_past {
            let resumable = StepState {
                resumes: Some(self.basis(task)?),
                ..state.clone()
            }
            .record()?;
            self.survivors
                .records
                .insert(self.resume_key(&key), Some(resumable));
        }
        for (index, table) in step
            .tables
            .iter()
            .enumerate()
            .filter(|_| step.is_published())
        {
            // A check that finds what it found before is no news.
            if step.role == Role::Table
                || self.catalogue().current(table)? != Some(state.output(table))
            {
                self.write_table(
                    step,
                    task,
                    table,
                    if index == 0 {
                        written
                    } else {
                        Size::of(&state.output(table))
                    },
                )?;
            }
        }
        Ok(())
    }

    /// The rows of `table`'s writers combined in file order, without those of intervals from
    /// `until` on.
    pub(super) fn combined(&self, table: &str, until: Option<i64>) -> Result<Parts> {
        let (files, mut parts) = (&self.store.files, Parts::new());
        for writer in self.engine.project.writers(table) {
            let mut own = self.state(writer)?.unwrap_or_default();
            let own = match own.outputs.remove(table) {
                Some(rows)
                    if own.accumulation == Accumulation::Intervals
                        && *table == writer.tables[0] =>
                {
                    writes::latest_intervals(files, writer, rows, until)?
                }
                Some(rows) => rows,
                None => continue,
            };
            parts = if parts.is_empty() {
                own
            } else {
                writes::combine(files, writer, parts, own)?
            };
        }
        Ok(parts)
    }

    /// What `step` will have read and written once this run is published.
    pub(crate) fn state(&self, step: &Step) -> Result<Option<StepState>> {
        self.record(&StepState::key(step.name()))?
            .as_ref()
            .map(StepState::from_record)
            .transpose()
    }

    pub(super) fn write_table(
        &mut self,
        step: &Step,
        task: &Task,
        table: &str,
        written: Size,
    ) -> Result<()> {
        let parts = self.combined(table, None)?;
        let writers: Vec<&Step> = self.engine.project.writers(table).collect();
        if writers.iter().any(|writer| writer.options.temporary) {
            self.commit.temporary_tables.insert(table.into());
        }
        let variables = step
            .uses
            .iter()
            .filter_map(|name| Some((name.clone(), task.context.variables.get(name)?.clone())))
            .collect();
        let cut = task
            .inputs
            .values()
            .find_map(|view| view.cut.as_ref())
            .map(|cut| cut.end);
        let keeps_rows = writers
            .iter()
            .any(|writer| writer.accumulation != Accumulation::None)
            && !self.request.from_scratch;
        let origin = Origin {
            is_protected: self.engine.project.protected.contains(table)
                || (keeps_rows && self.refuse_old_secrets(&TableRef::parse(table)).is_err()),
            step: if writers.len() == 1 {
                step.name().into()
            } else {
                table.into()
            },
            parameters: if let [_] = writers.as_slice() {
                step.parameters.clone()
            } else {
                serde_json::json!({ "query": writers.iter().map(|writer| &writer.logic).collect::<Vec<_>>() })
            },
            inputs: writers
                .iter()
                .flat_map(|writer| writer.tables_read())
                .map(str::to_owned)
                .collect(),
            as_of: self
                .context
                .interval
                .filter(|_| step.properties.depends_on_time)
                .map(|interval| interval.end)
                .or(cut),
            variables,
        };
        let mode = if table == step.tables[0] {
            step.options.write
        } else {
            WriteMode::Replace
        };
        self.stage_table(
            table,
            parts,
            written,
            &format!("{mode:?}").to_lowercase(),
            &origin,
        )
    }
}
