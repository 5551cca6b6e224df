//! A learner chosen by validation, with its encodings and its calibration.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::encoding::{Encoding, Feature};
use crate::examples::{Example, folds, outcomes_of, rows_of};
use crate::learners::{Design, LEARNERS, Learner, Learnt};
use crate::logistic::{Logistic, chance, loss};

/// More rows than this change a model of this size very little.
pub(crate) const MAX_TRAINING_ROWS: usize = 100_000;
/// From here on, one fold is enough to choose by.
const MANY_ROWS: usize = 15_000;
const REASONS: usize = 3;
/// A smaller move of the logit is no reason.
const MIN_CONTRIBUTION: f64 = 0.05;

/// All that is needed to score new rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PropensityModel {
    encodings: Vec<(String, Encoding)>,
    learnt: Learnt,
    /// Platt's intercept and slope on the logit, from rows that the learner had not seen.
    calibration: [f64; 2],
}

#[derive(Clone)]
pub(crate) struct Score {
    pub probability: f64,
    pub reasons: String,
}

pub(crate) fn encode(features: &[Feature], rows: &[usize]) -> Vec<(String, Encoding)> {
    features
        .iter()
        .map(|feature| (feature.name.clone(), Encoding::fit(feature, rows)))
        .collect()
}

pub(crate) fn design(
    encodings: &[(String, Encoding)],
    features: &[Feature],
    rows: &[usize],
) -> Design {
    Design {
        values: encodings
            .iter()
            .zip(features)
            .flat_map(|((_, encoding), feature)| encoding.apply(feature, rows))
            .collect(),
        rows: rows.len(),
        levels: encodings
            .iter()
            .map(|(_, encoding)| encoding.levels())
            .collect(),
    }
}

/// The calibration of `logits`, and their loss under it. A learner that ranks backwards gets a flat
/// one.
fn calibrate(logits: Vec<f64>, outcomes: &[bool]) -> ([f64; 2], f64) {
    let mut design = Design {
        rows: logits.len(),
        values: logits,
        levels: vec![None],
    };
    let mut weights = Logistic::fit(&design, outcomes, 0.01).weights;
    if weights[1] <= 0.0 {
        design.values.fill(0.0);
        weights = Logistic::fit(&design, outcomes, 0.01).weights;
    }
    let losses = design
        .values
        .iter()
        .zip(outcomes)
        .map(|(logit, &is_yes)| loss(weights[0] + weights[1] * logit, is_yes));
    ([weights[0], weights[1]], losses.sum())
}

impl PropensityModel {
    pub(crate) fn fit(
        features: &[Feature],
        examples: &[Example],
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let examples = &examples[..examples.len().min(MAX_TRAINING_ROWS)];
        let mut trials = folds(examples, 3);
        trials.retain(|(train, _)| {
            train.iter().any(|own| own.is_yes) && train.iter().any(|own| !own.is_yes)
        });
        trials.truncate(if examples.len() < MANY_ROWS { 3 } else { 1 });
        let outcomes: Vec<bool> = trials
            .iter()
            .flat_map(|(_, test)| outcomes_of(test))
            .collect();
        let validated = trials.par_iter().map(|(train, test)| {
            let encodings = encode(features, &rows_of(train));
            let [seen, unseen] =
                [train, test].map(|part| design(&encodings, features, &rows_of(part)));
            let logits = |learner: &Learner| {
                cancellation.check()?;
                Ok(learner.fit(&seen, &outcomes_of(train))?.logits(&unseen))
            };
            LEARNERS.par_iter().map(logits).collect()
        });
        let validated: Vec<Vec<Vec<f64>>> = validated.collect::<Result<_>>()?;
        let calibrated = |learner: usize| {
            calibrate(
                validated
                    .iter()
                    .flat_map(|trial| &trial[learner])
                    .copied()
                    .collect(),
                &outcomes,
            )
        };
        let mut best = LEARNERS[0];
        let (mut calibration, mut min_loss) = calibrated(0);
        for (index, learner) in LEARNERS.into_iter().enumerate().skip(1) {
            let (own, loss) = calibrated(index);
            if loss < min_loss {
                (best, calibration, min_loss) = (learner, own, loss);
            }
        }
        cancellation.check()?;
        let encodings = encode(features, &rows_of(examples));
        let learnt = best.fit(
            &design(&encodings, features, &rows_of(examples)),
            &outcomes_of(examples),
        )?;
        Ok(Self {
            encodings,
            learnt,
            calibration,
        })
    }

    /// "logistic regression" or "boosted trees".
    pub fn learner(&self) -> &'static str {
        self.learnt.name()
    }

    /// The columns that it reads.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.encodings.iter().map(|(name, _)| name.as_str())
    }

    /// `probability` and `reasons` for each of `rows`. Values may be missing, and categories new.
    pub fn score(&self, rows: impl IntoFrame) -> Result<DataFrame> {
        let rows = rows.into_rows()?;
        let scores = self.scores(&self.read(&rows)?, &Vec::from_iter(0..rows.height()));
        Ok(DataFrame::new_infer_height(
            columns(&scores.into_iter().map(Some).collect::<Vec<_>>()).into(),
        )?)
    }

    pub(crate) fn read(&self, rows: &DataFrame) -> Result<Vec<Feature>> {
        let read = |(name, encoding): &(String, Encoding)| {
            encoding.read(rows.column(name).map_err(|_| {
                Error::failed(format!(
                    "the model was fitted with the column {}, which is gone",
                    words::quoted(name)
                ))
                .fix("bring the column back, or fit the model again")
            })?)
        };
        self.encodings.iter().map(read).collect()
    }

    pub(crate) fn scores(&self, features: &[Feature], rows: &[usize]) -> Vec<Score> {
        let [intercept, slope] = self.calibration;
        let of_batch = |rows: &[usize]| -> Vec<Score> {
            let design = design(&self.encodings, features, rows);
            let (logits, contributions) = (
                self.learnt.logits(&design),
                self.learnt.contributions(&design),
            );
            let score = |((&row, logit), contributions): ((&usize, f64), &[f64])| {
                let mut strong: Vec<(&Feature, f64)> = features
                    .iter()
                    .zip(
                        contributions
                            .iter()
                            .map(|contribution| slope * contribution),
                    )
                    .collect();
                strong.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
                let reasons = (strong
                    .iter()
                    .take(REASONS)
                    .filter(|(_, contribution)| contribution.abs() >= MIN_CONTRIBUTION))
                .map(|(feature, contribution)| {
                    format!(
                        "{} ({})",
                        feature.label(row),
                        if *contribution > 0.0 { '+' } else { '-' }
                    )
                });
                Score {
                    probability: chance(intercept + slope * logit),
                    reasons: reasons.collect::<Vec<_>>().join("; "),
                }
            };
            rows.iter()
                .zip(logits)
                .zip(contributions.chunks(features.len()))
                .map(score)
                .collect()
        };
        rows.par_chunks(4_096).flat_map_iter(of_batch).collect()
    }

    /// Each feature's share of all that moves the scores of `rows`.
    pub(crate) fn influence(&self, features: &[Feature], rows: &[usize]) -> Vec<f64> {
        let contributions = self.learnt.contributions(&design(
            &self.encodings,
            features,
            &rows[..rows.len().min(5_000)],
        ));
        let all = contributions
            .iter()
            .map(|contribution| contribution.abs())
            .sum::<f64>()
            .max(1e-12);
        (0..features.len())
            .map(|own| {
                contributions[own..]
                    .iter()
                    .step_by(features.len())
                    .map(|contribution| contribution.abs() / all)
                    .sum()
            })
            .collect()
    }
}

pub(crate) fn columns(scores: &[Option<Score>]) -> [Column; 2] {
    [
        frame::float_column(
            "probability",
            scores.iter().map(|score| Some(score.as_ref()?.probability)),
        ),
        frame::optional_text_column(
            "reasons",
            scores.iter().map(|score| Some(&score.as_ref()?.reasons)),
        ),
    ]
}
