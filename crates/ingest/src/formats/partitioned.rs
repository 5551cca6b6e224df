//! A file below `key=value` folders, as Hive and Spark write them. Each key is a column that the
//! file itself leaves out.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use marketkit_core::Result;

use super::batch::{Batch, Pending, Plain, Receiver, Rows, is_blank};
use super::dialect::Dialect;
use super::pairs::Pairs;
use crate::cells::Cell;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The values of the columns that follow the file's own `width`.
struct Added {
    width: usize,
    values: Vec<String>,
    separator: Option<char>,
}

pub(crate) struct Partitioned {
    rows: Box<dyn Rows>,
    added: Arc<Added>,
}

struct Widened(Box<dyn Batch>, Arc<Added>);

impl Partitioned {
    /// The keys and values of the folders just above the file called `name`, the outermost first. A
    /// day of a month is its date.
    pub fn folders(name: &Path) -> Vec<(String, String)> {
        let pair = |folder: &Path| {
            let (key, value) = folder.file_name()?.to_str()?.split_once('=')?;
            let value = percent_encoding::percent_decode_str(value)
                .decode_utf8_lossy()
                .replace(NULL, "");
            (!key.is_empty()).then(|| (key.to_owned(), value))
        };
        let mut pairs: Vec<_> = name.ancestors().skip(1).map_while(pair).collect();
        pairs.reverse();
        let place = |key: &str| {
            pairs
                .iter()
                .position(|(own, _)| own.eq_ignore_ascii_case(key))
        };
        if let [Some(year), Some(month), Some(day)] = ["year", "month", "day"].map(place) {
            pairs[day] = (
                "date".into(),
                format!(
                    "{}-{:0>2}-{:0>2}",
                    pairs[year].1, pairs[month].1, pairs[day].1
                ),
            );
        }
        pairs
    }

    pub fn new(rows: Box<dyn Rows>, width: usize, values: Vec<String>) -> Self {
        Self {
            added: Arc::new(Added {
                width,
                values,
                separator: rows.dialect().separator,
            }),
            rows,
        }
    }

    pub fn widen(&self, batch: Box<dyn Batch>) -> Box<dyn Batch> {
        Box::new(Widened(batch, Arc::clone(&self.added)))
    }
}

impl Rows for Partitioned {
    fn dialect(&self) -> Dialect {
        self.rows.dialect()
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()> {
        self.rows
            .read(batch_rows, &mut |batch| receiver(self.widen(batch)))
    }

    fn read_lazily(&self, receiver: &mut dyn FnMut(Pending) -> ControlFlow<()>) -> Result<()> {
        self.rows.read_lazily(&mut |pending| {
            let added = Arc::clone(&self.added);
            receiver(Box::new(|| Ok(Box::new(Widened(pending()?, added)))))
        })
    }
}

impl Batch for Widened {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn width(&self, row: usize) -> usize {
        self.0.width(row).max(if self.1.separator.is_none() {
            self.1.width
        } else {
            0
        }) + self.1.values.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match column
            .checked_sub(self.1.width)
            .map(|index| self.1.values.get(index))
        {
            None => self.0.cell(row, column),
            Some(None) => self.0.cell(row, column - self.1.values.len()),
            Some(Some(_)) if is_blank(&*self.0, row) => Cell::Empty,
            Some(Some(value)) => Cell::text(value),
        }
    }

    fn line(&self, row: usize) -> u64 {
        self.0.line(row)
    }

    fn raw(&self, row: usize) -> String {
        let (raw, separator) = (self.0.raw(row), self.1.separator.unwrap_or('\t'));
        if raw.starts_with('{') {
            raw
        } else {
            self.1
                .values
                .iter()
                .fold(raw, |raw, value| format!("{raw}{separator}{value}"))
        }
    }

    fn pairs(&self, row: usize, column: usize) -> Pairs {
        self.0.pairs(row, column)
    }

    fn defect(&self, row: usize) -> Option<&str> {
        self.0.defect(row)
    }

    fn spans_lines(&self, row: usize) -> bool {
        self.0.spans_lines(row)
    }

    fn is_unended(&self, row: usize) -> bool {
        self.0.is_unended(row)
    }

    fn is_regular(&self, _: usize) -> bool {
        self.0.is_regular(self.1.width)
    }

    fn plain(&self, column: usize) -> Option<Plain<'_>> {
        self.0.plain(column).filter(|_| column < self.1.width)
    }
}
