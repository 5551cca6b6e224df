//! What one channel adds on a plan's dates and after them, for any exposure on those dates.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::Panel;
use crate::fit::kernel::{dot, padded};
use crate::posterior::{Draw, Effect, Responder};

/// An exposure has a value for each geo and date of the plan. Spend before the plan carries over
/// into it, and after it the channel goes on as the calendar has it.
pub(super) struct Window<'a> {
    effect: &'a Effect,
    dates: usize,
    responders: Vec<Responder>,
    /// For each geo, what a unit of the KPI counts for on each date that the plan reaches.
    worths: Vec<Vec<f32>>,
}

impl<'a> Window<'a> {
    /// `season` weighs each of `periods`.
    pub fn new(panel: &Panel, effect: &'a Effect, periods: Range<usize>, season: &[f64]) -> Self {
        let (end, last) = (periods.end + effect.form.lags - 1, panel.dates.len() - 1);
        let responder = |exposure: &Vec<f64>| {
            let exposure = Vec::from_iter((0..end).map(|date| exposure[date.min(last)]));
            let highest = exposure.iter().copied().fold(0.0, f64::max);
            let unit = if highest > 0.0 { highest } else { 1.0 };
            Responder::new(panel, effect, &exposure, unit, periods.start)
        };
        let worth = |geo: usize| {
            let season = season.iter().chain(std::iter::repeat(&1.0));
            let on =
                |(date, season): (usize, _)| (panel.worth(geo, date.min(last)) * season) as f32;
            let mut worth = Vec::from_iter((periods.start..end).zip(season).map(on));
            worth.resize(padded(worth.len()), 0.0);
            worth
        };
        let exposures = &panel.channels[effect.channel].exposure;
        Self {
            effect,
            dates: periods.len(),
            responders: exposures.iter().map(responder).collect(),
            worths: (0..exposures.len()).map(worth).collect(),
        }
    }

    /// For each draw and each of `exposures`, what `read` gives for all geos in turn.
    fn each<T: Send, Read: IntoIterator<Item = T>>(
        &self,
        exposures: &[&[f64]],
        max_draws: usize,
        read: impl Fn(&mut Responder, &Draw, usize, &[f32]) -> Read + Sync,
    ) -> Vec<Vec<Vec<T>>> {
        let of_draw = |responders: &mut Vec<Responder>, draw: &Draw| {
            let weights = draw.weights(self.effect.form);
            let of_exposure = |exposure: &&[f64]| {
                let mut all = Vec::new();
                for (geo, own) in exposure.chunks(self.dates).enumerate() {
                    responders[geo].expose(own);
                    responders[geo].carry(&weights);
                    all.extend(read(&mut responders[geo], draw, geo, &weights));
                }
                all
            };
            exposures.iter().map(of_exposure).collect()
        };
        let draws = self.effect.thinned(max_draws);
        draws
            .map_init(|| self.responders.clone(), of_draw)
            .collect()
    }

    /// For each draw, what each of `exposures` brings over none at all, later carry-over included.
    pub fn returns(&self, exposures: &[Vec<f64>], max_draws: usize) -> Vec<Vec<f64>> {
        let none = vec![0.0; self.dates * self.worths.len()];
        let all = Vec::from_iter([&none].into_iter().chain(exposures).map(Vec::as_slice));
        let draws = self.each(&all, max_draws, |responder, draw, geo, _| {
            [draw.geos[geo].ceiling * dot(responder.respond(draw, geo, 1.0), &self.worths[geo])]
        });
        let over_none = |draw: Vec<Vec<f64>>| {
            let totals = Vec::from_iter(draw.iter().map(|geos| geos.iter().sum::<f64>()));
            totals[1..].iter().map(|total| total - totals[0]).collect()
        };
        draws.into_iter().map(over_none).collect()
    }

    /// For each draw, what the channel adds to the KPI in each geo on each of the plan's dates.
    pub fn paths(&self, exposure: &[f64]) -> Vec<Vec<f64>> {
        let draws = self.each(&[exposure], usize::MAX, |responder, draw, geo, _| {
            let shares = &responder.respond(draw, geo, 1.0)[..self.dates];
            let added = |&share: &f32| f64::from(share) * draw.geos[geo].ceiling;
            Vec::from_iter(shares.iter().map(added))
        });
        draws.into_iter().flatten().collect()
    }

    /// For each draw, what one more unit of exposure brings in each geo on each date.
    pub fn slopes(&self, exposure: &[f64], max_draws: usize) -> Vec<Vec<f64>> {
        let draws = self.each(&[exposure], max_draws, |responder, draw, geo, weights| {
            let slopes = responder.slopes(draw, geo, weights, &self.worths[geo]);
            slopes.into_iter().take(self.dates)
        });
        draws.into_iter().flatten().collect()
    }
}
