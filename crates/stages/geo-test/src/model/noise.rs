//! How far a gap between two series may wander by chance, judged by how it did before the test.
//!
//! The gap is a level, white noise, an autoregression and perhaps a drift. A short history cannot
//! tell how much there is of each, so a grid of mixtures is weighed by their likelihoods.

use marketkit_numeric::statistics::{dot, mean};

const PERSISTENCES: [f64; 5] = [0.4, 0.7, 0.9, 0.97, 0.998];
/// Their prior weights, and that of each shape that is only white noise.
const PRIORS: [f64; 5] = [2.0, 1.3, 0.8, 0.5, 0.4];
const WHITE_PRIOR: f64 = 4.0;
/// The variance of the autoregression's steps, over that of the white noise.
const STEPS: [f64; 6] = [0.0, 0.01, 0.06, 0.3, 2.0, 30.0];
const SHAPES: usize = PERSISTENCES.len() * STEPS.len();
/// Zellner's g for the drift, with its prior chance.
const DRIFTS: [(f64, f64); 3] = [(0.0, 0.91), (10.0, 0.055), (200.0, 0.035)];
/// With fewer days, weekdays cannot be told from noise.
const MIN_DAYS_FOR_WEEKDAYS: usize = 21;

type Lanes = [f64; SHAPES];

fn persistence(shape: usize) -> f64 {
    PERSISTENCES[shape / STEPS.len()]
}

fn prior(shape: usize) -> f64 {
    if shape.is_multiple_of(STEPS.len()) {
        WHITE_PRIOR
    } else {
        PRIORS[shape / STEPS.len()]
    }
}

fn stationary_variance(shape: usize) -> f64 {
    STEPS[shape % STEPS.len()] / (1.0 - persistence(shape).powi(2))
}

/// One period of the Kalman filter of each shape.
struct Step {
    gain: Lanes,
    precision: Lanes,
    /// The filter's innovations for a constant, and for time.
    level: Lanes,
    time: Lanes,
}

/// All that depends only on the calendar.
pub(super) struct NoiseModel {
    steps: Vec<Step>,
    log_determinant: Lanes,
    /// The products of level with level, level with time, and time with time.
    products: [Lanes; 3],
    /// Of every period, the test's too. Empty where they are not allowed for.
    weekdays: Vec<usize>,
}

/// What one gap's history says.
#[derive(Clone)]
pub(super) struct Noise {
    mixtures: Vec<Mixture>,
    /// What each period's weekday adds.
    pattern: Vec<f64>,
}

#[derive(Clone)]
struct Mixture {
    shape: usize,
    chance: f64,
    variance: f64,
    squared_drift: f64,
}

impl NoiseModel {
    pub fn new(before: usize, weekdays: &[usize]) -> Self {
        let mut variance: Lanes = std::array::from_fn(stationary_variance);
        let (mut level, mut time) = ([0.0; SHAPES], [0.0; SHAPES]);
        let (mut log_determinant, mut products) = ([0.0; SHAPES], [[0.0; SHAPES]; 3]);
        let mut steps = Vec::new();
        for period in 0..before {
            let step = Step {
                gain: variance.map(|own| own / (own + 1.0)),
                precision: variance.map(|own| 1.0 / (own + 1.0)),
                level: level.map(|own| 1.0 - own),
                time: time.map(|own| period as f64 - own),
            };
            for shape in 0..SHAPES {
                let (rho, gain, precision) =
                    (persistence(shape), step.gain[shape], step.precision[shape]);
                log_determinant[shape] -= precision.ln();
                products[0][shape] += precision * step.level[shape].powi(2);
                products[1][shape] += precision * step.level[shape] * step.time[shape];
                products[2][shape] += precision * step.time[shape].powi(2);
                level[shape] = rho * (level[shape] + gain * step.level[shape]);
                time[shape] = rho * (time[shape] + gain * step.time[shape]);
                variance[shape] = rho * rho * gain + STEPS[shape % STEPS.len()];
            }
            steps.push(step);
        }
        let weekdays = if before >= MIN_DAYS_FOR_WEEKDAYS {
            weekdays
        } else {
            &[]
        };
        Self {
            steps,
            log_determinant,
            products,
            weekdays: weekdays.into(),
        }
    }

    /// What each period's weekday adds to `history`. Empty where weekdays are not allowed for.
    pub fn pattern(&self, history: &[f64]) -> Vec<f64> {
        if self.weekdays.is_empty() {
            return Vec::new();
        }
        let mut sums = [(0.0, 0.0); 7];
        for (period, value) in history.iter().enumerate() {
            // Against the week around it, so that a trend is not taken for a pattern.
            let week = &history[period.saturating_sub(3).min(history.len() - 7)..][..7];
            let (sum, count) = &mut sums[self.weekdays[period]];
            (*sum, *count) = (*sum + value - mean(week.iter().copied()), *count + 1.0_f64);
        }
        let effect = |&day: &usize| sums[day].0 / sums[day].1.max(1.0);
        self.weekdays.iter().map(effect).collect()
    }

    /// `history` has a gap for each period before the test.
    pub fn fit(&self, history: &[f64]) -> Noise {
        let pattern = self.pattern(history);
        let centre = mean(history.iter().copied());
        let persistences: Lanes = std::array::from_fn(persistence);
        let [mut state, mut squares, mut with_level, mut with_time] = [[0.0; SHAPES]; 4];
        for (period, (value, step)) in history.iter().zip(&self.steps).enumerate() {
            let value = value - centre - pattern.get(period).unwrap_or(&0.0);
            for shape in 0..SHAPES {
                let surprise = value - state[shape];
                let weighted = surprise * step.precision[shape];
                squares[shape] += weighted * surprise;
                with_level[shape] += weighted * step.level[shape];
                with_time[shape] += weighted * step.time[shape];
                state[shape] = persistences[shape] * (state[shape] + step.gain[shape] * surprise);
            }
        }
        let count = history.len() as f64 - 1.0;
        let freedom = count - if pattern.is_empty() { 0.0 } else { 6.0 };
        let mut mixtures = Vec::with_capacity(SHAPES * DRIFTS.len());
        for shape in 0..SHAPES {
            let [levels, crossed, times] = self.products.each_ref().map(|own| own[shape]);
            let squares = squares[shape] - with_level[shape].powi(2) / levels;
            let with_time = with_time[shape] - with_level[shape] * crossed / levels;
            let times = times - crossed * crossed / levels;
            for (g, chance) in DRIFTS {
                let kept = g / (1.0 + g);
                let rest = (squares - kept * with_time * with_time / times).max(1e-300);
                let variance = rest / (freedom - 2.0).max(1.0);
                let penalty = self.log_determinant[shape]
                    + (levels * (1.0 + g) / (chance * prior(shape)).powi(2)).ln();
                mixtures.push(Mixture {
                    shape,
                    chance: -0.5 * (penalty + count * rest.ln()),
                    variance,
                    squared_drift: (kept * with_time / times).powi(2) + variance * kept / times,
                });
            }
        }
        let best = mixtures
            .iter()
            .map(|own| own.chance)
            .fold(f64::MIN, f64::max);
        mixtures
            .iter_mut()
            .for_each(|own| own.chance = (own.chance - best).exp());
        Noise { mixtures, pattern }
    }
}

impl Noise {
    /// The standard deviation of the mean gap over the `after` periods that follow the history,
    /// less the history weighted by `baseline`, which adds up to 1.
    pub fn deviation(&self, baseline: &[f64], after: usize) -> f64 {
        let contrast: Vec<f64> = (baseline.iter().map(|weight| -weight))
            .chain(std::iter::repeat_n(1.0 / after as f64, after))
            .collect();
        let white = dot(&contrast, &contrast);
        let (mut carried, mut crossed, mut distance) = ([0.0; 5], [0.0; 5], 0.0);
        for (period, weight) in contrast.iter().enumerate() {
            distance += weight * period as f64;
            for (index, rho) in PERSISTENCES.iter().enumerate() {
                crossed[index] += weight * carried[index];
                carried[index] = rho * (carried[index] + weight);
            }
        }
        let by_weekday = dot(&contrast, &self.pattern).powi(2);
        let (mut sum, mut chances) = (0.0, 0.0);
        for own in &self.mixtures {
            let correlated = (white + 2.0 * crossed[own.shape / STEPS.len()]).max(0.0);
            let variance = own.variance * (white + stationary_variance(own.shape) * correlated)
                + own.squared_drift * distance * distance;
            sum += own.chance * (variance + by_weekday).max(1e-300).ln();
            chances += own.chance;
        }
        // The geometric mean, which an unlikely but wild mixture cannot carry off.
        (0.5 * sum / chances).exp()
    }
}
