//! Which of a file's columns feeds which field, and which rows are data at all.

use marketkit_core::polars::prelude::PlHashSet;
use marketkit_core::{Error, FieldType, Result, frame, words};

use crate::cells::{Cell, currency, date};
use crate::formats::Batch;
use crate::table::{Table, is_utc, normal};
use crate::{IfEmpty, SourceSpec, totals};

pub(crate) struct Layout {
    pub fields: Vec<BoundField>,
    /// The columns that feed no field, each with its name in the table.
    pub extras: Vec<(usize, String)>,
    /// Indexes into `fields`.
    pub event_time: Option<usize>,
    pub value: Option<usize>,
    /// The file says which of its columns are text.
    pub has_typed_columns: bool,
    header: Vec<String>,
    separator: Option<char>,
    usual_width: usize,
    /// Unnamed columns that are empty in the sample. A value in one means that its row has shifted.
    vacant: Vec<usize>,
}

pub(crate) struct BoundField {
    pub name: String,
    pub kind: FieldType,
    pub if_empty: IfEmpty,
    pub origin: Origin,
    /// The column's header, or the field's name.
    pub label: String,
    /// The header says that its times are in UTC.
    pub is_utc: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Column(usize),
    /// Two indexes into the fields.
    Product(usize, usize),
}

/// What a row is, before its values are read.
pub(crate) enum Shape {
    Data,
    Blank,
    Broken(String),
}

impl Layout {
    pub fn new(table: &Table, spec: &SourceSpec) -> Result<Self> {
        let index = |name: &String| spec.fields.get_index_of(name).unwrap_or_default();
        let mut fields = Vec::new();
        for (name, field) in &spec.fields {
            let (origin, label) = match &field.product_of {
                Some([a, b]) => (Origin::Product(index(a), index(b)), name),
                None => {
                    let wanted = field.column.as_ref().unwrap_or(name);
                    let column = table.column(wanted)?.ok_or_else(|| missing(table, name, wanted))?;
                    (Origin::Column(column), &table.header[column])
                }
            };
            fields.push(BoundField {
                name: name.clone(),
                kind: field.kind,
                if_empty: field.if_empty,
                origin,
                label: label.clone(),
                is_utc: is_utc(label),
            });
        }
        let is_bound =
            |column: usize| fields.iter().any(|field| matches!(field.origin, Origin::Column(own) if own == column));
        let is_vacant =
            |&column: &usize| table.header[column].is_empty() && table.sampled(column).all(|cell| cell == Cell::Empty);
        let (vacant, others): (Vec<usize>, Vec<usize>) =
            (0..table.header.len()).filter(|&column| !is_bound(column)).partition(is_vacant);

        let mut taken: PlHashSet<String> = spec
            .fields
            .keys()
            .map(|name| name.to_lowercase())
            .chain(frame::HIDDEN_COLUMNS.map(str::to_owned))
            .collect();
        let mut name = |column: usize| {
            let header = Some(table.header[column].clone())
                .filter(|name| !name.is_empty())
                .unwrap_or(format!("column_{}", column + 1));
            let numbered = (2..).map(|number| format!("{header}_{number}"));
            [header.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(name.to_lowercase()))
                .unwrap_or_default()
        };
        Ok(Self {
            extras: others.into_iter().map(|column| (column, name(column))).collect(),
            event_time: spec.event_time.as_ref().map(index),
            value: spec.value.as_ref().map(index),
            has_typed_columns: table.dialect.format == "Parquet",
            header: table.header.clone(),
            separator: table.dialect.separator,
            usual_width: table.usual_width(),
            fields,
            vacant,
        })
    }

    /// The currencies in the headers of money columns, such as `Amount (EUR)`.
    pub fn header_currencies(&self) -> impl Iterator<Item = &'static str> {
        self.fields
            .iter()
            .filter(|field| field.kind == FieldType::Money)
            .filter_map(|field| currency::in_header(&field.label))
    }

    pub fn shape(&self, batch: &dyn Batch, row: usize) -> Shape {
        let width = batch.width(row);
        let is_empty = |column| batch.cell(row, column) == Cell::Empty;
        if let Some(defect) = batch.defect(row) {
            return Shape::Broken(defect.into());
        }
        if (0..width).all(is_empty) {
            return Shape::Blank;
        }
        let named = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let fits = width == self.header.len() || (width == self.usual_width && width >= named);
        if self.separator.is_none()
            || (fits && self.vacant.iter().copied().chain(self.header.len()..width).all(is_empty))
        {
            return Shape::Data;
        }
        let hint = if width >= self.header.len() {
            "a cell may hold the separator without quotes"
        } else {
            "the row may be cut short"
        };
        Shape::Broken(format!(
            "the row has {} where the header has {named} names; {hint}",
            words::counted(width, "cell")
        ))
    }

    /// Why a row that cannot be read as data is no error: it is a total, or the header again.
    pub fn set_aside_reason(&self, batch: &dyn Batch, row: usize, today: chrono::NaiveDate) -> Option<&'static str> {
        let cells = || (0..batch.width(row)).map(|column| batch.cell(row, column));
        if cells().zip(&self.header).all(|(cell, name)| normal(&cell.spelled()) == normal(name))
            && batch.width(row) >= self.header.len()
        {
            return Some("repeated header");
        }
        totals::is_labelled(batch, row, today).then_some("total row")
    }

    /// A quote that is never closed swallows the rows after it into one cell, and the row may still look whole.
    pub fn check_quotes(&self, batch: &dyn Batch, row: usize, today: chrono::NaiveDate) -> Result<()> {
        let Some(separator) = self.separator.filter(|_| batch.spans_lines(row)) else {
            return Ok(());
        };
        let time_column = self
            .event_time
            .and_then(|field| if let Origin::Column(column) = self.fields[field].origin { Some(column) } else { None });
        let is_row = |line: &str| {
            let cells: Vec<Cell> = line.split(separator).map(|cell| Cell::text(cell.trim_matches('"'))).collect();
            let is_date = |cell: &Cell| date::read(cell, today).mask() != 0 || date::counted(cell).is_some();
            cells.len() >= self.header.len() && time_column.is_none_or(|column| is_date(&cells[column]))
        };
        if batch.raw(row).split(['\r', '\n']).filter(|line| is_row(line)).count() < 2 {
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
