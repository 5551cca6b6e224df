//! Which of a file's columns feeds which field, and which rows are data at all.

use marketkit_core::currency;
use marketkit_core::prelude::*;

use crate::cancelled::Cancellations;
use crate::cells::{Cell, date, number};
use crate::field::{BoundField, Origin};
use crate::formats::{Batch, MAX_COLUMNS};
use crate::identity::{Holders, PERSON_FIELDS};
use crate::names::normal;
use crate::refunds::{Refunds, RowTypes};
use crate::table::Table;
use crate::vendor::{Reading, Recognised};
use crate::{FieldSpec, IfEmpty, Reader, Tally, totals};

pub(crate) struct Binding {
    pub fields: Vec<BoundField>,
    /// The columns that feed no field, each with its name in the table.
    pub extras: Vec<(usize, String)>,
    /// Indexes into `fields`.
    pub event_time: Option<usize>,
    pub planned_unless: Option<usize>,
    pub value: Option<usize>,
    pub period_start: Option<usize>,
    /// The file's column of the source's `key`.
    pub key: Option<usize>,
    /// For a vendor's export.
    pub reading: Option<Reading>,
    /// For other files of sales.
    pub cancellations: Option<Cancellations>,
    pub row_types: Option<RowTypes>,
    /// What the file is, if it is an export that the source does not take.
    pub foreign: Option<String>,
    /// The file says which of its columns are text.
    pub has_typed_columns: bool,
    header: Vec<String>,
    separator: Option<char>,
    usual_width: usize,
    /// Where rows stop as their empty cells begin: the columns that hold no numbers. One there
    /// shows a shifted row.
    worded: Option<Vec<usize>>,
    /// Unnamed columns that are empty in the sample. A value in one means that its row has shifted.
    vacant: Vec<usize>,
}

impl Binding {
    pub fn new(table: &Table, reader: &Reader) -> Result<Self> {
        let spec = reader.spec;
        let index = |name: &String| spec.fields.get_index_of(name).unwrap_or_default();
        let by_header = |(name, field): (&String, &FieldSpec)| match &field.product_of {
            Some([a, b]) => Ok(BoundField::new(
                name,
                field,
                Origin::Product(index(a), index(b)),
            )),
            None => {
                let wanted = field.column.as_ref().unwrap_or(name);
                let column = table
                    .column(wanted)?
                    .ok_or_else(|| missing(table, name, wanted))?;
                Ok(BoundField::new(name, field, Origin::Column(column)).reading(table, column))
            }
        };
        let nowhere = |(name, field): (&String, &FieldSpec)| {
            BoundField::new(name, field, Origin::Column(MAX_COLUMNS))
        };
        let (mut fields, reading, foreign) = match reader.layouts.recognise(table, spec) {
            Recognised::In(layout) if let Some(feed) = layout.feed(spec) => {
                Reading::bind(table, layout, feed, reader)
                    .map(|(reading, fields)| (fields, Some(reading), None))?
            }
            Recognised::Foreign(layout) => (
                spec.fields.iter().map(nowhere).collect(),
                None,
                Some(layout.title.clone()),
            ),
            _ => (
                spec.fields
                    .iter()
                    .map(by_header)
                    .collect::<Result<Vec<_>>>()?,
                None,
                None,
            ),
        };
        let is_personal = |field: &BoundField| {
            PERSON_FIELDS.contains(&field.name.as_str()) && field.if_empty != IfEmpty::Reject
        };
        for field in fields
            .iter_mut()
            .filter(|field| spec.event_time.is_some() && is_personal(field))
        {
            field.placeholders = field
                .column
                .map(|column| Holders::new(table, column).placeholders());
        }
        let is_plain = reading.is_none() && foreign.is_none();
        let amount = spec
            .value
            .as_ref()
            .map(index)
            .filter(|_| is_plain && spec.holds_orders());
        let key = spec.key.as_ref().and_then(|key| fields[index(key)].column);
        let row_types = amount.and_then(|_| RowTypes::find(table));
        let refunds = match row_types {
            Some(types) if types.has_refunds(table) => Some(Refunds::TakenOff),
            _ => amount.and_then(|amount| Refunds::find(table, &fields[amount], key)),
        };
        let cancellations = is_plain
            .then(|| Cancellations::bind(table, reader, &fields, refunds.as_ref()))
            .flatten();
        if let Some((amount, Refunds::ToTakeOff(refunds))) = amount.zip(refunds) {
            fields[amount].minus.push(refunds);
        }
        let dropped = reading
            .iter()
            .filter_map(|reading| reading.layout.feed(spec))
            .flat_map(|feed| &feed.drop);
        let dropped: Vec<String> = dropped.map(|header| normal(header)).collect();
        let keeps_others = foreign.is_none()
            && reading
                .as_ref()
                .is_none_or(|reading| reading.layout.keeps_other_columns);
        let is_bound = |column: usize| {
            !keeps_others
                || dropped.contains(&table.normal_header[column])
                || fields.iter().any(|field| field.column == Some(column))
        };
        let is_vacant = |&column: &usize| {
            table.header[column].is_empty() && table.sampled(column).all(|cell| cell == Cell::Empty)
        };
        let (vacant, others): (Vec<usize>, Vec<usize>) = (0..table.header.len())
            .filter(|&column| !is_bound(column))
            .partition(is_vacant);

        let mut taken: PlHashSet<String> = spec
            .fields
            .keys()
            .map(|name| name.to_lowercase())
            .chain(frame::HIDDEN_COLUMNS.map(str::to_owned))
            .collect();
        // Steps take a column called `currency` for that of the amounts.
        let amounts = spec
            .value
            .as_ref()
            .and_then(|name| fields[index(name)].column);
        let is_converted = amounts.is_some_and(|column| table.names_one_currency(column));
        let mut name = |column: usize| {
            let header = match &table.header[column] {
                header if header.is_empty() => format!("column_{}", column + 1),
                header if is_converted && header.eq_ignore_ascii_case("currency") => {
                    "original_currency".into()
                }
                header => header.clone(),
            };
            let numbered = (2..).map(|number| format!("{header}_{number}"));
            [header.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(name.to_lowercase()))
                .unwrap_or_default()
        };
        Ok(Self {
            extras: others
                .into_iter()
                .map(|column| (column, name(column)))
                .collect(),
            event_time: spec.event_time.as_ref().map(index),
            planned_unless: spec.planned_unless.as_ref().map(index),
            value: spec.value.as_ref().map(index),
            period_start: spec.period_start.as_ref().map(index),
            key,
            cancellations,
            row_types,
            reading,
            foreign,
            has_typed_columns: table.dialect.format == "Parquet",
            header: table.header.clone(),
            separator: table.dialect.separator,
            usual_width: table.usual_width(),
            worded: (table.dialect.separator.is_some() && table.leaves_off_empty_cells())
                .then(|| table.worded_columns()),
            fields,
            vacant,
        })
    }

    /// Those of the `frequent` ids that rows past the sample show to be placeholders, each with its
    /// field.
    pub fn later_placeholders(
        &self,
        table: &Table,
        frequent: &PlHashSet<String>,
    ) -> Result<Vec<(usize, String)>> {
        let mut found = Vec::new();
        for (index, field) in self
            .fields
            .iter()
            .enumerate()
            .filter(|_| !table.is_whole && !frequent.is_empty())
        {
            let Some((known, column)) = field.placeholders.as_ref().zip(field.column) else {
                continue;
            };
            let all = Holders::new(table, column)
                .following(frequent)?
                .placeholders();
            found.extend(
                all.into_iter()
                    .filter(|id| !known.contains(id))
                    .map(|id| (index, id)),
            );
        }
        Ok(found)
    }

    /// The currencies in the headers of money columns, such as `Amount (EUR)`.
    pub fn header_currencies(&self) -> impl Iterator<Item = &'static str> {
        self.fields
            .iter()
            .filter(|field| field.kind == FieldType::Money)
            .filter_map(|field| currency::in_header(&field.label))
    }

    pub fn is_planned(&self, batch: &dyn Batch, row: usize) -> bool {
        let origin = self.planned_unless.map(|field| &self.fields[field].origin);
        matches!(origin, Some(Origin::Column(column)) if batch.cell(row, *column).is_missing())
    }

    /// Whether every row of `batch` is known to be data, without a look at each.
    pub fn is_regular(&self, batch: &dyn Batch) -> bool {
        self.foreign.is_none() && self.vacant.is_empty() && batch.is_regular(self.header.len())
    }

    /// Why a row cannot be data, as far as that shows before its values are read.
    pub fn defect(&self, batch: &dyn Batch, row: usize) -> Option<String> {
        let width = batch.width(row);
        let is_empty = |column| batch.cell(row, column) == Cell::Empty;
        if let Some(defect) = batch.defect(row) {
            return Some(defect.into());
        }

        let named = self
            .header
            .iter()
            .rposition(|name| !name.is_empty())
            .map_or(0, |last| last + 1);
        let has_number = |columns: &Vec<usize>| {
            columns
                .iter()
                .any(|&column| number::read(&batch.cell(row, column)).0.mask() != 0)
        };
        let is_left_off = width < self.header.len()
            && !batch.is_unended(row)
            && self.worded.as_ref().is_some_and(|own| !has_number(own));
        let fits = width == self.header.len()
            || (width == self.usual_width && width >= named)
            || is_left_off;
        if self.separator.is_none()
            || (fits
                && self
                    .vacant
                    .iter()
                    .copied()
                    .chain(self.header.len()..width)
                    .all(is_empty))
        {
            return None;
        }
        let hint = if width >= self.header.len() {
            "a cell may hold the separator without quotes"
        } else {
            "the row may be cut short"
        };
        Some(format!(
            "the row has {} where the header has {named} names; {hint}",
            words::counted(width, "cell")
        ))
    }

    /// Why a row that cannot be read as data is no error: it is a total, or the header again.
    pub fn set_aside_reason(
        &self,
        batch: &dyn Batch,
        row: usize,
        today: chrono::NaiveDate,
    ) -> Option<&'static str> {
        let cells = || (0..batch.width(row)).map(|column| batch.cell(row, column));
        if cells()
            .zip(&self.header)
            .all(|(cell, name)| normal(&cell.to_text()) == normal(name))
            && batch.width(row) >= self.header.len()
        {
            return Some("repeated header");
        }
        totals::is_labelled(batch, row, today).then_some(Tally::TOTAL_ROW)
    }

    /// A quote that is never closed swallows the rows after it into one cell, and the row may still
    /// look whole.
    pub fn check_quotes(
        &self,
        batch: &dyn Batch,
        row: usize,
        today: chrono::NaiveDate,
    ) -> Result<()> {
        let Some(separator) = self.separator.filter(|_| batch.spans_lines(row)) else {
            return Ok(());
        };
        let time_column = self.event_time.and_then(|field| self.fields[field].column);
        let is_row = |line: &str| {
            let cells: Vec<Cell> = line
                .split(separator)
                .map(|cell| Cell::text(cell.trim_matches('"')))
                .collect();
            let is_date = |cell: &Cell| date::any_reading(cell, today).is_some();
            cells.len() >= self.header.len()
                && time_column.is_none_or(|column| is_date(&cells[column]))
        };
        if batch
            .raw(row)
            .split(['\r', '\n'])
            .filter(|line| is_row(line))
            .count()
            < 2
        {
            return Ok(());
        }
        let error = Error::failed(format!(
            "line {}: a quote opens a cell and is not closed, so the rows after it would be lost",
            batch.line(row)
        ));
        Err(error.fix("close the quote, or remove it"))
    }
}

fn missing(table: &Table, field: &str, column: &str) -> Error {
    let cause = format!(
        "there is no column {} for the field `{field}`; the file ({}) has {}",
        words::quoted(column),
        table.dialect,
        table.names()
    );
    let meant = Some(words::suggest(column, &table.header))
        .filter(|fix| fix.starts_with("did"))
        .map_or(String::new(), |fix| format!("{fix} "));
    Error::failed(cause)
        .fix(format!(
            "{meant}export the file with that column, or name another as the field's `column` in marketkit.toml"
        ))
        .about(field)
        .about("fields")
}
