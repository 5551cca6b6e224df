//! The geos' series cut into a history and a test, with the sums that every fit on them shares.

use std::ops::Range;

use marketkit_numeric::statistics::mean;

use super::noise::NoiseModel;
use super::simplex;

const FOLDS: usize = 4;

/// The KPI on one calendar.
#[derive(Clone, Default)]
pub(crate) struct Series {
    /// For each geo, a value in each period.
    pub geos: Vec<Vec<f64>>,
    /// Of each period, if they are days.
    pub weekdays: Vec<usize>,
}

/// Which geos are treated, and which they are compared with.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Split {
    pub treated: Vec<usize>,
    pub controls: Vec<usize>,
}

impl Split {
    /// `treated` against the rest of `geos`.
    pub fn among(treated: Vec<usize>, geos: impl IntoIterator<Item = usize>) -> Self {
        let controls = geos
            .into_iter()
            .filter(|geo| !treated.contains(geo))
            .collect();
        Self { treated, controls }
    }
}

/// A test of `after` periods that follows `before` periods. Nothing later is seen.
pub(crate) struct Window<'a> {
    series: &'a Series,
    pub before: usize,
    pub after: usize,
    pub(super) whole: Products,
    /// Stretches of the history, each with the products of the rest.
    pub(super) folds: Vec<(Range<usize>, Products)>,
    pub(super) noise: NoiseModel,
    /// Gaps below this are rounding.
    pub(super) resolution: f64,
    /// Each geo's mean in the history.
    levels: Vec<f64>,
    /// For each geo, the sum of its changes from one period to the next, and of their squares.
    changes: Vec<(f64, f64)>,
}

/// The inner products of the geos' series, each less its mean, over some periods.
pub(super) struct Products {
    rows: Vec<Vec<f64>>,
    periods: usize,
}

impl<'a> Window<'a> {
    pub fn new(series: &'a Series, before: usize, after: usize) -> Self {
        let histories = || series.geos.iter().map(|geo| &geo[..before]);
        let centred: Vec<Vec<f64>> = histories()
            .map(|history| {
                let centre = mean(history.iter().copied());
                history.iter().map(|value| value - centre).collect()
            })
            .collect();
        let whole = Products::of(&centred, 0..before);
        let fold = |fold: usize| {
            let stretch = fold * before / FOLDS..(fold + 1) * before / FOLDS;
            (stretch.clone(), whole.without(&centred, stretch))
        };
        let changes = |history: &[f64]| {
            let squares = history.windows(2).map(|pair| (pair[1] - pair[0]).powi(2));
            (history[before - 1] - history[0], squares.sum())
        };
        Self {
            series,
            before,
            after,
            folds: (0..FOLDS).map(fold).collect(),
            whole,
            noise: NoiseModel::new(before, &series.weekdays),
            resolution: 1e-10 * mean(histories().flatten().map(|value| value.abs())).max(1e-9),
            levels: histories().map(|own| mean(own.iter().copied())).collect(),
            changes: histories().map(changes).collect(),
        }
    }

    pub fn series(&self, geo: usize) -> &[f64] {
        &self.series.geos[geo][..self.before + self.after]
    }

    pub(super) fn level(&self, geos: &[usize]) -> f64 {
        mean(geos.iter().map(|&geo| self.levels[geo]))
    }

    pub fn mean_of(&self, geos: &[usize]) -> Vec<f64> {
        let weights = vec![-1.0 / geos.len() as f64; geos.len()];
        self.gaps(&vec![0.0; self.before + self.after], geos, &weights)
    }

    /// `treated` less the weighted `controls`.
    pub(super) fn gaps(&self, treated: &[f64], controls: &[usize], weights: &[f64]) -> Vec<f64> {
        let mut gaps = treated.to_vec();
        for (&geo, weight) in controls.iter().zip(weights).filter(|own| *own.1 != 0.0) {
            (gaps.iter_mut().zip(self.series(geo))).for_each(|(gap, value)| *gap -= weight * value);
        }
        gaps
    }

    pub(super) fn variance_of_changes(&self, geos: &[usize]) -> f64 {
        let count = (geos.len() * (self.before - 1)) as f64;
        let sum: f64 = geos.iter().map(|&geo| self.changes[geo].0).sum();
        let squares: f64 = geos.iter().map(|&geo| self.changes[geo].1).sum();
        ((squares - sum * sum / count) / (count - 1.0)).max(0.0)
    }
}

impl Products {
    fn of(centred: &[Vec<f64>], periods: Range<usize>) -> Self {
        let mut rows = vec![vec![0.0; centred.len()]; centred.len()];
        for period in periods.clone() {
            let values: Vec<f64> = centred.iter().map(|geo| geo[period]).collect();
            for (row, by) in rows.iter_mut().zip(&values) {
                row.iter_mut()
                    .zip(&values)
                    .for_each(|(sum, value)| *sum += by * value);
            }
        }
        Self {
            rows,
            periods: periods.len(),
        }
    }

    fn without(&self, centred: &[Vec<f64>], stretch: Range<usize>) -> Self {
        let sums: Vec<f64> = centred
            .iter()
            .map(|geo| geo[stretch.clone()].iter().sum())
            .collect();
        let periods = self.periods - stretch.len();
        let mut rows = Self::of(centred, stretch).rows;
        for (a, row) in rows.iter_mut().enumerate() {
            for (b, product) in row.iter_mut().enumerate() {
                *product = self.rows[a][b] - *product - sums[a] * sums[b] / periods as f64;
            }
        }
        Self { rows, periods }
    }

    /// The controls' weights that best follow the treated geos' mean, but for a constant. `ridge`
    /// is the penalty for each period.
    pub fn weights(&self, split: &Split, ridge: f64) -> Vec<f64> {
        let with_treated =
            |&geo: &usize| mean(split.treated.iter().map(|&own| self.rows[geo][own]));
        let square = mean(split.treated.iter().map(with_treated));
        let offsets: Vec<f64> = (split.controls.iter())
            .map(|geo| with_treated(geo) - square / 2.0)
            .collect();
        let product = |a: usize, b: usize| {
            self.rows[split.controls[a]][split.controls[b]] - offsets[a] - offsets[b]
        };
        let places = || 0..split.controls.len();
        let diagonal: Vec<f64> = places().map(|own| product(own, own)).collect();
        simplex::nearest(&diagonal, ridge * self.periods as f64, |a| {
            places().map(|b| product(a, b)).collect()
        })
    }
}
