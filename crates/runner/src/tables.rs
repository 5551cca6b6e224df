//! The rows that a table's name stands for: now, at a snapshot, or up to a run's as-of time.

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, TableRef, Tz, Version, calendar, frame};
use marketkit_store::rows::{Delta, split_shared};
use marketkit_store::{Files, Parts, Snapshot, Store, history_frame, row_count};
use serde::{Deserialize, Serialize};

use crate::memory::Memory;
use crate::project::Variables;
use crate::shards::row_bytes;

/// Hides the rows whose time is at or after `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cut {
    pub column: String,
    pub end: i64,
}

impl Cut {
    pub fn keeps(&self) -> Expr {
        calendar::is_before(frame::named(&self.column), self.end).fill_null(lit(true))
    }
}

/// A table as one step sees it. Equal views have equal rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    pub parts: Parts,
    pub cut: Option<Cut>,
}

impl View {
    /// Every row of `parts`.
    pub fn whole(parts: Parts) -> Self {
        Self { parts, cut: None }
    }

    pub fn scan(&self, files: &Files) -> Result<LazyFrame> {
        Ok(self.limit(files.scan(&self.parts)?))
    }

    /// What it sees of `count` stored rows from `first` on.
    pub fn scan_rows(&self, files: &Files, first: u64, count: u64) -> Result<LazyFrame> {
        let (mut covering, mut start, mut skipped) = (Parts::new(), 0, 0);
        for part in &self.parts {
            if start + part.rows <= first {
                skipped += part.rows;
            } else if start < first + count {
                covering.push(part.clone());
            }
            start += part.rows;
        }
        Ok(self.limit(files.scan_within(&covering, &self.parts)?.slice((first - skipped) as i64, count as IdxSize)))
    }

    pub fn rows(&self, files: &Files) -> Result<u64> {
        if self.cut.is_none() { Ok(row_count(&self.parts)) } else { frame::count(self.scan(files)?) }
    }

    /// Whether reading what differs from `old` is less work than reading everything.
    pub fn is_close_to(&self, old: &View) -> bool {
        let (only_old, _, only_new) = split_shared(&old.parts, &self.parts);
        row_count(&only_old) + row_count(&only_new) <= row_count(&self.parts).max(100_000)
    }

    /// An increment holds its rows several times over. With more than this, starting over in shards is the way.
    pub fn most_changed_rows(&self, files: &Files, memory: &Memory) -> Result<u64> {
        Ok(memory.share() / u64::from(4 * row_bytes(&self.scan(files)?, |_| true)? + 64))
    }

    /// The rows that have come and gone since `old`, or `None` if the columns have changed or more than `most` rows may have.
    pub fn delta_from(&self, old: &View, files: &Files, most: u64) -> Result<Option<Delta>> {
        if frame::schema_of(&self.scan(files)?)? != frame::schema_of(&old.scan(files)?)? {
            return Ok(None);
        }
        let (only_old, shared, only_new) = split_shared(&old.parts, &self.parts);
        if row_count(&only_old) + row_count(&only_new) > most {
            return Ok(None);
        }
        let differing = |own: &View, only_own: &Parts, other: &View| {
            let mut plans = vec![files.scan_within(only_own, &own.parts)?];
            if let Some(cut) = other.cut.as_ref().filter(|_| own.cut != other.cut) {
                plans.push(files.scan_within(&shared, &own.parts)?.filter(cut.keeps().not()));
            }
            at_most(own.limit(concat(plans, UnionArgs::default())?), most)
        };
        let differing = differing(old, &only_old, self)?.zip(differing(self, &only_new, old)?);
        differing.map(|(old, new)| Delta::between(&old, &new)).transpose()
    }

    fn limit(&self, plan: LazyFrame) -> LazyFrame {
        self.cut.iter().fold(plan, |plan, cut| plan.filter(cut.keeps()))
    }
}

/// The result of `plan`, unless it has more than `most` rows.
pub(crate) fn at_most(plan: LazyFrame, most: u64) -> Result<Option<DataFrame>> {
    let rows = frame::collect(plan.limit(most.min(u64::from(IdxSize::MAX / 2)) as IdxSize + 1))?;
    Ok(Some(rows).filter(|rows| rows.height() as u64 <= most))
}

pub(crate) enum Rows {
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
pub(crate) struct Catalogue<'a> {
    pub store: &'a Store,
    pub staged: &'a [Snapshot],
    pub timezone: Tz,
}

impl Catalogue<'_> {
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
            let log = self.store.log_table(name, self.timezone)?.map(Rows::Computed);
            return if log.is_some() { Ok(log) } else { Ok(self.current(name)?.map(Rows::Stored)) };
        }
        let mut history = self.store.history(name)?;
        history.extend(self.staged.iter().filter(|snapshot| snapshot.table == *name).cloned());
        let (Some(oldest), Some(newest)) = (history.first(), history.last()) else {
            return Ok(None);
        };
        let id = |pin: &str| {
            let pin = pin
                .strip_prefix('$')
                .and_then(|name| variables.get(name))
                .map_or(pin.into(), |value| value.spelled().to_lowercase());
            match (pin.as_str(), pin.parse::<i64>()) {
                ("head", _) => Ok(None),
                ("tail", _) => Ok(Some(newest.id)),
                (_, Ok(id)) if id <= self.staged.last().map_or(self.store.last_snapshot_id()?, |last| last.id) => {
                    Ok(Some(id))
                }
                _ => Err(Error::usage(format!("there is no snapshot `{pin}`"))
                    .fix(format!("take a snapshot_id from `marketkit history {name}`"))),
            }
        };
        // Ids grow across the project, so any id names a moment in each table's history.
        let state = |id: Option<i64>| match id.map(|id| (id, history.iter().rfind(|snapshot| snapshot.id <= id))) {
            Some((id, None)) if oldest.generation > 1 => {
                Err(Error::usage(format!("snapshot {id} of `{name}` has been vacuumed"))
                    .fix(format!("use {} or later; `lifetime` in marketkit.toml keeps history longer", oldest.id)))
            }
            found => Ok(found.and_then(|(_, snapshot)| snapshot).map(|snapshot| snapshot.parts.clone())),
        };
        let or_empty = |snapshot: Option<&Snapshot>| {
            snapshot.map_or_else(
                || Rows::Added(newest.parts.clone(), newest.parts.clone()),
                |own| Rows::Stored(own.parts.clone()),
            )
        };
        Ok(Some(match &table.version {
            Version::AsOf(pin) if pin == "published" => or_empty(self.store.current(name)?.as_ref()),
            Version::AsOf(pin) if pin == "previous" => {
                let differs =
                    |own: &&Snapshot| own.parts != newest.parts || own.origin["as_of"] != newest.origin["as_of"];
                // Once vacuum has taken the earlier states, nothing counts as new.
                or_empty(history.iter().rfind(differs).or(Some(oldest).filter(|oldest| oldest.generation > 1)))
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
                    return Err(Error::usage(format!("snapshot {after} comes after {until}"))
                        .fix("put the earlier snapshot first"));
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
