//! A mean with its 90% interval.

use marketkit_core::frame;
pub(crate) use marketkit_core::numbers::mean;
use marketkit_core::polars::prelude::Column;
pub(crate) use marketkit_core::words::figure;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub mean: f64,
    pub lower: f64,
    pub upper: f64,
}

/// Interpolated between the draws, which are in order.
pub(crate) fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

impl Interval {
    /// With 5% of the draws on each side.
    pub fn of(draws: &mut [f64]) -> Self {
        let (mean, Some(last)) = (mean(draws.iter().copied()), draws.len().checked_sub(1)) else {
            return Self::default();
        };
        let tail = (0.05 * draws.len() as f64 - 0.5).max(0.0) as usize;
        let mut nth = |rank: usize| *draws.select_nth_unstable_by(rank, f64::total_cmp).1;
        Self { mean, lower: nth(tail), upper: nth(last - tail) }
    }

    /// Of an effect, which cannot be negative. Where it is shorter, the interval starts at 0: the data cannot rule out no effect at all.
    pub fn of_effect(draws: &mut [f64]) -> Self {
        let central = Self::of(draws);
        draws.sort_unstable_by(f64::total_cmp);
        let upper = if draws.is_empty() { 0.0 } else { quantile(draws, 0.9) };
        if upper < central.width() { Self { lower: 0.0, upper: upper.max(central.mean), ..central } } else { central }
    }

    pub fn width(self) -> f64 {
        self.upper - self.lower
    }

    /// `2.4 (1.9 to 3.0)`.
    pub fn spelled(self) -> String {
        format!("{} ({} to {})", figure(self.mean), figure(self.lower), figure(self.upper))
    }

    /// The columns `mean`, `lower` and `upper`, each after `prefix`.
    pub fn columns(prefix: &str, intervals: impl Iterator<Item = impl Into<Option<Self>>> + Clone) -> [Column; 3] {
        let column = |name: &str, end: fn(Self) -> f64| {
            frame::float_column(&format!("{prefix}{name}"), intervals.clone().map(|own| own.into().map(end)))
        };
        [column("mean", |own| own.mean), column("lower", |own| own.lower), column("upper", |own| own.upper)]
    }
}
