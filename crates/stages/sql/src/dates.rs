//! Arithmetic on dates and timestamps. Days, weeks and months are those of the project's time zone.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Offset, TimeDelta, Timelike};
use marketkit_core::calendar::DAY;
use marketkit_core::prelude::*;

use crate::arguments::map_rows;
use crate::arithmetic::quotient;
use crate::refuse::unsupported;
use crate::types::{Step, Type, Typed, date_literal, map_column, mismatch};

pub(crate) const SECOND: i64 = 1_000_000;

/// A length of time, such as a quarter or 15 minutes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Unit {
    pub step: Step,
    pub count: i64,
}

const UNITS: [(&str, Step, i64); 10] = [
    ("millisecond", Step::Micros, 1_000),
    ("second", Step::Micros, SECOND),
    ("minute", Step::Micros, 60 * SECOND),
    ("hour", Step::Micros, 3_600 * SECOND),
    ("day", Step::Days, 1),
    ("week", Step::Days, 7),
    ("isoweek", Step::Days, 7),
    ("month", Step::Months, 1),
    ("quarter", Step::Months, 3),
    ("year", Step::Months, 12),
];

impl Unit {
    pub const DAY: Self = Self {
        step: Step::Days,
        count: 1,
    };
    pub const WEEK: Self = Self {
        step: Step::Days,
        count: 7,
    };

    pub fn parse(word: &str) -> Result<Self> {
        let lower = word.to_lowercase();
        let singular = lower.strip_suffix('s').unwrap_or(&lower);
        let is_short =
            |name: &str| ["sec", "min", "mon"].contains(&singular) && name.starts_with(singular);
        let found = UNITS
            .iter()
            .find(|(name, ..)| *name == singular || is_short(name));
        found
            .map(|&(_, step, count)| Self { step, count })
            .ok_or_else(|| {
                Error::usage(format!("`{word}` is not a unit of time"))
                    .fix(words::suggest(word, UNITS.map(|(name, ..)| name)))
            })
    }

    /// A number that goes up by one with each unit of days or months. As in DuckDB, they count from
    /// January 2000 and from its first Monday.
    fn index(self, day: NaiveDate) -> i64 {
        let steps = match self.step {
            Step::Months => i64::from(day.year() - 2000) * 12 + i64::from(day.month0()),
            _ => i64::from(calendar::day_number(day)) - FIRST_MONDAY,
        };
        steps.div_euclid(self.count)
    }

    /// The number of the first day of the unit that holds `day`.
    fn first_day(self, day: NaiveDate) -> Option<i64> {
        let steps = self.index(day).checked_mul(self.count)?;
        if self.step == Step::Days {
            return Some(steps + FIRST_MONDAY);
        }
        let (year, month) = (steps.div_euclid(12) + 2000, steps.rem_euclid(12) as u32 + 1);
        NaiveDate::from_ymd_opt(year.try_into().ok()?, month, 1).map(number)
    }

    /// The first instant of the unit, which is shorter than a day, that holds `moment`.
    fn first_instant(self, moment: DateTime<Tz>) -> i64 {
        let clock = moment.naive_local().and_utc().timestamp_micros();
        moment.timestamp_micros() - (clock - FIRST_MONDAY * DAY).rem_euclid(self.count)
    }
}

const FIRST_MONDAY: i64 = 10_959;

pub(crate) fn number(day: NaiveDate) -> i64 {
    calendar::day_number(day).into()
}

/// `value` with the type that its numbers have.
pub(crate) fn retyped(value: Typed, ty: Type, timezone: Tz) -> Typed {
    Typed::new(value.expr.cast(ty.data_type(timezone)), ty)
}

/// `function`, looked up in a table of all `days` if they are fewer than the `rows`.
fn tabulated(
    days: Option<(i64, i64)>,
    rows: usize,
    function: impl Fn(i64) -> Option<i64>,
) -> impl Fn(i64) -> Option<i64> {
    let (first, last) = days
        .filter(|(first, last)| last - first < rows as i64)
        .unwrap_or((0, -1));
    let table: Vec<Option<i64>> = (first..=last).map(&function).collect();
    move |day| {
        table
            .get((day - first) as usize)
            .copied()
            .unwrap_or_else(|| function(day))
    }
}

fn local_days(instants: Expr, timezone: Tz) -> Expr {
    map_column(instants, DataType::Date, move |values| {
        let instants = values.datetime()?.physical();
        if timezone == Tz::UTC {
            let days: Int32Chunked =
                arity::unary_elementwise_values(instants, |instant| instant.div_euclid(DAY) as i32);
            return Ok(days.into_date().into_column());
        }
        let offset = |instant| {
            let offset = calendar::local(instant, timezone)?.offset().fix();
            Some(i64::from(offset.local_minus_utc()) * SECOND)
        };
        let days = instants
            .min_max()
            .map(|(a, b)| (a.div_euclid(DAY), b.div_euclid(DAY)));
        // On most days the clocks do not change.
        let all_day = tabulated(days, instants.len(), |day| {
            offset(day * DAY).filter(|&first| offset(day * DAY + DAY - 1) == Some(first))
        });
        let day = |instant: i64| {
            let offset = all_day(instant.div_euclid(DAY)).or_else(|| offset(instant))?;
            Some((instant + offset).div_euclid(DAY) as i32)
        };
        let days: Int32Chunked = arity::unary_elementwise(instants, |instant| day(instant?));
        Ok(days.into_date().into_column())
    })
}

/// A whole number from each date, or from each timestamp's local day.
pub(crate) fn map_days(
    value: Typed,
    timezone: Tz,
    function: impl Fn(NaiveDate) -> Option<i64> + Send + Sync + 'static,
) -> Result<Typed> {
    let results = map_column(day_of(value, timezone)?, DataType::Int64, move |values| {
        let days = values.date()?.physical();
        let range = days
            .min_max()
            .map(|(first, last)| (first.into(), last.into()));
        let result = tabulated(range, days.len(), |day| {
            function(calendar::day_from_number(day as i32)?)
        });
        let results: Int64Chunked = arity::unary_elementwise(days, |day| result(day?.into()));
        Ok(results.into_column())
    });
    Ok(Typed::new(results, Type::Integer))
}

fn day_of(value: Typed, timezone: Tz) -> Result<Expr> {
    Ok(match value.ty {
        Type::Date => value.expr,
        _ => local_days(value.widen(Type::Timestamp, timezone)?, timezone),
    })
}

/// A whole number from each date or timestamp.
pub(crate) fn map_moments(
    value: Typed,
    timezone: Tz,
    function: impl Fn(DateTime<Tz>) -> i64 + Send + Sync + 'static,
) -> Result<Typed> {
    map_rows(vec![value], &[Type::Timestamp], timezone, move |row| {
        Ok(calendar::local(row.integer(0), timezone).map(&function))
    })
}

/// The start of the `unit` that holds `value`: from days up, a date.
pub(crate) fn truncate(unit: Unit, value: Typed, timezone: Tz) -> Result<Typed> {
    Ok(match unit.step {
        _ if unit == Unit::DAY => Typed::new(day_of(value, timezone)?, Type::Date),
        Step::Micros => {
            let first = map_moments(value, timezone, move |moment| unit.first_instant(moment))?;
            retyped(first, Type::Timestamp, timezone)
        }
        _ => retyped(
            map_days(value, timezone, move |day| unit.first_day(day))?,
            Type::Date,
            timezone,
        ),
    })
}

/// The boundaries of `unit` crossed from `start` to `end`.
pub(crate) fn difference(unit: Unit, start: Typed, end: Typed, timezone: Tz) -> Result<Typed> {
    let index = |value| match unit.step {
        Step::Micros => map_moments(value, timezone, move |moment| {
            unit.first_instant(moment).div_euclid(unit.count)
        }),
        _ => map_days(value, timezone, move |day| Some(unit.index(day))),
    };
    Ok(Typed::new(
        index(end)?.expr - index(start)?.expr,
        Type::Integer,
    ))
}

/// The whole units that fit between `start` and `end`.
pub(crate) fn elapsed(unit: Unit, start: Typed, end: Typed, timezone: Tz) -> Result<Typed> {
    map_rows(
        vec![start, end],
        &[Type::Timestamp; 2],
        timezone,
        move |row| {
            let (start, end) = (row.integer(0), row.integer(1));
            let (first, last) = (start.min(end), start.max(end));
            let single = Unit { count: 1, ..unit };
            let index = |instant| single.index(calendar::day_of(instant, timezone));
            let mut steps = last - first;
            if unit.step != Step::Micros {
                steps = index(last) - index(first);
                steps -= i64::from(shift(first, steps, unit.step, timezone) > Some(last));
            }
            Ok(Some(steps / unit.count * (end - start).signum()))
        },
    )
}

pub(crate) fn part(field: &str, value: Typed, timezone: Tz) -> Result<Typed> {
    let field = field.to_lowercase();
    let field = field.strip_suffix('s').unwrap_or(&field);
    let of_day: fn(NaiveDate) -> i64 = match field {
        "year" => |day| day.year().into(),
        "isoyear" => |day| day.iso_week().year().into(),
        "quarter" => |day| day.quarter().into(),
        "month" => |day| day.month().into(),
        "week" | "isoweek" | "weekofyear" => |day| day.iso_week().week().into(),
        "yearweek" => {
            |day| i64::from(day.iso_week().year()) * 100 + i64::from(day.iso_week().week())
        }
        "day" | "dayofmonth" => |day| day.day().into(),
        "doy" | "dayofyear" => |day| day.ordinal().into(),
        "dow" | "dayofweek" | "weekday" => |day| day.weekday().num_days_from_sunday().into(),
        "isodow" | "dayofweekiso" => |day| day.weekday().number_from_monday().into(),
        "hour" => return map_moments(value, timezone, |moment| moment.hour().into()),
        "minute" => return map_moments(value, timezone, |moment| moment.minute().into()),
        "second" => return map_moments(value, timezone, |moment| moment.second().into()),
        "date" => return truncate(Unit::DAY, value, timezone),
        "epoch" => {
            return Ok(seconds(
                value.widen(Type::Timestamp, timezone)?.to_physical(),
            ));
        }
        other => return Err(unsupported(format!("the date part `{other}`"))),
    };
    map_days(value, timezone, move |day| Some(of_day(day)))
}

pub(crate) fn seconds(micros: Expr) -> Typed {
    Typed::new(
        quotient(micros.cast(DataType::Float64), lit(Scalar::from(1e6))),
        Type::Float,
    )
}

/// `count` days or months later, at the same clock time. A month too short for the day gives its
/// last.
fn shift_clock(clock: NaiveDateTime, count: i64, step: Step) -> Option<NaiveDateTime> {
    let months = || Some(Months::new(count.unsigned_abs().try_into().ok()?));
    match step {
        Step::Months if count < 0 => clock.checked_sub_months(months()?),
        Step::Months => clock.checked_add_months(months()?),
        _ => clock.checked_add_signed(TimeDelta::try_days(count)?),
    }
}

pub(crate) fn shift(instant: i64, count: i64, step: Step, timezone: Tz) -> Option<i64> {
    if step == Step::Micros {
        return instant.checked_add(count);
    }
    let clock = calendar::local(instant, timezone)?.naive_local();
    Some(calendar::instant(
        shift_clock(clock, count, step)?,
        timezone,
    ))
}

/// A date stays one unless the interval is shorter than a day.
pub(crate) fn add(value: Typed, interval: Typed, timezone: Tz) -> Result<Typed> {
    let Type::Interval(step) = interval.ty else {
        return Err(mismatch(Type::Interval(Step::Days), interval.ty).fix("write INTERVAL 7 DAY"));
    };
    let value = match &value.literal {
        Some(text) if value.ty == Type::Text => date_literal(text, timezone)?,
        _ => value,
    };
    let stays_date = value.ty == Type::Date && step != Step::Micros;
    let later =
        move |day: NaiveDate, count| Some(number(shift_clock(day.into(), count, step)?.date()));
    if let Some(Ok(count)) = (interval.literal.as_deref().map(str::parse)).filter(|_| stays_date) {
        let days = map_days(value, timezone, move |day| later(day, count))?;
        return Ok(retyped(days, Type::Date, timezone));
    }
    let types = [
        if stays_date {
            Type::Date
        } else {
            Type::Timestamp
        },
        interval.ty,
    ];
    let shifted = map_rows(vec![value, interval], &types, timezone, move |row| {
        let (from, count) = (row.integer(0), row.integer(1));
        Ok(if stays_date {
            calendar::day_from_number(from as i32).and_then(|day| later(day, count))
        } else {
            shift(from, count, step, timezone)
                .filter(|to| DateTime::from_timestamp_micros(*to).is_some())
        })
    })?;
    Ok(retyped(shifted, types[0], timezone))
}

pub(crate) fn to_date(value: Typed, strict: bool, timezone: Tz) -> Result<Typed> {
    match value.ty {
        Type::Date => Ok(value),
        _ => truncate(Unit::DAY, to_timestamp(value, strict, timezone)?, timezone),
    }
}

pub(crate) fn to_timestamp(value: Typed, strict: bool, timezone: Tz) -> Result<Typed> {
    match value.ty {
        Type::Text if value.literal.is_none() || !strict => {
            let instants = map_rows(vec![value], &[Type::Text], timezone, move |row| {
                match calendar::parse_instant(row.text(0), timezone) {
                    None if strict => Err(Error::failed(format!(
                        "{} is not a date like 2025-01-31",
                        words::quoted(row.text(0))
                    ))
                    .fix("correct it, or use TRY_CAST, which gives null")),
                    instant => Ok(instant),
                }
            })?;
            Ok(retyped(instants, Type::Timestamp, timezone))
        }
        Type::Text | Type::Null | Type::Date | Type::Timestamp => Ok(Typed::new(
            value.widen(Type::Timestamp, timezone)?,
            Type::Timestamp,
        )),
        other => Err(mismatch(Type::Date, other).fix("give text such as '2025-01-31'")),
    }
}
