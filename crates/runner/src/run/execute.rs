//! Running a job's steps side by side, each as soon as those that it waits for are done.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use marketkit_core::polars::prelude::Schema;
use marketkit_core::{Error, Fault, Result, TableRef, Variable, Version, frame};
use marketkit_store::StepLog;

use super::Run;
use crate::people::Register;
use crate::project::config::WriteMode;
use crate::project::{Accumulation, Job, Step};
use crate::steps::{Produced, Task, declared_schemas};
use crate::tables::{Rows, View};
use crate::{Progress, Span};

const MAX_WAIT: Duration = Duration::from_secs(3_600);

/// How long and how often work is tried.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    retries: u32,
    first_wait: Duration,
    time_limit: Option<Span>,
}

impl Patience {
    pub fn of(job: &Job, step: Option<&Step>) -> Self {
        let own = step.map(|step| &step.options);
        Self {
            retries: own.and_then(|own| own.retries).unwrap_or(job.file.retries),
            first_wait: own.and_then(|own| own.retry_wait).unwrap_or(job.file.retry_wait).duration(),
            time_limit: own.and_then(|own| own.time_limit).or(job.file.time_limit),
        }
    }

    /// The outcome of `work`, and the attempts that it took. A fault in the project is not tried again.
    pub fn persist<T>(self, work: impl Fn() -> Result<T>) -> (Result<T>, u32) {
        let (mut attempts, mut wait) = (1, self.first_wait);
        loop {
            let crashed = |_| {
                Err(Error::failed("marketkit crashed, which is a defect in it").fix("report it with the message above"))
            };
            match catch_unwind(AssertUnwindSafe(&work)).unwrap_or_else(crashed) {
                Err(error) if error.fault == Fault::Failed && attempts <= self.retries => {
                    std::thread::sleep(wait.min(MAX_WAIT))
                }
                outcome => return (outcome, attempts),
            }
            (attempts, wait) = (attempts + 1, wait.saturating_mul(2));
        }
    }
}

/// What a worker sends back.
struct Finished {
    index: usize,
    outcome: Result<Produced>,
    attempts: u32,
}

impl Run<'_> {
    /// Runs the `chosen` of `steps`. After the first error no step starts, and those under way finish.
    pub(super) fn execute(&mut self, steps: &[Arc<Step>], chosen: &BTreeSet<usize>) -> Result<()> {
        let most_at_once = marketkit_core::threads::cores();
        let (sender, finished) = channel();
        let (mut open, mut waiting) = (chosen.clone(), chosen.clone());
        let mut running: BTreeMap<usize, (Task, Instant)> = BTreeMap::new();
        let (mut schemas, mut failure) = (None, None);
        loop {
            let is_ready = |index: &&usize| steps[**index].needs.is_disjoint(&open);
            let ready =
                waiting.iter().find(is_ready).copied().filter(|_| failure.is_none() && running.len() < most_at_once);
            let (index, started, attempts, outcome) = if let Some(index) = ready {
                waiting.remove(&index);
                let started = Instant::now();
                match self.begin(steps, index, chosen, &mut schemas) {
                    Ok(Begun::Needed(task)) => {
                        self.start(index, &task, sender.clone());
                        running.insert(index, (*task, started));
                        continue;
                    }
                    Ok(Begun::Done(log)) => (index, started, 0, Ok(log)),
                    Err(error) => (index, started, 0, Err(error)),
                }
            } else if !running.is_empty() {
                // The timeout is a tick on which time limits and memory are looked at.
                let next = self.overdue(&running).or_else(|| finished.recv_timeout(Duration::from_millis(10)).ok());
                let Some(Finished { index, outcome, attempts }) = next else { continue };
                let Some((task, started)) = running.remove(&index) else { continue };
                (
                    index,
                    started,
                    attempts,
                    outcome
                        .map_err(|error| {
                            task.step.locate(error.within(format!("the step `{}` failed", task.step.name())))
                        })
                        .and_then(|produced| self.accept(&task, produced)),
                )
            } else {
                break;
            };
            let log = outcome.and_then(|log| self.judge(&steps[index], log)).unwrap_or_else(|error| {
                let message = error.cause.lines().next().map(str::to_owned);
                failure.get_or_insert(error);
                StepLog { status: "failed", message, ..StepLog::default() }
            });
            open.remove(&index);
            self.log_step(named(&steps[index], StepLog { attempts, seconds: started.elapsed().as_secs_f64(), ..log }));
        }
        waiting
            .into_iter()
            .for_each(|index| self.log_step(named(&steps[index], StepLog { status: "not run", ..StepLog::default() })));
        failure.map_or(Ok(()), Err)
    }

    /// Settles a step without running it, where that is possible.
    fn begin(
        &mut self,
        steps: &[Arc<Step>],
        index: usize,
        chosen: &BTreeSet<usize>,
        schemas: &mut Option<BTreeMap<String, Schema>>,
    ) -> Result<Begun> {
        let step = &steps[index];
        if let Some(Ok(computed)) = &self.request.computed
            && step.accumulation == Accumulation::Intervals
        {
            let Some(produced) = computed.get(step.name()).cloned() else {
                return Ok(Begun::Done(StepLog { status: "passed over", ..StepLog::default() }));
            };
            return self.accept(&self.task_without_inputs(step, steps)?, produced).map(Begun::Done);
        }
        if step.consent.is_some() && self.id.is_some() && !self.request.is_past {
            self.engine.take_in_opt_outs(self.store, Some(self)).map_err(|error| step.locate(error))?;
        }
        let task = self.task(step, steps).map_err(|error| step.locate(error))?;
        if step.when.is_none()
            && let Some(log) = self.reuse(&task)?
        {
            return Ok(Begun::Done(log));
        }
        // Before the first real work, so that a wrong column in the last step costs no waiting.
        let schemas = match schemas {
            Some(schemas) => schemas,
            None => schemas.insert(declared_schemas(steps, chosen, &self.context, |table| {
                frame::schema_of(&self.view(table)?.scan(&self.store.files)?)
            })?),
        };
        if step.accumulation == Accumulation::EveryRun && self.is_behind()? {
            return self.pass_over(step, schemas, "it has already seen later rows").map(Begun::Done);
        }
        if let Some(when) = &step.when {
            let condition =
                self.task(&Arc::new((**when).clone()), &[]).and_then(|task| Task { previous: None, ..task }.is_true());
            if !condition
                .map_err(|error| step.locate(Error { parameter: vec!["when".into()], position: None, ..error }))?
            {
                return self.pass_over(step, schemas, "its condition is not true").map(Begun::Done);
            }
            if let Some(log) = self.reuse(&task)? {
                return Ok(Begun::Done(log));
            }
        }
        if step.disclosure.is_some() {
            let released = self.release(&task)?;
            return self.accept(&task, released).map(Begun::Done);
        }
        Ok(Begun::Needed(Box::new(task)))
    }

    /// The worker is not joined: one that passes its time limit is left behind, and its files are never published.
    fn start(&self, index: usize, task: &Task, sender: Sender<Finished>) {
        self.engine.observer.observe(Progress::Working { on: task.step.name(), rows: None });
        let (task, patience) = (task.clone(), Patience::of(self.job, Some(&task.step)));
        let fallback = sender.clone();
        let work = move || {
            let (outcome, attempts) = patience.persist(|| task.produce());
            let _ = sender.send(Finished { index, outcome, attempts });
        };
        if let Err(error) = std::thread::Builder::new().stack_size(marketkit_core::threads::STACK_BYTES).spawn(work) {
            let _ = fallback.send(Finished {
                index,
                outcome: Err(Error::failed(format!("cannot start a thread: {error}"))),
                attempts: 0,
            });
        }
    }

    fn overdue(&self, running: &BTreeMap<usize, (Task, Instant)>) -> Option<Finished> {
        if let Err(error) = self.workers.memory.check_use() {
            return running.keys().next().map(|&index| Finished { index, outcome: Err(error), attempts: 1 });
        }
        running.iter().find_map(|(&index, (task, started))| {
            let limit = Patience::of(self.job, Some(&task.step))
                .time_limit
                .filter(|limit| started.elapsed() > limit.duration())?;
            let error = Error::failed(format!("it took longer than its time limit of {limit}"))
                .fix("raise `time_limit`, or give the step less to do");
            Some(Finished { index, outcome: Err(error.about("time_limit")), attempts: 1 })
        })
    }

    fn task(&self, step: &Arc<Step>, siblings: &[Arc<Step>]) -> Result<Task> {
        let inputs =
            step.reads.iter().map(|(_, table)| Ok((table.clone(), self.view(table)?))).collect::<Result<_>>()?;
        Ok(Task { inputs, ..self.task_without_inputs(step, siblings)? })
    }

    pub(super) fn task_without_inputs(&self, step: &Arc<Step>, siblings: &[Arc<Step>]) -> Result<Task> {
        let previous = self.state(step)?;
        let mut context = self.context.clone();
        context.model = previous.as_ref().and_then(|previous| previous.model.clone());
        let writers_of = |table: &String| siblings.iter().filter(|other| other.tables[0] == *table).collect::<Vec<_>>();
        if let [writer] = step.reads.first().map_or(Vec::new(), |(_, main)| writers_of(main)).as_slice()
            && writer.options.write == WriteMode::Replace
        {
            context.input_key = writer.unique_key.clone();
        }
        context.secret =
            step.needs_secret.then(|| crate::privacy::own_secret(&self.engine.project.root)).transpose()?;
        context.opt_outs = step.consent.as_ref().map(|_| Register::read(self.store)?.stored(self.store)).transpose()?;
        context.variables.extend(step.constants.clone());
        context.variables.insert(
            "previous_rows".into(),
            Variable::Number(previous.as_ref().map_or(0, |previous| previous.rows_in).to_string()),
        );
        Ok(Task {
            inputs: BTreeMap::new(),
            workers: Arc::clone(&self.workers),
            writers: writers_of(&step.tables[0]).iter().map(|other| other.name().into()).collect(),
            step: Arc::clone(step),
            files: self.store.files.clone(),
            from_scratch: self.request.from_scratch,
            context,
            previous,
        })
    }

    /// What a step that names `table` sees.
    pub(crate) fn view(&self, table: &str) -> Result<View> {
        let (table, files) = (TableRef::parse(table), &self.store.files);
        self.refuse_old_secrets(&table)?;
        let by_interval = |job: &&Job| job.interval_tables().any(|own| *own == table.name);
        if let (Some(job), Some(interval), Version::Current) =
            (self.engine.project.jobs.iter().find(by_interval), self.context.interval, &table.version)
            && self.coverage(job)?.reaches_past(interval.end)
        {
            let parts = self.combined(&table.name, Some(interval.end))?;
            if !parts.is_empty() {
                return Ok(View::whole(parts));
            }
        }
        let never_written = || {
            Error::failed(format!("the table `{}` has not been written yet", table.name))
                .fix("run the job that writes it first: `marketkit run` runs all")
        };
        let cut = self.cuts.get(&table.name).filter(|_| table.version != Version::History).cloned();
        Ok(match self.catalogue().rows(&table, &self.context.variables)?.ok_or_else(never_written)? {
            Rows::Stored(parts) => View { parts, cut },
            other => View { parts: files.sink(other.scan(files)?)?, cut },
        })
    }
}

enum Begun {
    Done(StepLog),
    Needed(Box<Task>),
}

fn named(step: &Step, log: StepLog) -> StepLog {
    StepLog { step: step.name().into(), stage: step.label().into(), ..log }
}
