//! Figures that say how well the chains mixed, and how well the model explains the data.

use marketkit_numeric::statistics::dot;

use super::Mixing;
use super::baseline::Baseline;
use super::model::Model;
use super::sampler::Samples;
use crate::data::Panel;
use crate::interval::mean;

pub(super) fn of_sampling(
    samples: &Samples,
    attempts: f64,
    seconds: f64,
) -> Vec<(&'static str, f64)> {
    let mixing = samples.mixing.unwrap_or(Mixing {
        rhat: f64::MAX,
        ess_bulk: 0.0,
        ess_tail: 0.0,
    });
    vec![
        ("converged", f64::from(samples.has_converged())),
        ("max_rhat", mixing.rhat),
        ("min_ess_bulk", mixing.ess_bulk),
        ("min_ess_tail", mixing.ess_tail),
        ("divergences", samples.divergences as f64),
        (
            "draws",
            samples.chains.iter().map(Vec::len).sum::<usize>() as f64,
        ),
        ("parameters", samples.chains[0][0].len() as f64),
        ("attempts", attempts),
        ("gradients", samples.gradients as f64),
        ("sampling_seconds", seconds),
    ]
}

pub(super) fn of_residuals(
    panel: &Panel,
    model: &Model,
    baseline: &Baseline,
) -> [(&'static str, f64); 3] {
    let (periods, geos) = (0..panel.periods, 0..model.geos());
    let total = |value: &dyn Fn(usize, usize) -> f64| {
        periods
            .clone()
            .map(|period| geos.clone().map(|geo| value(geo, period)).sum())
            .collect::<Vec<f64>>()
    };
    let residuals = total(&|geo, period| baseline.residuals[geo][period] * model.scales[geo]);
    let departures =
        total(&|geo, period| (f64::from(model.kpi[geo][period]) - 1.0) * model.scales[geo]);
    let squares = |values: &[f64]| dot(values, values).max(f64::MIN_POSITIVE);
    [
        (
            "r_squared",
            1.0 - squares(&residuals) / squares(&departures),
        ),
        (
            "residual_autocorrelation",
            dot(&residuals, &residuals[1..]).max(f64::MIN) / squares(&residuals),
        ),
        (
            "negative_baseline_share",
            mean(
                total(&|geo, period| baseline.at(geo, period))
                    .into_iter()
                    .map(|level| f64::from(level < 0.0)),
            ),
        ),
    ]
}
