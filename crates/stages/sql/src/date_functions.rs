//! The functions on dates and timestamps, in DuckDB's, BigQuery's and Snowflake's forms.

use chrono::{Datelike, NaiveDate};
use marketkit_core::prelude::*;

use crate::arguments::{Arguments, Function, function};
use crate::dates::{self, Unit, difference, elapsed, retyped, truncate};
use crate::intervals;
use crate::types::{Type, Typed};
use sqlparser::ast::BinaryOperator as Op;

pub(crate) const FUNCTIONS: &[Function] = &[
    function("date to_date", 1..=1, |a| {
        dates::to_date(a[0].clone(), true, a.timezone)
    }),
    function("date", 2..=2, |a| {
        a.call("date", [&a.call("timezone", [&a[1], &a[0]])?])
    }),
    function("timestamp datetime", 1..=1, |a| {
        dates::to_timestamp(a[0].clone(), true, a.timezone)
    }),
    function("datetime", 2..=2, |a| a.call("timezone", [&a[1], &a[0]])),
    function("timezone convert_timezone", 2..=2, |a| {
        let (there, here) = (calendar::parse_timezone(a.fixed(0)?)?, a.timezone);
        let value = Typed::new(a.get_as(1, Type::Timestamp)?, Type::Timestamp);
        let clocks = dates::map_moments(value, here, move |moment| {
            calendar::instant(moment.with_timezone(&there).naive_local(), here)
        })?;
        Ok(retyped(clocks, Type::Timestamp, here))
    }),
    function("make_date date_from_parts date", 3..=3, |a| {
        let days = a.try_map(&[Type::Integer; 3], |row| {
            let text = format!(
                "{:04}-{}-{}",
                row.integer(0),
                row.integer(1),
                row.integer(2)
            );
            let day = calendar::parse_day(&text).ok_or_else(|| {
                Error::failed(format!("{text} is not a date")).fix("check the year, month and day")
            })?;
            Ok(Some(dates::number(day)))
        })?;
        Ok(retyped(days, Type::Date, a.timezone))
    }),
    function("to_timestamp timestamp_seconds", 1..=1, |a| match a[0].ty {
        Type::Text => a.call("timestamp", [&a[0]]),
        _ => since_1970(a, 1e6),
    }),
    function("timestamp_millis", 1..=1, |a| since_1970(a, 1e3)),
    function("timestamp_micros make_timestamp", 1..=1, |a| {
        since_1970(a, 1.0)
    }),
    function("epoch_ms", 1..=1, |a| match a[0].ty {
        Type::Integer => since_1970(a, 1e3),
        _ => a.map(&[Type::Timestamp], |row| {
            Some(row.integer(0).div_euclid(1_000))
        }),
    }),
    function(
        "year isoyear quarter month week weekofyear yearweek day dayofmonth dayofyear dayofweek weekday isodow dayofweekiso hour minute second epoch",
        1..=1,
        |a| part(a.name, a[0].clone(), a.timezone),
    ),
    function("unix_seconds", 1..=1, |a| {
        dates::map_moments(a[0].clone(), a.timezone, |moment| moment.timestamp())
    }),
    function("date_part datepart", 2..=2, |a| {
        part(a.fixed(0)?, a[1].clone(), a.timezone)
    }),
    function(
        "date_trunc datetrunc timestamp_trunc datetime_trunc",
        2..=2,
        |a| {
            let by = usize::from(a[0].ty.is_temporal());
            truncate(unit(a, by)?, a[1 - by].clone(), a.timezone)
        },
    ),
    function("time_bucket", 2..=2, |a| {
        match (a[0].ty, a.fixed_number(0)?) {
            (Type::Interval(step), count @ 1..) => {
                truncate(Unit { step, count }, a[1].clone(), a.timezone)
            }
            _ => Err(a.wrong()),
        }
    }),
    function("last_day", 1..=1, |a| {
        let last = |day: NaiveDate| {
            day.with_day(day.num_days_in_month().into())
                .map(dates::number)
        };
        Ok(retyped(
            dates::map_days(a[0].clone(), a.timezone, last)?,
            Type::Date,
            a.timezone,
        ))
    }),
    function(
        "date_diff datediff timestampdiff datetime_diff",
        3..=3,
        |a| {
            match (unit(a, 0), a[1].clone(), a[2].clone()) {
                // DuckDB counts whole weeks, and boundaries of all else.
                (Ok(Unit::WEEK), start, end) => {
                    let days = difference(Unit::DAY, start, end, a.timezone)?;
                    a.call("div", [&days, &Typed::integer(7)])
                }
                (Ok(unit), start, end) => difference(unit, start, end, a.timezone),
                (Err(error), ..) if a[0].literal.is_some() && a[2].ty.is_temporal() => Err(error),
                (_, start, _) => difference(unit(a, 2)?, start, a[0].clone(), a.timezone),
            }
        },
    ),
    function("datediff", 2..=2, |a| {
        difference(Unit::DAY, a[1].clone(), a[0].clone(), a.timezone)
    }),
    function("date_sub datesub", 3..=3, |a| {
        elapsed(unit(a, 0)?, a[1].clone(), a[2].clone(), a.timezone)
    }),
    function("timestamp_diff", 3..=3, |a| {
        elapsed(unit(a, 2)?, a[1].clone(), a[0].clone(), a.timezone)
    }),
    function("dateadd timestampadd", 3..=3, |a| {
        dates::add(
            a[2].clone(),
            intervals::of(a[1].clone(), unit(a, 0)?, a.timezone)?,
            a.timezone,
        )
    }),
    function("add_months", 2..=2, |a| {
        a.call("dateadd", [&Typed::text("month"), &a[1], &a[0]])
    }),
    function("date_add timestamp_add datetime_add", 2..=2, |a| {
        intervals::binary(a[0].clone(), &Op::Plus, a[1].clone(), a.timezone)
    }),
    function("date_sub timestamp_sub datetime_sub", 2..=2, |a| {
        intervals::binary(a[0].clone(), &Op::Minus, a[1].clone(), a.timezone)
    }),
];

pub(crate) fn part(field: &str, value: Typed, timezone: Tz) -> Result<Typed> {
    match value.ty {
        Type::Interval(step) => intervals::part(field, value, step, timezone),
        _ => dates::part(field, value, timezone),
    }
}

fn unit(a: &Arguments, index: usize) -> Result<Unit> {
    let word = a[index]
        .literal
        .as_ref()
        .filter(|_| a[index].ty == Type::Text);
    Unit::parse(word.ok_or_else(|| a.wrong())?)
}

fn since_1970(a: &Arguments, micros: f64) -> Result<Typed> {
    let instants = a.map(&[Type::Float], move |row| {
        let instant = (row.float(0) * micros).round() as i64;
        calendar::local(instant, Tz::UTC).map(|_| instant)
    })?;
    Ok(retyped(instants, Type::Timestamp, a.timezone))
}
