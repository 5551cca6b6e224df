//! The stored draws of each channel's effect, and the KPI that they give for any spend.

use std::collections::BTreeMap;
use std::ops::Range;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Field, FieldType, Result, frame, require_fields, words};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{Panel, floats};
use crate::fit::form::Form;
use crate::fit::kernel::{Curve, carry, dot, padded, strengthen, vectorised};
use crate::fit::{NOT_CONVERGED, time_line, with_history};
use crate::{CarryOver, Saturation};

/// Draws of every channel's effect, with the data that they were fitted to. Everything that follows a fit comes from this, with no refit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posterior {
    pub(crate) panel: Panel,
    pub(crate) effects: Vec<Effect>,
    /// For each of the panel's channels, why it cannot be measured, if so.
    pub(crate) doubts: Vec<Option<Doubt>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub reason: String,
    /// Its own effect is not even defined by the data, so it gets no figure at all.
    pub is_hopeless: bool,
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

impl Draw {
    pub fn weights(&self, form: Form) -> Vec<f32> {
        let mut weights = vec![0.0; form.lags];
        form.weigh(self.decay.max(f64::MIN_POSITIVE).ln(), self.delay, &mut weights);
        weights
    }
}

/// One channel in one geo, ready for any draw.
pub(crate) struct Responder {
    unit: f64,
    exposure: Vec<f32>,
    times: Vec<f32>,
    carried: Vec<f32>,
    positions: Vec<f32>,
    response: Vec<f32>,
}

impl Responder {
    pub fn new(panel: &Panel, effect: &Effect, geo: usize) -> Self {
        Self::repeating(panel, effect, geo, &(0..panel.periods))
    }

    /// With `periods` also standing in for those before them, so that they get as much carry-over as they pass on.
    fn repeating(panel: &Panel, effect: &Effect, geo: usize, periods: &Range<usize>) -> Self {
        let mut exposure = panel.channels[effect.channel].exposure[geo].clone();
        (0..periods.start).rev().for_each(|period| exposure[period] = exposure[period + periods.len()]);
        let (unit, cells) =
            (exposure.iter().copied().fold(f64::MIN_POSITIVE, f64::max), vec![0.0; padded(exposure.len())]);
        Self {
            unit,
            exposure: with_history(&exposure, unit, effect.form.lags),
            times: time_line(panel.periods, exposure.len()),
            carried: cells.clone(),
            positions: cells.clone(),
            response: cells,
        }
    }

    pub fn carry(&mut self, weights: &[f32]) {
        vectorised(
            #[inline(always)]
            || carry(&self.exposure, weights, &mut self.carried),
        );
    }

    /// After [`Responder::carry`], the share of the ceiling on each date if all exposure is `factor` times as much.
    pub fn respond(&mut self, draw: &Draw, geo: usize, factor: f64) -> &[f32] {
        let curve = Curve {
            ln_half: (draw.geos[geo].half / self.unit / factor).ln() as f32,
            slope: draw.slope.map(|slope| slope as f32),
        };
        vectorised(
            #[inline(always)]
            || {
                curve.saturate(&self.carried, &mut self.positions, &mut self.response);
                strengthen(&mut self.response, draw.change, &self.times);
                // What stands in for no exposure must give no effect at all.
                self.response.iter_mut().zip(&self.carried).for_each(|(response, &carried)| {
                    *response = if carried > 2e-12 && factor > 0.0 { *response } else { 0.0 }
                });
            },
        );
        &self.response
    }
}

pub(crate) fn fields() -> Vec<Field> {
    let numbers = ["draw", "ceiling", "half_saturation", "slope", "decay", "delay", "lags"]
        .map(|name| Field::new(name, FieldType::Number));
    ["channel", "geo"]
        .map(|name| Field::new(name, FieldType::Text))
        .into_iter()
        .chain(numbers)
        .chain([Field::new("change", FieldType::Number).optional()])
        .collect()
}

pub(crate) fn check_fields() -> Vec<Field> {
    vec![
        Field::new("channel", FieldType::Text),
        Field::new("has_estimate", FieldType::Flag),
        Field::new("reason", FieldType::Text),
    ]
}

impl Posterior {
    /// For each of at most `most` draws, what the channel brings in `periods` at each of `factors` times its spend, in money where the KPI has a value.
    pub(crate) fn returns(
        &self,
        effect: &Effect,
        periods: Range<usize>,
        factors: &[f64],
        most: usize,
    ) -> Vec<Vec<f64>> {
        let worth = |geo: usize| {
            (0..padded(self.panel.dates.len()))
                .map(|period| if periods.contains(&period) { self.panel.worth(geo, period) as f32 } else { 0.0 })
                .collect::<Vec<f32>>()
        };
        let worths: Vec<Vec<f32>> = (0..self.panel.geos.len()).map(worth).collect();
        let responders = || {
            (0..worths.len()).map(|geo| Responder::repeating(&self.panel, effect, geo, &periods)).collect::<Vec<_>>()
        };
        let totals = |responders: &mut Vec<Responder>, draw: &Draw| {
            let (weights, mut totals) = (draw.weights(effect.form), vec![0.0; factors.len()]);
            for (geo, (responder, worth)) in responders.iter_mut().zip(&worths).enumerate() {
                responder.carry(&weights);
                totals.iter_mut().zip(factors).for_each(|(total, &factor)| {
                    *total += draw.geos[geo].ceiling * dot(responder.respond(draw, geo, factor), worth)
                });
            }
            totals
        };
        effect
            .draws
            .par_iter()
            .step_by(effect.draws.len().div_ceil(most).max(1))
            .with_min_len(25)
            .map_init(responders, totals)
            .collect()
    }

    /// For each draw, what the channel adds to one geo's KPI on each date.
    pub(crate) fn paths<'a>(&self, effect: &'a Effect, geo: usize) -> impl Iterator<Item = Vec<f64>> + use<'a> {
        let (mut responder, dates) = (Responder::new(&self.panel, effect, geo), self.panel.dates.len());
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
                expected.iter_mut().zip(path).for_each(|(sum, added)| *sum += added / effect.draws.len() as f64)
            });
        }
        expected
    }

    pub(crate) fn has_converged(&self) -> bool {
        !self.effects.is_empty() && self.doubts.iter().flatten().all(|doubt| doubt.reason != NOT_CONVERGED)
    }

    pub(crate) fn effect(&self, channel: usize) -> Option<&Effect> {
        self.effects.iter().find(|effect| effect.channel == channel)
    }

    /// The effect of a channel that has an estimate of its own.
    pub(crate) fn estimated(&self, channel: usize) -> Option<&Effect> {
        self.effect(channel).filter(|_| self.doubts[channel].as_ref().is_none_or(|doubt| !doubt.is_hopeless))
    }

    /// A row for each `draw`, `channel` and `geo`: `ceiling`, `half_saturation`, `slope` (null for a logistic curve), `decay`,
    /// `delay` (null for geometric carry-over), `lags`, and the `change` in the ceiling from the middle of the data to its end.
    pub fn table(&self) -> Result<DataFrame> {
        let geos = &self.panel.geos;
        let rows = self.effects.iter().flat_map(|effect| {
            effect
                .draws
                .iter()
                .zip(1_i64..)
                .flat_map(move |(draw, number)| (0..geos.len()).map(move |geo| (effect, draw, number, geo)))
        });
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("draw", rows.clone().map(|row| row.2)),
            frame::text_column("channel", rows.clone().map(|row| &self.panel.channels[row.0.channel].name)),
            frame::text_column("geo", rows.clone().map(|row| &geos[row.3])),
            frame::float_column("ceiling", rows.clone().map(|(_, draw, _, geo)| draw.geos[geo].ceiling)),
            frame::float_column("half_saturation", rows.clone().map(|(_, draw, _, geo)| draw.geos[geo].half)),
            frame::float_column("slope", rows.clone().map(|row| row.1.slope)),
            frame::float_column("decay", rows.clone().map(|row| row.1.decay)),
            frame::float_column(
                "delay",
                rows.clone()
                    .map(|(effect, draw, ..)| (effect.form.carry_over == CarryOver::Delayed).then_some(draw.delay)),
            ),
            frame::integer_column("lags", rows.clone().map(|row| row.0.form.lags as i64)),
            frame::float_column("change", rows.map(|row| row.1.change)),
        ])?)
    }

    /// For each `channel`: whether it `is_measurable`, whether it `has_estimate` at all, and the `reason` if not.
    pub fn checks(&self) -> Result<DataFrame> {
        let doubts = self.doubts.iter().map(Option::as_ref);
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", self.panel.channels.iter().map(|channel| &channel.name)),
            Column::new("is_measurable".into(), doubts.clone().map(|doubt| doubt.is_none()).collect::<Vec<_>>()),
            Column::new(
                "has_estimate".into(),
                doubts.clone().map(|doubt| doubt.is_none_or(|doubt| !doubt.is_hopeless)).collect::<Vec<_>>(),
            ),
            Column::new(
                "reason".into(),
                doubts.map(|doubt| doubt.map(|doubt| doubt.reason.as_str())).collect::<Vec<_>>(),
            ),
        ])?)
    }

    /// From the tables that [`Posterior::table`] and [`Posterior::checks`] give.
    pub fn read(panel: Panel, draws: impl IntoLazy, checks: impl IntoLazy) -> Result<Self> {
        let (rows, checks) = (frame::collect(draws.lazy())?, frame::collect(checks.lazy())?);
        require_fields(rows.schema(), &fields()).and(require_fields(checks.schema(), &check_fields()))?;
        let [number, ceiling, half, slope, decay, delay, lags] =
            ["draw", "ceiling", "half_saturation", "slope", "decay", "delay", "lags"].map(|name| floats(&rows, name));
        let (number, ceiling, half, slope, decay, delay, lags) =
            (number?, ceiling?, half?, slope?, decay?, delay?, lags?);
        let changes = floats(&rows, "change").unwrap_or_default();
        let mut channels: BTreeMap<&str, (Form, BTreeMap<i64, Draw>)> = BTreeMap::new();
        for (row, (channel, geo)) in
            rows.column("channel")?.str()?.iter().zip(rows.column("geo")?.str()?.iter()).enumerate()
        {
            let scale = ceiling[row].zip(half[row]).map(|(ceiling, half)| Scale { ceiling, half });
            let (Some(channel), Some(geo), Some(number), Some(scale), Some(decay), Some(lags)) =
                (channel, geo, number[row], scale, decay[row], lags[row])
            else {
                continue;
            };
            let geo = panel.geos.binary_search_by(|own| own.as_str().cmp(geo)).map_err(|_| {
                Error::failed(format!("the draws are of a geo {} that the data does not have", words::quoted(geo)))
                    .fix("read the calendar that the model was fitted to")
            })?;
            let carry_over = if delay[row].is_some() { CarryOver::Delayed } else { CarryOver::Geometric };
            let form = Form::new(
                carry_over,
                if slope[row].is_some() { Saturation::Hill } else { Saturation::Logistic },
                Some(lags as usize),
                panel.period,
            );
            let draw = || Draw {
                decay,
                delay: delay[row].unwrap_or(0.0),
                change: changes.get(row).copied().flatten().unwrap_or(0.0),
                slope: slope[row],
                geos: vec![Scale { ceiling: 0.0, half: 1.0 }; panel.geos.len()],
            };
            channels
                .entry(channel)
                .or_insert((form, BTreeMap::new()))
                .1
                .entry(number as i64)
                .or_insert_with(draw)
                .geos[geo] = scale;
        }
        let effect = |(name, (form, draws)): (&str, (Form, BTreeMap<i64, Draw>))| {
            Ok(Effect { channel: panel.channel(name)?, form, draws: draws.into_values().collect() })
        };
        let effects = channels.into_iter().map(effect).collect::<Result<_>>()?;

        let mut doubts = vec![None; panel.channels.len()];
        let reasons = checks.column("reason")?.str()?.iter().zip(checks.column("has_estimate")?.bool()?.iter());
        for (channel, (reason, has_estimate)) in checks.column("channel")?.str()?.iter().zip(reasons) {
            let Some((channel, reason)) = channel.zip(reason) else { continue };
            doubts[panel.channel(channel)?] =
                Some(Doubt { reason: reason.into(), is_hopeless: has_estimate == Some(false) });
        }
        Ok(Self { panel, effects, doubts })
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
        Self { panel, effects: Vec::new(), doubts: Vec::new() }
    }
}

/// The tables of a fit that later steps read.
pub(crate) struct Stored<'a> {
    pub draws: &'a str,
    pub calendar: &'a str,
    pub checks: &'a str,
}

impl Stored<'_> {
    pub fn inputs(&self) -> Vec<marketkit_core::Input> {
        let input = marketkit_core::Input::new;
        vec![
            input("input", self.draws, fields()),
            input("calendar", self.calendar, crate::data::fields()),
            input("checks", self.checks, check_fields()),
        ]
    }

    pub fn read(&self, inputs: &marketkit_core::Tables<LazyFrame>) -> Result<Posterior> {
        Panel::read(inputs.get(self.calendar)?)?.map_or_else(
            || Ok(Posterior::none()),
            |panel| Posterior::read(panel, inputs.get(self.draws)?, inputs.get(self.checks)?),
        )
    }
}
