//! A test's days in the model's periods.

use std::ops::Range;

use marketkit_core::chrono::{Datelike, Months, NaiveDate, TimeDelta};
use marketkit_core::words::{counted, percent};

use super::{ReadOut, Reasoned};
use crate::data::{Panel, Period};

/// The least share of a test's days of changed spend that the data must have.
const MIN_COVERED: f64 = 0.5;
/// The share of an effect that is taken to come in the period of the spend. It weighs only a last
/// period that was not measured to its end.
const AT_ONCE: f64 = 0.6;

pub(super) struct Window {
    /// The period in which it starts, which may be before the data's first.
    first: i64,
    /// From there on, the share of each period's days on which spend was changed, and that on which
    /// the KPI was measured.
    parts: Vec<(f64, f64)>,
    /// The periods by which it must move to lie within the data.
    shift: i64,
    /// For each of the data's periods, the first of those shares.
    changed: Vec<f64>,
    /// The share of its days of changed spend that the data has.
    pub covered: f64,
}

/// The first day of a period, counted from the data's first.
fn first_day(panel: &Panel, period: i64) -> NaiveDate {
    let first = panel.dates[0];
    if panel.period != Period::Month {
        return first + TimeDelta::days(period * panel.period.days() as i64);
    }
    // A month may be dated by its last day.
    let first = first
        .with_day(1)
        .filter(|_| first.day() >= 28)
        .unwrap_or(first);
    let months = Months::new(period.unsigned_abs() as u32);
    if period < 0 {
        first - months
    } else {
        first + months
    }
}

impl Window {
    pub fn new(panel: &Panel, test: &ReadOut) -> Reasoned<Self> {
        let periods = panel.periods as i64;
        let days = |from: NaiveDate, until: NaiveDate, last: NaiveDate| {
            let days = until.min(last + TimeDelta::days(1)) - from.max(test.start);
            days.num_days().max(0) as f64
        };
        let (from, until) = (first_day(panel, 0), first_day(panel, periods));
        let covered = days(from, until, test.end) / ((test.end - test.start).num_days() + 1) as f64;
        let outside = || {
            format!(
                "the model's data runs from {from} to {}, and has {} of its days. Add the {}s up to {}",
                until - TimeDelta::days(1),
                if covered > 0.0 {
                    format!("only {}", percent(covered))
                } else {
                    "none".into()
                },
                panel.period.noun(),
                if test.start < from {
                    from
                } else {
                    test.measured_to
                }
            )
        };
        if covered < MIN_COVERED {
            return Err(outside());
        }
        let first = (-periods - 1..periods).rfind(|&period| first_day(panel, period) <= test.start);
        let first = first.ok_or_else(outside)?;
        let part = |period: i64| {
            let (from, until) = (first_day(panel, period), first_day(panel, period + 1));
            let [changed, measured] = [test.end, test.measured_to]
                .map(|last| days(from, until, last) / (until - from).num_days() as f64);
            (changed, measured)
        };
        let parts = (first..).map(part).take_while(|part| part.1 > 0.0);
        let parts: Vec<(f64, f64)> = parts.take(panel.periods + 1).collect();
        if parts.len() > panel.periods {
            return Err(outside());
        }
        let mut window = Self {
            shift: first.clamp(0, periods - parts.len() as i64) - first,
            changed: vec![0.0; panel.periods],
            first,
            parts,
            covered,
        };
        window.changed = window.on_periods(0, |part| part.0);
        Ok(window)
    }

    fn on_periods(&self, shift: i64, share: fn(&(f64, f64)) -> f64) -> Vec<f64> {
        let at = |period: usize| {
            let index = usize::try_from(period as i64 - self.first - shift).ok()?;
            self.parts.get(index).map(share)
        };
        (0..self.changed.len())
            .map(|period| at(period).unwrap_or(0.0))
            .collect()
    }

    /// For each of the data's periods, the share of its days on which spend was changed.
    pub fn changed(&self) -> &[f64] {
        &self.changed
    }

    /// The same for the test as the model runs it: in the nearest periods that hold all of it.
    pub fn moved(&self) -> Vec<f64> {
        self.on_periods(self.shift, |part| part.0)
    }

    pub fn is_moved(&self) -> bool {
        self.shift != 0
    }

    /// Whether the data has exactly its days.
    pub fn is_whole(&self) -> bool {
        !self.is_moved() && self.parts.iter().all(|part| part.1 == 1.0)
    }

    /// The periods over which the model adds up its effect.
    pub fn measured(&self) -> Range<usize> {
        let first = (self.first + self.shift) as usize;
        first..first + self.parts.len()
    }

    /// For each of those, the share of the model's effect that the test has seen.
    pub fn weights(&self) -> Vec<f32> {
        let weight = |(index, &(changed, measured)): (usize, &(f64, f64))| match () {
            // Nothing is carried into the first.
            () if index == 0 || measured == 1.0 => 1.0,
            () if changed == 0.0 => measured as f32,
            () => (measured / (AT_ONCE * changed + 1.0 - AT_ONCE)).min(1.0) as f32,
        };
        self.parts.iter().enumerate().map(weight).collect()
    }

    /// The model's KPI in `geos` over as many days as were measured, at the rate of those that it has.
    pub fn kpi(&self, panel: &Panel, geos: &[usize]) -> Option<f64> {
        let (mut sum, mut known) = (0.0, 0.0);
        for (period, part) in self.on_periods(0, |part| part.1).into_iter().enumerate() {
            if let Some(kpi) = geos
                .iter()
                .map(|&geo| panel.kpi[geo][period])
                .sum::<Option<f64>>()
            {
                (sum, known) = (sum + part * kpi, known + part);
            }
        }
        let all: f64 = self.parts.iter().map(|part| part.1).sum();
        (known > 0.0).then(|| sum * all / known)
    }

    pub fn note(&self, panel: &Panel) -> Option<String> {
        self.is_moved().then(|| {
            format!(
                "It runs {} beyond the model's data, so its return is taken to hold for the nearest {}s that the data has.",
                counted(self.shift.abs(), panel.period.noun()),
                panel.period.noun()
            )
        })
    }
}
