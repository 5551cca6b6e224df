//! Telling a row of totals from a row of data.

use chrono::NaiveDate;

use crate::cells::{Cell, date};
use crate::formats::Batch;
use crate::languages;

/// Whether the row starts with a word such as `Total`, and has no date.
pub(crate) fn is_labelled(batch: &dyn Batch, row: usize, today: NaiveDate) -> bool {
    let cells = || (0..batch.width(row)).map(|column| batch.cell(row, column));
    let is_date = |cell: Cell| {
        !matches!(cell, Cell::Exact { .. } | Cell::Float(_)) && date::read(&cell, today).mask() != 0
    };
    matches!(cells().find(|cell| *cell != Cell::Empty), Some(Cell::Text(text)) if languages::is_total(&text))
        && !cells().any(is_date)
}

/// For each column of numbers, its sum over all rows so far and over those since the last total.
#[derive(Default)]
pub(crate) struct Totals(Vec<[i128; 2]>);

impl Totals {
    pub fn add(&mut self, numbers: impl ExactSizeIterator<Item = i128>) {
        self.0.resize(numbers.len(), [0; 2]);
        self.0
            .iter_mut()
            .zip(numbers)
            .for_each(|(sums, number)| *sums = sums.map(|sum| sum + number));
    }

    /// Whether one of `numbers` is such a sum. If so, the next subtotal starts here.
    pub fn adds_up_to(&mut self, numbers: impl Iterator<Item = i128>) -> bool {
        let is_total = self
            .0
            .iter()
            .zip(numbers)
            .any(|(sums, number)| number != 0 && sums.contains(&number));
        if is_total {
            self.0
                .iter_mut()
                .for_each(|[_, since_last]| *since_last = 0);
        }
        is_total
    }
}
