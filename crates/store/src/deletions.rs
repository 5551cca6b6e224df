//! Taking rows out of a table without writing its files again.
//!
//! A [`Part`] can name a second file, with the positions of the rows that no longer count. That one
//! has the layout of Iceberg's position deletes, which Polars applies as it scans.

use std::slice::from_ref;

use marketkit_core::change::Unmatched;
use marketkit_core::codes::hashes;
use marketkit_core::polars::lazy::dsl::deletion::DeletionFilesList;
use marketkit_core::prelude::*;

use crate::{Files, Part, Parts, as_shown};

const POSITION: &str = "#position";
/// A file is written again once it has lost one row in this many.
const REWRITE_AT: u64 = 3;

/// A file with the rows of another, in their order, but for those at the positions `erased`.
pub struct Replacement {
    pub file: Part,
    /// In order.
    pub erased: Vec<IdxSize>,
}

impl Part {
    /// Itself, and its file of deleted rows.
    pub fn files(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.deleted.as_deref())
    }

    /// With its deleted rows.
    pub(crate) fn whole(&self) -> Self {
        Self {
            rows: self.files().map(|own| own.rows).sum(),
            deleted: None,
            ..self.clone()
        }
    }
}

impl Files {
    /// `scan`, which reads just the files of `parts`, without their deleted rows.
    pub(crate) fn applying_deletions(&self, mut scan: LazyFrame, parts: &[Part]) -> LazyFrame {
        let path = |(index, part): (usize, &Part)| {
            let path = self.folder.join(&part.deleted.as_ref()?.file);
            Some((index, [path.to_string_lossy().into_owned()].into()))
        };
        if let DslPlan::Scan {
            unified_scan_args, ..
        } = &mut scan.logical_plan
        {
            let paths = Arc::new(parts.iter().enumerate().filter_map(path).collect());
            let files = DeletionFilesList::IcebergPositionDelete(paths);
            unified_scan_args.deletion_files = DeletionFilesList::filter_empty(Some(files));
        }
        scan
    }

    /// The table `parts` without one equal row for each of `rows`. `None` if it lacks one or, where
    /// it `keeps_order`, has more to choose from.
    pub fn without(
        &self,
        parts: &[Part],
        rows: &DataFrame,
        keeps_order: bool,
    ) -> Result<Option<Parts>> {
        let mut kept = parts.to_vec();
        if rows.height() == 0 {
            return Ok(Some(kept));
        }
        let rows = frame::collect(as_shown(rows.clone())?)?;
        let mut unmatched = Unmatched::of(hashes(rows.columns())?);
        let telling = most_telling(&rows)?;
        // Late rows are the likeliest to change.
        for (index, part) in parts.iter().enumerate().rev() {
            if unmatched.is_empty() && !keeps_order {
                break;
            }
            let alike = frame::with_values_of(self.numbered(part, parts)?, &telling)?;
            let alike = frame::collect(alike)?;
            let own = hashes(alike.select(rows.get_column_names_owned())?.columns())?;
            let (known, mut found) = (self.deleted_in(part)?, Vec::new());
            let positions = alike.column(POSITION)?.idx()?.into_no_null_iter();
            for (at, hash) in positions
                .zip(own)
                .filter(|own| known.binary_search(&own.0).is_err())
            {
                if unmatched.take(hash) {
                    found.push(at);
                } else if keeps_order && unmatched.had(hash) {
                    return Ok(None);
                }
            }
            kept.splice(index..=index, self.deleting(part, known, found)?);
        }
        Ok(unmatched.is_empty().then_some(kept))
    }

    /// The table `parts` with `rows` after its own.
    pub fn with(&self, mut parts: Parts, rows: DataFrame) -> Result<Parts> {
        let columns = frame::schema_of(&self.scan(&parts)?)?;
        if rows.height() > 0 {
            parts.push(self.write(rows)?);
        }
        // Tidying drops an empty first file that set the order of the columns.
        self.reordered(&self.tidy(parts)?, &columns)
    }

    /// The rows that `part` has and `other`, which is the same file, has lost. Both belong to the
    /// table `whole`.
    pub fn lost_by(&self, part: &Part, other: &Part, whole: &[Part]) -> Result<LazyFrame> {
        let (known, mut lost) = (self.deleted_in(part)?, self.deleted_in(other)?);
        lost.retain(|at| known.binary_search(at).is_err());
        if lost.is_empty() {
            return self.scan_within(&[], whole);
        }
        let rows = self.numbered(part, whole)?;
        let rows = frame::with_values_of(rows, &Column::new(POSITION.into(), lost))?;
        Ok(rows.drop(cols([POSITION])))
    }

    /// `part`, with its deleted rows, in the file that takes the place of its own.
    pub(crate) fn moved_to(&self, part: &Part, replacement: &Replacement) -> Result<Part> {
        let Replacement { file, erased } = replacement;
        let moved = |at: IdxSize| Some(at - erased.binary_search(&at).err()? as IdxSize);
        let deleted = self.deleted_in(part)?.into_iter().filter_map(moved);
        self.with_deletions(file, deleted.collect())
    }

    /// All the rows in the file of `part`, with their positions.
    fn numbered(&self, part: &Part, whole: &[Part]) -> Result<LazyFrame> {
        let rows = self.scan_within(&[part.whole()], whole)?;
        Ok(rows.with_row_index(POSITION, None))
    }

    /// Their positions, in order.
    fn deleted_in(&self, part: &Part) -> Result<Vec<IdxSize>> {
        let Some(deleted) = &part.deleted else {
            return Ok(Vec::new());
        };
        let rows = frame::collect(self.scan_stored(from_ref(deleted))?)?;
        let positions = rows.column("pos")?.i64()?.into_no_null_iter();
        Ok(positions.map(|at| at as IdxSize).collect())
    }

    /// `part`, whose deleted rows are at `known`, without those at some more `positions`.
    fn deleting(&self, part: &Part, known: Vec<IdxSize>, positions: Vec<IdxSize>) -> Result<Parts> {
        if positions.is_empty() {
            return Ok(vec![part.clone()]);
        }
        let mut all = [known, positions].concat();
        all.sort_unstable();
        if all.len() as u64 * REWRITE_AT < part.whole().rows {
            return Ok(vec![self.with_deletions(part, all)?]);
        }
        let is_deleted = frame::is_among(&Column::new(POSITION.into(), all))?;
        let rows = self.scan_stored(&[part.whole()])?;
        let kept = rows.with_row_index(POSITION, None).filter(is_deleted.not());
        self.sink(kept.drop(cols([POSITION])))
    }

    fn with_deletions(&self, part: &Part, positions: Vec<IdxSize>) -> Result<Part> {
        if positions.is_empty() {
            return Ok(part.whole());
        }
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column("file_path", positions.iter().map(|_| "")),
            frame::integer_column("pos", positions.iter().map(|&at| i64::from(at))),
        ])?;
        Ok(Part {
            rows: part.whole().rows - positions.len() as u64,
            deleted: Some(self.write(rows)?.into()),
            ..part.clone()
        })
    }
}

/// The column whose values pick out the fewest other rows, as far as `rows` tell.
fn most_telling(rows: &DataFrame) -> Result<Column> {
    let merit = |column: &Column| {
        // Of a few rows, a text is the likeliest to be an id.
        let is_text = column.dtype().is_string();
        let values = column.n_unique().unwrap_or(0) * if is_text { 4 } else { 1 };
        (!column.has_nulls(), values)
    };
    let best = rows.columns().iter().rev().max_by_key(|own| merit(own));
    (best.cloned()).ok_or_else(|| Error::failed("a table has no columns"))
}
