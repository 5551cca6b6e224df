//! Logistic regression with a ridge penalty, by Newton's method.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};
use serde::{Deserialize, Serialize};

use crate::learners::Design;

/// A step that lowers the cost by less is not taken.
const MIN_GAIN: f64 = 1e-7;

/// A number has a weight for its value and one for being missing; a category has one for each
/// level.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Logistic {
    /// The intercept comes first.
    pub weights: Vec<f64>,
    /// Each feature's mean term in the training rows.
    usual: Vec<f64>,
}

pub(crate) fn chance(logit: f64) -> f64 {
    (1.0 + (-logit).exp()).recip()
}

/// Minus the log-likelihood of one outcome.
pub(crate) fn loss(logit: f64, is_yes: bool) -> f64 {
    let against = if is_yes { -logit } else { logit };
    against.max(0.0) + (-against.abs()).exp().ln_1p()
}

/// For each feature of a row, the one weight that it uses, and the factor.
fn terms(design: &Design, row: usize) -> impl Iterator<Item = (usize, f64)> {
    design
        .levels
        .iter()
        .enumerate()
        .scan(1, move |next, (feature, levels)| {
            let (start, value) = (
                std::mem::replace(next, *next + levels.unwrap_or(2)),
                design.column(feature)[row],
            );
            Some(match levels {
                Some(_) => (start + value as usize, 1.0),
                None if value.is_nan() => (start + 1, 1.0),
                None => (start, value),
            })
        })
}

fn logit(weights: &[f64], design: &Design, row: usize) -> f64 {
    weights[0]
        + terms(design, row)
            .map(|(weight, factor)| weights[weight] * factor)
            .sum::<f64>()
}

impl Logistic {
    pub fn fit(design: &Design, outcomes: &[bool], ridge: f64) -> Self {
        let size = 1 + design
            .levels
            .iter()
            .map(|levels| levels.unwrap_or(2))
            .sum::<usize>();
        let penalty = |weight: usize| if weight == 0 { 1e-6 } else { ridge };
        let cost = |weights: &[f64]| {
            let fit: f64 = outcomes
                .iter()
                .enumerate()
                .map(|(row, &is_yes)| loss(logit(weights, design, row), is_yes))
                .sum();
            fit + weights
                .iter()
                .enumerate()
                .map(|(place, weight)| penalty(place) * weight * weight / 2.0)
                .sum::<f64>()
        };
        let mut weights = vec![0.0; size];
        let mut min_cost = cost(&weights);
        let mut own = Vec::new();
        for _ in 0..50 {
            let mut gradient = Col::from_fn(size, |place| penalty(place) * weights[place]);
            let mut curvature = vec![0.0; size * size];
            for (row, &is_yes) in outcomes.iter().enumerate() {
                own.clear();
                own.extend([(0, 1.0)].into_iter().chain(terms(design, row)));
                let chance = chance(
                    own.iter()
                        .map(|&(weight, factor)| weights[weight] * factor)
                        .sum(),
                );
                for (count, &(weight, factor)) in own.iter().enumerate() {
                    gradient[weight] += (chance - f64::from(is_yes)) * factor;
                    let (line, scale) = (
                        &mut curvature[weight * size..],
                        chance * (1.0 - chance) * factor,
                    );
                    own[..=count]
                        .iter()
                        .for_each(|&(other, factor)| line[other] += scale * factor);
                }
            }
            let curvature = Mat::from_fn(size, size, |i, j| {
                curvature[i * size + j] + if i == j { penalty(i) } else { 0.0 }
            });
            let Ok(step) = curvature
                .llt(Side::Lower)
                .map(|factors| factors.solve(&gradient))
            else {
                break;
            };
            // The cost is convex, so no part of the step gains more than this.
            if (0..size).map(|at| gradient[at] * step[at]).sum::<f64>() < MIN_GAIN / 2.0 {
                break;
            }
            let better = (0..10).find_map(|halvings| {
                let next: Vec<f64> = (0..size)
                    .map(|place| weights[place] - step[place] * 0.5_f64.powi(halvings))
                    .collect();
                Some((cost(&next), next)).filter(|(cost, _)| *cost < min_cost - MIN_GAIN)
            });
            let Some(better) = better else { break };
            (min_cost, weights) = better;
        }
        let mut usual = vec![0.0; design.levels.len()];
        for row in 0..design.rows {
            for (sum, (weight, factor)) in usual.iter_mut().zip(terms(design, row)) {
                *sum += weights[weight] * factor / design.rows as f64;
            }
        }
        Self { weights, usual }
    }

    pub fn logits(&self, design: &Design) -> Vec<f64> {
        (0..design.rows)
            .map(|row| logit(&self.weights, design, row))
            .collect()
    }

    /// For each row and feature, how far it moves the logit from the usual.
    pub fn contributions(&self, design: &Design) -> Vec<f64> {
        let of = |row| {
            terms(design, row)
                .zip(&self.usual)
                .map(|((weight, factor), usual)| self.weights[weight] * factor - usual)
        };
        (0..design.rows).flat_map(of).collect()
    }
}
