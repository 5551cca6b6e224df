//! The baseline as directions in time. Its coefficients are integrated out, so the sampler never
//! sees them.
//!
//! Level, trend, seasons and shared controls have flat priors. The drift is a sum of cosines,
//! turned so that its modes are at right angles to those and to one another: each mode is then only
//! shrunk, whatever the drift's size.

use std::f64::consts::PI;

use faer::{Mat, Side};
use marketkit_core::{Error, Result};
use marketkit_numeric::statistics::dot;

use super::kernel::padded;
use crate::data::{Panel, Period};

const MAX_COSINES: usize = 48;
/// The mode whose variance the sampler sets directly. The others follow by a power of their size
/// beside it.
const MIDDLE_MODE: usize = 5;
pub(crate) const TREND: &str = "trend";
pub(crate) const SEASON: &str = "season";

/// A column with a flat prior, over the periods fitted and those to forecast.
#[derive(Clone)]
pub(crate) struct Term {
    pub part: String,
    pub values: Vec<f64>,
}

pub(crate) struct Basis {
    pub periods: usize,
    /// For each period, one over the size of its noise beside the others'. 0 in the padding.
    pub weights: Vec<f32>,
    pub terms: Vec<Term>,
    /// Terms that the others already explain.
    pub redundant: Vec<String>,
    /// Orthonormal and padded: one for each term, then the drift's modes.
    pub directions: Vec<f32>,
    /// The same by period, each padded.
    pub by_period: Vec<f32>,
    /// For each mode, the logarithm of its variance beside the middle one's under a random walk.
    /// Padded.
    pub sizes: Vec<f32>,
    /// For each direction, the coefficients of the terms and the drift that add up to it.
    recipes: Vec<(Vec<f64>, Vec<f64>)>,
}

/// A baseline in its parts.
pub(crate) struct Parts {
    /// For each term.
    pub coefficients: Vec<f64>,
    /// Over the periods fitted.
    pub drift: Vec<f64>,
}

fn add_scaled(to: &mut [f64], factor: f64, values: &[f64]) {
    to.iter_mut()
        .zip(values)
        .for_each(|(to, value)| *to += factor * value);
}

fn years(panel: &Panel) -> f64 {
    ((panel.dates[panel.periods - 1] - panel.dates[0]).num_days() as f64 + panel.period.days())
        / 365.25
}

/// Seasons need half a year more than one cycle to be told from drift.
pub(super) fn has_seasons(panel: &Panel) -> bool {
    years(panel) >= 1.45
}

fn calendar_terms(panel: &Panel) -> Vec<Term> {
    let days: Vec<f64> = panel
        .dates
        .iter()
        .map(|date| (*date - panel.dates[0]).num_days() as f64)
        .collect();
    let term = |part: &str, value: &dyn Fn(f64) -> f64| Term {
        part: part.into(),
        values: days.iter().map(|&day| value(day)).collect(),
    };
    let mut terms = vec![term(TREND, &|_| 1.0), term(TREND, &|day| day / 365.25)];
    let harmonics = if has_seasons(panel) {
        (years(panel) as usize).clamp(2, 4)
    } else {
        0
    };
    for angle in (1..=harmonics).map(|harmonic| 2.0 * PI * harmonic as f64 / 365.25) {
        terms.extend([
            term(SEASON, &|day| (angle * day).sin()),
            term(SEASON, &|day| (angle * day).cos()),
        ]);
    }
    for weekday in (0..6).filter(|_| panel.period == Period::Day) {
        terms.push(term(SEASON, &|day| {
            f64::from(day as usize % 7 == weekday) - 1.0 / 7.0
        }));
    }
    terms
}

impl Basis {
    /// With the calendar's terms, then `more`. `noise` is each period's size of noise.
    pub fn new(panel: &Panel, noise: &[f64], more: impl Iterator<Item = Term>) -> Result<Self> {
        let periods = panel.periods;
        let weighted = |values: &[f64]| {
            values
                .iter()
                .zip(noise)
                .map(|(value, noise)| value / noise)
                .collect::<Vec<f64>>()
        };

        let (mut terms, mut redundant) = (Vec::new(), Vec::new());
        let mut fixed: Vec<(Vec<f64>, Vec<f64>)> = Vec::new();
        // Takes the terms out of `column`, twice over for accuracy, and returns how much of each
        // term that was.
        let project = |fixed: &[(Vec<f64>, Vec<f64>)], column: &mut Vec<f64>| {
            let mut recipe = vec![0.0; fixed.len()];
            for (direction, own) in fixed.iter().chain(fixed) {
                let overlap = dot(column, direction);
                add_scaled(column, -overlap, direction);
                add_scaled(&mut recipe, -overlap, own);
            }
            recipe
        };
        for term in calendar_terms(panel).into_iter().chain(more) {
            let mut column = weighted(&term.values);
            let before = dot(&column, &column);
            let mut recipe = project(&fixed, &mut column);
            let length = dot(&column, &column).sqrt();
            if length * length <= before * 1e-12 {
                redundant.push(term.part);
                continue;
            }
            recipe.push(1.0);
            column
                .iter_mut()
                .chain(&mut recipe)
                .for_each(|value| *value /= length);
            fixed.push((column, recipe));
            terms.push(term);
        }

        let count = (periods.saturating_sub(terms.len()) / 3).clamp(1, MAX_COSINES);
        let cosine = |k: usize| {
            (0..periods)
                .map(|t| (PI * k as f64 * (t as f64 + 0.5) / periods as f64).cos() / k as f64)
                .collect::<Vec<f64>>()
        };
        let cosines: Vec<Vec<f64>> = (1..=count).map(cosine).collect();
        let mut columns: Vec<Vec<f64>> = cosines.iter().map(|cosine| weighted(cosine)).collect();
        let faintest = 0.25 * dot(&columns[count - 1], &columns[count - 1]);
        let taken: Vec<Vec<f64>> = columns
            .iter_mut()
            .map(|column| project(&fixed, column))
            .collect();
        let eigen = Mat::from_fn(count, count, |a, b| dot(&columns[a], &columns[b]))
            .self_adjoint_eigen(Side::Lower);
        let eigen = eigen.map_err(|_| {
            Error::failed("the baseline cannot be worked out")
                .fix("check the controls for extreme values")
        })?;
        let modes: Vec<usize> = (0..count)
            .rev()
            .filter(|&mode| eigen.S()[mode] >= faintest)
            .collect();

        let (mut directions, mut recipes): (Vec<Vec<f64>>, Vec<_>) = fixed
            .into_iter()
            .map(|(direction, recipe)| (direction, (recipe, Vec::new())))
            .unzip();
        for &mode in &modes {
            let mix = |parts: &[Vec<f64>]| {
                let mut all = vec![0.0; parts[0].len()];
                parts.iter().enumerate().for_each(|(k, part)| {
                    add_scaled(
                        &mut all,
                        eigen.U()[(k, mode)] / eigen.S()[mode].sqrt(),
                        part,
                    )
                });
                all
            };
            directions.push(mix(&columns));
            recipes.push((mix(&taken), mix(&cosines)));
        }
        let middle = modes
            .get(MIDDLE_MODE)
            .or(modes.last())
            .map_or(1.0, |&mode| eigen.S()[mode]);
        let sizes: Vec<f64> = modes
            .iter()
            .map(|&mode| (eigen.S()[mode] / middle).ln())
            .collect();
        Ok(Self {
            periods,
            weights: pad(&weighted(&vec![1.0; periods])),
            directions: directions
                .iter()
                .flat_map(|direction| pad(direction))
                .collect(),
            by_period: (0..periods)
                .flat_map(|period| pad(&Vec::from_iter(directions.iter().map(|own| own[period]))))
                .collect(),
            sizes: pad(&sizes),
            terms,
            redundant,
            recipes,
        })
    }

    pub fn width(&self) -> usize {
        self.recipes.len()
    }

    pub fn modes(&self) -> usize {
        self.width() - self.terms.len()
    }

    /// The baseline that has `amounts` of each direction.
    pub fn parts(&self, amounts: &[f64]) -> Parts {
        let mut parts = Parts {
            coefficients: vec![0.0; self.terms.len()],
            drift: vec![0.0; self.periods],
        };
        for (&amount, (coefficients, drift)) in amounts.iter().zip(&self.recipes) {
            add_scaled(&mut parts.coefficients, amount, coefficients);
            add_scaled(&mut parts.drift, amount, drift);
        }
        parts
    }

    /// Past the periods fitted, the drift stays where it was.
    pub fn value(&self, parts: &Parts, period: usize) -> f64 {
        let terms: f64 = self
            .terms
            .iter()
            .zip(&parts.coefficients)
            .map(|(term, coefficient)| coefficient * term.values[period])
            .sum();
        terms + parts.drift[period.min(self.periods - 1)]
    }
}

pub(crate) fn pad(values: &[f64]) -> Vec<f32> {
    values
        .iter()
        .map(|&value| value as f32)
        .chain(std::iter::repeat(0.0))
        .take(padded(values.len()))
        .collect()
}
