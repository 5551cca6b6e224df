//! A channel's return at any total, looked up between levels that the model has worked out.

use marketkit_core::money::Money;

use super::PLAN_DRAWS;
use super::schedule::Schedule;

const STEPS: usize = 32;

pub(super) struct Curve {
    /// Evenly spaced in the root of the spend above the first, since curves bend most near there.
    pub levels: Vec<f64>,
    /// For each draw and level. Empty where the channel has no estimate.
    pub draws: Vec<Vec<f64>>,
}

impl Curve {
    /// For a channel that is not moved.
    pub fn unknown(spend: Money) -> Self {
        Self {
            levels: vec![spend.to_f64()],
            draws: Vec::new(),
        }
    }

    /// From the committed spend up to `most`.
    pub fn new(schedule: &Schedule, most: f64) -> Self {
        let least = schedule.today().committed.to_f64();
        let level = |step: usize| least + (most - least) * (step as f64 / STEPS as f64).powi(2);
        let levels: Vec<f64> = (0..=STEPS).map(level).collect();
        let exposures = Vec::from_iter(levels.iter().map(|&level| schedule.exposure(level)));
        let window = schedule.window.as_ref();
        Self {
            draws: window.map_or(Vec::new(), |own| own.returns(&exposures, PLAN_DRAWS)),
            levels,
        }
    }

    pub fn most(&self) -> f64 {
        self.levels[self.levels.len() - 1]
    }

    /// For each draw, the return at each of `spends`, by the cubic through the four nearest levels.
    /// The report's `planner.js` looks them up in the same way.
    pub fn at(&self, spends: &[f64]) -> Vec<Vec<f64>> {
        let nearest = |spend: &f64| {
            let share = (spend - self.levels[0]) / (self.most() - self.levels[0]);
            let place = share.max(0.0).sqrt() * STEPS as f64;
            let first = (place as usize).saturating_sub(1).min(STEPS - 3);
            let weight = |own: usize| {
                let others = (0..4).filter(|&other| other != own);
                let factor = |other| (place - (first + other) as f64) / (own as f64 - other as f64);
                others.map(factor).product::<f64>()
            };
            (first, [0, 1, 2, 3].map(weight))
        };
        let places = Vec::from_iter(spends.iter().map(nearest));
        let of_draw = |returns: &Vec<f64>| {
            let at = |(first, weights): &(usize, [f64; 4])| {
                marketkit_numeric::statistics::dot(weights, &returns[*first..first + 4])
            };
            places.iter().map(at).collect()
        };
        self.draws.iter().map(of_draw).collect()
    }
}
