//! How a model did on rows that it had not seen.

use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

use crate::ranking::{Alone, auc, auc_error};

/// The test of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    /// The chance that a yes outranks a no. With folds, it is their mean.
    pub auc: f64,
    /// Its standard error.
    pub auc_error: f64,
    /// A column by which people would rank without a model, and its AUC.
    pub baseline: Option<(String, f64)>,
    /// The mean squared error of the probabilities.
    pub brier: f64,
    /// Whether the test was on a later period, and not by folds.
    pub is_later: bool,
    /// The kind of model that validation chose.
    pub learner: String,
    /// The tested rows in tenths, the highest scores first.
    pub deciles: Vec<Decile>,
    /// The features, the most influential first.
    pub features: Vec<Strength>,
    /// Each column that is no feature, and why.
    pub unused: Vec<(String, String)>,
}

/// A tenth of the tested rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decile {
    /// How many there are.
    pub rows: f64,
    /// How many are a yes. Rows with equal scores share theirs evenly.
    pub actual: f64,
    /// The sum of their probabilities.
    pub predicted: f64,
}

/// What one feature does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strength {
    /// Its column.
    pub name: String,
    /// Its share of all that moves the scores.
    pub influence: f64,
    /// The AUC of ranking by it alone.
    pub auc_alone: f64,
    /// It predicts so well alone that it was probably recorded after the outcome.
    pub is_likely_leak: bool,
}

/// Either nearly perfect, or strong and far ahead of every ordinary feature.
pub(crate) fn is_likely_leak(own: &Alone, all: &[Alone]) -> bool {
    const STRONG: f64 = 0.75;
    let ordinary = all
        .iter()
        .map(|other| other.auc)
        .filter(|&auc| auc < STRONG)
        .fold(0.5, f64::max);
    own.gives_away
        || own.auc >= 0.9
        || (own.auc >= STRONG && own.auc - 0.5 >= 1.5 * (ordinary - 0.5))
}

impl Assessment {
    /// From each trial's probabilities and outcomes.
    pub(crate) fn new(trials: &[Vec<(f64, bool)>]) -> Self {
        let mut all = trials.concat();
        all.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let (mut deciles, mut place) = (vec![Decile::default(); 10], 0);
        for tied in all.chunk_by(|a, b| a.0 == b.0) {
            let share = statistics::mean(tied.iter().map(|own| f64::from(own.1)));
            for (probability, _) in tied {
                let own = &mut deciles[place * 10 / all.len()];
                *own = Decile {
                    rows: own.rows + 1.0,
                    actual: own.actual + share,
                    predicted: own.predicted + probability,
                };
                place += 1;
            }
        }
        let aucs: Vec<f64> = trials
            .iter()
            .filter_map(|trial| auc(trial.iter().copied()))
            .collect();
        let auc = if aucs.is_empty() {
            0.5
        } else {
            statistics::mean(aucs)
        };
        let yes = all.iter().filter(|own| own.1).count() as f64;
        Self {
            auc,
            auc_error: auc_error(auc, yes, all.len() as f64 - yes),
            brier: statistics::mean(
                all.iter()
                    .map(|&(probability, is_yes)| (probability - f64::from(is_yes)).powi(2)),
            ),
            is_later: trials.len() == 1,
            deciles,
            ..Self::default()
        }
    }

    /// Whether it clearly beats chance. Folds share training rows, so their AUC varies more than
    /// its standard error says.
    pub fn is_useful(&self) -> bool {
        self.auc >= 0.55 && self.auc - 3.0 * self.auc_error > 0.5
    }

    pub(crate) fn bounds(&self) -> [f64; 2] {
        [-statistics::Z_95, statistics::Z_95]
            .map(|z| (self.auc + z * self.auc_error).clamp(0.0, 1.0))
    }

    pub(crate) fn total(&self) -> Decile {
        let sum = |part: fn(&Decile) -> f64| self.deciles.iter().map(part).sum();
        Decile {
            rows: sum(|own| own.rows),
            actual: sum(|own| own.actual),
            predicted: sum(|own| own.predicted),
        }
    }

    /// The share of all yeses that is in the first `count` tenths.
    pub(crate) fn captured(&self, count: usize) -> f64 {
        self.deciles[..count]
            .iter()
            .map(|own| own.actual)
            .sum::<f64>()
            / self.total().actual
    }

    pub(crate) fn lift(&self, decile: &Decile) -> f64 {
        decile.actual / decile.rows / (self.total().actual / self.total().rows)
    }

    pub(crate) fn metrics(assessment: Option<&Self>) -> Result<DataFrame> {
        let rows = |own: &Self| {
            let total = own.total();
            let rows = [
                ("auc", own.auc),
                ("auc_lower", own.bounds()[0]),
                ("auc_upper", own.bounds()[1]),
                ("brier", own.brier),
                ("tested_rows", total.rows),
                ("actual_rate", total.actual / total.rows),
                ("predicted_rate", total.predicted / total.rows),
                ("top_decile_lift", own.lift(&own.deciles[0])),
                (
                    "likely_leaks",
                    own.features
                        .iter()
                        .filter(|feature| feature.is_likely_leak)
                        .count() as f64,
                ),
                ("is_useful", own.is_useful().into()),
            ];
            rows.into_iter()
                .chain(own.baseline.as_ref().map(|(_, auc)| ("baseline_auc", *auc)))
        };
        frame::named_values(assessment.into_iter().flat_map(rows))
    }

    pub(crate) fn gains(assessment: Option<&Self>) -> Result<DataFrame> {
        let each = || {
            assessment.into_iter().flat_map(|own| {
                own.deciles
                    .iter()
                    .zip(1..)
                    .map(move |(decile, count)| (own, decile, count))
            })
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("decile", each().map(|(_, _, count)| count as i64)),
            frame::integer_column("rows", each().map(|(_, decile, _)| decile.rows as i64)),
            frame::float_column(
                "predicted_rate",
                each().map(|(_, decile, _)| decile.predicted / decile.rows),
            ),
            frame::float_column(
                "actual_rate",
                each().map(|(_, decile, _)| decile.actual / decile.rows),
            ),
            frame::float_column("lift", each().map(|(own, decile, _)| own.lift(decile))),
            frame::float_column(
                "captured_share",
                each().map(|(own, _, count)| own.captured(count)),
            ),
        ])?)
    }
}
