//! The shapes that a channel's effect can take over time and over spend.

use marketkit_core::prelude::*;

use crate::data::Period;

pub(crate) const MAX_LAGS: usize = 366;
/// A weight below this is left out, which spares most lags of a channel that fades quickly.
const FAINTEST: f64 = 1e-9;

/// How a period's exposure is spread over that period and the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CarryOver {
    /// In proportion to decay^lag.
    #[default]
    Geometric,
    /// In proportion to decay^((lag − delay)²), with a peak after the delay (Jin, Wang, Sun, Chan
    /// and Koehler 2017).
    Delayed,
}

/// How the effect levels off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Saturation {
    /// x^slope / (x^slope + half^slope).
    #[default]
    Hill,
    /// (1 − 3^(−x / half)) / (1 + 3^(−x / half)).
    Logistic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub carry_over: CarryOver,
    pub saturation: Saturation,
    /// The period itself, and those after it.
    pub lags: usize,
    /// Periods in the unit of a delayed curve's width, which is a week for daily data.
    #[serde(rename = "stretch")]
    pub width_unit: f64,
}

impl Form {
    pub fn new(
        carry_over: CarryOver,
        saturation: Saturation,
        lags: Option<usize>,
        period: Period,
    ) -> Self {
        let (usual, width_unit) = match period {
            Period::Day => (42, 7.0),
            Period::Week => (13, 1.0),
            Period::Month => (4, 1.0),
        };
        Self {
            carry_over,
            saturation,
            lags: lags.unwrap_or(usual).clamp(1, MAX_LAGS),
            width_unit,
        }
    }

    /// The power of the decay at `lag`, and its derivative by the delay.
    #[inline(always)]
    pub fn power(self, lag: usize, delay: f64) -> (f64, f64) {
        let distance = (lag as f64 - delay) / self.width_unit;
        match self.carry_over {
            CarryOver::Geometric => (lag as f64, 0.0),
            CarryOver::Delayed => (distance * distance, -2.0 * distance / self.width_unit),
        }
    }

    /// Fills `weights`, which add up to 1.
    #[inline(always)]
    pub fn weigh(self, ln_decay: f64, delay: f64, weights: &mut [f32]) {
        let (decay, nearest) = (ln_decay.exp(), self.power(delay.round() as usize, delay).0);
        let (mut all, mut weight) = (0.0, 1.0);
        for (lag, stored) in weights.iter_mut().enumerate() {
            weight = match self.carry_over {
                CarryOver::Geometric if lag == 0 => 1.0,
                CarryOver::Geometric => weight * decay,
                CarryOver::Delayed => (ln_decay * (self.power(lag, delay).0 - nearest)).exp(),
            };
            weight = if weight < FAINTEST { 0.0 } else { weight };
            (*stored, all) = (weight as f32, all + weight);
        }
        weights.iter_mut().for_each(|weight| *weight /= all as f32);
    }
}
