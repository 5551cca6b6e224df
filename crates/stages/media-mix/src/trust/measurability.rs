//! Planting known effects on the user's own spend, to see how well this data can find them.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use marketkit_core::words::list;
use rayon::prelude::*;

use crate::data::{Panel, days, floats};
use crate::fit::refit;
use crate::interval::{Interval, figure, mean};
use crate::posterior::{Effect, Posterior};
use crate::shown::withheld;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS, VERDICT};

/// Each channel is given each of these times the average ROAS in turn.
const PLANTED: [f64; 6] = [1.0, 0.0, 2.0, 0.5, 1.5, 1.0];
/// The errors, as shares of the average ROAS, below which a channel is found well and roughly.
const RATINGS: [(f64, Rating); 2] = [(0.25, Rating::Well), (0.6, Rating::Roughly)];

#[derive(Clone, Copy, PartialEq)]
enum Rating {
    Well,
    Roughly,
    Poorly,
}

impl Rating {
    fn label(self) -> &'static str {
        ["well", "roughly", "poorly"][self as usize]
    }
}

struct Found {
    channel: String,
    /// The planted ROAS and what the refit made of it.
    trials: Vec<(f64, Interval)>,
    error: f64,
}

struct Trials {
    average_roi: f64,
    channels: Vec<Found>,
}

fn baseline_fields() -> Vec<Field> {
    vec![
        Field::new("date", FieldType::Timestamp),
        Field::new("geo", FieldType::Text),
        Field::new("mean", FieldType::Number),
    ]
}

impl Posterior {
    /// Adds known effects to the fitted baseline and the fit's own residuals, moved in time, and
    /// refits. For each paid `channel`: the `trials`, the root mean squared `error` of its ROAS,
    /// that as an `error_share` of the average ROAS, the `covered_share` of trials whose interval
    /// held the truth, and whether it is `found` well, roughly or poorly. `baseline` is from
    /// [`crate::Fit::baseline`].
    pub fn measurability(&self, baseline: impl IntoFrame) -> Result<DataFrame> {
        self.trials(baseline.into_plan())?.table()
    }

    /// For each geo and period, the sum of the parts.
    fn levels(&self, baseline: LazyFrame) -> Result<Vec<Vec<f64>>> {
        let panel = &self.panel;
        let rows = frame::collect(baseline)?;
        require_fields(rows.schema(), &baseline_fields())?;
        let mut parts = vec![vec![Vec::new(); panel.periods]; panel.geos.len()];
        for ((geo, date), part) in rows
            .column("geo")?
            .str()?
            .iter()
            .zip(days(&rows, "date")?)
            .zip(floats(&rows, "mean")?)
        {
            let geo = geo.and_then(|geo| {
                panel
                    .geos
                    .binary_search_by(|own| own.as_str().cmp(geo))
                    .ok()
            });
            let period =
                date.and_then(|date| panel.dates[..panel.periods].binary_search(&date).ok());
            if let Some((geo, period)) = geo.zip(period) {
                parts[geo][period].extend(part);
            }
        }
        let sum = |mut parts: Vec<f64>| {
            parts.sort_by(f64::total_cmp);
            parts.iter().sum()
        };
        Ok(parts
            .into_iter()
            .map(|periods| periods.into_iter().map(sum).collect())
            .collect())
    }

    fn trials(&self, baseline: LazyFrame) -> Result<Trials> {
        let cancellation = Cancellation::current();
        let panel = &self.panel;
        let levels = self.levels(baseline)?;
        let paid: Vec<&Effect> = self
            .effects
            .iter()
            .filter(|effect| panel.channels[effect.channel].is_paid)
            .collect();
        let spend = |effect: &Effect| panel.channels[effect.channel].spend_in(0..panel.periods);
        let roi = |posterior: &Self, effect: &Effect| {
            Interval::of_effect(&mut posterior.roi_draws(effect, &[1.0]).concat())
        };
        let average_roi = paid
            .iter()
            .map(|effect| roi(self, effect).mean * spend(effect))
            .sum::<f64>()
            / paid.iter().map(|effect| spend(effect)).sum::<f64>();
        let residuals = |geo: usize| {
            panel.kpi[geo]
                .iter()
                .zip(&levels[geo])
                .zip(self.expected(geo))
                .map(|((kpi, level), media)| kpi.map_or(0.0, |kpi| kpi - level - media))
                .collect()
        };
        let residuals: Vec<Vec<f64>> = (0..panel.geos.len())
            .into_par_iter()
            .map(residuals)
            .collect();

        let count = if !average_roi.is_normal() {
            0
        } else if self.is_large() {
            2
        } else {
            PLANTED.len()
        };
        let trial = |trial: usize| {
            let mut truth = Self::new(panel.clone(), Vec::new(), self.doubts.clone());
            let planted = |index: usize| average_roi * PLANTED[(index + trial) % PLANTED.len()];
            for effect in &self.effects {
                let mut own = Effect {
                    draws: vec![effect.draws[trial * effect.draws.len() / count].clone()],
                    ..*effect
                };
                if let Some(index) = paid.iter().position(|paid| paid.channel == effect.channel) {
                    let factor = planted(index) / roi(self, &own).mean.max(f64::MIN_POSITIVE);
                    own.draws[0]
                        .geos
                        .iter_mut()
                        .for_each(|scale| scale.ceiling *= factor);
                }
                truth.effects.push(own);
            }
            let (mut data, shift) = (panel.clone(), (trial + 1) * panel.periods / (count + 1));
            for (geo, kpi) in data.kpi.iter_mut().enumerate() {
                for (period, (kpi, media)) in kpi.iter_mut().zip(truth.expected(geo)).enumerate() {
                    *kpi = kpi.filter(|_| period < panel.periods).map(|_| {
                        levels[geo][period]
                            + media
                            + residuals[geo][(period + shift) % panel.periods]
                    });
                }
            }
            let Some((fitted, _)) = refit(data, &self.effects, trial as u64, &cancellation)? else {
                return Ok(None);
            };
            let found = |(index, effect): (usize, &&Effect)| {
                Some((planted(index), roi(&fitted, fitted.effect(effect.channel)?)))
            };
            Ok(paid
                .iter()
                .enumerate()
                .map(found)
                .collect::<Option<Vec<_>>>())
        };
        let trials: Vec<Vec<(f64, Interval)>> = (0..count)
            .into_par_iter()
            .filter_map(|number| trial(number).transpose())
            .collect::<Result<_>>()?;
        let found = |(index, effect): (usize, &&Effect)| {
            let trials: Vec<(f64, Interval)> = trials.iter().map(|trial| trial[index]).collect();
            Found {
                channel: panel.channels[effect.channel].name.clone(),
                error: mean(
                    trials
                        .iter()
                        .map(|(truth, found)| (found.mean - truth).powi(2)),
                )
                .sqrt(),
                trials,
            }
        };
        Ok(Trials {
            average_roi,
            channels: paid
                .iter()
                .enumerate()
                .filter(|_| !trials.is_empty())
                .map(found)
                .collect(),
        })
    }
}

impl Found {
    fn covered(&self) -> usize {
        self.trials
            .iter()
            .filter(|(truth, found)| (found.lower..=found.upper).contains(truth))
            .count()
    }
}

impl Trials {
    fn rating(&self, found: &Found) -> Rating {
        RATINGS
            .iter()
            .find(|(max_error, _)| found.error < max_error * self.average_roi)
            .map_or(Rating::Poorly, |own| own.1)
    }

    fn table(&self) -> Result<DataFrame> {
        let channels = self.channels.iter();
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", channels.clone().map(|found| &found.channel)),
            frame::integer_column(
                "trials",
                channels.clone().map(|found| found.trials.len() as i64),
            ),
            frame::float_column("error", channels.clone().map(|found| found.error)),
            frame::float_column(
                "error_share",
                channels.clone().map(|found| found.error / self.average_roi),
            ),
            frame::float_column(
                "covered_share",
                channels
                    .clone()
                    .map(|found| found.covered() as f64 / found.trials.len() as f64),
            ),
            frame::text_column("found", channels.map(|found| self.rating(found).label())),
        ])?)
    }

    fn describe(&self, panel: &Panel) -> Result<Findings> {
        let mut findings = Findings::default();
        let poor = self
            .channels
            .iter()
            .filter(|found| self.rating(found) == Rating::Poorly);
        let poor: Vec<String> = poor
            .map(|found| Ok(panel.label(panel.channel(&found.channel)?)))
            .collect::<Result<_>>()?;
        findings.headlines.extend((!poor.is_empty()).then(|| {
            format!(
                "History alone measures {} poorly, as effects that were planted on its spend show. Spend that varies more would help.",
                list(poor)
            )
        }));
        let caption = format!(
            "Known returns, from 0 to twice the average of {}, were planted on your own spend, baseline and noise, and the model was fitted again.",
            figure(self.average_roi)
        );
        let chart = Chart::new(Kind::Table, "What this data can measure", caption)
            .show([
                "channel",
                "found",
                "error",
                "error_share",
                "covered_share",
                "trials",
            ])
            .column("error", "Usual error in ROAS", Format::Number)
            .column("error_share", "As a share of the average", Format::Percent)
            .column("covered_share", "Truth in the interval", Format::Percent)
            .column("trials", "Trials", Format::Integer);
        findings
            .exhibits
            .push(chart.about_method().draw(self.table()?)?);
        Ok(findings)
    }
}

/// Plants known effects on the data's own spend, baseline and noise, refits, and rates how well
/// each channel's are found.
///
/// Writes `channel`, `trials`, the root mean squared `error` of its ROAS, that as an `error_share`
/// of the average ROAS, the `covered_share` of trials whose interval held the truth, and whether it
/// is `found` "well", "roughly" or "poorly".
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measurability {}

impl StageConfig for Measurability {
    const NAME: &'static str = "media_measurability";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nbaseline = \"baseline_parts\"";
    const TABLES: &'static [TableParameter] = &[
        DRAWS,
        CALENDAR,
        CHECKS,
        TableParameter::input("baseline", "Its table of that name."),
        VERDICT,
    ];
}

impl Stage for Measurability {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(stored::inputs([
            Input::of("baseline", baseline_fields()),
            stored::verdict(),
        ]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let posterior = stored::posterior(inputs)?;
        let trials = posterior.trials(inputs.get("baseline")?)?;
        let is_shown = stored::is_trusted(&posterior, inputs)? && !trials.channels.is_empty();
        let findings = if is_shown {
            trials.describe(&posterior.panel)?
        } else {
            withheld()?
        };
        Ok(Outcome::new(trials.table()?.lazy(), findings))
    }
}
