//! Forecasts of the last periods of the data from what came before, with and without media.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::Panel;
use crate::fit::refit;
use crate::posterior::{Effect, Posterior};
use crate::stored::{self, CALENDAR, CHECKS, DRAWS};

const DAYS_AHEAD: f64 = 56.0;

impl Posterior {
    /// Refits on the data before each of its last periods, and forecasts that period from its true
    /// spend and controls. Gives each one's `start` and `end`, the absolute `error` as a share of
    /// the KPI, and the `error_without_media` of the baseline alone. A period with too little data
    /// before it is left out.
    pub fn back_test(&self) -> Result<DataFrame> {
        if let Some(table) = self.back_test.get() {
            return Ok(table.clone());
        }
        let cancellation = Cancellation::current();
        let panel = &self.panel;
        let length = panel
            .period
            .count(DAYS_AHEAD)
            .min(panel.periods / 10)
            .max(1);
        let folds = if self.effects.is_empty() {
            0
        } else if self.is_large() {
            2
        } else {
            4
        };
        let error = |start: usize, effects: &[Effect]| -> Result<Option<f64>> {
            let before = Panel {
                periods: start,
                ..panel.clone()
            };
            let Some((fitted, baseline)) = refit(before, effects, start as u64, &cancellation)?
            else {
                return Ok(None);
            };
            let (mut missed, mut all) = (0.0, 0.0);
            for (geo, (kpi, baseline)) in panel.kpi.iter().zip(baseline).enumerate() {
                let media = fitted.expected(geo);
                for (period, kpi) in
                    (start..start + length).filter_map(|period| Some((period, kpi[period]?)))
                {
                    missed += (kpi - baseline[period] - media[period]).abs();
                    all += kpi.abs();
                }
            }
            Ok((all > 0.0).then_some(missed / all))
        };
        let fold = |start: usize| {
            let Some(with_media) = error(start, &self.effects)? else {
                return Ok(None);
            };
            Ok(error(start, &[])?.map(|without| {
                (
                    panel.dates[start],
                    panel.dates[start + length - 1],
                    with_media,
                    without,
                )
            }))
        };
        let starts: Vec<usize> = (1..=folds)
            .rev()
            .filter_map(|fold| panel.periods.checked_sub(fold * length))
            .filter(|&start| start > 0)
            .collect();
        let rows: Vec<_> = starts
            .into_par_iter()
            .filter_map(|start| fold(start).transpose())
            .collect::<Result<_>>()?;
        let table = DataFrame::new_infer_height(vec![
            Column::new(
                "start".into(),
                rows.iter().map(|row| row.0).collect::<Vec<_>>(),
            ),
            Column::new(
                "end".into(),
                rows.iter().map(|row| row.1).collect::<Vec<_>>(),
            ),
            frame::float_column("error", rows.iter().map(|row| row.2)),
            frame::float_column("error_without_media", rows.iter().map(|row| row.3)),
        ])?;
        Ok(self.back_test.get_or_init(|| table).clone())
    }
}

/// Refits the model before each of the last periods of the data, and forecasts that period with and
/// without media.
///
/// Writes `start`, `end`, the absolute `error` as a share of the KPI, and `error_without_media`.
/// The refits use the default priors and no lift tests.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BackTest {}

impl StageConfig for BackTest {
    const NAME: &'static str = "media_back_test";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"";
    const TABLES: &'static [TableParameter] = &[DRAWS, CALENDAR, CHECKS];
}

impl Stage for BackTest {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(stored::inputs([]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(Outcome::new(
            stored::posterior(inputs)?.back_test()?.lazy(),
            Findings::default(),
        ))
    }
}
