//! Removal effects in a Markov chain of journeys (Anderl, Becker, von Wangenheim and Schumann 2016), solved and not simulated.

mod chain;
mod solve;
mod step;
mod touches;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, frame};
use rand_distr::{Distribution, Poisson};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use step::MarkovStep;

use crate::{Paths, random};
use chain::{Chain, Counts};
use solve::Removal;

const HIGHEST_ORDER: usize = 100;
const MAX_RESAMPLES: usize = 10_000;
/// The most by which a removal effect is off, and one in a resample.
const TOLERANCES: [f64; 2] = [1e-12, 1e-6];
/// The solver's rounds times [`Chain::work`].
const MAX_EFFORT: usize = 40_000_000_000;

/// Fits a chain whose state is a journey's last `order` touches.
#[derive(Clone, Debug)]
#[must_use]
pub struct Markov {
    order: usize,
    /// `None` takes as many as the chain's size allows.
    resamples: Option<usize>,
}

/// Each channel's removal effect: the share of conversions that is lost when every move into it leads nowhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MarkovModel {
    /// In order, and none if there is no conversion.
    channels: Vec<String>,
    effects: Vec<f64>,
    /// The share of value that is lost. None without values.
    value_effects: Vec<f64>,
    /// Of 90%. None without resampling.
    intervals: Vec<(f64, f64)>,
}

impl Default for Markov {
    fn default() -> Self {
        Self::new()
    }
}

impl Markov {
    /// Order 1, without intervals.
    pub fn new() -> Self {
        Self { order: 1, resamples: Some(0) }
    }

    /// How many touches make a state, from 1 to 100.
    pub fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// Adds intervals from this many bootstrap resamples of the journeys.
    pub fn resamples(self, resamples: usize) -> Self {
        Self { resamples: Some(resamples), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=HIGHEST_ORDER).contains(&self.order) {
            return Err(Error::usage(format!("the order cannot be {}", self.order))
                .fix(format!("use 1 to {HIGHEST_ORDER}; 1 or 2 is usual"))
                .about("order"));
        }
        if self.resamples.is_some_and(|resamples| resamples > MAX_RESAMPLES || (1..MIN_RESAMPLES).contains(&resamples))
        {
            return Err(Error::usage("that number of resamples cannot be used")
                .fix(format!("use {MIN_RESAMPLES} to {MAX_RESAMPLES}, or 0 for no intervals"))
                .about("resamples"));
        }
        Ok(())
    }

    /// Solves the chain with each channel removed.
    pub fn fit(&self, paths: &Paths) -> Result<MarkovModel> {
        self.check()?;
        if paths.outcomes().conversions.0 == 0 {
            return Ok(MarkovModel::default());
        }
        let chain = Chain::new(paths, self.order)?;
        let outcomes = paths.taken().map(|path| path.all.to_f64());
        let solve = |counts: Counts, tolerance: f64| removal_effects(&chain, &counts, paths.channels.len(), tolerance);
        let with_journeys = |[conversions, non_conversions]: [f64; 2]| [conversions, conversions + non_conversions];
        let effects = solve(chain.count(outcomes.clone().map(with_journeys)), TOLERANCES[0])?;
        let values = paths.taken().map(|path| [path.value.to_f64().max(0.0), path.all.journeys().to_f64()]);
        let value_effects = solve(chain.count(values), TOLERANCES[0])?;

        // Each journey is drawn a Poisson number of times, so a path's count is one draw.
        let resample = |number: usize| {
            let mut random = random(number as u64);
            let drawn = outcomes
                .clone()
                .map(|counts| counts.map(|count| Poisson::new(count).map_or(0.0, |counts| counts.sample(&mut random))));
            solve(chain.count(drawn.map(with_journeys)), TOLERANCES[1])
        };
        let resamples = self.resamples.unwrap_or_else(|| affordable_resamples(&chain));
        let mut resampled: Vec<Vec<f64>> = (0..resamples).into_par_iter().map(resample).collect::<Result<_>>()?;
        resampled.retain(|effects| !effects.is_empty());
        let interval = |channel: usize| {
            let mut draws: Vec<f64> = resampled.iter().map(|effects| effects[channel]).collect();
            draws.sort_by(f64::total_cmp);
            let tail = (draws.len().checked_sub(1)? as f64 * 0.05).round() as usize;
            Some((draws[tail].min(effects[channel]), draws[draws.len() - 1 - tail].max(effects[channel])))
        };
        let intervals = (0..effects.len()).filter_map(interval).collect();
        Ok(MarkovModel { channels: paths.channels.clone(), effects, value_effects, intervals })
    }
}

const MIN_RESAMPLES: usize = 40;

fn affordable_resamples(chain: &Chain) -> usize {
    Some((1_000_000_000 / chain.work()).min(200)).filter(|&resamples| resamples >= MIN_RESAMPLES).unwrap_or(0)
}

/// None if there is no conversion. The whole chain needs no solving: it converts as often as its journeys did.
fn removal_effects(chain: &Chain, counts: &Counts, channels: usize, tolerance: f64) -> Result<Vec<f64>> {
    let conversions: f64 = counts.conversions.iter().sum();
    let rounds = (MAX_EFFORT / chain.work()).min(100_000);
    let effect = |channel: usize| {
        let remaining = Removal { chain, counts, channel: channel as u32 }
            .conversions(tolerance * conversions, rounds)
            .ok_or_else(|| {
                Error::failed(
                    "the Markov chain is too tangled to solve within the limit, as when a few journeys are very long",
                )
                .fix("lower the order, remove bots, or leave the model out")
                .about("order")
            })?;
        // Digits past the tolerance are noise, and would give a channel without effect a little.
        Ok(((1.0 - remaining / conversions).clamp(0.0, 1.0) * 1e11).round() / 1e11)
    };
    (0..if conversions > 0.0 { channels } else { 0 }).into_par_iter().map(effect).collect()
}

impl MarkovModel {
    /// From 0 to 1; `None` for a channel that no path has.
    pub fn removal_effect(&self, channel: &str) -> Option<f64> {
        self.channels.binary_search_by(|name| name.as_str().cmp(channel)).ok().map(|index| self.effects[index])
    }

    fn value_effects(&self) -> &[f64] {
        if self.value_effects.is_empty() { &self.effects } else { &self.value_effects }
    }

    /// `channel`, `removal_effect`, the `lower` and `upper` ends of its 90% interval, and `value_effect`.
    pub fn removal_effects(&self) -> Result<DataFrame> {
        let intervals = (0..self.channels.len()).map(|channel| self.intervals.get(channel));
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", &self.channels),
            frame::float_column("removal_effect", self.effects.iter().copied()),
            frame::float_column("lower", intervals.clone().map(|interval| interval.map(|ends| ends.0))),
            frame::float_column("upper", intervals.map(|interval| interval.map(|ends| ends.1))),
            frame::float_column(
                "value_effect",
                (0..self.channels.len()).map(|channel| self.value_effects.get(channel).copied()),
            ),
        ])?)
    }
}

/// The chance that a journey which ends as `channels` do is a conversion. An unseen state falls back on a shorter one.
pub(crate) fn predictor(paths: &Paths, order: usize) -> impl Fn(&[u32]) -> f64 {
    let mut endings: PlHashMap<&[u32], [f64; 2]> = PlHashMap::new();
    for path in paths.taken() {
        for length in 0..=order.min(path.channels.len()) {
            let counts = endings.entry(&path.channels[path.channels.len() - length..]).or_default();
            *counts = [counts[0] + path.all.conversions.to_f64(), counts[1] + path.all.journeys().to_f64()];
        }
    }
    move |channels| {
        let mut states = (0..=order.min(channels.len()))
            .rev()
            .filter_map(|length| endings.get(&channels[channels.len() - length..]));
        states.next().map_or(0.0, |[conversions, journeys]| conversions / journeys)
    }
}
