//! 95% intervals and tests for shares, counts and means.

use marketkit_numeric::statistics::{Z_95, gamma_factor, wilson};
use statrs::distribution::{ChiSquared, ContinuousCDF, Gamma, Normal, StudentsT};

const TAIL: f64 = 0.025;

pub(crate) type Bounds = (f64, f64);

/// `total` over `count` people, with the sum of their squares.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub count: f64,
    pub total: f64,
    pub squares: f64,
}

impl Sample {
    pub fn mean(self) -> f64 {
        self.total / self.count
    }

    /// The variance of the mean.
    pub fn variance(self) -> f64 {
        ((self.squares - self.total * self.mean()) / (self.count - 1.0) / self.count).max(0.0)
    }
}

/// For the mean of a Poisson count (Garwood 1936).
pub(crate) fn poisson(count: f64) -> Option<Bounds> {
    let quantile = |shape: f64, share: f64, z: f64| match shape {
        ..1e-3 => Some(0.0),
        ..1e4 => Some(Gamma::new(shape, 1.0).ok()?.inverse_cdf(share)),
        _ => Some(shape * gamma_factor(1.0 / shape, z)),
    };
    quantile(count, TAIL, -Z_95)
        .zip(quantile(count + 1.0, 1.0 - TAIL, Z_95))
        .filter(|_| count >= 0.0)
}

pub(crate) fn mean_bounds(own: Sample) -> Option<Bounds> {
    let half = StudentsT::new(0.0, 1.0, own.count - 1.0)
        .ok()
        .map(|t| t_quantile(t, 1.0 - TAIL))?
        * own.variance().sqrt();
    Some((own.mean() - half, own.mean() + half))
}

/// statrs' inverse loses digits, and then time, as the degrees of freedom grow. There the first two
/// terms of Fisher's series do better.
pub(crate) fn t_quantile(t: StudentsT, share: f64) -> f64 {
    let (z, freedom) = (Normal::standard().inverse_cdf(share), t.freedom());
    if freedom < 500.0 {
        return t.inverse_cdf(share);
    }
    z + (z.powi(3) + z) / (4.0 * freedom)
        + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * freedom * freedom)
}

/// How one group differs from another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contrast {
    pub difference: Option<Bounds>,
    /// Of the ratio less 1.
    pub lift: Option<Bounds>,
    pub p_value: Option<f64>,
}

/// The difference by Newcombe (1998, method 10), the ratio by Katz (1978), and the pooled z test.
pub(crate) fn of_shares(a: Sample, b: Sample) -> Contrast {
    let (p, q) = (a.mean(), b.mean());
    let difference = wilson(a.total, a.count)
        .zip(wilson(b.total, b.count))
        .map(|(own, other)| {
            (
                p - q - (p - own.0).hypot(other.1 - q),
                p - q + (own.1 - p).hypot(q - other.0),
            )
        });
    let pooled = (a.total + b.total) / (a.count + b.count);
    let z = (p - q) / (pooled * (1.0 - pooled) * (1.0 / a.count + 1.0 / b.count)).sqrt();
    Contrast {
        difference,
        lift: log_ratio(p, q, (1.0 - p) / a.total + (1.0 - q) / b.total, Z_95),
        p_value: z.is_finite().then(|| 2.0 * Normal::standard().sf(z.abs())),
    }
}

/// The distribution of a difference of means over its standard error. `None` where nothing varies.
pub(crate) fn welch(a: Sample, b: Sample) -> Option<StudentsT> {
    let freedom = (a.variance() + b.variance()).powi(2)
        / (a.variance().powi(2) / (a.count - 1.0) + b.variance().powi(2) / (b.count - 1.0));
    StudentsT::new(0.0, 1.0, freedom)
        .ok()
        .filter(|_| a.count.min(b.count) > 1.0)
}

/// The difference by Welch's t, and the ratio by the delta method on its logarithm.
pub(crate) fn of_means(a: Sample, b: Sample) -> Contrast {
    let (gap, variance) = (a.mean() - b.mean(), a.variance() + b.variance());
    let Some(t) = welch(a, b) else {
        return Contrast::default();
    };
    let half = t_quantile(t, 1.0 - TAIL) * variance.sqrt();
    Contrast {
        difference: Some((gap - half, gap + half)),
        lift: ratio_of_means(a, b, Z_95),
        p_value: Some(2.0 * t.sf(gap.abs() / variance.sqrt())),
    }
}

/// The ratio less 1, so many standard `errors` of its logarithm to each side.
pub(crate) fn ratio_of_means(a: Sample, b: Sample, errors: f64) -> Option<Bounds> {
    let variance = a.variance() / a.mean().powi(2) + b.variance() / b.mean().powi(2);
    log_ratio(a.mean(), b.mean(), variance, errors)
}

fn log_ratio(a: f64, b: f64, variance: f64, errors: f64) -> Option<Bounds> {
    let factor = (errors * variance.sqrt()).exp();
    (a > 0.0 && b > 0.0 && factor.is_finite()).then(|| (a / b / factor - 1.0, a / b * factor - 1.0))
}

/// The chance of a split at least this far from `share`, where `part` of `all` fell on one side.
pub(crate) fn split_p_value(part: f64, all: f64, share: f64) -> f64 {
    let statistic = (part - all * share).powi(2) / (all * share * (1.0 - share));
    ChiSquared::new(1.0).map_or(1.0, |chi| chi.sf(statistic))
}
