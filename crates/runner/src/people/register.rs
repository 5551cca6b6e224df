//! The store's record of opt-outs. No run, rollback or vacuum removes it.

use std::collections::BTreeMap;

use marketkit_contacts::OptOuts;
use marketkit_core::consent::StoredOptOuts;
use marketkit_core::prelude::*;
use marketkit_project::Project;
use marketkit_sources::hash_key;
use marketkit_store::{Commit, Parts, Record, Store};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Register {
    /// Whether exports are screened. Once they are, they stay so.
    pub is_enforced: bool,
    /// A fingerprint of all that was last taken in.
    pub(super) basis: String,
    /// The last time that it has given out.
    clock: i64,
    /// For each source, when each of its files' contents was first seen.
    pub(super) arrivals: BTreeMap<String, BTreeMap<String, i64>>,
    #[serde(skip)]
    pub(super) rows: Parts,
}

impl Register {
    pub const KEY: &str = "opt_outs";

    pub fn read(store: &Store) -> Result<Self> {
        let Some(record) = store.record(Self::KEY)? else {
            return Ok(Self::default());
        };
        Ok(Self {
            rows: record.parts("rows"),
            ..record.read()?
        })
    }

    /// Whether the project has opt-outs to honour.
    pub fn screens_exports(project: &Project, store: &Store) -> Result<bool> {
        Ok(project.consent_steps().next().is_some() || Self::read(store)?.is_enforced)
    }

    /// Changes whenever the opt-outs do.
    pub fn version(&self) -> String {
        self.rows
            .iter()
            .filter(|_| self.is_enforced)
            .map(|part| part.file.as_str())
            .collect()
    }

    pub fn stored(&self, store: &Store) -> Result<StoredOptOuts> {
        if let Some(part) = store.files.damaged(&self.rows)?.pop() {
            return Err(Error::failed(format!("the record of opt-outs, warehouse/data/{}, is lost or damaged", part.file))
                .fix("copy that file from a backup; or `marketkit opt-outs --rebuild` starts anew with only those that are still in your files"));
        }
        let rows = if self.rows.is_empty() {
            DataFrame::empty()
        } else {
            frame::collect(store.files.scan(&self.rows)?)?
        };
        Ok(StoredOptOuts {
            key: hash_key(store)?.0,
            version: self.version(),
            rows,
        })
    }

    pub fn opt_outs(&self, store: &Store) -> Result<OptOuts> {
        OptOuts::from_stored(&self.stored(store)?)
    }

    /// `now`, or just after the last time given, so that the order of events survives a clock that
    /// is set back.
    pub(super) fn tick(&mut self, now: i64) -> i64 {
        self.clock = now.max(self.clock + 1);
        self.clock
    }

    /// Puts `opt_outs` in its place, and itself in `commit`.
    pub(super) fn stage(
        &mut self,
        opt_outs: &OptOuts,
        store: &Store,
        commit: &mut Commit,
    ) -> Result<()> {
        self.rows = vec![store.files.write(opt_outs.to_rows()?)?];
        let record = Record {
            contents: [("rows".into(), self.rows.clone())].into(),
            ..Record::of(self)?
        };
        commit.records.insert(Self::KEY.into(), Some(record));
        Ok(())
    }
}
