//! Which tables are protected, and the refusal of every way out but a private step.

use std::collections::BTreeSet;
use std::path::Path;

use marketkit_core::privacy::{Disclosure, Passage};
use marketkit_core::{Error, Result, words};
use marketkit_delivery::alerts::{AlertSpec, Occasion};
use marketkit_delivery::exports::resolved;
use marketkit_store::Snapshot;

use crate::{Job, Place, Project, RECONCILIATION, REJECTS, Role, Step};

/// Of what the runner sets, these can hold an exact count or the text of an error.
const TELLING_VARIABLES: [&str; 2] = ["previous_rows", "error"];

/// Finds the protected tables and the jobs that touch them, and refuses a project that would let
/// them out.
pub(crate) fn protect(project: &mut Project) -> Result<()> {
    check_settings(project)?;
    let sources: BTreeSet<String> = project
        .file
        .privacy
        .values()
        .flat_map(|spec| spec.sources.clone())
        .collect();
    if sources.is_empty() {
        return Ok(());
    }
    for job in &mut project.jobs {
        job.is_guarded = job
            .loads
            .union(&job.lineage)
            .any(|source| sources.contains(source));
    }
    refuse_twins(project, &sources)?;
    let logs = marketkit_store::LOG_TABLES
        .iter()
        .map(|(name, _)| *name)
        .chain([REJECTS, RECONCILIATION]);
    project.protected = sources.into_iter().chain(logs.map(str::to_owned)).collect();
    loop {
        let steps = project
            .jobs
            .iter()
            .flat_map(|job| job.all_steps().map(move |step| (job, step)));
        let tainted = steps.filter(|(job, step)| {
            step.properties.disclosure.is_none() && project.sees_protected(job, step)
        });
        let more: Vec<String> = tainted
            .flat_map(|(_, step)| &step.tables)
            .filter(|table| !project.protected.contains(*table))
            .cloned()
            .collect();
        if more.is_empty() {
            return project
                .jobs
                .iter()
                .try_for_each(|job| project.refuse_leaks(job));
        }
        project.protected.extend(more);
    }
}

fn check_settings(project: &Project) -> Result<()> {
    for (name, spec) in &project.file.privacy {
        let unknown = spec
            .sources
            .iter()
            .find(|source| !project.file.sources.contains_key(*source));
        let error = match unknown {
            Some(source) => Error::usage(format!("there is no source `{source}`"))
                .fix(words::suggest(source, project.file.sources.keys()))
                .about("sources"),
            None if !(0.0..=1e9).contains(&spec.budget) => Error::usage("`budget` is out of range")
                .fix("give an epsilon such as 10")
                .about("budget"),
            None if !(0.0..=0.1).contains(&spec.delta_budget) => {
                Error::usage("`delta_budget` is out of range")
                    .fix("give a small chance such as 2e-5")
                    .about("delta_budget")
            }
            None => continue,
        };
        return Err(Place::new(&project.document, "privacy", name).locate(error));
    }
    Ok(())
}

/// A second source on the same files would load them unprotected.
fn refuse_twins(project: &Project, protected: &BTreeSet<String>) -> Result<()> {
    let place = |source: &String| resolved(&project.root, &project.file.sources[source].path);
    let reads = |a: &Path, b: &Path| {
        b.starts_with(a)
            || glob::Pattern::new(&a.to_string_lossy()).is_ok_and(|pattern| pattern.matches_path(b))
    };
    for other in project
        .file
        .sources
        .keys()
        .filter(|source| !protected.contains(*source))
    {
        if let Some(source) = protected.iter().find(|source| {
            reads(&place(source), &place(other)) || reads(&place(other), &place(source))
        }) {
            let error = Error::usage(format!(
                "`{other}` reads the files of the protected source `{source}`, and is not protected"
            ));
            return Err(project.source_place(other).locate(
                error.fix("add it to the same `sources` under [privacy], or use it in another project").about("path"),
            ));
        }
    }
    Ok(())
}

/// How a private step's rows come from protected sources.
#[derive(Default)]
pub struct Route<'a> {
    /// The names under `[privacy]` that pay.
    pub payers: BTreeSet<&'a String>,
    /// A step that brings its inputs' owners' terms.
    pub join: Option<&'a Step>,
    pub lookups: Vec<String>,
}

impl Project {
    /// A table that today's files make public may still hold rows from when it was not.
    pub fn refuse_old_secrets<'a>(
        &self,
        snapshots: impl IntoIterator<Item = &'a Snapshot>,
    ) -> Result<()> {
        let Some(old) = snapshots
            .into_iter()
            .find(|own| own.origin["is_protected"] == true && !self.protected.contains(&own.table))
        else {
            return Ok(());
        };
        Err(Error::failed(format!("snapshot {} of `{}` was made from protected data", old.id, old.table))
            .fix("make the table anew with `marketkit run --full-refresh`; to read its history, also `marketkit vacuum --older-than 0s`"))
    }

    fn sees_protected(&self, job: &Job, step: &Step) -> bool {
        step.tables_read()
            .any(|table| self.protected.contains(table))
            || self.protected_variable(job, step).is_some()
    }

    fn protected_variable<'a>(&self, job: &Job, step: &'a Step) -> Option<&'a String> {
        let is_set_so = |name: &String| {
            job.all_steps().any(|setter| {
                setter.options.sets.contains(name) && self.protected.contains(&setter.tables[0])
            })
        };
        step.variables_read().find(|name| {
            is_set_so(name) || (job.is_guarded && TELLING_VARIABLES.contains(&name.as_str()))
        })
    }

    fn refuse_leaks(&self, job: &Job) -> Result<()> {
        let leak = |what: &str, table: &str| {
            Error::usage(format!(
                "{what} would let out `{table}`, which comes from a protected source without passing a private step"
            ))
            .fix("use the table of a `private_totals` step, or one that is made from such tables alone")
        };
        if let Some(index) = job
            .file
            .export
            .iter()
            .position(|export| self.protected.contains(&export.table))
        {
            return Err(Place::new(&job.document, "export", index)
                .locate(leak("this export", &job.file.export[index].table).about("table")));
        }
        if let Some(index) = job
            .file
            .report
            .iter()
            .position(|table| self.protected.contains(table))
        {
            return Err(job.locate_reported(index, leak("the report", &job.file.report[index])));
        }
        let tells_of_rejects = |alert: &AlertSpec| alert.watches(Occasion::Rejects, &job.name);
        if let Some(index) = self
            .file
            .alert
            .iter()
            .position(tells_of_rejects)
            .filter(|_| job.is_guarded)
        {
            return Err(Place::new(&self.document, "alert", index).locate(
                leak("this alert", REJECTS)
                    .fix("name another `job`, or remove it")
                    .about("on"),
            ));
        }
        for step in job.all_steps() {
            if matches!(step.role, Role::Alert(_)) && self.sees_protected(job, step) {
                let table = step
                    .tables_read()
                    .find(|table| self.protected.contains(*table))
                    .unwrap_or("a variable");
                return Err(step.locate(leak("this alert", table).about("query")));
            }
            step.properties
                .disclosure
                .iter()
                .try_for_each(|disclosure| self.route(step, disclosure).map(drop))?;
        }
        Ok(())
    }

    /// The route of a private step, which must have a ledger to pay from.
    pub fn paid_route<'a>(&'a self, step: &'a Step, disclosure: &Disclosure) -> Result<Route<'a>> {
        let unpaid = || {
            let error = Error::usage(
                "a private step needs a ledger, and its input comes from no protected source",
            );
            step.locate(
                error
                    .fix("name the source under [privacy.NAME] in marketkit.toml")
                    .about("input"),
            )
        };
        Some(self.route(step, disclosure)?)
            .filter(|route| !route.payers.is_empty())
            .ok_or_else(unpaid)
    }

    /// Refuses a route on which one person could change another's rows, or pass for several: bounds
    /// would then not hold.
    pub(crate) fn route<'a>(
        &'a self,
        release: &'a Step,
        disclosure: &Disclosure,
    ) -> Result<Route<'a>> {
        let (mut route, person) = (Route::default(), &disclosure.person);
        let (mut step, mut passage, mut computing) = (release, Passage::LooksUp(Vec::new()), None);
        loop {
            let refuse = |cause: String, fix: &str| {
                Err(step.locate(Error::usage(cause).fix(fix).about("name")))
            };
            let personal = if matches!(passage, Passage::Joins(_)) {
                step.reads.len()
            } else {
                1
            };
            let conditions = step.when.iter().flat_map(|when| &when.reads);
            let aside = step
                .reads
                .iter()
                .skip(personal)
                .chain(conditions)
                .map(|(_, table)| table.split('@').next().unwrap_or(table))
                .find(|table| self.protected.contains(*table));
            let job = self
                .jobs
                .iter()
                .find(|job| job.all_steps().any(|own| own.name() == step.name()));
            if let Some(name) = aside.or(job
                .and_then(|job| self.protected_variable(job, step))
                .map(String::as_str))
            {
                return refuse(
                    format!(
                        "`{name}` is protected, and would reach `{}` outside each person's bounds",
                        release.name()
                    ),
                    "take it out of this step",
                );
            }
            if !step.replaces_all()
                || step
                    .reads
                    .iter()
                    .take(personal)
                    .any(|(_, table)| table.contains('@'))
            {
                return refuse(
                    "on the way to a private step, a step reads and writes whole tables as they are".into(),
                    "remove `write`, `only_new` and SNAPSHOT",
                );
            }
            match &passage {
                Passage::Computes => computing = Some(step),
                Passage::LooksUp(columns) => route.lookups.extend(columns.clone()),
                Passage::Joins(_) => route.join = Some(step),
            }
            if let Some(step) = computing.filter(|_| route.join.is_some()) {
                let error = Error::usage(
                    "a step that computes new columns could get round their owners' terms",
                );
                return Err(step.locate(
                    error
                        .fix("between `match_packages` and a private step, use only `enrich`")
                        .about("name"),
                ));
            }
            let tables = || step.reads.iter().take(personal).map(|(_, table)| table);
            route.payers.extend(
                self.file
                    .privacy
                    .iter()
                    .filter(|(_, spec)| tables().any(|table| spec.sources.contains(table)))
                    .map(|(name, _)| name),
            );
            if let Some(other) = route
                .payers
                .iter()
                .map(|name| &self.file.privacy[*name].person)
                .find(|other| *other != person)
            {
                let error = Error::usage(format!(
                    "the source protects each `{other}`, but this step bounds each `{person}`"
                ));
                return Err(release.locate(
                    error
                        .fix(format!("set `person = \"{other}\"`"))
                        .about("person"),
                ));
            }
            let Some(table) = tables().find(|table| {
                self.protected.contains(*table) && !self.file.sources.contains_key(*table)
            }) else {
                return Ok(route);
            };
            let writers: Vec<&Step> = self.writers(table).collect();
            let own = |writer: &Step| writer.stage(&job?.variables).ok()?.passage(person);
            (step, passage) = match writers.as_slice() {
                [writer]
                    if personal == 1
                        && writer.tables[0] == *table
                        && let Some(passage) = own(writer) =>
                {
                    (writer, passage)
                }
                others => {
                    let error = Error::usage(format!(
                        "`{table}` may mix people, so the private step `{}` could not bound each one",
                        release.name()
                    ));
                    let error = error.fix(format!(
                        "make it by one step that keeps each `{person}` apart, such as SQL with `key = \"{person}\"`"
                    ));
                    return Err(others.first().unwrap_or(&step).locate(error.about("name")));
                }
            };
        }
    }
}
