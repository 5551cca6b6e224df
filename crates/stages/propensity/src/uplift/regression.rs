//! Weighted least squares for a faint signal. Each part is as large as the evidence for it, so
//! there is nothing to tune, and noise gives a model that is nearly flat.

use forust_ml::objective::ObjectiveType;
use forust_ml::{GradientBooster, Matrix};
use marketkit_core::{Error, Result};
use marketkit_numeric::statistics::mean;
use serde::{Deserialize, Serialize};

use crate::forest;
use crate::learners::Design;

const SWEEPS: usize = 8;
/// The chi-squared that a split needs to show that a sum of the features is not enough, and that
/// which it needs once that is shown.
const SPLIT_EVIDENCE: [f64; 2] = [6.0, 3.0];

/// What is to be predicted, in units of its noise, and weights whose mean is 1.
struct Targets<'a> {
    values: Vec<f64>,
    weights: &'a [f64],
}

impl Targets<'_> {
    fn less(&self, predictions: &[f64]) -> Self {
        let values = self.values.iter().zip(predictions).map(|(a, b)| a - b);
        Self {
            values: values.collect(),
            weights: self.weights,
        }
    }
}

/// The one weight of a feature that a value uses, and its factor. A number has a slope and a weight
/// for being missing, and a category one for each level.
#[inline]
fn term(value: f64, levels: Option<usize>) -> (usize, f64) {
    match levels {
        Some(_) => (value as usize, 1.0),
        None if value.is_nan() => (1, 1.0),
        None => (0, value),
    }
}

/// A sum with a part for each feature.
#[derive(Serialize, Deserialize)]
struct Additive(Vec<Vec<f64>>);

impl Additive {
    /// By backfitting. Each feature's least-squares part is shrunk by its own chi-squared, as in
    /// automatic relevance determination (Tipping 2001).
    fn fit(design: &Design, targets: &Targets) -> Self {
        let features = design.levels.len();
        // The chi-squared that a slope needs. Among many features, more reach it by luck.
        let price = ((features as f64).ln() / 3.0).max(0.7);
        let mut parts = Vec::from_iter(design.levels.iter().map(|own| vec![0.0; own.unwrap_or(2)]));
        let mut rest = targets.values.clone();
        let refit = |feature: usize, rest: &[f64], old: &[f64]| {
            let mut sums = vec![(0.0, 0.0); old.len()];
            // Nearly every row of a number has the first weight, whose sums then stay in registers.
            let (levels, mut first) = (design.levels[feature], (0.0, 0.0));
            for ((&value, rest), weight) in
                design.column(feature).iter().zip(rest).zip(targets.weights)
            {
                let (place, factor) = term(value, levels);
                let add = |sum: &mut (f64, f64)| {
                    sum.0 += weight * factor * (rest + old[place] * factor);
                    sum.1 += weight * factor * factor;
                };
                match levels {
                    None if place == 0 => add(&mut first),
                    _ => add(&mut sums[place]),
                }
            }
            if levels.is_none() {
                sums[0] = first;
            }
            let used = sums.iter().filter(|own| own.1 > 0.0).count();
            let freedom = (used - usize::from(used > 1 && design.levels[feature].is_some())) as f64;
            let squares: f64 = sums.iter().map(|own| own.0 * own.0 / own.1.max(1e-9)).sum();
            let excess = squares - freedom - (price - 1.0) * freedom.sqrt();
            // As a ridge, so that a rare level is shrunk more than a common one.
            let usual = sums.iter().map(|own| own.1).sum::<f64>() / used.max(1) as f64;
            let ridge = usual * (squares - excess) / excess;
            let weight = |own: &(f64, f64)| {
                if excess > 0.0 {
                    own.0 / (own.1 + ridge)
                } else {
                    0.0
                }
            };
            (Vec::from_iter(sums.iter().map(weight)), excess)
        };
        // Of features that say the same, the one that says it best comes first.
        let mut order =
            Vec::from_iter((0..features).map(|own| (own, refit(own, &rest, &parts[own]).1)));
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        for _ in 0..SWEEPS {
            for &(feature, _) in &order {
                let new = refit(feature, &rest, &parts[feature]).0;
                let old = std::mem::replace(&mut parts[feature], new.clone());
                if old != new {
                    for (rest, &value) in rest.iter_mut().zip(design.column(feature)) {
                        let (place, factor) = term(value, design.levels[feature]);
                        *rest -= (new[place] - old[place]) * factor;
                    }
                }
            }
        }
        Self(parts)
    }

    fn predict(&self, design: &Design) -> Vec<f64> {
        let mut sums = vec![0.0; design.rows];
        for (feature, part) in self.0.iter().enumerate() {
            for (sum, &value) in sums.iter_mut().zip(design.column(feature)) {
                let (place, factor) = term(value, design.levels[feature]);
                *sum += part[place] * factor;
            }
        }
        sums
    }
}

/// Shallow boosted trees.
#[derive(Serialize, Deserialize)]
struct Trees {
    booster: GradientBooster,
    /// For a category, each level's mean target.
    means: Vec<Vec<f64>>,
}

impl Trees {
    /// A split must reach the chi-squared `evidence`, and more among many features.
    fn fit(design: &Design, targets: &Targets, evidence: f64, count: usize) -> Result<Self> {
        let of_levels = |(feature, levels): (usize, &Option<usize>)| {
            let mut sums = vec![(0.0, 20.0); levels.unwrap_or(0)];
            let rows = design
                .column(feature)
                .iter()
                .zip(&targets.values)
                .zip(targets.weights);
            for ((&level, target), weight) in rows.filter(|_| levels.is_some()) {
                let sum = &mut sums[level as usize];
                *sum = (sum.0 + weight * target, sum.1 + weight);
            }
            Vec::from_iter(sums.iter().map(|own| own.0 / own.1))
        };
        let means = Vec::from_iter(design.levels.iter().enumerate().map(of_levels));
        let mut booster = GradientBooster::default()
            .set_objective_type(ObjectiveType::SquaredLoss)
            .set_initialize_base_score(false)
            .set_base_score(0.0)
            .set_iterations(count)
            .set_learning_rate(0.2)
            .set_max_depth(3)
            .set_gamma((evidence + 2.0 * (means.len() as f64).ln()) as f32)
            .set_min_leaf_weight((design.rows as f32 / 50.0).clamp(30.0, 1_000.0))
            .set_l2(20.0)
            .set_nbins(24)
            .set_parallel(false);
        let values = design.ordered(&means);
        let rows = Matrix::new(&values, design.rows, means.len());
        booster
            .fit(&rows, &targets.values, targets.weights, None)
            .map_err(|error| Error::failed(format!("the trees cannot be fitted: {error}")))?;
        Ok(Self { booster, means })
    }

    fn has_split(&self) -> bool {
        self.booster.trees.iter().any(|tree| tree.nodes.len() > 1)
    }

    fn predict(&self, design: &Design) -> Vec<f64> {
        forest::predictions(&self.booster, &design.ordered(&self.means), design.rows)
    }
}

/// A sum of the features, or where that leaves a step or an interaction, trees and then such a sum.
#[derive(Serialize, Deserialize)]
pub(super) struct Regression {
    mean: f64,
    noise: f64,
    trees: Option<Trees>,
    additive: Additive,
}

impl Regression {
    /// The mean of `weights` is 1, and `design` has a feature.
    pub fn fit(design: &Design, values: &[f64], weights: &[f64]) -> Result<Self> {
        let (mean, noise) = mean_and_noise(values, weights);
        let targets = Targets {
            values: values.iter().map(|value| (value - mean) / noise).collect(),
            weights,
        };
        let mut additive = Additive::fit(design, &targets);
        let rest = targets.less(&additive.predict(design));
        let mut trees = None;
        if Trees::fit(design, &rest, SPLIT_EVIDENCE[0], 1)?.has_split() {
            let own = trees.insert(Trees::fit(design, &targets, SPLIT_EVIDENCE[1], 20)?);
            additive = Additive::fit(design, &targets.less(&own.predict(design)));
        }
        Ok(Self {
            mean,
            noise,
            trees,
            additive,
        })
    }

    pub fn predict(&self, design: &Design) -> Vec<f64> {
        let mut sums = self.additive.predict(design);
        for (sum, more) in sums
            .iter_mut()
            .zip(self.trees.iter().flat_map(|own| own.predict(design)))
        {
            *sum += more;
        }
        sums.into_iter()
            .map(|sum| self.mean + self.noise * sum)
            .collect()
    }
}

/// The weighted mean, and its standard error times the root of the count.
pub(super) fn mean_and_noise(values: &[f64], weights: &[f64]) -> (f64, f64) {
    let pairs = || values.iter().zip(weights);
    let centre = mean(pairs().map(|(value, weight)| value * weight));
    let variance = mean(pairs().map(|(value, weight)| (weight * (value - centre)).powi(2)));
    (centre, variance.sqrt().max(1e-12))
}
