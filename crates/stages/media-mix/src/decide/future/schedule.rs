//! How one channel's spend is spread over a plan's geos and dates.

use std::ops::Range;

use marketkit_core::money::{self, CENT, Money};
use marketkit_numeric::advice::{MIN_CHANCE, in_cents};

use super::window::Window;
use super::{PLAN_DRAWS, means};
use crate::data::Panel;
use crate::decide::extremes;
use crate::decide::split::Today;
use crate::interval::mean;
use crate::posterior::Posterior;

/// A date or a geo gets a tenth more for each 3% by which a unit brings more there. Without this
/// pull to the usual pattern, the least edge would send spend to its limits.
const PULL: f64 = 0.3;
const ROUNDS: usize = 20;
const SHAPING_DRAWS: usize = 50;
/// Of the channel's return. Less is not worth a new pattern.
const LEAST_GAIN: f64 = 0.001;

/// Each of its lists has a value for each geo and date.
pub(super) struct Schedule<'a> {
    pub channel: usize,
    pub periods: Range<usize>,
    /// `None` for a channel that was not fitted.
    pub window: Option<Window<'a>>,
    /// The calendar's spend, with which the plan is compared.
    pub usual: Vec<f64>,
    /// That, raised to what is committed.
    start: Vec<f64>,
    pub committed: Vec<Money>,
    /// Of the spend that is not committed.
    pub shares: Vec<f64>,
    /// The exposure that a unit of spend buys.
    pub bought: Vec<f64>,
    panel: &'a Panel,
}

fn normalised(weights: Vec<f64>) -> Option<Vec<f64>> {
    let sum: f64 = weights.iter().sum();
    (sum > 0.005).then(|| weights.iter().map(|weight| weight / sum).collect())
}

/// `total` in whole cents that follow `weights`.
pub(super) fn in_parts(total: Money, weights: &[f64]) -> impl Iterator<Item = Money> {
    money::split(total.0 / CENT, weights).map(|cents| Money(cents * CENT))
}

impl<'a> Schedule<'a> {
    pub fn new(
        posterior: &'a Posterior,
        channel: usize,
        periods: Range<usize>,
        season: &[f64],
        tested: &[Range<usize>],
    ) -> Self {
        let (panel, own) = (&posterior.panel, &posterior.panel.channels[channel]);
        let usual = |geo| panel.usual_spend(channel, geo, periods.clone(), tested);
        let usual = Vec::from_iter((0..panel.geos.len()).flat_map(usual));
        let of_history =
            |spend: &Vec<f64>| vec![spend[..panel.periods].iter().sum(); periods.len()];
        let bought =
            (0..panel.geos.len()).flat_map(|geo| panel.bought(channel, geo, periods.clone()));
        Self {
            channel,
            window: (posterior.effect(channel))
                .map(|effect| Window::new(panel, effect, periods.clone(), season)),
            committed: vec![Money(0); usual.len()],
            shares: normalised(usual.clone())
                .or_else(|| normalised(own.spend.iter().flat_map(of_history).collect()))
                .unwrap_or_else(|| vec![1.0 / usual.len() as f64; usual.len()]),
            bought: bought.collect(),
            start: usual.clone(),
            usual,
            periods,
            panel,
        }
    }

    /// Books `spend` on `cells`, in the pattern that they have.
    pub fn commit(&mut self, cells: &[usize], spend: f64) {
        let mut weights = Vec::from_iter(cells.iter().map(|&cell| self.shares[cell]));
        if weights.iter().all(|&weight| weight == 0.0) {
            weights.fill(1.0);
        }
        for (&cell, part) in cells.iter().zip(in_parts(in_cents(spend), &weights)) {
            self.committed[cell] += part;
            self.start[cell] = self.start[cell].max(self.committed[cell].to_f64());
        }
    }

    /// Once all is committed, makes the start one that [`Schedule::spends`] gives.
    pub fn settle(&mut self) {
        let free = self.start.iter().zip(&self.committed);
        let free = free.map(|(start, committed)| start - committed.to_f64());
        if let Some(shares) = normalised(free.collect()) {
            self.shares = shares;
        }
    }

    /// Leaves what is committed out of the comparison, for a channel whose return is not known.
    pub fn take_as_usual(&mut self) {
        self.usual.clone_from(&self.start);
    }

    pub fn usual_total(&self) -> Money {
        in_cents(self.usual.iter().sum())
    }

    /// Where the optimiser starts.
    pub fn today(&self) -> Today {
        let (lowest, highest) = extremes(self.panel.totals(self.channel, 0..self.panel.periods));
        let dates = self.periods.len();
        let is_on = |date: &usize| {
            let mut cells = (*date..self.usual.len()).step_by(dates);
            cells.any(|cell| self.start[cell] + self.shares[cell] > 0.0)
        };
        let on = (0..dates).filter(is_on).count() as f64;
        Today {
            channel: self.channel,
            spend: in_cents(self.start.iter().sum()),
            seen: (in_cents(lowest * on), in_cents(highest * on)),
            committed: self.committed.iter().copied().sum(),
        }
    }

    /// A `total` that is at least the committed one, in each geo on each date.
    pub fn spends(&self, total: Money) -> Vec<Money> {
        let free = total - self.committed.iter().copied().sum();
        let parts = in_parts(free.max(Money(0)), &self.shares).zip(&self.committed);
        parts.map(|(free, &committed)| committed + free).collect()
    }

    /// With `free` spend on top of what is committed.
    fn exposure_with(&self, free: impl Iterator<Item = f64>) -> Vec<f64> {
        let cells = free.zip(&self.committed).zip(&self.bought);
        cells
            .map(|((free, committed), bought)| (free + committed.to_f64()) * bought)
            .collect()
    }

    fn free(&self, total: f64) -> impl Iterator<Item = f64> {
        let free = (total - self.committed.iter().copied().sum::<Money>().to_f64()).max(0.0);
        self.shares.iter().map(move |share| share * free)
    }

    pub fn exposure(&self, total: f64) -> Vec<f64> {
        self.exposure_with(self.free(total))
    }

    pub fn usual_exposure(&self) -> Vec<f64> {
        let cells = self.usual.iter().zip(&self.bought);
        cells.map(|(spend, bought)| spend * bought).collect()
    }

    /// Moves parts of a `total` to the geos and dates where a unit brings more, each by at most
    /// `most_change`, if that is likely to pay. Returns whether it did.
    pub fn reshape(&mut self, total: f64, most_change: f64, extrapolate: bool) -> bool {
        let before: Vec<f64> = self.free(total).collect();
        let free: f64 = before.iter().sum();
        let Some(window) = self.window.as_ref().filter(|_| free > 0.0) else {
            return false;
        };
        let spends = &self.panel.channels[self.channel].spend;
        let seen = |spend: &Vec<f64>| extremes(spend[..self.panel.periods].iter().copied());
        let seen = Vec::from_iter(spends.iter().map(seen));
        let room = |(cell, &before): (usize, &f64)| {
            let (least, most) = (before * (1.0 - most_change), before * (1.0 + most_change));
            let (lowest, highest) = seen[cell / self.periods.len()];
            let within = |amount: f64| {
                let committed = self.committed[cell].to_f64();
                amount.clamp(
                    before.min(lowest - committed),
                    before.max(highest - committed),
                )
            };
            match extrapolate {
                true => (least.max(0.0), most),
                false => (within(least).max(0.0), within(most)),
            }
        };
        let rooms = Vec::from_iter(before.iter().enumerate().map(room));

        let mut now = before.clone();
        for _ in 0..ROUNDS {
            let exposure = self.exposure_with(now.iter().copied());
            let mut slopes = means(&window.slopes(&exposure, SHAPING_DRAWS));
            (slopes.iter_mut().zip(&self.bought)).for_each(|(slope, bought)| *slope *= bought);
            let usual = marketkit_numeric::statistics::dot(&slopes, &now) / free;
            if !usual.is_normal() {
                return false;
            }
            for ((now, slope), before) in now.iter_mut().zip(slopes).zip(&before) {
                let pull = PULL * (*now / before.max(f64::MIN_POSITIVE) - 1.0);
                *now *= (0.5 * (slope / usual - 1.0 - pull).clamp(-1.0, 1.0)).exp();
            }
            now = scaled_to(free, &now, &rooms);
        }

        let both = [&before, &now].map(|free| self.exposure_with(free.iter().copied()));
        let draws = window.returns(&both, PLAN_DRAWS);
        let (returns, chance) = (
            means(&draws),
            mean(draws.iter().map(|both| f64::from(both[1] > both[0]))),
        );
        let pays = chance >= MIN_CHANCE && returns[1] > returns[0] * (1.0 + LEAST_GAIN);
        if let Some(shares) = normalised(now).filter(|_| pays) {
            self.shares = shares;
        }
        pays
    }
}

/// `amounts` times the one factor with which they add up to `total`, each within its room.
fn scaled_to(total: f64, amounts: &[f64], rooms: &[(f64, f64)]) -> Vec<f64> {
    let times = |factor: f64| {
        let cells = amounts.iter().zip(rooms);
        cells.map(move |(amount, room)| (amount * factor).clamp(room.0, room.1))
    };
    let (mut low, mut high) = (0.0, 4.0);
    for _ in 0..50 {
        let middle = 0.5 * (low + high);
        *if times(middle).sum::<f64>() < total {
            &mut low
        } else {
            &mut high
        } = middle;
    }
    times(high).collect()
}
