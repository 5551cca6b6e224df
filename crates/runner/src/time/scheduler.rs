//! Doing what is due, and jobs that are suspended or quarantined.

use std::collections::BTreeSet;

use marketkit_core::prelude::*;
use marketkit_delivery::alerts::Occasion;
use marketkit_project::Job;
use marketkit_store::{Commit, Record, Severity, Store};

use crate::Engine;
use crate::run::{Request, Timing, run_job};

const FAILURES_TO_QUARANTINE: u32 = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Standing {
    /// Every tick up to this instant has been run.
    done: Option<i64>,
    /// How many jobs of the chain have succeeded for the next tick.
    jobs_done: usize,
    failures: u32,
    suspended: bool,
    /// The delay alerts that have been raised since a run last succeeded.
    delays: BTreeSet<String>,
}

impl Standing {
    fn key(job: &Job) -> String {
        format!("schedule/{}", job.name)
    }

    fn record(&self, job: &Job) -> Result<(String, Option<Record>)> {
        Ok((Self::key(job), Some(Record::of(self)?)))
    }

    fn state(&self) -> &'static str {
        match self {
            _ if self.failures >= FAILURES_TO_QUARANTINE => "quarantined",
            Self {
                suspended: true, ..
            } => "suspended",
            _ => "active",
        }
    }
}

impl Engine {
    /// Runs each job for every interval that is due, oldest first, with the jobs that follow it.
    /// A job that fails waits for the next call; the others go on.
    pub fn run_due(&self) -> Result<()> {
        self.require_schedule()?;
        let store = self.write_store()?;
        let (mut failures, mut has_run) = (Vec::new(), false);
        let mut held: BTreeSet<&String> = BTreeSet::new();
        for job in &self.project.jobs {
            let is_held = job.after.iter().any(|leader| held.contains(leader));
            held.extend(is_held.then_some(&job.name));
            let Some(schedule) = &job.schedule else {
                continue;
            };
            let due = schedule.due(
                store.value::<Standing>(&Standing::key(job))?.done,
                self.now(),
            );
            let due = due.map_err(|error| job.document.locate(&[], error.about("schedule")))?;
            let Some(&oldest) = due.first() else { continue };
            let standing = self.note_delay(&store, job, oldest)?;
            let hold = if is_held {
                "waiting for a job that it follows"
            } else {
                standing.state()
            };
            let outcome = match hold {
                "active" => due
                    .iter()
                    .try_for_each(|&tick| self.run_tick(&store, job, tick))
                    .map(|()| true),
                "quarantined" => Err(Error::failed(format!(
                    "the job `{}` is quarantined",
                    job.name
                ))
                .fix(format!("mend it, then `marketkit resume {}`", job.name))),
                _ => Ok(false).inspect(|_| {
                    self.say(
                        Severity::Info,
                        &format!(
                            "{} is {hold}, with {} due",
                            job.name,
                            words::counted(due.len(), "run")
                        ),
                    )
                }),
            };
            has_run |= hold == "active";
            if !matches!(outcome, Ok(true)) {
                held.insert(&job.name);
            }
            failures.extend(outcome.err());
        }
        let finished = self.finish(&store, has_run, true);
        self.first_failure(failures).and(finished)
    }

    /// The next time at which any job comes due.
    pub fn next_due(&self) -> Result<Option<i64>> {
        self.require_schedule()?;
        let next: Vec<Option<i64>> = self
            .project
            .jobs
            .iter()
            .map(|job| self.next_tick(job))
            .collect::<Result<_>>()?;
        Ok(next.into_iter().flatten().min())
    }

    /// A row for each scheduled job.
    pub fn schedules(&self) -> Result<DataFrame> {
        let (store, timezone) = (self.read_store()?, self.project.timezone);
        let jobs: Vec<&Job> = self
            .project
            .jobs
            .iter()
            .filter(|job| job.schedule.is_some())
            .collect();
        let standings: Vec<Standing> = jobs
            .iter()
            .map(|job| store.value(&Standing::key(job)))
            .collect::<Result<_>>()?;
        let due = |(job, standing): (&&Job, &Standing)| {
            job.schedule
                .as_ref()
                .map(|schedule| Ok(schedule.due(standing.done, self.now())?.len() as i64))
                .transpose()
        };
        Ok(DataFrame::new_infer_height(vec![
            Column::new(
                "job".into(),
                jobs.iter().map(|job| job.name.as_str()).collect::<Vec<_>>(),
            ),
            Column::new(
                "state".into(),
                standings.iter().map(Standing::state).collect::<Vec<_>>(),
            ),
            calendar::timestamps(
                "last_done",
                standings.iter().map(|standing| standing.done).collect(),
                timezone,
            ),
            Column::new(
                "runs_due".into(),
                jobs.iter()
                    .zip(&standings)
                    .map(due)
                    .collect::<Result<Vec<_>>>()?,
            ),
            calendar::timestamps(
                "next",
                jobs.iter()
                    .map(|job| self.next_tick(job))
                    .collect::<Result<_>>()?,
                timezone,
            ),
            Column::new(
                "failures_in_a_row".into(),
                standings
                    .iter()
                    .map(|standing| standing.failures)
                    .collect::<Vec<_>>(),
            ),
        ])?)
    }

    /// Takes a job off its schedule, or puts it back and out of quarantine. What it missed is
    /// caught up.
    pub fn set_suspended(&self, name: &str, suspended: bool) -> Result<()> {
        let job = self.project.job(name)?;
        if job.schedule.is_none() {
            return Err(Error::usage(format!("the job `{name}` has no schedule"))
                .fix("name the scheduled job that it follows"));
        }
        let store = self.write_store()?;
        let standing = Standing {
            suspended,
            failures: 0,
            ..store.value(&Standing::key(job))?
        };
        let mut commit = Commit {
            records: [standing.record(job)?].into(),
            ..Commit::default()
        };
        self.log(
            &mut commit,
            Some(job),
            None,
            Severity::Info,
            format!("{name} is {}", standing.state()),
        );
        store.commit(&commit)
    }

    fn require_schedule(&self) -> Result<()> {
        let none = || {
            Error::usage("no job has a schedule").fix(
                "add one at the top of a job file, such as `schedule = { cron = \"30 2 * * *\" }`",
            )
        };
        self.project
            .jobs
            .iter()
            .any(|job| job.schedule.is_some())
            .then_some(())
            .ok_or_else(none)
    }

    fn next_tick(&self, job: &Job) -> Result<Option<i64>> {
        let Some(schedule) = &job.schedule else {
            return Ok(None);
        };
        let next = schedule.tick_after(
            schedule
                .start
                .map_or(self.now(), |start| self.now().max(start - 1)),
        )?;
        Ok(Some(next).filter(|&next| schedule.end.is_none_or(|end| next < end)))
    }

    /// Runs `leader`, then the jobs without a schedule of their own that follow it. The tick is
    /// done with the last.
    fn run_tick(&self, store: &Store, leader: &Job, tick: i64) -> Result<()> {
        let mut chain = vec![leader];
        for job in self
            .project
            .jobs
            .iter()
            .filter(|job| job.schedule.is_none())
        {
            if chain
                .iter()
                .any(|earlier| job.after.contains(&earlier.name))
            {
                chain.push(job);
            }
        }
        let before: Standing = store.value(&Standing::key(leader))?;
        let done = Standing {
            done: Some(tick),
            ..Standing::default()
        };
        let timing = Timing::Scheduled {
            tick,
            interval: self
                .project
                .with_calendar(leader, |schedule| schedule.interval_of(tick))?,
        };
        let outcome = chain
            .iter()
            .enumerate()
            .skip(before.jobs_done.min(chain.len() - 1))
            .try_for_each(|(index, job)| {
                let under_way = Standing {
                    jobs_done: index + 1,
                    done: Some(tick - 1),
                    ..before.clone()
                };
                let records = vec![
                    if index + 1 == chain.len() {
                        &done
                    } else {
                        &under_way
                    }
                    .record(leader)?,
                ];
                let is_never_due = |other: &Job| self.project.schedule_of(other).is_none();
                self.run_needs(store, job, "schedule", timing, is_never_due)?;
                run_job(
                    self,
                    store,
                    job,
                    Request {
                        timing,
                        records,
                        reports: true,
                        ..Request::new("schedule")
                    },
                )
            });
        if let Err(error) = &outcome {
            let stored: Standing = store.value(&Standing::key(leader))?;
            // A first run that fails is remembered too, or the next call would start from a later
            // tick.
            let standing = Standing {
                failures: before.failures + 1,
                done: stored.done.or(Some(tick - 1)),
                ..stored
            };
            let mut commit = Commit {
                records: [standing.record(leader)?].into(),
                ..Commit::default()
            };
            if standing.failures == FAILURES_TO_QUARANTINE {
                let message = format!(
                    "{0} is quarantined after {FAILURES_TO_QUARANTINE} failures in a row; `marketkit resume {0}` puts it back",
                    leader.name
                );
                // The error may be that of a follower which reads protected data.
                let told = if self.project.protected.is_empty() {
                    format!("{message}\n\n{error}")
                } else {
                    message.clone()
                };
                self.raise_all(&mut commit, Occasion::Quarantine, leader, None, told);
                self.log(&mut commit, Some(leader), None, Severity::Error, message);
            }
            store.commit(&commit)?;
        }
        outcome
    }

    /// Raises each delay alert once for a job whose `oldest` undone run is later than it allows.
    fn note_delay(&self, store: &Store, job: &Job, oldest: i64) -> Result<Standing> {
        let mut standing: Standing = store.value(&Standing::key(job))?;
        let mut commit = Commit::default();
        for alert in self
            .alerts_on(Occasion::Delay, job)
            .filter(|_| !standing.suspended)
        {
            if alert
                .after
                .is_some_and(|after| self.now() - oldest > after.micros())
                && standing.delays.insert(alert.name.clone())
            {
                let message = format!(
                    "the run of {} that was due at {} is not done",
                    job.name,
                    calendar::format_time(oldest, self.project.timezone)
                );
                commit
                    .alerts
                    .extend(alert.raise(&job.notice(None, message), self.now()));
            }
        }
        if !commit.alerts.is_empty() {
            commit.records.extend([standing.record(job)?]);
            store.commit(&commit)?;
        }
        Ok(standing)
    }
}
