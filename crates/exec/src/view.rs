//! A table as a step sees it, and how it differs from what the step saw before.

use std::collections::BTreeMap;

use marketkit_core::change::Delta;
use marketkit_core::prelude::*;
use marketkit_store::rows::split_shared;
use marketkit_store::{Cut, Files, Part, Parts, row_count};

use crate::memory::Memory;

/// So few that it hardly matters whether they are read.
pub(crate) const FEW_ROWS: u64 = 100_000;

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

    /// About what its stored rows take in memory.
    pub(crate) fn bytes(&self, files: &Files) -> Result<u64> {
        let each = u64::from(row_bytes(&self.scan(files)?, |_| true)?);
        // Long texts show in the files' size.
        let stored: u64 = self.parts.iter().map(|part| part.bytes).sum();
        Ok((row_count(&self.parts) * each).max(4 * stored))
    }

    /// Whether reading what differs from `old` is less work than reading everything.
    pub fn is_close_to(&self, old: &View) -> bool {
        self.is_within(1, old)
    }

    /// Whether it differs from `old` in a few rows, or in at most one in `share`.
    pub(crate) fn is_within(&self, share: u64, old: &View) -> bool {
        Difference::between(old, self).rows() <= (row_count(&self.parts) / share).max(FEW_ROWS)
    }

    /// Whether it has most of the rows of `old` where they were, and all new ones after them.
    pub(crate) fn continues(&self, old: &View, files: &Files) -> Result<bool> {
        let pairs = old.parts.iter().zip(&self.parts);
        let same = pairs.take_while(|(old, new)| old.file == new.file).count();
        let is_moved = |part: &Part| self.parts[same..].iter().any(|new| new.file == part.file);
        if 2 * row_count(&old.parts[..same]) <= row_count(&old.parts)
            || old.parts[same..].iter().any(is_moved)
        {
            return Ok(false);
        }
        // Those that a later as-of time brings into view lie among the others.
        let Some(cut) = old.cut.as_ref().filter(|_| old.cut != self.cut) else {
            return Ok(true);
        };
        let earlier = self.limit(files.scan_within(&self.parts[..same], &self.parts)?);
        Ok(frame::count(earlier.filter(cut.hides()))? == 0)
    }

    /// An increment holds its rows several times over. With more than this, starting over in shards
    /// is the way.
    pub fn max_changed_rows(&self, files: &Files, memory: &Memory) -> Result<u64> {
        Ok(memory.share() / u64::from(4 * row_bytes(&self.scan(files)?, |_| true)? + 64))
    }

    /// The rows that have come and gone since `old`, or `None` if the columns have changed or more
    /// than `max_rows` rows may have. A row that has moved to another file has done both.
    pub fn moves_from(&self, old: &View, files: &Files, max_rows: u64) -> Result<Option<Delta>> {
        if frame::schema_of(&self.scan(files)?)? != frame::schema_of(&old.scan(files)?)? {
            return Ok(None);
        }
        let difference = Difference::between(old, self);
        if difference.rows() > max_rows {
            return Ok(None);
        }
        let views = [old, self];
        let only_in = |side: usize| {
            let (own, other) = (views[side], views[1 - side]);
            let mut plans = vec![files.scan_within(&difference.only[side], &own.parts)?];
            for pair in &difference.thinned {
                plans.push(files.lost_by(&pair[side], &pair[1 - side], &own.parts)?);
            }
            if let Some(cut) = other.cut.as_ref().filter(|_| own.cut != other.cut) {
                let shared = files.scan_within(&difference.shared, &own.parts)?;
                plans.push(shared.filter(cut.hides()));
            }
            frame::at_most(own.limit(concat(plans, UnionArgs::default())?), max_rows)
        };
        let sides = only_in(0)?.zip(only_in(1)?);
        Ok(sides.map(|(removed, added)| Delta { added, removed }))
    }

    /// The same without the rows that have only moved.
    pub fn delta_from(&self, old: &View, files: &Files, max_rows: u64) -> Result<Option<Delta>> {
        let moves = self.moves_from(old, files, max_rows)?;
        (moves.map(|moves| Delta::between(&moves.removed, &moves.added))).transpose()
    }

    fn limit(&self, plan: LazyFrame) -> LazyFrame {
        self.cut
            .iter()
            .fold(plan, |plan, cut| plan.filter(cut.keeps()))
    }
}

/// The files of an old and a new view. Each array has the old one's first.
struct Difference {
    only: [Parts; 2],
    /// One file, with other rows deleted.
    thinned: Vec<[Part; 2]>,
    shared: Parts,
}

impl Difference {
    fn between(old: &View, new: &View) -> Self {
        let (mut only_old, shared, mut only_new) = split_shared(&old.parts, &new.parts);
        let mut thinned = Vec::new();
        only_new.retain(|part| {
            let place = only_old.iter().position(|other| other.file == part.file);
            let place = place.filter(|_| old.cut == new.cut);
            thinned.extend(place.map(|place| [only_old.remove(place), part.clone()]));
            place.is_none()
        });
        Self {
            only: [only_old, only_new],
            thinned,
            shared,
        }
    }

    fn rows(&self) -> u64 {
        let deleted = self
            .thinned
            .iter()
            .map(|[old, new]| old.rows.abs_diff(new.rows));
        row_count(&self.only.concat()) + deleted.sum::<u64>()
    }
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
