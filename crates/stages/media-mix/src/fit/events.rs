//! Finding what a smooth baseline misses: holidays, sharp seasonal peaks, one-off events, shifts in
//! level, and channels whose strength changes.
//!
//! Left out, they go to whichever channels spent more at the time. Each is added, best first, while
//! the data gives enough evidence for it beside the channels and the drift; the rest are shrunk to
//! nothing.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use marketkit_core::chrono::Datelike;
use marketkit_numeric::statistics::dot;

use super::basis::{Basis, SEASON, TREND, Term, has_seasons};
use super::density::{Density, State};
use super::model::{Events, Model, time_line};
use crate::data::{Control, Panel, Period};

const ONE_OFF: &str = "one-off events";
/// The gains in log likelihood that a holiday, a seasonal peak and a change in all channels need.
/// With them, about one history in five that has no event gets one.
const PENALTIES: (f64, f64, f64) = (5.0, 7.5, 4.0);
const MAX_EVENTS: usize = 60;
/// With fewer periods than this for each channel, the channels stay as they were fitted while
/// events are sought.
const PERIODS_PER_CHANNEL: usize = 6;

#[derive(PartialEq)]
enum Kind {
    /// A part of the baseline.
    Part(String),
    Change(Option<usize>),
}

struct Candidate {
    kind: Kind,
    /// The gain in log likelihood that it needs. The more candidates a kind has, the more.
    penalty: f64,
    /// The dates on which it is not 0, with its values.
    cells: Vec<(usize, f64)>,
}

fn candidates(panel: &Panel, holidays: &[Control]) -> Vec<Candidate> {
    let (periods, dates, mut all) = (panel.periods, panel.dates.len(), Vec::new());
    let mut add = |part: &str, penalty: f64, cells: &mut dyn Iterator<Item = (usize, f64)>| {
        all.push(Candidate {
            kind: Kind::Part(part.into()),
            penalty,
            cells: cells.filter(|cell| cell.1 > 1e-3).collect(),
        });
    };
    for holiday in holidays {
        add(
            &holiday.name,
            PENALTIES.0,
            &mut holiday.values[0].iter().copied().enumerate(),
        );
    }
    let (among_periods, week) = ((periods as f64).ln(), panel.period.count(7.0));
    let lengths: &[usize] = if panel.period == Period::Day {
        &[1, 3, 7]
    } else {
        &[1, 2]
    };
    for (start, &length) in
        (0..periods).flat_map(|start| lengths.iter().map(move |length| (start, length)))
    {
        let penalty = among_periods + 3.0 + f64::from(length > 1);
        add(
            ONE_OFF,
            penalty,
            &mut (start..periods.min(start + length)).map(|date| (date, 1.0)),
        );
    }
    for start in (4 * week..periods.saturating_sub(4 * week)).step_by(week) {
        add(
            TREND,
            among_periods + 2.5,
            &mut (start..dates).map(|date| (date, 1.0)),
        );
    }
    let widths = [4.0, 8.0, 14.0, 24.0]
        .into_iter()
        .filter(|&width| has_seasons(panel) && 2.0 * width >= panel.period.days());
    for (width, peak) in
        widths.flat_map(|width| (0..73).map(move |step| (width, f64::from(step) * 5.0)))
    {
        let height = |day: u32| {
            let distance = (f64::from(day) - peak).abs();
            (-0.5 * (distance.min(365.25 - distance) / width).powi(2)).exp()
        };
        add(
            SEASON,
            PENALTIES.1,
            &mut panel
                .dates
                .iter()
                .map(|date| height(date.ordinal()))
                .enumerate(),
        );
    }
    all
}

/// A regression of the first column on the others, under the basis' flat terms and a drift.
struct Regression<'a> {
    basis: &'a Basis,
    columns: Vec<Vec<f64>>,
    /// For each column, how much it has of each of the basis' directions.
    amounts: Vec<Vec<f64>>,
    /// For each column, its products with those up to itself.
    products: Vec<Vec<f64>>,
}

struct Solution {
    /// For each direction, the share of it that goes to the baseline.
    absorbed: Vec<f64>,
    /// Of the columns' products without the baseline.
    inverse: Mat<f64>,
    log_likelihood: f64,
}

impl Regression<'_> {
    fn amounts_of(&self, cells: &[(usize, f64)]) -> Vec<f64> {
        let directions = self.basis.directions.chunks_exact(self.basis.weights.len());
        directions
            .map(|own| {
                cells
                    .iter()
                    .map(|&(date, value)| value * f64::from(own[date]))
                    .sum()
            })
            .collect()
    }

    /// The cells that are fitted, each over its noise.
    fn weighted(&self, cells: impl Iterator<Item = (usize, f64)>) -> Vec<(usize, f64)> {
        let fitted = cells.filter(|cell| cell.0 < self.basis.periods);
        fitted
            .map(|(date, value)| (date, value * f64::from(self.basis.weights[date])))
            .collect()
    }

    fn push(&mut self, cells: &[(usize, f64)]) {
        let mut column = vec![0.0; self.basis.periods];
        cells.iter().for_each(|&(date, value)| column[date] = value);
        self.amounts.push(self.amounts_of(cells));
        self.products.push(
            self.columns
                .iter()
                .chain([&column])
                .map(|other| dot(other, &column))
                .collect(),
        );
        self.columns.push(column);
    }

    fn pop(&mut self) {
        _ = (self.columns.pop(), self.amounts.pop(), self.products.pop());
    }

    fn solve(&self, drift: f64, smoothness: f64) -> Option<Solution> {
        let (basis, count) = (self.basis, self.columns.len());
        let variances = basis.sizes[..basis.modes()]
            .iter()
            .map(|&size| (drift + smoothness * f64::from(size)).exp());
        let of_modes = variances
            .clone()
            .map(|variance| variance / (1.0 + variance));
        let absorbed: Vec<f64> = std::iter::repeat_n(1.0, basis.terms.len())
            .chain(of_modes)
            .collect();
        let mut products = Mat::zeros(count, count);
        for (a, own) in self.products.iter().enumerate() {
            let taken: Vec<f64> = self.amounts[a]
                .iter()
                .zip(&absorbed)
                .map(|(amount, share)| amount * share)
                .collect();
            own.iter().enumerate().for_each(|(b, product)| {
                products[(a, b)] = product - dot(&taken, &self.amounts[b])
            });
            // The directions are in single precision, and channels can be copies of one another.
            products[(a, a)] += 1e-6 * own[a] + 1e-12;
        }
        let inverse = products.llt(Side::Lower).ok()?.inverse();
        let freedom = (basis.periods - basis.terms.len()) as f64;
        let log_likelihood =
            0.5 * (freedom * inverse[(0, 0)].ln() - variances.map(f64::ln_1p).sum::<f64>());
        Some(Solution {
            absorbed,
            inverse,
            log_likelihood,
        })
    }

    /// Under the likeliest drift.
    fn best(&self) -> Option<Solution> {
        let drifts = (-4..=4)
            .flat_map(|step| [0.5, 1.0, 1.5].map(|smoothness| (1.5 * f64::from(step), smoothness)));
        let solutions = drifts.filter_map(|(drift, smoothness)| self.solve(drift, smoothness));
        solutions.max_by(|a, b| a.log_likelihood.total_cmp(&b.log_likelihood))
    }

    /// The share of what is unexplained that a further column would explain, if the drift stayed as
    /// it is.
    fn promise(&self, solution: &Solution, cells: &[(usize, f64)], amounts: &[f64]) -> f64 {
        let taken: Vec<f64> = amounts
            .iter()
            .zip(&solution.absorbed)
            .map(|(amount, share)| amount * share)
            .collect();
        let product = |(column, amounts): (&Vec<f64>, &Vec<f64>)| {
            cells
                .iter()
                .map(|&(date, value)| value * column[date])
                .sum::<f64>()
                - dot(&taken, amounts)
        };
        let products: Vec<f64> = self
            .columns
            .iter()
            .zip(&self.amounts)
            .map(product)
            .collect();
        let through = |a: usize| dot(solution.inverse.col_as_slice(a), &products);
        let squares: f64 = cells.iter().map(|cell| cell.1 * cell.1).sum();
        let left = squares
            - dot(&taken, amounts)
            - (0..products.len())
                .map(|a| products[a] * through(a))
                .sum::<f64>();
        let explained = through(0).powi(2) / solution.inverse[(0, 0)];
        if left + explained > 1e-4 * squares {
            explained / (left.max(0.0) + explained)
        } else {
            0.0
        }
    }
}

/// Whether events can be sought before any fit, from curves that are only a guess.
pub(super) fn needs_no_fit(model: &Model) -> bool {
    model.missing.is_empty() && frees_channels(model)
}

fn frees_channels(model: &Model) -> bool {
    model.channels.len() * PERIODS_PER_CHANNEL < model.basis.periods
}

/// The events that the geos together show, with the channels' curves as they are at `position`.
/// `model` has none yet.
pub(super) fn find(panel: &Panel, holidays: &[Control], model: &Model, position: &[f64]) -> Events {
    let (basis, mut density) = (&model.basis, Density::new(model));
    let (length, geos) = (basis.weights.len(), model.geos());
    density.settle(position);
    let mut regression = Regression {
        basis,
        columns: Vec::new(),
        amounts: Vec::new(),
        products: Vec::new(),
    };
    let add_up = |value: &dyn Fn(usize, usize) -> f64| {
        (0..basis.periods)
            .map(|date| (date, (0..geos).map(|geo| value(geo, date)).sum()))
            .collect::<Vec<(usize, f64)>>()
    };
    let added = |state: &State, geo: usize, date: usize| {
        state.sizes[geo] * f64::from(state.responses[geo * length + date])
    };
    let free = if frees_channels(model) {
        &density.states[..]
    } else {
        &[]
    };
    let columns = [add_up(&|geo, date| {
        f64::from(density.residuals[geo * length + date])
    })]
    .into_iter()
    .chain(
        free.iter()
            .map(|state| add_up(&|geo, date| added(state, geo, date))),
    )
    .chain(
        model
            .controls
            .iter()
            .map(|control| add_up(&|geo, date| control.values[geo][date])),
    );
    columns.for_each(|column| regression.push(&regression.weighted(column.into_iter())));

    let times = time_line(basis.periods, basis.periods);
    let change = |(whose, states): (Option<usize>, &[State])| Candidate {
        kind: Kind::Change(whose),
        penalty: PENALTIES.2 + f64::from(whose.is_some()),
        cells: add_up(&|geo, date| {
            f64::from(times[date]) * states.iter().map(|own| added(own, geo, date)).sum::<f64>()
        }),
    };
    let each = model
        .channels
        .iter()
        .map(|channel| Some(channel.plan.channel))
        .zip(free.chunks(1));
    let changes = each.chain([(None, free)]).map(change);
    let spare = basis
        .periods
        .saturating_sub(basis.terms.len() + 4 * regression.columns.len());
    let weigh = |candidate: Candidate| {
        let cells = regression.weighted(candidate.cells.iter().copied());
        (regression.amounts_of(&cells), cells, candidate)
    };
    let candidates: Vec<_> = candidates(panel, holidays)
        .into_iter()
        .chain(changes)
        .map(weigh)
        .collect();
    let (freedom, mut found) = (
        (basis.periods - basis.terms.len()) as f64,
        Events::default(),
    );
    while let Some(solution) = regression
        .best()
        .filter(|_| found.terms.len() < (spare / 5).min(MAX_EVENTS))
    {
        let promise = |(amounts, cells, candidate): &(Vec<f64>, Vec<(usize, f64)>, Candidate)| {
            -0.5 * freedom * (-regression.promise(&solution, cells, amounts).min(0.999)).ln_1p()
                - candidate.penalty
        };
        let mut ranked: Vec<(f64, usize)> = candidates.iter().map(promise).zip(0..).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        // A drift that has grown to follow a shift or a peak hides it, so the best of each is tried
        // with the drift set anew.
        let best_of = |part: &str| {
            ranked
                .iter()
                .map(|own| own.1)
                .find(|&index| candidates[index].2.kind == Kind::Part(part.into()))
        };
        let tried = [
            ranked.first().map(|own| own.1),
            best_of(TREND),
            best_of(SEASON),
        ];
        let gain = |index: usize| {
            regression.push(&candidates[index].1);
            let with = regression.best();
            regression.pop();
            Some((
                with?.log_likelihood - solution.log_likelihood - candidates[index].2.penalty,
                index,
            ))
        };
        let best = tried
            .into_iter()
            .flatten()
            .filter_map(gain)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, index)) = best.filter(|own| own.0 > 0.0) else {
            break;
        };
        let (_, cells, candidate) = &candidates[index];
        regression.push(cells);
        match &candidate.kind {
            Kind::Change(whose) => found.changes.push(*whose),
            Kind::Part(part) => {
                let mut values = vec![0.0; panel.dates.len()];
                candidate
                    .cells
                    .iter()
                    .for_each(|&(date, value)| values[date] = value);
                found.terms.push(Term {
                    part: part.clone(),
                    values,
                });
            }
        }
    }
    found
}
