//! `rollback`, `vacuum` and `forget file`.

use std::collections::BTreeSet;
use std::path::Path;

use marketkit_core::words::{self, counted};
use marketkit_core::{Error, Result};
use marketkit_exec::StepState;
use marketkit_sources::SourceState;
use marketkit_store::{Commit, Severity, Snapshot, row_count};

use crate::people::take_in_opt_outs;
use crate::{Engine, Span, exports};

impl Engine {
    /// Makes an earlier snapshot of `table` current again, as a new snapshot. Unset, it is the one
    /// before the current.
    pub fn rollback(&self, table: &str, snapshot: Option<i64>) -> Result<()> {
        let store = self.write_store()?;
        let history = self.history_of(&store, table)?;
        // A rollback's parent is the state that it restored, so the step back starts from there.
        let parent = |child: &&Snapshot| {
            history
                .iter()
                .find(|snapshot| Some(snapshot.id) == child.parent)
        };
        let restored = std::iter::successors(history.last(), parent)
            .find(|snapshot| snapshot.operation != "rollback");
        let wanted = snapshot.or(restored.and_then(|current| current.parent));
        let target = history
            .iter()
            .find(|snapshot| Some(snapshot.id) == wanted)
            .ok_or_else(|| {
                let which = wanted.map_or("earlier snapshot".into(), |id| format!("snapshot {id}"));
                Error::usage(format!("`{table}` has no {which}")).fix(format!(
                    "take a snapshot_id from `marketkit history {table}`"
                ))
            })?;
        let restored = store.next_snapshot(&[], table, target.parts.clone(), self.now())?;
        let message = format!(
            "{table} is back at snapshot {} ({}), as snapshot {}; it stays so until it is next written",
            target.id,
            counted(row_count(&target.parts), "row"),
            restored.id
        );
        let restored = Snapshot {
            parent: Some(target.id),
            operation: "rollback".into(),
            origin: target.origin.clone(),
            ..restored
        };
        let temporary_tables = self
            .project
            .writers(table)
            .filter(|step| step.options.temporary)
            .map(|_| table.into())
            .collect();
        self.commit_event(
            &store,
            Commit {
                snapshots: vec![restored],
                temporary_tables,
                ..Commit::default()
            },
            message,
        )
    }

    /// Drops history and temporary tables older than `lifetime` (unset, the project's), and merges
    /// small files.
    pub fn vacuum(&self, lifetime: Option<Span>) -> Result<()> {
        let store = self.write_store()?;
        exports::remove_unfinished(&self.project, &store)?;
        let steps = || self.project.jobs.iter().flat_map(|job| job.all_steps());
        let records_of = |table: &str| {
            self.project
                .writers(table)
                .map(|step| StepState::key(step.name()))
                .collect()
        };
        let mut commit = Commit::default();
        // What a step that has left the project knew goes once the history of its tables has.
        for key in store
            .record_keys(&StepState::key(""))?
            .into_iter()
            .filter(|key| steps().all(|step| StepState::key(step.name()) != *key))
        {
            let tables = StepState::from_record(&store.record(&key)?.unwrap_or_default())?
                .outputs
                .into_keys();
            if tables
                .map(|table| store.history(&table))
                .collect::<Result<Vec<_>>>()?
                .iter()
                .all(Vec::is_empty)
            {
                commit.records.insert(key, None);
            }
        }
        store.commit(&commit)?;

        let done = store.vacuum(
            self.now() - lifetime.unwrap_or(self.project.file.lifetime).micros(),
            records_of,
        )?;
        let dropped = format!(
            "{} and {}",
            counted(done.snapshots, "snapshot"),
            counted(done.temporary_tables.len(), "temporary table")
        );
        let freed = format!(
            "{} ({:.1} MB)",
            counted(done.removed_files, "file"),
            done.freed_bytes as f64 / 1e6
        );
        let message = format!(
            "dropped {dropped}, merged {}, and removed {freed}",
            counted(done.merged_files, "small file")
        );
        self.commit_event(&store, Commit::default(), message)
    }

    /// Takes a file's rows out of its source. That content is not loaded again, even if the file is
    /// still there.
    pub fn forget_file(&self, name: &str) -> Result<()> {
        let store = self.write_store()?;
        // The file's opt-outs stay.
        if let Err(error) = take_in_opt_outs(self, &store, None) {
            self.say(Severity::Warning, &error.cause);
        }
        let resolve = |path: &Path| std::path::absolute(path).unwrap_or(path.into());
        let is_meant = |stored: &str| {
            Path::new(stored).ends_with(name)
                || resolve(&self.project.root.join(stored)) == resolve(Path::new(name))
        };
        let (mut commit, mut names, mut matched) = (Commit::default(), Vec::new(), BTreeSet::new());
        for source in self.project.file.sources.keys() {
            let mut state = SourceState::stored(&store, source)?;
            names.extend(state.entries.iter().map(|entry| entry.name.clone()));
            let gone: Vec<_> = state
                .entries
                .extract_if(.., |entry| is_meant(&entry.name))
                .collect();
            if gone.is_empty() {
                continue;
            }
            matched.extend(gone.iter().map(|entry| entry.name.clone()));
            state
                .ignored
                .extend(gone.iter().map(|entry| entry.content.clone()));
            let state = self
                .loader(&store, source)?
                .forget_files(state, gone.iter().map(|entry| entry.id).collect())?;
            // A damaged table is published once its other files have been read again.
            if !state.is_damaged {
                let snapshot = store.next_snapshot(
                    &commit.snapshots,
                    source,
                    state.rows.clone(),
                    self.now(),
                )?;
                let origin = store
                    .current(source)?
                    .map(|current| current.origin)
                    .unwrap_or_default();
                commit.snapshots.push(Snapshot {
                    operation: "forget".into(),
                    origin,
                    ..snapshot
                });
            }
            commit
                .records
                .insert(SourceState::key(source), Some(state.record()?));
            let rows = counted(
                gone.iter().map(|entry| entry.tally.read.rows).sum::<u64>(),
                "row",
            );
            self.log_quietly(
                &mut commit,
                None,
                None,
                Severity::Info,
                format!("{source}: forgot {} and its {rows}", gone[0].name),
            );
        }
        match matched.len() {
            0 => Err(
                Error::usage(format!("no source has loaded {}", words::quoted(name))).fix(format!(
                    "{}; a copy of another file is loaded under that one's name",
                    words::suggest(name, names.iter().take(50))
                )),
            ),
            1 => store.commit(&commit).inspect(|()| {
                commit
                    .events
                    .iter()
                    .for_each(|event| self.say(Severity::Info, &event.message))
            }),
            _ => Err(
                Error::usage(format!("{} could each be meant", words::list(&matched)))
                    .fix("give more of the path"),
            ),
        }
    }
}
