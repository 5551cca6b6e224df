//! Days that recur each year or happen once.

use marketkit_core::chrono::{NaiveDate, TimeDelta, Weekday};
use marketkit_core::{Error, Result, calendar, words};

const NAMED: [&str; 8] = [
    "new_year",
    "valentines_day",
    "easter",
    "singles_day",
    "thanksgiving",
    "black_friday",
    "cyber_monday",
    "christmas",
];

/// The first and the last day of `holiday` in `year`, if it falls in it.
pub(super) fn days_in(holiday: &str, year: i32) -> Result<Option<(NaiveDate, NaiveDate)>> {
    let (first, last) = holiday.split_once("..").unwrap_or((holiday, holiday));
    Ok(match day_in(first.trim(), year)?.zip(day_in(last.trim(), year)?) {
        Some((first, end)) if end < first => day_in(last.trim(), year + 1)?.map(|end| (first, end)),
        days => days,
    })
}

fn day_in(text: &str, year: i32) -> Result<Option<NaiveDate>> {
    let on = |month, day| NaiveDate::from_ymd_opt(year, month, day);
    let after_thanksgiving =
        |days| Some(NaiveDate::from_weekday_of_month_opt(year, 11, Weekday::Thu, 4)? + TimeDelta::days(days));
    Ok(match text.to_lowercase().replace([' ', '-'], "_").as_str() {
        "new_year" => on(1, 1),
        "valentines_day" => on(2, 14),
        "easter" => easter(year),
        "singles_day" => on(11, 11),
        "thanksgiving" => after_thanksgiving(0),
        "black_friday" => after_thanksgiving(1),
        "cyber_monday" => after_thanksgiving(4),
        "christmas" => on(12, 25),
        _ if calendar::parse_day(&format!("2000-{text}")).is_some() => calendar::parse_day(&format!("{year}-{text}")),
        _ => Some(calendar::parse_day(text).ok_or_else(|| {
            Error::usage(format!("{} is not a holiday", words::quoted(text)))
                .fix(format!("give a day of each year such as 12-26, a date such as 2025-03-05, two with `..` between them, or one of {}", NAMED.join(", ")))
                .about("holidays")
        })?),
    })
}

/// The Western one, by the anonymous Gregorian algorithm.
fn easter(year: i32) -> Option<NaiveDate> {
    let (golden, century, rest) = (year % 19, year / 100, year % 100);
    let moon = (19 * golden + century - century / 4 - (century - (century + 8) / 25 + 1) / 3 + 15) % 30;
    let sunday = (32 + 2 * (century % 4) + 2 * (rest / 4) - moon - rest % 4) % 7;
    let days = moon + sunday - 7 * ((golden + 11 * moon + 22 * sunday) / 451);
    Some(NaiveDate::from_ymd_opt(year, 3, 22)? + TimeDelta::days(days.into()))
}
