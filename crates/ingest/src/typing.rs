//! Batches of cells to typed frames, rejects and a tally of both.

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::{Datelike, NaiveDate};
use marketkit_core::frame::{AMOUNT_COLUMN, FILE_COLUMN, LINE_COLUMN};
use marketkit_core::money::{self, Money};
use marketkit_core::polars::prelude::*;
use marketkit_core::{FieldType, Result, Tz, calendar, frame, words};
use serde::{Deserialize, Serialize};

use crate::cells::{Cell, currency, date, flag, id, number};
use crate::evidence::{Conventions, Evidence};
use crate::extras::{ExtraEvidence, ExtraType};
use crate::formats::Batch;
use crate::layout::{BoundField, Layout, Origin, Shape};
use crate::totals::{self, Totals};
use crate::{DateOrder, IfEmpty};

/// Earlier event times are placeholders such as 1900-01-01 or 1970-01-01.
const EARLIEST_EVENT: i64 = 2 * 86_400_000_000;

/// Some rows and their value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub rows: u64,
    pub amount: Money,
}

impl Count {
    pub fn is_none(&self) -> bool {
        self.rows == 0
    }
}

impl std::ops::AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.amount += other.amount;
    }
}

impl std::ops::SubAssign for Count {
    fn sub_assign(&mut self, other: Self) {
        self.rows -= other.rows;
        self.amount = self.amount - other.amount;
    }
}

/// What became of a file's rows. Blank rows are not rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub read: Count,
    #[serde(skip_serializing_if = "Count::is_none")]
    pub rejected: Count,
    /// Rows that are not data, such as totals, by reason. Their amounts would count twice, and are left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set_aside: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_reject: Option<String>,
    /// The earliest and the latest event time among the rows kept.
    pub span: Option<(i64, i64)>,
    /// The earliest event time that was rejected for being in the future.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_future: Option<i64>,
    /// Each currency, with the first line that has it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub currencies: BTreeMap<String, u64>,
}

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
    layout: &'a Layout,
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
}

enum Values {
    Text(StringChunked),
    Exact(Vec<Option<i128>>),
    Instants(Vec<Option<i64>>),
    Flags(BooleanChunked),
}

impl<'a> Typist<'a> {
    pub fn new(layout: &'a Layout, decisions: &'a Decisions, timezone: Tz, today: NaiveDate) -> Self {
        let tally = Tally {
            currencies: layout.header_currencies().map(|code| (code.to_owned(), 1)).collect(),
            ..Tally::default()
        };
        let extras = layout.extras.iter().map(|(_, name)| ExtraEvidence::new(name, layout.has_typed_columns)).collect();
        Self {
            layout,
            decisions,
            timezone,
            today,
            future: calendar::end_of_day(today, timezone),
            evidence: Evidence::default(),
            extras,
            tally,
            cell_currency: None,
            totals: Totals::default(),
        }
    }

    /// The decisions that follow from `conventions` and the values seen so far.
    pub fn decide(&self, conventions: Conventions) -> Decisions {
        Decisions { conventions, extras: self.extras.iter().map(|extra| extra.settle(conventions)).collect() }
    }

    /// The kept rows and the rejects among the rows of `batch` from `first_row` on.
    pub fn batch(&mut self, batch: &dyn Batch, first_row: usize, from: Provenance) -> Result<(DataFrame, DataFrame)> {
        let (mut rows, mut faults) = (Vec::with_capacity(batch.rows()), BTreeMap::new());
        for row in first_row..batch.rows() {
            self.layout.check_quotes(batch, row, self.today)?;
            match self.layout.shape(batch, row) {
                Shape::Data => rows.push(row),
                Shape::Broken(reason) => _ = faults.insert(row, reason),
                Shape::Blank => {}
            }
        }
        let mut values = self.fields(batch, &rows, &mut faults);
        self.find_totals(batch, &rows, &values, &mut faults);
        let mut amounts = BTreeMap::new();
        let is_kept: Vec<bool> = rows.iter().map(|row| faults.is_empty() || !faults.contains_key(row)).collect();
        if let Some(Values::Exact(all)) = self.layout.value.map(|field| &values[field]) {
            for ((row, amount), &is_kept) in rows.iter().zip(all).zip(&is_kept) {
                *if is_kept { &mut self.tally.read.amount } else { amounts.entry(*row).or_default() } +=
                    Money(amount.unwrap_or(0));
            }
        }
        if let Some(Values::Instants(times)) = self.layout.event_time.map(|field| &values[field]) {
            for time in times.iter().zip(&is_kept).filter_map(|(time, &is_kept)| time.filter(|_| is_kept)) {
                self.tally.span =
                    Some(self.tally.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
            }
        }

        let column = |(values, field): (Values, &BoundField)| match values {
            Values::Text(texts) => texts.with_name(field.name.as_str().into()).into_column(),
            Values::Exact(numbers) => money::column(&field.name, numbers),
            Values::Flags(flags) => flags.with_name(field.name.as_str().into()).into_column(),
            Values::Instants(times) => calendar::timestamps(&field.name, times.into_iter().collect(), self.timezone),
        };
        let mut kept = DataFrame::new(rows.len(), values.drain(..).zip(&self.layout.fields).map(column).collect())?;
        if !faults.is_empty() {
            kept = kept.filter(&BooleanChunked::from_slice("".into(), &is_kept))?;
            rows.retain(|row| !faults.contains_key(row));
        }
        self.tally.read.rows += rows.len() as u64;
        let mut columns = kept.into_columns();
        for (index, (column, name)) in self.layout.extras.iter().enumerate() {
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
        columns.push(Column::new(FILE_COLUMN.into(), vec![from.file_id; rows.len()]));
        columns
            .push(Column::new(LINE_COLUMN.into(), rows.iter().map(|&row| batch.line(row) as u32).collect::<Vec<_>>()));
        Ok((DataFrame::new(rows.len(), columns)?, self.rejects(batch, faults, &amounts, from)?))
    }

    /// Where rows need no date, a total row reads well. It joins `faults`, from which it is set aside.
    fn find_totals(
        &mut self,
        batch: &dyn Batch,
        rows: &[usize],
        values: &[Values],
        faults: &mut BTreeMap<usize, String>,
    ) {
        let layout = self.layout;
        if layout.event_time.is_some_and(|field| layout.fields[field].if_empty == IfEmpty::Reject) {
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
                batch.defect(row).map_or_else(|| self.layout.set_aside_reason(batch, row, self.today), |_| None);
            let count = Count {
                rows: 1,
                amount: amounts.get(&row).copied().filter(|_| set_aside.is_none()).unwrap_or_default(),
            };
            self.tally.read += count;
            match set_aside {
                Some(reason) => *self.tally.set_aside.entry(reason.into()).or_default() += 1,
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
        let layout = self.layout;
        let mut values = Vec::new();
        for (index, field) in layout.fields.iter().enumerate() {
            let Origin::Column(column) = field.origin else {
                values.push(Values::Exact(Vec::new()));
                continue;
            };
            let mut cells = FieldCells { batch, column, field, faults };
            values.push(match field.kind {
                FieldType::Money | FieldType::Number => Values::Exact(
                    rows.iter()
                        .map(|&row| cells.read(row, |cell| self.number(cell, field, || batch.line(row))))
                        .collect(),
                ),
                FieldType::Timestamp => {
                    let is_event = layout.event_time == Some(index);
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
        for (index, field) in layout.fields.iter().enumerate() {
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

    fn number(&mut self, cell: &Cell, field: &BoundField, line: impl Fn() -> u64) -> Result<i128, &'static str> {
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
            Some(number) => number.millionths().ok_or("is 10^15 or more, the limit"),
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
