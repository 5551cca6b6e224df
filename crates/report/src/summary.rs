//! A figure's rows added up, as a page shows them before any filter. `web/summary.js` does the same
//! under a filter, and the browser tests hold the two together.

use std::collections::HashMap;

use marketkit_core::calendar;
use serde::Serialize;
use serde_json::Value;

pub(crate) type Row = Vec<Value>;

/// How rows are added up. Each number is the place of a column.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Summing {
    /// Unset, rows stay as they are.
    pub groups: Option<Vec<usize>>,
    pub sums: Vec<usize>,
    /// Each ratio's column, its numerator and its denominator.
    pub ratios: Vec<[usize; 3]>,
    /// The column of dates or numbers to sort by.
    pub order: Option<usize>,
    /// The days that each date in `order` stands for.
    pub every: Option<i32>,
    /// For a figure that adds up its last days.
    pub period: Option<i32>,
}

fn day(cell: &Value) -> Option<i32> {
    calendar::parse_day(cell.as_str()?.get(..10)?).map(calendar::day_number)
}

impl Summing {
    pub fn summarise(&self, rows: &[Row]) -> Vec<Row> {
        let mut rows = match self.every.zip(self.order) {
            Some((every, x)) => self.in_blocks(rows, every, x),
            None => rows.to_vec(),
        };
        let Some(groups) = &self.groups else {
            return rows.into_iter().map(|row| self.total(&[row])).collect();
        };
        if let Some(x) = self.order {
            rows.sort_by(|a, b| match (a[x].as_f64(), b[x].as_f64()) {
                (None, None) => a[x].as_str().cmp(&b[x].as_str()),
                (a, b) => a.unwrap_or(f64::MIN).total_cmp(&b.unwrap_or(f64::MIN)),
            });
        }
        let (mut places, mut members) = (HashMap::new(), Vec::<Vec<Row>>::new());
        for row in rows {
            let key: Vec<Value> = groups.iter().map(|&column| row[column].clone()).collect();
            let place = *places.entry(key).or_insert(members.len());
            members.resize_with(members.len().max(place + 1), Vec::new);
            members[place].push(row);
        }
        members.iter().map(|rows| self.total(rows)).collect()
    }

    /// One row for `rows`, of which there is at least one.
    fn total(&self, rows: &[Row]) -> Row {
        let mut total = rows[0].clone();
        if rows.len() > 1 {
            for (column, cell) in total.iter_mut().enumerate() {
                if self.sums.contains(&column) {
                    *cell = rows
                        .iter()
                        .filter_map(|row| row[column].as_f64())
                        .reduce(|a, b| a + b)
                        .into();
                } else if !self.groups.iter().flatten().any(|&own| own == column) {
                    *cell = Value::Null;
                }
            }
        }
        for &[ratio, of, per] in &self.ratios {
            // A platform that reports no revenue must not lower the others' return.
            let both = rows
                .iter()
                .filter_map(|row| row[of].as_f64().zip(row[per].as_f64()));
            let (of, per) = both.fold((0.0, 0.0), |sums, row| (sums.0 + row.0, sums.1 + row.1));
            total[ratio] = (per != 0.0).then(|| of / per).into();
        }
        total
    }

    /// With each date set to the first of its block.
    fn in_blocks(&self, rows: &[Row], every: i32, x: usize) -> Vec<Row> {
        let Some(Days { first, last, .. }) = Days::of(rows, x) else {
            return Vec::new();
        };
        let mut kept = Vec::new();
        for row in rows {
            let Some(day) = day(&row[x]) else { continue };
            let start = last - ((last - day) / every + 1) * every + 1;
            if start >= first || last - first < every {
                kept.push(row.clone());
                kept.last_mut()
                    .into_iter()
                    .for_each(|row| row[x] = calendar::format_day(start.max(first)).into());
            }
        }
        kept
    }

    /// A figure's row, the one before it if the data has that, and the days that it covers.
    pub fn latest(&self, rows: &[Row]) -> (Option<Row>, Option<Row>, Option<i32>) {
        let Some((period, x)) = self.period.zip(self.order) else {
            let mut rows = self.summarise(rows);
            return (rows.pop(), rows.pop(), None);
        };
        let Some(Days { first, last, gap }) = Days::of(rows, x) else {
            return (None, None, None);
        };
        let between = |start: i32| {
            let is_in =
                |row: &&Row| day(&row[x]).is_some_and(|day| (start..start + period).contains(&day));
            let rows: Vec<Row> = rows.iter().filter(is_in).cloned().collect();
            (!rows.is_empty()).then(|| self.total(&rows))
        };
        let start = last + 1 - period;
        let has_before = first < start - period + gap && period % gap == 0;
        (
            between(start),
            between(start - period).filter(|_| has_before),
            Some(period.min(last - first + gap)),
        )
    }
}

/// The dates of a column, as numbers of days.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Days {
    pub first: i32,
    pub last: i32,
    /// The least distance between two, such as 7 for weeks.
    pub gap: i32,
}

impl Days {
    pub fn of(rows: &[Row], column: usize) -> Option<Self> {
        let mut days: Vec<i32> = rows.iter().filter_map(|row| day(&row[column])).collect();
        days.sort_unstable();
        days.dedup();
        let gap = days
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .min()
            .unwrap_or(1);
        Some(Self {
            first: *days.first()?,
            last: *days.last()?,
            gap,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Day, revenue, spend, and a place for their ratio.
    fn rows() -> Vec<Row> {
        let row = |day: u32| {
            json!([
                format!("2025-01-0{day}"),
                (day != 7).then_some(10 * day),
                day * day,
                null
            ])
        };
        serde_json::from_value((1..=7).map(row).collect()).unwrap()
    }

    fn summing() -> Summing {
        Summing {
            groups: Some(vec![0]),
            sums: vec![1, 2],
            ratios: vec![[3, 1, 2]],
            order: Some(0),
            ..Summing::default()
        }
    }

    #[test]
    fn blocks_end_on_the_last_day_and_a_ratio_is_of_the_rows_that_have_both() {
        let blocks = Summing {
            every: Some(3),
            ..summing()
        }
        .summarise(&rows());
        assert_eq!(
            json!(blocks),
            json!([
                ["2025-01-02", 90.0, 29.0, 90.0 / 29.0],
                ["2025-01-05", 110.0, 110.0, 110.0 / 61.0]
            ])
        );
    }

    #[test]
    fn a_period_is_compared_only_with_a_whole_one() {
        let revenue = |period| {
            let (now, before, _) = Summing {
                period: Some(period),
                ..summing()
            }
            .latest(&rows());
            [now, before].map(|row| row?[1].as_f64())
        };
        assert_eq!(revenue(3), [Some(110.0), Some(90.0)]);
        assert_eq!(revenue(4), [Some(150.0), None]);
    }
}
