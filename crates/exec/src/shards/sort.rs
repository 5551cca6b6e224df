//! Sorting a table that does not fit in memory, a range of its first sort column at a time.

use marketkit_core::order::{SortColumn, sorted_by};
use marketkit_core::prelude::*;
use marketkit_store::{Parts, row_count};

use super::split::{Splitter, with_rows};
use crate::view::View;

/// The values that are looked at for each range, to find its end.
const SAMPLE_PER_RANGE: u64 = 200;

impl Splitter<'_> {
    /// The rows of `parts` in the order of `columns`. Where each file is sorted, a range reads only
    /// its own part of it.
    pub fn sorted(&self, parts: Parts, columns: &[SortColumn]) -> Result<Parts> {
        let (memory, count) = (&self.workers.memory, row_count(&parts));
        let (Some(first), 1..) = (columns.first(), count) else {
            return Ok(parts);
        };
        let view = View::whole(parts);
        let (rows, bytes) = (view.scan(self.files)?, 2 * view.bytes(self.files)?);
        let mut sorted = Parts::new();
        for range in ranges(&rows, first, count, bytes.div_ceil(memory.share()))? {
            let some = rows.clone().filter(range);
            let own = frame::count(some.clone())?;
            let held = bytes / count * own;
            let what = || {
                format!(
                    "the {} with one value of `{}`",
                    words::counted(own, "row"),
                    first.name
                )
            };
            memory.require(held, what)?;
            let _room = memory.reserve(held);
            sorted.extend(
                self.files
                    .sink(sorted_by(frame::collect(some)?, columns)?.lazy())?,
            );
        }
        Ok(with_rows(sorted))
    }
}

/// Conditions that cut the `count` rows into about so many even `ranges`, in their order.
fn ranges(rows: &LazyFrame, by: &SortColumn, count: u64, ranges: u64) -> Result<Vec<Expr>> {
    let value = || frame::named(&by.name);
    let step = (count / (ranges * SAMPLE_PER_RANGE)).max(1) as IdxSize;
    let sample = rows
        .clone()
        .select([value().alias("value")])
        .with_row_index("row", None);
    let sample = frame::collect(sample.filter((col("row") % lit(step)).eq(lit(0))))?;
    let sample = sample
        .column("value")?
        .drop_nulls()
        .sort(SortOptions::default())?;
    let places = (1..ranges as usize).map(|range| range * sample.len() / ranges as usize);
    let (mut all, mut left) = (Vec::new(), value().is_not_null());
    for place in places.filter(|place| *place < sample.len()) {
        let end = lit(Scalar::new(
            sample.dtype().clone(),
            sample.get(place)?.into_static(),
        ));
        all.push(left.and(value().lt(end.clone())));
        left = value().gt_eq(end);
    }
    all.push(left);
    if by.descending {
        all.reverse();
    }
    all.insert(if by.nulls_last { all.len() } else { 0 }, value().is_null());
    Ok(all)
}
