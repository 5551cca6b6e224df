//! How new rows join those that are there: replace, append, merge and partitions.
//!
//! A step keeps its own rows apart, and a table is its writers' rows combined in file order.
//! Running one writer again therefore never doubles or loses what another wrote.

use marketkit_core::calendar::Interval;
use marketkit_core::frame::INTERVAL_COLUMN;
use marketkit_core::prelude::*;
use marketkit_store::{Files, Parts};

use crate::plan::{Accumulation, StepPlan, WriteMode};

/// The rows of `rows` that do (`Semi`) or do not (`Anti`) have a match in `keys`. Null matches
/// null.
pub(crate) fn matching(
    rows: LazyFrame,
    keys: LazyFrame,
    on: &[String],
    how: JoinType,
) -> LazyFrame {
    let on: Vec<Expr> = on.iter().map(|name| frame::named(name)).collect();
    rows.join(
        keys.select(&on),
        &on,
        &on,
        JoinArgs {
            nulls_equal: true,
            maintain_order: MaintainOrderJoin::Left,
            ..JoinArgs::new(how)
        },
    )
}

/// A stage's result as it is stored: one row for each merge key (the last), marked with its
/// interval.
pub(crate) fn prepare(
    step: &StepPlan,
    mut rows: LazyFrame,
    interval: Option<Interval>,
) -> Result<LazyFrame> {
    if step.needs_order() {
        let columns = Vec::from_iter(
            frame::schema_of(&rows)?
                .iter_names()
                .map(|name| frame::named(name)),
        );
        rows = rows.sort_by_exprs(columns, Default::default());
    }
    if step.writing.mode == WriteMode::Merge {
        rows = rows.unique_stable_generic(
            Some(
                step.writing
                    .key
                    .iter()
                    .map(|name| frame::named(name))
                    .collect(),
            ),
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
    Ok(rows
        .with_column(lit(Scalar::from(interval.ok_or_else(undated)?.start)).alias(INTERVAL_COLUMN)))
}

/// The step's own rows after a run that adds `new` to its `old` ones. Each interval keeps all its
/// rows, since they count again if a later interval stops replacing them.
pub fn accumulate(
    files: &Files,
    step: &StepPlan,
    old: Parts,
    new: Parts,
    interval: Option<Interval>,
) -> Result<Parts> {
    let (Accumulation::Intervals, Some(Interval { start, end })) = (step.accumulation, interval)
    else {
        return files.tidy(combine(files, step, old, new)?);
    };
    let is_outside = col(INTERVAL_COLUMN)
        .lt(lit(start))
        .or(col(INTERVAL_COLUMN).gt_eq(lit(end)));
    files.tidy(
        [
            files.filter_parts(&old, |rows| Ok(rows.filter(is_outside.clone())))?,
            new,
        ]
        .concat(),
    )
}

/// Of a step's rows from intervals before `until`, those that count: for each key, the latest
/// interval's.
pub fn latest_intervals(
    files: &Files,
    step: &StepPlan,
    mut rows: Parts,
    until: Option<i64>,
) -> Result<Parts> {
    if let Some(until) = until {
        rows = files.filter_parts(&rows, |rows| {
            Ok(rows.filter(col(INTERVAL_COLUMN).lt(lit(until))))
        })?;
    }
    if step.writing.mode == WriteMode::Append {
        return Ok(rows);
    }
    let key: Vec<Expr> = step
        .writing
        .key
        .iter()
        .map(|name| frame::named(name))
        .collect();
    let on = [step.writing.key.clone(), vec![INTERVAL_COLUMN.into()]].concat();
    let written = files
        .scan_stored(&rows)?
        .group_by([key.clone(), vec![col(INTERVAL_COLUMN)]].concat())
        .agg([] as [Expr; 0]);
    let replaced = written
        .filter(col(INTERVAL_COLUMN).lt(col(INTERVAL_COLUMN).max().over(key)?))
        .collect()?;
    if replaced.height() == 0 {
        return Ok(rows);
    }
    files.filter_parts(&rows, |rows| {
        Ok(matching(rows, replaced.clone().lazy(), &on, JoinType::Anti))
    })
}

/// `new` written over `old` in the way that `step` writes.
pub fn combine(files: &Files, step: &StepPlan, old: Parts, new: Parts) -> Result<Parts> {
    let kept = match step.writing.mode {
        WriteMode::Replace => Parts::new(),
        WriteMode::Append => old,
        WriteMode::Merge | WriteMode::Partitions => {
            let (keys, on) = (files.scan(&new)?, &step.writing.key);
            files.filter_parts(&old, |rows| {
                Ok(matching(rows, keys.clone(), on, JoinType::Anti))
            })?
        }
    };
    Ok([kept, new].concat())
}
