//! The start of a run: its sources, its as-of time and currency, and the accounts of what was read.

use std::collections::BTreeMap;
use std::time::Instant;

use marketkit_core::change::only_in;
use marketkit_core::currency::same_currency;
use marketkit_core::prelude::*;
use marketkit_delivery::alerts::Occasion;
use marketkit_ingest::rejects_schema;
use marketkit_project::{RECONCILIATION, REJECTS};
use marketkit_sources::{self as sources, SourceState, Synced};
use marketkit_store::rows::{fingerprint, split_shared};
use marketkit_store::{Commit, Cut, Files, Parts, Record, Severity, Size, StepLog, row_count};
use serde_json::json;

use super::retry::RetryPolicy;
use super::{Loaded, Origin, Run, Timing};
use crate::Progress;

impl Run<'_> {
    pub(super) fn load(&mut self) -> Result<()> {
        let (job, engine, project) = (self.job, self.engine, &self.engine.project);
        let mut states = BTreeMap::new();
        for source in job.loads.union(&job.lineage) {
            let mut stored = self
                .record(&SourceState::key(source))?
                .as_ref()
                .map_or(Ok(SourceState::default()), SourceState::from_record)?;
            let (loader, is_loaded) = (
                engine.loader(self.store, source)?,
                job.loads.contains(source) && !self.request.is_past,
            );
            if is_loaded {
                stored = loader.without_damage(stored)?;
            }
            // `vacuum` and `forget` put new files in place of those that the sums are of.
            loader.update_sums(&mut stored)?;
            states.insert(
                source,
                if is_loaded {
                    self.sync(source, stored)?
                } else {
                    stored
                },
            );
        }
        let simulated = project.simulated(&job.lineage);
        let was_simulated = |source: &String| !project.file.sources[source].simulated.is_empty();
        let real: Vec<&String> = job
            .lineage
            .iter()
            .filter(|source| !simulated.contains(source) && was_simulated(source))
            .collect();
        if !simulated.is_empty() {
            let names = words::list(&simulated);
            if real.is_empty() {
                engine.say(Severity::Info, &format!("simulated data: {names}"));
            } else {
                self.log(
                    Severity::Warning,
                    format!("The job mixes simulated data ({names}) with your own ({}), so its figures mean nothing. Give files for all.", words::list(real)),
                );
            }
        }
        // One person's last event must not set the day that every step and the report can see.
        let is_telling =
            |source: &String| job.lineage.contains(source) && !project.protected.contains(source);
        let dated = || {
            states
                .iter()
                .filter(|(source, _)| is_telling(source))
                .map(|(_, state)| state)
        };
        let last_day = dated()
            .filter_map(SourceState::last_event)
            .max()
            .map(|last| calendar::day_of(last, project.timezone));
        let until = |end| {
            engine
                .project
                .with_calendar(job, |calendar| calendar.interval_until(end))
        };
        let scheduled = engine
            .project
            .schedule_of(job)
            .map_or(Ok(None), |schedule| schedule.latest_interval(engine.now()));
        self.context.interval = match self.request.timing {
            Timing::Latest if let Some(interval) = scheduled? => Some(interval),
            Timing::Latest => last_day
                .map(|day| until(calendar::end_of_day(day, project.timezone)))
                .transpose()?,
            Timing::Until(end) => Some(until(end)?),
            Timing::Interval(interval) | Timing::Scheduled { interval, .. } => Some(interval),
        };
        let (converted, plain): (Vec<_>, Vec<_>) = states
            .iter()
            .filter(|(source, _)| job.lineage.contains(**source))
            .partition(|(source, _)| project.file.sources[**source].mixed_currencies);
        let currency = one_currency(
            project.file.currency.as_deref(),
            plain.into_iter().map(|(_, state)| state),
        );
        // Where a step converts, several currencies are no error, but then none of them is the
        // data's.
        let of_converted =
            || one_currency(None, converted.into_iter().map(|(_, state)| state)).unwrap_or(None);
        self.context.currency = currency
            .map_err(|error| project.document.locate(&[], error))?
            .or_else(of_converted);
        if job.is_guarded {
            self.context.currency = project.file.currency.clone();
        }

        for (&source, state) in &states {
            let currency = one_currency(None, [state].into_iter())
                .unwrap_or(None)
                .filter(|_| project.file.sources[source].mixed_currencies);
            let files = state
                .entries
                .iter()
                .filter(|entry| !entry.tally.is_foreign)
                .count();
            self.loaded.insert(
                source.clone(),
                Loaded {
                    files,
                    last_event: state.last_event(),
                    currency,
                },
            );
            let cut = project.file.sources[source]
                .event_time
                .clone()
                .zip(self.context.interval)
                .map(|(column, interval)| Cut {
                    column,
                    end: interval.end,
                });
            self.cuts.extend(
                cut.filter(|cut| state.last_event() >= Some(cut.end))
                    .map(|cut| (source.clone(), cut)),
            );
            if job.loads.contains(source) && !self.request.is_past {
                self.account(source, state)?;
            }
        }
        if self.request.is_past {
            return Ok(());
        }
        for table in [RECONCILIATION, REJECTS] {
            if let Some(parts) = self.gathered(table, &self.commit)? {
                let inputs = job.loads.iter().cloned().collect();
                let origin = Origin {
                    inputs,
                    as_of: self.cuts.values().next().map(|cut| cut.end),
                    ..Origin::default()
                };
                self.stage_table(table, parts.clone(), Size::of(&parts), "replace", &origin)?;
            }
        }
        Ok(())
    }

    fn sync(&mut self, source: &str, stored: SourceState) -> Result<SourceState> {
        let (engine, store, started) = (self.engine, self.store, Instant::now());
        let (loader, resume_key) = (
            engine.loader(store, source)?,
            self.resume_key(&SourceState::key(source)),
        );
        let unpublished = |identity: &str| SourceState::resumed(store, &resume_key, identity);
        engine.observer.observe(Progress::Working {
            on: source,
            rows: None,
        });
        let (synced, attempts) =
            RetryPolicy::of(self.job, None).attempt(|| loader.sync(stored.clone(), unpublished));
        let mut log = StepLog {
            step: source.into(),
            stage: "source".into(),
            status: "failed",
            attempts,
            ..StepLog::default()
        };
        let in_source = |error: Error| {
            if error.parameter.is_empty() {
                error
            } else {
                engine.project.source_place(source).locate(error)
            }
        };
        let loaded = synced
            .map_err(in_source)
            .and_then(|synced| self.stage_source(source, &stored, synced, &resume_key, &mut log));
        log.message = loaded.as_ref().err().map(|error| error.cause.clone());
        self.log_step(StepLog {
            seconds: started.elapsed().as_secs_f64(),
            ..log
        });
        loaded
    }

    fn stage_source(
        &mut self,
        source: &str,
        stored: &SourceState,
        synced: Synced,
        resume_key: &str,
        log: &mut StepLog,
    ) -> Result<SourceState> {
        let Synced {
            state,
            rows_read,
            notes,
            refusal,
        } = synced;
        notes
            .into_iter()
            .for_each(|(severity, note)| self.log(severity, note));
        if let Some(warning) = self.engine.unread_neighbours(self.store, source)? {
            self.log(Severity::Warning, warning);
        }
        let rejects = Record {
            contents: [("rows".into(), state.rejects.clone())].into(),
            ..Record::default()
        };
        self.survivors
            .records
            .insert(part_key(REJECTS, source), Some(rejects.clone()));
        (log.rows_in, log.rows_dropped) = (rows_read, Some(row_count(&state.rejects)));
        refusal.map_or(Ok(()), Err)?;

        let published = self.store.current(source)?;
        let is_changed =
            state.rows != stored.rows || stored.is_damaged || !self.has_sound(source)?;
        let record = state.record()?;
        self.survivors
            .records
            .insert(resume_key.into(), Some(record.clone()));
        self.keep(&SourceState::key(source), record);
        self.keep(&part_key(REJECTS, source), rejects);
        if is_changed {
            let gained = row_count(&state.rows)
                .checked_sub(row_count(&stored.rows))
                .filter(|_| {
                    stored
                        .entries
                        .iter()
                        .all(|old| state.entries.iter().any(|new| new.id == old.id))
                });
            let new_files = Size::of(&split_shared(&stored.rows, &state.rows).2);
            let written = Size {
                rows: gained.unwrap_or(new_files.rows),
                ..new_files
            };
            let origin = Origin {
                parameters: json!({ "settings": [state.shape, state.spelling, state.combining] }),
                ..Origin::default()
            };
            self.stage_table(source, state.rows.clone(), written, "load", &origin)?;
        }
        if let rejected @ 1.. = row_count(&state.rejects) {
            let (rows, example) = (
                words::counted(rejected, "row"),
                sources::example_reject(state.entries.iter()),
            );
            self.log(
                Severity::Warning,
                format!("{source}: {rows} cannot be read and went to `rejects`{example}"),
            );
        }
        if !is_changed && published.is_some_and(|snapshot| snapshot.operation == "rollback") {
            let until = "`reconciliation` still counts all its files, and their rows come back with its next load";
            self.log(
                Severity::Warning,
                format!("{source} is rolled back; {until} unless you `marketkit forget file NAME`"),
            );
        }
        (log.status, log.rows_out) = (
            if is_changed || rows_read.is_some() {
                "loaded"
            } else {
                "skipped"
            },
            Some(row_count(&state.rows)),
        );
        Ok(state)
    }

    /// Brings the source's rows of `reconciliation` up to date.
    fn account(&mut self, source: &str, state: &SourceState) -> Result<()> {
        let (key, cut) = (part_key(RECONCILIATION, source), self.cuts.get(source));
        let read = state
            .entries
            .iter()
            .map(|entry| {
                (
                    entry.id,
                    entry.tally.read,
                    entry.tally.rejected,
                    entry.forgotten,
                )
            })
            .collect::<Vec<_>>();
        let basis =
            fingerprint(json!([state.rows, state.replaced, state.aside, read, cut]).to_string());
        let record = self.record(&key)?.unwrap_or_default();
        if *record.value != basis || !self.store.files.are_sound(&record.parts("rows"))? {
            let part = self.store.files.write(sources::reconcile(
                &self.engine.loader(self.store, source)?,
                state,
                cut,
            )?)?;
            self.keep(
                &key,
                Record {
                    contents: [("rows".into(), vec![part])].into(),
                    ..Record::of(&basis)?
                },
            );
        }
        Ok(())
    }

    /// All sources' rows of `rejects` or `reconciliation` with `commit` applied, unless those are
    /// already published.
    pub(super) fn gathered(&self, table: &str, commit: &Commit) -> Result<Option<Parts>> {
        let mut parts = Parts::new();
        for key in self
            .engine
            .project
            .file
            .sources
            .keys()
            .map(|source| part_key(table, source))
        {
            parts.extend(
                commit
                    .records
                    .get(&key)
                    .cloned()
                    .map_or_else(|| self.store.record(&key), Ok)?
                    .iter()
                    .flat_map(|record| record.parts("rows")),
            );
        }
        let published = self.store.current(table)?.map(|snapshot| snapshot.parts);
        parts.retain(|part| part.rows > 0);
        if let Some(published) =
            published.filter(|published| published.iter().filter(|part| part.rows > 0).eq(&parts))
            && (!parts.is_empty() || self.store.files.are_sound(&published)?)
        {
            return Ok(None);
        }
        if parts.is_empty() {
            let schema = if table == REJECTS {
                rejects_schema()
            } else {
                sources::reconciliation_schema()
            };
            parts.push(
                self.store
                    .files
                    .write(DataFrame::empty_with_schema(&schema))?,
            );
        }
        Ok(Some(parts))
    }

    /// Raises the `rejects` alerts for the rejects in `commit` that they have not yet told of.
    pub(super) fn raise_on_rejects(&self, commit: &mut Commit) -> Result<()> {
        for alert in self.engine.alerts_on(Occasion::Rejects, self.job) {
            for source in &self.job.loads {
                let Some(Some(now)) = commit.records.get(&part_key(REJECTS, source)).cloned()
                else {
                    continue;
                };
                let key = format!("told/{}/{source}", alert.name);
                let mut told = self.store.record(&key)?.unwrap_or_default();
                if !self.store.files.are_sound(&told.parts("rows"))? {
                    told = Record::default();
                }
                if told.parts("rows") == now.parts("rows") {
                    continue;
                }
                let new = new_rejects(&self.store.files, &told.parts("rows"), &now.parts("rows"))?;
                if new.height() > 0 {
                    let message = format!(
                        "{} of `{source}` cannot be read; `marketkit rejects` lists them.",
                        words::counted(new.height(), "new row")
                    );
                    let rows = new.select(["file", "line", "reason"])?;
                    let notice = self
                        .job
                        .notice(self.id, message)
                        .with_rows(&rows, new.height());
                    commit
                        .alerts
                        .extend(alert.raise(&notice, self.engine.now()));
                }
                commit.records.insert(key, Some(now));
            }
        }
        Ok(())
    }
}

/// Rejects are told apart by their text, since a corrected file moves its others to new lines.
fn new_rejects(files: &Files, told: &Parts, now: &Parts) -> Result<DataFrame> {
    let (now, told) = (
        frame::collect(files.scan(now)?)?,
        frame::collect(files.scan_within(told, &[&now[..], told].concat())?)?,
    );
    Ok(now.filter(&only_in(&now.select(["raw"])?, &told.select(["raw"])?)?)?)
}

/// Where one source's rows of `rejects` or `reconciliation` are recorded.
fn part_key(table: &str, source: &str) -> String {
    format!("{table}/{source}")
}

/// The project's currency, else the data's. Any second one is an error.
pub(super) fn one_currency<'a>(
    setting: Option<&'a str>,
    states: impl Iterator<Item = &'a SourceState>,
) -> Result<Option<String>> {
    let mut found: Vec<(&str, String)> = states.flat_map(SourceState::currencies).collect();
    found.sort_by_key(|(code, _)| std::cmp::Reverse(code.chars().count()));
    let mut found = setting
        .map(|code| (code, "the setting `currency`".into()))
        .into_iter()
        .chain(found);
    let Some((first, first_place)) = found.next() else {
        return Ok(None);
    };
    match found.find(|(code, _)| !same_currency(first, code)) {
        None => Ok(Some(first.into())),
        Some((other, place)) => Err(Error::failed(format!(
            "there are amounts in {} ({first_place}) and in {} ({place}), and two currencies never add without a rate",
            words::printable(first),
            words::printable(other)
        ))
        .fix("make the project with --set currency=CODE --data rates=FILE, which converts ads, orders and conversions, or convert the amounts first")
        .about(if setting.is_some() { "currency" } else { "sources" })),
    }
}
