//! Lengths of time: INTERVAL, and what one timestamp minus another gives.

use marketkit_core::calendar::DAY;
use marketkit_core::prelude::*;
use sqlparser::ast::BinaryOperator as Op;

use crate::arguments::{Function, function, map_rows};
use crate::arithmetic;
use crate::dates::{self, SECOND, Unit};
use crate::refuse::unsupported;
use crate::types::{Step, Type, Typed, unify_pair};

pub(crate) const FUNCTIONS: &[Function] = &[function(
    "to_days to_seconds to_minutes to_hours to_weeks to_months to_years",
    1..=1,
    |a| {
        of(
            a[0].clone(),
            Unit::parse(&a.name["to_".len()..])?,
            a.timezone,
        )
    },
)];

/// `count` of `unit`.
pub(crate) fn of(count: Typed, unit: Unit, timezone: Tz) -> Result<Typed> {
    let ty = Type::Interval(unit.step);
    if let Some(steps) = (count.literal.as_ref())
        .and_then(|count| count.parse::<i32>().ok())
        .map(|count| i64::from(count) * unit.count)
    {
        return Ok(Typed {
            ty,
            ..Typed::integer(steps)
        });
    }
    let count = Typed::new(count.widen(Type::Integer, timezone)?, Type::Integer);
    let steps = arithmetic::binary(count, &Op::Multiply, Typed::integer(unit.count), timezone)?;
    Ok(Typed::new(steps.expr, ty))
}

/// `7 days` or `1 hour 30 minutes`.
pub(crate) fn parse(text: &str) -> Result<Typed> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let refusal = || {
        unsupported(format!("the interval {}", words::quoted(text))).fix(
            "give whole numbers with their units, as in INTERVAL '7 days', and add months apart",
        )
    };
    let mut parts = Vec::new();
    for pair in words.chunks(2) {
        let (count, unit) = match pair {
            [count, unit] if let Ok(count) = count.parse::<i32>() => (count, Unit::parse(unit)?),
            _ => return Err(refusal()),
        };
        parts.push((i128::from(count) * i128::from(unit.count), unit.step));
    }
    let step = match parts.first().ok_or_else(refusal)?.1 {
        first if parts.iter().all(|(_, step)| *step == first) => first,
        _ if parts.iter().any(|(_, step)| *step == Step::Months) => return Err(refusal()),
        _ => Step::Micros,
    };
    let total: i128 = (parts.iter())
        .map(|(count, own)| count * i128::from(own.micros() / step.micros()))
        .sum();
    let total = i64::try_from(total).map_err(|_| refusal())?;
    Ok(Typed {
        ty: Type::Interval(step),
        ..Typed::integer(total)
    })
}

/// In microseconds, in which any two can be compared.
pub(crate) fn comparable(value: Typed) -> Typed {
    match value.ty {
        Type::Interval(step) => Typed::new(
            value.expr * lit(step.micros()),
            Type::Interval(Step::Micros),
        ),
        _ => value,
    }
}

/// `+`, `-`, `*` or `/` with a date, a timestamp or an interval on one side.
pub(crate) fn binary(left: Typed, op: &Op, right: Typed, timezone: Tz) -> Result<Typed> {
    use Type::{Date, Integer, Interval, Text};
    let count = |value: Typed| Typed::new(value.expr, Integer);
    let counted = |left, right, ty| {
        Ok(Typed::new(
            arithmetic::binary(left, op, right, timezone)?.expr,
            ty,
        ))
    };
    match (left.ty, op, right.ty) {
        (Date, Op::Minus, Date) => dates::difference(Unit::DAY, right, left, timezone),
        (a, Op::Minus, b) if a.is_temporal() && b.is_temporal() => {
            let (end, start, _) = unify_pair(left, right, timezone)?;
            Ok(Typed::new(
                end.to_physical() - start.to_physical(),
                Interval(Step::Micros),
            ))
        }
        (Date, Op::Plus | Op::Minus, Integer) => {
            binary(left, op, of(right, Unit::DAY, timezone)?, timezone)
        }
        (Integer | Interval(_), Op::Plus, other) if other.is_temporal() => {
            binary(right, op, left, timezone)
        }
        (Interval(_), Op::Plus | Op::Minus, Interval(_)) => {
            let (left, right, ty) = unify_pair(left, right, timezone)?;
            counted(Typed::new(left, Integer), Typed::new(right, Integer), ty)
        }
        (moment, Op::Plus | Op::Minus, ty @ Interval(_))
            if moment.is_temporal() || moment == Text =>
        {
            let sign = if *op == Op::Minus { -1 } else { 1 };
            let interval = match right.literal.as_deref().map(str::parse::<i32>) {
                Some(Ok(steps)) => Typed {
                    ty,
                    ..Typed::integer(sign * i64::from(steps))
                },
                _ => counted(Typed::integer(0), count(right), ty)?,
            };
            dates::add(left, interval, timezone)
        }
        (ty @ Interval(_), Op::Multiply, Integer) | (Integer, Op::Multiply, ty @ Interval(_)) => {
            counted(count(left), count(right), ty)
        }
        (Interval(Step::Micros | Step::Days), Op::Multiply | Op::Divide, by) if by.is_number() => {
            let micros = arithmetic::binary(count(comparable(left)), op, right, timezone)?;
            Ok(Typed::new(
                micros.expr.cast(DataType::Int64),
                Interval(Step::Micros),
            ))
        }
        (a, _, b) => Err(
            unsupported(format!("`{op}` on {} and {}", a.name(), b.name()))
                .fix("use datediff('day', start, end), or add an INTERVAL '7 days'"),
        ),
    }
}

/// Of `2 days 10:00:00`, the `day` is 2 and the `hour` 10.
pub(crate) fn part(field: &str, value: Typed, step: Step, timezone: Tz) -> Result<Typed> {
    if field.eq_ignore_ascii_case("epoch") && step != Step::Months {
        return Ok(dates::seconds(comparable(value).expr));
    }
    let unit = Unit::parse(field)?;
    let within = match (unit.step, unit.count / SECOND) {
        (Step::Micros, 3_600) => 24,
        (Step::Micros, 1 | 60) => 60,
        (Step::Months, _) if unit.count == 1 => 12,
        _ if unit == Unit::DAY || unit.count == 12 => i64::MAX,
        _ => return Err(unsupported(format!("the `{field}` of an interval"))),
    };
    let has_it = (step == Step::Months) == (unit.step == Step::Months);
    let length = unit.count * unit.step.micros();
    map_rows(
        vec![comparable(value)],
        &[Type::Interval(Step::Micros)],
        timezone,
        move |row| {
            Ok(Some(if has_it {
                row.integer(0) / length % within
            } else {
                0
            }))
        },
    )
}

/// As DuckDB prints it.
pub(crate) fn to_text(value: Typed, step: Step, timezone: Tz) -> Result<Expr> {
    let texts = map_rows(vec![value], &[Type::Interval(step)], timezone, move |row| {
        let steps = row.integer(0);
        let (years, months, days, micros) = match step {
            Step::Months => (steps / 12, steps % 12, 0, 0),
            Step::Days => (0, 0, steps, 0),
            Step::Micros => (0, 0, steps / DAY, steps % DAY),
        };
        let mut parts: Vec<String> = [(years, "year"), (months, "month"), (days, "day")]
            .into_iter()
            .filter(|(count, _)| *count != 0)
            .map(|(count, unit)| {
                format!("{count} {unit}{}", if count.abs() == 1 { "" } else { "s" })
            })
            .collect();
        if micros != 0 || parts.is_empty() {
            let clock = chrono::NaiveTime::MIN + chrono::TimeDelta::microseconds(micros.abs());
            let clock = clock.format("%T%.6f").to_string();
            let sign = if micros < 0 { "-" } else { "" };
            parts.push(format!(
                "{sign}{}",
                clock.trim_end_matches('0').trim_end_matches('.')
            ));
        }
        Ok(Some(parts.join(" ")))
    })?;
    Ok(texts.expr)
}
