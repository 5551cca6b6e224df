//! What a geo sold in a period for which it has no row.
//!
//! Exports leave out a day without sales, but so does a feed that failed. It counts as zero only
//! where the geo's history makes that likely. Nothing before the test depends on what came later.

use std::ops::Range;

use marketkit_core::prelude::*;
use marketkit_numeric::statistics::mean;
use statrs::distribution::{ContinuousCDF, Normal};

use super::grid::Sum;

/// The least chance of a period without sales that is believed, and of several together.
const ONE_ZERO: f64 = 2e-3;
const MANY_ZEROS: f64 = 1e-5;
/// A geo has come near zero if its lowest KPI is under this share of its mean.
const NEAR_ZERO: f64 = 0.35;
/// The periods from which an absent one is estimated.
const NEIGHBOURS: usize = 14;
/// The largest share of the history, or of the test, that may be estimated.
const MAX_ESTIMATED: f64 = 1.0 / 3.0;

/// What a geo and period without a row stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Absent {
    #[default]
    Auto,
    Zero,
    Estimate,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Observed,
    Zero,
    Estimated,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Observed => "observed",
            Self::Zero => "zero",
            Self::Estimated => "estimated",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub kpi: f64,
    pub spend: Option<f64>,
    pub origin: Origin,
}

pub(super) struct Filled {
    /// The periods of which anything is known.
    pub periods: Vec<usize>,
    /// For each geo, a value in each of those, or `None` where too many are unknown.
    pub geos: Vec<Option<Vec<Value>>>,
}

/// `geos` has each geo's sums, and whether it is a control. `phases` are the history, the test and
/// the cool-down.
pub(super) fn fill(geos: &[(&[Sum], bool)], phases: &[Range<usize>; 3], absent: Absent) -> Filled {
    let (before, count) = (phases[0].end, phases[2].end);
    let levels: Vec<f64> = (geos.iter())
        .map(|(sums, _)| mean(sums[..before].iter().filter_map(|sum| sum.kpi)))
        .collect();
    let part = |geo: usize, period: usize| {
        let (sums, is_control) = geos[geo];
        sums[period]
            .kpi
            .filter(|_| is_control)
            .map_or((0.0, 0.0), |kpi| (kpi, levels[geo]))
    };
    let totals: Vec<(f64, f64)> = (0..count)
        .map(|period| {
            (0..geos.len())
                .map(|geo| part(geo, period))
                .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1))
        })
        .collect();
    // How the other controls did in each period, against their usual.
    let busyness = |geo: usize| -> Vec<f64> {
        let of = |(period, total): (usize, &(f64, f64))| {
            let (kpi, level) = (total.0 - part(geo, period).0, total.1 - part(geo, period).1);
            if level > 1e-9 * total.1.abs() {
                (kpi / level).max(1e-3)
            } else {
                1.0
            }
        };
        totals.iter().enumerate().map(of).collect()
    };
    let has_orders = has_orders(geos.iter().map(|(sums, _)| &sums[..before]));
    let chances: Vec<Vec<f64>> = (0..geos.len())
        .map(|geo| match absent {
            Absent::Auto => chances_of_zero(geos[geo].0, &busyness(geo), before, has_orders),
            Absent::Zero => vec![1.0; count],
            Absent::Estimate => vec![0.0; count],
        })
        .collect();
    let is_known = |&period: &usize| {
        let is_zero = |geo: usize| {
            if geos[geo].0[period].rows == 0 {
                chances[geo][period]
            } else {
                0.0
            }
        };
        geos.iter().any(|(sums, _)| sums[period].kpi.is_some())
            || (0..geos.len()).map(is_zero).product::<f64>() >= MANY_ZEROS
    };
    let periods: Vec<usize> = (0..count).filter(is_known).collect();
    let fill_geo = |geo: usize| {
        let (busyness, mut values) = (busyness(geo), Vec::new());
        for phase in phases {
            let own: Vec<usize> = periods
                .iter()
                .copied()
                .filter(|own| phase.contains(own))
                .collect();
            values.extend(fill_phase(geos[geo].0, &own, &busyness, &chances[geo])?);
        }
        Some(values)
    };
    Filled {
        geos: (0..geos.len()).map(fill_geo).collect(),
        periods,
    }
}

/// Whether a row is an order: the number of a geo's rows then changes from day to day.
fn has_orders<'a>(geos: impl Iterator<Item = &'a [Sum]>) -> bool {
    let pairs = geos
        .flat_map(|sums| sums.windows(2))
        .filter(|pair| pair.iter().all(|sum| sum.rows > 0));
    mean(pairs.map(|pair| f64::from(pair[0].rows != pair[1].rows))) > 0.25
}

/// For each period, the chance that the geo had no sale at all. It is 0 where that is not believed.
fn chances_of_zero(sums: &[Sum], busyness: &[f64], before: usize, has_orders: bool) -> Vec<f64> {
    let history = || (0..before).filter_map(|period| Some((sums[period].kpi?, busyness[period])));
    let level = mean(history().map(|own| own.0));
    let scale = level / mean(history().map(|own| own.1)).max(1e-3);
    let deviation = mean(history().map(|(kpi, busy)| (kpi - scale * busy).powi(2) / busy)).sqrt();
    let comes_near = history().any(|(kpi, _)| kpi <= NEAR_ZERO * level) && deviation > 0.0;
    let events = match has_orders {
        true => Some(mean(sums[..before].iter().map(|sum| sum.rows as f64))),
        false => history()
            .all(|(kpi, _)| kpi.fract() == 0.0)
            .then_some(level.abs()),
    };
    let absent_share = mean(sums[..before].iter().map(|sum| f64::from(sum.rows == 0)));
    let chance = |busy: &f64| {
        let by_count = events.map_or(0.0, |events| (-events * busy).exp());
        let by_size = match comes_near && !has_orders {
            true => Normal::standard().sf(scale * busy.sqrt() / deviation),
            false => 0.0,
        };
        match by_count.max(by_size) {
            chance if chance >= ONE_ZERO => chance.max(absent_share.min(0.5)),
            _ => 0.0,
        }
    };
    busyness.iter().map(chance).collect()
}

fn fill_phase(
    sums: &[Sum],
    periods: &[usize],
    busyness: &[f64],
    chances: &[f64],
) -> Option<Vec<Value>> {
    let mut known: Vec<Option<Value>> = Vec::new();
    for run in periods.chunk_by(|&a, &b| sums[a].rows == 0 && sums[b].rows == 0) {
        let Sum {
            rows, kpi, spend, ..
        } = sums[run[0]];
        let is_zero =
            rows == 0 && run.iter().map(|&period| chances[period]).product::<f64>() >= MANY_ZEROS;
        let value = (kpi.map(|kpi| Value {
            kpi,
            spend,
            origin: Origin::Observed,
        }))
        .or(is_zero.then_some(Value {
            kpi: 0.0,
            spend,
            origin: Origin::Zero,
        }));
        known.extend(std::iter::repeat_n(value, run.len()));
    }
    if mean(known.iter().map(|own| f64::from(own.is_none()))) > MAX_ESTIMATED {
        return None;
    }
    // From the same phase, so that a treated geo's estimate has the lift of its other days.
    let estimate = |period: usize| {
        let mut near: Vec<(usize, Value)> = periods
            .iter()
            .zip(&known)
            .filter_map(|(&own, value)| Some((own, (*value)?)))
            .collect();
        near.sort_by_key(|(own, _)| own.abs_diff(period));
        near.truncate(NEIGHBOURS);
        let share =
            mean(near.iter().map(|own| own.1.kpi)) / mean(near.iter().map(|own| busyness[own.0]));
        let has_spend = near.iter().any(|own| own.1.spend.is_some());
        let spend = has_spend.then(|| mean(near.iter().map(|own| own.1.spend.unwrap_or(0.0))));
        Value {
            kpi: share * busyness[period],
            spend: sums[period].spend.or(spend),
            origin: Origin::Estimated,
        }
    };
    Some(
        periods
            .iter()
            .zip(&known)
            .map(|(&period, value)| value.unwrap_or_else(|| estimate(period)))
            .collect(),
    )
}
