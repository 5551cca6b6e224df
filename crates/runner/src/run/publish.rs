//! The course of a run: load, compute, check, then publish everything or nothing.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::calendar::{self, Interval};
use marketkit_core::{Result, Variable, words};
use marketkit_delivery::alerts::Occasion;
use marketkit_delivery::exports::Servers;
use marketkit_exec::Produced;
use marketkit_project::{Job, LastRun};
use marketkit_store::{Commit, Record, RunStatus, Severity, Snapshot, Store};

use super::{Request, Run, Timing};
use crate::exports::{Due, export};
use crate::{Engine, report};

/// Publishes a job, and then exports its tables.
pub(crate) fn run_job(engine: &Engine, store: &Store, job: &Job, request: Request) -> Result<()> {
    let reports = request.reports;
    let export = |due: &[(&Job, Due)]| export(engine, store, due, &BTreeSet::new(), Servers::Try);
    match publish_job(engine, store, job, request) {
        Ok(None) if !reports => Ok(()),
        Ok(due) => export(due.map(|due| (job, due)).as_slice())
            .or_else(|error| report::write(engine, store).and(Err(error))),
        Err(error) => engine.first_failure([error].into_iter().chain(export(&[]).err()).collect()),
    }
}

/// All but the exports, which are then due unless the run was for a part of the job.
pub(super) fn publish_job(
    engine: &Engine,
    store: &Store,
    job: &Job,
    request: Request,
) -> Result<Option<Due>> {
    let id = store.start_run(&job.name, request.trigger, engine.now())?;
    let mut run = Run::new(engine, store, job, request, Some(id));
    run.attempt()
        .and_then(|()| run.publish())
        .map_err(|error| run.fail(error))?;
    let is_of_past_day = matches!(run.request.timing, Timing::Until(_)) && !run.cuts.is_empty();
    let Some(alarm) = run.alarm.clone() else {
        return Ok(run.request.reports.then_some(Due {
            run: run.id,
            sends: !is_of_past_day,
            rewrites: run.request.from_scratch,
        }));
    };
    run.request
        .reports
        .then(|| report::write(engine, store))
        .transpose()
        .and(Err(alarm))
}

/// Computes the request's steps without logging or publishing anything.
pub(crate) fn rehearse(
    engine: &Engine,
    store: &Store,
    job: &Job,
    request: Request,
) -> Result<BTreeMap<String, Produced>> {
    let mut run = Run::new(engine, store, job, request, None);
    run.attempt().map(|()| run.produced)
}

impl Run<'_> {
    pub(super) fn attempt(&mut self) -> Result<()> {
        self.context.variables = self.job.variables.clone();
        if !self.request.from_scratch {
            let kept = self.kept()?.values;
            self.context
                .variables
                .extend(kept.into_iter().filter(|(name, _)| {
                    self.job
                        .all_steps()
                        .any(|step| step.options.sets.contains(name))
                }));
        }
        let due = match self.request.timing {
            Timing::Latest => self.engine.now(),
            Timing::Until(end)
            | Timing::Interval(Interval { end, .. })
            | Timing::Scheduled { tick: end, .. } => end,
        };
        self.context
            .variables
            .extend(self.request.variables.clone());
        self.context.variables.insert(
            "due".into(),
            Variable::Text(calendar::format_time(due, self.context.timezone)),
        );
        self.context.variables.insert(
            "run_id".into(),
            Variable::Number(self.id.unwrap_or(0).to_string()),
        );

        self.load()?;
        let has_lost_intervals = !self.request.is_past && self.reset_damaged_steps()?;
        self.request
            .computed
            .iter()
            .try_for_each(|computed| computed.as_ref().map(drop).map_err(Clone::clone))?;
        let chosen = self
            .request
            .steps
            .clone()
            .unwrap_or_else(|| self.job.select(|_| true));
        let interval_steps = self.job.interval_steps();
        let writes_interval = !chosen.is_disjoint(&interval_steps);
        if !interval_steps.is_empty() && !self.request.is_past {
            self.invalidate(has_lost_intervals)?;
            if writes_interval || self.request.reports {
                self.redo_stale(writes_interval)?;
            }
        }
        self.execute(&self.job.steps, &chosen)?;
        self.context
            .interval
            .filter(|_| writes_interval)
            .map_or(Ok(()), |interval| self.mark_written(interval))
    }

    fn publish(&mut self) -> Result<()> {
        if self.request.steps.is_none() {
            // A table that nothing writes any more would go on looking current.
            let known = self.engine.project.tables();
            self.commit.dropped_tables = self
                .store
                .table_names()?
                .into_iter()
                .filter(|table| !known.contains(table))
                .collect();
        }
        if !self.request.is_past {
            self.keep(
                LastRun::KEY,
                Record::of(&LastRun {
                    timezone: self.context.timezone,
                    interval: self.context.interval,
                })?,
            );
        }
        if self.request.reports {
            report::update(self, self.request.send_alerts)?;
        }
        let tables: BTreeSet<&String> = self
            .commit
            .snapshots
            .iter()
            .map(|snapshot| &snapshot.table)
            .collect();
        let outcome = if tables.is_empty() {
            "nothing new".into()
        } else {
            format!("published {}", words::counted(tables.len(), "table"))
        };
        let as_of = self.context.interval.map_or(String::new(), |interval| {
            format!(" as of {}", self.engine.project.format_as_of(interval.end))
        });
        let message = format!(
            "{}{as_of}: {outcome} in {:.2} s (run {})",
            self.job.name,
            self.started.elapsed().as_secs_f64(),
            self.id.unwrap_or(0)
        );

        let mut commit = self.commit.clone();
        self.stamp_people(&mut commit)?;
        commit.records.extend(
            self.store
                .record_keys(&self.resume_key(""))?
                .into_iter()
                .map(|key| (key, None)),
        );
        commit.records.extend(self.request.records.clone());
        if self.request.send_alerts {
            self.raise_on_rejects(&mut commit)?;
        }
        let (occasion, status, told) = match &self.alarm {
            Some(alarm) => (Occasion::Failure, RunStatus::Failed, alarm.to_string()),
            None => (Occasion::Success, RunStatus::Succeeded, message.clone()),
        };
        if self.request.send_alerts && (self.request.reports || self.alarm.is_some()) {
            self.engine
                .raise_all(&mut commit, occasion, self.job, self.id, told);
        }
        self.engine.log_quietly(
            &mut commit,
            Some(self.job),
            self.id,
            Severity::Info,
            message.clone(),
        );
        self.store.commit(&Commit {
            run_end: self.end(status, self.alarm.as_ref().map(|alarm| alarm.cause.clone())),
            ..commit
        })?;
        self.engine.say(Severity::Info, &message);
        Ok(())
    }

    /// Notes on each new snapshot whom its rows are about.
    fn stamp_people(&self, commit: &mut Commit) -> Result<()> {
        if commit.snapshots.is_empty() {
            return Ok(());
        }
        let tracing = self.trace()?;
        let stamp = |snapshot: &mut Snapshot| {
            tracing
                .table(&snapshot.table)
                .map_or(Ok(()), |own| own.stamp(snapshot))
        };
        commit.snapshots.iter_mut().try_for_each(stamp)
    }
}
