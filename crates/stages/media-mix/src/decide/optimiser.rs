//! The best split of each total among curves that need not be concave, by dynamic programming.

/// The room between the least and the most total is cut into this many steps.
const STEPS: f64 = 4_000.0;

/// What a channel may get, and its expected return at even points from the least to the most.
pub(super) struct Choice {
    pub least: f64,
    pub most: f64,
    pub returns: Vec<f64>,
}

impl Choice {
    fn at(&self, above_least: f64) -> f64 {
        let place =
            (above_least / (self.most - self.least).max(f64::MIN_POSITIVE)).min(1.0) * (self.returns.len() - 1) as f64;
        let (below, above) = (self.returns[place.floor() as usize], self.returns[place.ceil() as usize]);
        below + (above - below) * place.fract()
    }
}

pub(super) struct Splits<'a> {
    choices: &'a [Choice],
    step: f64,
    /// The best return of each number of steps above the least total.
    best: Vec<f64>,
    /// For each channel and number of steps for it and those before it, how many it takes.
    taken: Vec<Vec<usize>>,
}

impl<'a> Splits<'a> {
    pub fn new(choices: &'a [Choice]) -> Self {
        let step = (choices.iter().map(|choice| choice.most - choice.least).sum::<f64>() / STEPS).max(1e-9);
        let (mut best, mut taken) = (vec![0.0], Vec::new());
        for choice in choices {
            let returns: Vec<f64> = (0..=((choice.most - choice.least) / step) as usize)
                .map(|steps| choice.at(steps as f64 * step))
                .collect();
            let mut next = vec![(f64::NEG_INFINITY, 0); best.len() + returns.len() - 1];
            for (own, value) in returns.iter().enumerate() {
                for (next, before) in
                    next[own..].iter_mut().zip(&best).filter(|(next, before)| *before + value > next.0)
                {
                    *next = (before + value, own);
                }
            }
            let steps;
            (best, steps) = next.into_iter().unzip();
            taken.push(steps);
        }
        Self { choices, step, best, taken }
    }

    fn least(&self) -> f64 {
        self.choices.iter().map(|choice| choice.least).sum()
    }

    /// Each total, from the least up, with its best return.
    pub fn totals(&self) -> impl DoubleEndedIterator<Item = (f64, f64)> {
        let least = self.least();
        self.best.iter().enumerate().map(move |(steps, &best)| (least + steps as f64 * self.step, best))
    }

    /// What each channel gets. It falls short of `total` by up to a step for each.
    pub fn split(&self, total: f64) -> Vec<f64> {
        let mut left = (((total - self.least()) / self.step).max(0.0) as usize).min(self.best.len() - 1);
        let share = |(choice, taken): (&Choice, &Vec<usize>)| {
            let own = taken[left];
            left -= own;
            choice.least + own as f64 * self.step
        };
        let mut spends: Vec<f64> = self.choices.iter().zip(&self.taken).rev().map(share).collect();
        spends.reverse();
        spends
    }
}
