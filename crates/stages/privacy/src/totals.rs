//! Bounded totals with noise. After the noise, nothing here looks at the data again.

use marketkit_core::Cancellation;
use marketkit_core::money::{CENT, UNIT};
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::bounding::{Bounded, Contribution, SEPARATOR};
use crate::quantiles::Histogram;
use crate::release::{Release, Released, quantile_name};

/// One group's figures.
#[derive(Default)]
struct Row {
    group: usize,
    people: i128,
    rows: i128,
    total: i128,
    yes: i128,
    quantiles: Vec<(f64, f64)>,
}

fn largest((least, most): (i128, i128)) -> i128 {
    least.abs().max(most.abs())
}

/// The margin of a noisy sum over a noisy count of `people`, who add at most `most` each.
fn ratio_margin(sum_margin: i128, people_margin: i128, most: i128, people: i128) -> f64 {
    (sum_margin as f64).hypot(most as f64 * people_margin as f64) / people as f64
}

impl Release {
    /// Bounds each person, chooses the groups that may be named, and adds noise.
    pub fn run(&self, records: impl IntoFrame) -> Result<Released> {
        let bounded = self.bound(records.into_plan())?;
        let allowance = self.allowance();
        let counts = allowance.noise(1);
        let threshold = self
            .has_threshold()
            .then(|| allowance.threshold())
            .transpose()?;
        let range = match self.estimates_bound() {
            true => bounded
                .estimate_bound(allowance.pooled_noise())?
                .map(|most| self.range(most)),
            false => self.given_range(),
        };
        let cancellation = Cancellation::current();
        let noisy = |group: usize| {
            cancellation.check()?;
            let (own, exact) = (bounded.of(group), self.add_up(&bounded, group, range));
            // A group that lost all its people to their bounds must be as unknown as one that
            // nobody is in.
            let people = if threshold.is_some() && own.is_empty() {
                0
            } else {
                counts.add(exact.people)?
            };
            if threshold.is_some_and(|threshold| people <= threshold) {
                return Ok(None);
            }
            let histogram = range
                .filter(|_| !self.quantiles.is_empty())
                .map(|range| Histogram::new(sums(own, range), range, counts))
                .transpose()?;
            Ok(Some(Row {
                group,
                people,
                rows: self
                    .max_rows
                    .map_or(Ok(0), |most| allowance.noise(most.into()).add(exact.rows))?,
                total: range.map_or(Ok(0), |range| {
                    allowance.noise(largest(range)).add(exact.total)
                })?,
                yes: self
                    .rate
                    .as_ref()
                    .map_or(Ok(0), |_| counts.add(exact.yes))?,
                quantiles: histogram
                    .iter()
                    .flat_map(|histogram| {
                        self.quantiles
                            .iter()
                            .map(|&share| histogram.quantile(share))
                    })
                    .collect(),
            }))
        };
        let rows: Vec<Row> = (0..bounded.names.len())
            .into_par_iter()
            .filter_map(|group| noisy(group).transpose())
            .collect::<Result<_>>()?;
        Ok(Released {
            totals: self.table(&bounded.names, &rows, range)?,
            noise: counts,
            threshold: threshold.map(|threshold| threshold as i64),
            range: range.map(|(least, most)| (Money(least), Money(most))),
        })
    }

    /// The same table before any noise or threshold, to see what the bounds do. It is **not
    /// private**, and has totals only with given bounds.
    pub fn without_noise(&self, records: impl IntoFrame) -> Result<DataFrame> {
        let bounded = self.bound(records.into_plan())?;
        let range = self.given_range();
        let rows = Vec::from_iter(
            (0..bounded.names.len()).map(|group| self.add_up(&bounded, group, range)),
        );
        self.table(&bounded.names, &rows, range)
    }

    /// The margins to expect, from sizes that someone states. It reads no data, and so costs
    /// nothing.
    ///
    /// For groups of each of `sizes`: `epsilon`, `people`, `people_margin`, `named_above`, and with
    /// bounds `total_margin` and `mean_margin`.
    pub fn plan(&self, sizes: &[u32]) -> Result<DataFrame> {
        self.fields()?;
        let allowance = self.allowance();
        let each = || sizes.iter().map(|&size| i128::from(size.max(1)));
        let margin = allowance.noise(1).margin()?;
        let threshold = self
            .has_threshold()
            .then(|| allowance.threshold())
            .transpose()?;
        let mut columns = vec![
            frame::float_column("epsilon", each().map(|_| self.epsilon)),
            frame::integer_column("people", each().map(|size| size as i64)),
            frame::integer_column("people_margin", each().map(|_| margin as i64)),
            frame::integer_column(
                "named_above",
                each().map(|_| threshold.map(|threshold| threshold as i64)),
            ),
        ];
        if let Some(most) = self.given_range().map(largest) {
            let total = allowance.noise(most).margin()?;
            let rounded_up = |millionths: i128| (Money(millionths).to_f64() * 100.0).ceil() / 100.0;
            columns.push(frame::float_column(
                "total_margin",
                each().map(|_| rounded_up(total)),
            ));
            columns.push(frame::float_column(
                "mean_margin",
                each().map(|size| rounded_up(ratio_margin(total, margin, most, size) as i128)),
            ));
        }
        Ok(DataFrame::new_infer_height(columns)?)
    }

    fn add_up(&self, bounded: &Bounded, group: usize, range: Option<(i128, i128)>) -> Row {
        let own = bounded.of(group);
        Row {
            group,
            people: own.len() as i128,
            rows: own
                .iter()
                .map(|own| i128::from(own.rows.min(self.max_rows.unwrap_or(0))))
                .sum(),
            total: range.map_or(0, |range| sums(own, range).sum()),
            yes: own.iter().filter(|own| own.is_yes).count() as i128,
            quantiles: Vec::new(),
        }
    }

    fn table(
        &self,
        names: &[String],
        rows: &[Row],
        range: Option<(i128, i128)>,
    ) -> Result<DataFrame> {
        let allowance = self.allowance();
        let people_margin = allowance.noise(1).margin()?;
        let part = |row: &Row, place: usize| {
            let name = names[row.group].as_str();
            if self.by.len() == 1 {
                Some(name)
            } else {
                name.split(SEPARATOR).nth(place)
            }
            .filter(|name| !name.is_empty())
        };
        let by = self.by.iter().enumerate().map(|(place, name)| {
            frame::optional_text_column(name, rows.iter().map(|row| part(row, place)))
        });
        let counts = |name: &str, count: fn(&Row) -> i128, margin: i128| {
            [
                frame::integer_column(name, rows.iter().map(|row| count(row) as i64)),
                frame::integer_column(
                    &format!("{name}_margin"),
                    rows.iter().map(|_| margin as i64),
                ),
            ]
        };
        let mut columns: Vec<Column> = by
            .chain(counts("people", |row| row.people, people_margin))
            .collect();
        if let Some(most) = self.max_rows {
            columns.extend(counts(
                "rows",
                |row| row.rows,
                allowance.noise(most.into()).margin()?,
            ));
        }
        if self.value.is_some() {
            let (most, margin) = range.map_or(Ok((0, 0)), |range| {
                allowance
                    .noise(largest(range))
                    .margin()
                    .map(|margin| (largest(range), margin))
            })?;
            let unit = if most >= UNIT { CENT } else { 1 };
            let amounts = |name: &str, figure: &dyn Fn(&Row) -> Option<(i128, i128)>| {
                let each = || rows.iter().map(|row| range.and(figure(row)));
                [
                    money::column(
                        name,
                        each().map(|own| Some(money::divide_rounding(own?.0, unit) * unit)),
                    ),
                    money::column(
                        &format!("{name}_margin"),
                        each().map(|own| Some((own?.1 + unit - 1) / unit * unit)),
                    ),
                ]
            };
            columns.extend(amounts("total", &|row| Some((row.total, margin))));
            columns.extend(amounts("mean", &|row| {
                let (least, highest) = range.filter(|_| row.people > people_margin)?;
                Some((
                    (row.total / row.people).clamp(least.min(0), highest.max(0)),
                    ratio_margin(margin, people_margin, most, row.people) as i128,
                ))
            }));
            for (place, share) in self.quantiles.iter().enumerate() {
                columns.extend(amounts(&quantile_name(*share), &|row| {
                    row.quantiles
                        .get(place)
                        .map(|own| (own.0 as i128, own.1 as i128))
                }));
            }
        }
        if self.rate.is_some() {
            let each = || {
                rows.iter()
                    .map(|row| Some(row).filter(|row| row.people > people_margin))
            };
            columns.push(frame::float_column(
                "rate",
                each().map(|row| Some((row?.yes as f64 / row?.people as f64).clamp(0.0, 1.0))),
            ));
            columns.push(frame::float_column(
                "rate_margin",
                each().map(|row| {
                    Some(ratio_margin(people_margin, people_margin, 1, row?.people).min(1.0))
                }),
            ));
        }
        Ok(DataFrame::new_infer_height(columns)?)
    }
}

fn sums(own: &[Contribution], (least, most): (i128, i128)) -> impl Iterator<Item = i128> {
    own.iter()
        .filter_map(move |own| Some(own.sum?.clamp(least, most)))
}
