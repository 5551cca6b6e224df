//! The one way to change the catalogue.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::Result;

use crate::{Alert, Event, Part, Record, RunEnd, Snapshot, Store, log, snapshots};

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
        let of_records = self
            .records
            .values()
            .flatten()
            .flat_map(|record| record.contents.values());
        of_records
            .chain(self.snapshots.iter().map(|snapshot| &snapshot.parts))
            .flatten()
    }
}

impl Store {
    pub fn commit(&self, commit: &Commit) -> Result<()> {
        self.files.sync()?;
        self.transaction(|| {
            for snapshot in &commit.snapshots {
                snapshots::publish(
                    self,
                    snapshot,
                    commit.temporary_tables.contains(&snapshot.table),
                )?;
            }
            for table in &commit.dropped_tables {
                self.execute("delete from tables where name = ?", [table])?;
            }
            self.apply_records(commit)?;
            log::append(
                self,
                &commit.events,
                &commit.alerts,
                commit.run_end.as_ref(),
            )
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
}
