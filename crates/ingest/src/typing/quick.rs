//! Whole columns in their commonest formats, read without the cost of trying every other.
//!
//! Each reader gives up at the first cell that it is not sure of. That column of the batch is then
//! read cell by cell.

use std::borrow::Cow;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};
use marketkit_core::calendar::DAY;
use marketkit_core::prelude::*;

use crate::cells::{Cell, date, id, number};
use crate::formats::Plain;

const SECOND: i64 = 1_000_000;

/// Whether the bytes alone show that an id, or else any text, is stored as it is.
fn is_final(text: &str, is_id: bool) -> bool {
    // No word for a missing id ends in a digit, or is as long as a UUID.
    match text.as_bytes() {
        bytes @ [.., last] if is_id => {
            (last.is_ascii_digit() || bytes.len() >= 32) && id::is_plain(text)
        }
        bytes => {
            bytes.first().is_some_and(u8::is_ascii_graphic)
                && bytes.last().is_some_and(u8::is_ascii_graphic)
        }
    }
}

/// What is stored for `cell`, which may be nothing. `None` if it is a reject.
fn stored<'a>(cell: &'a Cell, is_id: bool) -> Option<Option<Cow<'a, str>>> {
    Some(match is_id {
        true if cell.is_missing() || id::is_placeholder(cell) => None,
        true => Some(id::read(cell).ok()?),
        false => (*cell != Cell::Empty).then(|| cell.to_text()),
    })
}

/// Whether an id, or else any text, is stored as it is.
pub(crate) fn is_unchanged(text: &str, is_id: bool) -> bool {
    is_final(text, is_id)
        || stored(&Cell::text(text), is_id)
            .flatten()
            .is_some_and(|own| own == text)
}

/// Ids, or else any text. Missing values are null.
pub(crate) fn texts(column: &Plain, rows: usize, are_ids: bool) -> Option<StringChunked> {
    let is_final = |text: &str| is_final(text, are_ids);
    let mut texts = StringChunkedBuilder::new("".into(), rows);
    let add = |text: &str| {
        if is_final(text) {
            texts.append_value(text);
        } else {
            texts.append_option(stored(&Cell::text(text), are_ids)?);
        }
        Some(())
    };
    match column {
        Plain::Fields(fields) => fields.iter().try_for_each(add)?,
        Plain::Texts(values) if values.non_null_values_iter().all(is_final) => {
            return Some(StringChunked::with_chunk("".into(), (*values).clone()));
        }
        Plain::Texts(values) => values
            .iter()
            .map(Option::unwrap_or_default)
            .try_for_each(add)?,
        Plain::Exact(values, 0) => {
            let whole = values
                .iter()
                .map(|value| value.map(|&value| i64::try_from(value)).transpose().ok());
            let whole = frame::integer_column("", whole.collect::<Option<Vec<_>>>()?);
            return Some(whole.cast(&DataType::String).ok()?.str().ok()?.clone());
        }
        _ => return None,
    }
    Some(texts.finish())
}

/// Amounts in millionths, and the rows that write theirs with a decimal point: how many, and the
/// first.
pub(crate) fn amounts(column: &Plain, rows: usize) -> Option<(Vec<Option<i128>>, u64, usize)> {
    let (mut amounts, mut pointed, mut first) = (Vec::with_capacity(rows), 0, usize::MAX);
    let stored = |cell: Cell| number::read(&cell).0.under(None)?.millionths();
    match column {
        Plain::Fields(fields) => {
            for text in fields.iter() {
                let read = if text.is_empty() {
                    None
                } else {
                    Some(parse_amount(text.as_bytes())?)
                };
                if read.is_some_and(|(_, has_point)| has_point) {
                    (pointed, first) = (pointed + 1, first.min(amounts.len()));
                }
                amounts.push(read.map(|(amount, _)| amount));
            }
        }
        Plain::Floats(values) => {
            for value in values.iter() {
                let amount = |&value: &f64| match (value * 100.0 + 0.5_f64.copysign(value)) as i64 {
                    cents if cents.unsigned_abs() < 1 << 48 && cents as f64 / 100.0 == value => {
                        Some(i128::from(cents) * money::CENT)
                    }
                    _ => stored(Cell::Float(value)),
                };
                amounts.push(if let Some(value) = value {
                    Some(amount(value)?)
                } else {
                    None
                });
            }
        }
        &Plain::Exact(values, scale) => {
            for value in values.iter() {
                amounts.push(if let Some(&digits) = value {
                    Some(stored(Cell::Exact { digits, scale })?)
                } else {
                    None
                });
            }
        }
        _ => return None,
    }
    Some((amounts, pointed, first))
}

/// `-123` or `-123.45`, and whether it has a point. Three decimals could be thousands, and are
/// left.
fn parse_amount(text: &[u8]) -> Option<(i128, bool)> {
    const TO_MILLIONTHS: [i64; 7] = [1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let body = text.strip_prefix(b"-").unwrap_or(text);
    let (mut digits, mut decimals) = (0_i64, 0);
    for (index, &byte) in body.iter().enumerate() {
        match byte {
            b'0'..=b'9' if index < 15 => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 && index > 0 && index + 1 < body.len() => {
                decimals = body.len() - index - 1
            }
            _ => return None,
        }
    }
    let factor = TO_MILLIONTHS
        .get(decimals)
        .filter(|_| decimals != 3 && !body.is_empty())?;
    Some((
        i128::from(if body.len() < text.len() {
            -digits
        } else {
            digits
        }) * i128::from(*factor),
        decimals > 0,
    ))
}

/// The instants of a column, and of those that the file stores as local times, how many fall after
/// the 12th of a month.
pub(crate) fn instants(
    column: &Plain,
    rows: usize,
    timezone: Tz,
) -> Option<(Vec<Option<i64>>, u64)> {
    let (mut instants, mut late_days) = (Vec::with_capacity(rows), 0);
    let mut clocks = Clocks {
        timezone,
        offsets: PlHashMap::new(),
        last_day: None,
    };
    match column {
        Plain::Fields(fields) => {
            for text in fields.iter() {
                instants.push(if text.is_empty() {
                    None
                } else {
                    Some(clocks.parse(text.as_bytes())?)
                });
            }
        }
        Plain::Clocks(values) => {
            let mut last = (i64::MIN, false);
            for clock in values.iter() {
                let Some(&clock) = clock else {
                    instants.push(None);
                    continue;
                };
                if clock.div_euclid(DAY) != last.0 {
                    last = (
                        clock.div_euclid(DAY),
                        DateTime::from_timestamp_micros(clock)?.day() > 12,
                    );
                }
                late_days += u64::from(last.1);
                instants.push(Some(clocks.instant(clock)?));
            }
        }
        Plain::Instants(values) => instants.extend(values.iter().map(Option::<&i64>::copied)),
        _ => return None,
    }
    Some((instants, late_days))
}

/// Local times to instants, with the calendar consulted once a day.
struct Clocks {
    timezone: Tz,
    /// What to add on each day; `None` on one when the clocks change.
    offsets: PlHashMap<i64, Option<i64>>,
    last_day: Option<([u8; 10], i64)>,
}

impl Clocks {
    fn instant(&mut self, clock: i64) -> Option<i64> {
        let timezone = self.timezone;
        if timezone == Tz::UTC {
            return Some(clock);
        }
        let offset = |clock| {
            Some(
                calendar::instant(
                    DateTime::from_timestamp_micros(clock)?.naive_utc(),
                    timezone,
                ) - clock,
            )
        };
        let start = clock - clock.rem_euclid(DAY);
        let all_day = || offset(start).filter(|&first| Some(first) == offset(start + DAY - 1));
        Some(
            clock
                + self
                    .offsets
                    .entry(start)
                    .or_insert_with(all_day)
                    .or_else(|| offset(clock))?,
        )
    }

    /// `2025-01-31` or `2025-01-31 09:30:00`, perhaps with a fraction and an offset.
    fn parse(&mut self, text: &[u8]) -> Option<i64> {
        let (&day, time) = text.split_first_chunk::<10>()?;
        if self.last_day.is_none_or(|(last, _)| last != day) {
            let [_, _, _, _, b'-', _, _, b'-', _, _] = day else {
                return None;
            };
            let (year, month) = (date::digits(&day[..4])? as i32, date::digits(&day[5..7])?);
            let start = NaiveDate::from_ymd_opt(year, month, date::digits(&day[8..])?)?
                .and_time(NaiveTime::MIN);
            self.last_day = Some((day, start.and_utc().timestamp_micros()));
        }
        let start = self.last_day?.1;
        let &[b' ' | b'T', h, hh, b':', m, mm, b':', s, ss, ref rest @ ..] = time else {
            return if time.is_empty() {
                self.instant(start)
            } else {
                None
            };
        };
        let mut clock = start
            + (below(24, h, hh)? * 3_600 + below(60, m, mm)? * 60 + below(60, s, ss)?) * SECOND;
        let mut zone = rest;
        if let [b'.', fraction @ ..] = rest {
            let (fraction, after) = fraction.split_at(
                fraction
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .count(),
            );
            let fraction = &fraction[..fraction.len().min(6)];
            (clock, zone) = (
                clock + i64::from(date::digits(fraction)?) * 10_i64.pow(6 - fraction.len() as u32),
                after,
            );
        }
        let (sign, minutes) = match *zone.strip_prefix(b" ").unwrap_or(zone) {
            [] => return self.instant(clock),
            [b'Z'] | [b'U', b'T', b'C'] => return Some(clock),
            [sign @ (b'+' | b'-'), h, hh] => (sign, below(24, h, hh)? * 60),
            [sign @ (b'+' | b'-'), h, hh, m, mm] | [sign @ (b'+' | b'-'), h, hh, b':', m, mm] => {
                (sign, below(24, h, hh)? * 60 + below(60, m, mm)?)
            }
            _ => return None,
        };
        Some(clock + if sign == b'+' { -minutes } else { minutes } * 60 * SECOND)
    }
}

fn below(limit: i64, tens: u8, ones: u8) -> Option<i64> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    Some(i64::from(tens) * 10 + i64::from(ones)).filter(|&value| ones < 10 && value < limit)
}
