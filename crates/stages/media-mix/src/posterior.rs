//! The stored draws of each channel's effect, and the KPI that they give for any spend.

use std::ops::Range;
use std::sync::OnceLock;

use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::data::Panel;
use crate::fit::form::Form;
use crate::fit::kernel::{Curve, carry, dot, padded, strengthen, vectorised};
use crate::fit::{time_line, with_history};

/// Draws of every channel's effect, with the data that they were fitted to. Everything that follows
/// a fit comes from this, with no refit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posterior {
    pub(crate) panel: Panel,
    pub(crate) effects: Vec<Effect>,
    /// For each of the panel's channels, why it cannot be measured, if so.
    pub(crate) doubts: Vec<Option<Doubt>>,
    /// From the [`crate::Fit`] that it is part of, if any.
    #[serde(skip)]
    pub(crate) diagnostics: OnceLock<Vec<(String, f64)>>,
    /// Kept from its first use, since it takes several refits.
    #[serde(skip)]
    pub(crate) back_test: OnceLock<DataFrame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub reason: Reason,
    /// Its own effect is not even defined by the data, so it gets no figure at all.
    pub is_hopeless: bool,
}

/// Why a channel is not measurable. Tables and JSON hold it as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Reason {
    /// The fault is with the whole fit.
    NotConverged,
    /// The fault is with this channel's data, in words for the user.
    OfChannel(String),
}

impl Reason {
    /// Part of the stored format: other words here would make earlier fits that failed read as
    /// sound.
    const NOT_CONVERGED: &str = "the fit has not converged";

    pub fn as_str(&self) -> &str {
        match self {
            Self::NotConverged => Self::NOT_CONVERGED,
            Self::OfChannel(text) => text,
        }
    }
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        if text == Self::NOT_CONVERGED {
            Self::NotConverged
        } else {
            Self::OfChannel(text)
        }
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.as_str().into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Effect {
    /// Among the panel's.
    pub channel: usize,
    pub form: Form,
    pub draws: Vec<Draw>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Draw {
    pub decay: f64,
    pub delay: f64,
    /// The ceiling is this share lower at the start of the data, and higher at its end.
    #[serde(default)]
    pub change: f64,
    pub slope: Option<f64>,
    pub geos: Vec<Scale>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scale {
    /// The most KPI that the channel can add in a period.
    pub ceiling: f64,
    /// The exposure that gives half of that.
    pub half: f64,
}

impl Effect {
    /// At most `max_draws` of its draws, evenly spaced.
    pub fn thinned(&self, max_draws: usize) -> impl IndexedParallelIterator<Item = &Draw> {
        let step = self.draws.len().div_ceil(max_draws).max(1);
        self.draws.par_iter().step_by(step).with_min_len(25)
    }
}

impl Draw {
    pub fn weights(&self, form: Form) -> Vec<f32> {
        let mut weights = vec![0.0; form.lags];
        form.weigh(
            self.decay.max(f64::MIN_POSITIVE).ln(),
            self.delay,
            &mut weights,
        );
        weights
    }
}

/// One channel in one geo, ready for any draw.
#[derive(Clone)]
pub(crate) struct Responder {
    unit: f64,
    exposure: Vec<f32>,
    times: Vec<f32>,
    carried: Vec<f32>,
    positions: Vec<f32>,
    response: Vec<f32>,
}

impl Responder {
    /// With `periods` also standing in for those before them, so that they get as much carry-over
    /// as they pass on.
    fn repeating(panel: &Panel, effect: &Effect, geo: usize, periods: &Range<usize>) -> Self {
        let mut exposure = panel.channels[effect.channel].exposure[geo].clone();
        (0..periods.start)
            .rev()
            .for_each(|period| exposure[period] = exposure[period + periods.len()]);
        let unit = exposure.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        Self::new(panel, effect, &exposure, unit, 0)
    }

    /// For the dates of `exposure` from `start` on. `unit` is about its usual size.
    pub fn new(panel: &Panel, effect: &Effect, exposure: &[f64], unit: f64, start: usize) -> Self {
        let (lags, length) = (effect.form.lags, padded(exposure.len() - start));
        let from_start = |mut values: Vec<f32>, length: usize| {
            values.drain(..start);
            values.resize(length, 0.0);
            values
        };
        Self {
            unit,
            exposure: from_start(with_history(exposure, unit, lags), lags - 1 + length),
            times: from_start(time_line(panel.periods, exposure.len()), length),
            carried: vec![0.0; length],
            positions: vec![0.0; length],
            response: vec![0.0; length],
        }
    }

    /// Replaces the exposure on its first dates.
    pub fn expose(&mut self, exposure: &[f64]) {
        let history = self.exposure.len() - self.carried.len();
        for (own, exposure) in self.exposure[history..].iter_mut().zip(exposure) {
            *own = (exposure / self.unit) as f32;
        }
    }

    fn curve(&self, draw: &Draw, geo: usize, factor: f64) -> Curve {
        Curve {
            ln_half: (draw.geos[geo].half / self.unit / factor).ln() as f32,
            slope: draw.slope.map(|slope| slope as f32),
        }
    }

    /// After [`Responder::carry`] with these `weights`, what one more unit of exposure on each date
    /// adds then and later, where a unit of the KPI has this `worth` on each.
    pub fn slopes(&mut self, draw: &Draw, geo: usize, weights: &[f32], worth: &[f32]) -> Vec<f64> {
        let (curve, mut slopes) = (self.curve(draw, geo, 1.0), worth.to_vec());
        curve.saturate(&self.carried, &mut self.positions, &mut self.response);
        strengthen(&mut slopes, draw.change, &self.times);
        curve.pull_back(&self.carried, &self.positions, &self.response, &mut slopes);
        let from = |date: usize| {
            let later = weights.iter().zip(&slopes[date..]);
            let sum: f32 = later.map(|(weight, slope)| weight * slope).sum();
            f64::from(sum) * draw.geos[geo].ceiling / self.unit
        };
        (0..slopes.len()).map(from).collect()
    }

    pub fn carry(&mut self, weights: &[f32]) {
        vectorised(
            #[inline(always)]
            || carry(&self.exposure, weights, &mut self.carried),
        );
    }

    /// After [`Responder::carry`], the share of the ceiling on each date if all exposure is
    /// `factor` times as much.
    pub fn respond(&mut self, draw: &Draw, geo: usize, factor: f64) -> &[f32] {
        let curve = self.curve(draw, geo, factor);
        vectorised(
            #[inline(always)]
            || {
                curve.saturate(&self.carried, &mut self.positions, &mut self.response);
                strengthen(&mut self.response, draw.change, &self.times);
                // What stands in for no exposure must give no effect at all.
                self.response
                    .iter_mut()
                    .zip(&self.carried)
                    .for_each(|(response, &carried)| {
                        *response = if carried > 2e-12 && factor > 0.0 {
                            *response
                        } else {
                            0.0
                        }
                    });
            },
        );
        &self.response
    }
}

impl Posterior {
    pub(crate) fn new(panel: Panel, effects: Vec<Effect>, doubts: Vec<Option<Doubt>>) -> Self {
        Self {
            panel,
            effects,
            doubts,
            diagnostics: OnceLock::new(),
            back_test: OnceLock::new(),
        }
    }

    /// For each of at most `max_draws` draws, what the channel brings in `periods` at each of
    /// `factors` times its spend, in money where the KPI has a value.
    pub(crate) fn returns(
        &self,
        effect: &Effect,
        periods: Range<usize>,
        factors: &[f64],
        max_draws: usize,
    ) -> Vec<Vec<f64>> {
        let worth = |geo: usize| {
            (0..padded(self.panel.dates.len()))
                .map(|period| {
                    if periods.contains(&period) {
                        self.panel.worth(geo, period) as f32
                    } else {
                        0.0
                    }
                })
                .collect::<Vec<f32>>()
        };
        let worths: Vec<Vec<f32>> = (0..self.panel.geos.len()).map(worth).collect();
        let responders = || {
            (0..worths.len())
                .map(|geo| Responder::repeating(&self.panel, effect, geo, &periods))
                .collect::<Vec<_>>()
        };
        let totals = |responders: &mut Vec<Responder>, draw: &Draw| {
            let (weights, mut totals) = (draw.weights(effect.form), vec![0.0; factors.len()]);
            for (geo, (responder, worth)) in responders.iter_mut().zip(&worths).enumerate() {
                responder.carry(&weights);
                totals.iter_mut().zip(factors).for_each(|(total, &factor)| {
                    *total +=
                        draw.geos[geo].ceiling * dot(responder.respond(draw, geo, factor), worth)
                });
            }
            totals
        };
        effect
            .thinned(max_draws)
            .map_init(responders, totals)
            .collect()
    }

    /// For each draw, what the channel adds to one geo's KPI on each date.
    pub(crate) fn paths<'a>(
        &self,
        effect: &'a Effect,
        geo: usize,
    ) -> impl Iterator<Item = Vec<f64>> + use<'a> {
        let mut responder =
            Responder::repeating(&self.panel, effect, geo, &(0..self.panel.periods));
        let dates = self.panel.dates.len();
        effect.draws.iter().map(move |draw| {
            responder.carry(&draw.weights(effect.form));
            responder.respond(draw, geo, 1.0)[..dates]
                .iter()
                .map(|&share| f64::from(share) * draw.geos[geo].ceiling)
                .collect()
        })
    }

    /// What all channels are expected to add to one geo's KPI on each date.
    pub(crate) fn expected(&self, geo: usize) -> Vec<f64> {
        let mut expected = vec![0.0; self.panel.dates.len()];
        for effect in &self.effects {
            self.paths(effect, geo).for_each(|path| {
                expected
                    .iter_mut()
                    .zip(path)
                    .for_each(|(sum, added)| *sum += added / effect.draws.len() as f64)
            });
        }
        expected
    }

    pub(crate) fn has_converged(&self) -> bool {
        !self.effects.is_empty()
            && self
                .doubts
                .iter()
                .flatten()
                .all(|doubt| doubt.reason != Reason::NotConverged)
    }

    pub(crate) fn effect(&self, channel: usize) -> Option<&Effect> {
        self.effects.iter().find(|effect| effect.channel == channel)
    }

    /// The effect of a channel that has an estimate of its own.
    pub(crate) fn estimated(&self, channel: usize) -> Option<&Effect> {
        self.effect(channel).filter(|_| {
            self.doubts[channel]
                .as_ref()
                .is_none_or(|doubt| !doubt.is_hopeless)
        })
    }

    /// For the columns of tables, where there is no data.
    pub(crate) fn none() -> Self {
        let (dates, geos, kpi, channels, controls) = Default::default();
        let panel = Panel {
            dates,
            periods: 0,
            period: crate::data::Period::Week,
            geos,
            kpi_name: String::new(),
            kpi,
            value: None,
            channels,
            controls,
        };
        Self::new(panel, Vec::new(), Vec::new())
    }
}
