//! Changing the past: expiring history, merging small files, and rewriting files everywhere they
//! are used.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;

use marketkit_core::{Error, Result};

use crate::catalogue::{failed, json};
use crate::files::small_runs;
use crate::{Commit, Part, Parts, Replacement, Snapshot, Store};

#[derive(Debug, Default)]
pub struct Vacuumed {
    pub snapshots: usize,
    pub temporary_tables: Vec<String>,
    pub merged_files: usize,
    pub removed_files: usize,
    pub freed_bytes: u64,
}

impl Store {
    /// Drops the snapshots that stopped being current before `cutoff`, and the temporary tables
    /// last written before it with the records in `records_of`; then merges small files, takes
    /// deleted rows out of theirs, and frees unused ones.
    pub fn vacuum(
        &self,
        cutoff: i64,
        records_of: impl Fn(&str) -> Vec<String>,
    ) -> Result<Vacuumed> {
        let mut done = Vacuumed::default();
        self.transaction(|| {
            let expired = "delete from tables where temporary and (select made_at from snapshots where id = snapshot_id) <= ? returning name";
            done.temporary_tables = self.select(expired, [cutoff], |row| row.get(0))?;
            for key in done.temporary_tables.iter().flat_map(|table| records_of(table)) {
                self.execute("delete from records where key = ?", [key])?;
            }
            let superseded = "delete from snapshots as old where id not in (select snapshot_id from tables) and coalesce(\
                (select made_at from snapshots where table_name = old.table_name and id > old.id order by id limit 1), made_at) <= ?";
            done.snapshots = self.execute(superseded, [cutoff])?;
            Ok(())
        })?;
        // Freed first, since a full disk is a reason to vacuum.
        let (files, bytes) = self.sweep()?;

        let mut merges: Vec<(Parts, Parts)> = Vec::new();
        for table in self.table_names()? {
            let parts = self
                .current(&table)?
                .map(|snapshot| snapshot.parts)
                .unwrap_or_default();
            let is_several = |run: &&[Part]| run.iter().flat_map(Part::files).count() > 1;
            for run in small_runs(&parts, Part::is_small).filter(is_several) {
                done.merged_files += run.len();
                merges.push((run.to_vec(), self.files.merge(run)?));
            }
        }
        let merge = |parts: &mut Parts| {
            for (run, merged) in &merges {
                if let Some(start) = parts.windows(run.len()).position(|window| window == run) {
                    parts.splice(start..start + run.len(), merged.clone());
                }
            }
        };
        self.edit_everywhere(
            merges.iter().flat_map(|(_, merged)| merged),
            merge,
            &Commit::default(),
        )?;
        let (more_files, more_bytes) = self.sweep()?;
        Ok(Vacuumed {
            removed_files: files + more_files,
            freed_bytes: bytes + more_bytes,
            ..done
        })
    }

    /// Drops those of `snapshots` that cannot be read, and returns them. A table whose current one
    /// goes is unpublished.
    pub fn drop_damaged(&self, snapshots: Vec<Snapshot>) -> Result<Vec<Snapshot>> {
        let mut damaged = Vec::new();
        for snapshot in snapshots {
            damaged.extend((!self.files.are_sound(&snapshot.parts)?).then_some(snapshot));
        }
        self.transaction(|| {
            damaged.iter().try_for_each(|snapshot| {
                self.execute("delete from tables where snapshot_id = ?", [snapshot.id])?;
                self.execute("delete from snapshots where id = ?", [snapshot.id])
                    .map(drop)
            })
        })?;
        Ok(damaged)
    }

    /// Every file that a snapshot or a record holds, with all its rows.
    pub fn all_parts(&self) -> Result<Parts> {
        let held = self.held_parts()?;
        let files = held.iter().flat_map(Part::files);
        let files: BTreeMap<_, _> = files.map(|part| (&part.file, part.whole())).collect();
        Ok(files.into_values().collect())
    }

    fn held_parts(&self) -> Result<HashSet<Part>> {
        let mut lists: Vec<Parts> =
            self.select("select parts from snapshots", [], |row| json(row, 0))?;
        let contents: Vec<BTreeMap<String, Parts>> =
            self.select("select contents from records", [], |row| json(row, 0))?;
        lists.extend(contents.into_iter().flat_map(BTreeMap::into_values));
        Ok(lists.into_iter().flatten().collect())
    }

    /// Puts each replacement where its file stood, in all tables and all history, and blanks the
    /// log's texts that are `erased`, which is told whether one may hold rows. The old bytes are
    /// gone from the disk when this returns.
    pub fn erase(
        &self,
        replacements: &BTreeMap<String, Replacement>,
        records: &Commit,
        erased: impl Fn(bool, &str) -> bool,
    ) -> Result<()> {
        let mut moved = HashMap::new();
        for part in (self.held_parts()?.iter()).chain(records.held()) {
            if let Some(replacement) = replacements.get(&part.file) {
                moved.insert(part.clone(), self.files.moved_to(part, replacement)?);
            }
        }
        let replace = |parts: &mut Parts| {
            (parts.iter_mut()).for_each(|part| *part = moved.get(part).unwrap_or(part).clone())
        };
        self.edit_everywhere(moved.values(), replace, records)?;
        self.transaction(|| {
            for (table, column) in [
                ("alerts", "subject"),
                ("alerts", "body"),
                ("events", "message"),
                ("steps", "message"),
                ("runs", "message"),
            ] {
                let texts: Vec<(i64, String)> = self.select(
                    &format!("select rowid, {column} from {table} where {column} is not null"),
                    [],
                    |row| row.try_into(),
                )?;
                for (row, _) in texts
                    .iter()
                    .filter(|(_, text)| erased(column == "body", text))
                {
                    self.execute(
                        &format!("update {table} set {column} = '(forgotten)' where rowid = ?"),
                        [row],
                    )?;
                }
            }
            Ok(())
        })?;
        self.connection.execute_batch("vacuum").map_err(failed)?;
        self.sweep().map(drop)
    }

    /// Applies the records of `first` and then `edit` to every list of files, in one transaction.
    fn edit_everywhere<'a>(
        &self,
        new_files: impl Iterator<Item = &'a Part>,
        edit: impl Fn(&mut Parts),
        first: &'a Commit,
    ) -> Result<()> {
        self.files.sync()?;
        self.transaction(|| {
            self.apply_records(first)?;
            for (id, before) in self.select("select id, parts from snapshots", [], |row| {
                Ok((row.get::<_, i64>(0)?, json::<Parts>(row, 1)?))
            })? {
                let mut parts = before.clone();
                edit(&mut parts);
                if parts != before {
                    self.execute(
                        "update snapshots set parts = ? where id = ?",
                        (serde_json::to_string(&parts)?, id),
                    )?;
                }
            }
            for key in self.record_keys("")? {
                let mut record = self.record(&key)?.unwrap_or_default();
                record.contents.values_mut().for_each(&edit);
                self.put(&key, &record)?;
            }
            Ok(())
        })?;
        self.files.retain(new_files.chain(first.held()));
        Ok(())
    }

    /// Removes the files that nothing holds. Returns how many, and their bytes.
    pub(crate) fn sweep(&self) -> Result<(usize, u64)> {
        let held: BTreeSet<String> = self
            .all_parts()?
            .into_iter()
            .map(|part| part.file)
            .collect();
        let sweep = || {
            let (mut files, mut bytes) = (0, 0);
            for entry in fs::read_dir(&self.files.folder)? {
                let entry = entry?;
                if !held.contains(entry.file_name().to_string_lossy().as_ref()) {
                    (files, bytes) = (files + 1, bytes + entry.metadata()?.len());
                    self.files.remove(&entry.file_name().to_string_lossy())?;
                }
            }
            Ok((files, bytes))
        };
        sweep().map_err(|error: std::io::Error| Error::io("clean", &self.files.folder, error))
    }
}
