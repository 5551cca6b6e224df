//! Forecasts of the last stretches of the data from what came before, with and without media.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Context, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Panel;
use crate::fit::refit;
use crate::posterior::{Effect, Posterior, Stored};

const DAYS_AHEAD: f64 = 56.0;

impl Posterior {
    /// Refits on the data before each of its last stretches, and forecasts that stretch from its true spend and controls. Gives
    /// each one's `start` and `end`, the absolute `error` as a share of the KPI, and the `error_without_media` of the baseline alone.
    /// A stretch with too little data before it is left out.
    pub fn back_test(&self) -> Result<DataFrame> {
        let panel = &self.panel;
        let length = panel.period.count(DAYS_AHEAD).min(panel.periods / 10).max(1);
        let folds = if self.effects.is_empty() {
            0
        } else if self.is_large() {
            2
        } else {
            4
        };
        let error = |start: usize, effects: &[Effect]| {
            let (fitted, baseline) = refit(Panel { periods: start, ..panel.clone() }, effects, start as u64).ok()?;
            let (mut missed, mut all) = (0.0, 0.0);
            for (geo, (kpi, baseline)) in panel.kpi.iter().zip(baseline).enumerate() {
                let media = fitted.expected(geo);
                for (period, kpi) in (start..start + length).filter_map(|period| Some((period, kpi[period]?))) {
                    (missed, all) = (missed + (kpi - baseline[period] - media[period]).abs(), all + kpi.abs());
                }
            }
            (all > 0.0).then_some(missed / all)
        };
        let fold = |start: usize| {
            Some((
                panel.dates[start],
                panel.dates[start + length - 1],
                error(start, &self.effects)?,
                error(start, &[])?,
            ))
        };
        let starts: Vec<usize> = (1..=folds)
            .rev()
            .filter_map(|fold| panel.periods.checked_sub(fold * length))
            .filter(|&start| start > 0)
            .collect();
        let rows: Vec<(NaiveDate, NaiveDate, f64, f64)> = starts.into_par_iter().filter_map(fold).collect();
        Ok(DataFrame::new_infer_height(vec![
            Column::new("start".into(), rows.iter().map(|row| row.0).collect::<Vec<_>>()),
            Column::new("end".into(), rows.iter().map(|row| row.1).collect::<Vec<_>>()),
            frame::float_column("error", rows.iter().map(|row| row.2)),
            frame::float_column("error_without_media", rows.iter().map(|row| row.3)),
        ])?)
    }
}

/// Refits the model before each of the last stretches of the data, and forecasts that stretch with and without media.
///
/// Writes `start`, `end`, the absolute `error` as a share of the KPI, and `error_without_media`. The refits use the default priors and no lift tests.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BackTestStep {
    /// The table that the stage `media_mix` writes.
    input: String,
    /// The table that it read.
    calendar: String,
    /// Its table of checks.
    checks: String,
}

impl StageConfig for BackTestStep {
    const NAME: &'static str = "media_back_test";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"";
}

impl BackTestStep {
    fn stored(&self) -> Stored<'_> {
        Stored { draws: &self.input, calendar: &self.calendar, checks: &self.checks }
    }
}

impl Stage for BackTestStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(self.stored().inputs())
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(frame::columns_of(&Posterior::none().back_test()?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(Outcome::new(self.stored().read(inputs)?.back_test()?.lazy(), Findings::default()))
    }
}
