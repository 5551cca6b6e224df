//! Channels whose effect the data cannot show, whatever the model.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use marketkit_core::words::quoted;
use marketkit_numeric::statistics::dot;

use crate::data::Panel;
use crate::interval::mean;

/// A series that varies by less than this share of its mean is constant.
const CONSTANT: f64 = 0.02;
/// The share of a channel's variation that others may explain.
const MAX_EXPLAINED: f64 = 0.95;

pub(super) enum Finding {
    /// It cannot be fitted; any effect that it has is part of the baseline.
    Absent(String),
    /// Only its effect together with another's can be found.
    Entangled(String),
}

/// A series' departures from each geo's mean, each geo in units of its own size, with length 1.
/// `None` if it is constant.
fn variation(values: &[Vec<f64>], periods: usize, min_share: f64) -> Option<Vec<f64>> {
    let own = |values: &Vec<f64>| {
        let (values, middle) = (&values[..periods], mean(values[..periods].iter().copied()));
        let size = mean(values.iter().map(|value| value * value))
            .sqrt()
            .max(f64::MIN_POSITIVE);
        values
            .iter()
            .map(|value| (value - middle) / size)
            .collect::<Vec<f64>>()
    };
    let all: Vec<Vec<f64>> = values.iter().map(own).collect();
    let squares = all.iter().map(|own| dot(own, own));
    let length = squares.clone().sum::<f64>().sqrt();
    squares
        .into_iter()
        .any(|squares| (squares / periods as f64).sqrt() > min_share)
        .then(|| all.concat().iter().map(|value| value / length).collect())
}

/// For each channel.
pub(super) fn screen(panel: &Panel) -> Vec<Option<Finding>> {
    let (mut findings, mut series) = (Vec::new(), Vec::new());
    for (index, channel) in panel.channels.iter().enumerate() {
        let noun = if channel.is_paid { "spend" } else { "exposure" };
        let is_empty = |values: &[Vec<f64>]| {
            values
                .iter()
                .all(|values| values[..panel.periods].iter().all(|&value| value == 0.0))
        };
        findings.push(
            match variation(&channel.exposure, panel.periods, CONSTANT) {
                _ if is_empty(&channel.exposure)
                    || (channel.is_paid && is_empty(&channel.spend)) =>
                {
                    Some(Finding::Absent(format!("it has no {noun}")))
                }
                None => Some(Finding::Absent(format!(
                    "its {noun} is constant, so its effect cannot be told from the baseline"
                ))),
                Some(variation) => {
                    series.push((Some(index), &channel.name, variation));
                    None
                }
            },
        );
    }
    for control in &panel.controls {
        if let Some(variation) = variation(&control.values, panel.periods, 1e-9) {
            series.push((None, &control.name, variation));
        }
    }

    let correlation = |a: usize, b: usize| dot(&series[a].2, &series[b].2);
    let correlations = Mat::from_fn(series.len(), series.len(), |a, b| {
        correlation(a, b) + if a == b { 1e-8 } else { 0.0 }
    });
    let Ok(inverse) = correlations
        .llt(Side::Lower)
        .map(|factors| factors.inverse())
    else {
        return findings;
    };
    for (own, (channel, ..)) in series.iter().enumerate() {
        let closest = (0..series.len())
            .filter(|&other| other != own)
            .max_by(|&a, &b| {
                correlations[(own, a)]
                    .abs()
                    .total_cmp(&correlations[(own, b)].abs())
            });
        if let (Some(channel), Some(other), true) = (
            *channel,
            closest,
            1.0 - 1.0 / inverse[(own, own)] > MAX_EXPLAINED,
        ) {
            let more = if correlations[(own, other)].powi(2) > MAX_EXPLAINED {
                ""
            } else {
                " and others"
            };
            findings[channel] = Some(Finding::Entangled(format!(
                "it moves with {}{more}, so their effects cannot be told apart",
                quoted(series[other].1)
            )));
        }
    }
    findings
}
