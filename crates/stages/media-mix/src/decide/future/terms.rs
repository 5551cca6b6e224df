//! What is settled before a plan is made: committed spend and changes in price.

use std::ops::Range;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use marketkit_numeric::optimiser::check_amount;

use crate::data::Panel;

/// Spend that is booked, so that the channel gets at least as much there and then.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commitment {
    /// The channel.
    pub channel: String,
    /// The amount, over all its dates and geos.
    pub spend: f64,
    /// The first date. Unset, the plan's.
    #[schemars(with = "Option<String>")]
    pub start: Option<NaiveDate>,
    /// The last. Unset, the plan's.
    #[schemars(with = "Option<String>")]
    pub end: Option<NaiveDate>,
    /// Unset, all.
    #[serde(default)]
    pub geos: Vec<String>,
}

/// A change in what a channel's exposure costs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriceChange {
    /// The channel, or "*" for all.
    pub channel: String,
    /// As a share: 0.2 is a fifth dearer.
    pub change: f64,
    /// The first date. Unset, the plan's.
    #[schemars(with = "Option<String>")]
    pub start: Option<NaiveDate>,
    /// The last. Unset, the plan's.
    #[schemars(with = "Option<String>")]
    pub end: Option<NaiveDate>,
    /// Unset, all.
    #[serde(default)]
    pub geos: Vec<String>,
}

pub(super) fn check_dates(start: Option<NaiveDate>, end: Option<NaiveDate>) -> Result<()> {
    match start.zip(end) {
        Some((start, end)) if end < start => Err(Error::usage(format!(
            "the end, {end}, is before the start, {start}"
        ))
        .fix("correct one of them")
        .about("end")),
        _ => Ok(()),
    }
}

impl Commitment {
    pub(super) fn check(&self) -> Result<()> {
        check_amount("spend", Some(self.spend)).and(check_dates(self.start, self.end))
    }
}

impl PriceChange {
    pub(super) fn check(&self) -> Result<()> {
        if !(-0.9..=4.0).contains(&self.change) {
            return Err(Error::usage(format!(
                "the price of {} cannot change by {}",
                quoted(&self.channel),
                self.change
            ))
            .fix("give a share from -0.9 to 4, such as 0.2 for 20% more")
            .about("change"));
        }
        check_dates(self.start, self.end)
    }
}

impl Panel {
    /// The periods that are dated from `start` to `end`. If none is, the one that has those days.
    pub(super) fn between(&self, start: NaiveDate, end: NaiveDate) -> Range<usize> {
        let first = self.dates.partition_point(|date| *date < start);
        let after = self.dates.partition_point(|date| *date <= end);
        let is_inside = first == after && (1..self.dates.len()).contains(&first);
        first - usize::from(is_inside)..after
    }

    pub(super) fn paid_channel(&self, name: &str) -> Result<usize> {
        let channel = self.channel(name)?;
        if self.channels[channel].is_paid {
            return Ok(channel);
        }
        Err(Error::usage(format!("{} is organic, and has no spend", quoted(name))).fix("remove it"))
    }
}

/// The dates of a plan.
#[derive(Clone, Debug)]
pub(super) struct Dates {
    /// Those that are still to come.
    pub ahead: Range<usize>,
    /// Those that the data has already, where the plan has begun.
    pub past: Range<usize>,
}

/// The part of a plan that a commitment or a price is for.
pub(super) struct Part {
    /// Among the plan's geos and dates.
    pub cells: Vec<usize>,
    /// The share of its dates that the plan has, of those that are still to come.
    pub share: f64,
    geos: Vec<usize>,
    past: Range<usize>,
}

impl Dates {
    pub fn part(
        &self,
        panel: &Panel,
        (start, end): (Option<NaiveDate>, Option<NaiveDate>),
        geos: &[String],
    ) -> Result<Part> {
        let geos = panel
            .geos_named(geos)
            .map_err(|error| error.about("geos"))?;
        let first = if self.past.is_empty() {
            self.ahead.start
        } else {
            self.past.start
        };
        let (from, to) = (panel.dates[first], panel.dates[self.ahead.end - 1]);
        let (start, end) = (
            start.unwrap_or(from.min(end.unwrap_or(from))),
            end.unwrap_or(to.max(start.unwrap_or(to))),
        );
        let own = panel.between(start, end);
        let inside = own.start.max(self.ahead.start)..own.end.min(self.ahead.end);
        let last = panel.dates[panel.dates.len() - 1];
        let beyond = ((end - last).num_days().max(0) as f64 / panel.period.days()).floor();
        let to_come = (own.start.max(panel.periods)..own.end).len() as f64 + beyond;
        let cells = geos.iter().flat_map(|geo| {
            let offset = geo * self.ahead.len();
            inside
                .clone()
                .map(move |date| offset + date - self.ahead.start)
        });
        Ok(Part {
            cells: cells.collect(),
            share: inside.len() as f64 / to_come.max(1.0),
            past: own.start.min(panel.periods)..own.end.min(panel.periods),
            geos,
        })
    }
}

impl Part {
    /// What the channel has spent there already.
    pub fn spent(&self, panel: &Panel, channel: usize) -> f64 {
        let spend = &panel.channels[channel].spend;
        let cells = self
            .geos
            .iter()
            .flat_map(|&geo| &spend[geo][self.past.clone()]);
        cells.sum()
    }
}
