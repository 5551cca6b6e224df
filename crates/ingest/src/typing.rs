//! Batches of cells to typed frames, rejects and a tally of both.

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::{Datelike, NaiveDate};
use marketkit_core::currency;
use marketkit_core::frame::{AMOUNT_COLUMN, ASIDE_COLUMN, FILE_COLUMN, LINE_COLUMN};
use marketkit_core::money::{self, Money};
use marketkit_core::polars::prelude::*;
use marketkit_core::{FieldType, Result, Tz, calendar, frame, words};

use crate::binding::{Binding, BoundField, Origin, Shape};
use crate::cells::{Cell, date, flag, id, number};
use crate::evidence::{Conventions, Evidence};
use crate::extras::{ExtraEvidence, ExtraType};
use crate::formats::{self, Batch};
use crate::totals::{self, Totals};
use crate::vendor::{Computed, Verdict};
use crate::{Count, DateOrder, IfEmpty, Tally};

/// Earlier event times are placeholders such as 1900-01-01 or 1970-01-01.
const EARLIEST_EVENT: i64 = 2 * 86_400_000_000;

/// The columns of the rejects that ingest writes.
pub fn rejects_schema() -> Schema {
    frame::schema([
        ("source", DataType::String),
        ("file", DataType::String),
        ("line", DataType::Int64),
        ("reason", DataType::String),
        ("raw", DataType::String),
        (FILE_COLUMN, DataType::UInt32),
        (AMOUNT_COLUMN, money::DATA_TYPE),
    ])
}

/// How to read one file's columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Decisions {
    pub conventions: Conventions,
    pub extras: Vec<ExtraType>,
}

/// What goes into the stored rows about where they come from.
#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub source: &'a str,
    pub file: &'a str,
    pub file_id: u32,
}

/// Reads the batches of one file in order, gathering evidence on the way.
pub(crate) struct Typist<'a> {
    binding: &'a Binding,
    decisions: &'a Decisions,
    timezone: Tz,
    today: NaiveDate,
    future: i64,
    pub evidence: Evidence,
    extras: Vec<ExtraEvidence>,
    pub tally: Tally,
    /// The first currency that was written beside an amount.
    cell_currency: Option<&'static str>,
    totals: Totals,
    /// The amounts in the rows of totals.
    stated_totals: Vec<Money>,
}

enum Values {
    Text(StringChunked),
    Exact(Vec<Option<i128>>),
    Instants(Vec<Option<i64>>),
    Flags(BooleanChunked),
    Floats(Float64Chunked),
}

impl<'a> Typist<'a> {
    pub fn new(binding: &'a Binding, decisions: &'a Decisions, timezone: Tz, today: NaiveDate) -> Self {
        let tally = Tally {
            currencies: binding.header_currencies().map(|code| (code.to_owned(), 1)).collect(),
            layout: binding.foreign.clone().or(binding.reading.as_ref().map(|reading| reading.layout.title.clone())),
            is_foreign: binding.foreign.is_some(),
            ..Tally::default()
        };
        let extras =
            binding.extras.iter().map(|(_, name)| ExtraEvidence::new(name, binding.has_typed_columns)).collect();
        Self {
            binding,
            decisions,
            timezone,
            today,
            future: calendar::end_of_day(today, timezone),
            evidence: Evidence::default(),
            extras,
            tally,
            cell_currency: None,
            totals: Totals::default(),
            stated_totals: Vec::new(),
        }
    }

    /// The decisions that follow from `conventions` and the values seen so far.
    pub fn decide(&self, conventions: Conventions) -> Decisions {
        Decisions { conventions, extras: self.extras.iter().map(|extra| extra.settle(conventions)).collect() }
    }

    /// The tally, once all batches are read.
    pub fn finish(self) -> Tally {
        let own_total = self.stated_totals.into_iter().min_by_key(|total| (total.0 - self.tally.read.amount.0).abs());
        Tally { own_total, ..self.tally }
    }

    /// The kept rows and the rejects among the rows of `batch` from `first_row` on.
    /// Kept rows that do not count have their reason in [`ASIDE_COLUMN`], which is there only if there are any.
    pub fn batch(&mut self, batch: &dyn Batch, first_row: usize, from: Provenance) -> Result<(DataFrame, DataFrame)> {
        let computed = self.binding.reading.as_ref().map(|reading| Computed::new(reading, batch));
        let batch = computed.as_ref().map_or(batch, |computed| computed);
        let (mut rows, mut faults, mut aside) = (Vec::with_capacity(batch.rows()), BTreeMap::new(), BTreeMap::new());
        for row in
            (first_row..batch.rows()).filter(|&row| self.binding.foreign.is_none() && !formats::is_blank(batch, row))
        {
            self.binding.check_quotes(batch, row, self.today)?;
            let verdict = computed
                .as_ref()
                .filter(|_| batch.defect(row).is_none())
                .map_or(Verdict::Counts, |computed| computed.verdict(row));
            match (verdict, self.binding.shape(batch, row)) {
                (Verdict::LeftOut(reason), _) => self.leave_out(reason),
                (Verdict::Total, Shape::Data) => self.note_total(batch, row),
                (_, Shape::Broken(reason)) => _ = faults.insert(row, reason),
                (verdict, Shape::Data) => {
                    rows.push(row);
                    if let Verdict::SetAside(reason) = verdict {
                        aside.insert(row, reason);
                    }
                }
            }
        }
        let mut values = self.fields(batch, &rows, &mut faults);
        self.settle_periods(&rows, &mut values, &mut faults);
        self.find_totals(batch, &rows, &values, &mut faults);
        // A failed payment has no amount, and needs none.
        faults.retain(|row, _| !aside.contains_key(row));
        let mut amounts = BTreeMap::new();
        let is_kept: Vec<bool> = rows.iter().map(|row| faults.is_empty() || !faults.contains_key(row)).collect();
        if let Some(Values::Exact(all)) = self.binding.value.map(|field| &values[field]) {
            for ((row, amount), &is_kept) in rows.iter().zip(all).zip(&is_kept) {
                *if is_kept { &mut self.tally.read.amount } else { amounts.entry(*row).or_default() } +=
                    Money(amount.unwrap_or(0));
            }
        }
        for field in self.binding.event_time.into_iter().chain(self.binding.period_start) {
            let Values::Instants(times) = &values[field] else { continue };
            for time in times.iter().zip(&is_kept).filter_map(|(time, &is_kept)| time.filter(|_| is_kept)) {
                self.tally.span =
                    Some(self.tally.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
            }
        }

        let column = |(values, field): (Values, &BoundField)| match values {
            Values::Text(texts) => texts.with_name(field.name.as_str().into()).into_column(),
            Values::Exact(numbers) => money::column(&field.name, numbers),
            Values::Floats(numbers) => numbers.with_name(field.name.as_str().into()).into_column(),
            Values::Flags(flags) => flags.with_name(field.name.as_str().into()).into_column(),
            Values::Instants(times) => calendar::timestamps(&field.name, times.into_iter().collect(), self.timezone),
        };
        let mut kept = DataFrame::new(rows.len(), values.drain(..).zip(&self.binding.fields).map(column).collect())?;
        if !faults.is_empty() {
            kept = kept.filter(&BooleanChunked::from_slice("".into(), &is_kept))?;
            rows.retain(|row| !faults.contains_key(row));
        }
        self.tally.read.rows += rows.len() as u64;
        let mut columns = kept.into_columns();
        for (index, (column, name)) in self.binding.extras.iter().enumerate() {
            let cells = rows
                .iter()
                .map(|&row| batch.cell(row, *column))
                .inspect(|cell| self.extras[index].add(cell, self.today));
            columns.push(self.decisions.extras.get(index).unwrap_or(&ExtraType::Unknown).column(
                name,
                cells,
                self.timezone,
                self.today,
            ));
        }
        if !aside.is_empty() {
            columns.push(frame::optional_text_column(ASIDE_COLUMN, rows.iter().map(|row| aside.get(row))));
        }
        columns.push(Column::new(FILE_COLUMN.into(), vec![from.file_id; rows.len()]));
        columns
            .push(Column::new(LINE_COLUMN.into(), rows.iter().map(|&row| batch.line(row) as u32).collect::<Vec<_>>()));
        Ok((DataFrame::new(rows.len(), columns)?, self.rejects(batch, faults, &amounts, from)?))
    }

    fn leave_out(&mut self, reason: &str) {
        self.tally.read.rows += 1;
        *self.tally.set_aside.entry(reason.into()).or_default() += 1;
    }

    fn note_total(&mut self, batch: &dyn Batch, row: usize) {
        self.leave_out(Tally::TOTAL_ROW);
        let binding = self.binding;
        if let Some(field) = binding.value.map(|field| &binding.fields[field])
            && let Origin::Column(column) = field.origin
        {
            let amount = self.amount(&mut FieldCells { batch, column, field, faults: &mut BTreeMap::new() }, row);
            self.stated_totals.extend(amount.map(Money));
        }
    }

    /// Where rows need no date, a total row reads well. It joins `faults`, from which it is set aside.
    fn find_totals(
        &mut self,
        batch: &dyn Batch,
        rows: &[usize],
        values: &[Values],
        faults: &mut BTreeMap<usize, String>,
    ) {
        let binding = self.binding;
        if binding.reading.is_some()
            || binding.event_time.is_some_and(|field| binding.fields[field].if_empty == IfEmpty::Reject)
        {
            return;
        }
        let columns: Vec<_> = values
            .iter()
            .filter_map(|values| if let Values::Exact(numbers) = values { Some(numbers) } else { None })
            .collect();
        for (index, &row) in rows.iter().enumerate() {
            let numbers = columns.iter().map(|column| column[index].unwrap_or(0));
            if totals::is_labelled(batch, row, self.today) && self.totals.adds_up_to(numbers.clone()) {
                faults.insert(row, String::new());
            } else {
                self.totals.add(numbers);
            }
        }
    }

    fn rejects(
        &mut self,
        batch: &dyn Batch,
        mut faults: BTreeMap<usize, String>,
        amounts: &BTreeMap<usize, Money>,
        from: Provenance,
    ) -> Result<DataFrame> {
        faults.retain(|&row, reason| {
            let set_aside =
                batch.defect(row).map_or_else(|| self.binding.set_aside_reason(batch, row, self.today), |_| None);
            let count = Count {
                rows: 1,
                amount: amounts.get(&row).copied().filter(|_| set_aside.is_none()).unwrap_or_default(),
            };
            self.tally.read += count;
            match set_aside {
                Some(reason) => {
                    *self.tally.set_aside.entry(reason.into()).or_default() += 1;
                    self.stated_totals
                        .extend(amounts.get(&row).filter(|amount| reason == Tally::TOTAL_ROW && amount.0 != 0));
                }
                None => {
                    self.tally.rejected += count;
                    self.tally.first_reject.get_or_insert_with(|| format!("line {}: {reason}", batch.line(row)));
                }
            }
            set_aside.is_none()
        });
        Ok(df!(
            "source" => vec![from.source; faults.len()],
            "file" => vec![from.file; faults.len()],
            "line" => faults.keys().map(|&row| batch.line(row) as i64).collect::<Vec<_>>(),
            "reason" => faults.values().map(String::as_str).collect::<Vec<_>>(),
            "raw" => faults.keys().map(|&row| batch.raw(row)).collect::<Vec<_>>(),
            FILE_COLUMN => vec![from.file_id; faults.len()],
        )?
        .hstack(&[money::column(AMOUNT_COLUMN, faults.keys().map(|row| amounts.get(row).map(|amount| amount.0)))])?)
    }

    /// Each field's values in `rows`. A row's first fault joins `faults`.
    fn fields(&mut self, batch: &dyn Batch, rows: &[usize], faults: &mut BTreeMap<usize, String>) -> Vec<Values> {
        let binding = self.binding;
        let mut values = Vec::new();
        for (index, field) in binding.fields.iter().enumerate() {
            let Origin::Column(column) = field.origin else {
                values.push(Values::Exact(Vec::new()));
                continue;
            };
            let mut cells = FieldCells { batch, column, field, faults };
            values.push(match field.kind {
                FieldType::Money | FieldType::Number => {
                    Values::Exact(rows.iter().map(|&row| self.amount(&mut cells, row)).collect())
                }
                FieldType::Float => Values::Floats(
                    rows.iter()
                        .map(|&row| {
                            cells.read(row, |cell| {
                                self.number(cell, field, || batch.line(row)).map(number::Decimal::to_f64)
                            })
                        })
                        .collect(),
                ),
                FieldType::Timestamp => {
                    let is_event = binding.period_start.or(binding.event_time) == Some(index);
                    Values::Instants(
                        rows.iter()
                            .map(|&row| cells.read(row, |cell| self.instant(cell, field, is_event, || batch.line(row))))
                            .collect(),
                    )
                }
                FieldType::Flag => Values::Flags(
                    rows.iter()
                        .map(|&row| {
                            cells.read(row, |cell| flag::read(cell).ok_or("is not 1 or 0, true or false, yes or no"))
                        })
                        .collect(),
                ),
                FieldType::Id | FieldType::Text | FieldType::Currency => {
                    let mut texts = StringChunkedBuilder::new("".into(), rows.len());
                    for &row in rows {
                        if cells
                            .read(row, |cell| {
                                self.text(cell, field, || batch.line(row)).map(|text| texts.append_value(text))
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
            if let Origin::Product(a, b) = field.origin
                && let (Values::Exact(a), Values::Exact(b)) = (&values[a], &values[b])
            {
                let multiply = |((a, b), &row): ((&Option<i128>, &Option<i128>), &usize)| {
                    let product = (*a)?
                        .checked_mul((*b)?)
                        .and_then(|digits| number::Decimal { digits, scale: 2 * money::SCALE as i32 }.millionths());
                    product.or_else(|| {
                        faults.entry(row).or_insert_with(|| format!("`{}` is 10^15 or more, the limit", field.name));
                        None
                    })
                };
                values[index] = Values::Exact(a.iter().zip(b).zip(rows).map(multiply).collect());
            }
        }
        values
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
                let code = currency::recognise(&cell.spelled())
                    .map_or_else(|| cell.spelled().to_uppercase().into(), Cow::Borrowed);
                self.note_currency(&code, line);
                Ok(code)
            }
            _ => Ok(cell.spelled()),
        }
    }

    fn amount(&mut self, cells: &mut FieldCells, row: usize) -> Option<i128> {
        let (batch, field) = (cells.batch, cells.field);
        let mut read = |cell: &Cell| {
            self.number(cell, field, || batch.line(row))?.millionths().ok_or("is 10^15 or more, the limit")
        };
        let amount = cells.read(row, &mut read)?;
        let Some(column) = field.minus.filter(|&column| !batch.cell(row, column).is_missing()) else {
            return Some(amount);
        };
        FieldCells { batch, column, field, faults: cells.faults }.read(row, read).map(|less| amount - less.abs())
    }

    /// Turns each row's first and last time into the local days that it covers.
    fn settle_periods(&self, rows: &[usize], values: &mut [Values], faults: &mut BTreeMap<usize, String>) {
        let period = self.binding.reading.as_ref().and_then(|reading| reading.period.as_ref());
        let (Some(period), Some(start), Some(end)) = (period, self.binding.period_start, self.binding.event_time)
        else {
            return;
        };
        let Ok([Values::Instants(starts), Values::Instants(ends)]) = values.get_disjoint_mut([start, end]) else {
            return;
        };
        let day = |instant: i64| calendar::day_of(instant, self.timezone);
        for ((start, end), &row) in starts.iter_mut().zip(ends).zip(rows) {
            let Some((first, last)) = start.map(|start| period.days(day(start), end.map(day))) else { continue };
            if last < first {
                faults.entry(row).or_insert_with(|| "the period ends before it starts".into());
            }
            [*start, *end] = [first, last].map(|day| Some(calendar::start_of_day(day, self.timezone)));
        }
    }

    fn number(
        &mut self,
        cell: &Cell,
        field: &BoundField,
        line: impl Fn() -> u64,
    ) -> Result<number::Decimal, &'static str> {
        let (readings, currency) = number::read(cell);
        self.evidence.numbers.add(&readings, cell, &field.label, &line);
        if let Some(code) = currency {
            // `$` can be the dollars of a currency column, but beside `CA$` in other cells it is another dollar.
            let first = *self.cell_currency.get_or_insert(code);
            let is_other_dollar = first != code && currency::same_currency(first, code);
            self.note_currency(
                &if is_other_dollar { format!("another kind, {code}").into() } else { Cow::Borrowed(code) },
                line,
            );
        }
        match readings.under(self.decisions.conventions.decimal_mark) {
            Some(number) if field.micros => Ok(number::Decimal { scale: number.scale + 6, ..number }),
            Some(number) => Ok(number),
            None if readings.differ() => Err("has another decimal mark than the rest of the file"),
            None => Err("is not a number"),
        }
    }

    fn instant(
        &mut self,
        cell: &Cell,
        field: &BoundField,
        is_event: bool,
        line: impl Fn() -> u64,
    ) -> Result<i64, &'static str> {
        let conventions = self.decisions.conventions;
        let is_year_first = conventions.date_order == Some(DateOrder::Ymd as usize);
        let read = if is_event || is_year_first { date::read } else { date::read_past_or_future };
        let readings = read(cell, self.today);
        let counted = if readings.mask() == 0 || conventions.counted_dates { date::counted(cell) } else { None };
        self.evidence.dates.add(&readings, cell, &field.label, line);
        self.evidence.spelled_dates += u64::from(readings.mask() != 0);
        self.evidence.counted_dates += u64::from(counted.is_some() && readings.mask() == 0);
        if let Cell::Clock(clock) = cell {
            self.evidence.stored_dates += 1;
            self.evidence.stored_late_days += u64::from(clock.day() > 12);
        }
        self.evidence.utc_times |=
            field.is_utc && readings.0.iter().flatten().chain(&counted).any(|moment| moment.has_time());
        let moment = counted.filter(|_| conventions.counted_dates).or(readings.under(conventions.date_order));
        let timezone = if field.is_utc && conventions.utc_times { Tz::UTC } else { self.timezone };
        match moment.map(|moment| moment.instant(timezone)) {
            Some(instant) if is_event && instant >= self.future => {
                self.tally.first_future = Some(self.tally.first_future.map_or(instant, |first| first.min(instant)));
                Err("is in the future")
            }
            Some(instant) if is_event && instant < EARLIEST_EVENT => Err("is too long ago to be a real date"),
            Some(instant) => Ok(instant),
            None if readings.differ() => Err("has another order of day and month than the rest of the file"),
            None if cell.spelled().contains(':') && cell.spelled().ends_with('T') => {
                Err("names a zone; only UTC and offsets such as -08:00 are read")
            }
            None if date::read(cell, NaiveDate::MAX).mask() != 0 => Err("needs a year of four digits"),
            None => Err("is not a date that exists"),
        }
    }

    fn note_currency(&mut self, code: &str, line: impl Fn() -> u64) {
        // Two are already an error, so a column of free text cannot make this grow.
        if self.tally.currencies.len() < 10 && !self.tally.currencies.contains_key(code) {
            self.tally.currencies.insert(code.into(), line());
        }
    }
}

/// The cells of one field, with the handling of empty and unreadable ones that all types share.
struct FieldCells<'a> {
    batch: &'a dyn Batch,
    column: usize,
    field: &'a BoundField,
    faults: &'a mut BTreeMap<usize, String>,
}

impl FieldCells<'_> {
    fn read<T>(&mut self, row: usize, read: impl FnOnce(&Cell) -> Result<T, &'static str>) -> Option<T> {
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
            Err(fault) => format!("is {}, which {fault}", words::quoted(&cell.spelled())),
        };
        self.faults.entry(row).or_insert_with(|| format!("{} {fault}", words::quoted(&self.field.label)));
        None
    }
}
