//! Reading the values of each field.

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::{Datelike, NaiveDate};
use marketkit_contacts::normalise::is_placeholder_address;
use marketkit_core::currency;
use marketkit_core::prelude::*;

use super::{Converter, quick};
use crate::cells::{Cell, date, flag, id, number};
use crate::field::{BoundField, Origin};
use crate::formats::{Batch, Plain};
use crate::identity;
use crate::{DateOrder, IfEmpty};

/// Earlier event times are placeholders such as 1900-01-01 or 1970-01-01.
pub(crate) const EARLIEST_EVENT: i64 = 2 * calendar::DAY;

pub(super) enum Values {
    Text(StringChunked),
    Exact(Vec<Option<i128>>),
    Instants(Vec<Option<i64>>),
    /// Flags or floats, which nothing reads again.
    Finished(Column),
}

impl Converter<'_> {
    /// Each field's values in `rows`. A row's first fault joins `faults`.
    pub(super) fn fields(
        &mut self,
        batch: &dyn Batch,
        rows: &[usize],
        is_regular: bool,
        faults: &mut BTreeMap<usize, String>,
    ) -> Vec<Values> {
        let binding = self.binding;
        let mut values = Vec::new();
        for (index, field) in binding.fields.iter().enumerate() {
            let Origin::Column(column) = field.origin else {
                values.push(Values::Exact(Vec::new()));
                continue;
            };
            let is_event = binding.period_start.or(binding.event_time) == Some(index);
            if is_regular && let Some(all) = self.at_once(batch, column, field, is_event) {
                values.push(all);
                continue;
            }
            let mut cells = FieldCells {
                batch,
                column,
                field,
                faults,
            };
            values.push(match field.kind {
                FieldType::Money | FieldType::Number => Values::Exact(
                    rows.iter()
                        .map(|&row| self.amount(&mut cells, row))
                        .collect(),
                ),
                FieldType::Float => {
                    let read = |&row: &usize| {
                        cells.read(row, |cell| self.number(cell, field, || batch.line(row)))
                    };
                    let numbers = rows
                        .iter()
                        .map(read)
                        .map(|number| number.map(number::Decimal::to_f64));
                    Values::Finished(frame::float_column(&field.name, numbers))
                }
                FieldType::Timestamp => {
                    let read = |&row: &usize| {
                        let may_be_ahead = binding.is_planned(batch, row);
                        cells.read(row, |cell| {
                            self.instant(cell, field, is_event, may_be_ahead, || batch.line(row))
                        })
                    };
                    Values::Instants(rows.iter().map(read).collect())
                }
                FieldType::Flag => {
                    let read = |cell: &Cell| {
                        flag::read(cell).ok_or("is not 1 or 0, true or false, yes or no")
                    };
                    Values::Finished(frame::flag_column(
                        &field.name,
                        rows.iter().map(|&row| cells.read(row, read)),
                    ))
                }
                FieldType::Id | FieldType::Text | FieldType::Currency => {
                    let mut texts = StringChunkedBuilder::new("".into(), rows.len());
                    for &row in rows {
                        if cells
                            .read(row, |cell| {
                                self.text(cell, field, || batch.line(row))
                                    .map(|text| texts.append_value(text))
                            })
                            .is_none()
                        {
                            texts.append_null();
                        }
                    }
                    Values::Text(texts.finish())
                }
            });
        }
        for (index, field) in binding.fields.iter().enumerate() {
            if let (Some(placeholders), Values::Text(ids)) =
                (&field.placeholders, &mut values[index])
            {
                let is_nobody = |id: &str| {
                    placeholders.iter().any(|own| own == id)
                        || (id.ends_with(|c: char| c.is_ascii_alphabetic())
                            && is_placeholder_address(id))
                };
                self.frequent_ids.extend(identity::frequent(ids));
                if ids.iter().flatten().any(is_nobody) {
                    *ids = ids
                        .iter()
                        .map(|id| id.filter(|id| !is_nobody(id)))
                        .collect();
                }
            }
            if let Origin::Product(a, b) = field.origin
                && let (Values::Exact(a), Values::Exact(b)) = (&values[a], &values[b])
            {
                let multiply = |((a, b), &row): ((&Option<i128>, &Option<i128>), &usize)| {
                    let product = (*a)?.checked_mul((*b)?).and_then(|digits| {
                        number::Decimal {
                            digits,
                            scale: 2 * money::SCALE as i32,
                        }
                        .millionths()
                    });
                    product.or_else(|| {
                        faults.entry(row).or_insert_with(|| {
                            format!("`{}` is 10^15 or more, the limit", field.name)
                        });
                        None
                    })
                };
                values[index] = Values::Exact(a.iter().zip(b).zip(rows).map(multiply).collect());
            }
        }
        if let Some((types, amount)) = binding.row_types.zip(binding.value)
            && let Values::Exact(amounts) = &mut values[amount]
        {
            types.sign(batch, rows, amounts);
        }
        values
    }

    /// A column that [`quick`] can read, with the evidence that reading it cell by cell would have
    /// left.
    fn at_once(
        &mut self,
        batch: &dyn Batch,
        column: usize,
        field: &BoundField,
        is_event: bool,
    ) -> Option<Values> {
        let (cells, rows, conventions) = (
            batch.plain(column)?,
            batch.rows(),
            self.decisions.conventions,
        );
        let may_be_empty = field.if_empty != IfEmpty::Reject;
        match field.kind {
            FieldType::Id | FieldType::Text => {
                quick::texts(&cells, rows, field.kind == FieldType::Id)
                    .filter(|texts| may_be_empty || !texts.has_nulls())
                    .map(Values::Text)
            }
            FieldType::Money | FieldType::Number if field.shift == 0 && field.minus.is_empty() => {
                let (amounts, pointed, first) = quick::amounts(&cells, rows)?;
                if (pointed > 0 && conventions.decimal_mark != Some(0))
                    || (!may_be_empty && amounts.contains(&None))
                {
                    return None;
                }
                if pointed > 0 {
                    self.number(&batch.cell(first, column), field, || batch.line(first))
                        .ok()?;
                    self.evidence.numbers.add_more_of_first(pointed - 1);
                }
                Some(Values::Exact(amounts))
            }
            FieldType::Timestamp if !field.is_utc && !conventions.counted_dates => {
                let (instants, late_days) = quick::instants(&cells, rows, self.timezone)?;
                let is_real =
                    |instant: i64| !is_event || (EARLIEST_EVENT..self.future).contains(&instant);
                if !instants
                    .iter()
                    .all(|instant| instant.map_or(may_be_empty, is_real))
                {
                    return None;
                }
                let dates = instants.iter().flatten().count() as u64;
                self.evidence.text_dates += dates;
                self.evidence.stored_dates += if matches!(cells, Plain::Clocks(_)) {
                    dates
                } else {
                    0
                };
                self.evidence.stored_late_days += late_days;
                Some(Values::Instants(instants))
            }
            _ => None,
        }
    }

    fn text<'c>(
        &mut self,
        cell: &'c Cell,
        field: &BoundField,
        line: impl Fn() -> u64,
    ) -> Result<Cow<'c, str>, &'static str> {
        match field.kind {
            FieldType::Id => id::read(cell),
            FieldType::Currency => {
                let beside_amount = || match number::read(cell) {
                    (readings, _) if readings.mask() == 0 => {
                        Ok(cell.to_text().to_uppercase().into())
                    }
                    (_, code) => code
                        .or(currency::in_header(&field.label))
                        .map(Cow::Borrowed)
                        .ok_or("names no currency"),
                };
                let code = currency::recognise(&cell.to_text())
                    .map_or_else(beside_amount, |code| Ok(code.into()))?;
                self.tally.note_currency(&code, line);
                Ok(code)
            }
            _ => Ok(cell.to_text()),
        }
    }

    pub(super) fn amount(&mut self, cells: &mut FieldCells, row: usize) -> Option<i128> {
        let (batch, field) = (cells.batch, cells.field);
        let mut read = |cell: &Cell| {
            self.number(cell, field, || batch.line(row))?
                .millionths()
                .ok_or("is 10^15 or more, the limit")
        };
        let gross = cells.read(row, &mut read)?;
        let mut amount = gross;
        for deduction in field
            .minus
            .iter()
            .filter(|deduction| !batch.cell(row, deduction.column).is_missing())
        {
            let mut at = |column| {
                FieldCells {
                    batch,
                    column,
                    field,
                    faults: cells.faults,
                }
                .read(row, &mut read)
            };
            let less = at(deduction.column)?.abs();
            amount -= match deduction.share_of.map(at) {
                Some(whole) => {
                    money::divide_rounding(less.saturating_mul(gross), whole?.abs().max(1))
                }
                None => less,
            };
        }
        Some(amount)
    }

    /// Turns each row's first and last time into the local days that it covers.
    pub(super) fn settle_periods(
        &self,
        rows: &[usize],
        values: &mut [Values],
        faults: &mut BTreeMap<usize, String>,
    ) {
        let period = self
            .binding
            .reading
            .as_ref()
            .and_then(|reading| reading.period.as_ref());
        let (Some(period), Some(start), Some(end)) =
            (period, self.binding.period_start, self.binding.event_time)
        else {
            return;
        };
        let Ok([Values::Instants(starts), Values::Instants(ends)]) =
            values.get_disjoint_mut([start, end])
        else {
            return;
        };
        let day = |instant: i64| calendar::day_of(instant, self.timezone);
        for ((start, end), &row) in starts.iter_mut().zip(ends).zip(rows) {
            let Some((first, last)) = start.map(|start| period.days(day(start), end.map(day)))
            else {
                continue;
            };
            if last < first {
                faults
                    .entry(row)
                    .or_insert_with(|| "the period ends before it starts".into());
            }
            [*start, *end] =
                [first, last].map(|day| Some(calendar::start_of_day(day, self.timezone)));
        }
    }

    fn number(
        &mut self,
        cell: &Cell,
        field: &BoundField,
        line: impl Fn() -> u64,
    ) -> Result<number::Decimal, &'static str> {
        if field.kind == FieldType::Money && number::is_percentage(cell) {
            return Err("is a share, not an amount");
        }
        let (readings, currency) = number::read(cell);
        self.evidence
            .numbers
            .add(&readings, cell, &field.label, &line);
        currency
            .into_iter()
            .for_each(|code| self.note_cell_currency(code, &line));
        match readings.under(self.decisions.conventions.decimal_mark) {
            Some(number) => Ok(number::Decimal {
                scale: number.scale + field.shift,
                ..number
            }),
            None if readings.differ() => Err("has another decimal mark than the rest of the file"),
            None => Err("is not a number"),
        }
    }

    fn instant(
        &mut self,
        cell: &Cell,
        field: &BoundField,
        is_event: bool,
        may_be_ahead: bool,
        line: impl Fn() -> u64,
    ) -> Result<i64, &'static str> {
        let conventions = self.decisions.conventions;
        let is_year_first = conventions.date_order == Some(DateOrder::Ymd as usize);
        let read = if is_event || is_year_first {
            date::read
        } else {
            date::read_past_or_future
        };
        let readings = read(cell, self.today);
        let counted = if readings.mask() == 0 || conventions.counted_dates {
            date::counted(cell)
        } else {
            None
        };
        self.evidence.dates.add(&readings, cell, &field.label, line);
        self.evidence.text_dates += u64::from(readings.mask() != 0);
        self.evidence.counted_dates += u64::from(counted.is_some() && readings.mask() == 0);
        if let Cell::Clock(clock) = cell {
            self.evidence.stored_dates += 1;
            self.evidence.stored_late_days += u64::from(clock.day() > 12);
        }
        self.evidence.utc_times |= field.is_utc
            && readings
                .0
                .iter()
                .flatten()
                .chain(&counted)
                .any(|moment| moment.has_time());
        let moment = counted
            .filter(|_| conventions.counted_dates)
            .or(readings.under(conventions.date_order));
        let timezone = if field.is_utc && conventions.utc_times {
            Tz::UTC
        } else {
            self.timezone
        };
        match moment.map(|moment| moment.instant(timezone)) {
            Some(instant) if is_event && !may_be_ahead && instant >= self.future => {
                self.tally.first_future = Some(
                    self.tally
                        .first_future
                        .map_or(instant, |first| first.min(instant)),
                );
                Err("is in the future")
            }
            Some(instant) if is_event && instant < EARLIEST_EVENT && date::year(cell).is_none() => {
                Err("is too long ago to be a real date")
            }
            Some(instant) => Ok(instant),
            None if readings.differ() => {
                Err("has another order of day and month than the rest of the file")
            }
            None if cell.to_text().contains(':') && cell.to_text().ends_with('T') => {
                Err("names a zone; only UTC and offsets such as -08:00 are read")
            }
            None if date::read(cell, NaiveDate::MAX).mask() != 0 => {
                Err("needs a year of four digits")
            }
            None => Err("is not a date that exists"),
        }
    }

    /// `$` can be the dollars of a currency column, but beside `CA$` in other cells it is another
    /// dollar.
    pub(super) fn note_cell_currency(&mut self, code: &'static str, line: impl Fn() -> u64) {
        let (first, _) = *self.cell_currency.get_or_insert_with(|| (code, line()));
        if first != code && currency::same_currency(first, code) {
            self.tally
                .note_currency(&format!("another kind, {code}"), line);
        } else {
            self.tally.note_currency(code, line);
        }
    }
}

/// The cells of one field, with the handling of empty and unreadable ones that all types share.
pub(super) struct FieldCells<'a> {
    pub batch: &'a dyn Batch,
    pub column: usize,
    pub field: &'a BoundField,
    pub faults: &'a mut BTreeMap<usize, String>,
}

impl FieldCells<'_> {
    fn read<T>(
        &mut self,
        row: usize,
        read: impl FnOnce(&Cell) -> Result<T, &'static str>,
    ) -> Option<T> {
        let cell = self.batch.cell(row, self.column);
        let is_missing = match self.field.kind {
            FieldType::Text => cell == Cell::Empty,
            FieldType::Id => cell.is_missing() || id::is_placeholder(&cell),
            _ => cell.is_missing(),
        };
        let fault = match if is_missing { Err("") } else { read(&cell) } {
            Ok(value) => return Some(value),
            Err(_) if is_missing && self.field.if_empty != IfEmpty::Reject => return None,
            Err(_) if is_missing => "has no value".into(),
            Err(fault) => format!("is {}, which {fault}", words::quoted(&cell.to_text())),
        };
        self.faults
            .entry(row)
            .or_insert_with(|| format!("{} {fault}", words::quoted(&self.field.label)));
        None
    }
}
