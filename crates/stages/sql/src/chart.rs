//! A query's result as lines over time, for the report.

use std::collections::BTreeMap;

use marketkit_core::findings::{Chart, Exhibit, Line};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Field, FieldType, Result, Tz, calendar, frame, typed_fields, words};
use schemars::JsonSchema;
use serde::Deserialize;

const MOST_LINES: usize = 8;
const MOST_POINTS: usize = 2_000;

/// A line for each series. Rows with the same day and series add up, and a day without a row is 0.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LineChart {
    /// Its heading.
    title: String,
    /// A sentence under the heading.
    #[serde(default)]
    caption: String,
    /// The column of days.
    x: String,
    /// The column of numbers.
    y: String,
    /// The column of text that names the series. The eight largest are drawn.
    series: String,
}

impl LineChart {
    pub fn fields(&self) -> Vec<Field> {
        [(&self.x, FieldType::Timestamp), (&self.y, FieldType::Number), (&self.series, FieldType::Text)]
            .map(|(name, kind)| Field::new(name, kind).named_by("chart"))
            .into()
    }

    /// `None` with fewer than two days.
    pub fn draw(&self, rows: &DataFrame, timezone: Tz) -> Result<Option<Exhibit>> {
        let rows = typed_fields(rows.clone().lazy(), &self.fields(), timezone)?.collect()?;
        let values = marketkit_core::money::millionths(rows.column(&self.y)?)?;
        let mut series: BTreeMap<&str, BTreeMap<i32, i128>> = BTreeMap::new();
        for ((name, at), value) in
            rows.column(&self.series)?.str()?.iter().zip(frame::instants(&rows, &self.x)?.iter()).zip(values.iter())
        {
            let Some(day) = at.map(|at| calendar::day_number(calendar::day_of(at, timezone))) else { continue };
            *series.entry(name.unwrap_or("–")).or_default().entry(day).or_default() += value.unwrap_or(0);
        }
        let mut days: Vec<i32> = series.values().flat_map(BTreeMap::keys).copied().collect();
        days.sort_unstable();
        days.dedup();
        let days = &days[days.len().saturating_sub(MOST_POINTS)..];
        let &[first, .., last] = days else { return Ok(None) };

        let mut series = Vec::from_iter(series);
        series.sort_by_cached_key(|(_, values)| std::cmp::Reverse(values.values().sum::<i128>()));
        let caption = if series.len() > MOST_LINES {
            format!("{} Showing the largest {MOST_LINES} of {}.", self.caption, series.len())
        } else {
            self.caption.clone()
        };
        series.truncate(MOST_LINES);
        let number = |values: &BTreeMap<i32, i128>, day: &i32| {
            marketkit_core::money::Money(values.get(day).copied().unwrap_or(0).max(0)).to_f64()
        };
        let top = round_up(
            series.iter().flat_map(|(_, values)| days.iter().map(|day| number(values, day))).fold(0.0, f64::max),
        );
        let line = |(name, values): &(&str, BTreeMap<i32, i128>)| Line {
            name: name.to_string(),
            points: days
                .iter()
                .map(|day| (f64::from(day - first) / f64::from(last - first), number(values, day) / top))
                .collect(),
        };
        let chart = Chart::Lines {
            x_labels: [first, first.midpoint(last), last]
                .map(|day| calendar::day_from_number(day).unwrap_or_default().to_string())
                .into(),
            y_labels: [top, top / 2.0, 0.0].map(words::thousands).into(),
            series: series.iter().map(line).collect(),
        };
        Ok(Some(Exhibit::new(&self.title, caption, chart)))
    }
}

/// The next round number, and at least 1.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.max(1.0).log10().floor());
    (value / unit).ceil().max(1.0) * unit
}
