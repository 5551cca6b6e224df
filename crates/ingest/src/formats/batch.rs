//! Rows of cells, as every format gives them.

use std::ops::ControlFlow;

use marketkit_core::prelude::*;

use super::dialect::Dialect;
use super::pairs::{Pairs, parse_pairs, value_of};
use super::records;
use crate::cells::Cell;

pub(crate) const BATCH_ROWS: usize = 100_000;
/// A batch also ends at this many bytes or cells, so that wide files stay small in memory.
pub(super) const BATCH_BYTES: usize = 16 << 20;
pub(super) const BATCH_CELLS: usize = 1 << 20;

/// Some consecutive rows of a file.
pub(crate) trait Batch: Send + Sync {
    fn rows(&self) -> usize;
    fn width(&self, row: usize) -> usize;
    /// Empty past the row's width.
    fn cell(&self, row: usize, column: usize) -> Cell<'_>;
    /// Where an editor or spreadsheet shows the row, from 1.
    fn line(&self, row: usize) -> u64;

    fn texts(&self, row: usize) -> Vec<String> {
        (0..self.width(row))
            .map(|column| self.cell(row, column).to_text().into_owned())
            .collect()
    }

    /// The row as it stands in the file.
    fn raw(&self, row: usize) -> String {
        self.texts(row).join("\t")
    }

    /// The keys and values that a cell lists as `[{"key": …, "value": …}]`.
    fn pairs(&self, row: usize, column: usize) -> Pairs {
        parse_pairs(&self.cell(row, column).to_text())
    }

    fn keyed(&self, row: usize, column: usize, key: &str) -> Cell<'_> {
        value_of(&self.pairs(row, column), key)
    }

    /// Why the row could not be split into cells.
    fn defect(&self, _row: usize) -> Option<&str> {
        None
    }

    /// Whether a quoted cell carries the row over a line break.
    fn spans_lines(&self, _row: usize) -> bool {
        false
    }

    /// Whether the file ends in this row, without a line break.
    fn is_unended(&self, _row: usize) -> bool {
        false
    }

    /// Whether every row is whole, on one line, `width` cells wide and not blank.
    fn is_regular(&self, _width: usize) -> bool {
        false
    }

    /// All of a column at once, in a batch that is regular.
    fn plain(&self, _column: usize) -> Option<Plain<'_>> {
        None
    }
}

pub(super) type Array<T> = <T as PolarsDataType>::Array;

/// A column as its format holds it.
pub(crate) enum Plain<'a> {
    Fields(records::Fields<'a>),
    Texts(&'a Array<StringType>),
    /// With the scale.
    Exact(&'a Array<Int128Type>, u32),
    Floats(&'a Array<Float64Type>),
    Clocks(&'a Array<Int64Type>),
    Instants(&'a Array<Int64Type>),
}

pub(crate) fn is_blank(batch: &dyn Batch, row: usize) -> bool {
    batch.defect(row).is_none()
        && (0..batch.width(row)).all(|column| batch.cell(row, column) == Cell::Empty)
}

/// Takes a batch, and says whether to go on.
pub(crate) type Receiver<'a> = &'a mut dyn FnMut(Box<dyn Batch>) -> ControlFlow<()>;

/// A batch that may still have to be split, on any thread.
pub(crate) type Pending = Box<dyn FnOnce() -> Result<Box<dyn Batch>> + Send>;

/// A file, or one sheet of it, that can be read from the start any number of times.
pub(crate) trait Rows: Send + Sync {
    fn dialect(&self) -> Dialect;

    /// The columns' names, in formats that keep them apart from the rows.
    fn names(&self) -> Option<&[String]> {
        None
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()>;

    /// The same rows, in batches of a size that suits the format.
    fn read_lazily(&self, receiver: &mut dyn FnMut(Pending) -> ControlFlow<()>) -> Result<()> {
        self.read(BATCH_ROWS, &mut |batch| receiver(Box::new(|| Ok(batch))))
    }
}

pub(crate) fn no_rows() -> Box<dyn Batch> {
    Box::new(OwnedBatch::default())
}

/// Rows whose cells come typed from their format.
#[derive(Default)]
pub(super) struct OwnedBatch {
    pub rows: Vec<OwnedRow>,
    cells: usize,
}

#[derive(Default)]
pub(super) struct OwnedRow {
    pub line: u64,
    pub cells: Vec<Cell<'static>>,
}

impl OwnedBatch {
    /// Adds a row, and hands the batch over once it is full.
    pub fn push(
        &mut self,
        row: OwnedRow,
        batch_rows: usize,
        receiver: Receiver,
    ) -> ControlFlow<()> {
        self.cells += row.cells.len();
        self.rows.push(row);
        if self.rows.len() < batch_rows && self.cells < BATCH_CELLS {
            return ControlFlow::Continue(());
        }
        receiver(Box::new(std::mem::take(self)))
    }
}

impl Batch for OwnedBatch {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn width(&self, row: usize) -> usize {
        self.rows[row].cells.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match self.rows[row].cells.get(column) {
            Some(Cell::Text(text)) => Cell::Text(text.as_ref().into()),
            other => other.cloned().unwrap_or(Cell::Empty),
        }
    }

    fn line(&self, row: usize) -> u64 {
        self.rows[row].line
    }
}
