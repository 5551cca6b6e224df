//! The log posterior density and its gradient, without allocating.
//!
//! A channel's parameter is its share of the whole KPI, and its curves are scaled to add up to
//! that. The share then hardly moves with the curve's shape, and a prior on ROAS is a prior on one
//! parameter.

use super::kernel::{
    Curve, LANES, Lanes, add_scaled, carry, dot, dot3, sigmoid, softplus, strengthen, total,
    vectorised, with_products,
};
use super::model::{Channel, LocalControl, Model, STEP, Test, priors, time_line};
use super::noise::{Noise, normal};
use super::size::{Lifts, Weighed};

/// The shapes of the Beta prior on a delay, as a share of half the lags.
pub(super) const DELAY: (f64, f64) = (1.5, 3.0);

/// One channel at one position.
pub(super) struct State {
    pub share: f64,
    pub ln_decay: f64,
    pub delay: f64,
    /// Its strength runs from 1 less this to 1 plus this.
    pub change: f64,
    weights: Vec<f32>,
    /// For each geo.
    pub curves: Vec<Curve>,
    /// For each geo, the most that the channel can add to its KPI, over the mean KPI.
    pub sizes: Vec<f64>,
    /// For each geo, the sum of its response.
    sums: Vec<f64>,
    /// For each series, one after another.
    carried: Vec<f32>,
    positions: Vec<f32>,
    saturated: Vec<f32>,
    pub responses: Vec<f32>,
    /// For each test, the lift that the model gives it, and the gradient by that.
    lifts: Vec<f64>,
    misses: Vec<f64>,
}

pub(crate) struct Density<'a> {
    pub(super) model: &'a Model,
    pub(super) states: Vec<State>,
    /// For each geo, one after another.
    pub(super) residuals: Vec<f32>,
    pub(super) noise: Noise,
    /// 1 for each period, and 0 in the padding.
    ones: Vec<f32>,
    times: Vec<f32>,
    upstream: Vec<f32>,
    by_size: Vec<f64>,
    by_weight: Vec<Lanes>,
}

/// The log density of the prior on the logarithm of a slope.
fn slope_prior(position: &[f64], gradient: &mut [f64], at: usize, usual: usize) -> f64 {
    let (mut density, mut change) = (0.0, 0.0);
    for (chance, (mean, deviation)) in priors::OWN_SLOPES {
        let score = (position[at] - position[usual] - mean) / deviation;
        let own = chance / deviation * (-0.5 * score * score).exp();
        (density, change) = (density + own, change - own * score / deviation);
    }
    gradient[at] += change / density;
    gradient[usual] -= change / density;
    density.ln()
}

impl State {
    /// What the series `with` adds over the next one in a test's periods, over the geo's mean KPI.
    #[inline(always)]
    fn gap(&self, test: &Test, (geo, with): (usize, usize), length: usize) -> f64 {
        let gap = |period: usize| {
            self.responses[with * length + period] - self.responses[(with + 1) * length + period]
        };
        let gaps = test.periods.clone().zip(&test.weights);
        self.sizes[geo]
            * gaps
                .map(|(period, weight)| f64::from(weight * gap(period)))
                .sum::<f64>()
    }
}

/// The log density of a Beta prior on `sigmoid(position[at])`, with the Jacobian.
fn beta(position: &[f64], gradient: &mut [f64], at: usize, (a, b): (f64, f64)) -> f64 {
    gradient[at] += a - (a + b) * sigmoid(position[at]);
    a * position[at] - (a + b) * softplus(position[at])
}

impl<'a> Density<'a> {
    pub fn new(model: &'a Model) -> Self {
        let (length, geos) = (model.basis.weights.len(), model.geos());
        let state = |channel: &Channel| {
            let cells = vec![0.0; channel.series.len() * length];
            State {
                share: 0.0,
                ln_decay: 0.0,
                delay: 0.0,
                change: 0.0,
                weights: vec![0.0; channel.plan.form.lags],
                curves: vec![Curve::default(); geos],
                sizes: vec![0.0; geos],
                sums: vec![0.0; geos],
                carried: cells.clone(),
                positions: cells.clone(),
                saturated: cells.clone(),
                responses: cells,
                lifts: vec![0.0; channel.plan.tests.len()],
                misses: vec![0.0; channel.plan.tests.len()],
            }
        };
        Self {
            model,
            states: model.channels.iter().map(state).collect(),
            residuals: vec![0.0; geos * length],
            noise: Noise::new(model),
            ones: (0..length)
                .map(|period| f32::from(period < model.basis.periods))
                .collect(),
            times: time_line(model.basis.periods, length),
            upstream: vec![0.0; length],
            by_size: vec![0.0; geos],
            by_weight: vec![
                [0.0; LANES];
                model
                    .channels
                    .iter()
                    .map(|channel| channel.plan.form.lags)
                    .max()
                    .unwrap_or(0)
            ],
        }
    }

    /// Up to a constant.
    pub fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        vectorised(
            #[inline(always)]
            || {
                let (model, length) = (self.model, self.ones.len());
                gradient.fill(0.0);
                self.forward(position);
                let mut density =
                    self.noise
                        .log_density(model, position, gradient, &mut self.residuals);
                for (at, control) in (model.layout.controls..).zip(&model.controls) {
                    let series = control
                        .padded
                        .iter()
                        .zip(self.residuals.chunks_exact(length));
                    let slope: f64 = series.map(|(values, by_kpi)| dot(values, by_kpi)).sum();
                    let mut by_coefficient = [STEP * slope];
                    density += normal(
                        &[control.coefficient(position[at])],
                        &mut by_coefficient,
                        0,
                        priors::CONTROL,
                    );
                    gradient[at] = by_coefficient[0];
                    if let Some(sign) = control.sign {
                        let rising = sigmoid(position[at]);
                        gradient[at] =
                            by_coefficient[0] * sign * LocalControl::KNEE * rising + 1.0 - rising;
                        density += rising.ln();
                    }
                }
                for (at, prior) in (model.layout.pool..).zip(priors::POOL) {
                    density += normal(position, gradient, at, prior);
                }
                for (at, &(geo, period)) in (model.layout.missing..).zip(&model.missing) {
                    gradient[at] -= STEP * f64::from(self.residuals[geo * length + period]);
                    density += normal(position, gradient, at, priors::MISSING);
                }
                for channel in 0..model.channels.len() {
                    density += self.backward(channel, position, gradient);
                }
                for (offset, prior) in
                    [(2, priors::SPREAD), (3, priors::SPREAD), (4, priors::HABIT)]
                        .into_iter()
                        .filter(|_| model.geos() > 1)
                {
                    density += normal(position, gradient, model.layout.geos + offset, prior);
                }
                density
            },
        )
    }

    /// Fills in the channels' states, and the residuals that they and the local controls leave.
    pub(super) fn settle(&mut self, position: &[f64]) {
        vectorised(
            #[inline(always)]
            || self.forward(position),
        );
    }

    /// The factors on the geos' parameters for size and half point, and the habit.
    fn pooling(model: &Model, channel: &Channel, position: &[f64]) -> Option<([f64; 2], f64)> {
        let at = model.layout.geos;
        (model.geos() > 1).then(|| {
            (
                [0, 1].map(|offset| (channel.centring[offset] * position[at + 2 + offset]).exp()),
                position[at + 4],
            )
        })
    }

    #[inline(always)]
    fn forward(&mut self, position: &[f64]) {
        let (model, length) = (self.model, self.ones.len());
        for (residuals, kpi) in self.residuals.chunks_exact_mut(length).zip(&model.kpi) {
            residuals.copy_from_slice(kpi);
        }
        for (at, &(geo, period)) in (model.layout.missing..).zip(&model.missing) {
            self.residuals[geo * length + period] += (STEP * position[at]) as f32;
        }
        for (at, control) in (model.layout.controls..).zip(&model.controls) {
            for (residuals, values) in self.residuals.chunks_exact_mut(length).zip(&control.padded)
            {
                add_scaled(
                    residuals,
                    (-STEP * control.coefficient(position[at])) as f32,
                    values,
                );
            }
        }

        for (channel, state) in model.channels.iter().zip(&mut self.states) {
            let (form, pooling) = (channel.plan.form, Self::pooling(model, channel, position));
            state.share = channel.prior.knee() * softplus(position[channel.at]);
            state.ln_decay = -softplus(-position[channel.at + 1]);
            state.delay = channel.delay_at().map_or(0.0, |at| {
                sigmoid(position[at]) * (form.lags - 1) as f64 / 2.0
            });
            state.change = (channel.changes[0] * position[model.layout.change_at()]
                + channel.changes[1] * position[channel.at + 3])
                .tanh();
            form.weigh(state.ln_decay, state.delay, &mut state.weights);
            let slope = channel.slope_at().map(|at| position[at].exp() as f32);
            for (geo, (curve, size)) in state.curves.iter_mut().zip(&mut state.sizes).enumerate() {
                let own = channel.geos_at() + 2 * geo;
                let shift = pooling.map_or(0.0, |(factors, habit)| {
                    factors[1] * position[own + 1] + habit * channel.series[geo].habit
                });
                *curve = Curve {
                    ln_half: (position[channel.at + 2] + shift) as f32,
                    slope,
                };
                *size = pooling.map_or(1.0, |(factors, _)| (factors[0] * position[own]).exp());
            }

            let mut all = 0.0;
            for (index, series) in channel.series.iter().enumerate() {
                let cells = index * length..(index + 1) * length;
                let (carried, response) = (
                    &mut state.carried[cells.clone()],
                    &mut state.responses[cells.clone()],
                );
                let saturated = &mut state.saturated[cells.clone()];
                carry(&series.exposure, &state.weights, carried);
                state.curves[series.geo].saturate(carried, &mut state.positions[cells], saturated);
                response.copy_from_slice(saturated);
                strengthen(response, state.change, &self.times);
                if index < state.sums.len() {
                    state.sums[index] = dot(response, &self.ones);
                    all += model.scales[index] * state.sizes[index] * state.sums[index];
                }
            }
            let factor = state.share * model.total() / all;
            for ((size, residuals), response) in state
                .sizes
                .iter_mut()
                .zip(self.residuals.chunks_exact_mut(length))
                .zip(state.responses.chunks_exact(length))
            {
                *size *= factor;
                add_scaled(residuals, -*size as f32, response);
            }
        }
    }

    /// After [`Density::settle`], one channel's share under its prior and its tests.
    #[inline(always)]
    pub(super) fn weigh(&mut self, index: usize, position: &[f64]) -> Weighed {
        let (model, length) = (self.model, self.ones.len());
        let (channel, state) = (&model.channels[index], &mut self.states[index]);
        let (mut sums, mut with) = ([0.0; 3], (model.geos()..).step_by(2));
        for (number, test) in channel.plan.tests.iter().enumerate() {
            let series = test.arms.iter().map(|own| own.geo).zip(&mut with);
            state.lifts[number] = series
                .map(|pair| model.scales[pair.0] * state.gap(test, pair, length))
                .sum();
            let (modelled, measured) = (state.lifts[number] / test.error, test.lift / test.error);
            sums = [
                sums[0] + modelled * modelled,
                sums[1] + modelled * measured,
                sums[2] + measured * measured,
            ];
        }
        channel
            .prior
            .weigh(state.share, &position[model.layout.pool..], Lifts(sums))
    }

    /// Adds one channel's gradient, given that by the expected KPI in `residuals`. Returns the log
    /// density of its priors and tests.
    #[inline(always)]
    fn backward(&mut self, index: usize, position: &[f64], gradient: &mut [f64]) -> f64 {
        let (model, length, weighed) = (self.model, self.ones.len(), self.weigh(index, position));
        let (channel, state, geos) = (
            &model.channels[index],
            &mut self.states[index],
            model.geos(),
        );
        let pooling = Self::pooling(model, channel, position);
        let (form, tests, mut density) = (channel.plan.form, &channel.plan.tests, weighed.density);
        let response = |series: usize| &state.responses[series * length..(series + 1) * length];
        for (geo, by_kpi) in self.residuals.chunks_exact(length).enumerate() {
            self.by_size[geo] = state.sizes[geo] * dot(by_kpi, response(geo));
        }
        let (mut with, (causal, causal_square)) = ((geos..).step_by(2), weighed.causal_moments());
        for (number, test) in tests.iter().enumerate() {
            state.misses[number] =
                (test.lift * causal - state.lifts[number] * causal_square) / test.error.powi(2);
            for pair in test.arms.iter().map(|own| own.geo).zip(&mut with) {
                self.by_size[pair.0] +=
                    state.misses[number] * model.scales[pair.0] * state.gap(test, pair, length);
            }
        }
        let by_ln_share: f64 = self.by_size.iter().sum();
        // A response that grows makes the size shrink, so that the share stays.
        let by_contribution = -by_ln_share / (state.share * model.total());

        self.by_weight.fill([0.0; LANES]);
        let mut by_change = 0.0;
        let mut of_tests = tests.iter().zip(&state.misses).flat_map(|(test, &miss)| {
            test.arms
                .iter()
                .flat_map(move |_| [(test, miss), (test, -miss)])
        });
        for (index, series) in channel.series.iter().enumerate() {
            let (geo, cells) = (series.geo, index * length..(index + 1) * length);
            let (size, scale) = (state.sizes[geo], model.scales[geo]);
            self.upstream.fill(0.0);
            if index < geos {
                add_scaled(
                    &mut self.upstream,
                    size as f32,
                    &self.residuals[cells.clone()],
                );
                add_scaled(
                    &mut self.upstream,
                    (by_contribution * scale * size) as f32,
                    &self.ones,
                );
            } else if let Some((test, miss)) = of_tests.next() {
                add_scaled(
                    &mut self.upstream[test.periods.clone()],
                    (miss * scale * size) as f32,
                    &test.weights,
                );
            }
            if channel.changes != [0.0; 2] {
                by_change += dot3(&self.upstream, &state.saturated[cells.clone()], &self.times);
                strengthen(&mut self.upstream, state.change, &self.times);
            }
            let curve = state.curves[geo];
            let (by_half, by_slope) = curve.pull_back(
                &state.carried[cells.clone()],
                &state.positions[cells.clone()],
                &state.saturated[cells],
                &mut self.upstream,
            );
            for (lag, by_weight) in self.by_weight[..form.lags]
                .iter_mut()
                .enumerate()
                .filter(|(lag, _)| state.weights[*lag] > 0.0)
            {
                let earlier = &series.exposure[form.lags - 1 - lag..];
                *by_weight = with_products(*by_weight, &self.upstream, earlier);
            }
            gradient[channel.at + 2] += by_half;
            if let Some((at, slope)) = channel.slope_at().zip(curve.slope) {
                gradient[at] += by_slope * f64::from(slope);
            }

            let Some((factors, _)) = pooling else {
                continue;
            };
            let by_ln_size = if index < geos {
                self.by_size[geo] + by_contribution * scale * size * state.sums[geo]
            } else {
                0.0
            };
            gradient[model.layout.geos + 4] += by_half * series.habit;
            for (offset, by_departure) in [by_ln_size, by_half].into_iter().enumerate() {
                let (own, spread) = (
                    channel.geos_at() + 2 * geo + offset,
                    model.layout.geos + 2 + offset,
                );
                gradient[own] += by_departure * factors[offset];
                gradient[spread] +=
                    by_departure * factors[offset] * position[own] * channel.centring[offset];
            }
        }
        for offset in (0..2).filter(|_| geos > 1) {
            let spread = model.layout.geos + 2 + offset;
            let (ln_deviation, mut squares) =
                ((1.0 - channel.centring[offset]) * position[spread], 0.0);
            let deviation = ln_deviation.exp();
            for own in (0..geos).map(|geo| channel.geos_at() + 2 * geo + offset) {
                squares -= 2.0 * normal(position, gradient, own, (0.0, deviation));
            }
            gradient[spread] += (1.0 - channel.centring[offset]) * (squares - geos as f64);
            density -= 0.5 * squares + geos as f64 * ln_deviation;
        }

        for (at, factor) in [model.layout.change_at(), channel.at + 3]
            .into_iter()
            .zip(channel.changes)
        {
            gradient[at] += factor * by_change * (1.0 - state.change * state.change);
        }
        density += normal(position, gradient, channel.at + 3, priors::STANDARD);

        // The weights are a softmax of the decay's logarithm times each lag's power.
        let lags = state
            .weights
            .iter()
            .zip(&self.by_weight)
            .map(|(&weight, by_weight)| (f64::from(weight), total(*by_weight)));
        let mean: f64 = lags
            .clone()
            .map(|(weight, by_weight)| weight * by_weight)
            .sum();
        let (mut by_ln_decay, mut by_delay) = (0.0, 0.0);
        for (lag, (weight, by_weight)) in lags.enumerate() {
            let (power, change) = form.power(lag, state.delay);
            by_ln_decay += weight * (by_weight - mean) * power;
            by_delay += weight * (by_weight - mean) * change * state.ln_decay;
        }
        gradient[channel.at + 1] += by_ln_decay * sigmoid(-position[channel.at + 1]);
        density += beta(position, gradient, channel.at + 1, model.fading)
            + normal(
                position,
                gradient,
                channel.at + 2,
                (position[model.layout.half_at()], priors::OWN_HALF),
            );
        gradient[model.layout.half_at()] += (position[channel.at + 2]
            - position[model.layout.half_at()])
            / priors::OWN_HALF.powi(2);
        density += channel.slope_at().map_or(0.0, |at| {
            slope_prior(position, gradient, at, model.layout.slope_at())
        });
        if let Some(at) = channel.delay_at() {
            gradient[at] += by_delay * state.delay * sigmoid(-position[at]);
            density += beta(position, gradient, at, DELAY);
        }

        (model.layout.pool..)
            .zip(weighed.by_pool)
            .for_each(|(at, change)| gradient[at] += change);
        let rising = sigmoid(position[channel.at]);
        gradient[channel.at] +=
            (by_ln_share + weighed.by_ln_share) * channel.prior.knee() * rising / state.share + 1.0
                - rising;
        density + rising.ln()
    }
}
