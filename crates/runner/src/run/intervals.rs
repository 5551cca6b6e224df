//! Keeping the tables that are written by interval equal to what running each interval afresh would
//! give.

use std::collections::BTreeSet;

use marketkit_core::calendar::Interval;
use marketkit_core::prelude::*;
use marketkit_exec::{StepState, View};
use marketkit_project::Job;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Record, Severity, Size};
use serde_json::json;

use super::{Request, Run, Timing};
use crate::time::Coverage;

/// Where a calendar is sampled to tell it from another: the first days of 2020.
const SAMPLE: Interval = Interval {
    start: 1_577_836_800_000_000,
    end: 1_578_009_600_000_000,
};

impl Run<'_> {
    pub(super) fn coverage(&self, job: &Job) -> Result<Coverage> {
        self.record(&Coverage::key(&job.name))?
            .map_or(Ok(Coverage::default()), |record| record.read())
    }

    fn edit_coverage(&mut self, job: &Job, edit: impl FnOnce(&mut Coverage)) -> Result<()> {
        let (key, mut coverage) = (Coverage::key(&job.name), self.coverage(job)?);
        edit(&mut coverage);
        let contents = self.record(&key)?.unwrap_or_default().contents;
        self.keep(
            &key,
            Record {
                contents,
                ..Record::of(&coverage)?
            },
        );
        Ok(())
    }

    /// Marks the intervals that changes to the sources or to the steps have put out of date.
    pub(super) fn invalidate(&mut self, is_damaged: bool) -> Result<()> {
        let (job, key) = (self.job, Coverage::key(&self.job.name));
        let (mut coverage, mut seen) = (
            self.coverage(job)?,
            self.record(&key)?.unwrap_or_default().contents,
        );
        for source in &job.lineage {
            let new = View::whole(self.catalogue().current(source)?.unwrap_or_default());
            let old = View::whole(
                seen.insert(source.clone(), new.parts.clone())
                    .unwrap_or_default(),
            );
            if old != new && !old.parts.is_empty() {
                coverage.invalidate_from(self.earliest_change(source, &old, &new)?);
            }
        }
        // With no schedule to catch up, the days between two runs would be left out.
        if let (Timing::Latest, None, Some(own)) =
            (self.request.timing, &job.schedule, self.context.interval)
        {
            coverage.advance_to(own.start);
        }
        let steps = job
            .with_needs(job.interval_steps())
            .into_iter()
            .map(|index| &job.steps[index]);
        let steps: Vec<_> = steps
            .map(|step| {
                json!([
                    step.name(),
                    step.logic,
                    step.options.when,
                    step.variables_read()
                        .map(|name| job.file.variables.get(name))
                        .collect::<Vec<_>>()
                ])
            })
            .collect();
        let logic =
            fingerprint(json!([steps, self.engine.project.intervals(job, [SAMPLE])?]).to_string());
        let states: Vec<_> = job
            .interval_steps()
            .into_iter()
            .map(|index| self.record(&StepState::key(job.steps[index].name())))
            .collect::<Result<_>>()?;
        let has_lost_rows = job
            .interval_steps()
            .into_iter()
            .zip(states)
            .any(|(index, state)| state.is_none() && job.steps[index].options.temporary);
        if self.request.from_scratch || has_lost_rows || is_damaged || coverage.logic != logic {
            coverage.invalidate_from(i64::MIN);
        }
        coverage.logic = logic;
        self.keep(
            &key,
            Record {
                contents: seen,
                ..Record::of(&coverage)?
            },
        );
        Ok(())
    }

    fn earliest_change(&self, source: &str, old: &View, new: &View) -> Result<i64> {
        let Some(time) = &self.engine.project.file.sources[source].event_time else {
            return Ok(i64::MIN);
        };
        if !self.store.files.are_sound(&old.parts)? {
            return Ok(i64::MIN);
        }
        let max_rows = new.max_changed_rows(&self.store.files, &self.workers.memory)?;
        let Some(delta) = new.delta_from(old, &self.store.files, max_rows)? else {
            return Ok(i64::MIN);
        };
        let earliest = |rows: &DataFrame| {
            Ok::<_, Error>(
                rows.column(time)?
                    .datetime()?
                    .physical()
                    .min()
                    .unwrap_or(i64::MAX),
            )
        };
        Ok(earliest(&delta.added)?.min(earliest(&delta.removed)?))
    }

    /// Computes the stale intervals again, oldest first, as part of this run's commit.
    /// `runs_own` says that the run goes on to compute its own interval.
    pub(super) fn redo_stale(&mut self, runs_own: bool) -> Result<()> {
        let (job, own) = (self.job, self.context.interval);
        let mut stale = self
            .engine
            .project
            .intervals(job, self.coverage(job)?.stale().iter().copied())?;
        stale.retain(|interval| {
            matches!(self.request.timing, Timing::Latest)
                || own.is_none_or(|own| interval.end <= own.start)
        });
        stale.pop_if(|last| runs_own && own.is_some_and(|own| own.start == last.start));
        let Some(first) = stale.first() else {
            return Ok(());
        };
        let (count, day) = (
            words::counted(stale.len(), "earlier interval"),
            calendar::day_of(first.start, self.context.timezone),
        );
        self.log(
            Severity::Info,
            format!("{}: redoing {count} from {day} on", job.name),
        );

        let targets = job.interval_steps();
        for interval in stale {
            let steps = Some(job.with_needs(targets.clone()));
            let request = Request {
                timing: Timing::Interval(interval),
                is_past: true,
                steps,
                variables: self.request.variables.clone(),
                ..Request::default()
            };
            let mut past = Run {
                commit: self.commit.clone(),
                ..Run::new(self.engine, self.store, job, request, None)
            };
            past.attempt().map_err(|error| {
                error.within(format!(
                    "for {}",
                    self.engine.project.format_as_of(interval.end)
                ))
            })?;
            for key in targets
                .iter()
                .map(|&index| StepState::key(job.steps[index].name()))
            {
                self.commit
                    .records
                    .extend(past.commit.records.remove_entry(&key));
            }
            self.mark_written(interval)?;
        }
        let mut staged = BTreeSet::new();
        for step in targets
            .iter()
            .map(|&index| &job.steps[index])
            .filter(|step| staged.insert(&step.tables[0]))
        {
            let task = self.task_without_inputs(step, &job.steps)?;
            if let Some(state) = &task.previous {
                self.write_table(
                    step,
                    &task,
                    &step.tables[0],
                    Size::of(&state.output(&step.tables[0])),
                )?;
            }
        }
        Ok(())
    }

    /// Notes that the job's tables now hold `interval`, which puts the intervals that read it out
    /// of date.
    pub(super) fn mark_written(&mut self, interval: Interval) -> Result<()> {
        let (job, engine) = (self.job, self.engine);
        let whole = engine
            .project
            .intervals(job, [interval])?
            .into_iter()
            .next()
            .unwrap_or(interval);
        let before = self.coverage(job)?;
        if before.holds(whole) && whole == interval {
            return Ok(());
        }
        // A part of an interval is kept only until the whole can be run.
        self.edit_coverage(job, |coverage| {
            if whole == interval {
                coverage.mark_done(whole)
            } else {
                coverage.mark_stale(whole)
            }
        })?;
        for reader in engine
            .project
            .jobs
            .iter()
            .filter(|reader| reader.reads_intervals_of(job))
        {
            let earlier_stale = before
                .stale()
                .first()
                .map(|stale| stale.start)
                .filter(|&start| start < whole.start);
            let from = if reader.name == job.name {
                earlier_stale.unwrap_or(whole.end)
            } else {
                whole.start
            };
            self.edit_coverage(reader, |coverage| coverage.invalidate_from(from))?;
        }
        Ok(())
    }
}
