//! A project with what it needs from outside: a clock, and someone to tell.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::{NaiveDate, Utc};
use marketkit_core::{Error, Result, StageKind, calendar, words};
use marketkit_delivery::Host;
use marketkit_delivery::alerts::{AlertSpec, Occasion, send_pending};
use marketkit_exec::Spark;
use marketkit_project::{Job, Project};
use marketkit_sources::{
    Executors, LoadObserver, Loader, Settings, load_for_driver, prepare_hash_key,
};
use marketkit_store::{Commit, Event, Files, Severity, StepLog, Store};
use serde_json::Value;

use crate::views::Writer;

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
}

impl Engine {
    /// On the system's clock, and on this machine.
    pub fn new(project: Project, observer: impl Observer + 'static) -> Self {
        Self {
            project,
            observer: Box::new(observer),
            clock_offset: 0,
            spark: None,
        }
    }

    /// Sets the clock to `now`, in microseconds since 1970, from where it runs on.
    pub fn starting_at(self, now: i64) -> Self {
        Self {
            clock_offset: now - Utc::now().timestamp_micros(),
            ..self
        }
    }

    /// Hands the shards of steps that can be split to Spark's executors. `master` overrides the
    /// project's.
    pub fn on_spark(self, master: Option<String>) -> Self {
        let mut spec = self.project.file.spark.clone();
        spec.master = master.or(spec.master);
        Self {
            spark: Some(Arc::new(Spark::new(spec, &self.warehouse()))),
            ..self
        }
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

    /// Prints an event and adds it to `commit`, if it is as severe as the project's log level.
    pub(crate) fn log(
        &self,
        commit: &mut Commit,
        job: Option<&Job>,
        run: Option<i64>,
        severity: Severity,
        message: String,
    ) {
        self.say(severity, &message);
        self.log_quietly(commit, job, run, severity, message);
    }

    pub(crate) fn log_quietly(
        &self,
        commit: &mut Commit,
        job: Option<&Job>,
        run: Option<i64>,
        severity: Severity,
        message: String,
    ) {
        if severity >= self.project.file.log_level {
            commit.events.push(Event {
                at: self.now(),
                run,
                job: job.map(|job| job.name.clone()),
                severity,
                message,
            });
        }
    }

    pub(crate) fn commit_event(
        &self,
        store: &Store,
        mut commit: Commit,
        message: String,
    ) -> Result<()> {
        self.log_quietly(&mut commit, None, None, Severity::Info, message.clone());
        store
            .commit(&commit)
            .inspect(|()| self.say(Severity::Info, &message))
    }

    /// Fails with the first of `failures`, after telling of the others.
    pub(crate) fn first_failure(&self, failures: Vec<Error>) -> Result<()> {
        failures
            .iter()
            .skip(1)
            .for_each(|error| self.say(Severity::Error, &error.to_string()));
        failures.into_iter().next().map_or(Ok(()), Err)
    }

    pub(crate) fn alerts_on<'a>(
        &'a self,
        occasion: Occasion,
        job: &'a Job,
    ) -> impl Iterator<Item = &'a AlertSpec> {
        self.project
            .file
            .alert
            .iter()
            .filter(move |alert| alert.watches(occasion, &job.name))
    }

    /// Adds the alerts on this `occasion` to `commit`.
    pub(crate) fn raise_all(
        &self,
        commit: &mut Commit,
        occasion: Occasion,
        job: &Job,
        run: Option<i64>,
        message: String,
    ) {
        let notice = job.notice(run, message);
        commit.alerts.extend(
            self.alerts_on(occasion, job)
                .flat_map(|alert| alert.raise(&notice, self.now())),
        );
    }

    /// Tries the alerts that are still waiting. Returns how many still are.
    pub fn send_alerts(&self) -> Result<usize> {
        self.deliver(&self.write_store()?.store)
    }

    pub(crate) fn deliver(&self, store: &Store) -> Result<usize> {
        send_pending(
            store,
            &self.project.file.alert,
            &self.project.file.mail,
            self,
        )
    }

    pub(crate) fn source_settings(&self) -> Settings<'_> {
        let project = &self.project;
        Settings {
            root: &project.root,
            layouts: &project.layouts,
            timezone: project.timezone,
            today: self.today(),
            max_reject_share: project.file.max_reject_share,
            memory: project.memory.room(),
            observer: self,
            executors: self.spark.as_ref().map(|_| self as &dyn Executors),
        }
    }

    pub(crate) fn loader<'a>(&'a self, store: &'a Store, source: &'a str) -> Result<Loader<'a>> {
        let sources = self.project.sources();
        let missing = || {
            Error::usage(format!("there is no source `{source}`"))
                .fix(words::suggest(source, sources.keys()))
        };
        Loader::new(
            self.source_settings(),
            store,
            source,
            sources.get(source).ok_or_else(missing)?,
        )
    }

    pub(crate) fn read_store(&self) -> Result<Store> {
        Store::read(&self.warehouse())
    }

    pub(crate) fn write_store(&self) -> Result<Writer<'_>> {
        Ok(Writer {
            engine: self,
            store: self.lock_store()?,
        })
    }

    pub(crate) fn lock_store(&self) -> Result<Store> {
        let store = Store::write(&self.warehouse(), || {
            self.say(
                Severity::Warning,
                "waiting for another marketkit to finish with this project",
            )
        })?;
        prepare_hash_key(&store).map(|()| store)
    }

    pub(crate) fn warehouse(&self) -> PathBuf {
        self.project.root.join("warehouse")
    }
}

impl Host for Engine {
    fn now(&self) -> i64 {
        self.now()
    }

    fn say(&self, severity: Severity, message: &str) {
        self.say(severity, message);
    }
}

impl LoadObserver for Engine {
    fn rows_read(&self, source: &str, rows: u64) {
        self.observer.observe(Progress::Working {
            on: source,
            rows: Some(rows),
        });
    }
}

impl Executors for Engine {
    fn load(&self, tasks: Vec<Value>, files: &Files) -> Result<Vec<Value>> {
        (self.spark.as_ref()).map_or(Ok(Vec::new()), |spark| spark.load(tasks, files))
    }
}

/// Does a task that `run --engine spark` has sent to an executor, and returns the answer. Both are
/// JSON.
pub fn work(request: &str, stages: &[StageKind]) -> Result<String> {
    let load = |task, files: &Files| load_for_driver(task, files, crate::layouts);
    marketkit_exec::work(request, stages, load)
}
