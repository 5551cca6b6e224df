//! Local days and the instants that bound them. An instant is microseconds since 1970 in UTC.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone as _};
use chrono_tz::Tz;
use polars::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, words};

/// Microseconds in 24 hours.
pub const DAY: i64 = 86_400_000_000;

/// A period that includes its start and excludes its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    /// Its first instant.
    pub start: i64,
    /// The first instant after it.
    pub end: i64,
}

impl Interval {
    /// One local day, which is not always 24 hours long.
    pub fn of_day(day: NaiveDate, timezone: Tz) -> Self {
        Self {
            start: start_of_day(day, timezone),
            end: end_of_day(day, timezone),
        }
    }

    /// The local day of its last instant.
    pub fn last_day(self, timezone: Tz) -> NaiveDate {
        day_of(self.end - 1, timezone)
    }
}

/// The zone with this IANA name, in any letter case. The error suggests a close one.
pub fn parse_timezone(name: &str) -> Result<Tz> {
    Tz::from_str_insensitive(name).map_err(|_| {
        let city = name
            .rsplit('/')
            .next()
            .unwrap_or(name)
            .replace(' ', "_")
            .to_lowercase();
        let is_close = |zone: &&Tz| {
            let other = zone
                .name()
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_lowercase();
            strsim::damerau_levenshtein(&city, &other) <= usize::from(city.len() > 3)
        };
        let fix = match chrono_tz::TZ_VARIANTS.iter().find(is_close) {
            Some(zone) => format!("did you mean `{zone}`?"),
            None => "use an IANA name, such as Europe/Berlin, America/New_York or UTC".into(),
        };
        Error::usage(format!("unknown time zone {}", words::quoted(name))).fix(fix)
    })
}

/// The type under which timestamps are stored.
pub fn timestamp_type(timezone: Tz) -> DataType {
    DataType::Datetime(
        TimeUnit::Microseconds,
        Some(TimeZone::from_chrono(&timezone)),
    )
}

/// The instant at which local clocks show `clock`. A time that they show twice is the first;
/// a time that they skip is read with the offset from before the change.
pub fn instant(clock: NaiveDateTime, timezone: Tz) -> i64 {
    let as_utc = clock.and_utc().timestamp_micros();
    if timezone == Tz::UTC {
        return as_utc;
    }
    let offset = timezone
        .offset_from_local_datetime(&clock)
        .earliest()
        .unwrap_or_else(|| {
            timezone.offset_from_utc_datetime(
                &clock
                    .checked_sub_signed(TimeDelta::days(1))
                    .unwrap_or(clock),
            )
        });
    as_utc - i64::from(offset.fix().local_minus_utc()) * 1_000_000
}

/// What local clocks show at `instant`.
pub fn local(instant: i64, timezone: Tz) -> Option<DateTime<Tz>> {
    DateTime::from_timestamp_micros(instant).map(|utc| utc.with_timezone(&timezone))
}

/// The local day on which `instant` falls.
pub fn day_of(instant: i64, timezone: Tz) -> NaiveDate {
    local(instant, timezone)
        .map(|time| time.date_naive())
        .unwrap_or_default()
}

/// An instant as local clocks show it, with their offset: `2025-01-31 09:30:00+01:00`.
pub fn format_time(instant: i64, timezone: Tz) -> String {
    local(instant, timezone)
        .map(|time| time.to_rfc3339().replacen('T', " ", 1))
        .unwrap_or_default()
}

/// `2025-01-31`. chrono alone would take `1-2-3` for a day in the year 1.
pub fn parse_day(text: &str) -> Option<NaiveDate> {
    text.parse().ok().filter(|_| text.find('-') == Some(4))
}

/// `2025-01-31`, `2025-01-31 09:30` or `2025-01-31T09:30:00+01:00`.
pub fn parse_instant(text: &str, timezone: Tz) -> Option<i64> {
    let text = text.trim();
    let (day, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    match (parse_day(day)?, time.parse::<NaiveTime>()) {
        (day, Ok(time)) => Some(instant(day.and_time(time), timezone)),
        _ => text
            .parse::<DateTime<chrono::FixedOffset>>()
            .ok()
            .map(|moment| moment.timestamp_micros()),
    }
}

/// The first instant of the local day `day`.
pub fn start_of_day(day: NaiveDate, timezone: Tz) -> i64 {
    instant(day.and_time(NaiveTime::MIN), timezone)
}

/// The first instant after the local day `day`.
pub fn end_of_day(day: NaiveDate, timezone: Tz) -> i64 {
    day.succ_opt()
        .map_or(i64::MAX, |next| start_of_day(next, timezone))
}

/// A day as Polars stores it.
pub fn day_number(day: NaiveDate) -> i32 {
    day.to_epoch_days()
}

/// The inverse of [`day_number`]. `None` beyond the years that chrono knows.
pub fn day_from_number(number: i32) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(number)
}

/// `2025-01-31`, from a day's number.
pub fn format_day(number: i32) -> String {
    day_from_number(number).unwrap_or_default().to_string()
}

/// Any date or time column as timestamps in `timezone`. Values without a zone are local clock
/// times.
pub fn to_timestamp(values: Expr, found: &DataType, timezone: Tz) -> Expr {
    let wanted = timestamp_type(timezone);
    match found {
        _ if *found == wanted => values,
        DataType::Datetime(_, Some(_)) => values.cast(wanted),
        _ => values
            .cast(DataType::Datetime(TimeUnit::Microseconds, None))
            .map(
                move |clocks| {
                    let place = |clock| {
                        DateTime::from_timestamp_micros(clock)
                            .map(|t| instant(t.naive_utc(), timezone))
                    };
                    let values = clocks.datetime()?.physical();
                    let ends = [values.min(), values.max()].map(|end| end.and_then(place));
                    let instants: Int64Chunked = match (timezone, ends) {
                        (Tz::UTC, [Some(_), Some(_)]) => values.clone(),
                        _ => values.iter().map(|t| place(t?)).collect(),
                    };
                    Ok(timestamps(clocks.name(), instants, timezone))
                },
                move |_, field| Ok(Field::new(field.name().clone(), wanted.clone())),
            ),
    }
}

/// A timestamp column from instants.
pub fn timestamps(name: &str, instants: Int64Chunked, timezone: Tz) -> Column {
    let zone = Some(TimeZone::from_chrono(&timezone));
    instants
        .with_name(name.into())
        .into_datetime(TimeUnit::Microseconds, zone)
        .into_column()
}

/// Whether each value of a [stored timestamp](timestamp_type) is earlier than `instant`.
pub fn is_before(timestamp: Expr, instant: i64) -> Expr {
    timestamp.clone().lt(like(timestamp, instant))
}

/// Whether each is `instant` or later.
pub fn is_from(timestamp: Expr, instant: i64) -> Expr {
    timestamp.clone().gt_eq(like(timestamp, instant))
}

/// `instant` in the type of `timestamp`. Parquet's statistics skip rows only where a column is
/// compared as it is.
fn like(timestamp: Expr, instant: i64) -> Expr {
    lit(Scalar::from(instant)).cast(DataTypeExpr::OfExpr(timestamp.into()))
}
