//! What a plan should bring, with intervals as wide as the same forecast's past errors call for.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::figure;
use marketkit_numeric::statistics::{gamma_factor, mean};

use super::Planned;
use super::outlook::Outlook;
use crate::daily::{Daily, Day, Metric, Name};

const METRICS: [Metric; 2] = [Metric::Conversions, Metric::Revenue];
const COVERAGE: f64 = 0.9;
const Z: f64 = 1.644_853_626_951_472;
/// A back-test forecasts at least a week from at least three, and starts anew each week.
const MIN_HISTORY: i32 = 21;
const WEEK: i32 = 7;
const MAX_ORIGINS: i32 = 12;

/// What a plan is expected to bring, with 90% intervals, from [`forecast`].
#[derive(Clone, Debug)]
pub struct Forecast {
    /// The plan's `platform`, `account`, `campaign`, `period_start`, `period_end` and
    /// `planned_spend`, and for each `metric` a `mean`, `lower` and `upper`.
    pub campaigns: DataFrame,
    /// `metric`, `mean`, `lower` and `upper` of all campaigns.
    pub totals: DataFrame,
    /// For each `metric` and `level` (campaign or total): the `cases` tried, their `days`, the
    /// `error` of the mean, the `model_coverage` of the intervals before they were widened by a
    /// `drift`, and their `coverage` after.
    pub back_test: DataFrame,
    findings: Findings,
}

#[derive(Clone, Copy, Default)]
struct Prediction {
    mean: f64,
    variance: f64,
}

impl Prediction {
    /// With a level that may have moved by this share.
    fn drifting(self, drift: f64) -> Self {
        Self {
            variance: self.variance + (drift * self.mean).powi(2),
            ..self
        }
    }

    fn sum(predictions: impl Iterator<Item = Self>) -> Self {
        predictions.fold(Self::default(), |sum, own| Self {
            mean: sum.mean + own.mean,
            variance: sum.variance + own.variance,
        })
    }

    /// The mean, and the ends of its 90% interval. A lower end below half a conversion is none.
    fn estimate(self) -> [f64; 3] {
        let end = |z: f64| {
            self.mean * gamma_factor(self.variance / (self.mean * self.mean).max(1e-12), z)
        };
        [
            self.mean,
            Some(end(-Z)).filter(|&lower| lower >= 0.5).unwrap_or(0.0),
            end(Z),
        ]
    }
}

/// What one forecast is of.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Campaign,
    Total,
}

impl Level {
    fn label(self) -> &'static str {
        ["campaign", "total"][self as usize]
    }
}

/// Past forecasts, each with what then happened.
struct Trial {
    metric: Metric,
    level: Level,
    cases: Vec<(Prediction, f64)>,
    drift: f64,
}

impl Trial {
    fn new(metric: Metric, level: Level, cases: Vec<(Prediction, f64)>) -> Self {
        let trial = Self {
            metric,
            level,
            cases,
            drift: 0.0,
        };
        let drift = (0..200)
            .map(|step| f64::from(step) / 100.0)
            .find(|&drift| trial.coverage(drift) >= COVERAGE);
        Self {
            drift: drift.unwrap_or(1.0),
            ..trial
        }
    }

    fn coverage(&self, drift: f64) -> f64 {
        let covers = |&(prediction, seen): &(Prediction, f64)| {
            let [_, lower, upper] = prediction.drifting(drift).estimate();
            f64::from((lower..=upper).contains(&seen))
        };
        mean(self.cases.iter().map(covers))
    }

    fn error(&self) -> Option<f64> {
        let seen: f64 = self.cases.iter().map(|(_, seen)| seen).sum();
        (seen > 0.0).then(|| {
            self.cases
                .iter()
                .map(|(prediction, seen)| (prediction.mean - seen).abs())
                .sum::<f64>()
                / seen
        })
    }
}

/// For each past origin, each campaign's forecast of the next `days` at the spend that it really
/// had.
fn back_test(daily: &Daily, origins: &[Vec<Outlook>], days: i32, metric: Metric) -> [Trial; 2] {
    let of_origin = |(outlooks, origin): (&Vec<Outlook>, i32)| {
        let case = |outlook: &Outlook| {
            let later = outlook.campaign.between(origin + 1, origin + days);
            let spend: f64 = later.iter().map(Day::spend).sum();
            let seen = later
                .iter()
                .map(|day| day.get(metric))
                .sum::<Option<f64>>()?;
            let (mean, variance) = outlook
                .expect(metric, spend, later.len() as f64)
                .filter(|_| spend > 0.0)?;
            Some((Prediction { mean, variance }, seen))
        };
        outlooks.iter().filter_map(case).collect::<Vec<_>>()
    };
    let starts = (0..).map(|weeks| daily.last_day().unwrap_or(0) - days - WEEK * weeks);
    let cases: Vec<Vec<(Prediction, f64)>> = origins
        .iter()
        .zip(starts)
        .map(of_origin)
        .filter(|cases| !cases.is_empty())
        .collect();
    let each = Trial::new(metric, Level::Campaign, cases.concat());
    let total = |cases: &Vec<(Prediction, f64)>| {
        (
            Prediction::sum(
                cases
                    .iter()
                    .map(|(prediction, _)| prediction.drifting(each.drift)),
            ),
            cases.iter().map(|(_, seen)| seen).sum(),
        )
    };
    let all = Trial::new(metric, Level::Total, cases.iter().map(total).collect());
    [each, all]
}

/// Forecasts `plan`, a table like that of [`crate::Reallocation::plan`], from a table like
/// `ad_performance`. With under 28 days there is no back-test, and so no forecast.
pub fn forecast(performance: impl IntoFrame, plan: impl IntoFrame) -> Result<Forecast> {
    make(
        &Daily::read(performance.into_plan(), Tz::UTC)?,
        &Planned::read(plan.into_plan(), Tz::UTC)?,
    )
}

fn make(daily: &Daily, plan: &[Planned]) -> Result<Forecast> {
    let last = daily.last_day().unwrap_or(0);
    let first = daily
        .campaigns
        .iter()
        .filter_map(|campaign| campaign.days.first())
        .map(|day| day.number)
        .min()
        .unwrap_or(last);
    let length = plan.iter().map(Planned::length).fold(0.0, f64::max);
    let spare = last - first + 1 - MIN_HISTORY;
    let days = (length as i32).min(spare);
    let starts = (0..MAX_ORIGINS)
        .map(|weeks| last - days - WEEK * weeks)
        .filter(|origin| !plan.is_empty() && spare >= WEEK && origin - first + 1 >= MIN_HISTORY);
    let origins: Vec<Vec<Outlook>> = starts.map(|origin| Outlook::all(daily, origin)).collect();
    let outlooks: BTreeMap<&Name, Outlook> = Outlook::all(daily, last)
        .into_iter()
        .map(|outlook| (&outlook.campaign.name, outlook))
        .collect();

    let (mut rows, mut totals, mut trials) = (Vec::new(), Vec::new(), Vec::new());
    for metric in METRICS {
        let [each, all] = back_test(daily, &origins, days, metric);
        // A level that wanders gets further in a longer time than was tried.
        let reach = (length / f64::from(days.max(1))).sqrt();
        let prediction = |planned: &Planned| {
            let (mean, variance) = outlooks.get(&planned.name)?.expect(
                metric,
                planned.spend.to_f64(),
                planned.length(),
            )?;
            Some(Prediction { mean, variance }.drifting(each.drift * reach))
        };
        let predictions: Vec<(&Planned, Prediction)> = plan
            .iter()
            .filter_map(|planned| Some((planned, prediction(planned)?)))
            .collect();
        if !each.cases.is_empty() && !predictions.is_empty() {
            totals.push((
                metric,
                Prediction::sum(predictions.iter().map(|(_, prediction)| *prediction))
                    .drifting(all.drift * reach)
                    .estimate(),
                predictions.len(),
            ));
            rows.extend(
                predictions
                    .into_iter()
                    .map(|(planned, prediction)| (planned, metric, prediction.estimate())),
            );
            trials.extend([each, all]);
        }
    }

    let estimates = |estimates: Vec<(Metric, [f64; 3])>| {
        let mut columns = vec![frame::text_column(
            "metric",
            estimates.iter().map(|(metric, _)| metric.name()),
        )];
        for (end, name) in ["mean", "lower", "upper"].into_iter().enumerate() {
            columns.push(frame::float_column(
                name,
                estimates.iter().map(|(_, own)| own[end]),
            ));
        }
        columns
    };
    let mut campaigns = Planned::columns(rows.iter().map(|row| row.0));
    campaigns.extend(estimates(rows.iter().map(|row| (row.1, row.2)).collect()));
    let back_test = vec![
        frame::text_column("metric", trials.iter().map(|trial| trial.metric.name())),
        frame::text_column("level", trials.iter().map(|trial| trial.level.label())),
        frame::integer_column("cases", trials.iter().map(|trial| trial.cases.len() as i64)),
        frame::integer_column("days", trials.iter().map(|_| i64::from(days))),
        frame::float_column("error", trials.iter().map(Trial::error)),
        frame::float_column(
            "model_coverage",
            trials.iter().map(|trial| trial.coverage(0.0)),
        ),
        frame::float_column("drift", trials.iter().map(|trial| trial.drift)),
        frame::float_column(
            "coverage",
            trials.iter().map(|trial| trial.coverage(trial.drift)),
        ),
    ];
    Ok(Forecast {
        campaigns: DataFrame::new_infer_height(campaigns)?,
        totals: DataFrame::new_infer_height(estimates(
            totals.iter().map(|total| (total.0, total.1)).collect(),
        ))?,
        back_test: DataFrame::new_infer_height(back_test)?,
        findings: describe(plan.len(), &totals, &trials, days)?,
    })
}

fn describe(
    planned: usize,
    totals: &[(Metric, [f64; 3], usize)],
    trials: &[Trial],
    days: i32,
) -> Result<Findings> {
    let mut findings = Findings::default();
    if totals.is_empty() {
        findings.headlines.extend((planned > 0).then(|| {
            format!(
                "The forecast is skipped: testing it on the past needs {} days of data.",
                MIN_HISTORY + WEEK
            )
        }));
        return Ok(findings);
    }
    let phrase = |(metric, estimate, campaigns): &(Metric, [f64; 3], usize)| {
        let [mean, lower, upper] = estimate.map(figure);
        let among = if *campaigns < planned {
            format!(" from {campaigns} of its {planned} campaigns")
        } else {
            String::new()
        };
        format!("{} of {mean} ({lower} to {upper}){among}", metric.name())
    };
    findings.headlines.push(format!(
        "With 90% intervals, the proposal should bring {}.",
        words::list(totals.iter().map(phrase))
    ));
    let what = |trial: &Trial| {
        let level = if trial.level == Level::Total {
            "all campaigns"
        } else {
            "a campaign"
        };
        format!("{} of {level}", words::title(trial.metric.name()))
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("forecast", trials.iter().map(what)),
        frame::integer_column(
            "times_tried",
            trials.iter().map(|trial| trial.cases.len() as i64),
        ),
        frame::float_column("error", trials.iter().map(Trial::error)),
        frame::float_column("within", trials.iter().map(|trial| trial.coverage(0.0))),
        frame::float_column(
            "widened",
            trials.iter().map(|trial| trial.coverage(trial.drift)),
        ),
    ])?;
    let caption = format!(
        "The same forecast, made from earlier days for the {days} that followed. Where under 90% fell within its intervals, they are widened until 90% do."
    );
    let table = Chart::new(Kind::Table, "How the forecast did on the past", caption)
        .column("error", "Usual error", Format::Percent)
        .column("within", "Within the interval", Format::Percent)
        .column("widened", "After widening", Format::Percent);
    findings.exhibits.push(table.about_method().draw(rows)?);
    Ok(findings)
}

/// Forecasts the conversions and the revenue of a plan, with 90% intervals that are tested on the
/// past.
///
/// Writes `platform`, `account`, `campaign`, `period_start`, `period_end`, `planned_spend`,
/// `metric`, `mean`, `lower` and `upper`. It needs 28 days of data.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanForecast {}

impl StageConfig for PlanForecast {
    const NAME: &'static str = "plan_forecast";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"ad_performance\"\nplan = \"budget_proposal\"\ntotals = \"forecast_totals\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "A table like `ad_performance`."),
        TableParameter::input(
            "plan",
            "The table that the stage `reallocation` writes, or one of your own with its first six columns.",
        ),
        TableParameter::output(
            "totals",
            "A table to write the sum over all campaigns to: `metric`, `mean`, `lower` and `upper`.",
        ),
        TableParameter::output(
            "back_test",
            "A table to write the back-test to: `metric`, `level`, `cases`, `days`, `error`, `model_coverage`, `drift` and `coverage`.",
        ),
    ];
}

impl Stage for PlanForecast {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", Daily::fields()),
            Input::of("plan", Planned::fields()),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let made = make(
            &Daily::read(inputs.get("input")?, context.timezone)?,
            &Planned::read(inputs.get("plan")?, context.timezone)?,
        )?;
        Ok(Outcome::new(made.campaigns.lazy(), made.findings)
            .with_side("totals", made.totals.lazy())
            .with_side("back_test", made.back_test.lazy()))
    }
}
