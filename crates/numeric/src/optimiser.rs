//! The split of a budget with the highest return, for media mix and for campaigns alike.
//!
//! Curves that only ever flatten are filled steepest part first. Any others go through dynamic
//! programming.

use std::cell::OnceCell;

use marketkit_core::prelude::*;

use marketkit_core::money::CENT;

/// Dynamic programming cuts the room between the least and the most total into this many steps.
const STEPS: f64 = 4_000.0;

/// Refuses the parameter `name` of a plan if it is negative or too large.
pub fn check_amount(name: &str, amount: Option<f64>) -> Result<()> {
    if amount.is_some_and(|amount| !(0.0..1e15).contains(&amount)) {
        return Err(Error::usage(format!("`{name}` is negative or too large"))
            .fix("give 0 or more")
            .about(name));
    }
    Ok(())
}

/// Limits in money over the plan's period. They hold in place of the usual ones.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The least that it gets.
    pub min: Option<f64>,
    /// The most.
    pub max: Option<f64>,
}

impl Limits {
    /// Refuses limits that are negative or crossed. `name` is whose they are.
    pub fn check(&self, name: &str) -> Result<()> {
        let (fault, fix) = match (self.min, self.max) {
            (min, max)
                if min
                    .into_iter()
                    .chain(max)
                    .any(|limit| !(0.0..1e15).contains(&limit)) =>
            {
                ("is negative or too large", "give 0 or more")
            }
            (Some(min), Some(max)) if min > max => ("has its `min` above its `max`", "swap them"),
            _ => return Ok(()),
        };
        Err(
            Error::usage(format!("the limit of {} {fault}", words::quoted(name)))
                .fix(fix)
                .about("limits"),
        )
    }

    /// The least and the most. A limit on one side leaves the usual bound on the other.
    pub fn around(&self, min_spend: Money, max_spend: Money) -> (Money, Money) {
        let (min, max) = (self.min.map(Money::from_f64), self.max.map(Money::from_f64));
        (
            min.unwrap_or(min_spend.min(max.unwrap_or(min_spend))),
            max.unwrap_or(max_spend.max(min.unwrap_or(max_spend))),
        )
    }
}

/// What one channel or campaign may get, and its expected return at even points from the least to
/// the most.
#[derive(Clone, Debug)]
pub struct Choice {
    min_spend: Money,
    max_spend: Money,
    returns: Vec<f64>,
}

impl Choice {
    /// `returns` gives the return at each of the amounts that it is given.
    pub fn new(
        min_spend: Money,
        max_spend: Money,
        points: usize,
        returns: impl FnOnce(&[f64]) -> Vec<f64>,
    ) -> Self {
        let at = |point: usize| {
            min_spend.to_f64() + (max_spend - min_spend).to_f64() * point as f64 / points as f64
        };
        Self {
            min_spend,
            max_spend,
            returns: returns(&(0..=points).map(at).collect::<Vec<_>>()),
        }
    }

    /// With no room around `amount`, which is within its limits.
    pub(crate) fn held_at(&self, amount: Money) -> Self {
        Self {
            min_spend: amount,
            max_spend: amount,
            returns: vec![self.at((amount - self.min_spend).to_f64()); 2],
        }
    }

    pub(crate) fn can_move(&self) -> bool {
        self.min_spend < self.max_spend
    }

    fn room(&self) -> f64 {
        (self.max_spend - self.min_spend).to_f64()
    }

    fn at(&self, above_min: f64) -> f64 {
        let place = (above_min / self.room().max(f64::MIN_POSITIVE)).min(1.0)
            * (self.returns.len() - 1) as f64;
        let (below, above) = (
            self.returns[place.floor() as usize],
            self.returns[place.ceil() as usize],
        );
        below + (above - below) * place.fract()
    }

    fn is_concave(&self) -> bool {
        self.returns
            .windows(3)
            .all(|three| three[0] + three[2] <= 2.0 * three[1] + 1e-12 * three[1].abs())
    }
}

/// Finds the best split among some [`Choice`]s, for one total or for all.
#[derive(Debug)]
pub struct Optimiser<'a> {
    choices: &'a [Choice],
    grid: OnceCell<Grid>,
}

#[derive(Debug)]
struct Grid {
    step: f64,
    /// The best return of each number of steps above the least total.
    best: Vec<f64>,
    /// For each choice and number of steps for it and those before it, how many it takes.
    taken: Vec<Vec<usize>>,
}

impl<'a> Optimiser<'a> {
    /// Prepares to split any total among `choices`.
    pub fn new(choices: &'a [Choice]) -> Self {
        Self {
            choices,
            grid: OnceCell::new(),
        }
    }

    /// Each total, from the least up, with its best return.
    pub fn totals(&self) -> impl DoubleEndedIterator<Item = (f64, f64)> {
        let min_total = self.min_total().to_f64();
        let grid = self.grid();
        grid.best
            .iter()
            .enumerate()
            .map(move |(steps, &best)| (min_total + steps as f64 * grid.step, best))
    }

    /// What each gets. Where the limits allow `total`, the parts add up to it exactly.
    pub fn split(&self, total: Money) -> Vec<Money> {
        let spare = (total - self.min_total()).to_f64().max(0.0);
        let extras = if self.choices.iter().all(Choice::is_concave) {
            self.steepest_first(spare)
        } else {
            self.on_grid(spare)
        };
        let in_cents = |(choice, extra): (&Choice, f64)| {
            Money((choice.min_spend + Money::from_f64(extra)).0 / CENT * CENT)
                .clamp(choice.min_spend, choice.max_spend)
        };
        let mut parts: Vec<Money> = self.choices.iter().zip(extras).map(in_cents).collect();
        // What the steps and the cents leave over goes first to those that lie between their
        // limits.
        let mut left = total - parts.iter().copied().sum();
        let mut order = Vec::from_iter(parts.iter_mut().zip(self.choices));
        order.sort_by_key(|(part, choice)| {
            std::cmp::Reverse((choice.max_spend - **part).min(**part - choice.min_spend))
        });
        for (part, choice) in order {
            let settled = (*part + left).clamp(choice.min_spend, choice.max_spend);
            (left, *part) = (left - (settled - *part), settled);
        }
        parts
    }

    /// The totals that the limits allow.
    pub fn range(&self) -> std::ops::RangeInclusive<Money> {
        self.min_total()..=self.choices.iter().map(|choice| choice.max_spend).sum()
    }

    fn min_total(&self) -> Money {
        self.choices.iter().map(|choice| choice.min_spend).sum()
    }

    fn steepest_first(&self, mut spare: f64) -> Vec<f64> {
        let mut pieces: Vec<(f64, f64, usize)> = Vec::new();
        for (index, choice) in self
            .choices
            .iter()
            .enumerate()
            .filter(|(_, choice)| choice.room() > 0.0)
        {
            let width = choice.room() / (choice.returns.len() - 1) as f64;
            pieces.extend(
                choice
                    .returns
                    .windows(2)
                    .map(|two| ((two[1] - two[0]) / width, width, index)),
            );
        }
        pieces.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut extras = vec![0.0; self.choices.len()];
        for (_, width, index) in pieces {
            extras[index] += width.min(spare);
            spare -= width.min(spare);
        }
        extras
    }

    fn on_grid(&self, spare: f64) -> Vec<f64> {
        let grid = self.grid();
        let mut left = ((spare / grid.step) as usize).min(grid.best.len() - 1);
        let take = |taken: &Vec<usize>| {
            let own = taken[left];
            left -= own;
            own as f64 * grid.step
        };
        let mut extras: Vec<f64> = grid.taken.iter().rev().map(take).collect();
        extras.reverse();
        extras
    }

    fn grid(&self) -> &Grid {
        self.grid.get_or_init(|| {
            let step = (self.choices.iter().map(Choice::room).sum::<f64>() / STEPS).max(1e-9);
            let (mut best, mut taken) = (vec![0.0], Vec::new());
            for choice in self.choices {
                let returns: Vec<f64> = (0..=(choice.room() / step) as usize)
                    .map(|steps| choice.at(steps as f64 * step))
                    .collect();
                let mut next = vec![(f64::NEG_INFINITY, 0); best.len() + returns.len() - 1];
                for (own, value) in returns.iter().enumerate() {
                    for (next, before) in next[own..]
                        .iter_mut()
                        .zip(&best)
                        .filter(|(next, before)| *before + value > next.0)
                    {
                        *next = (before + value, own);
                    }
                }
                let steps;
                (best, steps) = next.into_iter().unzip();
                taken.push(steps);
            }
            Grid { step, best, taken }
        })
    }
}
