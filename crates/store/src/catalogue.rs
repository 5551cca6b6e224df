//! The connection to the catalogue, and the records in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use marketkit_core::prelude::*;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Files, Parts};

pub struct Store {
    pub(crate) connection: Connection,
    pub(crate) folder: PathBuf,
    pub files: Files,
    /// Held while this store may write. The system releases it if the process dies.
    pub(crate) lock: Option<File>,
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
        Ok(Self {
            value: serde_json::to_value(value)?.into(),
            contents: BTreeMap::new(),
        })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&*self.value)?)
    }

    pub fn parts(&self, name: &str) -> Parts {
        self.contents.get(name).cloned().unwrap_or_default()
    }
}

impl Store {
    pub fn record(&self, key: &str) -> Result<Option<Record>> {
        let record = self.connection.query_row(
            "select value, contents from records where key = ?",
            [key],
            |row| {
                Ok(Record {
                    value: Arc::new(json(row, 0)?),
                    contents: json(row, 1)?,
                })
            },
        );
        record.optional().map_err(failed)
    }

    /// The value of a record, or its default.
    pub fn value<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        self.record(key)?
            .map_or(Ok(T::default()), |record| record.read())
    }

    pub fn record_keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.select(
            "select key from records where substr(key, 1, length(?1)) = ?1",
            [prefix],
            |row| row.get(0),
        )
    }

    pub(crate) fn put(&self, key: &str, record: &Record) -> Result<()> {
        self.execute(
            "replace into records values (?, ?, ?)",
            (
                key,
                record.value.to_string(),
                serde_json::to_string(&record.contents)?,
            ),
        )
        .map(drop)
    }

    pub(crate) fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
                .map_err(failed)?;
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
        statement
            .query_map(parameters, read)
            .and_then(Iterator::collect)
            .map_err(failed)
    }
}

impl Drop for Store {
    /// Removes the files that were written and never published, while the lock still keeps others
    /// out.
    fn drop(&mut self) {
        if self.lock.is_some() {
            self.files.discard_unpublished();
        }
    }
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let invalid = |error| {
        rusqlite::Error::FromSqlConversionFailure(
            column,
            rusqlite::types::Type::Text,
            Box::new(error),
        )
    };
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(invalid)
}

pub(crate) fn failed(error: rusqlite::Error) -> Error {
    // The statements are our own, so one that SQLite cannot make sense of has met a damaged schema.
    let is_damage = |code| {
        matches!(
            code,
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown
        )
    };
    if error.sqlite_error_code().is_none_or(is_damage) {
        return damaged(error);
    }
    Error::failed(format!("cannot use warehouse/catalogue.sqlite: {error}"))
        .fix("check the disk's free space and the folder's permissions, then run again")
}

pub(crate) fn damaged(detail: impl std::fmt::Display) -> Error {
    Error::failed(format!("warehouse/catalogue.sqlite is damaged: {detail}")).fix(
        "put back the folder `warehouse` of a `marketkit backup`; moving it away loads the files afresh, \
         but loses the history, the recorded opt-outs and the privacy ledger",
    )
}
