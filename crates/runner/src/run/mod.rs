//! One run of one job: load, compute, check, then publish everything or nothing.

mod command;
mod execute;
mod failure;
mod intervals;
mod loading;
mod mend;
mod results;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use marketkit_core::calendar::{self, Interval};
use marketkit_core::{Context, Error, Result, TableRef, Tz, Variable, Version, words};
use marketkit_store::{Commit, Parts, Record, RunEnd, RunStatus, Severity, Size, Snapshot, StepLog, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use command::RunOptions;

use crate::alerts::Notice;
use crate::exports::Due;
use crate::project::config::Occasion;
use crate::project::{Job, Variables};
use crate::shards::Workers;
use crate::steps::Produced;
use crate::tables::{Catalogue, Cut};
use crate::{Engine, Progress};

/// The time that a run is for.
#[derive(Clone, Copy, Default)]
pub(crate) enum Timing {
    /// The latest interval of the job's schedule, or else up to the end of the last day on which anything happened.
    #[default]
    Latest,
    Until(i64),
    Interval(Interval),
    Scheduled {
        tick: i64,
        interval: Interval,
    },
}

#[derive(Clone, Default)]
pub(crate) struct Request {
    pub trigger: &'static str,
    pub timing: Timing,
    /// Unset, all of them.
    pub steps: Option<BTreeSet<usize>>,
    pub from_scratch: bool,
    pub variables: Variables,
    pub send_alerts: bool,
    /// Whether the job's part of the report is made anew.
    pub reports: bool,
    /// A past interval: it loads nothing, and leaves variables, models and accounts as they are.
    pub is_past: bool,
    /// Results by step, from [`Engine::rehearse`].
    pub computed: Option<Result<BTreeMap<String, Produced>>>,
    /// Cursors to commit with the tables.
    pub records: Vec<(String, Option<Record>)>,
}

impl Request {
    pub fn new(trigger: &'static str) -> Self {
        Self { trigger, send_alerts: true, ..Self::default() }
    }
}

/// What queries outside a run know of the last one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LastRun {
    pub timezone: Tz,
    pub interval: Option<Interval>,
}

impl LastRun {
    pub const KEY: &str = "last_run";
}

/// The variables that steps have set, and the end of the run in which they last did.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    values: Variables,
    as_of: Option<i64>,
}

/// How a snapshot came to be, for `diff`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    pub step: String,
    pub parameters: Value,
    pub variables: Variables,
    pub inputs: Vec<String>,
    /// For a result that depends on it.
    pub as_of: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_protected: bool,
}

/// What the report says of a source.
pub(crate) struct Loaded {
    pub files: usize,
    /// Where it may differ from the project's.
    pub currency: Option<String>,
}

pub(crate) struct Run<'a> {
    pub engine: &'a Engine,
    pub store: &'a Store,
    pub job: &'a Job,
    request: Request,
    pub id: Option<i64>,
    started: Instant,
    workers: Arc<Workers>,
    pub context: Context,
    /// For each source, what hides its rows after the as-of time.
    cuts: BTreeMap<String, Cut>,
    pub loaded: BTreeMap<String, Loaded>,
    /// What is published if the run succeeds.
    pub commit: Commit,
    /// What is kept if it fails: finished work to resume from, rejects, and the rows that failed checks.
    survivors: Commit,
    logs: Vec<StepLog>,
    produced: BTreeMap<String, Produced>,
    /// The tables whose stored rows are lost or damaged.
    lost: BTreeSet<String>,
    /// For the top of the report.
    pub warnings: Vec<String>,
    /// What fails the run although it is published.
    alarm: Option<Error>,
}

/// Where finished work waits after a failed run.
pub(crate) fn resume_key(job: &Job, key: &str) -> String {
    format!("resume/{}/{key}", job.name)
}

impl Engine {
    pub(crate) fn run_job(&self, store: &Store, job: &Job, request: Request) -> Result<()> {
        let reports = request.reports;
        match self.publish_job(store, job, request) {
            Ok(None) if !reports => Ok(()),
            Ok(due) => self
                .export(store, due.map(|due| (job, due)).as_slice(), &BTreeSet::new(), true)
                .or_else(|error| crate::report::write(self, store).and(Err(error))),
            Err(error) => self.first_failure(
                [Err(error), self.export(store, &[], &BTreeSet::new(), true)]
                    .into_iter()
                    .filter_map(Result::err)
                    .collect(),
            ),
        }
    }

    /// All but the exports, which are then due unless the run was for a part of the job.
    fn publish_job(&self, store: &Store, job: &Job, request: Request) -> Result<Option<Due>> {
        let id = store.start_run(&job.name, request.trigger, self.now())?;
        let mut run = Run::new(self, store, job, request, Some(id));
        run.attempt().and_then(|()| run.publish()).map_err(|error| run.fail(error))?;
        let is_of_past_day = matches!(run.request.timing, Timing::Until(_)) && !run.cuts.is_empty();
        let Some(alarm) = run.alarm.clone() else {
            return Ok(run.request.reports.then_some(Due {
                run: run.id,
                sends: !is_of_past_day,
                rewrites: run.request.from_scratch,
            }));
        };
        run.request.reports.then(|| crate::report::write(self, store)).transpose().and(Err(alarm))
    }

    /// Computes the request's steps without logging or publishing anything.
    pub(crate) fn rehearse(&self, store: &Store, job: &Job, request: Request) -> Result<BTreeMap<String, Produced>> {
        let mut run = Run::new(self, store, job, request, None);
        run.attempt().map(|()| run.produced)
    }
}

impl<'a> Run<'a> {
    fn new(engine: &'a Engine, store: &'a Store, job: &'a Job, request: Request, id: Option<i64>) -> Self {
        let (commit, survivors, loaded) = Default::default();
        let (cuts, logs, produced, warnings) = Default::default();
        Self {
            engine,
            store,
            job,
            request,
            id,
            started: Instant::now(),
            workers: Arc::new(Workers::new(Arc::clone(&engine.project.memory), engine.spark.clone())),
            context: engine.context(),
            cuts,
            loaded,
            commit,
            survivors,
            logs,
            produced,
            lost: BTreeSet::new(),
            warnings,
            alarm: None,
        }
    }

    fn attempt(&mut self) -> Result<()> {
        self.context.variables = self.job.variables.clone();
        if !self.request.from_scratch {
            let kept = self.kept()?.values;
            self.context.variables.extend(
                kept.into_iter().filter(|(name, _)| self.job.all_steps().any(|step| step.options.sets.contains(name))),
            );
        }
        let due = match self.request.timing {
            Timing::Latest => self.engine.now(),
            Timing::Until(end) | Timing::Interval(Interval { end, .. }) | Timing::Scheduled { tick: end, .. } => end,
        };
        self.context.variables.extend(self.request.variables.clone());
        self.context.variables.insert("due".into(), Variable::Text(calendar::format_time(due, self.context.timezone)));
        self.context.variables.insert("run_id".into(), Variable::Number(self.id.unwrap_or(0).to_string()));

        self.load()?;
        let has_lost_intervals = !self.request.is_past && self.reset_damaged_steps()?;
        self.request.computed.iter().try_for_each(|computed| computed.as_ref().map(drop).map_err(Clone::clone))?;
        let chosen = self.request.steps.clone().unwrap_or_else(|| self.job.select(|_| true));
        let interval_steps = self.job.interval_steps();
        let writes_interval = !chosen.is_disjoint(&interval_steps);
        if !interval_steps.is_empty() && !self.request.is_past {
            self.invalidate(has_lost_intervals)?;
            if writes_interval || self.request.reports {
                self.redo_stale(writes_interval)?;
            }
        }
        self.execute(&self.job.steps, &chosen)?;
        self.context.interval.filter(|_| writes_interval).map_or(Ok(()), |interval| self.mark_written(interval))
    }

    fn publish(&mut self) -> Result<()> {
        if self.request.steps.is_none() {
            // A table that nothing writes any more would go on looking current.
            let known = self.engine.project.tables();
            self.commit.dropped_tables =
                self.store.table_names()?.into_iter().filter(|table| !known.contains(table)).collect();
        }
        if !self.request.is_past {
            self.keep(
                LastRun::KEY,
                Record::of(&LastRun { timezone: self.context.timezone, interval: self.context.interval })?,
            );
        }
        if self.request.reports {
            crate::report::update(self)?;
        }
        let tables: BTreeSet<&String> = self.commit.snapshots.iter().map(|snapshot| &snapshot.table).collect();
        let outcome = if tables.is_empty() {
            "nothing new".into()
        } else {
            format!("published {}", words::counted(tables.len(), "table"))
        };
        let as_of = self
            .context
            .interval
            .map_or(String::new(), |interval| format!(" as of {}", self.engine.spell_as_of(interval.end)));
        let message = format!(
            "{}{as_of}: {outcome} in {:.2} s (run {})",
            self.job.name,
            self.started.elapsed().as_secs_f64(),
            self.id.unwrap_or(0)
        );

        let mut commit = self.commit.clone();
        self.stamp_people(&mut commit)?;
        commit.records.extend(self.store.record_keys(&self.resume_key(""))?.into_iter().map(|key| (key, None)));
        commit.records.extend(self.request.records.clone());
        if self.request.send_alerts {
            self.raise_on_rejects(&mut commit)?;
        }
        let (occasion, status, told) = match &self.alarm {
            Some(alarm) => (Occasion::Failure, RunStatus::Failed, alarm.to_string()),
            None => (Occasion::Success, RunStatus::Succeeded, message.clone()),
        };
        if self.request.send_alerts && (self.request.reports || self.alarm.is_some()) {
            self.engine.raise_all(&mut commit, occasion, &Notice::new(self.job, self.id, told));
        }
        self.engine.log_quietly(&mut commit, Some(self.job), self.id, Severity::Info, message.clone());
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
        let tracing = self.engine.trace_stored(&self.catalogue(), |source| self.job.lineage.contains(source))?;
        let stamp = |snapshot: &mut Snapshot| tracing.table(&snapshot.table).map_or(Ok(()), |own| own.stamp(snapshot));
        commit.snapshots.iter_mut().try_for_each(stamp)
    }

    fn end(&self, status: RunStatus, message: Option<String>) -> Option<RunEnd> {
        let seconds = self.started.elapsed().as_secs_f64();
        self.id.map(|run| RunEnd {
            run,
            status,
            seconds,
            interval: self.context.interval,
            message,
            steps: self.logs.clone(),
        })
    }

    pub fn catalogue(&self) -> Catalogue<'_> {
        Catalogue { store: self.store, staged: &self.commit.snapshots, timezone: self.context.timezone }
    }

    /// A record as it will be once this run is published.
    pub fn record(&self, key: &str) -> Result<Option<Record>> {
        self.commit.records.get(key).cloned().map_or_else(|| self.store.record(key), Ok)
    }

    pub fn keep(&mut self, key: &str, record: Record) {
        self.commit.records.insert(key.into(), Some(record));
    }

    fn kept(&self) -> Result<Kept> {
        self.record(&self.variables_key())?.map_or(Ok(Kept::default()), |record| record.read())
    }

    /// Whether the run hides rows that the kept variables have already seen. Setting them back would
    /// make the next run take those rows for new.
    fn is_behind(&self) -> Result<bool> {
        let hides_seen_rows =
            !self.cuts.is_empty() && self.context.interval.map(|interval| interval.end) < self.kept()?.as_of;
        Ok(self.request.is_past || (hides_seen_rows && !self.request.from_scratch))
    }

    pub fn refuse_old_secrets(&self, table: &TableRef) -> Result<()> {
        let (project, staged) =
            (&self.engine.project, self.commit.snapshots.iter().rfind(|own| own.table == table.name));
        match (&table.version, staged) {
            _ if project.protected.is_empty() => Ok(()),
            (Version::Current, Some(staged)) => project.refuse_old_secrets([staged]),
            (Version::Current, None) => project.refuse_old_secrets(&self.store.current(&table.name)?),
            _ => project.refuse_old_secrets(&self.store.history(&table.name)?),
        }
    }

    pub fn is_of_the_past(&self) -> bool {
        self.request.is_past
    }

    fn variables_key(&self) -> String {
        format!("variables/{}", self.job.name)
    }

    fn resume_key(&self, key: &str) -> String {
        resume_key(self.job, key)
    }

    fn snapshot(&self, after: &[Snapshot], table: &str, parts: Parts, operation: &str) -> Result<Snapshot> {
        Ok(Snapshot {
            run: self.id,
            operation: operation.into(),
            ..self.store.next_snapshot(after, table, parts, self.engine.now())?
        })
    }

    fn stage_table(
        &mut self,
        table: &str,
        parts: Parts,
        written: Size,
        operation: &str,
        origin: &Origin,
    ) -> Result<()> {
        let snapshot = self.snapshot(&self.commit.snapshots, table, parts, operation)?;
        self.commit.snapshots.push(Snapshot { written, origin: serde_json::to_value(origin)?, ..snapshot });
        Ok(())
    }

    fn log(&mut self, severity: Severity, message: String) {
        if severity == Severity::Warning {
            self.warnings.push(message.clone());
        }
        if self.id.is_some() {
            self.engine.log(&mut self.commit, Some(self.job), self.id, severity, message);
        }
    }

    fn log_step(&mut self, log: StepLog) {
        self.engine.observer.observe(Progress::Idle { on: &log.step });
        if !self.request.is_past && self.engine.project.file.log_level <= Severity::Info {
            self.engine.observer.observe(Progress::Step(&log));
        }
        self.engine.log_quietly(
            &mut self.commit,
            Some(self.job),
            self.id,
            Severity::Debug,
            format!("{}: {}", log.step, log.status),
        );
        self.logs.push(log);
    }
}
