//! Opening the catalogue: its lock, its format version, and upgrading it.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use marketkit_core::{Error, Result};
use rusqlite::Connection;

use crate::catalogue::{damaged, failed};
use crate::{Files, Store, seals};

/// Covers the catalogue's schema, the JSON in it, and the hash of [`crate::rows::fingerprint`].
pub const FORMAT_VERSION: i64 = 4;
pub(crate) const CATALOGUE: &str = "catalogue.sqlite";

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
        if has_files {
            Err(no_catalogue())
        } else {
            Self::in_memory(folder)
        }
    }

    /// A copy in memory of the catalogue as this reader sees it, which holds up no commit.
    pub fn detached(self) -> Result<Self> {
        let copy = Self::in_memory(&self.folder)?;
        for table in ["snapshots", "tables", "records", "runs"] {
            let columns = self
                .connection
                .prepare(&format!("select * from {table}"))
                .map_err(failed)?
                .column_count();
            let insert = format!(
                "insert into {table} values ({})",
                vec!["?"; columns].join(", ")
            );
            for row in self.select(&format!("select * from {table}"), [], |row| {
                (0..columns)
                    .map(|column| row.get(column))
                    .collect::<rusqlite::Result<Vec<rusqlite::types::Value>>>()
            })? {
                copy.execute(&insert, rusqlite::params_from_iter(row))?;
            }
        }
        Ok(copy)
    }

    /// Opens the warehouse to change it, waiting for any other writer and calling `on_wait` if
    /// there is one.
    pub fn write(folder: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        let path = folder.join("lock");
        // Windows locks only a file that is open to be read or written, and not one that is open to
        // be appended to.
        let lock = fs::create_dir_all(folder.join("data")).and_then(|()| {
            File::options()
                .create(true)
                .truncate(false)
                .read(true)
                .write(true)
                .open(&path)
        });
        let lock = lock.map_err(|error| Error::io("write", &path, error))?;
        if lock.try_lock().is_err() {
            on_wait();
            lock.lock()
                .map_err(|error| Error::io("lock", &path, error))?;
        }
        let mut store = Self::open(folder)?;
        (store.lock, store.is_sealed) = (Some(lock), true);
        store.upgrade()?;
        store.check_seals(&seals::STATE)?;
        // With the lock in hand, a run that is still open has died, and may have left files behind.
        if store.execute(
            "update runs set status = 'interrupted' where status = 'running'",
            [],
        )? > 0
        {
            store.sweep()?;
        }
        Ok(store)
    }

    /// Another reader of this warehouse for another thread, whose new files are tidied up with this
    /// store's.
    pub fn companion(&self) -> Result<Self> {
        let mut store = Self::open(&self.folder)?;
        store.files = self.files.clone();
        Ok(store)
    }

    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let store = Self::connect(Connection::open(folder.join(CATALOGUE)), folder)?;
        // A commit is the removal of the journal, which only `extra` syncs. On macOS, only a full
        // sync reaches the disk.
        store
            .connection
            .execute_batch("pragma synchronous = extra; pragma fullfsync = on")
            .map_err(failed)?;
        Ok(store)
    }

    fn in_memory(folder: &Path) -> Result<Self> {
        let store = Self::connect(Connection::open_in_memory(), folder)?;
        store
            .connection
            .execute_batch(include_str!("schema.sql"))
            .map_err(failed)
            .map(|()| store)
    }

    fn connect(connection: rusqlite::Result<Connection>, folder: &Path) -> Result<Self> {
        let connection = connection.map_err(failed)?;
        connection
            .busy_timeout(Duration::from_secs(60))
            .and(seals::register(&connection))
            .map_err(failed)?;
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
                Err(damaged("it has no format version"))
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
                self.connection
                    .execute_batch(include_str!("schema.sql"))
                    .map_err(failed)?;
            }
            if version < 2 {
                self.add_seals()?;
            }
            self.connection
                .pragma_update(None, "user_version", FORMAT_VERSION)
                .map_err(failed)
        })
    }
}

fn has_stored_files(folder: &Path) -> bool {
    let mut files = fs::read_dir(folder.join("data"))
        .into_iter()
        .flatten()
        .flatten();
    files.any(|file| {
        file.path()
            .extension()
            .is_some_and(|ending| ending == "parquet")
    })
}

/// Starting afresh would drop the opt-outs and the privacy ledger without a word.
fn no_catalogue() -> Error {
    damaged("it is missing or empty, although warehouse/data has files")
}
