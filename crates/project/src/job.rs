//! One job file as a list of steps.

use std::collections::BTreeSet;
use std::sync::Arc;

use marketkit_core::{Error, Result, Tz, Variable, words};
use marketkit_delivery::alerts::{Notice, Occasion};
use marketkit_exec::{Accumulation, Variables, WriteMode};
use serde_json::{Map, Value};

use crate::checks;
use crate::config::{JobFile, ProjectFile};
use crate::document::{Document, Place};
use crate::names::check_name;
use crate::schedule::Schedule;
use crate::step::{Role, Step, StepSetting};

const MAX_STEPS: usize = 2_000;
const MAX_RETRIES: u32 = 100;
/// Variables that the runner sets, with values of their types.
const RUNNER_VARIABLES: [(&str, &str); 5] = [
    ("run_id", "0"),
    ("previous_rows", "0"),
    ("due", "\"2000-01-01 00:00\""),
    ("error", "\"\""),
    ("item", "null"),
];

/// What reading a job needs of its project.
pub(crate) struct JobSetting<'a> {
    pub steps: StepSetting<'a>,
    pub timezone: Tz,
    pub file: &'a ProjectFile,
    pub document: &'a Arc<Document>,
}

pub struct Job {
    pub name: String,
    pub file: JobFile,
    pub document: Arc<Document>,
    pub schedule: Option<Schedule>,
    /// The file's variables, and the runner's.
    pub variables: Variables,
    /// In file order: steps, checks, then the queries of alerts.
    pub steps: Vec<Arc<Step>>,
    pub handlers: Vec<Arc<Step>>,
    /// The jobs that it follows.
    pub after: BTreeSet<String>,
    /// The sources that it loads.
    pub loads: BTreeSet<String>,
    /// The sources behind everything that it reads, which set its as-of day.
    pub lineage: BTreeSet<String>,
    /// Whether one of those is protected. Its alerts and its report then say nothing of how the run
    /// went.
    pub is_guarded: bool,
}

impl Job {
    /// Points at the setting that puts the table number `index` in the report.
    pub fn locate_reported(&self, index: usize, error: Error) -> Error {
        if self.file.returns.is_some() && index + 1 == self.file.report.len() {
            return self.locate_returns(error);
        }
        self.document
            .locate(&[], error.about(index).about("report"))
    }

    /// Points at the `table` under `[returns]`.
    pub fn locate_returns(&self, error: Error) -> Error {
        self.document
            .locate(&[], error.about("table").about("returns"))
    }

    pub(crate) fn read(project: &JobSetting, name: &str, document: Arc<Document>) -> Result<Self> {
        let mut file: JobFile = document.parse()?;
        // Like any table in the report, it must exist, be written before the report is, and not be
        // protected.
        file.report
            .extend(file.returns.as_ref().map(|returns| returns.table.clone()));
        let in_file = |error| document.locate(&[], error);
        let variables = variables(&file).map_err(in_file)?;
        if file
            .report_file
            .as_ref()
            .is_some_and(|path| !path.ends_with(".html"))
        {
            return Err(in_file(
                Error::usage("a report is a web page")
                    .fix("end its name in .html")
                    .about("report_file"),
            ));
        }
        let schedule = file
            .schedule
            .as_ref()
            .map(|spec| Schedule::new(spec, project.timezone))
            .transpose();
        let schedule = schedule.map_err(|error| in_file(error.about("schedule")))?;

        let read = |list: &str, entries: &[Map<String, Value>]| {
            let mut steps = Vec::new();
            for (index, entry) in entries.iter().enumerate() {
                let items = entry
                    .get("for_each")
                    .and_then(Value::as_array)
                    .map_or(1, Vec::len);
                if steps.len() + items > MAX_STEPS {
                    return Err(in_file(
                        Error::usage(format!(
                            "the job has more than {MAX_STEPS} steps, the limit"
                        ))
                        .fix("use GROUP BY instead of a long `for_each`"),
                    ));
                }
                steps.extend(Step::read(
                    project.steps,
                    entry,
                    Place::new(&document, list, index),
                    &variables,
                )?);
            }
            settle_writes(&mut steps, &file, list == "on_error").map(|()| steps)
        };
        let (mut steps, handlers) = (read("step", &file.step)?, read("on_error", &file.on_error)?);
        for (index, check) in file.check.iter().enumerate() {
            let (place, taken) = (
                Place::new(&document, "check", index),
                steps.iter().map(Step::name).collect::<Vec<_>>(),
            );
            steps.push(
                checks::step(project.steps, check, place.clone(), &variables, &taken)
                    .map_err(|error| place.locate(error))?,
            );
        }
        for (index, alert) in project.file.alert.iter().enumerate() {
            if let Some(query) = alert
                .query
                .as_ref()
                .filter(|_| alert.watches(Occasion::Query, name))
            {
                let place = Place::new(project.document, "alert", index);
                let step = Step::sql(
                    project.steps,
                    &format!("alert_{}", alert.name),
                    query,
                    Variables::new(),
                    &variables,
                    place.clone(),
                );
                steps.push(Step {
                    role: Role::Alert(index),
                    ..step.map_err(|error| place.locate(error))?
                });
            }
        }
        let (steps, handlers) = (crate::order::link(steps)?, crate::order::link(handlers)?);
        let after = file.after.iter().cloned().collect();
        Ok(Self {
            name: name.into(),
            file,
            document,
            schedule,
            variables,
            steps,
            handlers,
            after,
            loads: BTreeSet::new(),
            lineage: BTreeSet::new(),
            is_guarded: false,
        })
    }

    /// What its alerts may say of `message`.
    pub fn notice(&self, run: Option<i64>, message: String) -> Notice<'_> {
        let withheld =
            "The job reads protected data, so the details are only in `marketkit events`.";
        Notice::new(
            &self.name,
            run,
            if self.is_guarded {
                withheld.into()
            } else {
                message
            },
        )
    }

    /// Where finished work waits after a failed run.
    pub fn resume_key(&self, key: &str) -> String {
        format!("resume/{}/{key}", self.name)
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain(&self.handlers).map(Arc::as_ref)
    }

    /// The indexes of the steps that pass `test`.
    pub fn select(&self, test: impl Fn(&Step) -> bool) -> BTreeSet<usize> {
        (0..self.steps.len())
            .filter(|&index| test(&self.steps[index]))
            .collect()
    }

    pub fn interval_steps(&self) -> BTreeSet<usize> {
        self.select(|step| step.accumulation == Accumulation::Intervals)
    }

    pub fn interval_tables(&self) -> impl Iterator<Item = &String> {
        self.steps
            .iter()
            .filter(|step| step.accumulation == Accumulation::Intervals)
            .map(|step| &step.tables[0])
    }

    /// Whether this job's intervals are computed from a table that `other` writes by interval.
    pub fn reads_intervals_of(&self, other: &Job) -> bool {
        let mut reads = self
            .with_needs(self.interval_steps())
            .into_iter()
            .flat_map(|index| self.steps[index].tables_read());
        reads.any(|table| other.interval_tables().any(|own| own == table))
    }

    /// `steps`, and all that must run with them: the steps that write by interval go together, and
    /// so do one that reads a kept variable and the one that sets it.
    pub fn completed(&self, steps: BTreeSet<usize>) -> BTreeSet<usize> {
        let steps = self.with_needs(steps);
        let is_companion = |other: &Step, step: &Step| match step.accumulation {
            Accumulation::Intervals => other.accumulation == Accumulation::Intervals,
            Accumulation::EveryRun => other
                .options
                .sets
                .iter()
                .any(|name| step.uses.contains(name)),
            _ => false,
        };
        let more = &steps
            | &self.select(|other| {
                steps
                    .iter()
                    .any(|&index| is_companion(other, &self.steps[index]))
            });
        if more == steps {
            steps
        } else {
            self.completed(more)
        }
    }

    /// `steps`, and all that they wait for.
    pub fn with_needs(&self, mut steps: BTreeSet<usize>) -> BTreeSet<usize> {
        let mut open: Vec<usize> = steps.iter().copied().collect();
        while let Some(step) = open.pop() {
            open.extend(
                self.steps[step]
                    .needs
                    .iter()
                    .filter(|&&need| steps.insert(need)),
            );
        }
        steps
    }

    /// `steps`, and the checks on the sources and on what they write, where those wait for no other
    /// step.
    pub fn with_checks(&self, steps: BTreeSet<usize>) -> BTreeSet<usize> {
        let checks = self
            .select(|step| matches!(step.role, Role::Check(..)) && step.needs.is_subset(&steps));
        &steps | &checks
    }
}

fn variables(file: &JobFile) -> Result<Variables> {
    if file.retries > MAX_RETRIES {
        return Err(too_many_retries());
    }
    let mut variables = Variables::new();
    for (name, value) in RUNNER_VARIABLES {
        variables.extend(
            Variable::from_json(&serde_json::from_str(value)?)
                .map(|value| (name.to_owned(), value)),
        );
    }
    for (name, value) in &file.variables {
        let value = Variable::from_json(value).ok_or_else(|| {
            Error::usage("a variable holds one value")
                .fix("give a text, a number, a date, true or false")
        });
        let is_new = check_name(name)
            .and(value)
            .map(|value| variables.insert(name.clone(), value).is_none());
        let reserved =
            || Error::usage(format!("`${name}` is set by marketkit")).fix("choose another name");
        is_new
            .and_then(|is_new| is_new.then_some(()).ok_or_else(reserved))
            .map_err(|error| error.about(name).about("variables"))?;
    }
    variables.remove("item");
    Ok(variables)
}

fn too_many_retries() -> Error {
    Error::usage(format!("more than {MAX_RETRIES} retries"))
        .fix("use fewer, with a longer `retry_wait`")
        .about("retries")
}

fn settle_writes(steps: &mut [Step], file: &JobFile, are_handlers: bool) -> Result<()> {
    for index in 0..steps.len() {
        let step = &steps[index];
        let writers: Vec<usize> = (0..steps.len())
            .filter(|&other| steps[other].tables.contains(&step.tables[0]))
            .collect();
        let is_set_by = |setters: &[Step], name: &String| {
            setters
                .iter()
                .any(|setter| setter.options.sets.contains(name))
        };
        let reads_kept_value = step
            .uses
            .iter()
            .any(|name| is_set_by(&steps[index..], name) && !is_set_by(&steps[..index], name));
        let fault = if let Some(name) = step
            .options
            .sets
            .iter()
            .find(|name| !file.variables.contains_key(*name))
        {
            Some(
                Error::usage(format!("there is no variable `{name}`"))
                    .fix(format!(
                        "give it a first value under [variables], such as `{name} = 0`"
                    ))
                    .about("sets"),
            )
        } else if writers[0] < index && step.options.write == WriteMode::Replace {
            let error = Error::usage(format!(
                "this step would replace what `{}` wrote to `{}`",
                steps[writers[0]].name(),
                step.tables[0]
            ));
            Some(
                error
                    .fix(format!(
                        "set `write = \"append\"` or \"merge\", or write another table than `{}`",
                        words::printable(&step.tables[0])
                    ))
                    .about("name"),
            )
        } else {
            step.options
                .retries
                .filter(|&retries| retries > MAX_RETRIES)
                .map(|_| too_many_retries())
        };
        let remembers = are_handlers || reads_kept_value || step.uses.contains("run_id");
        let settled = fault.map_or_else(
            || {
                steps[index]
                    .plan
                    .settle_writes(remembers, writers.len() > 1)
            },
            Err,
        );
        settled.map_err(|error| steps[index].locate(error))?;
    }
    Ok(())
}
