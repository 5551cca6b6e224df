//! `marketkit run`: which jobs and steps, and what happens after them.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::{Cancellation, Error, Result, Variable, calendar, words};
use marketkit_delivery::exports::Servers;
use marketkit_exec::Variables;
use marketkit_project::{Job, is_built_in};
use marketkit_store::{Severity, Store};

use super::publish::publish_job;
use super::{Request, Timing};
use crate::{Engine, exports};

/// The arguments of `marketkit run`.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// With the steps of other jobs that it needs. Unset, all jobs.
    pub job: Option<String>,
    /// A day, which the run sees to its end, or a day and time.
    pub as_of: Option<String>,
    /// Run only what these tables need.
    pub select: Vec<String>,
    /// Recompute everything from the stored sources.
    pub full_refresh: bool,
    /// Names and values, in place of the job file's.
    pub variables: Vec<(String, String)>,
}

impl Engine {
    /// Runs each job in turn. One that fails holds back those that follow it, and no others.
    pub fn run(&self, options: &RunOptions) -> Result<()> {
        let timing = options
            .as_of
            .as_deref()
            .map(|text| self.parse_as_of(text))
            .transpose()?
            .map_or(Timing::Latest, Timing::Until);
        let named = options
            .job
            .as_deref()
            .map(|name| self.project.job(name))
            .transpose()?;
        let selection = (!options.select.is_empty())
            .then(|| self.selection(&options.select))
            .transpose()?;
        let is_chosen = |job: &&Job| {
            named.is_none_or(|named| named.name == job.name)
                && selection
                    .as_ref()
                    .is_none_or(|steps| steps.contains_key(&job.name))
        };
        let jobs: Vec<&Job> = self.project.jobs.iter().filter(is_chosen).collect();
        if jobs.is_empty() {
            return Err(Error::usage(format!(
                "that job does not write {}",
                words::list(&options.select)
            ))
            .fix("leave out the job's name"));
        }
        let known = || jobs.iter().flat_map(|job| job.file.variables.keys());
        if let Some((name, _)) = options
            .variables
            .iter()
            .find(|(name, _)| !known().any(|known| known == name))
        {
            return Err(Error::usage(format!("there is no variable `{name}`"))
                .fix(words::suggest(name, known())));
        }
        let variables: Vec<Variables> = jobs
            .iter()
            .map(|job| given_variables(job, &options.variables))
            .collect::<Result<_>>()?;

        let store = self.write_store()?;
        let (mut failures, mut held, mut due) = (Vec::new(), BTreeSet::new(), Vec::new());
        for (job, variables) in jobs.iter().zip(variables) {
            Cancellation::current().check()?;
            if let Some(leader) = job.after.iter().find(|leader| held.contains(leader)) {
                self.say(
                    Severity::Warning,
                    &format!("{} is not run, because {leader} did not succeed", job.name),
                );
                held.insert(&job.name);
                continue;
            }
            let steps = selection
                .as_ref()
                .map(|steps| job.with_checks(steps[&job.name].clone()));
            let request = Request {
                timing,
                reports: steps.is_none(),
                steps,
                from_scratch: options.full_refresh,
                variables,
                ..Request::new("run")
            };
            let needs = match (named, &selection) {
                (Some(_), None) => self.run_needs(&store, job, "run", timing, |_| true),
                _ => Ok(()),
            };
            match needs.and_then(|()| publish_job(self, &store, job, request)) {
                Ok(own) => due.extend(own.map(|own| (*job, own))),
                Err(error) => {
                    failures.push(error);
                    held.insert(&job.name);
                }
            }
        }
        // Exports come last, since any job may bring new opt-outs.
        let servers = if options.as_of.is_some() {
            Servers::Skip
        } else {
            Servers::Try
        };
        failures.extend(exports::export(self, &store, &due, &held, servers).err());
        let finished = self.finish(&store, selection.is_none(), true);
        self.first_failure(failures).and(finished)
    }

    /// What follows publishing: the report's file, and the alerts that wait.
    pub(crate) fn finish(
        &self,
        store: &Store,
        write_report: bool,
        send_alerts: bool,
    ) -> Result<()> {
        let written = if write_report {
            crate::report::write(self, store).map(drop)
        } else {
            Ok(())
        };
        written.and(if send_alerts {
            self.deliver(store).map(drop)
        } else {
            Ok(())
        })
    }

    fn parse_as_of(&self, text: &str) -> Result<i64> {
        let timezone = self.project.timezone;
        let end = calendar::parse_day(text)
            .map(|day| calendar::end_of_day(day, timezone))
            .or_else(|| calendar::parse_instant(text, timezone));
        end.ok_or_else(|| {
            Error::usage(format!("{} is not a date", words::quoted(text)))
                .fix("write it as 2025-01-31, or as '2025-01-31 09:30'")
        })
    }

    /// For each job, the steps that `tables` need.
    fn selection(&self, tables: &[String]) -> Result<BTreeMap<String, BTreeSet<usize>>> {
        let known = self.project.tables();
        let wanted: BTreeSet<String> = tables.iter().map(|table| table.to_lowercase()).collect();
        if let Some(table) = wanted.iter().find(|table| !known.contains(table)) {
            return Err(Error::usage(format!("there is no table `{table}`"))
                .fix(words::suggest(table, &known)));
        }
        let mut selection = self.steps_for(wanted.clone());
        for job in &self.project.jobs {
            let is_loaded = |table: &String| job.loads.contains(table) || is_built_in(table);
            if selection[&job.name].is_empty() && !wanted.iter().any(is_loaded) {
                selection.remove(&job.name);
            }
        }
        Ok(selection)
    }
}

/// Each value takes the type of the job file's, so that `00123` stays text where that is text.
fn given_variables(job: &Job, given: &[(String, String)]) -> Result<Variables> {
    let typed = |(name, text): &(String, String)| {
        let value = match job
            .variables
            .get(name)
            .filter(|_| job.file.variables.contains_key(name))?
        {
            Variable::Number(_) => text
                .parse::<serde_json::Number>()
                .ok()
                .map(|_| Variable::Number(text.clone())),
            Variable::Boolean(_) => text.parse().ok().map(Variable::Boolean),
            _ => Some(Variable::Text(text.clone())),
        };
        let wrong = || {
            Error::usage(format!(
                "{} cannot be the value of `{name}`",
                words::quoted(text)
            ))
            .fix(format!("give one like {}", job.variables[name].to_text()))
        };
        Some(value.map(|value| (name.clone(), value)).ok_or_else(wrong))
    };
    given.iter().filter_map(typed).collect()
}
