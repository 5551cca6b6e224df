//! The report's files.

use std::io::Write;
use std::path::{Path, PathBuf};

use marketkit_core::{Error, Result, words};
use marketkit_delivery::exports::replace_file;
use marketkit_project::{Job, Project};
use marketkit_report::{ASSETS, Branding, JobReport, Scripts, render};
use marketkit_store::{Severity, Store};

use crate::Engine;

pub(crate) const KEY_PREFIX: &str = "report/";
const INDEX: &str = "reports/index.html";

/// A report from before the job's sources were protected is under another key, and so is never
/// shown again.
pub(super) fn key(job: &Job) -> String {
    format!(
        "{KEY_PREFIX}{}{}",
        job.name,
        if job.is_guarded { "/guarded" } else { "" }
    )
}

/// Where a run that fails says so, until the next that makes the job's report.
pub(crate) fn failure_key(job: &Job) -> String {
    format!("{}/failure", key(job))
}

/// The jobs that have a part of the report, each with its part.
pub(crate) fn published<'a>(
    project: &'a Project,
    store: &Store,
) -> Result<Vec<(&'a Job, JobReport)>> {
    let mut reports = Vec::new();
    for job in &project.jobs {
        let Some(record) = store.record(&key(job))? else {
            continue;
        };
        let (_, mut report): (String, JobReport) = record.read()?;
        report.returns.take_if(|_| job.file.returns.is_none());
        report.failure = store.value(&failure_key(job))?;
        reports.push((job, report));
    }
    Ok(reports)
}

/// Writes the pages from what is published, if anything is. Returns whether it was.
pub(crate) fn write(engine: &Engine, store: &Store) -> Result<bool> {
    let (jobs, reports): (Vec<&Job>, Vec<JobReport>) =
        published(&engine.project, store)?.into_iter().unzip();
    if reports.is_empty() {
        return Ok(false);
    }
    let root = &engine.project.root;
    for (job, report) in jobs.iter().zip(&reports) {
        if let Some(file) = &job.file.report_file {
            save(
                engine,
                std::slice::from_ref(report),
                &root.join(file),
                Scripts::Inside,
            )?;
        }
    }
    for (name, script) in ASSETS {
        let path = root.join("reports").join(name);
        if !std::fs::read(&path).is_ok_and(|there| there == script.as_bytes()) {
            replace(&path, script)?;
        }
    }
    save(engine, &reports, &root.join(INDEX), Scripts::Beside).map(|()| true)
}

/// Removes the pages, which may name someone who is being forgotten.
pub(crate) fn remove(engine: &Engine) -> Result<()> {
    let own = engine
        .project
        .jobs
        .iter()
        .filter_map(|job| job.file.report_file.as_deref());
    let mut pages = own
        .chain([INDEX])
        .map(|file| engine.project.root.join(file))
        .filter(|page| page.exists());
    pages.try_for_each(|page| {
        std::fs::remove_file(&page).map_err(|error| Error::io("remove", &page, error))
    })
}

fn save(engine: &Engine, jobs: &[JobReport], path: &Path, scripts: Scripts) -> Result<()> {
    let (root, spec) = (&engine.project.root, &engine.project.file.report);
    let branding = Branding {
        title: spec.title.clone(),
        logo: spec.read_logo(root)?,
        colour: spec.colour.clone(),
        labels: spec.labels.clone(),
    };
    replace(path, &render(jobs, &branding, scripts)?)?;
    engine.say(
        Severity::Info,
        &format!(
            "report: {}",
            path.strip_prefix(".").unwrap_or(path).display()
        ),
    );
    Ok(())
}

fn replace(path: &Path, text: &str) -> Result<()> {
    replace_file(path, |out| out.write_all(text.as_bytes())).map_err(|error| {
        Error::io("write", path, error)
            .fix("the tables are published; check the folder and its free space, then run `marketkit report`")
    })
}

fn nothing_published() -> Error {
    Error::usage("there is no report yet").fix("run `marketkit run` first")
}

impl Engine {
    /// Writes the report again from what is published, and returns the path of its first page.
    pub fn write_report(&self) -> Result<PathBuf> {
        write(self, &self.write_store()?.store)?
            .then(|| self.project.root.join(INDEX))
            .ok_or_else(nothing_published)
    }

    /// Writes the whole report as one file that can be sent. Lists of people stay out unless it is
    /// `with_people`.
    pub fn write_single_file(&self, path: &Path, with_people: bool) -> Result<()> {
        if !path.extension().is_some_and(|ending| {
            ["html", "htm"]
                .iter()
                .any(|own| ending.eq_ignore_ascii_case(own))
        }) {
            return Err(Error::usage("a report is a web page").fix("end the file's name in .html"));
        }
        let store = self.write_store()?;
        let mut reports: Vec<JobReport> = published(&self.project, &store)?
            .into_iter()
            .map(|(_, own)| own)
            .collect();
        if reports.is_empty() {
            return Err(nothing_published());
        }
        if !with_people
            && let lists @ 1.. = reports
                .iter_mut()
                .map(JobReport::remove_people)
                .sum::<usize>()
        {
            let message = format!(
                "left out {} that may name people; `--with-people` keeps them",
                words::counted(lists, "table")
            );
            self.say(Severity::Info, &message);
        }
        save(self, &reports, path, Scripts::Inside)
    }
}
