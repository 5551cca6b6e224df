//! `verify` and `backup`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use marketkit_core::prelude::*;
use marketkit_core::words::counted;
use marketkit_delivery::exports::resolved;
use marketkit_exec::{Accumulation, StepState};
use marketkit_sources::SourceState;
use marketkit_store::{Commit, Part, Severity, Store, copy_durably};

use crate::Engine;
use crate::people::Register;

/// What a project needs besides its warehouse, its sources, and the files that its steps name.
pub(crate) const PROJECT_FILES: [&str; 7] = [
    "marketkit.toml",
    ".gitignore",
    ".origins",
    "jobs",
    "sql",
    "layouts",
    "keys",
];

/// What can be done about a lost file. The gravest comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    Restart,
    Drop,
    Run,
    Reload,
    GiveUp,
    Rebuild,
}

impl Engine {
    /// Reads every stored file against its checksum. Returns a row for each that is lost or
    /// damaged.
    pub fn verify(&self) -> Result<DataFrame> {
        let mut last = None;
        // `vacuum` and `forget` may remove files meanwhile, so damage counts once it has been seen
        // twice.
        loop {
            let store = self.read_store()?;
            store.check_catalogue()?;
            let store = store.detached()?;
            let parts = store.all_parts()?;
            let damaged: Vec<Part> = store.files.damaged(&parts)?.into_iter().cloned().collect();
            if damaged.is_empty() {
                self.say(
                    Severity::Info,
                    &format!(
                        "the catalogue and {} are sound",
                        counted(parts.len(), "stored file")
                    ),
                );
            }
            if damaged.is_empty() || last.as_ref() == Some(&damaged) {
                return self.describe_damage(&store, &damaged);
            }
            last = Some(damaged);
        }
    }

    /// Gives up the history, working files and private releases that are lost or damaged, and the
    /// rows of tables that grew run by run. Sources, the privacy ledger and the opt-outs stay as
    /// they are.
    pub fn drop_lost(&self) -> Result<()> {
        let (store, mut commit) = (self.write_store()?, Commit::default());
        for key in store
            .record_keys("")?
            .into_iter()
            .filter(|key| key != Register::KEY && !key.starts_with(&SourceState::key("")))
        {
            let mut record = store.record(&key)?.unwrap_or_default();
            let lost: Vec<Part> = store
                .files
                .damaged(record.contents.values().flatten())?
                .into_iter()
                .cloned()
                .collect();
            if lost.is_empty() {
                continue;
            }
            if key.starts_with(&StepState::key("")) {
                let mut state = StepState::from_record(&record)?;
                let had = state.outputs.len();
                state
                    .outputs
                    .retain(|_, parts| !parts.iter().any(|part| lost.contains(part)));
                if state.accumulation == Accumulation::Intervals && state.outputs.len() < had {
                    return Err(Error::usage(
                        "a table that is written by interval can be made anew",
                    )
                    .fix("use `marketkit run` first"));
                }
                record = state.restarted().record()?;
            } else {
                record
                    .contents
                    .values_mut()
                    .for_each(|parts| parts.retain(|part| !lost.contains(part)));
            }
            // These are nothing without their files. A release that is asked for again is paid for
            // again.
            let is_void = ["privacy/release/", "resume/", "reconciliation/"]
                .iter()
                .any(|start| key.starts_with(start));
            commit.records.insert(key, (!is_void).then_some(record));
        }
        let records = counted(commit.records.len(), "record");
        let snapshots = counted(
            store.drop_damaged(store.all_snapshots()?)?.len(),
            "snapshot",
        );
        self.commit_event(
            &store,
            commit,
            format!(
                "gave up {snapshots} and {records} that were lost or damaged; `marketkit run` makes the tables anew"
            ),
        )
    }

    fn describe_damage(&self, store: &Store, damaged: &[Part]) -> Result<DataFrame> {
        let mut holders: BTreeMap<&str, BTreeSet<(Remedy, String)>> = BTreeMap::new();
        let mut note = |parts: &[Part], remedy: Remedy, what: String| {
            let files = || parts.iter().flat_map(Part::files);
            let is_held = |part: &&Part| files().any(|own| own.file == part.file);
            for part in damaged.iter().filter(is_held) {
                holders
                    .entry(&part.file)
                    .or_default()
                    .insert((remedy, what.clone()));
            }
        };
        for snapshot in store
            .all_snapshots()?
            .into_iter()
            .filter(|_| !damaged.is_empty())
        {
            let table = snapshot.table;
            match () {
                () if store
                    .current(&table)?
                    .is_none_or(|current| current.id != snapshot.id) =>
                {
                    note(
                        &snapshot.parts,
                        Remedy::Drop,
                        format!("the history of {table}"),
                    )
                }
                () if self.project.file.sources.contains_key(&table) => {
                    note(&snapshot.parts, Remedy::Reload, table)
                }
                () if self.project.writers(&table).any(|step| {
                    step.accumulation == Accumulation::EveryRun
                        || step.properties.disclosure.is_some()
                }) =>
                {
                    note(&snapshot.parts, Remedy::GiveUp, table)
                }
                () => note(&snapshot.parts, Remedy::Run, table),
            }
        }
        for key in store.record_keys("")? {
            let parts: Vec<Part> = store
                .record(&key)?
                .unwrap_or_default()
                .contents
                .into_values()
                .flatten()
                .collect();
            match key.split_once('/') {
                _ if key == Register::KEY => {
                    note(&parts, Remedy::Rebuild, "the record of opt-outs".into())
                }
                Some(("privacy", _)) => note(&parts, Remedy::GiveUp, "a private release".into()),
                Some(("source", source)) => note(&parts, Remedy::Reload, source.into()),
                Some(("step" | "reconciliation", _)) => note(
                    &parts,
                    Remedy::Restart,
                    "the working files of a step".into(),
                ),
                _ => note(&parts, Remedy::Drop, "the working files of a run".into()),
            }
        }
        let gravest =
            |held: &BTreeSet<(Remedy, String)>| held.last().map_or(Remedy::Run, |own| own.0);
        let affected = |held: &BTreeSet<(Remedy, String)>| {
            words::short_list(
                held.iter()
                    .filter(|own| own.0 == gravest(held))
                    .map(|own| &own.1),
                5,
            )
        };
        let remedy = |held| match gravest(held) {
            Remedy::Drop => {
                "copy it from a backup, or give it up with `marketkit verify --drop-lost`"
            }
            Remedy::Restart | Remedy::Run => "`marketkit run` makes it anew",
            Remedy::Reload => {
                "`marketkit run` reads the source's files again, and names any that are gone"
            }
            Remedy::GiveUp => {
                "it exists only in backups; without one, start anew with `marketkit verify --drop-lost`"
            }
            Remedy::Rebuild => {
                "it exists only in backups; without one, start anew with `marketkit opt-outs --rebuild`"
            }
        };
        let state = |file: &&str| {
            if store.files.folder().join(file).exists() {
                "damaged"
            } else {
                "missing"
            }
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column(
                "file",
                holders.keys().map(|file| format!("warehouse/data/{file}")),
            ),
            frame::text_column("state", holders.keys().map(state)),
            frame::text_column("affects", holders.values().map(affected)),
            frame::text_column("remedy", holders.values().map(remedy)),
        ])?)
    }

    /// Copies the project, with its warehouse as one commit left it and without its sources' files,
    /// into the new folder `target`. It takes no lock, so a run may go on.
    pub fn back_up(&self, target: &Path) -> Result<()> {
        let root = &self.project.root;
        if fs::read_dir(target).map_or(target.exists(), |mut entries| entries.next().is_some()) {
            return Err(Error::usage(format!(
                "{} is not an empty folder, and no backup is ever overwritten",
                target.display()
            ))
            .fix("name a new folder, such as one with today's date"));
        }
        let whole =
            std::path::absolute(target).map_err(|error| Error::io("write", target, error))?;
        let mut own_folders = PROJECT_FILES
            .into_iter()
            .chain(["warehouse"])
            .map(|name| resolved(root, name));
        if own_folders.any(|folder| resolved(&whole, ".").starts_with(folder)) {
            return Err(Error::usage("a backup cannot lie inside what it copies")
                .fix("name a folder outside the project"));
        }
        if self.read_store()?.table_names()?.is_empty()
            && !self.warehouse().join("catalogue.sqlite").exists()
        {
            return Err(
                Error::usage("the project has stored nothing yet").fix("run `marketkit run` first")
            );
        }
        // It gets its name once it is whole, so that half a backup is never taken for one.
        let parent = whole.parent().unwrap_or(&whole);
        let unwritable = |error| {
            Error::io("write", target, error).fix("check the folder's permissions and free space")
        };
        let scratch = fs::create_dir_all(parent)
            .and_then(|()| tempfile::TempDir::with_prefix_in(".backup-", parent));
        let scratch = scratch.map_err(unwritable)?;
        let lost = Store::back_up(&self.warehouse(), &scratch.path().join("warehouse"))?;
        if !lost.is_empty() {
            return Err(Error::failed(format!(
                "no backup was made, because of {} lost or damaged",
                counted(lost.len(), "stored file")
            ))
            .fix("`marketkit verify` says what to do"));
        }
        let steps = self.project.jobs.iter().flat_map(|job| job.all_steps());
        let named = steps
            .flat_map(|step| &step.place.files)
            .map(|(_, file)| file.name.as_str());
        for name in PROJECT_FILES
            .into_iter()
            .chain(named)
            .chain(self.project.file.report.logo.as_deref())
        {
            copy_tree(&root.join(name), &scratch.path().join(name))
                .map_err(|error| Error::io("copy", &root.join(name), error))?;
        }
        _ = fs::remove_dir(target);
        fs::rename(scratch.path(), target)
            .and_then(|()| marketkit_store::sync_folder(parent))
            .map_err(unwritable)?;
        self.say(
            Severity::Info,
            &format!(
                "backed up to {}; to restore, copy its folder `warehouse` in place of the project's",
                target.display()
            ),
        );
        Ok(())
    }
}

/// What is missing, or has been copied, is passed over.
fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    if from.is_dir() {
        fs::read_dir(from)?.try_for_each(|entry| {
            entry.and_then(|entry| copy_tree(&entry.path(), &to.join(entry.file_name())))
        })
    } else if from.exists() && !to.exists() {
        to.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| copy_durably(from, to))
    } else {
        Ok(())
    }
}
