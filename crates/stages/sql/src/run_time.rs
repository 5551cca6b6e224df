//! Functions that see the run's interval. They stand in for the clock, so a rerun gives the same
//! answer.

use marketkit_core::prelude::*;
use sqlparser::ast::{self, BinaryOperator};

use crate::dates;
use crate::planner::Planner;
use crate::refuse::wrong_arguments;
use crate::relation::{Attribute, Relation};
use crate::types::{Type, Typed};

pub(crate) const FUNCTIONS: &[&str] = &[
    "as_of_date",
    "interval_date",
    "interval_end",
    "interval_start",
    "time_filter",
];

impl Planner<'_> {
    pub fn run_time(&self, name: &str, arguments: &[Typed]) -> Result<Typed> {
        match (name, arguments) {
            ("interval_start", []) => Ok(self.instant(|interval| interval.start)),
            ("interval_end", []) => Ok(self.instant(|interval| interval.end)),
            ("as_of_date", []) => dates::to_date(
                self.instant(|interval| interval.end - 1),
                true,
                self.timezone,
            ),
            ("interval_date", []) => {
                dates::to_date(self.instant(|interval| interval.start), true, self.timezone)
            }
            (
                "interval_date",
                [
                    Typed {
                        literal: Some(format),
                        ..
                    },
                ],
            ) => dates::format(
                self.instant(|interval| interval.start),
                format,
                self.timezone,
            ),
            _ => Err(wrong_arguments(name)),
        }
    }

    /// `time_filter([column [, length [, end]]])`: from the start of a window up to, not including,
    /// its end.
    pub fn time_filter(&self, arguments: &[&ast::Expr], rows: &Relation) -> Result<Expr> {
        let time = match arguments.first() {
            Some(column) => self.scalar(column, rows)?,
            None => self.time_column(rows)?.typed(),
        };
        let (start, end) = match arguments {
            [] | [_] => (
                self.instant(|interval| interval.start),
                self.instant(|interval| interval.end),
            ),
            [_, ast::Expr::Interval(length), end @ ..] if end.len() < 2 => {
                let end = end
                    .first()
                    .map_or(Ok(self.instant(|interval| interval.end)), |end| {
                        self.scalar(end, rows)
                    })?;
                let (end, (count, unit)) = (
                    dates::to_timestamp(end, true, self.timezone)?,
                    dates::interval(length)?,
                );
                if count <= 0 {
                    return Err(Error::usage("the window of `time_filter` is empty")
                        .fix("give a positive length, as in INTERVAL '60 minutes'"));
                }
                (
                    dates::add(end.clone(), Typed::integer(-count), unit, self.timezone)?,
                    end,
                )
            }
            _ => return Err(wrong_arguments("time_filter")),
        };
        let from_start = self.compare(time.clone(), &BinaryOperator::GtEq, start)?;
        Ok(from_start.and(self.compare(time, &BinaryOperator::Lt, end)?))
    }

    fn instant(&self, pick: fn(calendar::Interval) -> i64) -> Typed {
        let instant = self
            .context
            .interval
            .map(pick)
            .map_or(AnyValue::Null, AnyValue::Int64);
        Typed::new(
            lit(Scalar::new(DataType::Int64, instant))
                .cast(calendar::timestamp_type(self.timezone)),
            Type::Timestamp,
        )
    }

    /// The only date in FROM, or the only one that is a source's event time.
    fn time_column<'r>(&self, rows: &'r Relation) -> Result<&'r Attribute> {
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
