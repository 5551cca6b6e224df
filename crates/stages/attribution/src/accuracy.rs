//! How well the data-driven models tell journeys that convert from those that do not, on journeys
//! that they have not seen.

use marketkit_core::prelude::*;
use marketkit_core::words::{percent, thousands};
use rand_distr::{Binomial, Distribution};

use crate::paths::{self, Outcomes};
use crate::{Markov, Paths, Shapley, markov, random};

const HELD_OUT: f64 = 0.25;
/// Of conversions, and of non-conversions, on each side.
const MIN_JOURNEYS: f64 = 10.0;
/// The baseline: journeys with more touches convert more.
const BASELINE: &str = "number of touches";

struct Score {
    model: &'static str,
    auc: f64,
    margin: f64,
}

struct Validation {
    scores: Vec<Score>,
    /// The conversions and non-conversions tested on.
    tested: [f64; 2],
    is_later: bool,
}

/// Fits `markov` and `shapley` on the earlier journeys and tests them on the later, or without
/// times on a random quarter.
///
/// Gives `model`, `auc` (the chance that it ranks a converting journey above one that is not), the
/// `lower` and `upper` ends of its 90% interval, and the `journeys` tested on. The model "number of
/// touches" is a baseline. Too few journeys give no rows.
pub fn accuracy(paths: &Paths, markov_order: usize) -> Result<DataFrame> {
    Markov::new().order(markov_order).check()?;
    Validation::new(paths, markov_order).table()
}

impl Validation {
    fn new(paths: &Paths, markov_order: usize) -> Self {
        let is_later = paths.taken().any(|path| path.later.journeys().0 > 0);
        let mut random = random(0);
        let mut hold_out = |count: Money| {
            let held = Binomial::new((count.0 / money::UNIT) as u64, HELD_OUT)
                .map_or(0, |counts| counts.sample(&mut random));
            Money(i128::from(held) * money::UNIT)
        };
        let mut training = paths.clone();
        let mut tests = Vec::new();
        for path in training
            .paths
            .iter_mut()
            .filter(|path| !path.channels.is_empty())
        {
            let Outcomes {
                conversions,
                non_conversions,
            } = path.all;
            let test = if is_later {
                path.later
            } else {
                Outcomes {
                    conversions: hold_out(conversions),
                    non_conversions: hold_out(non_conversions),
                }
            };
            let rest = |all: Money, tested: Money| (all - tested).max(Money(0));
            path.all = Outcomes {
                conversions: rest(conversions, test.conversions),
                non_conversions: rest(non_conversions, test.non_conversions),
            };
            tests.extend((test.journeys().0 > 0).then(|| (path.channels.clone(), test.to_f64())));
        }
        let tested =
            [0, 1].map(|outcome| tests.iter().map(|(_, counts)| counts[outcome]).sum::<f64>());
        if tested
            .into_iter()
            .chain(training.outcomes().to_f64())
            .any(|count| count < MIN_JOURNEYS)
        {
            return Self {
                scores: Vec::new(),
                tested,
                is_later,
            };
        }
        let (chain, shapley) = (
            markov::predictor(&training, markov_order),
            Shapley::fit(&training),
        );
        let score = |model, predict: &dyn Fn(&[u32]) -> f64| {
            let auc = area_under_curve(
                tests
                    .iter()
                    .map(|(channels, counts)| (predict(channels), *counts))
                    .collect(),
            );
            Score {
                model,
                auc,
                margin: 1.645 * standard_error(auc, tested),
            }
        };
        let scores = vec![
            score("markov", &chain),
            score("shapley", &|channels| shapley.predict(channels)),
            score(BASELINE, &|channels| channels.len() as f64),
        ];
        Self {
            scores,
            tested,
            is_later,
        }
    }

    fn table(&self) -> Result<DataFrame> {
        let scores = self.scores.iter();
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("model", scores.clone().map(|score| score.model)),
            frame::float_column("auc", scores.clone().map(|score| score.auc)),
            frame::float_column(
                "lower",
                scores
                    .clone()
                    .map(|score| (score.auc - score.margin).max(0.0)),
            ),
            frame::float_column(
                "upper",
                scores
                    .clone()
                    .map(|score| (score.auc + score.margin).min(1.0)),
            ),
            frame::integer_column(
                "journeys",
                scores.map(|_| (self.tested[0] + self.tested[1]).round() as i64),
            ),
        ])?)
    }

    fn describe(&self) -> Result<Findings> {
        let mut findings = Findings::default();
        let Some(best) = self
            .scores
            .iter()
            .filter(|score| score.model != BASELINE)
            .max_by(|a, b| a.auc.total_cmp(&b.auc))
        else {
            findings
                .headlines
                .push("There are too few journeys that did and did not convert to test the data-driven models.".into());
            return Ok(findings);
        };
        let journeys = if self.is_later {
            "later journeys"
        } else {
            "journeys held out at random"
        };
        if best.auc - best.margin <= 0.5 {
            findings.warnings.push(format!("On {journeys}, neither data-driven model tells conversions from the rest better than chance. Their credit mostly follows how often each channel appears."));
        } else {
            findings.headlines.push(format!("On {journeys}, {} predicts best: it ranks a converting journey above another {} of the time, where chance gives 50%.", best.model, percent(best.auc)));
        }
        let caption = format!(
            "The area under the ROC curve on {} {journeys}, with 90% intervals: 0.5 is chance and 1 is perfect. The number of touches is a baseline that knows no channels.",
            thousands((self.tested[0] + self.tested[1]).round())
        );
        let mut chart = Chart::new(
            Kind::Scatter,
            "How well the data-driven models predict",
            caption,
        )
        .plot("model", ["auc"])
        .interval("lower", "upper")
        .column("auc", "Area under the curve", Format::Ratio)
        .column("lower", "From", Format::Ratio)
        .column("upper", "To", Format::Ratio);
        chart.reference = Some(0.5);
        findings
            .exhibits
            .push(chart.about_method().draw(self.table()?)?);
        Ok(findings)
    }
}

/// Each entry is a score with its conversions and non-conversions. A tie counts as half.
fn area_under_curve(mut scored: Vec<(f64, [f64; 2])>) -> f64 {
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut area, mut conversions, mut others) = (0.0, 0.0, 0.0);
    for tied in scored.chunk_by(|a, b| a.0 == b.0) {
        let [yes, no] =
            [0, 1].map(|outcome| tied.iter().map(|(_, counts)| counts[outcome]).sum::<f64>());
        area += yes * (others + no / 2.0);
        conversions += yes;
        others += no;
    }
    area / (conversions * others)
}

/// Hanley and McNeil 1982.
fn standard_error(auc: f64, [conversions, others]: [f64; 2]) -> f64 {
    let (first, second) = (
        auc / (2.0 - auc) - auc * auc,
        2.0 * auc * auc / (1.0 + auc) - auc * auc,
    );
    ((auc * (1.0 - auc) + (conversions - 1.0) * first + (others - 1.0) * second)
        / (conversions * others))
        .max(0.0)
        .sqrt()
}

/// Tests how well `markov` and `shapley` predict journeys that they were not fitted on: the later
/// ones, or else a random quarter.
///
/// Writes `model`, `auc`, the `lower` and `upper` ends of its 90% interval, and the `journeys`
/// tested on.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelAccuracy {
    /// The order of the Markov chain.
    order: usize,
}

impl Default for ModelAccuracy {
    fn default() -> Self {
        Self {
            order: Markov::new().order,
        }
    }
}

impl StageConfig for ModelAccuracy {
    const NAME: &'static str = "model_accuracy";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "paths""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table that the stage `journeys` or `paths` writes.",
    )];
}

impl Stage for ModelAccuracy {
    fn inputs(&self) -> Result<Vec<Input>> {
        Markov::new().order(self.order).check()?;
        Ok(vec![Input::of("input", paths::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let validation = Validation::new(&Paths::stored(inputs.get("input")?)?, self.order);
        Ok(Outcome::new(
            validation.table()?.lazy(),
            validation.describe()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_tie_counts_as_half() {
        // Of 4 × 4 pairs, 3 × 3 are ranked rightly and 3 + 3 are tied.
        assert_eq!(
            super::area_under_curve(vec![(0.9, [3.0, 1.0]), (0.1, [1.0, 3.0])]),
            0.75
        );
    }
}
