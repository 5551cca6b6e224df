//! A project, once its files are read.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use marketkit_core::calendar::Interval;
use marketkit_core::consent::ConsentRules;
use marketkit_core::{Context, Error, Result, StageKind, TableRef, Tz, calendar, words};
use marketkit_exec::Memory;
use marketkit_ingest::Layouts;
use marketkit_sources::is_simulated;
use parking_lot::Mutex;

use crate::config::ProjectFile;
use crate::document::{Document, Place};
use crate::job::Job;
use crate::names::{RECONCILIATION, REJECTS};
use crate::order;
use crate::schedule::{MAX_INTERVALS, Schedule};
use crate::step::Step;
use crate::tracing::Tracing;

/// Sources and jobs, from a folder's files or a [`ProjectBuilder`](crate::ProjectBuilder). The
/// runner's `Engine` runs them.
pub struct Project {
    /// Its folder.
    pub root: PathBuf,
    /// The zone of its days.
    pub timezone: Tz,
    pub file: ProjectFile,
    pub document: Arc<Document>,
    /// Each after those that it follows.
    pub jobs: Vec<Job>,
    /// The tables that come from protected sources without passing a private step.
    pub protected: BTreeSet<String>,
    pub layouts: Layouts,
    pub stages: &'static [StageKind],
    pub memory: Arc<Memory>,
    /// It changes only with the sources' columns, and every run of a backfill asks for it.
    pub(crate) last_tracing: Mutex<Option<Arc<Tracing>>>,
}

/// Two steps with equal outlines compute the same from the same tables.
#[derive(Debug, PartialEq)]
pub struct StepOutline<'a> {
    /// The step's.
    pub name: &'a str,
    /// What it writes, its own table first.
    pub tables: &'a [String],
    /// The tables that it reads.
    pub reads: Vec<&'a str>,
    logic: &'a str,
}

impl Project {
    /// Each after those that it follows.
    pub fn job_names(&self) -> impl Iterator<Item = &str> {
        self.jobs.iter().map(|job| job.name.as_str())
    }

    /// By the names of their tables.
    pub fn sources(&self) -> &std::collections::BTreeMap<String, marketkit_ingest::SourceSpec> {
        &self.file.sources
    }

    /// Those of `sources` that have simulated files.
    pub fn simulated<'a>(&self, sources: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let is_simulated = |name: &&String| {
            self.sources()
                .get(*name)
                .is_some_and(|spec| is_simulated(&self.root, spec))
        };
        sources.into_iter().filter(is_simulated).cloned().collect()
    }

    /// Every step, each after those of its job that it waits for.
    pub fn steps(&self) -> Vec<StepOutline<'_>> {
        let lists = self.jobs.iter().flat_map(|job| [&job.steps, &job.handlers]);
        let steps = lists.flat_map(|steps| {
            order::of_steps(steps)
                .into_iter()
                .map(move |index| &steps[index])
        });
        steps
            .map(|step| StepOutline {
                name: step.name(),
                tables: &step.tables,
                reads: step.tables_read().collect(),
                logic: &step.logic,
            })
            .collect()
    }

    /// The steps of the jobs that can use any other job's columns. A job that read their tables
    /// could not be one of those others.
    pub fn steps_of_last_jobs(&self) -> impl Iterator<Item = &str> {
        let looks_up = |job: &&Job| job.all_steps().any(|step| step.properties.lookup.is_some());
        let jobs = self.jobs.iter().filter(looks_up);
        jobs.flat_map(Job::all_steps).map(Step::name)
    }

    /// Whether `table` comes from a protected source without passing a private step.
    pub fn is_protected(&self, table: &str) -> bool {
        self.protected.contains(table)
    }

    /// In file order.
    pub fn alert_names(&self) -> impl Iterator<Item = &str> {
        self.file.alert.iter().map(|alert| alert.name.as_str())
    }

    pub fn job(&self, name: &str) -> Result<&Job> {
        let missing = || {
            Error::usage(format!("there is no job `{name}`"))
                .fix(words::suggest(name, self.job_names()))
        };
        self.jobs
            .iter()
            .find(|job| job.name == name)
            .ok_or_else(missing)
    }

    /// The tables that sources and steps write.
    pub fn tables(&self) -> Vec<String> {
        let of_steps = self
            .jobs
            .iter()
            .flat_map(Job::all_steps)
            .filter(|step| step.is_published())
            .flat_map(|step| &step.tables);
        let mut tables: Vec<String> = self
            .file
            .sources
            .keys()
            .chain(of_steps)
            .cloned()
            .chain([REJECTS, RECONCILIATION].map(str::to_owned))
            .collect();
        tables.sort();
        tables.dedup();
        tables
    }

    /// In file order.
    pub fn writers(&self, table: &str) -> impl Iterator<Item = &Step> {
        self.jobs
            .iter()
            .flat_map(Job::all_steps)
            .filter(move |step| step.tables.iter().any(|own| own == table))
    }

    /// Calls `work` with the job's schedule, or the one that it follows, or else with plain days.
    pub fn with_calendar<T>(
        &self,
        job: &Job,
        work: impl FnOnce(&Schedule) -> Result<T>,
    ) -> Result<T> {
        work(
            self.schedule_of(job)
                .unwrap_or(&Schedule::daily(self.timezone)),
        )
    }

    /// The job's schedule, or that of a job which it follows.
    pub fn schedule_of<'a>(&'a self, job: &'a Job) -> Option<&'a Schedule> {
        let of_leader = || {
            job.after
                .iter()
                .find_map(|leader| self.schedule_of(self.job(leader).ok()?))
        };
        job.schedule.as_ref().or_else(of_leader)
    }

    /// The job's own intervals that overlap `ranges`.
    pub fn intervals(
        &self,
        job: &Job,
        ranges: impl IntoIterator<Item = Interval>,
    ) -> Result<Vec<Interval>> {
        let mut intervals: Vec<Interval> = Vec::new();
        for range in ranges {
            let after = intervals.last().map_or(i64::MIN, |last| last.end);
            intervals.extend(
                self.with_calendar(job, |calendar| calendar.intervals_in(range))?
                    .into_iter()
                    .filter(|interval| interval.start >= after),
            );
            if intervals.len() > MAX_INTERVALS {
                return Err(Error::usage(format!(
                    "that makes more than {} runs, the limit",
                    words::thousands(MAX_INTERVALS)
                ))
                .fix("backfill fewer days"));
            }
        }
        Ok(intervals)
    }

    /// The day that ends at `end`, or the time if no day does.
    pub fn format_as_of(&self, end: i64) -> String {
        let (timezone, day) = (self.timezone, calendar::day_of(end - 1, self.timezone));
        if calendar::end_of_day(day, timezone) == end {
            day.to_string()
        } else {
            calendar::format_time(end, timezone)
        }
    }

    /// What every stage knows, whichever run it is in.
    pub fn context(&self) -> Context {
        let sources = self.file.sources.values();
        let time_columns = sources
            .filter_map(|source| source.event_time.clone())
            .collect();
        Context {
            time_columns,
            currency: self.file.currency.clone(),
            ..Context::new(self.timezone)
        }
    }

    /// Those of all its `consent` steps together.
    pub fn consent_rules(&self) -> ConsentRules {
        let mut all = ConsentRules::default();
        for own in self
            .consent_steps()
            .filter_map(|step| step.properties.consent.clone())
        {
            let name = |table: String| TableRef::parse(&table).name;
            all.records.extend(own.records.into_iter().map(name));
            all.lists.extend(own.lists.into_iter().map(name));
            all.consent_columns.extend(own.consent_columns);
            all.opt_out_columns.extend(own.opt_out_columns);
            all.ignore.extend(own.ignore);
            all.is_assumed |= own.is_assumed;
            all.country = all.country.or(own.country);
        }
        all
    }

    pub fn consent_steps(&self) -> impl Iterator<Item = &Step> {
        self.jobs
            .iter()
            .flat_map(Job::all_steps)
            .filter(|step| step.properties.consent.is_some())
    }

    pub fn source_place(&self, source: &str) -> Place {
        Place::new(&self.document, "sources", source)
    }
}
