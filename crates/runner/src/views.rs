//! The current tables as Parquet files with fixed names, for other programs to read.
//!
//! They are copies. The stored files hold hidden columns, may differ in their types, and change
//! their names with every run.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use marketkit_core::prelude::*;
use marketkit_delivery::exports::{FileFormat, replace_file, resolved, write_file};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Parts, Severity, Store, row_count};

use crate::Engine;

/// In the warehouse. While it is there, its files are kept up to date.
const FOLDER: &str = "views";
const SCRIPT: &str = "views.sql";
/// For each table, a fingerprint of the stored files that its copy was made from.
const STATE: &str = ".copied.json";
const BATCH_ROWS: u64 = 250_000;

/// The store with its lock. Whatever a command does to it, the views follow before the lock is
/// given up.
pub(crate) struct Writer<'a> {
    pub engine: &'a Engine,
    pub store: Store,
}

impl Deref for Writer<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let engine = self.engine;
        if engine.views_folder().is_dir()
            && let Err(error) = engine.update_views(&self.store)
        {
            let message = format!(
                "the views are not up to date: {}; `marketkit views` tries again",
                error.cause
            );
            engine.say(Severity::Error, &message);
        }
    }
}

impl Engine {
    /// Starts to keep a Parquet file of each table that is not protected. Returns DuckDB's
    /// statements for views of them.
    pub fn views(&self) -> Result<String> {
        if self.read_store()?.table_names()?.is_empty() {
            return Err(Error::usage("the project has published no table yet")
                .fix("run `marketkit run` first"));
        }
        let (store, folder) = (self.lock_store()?, self.views_folder());
        let script = self.update_views(&store)?;
        let shown = self.viewed_tables(&store)?;
        let mut withheld = store.table_names()?;
        withheld.retain(|table| !shown.contains_key(table));
        if !withheld.is_empty() {
            let message = format!(
                "no view is made of protected tables: {}",
                words::list(withheld)
            );
            self.say(Severity::Info, &message);
        }
        let tables = words::counted(shown.len(), "table");
        let message = format!(
            "{} has {tables} as Parquet files, which are kept up to date from now on",
            folder.display()
        );
        self.say(Severity::Info, &message);
        Ok(script)
    }

    /// Removes the files of [`Engine::views`], and stops keeping them.
    pub fn remove_views(&self) -> Result<()> {
        let folder = self.views_folder();
        if folder.exists() {
            let _lock = self.lock_store()?;
            remove_copies(&folder, |_| false)?;
            for name in [SCRIPT, STATE] {
                _ = fs::remove_file(folder.join(name));
            }
            fs::remove_dir(&folder).map_err(|error| {
                Error::io("remove", &folder, error).fix("move your own files out of it")
            })?;
        }
        self.say(Severity::Info, "the project has no views now");
        Ok(())
    }

    fn views_folder(&self) -> PathBuf {
        resolved(&self.warehouse(), FOLDER)
    }

    fn viewed_tables(&self, store: &Store) -> Result<BTreeMap<String, Parts>> {
        let mut tables = BTreeMap::new();
        for table in store.table_names()? {
            let current = store.current(&table)?.filter(|snapshot| {
                !self.project.is_protected(&table)
                    && self.project.refuse_old_secrets([snapshot]).is_ok()
            });
            tables.extend(current.map(|snapshot| (table, snapshot.parts)));
        }
        Ok(tables)
    }

    /// A copy that cannot be made anew is removed, so that its readers get an error and not old
    /// rows. Returns the script.
    fn update_views(&self, store: &Store) -> Result<String> {
        let (folder, tables) = (self.views_folder(), self.viewed_tables(store)?);
        let save = |name: &str, text: &str| {
            let path = folder.join(name);
            if fs::read_to_string(&path).is_ok_and(|old| old == text) {
                return Ok(());
            }
            replace_file(&path, |out| out.write_all(text.as_bytes()))
                .map_err(|error| Error::io("write", &path, error))
        };
        let file = |table: &str| folder.join(format!("{table}.parquet"));
        let basis = |parts: &Parts| fingerprint(serde_json::json!(parts).to_string());
        let state = fs::read_to_string(folder.join(STATE)).unwrap_or_default();
        let mut copied: BTreeMap<String, String> = serde_json::from_str(&state).unwrap_or_default();
        copied.retain(|table, own| {
            tables.get(table).map(basis).as_ref() == Some(own) && file(table).exists()
        });

        // Noted first, so that a copy which is cut off is never taken for a current one.
        let mut outcome = save(STATE, &serde_json::to_string(&copied)?);
        outcome = outcome.and(remove_copies(&folder, |table| tables.contains_key(table)));
        for (table, parts) in &tables {
            if copied.contains_key(table) {
                continue;
            }
            let written = self.copy(store, parts, &file(table));
            match written {
                Ok(()) => _ = copied.insert(table.clone(), basis(parts)),
                Err(_) => _ = fs::remove_file(file(table)),
            }
            outcome = outcome.and(written);
        }
        let mut script = format!(
            "set TimeZone = {};\n",
            literal(self.project.timezone.name())
        );
        for table in tables.keys() {
            script.push_str(&view(table, &file(table)));
        }
        outcome
            .and(save(STATE, &serde_json::to_string(&copied)?))
            .and(save(SCRIPT, &script))
            .map(|()| script)
    }

    fn copy(&self, store: &Store, parts: &Parts, path: &Path) -> Result<()> {
        let rows = store.files.scan(parts)?;
        let starts = (0..row_count(parts).max(1)).step_by(BATCH_ROWS as usize);
        let batch = |start| frame::collect(rows.clone().slice(start as i64, BATCH_ROWS as IdxSize));
        write_file(
            path,
            FileFormat::Parquet,
            starts.map(batch),
            self.project.timezone,
        )
    }
}

/// Removes the unfinished files, and those of the tables that are not `kept`.
fn remove_copies(folder: &Path, is_kept: impl Fn(&str) -> bool) -> Result<()> {
    let entries = fs::read_dir(folder).map_err(|error| Error::io("list", folder, error))?;
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(".tmp")
            || name
                .strip_suffix(".parquet")
                .is_some_and(|own| !is_kept(own))
        {
            fs::remove_file(entry.path())
                .map_err(|error| Error::io("remove", &entry.path(), error))?;
        }
    }
    Ok(())
}

fn view(table: &str, file: &Path) -> String {
    // DuckDB takes every path for a glob, and a folder such as `a=b` for a column.
    let escaped = |c: char| {
        if "*?[".contains(c) {
            format!("[{c}]")
        } else {
            c.into()
        }
    };
    let path: String = file.to_string_lossy().chars().map(escaped).collect();
    format!(
        "create or replace view \"{}\" as select * from read_parquet({}, hive_partitioning = false);\n",
        table.replace('"', "\"\""),
        literal(&path)
    )
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
