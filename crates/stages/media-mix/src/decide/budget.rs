//! The mix of spend with the highest expected return.

use std::collections::BTreeMap;

use derive_setters::Setters;
use marketkit_core::prelude::*;
use marketkit_numeric::optimiser::check_amount;

pub use marketkit_numeric::optimiser::Limits;

use super::plan::{Plan, Row};
use super::split::{Rules, Target, Today, by_channel};
use crate::posterior::Posterior;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS};

/// Finds the mix of spend with the highest expected return, moving money only where that is likely
/// to pay.
///
/// Writes `channel`, `current_spend`, `planned_spend` and a `note`. The plan spends its budget to
/// the cent. It has no rows if the fit has not converged, or if the verdict stops advice.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Budget {
    /// The total to spend. Unset, it is today's.
    #[serde(rename = "budget")]
    total: Option<f64>,
    /// In place of a budget: spend the most that has this expected ROAS overall.
    target_roi: Option<f64>,
    /// Plan for a period like this last part of the data, such as "13 weeks". Unset, like all of
    /// it.
    last: Option<Span>,
    /// The largest share by which a channel moves from its part of the total under today's mix.
    most_change: f64,
    /// For some channels, limits in money that hold in place of the usual ones.
    #[setters(skip)]
    limits: BTreeMap<String, Limits>,
    /// Whether spend may go outside the levels seen.
    extrapolate: bool,
    /// Whether the report gives its moves and its gain as advice. Turn it off where a plan for the
    /// future does that.
    #[setters(skip)]
    advise: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            total: None,
            target_roi: None,
            last: None,
            most_change: 0.3,
            limits: BTreeMap::new(),
            extrapolate: false,
            advise: true,
        }
    }
}

impl Budget {
    /// Today's total over the whole period, with no channel moving by more than 30% or outside the
    /// spend seen.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bounds one channel's spend, in place of [`most_change`](Self::most_change).
    pub fn limits(mut self, channel: &str, limits: Limits) -> Self {
        self.limits.insert(channel.into(), limits);
        self
    }

    fn check(&self) -> Result<()> {
        self.limits
            .iter()
            .try_for_each(|(name, limits)| limits.check(name))?;
        check_amount("budget", self.total)?;
        check_amount("target_roi", self.target_roi)?;
        check_amount("most_change", Some(self.most_change))?;
        if self.total.is_some() && self.target_roi.is_some() {
            return Err(
                Error::usage("a plan cannot have both a budget and a target ROAS")
                    .fix("give one of them")
                    .about("target_roi"),
            );
        }
        Ok(())
    }

    /// The plan spends its budget to the cent. Where today's spend meets the same limits, it is
    /// never expected to do worse.
    ///
    /// It is an error if the fit has not converged, or fails another test of the
    /// [`crate::Verdict`]. The first plan from a posterior runs its
    /// [back-test](Posterior::back_test). A posterior that was stored apart from its [`crate::Fit`]
    /// has no residuals or baseline, so those two tests are passed over.
    pub fn plan(&self, posterior: &Posterior) -> Result<Plan> {
        self.check()?;
        posterior.require_sound()?;
        self.optimise(posterior)
    }

    fn optimise(&self, posterior: &Posterior) -> Result<Plan> {
        let panel = &posterior.panel;
        let count = self.last.map_or(panel.periods, |last| {
            panel
                .period
                .count(last.micros() as f64 / calendar::DAY as f64)
        });
        let periods = panel.periods.saturating_sub(count)..panel.periods;
        let rules = Rules {
            total: self.total,
            target: self.target_roi.map(Target::Overall),
            most_change: self.most_change,
            limits: by_channel(panel, &self.limits)?,
            extrapolate: self.extrapolate,
            points: 24,
            length: words::counted(periods.len(), panel.period.noun()),
            how_to_date: "set `last` to the length of time that the budget is for",
        };
        let today = |channel: usize| {
            let spend = panel.channels[channel].exact_spend(periods.clone());
            let (lowest, highest) = panel.seen(channel, periods.clone());
            let times = |factor: f64| {
                if factor == 1.0 {
                    spend
                } else {
                    Money::from_f64(spend.to_f64() * factor)
                }
            };
            Today {
                channel,
                spend,
                seen: (times(lowest), times(highest)),
                committed: Money(0),
            }
        };
        let today: Vec<Today> = posterior.paid().map(today).collect();
        let returns = |row: &Row, spends: &[f64], max_draws: usize| {
            let current = row.current.to_f64();
            let factors: Vec<f64> = spends.iter().map(|spend| spend / current).collect();
            posterior
                .effect(row.channel)
                .filter(|_| current > 0.0)
                .map_or(Vec::new(), |effect| {
                    posterior.returns(effect, periods.clone(), &factors, max_draws)
                })
        };
        let mut rows = rules.split(posterior, rules.rows(posterior, &today)?, returns)?;
        let sum = |part: fn(&Row) -> Money| rows.iter().map(part).sum::<Money>();
        let today_fits = sum(|row| row.planned) == sum(|row| row.current)
            && rows
                .iter()
                .all(|row| (row.min_spend..=row.max_spend).contains(&row.current));
        let mut factors = vec![1.0; panel.channels.len()];
        for row in rows.iter().filter(|row| row.current.0 > 0) {
            factors[row.channel] = row.planned.to_f64() / row.current.to_f64();
        }
        let mut change = posterior.change(&factors, periods.clone());
        if today_fits && change.kpi.mean <= 0.0 {
            rows.iter_mut().for_each(|row| row.planned = row.current);
            change = posterior.change(&vec![1.0; factors.len()], periods);
        }
        Ok(Plan {
            rows,
            change: Some(change),
        })
    }
}

impl StageConfig for Budget {
    const NAME: &'static str = "media_budget";
    const REVISION: u32 = 4;
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nlast = \"13 weeks\"\noutcome = \"plan_outcome\"";
    const TABLES: &'static [TableParameter] = &[
        DRAWS,
        CALENDAR,
        CHECKS,
        TableParameter::optional(
            "verdict",
            "The table that the stage `media_verdict` writes.",
        ),
        TableParameter::output(
            "outcome",
            "A table to write the `budget`, `gain_mean`, `gain_lower`, `gain_upper` and `chance_of_gain` to. A gain is net of extra spend; `change_mean`, `change_lower` and `change_upper` are not.",
        ),
    ];
}

impl Stage for Budget {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(stored::inputs([stored::verdict()]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let posterior = stored::posterior(inputs)?;
        let plan = if stored::is_trusted(&posterior, inputs)? {
            self.optimise(&posterior)?
        } else {
            Plan::none()
        };
        let currency = context.currency.as_deref();
        let findings = plan.describe(&posterior.panel, self.last, self.advise, currency)?;
        Ok(Outcome::new(plan.table()?.lazy(), findings)
            .with_side("outcome", plan.outcome()?.lazy()))
    }
}
