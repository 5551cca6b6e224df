//! A project's exports, which come last in a run, and who is kept out of them.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::words::{self, counted};
use marketkit_core::{Error, Result};
use marketkit_delivery::alerts::Occasion;
use marketkit_delivery::exports::{
    self, ExportSpec, Exported, Exporter, Screen, Servers, Suppression, Traced,
};
use marketkit_exec::Catalogue;
use marketkit_project::{Job, Place, Project};
use marketkit_store::{Commit, Severity, Snapshot, Store};

use crate::engine::Engine;
use crate::people::{Register, take_in_opt_outs};

/// The run after which a job's exports are made. One of a past day `sends` nothing.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    pub run: Option<i64>,
    pub sends: bool,
    /// Files and tables are written even if they seem up to date, since not every change on a
    /// server is seen.
    pub rewrites: bool,
}

/// Takes in the opt-outs that have arrived, brings the exports that are `due` up to date, and takes
/// whoever has opted out from all others. One that fails holds back no other. `failed` names the
/// jobs that have just failed.
pub(crate) fn export(
    engine: &Engine,
    store: &Store,
    due: &[(&Job, Due)],
    failed: &BTreeSet<&String>,
    servers: Servers,
) -> Result<()> {
    let taken = take_in_opt_outs(engine, store, None);
    let exporter = exporter(
        engine,
        store,
        suppression(&engine.project, store, failed, taken.err())?,
    );
    let mut failures = Vec::new();
    for (job, due) in due {
        failures.extend(export_job(engine, &exporter, job, *due).err());
    }
    failures.extend(rescreen(engine, store, servers).err());
    engine.first_failure(failures)
}

/// Takes whoever has opted out or been forgotten out of what is already exported.
pub(crate) fn rescreen(engine: &Engine, store: &Store, servers: Servers) -> Result<()> {
    let project = &engine.project;
    remove_unfinished(project, store)?;
    if !exports::has_exported(store)? {
        return Ok(());
    }
    // Doubt about others must not hold this up.
    let rules = Suppression {
        doubt: None,
        ..suppression(project, store, &BTreeSet::new(), None)?
    };
    let specs = project
        .jobs
        .iter()
        .flat_map(|job| job.file.export.iter().map(|spec| (job.name.as_str(), spec)));
    let published = |table: &str| {
        let Some(table) = store.current(table)? else {
            return Ok(None);
        };
        project.refuse_old_secrets([&table])?;
        Ok(Some((table.parts.clone(), trace(project, store, &table)?)))
    };
    engine.first_failure(exporter(engine, store, rules).rescreen(
        &Vec::from_iter(specs),
        &published,
        servers,
    )?)
}

/// An export or a report that was killed leaves a temporary file with its rows.
pub(crate) fn remove_unfinished(project: &Project, store: &Store) -> Result<()> {
    let mut paths = BTreeSet::from(["reports/index.html".to_owned()]);
    for job in &project.jobs {
        paths.extend(
            job.file
                .export
                .iter()
                .filter_map(|spec| spec.path.clone())
                .chain(job.file.report_file.clone()),
        );
    }
    exports::remove_unfinished(&project.root, store, paths)
}

fn exporter<'a>(engine: &'a Engine, store: &'a Store, rules: Suppression<'a>) -> Exporter<'a> {
    let Project { root, timezone, .. } = &engine.project;
    Exporter {
        root,
        timezone: *timezone,
        store,
        screen: Screen::new(store, rules),
        host: engine,
    }
}

/// From what is stored. `doubt` is why taking in opt-outs failed.
fn suppression<'a>(
    project: &Project,
    store: &'a Store,
    failed: &BTreeSet<&String>,
    mut doubt: Option<Error>,
) -> Result<Suppression<'a>> {
    let mut lists = BTreeMap::new();
    for job in &project.jobs {
        let Some(table) = &job.file.suppresses else {
            continue;
        };
        match store
            .current(table)?
            .filter(|_| !failed.contains(&job.name))
        {
            Some(list) => _ = lists.insert(table.clone(), list.parts),
            None => {
                let error = Error::failed(format!(
                    "the job `{}` has not said who must not be contacted",
                    job.name
                ));
                doubt = Some(error.fix("run that job to its end first: `marketkit run` runs all"));
            }
        }
    }
    let register = Register::read(store)?;
    Ok(Suppression {
        is_on: Register::screens_exports(project, store)? || !lists.is_empty() || doubt.is_some(),
        version: register.version(),
        opt_outs: Box::new(move || register.opt_outs(store)),
        country: project.consent_rules().country,
        lists,
        doubt,
    })
}

fn trace(project: &Project, store: &Store, table: &Snapshot) -> Result<Traced> {
    project
        .trace_stored(&Catalogue::published(store, project.timezone), |_| true)?
        .snapshot(table, &store.files)
}

fn export_job(engine: &Engine, exporter: &Exporter, job: &Job, due: Due) -> Result<()> {
    let (mut commit, mut failures) = (Commit::default(), Vec::new());
    for (index, spec) in job.file.export.iter().enumerate() {
        let Some(table) = exporter.store.current(&spec.table)? else {
            continue;
        };
        let what = format!(
            "of {} to {}",
            spec.table,
            words::printable(&spec.destination())
        );
        match export_table(engine, exporter, (job, due), spec, &table) {
            Ok(None) => {}
            Ok(Some(Exported { rows, suppressed })) => {
                let mut message = format!("exported {} {what}", counted(rows, "row"));
                if suppressed > 0 {
                    message += &format!(
                        ", without {} of people who must not be contacted",
                        words::thousands(suppressed)
                    );
                }
                engine.log(&mut commit, Some(job), due.run, Severity::Info, message);
            }
            Err(error) => {
                let error = error.within(format!(
                    "the tables are published, but the export {what} failed"
                ));
                engine.log_quietly(
                    &mut commit,
                    Some(job),
                    due.run,
                    Severity::Error,
                    error.to_string(),
                );
                engine.raise_all(
                    &mut commit,
                    Occasion::Failure,
                    job,
                    due.run,
                    error.to_string(),
                );
                failures.push(Place::new(&job.document, "export", index).locate(error));
            }
        }
    }
    if !commit.events.is_empty() {
        exporter.store.commit(&commit)?;
    }
    engine.first_failure(failures)
}

fn export_table(
    engine: &Engine,
    exporter: &Exporter,
    (job, due): (&Job, Due),
    spec: &ExportSpec,
    table: &Snapshot,
) -> Result<Option<Exported>> {
    engine.project.refuse_old_secrets([table])?;
    if !due.sends && !spec.is_local() {
        engine.say(
            Severity::Info,
            &format!(
                "{} is not sent, since the run is for a past day",
                spec.table
            ),
        );
        return Ok(None);
    }
    let traced = if exporter.screen.is_on() {
        trace(&engine.project, exporter.store, table)?
    } else {
        Traced::stamped_on(table)?.unwrap_or_default()
    };
    exporter.export(&job.name, spec, &table.parts, &traced, due.rewrites)
}
