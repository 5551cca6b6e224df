//! How a table differs from what it was.

use polars::prelude::*;

use crate::codes::hashes;
use crate::{Result, frame};

/// A table as a step last saw it, and what has changed since.
#[derive(Clone)]
pub struct Change {
    /// All its rows then.
    pub old: LazyFrame,
    /// Those that have come and gone.
    pub rows: Delta,
    /// With more than this many of the old rows to look at, starting over is the way.
    pub max_rows: u64,
}

impl Change {
    /// The rows that have come, and those that have gone.
    pub fn touched(&self) -> Result<LazyFrame> {
        Ok(self.rows.added.vstack(&self.rows.removed)?.lazy())
    }

    /// What `pick`, which takes each row on its own, gave then and gives now. `None` for too many
    /// rows.
    pub fn part(
        &self,
        pick: impl Fn(LazyFrame) -> Result<LazyFrame>,
    ) -> Result<Option<[DataFrame; 2]>> {
        let Some(old) = frame::at_most(pick(self.old.clone())?, self.max_rows)? else {
            return Ok(None);
        };
        let picked = |rows: &DataFrame| frame::collect(pick(rows.clone().lazy())?);
        let stay = Delta::between(&picked(&self.rows.removed)?, &old)?.added;
        Ok(Some([old, stay.vstack(&picked(&self.rows.added)?)?]))
    }
}

/// Rows that came and rows that went. A row that stands three times and then once went twice.
#[derive(Clone)]
pub struct Delta {
    /// Those that came.
    pub added: DataFrame,
    /// Those that went.
    pub removed: DataFrame,
}

impl Delta {
    /// Whether none came or went.
    pub fn is_empty(&self) -> bool {
        self.added.height() + self.removed.height() == 0
    }

    /// From `old` to `new`, which have the same columns.
    pub fn between(old: &DataFrame, new: &DataFrame) -> Result<Self> {
        if old.height() == 0 || new.height() == 0 {
            return Ok(Self {
                added: new.clone(),
                removed: old.clone(),
            });
        }
        Ok(Self {
            added: new.filter(&only_in(new, old)?)?,
            removed: old.filter(&only_in(old, new)?)?,
        })
    }
}

/// For each of `rows`, whether it is left once each of `others` has been matched with one equal
/// row.
pub fn only_in(rows: &DataFrame, others: &DataFrame) -> Result<BooleanChunked> {
    let mut unmatched = Unmatched::of(hashes(others.columns())?);
    let hashes = hashes(rows.columns())?.into_iter();
    Ok(hashes.map(|hash| !unmatched.take(hash)).collect())
}

/// The hashes of rows that wait for an equal one.
pub struct Unmatched(PlHashMap<u128, u32>);

impl Unmatched {
    /// All of these wait.
    pub fn of(hashes: impl IntoIterator<Item = u128>) -> Self {
        let hashes = Vec::from_iter(hashes);
        let mut counts = PlHashMap::with_capacity(hashes.len());
        (hashes.into_iter()).for_each(|hash| *counts.entry(hash).or_default() += 1);
        Self(counts)
    }

    /// Whether one was waiting, which then no longer does.
    pub fn take(&mut self, hash: u128) -> bool {
        let count = self.0.get_mut(&hash).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }

    /// Whether one is waiting, or was.
    pub fn had(&self, hash: u128) -> bool {
        self.0.contains_key(&hash)
    }

    /// Whether none is waiting.
    pub fn is_empty(&self) -> bool {
        self.0.values().all(|count| *count == 0)
    }
}
