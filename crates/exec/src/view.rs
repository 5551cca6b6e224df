//! A table as a step sees it, and how it differs from what the step saw before.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_store::rows::{Delta, split_shared};
use marketkit_store::{Cut, Files, Parts, row_count};

use crate::memory::Memory;

pub type Views = BTreeMap<String, View>;

/// A table as one step sees it. Equal views have equal rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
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
        Ok(self.limit(
            files
                .scan_within(&covering, &self.parts)?
                .slice((first - skipped) as i64, count as IdxSize),
        ))
    }

    pub fn rows(&self, files: &Files) -> Result<u64> {
        if self.cut.is_none() {
            Ok(row_count(&self.parts))
        } else {
            frame::count(self.scan(files)?)
        }
    }

    /// Whether reading what differs from `old` is less work than reading everything.
    pub fn is_close_to(&self, old: &View) -> bool {
        let (only_old, _, only_new) = split_shared(&old.parts, &self.parts);
        row_count(&only_old) + row_count(&only_new) <= row_count(&self.parts).max(100_000)
    }

    /// An increment holds its rows several times over. With more than this, starting over in shards
    /// is the way.
    pub fn max_changed_rows(&self, files: &Files, memory: &Memory) -> Result<u64> {
        Ok(memory.share() / u64::from(4 * row_bytes(&self.scan(files)?, |_| true)? + 64))
    }

    /// The rows that have come and gone since `old`, or `None` if the columns have changed or more
    /// than `max_rows` rows may have.
    pub fn delta_from(&self, old: &View, files: &Files, max_rows: u64) -> Result<Option<Delta>> {
        if frame::schema_of(&self.scan(files)?)? != frame::schema_of(&old.scan(files)?)? {
            return Ok(None);
        }
        let (only_old, shared, only_new) = split_shared(&old.parts, &self.parts);
        if row_count(&only_old) + row_count(&only_new) > max_rows {
            return Ok(None);
        }
        let differing = |own: &View, only_own: &Parts, other: &View| {
            let mut plans = vec![files.scan_within(only_own, &own.parts)?];
            if let Some(cut) = other.cut.as_ref().filter(|_| own.cut != other.cut) {
                plans.push(
                    files
                        .scan_within(&shared, &own.parts)?
                        .filter(cut.keeps().not()),
                );
            }
            at_most(own.limit(concat(plans, UnionArgs::default())?), max_rows)
        };
        let differing = differing(old, &only_old, self)?.zip(differing(self, &only_new, old)?);
        differing
            .map(|(old, new)| Delta::between(&old, &new))
            .transpose()
    }

    fn limit(&self, plan: LazyFrame) -> LazyFrame {
        self.cut
            .iter()
            .fold(plan, |plan, cut| plan.filter(cut.keeps()))
    }
}

/// The result of `plan`, unless it has more than `max_rows` rows.
pub(crate) fn at_most(plan: LazyFrame, max_rows: u64) -> Result<Option<DataFrame>> {
    let rows =
        frame::collect(plan.limit(max_rows.min(u64::from(IdxSize::MAX / 2)) as IdxSize + 1))?;
    Ok(Some(rows).filter(|rows| rows.height() as u64 <= max_rows))
}

/// What a row's `chosen` columns take in a frame. A text is taken to be short.
pub(crate) fn row_bytes(rows: &LazyFrame, chosen: impl Fn(&str) -> bool) -> Result<u32> {
    let size = |dtype: &DataType| match dtype {
        DataType::Boolean | DataType::Null => 1,
        DataType::Decimal(..) => 16,
        _ if dtype.is_primitive_numeric() || dtype.is_temporal() => 8,
        _ => 24,
    };
    Ok(frame::schema_of(rows)?
        .iter()
        .filter(|(name, _)| chosen(name))
        .map(|(_, dtype)| size(dtype))
        .sum())
}
