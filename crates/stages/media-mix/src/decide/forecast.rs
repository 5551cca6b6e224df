//! The KPI to come, if spend goes on as it has lately.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use crate::data::{date_column, days, floats};
use crate::interval::Interval;
use crate::posterior::Posterior;
use crate::shown::{ranged, withheld};
use crate::stored::{self, CALENDAR, CHECKS, DRAWS, VERDICT};

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::new("draw", FieldType::Number),
        Field::new("date", FieldType::Timestamp),
        Field::new("baseline", FieldType::Number),
    ]
}

impl Posterior {
    /// For each draw, the KPI of all geos on each date to forecast.
    fn futures(&self, future_baseline: LazyFrame) -> Result<Vec<Vec<f64>>> {
        Ok(self.with_media(self.baselines(future_baseline)?))
    }

    /// The same without media.
    pub(super) fn baselines(&self, future_baseline: LazyFrame) -> Result<Vec<Vec<f64>>> {
        let rows = frame::collect(future_baseline)?;
        let ahead = &self.panel.dates[self.panel.periods..];
        require_fields(rows.schema(), &fields())?;
        let mut draws: BTreeMap<i64, Vec<f64>> = BTreeMap::new();
        for ((draw, date), baseline) in floats(&rows, "draw")?
            .into_iter()
            .zip(days(&rows, "date")?)
            .zip(floats(&rows, "baseline")?)
        {
            if let (Some(draw), Some(Ok(date)), Some(baseline)) =
                (draw, date.map(|date| ahead.binary_search(&date)), baseline)
            {
                draws
                    .entry(draw as i64)
                    .or_insert_with(|| vec![0.0; ahead.len()])[date] = baseline;
            }
        }
        Ok(draws.into_values().collect())
    }

    /// Adds what the calendar's spend brings to [`Posterior::baselines`].
    pub(super) fn with_media(&self, mut draws: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
        for (effect, geo) in self
            .effects
            .iter()
            .flat_map(|effect| (0..self.panel.geos.len()).map(move |geo| (effect, geo)))
        {
            for (draw, path) in draws.iter_mut().zip(self.paths(effect, geo)) {
                draw.iter_mut()
                    .zip(&path[self.panel.periods..])
                    .for_each(|(kpi, added)| *kpi += added);
            }
        }
        draws
    }

    fn forecast_table(&self, intervals: &[Interval]) -> Result<DataFrame> {
        let dates = date_column(
            self.panel.dates[self.panel.periods..]
                .iter()
                .copied()
                .take(intervals.len()),
        );
        Ok(DataFrame::new_infer_height(
            [dates]
                .into_iter()
                .chain(Interval::columns("", intervals.iter().copied()))
                .collect(),
        )?)
    }

    /// The KPI of all geos on each `date` after the data, with each channel at its planned spend or
    /// its mean of the last quarter: `mean`, and `lower` and `upper` at 90%, noise included. `future_baseline` is from
    /// [`crate::Fit::future_baseline`]. It is an error if the fit has not converged.
    pub fn forecast(&self, future_baseline: impl IntoFrame) -> Result<DataFrame> {
        self.require_converged()?;
        self.forecast_table(&by_date(&self.futures(future_baseline.into_plan())?))
    }
}

pub(super) fn by_date(draws: &[Vec<f64>]) -> Vec<Interval> {
    (0..draws.first().map_or(0, Vec::len))
        .map(|date| Interval::of(&mut draws.iter().map(|draw| draw[date]).collect::<Vec<_>>()))
        .collect()
}

fn describe(posterior: &Posterior, draws: &[Vec<f64>], intervals: &[Interval]) -> Result<Exhibit> {
    let panel = &posterior.panel;
    let total = Interval::of(
        &mut draws
            .iter()
            .map(|draw| draw.iter().sum())
            .collect::<Vec<_>>(),
    );
    let past = (panel.periods.saturating_sub(4 * intervals.len())..panel.periods)
        .map(|period| (period, "So far", panel.total_kpi(period), None));
    let ahead = intervals
        .iter()
        .zip(panel.periods..)
        .map(|(own, period)| (period, "Forecast", Some(own.mean), Some(*own)));
    let rows = past.chain(ahead);
    let [_, lower, upper] = Interval::columns("", rows.clone().map(|row| row.3));
    let rows = DataFrame::new_infer_height(vec![
        date_column(rows.clone().map(|row| panel.dates[row.0])),
        frame::text_column("part", rows.clone().map(|row| row.1)),
        frame::float_column("kpi", rows.map(|row| row.2)),
        lower,
        upper,
    ])?;
    let caption = format!(
        "{}, the next {} bring {total} in {}.",
        if panel.has_planned_spend() {
            "With the spend that the table has for these dates, and else each channel's mean of the last quarter"
        } else {
            "If each channel goes on at its mean of the last quarter"
        },
        words::counted(intervals.len(), panel.period.noun()),
        panel.kpi_name
    );
    let chart = Chart::new(Kind::Line, "Forecast", caption)
        .plot("date", ["kpi"])
        .series("part");
    ranged(
        chart.column("kpi", words::title(&panel.kpi_name), panel.kpi_format()),
        panel.kpi_format(),
    )
    .draw(rows)
}

/// Forecasts the KPI of all geos, with each channel at its planned spend, or else at its mean of the
/// last quarter.
///
/// Writes `date`, `mean`, and `lower` and `upper` at 90%, noise included.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forecast {}

impl StageConfig for Forecast {
    const NAME: &'static str = "media_forecast";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nfuture_baseline = \"future_baseline\"";
    const TABLES: &'static [TableParameter] = &[
        DRAWS,
        CALENDAR,
        CHECKS,
        TableParameter::input("future_baseline", "Its table of that name."),
        VERDICT,
    ];
}

impl Stage for Forecast {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(stored::inputs([
            Input::of("future_baseline", fields()),
            stored::verdict(),
        ]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let posterior = stored::posterior(inputs)?;
        let draws = if posterior.has_converged() {
            posterior.futures(inputs.get("future_baseline")?)?
        } else {
            Vec::new()
        };
        let intervals = by_date(&draws);
        let findings = if stored::is_trusted(&posterior, inputs)? && !intervals.is_empty() {
            Findings {
                exhibits: vec![describe(&posterior, &draws, &intervals)?],
                ..Findings::default()
            }
        } else {
            withheld()?
        };
        Ok(Outcome::new(
            posterior.forecast_table(&intervals)?.lazy(),
            findings,
        ))
    }
}
