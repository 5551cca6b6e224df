//! The likelihood of what the media leave unexplained, with the baseline integrated out.
//!
//! The geos' residuals are split into their weighted mean and the departures from it, each with
//! noise and drift of its own. A shock that all geos share therefore counts as one piece of
//! evidence, not as one for each.

use super::basis::Basis;
use super::kernel::{add_rows, add_scaled, dot, exp, ln, padded};
use super::model::{Model, priors};

/// Adds a normal prior's gradient at `position[at]`, and returns its log density.
#[inline(always)]
pub(super) fn normal(
    position: &[f64],
    gradient: &mut [f64],
    at: usize,
    (mean, deviation): (f64, f64),
) -> f64 {
    let score = (position[at] - mean) / deviation;
    gradient[at] -= score / deviation;
    -0.5 * score * score
}

/// One size and smoothness of drift.
pub(super) struct Smoother {
    /// For each direction, the share of it that goes to the baseline.
    pub absorbed: Vec<f32>,
    /// For each direction, how much of it the last series had. Padded.
    pub amounts: Vec<f32>,
    /// For each direction, the weighted squares of those amounts since [`Smoother::set`].
    energy: Vec<f64>,
    growth: Vec<f32>,
}

impl Smoother {
    pub fn new(basis: &Basis) -> Self {
        let width = basis.terms.len() + padded(basis.modes());
        Self {
            absorbed: vec![1.0; width],
            amounts: vec![0.0; padded(basis.width())],
            energy: vec![0.0; width],
            growth: vec![0.0; basis.sizes.len()],
        }
    }

    #[inline(always)]
    pub fn set(&mut self, basis: &Basis, drift: f64, smoothness: f64) {
        for ((absorbed, growth), size) in self.absorbed[basis.terms.len()..]
            .iter_mut()
            .zip(&mut self.growth)
            .zip(&basis.sizes)
        {
            let variance = exp(drift as f32 + smoothness as f32 * size);
            (*absorbed, *growth) = (variance / (1.0 + variance), ln(1.0 + variance));
        }
        self.energy.fill(0.0);
    }

    /// Takes the baseline out of `series`, and returns its sum of squares under the noise and the
    /// drift together.
    #[inline(always)]
    pub fn subtract(&mut self, basis: &Basis, series: &mut [f32], precision: f64) -> f64 {
        let (width, mut squares) = (self.amounts.len(), 0.0);
        self.amounts.fill(0.0);
        let values = series[..basis.periods].iter().copied();
        add_rows(&mut self.amounts, values, &basis.by_period, width);
        let amounts = self.amounts[..basis.width()].iter().zip(&self.absorbed);
        let taken = amounts.clone().map(|(amount, absorbed)| -amount * absorbed);
        add_rows(series, taken, &basis.directions, basis.weights.len());
        for ((amount, absorbed), energy) in amounts.zip(&mut self.energy) {
            squares += f64::from(amount * amount * absorbed * (1.0 - absorbed));
            *energy += precision * f64::from(amount * amount);
        }
        squares + dot(series, series)
    }

    /// What the drift costs `series` series in log density. Adds the gradient by its size and
    /// smoothness.
    #[inline(always)]
    fn finish(&self, basis: &Basis, series: f64, gradient: &mut [f64]) -> f64 {
        let (first, mut cost) = (basis.terms.len(), 0.0);
        for mode in 0..basis.modes() {
            let absorbed = f64::from(self.absorbed[first + mode]);
            let change = 0.5 * absorbed * (self.energy[first + mode] * (1.0 - absorbed) - series);
            gradient[0] += change;
            gradient[1] += change * f64::from(basis.sizes[mode]);
            cost += f64::from(self.growth[mode]);
        }
        -0.5 * series * cost
    }
}

pub(super) struct Noise {
    pub common: Smoother,
    pub local: Smoother,
    pub mean: Vec<f32>,
    /// For each geo, its share of the mean.
    pub shares: Vec<f64>,
}

impl Noise {
    pub fn new(model: &Model) -> Self {
        Self {
            common: Smoother::new(&model.basis),
            local: Smoother::new(&model.basis),
            mean: vec![0.0; model.basis.weights.len()],
            shares: vec![1.0; model.geos()],
        }
    }

    /// Weighs `residuals` by period and fills in their mean. Returns the sum of the geos'
    /// precisions.
    #[inline(always)]
    pub fn prepare(&mut self, model: &Model, position: &[f64], residuals: &mut [f32]) -> f64 {
        let (layout, basis, mut precision) = (model.layout, &model.basis, 1.0);
        self.common.set(
            basis,
            position[layout.common + 1],
            position[layout.common + 2],
        );
        if model.geos() > 1 {
            self.local
                .set(basis, position[layout.geos], position[layout.geos + 1]);
            self.shares
                .iter_mut()
                .zip(&position[layout.geos + 5..])
                .for_each(|(share, noise)| *share = (-2.0 * noise).exp());
            precision = self.shares.iter().sum();
            self.shares.iter_mut().for_each(|share| *share /= precision);
        }
        self.mean.fill(0.0);
        for (series, share) in residuals
            .chunks_exact_mut(basis.weights.len())
            .zip(&self.shares)
        {
            series
                .iter_mut()
                .zip(&basis.weights)
                .for_each(|(residual, weight)| *residual *= weight);
            add_scaled(&mut self.mean, *share as f32, series);
        }
        precision
    }

    /// The log density of `residuals`, which it replaces by the gradient by the expected KPI.
    #[inline(always)]
    pub fn log_density(
        &mut self,
        model: &Model,
        position: &[f64],
        gradient: &mut [f64],
        residuals: &mut [f32],
    ) -> f64 {
        let (layout, basis, geos) = (model.layout, &model.basis, model.geos());
        let (length, freedom) = (
            basis.weights.len(),
            (basis.periods - basis.terms.len()) as f64,
        );
        let all_precision = self.prepare(model, position, residuals);
        for series in residuals.chunks_exact_mut(length) {
            add_scaled(series, -1.0, &self.mean);
        }

        let precision = (-2.0 * position[layout.common]).exp();
        let squares = precision * self.common.subtract(basis, &mut self.mean, precision);
        gradient[layout.common] += squares - freedom;
        let mut density = -0.5 * squares - freedom * position[layout.common]
            + self
                .common
                .finish(basis, 1.0, &mut gradient[layout.common + 1..]);
        for (offset, prior) in [priors::NOISE, priors::DRIFT, priors::SMOOTHNESS]
            .into_iter()
            .enumerate()
        {
            density += normal(position, gradient, layout.common + offset, prior);
        }

        for (geo, (series, &share)) in residuals
            .chunks_exact_mut(length)
            .zip(&self.shares)
            .enumerate()
        {
            let (own, at) = (share * all_precision, layout.geos + 5 + geo);
            if geos > 1 {
                // A noisier geo also counts for less in the mean.
                gradient[at] += 2.0 * share * precision * dot(series, &self.mean);
                let squares = own * self.local.subtract(basis, series, own);
                gradient[at] += squares - freedom * (1.0 - share);
                density += normal(position, gradient, at, priors::NOISE)
                    - 0.5 * squares
                    - freedom * position[at];
            }
            let (of_own, of_mean) = (own as f32, (share * precision) as f32);
            for ((series, mean), weight) in series.iter_mut().zip(&self.mean).zip(&basis.weights) {
                *series = (of_own * *series + of_mean * mean) * weight;
            }
        }
        if geos > 1 {
            density += self
                .local
                .finish(basis, (geos - 1) as f64, &mut gradient[layout.geos..])
                - 0.5 * freedom * all_precision.ln();
            density += normal(position, gradient, layout.geos, priors::DRIFT)
                + normal(position, gradient, layout.geos + 1, priors::SMOOTHNESS);
        }
        density
    }
}
