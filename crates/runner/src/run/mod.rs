//! One run of one job: what it is asked for, and what it has staged so far.

mod command;
mod execute;
mod failure;
mod intervals;
mod loading;
mod mend;
mod needs;
mod publish;
mod results;
mod retry;
mod single_source;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use marketkit_core::calendar::Interval;
use marketkit_core::{Context, Error, Result, TableRef, Version};
use marketkit_store::{
    Commit, Cut, Parts, Record, RunEnd, RunStatus, Severity, Size, Snapshot, StepLog, Store,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use command::RunOptions;
pub(crate) use publish::{rehearse, run_job};

use crate::{Engine, Progress};
use marketkit_exec::{Catalogue, Produced, Variables, Workers};
use marketkit_project::{Job, Tracing};

/// The time that a run is for.
#[derive(Clone, Copy, Default)]
pub(crate) enum Timing {
    /// The latest interval of the job's schedule, or else up to the end of the last day on which
    /// anything happened.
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
    /// Results by step, from [`rehearse`].
    pub computed: Option<Result<BTreeMap<String, Produced>>>,
    /// Cursors to commit with the tables.
    pub records: Vec<(String, Option<Record>)>,
}

impl Request {
    pub fn new(trigger: &'static str) -> Self {
        Self {
            trigger,
            send_alerts: true,
            ..Self::default()
        }
    }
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
    pub last_event: Option<i64>,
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
    /// What is kept if it fails: finished work to resume from, rejects, and the rows that failed
    /// checks.
    survivors: Commit,
    logs: Vec<StepLog>,
    produced: BTreeMap<String, Produced>,
    /// The tables whose stored rows are lost or damaged.
    lost: BTreeSet<String>,
    /// For the top of the report.
    pub warnings: Vec<String>,
    /// What fails the run although it is published.
    alarm: Option<Error>,
    /// The check that has stopped the run, in a sentence.
    failed_check: Option<String>,
}

impl<'a> Run<'a> {
    fn new(
        engine: &'a Engine,
        store: &'a Store,
        job: &'a Job,
        request: Request,
        id: Option<i64>,
    ) -> Self {
        let (commit, survivors, loaded) = Default::default();
        let (cuts, logs, produced, warnings) = Default::default();
        Self {
            engine,
            store,
            job,
            request,
            id,
            started: Instant::now(),
            workers: Arc::new(Workers::new(
                Arc::clone(&engine.project.memory),
                engine.spark.clone(),
            )),
            context: engine.project.context(),
            cuts,
            loaded,
            commit,
            survivors,
            logs,
            produced,
            lost: BTreeSet::new(),
            warnings,
            alarm: None,
            failed_check: None,
        }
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

    /// The lineage of the tables that come from the job's sources.
    pub fn trace(&self) -> Result<Arc<Tracing>> {
        let is_read = |source: &String| self.job.lineage.contains(source);
        self.engine.project.trace_stored(&self.catalogue(), is_read)
    }

    pub fn catalogue(&self) -> Catalogue<'_> {
        Catalogue {
            store: self.store,
            staged: &self.commit.snapshots,
            timezone: self.context.timezone,
        }
    }

    /// A record as it will be once this run is published.
    pub fn record(&self, key: &str) -> Result<Option<Record>> {
        self.commit
            .records
            .get(key)
            .cloned()
            .map_or_else(|| self.store.record(key), Ok)
    }

    pub fn keep(&mut self, key: &str, record: Record) {
        self.commit.records.insert(key.into(), Some(record));
    }

    fn kept(&self) -> Result<Kept> {
        self.record(&self.variables_key())?
            .map_or(Ok(Kept::default()), |record| record.read())
    }

    /// Whether the run hides rows that the kept variables have already seen. Setting them back
    /// would make the next run take those rows for new.
    fn is_behind(&self) -> Result<bool> {
        let hides_seen_rows = !self.cuts.is_empty()
            && self.context.interval.map(|interval| interval.end) < self.kept()?.as_of;
        Ok(self.request.is_past || (hides_seen_rows && !self.request.from_scratch))
    }

    pub fn refuse_old_secrets(&self, table: &TableRef) -> Result<()> {
        let (project, staged) = (
            &self.engine.project,
            self.commit
                .snapshots
                .iter()
                .rfind(|own| own.table == table.name),
        );
        match (&table.version, staged) {
            _ if project.protected.is_empty() => Ok(()),
            (Version::Current, Some(staged)) => project.refuse_old_secrets([staged]),
            (Version::Current, None) => {
                project.refuse_old_secrets(&self.store.current(&table.name)?)
            }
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
        self.job.resume_key(key)
    }

    fn snapshot(
        &self,
        after: &[Snapshot],
        table: &str,
        parts: Parts,
        operation: &str,
    ) -> Result<Snapshot> {
        Ok(Snapshot {
            run: self.id,
            operation: operation.into(),
            ..self
                .store
                .next_snapshot(after, table, parts, self.engine.now())?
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
        self.commit.snapshots.push(Snapshot {
            written,
            origin: serde_json::to_value(origin)?,
            ..snapshot
        });
        Ok(())
    }

    fn log(&mut self, severity: Severity, message: String) {
        if severity == Severity::Warning {
            self.warnings.push(message.clone());
        }
        if self.id.is_some() {
            self.engine
                .log(&mut self.commit, Some(self.job), self.id, severity, message);
        }
    }

    fn log_step(&mut self, log: StepLog) {
        self.engine
            .observer
            .observe(Progress::Idle { on: &log.step });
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
