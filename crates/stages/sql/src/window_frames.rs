//! Which rows each row of a sorted table sees through its window.

use std::ops::Range;

use marketkit_core::order::{Order, ordinals};
use marketkit_core::prelude::*;

use crate::relation::{Attribute, SortKey};

/// One end of a window's frame.
pub(crate) enum Bound {
    /// The partition's first or last row.
    Edge,
    /// The first or last row that ties with the current one.
    Peers,
    /// This many rows on from the current one.
    Rows(isize),
    /// The first or last row whose key is within the current row's `limit`.
    Value { key: Box<SortKey>, limit: Attribute },
}

/// Consecutive rows that are equal in some columns.
struct Runs {
    ranges: Vec<Range<usize>>,
    of_row: Vec<u32>,
}

impl Runs {
    fn new(ranges: Vec<Range<usize>>) -> Self {
        let numbers = |(run, number): (&Range<usize>, u32)| std::iter::repeat_n(number, run.len());
        Self {
            of_row: ranges.iter().zip(0..).flat_map(numbers).collect(),
            ranges,
        }
    }

    fn around(&self, row: usize) -> &Range<usize> {
        &self.ranges[self.of_row[row] as usize]
    }
}

pub(crate) struct Layout {
    partitions: Runs,
    peers: Runs,
}

impl Layout {
    /// That of `rows` once they are sorted by the keys of the partition, of the order, and for
    /// ties. Also gives the row in each place.
    pub fn new(
        rows: &DataFrame,
        [partition, order, ties]: [&[SortKey]; 3],
    ) -> Result<(Self, Vec<u32>)> {
        let mut sorting = Order::new(rows.height());
        let mut then_by = |keys: &[SortKey]| {
            for key in keys {
                sorting.then_by(
                    rows.column(&key.attribute.id)?,
                    key.descending,
                    key.nulls_last,
                )?;
            }
            Ok::<_, Error>(sorting.runs())
        };
        let layout = Self {
            partitions: Runs::new(then_by(partition)?),
            peers: Runs::new(then_by(order)?),
        };
        then_by(ties)?;
        Ok((layout, sorting.into_rows()))
    }

    /// Each row with its partition and the rows that tie with it.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &Range<usize>, &Range<usize>)> {
        (0..self.peers.of_row.len())
            .map(|row| (row, self.partitions.around(row), self.peers.around(row)))
    }

    pub fn peer_group(&self, row: usize) -> usize {
        self.peers.of_row[row] as usize
    }

    pub fn frames(
        &self,
        sorted: &DataFrame,
        start: &Bound,
        end: &Bound,
    ) -> Result<Vec<Range<usize>>> {
        let (starts, ends) = (
            self.edges(sorted, start, false)?,
            self.edges(sorted, end, true)?,
        );
        Ok(starts
            .into_iter()
            .zip(ends)
            .map(|(start, end)| start..end.max(start))
            .collect())
    }

    /// For each row, the first row of its frame or, for the `end`, the first row past it.
    fn edges(&self, sorted: &DataFrame, bound: &Bound, end: bool) -> Result<Vec<usize>> {
        let edge = |rows: &Range<usize>| if end { rows.end } else { rows.start };
        Ok(match bound {
            Bound::Edge => self
                .rows()
                .map(|(_, partition, _)| edge(partition))
                .collect(),
            Bound::Peers => self.rows().map(|(_, _, peers)| edge(peers)).collect(),
            Bound::Rows(by) => self
                .rows()
                .map(|(row, partition, _)| {
                    (row + usize::from(end))
                        .saturating_add_signed(*by)
                        .clamp(partition.start, partition.end)
                })
                .collect(),
            Bound::Value { key, limit } => {
                let mut both = sorted.column(&key.attribute.id)?.clone();
                both.append(sorted.column(&limit.id)?)?;
                // One ascending scale for keys and limits, whatever their type, direction and
                // nulls.
                let place = |ordinal: Option<u64>| match ordinal {
                    Some(ordinal) => i128::from(ordinal) * if key.descending { -1 } else { 1 },
                    None if key.nulls_last => i128::MAX,
                    None => i128::MIN,
                };
                let places: Vec<i128> = ordinals(&both)?.into_iter().map(place).collect();
                let (keys, limits) = places.split_at(sorted.height());
                let search = |(row, partition, _): (usize, &Range<usize>, _)| {
                    partition.start
                        + keys[partition.clone()].partition_point(|&key| {
                            key < limits[row] || (end && key == limits[row])
                        })
                };
                self.rows().map(search).collect()
            }
        })
    }
}

/// Combines the values in each frame, skipping nulls. A segment tree keeps wide frames cheap, and
/// unlike a running total it lets no float from outside a frame blur the result.
pub(crate) fn fold_frames<T: Copy>(
    values: Vec<Option<T>>,
    frames: &[Range<usize>],
    combine: impl Fn(T, T) -> T,
) -> Vec<Option<T>> {
    let merge = |a: Option<T>, b: Option<T>| a.zip(b).map(|(a, b)| combine(a, b)).or(a).or(b);
    let size = values.len();
    let mut tree = [vec![None; size], values].concat();
    for node in (1..size).rev() {
        tree[node] = merge(tree[2 * node], tree[2 * node + 1]);
    }
    let fold = |frame: &Range<usize>| {
        let (mut low, mut high, mut result) = (frame.start + size, frame.end + size, None);
        while low < high {
            if low % 2 == 1 {
                result = merge(result, tree[low]);
            }
            if high % 2 == 1 {
                result = merge(result, tree[high - 1]);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        result
    };
    let alike = frames.chunk_by(PartialEq::eq);
    (alike.flat_map(|own| std::iter::repeat_n(fold(&own[0]), own.len()))).collect()
}

/// The rows that a function counts in picking one: all, or those that have a value.
pub(crate) struct CountedRows(Option<Vec<usize>>);

impl CountedRows {
    pub fn new(values: &Column, ignores_nulls: bool) -> Self {
        let with_value = || {
            let has_value = values.is_not_null();
            (has_value.iter().enumerate())
                .filter_map(|(row, has)| has?.then_some(row))
                .collect()
        };
        Self(ignores_nulls.then(with_value))
    }

    pub fn nth(&self, frame: Range<usize>, index: usize) -> Option<usize> {
        self.pick(frame, |mut places| places.nth(index))
    }

    pub fn nth_back(&self, frame: Range<usize>, index: usize) -> Option<usize> {
        self.pick(frame, |mut places| places.nth_back(index))
    }

    fn pick(
        &self,
        frame: Range<usize>,
        choose: impl Fn(Range<usize>) -> Option<usize>,
    ) -> Option<usize> {
        let Some(rows) = &self.0 else {
            return choose(frame);
        };
        let place = |edge| rows.partition_point(|row| *row < edge);
        choose(place(frame.start)..place(frame.end)).map(|place| rows[place])
    }
}

pub(crate) fn columns_in(value: &Expr) -> impl Iterator<Item = &str> {
    value.into_iter().filter_map(|node| match node {
        Expr::Column(id) => Some(id.as_str()),
        _ => None,
    })
}

/// An aggregate's `value` for each frame, which is null for an empty one. Each distinct frame is
/// grouped anew, so their rows are limited.
pub(crate) fn reduce_frames(
    sorted: &DataFrame,
    value: &Expr,
    frames: &[Range<usize>],
) -> Result<Column> {
    const BATCH_ROWS: usize = 1_000_000;
    const MAX_REPEATS: usize = 200_000_000;
    let mut distinct: Vec<&Range<usize>> = Vec::new();
    let mut number = |frame| {
        distinct.extend((distinct.last() != Some(&frame)).then_some(frame));
        distinct.len() as IdxSize - 1
    };
    let of_row: IdxCa = frames
        .iter()
        .map(|frame| (!frame.is_empty()).then(|| number(frame)))
        .collect();
    if distinct.iter().map(|frame| frame.len()).sum::<usize>() > sorted.height() + MAX_REPEATS {
        return Err(
            Error::failed("the window's frames have over 200 million rows between them")
                .fix("narrow them with ROWS BETWEEN or PARTITION BY, or group the rows first"),
        );
    }
    let rows = sorted.select(columns_in(value).collect::<PlIndexSet<_>>())?;
    let reduce = |frames: &[&Range<usize>]| {
        let members = frames
            .iter()
            .zip(0..)
            .flat_map(|(frame, number)| (*frame).clone().map(move |row| (row as IdxSize, number)));
        let (members, numbers): (Vec<IdxSize>, Vec<IdxSize>) = members.unzip();
        let mut rows = rows.take(&IdxCa::from_vec("".into(), members))?;
        rows.with_column(Column::new("frame".into(), numbers))?;
        let groups = rows
            .lazy()
            .group_by_stable([col("frame")])
            .agg([value.clone().alias("value")]);
        Ok::<_, Error>(groups.collect()?.column("value")?.clone())
    };
    let (mut results, mut size) = (reduce(&[])?, 0);
    let is_full = |frame: &&Range<usize>| {
        size = if size >= BATCH_ROWS { 0 } else { size } + frame.len();
        size >= BATCH_ROWS
    };
    for batch in distinct.split_inclusive(is_full) {
        results.append(&reduce(batch)?)?;
    }
    Ok(results.take(&of_row)?)
}
