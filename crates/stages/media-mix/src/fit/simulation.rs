//! Data drawn from the model's own priors, for prior checks and simulation-based calibration.

use rand::Rng;
use rand_distr::Beta;

use super::density::{DELAY, Density};
use super::kernel::unsoftplus;
use super::model::{Channel, LocalControl, Model, priors};
use crate::interval::mean;
use crate::{Random, gaussian};

fn logit_of_beta(random: &mut Random, (a, b): (f64, f64)) -> f64 {
    let share = Beta::new(a, b).map_or(0.5, |beta| random.sample(beta));
    (share / (1.0 - share)).ln()
}

/// Sets the half point and the slope.
pub(super) fn draw_curve(
    model: &Model,
    channel: &Channel,
    position: &mut [f64],
    random: &mut Random,
) {
    let [(chance, flattening), (_, threshold)] = priors::OWN_SLOPES;
    let slope = if random.gen_bool(chance) {
        flattening
    } else {
        threshold
    };
    position[channel.at + 2] =
        position[model.layout.half_at()] + priors::OWN_HALF * gaussian(random);
    if let Some(at) = channel.slope_at() {
        position[at] = position[model.layout.slope_at()] + slope.0 + slope.1 * gaussian(random);
    }
}

pub(super) fn position(model: &Model, random: &mut Random) -> Vec<f64> {
    let (mut position, layout) = (vec![0.0; model.layout.size], model.layout);
    let of_geos = [
        priors::DRIFT,
        priors::SMOOTHNESS,
        priors::SPREAD,
        priors::SPREAD,
        priors::HABIT,
    ]
    .into_iter()
    .chain(std::iter::repeat(priors::NOISE));
    let shared = priors::POOL
        .into_iter()
        .chain([priors::NOISE, priors::DRIFT, priors::SMOOTHNESS])
        .chain(of_geos.take(layout.controls - layout.geos))
        .chain(std::iter::repeat(priors::CONTROL));
    position[layout.pool..layout.missing]
        .iter_mut()
        .zip(shared)
        .for_each(|(value, (mean, deviation))| *value = mean + deviation * gaussian(random));
    for (at, _) in (layout.controls..)
        .zip(&model.controls)
        .filter(|(_, control)| control.sign.is_some())
    {
        position[at] = unsoftplus(position[at].abs() / LocalControl::KNEE);
    }
    for channel in &model.channels {
        position[channel.at] =
            unsoftplus(channel.prior.draw(&position[layout.pool..], random) / channel.prior.knee());
        position[channel.at + 1] = logit_of_beta(random, model.fading);
        position[channel.at + 3] = gaussian(random);
        draw_curve(model, channel, &mut position, random);
        channel
            .delay_at()
            .into_iter()
            .for_each(|at| position[at] = logit_of_beta(random, DELAY));
        for own in (0..2 * model.geos()).filter(|_| model.geos() > 1) {
            position[channel.geos_at() + own] =
                ((1.0 - channel.centring[own % 2]) * position[layout.geos + 2 + own % 2]).exp()
                    * gaussian(random);
        }
    }
    position
}

/// For each geo, a KPI that follows from `position`. It keeps the geo's mean, since priors are
/// stated in shares of that.
pub(super) fn kpi(model: &Model, position: &[f64], random: &mut Random) -> Vec<Vec<f64>> {
    let (basis, layout, mut density) = (&model.basis, model.layout, Density::new(model));
    density.settle(position);
    let explained: Vec<Vec<f64>> = density
        .residuals
        .chunks_exact(basis.weights.len())
        .zip(&model.kpi)
        .map(|(residuals, kpi)| {
            kpi.iter()
                .zip(residuals)
                .map(|(kpi, residual)| f64::from(kpi - residual))
                .collect()
        })
        .collect();
    density
        .noise
        .prepare(model, position, &mut density.residuals);
    let mut noise = |absorbed: &[f32], ln_deviation: f64| {
        let mut series: Vec<f64> = (0..basis.periods).map(|_| gaussian(random)).collect();
        for (direction, &absorbed) in basis
            .directions
            .chunks_exact(basis.weights.len())
            .zip(absorbed)
            .skip(basis.terms.len())
        {
            let amount = f64::from(absorbed / (1.0 - absorbed).max(1e-7)).sqrt() * gaussian(random);
            series
                .iter_mut()
                .zip(direction)
                .for_each(|(value, &direction)| *value += amount * f64::from(direction));
        }
        series
            .iter()
            .map(|value| value * ln_deviation.exp())
            .collect::<Vec<f64>>()
    };
    let common = noise(&density.noise.common.absorbed, position[layout.common]);
    let own: Vec<Vec<f64>> = (0..model.geos())
        .map(|geo| {
            if model.geos() > 1 {
                noise(
                    &density.noise.local.absorbed,
                    position[layout.geos + 5 + geo],
                )
            } else {
                vec![0.0; basis.periods]
            }
        })
        .collect();
    let of_geo = |geo: usize| {
        let value = |period: usize| {
            explained[geo][period] + common[period] + own[geo][period]
                - own
                    .iter()
                    .zip(&density.noise.shares)
                    .map(|(own, share)| share * own[period])
                    .sum::<f64>()
        };
        let level = 1.0 - mean((0..basis.periods).map(value));
        (0..basis.periods)
            .map(|period| (value(period) + level) * model.scales[geo])
            .collect()
    };
    (0..model.geos()).map(of_geo).collect()
}
