//! The length of the data's periods, and the days that a user names.

use marketkit_core::Stride;
use marketkit_core::chrono::{Datelike, Days, Months, NaiveDate};
use marketkit_core::prelude::*;

/// Far more than any test has, so that a mistyped year cannot fill the memory.
const MAX_PERIODS: usize = 20_000;

/// The first and the last day of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Period {
    pub first: i32,
    pub last: i32,
}

impl Period {
    pub fn days(self) -> i32 {
        self.last - self.first + 1
    }

    pub fn noun(self) -> &'static str {
        match self.days() {
            1 => "day",
            7 => "week",
            28..=31 => "month",
            89..=92 => "quarter",
            365..=366 => "year",
            _ => "period",
        }
    }

    /// A day, a month or a year, as the setting `parameter` has it.
    pub fn parse(parameter: &str, text: &str) -> Result<Self> {
        let text = text.trim().replace('/', "-");
        let by_months = |suffix: &str, months: u32| {
            let first = calendar::parse_day(&format!("{text}{suffix}"))?;
            Self::of_months(first, months)
        };
        let day = calendar::parse_day(&text).map(calendar::day_number);
        (day.map(|day| Self {
            first: day,
            last: day,
        }))
        .or_else(|| by_months("-01", 1))
        .or_else(|| by_months("-01-01", 12))
        .ok_or_else(|| {
            Error::usage(format!(
                "`{parameter}` is {}, which is not a date with its year first",
                words::quoted(&text)
            ))
            .fix("write it as 2025-03-31, or as 2025-03 or 2025 for a month or a year")
            .about(parameter)
        })
    }

    fn of_months(first: NaiveDate, months: u32) -> Option<Self> {
        Some(Self {
            first: calendar::day_number(first),
            last: calendar::day_number(first.checked_add_months(Months::new(months))?) - 1,
        })
    }
}

/// The day that is `span` after `day`.
pub(super) fn later(day: i32, span: Span) -> i32 {
    let next = calendar::day_from_number(day.saturating_add(1)).unwrap_or_default();
    let after = match span.stride() {
        Stride::Months(count) => next.checked_add_months(Months::new(count as u32)),
        _ => next.checked_add_days(Days::new(span.whole_days() as u64)),
    };
    after.map_or(i32::MAX, |after| calendar::day_number(after) - 1)
}

fn common_divisor(a: i32, b: i32) -> i32 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

fn steps(values: &[i32]) -> impl Iterator<Item = i32> {
    values.windows(2).map(|pair| pair[1] - pair[0])
}

/// Every period from the first of `days` to the last. Those are in order, and differ.
pub(super) fn periods(days: &[i32]) -> Result<Vec<Period>> {
    let (Some(&first), Some(&last)) = (days.first(), days.last()) else {
        return Ok(Vec::new());
    };
    if let Some(months) = calendar_months(days) {
        return Ok(months);
    }
    let step = steps(days).fold(0, common_divisor).max(1);
    let weeks = steps(days).filter(|&own| own == 7).count();
    if step < 7 && 2 * weeks > days.len() {
        let on_weekday = |day: &&i32| days.iter().filter(|own| (*own - *day) % 7 == 0).count();
        let odd = days.iter().min_by_key(on_weekday).unwrap_or(&first);
        return Err(Error::failed(format!(
            "the dates are a week apart, but {} is on another weekday",
            calendar::format_day(*odd)
        ))
        .fix("date every week by its first day, and leave out a week that is not whole"));
    }
    if ((last - first) / step) as usize > MAX_PERIODS {
        let [first, last] = [first, last].map(calendar::format_day);
        return Err(Error::failed(format!(
            "the dates run from {first} to {last}, which is too long"
        ))
        .fix("correct the dates that are wrong, or give fewer years"));
    }
    let period = |first| Period {
        first,
        last: first + step - 1,
    };
    Ok((first..=last).step_by(step as usize).map(period).collect())
}

/// Months, quarters or years, which are dated by their first or by their last day.
fn calendar_months(days: &[i32]) -> Option<Vec<Period>> {
    let dates: Vec<NaiveDate> = days
        .iter()
        .map(|&day| calendar::day_from_number(day))
        .collect::<Option<_>>()?;
    let is_by_end = dates
        .iter()
        .all(|date| date.succ_opt().is_some_and(|next| next.day() == 1));
    if dates.len() < 2 || !(is_by_end || dates.iter().all(|date| date.day() == dates[0].day())) {
        return None;
    }
    let months: Vec<i32> = dates
        .iter()
        .map(|date| 12 * date.year() + date.month0() as i32)
        .collect();
    let step = steps(&months).fold(0, common_divisor) as u32;
    let first = dates[0]
        .with_day(1)?
        .checked_sub_months(Months::new(if is_by_end { step - 1 } else { 0 }))?;
    (0..=(months.last()? - months[0]) as u32)
        .step_by(step as usize)
        .map(|passed| Period::of_months(first.checked_add_months(Months::new(passed))?, step))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(dates: &[&str]) -> Result<Vec<String>> {
        let days: Vec<i32> = dates
            .iter()
            .map(|text| Period::parse("", text).unwrap().first)
            .collect();
        let text = |own: Period| [own.first, own.last].map(calendar::format_day).join(" ");
        Ok(periods(&days)?.into_iter().map(text).collect())
    }

    #[test]
    fn the_length_of_a_period_follows_from_the_dates() {
        let second = |dates: &[&str]| of(dates).unwrap().remove(1);
        assert_eq!(
            second(&["2024-02-28", "2024-03-01", "2024-03-02"]),
            "2024-02-29 2024-02-29"
        );
        assert_eq!(
            second(&["2024-01-01", "2024-01-15", "2024-01-22"]),
            "2024-01-08 2024-01-14"
        );
        assert_eq!(
            second(&["2024-01-31", "2024-02-29", "2024-04-30"]),
            "2024-02-01 2024-02-29"
        );
        assert_eq!(
            second(&["2024-03-31", "2024-06-30"]),
            "2024-04-01 2024-06-30"
        );
        assert_eq!(second(&["1970", "1971"]), "1971-01-01 1971-12-31");
        let weeks = [
            "2024-01-03",
            "2024-01-08",
            "2024-01-15",
            "2024-01-22",
            "2024-01-29",
        ];
        assert!(of(&weeks).unwrap_err().cause.contains("2024-01-03"));
    }
}
