//! The ways to say what the treated geos would have done without the test.

use marketkit_numeric::statistics::{dot, mean};

use super::noise::Noise;
use super::simplex;
use super::window::{Split, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    SyntheticControl,
    SyntheticDid,
    DifferenceInDifferences,
    TimeBasedRegression,
    BeforeAfter,
    BeforeAfterTrend,
}

impl Method {
    /// Those that can read a test with these control geos.
    pub fn all(split: &Split) -> &'static [Self] {
        if split.controls.is_empty() {
            &[Self::BeforeAfter, Self::BeforeAfterTrend]
        } else {
            &[
                Self::SyntheticControl,
                Self::SyntheticDid,
                Self::DifferenceInDifferences,
                Self::TimeBasedRegression,
            ]
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SyntheticControl => "synthetic_control",
            Self::SyntheticDid => "synthetic_did",
            Self::DifferenceInDifferences => "difference_in_differences",
            Self::TimeBasedRegression => "time_based_regression",
            Self::BeforeAfter => "before_after",
            Self::BeforeAfterTrend => "before_after_trend",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::SyntheticControl => "Synthetic control",
            Self::SyntheticDid => "Synthetic difference in differences",
            Self::DifferenceInDifferences => "Difference in differences",
            Self::TimeBasedRegression => "Time-based regression",
            Self::BeforeAfter => "Before against after",
            Self::BeforeAfterTrend => "Before against after, with the trend",
        }
    }
}

/// One method's reading, for the mean of the treated geos.
#[derive(Clone)]
pub(crate) struct Fit {
    pub method: Method,
    /// Of each control geo in the counterfactual.
    pub weights: Vec<f64>,
    /// Observed less counterfactual, in each period.
    pub gaps: Vec<f64>,
    /// The mean gap in the test.
    pub effect: f64,
    /// Of the effect, by the gap's own history.
    pub deviation: f64,
    /// The root mean square of the gaps before the test, and of their changes from one period to
    /// the next.
    pub misfit: f64,
    pub jitter: f64,
    /// The standard error by the formula of the method's paper, where it has one.
    pub formula_error: Option<f64>,
    /// The weight of each earlier period in the level that the test is compared with.
    baseline: Vec<f64>,
    noise: Noise,
}

impl Fit {
    /// The deviation of the mean gap in the test's first `periods`.
    pub fn deviation_over(&self, periods: usize) -> f64 {
        self.noise.deviation(&self.baseline, periods)
    }
}

impl Window<'_> {
    /// In the order of [`Method::all`].
    pub fn fit_all(&self, split: &Split) -> Vec<Fit> {
        (Method::all(split).iter())
            .map(|&method| self.fit(method, split))
            .collect()
    }

    pub fn fit(&self, method: Method, split: &Split) -> Fit {
        let treated = self.mean_of(&split.treated);
        match method {
            Method::SyntheticControl => self.synthetic(method, split, &treated, 0.0, self.even()),
            Method::SyntheticDid => {
                // Arkhangelsky and others 2021, equation 2.2.
                let ridge = ((split.treated.len() * self.after) as f64).sqrt()
                    * self.variance_of_changes(&split.controls);
                self.synthetic(
                    method,
                    split,
                    &treated,
                    ridge,
                    self.time_weights(&split.controls),
                )
            }
            Method::DifferenceInDifferences => {
                let weights = vec![1.0 / split.controls.len() as f64; split.controls.len()];
                let gaps = self.gaps(&treated, &split.controls, &weights);
                self.finish(method, weights, &gaps, &gaps, self.even())
            }
            Method::TimeBasedRegression => self.regression(split, &treated),
            Method::BeforeAfter | Method::BeforeAfterTrend => self.before_after(method, treated),
        }
    }

    fn even(&self) -> Vec<f64> {
        vec![1.0 / self.before as f64; self.before]
    }

    /// `gaps` lack only the level that `baseline` gives them. The noise is judged on `errors`.
    fn finish(
        &self,
        method: Method,
        weights: Vec<f64>,
        gaps: &[f64],
        errors: &[f64],
        baseline: Vec<f64>,
    ) -> Fit {
        let level = dot(&baseline, gaps);
        let gaps: Vec<f64> = gaps.iter().map(|gap| gap - level).collect();
        let errors = &errors[..self.before];
        let (noise, centre) = (self.noise.fit(errors), mean(errors.iter().copied()));
        let size = |squares: f64| squares.sqrt().max(self.resolution);
        Fit {
            method,
            weights,
            effect: mean(gaps[self.before..].iter().copied()),
            gaps,
            deviation: noise.deviation(&baseline, self.after).max(self.resolution),
            misfit: size(mean(errors.iter().map(|error| (error - centre).powi(2)))),
            jitter: size(mean(
                errors.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)),
            )),
            formula_error: None,
            baseline,
            noise,
        }
    }

    fn synthetic(
        &self,
        method: Method,
        split: &Split,
        treated: &[f64],
        ridge: f64,
        baseline: Vec<f64>,
    ) -> Fit {
        let weights = self.whole.weights(split, ridge);
        let gaps = self.gaps(treated, &split.controls, &weights);
        // Weights follow some of the noise that they were fitted to, so each stretch of the history
        // is judged by weights that did not see it.
        let mut errors = vec![0.0; self.before];
        for (stretch, products) in &self.folds {
            let gaps = self.gaps(treated, &split.controls, &products.weights(split, ridge));
            let level = mean(gaps[..self.before].iter().copied());
            stretch
                .clone()
                .for_each(|period| errors[period] = gaps[period] - level);
        }
        self.finish(method, weights, &gaps, &errors, baseline)
    }

    /// The weights of the earlier periods in which the controls were most as they are in the test.
    fn time_weights(&self, controls: &[usize]) -> Vec<f64> {
        let mut distances: Vec<Vec<f64>> = (controls.iter().map(|&geo| self.series(geo)))
            .map(|series| {
                let (history, test) = series.split_at(self.before);
                let level = mean(test.iter().copied());
                history.iter().map(|value| value - level).collect()
            })
            .collect();
        let mut diagonal = vec![0.0; self.before];
        for (period, square) in diagonal.iter_mut().enumerate() {
            let centre = mean(distances.iter().map(|own| own[period]));
            for own in &mut distances {
                own[period] -= centre;
                *square += own[period] * own[period];
            }
        }
        simplex::nearest(&diagonal, 0.0, |period| {
            let mut column = vec![0.0; self.before];
            for own in &distances {
                let by = own[period];
                column
                    .iter_mut()
                    .zip(own)
                    .for_each(|(sum, value)| *sum += by * value);
            }
            column
        })
    }

    /// Kerman, Wang and Vaver 2017.
    fn regression(&self, split: &Split, treated: &[f64]) -> Fit {
        let line = Line::fit(
            &self.mean_of(&split.controls),
            treated,
            0..self.before,
            self.before,
        );
        let weights = vec![line.slope / split.controls.len() as f64; split.controls.len()];
        let gaps = self.gaps(treated, &split.controls, &weights);
        let fit = self.finish(
            Method::TimeBasedRegression,
            weights,
            &gaps,
            &gaps,
            line.baseline,
        );
        let history = &fit.gaps[..self.before];
        let variance = dot(history, history) / (self.before as f64 - 2.0);
        let leverage = dot(&fit.baseline, &fit.baseline) + 1.0 / self.after as f64;
        Fit {
            formula_error: Some((variance * leverage).sqrt().max(self.resolution)),
            ..fit
        }
    }

    fn before_after(&self, method: Method, mut series: Vec<f64>) -> Fit {
        let pattern = self.noise.pattern(&series[..self.before]);
        series
            .iter_mut()
            .zip(pattern)
            .for_each(|(own, weekday)| *own -= weekday);
        let history = series.clone();
        let latest = |periods: usize| self.before.saturating_sub(periods)..self.before;
        let time: Vec<f64> = (0..series.len()).map(|period| period as f64).collect();
        let line = match method {
            Method::BeforeAfter => Line::fit(
                &vec![0.0; time.len()],
                &series,
                latest(self.after.max(7)),
                self.before,
            ),
            _ => Line::fit(
                &time,
                &series,
                latest((4 * self.after).max(28)),
                self.before,
            ),
        };
        series
            .iter_mut()
            .zip(time)
            .for_each(|(own, time)| *own -= line.slope * time);
        self.finish(method, Vec::new(), &series, &history, line.baseline)
    }
}

/// A least-squares line.
struct Line {
    slope: f64,
    /// The weight of each earlier `y` in what the line predicts for the mean of the test.
    baseline: Vec<f64>,
}

impl Line {
    fn fit(x: &[f64], y: &[f64], periods: std::ops::Range<usize>, before: usize) -> Self {
        let centre = mean(x[periods.clone()].iter().copied());
        let offsets: Vec<f64> = x[periods.clone()].iter().map(|own| own - centre).collect();
        let squares = dot(&offsets, &offsets);
        let scale = if squares > 1e-20 * centre * centre {
            1.0 / squares
        } else {
            0.0
        };
        let reach = mean(x[before..].iter().copied()) - centre;
        let mut baseline = vec![0.0; before];
        for (period, offset) in periods.clone().zip(&offsets) {
            baseline[period] = 1.0 / periods.len() as f64 + offset * reach * scale;
        }
        Self {
            slope: dot(&offsets, &y[periods]) * scale,
            baseline,
        }
    }
}
