//! Functions on dates and timestamps. Days, weeks and months are those of the project's time zone.

use chrono::{DateTime, Datelike, Days, Months, NaiveDate, TimeDelta, Timelike};
use marketkit_core::prelude::*;
use sqlparser::ast;

use crate::refuse::{shown, unsupported, wrong_arguments};
use crate::types::{Type, Typed, date_literal, map_column, mismatch};

pub(crate) const FUNCTIONS: &[&str] = &[
    "date",
    "date_diff",
    "date_part",
    "date_trunc",
    "dateadd",
    "datediff",
    "day",
    "hour",
    "month",
    "quarter",
    "strftime",
    "year",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

const UNITS: [(&str, Unit); 8] = [
    ("second", Unit::Second),
    ("minute", Unit::Minute),
    ("hour", Unit::Hour),
    ("day", Unit::Day),
    ("week", Unit::Week),
    ("month", Unit::Month),
    ("quarter", Unit::Quarter),
    ("year", Unit::Year),
];

/// How a unit is counted.
enum Length {
    Micros(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    pub fn parse(word: &str) -> Result<Self> {
        let lower = word.to_lowercase();
        let found = UNITS
            .iter()
            .find(|(name, _)| *name == lower.strip_suffix('s').unwrap_or(&lower));
        found.map(|&(_, unit)| unit).ok_or_else(|| {
            Error::usage(format!("`{word}` is not a unit of time"))
                .fix(words::suggest(word, UNITS.map(|(name, _)| name)))
        })
    }

    fn length(self) -> Length {
        match self {
            Self::Second => Length::Micros(1_000_000),
            Self::Minute => Length::Micros(60_000_000),
            Self::Hour => Length::Micros(3_600_000_000),
            Self::Day => Length::Days(1),
            Self::Week => Length::Days(7),
            Self::Month => Length::Months(1),
            Self::Quarter => Length::Months(3),
            Self::Year => Length::Months(12),
        }
    }

    /// The first instant or, from days up, the first day of the unit that holds `moment`. Weeks
    /// start on Monday.
    fn start(self, moment: DateTime<Tz>) -> Option<i64> {
        let day = moment.date_naive();
        let first = match self.length() {
            Length::Micros(length) => {
                return Some(
                    moment.timestamp_micros()
                        - moment
                            .naive_local()
                            .and_utc()
                            .timestamp_micros()
                            .rem_euclid(length),
                );
            }
            Length::Days(1) => day,
            Length::Days(_) => {
                day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))?
            }
            Length::Months(months) => NaiveDate::from_ymd_opt(
                day.year(),
                day.month0() / months as u32 * months as u32 + 1,
                1,
            )?,
        };
        Some(calendar::day_number(first).into())
    }

    /// A number that goes up by one at each boundary of the unit.
    fn index(self, moment: DateTime<Tz>) -> Option<i64> {
        Some(match self.length() {
            Length::Micros(length) => self.start(moment)?.div_euclid(length),
            Length::Days(days) => self.start(moment)?.div_euclid(days),
            Length::Months(months) => {
                (i64::from(moment.year()) * 12 + i64::from(moment.month0())).div_euclid(months)
            }
        })
    }
}

pub(crate) fn function(name: &str, arguments: &[Typed], timezone: Tz) -> Result<Typed> {
    let word = |value: &Typed| {
        value
            .literal
            .clone()
            .filter(|_| value.ty == Type::Text)
            .ok_or_else(|| wrong_arguments(name))
    };
    let unit = |value: &Typed| Unit::parse(&word(value)?);
    match (name, arguments) {
        ("date", [value]) => to_date(value.clone(), true, timezone),
        ("year" | "quarter" | "month" | "day" | "hour", [value]) => {
            part(name, value.clone(), timezone)
        }
        ("date_part", [field, value]) => part(&word(field)?, value.clone(), timezone),
        ("date_trunc", [value, by]) if value.ty.is_temporal() => {
            truncate(unit(by)?, value.clone(), timezone)
        }
        ("date_trunc", [by, value]) => truncate(unit(by)?, value.clone(), timezone),
        ("date_diff", [end, start, by]) if unit(by).is_ok() => {
            difference(unit(by)?, start.clone(), end.clone(), timezone)
        }
        ("datediff" | "date_diff", [by, start, end]) => {
            difference(unit(by)?, start.clone(), end.clone(), timezone)
        }
        ("datediff", [end, start]) => difference(Unit::Day, start.clone(), end.clone(), timezone),
        ("dateadd", [by, count, value]) => add(value.clone(), count.clone(), unit(by)?, timezone),
        ("strftime", [value, format]) if value.ty.is_temporal() => {
            self::format(value.clone(), &word(format)?, timezone)
        }
        ("strftime", [format, value]) => self::format(value.clone(), &word(format)?, timezone),
        _ => Err(wrong_arguments(name)),
    }
}

/// A whole number, date or instant (by `ty`) from each date or timestamp.
fn map_moments(
    value: Typed,
    ty: Type,
    timezone: Tz,
    function: impl Fn(DateTime<Tz>) -> Option<i64> + Send + Sync + 'static,
) -> Result<Typed> {
    let results = map_column(
        value.widen(Type::Timestamp, timezone)?,
        DataType::Int64,
        move |values| {
            let results = values
                .datetime()?
                .physical()
                .iter()
                .map(|instant| function(calendar::local(instant?, timezone)?));
            Ok(results.collect::<Int64Chunked>().into_column())
        },
    );
    Ok(Typed::new(results.cast(ty.data_type(timezone)), ty))
}

fn truncate(unit: Unit, value: Typed, timezone: Tz) -> Result<Typed> {
    map_moments(
        value,
        if unit >= Unit::Day {
            Type::Date
        } else {
            Type::Timestamp
        },
        timezone,
        move |moment| unit.start(moment),
    )
}

/// The boundaries of `unit` crossed from `start` to `end`.
pub(crate) fn difference(unit: Unit, start: Typed, end: Typed, timezone: Tz) -> Result<Typed> {
    let index = |value| {
        map_moments(value, Type::Integer, timezone, move |moment| {
            unit.index(moment)
        })
    };
    Ok(Typed::new(
        index(end)?.expr - index(start)?.expr,
        Type::Integer,
    ))
}

pub(crate) fn part(field: &str, value: Typed, timezone: Tz) -> Result<Typed> {
    let read: fn(DateTime<Tz>) -> i64 = match field.to_lowercase().as_str() {
        "year" => |moment| moment.year().into(),
        "isoyear" => |moment| moment.iso_week().year().into(),
        "quarter" => |moment| moment.quarter().into(),
        "month" => |moment| moment.month().into(),
        "week" | "isoweek" => |moment| moment.iso_week().week().into(),
        "day" => |moment| moment.day().into(),
        "doy" => |moment| moment.ordinal().into(),
        "dow" => |moment| moment.weekday().num_days_from_sunday().into(),
        "isodow" => |moment| moment.weekday().number_from_monday().into(),
        "hour" => |moment| moment.hour().into(),
        "minute" => |moment| moment.minute().into(),
        "second" => |moment| moment.second().into(),
        "epoch" => |moment| moment.timestamp(),
        other => return Err(unsupported(format!("the date part `{other}`"))),
    };
    map_moments(value, Type::Integer, timezone, move |moment| {
        Some(read(moment))
    })
}

/// Adds `count` units. Days and months keep the clock time; a month too short for the day gives its
/// last.
pub(crate) fn add(value: Typed, count: Typed, unit: Unit, timezone: Tz) -> Result<Typed> {
    let value = match &value.literal {
        Some(text) if value.ty == Type::Text => date_literal(text, timezone)?,
        _ => value,
    };
    let stays_date = value.ty == Type::Date && unit >= Unit::Day;
    let shift = move |instant: i64, count: i64| {
        let clock = calendar::local(instant, timezone)?.naive_local();
        let clock = match unit.length() {
            Length::Micros(length) => return instant.checked_add(count.checked_mul(length)?),
            Length::Days(days) => {
                clock.checked_add_signed(TimeDelta::try_days(count.checked_mul(days)?)?)?
            }
            Length::Months(months) => {
                let months =
                    Months::new(count.checked_mul(months)?.unsigned_abs().try_into().ok()?);
                if count < 0 {
                    clock.checked_sub_months(months)?
                } else {
                    clock.checked_add_months(months)?
                }
            }
        };
        Some(calendar::instant(clock, timezone))
    };
    let shift_all = move |columns: &mut [Column]| {
        let shifted: Int64Chunked = arity::broadcast_binary_elementwise(
            columns[0].datetime()?.physical(),
            columns[1].i64()?,
            |instant: Option<i64>, count: Option<i64>| shift(instant?, count?),
        );
        Ok(calendar::timestamps(columns[0].name(), shifted, timezone))
    };
    let inputs = [
        value.widen(Type::Timestamp, timezone)?,
        count.widen(Type::Integer, timezone)?,
    ];
    let shifted = Typed::new(
        map_multiple(shift_all, inputs, |_, fields| Ok(fields[0].clone())),
        Type::Timestamp,
    );
    if stays_date {
        truncate(Unit::Day, shifted, timezone)
    } else {
        Ok(shifted)
    }
}

/// `INTERVAL '7 days'`, `INTERVAL '7' DAY` or `INTERVAL 7 DAY`.
pub(crate) fn interval(interval: &ast::Interval) -> Result<(i64, Unit)> {
    let unit = interval
        .leading_field
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    let text = format!("{} {unit}", interval.value).replace('\'', "");
    match (
        text.split_whitespace().collect::<Vec<_>>().as_slice(),
        &interval.last_field,
    ) {
        ([count, unit], None) if let Ok(count) = count.parse::<i32>() => {
            Ok((count.into(), Unit::parse(unit)?))
        }
        _ => Err(unsupported(shown(interval))
            .fix("give one whole number and one unit, as in INTERVAL '7 days', or use dateadd")),
    }
}

pub(crate) fn format(value: Typed, format: &str, timezone: Tz) -> Result<Typed> {
    let items = chrono::format::StrftimeItems::new(format).parse_to_owned();
    let items = items.map_err(|_| {
        Error::usage(format!("'{format}' is not a date format"))
            .fix("use codes such as %Y, %m, %d, %H, %M and %S")
    })?;
    let texts = map_column(
        value.widen(Type::Timestamp, timezone)?,
        DataType::String,
        move |values| {
            let to_text = |instant: Option<i64>| {
                let mut text = String::new();
                calendar::local(instant?, timezone)?
                    .format_with_items(items.iter())
                    .write_to(&mut text)
                    .ok()
                    .map(|()| text)
            };
            Ok(values
                .datetime()?
                .physical()
                .iter()
                .map(to_text)
                .collect::<StringChunked>()
                .into_column())
        },
    );
    Ok(Typed::new(texts, Type::Text))
}

pub(crate) fn to_date(value: Typed, strict: bool, timezone: Tz) -> Result<Typed> {
    truncate(Unit::Day, to_timestamp(value, strict, timezone)?, timezone)
}

pub(crate) fn to_timestamp(value: Typed, strict: bool, timezone: Tz) -> Result<Typed> {
    let expr = match value.ty {
        Type::Text if value.literal.is_none() || !strict => map_column(
            value.expr,
            calendar::timestamp_type(timezone),
            move |texts| {
                let read = |text: Option<&str>| match text
                    .map(|text| (text, calendar::parse_instant(text, timezone)))
                {
                    Some((text, None)) if strict => Err(
                        polars_err!(ComputeError: "{} is not a date like 2025-01-31\nfix: correct it, or use TRY_CAST, which gives null", words::quoted(text)),
                    ),
                    read => Ok(read.and_then(|(_, instant)| instant)),
                };
                Ok(calendar::timestamps(
                    "",
                    texts.str()?.iter().map(read).collect::<PolarsResult<_>>()?,
                    timezone,
                ))
            },
        ),
        Type::Text | Type::Null | Type::Date | Type::Timestamp => {
            value.widen(Type::Timestamp, timezone)?
        }
        other => return Err(mismatch(Type::Date, other).fix("give text such as '2025-01-31'")),
    };
    Ok(Typed::new(expr, Type::Timestamp))
}
