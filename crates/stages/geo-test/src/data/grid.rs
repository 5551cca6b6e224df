//! Rows of sales, added up for each geo and period.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;

use super::cadence::{self, Period};

/// The work grows with the cube of their number.
const MAX_GEOS: usize = 1_000;

/// What the rows of one geo and period add up to.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub rows: usize,
    /// `None` where there is no row, or none with a KPI.
    pub kpi: Option<f64>,
    pub spend: Option<f64>,
    /// Whether several rows have a KPI, and all the same one.
    pub is_even: bool,
}

pub(super) struct Geo {
    /// Empty for a single series.
    pub name: String,
    /// The values of `group` that any of its rows has.
    pub groups: BTreeSet<String>,
    pub sums: Vec<Sum>,
}

pub(super) struct Grid {
    pub periods: Vec<Period>,
    /// In the order of their [keys](key).
    pub geos: Vec<Geo>,
}

/// A name without its letter case and spacing.
pub(super) fn key(name: &str) -> String {
    name.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}

impl Grid {
    pub fn fields() -> Vec<Field> {
        vec![
            Field::new("date", FieldType::Timestamp),
            Field::new("geo", FieldType::Id).optional(),
            Field::new("kpi", FieldType::Number),
            Field::new("spend", FieldType::Money).optional(),
            Field::new("group", FieldType::Id).optional(),
        ]
    }

    pub fn read(sales: LazyFrame, timezone: Tz, findings: &mut Findings) -> Result<Self> {
        let has_geos = frame::schema_of(&sales)?.contains("geo");
        let sums = frame::collect(
            typed_fields(sales, &Self::fields(), timezone)?
                .group_by([col("date").dt().date(), col("geo"), col("group")])
                .agg([
                    len().alias("rows"),
                    frame::sum_or_null(col("kpi")).alias("kpi"),
                    frame::sum_or_null(col("spend")).alias("spend"),
                    (col("kpi").max() - col("kpi").min()).alias("spread"),
                    col("kpi").count().alias("filled"),
                ])
                .sort(["date", "geo", "group"], Default::default()),
        )?;
        let (days, rows) = (frame::days(&sums, "date")?, frame::floats(&sums, "rows")?);
        let (kpi, spend) = (frame::floats(&sums, "kpi")?, frame::floats(&sums, "spend")?);
        let (spreads, filled) = (
            frame::floats(&sums, "spread")?,
            frame::floats(&sums, "filled")?,
        );
        let (names, groups) = (frame::texts(&sums, "geo")?, frame::texts(&sums, "group")?);
        let name = |row: usize| match names[row].map(str::trim) {
            _ if !has_geos => Some(""),
            name => name.filter(|name| !name.is_empty()),
        };
        let mut known: Vec<i32> = (0..sums.height())
            .filter_map(|row| kpi[row].and(name(row)).and(days[row]))
            .collect();
        known.dedup();
        let periods = cadence::periods(&known)?;

        let (mut geos, mut dropped) = (BTreeMap::<String, Geo>::new(), BTreeMap::new());
        for row in 0..sums.height() {
            let rows = rows[row].unwrap_or(0.0) as usize;
            let place = days[row].and_then(|day| {
                let place = periods.partition_point(|own| own.last < day);
                periods
                    .get(place)
                    .filter(|own| own.first <= day)
                    .map(|_| place)
            });
            let (Some(name), Some(place)) = (name(row), place) else {
                let reason = match (name(row), days[row]) {
                    (None, _) => "no geo",
                    (_, None) => "no date",
                    _ => "no KPI",
                };
                *dropped.entry(reason).or_insert(0) += rows;
                continue;
            };
            if geos.len() == MAX_GEOS && !geos.contains_key(&key(name)) {
                return Err(Error::failed("the data has over 1,000 geos").fix(
                    "map `geo` to a column of larger areas, in each of which spend can be set",
                ));
            }
            let geo = geos.entry(key(name)).or_insert_with(|| Geo {
                name: name.into(),
                groups: BTreeSet::new(),
                sums: vec![Sum::default(); periods.len()],
            });
            geo.groups.extend(groups[row].map(key));
            let add = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
            let sum = &mut geo.sums[place];
            *sum = Sum {
                rows: sum.rows + rows,
                kpi: add(sum.kpi, kpi[row]),
                spend: add(sum.spend, spend[row]),
                is_even: sum.rows == 0 && spreads[row] == Some(0.0) && filled[row] > Some(1.0),
            };
        }
        dropped
            .into_iter()
            .for_each(|(reason, rows)| findings.drop_rows(rows, reason));
        Ok(Self {
            periods,
            geos: geos.into_values().collect(),
        })
    }

    /// The place of a geo that is only the sum of the others in the first `before` periods, such as
    /// a row for the whole country.
    pub fn total(&self, before: usize) -> Option<usize> {
        let value = |geo: &Geo, period: usize| geo.sums[period].kpi.unwrap_or(0.0);
        let sums: Vec<f64> = (0..before)
            .map(|period| self.geos.iter().map(|geo| value(geo, period)).sum())
            .collect();
        let is_total = |geo: &Geo| {
            (sums.iter().enumerate())
                .all(|(period, sum)| (sum - 2.0 * value(geo, period)).abs() <= 1e-3 * sum.abs())
        };
        let is_possible = self.geos.len() > 2 && sums.iter().any(|sum| *sum != 0.0);
        self.geos.iter().position(is_total).filter(|_| is_possible)
    }
}
