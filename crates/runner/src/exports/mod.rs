//! Published tables, written to files or posted to a server. An export that fails is tried again by the next run.

pub(crate) mod file;
mod http;
mod outgoing;
pub mod text;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, counted};
use marketkit_core::{Error, Result, frame};
use marketkit_remote::{Remote, Table, is_remote};
use marketkit_store::rows::{fingerprint, only_in};
use marketkit_store::{Commit, Parts, Record, Severity, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use outgoing::{Barred, Outgoing};

use crate::alerts::Notice;
use crate::project::config::{ExportSpec, Occasion};
use crate::project::{Job, Place};
use crate::{Engine, Project, web};

const MOST_BATCH_ROWS: usize = 100_000;
const MOST_RETRIES: u32 = 100;

/// How far an export has got. For one over HTTP, the record also holds the rows that have arrived.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// A fingerprint of the table's files.
    basis: String,
    /// When the delivery of those began, which tells it from an earlier one of the same rows.
    began: i64,
    is_done: bool,
    /// The paths that it has written.
    #[serde(default)]
    files: BTreeSet<String>,
}

/// The run after which a job's exports are made. One of a past day `sends` nothing.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    pub run: Option<i64>,
    pub sends: bool,
    /// Files and tables are written even if they seem up to date, since a change on a server is not seen.
    pub rewrites: bool,
}

/// What an export has just done.
#[derive(Default)]
struct Exported {
    rows: usize,
    barred: usize,
}

impl Exported {
    /// Counts a batch on its way out.
    fn count(&mut self, batch: Result<(DataFrame, usize)>) -> Result<DataFrame> {
        let (rows, barred) = batch?;
        (self.rows, self.barred) = (self.rows + rows.height(), self.barred + barred);
        Ok(rows)
    }
}

impl ExportSpec {
    pub(crate) fn destination(&self) -> String {
        let server = || Some(format!("the server {}", web::parse_url(self.url.as_ref()?)?.host_str()?));
        self.path
            .clone()
            .or_else(server)
            .unwrap_or_else(|| format!("the URL in {}", self.url_env.as_deref().unwrap_or_default()))
    }

    pub(crate) fn check(&self, project: &Project) -> Result<()> {
        let refuse = |key: &str, cause: &str, fix: &str| Err(Error::usage(cause).fix(fix).about(key));
        match (&self.path, &self.url, &self.url_env) {
            (Some(_), None, None) if self.only_changed || self.token_env.is_some() => refuse(
                "path",
                "a file always gets the whole table, and needs no token",
                "remove `only_changed` and `token_env`",
            ),
            (Some(path), None, None) => {
                let target = resolved(&project.root, path);
                let is_read = |read: &str| {
                    target.starts_with(resolved(&project.root, read))
                        || glob::Pattern::new(&resolved(&project.root, read).to_string_lossy())
                            .is_ok_and(|pattern| pattern.matches_path(&target))
                };
                // A source passes over a project that lies below its folder.
                let is_above = |read: &str| {
                    target.starts_with(resolved(&project.root, "."))
                        && resolved(&project.root, "..").starts_with(resolved(&project.root, read))
                };
                if is_read("warehouse")
                    || project.file.sources.values().any(|source| is_read(&source.path) && !is_above(&source.path))
                {
                    return refuse(
                        "path",
                        "the export would write among the files that the project reads",
                        "write to another folder, such as exports/",
                    );
                }
                match Remote::parse(path)? {
                    Some(Remote::Table(_)) if path.contains('{') => {
                        refuse("path", "a table cannot be split by a column", "take the `{…}` out")
                    }
                    Some(Remote::Table(_)) => Ok(()),
                    _ => file::Format::of(path).map(drop),
                }
            }
            (None, Some(url), None) if web::parse_url(url).is_none_or(|url| url.password().is_some()) => refuse(
                "url",
                "this is not an http or https URL without a password",
                "correct it; a secret one goes in the environment, as `url_env`",
            ),
            (None, Some(_), None) | (None, None, Some(_))
                if !(1..=MOST_BATCH_ROWS).contains(&self.batch_rows) || self.retries > MOST_RETRIES =>
            {
                refuse(
                    "batch_rows",
                    "`batch_rows` or `retries` is out of range",
                    "give 1 to 100,000 rows, and up to 100 retries",
                )
            }
            (None, Some(_), None) | (None, None, Some(_)) => Ok(()),
            _ => refuse("table", "an export has exactly one destination", "give one of `path`, `url` and `url_env`"),
        }
    }

    fn key(&self, job: &Job) -> String {
        format!(
            "export/{}/{}",
            job.name,
            fingerprint(json!([self.table, self.path, self.url, self.url_env]).to_string())
        )
    }
}

/// Absolute, and without `.` and `..`.
pub(crate) fn resolved(root: &Path, path: &str) -> PathBuf {
    let (full, mut clean) = (root.join(path), PathBuf::new());
    for part in std::path::absolute(&full).unwrap_or(full).components() {
        if part == Component::ParentDir { _ = clean.pop() } else { clean.push(part) }
    }
    clean
}

impl Engine {
    /// Brings each of the job's exports up to date. One that fails holds back no other. `failed` names the jobs that have just failed.
    pub(crate) fn export(
        &self,
        store: &Store,
        job: &Job,
        Due { run, sends, rewrites }: Due,
        failed: &BTreeSet<&String>,
    ) -> Result<()> {
        let (mut commit, mut failures, barred) =
            (Commit::default(), Vec::new(), Barred::new(&self.project, store, failed)?);
        for (index, spec) in job.file.export.iter().enumerate() {
            let Some(table) = store.current(&spec.table)? else { continue };
            let outgoing = Outgoing { store, spec, parts: &table.parts, barred: &barred, rewrites };
            let outcome = self.project.refuse_old_secrets([&table]).and_then(|()| match &spec.path {
                Some(path) if !is_remote(path) => self.export_files(&spec.key(job), path, &outgoing),
                _ if !sends => {
                    self.say(Severity::Info, &format!("{} is not sent, since the run is for a past day", spec.table));
                    Ok(None)
                }
                Some(path) => match Remote::parse(path)? {
                    Some(Remote::Table(table)) => self.export_table(&spec.key(job), &table, &outgoing),
                    _ => self.export_files(&spec.key(job), path, &outgoing),
                },
                None => self.export_over_http(job, &outgoing),
            });
            let what = format!("of {} to {}", spec.table, words::printable(&spec.destination()));
            match outcome {
                Ok(None) => {}
                Ok(Some(Exported { rows, barred })) => {
                    let without = if barred > 0 {
                        format!(", without {} of people who must not be contacted", words::thousands(barred))
                    } else {
                        String::new()
                    };
                    self.log(
                        &mut commit,
                        Some(job),
                        run,
                        Severity::Info,
                        format!("exported {} {what}{without}", counted(rows, "row")),
                    );
                }
                Err(error) => {
                    let error = error.within(format!("the tables are published, but the export {what} failed"));
                    self.log_quietly(&mut commit, Some(job), run, Severity::Error, error.to_string());
                    self.raise_all(&mut commit, Occasion::Failure, &Notice::new(job, run, error.to_string()));
                    failures.push(Place::new(&job.document, "export", index).locate(error));
                }
            }
        }
        if !commit.events.is_empty() {
            store.commit(&commit)?;
        }
        self.first_failure(failures)
    }

    /// `None` if the files are up to date. The file of a value that has gone keeps only its header.
    fn export_files(&self, key: &str, path: &str, outgoing: &Outgoing) -> Result<Option<Exported>> {
        let (store, root) = (outgoing.store, &self.project.root);
        let basis = |files: &BTreeSet<String>| {
            let states =
                files.iter().map(|file| root.join(file).metadata().ok().map(|own| (own.len(), own.modified().ok())));
            fingerprint(json!([outgoing.basis(), states.collect::<Vec<_>>()]).to_string())
        };
        let mut progress: Progress = store.value(key)?;
        if progress.basis == basis(&progress.files) && !outgoing.rewrites {
            return Ok(None);
        }
        let (files, mut exported) = (outgoing.files(path)?, Exported::default());
        let gone = progress
            .files
            .iter()
            .filter(|file| !files.contains_key(*file) && (is_remote(file) || root.join(file).exists()));
        for (file, is_kept) in
            gone.map(|file| (file, lit(false))).chain(files.iter().map(|(file, is_kept)| (file, is_kept.clone())))
        {
            let batches = outgoing.batches(is_kept).map(|batch| exported.count(batch));
            let write = |place: &Path| file::write(place, file::Format::of(path)?, batches, self.project.timezone);
            match Remote::parse(file)? {
                Some(Remote::Objects(object)) => {
                    let folder = store.files.folder();
                    let copy = tempfile::NamedTempFile::new_in(folder)
                        .map_err(|error| Error::io("write in", folder, error))?;
                    let copy = copy.into_temp_path();
                    write(&copy).and_then(|()| object.upload(&copy))?;
                }
                _ => write(&root.join(file))?,
            }
        }
        progress.files.extend(files.into_keys());
        let progress = Progress { basis: basis(&progress.files), began: self.now(), is_done: true, ..progress };
        save(store, key, &progress, Parts::new()).map(|()| Some(exported))
    }

    fn export_table(&self, key: &str, table: &Table, outgoing: &Outgoing) -> Result<Option<Exported>> {
        let (basis, mut exported) = (outgoing.basis(), Exported::default());
        if outgoing.store.value::<Progress>(key)?.basis == basis && !outgoing.rewrites {
            return Ok(None);
        }
        table.replace(outgoing.batches(lit(true)).map(|batch| exported.count(batch)))?;
        let progress = Progress { basis, began: self.now(), is_done: true, ..Progress::default() };
        save(outgoing.store, key, &progress, Parts::new()).map(|()| Some(exported))
    }

    fn export_over_http(&self, job: &Job, outgoing: &Outgoing) -> Result<Option<Exported>> {
        let Outgoing { store, spec, parts, .. } = *outgoing;
        let (key, basis) = (spec.key(job), outgoing.basis());
        let (mut progress, mut arrived): (Progress, Parts) =
            (store.value(&key)?, store.record(&key)?.unwrap_or_default().parts("arrived"));
        if progress.basis == basis && progress.is_done {
            return Ok(None);
        }
        let (rows, barred) = outgoing.allowed(store.files.scan(parts)?)?;
        let before = frame::collect(store.files.scan(&arrived)?)?;
        let (is_new, is_shorter) = match before.schema() == rows.schema() {
            true => (only_in(&rows, &before)?, only_in(&before, &rows)?.any()),
            false => (BooleanChunked::full("".into(), true, rows.height()), false),
        };
        let mut is_due: Vec<bool> = is_new.iter().flatten().collect();
        if progress.basis != basis {
            // A table that was written again with the same rows is no news.
            if !spec.only_changed && (is_new.any() || is_shorter) {
                (is_due, arrived) = (vec![true; rows.height()], Parts::new());
            }
            progress = Progress { basis, began: self.now(), ..Progress::default() };
            save(store, &key, &progress, arrived)?;
        }

        let due: Vec<IdxSize> = (0..).zip(&is_due).filter_map(|(row, is_due)| is_due.then_some(row)).collect();
        let send = |receiver: http::Receiver| {
            let mut left = due.len();
            due.chunks(spec.batch_rows).try_for_each(|batch| {
                let mut objects = Vec::new();
                let _ = text::each_object(&rows.take(&IdxCa::from_slice("".into(), batch))?, |object| {
                    objects.push(object);
                    Ok(())
                });
                let (objects, table) = (objects.join(",\n"), text::json_text(&spec.table));
                // Counted from the end, a batch has the same key when a later run resumes.
                let id = format!("marketkit-{}", fingerprint(format!("{key} {} {left} {objects}", progress.began)));
                receiver.send(&id, &format!("{{\"id\": \"{id}\", \"table\": {table}, \"rows\": [\n{objects}\n]}}"))?;
                batch.iter().for_each(|&row| is_due[row as usize] = false);
                left -= batch.len();
                Ok(())
            })
        };
        let sent = if due.is_empty() { Ok(()) } else { http::Receiver::new(self, spec).and_then(send) };
        progress.is_done = sent.is_ok();
        let arrived = match progress.is_done && barred == 0 && spec.leave_out.is_empty() {
            true => parts.clone(),
            false => vec![store.files.write(rows.filter(&!BooleanChunked::from_slice("".into(), &is_due))?)?],
        };
        save(store, &key, &progress, arrived)
            .and(sent)
            .map(|()| (!due.is_empty()).then_some(Exported { rows: due.len(), barred }))
    }
}

fn save(store: &Store, key: &str, progress: &Progress, arrived: Parts) -> Result<()> {
    let record = Record { contents: [("arrived".into(), arrived)].into(), ..Record::of(progress)? };
    store.commit(&Commit { records: [(key.into(), Some(record))].into(), ..Commit::default() })
}
