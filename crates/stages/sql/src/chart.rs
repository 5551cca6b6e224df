//! A query's result as lines over time, for the report.

use std::collections::BTreeMap;

use marketkit_core::plot::{Plot, Series};
use marketkit_core::prelude::*;

const MAX_POINTS: usize = 2_000;

/// A line for each series. Rows with the same day and series add up, and a day without a row is 0.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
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
        let values = money::millionths(rows.column(&self.y)?)?;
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
        let days = &days[days.len().saturating_sub(MAX_POINTS)..];
        let mut series = Vec::from_iter(series);
        series.sort_by_cached_key(|(_, values)| std::cmp::Reverse(values.values().sum::<i128>()));
        let line = |(name, values): &(&str, BTreeMap<i32, i128>)| {
            Series::new(
                name,
                days.iter()
                    .map(|day| (f64::from(*day), Money(values.get(day).copied().unwrap_or(0)).to_f64()))
                    .collect(),
            )
        };
        let plot = Plot::over_days(series.iter().map(line).collect());
        Ok(plot.chart().map(|chart| Exhibit::new(&self.title, format!("{}{}", self.caption, plot.showing()), chart)))
    }
}
