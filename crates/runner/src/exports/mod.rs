//! Published tables, written to files or posted to a server. An export that fails is tried again by the next run.

pub(crate) mod file;
mod http;
mod outgoing;
mod screen;
pub mod text;
mod written;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, counted};
use marketkit_core::{Error, Result, frame};
use marketkit_remote::{Remote, is_remote};
use marketkit_store::rows::{fingerprint, only_in};
use marketkit_store::{Commit, Parts, Severity, Store};
use serde_json::json;

use outgoing::{Outgoing, Target};
use screen::Screen;
pub(crate) use screen::untraceable;
use written::Progress;
pub(crate) use written::{mark_unscreened, written_table};

use crate::alerts::Notice;
use crate::project::config::{ExportSpec, Occasion};
use crate::project::{Job, Place};
use crate::tables::Catalogue;
use crate::{Engine, Project, web};

const KEY_PREFIX: &str = "export/";
const MAX_BATCH_ROWS: usize = 100_000;
const MAX_RETRIES: u32 = 100;

/// The run after which a job's exports are made. One of a past day `sends` nothing.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    pub run: Option<i64>,
    pub sends: bool,
    /// Files and tables are written even if they seem up to date, since not every change on a server is seen.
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
                if !(1..=MAX_BATCH_ROWS).contains(&self.batch_rows) || self.retries > MAX_RETRIES =>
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
            "{KEY_PREFIX}{}/{}",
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
    /// Takes in the opt-outs that have arrived, brings the exports that are `due` up to date, and takes whoever has opted
    /// out from all others. One that fails holds back no other. `failed` names the jobs that have just failed.
    pub(crate) fn export(
        &self,
        store: &Store,
        due: &[(&Job, Due)],
        failed: &BTreeSet<&String>,
        sends: bool,
    ) -> Result<()> {
        let screen = Screen::new(self, store, failed, self.take_in_opt_outs(store, None))?;
        let mut failures: Vec<Error> =
            due.iter().filter_map(|(job, due)| self.export_job(store, job, *due, &screen).err()).collect();
        failures.extend(self.screen_written_exports(store, false, sends).err());
        self.first_failure(failures)
    }

    fn export_job(&self, store: &Store, job: &Job, Due { run, sends, rewrites }: Due, screen: &Screen) -> Result<()> {
        let (mut commit, mut failures) = (Commit::default(), Vec::new());
        let catalogue = Catalogue { store, staged: &[], timezone: self.project.timezone };
        for (index, spec) in job.file.export.iter().enumerate() {
            let Some(table) = store.current(&spec.table)? else { continue };
            let export = || {
                self.project.refuse_old_secrets([&table])?;
                let traced = match screen.is_on {
                    true => self.trace_stored(&catalogue, |_| true)?.snapshot(&table, &store.files)?,
                    false => crate::people::Traced::stamped_on(&table)?.unwrap_or_default(),
                };
                let (target, parts) = (&Target::of(spec), &table.parts);
                let outgoing = Outgoing { store, target, parts, traced: &traced, screen, is_rewrite: false };
                match &spec.path {
                    Some(path) if sends || !is_remote(path) => {
                        self.export_whole(&spec.key(job), path, &outgoing, rewrites)
                    }
                    None if sends => self.export_over_http(&spec.key(job), spec, &outgoing),
                    _ => {
                        self.say(
                            Severity::Info,
                            &format!("{} is not sent, since the run is for a past day", spec.table),
                        );
                        Ok(None)
                    }
                }
            };
            let outcome = export();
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

    /// `None` if what it wrote is still there and up to date.
    fn export_whole(&self, key: &str, path: &str, outgoing: &Outgoing, rewrites: bool) -> Result<Option<Exported>> {
        let mut progress = Progress::read(outgoing.store, key)?;
        let is_current = progress.basis == outgoing.basis() && progress.screened.is_some();
        if is_current && !rewrites && self.is_as_written(path, &progress)? {
            return Ok(None);
        }
        let exported = self.write_export(path, outgoing, &mut progress)?;
        progress.save(outgoing.store, key).map(|()| Some(exported))
    }

    fn is_as_written(&self, path: &str, progress: &Progress) -> Result<bool> {
        match Remote::parse(path)? {
            None => Ok(progress.stamps == written::stamps(&self.project.root, &progress.files)),
            Some(Remote::Table(table)) => table.has_rows(progress.rows),
            Some(Remote::Objects(_)) => progress.files.iter().try_fold(true, |all, file| match Remote::parse(file)? {
                Some(Remote::Objects(object)) if all => object.exists(),
                _ => Ok(false),
            }),
        }
    }

    /// Writes a table in a database, or files, and notes that in `progress`.
    fn write_export(&self, path: &str, outgoing: &Outgoing, progress: &mut Progress) -> Result<Exported> {
        let mut exported = Exported::default();
        match Remote::parse(path)? {
            Some(Remote::Table(table)) => {
                table.replace(outgoing.batches(lit(true)).map(|batch| exported.count(batch)))?
            }
            _ => self.write_files(path, outgoing, &mut progress.files, &mut exported)?,
        }
        *progress = Progress {
            stamps: written::stamps(&self.project.root, &progress.files),
            files: std::mem::take(&mut progress.files),
            rows: exported.rows,
            is_done: true,
            arrived: outgoing.parts.clone(),
            ..self.begun(outgoing)
        };
        Ok(exported)
    }

    fn begun(&self, outgoing: &Outgoing) -> Progress {
        let (written, screened) =
            (Some((outgoing.target.clone(), outgoing.traced.clone())), Some(outgoing.screen.version()));
        Progress { basis: outgoing.basis(), began: self.now(), written, screened, ..Progress::default() }
    }

    /// The file of a value that has gone keeps only its header. `known` are the paths that it has written.
    fn write_files(
        &self,
        path: &str,
        outgoing: &Outgoing,
        known: &mut BTreeSet<String>,
        exported: &mut Exported,
    ) -> Result<()> {
        let (root, mut files) = (&self.project.root, outgoing.files(path)?);
        let is_there = |file: &String| is_remote(file) || root.join(file).exists();
        for file in
            known.iter().filter(|file| outgoing.names_people() && !files.contains_key(*file) && !is_remote(file))
        {
            _ = std::fs::remove_file(root.join(file));
        }
        known.retain(is_there);
        files.retain(|file, _| !outgoing.is_rewrite || known.contains(file));
        let gone = known.iter().filter(|file| !files.contains_key(*file)).map(|file| (file, lit(false)));
        for (file, is_kept) in gone.chain(files.iter().map(|(file, is_kept)| (file, is_kept.clone()))) {
            let batches = outgoing.batches(is_kept).map(|batch| exported.count(batch));
            let write = |place: &Path| file::write(place, file::Format::of(path)?, batches, self.project.timezone);
            match Remote::parse(file)? {
                Some(Remote::Objects(object)) => {
                    let folder = outgoing.store.files.folder();
                    let copy = tempfile::NamedTempFile::new_in(folder)
                        .map_err(|error| Error::io("write in", folder, error))?;
                    let copy = copy.into_temp_path();
                    write(&copy).and_then(|()| object.upload(&copy))?;
                }
                _ => write(&root.join(file))?,
            }
        }
        known.extend(files.into_keys());
        Ok(())
    }

    fn export_over_http(&self, key: &str, spec: &ExportSpec, outgoing: &Outgoing) -> Result<Option<Exported>> {
        let (Outgoing { store, parts, .. }, basis) = (*outgoing, outgoing.basis());
        let mut progress = Progress::read(store, key)?;
        if progress.basis == basis && progress.is_done {
            return Ok(None);
        }
        // With no record of what has arrived, everything is sent again.
        let mut arrived =
            if store.files.are_sound(&progress.arrived)? { progress.arrived.clone() } else { Parts::new() };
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
            progress = Progress { arrived, ..self.begun(outgoing) };
            progress.save(store, key)?;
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
        progress.arrived = match progress.is_done && !outgoing.screen.is_on && spec.leave_out.is_empty() {
            true => parts.clone(),
            false => vec![store.files.write(rows.filter(&!BooleanChunked::from_slice("".into(), &is_due))?)?],
        };
        progress.save(store, key).and(sent).map(|()| (!due.is_empty()).then_some(Exported { rows: due.len(), barred }))
    }
}
