//! A mean with its 90% interval.

use std::fmt;

use marketkit_core::prelude::*;
pub(crate) use marketkit_core::words::figure;
pub(crate) use marketkit_numeric::statistics::mean;

/// As a share of an interval's upper end.
const NEXT_TO_NOTHING: f64 = 0.08;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub mean: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Interval {
    /// How many of so many `draws` lie outside each end.
    pub fn tail(draws: usize) -> usize {
        (0.05 * draws as f64 - 0.5).max(0.0) as usize
    }

    /// With 5% of the draws on each side.
    pub fn of(draws: &mut [f64]) -> Self {
        let Some(last) = draws.len().checked_sub(1) else {
            return Self::default();
        };
        let mean = mean(draws.iter().copied());
        let tail = Self::tail(draws.len());
        let mut nth = |rank: usize| *draws.select_nth_unstable_by(rank, f64::total_cmp).1;
        Self {
            mean,
            lower: nth(tail),
            upper: nth(last - tail),
        }
    }

    /// Of an effect, which cannot be negative. A lower end that is next to nothing is 0: the data
    /// cannot rule out no effect at all.
    pub fn of_effect(draws: &mut [f64]) -> Self {
        let central = Self::of(draws);
        if central.lower < NEXT_TO_NOTHING * central.upper {
            Self {
                lower: 0.0,
                ..central
            }
        } else {
            central
        }
    }

    pub fn width(self) -> f64 {
        self.upper - self.lower
    }

    /// The columns `mean`, `lower` and `upper`, each after `prefix`.
    pub fn columns(
        prefix: &str,
        intervals: impl Iterator<Item = impl Into<Option<Self>>> + Clone,
    ) -> [Column; 3] {
        let column = |name: &str, end: fn(Self) -> f64| {
            frame::float_column(
                &format!("{prefix}{name}"),
                intervals.clone().map(|own| own.into().map(end)),
            )
        };
        [
            column("mean", |own| own.mean),
            column("lower", |own| own.lower),
            column("upper", |own| own.upper),
        ]
    }
}

/// `2.4 (1.9 to 3.0)`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({} to {})",
            figure(self.mean),
            figure(self.lower),
            figure(self.upper)
        )
    }
}
