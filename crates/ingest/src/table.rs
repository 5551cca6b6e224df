//! The table in a file: its header, wherever that stands, and the rows below it.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use marketkit_core::polars::prelude::PlIndexMap;
use marketkit_core::{Error, Result, currency, words};

use crate::SourceSpec;
use crate::cells::{Cell, number};
use crate::formats::{self, BATCH_ROWS, Batch, Dialect, Partitioned, Rows};
use crate::languages::{self, Language};
use crate::names::normal;
use crate::wording::Words;

/// The rows from which columns are matched and formats first guessed.
pub const SAMPLE_ROWS: usize = 10_000;
const MAX_ROWS_ABOVE_HEADER: usize = 100;

pub(crate) struct Table {
    pub rows: Box<dyn Rows>,
    pub dialect: Dialect,
    /// Empty where a column has no name.
    pub header: Vec<String>,
    /// The same, as [`normal`] gives them.
    pub normal_header: Vec<String>,
    /// That of the header, unless it is English.
    pub language: Option<&'static Language>,
    /// The start of the file; its data starts at `first_row`.
    pub sample: Box<dyn Batch>,
    /// The sample is all of the file.
    pub is_whole: bool,
    pub first_row: usize,
    /// How many of the header's names are known.
    score: usize,
}

/// The row with the most known names, or else the top of the table that holds the wordiest row.
fn header_row(sample: &dyn Batch, known_names: &dyn Fn(&[String]) -> usize) -> Option<usize> {
    let cells = |row| (0..sample.width(row)).map(move |column| sample.cell(row, column));
    let is_word = |cell: &Cell| {
        matches!(cell, Cell::Text(_)) && !cell.is_missing() && number::read(cell).0.mask() == 0
    };
    let words = |row| cells(row).filter(is_word).count();
    let known = |row| known_names(&sample.texts(row));
    // One known name may be a label in the title, such as `Date: 1 May`.
    let rank = |&row: &usize| match known(row) {
        known @ 2.. => (known, 0),
        known => (0, words(row) + known),
    };
    let best = (0..sample.rows().min(MAX_ROWS_ABOVE_HEADER))
        .rev()
        .filter(|&row| words(row) > 0)
        .max_by_key(rank)?;
    if known(best) > 0 {
        return Some(best);
    }
    // Names such as 2024, or an unnamed index, leave a header with fewer words than its data. A
    // title is narrower.
    let filled = |row| cells(row).filter(|cell| *cell != Cell::Empty).count();
    let extent = |row| cells(row).rposition(|cell| cell != Cell::Empty);
    let above = (0..best)
        .rev()
        .take_while(|&row| sample.line(row) + 1 == sample.line(row + 1) && filled(row) > 0);
    let is_as_wide = |&row: &usize| {
        words(row) > 0 && extent(row) >= extent(best) && filled(row) + 1 >= filled(best)
    };
    Some(above.filter(is_as_wide).last().unwrap_or(best))
}

impl Table {
    /// Opens the file at `path`. `is_known` tells the header from titles and notes above it.
    pub fn open(path: &Path, spec: &SourceSpec, is_known: &dyn Fn(&str) -> bool) -> Result<Self> {
        let is_known = &|name: &str| {
            name.contains(char::is_alphabetic)
                && (is_known(name)
                    || languages::english_headers(&normal(name)).any(|name| is_known(name)))
        };
        let mut tables = Vec::new();
        for rows in formats::open(path, spec, is_known)? {
            tables.extend(Self::find(rows, is_known)?);
        }
        let best = tables.iter().map(|table| table.score).max();
        // A sheet that lacks just one of the columns is more data, not a cover page.
        tables.retain(|table| {
            Some(table.score) == best || (table.score >= 3 && Some(table.score + 1) == best)
        });
        if tables.len() > 1 {
            let sheets = words::list(
                tables
                    .iter()
                    .flat_map(|table| &table.dialect.sheet)
                    .map(|sheet| words::quoted(sheet)),
            );
            let error = Error::failed(format!("the sheets {sheets} could each be the table"));
            return Err(error
                .fix("name one in the setting `sheet`, or save each as a file in one folder")
                .about("sheet"));
        }
        tables.pop().ok_or_else(|| {
            Error::failed("the file has no rows and no header").fix("export it again, or remove it")
        })
    }

    fn find(rows: Box<dyn Rows>, is_known: &dyn Fn(&str) -> bool) -> Result<Option<Self>> {
        let (mut sample, mut is_whole) = (None::<Box<dyn Batch>>, true);
        rows.read(SAMPLE_ROWS, &mut |batch| {
            is_whole = if sample.is_none() {
                batch.rows() < SAMPLE_ROWS
            } else {
                batch.rows() == 0
            };
            sample.get_or_insert(batch);
            if is_whole {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        let sample = sample.unwrap_or_else(formats::no_rows);
        let score = |names: &[String]| names.iter().filter(|name| is_known(name)).count();
        let (header, first_row, header_line) = match rows.names() {
            Some(names) => (names.to_vec(), 0, None),
            None => {
                let Some(row) = header_row(&*sample, &score) else {
                    return Ok(None);
                };
                (sample.texts(row), row + 1, Some(sample.line(row)))
            }
        };
        let dialect = Dialect {
            header_line,
            ..rows.dialect()
        };
        let normal_header: Vec<String> = header.iter().map(|name| normal(name)).collect();
        let language = Language::of(&normal_header);
        Ok(Some(Self {
            score: score(&header),
            normal_header,
            language,
            rows,
            dialect,
            header,
            sample,
            is_whole,
            first_row,
        }))
    }

    /// With a column for each `key=value` folder above the file called `name`, unless it has that
    /// column.
    pub fn with_partitions(mut self, name: &Path) -> Self {
        let folders = Partitioned::folders(name)
            .into_iter()
            .filter(|(key, _)| !self.normal_header.contains(&normal(key)));
        let (keys, values): (Vec<String>, Vec<String>) = folders.unzip();
        if keys.is_empty() {
            return self;
        }
        let rows = Partitioned::new(self.rows, self.header.len(), values);
        self.normal_header
            .extend(keys.iter().map(|key| normal(key)));
        self.header.extend(keys);
        Self {
            sample: rows.widen(self.sample),
            rows: Box::new(rows),
            ..self
        }
    }

    /// Shows all the file's data, batch by batch, each with the rows of it that are below the
    /// header.
    pub fn scan(&self, mut look: impl FnMut(&dyn Batch, Range<usize>)) -> Result<()> {
        if self.is_whole {
            look(&*self.sample, self.sampled_rows());
            return Ok(());
        }
        let mut above_data = self.first_row;
        self.rows.read(BATCH_ROWS, &mut |batch| {
            look(&*batch, std::mem::take(&mut above_data)..batch.rows());
            ControlFlow::Continue(())
        })
    }

    /// The column called `wanted`: exactly, else in any letter case, else in any spacing too, else
    /// in the file's language. Of several that never disagree, it is the fullest.
    pub fn column(&self, wanted: &str) -> Result<Option<usize>> {
        let found = self.columns(wanted);
        let agree = |a: usize, b: usize| {
            self.sampled(a)
                .zip(self.sampled(b))
                .all(|(a, b)| a == b || a.is_missing() || b.is_missing())
        };
        let filled = |column: &usize| {
            self.sampled(*column)
                .filter(|cell| !cell.is_missing())
                .count()
        };
        match found.as_slice() {
            [] => Ok(self.translated(&normal(wanted))),
            [only] => Ok(Some(*only)),
            [first, others @ ..] if others.iter().all(|&other| agree(*first, other)) => {
                Ok(found.iter().copied().rev().max_by_key(filled))
            }
            _ => {
                let numbers = words::list(found.iter().map(|column| column + 1));
                Err(Error::failed(format!(
                    "the columns {numbers} are all called {}",
                    words::quoted(wanted)
                ))
                .fix("rename all but one of them"))
            }
        }
    }

    /// The same for a header that may be unset.
    pub fn optional_column(&self, wanted: Option<&String>) -> Result<Option<usize>> {
        wanted.map_or(Ok(None), |header| self.column(header))
    }

    /// Whether it has a column of this [`normal`] name, in English or in its own language.
    pub fn has(&self, wanted: &str) -> bool {
        self.normal_header.iter().any(|name| name == wanted) || self.translated(wanted).is_some()
    }

    fn translated(&self, wanted: &str) -> Option<usize> {
        let language = self.language?;
        self.normal_header.iter().position(|name| {
            language
                .english_headers(name)
                .iter()
                .any(|name| normal(name) == wanted)
        })
    }

    /// The words of a column's header, in English where that is known.
    pub fn words(&self, column: usize) -> Words {
        let english = self.language.and_then(|language| {
            language
                .english_headers(&self.normal_header[column])
                .first()
        });
        Words::of(english.unwrap_or(&self.header[column]))
    }

    /// Whether a header says that all its amounts are in one currency, as `Amount (USD)` and
    /// `Converted amount` do.
    pub fn names_one_currency(&self, column: usize) -> bool {
        currency::in_header(&self.header[column]).is_some()
            || self.words(column).has_any("converted")
    }

    fn columns(&self, wanted: &str) -> Vec<usize> {
        let (wanted, plain) = (wanted.trim(), normal(wanted));
        let alike = || {
            (0..self.header.len())
                .filter(|&column| self.normal_header[column] == plain && !wanted.is_empty())
        };
        let tests: [&dyn Fn(&str) -> bool; 3] = [
            &|name| name == wanted,
            &|name| name.to_lowercase() == wanted.to_lowercase(),
            &|_| !plain.is_empty(),
        ];
        tests
            .iter()
            .map(|test| {
                alike()
                    .filter(|&column| test(self.header[column].trim()))
                    .collect::<Vec<_>>()
            })
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    /// Whether at least half of the first values of `column` pass `test`. `None` if it has none.
    pub fn mostly(&self, column: usize, test: impl Fn(&Cell) -> bool) -> Option<bool> {
        let values = self
            .sampled(column)
            .filter(|cell| !cell.is_missing() && *cell != Cell::text("--"))
            .take(1_000);
        let (passed, all) = values.fold((0, 0), |(passed, all), cell| {
            (passed + usize::from(test(&cell)), all + 1)
        });
        (all > 0).then_some(passed * 2 >= all)
    }

    /// Whether rows stop where their empty cells begin: several are short, and none ends in an
    /// empty cell.
    pub fn leaves_off_empty_cells(&self) -> bool {
        let (sample, width) = (&*self.sample, self.header.len());
        let rows = || {
            self.sampled_rows()
                .filter(|&row| !formats::is_blank(sample, row))
        };
        rows()
            .filter(|&row| (2..width).contains(&sample.width(row)) && !sample.is_unended(row))
            .count()
            > 1
            && rows().any(|row| sample.width(row) == width)
            && rows().all(|row| sample.cell(row, sample.width(row) - 1) != Cell::Empty)
    }

    /// The columns in which no whole row has a number.
    pub fn worded_columns(&self) -> Vec<usize> {
        let whole = || {
            self.sampled_rows()
                .filter(|&row| self.sample.width(row) == self.header.len())
        };
        (0..self.header.len())
            .filter(|&column| {
                whole().all(|row| number::read(&self.sample.cell(row, column)).0.mask() == 0)
            })
            .collect()
    }

    /// The lines above the header, with the words that layouts look for in English.
    pub fn title(&self) -> String {
        let above = self.above_header();
        self.language.map_or(above.clone(), |language| {
            format!("{above}\n{}", language.translate(&above))
        })
    }

    /// The lines above the header, with commas between their cells.
    pub fn above_header(&self) -> String {
        let line = |row| {
            self.sample
                .texts(row)
                .into_iter()
                .filter(|cell| !cell.is_empty())
                .collect::<Vec<_>>()
                .join(", ")
        };
        (0..self.first_row.saturating_sub(1))
            .map(line)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The header's names, for a message.
    pub fn names(&self) -> String {
        words::short_list(
            self.header
                .iter()
                .filter(|name| !name.is_empty())
                .map(|name| words::quoted(name)),
            30,
        )
    }

    /// The rows of the sample that are below the header.
    pub fn sampled_rows(&self) -> Range<usize> {
        self.first_row..self.sample.rows()
    }

    /// The values of `column` in the sample.
    pub fn sampled(&self, column: usize) -> impl Iterator<Item = Cell<'_>> {
        self.sampled_rows()
            .map(move |row| self.sample.cell(row, column))
    }

    /// How many cells most rows have, which is one more or less than the header where separators
    /// trail.
    pub fn usual_width(&self) -> usize {
        let mut rows_by_width = PlIndexMap::from_iter([(self.header.len(), 0)]);
        self.sampled_rows()
            .for_each(|row| *rows_by_width.entry(self.sample.width(row)).or_default() += 1);
        rows_by_width
            .into_iter()
            .rev()
            .max_by_key(|&(_, rows)| rows)
            .map_or(0, |(width, _)| width)
    }
}
