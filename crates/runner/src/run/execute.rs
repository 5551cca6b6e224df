//! Running a job's steps side by side, each as soon as those that it waits for are done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use marketkit_core::polars::prelude::Schema;
use marketkit_core::{Cancellation, Error, Result, Span, TableRef, Variable, Version, frame};
use marketkit_exec::{Accumulation, Produced, Rows, Task, View, WriteMode};
use marketkit_project::{Job, Step, declared_schemas};
use marketkit_store::StepLog;

use super::Run;
use super::retry::RetryPolicy;
use crate::Progress;
use crate::people::{Register, Staged, take_in_opt_outs};

/// How long a step that is told to stop is waited for. Its files are never published, even if it
/// ends later.
const STOPPING_TIME: Duration = Duration::from_secs(5);

/// A step whose worker has started.
struct Running {
    task: Task,
    started: Instant,
    time_limit: Option<Span>,
    cancellation: Cancellation,
    /// Why it was told to stop, and when.
    stopped: Option<(Error, Instant)>,
}

impl Running {
    fn stop(&mut self, cause: Error) {
        self.cancellation.cancel();
        self.stopped.get_or_insert((cause, Instant::now()));
    }
}

/// What a worker sends back.
struct Finished {
    index: usize,
    outcome: Result<Produced>,
    attempts: u32,
}

impl Run<'_> {
    /// Runs the `chosen` of `steps`. After the first error no step starts, and those under way
    /// finish.
    pub(super) fn execute(&mut self, steps: &[Arc<Step>], chosen: &BTreeSet<usize>) -> Result<()> {
        let max_at_once = marketkit_core::threads::cores();
        let (sender, finished) = channel();
        let (mut open, mut waiting) = (chosen.clone(), chosen.clone());
        let mut running: BTreeMap<usize, Running> = BTreeMap::new();
        let (mut schemas, mut failure) = (None, None);
        loop {
            let is_ready = |index: &&usize| steps[**index].needs.is_disjoint(&open);
            let ready = waiting
                .iter()
                .find(is_ready)
                .copied()
                .filter(|_| failure.is_none() && running.len() < max_at_once);
            let (index, started, attempts, outcome) = if let Some(index) = ready {
                waiting.remove(&index);
                let started = Instant::now();
                match self.begin(steps, index, chosen, &mut schemas) {
                    Ok(Begun::Needed(task)) => {
                        running.insert(
                            index,
                            Running {
                                started,
                                ..self.start(index, &steps[index], *task, sender.clone())
                            },
                        );
                        continue;
                    }
                    Ok(Begun::Done(log)) => (index, started, 0, Ok(log)),
                    Ok(Begun::Stopped(other, error)) if waiting.remove(&other) => {
                        waiting.insert(index);
                        (other, started, 0, Err(error))
                    }
                    Ok(Begun::Stopped(_, error)) | Err(error) => (index, started, 0, Err(error)),
                }
            } else if !running.is_empty() {
                let Some(Finished {
                    index,
                    outcome,
                    attempts,
                }) = self.watch(&mut running, &finished)
                else {
                    continue;
                };
                let Some(Running {
                    task,
                    started,
                    stopped,
                    ..
                }) = running.remove(&index)
                else {
                    continue;
                };
                let step = &steps[index];
                let outcome = match stopped.map_or(outcome, |(cause, _)| Err(cause)) {
                    Ok(produced) => self.accept(step, &task, produced),
                    Err(error) => {
                        Err(step.locate(error.within(format!("the step `{}` failed", step.name()))))
                    }
                };
                (index, started, attempts, outcome)
            } else {
                break;
            };
            let log = outcome
                .and_then(|log| self.judge(&steps[index], log))
                .unwrap_or_else(|error| {
                    let message = error.cause.lines().next().map(str::to_owned);
                    failure.get_or_insert(error);
                    StepLog {
                        status: "failed",
                        message,
                        ..StepLog::default()
                    }
                });
            open.remove(&index);
            self.log_step(named(
                &steps[index],
                StepLog {
                    attempts,
                    seconds: started.elapsed().as_secs_f64(),
                    ..log
                },
            ));
        }
        waiting.into_iter().for_each(|index| {
            self.log_step(named(
                &steps[index],
                StepLog {
                    status: "not run",
                    ..StepLog::default()
                },
            ))
        });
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
        Cancellation::current().check()?;
        let step = &steps[index];
        if let Some(Ok(computed)) = &self.request.computed
            && step.accumulation == Accumulation::Intervals
        {
            let Some(produced) = computed.get(step.name()).cloned() else {
                return Ok(Begun::Done(StepLog {
                    status: "passed over",
                    ..StepLog::default()
                }));
            };
            return self
                .accept(step, &self.task_without_inputs(step, steps)?, produced)
                .map(Begun::Done);
        }
        if step.properties.consent.is_some() && self.id.is_some() && !self.request.is_past {
            take_in_opt_outs(self.engine, self.store, Some(Staged(&self.commit)))
                .map_err(|error| step.locate(error))?;
        }
        let task = self.task(step, steps).map_err(|error| step.locate(error))?;
        if step.when.is_none()
            && let Some(log) = self.reuse(step, &task)?
        {
            return Ok(Begun::Done(log));
        }
        // Before the first real work, so that a wrong column in the last step costs no waiting.
        let schemas = match schemas {
            Some(schemas) => schemas,
            None => {
                let outside =
                    |table: &str| frame::schema_of(&self.view(table)?.scan(&self.store.files)?);
                match declared_schemas(steps, chosen, &self.context, outside) {
                    Ok(declared) => schemas.insert(declared),
                    Err((at_fault, error)) => return Ok(Begun::Stopped(at_fault, error)),
                }
            }
        };
        if step.accumulation == Accumulation::EveryRun && self.is_behind()? {
            return self
                .pass_over(step, schemas, "it has already seen later rows")
                .map(Begun::Done);
        }
        if let Some(when) = &step.when {
            let condition = self.task(when, &[]).and_then(|task| {
                Task {
                    previous: None,
                    ..task
                }
                .is_true()
            });
            if !condition.map_err(|error| {
                step.locate(Error {
                    parameter: vec!["when".into()],
                    position: None,
                    ..error
                })
            })? {
                return self
                    .pass_over(step, schemas, "its condition is not true")
                    .map(Begun::Done);
            }
            if let Some(log) = self.reuse(step, &task)? {
                return Ok(Begun::Done(log));
            }
        }
        if step.properties.disclosure.is_some() {
            let released = self.release(step, &task)?;
            return self.accept(step, &task, released).map(Begun::Done);
        }
        Ok(Begun::Needed(Box::new(task)))
    }

    fn start(&self, index: usize, step: &Step, task: Task, sender: Sender<Finished>) -> Running {
        self.engine.observer.observe(Progress::Working {
            on: step.name(),
            rows: None,
        });
        let policy = RetryPolicy::of(self.job, Some(step));
        let cancellation = if policy.time_limit.is_some() || Cancellation::current().is_possible() {
            Cancellation::new()
        } else {
            Cancellation::default()
        };
        let (own_task, own_cancellation, own_sender) =
            (task.clone(), cancellation.clone(), sender.clone());
        let work = move || {
            let (outcome, attempts) =
                own_cancellation.during(|| policy.attempt(|| own_task.produce()));
            let _ = own_sender.send(Finished {
                index,
                outcome,
                attempts,
            });
        };
        if let Err(error) = std::thread::Builder::new()
            .stack_size(marketkit_core::threads::STACK_BYTES)
            .spawn(work)
        {
            let outcome = Err(Error::failed(format!("cannot start a thread: {error}")));
            let _ = sender.send(Finished {
                index,
                outcome,
                attempts: 0,
            });
        }
        Running {
            task,
            started: Instant::now(),
            time_limit: policy.time_limit,
            cancellation,
            stopped: None,
        }
    }

    /// Looks at memory, the time limits and whether the run is to stop, and then waits a moment for a step to end.
    fn watch(
        &self,
        running: &mut BTreeMap<usize, Running>,
        finished: &Receiver<Finished>,
    ) -> Option<Finished> {
        // There is no time to wait for a step that is about to take all memory.
        if let Err(error) = self.workers.memory.check_use() {
            let (&index, step) = running.iter_mut().next()?;
            step.stop(error.clone());
            return Some(Finished {
                index,
                outcome: Err(error),
                attempts: 1,
            });
        }
        for (&index, step) in running {
            if let Err(error) = Cancellation::current().check() {
                step.stop(error);
            }
            if let Some(limit) = step
                .time_limit
                .filter(|limit| step.started.elapsed() > limit.duration())
            {
                let error = Error::failed(format!("it took longer than its time limit of {limit}"));
                step.stop(
                    error
                        .fix("raise `time_limit`, or give the step less to do")
                        .about("time_limit"),
                );
            }
            if let Some((error, _)) = step
                .stopped
                .as_ref()
                .filter(|(_, since)| since.elapsed() > STOPPING_TIME)
            {
                return Some(Finished {
                    index,
                    outcome: Err(error.clone()),
                    attempts: 1,
                });
            }
        }
        finished.recv_timeout(Duration::from_millis(10)).ok()
    }

    fn task(&self, step: &Step, siblings: &[Arc<Step>]) -> Result<Task> {
        let inputs = step
            .reads
            .iter()
            .map(|(_, table)| Ok((table.clone(), self.view(table)?)))
            .collect::<Result<_>>()?;
        Ok(Task {
            inputs,
            ..self.task_without_inputs(step, siblings)?
        })
    }

    pub(super) fn task_without_inputs(&self, step: &Step, siblings: &[Arc<Step>]) -> Result<Task> {
        let previous = self.state(step)?;
        let mut context = self.context.clone();
        context.model = previous
            .as_ref()
            .and_then(|previous| previous.model.clone());
        let writers_of = |table: &String| {
            siblings
                .iter()
                .filter(|other| other.tables[0] == *table)
                .collect::<Vec<_>>()
        };
        if let [writer] = step
            .reads
            .first()
            .map_or(Vec::new(), |(_, main)| writers_of(main))
            .as_slice()
            && writer.options.write == WriteMode::Replace
        {
            context.input_key = writer.properties.unique_key.clone();
        }
        context.secret = step
            .properties
            .needs_secret
            .then(|| crate::privacy::own_secret(&self.engine.project.root))
            .transpose()?;
        context.opt_outs = step
            .properties
            .consent
            .as_ref()
            .map(|_| Register::read(self.store)?.stored(self.store))
            .transpose()?;
        context.variables.extend(step.constants.clone());
        context.variables.insert(
            "previous_rows".into(),
            Variable::Number(
                previous
                    .as_ref()
                    .map_or(0, |previous| previous.rows_in)
                    .to_string(),
            ),
        );
        Ok(Task {
            inputs: BTreeMap::new(),
            workers: Arc::clone(&self.workers),
            writers: writers_of(&step.tables[0])
                .iter()
                .map(|other| other.name().into())
                .collect(),
            step: step.plan.clone(),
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
        if let (Some(job), Some(interval), Version::Current) = (
            self.engine.project.jobs.iter().find(by_interval),
            self.context.interval,
            &table.version,
        ) && self.coverage(job)?.reaches_past(interval.end)
        {
            let parts = self.combined(&table.name, Some(interval.end))?;
            if !parts.is_empty() {
                return Ok(View::whole(parts));
            }
        }
        let never_written = || {
            Error::failed(format!(
                "the table `{}` has not been written yet",
                table.name
            ))
            .fix("run the job that writes it first: `marketkit run` runs all")
        };
        let cut = self
            .cuts
            .get(&table.name)
            .filter(|_| table.version != Version::History)
            .cloned();
        Ok(
            match self
                .catalogue()
                .rows(&table, &self.context.variables)?
                .ok_or_else(never_written)?
            {
                Rows::Stored(parts) => View { parts, cut },
                other => View {
                    parts: files.sink(other.scan(files)?)?,
                    cut,
                },
            },
        )
    }
}

enum Begun {
    /// By a mistake in the step with this index, which may be a later one.
    Stopped(usize, Error),
    Done(StepLog),
    Needed(Box<Task>),
}

fn named(step: &Step, log: StepLog) -> StepLog {
    StepLog {
        step: step.name().into(),
        stage: step.label().into(),
        ..log
    }
}
