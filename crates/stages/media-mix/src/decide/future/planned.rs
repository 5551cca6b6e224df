//! A plan for the future with what follows from it, as tables.

use std::ops::Range;

use marketkit_core::chrono::{Datelike, NaiveDate, TimeDelta};
use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use marketkit_numeric::optimiser::check_amount;

use super::curve::Curve;
use super::schedule::{Schedule, in_parts};
use super::{PLAN_DRAWS, means};
use crate::data::dates::step;
use crate::data::{Period, date_column};
use crate::decide::forecast::by_date;
use crate::decide::plan::Row;
use crate::decide::scenarios::Change;
use crate::decide::split::{Rules, Target};
use crate::interval::Interval;
use crate::posterior::Posterior;

/// What the optimiser leaves. Each list has one item for each paid channel.
#[derive(Default)]
pub(super) struct Parts<'a> {
    pub periods: Range<usize>,
    /// Where the plan has begun, what it has spent.
    pub spent: Option<Money>,
    pub rules: Rules,
    pub schedules: Vec<Schedule<'a>>,
    pub curves: Vec<Curve>,
    pub rows: Vec<Row>,
}

/// Spend for each paid channel, geo and date to come, with its forecast.
pub struct Planned<'a> {
    pub(super) posterior: &'a Posterior,
    pub(super) parts: Parts<'a>,
    /// For each draw, what the usual spend brings.
    pub(super) usual_returns: Vec<f64>,
    /// `None` without a plan.
    pub(super) result: Option<Returns>,
    /// For each channel, its expected part of the KPI in each geo on each date.
    contributions: Vec<Vec<f64>>,
    /// For each draw, the KPI on each date.
    kpi: Vec<Vec<f64>>,
    /// Its mean with the usual spend.
    usual_kpi: Vec<f64>,
}

/// What some spend brings.
pub(super) struct Returns {
    /// `None` for a channel without an estimate.
    pub channels: Vec<Option<Interval>>,
    pub all: Interval,
    pub change: Change,
}

fn add(sums: &mut Vec<f64>, values: &[f64]) {
    sums.resize(sums.len().max(values.len()), 0.0);
    (sums.iter_mut().zip(values)).for_each(|(sum, value)| *sum += value);
}

impl<'a> Planned<'a> {
    pub(super) fn none(posterior: &'a Posterior) -> Self {
        Self {
            posterior,
            parts: Parts::default(),
            usual_returns: Vec::new(),
            result: None,
            contributions: Vec::new(),
            kpi: Vec::new(),
            usual_kpi: Vec::new(),
        }
    }

    /// `baseline` has each draw's on all dates after the data, and `season` weighs the plan's.
    pub(super) fn new(
        posterior: &'a Posterior,
        parts: Parts<'a>,
        baseline: Vec<Vec<f64>>,
        season: &[f64],
    ) -> Self {
        let mut planned = Self {
            parts,
            ..Self::none(posterior)
        };
        for index in 0..planned.parts.rows.len() {
            let usual = planned.parts.schedules[index].usual_exposure();
            let returns = planned.returns_of(index, usual);
            add(&mut planned.usual_returns, &returns);
        }
        let spends = Vec::from_iter(planned.parts.rows.iter().map(|row| row.planned));
        planned.result = Some(planned.returns(&spends));
        planned.forecast_kpi(baseline, season);
        planned
    }

    fn returns_of(&self, index: usize, exposure: Vec<f64>) -> Vec<f64> {
        let window = self.parts.schedules[index].window.as_ref();
        let window = window.filter(|_| !self.parts.curves[index].draws.is_empty());
        window.map_or(Vec::new(), |own| {
            own.returns(&[exposure], PLAN_DRAWS).concat()
        })
    }

    /// Whether the data has seen such spend on a channel that has an estimate.
    pub(super) fn is_seen(&self, index: usize, spend: Money) -> bool {
        let (lowest, highest) = self.parts.schedules[index].today().seen;
        self.parts.curves[index].draws.is_empty() || (lowest..=highest).contains(&spend)
    }

    /// Whether a unit of the return is worth one of spend. A target other than 1 says that it is not.
    pub(super) fn nets_spend(&self) -> bool {
        let has_margin =
            matches!(self.parts.rules.target, Some(Target::Marginal(own)) if own != 1.0);
        self.posterior.panel.is_money() && !has_margin
    }

    /// From the model itself, with no looking up.
    fn returns(&self, spends: &[Money]) -> Returns {
        let (mut all, mut channels) = (Vec::new(), Vec::new());
        for (index, (own, spend)) in self.parts.schedules.iter().zip(spends).enumerate() {
            let mut returns = self.returns_of(index, own.exposure(spend.to_f64()));
            add(&mut all, &returns);
            channels.push((!returns.is_empty()).then(|| Interval::of(&mut returns)));
        }
        let gains = all
            .iter()
            .zip(&self.usual_returns)
            .map(|(own, usual)| own - usual);
        let extra = spends.iter().zip(&self.parts.rows);
        let extra: Money = extra.map(|(&spend, row)| spend - row.current).sum();
        let is_seen = (spends.iter().enumerate()).all(|(index, &spend)| self.is_seen(index, spend));
        Returns {
            channels,
            change: Change::new(self.nets_spend(), gains.collect(), extra.to_f64(), is_seen),
            all: Interval::of(&mut all),
        }
    }

    /// The calendar's forecast, moved by each channel's prices and then by its plan. The baseline
    /// has the season's part in the usual spend already, so `season` weighs only the change.
    fn forecast_kpi(&mut self, baseline: Vec<Vec<f64>>, season: &[f64]) {
        let (panel, periods) = (&self.posterior.panel, self.parts.periods.clone());
        let own_dates =
            |draw: Vec<f64>| draw[periods.start - panel.periods..][..periods.len()].to_vec();
        let mut usual = Vec::from_iter(
            self.posterior
                .with_media(baseline)
                .into_iter()
                .map(own_dates),
        );
        self.kpi = usual.clone();
        for (own, row) in self.parts.schedules.iter().zip(&self.parts.rows) {
            let Some(window) = &own.window else {
                self.contributions.push(Vec::new());
                continue;
            };
            let exposures = &panel.channels[own.channel].exposure;
            let assumed = Vec::from_iter(
                exposures
                    .iter()
                    .flat_map(|own| own[periods.clone()].to_vec()),
            );
            let [assumed, before, after] = [
                assumed,
                own.usual_exposure(),
                own.exposure(row.planned.to_f64()),
            ]
            .map(|exposure| window.paths(&exposure));
            let mut contribution = vec![0.0; own.usual.len()];
            for (draw, (usual, kpi)) in usual
                .iter_mut()
                .zip(&mut self.kpi)
                .enumerate()
                .take(after.len())
            {
                for (cell, contribution) in contribution.iter_mut().enumerate() {
                    let (date, before) = (cell % periods.len(), before[draw][cell]);
                    let added = before + season[date] * (after[draw][cell] - before);
                    usual[date] += before - assumed[draw][cell];
                    kpi[date] += added - assumed[draw][cell];
                    *contribution += added / after.len() as f64;
                }
            }
            self.contributions.push(contribution);
        }
        self.usual_kpi = means(&usual);
    }

    pub(super) fn dates(&self) -> &[NaiveDate] {
        &self.posterior.panel.dates[self.parts.periods.clone()]
    }

    /// Its first and its last day.
    pub(super) fn days(&self) -> Option<(NaiveDate, NaiveDate)> {
        let (period, dates) = (self.posterior.panel.period, self.dates());
        let start = |date: &NaiveDate| {
            date.with_day(1)
                .filter(|_| period == Period::Month)
                .unwrap_or(*date)
        };
        let after = step(period, start(dates.last()?), 1);
        Some((start(dates.first()?), after - TimeDelta::days(1)))
    }

    pub(super) fn budget(&self) -> Money {
        self.parts.rows.iter().map(|row| row.planned).sum()
    }

    /// For each draw, the KPI up to each date.
    fn running_totals(&self) -> Vec<Interval> {
        let running = |draw: &Vec<f64>| {
            let mut total = 0.0;
            let add = |kpi: &f64| {
                total += kpi;
                total
            };
            draw.iter().map(add).collect()
        };
        by_date(&Vec::from_iter(self.kpi.iter().map(running)))
    }

    /// Of all its dates.
    pub(super) fn total_kpi(&self) -> Option<Interval> {
        self.running_totals().pop()
    }

    /// `date`, `geo`, `channel`, `usual_spend`, `spend`, and the `contribution` that the channel is
    /// expected to make to the KPI on that date, carry-over from earlier spend included.
    pub fn table(&self) -> Result<DataFrame> {
        let (
            geos,
            dates,
            Parts {
                rows, schedules, ..
            },
        ) = (&self.posterior.panel.geos, self.dates(), &self.parts);
        let amounts = |(own, row): (&Schedule, &Row)| {
            let weights = if row.current.0 > 0 {
                &own.usual
            } else {
                &own.shares
            };
            (
                Vec::from_iter(in_parts(row.current, weights)),
                own.spends(row.planned),
            )
        };
        let amounts = Vec::from_iter(schedules.iter().zip(rows).map(amounts));
        let cells = (0..dates.len()).flat_map(|date| {
            let of_geo = move |geo| {
                (0..rows.len()).map(move |own| (date, geo, own, geo * dates.len() + date))
            };
            (0..geos.len()).flat_map(of_geo)
        });
        Ok(DataFrame::new_infer_height(vec![
            date_column(cells.clone().map(|cell| dates[cell.0])),
            frame::text_column("geo", cells.clone().map(|cell| &geos[cell.1])),
            frame::text_column("channel", cells.clone().map(|cell| &rows[cell.2].name)),
            money::column(
                "usual_spend",
                cells
                    .clone()
                    .map(|(.., own, cell)| Some(amounts[own].0[cell].0)),
            ),
            money::column(
                "spend",
                cells
                    .clone()
                    .map(|(.., own, cell)| Some(amounts[own].1[cell].0)),
            ),
            frame::float_column(
                "contribution",
                cells.map(|(.., own, cell)| self.contributions[own].get(cell).copied()),
            ),
        ])?)
    }

    /// For each `channel`: its `usual_spend`, `committed_spend` and `planned_spend`, what that
    /// brings over spending nothing, later carry-over included (`mean`, `lower` and `upper`), the
    /// `marginal_roi` there, whether such spend `is_seen` in the data, and a `note` on a channel
    /// that is not free to move.
    pub fn channels(&self) -> Result<DataFrame> {
        let Parts {
            rows,
            schedules,
            curves,
            ..
        } = &self.parts;
        let marginal = |(row, curve): (&Row, &Curve)| {
            let spend = row.planned.to_f64();
            let spends = [(0.99 * spend).max(curve.levels[0]), 1.01 * spend];
            let returns = means(&curve.at(&spends));
            (spend > 0.0 && !returns.is_empty())
                .then(|| (returns[1] - returns[0]) / (spends[1] - spends[0]))
        };
        let mut columns = vec![
            frame::text_column("channel", rows.iter().map(|row| &row.name)),
            money::column("usual_spend", rows.iter().map(|row| Some(row.current.0))),
            money::column(
                "committed_spend",
                schedules.iter().map(|own| Some(own.today().committed.0)),
            ),
            money::column("planned_spend", rows.iter().map(|row| Some(row.planned.0))),
        ];
        columns.extend(Interval::columns(
            "",
            self.result
                .iter()
                .flat_map(|own| own.channels.iter().copied()),
        ));
        columns.extend([
            frame::float_column("marginal_roi", rows.iter().zip(curves).map(marginal)),
            frame::flag_column(
                "is_seen",
                rows.iter()
                    .enumerate()
                    .map(|(index, row)| self.is_seen(index, row.planned)),
            ),
            frame::optional_text_column("note", rows.iter().map(|row| row.note.as_deref())),
        ]);
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// The KPI of all geos on each `date`, noise included: `mean`, `lower` and `upper` at 90%, the
    /// same for its running total (`total_mean` and so on), and the `usual_mean` without the plan.
    pub fn forecast(&self) -> Result<DataFrame> {
        let mut columns = vec![date_column(
            self.dates().iter().copied().take(self.usual_kpi.len()),
        )];
        columns.extend(Interval::columns("", by_date(&self.kpi).into_iter()));
        columns.extend(Interval::columns(
            "total_",
            self.running_totals().into_iter(),
        ));
        columns.push(frame::float_column(
            "usual_mean",
            self.usual_kpi.iter().copied(),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// One row: the `start` and `end`, the KPI over those dates (`kpi_mean` and so on), and the
    /// columns of [`Planned::what_if`] for the plan itself.
    pub fn outcome(&self) -> Result<DataFrame> {
        let days = self.days().into_iter();
        let day = |name, day: fn((NaiveDate, NaiveDate)) -> NaiveDate| {
            date_column(days.clone().map(day)).with_name(PlSmallStr::from_static(name))
        };
        let mut columns = vec![day("start", |days| days.0), day("end", |days| days.1)];
        columns.extend(Interval::columns(
            "kpi_",
            days.clone().map(|_| self.total_kpi()),
        ));
        columns.extend(return_columns(self.budget(), self.result.as_ref()));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// One row for the plan with other totals for some channels, each in the plan's pattern: the
    /// `budget`, what it brings (`return_mean`, `return_lower` and `return_upper`), the change in
    /// that from the usual spend (`change_mean` and so on), that less the extra spend (`gain_mean`
    /// and so on), the `chance_of_gain`, and whether all its spend `is_seen` in the data.
    pub fn what_if(&self, totals: &[(&str, f64)]) -> Result<DataFrame> {
        let Parts { rows, curves, .. } = &self.parts;
        let mut spends = Vec::from_iter(rows.iter().map(|row| row.planned));
        for &(name, total) in totals {
            check_amount(name, Some(total))?;
            let channel = self.posterior.panel.paid_channel(name)?;
            let index = rows.partition_point(|row| row.channel < channel);
            let (least, spend) = (
                Money::from_f64(curves[index].levels[0]),
                Money::from_f64(total),
            );
            let fault = if curves[index].draws.is_empty() && spend != least {
                "its effect is not known".into()
            } else if spend < least {
                format!("{} is committed", least.rounded(None))
            } else {
                spends[index] = spend;
                continue;
            };
            return Err(
                Error::usage(format!("{} cannot get {total}: {fault}", quoted(name)))
                    .fix("leave it out, or give it more"),
            );
        }
        let columns = return_columns(spends.iter().copied().sum(), Some(&self.returns(&spends)));
        Ok(DataFrame::new_infer_height(columns)?)
    }
}

fn return_columns(budget: Money, returns: Option<&Returns>) -> Vec<Column> {
    let returns = returns.into_iter();
    let mut columns = vec![money::column(
        "budget",
        returns.clone().map(|_| Some(budget.0)),
    )];
    columns.extend(Interval::columns(
        "return_",
        returns.clone().map(|own| own.all),
    ));
    columns.extend(Interval::columns(
        "change_",
        returns.clone().map(|own| own.change.kpi),
    ));
    columns.extend(Change::gain_columns(returns.clone().map(|own| &own.change)));
    columns.push(frame::flag_column(
        "is_seen",
        returns.map(|own| own.change.is_seen),
    ));
    columns
}
