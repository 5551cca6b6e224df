//! What each export has written, and keeping that clear of people who have since opted out or been forgotten.

use std::collections::BTreeSet;
use std::path::Path;

use marketkit_core::{Result, words};
use marketkit_remote::is_remote;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Commit, Parts, Record, Severity, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::outgoing::{Outgoing, Target};
use super::screen::Screen;
use super::{KEY_PREFIX, file};
use crate::Engine;
use crate::people::Traced;
use crate::tables::Catalogue;

/// How far an export has got.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    /// A fingerprint of the table's files and of all else that decides the rows.
    pub basis: String,
    /// When the delivery of those began, which tells it from an earlier one of the same rows.
    pub began: i64,
    pub is_done: bool,
    /// The paths that it has written.
    pub files: BTreeSet<String>,
    /// A fingerprint of their sizes and times.
    pub stamps: String,
    /// How many rows have gone out.
    pub rows: usize,
    /// What it takes to write them again, once the job may have changed.
    pub written: Option<(Target, Traced)>,
    /// The version of the opt-outs that they have been screened against. `None` once someone has been forgotten.
    pub screened: Option<String>,
    /// The table as it was written or, for a server, the rows that have arrived.
    #[serde(skip)]
    pub arrived: Parts,
}

impl Progress {
    pub fn read(store: &Store, key: &str) -> Result<Self> {
        let Some(record) = store.record(key)? else { return Ok(Self::default()) };
        Ok(Self { arrived: record.parts("arrived"), ..record.read()? })
    }

    fn record(&self) -> Result<Record> {
        Ok(Record { contents: [("arrived".into(), self.arrived.clone())].into(), ..Record::of(self)? })
    }

    pub fn save(&self, store: &Store, key: &str) -> Result<()> {
        store.commit(&Commit { records: [(key.into(), Some(self.record()?))].into(), ..Commit::default() })
    }
}

pub(super) fn stamps(root: &Path, files: &BTreeSet<String>) -> String {
    let states = files.iter().map(|file| root.join(file).metadata().ok().map(|own| (own.len(), own.modified().ok())));
    fingerprint(json!(states.collect::<Vec<_>>()).to_string())
}

/// If `record` is an export's, its table and that table's people.
pub(crate) fn written_table(key: &str, record: &Record) -> Result<Option<(String, Traced)>> {
    let progress = key.starts_with(KEY_PREFIX).then(|| record.read::<Progress>()).transpose()?;
    Ok(progress.and_then(|progress| progress.written).map(|(target, traced)| (target.table, traced)))
}

/// Has every export written again, by the next command if not by this one.
pub(crate) fn mark_unscreened(store: &Store, commit: &mut Commit) -> Result<()> {
    for key in store.record_keys(KEY_PREFIX)? {
        let progress = Progress { screened: None, ..Progress::read(store, &key)? };
        commit.records.insert(key, Some(progress.record()?));
    }
    Ok(())
}

impl Engine {
    /// Writes each file or table that is out there again, from the rows that it was written from, if someone has opted
    /// out or been forgotten since. Those on a server wait unless it `sends`, and fail it only if it `must_reach` them.
    pub(crate) fn screen_written_exports(&self, store: &Store, must_reach: bool, sends: bool) -> Result<()> {
        self.remove_unfinished_exports(store)?;
        let (keys, mut failures) = (store.record_keys(KEY_PREFIX)?, Vec::new());
        if keys.is_empty() {
            return Ok(());
        }
        let screen = Screen::new(self, store, &BTreeSet::new(), Ok(()))?.without_doubt();
        let specs =
            || self.project.jobs.iter().flat_map(|job| job.file.export.iter().map(move |spec| (spec.key(job), spec)));
        for key in keys {
            let mut progress = Progress::read(store, &key)?;
            let spec = specs().find(|(own, _)| *own == key).map(|(_, spec)| spec);
            let Some(target) = progress.written.as_ref().map(|own| own.0.clone()).or(spec.map(Target::of)) else {
                continue;
            };
            let Some(path) = target.path.clone().filter(|_| progress.screened != Some(screen.version())) else {
                continue;
            };
            // What an export that has left the project wrote is touched only while it is as it was written.
            let is_ours =
                spec.is_some() || (!is_remote(&path) && progress.stamps == stamps(&self.project.root, &progress.files));
            if !is_ours || (is_remote(&path) && !sends) {
                continue;
            }
            let mut rewrite = || {
                if progress.written.is_none() || !store.files.are_sound(&progress.arrived)? {
                    let Some(table) = store.current(&target.table)? else { return Ok(()) };
                    self.project.refuse_old_secrets([&table])?;
                    let catalogue = Catalogue { store, staged: &[], timezone: self.project.timezone };
                    let traced = self.trace_stored(&catalogue, |_| true)?.snapshot(&table, &store.files)?;
                    (progress.written, progress.arrived) = (Some((target.clone(), traced)), table.parts);
                }
                let (traced, parts) =
                    (progress.written.clone().map(|own| own.1).unwrap_or_default(), progress.arrived.clone());
                let outgoing = Outgoing {
                    store,
                    target: &target,
                    parts: &parts,
                    traced: &traced,
                    screen: &screen,
                    is_rewrite: true,
                };
                let (before, written) = (progress.rows, self.write_export(&path, &outgoing, &mut progress)?);
                if let fewer @ 1.. = before.saturating_sub(written.rows) {
                    self.say(
                        Severity::Info,
                        &format!("took {} out of {}", words::counted(fewer, "row"), words::printable(&path)),
                    );
                }
                progress.basis.clear();
                progress.save(store, &key)
            };
            match rewrite().map_err(|error: marketkit_core::Error| {
                error.within(format!(
                    "{} may still hold someone who has opted out or been forgotten",
                    words::printable(&path)
                ))
            }) {
                Err(error) if is_remote(&path) && !must_reach => self.say(Severity::Warning, &error.cause),
                outcome => failures.extend(outcome.err()),
            }
        }
        self.first_failure(failures)
    }

    /// An export or a report that was killed leaves a temporary file with its rows.
    pub(crate) fn remove_unfinished_exports(&self, store: &Store) -> Result<()> {
        let mut paths = BTreeSet::from(["reports/index.html".to_owned()]);
        for job in &self.project.jobs {
            paths.extend(
                job.file.export.iter().filter_map(|spec| spec.path.clone()).chain(job.file.report_file.clone()),
            );
        }
        for key in store.record_keys(KEY_PREFIX)? {
            paths.extend(Progress::read(store, &key)?.written.and_then(|(target, _)| target.path));
        }
        paths
            .iter()
            .filter(|path| !is_remote(path))
            .try_for_each(|path| file::remove_unfinished(&self.project.root, path))
    }
}
