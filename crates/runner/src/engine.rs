//! A project with what it needs from outside: a clock, and someone to tell.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::{NaiveDate, Utc};
use marketkit_core::{Context, Result, calendar};
use marketkit_store::{Severity, StepLog, Store};
use parking_lot::Mutex;

use crate::Project;
use crate::people::Tracing;
use crate::shards::Spark;

/// What the engine is doing, for a terminal or a log.
pub enum Progress<'a> {
    /// Work that may take long has begun, or has got as far as `rows`.
    Working {
        /// The source or the step.
        on: &'a str,
        /// How many it has read.
        rows: Option<u64>,
    },
    /// That work has ended.
    Idle {
        /// The source or the step.
        on: &'a str,
    },
    /// A step is settled, whether or not it ran.
    Step(&'a StepLog),
    /// Something for people to read.
    Message(Severity, &'a str),
}

/// Is told of progress. Any closure that takes a [`Progress`] is one.
pub trait Observer: Send + Sync {
    /// It may be called from any thread.
    fn observe(&self, progress: Progress);
}

impl<F: Fn(Progress) + Send + Sync> Observer for F {
    fn observe(&self, progress: Progress) {
        self(progress);
    }
}

/// Runs a project, and answers questions about its tables.
pub struct Engine {
    /// What it runs.
    pub project: Project,
    pub(crate) observer: Box<dyn Observer>,
    /// Microseconds from the system's clock to this engine's.
    clock_offset: i64,
    pub(crate) spark: Option<Arc<Spark>>,
    /// It changes only with the sources' columns, and every run of a backfill asks for it.
    pub(crate) last_tracing: Mutex<Option<Arc<Tracing>>>,
}

impl Engine {
    /// On the system's clock, and on this machine.
    pub fn new(project: Project, observer: impl Observer + 'static) -> Self {
        Self { project, observer: Box::new(observer), clock_offset: 0, spark: None, last_tracing: Mutex::default() }
    }

    /// Sets the clock to `now`, in microseconds since 1970, from where it runs on.
    pub fn starting_at(self, now: i64) -> Self {
        Self { clock_offset: now - Utc::now().timestamp_micros(), ..self }
    }

    /// Hands the shards of steps that can be split to Spark's executors. `master` overrides the project's.
    pub fn on_spark(self, master: Option<String>) -> Self {
        let mut spec = self.project.file.spark.clone();
        spec.master = master.or(spec.master);
        Self { spark: Some(Arc::new(Spark::new(spec, &self.warehouse()))), ..self }
    }

    /// Microseconds since 1970 on its clock.
    pub fn now(&self) -> i64 {
        Utc::now().timestamp_micros() + self.clock_offset
    }

    pub(crate) fn today(&self) -> NaiveDate {
        calendar::day_of(self.now(), self.project.timezone)
    }

    pub(crate) fn say(&self, severity: Severity, message: &str) {
        if severity >= self.project.file.log_level {
            self.observer.observe(Progress::Message(severity, message));
        }
    }

    /// What every stage knows, whichever run it is in.
    pub(crate) fn context(&self) -> Context {
        let sources = self.project.file.sources.values();
        let time_columns = sources.filter_map(|source| source.event_time.clone()).collect();
        Context { time_columns, currency: self.project.file.currency.clone(), ..Context::new(self.project.timezone) }
    }

    pub(crate) fn read_store(&self) -> Result<Store> {
        Store::read(&self.warehouse())
    }

    pub(crate) fn write_store(&self) -> Result<Store> {
        let store = Store::write(&self.warehouse(), || {
            self.say(Severity::Warning, "waiting for another marketkit to finish with this project")
        })?;
        crate::people::prepare(&store).map(|()| store)
    }

    pub(crate) fn warehouse(&self) -> PathBuf {
        self.project.root.join("warehouse")
    }
}
