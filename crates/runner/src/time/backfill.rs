//! Running a job for past intervals that the user names.

use std::collections::BTreeSet;

use chrono::NaiveDate;
use marketkit_core::calendar::Interval;
use marketkit_core::prelude::*;
use marketkit_exec::Accumulation;
use marketkit_project::{Job, Role};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Record, Severity, Store};

use crate::Engine;
use crate::run::{Request, Timing, rehearse, run_job};

/// The arguments of `marketkit backfill`.
pub struct Backfill {
    /// Unset, the project's only job that writes by interval.
    pub job: Option<String>,
    /// The days to run it for.
    pub days: Vec<NaiveDate>,
    /// How many intervals are computed at once.
    pub parallel: usize,
    /// Raise and send alerts as a run would.
    pub send_alerts: bool,
}

/// How far a backfill has got. It is removed at the end, so that a repeat starts afresh.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    request: String,
    done_until: i64,
}

impl Engine {
    /// Runs a job for past days, and goes on where an earlier try stopped.
    pub fn backfill(&self, backfill: &Backfill) -> Result<()> {
        let job = self.backfill_job(backfill.job.as_deref())?;
        let timezone = self.project.timezone;
        if let Some(day) = backfill.days.iter().find(|&&day| day > self.today()) {
            return Err(Error::usage(format!("{day} has not come yet")).fix("backfill up to today"));
        }
        let mut intervals = self.project.intervals(
            job,
            backfill
                .days
                .iter()
                .map(|&day| Interval::of_day(day, timezone)),
        )?;
        let store = self.write_store()?;
        let key = format!("backfill/{}", job.name);
        let request = fingerprint(serde_json::to_string(&(
            &intervals,
            job.steps.iter().map(|step| &step.logic).collect::<Vec<_>>(),
        ))?);
        let cursor: Cursor = store.value(&key)?;
        if cursor.request == request {
            intervals.retain(|interval| interval.end > cursor.done_until);
            self.say(
                Severity::Info,
                &format!(
                    "resuming an unfinished backfill, with {} to go",
                    words::counted(intervals.len(), "interval")
                ),
            );
        }

        let base = Request {
            send_alerts: backfill.send_alerts,
            ..Request::new("backfill")
        };
        let cursor = |done: Interval| {
            Ok(vec![(
                key.clone(),
                Some(Record::of(&Cursor {
                    request: request.clone(),
                    done_until: done.end,
                })?),
            )])
        };
        let others = job.select(|step| {
            step.accumulation != Accumulation::Intervals
                && (base.send_alerts || step.is_published())
        });
        let outcome = run_job(
            self,
            &store,
            job,
            Request {
                steps: Some(job.with_checks(BTreeSet::new())),
                ..base.clone()
            },
        )
        .and_then(|()| self.fill(&store, job, &intervals, backfill.parallel, &base, cursor))
        .and_then(|()| {
            run_job(
                self,
                &store,
                job,
                Request {
                    steps: Some(others),
                    reports: true,
                    records: vec![(key.clone(), None)],
                    ..base.clone()
                },
            )
        });
        let finished = self.finish(&store, outcome.is_ok(), backfill.send_alerts);
        outcome.and(finished)
    }

    fn backfill_job(&self, name: Option<&str>) -> Result<&Job> {
        let named = name.map(|name| self.project.job(name)).transpose()?;
        let jobs: Vec<&Job> = named.map_or(self.project.jobs.iter().collect(), |job| vec![job]);
        match jobs.into_iter().filter(|job| !job.interval_steps().is_empty()).collect::<Vec<_>>().as_slice() {
            [only] => Ok(only),
            [] => Err(Error::usage("no step writes by interval, so a backfill would only put past results in place of today's")
                .fix("give a step `time_filter()` and `write = \"partitions\"`; to see one past day, use `marketkit run --as-of DATE`")),
            several => Err(Error::usage("several jobs write by interval").fix(format!("name one of {}", words::list(several.iter().map(|job| &job.name))))),
        }
    }

    /// Computes intervals side by side and publishes them one by one, in order, each with its
    /// `cursor`. Only the steps that write by interval are published, so no current table is set
    /// back to the past.
    fn fill(
        &self,
        store: &Store,
        job: &Job,
        intervals: &[Interval],
        parallel: usize,
        base: &Request,
        cursor: impl Fn(Interval) -> Result<Vec<(String, Option<Record>)>>,
    ) -> Result<()> {
        let targets = job.interval_steps();
        // Freshness and drops in row count are about today, and would misjudge a past day.
        let about_today = job.select(|step| {
            matches!(step.role, Role::Check(..))
                && (step.uses.contains("due") || step.uses.contains("previous_rows"))
        });
        let published = &job.with_checks(targets.clone()) - &about_today;
        // A step that reads another's intervals must see the earlier ones.
        let parallel = if job.reads_intervals_of(job) {
            1
        } else {
            parallel.max(1)
        };
        let request = |interval: Interval| Request {
            timing: Timing::Interval(interval),
            is_past: true,
            ..base.clone()
        };
        for batch in intervals.chunks(parallel) {
            let stores: Vec<Store> = batch
                .iter()
                .map(|_| store.companion())
                .collect::<Result<_>>()?;
            let computed: Vec<_> = std::thread::scope(|scope| {
                let steps = Some(job.with_needs(targets.clone()));
                let start = |(&interval, store): (&Interval, Store)| {
                    let request = Request {
                        steps: steps.clone(),
                        ..request(interval)
                    };
                    scope.spawn(move || rehearse(self, &store, job, request))
                };
                let workers: Vec<_> = batch.iter().zip(stores).map(start).collect();
                workers
                    .into_iter()
                    .map(|worker| {
                        worker
                            .join()
                            .unwrap_or_else(|_| Err(Error::failed("a step crashed")))
                    })
                    .collect()
            });
            for (&interval, computed) in batch.iter().zip(computed) {
                let steps = Some(published.clone());
                run_job(
                    self,
                    store,
                    job,
                    Request {
                        steps,
                        computed: Some(computed),
                        records: cursor(interval)?,
                        ..request(interval)
                    },
                )?;
            }
        }
        Ok(())
    }
}
