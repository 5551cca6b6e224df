//! Contributions, ROAS, carry-over and response curves.

use marketkit_core::prelude::*;
use rayon::prelude::*;

use super::CURVE_DRAWS;
use crate::data::date_column;
use crate::interval::{Interval, mean};
use crate::posterior::{Effect, Posterior};

/// Marginal ROAS is the slope between this much less and this much more spend.
const NUDGE: f64 = 0.01;
/// Curves run from no spend to twice today's.
const CURVE_POINTS: usize = 20;

pub(super) struct Roi {
    pub channel: usize,
    pub spend: Money,
    pub average: Option<Interval>,
    pub marginal: Option<Interval>,
}

pub(super) struct CarryOverRow {
    pub channel: usize,
    pub decay: Interval,
    /// The share of the effect that comes in the period of the exposure.
    pub at_once: Interval,
    /// The periods after that until nine tenths have come.
    pub periods: f64,
    /// The ROAS in that period, and after it.
    pub roi: Option<(Interval, Interval)>,
}

pub(super) struct Point {
    pub channel: usize,
    pub factor: f64,
    pub spend: f64,
    pub response: Interval,
    pub is_seen: bool,
}

impl Posterior {
    fn names<'a>(&'a self, channels: impl Iterator<Item = usize> + 'a) -> Column {
        frame::text_column(
            "channel",
            channels.map(|channel| &self.panel.channels[channel].name),
        )
    }

    pub(super) fn paid(&self) -> impl Iterator<Item = usize> {
        (0..self.panel.channels.len()).filter(|&channel| self.panel.channels[channel].is_paid)
    }

    /// For each geo and date, what the channel adds to the KPI. Constant spend has no figure.
    pub(super) fn added(&self, channel: usize) -> Vec<Vec<Option<Interval>>> {
        let periods = self.panel.periods;
        let of_geo = |geo: usize| match self.effect(channel) {
            Some(effect) => {
                let paths: Vec<Vec<f64>> = self.paths(effect, geo).collect();
                (0..periods)
                    .into_par_iter()
                    .map(|period| {
                        Some(Interval::of(
                            &mut paths.iter().map(|path| path[period]).collect::<Vec<_>>(),
                        ))
                    })
                    .collect()
            }
            None => vec![
                self.panel.channels[channel].exposure[geo]
                    .iter()
                    .all(|&exposure| exposure == 0.0)
                    .then(Interval::default);
                periods
            ],
        };
        (0..self.panel.geos.len())
            .into_par_iter()
            .map(of_geo)
            .collect()
    }

    /// What each `channel` adds to the KPI on each `date` and in each `geo`: `mean`, and `lower`
    /// and `upper` at 90%.
    pub fn contributions(&self) -> Result<DataFrame> {
        self.contributions_table(
            &(0..self.panel.channels.len())
                .map(|channel| self.added(channel))
                .collect::<Vec<_>>(),
        )
    }

    pub(super) fn contributions_table(
        &self,
        added: &[Vec<Vec<Option<Interval>>>],
    ) -> Result<DataFrame> {
        let panel = &self.panel;
        let rows = added.iter().enumerate().flat_map(|(channel, geos)| {
            panel.geos.iter().zip(geos).flat_map(move |(geo, dates)| {
                panel
                    .dates
                    .iter()
                    .zip(dates)
                    .map(move |(&date, &added)| (date, geo, channel, added))
            })
        });
        let places = [
            date_column(rows.clone().map(|row| row.0)),
            frame::text_column("geo", rows.clone().map(|row| row.1)),
            self.names(rows.clone().map(|row| row.2)),
        ];
        Ok(DataFrame::new_infer_height(
            [places, Interval::columns("", rows.map(|row| row.3))].concat(),
        )?)
    }

    /// For each draw.
    pub(crate) fn roi_draws(&self, effect: &Effect, factors: &[f64]) -> Vec<Vec<f64>> {
        let mut returns = self.returns(effect, 0..self.panel.periods, factors, usize::MAX);
        let spend = self.panel.channels[effect.channel].spend_in(0..self.panel.periods);
        returns
            .iter_mut()
            .flatten()
            .for_each(|value| *value /= spend);
        returns
    }

    pub(super) fn rois(&self) -> Vec<Roi> {
        let roi = |channel: usize| {
            let draws = self
                .estimated(channel)
                .map(|effect| self.roi_draws(effect, &[1.0, 1.0 - NUDGE, 1.0 + NUDGE]));
            let interval = |value: fn(&Vec<f64>) -> f64| {
                draws.as_ref().map(|draws| {
                    Interval::of_effect(&mut draws.iter().map(value).collect::<Vec<_>>())
                })
            };
            let spend = self.panel.channels[channel].exact_spend(0..self.panel.periods);
            Roi {
                channel,
                spend,
                average: interval(|draw| draw[0]),
                marginal: interval(|draw| (draw[2] - draw[1]) / (2.0 * NUDGE)),
            }
        };
        self.paid().map(roi).collect()
    }

    /// For each paid `channel`: its `spend`, the KPI or its value for each unit spent (`mean`,
    /// `lower` and `upper` at 90%), the same for the next unit (`marginal_mean` and so on), whether
    /// it `is_measurable`, and the `reason` if not.
    pub fn roi(&self) -> Result<DataFrame> {
        self.roi_table(&self.rois())
    }

    pub(super) fn roi_table(&self, rois: &[Roi]) -> Result<DataFrame> {
        let doubts = rois.iter().map(|roi| self.doubts[roi.channel].as_ref());
        let mut columns = vec![
            self.names(rois.iter().map(|roi| roi.channel)),
            money::column("spend", rois.iter().map(|roi| Some(roi.spend.0))),
        ];
        columns.extend(Interval::columns("", rois.iter().map(|roi| roi.average)));
        columns.extend(Interval::columns(
            "marginal_",
            rois.iter().map(|roi| roi.marginal),
        ));
        columns.push(frame::flag_column(
            "is_measurable",
            doubts.clone().map(|doubt| doubt.is_none()),
        ));
        columns.push(frame::optional_text_column(
            "reason",
            doubts.map(|doubt| Some(doubt?.reason.as_str())),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    pub(super) fn carry_over_rows(&self) -> Vec<CarryOverRow> {
        let row = |effect: &Effect| {
            let weights: Vec<Vec<f32>> = effect
                .draws
                .iter()
                .map(|draw| draw.weights(effect.form))
                .collect();
            let periods_to_90 = |weights: &Vec<f32>| {
                (1..weights.len())
                    .take_while(|&lags| weights[..lags].iter().sum::<f32>() < 0.9)
                    .count() as f64
            };
            let at_once: Vec<f64> = weights
                .iter()
                .map(|weights| f64::from(weights[0]))
                .collect();
            let split = |rois: Vec<Vec<f64>>| {
                let part = |share: fn(f64) -> f64| {
                    let parts = rois
                        .iter()
                        .zip(&at_once)
                        .map(|(roi, &at_once)| roi[0] * share(at_once));
                    Interval::of_effect(&mut parts.collect::<Vec<_>>())
                };
                (part(|at_once| at_once), part(|at_once| 1.0 - at_once))
            };
            CarryOverRow {
                channel: effect.channel,
                decay: Interval::of(
                    &mut effect
                        .draws
                        .iter()
                        .map(|draw| draw.decay)
                        .collect::<Vec<_>>(),
                ),
                periods: mean(weights.iter().map(periods_to_90)),
                roi: self.panel.channels[effect.channel]
                    .is_paid
                    .then(|| split(self.roi_draws(effect, &[1.0]))),
                at_once: Interval::of(&mut at_once.clone()),
            }
        };
        (0..self.panel.channels.len())
            .filter_map(|channel| self.estimated(channel))
            .map(row)
            .collect()
    }

    /// For each `channel`: its `decay_mean`, the share of its effect that comes in the same period
    /// (`at_once_mean`), the `periods_to_90_percent`, and its ROAS in that period
    /// (`short_roi_mean`) and after it (`long_roi_mean`). Each mean has a `lower` and an `upper`.
    pub fn carry_over(&self) -> Result<DataFrame> {
        self.carry_over_table(&self.carry_over_rows())
    }

    pub(super) fn carry_over_table(&self, rows: &[CarryOverRow]) -> Result<DataFrame> {
        let mut columns = vec![self.names(rows.iter().map(|row| row.channel))];
        columns.extend(Interval::columns(
            "decay_",
            rows.iter().map(|row| row.decay),
        ));
        columns.extend(Interval::columns(
            "at_once_",
            rows.iter().map(|row| row.at_once),
        ));
        columns.push(frame::float_column(
            "periods_to_90_percent",
            rows.iter().map(|row| row.periods),
        ));
        columns.extend(Interval::columns(
            "short_roi_",
            rows.iter().map(|row| row.roi.map(|roi| roi.0)),
        ));
        columns.extend(Interval::columns(
            "long_roi_",
            rows.iter().map(|row| row.roi.map(|roi| roi.1)),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    pub(super) fn points(&self) -> Vec<Point> {
        let factors: Vec<f64> = (0..=CURVE_POINTS)
            .map(|point| 2.0 * point as f64 / CURVE_POINTS as f64)
            .collect();
        let periods = 0..self.panel.periods;
        let mut points = Vec::new();
        for effect in self.paid().filter_map(|channel| self.estimated(channel)) {
            let channel = effect.channel;
            let draws = self.returns(effect, periods.clone(), &factors, 5 * CURVE_DRAWS);
            let spend = self.panel.channels[channel].spend_in(periods.clone());
            let (lowest, highest) = self.panel.seen(channel, periods.clone());
            points.extend(factors.iter().enumerate().map(|(index, &factor)| Point {
                channel,
                factor,
                spend: spend * factor,
                response: Interval::of_effect(
                    &mut draws.iter().map(|draw| draw[index]).collect::<Vec<_>>(),
                ),
                is_seen: (lowest..=highest).contains(&factor),
            }));
        }
        points
    }

    /// What each paid `channel` would have brought at a `multiple` of its `spend`, from 0 to 2:
    /// `mean`, `lower` and `upper`, and whether such a level `is_seen` in the data.
    pub fn response_curves(&self) -> Result<DataFrame> {
        self.curves_table(&self.points())
    }

    pub(super) fn curves_table(&self, points: &[Point]) -> Result<DataFrame> {
        let mut columns = vec![
            self.names(points.iter().map(|point| point.channel)),
            frame::float_column("multiple", points.iter().map(|point| point.factor)),
            frame::float_column("spend", points.iter().map(|point| point.spend)),
        ];
        columns.extend(Interval::columns(
            "",
            points.iter().map(|point| point.response),
        ));
        columns.push(frame::flag_column(
            "is_seen",
            points.iter().map(|point| point.is_seen),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }
}
