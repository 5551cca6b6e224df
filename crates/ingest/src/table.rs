//! The table in a file: its header, wherever that stands, and the rows below it.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;

use marketkit_core::currency;
use marketkit_core::polars::prelude::PlIndexMap;
use marketkit_core::{Error, Result, words};

use crate::SourceSpec;
use crate::cells::{Cell, number};
use crate::formats::{self, Batch, Rows};

/// The rows from which columns are matched and spellings first guessed.
const SAMPLE_ROWS: usize = 10_000;
const MOST_ROWS_ABOVE_HEADER: usize = 100;

/// How a file is written.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub format: &'static str,
    pub separator: Option<char>,
    pub encoding: Option<&'static str>,
    pub sheet: Option<String>,
    pub header_line: Option<u64>,
}

impl Dialect {
    pub(crate) fn new(format: &'static str) -> Self {
        Self { format, separator: None, encoding: None, sheet: None, header_line: None }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            Some(self.format.to_owned()),
            self.separator.map(|separator| format!("separator {}", words::quoted(&separator.to_string()))),
            self.encoding.map(str::to_owned),
            self.sheet.as_ref().map(|sheet| format!("sheet {}", words::quoted(sheet))),
            self.header_line.map(|line| format!("header on line {line}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

pub(crate) struct Table {
    pub rows: Box<dyn Rows>,
    pub dialect: Dialect,
    /// Empty where a column has no name.
    pub header: Vec<String>,
    /// The same, as [`normal`] spells them.
    pub normal_header: Vec<String>,
    /// The start of the file; its data starts at `first_row`.
    pub sample: Box<dyn Batch>,
    pub first_row: usize,
    /// How many of the header's names are known.
    score: usize,
}

/// A header without its letter case, spacing, punctuation and currency: `Unit Price (EUR)` is `unitprice`.
pub(crate) fn normal(header: &str) -> String {
    let named = match currency::in_header(header) {
        Some(_) => {
            header.trim_end_matches([')', ']', ' ']).rsplit_once([' ', '_', '(', '[']).map_or(header, |(name, _)| name)
        }
        None => header,
    };
    words::plain(named)
}

/// Whether a header says that its times are in UTC.
pub(crate) fn is_utc(header: &str) -> bool {
    normal(header).ends_with("utc")
}

fn spelled(sample: &dyn Batch, row: usize) -> Vec<String> {
    (0..sample.width(row)).map(|column| sample.cell(row, column).spelled().into_owned()).collect()
}

/// The row with the most known names, or else the top of the table that holds the wordiest row.
fn header_row(sample: &dyn Batch, known_names: &dyn Fn(&[String]) -> usize) -> Option<usize> {
    let cells = |row| (0..sample.width(row)).map(move |column| sample.cell(row, column));
    let is_word = |cell: &Cell| matches!(cell, Cell::Text(_)) && !cell.is_missing() && number::read(cell).0.mask() == 0;
    let words = |row| cells(row).filter(is_word).count();
    let known = |row| known_names(&spelled(sample, row));
    // One known name may be a label in the title, such as `Date: 1 May`.
    let rank = |&row: &usize| match known(row) {
        known @ 2.. => (known, 0),
        known => (0, words(row) + known),
    };
    let best = (0..sample.rows().min(MOST_ROWS_ABOVE_HEADER)).rev().filter(|&row| words(row) > 0).max_by_key(rank)?;
    if known(best) > 0 {
        return Some(best);
    }
    // Names such as 2024, or an unnamed index, leave a header with fewer words than its data. A title is narrower.
    let filled = |row| cells(row).filter(|cell| *cell != Cell::Empty).count();
    let extent = |row| cells(row).rposition(|cell| cell != Cell::Empty);
    let above = (0..best).rev().take_while(|&row| sample.line(row) + 1 == sample.line(row + 1) && filled(row) > 0);
    let is_as_wide = |&row: &usize| words(row) > 0 && extent(row) >= extent(best) && filled(row) + 1 >= filled(best);
    Some(above.filter(is_as_wide).last().unwrap_or(best))
}

impl Table {
    /// Opens the file at `path`. `is_known` tells the header from titles and notes above it.
    pub fn open(path: &Path, spec: &SourceSpec, is_known: &dyn Fn(&str) -> bool) -> Result<Self> {
        let mut tables = Vec::new();
        for rows in formats::open(path, spec, is_known)? {
            tables.extend(Self::find(rows, is_known)?);
        }
        let best = tables.iter().map(|table| table.score).max();
        // A sheet that lacks just one of the columns is more data, not a cover page.
        tables.retain(|table| Some(table.score) == best || (table.score >= 3 && Some(table.score + 1) == best));
        if tables.len() > 1 {
            let sheets =
                words::list(tables.iter().flat_map(|table| &table.dialect.sheet).map(|sheet| words::quoted(sheet)));
            let error = Error::failed(format!("the sheets {sheets} could each be the table"));
            return Err(error
                .fix("name one in the setting `sheet`, or save each as a file in one folder")
                .about("sheet"));
        }
        tables
            .pop()
            .ok_or_else(|| Error::failed("the file has no rows and no header").fix("export it again, or remove it"))
    }

    fn find(rows: Box<dyn Rows>, is_known: &dyn Fn(&str) -> bool) -> Result<Option<Self>> {
        let mut sample = None;
        rows.read(SAMPLE_ROWS, &mut |batch| {
            sample = Some(batch);
            ControlFlow::Break(())
        })?;
        let sample = sample.unwrap_or_else(formats::no_rows);
        let score = |names: &[String]| names.iter().filter(|name| is_known(name)).count();
        let (header, first_row, header_line) = match rows.names() {
            Some(names) => (names.to_vec(), 0, None),
            None => {
                let Some(row) = header_row(&*sample, &score) else { return Ok(None) };
                (spelled(&*sample, row), row + 1, Some(sample.line(row)))
            }
        };
        let dialect = Dialect { header_line, ..rows.dialect() };
        Ok(Some(Self {
            score: score(&header),
            normal_header: header.iter().map(|name| normal(name)).collect(),
            rows,
            dialect,
            header,
            sample,
            first_row,
        }))
    }

    /// The column called `wanted`: exactly, else in any letter case, else in any spacing too.
    pub fn column(&self, wanted: &str) -> Result<Option<usize>> {
        match self.columns(wanted).as_slice() {
            several @ [_, _, ..] => {
                let numbers = words::list(several.iter().map(|column| column + 1));
                Err(Error::failed(format!("the columns {numbers} are all called {}", words::quoted(wanted)))
                    .fix("rename all but one of them"))
            }
            found => Ok(found.first().copied()),
        }
    }

    /// The same, where a vendor may write one column twice.
    pub fn repeated_column(&self, wanted: &str) -> Result<Option<usize>> {
        match self.columns(wanted).as_slice() {
            [first, others @ ..] if others.iter().all(|&other| self.sampled(other).eq(self.sampled(*first))) => {
                Ok(Some(*first))
            }
            [] => Ok(None),
            _ => self.column(wanted),
        }
    }

    fn columns(&self, wanted: &str) -> Vec<usize> {
        let (wanted, plain) = (wanted.trim(), normal(wanted));
        let alike =
            || (0..self.header.len()).filter(|&column| self.normal_header[column] == plain && !wanted.is_empty());
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == wanted, &|name| name.to_lowercase() == wanted.to_lowercase(), &|_| !plain.is_empty()];
        tests
            .iter()
            .map(|test| alike().filter(|&column| test(self.header[column].trim())).collect::<Vec<_>>())
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    /// The lines above the header, with commas between their cells.
    pub fn above_header(&self) -> String {
        let line = |row| {
            spelled(&*self.sample, row).into_iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(", ")
        };
        (0..self.first_row.saturating_sub(1)).map(line).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The header's names, for a message.
    pub fn names(&self) -> String {
        words::short_list(self.header.iter().filter(|name| !name.is_empty()).map(|name| words::quoted(name)), 30)
    }
    /// The values of `column` in the sample.
    pub fn sampled(&self, column: usize) -> impl Iterator<Item = Cell<'_>> {
        (self.first_row..self.sample.rows()).map(move |row| self.sample.cell(row, column))
    }

    /// How many cells most rows have, which is one more or less than the header where separators trail.
    pub fn usual_width(&self) -> usize {
        let mut rows_by_width = PlIndexMap::from_iter([(self.header.len(), 0)]);
        (self.first_row..self.sample.rows())
            .for_each(|row| *rows_by_width.entry(self.sample.width(row)).or_default() += 1);
        rows_by_width.into_iter().rev().max_by_key(|&(_, rows)| rows).map_or(0, |(width, _)| width)
    }
}
