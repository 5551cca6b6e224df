//! How much the gaps of geos of a given size usually swing, as the placebo tests show it.
//!
//! A set of geos whose history is calmer than that was partly lucky, above all if a design picked
//! it for its calm. Taken at its word, it would raise a false alarm in a fifth of all tests.

use marketkit_numeric::statistics::{mean, median};

/// The part of unusual calm that is taken for luck.
const LUCK: f64 = 0.4;
const MIN_SETS: usize = 5;

/// A line through the logarithms of sets' levels and deviations.
pub(super) struct Usual {
    slope: f64,
    intercept: f64,
}

impl Usual {
    /// From the mean KPI and the deviation of each set. `None` where too few sell anything.
    pub fn fit(sets: impl Iterator<Item = (f64, f64)>) -> Option<Self> {
        let points: Vec<(f64, f64)> = sets
            .filter(|own| own.0 > 0.0)
            .map(|(level, deviation)| (level.ln(), deviation.ln()))
            .collect();
        let centre = mean(points.iter().map(|own| own.0));
        let variance = mean(points.iter().map(|own| (own.0 - centre).powi(2)));
        let covariance = mean(points.iter().map(|own| (own.0 - centre) * own.1));
        let slope = (covariance / variance.max(1e-12)).clamp(0.0, 1.0);
        (points.len() >= MIN_SETS).then(|| Self {
            slope,
            intercept: median(points.iter().map(|own| own.1 - slope * own.0)),
        })
    }

    /// The factor of 1 or more by which a set's `deviation` is raised.
    pub fn widening(&self, level: f64, deviation: f64) -> f64 {
        let usual = self.intercept.exp() * level.max(0.0).powf(self.slope);
        (usual / deviation).max(1.0).powf(LUCK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_set_that_is_calm_for_its_size_is_widened() {
        // Deviations are the root of the level, so 20 is usual at 400. And 32 to the 0.4 is 4.
        let sets = [1.0, 4.0, 9.0, 16.0, 25.0_f64].map(|level| (level, level.sqrt()));
        let usual = Usual::fit(sets.into_iter()).unwrap();
        assert!((usual.widening(400.0, 20.0 / 32.0) - 4.0).abs() < 1e-9);
        assert_eq!(usual.widening(400.0, 50.0), 1.0);
    }
}
