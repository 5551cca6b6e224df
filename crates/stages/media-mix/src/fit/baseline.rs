//! The baseline, recovered from the draws after it was integrated out.

use marketkit_core::prelude::*;

use super::basis::{SEASON, TREND};
use super::density::Density;
use super::kernel::add_scaled;
use super::model::{Model, STEP};
use crate::data::{Panel, date_column};
use crate::interval::mean;
use crate::{Posterior, gaussian, random};

/// In units of the KPI.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Baseline {
    /// Each part's name and, for each geo, its expected value on each date.
    pub parts: Vec<(String, Vec<Vec<f64>>)>,
    /// For each draw, the KPI of all geos without media on each date to forecast, with its noise.
    pub futures: Vec<Vec<f64>>,
    /// For each geo and period, what the model leaves unexplained, as a share of the geo's mean
    /// KPI.
    pub residuals: Vec<Vec<f64>>,
}

impl Baseline {
    pub fn new(panel: &Panel, model: &Model, positions: &[&[f64]], seed: u64) -> Self {
        let (basis, geos, length, draws) = (
            &model.basis,
            model.geos(),
            model.basis.weights.len(),
            positions.len() as f64,
        );
        let (mut density, mut random) = (Density::new(model), random(seed));
        let (mut amounts, mut residuals) = (
            vec![vec![0.0; basis.width()]; geos],
            vec![vec![0.0; basis.periods]; geos],
        );
        let (mut futures, all_scale) = (Vec::new(), model.scales.iter().sum::<f64>());
        let local = |position: &[f64], control: usize, geo: usize, date: usize| {
            STEP * model.controls[control].coefficient(position[model.layout.controls + control])
                * model.controls[control].values[geo][date]
                * model.scales[geo]
        };
        for &position in positions {
            density.settle(position);
            let Density {
                noise,
                residuals: series,
                ..
            } = &mut density;
            noise.prepare(model, position, series);
            series
                .chunks_exact_mut(length)
                .for_each(|series| add_scaled(series, -1.0, &noise.mean));
            noise.common.subtract(basis, &mut noise.mean, 1.0);
            let deviation = position[model.layout.common].exp();
            let mut total: Vec<f64> = noise.common.absorbed[..basis.width()]
                .iter()
                .map(|&absorbed| {
                    all_scale * deviation * f64::from(absorbed).sqrt() * gaussian(&mut random)
                })
                .collect();
            for (geo, series) in series.chunks_exact_mut(length).enumerate() {
                noise.local.subtract(basis, series, 1.0);
                for (direction, (sum, total)) in amounts[geo].iter_mut().zip(&mut total).enumerate()
                {
                    let amount = [&noise.common, &noise.local]
                        .map(|own| f64::from(own.amounts[direction] * own.absorbed[direction]))
                        .iter()
                        .sum::<f64>()
                        * model.scales[geo];
                    (*sum, *total) = (*sum + amount / draws, *total + amount);
                }
                residuals[geo]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(period, sum)| {
                        *sum +=
                            f64::from((series[period] + noise.mean[period]) / basis.weights[period])
                                / draws
                    });
            }

            // The drift goes on as it has over some period of the past, upwards or downwards.
            let (parts, last) = (basis.parts(&total), basis.periods - 1);
            let (start, sign) = (
                rand::Rng::gen_range(
                    &mut random,
                    0..=last.saturating_sub(panel.dates.len() - basis.periods),
                ),
                gaussian(&mut random).signum(),
            );
            let future = |date: usize| {
                let drift =
                    sign * (parts.drift[(start + date - last).min(last)] - parts.drift[start]);
                let controls: f64 = (0..model.controls.len())
                    .flat_map(|control| {
                        (0..geos).map(move |geo| local(position, control, geo, date))
                    })
                    .sum();
                let season_ago = date
                    .checked_sub(panel.period.count(365.25))
                    .unwrap_or(last)
                    .min(last);
                basis.value(&parts, date)
                    + drift
                    + controls
                    + all_scale * deviation * gaussian(&mut random)
                        / f64::from(basis.weights[season_ago])
            };
            futures.push((basis.periods..panel.dates.len()).map(future).collect());
        }

        let of_geos: Vec<_> = amounts.iter().map(|amounts| basis.parts(amounts)).collect();
        let mut parts: PlIndexMap<&str, Vec<Vec<f64>>> = PlIndexMap::default();
        let mut add = |part, value: &dyn Fn(usize, usize) -> f64| {
            let sums = parts
                .entry(part)
                .or_insert_with(|| vec![vec![0.0; panel.dates.len()]; geos]);
            sums.iter_mut().enumerate().for_each(|(geo, sums)| {
                sums.iter_mut()
                    .enumerate()
                    .for_each(|(date, sum)| *sum += value(geo, date))
            });
        };
        add(TREND, &|geo, date| {
            of_geos[geo].drift[date.min(basis.periods - 1)]
        });
        for (index, term) in basis.terms.iter().enumerate() {
            // An event counts from none, and another control from its mean, so that the trend keeps
            // the level.
            let values = &term.values[..basis.periods];
            let is_plain = [TREND, SEASON].contains(&term.part.as_str())
                || values.iter().all(|value| [0.0, 1.0].contains(value));
            let usual = if is_plain {
                0.0
            } else {
                mean(values.iter().copied())
            };
            add(&term.part, &|geo, date| {
                of_geos[geo].coefficients[index] * (term.values[date] - usual)
            });
            add(TREND, &|geo, _| of_geos[geo].coefficients[index] * usual);
        }
        let middle: Vec<f64> = (0..model.layout.size)
            .map(|at| mean(positions.iter().map(|position| position[at])))
            .collect();
        for (index, control) in model.controls.iter().enumerate() {
            add(&panel.controls[control.control].name, &|geo, date| {
                local(&middle, index, geo, date)
            });
        }
        Self {
            parts: parts
                .into_iter()
                .map(|(name, values)| (name.into(), values))
                .collect(),
            futures,
            residuals,
        }
    }

    /// Takes in what moves with the channels, as in `apparent`, but is not `causal`.
    pub fn add_demand(&mut self, apparent: &Posterior, causal: &Posterior) {
        let (panel, draws) = (&apparent.panel, self.futures.len() as f64);
        let mut demand = vec![vec![0.0; panel.dates.len()]; panel.geos.len()];
        let differing = apparent
            .effects
            .iter()
            .zip(&causal.effects)
            .filter(|(a, b)| a.draws != b.draws);
        for ((all, own), geo) in
            differing.flat_map(|pair| (0..panel.geos.len()).map(move |geo| (pair, geo)))
        {
            for ((all, own), future) in apparent
                .paths(all, geo)
                .zip(causal.paths(own, geo))
                .zip(&mut self.futures)
            {
                let gaps = || all.iter().zip(&own).map(|(all, own)| all - own);
                demand[geo]
                    .iter_mut()
                    .zip(gaps())
                    .for_each(|(sum, gap)| *sum += gap / draws);
                future
                    .iter_mut()
                    .zip(gaps().skip(panel.periods))
                    .for_each(|(sum, gap)| *sum += gap);
            }
        }
        if demand.iter().flatten().any(|&value| value != 0.0) {
            self.parts
                .push(("demand that spend follows".into(), demand));
        }
    }

    pub fn at(&self, geo: usize, date: usize) -> f64 {
        self.parts.iter().map(|(_, values)| values[geo][date]).sum()
    }

    /// `date`, `geo`, `part` and `mean`, on the dates fitted.
    pub fn table(&self, panel: &Panel) -> Result<DataFrame> {
        let rows = self.parts.iter().flat_map(|(part, values)| {
            panel
                .geos
                .iter()
                .zip(values)
                .flat_map(move |(geo, values)| {
                    panel.dates[..panel.periods]
                        .iter()
                        .zip(values)
                        .map(move |(&date, &value)| (date, geo, part, value))
                })
        });
        Ok(DataFrame::new_infer_height(vec![
            date_column(rows.clone().map(|row| row.0)),
            frame::text_column("geo", rows.clone().map(|row| row.1)),
            frame::text_column("part", rows.clone().map(|row| row.2)),
            frame::float_column("mean", rows.map(|row| row.3)),
        ])?)
    }

    /// `draw`, `date` and `baseline`.
    pub fn futures_table(&self, panel: &Panel) -> Result<DataFrame> {
        let rows = self.futures.iter().zip(1_i64..).flat_map(|(values, draw)| {
            panel.dates[panel.periods..]
                .iter()
                .zip(values)
                .map(move |(&date, &value)| (draw, date, value))
        });
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("draw", rows.clone().map(|row| row.0)),
            date_column(rows.clone().map(|row| row.1)),
            frame::float_column("baseline", rows.map(|row| row.2)),
        ])?)
    }

    /// Each period's size of noise: the power of the baseline or of the whole KPI that best
    /// explains the residuals, where that is clearly better than one size for all.
    pub fn noise(&self, panel: &Panel, model: &Model) -> Option<Vec<f64>> {
        const CLEARLY: f64 = 4.0;
        let (periods, geos) = (0..panel.periods, 0..model.geos());
        let level = |value: &dyn Fn(usize, usize) -> f64| {
            let levels: Vec<f64> = periods
                .clone()
                .map(|period| mean(geos.clone().map(|geo| value(geo, period))))
                .collect();
            let usual = mean(levels.iter().copied());
            (usual > 0.0).then(|| {
                levels
                    .iter()
                    .map(|level| (level / usual).max(0.2))
                    .collect::<Vec<f64>>()
            })
        };
        let levels = [
            level(&|geo, period| self.at(geo, period) / model.scales[geo]),
            level(&|geo, period| f64::from(model.kpi[geo][period]) - self.residuals[geo][period]),
        ];
        let misfit = |noise: &[f64]| {
            let of_geo = |residuals: &Vec<f64>| {
                0.5 * mean(
                    residuals
                        .iter()
                        .zip(noise)
                        .map(|(residual, noise)| (residual / noise).powi(2)),
                )
                .ln()
                    + mean(noise.iter().map(|noise| noise.ln()))
            };
            self.residuals.iter().map(of_geo).sum::<f64>() * panel.periods as f64
        };
        let candidates = levels.into_iter().flatten().flat_map(|level| {
            [0.5, 1.0].map(|power| {
                level
                    .iter()
                    .map(|level| level.powf(power))
                    .collect::<Vec<f64>>()
            })
        });
        candidates
            .min_by(|a, b| misfit(a).total_cmp(&misfit(b)))
            .filter(|noise| misfit(noise) + CLEARLY < misfit(&vec![1.0; panel.periods]))
    }
}
