//! What each export has written.

use std::collections::BTreeSet;
use std::path::Path;

use marketkit_core::prelude::*;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Commit, Parts, Record, Store};
use serde_json::json;

use super::outgoing::Target;
use super::spec::KEY_PREFIX;
use super::traced::Traced;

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
    /// The version of the opt-outs that they have been screened against. `None` once someone has
    /// been forgotten.
    pub screened: Option<String>,
    /// The table as it was written or, for a server, the rows that have arrived.
    #[serde(skip)]
    pub arrived: Parts,
}

impl Progress {
    pub fn read(store: &Store, key: &str) -> Result<Self> {
        let Some(record) = store.record(key)? else {
            return Ok(Self::default());
        };
        Ok(Self {
            arrived: record.parts("arrived"),
            ..record.read()?
        })
    }

    fn record(&self) -> Result<Record> {
        Ok(Record {
            contents: [("arrived".into(), self.arrived.clone())].into(),
            ..Record::of(self)?
        })
    }

    pub fn save(&self, store: &Store, key: &str) -> Result<()> {
        store.commit(&Commit {
            records: [(key.into(), Some(self.record()?))].into(),
            ..Commit::default()
        })
    }
}

pub(super) fn stamps(root: &Path, files: &BTreeSet<String>) -> String {
    let states = files.iter().map(|file| {
        root.join(file)
            .metadata()
            .ok()
            .map(|own| (own.len(), own.modified().ok()))
    });
    fingerprint(json!(states.collect::<Vec<_>>()).to_string())
}

/// If `record` is an export's, its table and that table's people.
pub fn written_table(key: &str, record: &Record) -> Result<Option<(String, Traced)>> {
    let progress = key
        .starts_with(KEY_PREFIX)
        .then(|| record.read::<Progress>())
        .transpose()?;
    Ok(progress
        .and_then(|progress| progress.written)
        .map(|(target, traced)| (target.table, traced)))
}

/// Has every export written again, by the next command if not by this one.
pub fn mark_unscreened(store: &Store, commit: &mut Commit) -> Result<()> {
    for key in store.record_keys(KEY_PREFIX)? {
        let progress = Progress {
            screened: None,
            ..Progress::read(store, &key)?
        };
        commit.records.insert(key, Some(progress.record()?));
    }
    Ok(())
}
