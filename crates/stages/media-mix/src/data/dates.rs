//! Dates at even steps of a day, a week or a month.

use marketkit_core::chrono::{Datelike, Months, NaiveDate, TimeDelta};
use marketkit_core::{Error, Result};

use super::Period;

const MAX_PERIODS: usize = 4_000;

/// The date `count` periods after `first`. The last of a month stays the last.
pub(crate) fn step(period: Period, first: NaiveDate, count: usize) -> NaiveDate {
    let months = |date: NaiveDate| {
        date.checked_add_months(Months::new(count as u32))
            .unwrap_or(date)
    };
    match (period, first.succ_opt().filter(|next| next.day() == 1)) {
        (Period::Month, Some(next)) => months(next) - TimeDelta::days(1),
        (Period::Month, None) => months(first),
        _ => first + TimeDelta::days(count as i64 * period.days() as i64),
    }
}

/// Every date from the first of `given` to the last, by their usual gap.
pub(super) fn regular(given: &[NaiveDate]) -> Result<(Period, Vec<NaiveDate>)> {
    let mut gaps: Vec<i64> = given
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).num_days())
        .collect();
    gaps.sort_unstable();
    let period = match gaps.get(gaps.len().saturating_sub(1) / 2) {
        Some(1) => Period::Day,
        Some(7) | None => Period::Week,
        Some(28..=31) => Period::Month,
        Some(days) => {
            return Err(
                Error::failed(format!("the dates are mostly {days} days apart"))
                    .fix("give a row for each day, each week or each month"),
            );
        }
    };
    let all: Vec<NaiveDate> = (0..=MAX_PERIODS + 731)
        .map(|count| step(period, given[0], count))
        .take_while(|date| Some(date) <= given.last())
        .collect();
    if all.len() > MAX_PERIODS + 731 {
        return Err(Error::failed(format!(
            "the dates run from {} to {}, and the limit is {MAX_PERIODS} {}s",
            given[0],
            given[given.len() - 1],
            period.noun()
        ))
        .fix("correct a mistyped year, or add days up to weeks"));
    }
    match given.iter().find(|date| all.binary_search(date).is_err()) {
        Some(odd) => Err(Error::failed(format!(
            "the dates are a {} apart from {}, but {odd} is out of step",
            period.noun(),
            given[0]
        ))
        .fix("date every row by the same day of its period")),
        None => Ok((period, all)),
    }
}
