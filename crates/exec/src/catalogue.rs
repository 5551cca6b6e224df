//! The rows that a table's name stands for: now, or at a snapshot.

use marketkit_core::prelude::*;
use marketkit_core::{TableRef, Version};
use marketkit_store::rows::split_shared;
use marketkit_store::{Files, Parts, Snapshot, Store, history_frame, row_count};

use crate::plan::Variables;

pub enum Rows {
    Stored(Parts),
    Computed(DataFrame),
    /// Those that the second state has gained over the first.
    Added(Parts, Parts),
}

impl Rows {
    pub fn scan(self, files: &Files) -> Result<LazyFrame> {
        match self {
            Self::Stored(parts) => files.scan(&parts),
            Self::Computed(rows) => Ok(rows.lazy()),
            Self::Added(old, new) => match split_shared(&old, &new) {
                (gone, _, added) if row_count(&gone) == 0 => files.scan_within(&added, &new),
                _ => Ok(files.delta(&old, &new)?.added.lazy()),
            },
        }
    }
}

/// The published tables, with a run's own snapshots on top.
pub struct Catalogue<'a> {
    pub store: &'a Store,
    pub staged: &'a [Snapshot],
    pub timezone: Tz,
}

impl<'a> Catalogue<'a> {
    /// Outside a run.
    pub fn published(store: &'a Store, timezone: Tz) -> Self {
        Self {
            store,
            staged: &[],
            timezone,
        }
    }

    pub fn current(&self, table: &str) -> Result<Option<Parts>> {
        match self.staged.iter().rfind(|snapshot| snapshot.table == table) {
            Some(snapshot) => Ok(Some(snapshot.parts.clone())),
            None => Ok(self.store.current(table)?.map(|snapshot| snapshot.parts)),
        }
    }

    /// `None` if the table has never been written.
    pub fn rows(&self, table: &TableRef, variables: &Variables) -> Result<Option<Rows>> {
        let name = &table.name;
        if table.version == Version::Current {
            let log = self
                .store
                .log_table(name, self.timezone)?
                .map(Rows::Computed);
            return if log.is_some() {
                Ok(log)
            } else {
                Ok(self.current(name)?.map(Rows::Stored))
            };
        }
        let mut history = self.store.history(name)?;
        history.extend(
            self.staged
                .iter()
                .filter(|snapshot| snapshot.table == *name)
                .cloned(),
        );
        let (Some(oldest), Some(newest)) = (history.first(), history.last()) else {
            return Ok(None);
        };
        let id = |pin: &str| {
            let pin = pin
                .strip_prefix('$')
                .and_then(|name| variables.get(name))
                .map_or(pin.into(), |value| value.to_text().to_lowercase());
            match (pin.as_str(), pin.parse::<i64>()) {
                ("head", _) => Ok(None),
                ("tail", _) => Ok(Some(newest.id)),
                (_, Ok(id))
                    if id
                        <= self
                            .staged
                            .last()
                            .map_or(self.store.last_snapshot_id()?, |last| last.id) =>
                {
                    Ok(Some(id))
                }
                _ => Err(
                    Error::usage(format!("there is no snapshot `{pin}`")).fix(format!(
                        "take a snapshot_id from `marketkit history {name}`"
                    )),
                ),
            }
        };
        // Ids grow across the project, so any id names a moment in each table's history.
        let state = |id: Option<i64>| match id
            .map(|id| (id, history.iter().rfind(|snapshot| snapshot.id <= id)))
        {
            Some((id, None)) if oldest.generation > 1 => Err(Error::usage(format!(
                "snapshot {id} of `{name}` has been vacuumed"
            ))
            .fix(format!(
                "use {} or later; `lifetime` in marketkit.toml keeps history longer",
                oldest.id
            ))),
            found => Ok(found
                .and_then(|(_, snapshot)| snapshot)
                .map(|snapshot| snapshot.parts.clone())),
        };
        let or_empty = |snapshot: Option<&Snapshot>| {
            snapshot.map_or_else(
                || Rows::Added(newest.parts.clone(), newest.parts.clone()),
                |own| Rows::Stored(own.parts.clone()),
            )
        };
        Ok(Some(match &table.version {
            Version::AsOf(pin) if pin == "published" => {
                or_empty(self.store.current(name)?.as_ref())
            }
            Version::AsOf(pin) if pin == "previous" => {
                let differs = |own: &&Snapshot| {
                    own.parts != newest.parts || own.origin["as_of"] != newest.origin["as_of"]
                };
                // Once vacuum has taken the earlier states, nothing counts as new.
                or_empty(
                    history
                        .iter()
                        .rfind(differs)
                        .or(Some(oldest).filter(|oldest| oldest.generation > 1)),
                )
            }
            Version::AsOf(pin) => {
                let too_early = || {
                    Error::usage(format!("`{name}` did not exist at snapshot {pin}"))
                        .fix(format!("its first snapshot is {}", oldest.id))
                };
                Rows::Stored(state(id(pin)?.or(Some(oldest.id)))?.ok_or_else(too_early)?)
            }
            Version::Between(after, until) => match (id(after)?, id(until)?) {
                (first, last) if first > last => {
                    return Err(
                        Error::usage(format!("snapshot {after} comes after {until}"))
                            .fix("put the earlier snapshot first"),
                    );
                }
                (after, until) => match state(until)? {
                    Some(new) => Rows::Added(state(after)?.unwrap_or_default(), new),
                    None => Rows::Added(oldest.parts.clone(), oldest.parts.clone()),
                },
            },
            _ => Rows::Computed(history_frame(&history, self.timezone)?),
        }))
    }
}
