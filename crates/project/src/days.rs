//! The days that a backfill names.

use std::collections::BTreeSet;

use chrono::{NaiveDate, TimeDelta};
use marketkit_core::{Error, Result, words};

use crate::schedule::MAX_INTERVALS;

/// From `first` to `last`, both included.
pub fn days_between(first: NaiveDate, last: NaiveDate) -> Result<Vec<NaiveDate>> {
    if last < first {
        return Err(
            Error::usage(format!("{first} is after {last}")).fix("give the earlier day as --from")
        );
    }
    days(first, &[(0, (last - first).num_days())])
}

/// The days at `window`'s offsets from `base`: single offsets and ranges such as `(-4,-2]`, with
/// commas between.
pub fn days_in_window(base: NaiveDate, window: &str) -> Result<Vec<NaiveDate>> {
    let unreadable = || {
        Error::usage(format!("{} is not a window", words::quoted(window))).fix(
            "list day offsets and ranges, as in '(-4,-2],0'; a round bracket leaves its end out",
        )
    };
    let number = |text: &str| {
        text.trim()
            .parse::<i32>()
            .map(i64::from)
            .map_err(|_| unreadable())
    };
    let (mut items, mut ranges) = (window.split(',').map(str::trim), Vec::new());
    while let Some(item) = items.next() {
        let Some(first) = item.strip_prefix(['(', '[']) else {
            ranges.push((number(item)?, number(item)?));
            continue;
        };
        let end = items.next().ok_or_else(unreadable)?;
        let (first, last) = (
            number(first)?,
            number(end.strip_suffix([')', ']']).ok_or_else(unreadable)?)?,
        );
        if last < first {
            return Err(
                Error::usage(format!("the range {item},{end} runs backwards"))
                    .fix("put the lower offset first"),
            );
        }
        ranges.push((
            first + i64::from(item.starts_with('(')),
            last - i64::from(end.ends_with(')')),
        ));
    }
    days(base, &ranges)
}

fn days(base: NaiveDate, ranges: &[(i64, i64)]) -> Result<Vec<NaiveDate>> {
    let count: i64 = ranges
        .iter()
        .map(|(first, last)| (last - first + 1).max(0))
        .sum();
    if count > MAX_INTERVALS as i64 {
        let cause = format!(
            "the window has {}, and the limit is {}",
            words::counted(count, "day"),
            words::thousands(MAX_INTERVALS)
        );
        return Err(Error::usage(cause).fix("check the dates, or backfill in parts"));
    }
    let day = |offset| {
        base.checked_add_signed(TimeDelta::days(offset))
            .filter(|day| (1..=9999).contains(&chrono::Datelike::year(day)))
    };
    let days: Option<BTreeSet<NaiveDate>> = ranges
        .iter()
        .flat_map(|&(first, last)| first..=last)
        .map(day)
        .collect();
    Ok(days
        .ok_or_else(|| {
            Error::usage("the window reaches outside the calendar").fix("use smaller offsets")
        })?
        .into_iter()
        .collect())
}
