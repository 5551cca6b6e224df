//! Sorting rows by many columns, of which most only settle ties.

use std::ops::Range;

use polars::prelude::*;
use rayon::prelude::*;

use crate::Result;
use crate::codes::Coder;

/// An order of a table's rows, which is refined column by column. Each is looked at only in the rows
/// that still tie, and is sorted as a number, where Polars compares row with row.
pub struct Order {
    rows: Vec<u32>,
    /// The runs of several places whose rows are equal so far.
    ties: Vec<Range<u32>>,
}

impl Order {
    /// Of so many rows, which all tie. Rows that tie stay in their own order.
    pub fn new(height: usize) -> Self {
        let all = 0..height as u32;
        Self {
            rows: all.clone().collect(),
            ties: Vec::from_iter(Some(all).filter(|all| all.len() > 1)),
        }
    }

    /// Puts the rows that tie in the order of `column`.
    pub fn then_by(&mut self, column: &Column, descending: bool, nulls_last: bool) -> Result<()> {
        if self.ties.is_empty() || column.null_count() == column.len() {
            return Ok(());
        }
        let places = || self.ties.iter().cloned().flatten();
        let tied: Vec<u32> = places().map(|place| self.rows[place as usize]).collect();
        let entry = |ordinal: Option<u64>, row: u32| {
            let value = match ordinal {
                Some(own) => 1 << 64 | u128::from(if descending { !own } else { own }),
                None => u128::from(nulls_last) << 65,
            };
            value << 32 | u128::from(row)
        };
        let mut entries: Vec<u128> = if 2 * tied.len() > column.len() {
            let all = ordinals(column)?;
            (tied.par_iter().map(|&row| entry(all[row as usize], row))).collect()
        } else {
            let some = ordinals(&column.take_slice(&tied)?)?;
            (some.into_iter().zip(tied).map(|(own, row)| entry(own, row))).collect()
        };
        let mut rest = &mut entries[..];
        let runs = (self.ties.iter()).filter_map(|run| rest.split_off_mut(..run.len()));
        let mut runs = Vec::from_iter(runs);
        runs.par_iter_mut().for_each(|run| run.par_sort_unstable());

        for (run, places) in runs.into_iter().zip(std::mem::take(&mut self.ties)) {
            let mut start = places.start;
            for equal in run.chunk_by(|a, b| a >> 32 == b >> 32) {
                let own = start..start + equal.len() as u32;
                (own.clone().zip(equal))
                    .for_each(|(at, &entry)| self.rows[at as usize] = entry as u32);
                start = own.end;
                self.ties.extend((equal.len() > 1).then_some(own));
            }
        }
        Ok(())
    }

    /// The places of each set of rows that tie, be it only one, in order.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let (mut ties, mut runs, mut start) = (self.ties.iter().peekable(), Vec::new(), 0);
        while start < self.rows.len() {
            let tie = ties.next_if(|tie| tie.start as usize == start);
            let end = tie.map_or(start + 1, |tie| tie.end as usize);
            runs.push(start..end);
            start = end;
        }
        runs
    }

    /// The row in each place.
    pub fn into_rows(self) -> Vec<u32> {
        self.rows
    }
}

/// A column that rows are sorted by.
#[derive(Clone, Debug)]
pub struct SortColumn {
    /// Its name.
    pub name: String,
    /// From the highest value down.
    pub descending: bool,
    /// Whichever the direction.
    pub nulls_last: bool,
}

/// `rows` in the rising order of the columns `by`, with nulls first.
pub fn sorted(rows: DataFrame, by: impl IntoIterator<Item = impl AsRef<str>>) -> Result<DataFrame> {
    let rising = |name: &str| SortColumn {
        name: name.into(),
        descending: false,
        nulls_last: false,
    };
    sorted_by(
        rows,
        &Vec::from_iter(by.into_iter().map(|name| rising(name.as_ref()))),
    )
}

/// `rows` in the order of `columns`.
pub fn sorted_by(rows: DataFrame, columns: &[SortColumn]) -> Result<DataFrame> {
    let mut order = Order::new(rows.height());
    for own in columns {
        order.then_by(rows.column(&own.name)?, own.descending, own.nulls_last)?;
    }
    take(rows, order.into_rows())
}

/// The `rows` with these numbers. It goes by columns, so that the table is never held twice.
pub fn take(rows: DataFrame, numbers: Vec<u32>) -> Result<DataFrame> {
    let numbers = IdxCa::from_vec("".into(), numbers);
    let columns = rows.into_columns().into_par_iter();
    let columns = columns.map(|column| column.rechunk().take(&numbers));
    Ok(DataFrame::new(
        numbers.len(),
        columns.collect::<PolarsResult<_>>()?,
    )?)
}

/// Numbers that sort and tie as `values` do.
pub fn ordinals(values: &Column) -> Result<Vec<Option<u64>>> {
    const SIGN: u64 = 1 << 63;
    let values = values.to_physical_repr();
    if let Ok(texts) = values.str() {
        let mut coder = Coder::default();
        let (codes, places) = (coder.code_all(texts), coder.places());
        let place = |(text, code): (Option<_>, u32)| text.map(|_| places[code as usize].into());
        return Ok(texts.iter().zip(codes).map(place).collect());
    }
    if let Ok(floats) = values.f64() {
        // Polars has one NaN, above all numbers, and one zero.
        let bits = |own: f64| {
            if own.is_nan() {
                f64::NAN.abs()
            } else {
                own + 0.0
            }
            .to_bits()
        };
        let ordinal = |bits: u64| if bits & SIGN == 0 { bits | SIGN } else { !bits };
        return Ok(floats
            .iter()
            .map(|own| own.map(bits).map(ordinal))
            .collect());
    }
    if (values.dtype().is_integer() || values.dtype().is_bool())
        && let Ok(whole) = values.strict_cast(&DataType::Int64)
    {
        return Ok((whole.i64()?.iter().map(|own| Some(own? as u64 ^ SIGN))).collect());
    }
    let order = values.arg_sort(SortOptions::default());
    let sorted = values.take(&order)?;
    let rises = sorted.not_equal_missing(&sorted.shift(1))?;
    let (mut ordinals, mut ordinal) = (vec![None; values.len()], 0);
    let places = order.into_no_null_iter().zip(rises.iter());
    for (row, rises) in places.skip(values.null_count()) {
        ordinal += u64::from(rises == Some(true));
        ordinals[row as usize] = Some(ordinal);
    }
    Ok(ordinals)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_polars_for_any_types_directions_and_nulls() {
        fn among<T: Copy, const N: usize>(step: usize, choices: [T; N]) -> Vec<Option<T>> {
            let choice = |row: usize| choices.get(row * row / step % (N + 1)).copied();
            (0..3_000).map(choice).collect()
        }
        let long = [
            "twelve bytes",
            "twelve bytes and more",
            "twelve bytes and less",
        ];
        let rows = df!(
            "text" => among(3, ["", "a", "a\0", "é", long[0], long[1], long[2]]),
            "float" => among(5, [f64::NAN, -f64::NAN, 0.0, -0.0, -1.5, 2.0, f64::NEG_INFINITY]),
            "whole" => among(7, [i64::MIN, -1, 0, i64::MAX]),
            "large" => among(11, [0, 7, u64::MAX]),
            "flag" => among(13, [true, false]),
        );
        let rows = rows.unwrap().with_row_index("row".into(), None).unwrap();
        let mut by = ["text", "float", "whole", "large", "flag"];
        for round in 0..40 {
            by.rotate_left(1);
            let flags = |step: usize| [0, 1, 2, 3, 4].map(|place| (round * step) >> place & 1 == 1);
            let (descending, nulls_last, mut order) = (flags(3), flags(7), Order::new(3_000));
            for (place, name) in by.into_iter().enumerate() {
                let column = rows.column(name).unwrap();
                (order.then_by(column, descending[place], nulls_last[place])).unwrap();
            }
            let options = SortMultipleOptions::default()
                .with_order_descending_multi(descending)
                .with_nulls_last_multi(nulls_last)
                .with_maintain_order(true);
            let distinct =
                rows.drop("row")
                    .unwrap()
                    .unique_stable(None, UniqueKeepStrategy::Any, None);
            assert_eq!(order.runs().len(), distinct.unwrap().height());
            let expected = rows.sort(by, options).unwrap();
            let expected = expected.column("row").unwrap().idx().unwrap();
            assert!(
                expected.into_no_null_iter().eq(order.into_rows()),
                "{round}"
            );
        }
    }
}
