//! How new rows join those that are there: replace, append, merge and partitions.
//!
//! A step keeps its own rows apart, and a table is its writers' rows combined in file order.
//! Running one writer again therefore never doubles or loses what another wrote.

use marketkit_core::calendar::Interval;
use marketkit_core::frame::{self, INTERVAL_COLUMN};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result};
use marketkit_store::{Files, Parts};

use crate::project::config::WriteMode;
use crate::project::{Accumulation, Step};

/// The rows of `rows` that do (`Semi`) or do not (`Anti`) have a match in `keys`. Null matches null.
pub(super) fn matching(rows: LazyFrame, keys: LazyFrame, on: &[String], how: JoinType) -> LazyFrame {
    let on: Vec<Expr> = on.iter().map(|name| frame::named(name)).collect();
    rows.join(
        keys.select(&on),
        &on,
        &on,
        JoinArgs { nulls_equal: true, maintain_order: MaintainOrderJoin::Left, ..JoinArgs::new(how) },
    )
}

/// A stage's result as it is stored: one row for each merge key (the last), marked with its interval.
pub(super) fn prepare(step: &Step, mut rows: LazyFrame, interval: Option<Interval>) -> Result<LazyFrame> {
    if step.options.write == WriteMode::Merge {
        rows = rows.unique_stable_generic(
            Some(step.options.write_key.iter().map(|name| frame::named(name)).collect()),
            UniqueKeepStrategy::Last,
        );
    }
    if step.accumulation != Accumulation::Intervals {
        return Ok(rows);
    }
    let undated = || {
        Error::failed("the step writes by interval, and no source of this job has a dated row")
            .fix("give `--as-of DATE`, or set `event_time` on the source")
    };
    Ok(rows.with_column(lit(Scalar::from(interval.ok_or_else(undated)?.start)).alias(INTERVAL_COLUMN)))
}

/// The step's own rows after a run that adds `new` to its `old` ones.
pub(crate) fn accumulate(
    files: &Files,
    step: &Step,
    mut old: Parts,
    new: Parts,
    interval: Option<Interval>,
) -> Result<Parts> {
    if let (Accumulation::Intervals, Some(interval)) = (step.accumulation, interval) {
        let is_outside = col(INTERVAL_COLUMN).lt(lit(interval.start)).or(col(INTERVAL_COLUMN).gt_eq(lit(interval.end)));
        // Rows from before the step wrote by interval belong to none, and would be doubled.
        old = files.filter_parts(&old, |rows| {
            Ok(if frame::schema_of(&rows)?.contains(INTERVAL_COLUMN) {
                rows.filter(is_outside.clone())
            } else {
                rows.limit(0)
            })
        })?;
    }
    files.tidy(combine(files, step, old, new)?)
}

/// `new` written over `old` in the way that `step` writes.
pub(crate) fn combine(files: &Files, step: &Step, old: Parts, new: Parts) -> Result<Parts> {
    let kept = match step.options.write {
        WriteMode::Replace => Parts::new(),
        WriteMode::Append => old,
        WriteMode::Merge | WriteMode::Partitions => {
            let (keys, on) = (files.scan(&new)?, &step.options.write_key);
            files.filter_parts(&old, |rows| Ok(matching(rows, keys.clone(), on, JoinType::Anti)))?
        }
    };
    Ok([kept, new].concat())
}
