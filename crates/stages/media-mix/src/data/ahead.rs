//! What the series are taken to be on the dates after the data.

use std::collections::BTreeMap;
use std::ops::Range;

use marketkit_core::words::{counted, quoted, short_list};

use super::dates::step;
use super::{Grid, Panel, Role};
use crate::interval::mean;

/// The rows after the last KPI.
#[derive(Default)]
pub(super) struct Planned {
    pub dates: usize,
    pub series: BTreeMap<(Role, String), Grid<Option<f64>>>,
    /// Those that have no row in the history.
    pub new_channels: Vec<String>,
}

impl Planned {
    fn get(&self, role: Role, name: &str) -> Option<&Grid<Option<f64>>> {
        self.series.get(&(role, name.to_owned()))
    }

    /// As in the history, an empty cell is none, but only up to the last date that is filled in.
    fn amounts(&self, role: Role, name: &str) -> Grid {
        let grid = self.get(role, name).map_or(&[][..], Vec::as_slice);
        let last = |values: &Vec<Option<f64>>| values.iter().rposition(Option::is_some);
        let count = grid
            .iter()
            .filter_map(last)
            .max()
            .map_or(0, |last| last + 1);
        let filled = |values: &Vec<Option<f64>>| {
            Vec::from_iter(values[..count].iter().map(|value| value.unwrap_or(0.0)))
        };
        grid.iter().map(filled).collect()
    }

    /// Puts its values in place of those that [`Panel::extend`] has assumed.
    pub fn apply(&self, panel: &mut Panel, notes: &mut Vec<String>) {
        let first = panel.periods;
        for index in 0..panel.channels.len() {
            let name = panel.channels[index].name.clone();
            let exposures = self.get(Role::Exposure, &name);
            for (geo, spends) in self.amounts(Role::Spend, &name).iter().enumerate() {
                let bought = panel.bought(index, geo, first..first + spends.len());
                let channel = &mut panel.channels[index];
                for (date, (&spend, bought)) in spends.iter().zip(bought).enumerate() {
                    let given = exposures.and_then(|grid| grid[geo][date]);
                    channel.spend[geo][first + date] = spend;
                    channel.exposure[geo][first + date] =
                        given.filter(|&given| given > 0.0).unwrap_or(spend * bought);
                }
            }
            let organic = self.amounts(Role::Organic, &name);
            for (values, given) in panel.channels[index].exposure.iter_mut().zip(organic) {
                values[first..first + given.len()].copy_from_slice(&given);
            }
        }
        let controls = panel.controls.iter_mut();
        let controls = controls.map(|own| (self.get(Role::Control, &own.name), &mut own.values));
        let value = self.series.iter().find(|(key, _)| key.0 == Role::Value);
        let value = panel
            .value
            .iter_mut()
            .map(|own| (value.map(|own| own.1), own));
        for (given, grid) in controls.chain(value) {
            for (given, values) in given.into_iter().flatten().zip(grid) {
                for (given, value) in given.iter().zip(&mut values[first..]) {
                    *value = given.unwrap_or(*value);
                }
            }
        }
        if self.dates > 0 && !self.new_channels.is_empty() {
            notes.push(format!(
                "The forecast and the plan leave out {}, which only the last {} have.",
                short_list(self.new_channels.iter().map(|name| quoted(name)), 5),
                counted(self.dates, panel.period.noun())
            ));
        }
    }
}

impl Panel {
    /// The last quarter of the data.
    fn recent(&self) -> Range<usize> {
        self.periods.saturating_sub(self.period.count(91.0))..self.periods
    }

    /// Whether some spend after the data is other than its mean of the last quarter.
    pub(crate) fn has_planned_spend(&self) -> bool {
        let mut series = self.channels.iter().flat_map(|channel| &channel.spend);
        series.any(|spend| {
            let usual = mean(spend[self.recent()].iter().copied());
            spend[self.periods..].iter().any(|&spend| spend != usual)
        })
    }

    /// The spend on each of `dates`. Where that is only the mean of the last quarter, it is the
    /// mean of the last quarter outside the `tested` periods, so that a test is not carried on.
    pub(crate) fn usual_spend(
        &self,
        channel: usize,
        geo: usize,
        dates: Range<usize>,
        tested: &[Range<usize>],
    ) -> Vec<f64> {
        let spend = &self.channels[channel].spend[geo];
        let assumed = mean(spend[self.recent()].iter().copied());
        let is_untested = |period: &usize| !tested.iter().any(|own| own.contains(period));
        let mut untested = Vec::from_iter((0..self.periods).filter(is_untested));
        untested.drain(..untested.len().saturating_sub(self.recent().len()));
        let usual = |&own: &f64| match own == assumed && !untested.is_empty() {
            true => mean(untested.iter().map(|&period| spend[period])),
            false => own,
        };
        spend[dates].iter().map(usual).collect()
    }

    /// The exposure that a unit of spend buys on each of `dates`. Without spend on a date, it is
    /// that of the whole history.
    pub(crate) fn bought(&self, channel: usize, geo: usize, dates: Range<usize>) -> Vec<f64> {
        let history = 0..self.periods;
        let usual = self
            .bought_in(channel, geo..geo + 1, history.clone())
            .or_else(|| self.bought_in(channel, 0..self.geos.len(), history))
            .unwrap_or(1.0);
        let on = |date: usize| self.bought_in(channel, geo..geo + 1, date..date + 1);
        dates.map(|date| on(date).unwrap_or(usual)).collect()
    }

    fn bought_in(&self, channel: usize, geos: Range<usize>, dates: Range<usize>) -> Option<f64> {
        let channel = &self.channels[channel];
        let [exposure, spend] = [&channel.exposure, &channel.spend].map(|grid| {
            let cells = grid[geos.clone()].iter();
            cells.flat_map(|own| &own[dates.clone()]).sum::<f64>()
        });
        (spend > 0.0 && exposure > 0.0).then(|| exposure / spend)
    }

    /// Moves the price of a channel's exposure from that of the `recent` periods as it moved a year
    /// before.
    fn follow_prices(&mut self, channel: usize, recent: &Range<usize>) {
        let (year, geos) = (self.period.count(364.0), 0..self.geos.len());
        let week = (7.0 / self.period.days()) as usize;
        let Some(before) = (recent.start.checked_sub(year))
            .and_then(|start| self.bought_in(channel, geos.clone(), start..recent.end - year))
        else {
            return;
        };
        for date in self.periods..self.dates.len() {
            let then = self.periods - year + (date - self.periods) % year;
            let around = then.saturating_sub(week)..(then + week + 1).min(self.periods);
            if let Some(bought) = self.bought_in(channel, geos.clone(), around) {
                for exposure in &mut self.channels[channel].exposure {
                    exposure[date] *= (bought / before).clamp(0.5, 2.0);
                }
            }
        }
    }

    /// Adds dates to forecast, on which spend runs at its mean of the last quarter, a flag that has
    /// lately changed at its overall mean, and the rest at its median of the last five periods.
    pub(super) fn extend(&mut self, count: usize) {
        let (periods, length) = (self.periods, self.periods + count);
        let recent = self.recent();
        self.dates = (0..length)
            .map(|count| step(self.period, self.dates[0], count))
            .collect();
        self.kpi.iter_mut().for_each(|kpi| kpi.resize(length, None));
        for values in self
            .channels
            .iter_mut()
            .flat_map(|channel| channel.spend.iter_mut().chain(&mut channel.exposure))
        {
            values.resize(length, mean(values[recent.clone()].iter().copied()));
        }
        (0..self.channels.len()).for_each(|channel| self.follow_prices(channel, &recent));
        for values in self
            .controls
            .iter_mut()
            .map(|control| &mut control.values)
            .chain(&mut self.value)
            .flatten()
        {
            let mut last = values[periods.saturating_sub(5)..].to_vec();
            last.sort_by(f64::total_cmp);
            let comes_and_goes = values.iter().all(|&value| value == 0.0 || value == 1.0)
                && values[recent.clone()]
                    .windows(2)
                    .any(|pair| pair[0] != pair[1]);
            values.resize(
                length,
                if comes_and_goes {
                    mean(values.iter().copied())
                } else {
                    last[last.len() / 2]
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use marketkit_core::chrono::NaiveDate;
    use marketkit_core::prelude::*;

    use crate::{Calendar, Columns, Panel};

    /// 70 weeks with a KPI, in which 100 buy 1,000 views, and 500 in weeks 24 to 26. Four more weeks
    /// follow.
    fn panel(kpi: Option<f64>, tv: [Option<f64>; 4]) -> Panel {
        let monday = NaiveDate::from_ymd_opt(2023, 1, 2).unwrap();
        let then = |history: f64, ahead: [Option<f64>; 4]| {
            [vec![Some(history); 70], ahead.into()].concat()
        };
        let mut views = then(1000.0, [None; 4]);
        views[24..=26].fill(Some(500.0));
        let rows = df!(
            "date" => Vec::from_iter(monday.iter_weeks().take(74)), "sales" => then(900.0, [kpi; 4]),
            "tv" => then(100.0, tv), "views" => views, "radio" => then(40.0, [None; 4]),
            "price" => then(9.0, [Some(8.0), None, None, None]),
        );
        let columns = Columns::new("sales", ["tv", "radio"]).controls(["price"]);
        let rows = columns.exposures(["tv:views"]).collect(rows.unwrap());
        Calendar::new().arrange(rows.unwrap()).unwrap()
    }

    #[test]
    fn rows_after_the_last_kpi_are_planned_and_prices_follow_last_year() {
        for kpi in [None, Some(0.0)] {
            let panel = panel(kpi, [Some(300.0), None, Some(50.0), None]);
            let [radio, tv] = &panel.channels[..] else {
                panic!()
            };
            assert_eq!((panel.periods, panel.dates.len()), (70, 83));
            assert_eq!(tv.spend[0][70..75], [300.0, 0.0, 50.0, 100.0, 100.0]);
            assert_eq!(tv.exposure[0][70..74], [3000.0, 0.0, 500.0, 1000.0]);
            assert_eq!(tv.exposure[0][25 + 52], 500.0);
            assert_eq!(radio.spend[0][70..], [40.0; 13]);
            assert_eq!(panel.controls[0].values[0][70..72], [8.0, 9.0]);
            assert!(panel.has_planned_spend());
        }
        assert!(!panel(None, [None; 4]).has_planned_spend());
    }
}
