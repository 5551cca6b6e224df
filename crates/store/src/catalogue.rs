//! Opening the catalogue, its lock, its records, and the one way to change it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use marketkit_core::{Error, Result};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Alert, Event, Files, Part, Parts, RunEnd, Snapshot, log, seals, snapshots};

/// Covers the catalogue's schema, the JSON in it, and the hash of [`crate::rows::fingerprint`].
pub const FORMAT_VERSION: i64 = 2;
pub(crate) const CATALOGUE: &str = "catalogue.sqlite";

pub struct Store {
    pub(crate) connection: Connection,
    folder: PathBuf,
    pub files: Files,
    /// Held while this store may write. The system releases it if the process dies.
    lock: Option<File>,
    /// A copy in memory has no seals, and nor has format 1 until it is next written.
    pub(crate) is_sealed: bool,
}

/// Something kept between runs: a value, and named lists of files that stay with it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Shared, since a source's list of files can be large and is handed on several times.
    pub value: Arc<Value>,
    pub contents: BTreeMap<String, Parts>,
}

impl Record {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self { value: serde_json::to_value(value)?.into(), contents: BTreeMap::new() })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&*self.value)?)
    }

    pub fn parts(&self, name: &str) -> Parts {
        self.contents.get(name).cloned().unwrap_or_default()
    }
}

/// Changes that become visible together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// Each becomes its table's current state, in this order.
    pub snapshots: Vec<Snapshot>,
    pub temporary_tables: BTreeSet<String>,
    pub dropped_tables: Vec<String>,
    /// `None` removes a record.
    pub records: BTreeMap<String, Option<Record>>,
    pub events: Vec<Event>,
    pub alerts: Vec<Alert>,
    pub run_end: Option<RunEnd>,
}

impl Commit {
    /// The files that it publishes.
    pub(crate) fn held(&self) -> impl Iterator<Item = &Part> {
        let of_records = self.records.values().flatten().flat_map(|record| record.contents.values());
        of_records.chain(self.snapshots.iter().map(|snapshot| &snapshot.parts)).flatten()
    }
}

impl Store {
    /// Opens the warehouse to read one consistent state of it. A missing warehouse reads as empty.
    /// A commit waits for open readers, so drop or detach this before any long work on its files.
    pub fn read(folder: &Path) -> Result<Self> {
        // Looked at first, since a first run makes its catalogue before any file.
        let has_files = has_stored_files(folder);
        if folder.join(CATALOGUE).exists() {
            let mut store = Self::open(folder)?;
            store.connection.execute_batch("begin").map_err(failed)?;
            if let version @ 1.. = store.version()? {
                store.is_sealed = version > 1;
                return store.check_seals(&seals::STATE).map(|()| store);
            }
        }
        if has_files { Err(no_catalogue()) } else { Self::in_memory(folder) }
    }

    /// A copy in memory of the catalogue as this reader sees it, which holds up no commit.
    pub fn detached(self) -> Result<Self> {
        let copy = Self::in_memory(&self.folder)?;
        for table in ["snapshots", "tables", "records", "runs"] {
            let columns = self.connection.prepare(&format!("select * from {table}")).map_err(failed)?.column_count();
            let insert = format!("insert into {table} values ({})", vec!["?"; columns].join(", "));
            for row in self.select(&format!("select * from {table}"), [], |row| {
                (0..columns).map(|column| row.get(column)).collect::<rusqlite::Result<Vec<rusqlite::types::Value>>>()
            })? {
                copy.execute(&insert, rusqlite::params_from_iter(row))?;
            }
        }
        Ok(copy)
    }

    /// Opens the warehouse to change it, waiting for any other writer and calling `on_wait` if there is one.
    pub fn write(folder: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        let path = folder.join("lock");
        // Windows locks only a file that is open to be read or written, and not one that is open to be appended to.
        let lock = fs::create_dir_all(folder.join("data"))
            .and_then(|()| File::options().create(true).truncate(false).read(true).write(true).open(&path));
        let lock = lock.map_err(|error| Error::io("write", &path, error))?;
        if lock.try_lock().is_err() {
            on_wait();
            lock.lock().map_err(|error| Error::io("lock", &path, error))?;
        }
        let mut store = Self::open(folder)?;
        (store.lock, store.is_sealed) = (Some(lock), true);
        store.upgrade()?;
        store.check_seals(&seals::STATE)?;
        // With the lock in hand, a run that is still open has died, and may have left files behind.
        if store.execute("update runs set status = 'interrupted' where status = 'running'", [])? > 0 {
            store.sweep()?;
        }
        Ok(store)
    }

    /// Another reader of this warehouse for another thread, whose new files are tidied up with this store's.
    pub fn companion(&self) -> Result<Self> {
        let mut store = Self::open(&self.folder)?;
        store.files = self.files.clone();
        Ok(store)
    }

    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let store = Self::connect(Connection::open(folder.join(CATALOGUE)), folder)?;
        // A commit is the removal of the journal, which only `extra` syncs. On macOS, only a full sync reaches the disk.
        store.connection.execute_batch("pragma synchronous = extra; pragma fullfsync = on").map_err(failed)?;
        Ok(store)
    }

    fn in_memory(folder: &Path) -> Result<Self> {
        let store = Self::connect(Connection::open_in_memory(), folder)?;
        store.connection.execute_batch(include_str!("schema.sql")).map_err(failed).map(|()| store)
    }

    fn connect(connection: rusqlite::Result<Connection>, folder: &Path) -> Result<Self> {
        let connection = connection.map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(60)).and(seals::register(&connection)).map_err(failed)?;
        Ok(Self {
            connection,
            folder: folder.into(),
            files: Files::new(folder.join("data")),
            lock: None,
            is_sealed: false,
        })
    }

    fn version(&self) -> Result<i64> {
        match self.connection.query_row("pragma user_version", [], |row| row.get(0)).map_err(failed)? {
            ..=0 if !self.select("select 1 from sqlite_schema", [], |_| Ok(()))?.is_empty() => {
                Err(seals::damaged("it has no format version"))
            }
            version @ ..=FORMAT_VERSION => Ok(version),
            newer => Err(Error::usage(format!(
                "{} has format version {newer}, and this marketkit knows up to {FORMAT_VERSION}",
                self.folder.display()
            ))
            .fix("upgrade marketkit; if no newer one has written it, it is damaged, so put back a backup")),
        }
    }

    /// Makes the catalogue, or brings an older one to this format.
    fn upgrade(&self) -> Result<()> {
        let version = self.version()?;
        if version == FORMAT_VERSION {
            return Ok(());
        }
        if version < 1 && has_stored_files(&self.folder) {
            return Err(no_catalogue());
        }
        self.transaction(|| {
            if version < 1 {
                self.connection.execute_batch(include_str!("schema.sql")).map_err(failed)?;
            }
            self.add_seals()?;
            self.connection.pragma_update(None, "user_version", FORMAT_VERSION).map_err(failed)
        })
    }

    pub fn record(&self, key: &str) -> Result<Option<Record>> {
        let record = self.connection.query_row("select value, contents from records where key = ?", [key], |row| {
            Ok(Record { value: Arc::new(json(row, 0)?), contents: json(row, 1)? })
        });
        record.optional().map_err(failed)
    }

    /// The value of a record, or its default.
    pub fn value<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        self.record(key)?.map_or(Ok(T::default()), |record| record.read())
    }

    pub fn record_keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.select("select key from records where substr(key, 1, length(?1)) = ?1", [prefix], |row| row.get(0))
    }

    pub fn commit(&self, commit: &Commit) -> Result<()> {
        self.files.sync()?;
        self.transaction(|| {
            for snapshot in &commit.snapshots {
                snapshots::publish(self, snapshot, commit.temporary_tables.contains(&snapshot.table))?;
            }
            for table in &commit.dropped_tables {
                self.execute("delete from tables where name = ?", [table])?;
            }
            self.apply_records(commit)?;
            log::append(self, commit)
        })?;
        self.files.retain(commit.held());
        Ok(())
    }

    pub(crate) fn apply_records(&self, commit: &Commit) -> Result<()> {
        for (key, record) in &commit.records {
            match record {
                Some(record) => self.put(key, record)?,
                None => _ = self.execute("delete from records where key = ?", [key])?,
            }
        }
        Ok(())
    }

    pub(crate) fn put(&self, key: &str, record: &Record) -> Result<()> {
        self.execute(
            "replace into records values (?, ?, ?)",
            (key, record.value.to_string(), serde_json::to_string(&record.contents)?),
        )
        .map(drop)
    }

    pub(crate) fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(failed)?;
        let result = work()?;
        transaction.commit().map_err(failed).map(|()| result)
    }

    pub(crate) fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.connection.execute(sql, parameters).map_err(failed)
    }

    pub(crate) fn select<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare(sql).map_err(failed)?;
        statement.query_map(parameters, read).and_then(Iterator::collect).map_err(failed)
    }
}

impl Drop for Store {
    /// Removes the files that were written and never published, while the lock still keeps others out.
    fn drop(&mut self) {
        if self.lock.is_some() {
            self.files.discard_unpublished();
        }
    }
}

fn has_stored_files(folder: &Path) -> bool {
    let mut files = fs::read_dir(folder.join("data")).into_iter().flatten().flatten();
    files.any(|file| file.path().extension().is_some_and(|ending| ending == "parquet"))
}

/// Starting afresh would drop the opt-outs and the privacy ledger without a word.
fn no_catalogue() -> Error {
    seals::damaged("it is missing or empty, although warehouse/data has files")
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let invalid =
        |error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, Box::new(error));
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(invalid)
}

pub(crate) fn failed(error: rusqlite::Error) -> Error {
    // The statements are our own, so one that SQLite cannot make sense of has met a damaged schema.
    let is_damage = |code| matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown);
    if error.sqlite_error_code().is_none_or(is_damage) {
        return seals::damaged(error);
    }
    Error::failed(format!("cannot use warehouse/catalogue.sqlite: {error}"))
        .fix("check the disk's free space and the folder's permissions, then run again")
}
