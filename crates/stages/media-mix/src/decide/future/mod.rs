//! A plan for dates that are still to come, by channel, date and geo.

mod curve;
mod planned;
mod planner;
mod report;
mod review;
mod schedule;
mod terms;
#[cfg(test)]
mod tests;
mod window;

use std::collections::BTreeMap;

use derive_setters::Setters;
use marketkit_core::chrono::{NaiveDate, TimeDelta};
use marketkit_core::prelude::*;
use marketkit_numeric::advice::in_cents;
use marketkit_numeric::optimiser::{Limits, check_amount};

pub use planned::Planned;
pub use review::PlanReview;
pub use terms::{Commitment, PriceChange};

use super::forecast;
use super::plan::Row;
use super::split::{Rules, Target, Today, by_channel};
use crate::data::dates::step;
use crate::data::{Panel, days};
use crate::interval::mean;
use crate::posterior::Posterior;
use crate::shown::withheld;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS, VERDICT};
use curve::Curve;
use schedule::Schedule;
use terms::{Dates, check_dates};

/// The report carries them all, so that its intervals are those of the tables.
const PLAN_DRAWS: usize = 250;
/// The planner reaches to this many times a channel's spend.
const REACH: f64 = 4.0;

/// The mean over `draws` of each of their values.
fn means(draws: &[Vec<f64>]) -> Vec<f64> {
    let values = 0..draws.first().map_or(0, Vec::len);
    Vec::from_iter(values.map(|at| mean(draws.iter().map(|draw| draw[at]))))
}

fn test_fields() -> Vec<Field> {
    let mut fields = Vec::from(["start", "end"].map(|name| Field::new(name, FieldType::Timestamp)));
    fields.push(Field::new("channel", FieldType::Text));
    fields
}

/// Plans the spend of dates that are still to come, by channel, date and geo, and forecasts it.
///
/// Writes `date`, `geo`, `channel`, `usual_spend`, `spend`, and the `contribution` that the channel
/// is then expected to make to the KPI. The usual spend is that of the table's future rows, or else
/// the mean of the last quarter. It has no rows if the fit has not converged, or if the verdict
/// stops advice.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct FuturePlan {
    /// The first date. Unset, the first after the data. Once it has passed, the plan is for the
    /// dates that are left, with the money that is left.
    #[schemars(with = "Option<String>")]
    start: Option<NaiveDate>,
    /// The last date. Unset, the plan is for a quarter.
    #[schemars(with = "Option<String>")]
    end: Option<NaiveDate>,
    /// The total to spend. Unset, the usual one.
    #[serde(rename = "budget")]
    total: Option<f64>,
    /// In place of a budget: spend until the last unit brings this much.
    target_marginal_roi: Option<f64>,
    /// Spend that is booked.
    #[setters(skip)]
    committed: Vec<Commitment>,
    /// Changes in what exposure costs, on top of those that the calendar expects.
    #[setters(skip)]
    prices: Vec<PriceChange>,
    /// The largest share by which a channel moves from its part of the total under the usual mix,
    /// and a date or a geo from its part of the channel.
    most_change: f64,
    /// For some channels, limits in money that hold in place of the usual ones.
    #[setters(skip)]
    limits: BTreeMap<String, Limits>,
    /// Whether spend may go outside the levels seen.
    extrapolate: bool,
    /// Whether each channel keeps its usual pattern over dates and geos.
    keep_pattern: bool,
    /// Whether to assume that media brings more on dates with a higher baseline, in proportion. The
    /// model does not measure that.
    follow_season: bool,
    /// Each channel that was tested, with the first and the last day.
    #[serde(skip)]
    #[setters(skip)]
    tests: Vec<(String, NaiveDate, NaiveDate)>,
}

impl Default for FuturePlan {
    fn default() -> Self {
        Self {
            start: None,
            end: None,
            total: None,
            target_marginal_roi: None,
            committed: Vec::new(),
            prices: Vec::new(),
            most_change: 0.3,
            limits: BTreeMap::new(),
            extrapolate: false,
            keep_pattern: false,
            follow_season: false,
            tests: Vec::new(),
        }
    }
}

impl FuturePlan {
    /// The usual total over the quarter after the data, with nothing moving by more than 30% or
    /// outside the spend seen.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds spend that is booked.
    pub fn committed(mut self, commitment: Commitment) -> Self {
        self.committed.push(commitment);
        self
    }

    /// Adds a change in price.
    pub fn prices(mut self, change: PriceChange) -> Self {
        self.prices.push(change);
        self
    }

    /// Bounds one channel's spend, in place of [`most_change`](Self::most_change).
    pub fn limits(mut self, channel: &str, limits: Limits) -> Self {
        self.limits.insert(channel.into(), limits);
        self
    }

    /// Leaves the dates of tests out of their channels' usual spend. `tests` has `channel`, `start`
    /// and `end`, as from [`crate::MediaMix::calibration`].
    pub fn after_tests(mut self, tests: impl IntoFrame) -> Result<Self> {
        let rows = tests.into_rows()?;
        require_fields(rows.schema(), &test_fields())?;
        let dates = days(&rows, "start")?.into_iter().zip(days(&rows, "end")?);
        let tests = frame::texts(&rows, "channel")?.into_iter().zip(dates);
        let test = |(channel, (start, end)): (Option<&str>, (Option<_>, Option<_>))| {
            Some((channel?.into(), start?, end?))
        };
        self.tests.extend(tests.filter_map(test));
        Ok(self)
    }

    fn check(&self) -> Result<()> {
        check_dates(self.start, self.end)?;
        for (index, commitment) in self.committed.iter().enumerate() {
            (commitment.check()).map_err(|error| error.about(index).about("committed"))?;
        }
        for (index, price) in self.prices.iter().enumerate() {
            (price.check()).map_err(|error| error.about(index).about("prices"))?;
        }
        (self.limits.iter()).try_for_each(|(name, limits)| limits.check(name))?;
        check_amount("budget", self.total)?;
        check_amount("target_marginal_roi", self.target_marginal_roi)?;
        check_amount("most_change", Some(self.most_change))?;
        if self.total.is_some() && self.target_marginal_roi.is_some() {
            return Err(Error::usage(
                "a plan cannot have both a budget and a target marginal ROAS",
            )
            .fix("give one of them")
            .about("target_marginal_roi"));
        }
        Ok(())
    }

    /// `future_baseline` is from [`crate::Fit::future_baseline`]. It is an error if the fit fails a
    /// test of the [`crate::Verdict`], as for a [`crate::Budget`], or if the dates have passed.
    pub fn plan<'a>(
        &self,
        posterior: &'a Posterior,
        future_baseline: impl IntoFrame,
    ) -> Result<Planned<'a>> {
        self.check()?;
        posterior.require_sound()?;
        let dates = self.dates(&posterior.panel)?;
        if dates.ahead.is_empty() {
            return Err(Error::failed("the plan's dates have passed")
                .fix("give later ones")
                .about("start"));
        }
        self.optimise(posterior, &dates, future_baseline.into_plan())
    }

    fn dates(&self, panel: &Panel) -> Result<Dates> {
        let on = |period: usize| step(panel.period, panel.dates[0], period);
        let (start, after) = (
            self.start.unwrap_or(on(panel.periods)),
            on(panel.dates.len()),
        );
        let first = panel.dates.partition_point(|date| *date < start);
        let end = match self.end {
            Some(end) => end,
            None if self.start.is_some() => on(first + panel.period.count(91.0) - 1),
            None => on(first + panel.period.count(91.0) - 1).min(after - TimeDelta::days(1)),
        };
        if end >= after {
            return Err(Error::usage(format!(
                "the plan runs to {end}, but the calendar ends on {}",
                panel.dates[panel.dates.len() - 1]
            ))
            .fix(format!(
                "set `until = \"{end}\"` in the step `media_calendar`"
            ))
            .about(if self.end.is_some() { "end" } else { "start" }));
        }
        let all = panel.between(start.min(end), end);
        Ok(Dates {
            ahead: all.start.max(panel.periods)..all.end.max(panel.periods),
            past: all.start.min(panel.periods)..all.end.min(panel.periods),
        })
    }

    /// One for each paid channel, with its prices and what is committed.
    fn schedules<'a>(
        &self,
        posterior: &'a Posterior,
        dates: &Dates,
        season: &[f64],
    ) -> Result<Vec<Schedule<'a>>> {
        let panel = &posterior.panel;
        let schedule = |channel| {
            let tests = self
                .tests
                .iter()
                .filter(|own| panel.channel(&own.0).ok() == Some(channel));
            let tested = tests.map(|&(_, start, end)| {
                panel.between(start, start).start..panel.between(end, end).end
            });
            Schedule::new(
                posterior,
                channel,
                dates.ahead.clone(),
                season,
                &Vec::from_iter(tested),
            )
        };
        let mut all: Vec<Schedule> = posterior.paid().map(schedule).collect();
        for (index, price) in self.prices.iter().enumerate() {
            let placed = |error: Error| error.about(index).about("prices");
            let channel = (price.channel != "*").then(|| panel.paid_channel(&price.channel));
            let channel = channel.transpose().map_err(placed)?;
            let part = dates.part(panel, (price.start, price.end), &price.geos);
            let cells = part.map_err(placed)?.cells;
            for own in &mut all {
                for &cell in cells
                    .iter()
                    .filter(|_| channel.is_none_or(|c| c == own.channel))
                {
                    own.bought[cell] /= 1.0 + price.change;
                }
            }
        }
        for (index, booked) in self.committed.iter().enumerate() {
            let placed = |error: Error| error.about(index).about("committed");
            let channel = panel.paid_channel(&booked.channel).map_err(placed)?;
            let part = dates.part(panel, (booked.start, booked.end), &booked.geos);
            let part = part.map_err(placed)?;
            let left = (booked.spend - part.spent(panel, channel)).max(0.0) * part.share;
            for own in all.iter_mut().filter(|own| own.channel == channel) {
                own.commit(&part.cells, left);
            }
        }
        all.iter_mut().for_each(Schedule::settle);
        Ok(all)
    }

    fn rules(&self, panel: &Panel, dates: &Dates) -> Result<Rules> {
        let spent = |channel: usize| panel.channels[channel].spend_in(dates.past.clone());
        let left = |amount: f64, spent: f64| in_cents(amount - spent).to_f64().max(0.0);
        let mut limits = by_channel(panel, &self.limits)?;
        for (&channel, Limits { min, max }) in &mut limits {
            [*min, *max] = [*min, *max].map(|limit| Some(left(limit?, spent(channel))));
        }
        let all_spent = (0..panel.channels.len()).map(spent).sum();
        Ok(Rules {
            total: self.total.map(|total| left(total, all_spent)),
            target: self.target_marginal_roi.map(Target::Marginal),
            most_change: self.most_change,
            limits,
            extrapolate: self.extrapolate,
            // They are only looked up, so many cost little.
            points: 120,
            length: words::counted(dates.ahead.len(), panel.period.noun()),
            how_to_date: "set `start` and `end` to the dates that the budget is for",
        })
    }

    /// The totals are split with the usual patterns, each channel is reshaped at its total, and the
    /// totals are split again.
    fn optimise<'a>(
        &self,
        posterior: &'a Posterior,
        dates: &Dates,
        future_baseline: LazyFrame,
    ) -> Result<Planned<'a>> {
        let panel = &posterior.panel;
        let baseline = posterior.baselines(future_baseline)?;
        let offset = dates.ahead.start - panel.periods..dates.ahead.end - panel.periods;
        let mut season = vec![1.0; offset.len()];
        if let Some(levels) = means(&baseline).get(offset).filter(|_| self.follow_season) {
            let usual = mean(levels.iter().map(|level| level.max(0.0)));
            if usual > 0.0 {
                season = Vec::from_iter(levels.iter().map(|level| level.max(0.0) / usual));
            }
        }
        let mut schedules = self.schedules(posterior, dates, &season)?;
        let mut rules = self.rules(panel, dates)?;
        for own in &mut schedules {
            // A channel that is off can only be given spend by a limit.
            let min = rules.limits.get(&own.channel).and_then(|limits| limits.min);
            if let Some(min) = min.filter(|_| own.today().spend.0 == 0) {
                own.commit(&Vec::from_iter(0..own.usual.len()), min);
            }
            if posterior.estimated(own.channel).is_none() {
                own.take_as_usual();
            }
        }
        let today: Vec<Today> = schedules.iter().map(Schedule::today).collect();
        if dates.past.is_empty() {
            rules.require_room_in_limits(panel, &today)?;
        }
        rules.make_room(
            posterior,
            &today,
            schedules.iter().map(Schedule::usual_total).sum(),
        )?;
        let mut rooms = rules.rows(posterior, &today)?;
        let usual_total: Money = today.iter().map(|own| own.spend).sum();
        for row in rooms.iter_mut().filter(|_| rules.target.is_some()) {
            let most = Money(usual_total.0 * 10).max(row.usual);
            row.max_spend = row.max_spend.min(most);
        }
        let curve = |own: &Schedule, row: &Row| {
            let level = match row.usual.max(row.current) {
                Money(0) => own.today().seen.1.to_f64() / 2.0,
                level => level.to_f64(),
            };
            match posterior.estimated(own.channel).filter(|_| level > 0.0) {
                Some(_) => Curve::new(own, (REACH * level).max(row.max_spend.to_f64())),
                None => Curve::unknown(row.current),
            }
        };
        let mut curves = Vec::from_iter(schedules.iter().zip(&rooms).map(|(a, b)| curve(a, b)));
        let mut rows = split(posterior, &rules, rooms.clone(), &curves)?;
        let mut is_reshaped = false;
        for (index, own) in schedules.iter_mut().enumerate() {
            let is_free = !self.keep_pattern && posterior.doubts[own.channel].is_none();
            let total = rows[index].planned.to_f64();
            if is_free && own.reshape(total, self.most_change, self.extrapolate) {
                (curves[index], is_reshaped) = (curve(own, &rooms[index]), true);
            }
        }
        if is_reshaped {
            rows = split(posterior, &rules, rooms, &curves)?;
        }
        for (row, own) in rows.iter_mut().zip(&schedules) {
            row.current = own.usual_total();
        }
        let spent = panel
            .channels
            .iter()
            .map(|own| own.exact_spend(dates.past.clone()));
        Ok(Planned::new(
            posterior,
            planned::Parts {
                periods: dates.ahead.clone(),
                spent: (!dates.past.is_empty()).then(|| spent.sum()),
                rules,
                schedules,
                curves,
                rows,
            },
            baseline,
            &season,
        ))
    }
}

/// `curves` are those of `rows`.
fn split(
    posterior: &Posterior,
    rules: &Rules,
    rows: Vec<Row>,
    curves: &[Curve],
) -> Result<Vec<Row>> {
    let by_channel = BTreeMap::from_iter(rows.iter().map(|row| row.channel).zip(curves));
    rules.split(posterior, rows, |row, spends, _| {
        by_channel[&row.channel].at(spends)
    })
}

impl StageConfig for FuturePlan {
    const NAME: &'static str = "media_plan";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "media_draws"
calendar = "media_calendar"
checks = "channel_checks"
future_baseline = "future_baseline"
prices = [{ channel = "*", change = 0.1 }]
channels = "future_budget"
forecast = "future_forecast"
outcome = "future_outcome""#;
    const TABLES: &'static [TableParameter] = &[
        DRAWS,
        CALENDAR,
        CHECKS,
        TableParameter::input("future_baseline", "Its table of that name."),
        VERDICT,
        TableParameter::optional(
            "calibration",
            "The table of that name from `media_mix`. The dates of its tests are left out of the usual spend.",
        ),
        TableParameter::output(
            "channels",
            "A table to write each `channel` to, with its `usual_spend`, `committed_spend` and `planned_spend`, what that brings (`mean`, `lower` and `upper`), its `marginal_roi`, whether it `is_seen` in the data, and a `note`.",
        ),
        TableParameter::output(
            "forecast",
            "A table to write the KPI on each `date` to: `mean`, `lower` and `upper`, the same for its running total (`total_mean` and so on), and the `usual_mean` without the plan.",
        ),
        TableParameter::output(
            "outcome",
            "A table to write the `start`, `end`, `budget`, the KPI (`kpi_mean` and so on), and the gain over the usual spend to, as `media_budget` does.",
        ),
    ];
}

impl Stage for FuturePlan {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(stored::inputs([
            Input::of("future_baseline", forecast::fields()),
            stored::verdict(),
            Input::of("calibration", test_fields()),
        ]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (posterior, mut findings) = (stored::posterior(inputs)?, withheld()?);
        let mut planned = Planned::none(&posterior);
        if stored::is_trusted(&posterior, inputs)? {
            let dates = self.dates(&posterior.panel)?;
            let plan = match inputs.optional("calibration") {
                Some(tests) => self.clone().after_tests(tests)?,
                None => self.clone(),
            };
            let made = (!dates.ahead.is_empty())
                .then(|| plan.optimise(&posterior, &dates, inputs.get("future_baseline")?));
            // A plan that was right when it was written must not stop the runs that follow it.
            match made {
                None => findings.warnings.push(
                    "The plan's dates have passed, so there is no new plan. Give it later ones."
                        .into(),
                ),
                Some(Err(error)) if !dates.past.is_empty() && error.parameter == ["budget"] => {
                    findings.warnings.push(format!(
                        "There is no plan for the dates that are left. After what has been spent, {}.",
                        error.cause
                    ));
                }
                Some(made) => {
                    planned = made?;
                    findings = planned.describe(context.currency.as_deref())?;
                }
            }
        }
        Ok(Outcome::new(planned.table()?.lazy(), findings)
            .with_side("channels", planned.channels()?.lazy())
            .with_side("forecast", planned.forecast()?.lazy())
            .with_side("outcome", planned.outcome()?.lazy()))
    }
}
