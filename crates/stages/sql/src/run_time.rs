//! Functions that see the run's interval. They stand in for the clock, so a rerun gives the same
//! answer.

use marketkit_core::prelude::*;
use sqlparser::ast::BinaryOperator as Op;

use crate::arguments::{Arguments, Function, function};
use crate::planner::Planner;
use crate::relation::{Attribute, Relation};
use crate::types::{Type, Typed};
use crate::{dates, intervals};

pub(crate) const FUNCTIONS: &[Function] = &[
    function("interval_start", 0..=0, |a| Ok(start(a))),
    function("interval_end", 0..=0, |a| Ok(end(a))),
    function("as_of_date", 0..=0, |a| {
        a.call("date", [&instant(a, |interval| interval.end - 1)])
    }),
    function("interval_date", 0..=0, |a| a.call("date", [&start(a)])),
    function("interval_date", 1..=1, |a| {
        a.call("strftime", [&start(a), &a[0]])
    }),
    function("time_filter", 1..=3, time_filter),
];

/// `time_filter(column [, length [, end]])`: from the start of a window up to, not including, its
/// end.
fn time_filter(a: &Arguments) -> Result<Typed> {
    let end = dates::to_timestamp(a.get(2).map_or(end(a), Typed::clone), true, a.timezone)?;
    let start = match a.get(1) {
        None => start(a),
        Some(length) if !matches!(length.ty, Type::Interval(_)) => return Err(a.wrong()),
        Some(_) if a.fixed_number::<i64>(1)? <= 0 => {
            return Err(Error::usage("the window of `time_filter` is empty")
                .fix("give a positive length, as in INTERVAL '60 minutes'"));
        }
        Some(length) => intervals::binary(end.clone(), &Op::Minus, length.clone(), a.timezone)?,
    };
    let is = |op, bound| a.planner.compare(a[0].clone(), &op, bound);
    Ok(Typed::new(
        is(Op::GtEq, start)?.and(is(Op::Lt, end)?),
        Type::Boolean,
    ))
}

fn start(a: &Arguments) -> Typed {
    instant(a, |interval| interval.start)
}

fn end(a: &Arguments) -> Typed {
    instant(a, |interval| interval.end)
}

fn instant(a: &Arguments, pick: fn(calendar::Interval) -> i64) -> Typed {
    let instant = a
        .planner
        .context
        .interval
        .map(pick)
        .map_or(AnyValue::Null, AnyValue::Int64);
    let instant = Typed::new(lit(Scalar::new(DataType::Int64, instant)), Type::Integer);
    dates::retyped(instant, Type::Timestamp, a.timezone)
}

impl Planner<'_> {
    /// The only date in FROM, or the only one that is a source's event time.
    pub fn time_column<'r>(&self, rows: &'r Relation) -> Result<&'r Attribute> {
        let mut times: Vec<&Attribute> = rows
            .visible()
            .filter(|column| column.ty.is_temporal())
            .collect();
        if times.len() > 1 {
            times.retain(|column| self.context.time_columns.contains(&column.name));
        }
        match times.as_slice() {
            [only] => Ok(only),
            _ => Err(
                Error::usage("`time_filter()` cannot tell which column is the time")
                    .fix("name it, as in time_filter(ordered_at)"),
            ),
        }
    }
}
