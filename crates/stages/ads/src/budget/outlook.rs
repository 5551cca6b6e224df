//! What a campaign brings at its recent spend, and how that changes with spend: results = level ×
//! spend ^ elasticity.

use std::collections::BTreeMap;

use marketkit_numeric::statistics::{dot, mean};
use rayon::prelude::*;

use crate::daily::{Campaign, Daily, Day, Metric};

/// The days that set a campaign's level, and those from which its elasticity is learnt.
pub(super) const RECENT: i32 = 28;
const LEARNT_FROM: i32 = 91;
pub(super) const MIN_DAYS: usize = 14;
/// A campaign without spend in this many last days has ended.
const ENDED_AFTER: i32 = 7;
/// The mean and the standard deviation of the prior of the elasticity. It lies between 0 and 1, so
/// returns always diminish.
const PRIOR: (f64, f64) = (0.6, 0.2);
const GRID: usize = 20;
/// A campaign's cost and value per conversion are drawn towards its platform's with the weight of
/// this many conversions.
const PLATFORM_WEIGHT: f64 = 2.0;

#[derive(Clone, Copy)]
pub(super) struct Level {
    pub daily: f64,
    /// The variance of a day over its mean.
    pub dispersion: f64,
    /// The variance of `daily` over its square.
    pub relative_variance: f64,
}

pub(super) struct Outlook<'a> {
    pub campaign: &'a Campaign,
    pub daily_spend: f64,
    /// The mean and the standard deviation.
    pub elasticity: (f64, f64),
    conversions: Option<Level>,
    revenue: Option<Level>,
}

/// Spend, conversions and revenue, over the days that have conversions.
type Sums = [f64; 3];

fn sums(days: &[Day]) -> Sums {
    let mut sums = [0.0_f64; 3];
    for day in (days.iter()).filter(|day| day.get(Metric::Conversions).is_some()) {
        let metrics = [Metric::Spend, Metric::Conversions, Metric::Revenue];
        for (sum, metric) in sums.iter_mut().zip(metrics) {
            *sum += day.get(metric).unwrap_or(0.0);
        }
    }
    sums.map(|sum| sum.max(0.0))
}

/// Whether the days end in a pause of two or more that is no habit, as one on weekends is.
fn is_switched_off(days: &[Day]) -> bool {
    let mut pauses = days.split(|day| day.spend() > 0.0).map(<[Day]>::len);
    pauses
        .next_back()
        .is_some_and(|last| last >= 2 && pauses.filter(|&earlier| earlier >= last).count() < 2)
}

impl<'a> Outlook<'a> {
    /// Of each campaign that was running on `day`, from nothing later. A platform's data may end up
    /// to two weeks before it.
    pub fn all(daily: &'a Daily, day: i32) -> Vec<Self> {
        let until = |campaign: &Campaign| campaign.known_until.min(day);
        let recent = |campaign: &'a Campaign| {
            campaign.between(until(campaign) - RECENT + 1, until(campaign))
        };
        let is_running = |campaign: &&'a Campaign| {
            until(campaign) > day - 2 * ENDED_AFTER
                && campaign
                    .between(until(campaign) - ENDED_AFTER + 1, until(campaign))
                    .iter()
                    .any(|day| day.spend() > 0.0)
                && !is_switched_off(recent(campaign))
        };
        let running: Vec<(&Campaign, Sums)> = (daily.campaigns.par_iter().filter(is_running))
            .map(|campaign| (campaign, sums(recent(campaign))))
            .collect();
        let mut platforms: BTreeMap<Option<&str>, Sums> = BTreeMap::new();
        for (campaign, own) in &running {
            let platform = platforms.entry(campaign.name.platform()).or_default();
            for (all, own) in platform.iter_mut().zip(own) {
                *all += own;
            }
        }
        let outlook = |(campaign, own): (&'a Campaign, Sums)| {
            Self::of(
                campaign,
                recent(campaign),
                until(campaign),
                own,
                platforms[&campaign.name.platform()],
            )
        };
        running.into_par_iter().map(outlook).collect()
    }

    fn of(
        campaign: &'a Campaign,
        recent: &[Day],
        until: i32,
        [spend, conversions, revenue]: Sums,
        [all_spend, all_conversions, all_revenue]: Sums,
    ) -> Self {
        let daily_spend = recent.iter().map(Day::spend).sum::<f64>() / recent.len() as f64;
        let mut outlook = Self {
            campaign,
            daily_spend,
            elasticity: PRIOR,
            conversions: None,
            revenue: None,
        };
        let is_tracked = |metric: Metric| {
            recent
                .iter()
                .filter(|day| day.get(metric).is_some())
                .count()
                >= MIN_DAYS
        };
        if !is_tracked(Metric::Conversions) || spend == 0.0 || all_conversions == 0.0 {
            return outlook;
        }
        let days = |metric: Metric| {
            let point = |day: &Day| {
                Some(Point {
                    weekday: day.weekday(),
                    log_spend: (day.spend() > 0.0).then(|| (day.spend() / daily_spend).ln())?,
                    result: day.get(metric)?.max(0.0),
                })
            };
            campaign
                .between(until - LEARNT_FROM + 1, until)
                .iter()
                .filter_map(point)
                .collect::<Vec<_>>()
        };
        let points = days(Metric::Conversions);
        let fits = log_likelihoods(&points);
        let rough = elasticity(&fits, dispersion(&points, PRIOR.0).max(1.0));
        let noise = dispersion(&points, rough.0).max(1.0);
        outlook.elasticity = elasticity(&fits, noise);

        let evidence = conversions + PLATFORM_WEIGHT;
        let daily =
            daily_spend * evidence / (spend + PLATFORM_WEIGHT * all_spend / all_conversions);
        outlook.conversions = Some(Level {
            daily,
            dispersion: noise,
            relative_variance: noise / evidence,
        });
        if is_tracked(Metric::Revenue) && all_revenue > 0.0 {
            let each = (revenue + PLATFORM_WEIGHT * all_revenue / all_conversions) / evidence;
            let noise = dispersion(&days(Metric::Revenue), outlook.elasticity.0).max(each * noise);
            outlook.revenue = Some(Level {
                daily: daily * each,
                dispersion: noise,
                relative_variance: noise / (each * evidence),
            });
        }
        outlook
    }

    /// The spend of the last week as a multiple of the recent pace, where the two are far apart.
    pub fn change_of_pace(&self) -> Option<f64> {
        let until = self.campaign.known_until;
        let pace = mean(
            self.campaign
                .between(until - 6, until)
                .iter()
                .map(Day::spend),
        ) / self.daily_spend;
        Some(pace).filter(|pace| !(0.5..=1.5).contains(pace))
    }

    pub fn level(&self, metric: Metric) -> Option<Level> {
        if metric == Metric::Revenue {
            self.revenue
        } else {
            self.conversions
        }
    }

    /// `spend` over `days`, as a multiple of the recent spend.
    pub fn factor(&self, spend: f64, days: f64) -> f64 {
        spend / (self.daily_spend * days)
    }

    /// The mean and the variance of what `spend` over `days` brings.
    pub fn expect(&self, metric: Metric, spend: f64, days: f64) -> Option<(f64, f64)> {
        let (level, factor) = (self.level(metric)?, self.factor(spend, days));
        let mean = level.daily * days * factor.powf(self.elasticity.0);
        Some((
            mean,
            level.dispersion * mean
                + mean
                    * mean
                    * (level.relative_variance
                        + (self.elasticity.1 * factor.max(1e-9).ln()).powi(2)),
        ))
    }
}

struct Point {
    weekday: usize,
    log_spend: f64,
    result: f64,
}

/// Pearson's. Each weekday's level is its results over its sum of spend ^ `elasticity`.
fn dispersion(points: &[Point], elasticity: f64) -> f64 {
    let powers = Vec::from_iter(
        points
            .iter()
            .map(|point| (elasticity * point.log_spend).exp()),
    );
    let mut sums = [(0.0, 0.0); 7];
    for (point, power) in points.iter().zip(&powers) {
        let (results, weight) = &mut sums[point.weekday];
        (*results, *weight) = (*results + point.result, *weight + power);
    }
    let levels = sums.map(|(results, weight)| results / weight);
    let fitted = (points.iter().zip(&powers))
        .map(|(point, power)| (point.result, levels[point.weekday] * power))
        .filter(|(_, fitted)| *fitted > 0.0);
    fitted
        .clone()
        .map(|(seen, fitted)| (seen - fitted).powi(2) / fitted)
        .sum::<f64>()
        / fitted.count().saturating_sub(8).max(1) as f64
}

/// The elasticities that are tried.
fn grid() -> [f64; GRID] {
    std::array::from_fn(|step| (step as f64 + 0.5) / GRID as f64)
}

/// Poisson's for each elasticity of the grid, with a level for each weekday.
fn log_likelihoods(points: &[Point]) -> [f64; GRID] {
    let (mut results, mut weights, mut slope) = ([0.0; 7], [[0.0; GRID]; 7], 0.0);
    for point in points {
        results[point.weekday] += point.result;
        slope += point.result * point.log_spend;
        // The grid is even, so each power of the spend is the last one times a step.
        let mut power = (grid()[0] * point.log_spend).exp();
        let step = power * power;
        for weight in &mut weights[point.weekday] {
            (*weight, power) = (*weight + power, power * step);
        }
    }
    std::array::from_fn(|place| {
        let days = results.iter().zip(&weights).filter(|own| *own.0 > 0.0);
        let levels = days.map(|(results, weights)| results * (results / weights[place]).ln());
        levels.sum::<f64>() + grid()[place] * slope
    })
}

/// The posterior under a quasi-Poisson likelihood, from the `fits` of the grid.
fn elasticity(fits: &[f64; GRID], dispersion: f64) -> (f64, f64) {
    let grid = grid();
    let log_density = |(elasticity, fit): (&f64, &f64)| {
        fit / dispersion - 0.5 * ((elasticity - PRIOR.0) / PRIOR.1).powi(2)
    };
    let logs: Vec<f64> = grid.iter().zip(fits).map(log_density).collect();
    let top = logs.iter().copied().fold(f64::MIN, f64::max);
    let weights: Vec<f64> = logs.iter().map(|log| (log - top).exp()).collect();
    let mean_of = |values: &[f64]| dot(&weights, values) / weights.iter().sum::<f64>();
    let mean = mean_of(&grid);
    // The grid's own coarseness is part of the doubt.
    let variance = mean_of(
        &grid
            .iter()
            .map(|value| (value - mean).powi(2))
            .collect::<Vec<_>>(),
    ) + 1.0 / (12 * GRID * GRID) as f64;
    (mean, variance.sqrt())
}
