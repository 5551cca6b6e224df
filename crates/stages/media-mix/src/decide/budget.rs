//! The mix of spend with the highest expected return.

use std::collections::BTreeMap;
use std::ops::Range;

use derive_setters::Setters;
use marketkit_core::money::CENT;
use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use marketkit_numeric::advice::{self, Freedom, Room};
use marketkit_numeric::optimiser::{Choice, Optimiser, check_amount};

pub use marketkit_numeric::optimiser::Limits;

use super::CURVE_DRAWS;
use super::plan::{Plan, Row};
use crate::interval::{figure, mean};
use crate::posterior::Posterior;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS};

const CURVE_POINTS: usize = 24;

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

    /// Each paid channel with the room that it has.
    fn rows(&self, posterior: &Posterior, periods: &Range<usize>) -> Result<Vec<Row>> {
        let panel = &posterior.panel;
        let mut own = BTreeMap::new();
        for (name, &limits) in &self.limits {
            own.insert(
                panel.channel(name).map_err(|error| error.about("limits"))?,
                limits,
            );
        }
        let paid: Vec<usize> = posterior.paid().collect();
        let today = |&channel: &usize| {
            let spend = panel.channels[channel].exact_spend(periods.clone());
            let is_known = posterior.estimated(channel).is_some() && spend.0 > 0;
            let freedom = if posterior.doubts[channel].is_some() {
                Freedom::Doubted
            } else {
                Freedom::Free
            };
            (spend, if is_known { freedom } else { Freedom::Fixed })
        };
        let today: Vec<(Money, Freedom)> = paid.iter().map(today).collect();
        let total = self
            .total
            .map_or(today.iter().map(|own| own.0).sum(), Money::from_f64);
        let seen = |(&channel, &(spend, freedom)): (&usize, &(Money, Freedom))| {
            let (lowest, highest) = panel.seen(channel, periods.clone());
            let times = |factor: f64| {
                if factor == 1.0 {
                    spend
                } else {
                    Money::from_f64(spend.to_f64() * factor)
                }
            };
            match freedom {
                Freedom::Fixed => (spend, spend),
                _ if self.extrapolate => (Money(0), Money::from_f64(1e15)),
                _ => (times(lowest), times(highest)),
            }
        };
        let seen: Vec<(Money, Money)> = paid.iter().zip(&today).map(seen).collect();
        let is_seen = (seen.iter().map(|own| own.0).sum()..=seen.iter().map(|own| own.1).sum())
            .contains(&total);
        let row = |(index, room): (usize, Room)| {
            let (channel, (current, freedom), seen) = (paid[index], today[index], seen[index]);
            // The spend seen narrows a channel's room, but does not move it. A budget beyond all
            // that was seen is refused.
            let within = |amount: Money| {
                let amount = amount.clamp(seen.0, seen.1);
                if is_seen {
                    amount.clamp(room.min_spend, room.max_spend)
                } else {
                    amount
                }
            };
            let limits = own.get(&channel).copied().unwrap_or_default();
            let (min_spend, max_spend) =
                limits.around(within(room.min_spend), within(room.max_spend));
            let name = panel.channels[channel].name.clone();
            let usual = room.usual.clamp(min_spend, max_spend);
            if usual != current && freedom == Freedom::Fixed {
                return Err(Error::failed(format!(
                    "the limits move {}, whose effect is not known",
                    quoted(&name)
                ))
                .fix("remove its limits, and plan its spend apart")
                .about("limits"));
            }
            let doubt = posterior.doubts[channel]
                .as_ref()
                .map(|doubt| doubt.reason.as_str());
            let reason = if current.0 == 0 {
                Some("it has no spend")
            } else {
                doubt
            };
            let note = reason.map(|reason| advice::held_note(reason, usual == current));
            let (min_spend, max_spend) = if note.is_some() {
                (usual, usual)
            } else {
                (min_spend, max_spend)
            };
            Ok(Row {
                name,
                channel,
                current,
                planned: current,
                min_spend,
                max_spend,
                usual,
                note,
            })
        };
        advice::rooms(&today, total, self.most_change)
            .into_iter()
            .enumerate()
            .map(row)
            .collect()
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
        let mut rows = self.rows(posterior, &periods)?;
        let fixed = self
            .total
            .map_or(rows.iter().map(|row| row.current).sum(), Money::from_f64);
        let spare = fixed - rows.iter().map(|row| row.min_spend).sum();
        // A generous limit would spread the search's grid over spend that the budget cannot reach.
        for row in rows
            .iter_mut()
            .filter(|_| self.target_roi.is_none() && spare.0 > 0)
        {
            row.max_spend = row.max_spend.min(row.min_spend + spare);
        }
        let unknown: f64 = rows
            .iter()
            .filter(|row| posterior.effect(row.channel).is_none())
            .map(|row| row.current.to_f64())
            .sum();
        let choice = |row: &Row| {
            let current = row.current.to_f64();
            Choice::new(row.min_spend, row.max_spend, CURVE_POINTS, |spends| {
                let factors: Vec<f64> = spends
                    .iter()
                    .map(|spend| spend / current.max(f64::MIN_POSITIVE))
                    .collect();
                let draws = posterior
                    .effect(row.channel)
                    .filter(|_| current > 0.0)
                    .map_or(Vec::new(), |effect| {
                        posterior.returns(effect, periods.clone(), &factors, CURVE_DRAWS)
                    });
                (0..factors.len())
                    .map(|point| mean(draws.iter().map(|draw| draw[point])))
                    .collect()
            })
        };
        let choices: Vec<Choice> = rows.iter().map(choice).collect();
        let total = |splits: &Optimiser| match self.target_roi {
            None => splits.range().contains(&fixed).then_some(fixed),
            Some(target) => splits
                .totals()
                .rev()
                .find(|(total, best)| *best >= target * (total - unknown))
                .map(|(total, _)| {
                    Money(Money::from_f64(total).0 / CENT * CENT)
                        .clamp(*splits.range().start(), *splits.range().end())
                }),
        };
        let moved = |index: usize, spend: Money| {
            let row = &rows[index];
            let factors = [row.usual, spend].map(|spend| spend.to_f64() / row.current.to_f64());
            let returns = |effect| posterior.returns(effect, periods.clone(), &factors, usize::MAX);
            posterior
                .effect(row.channel)
                .map_or(Vec::new(), returns)
                .iter()
                .map(|both| both[1] - both[0])
                .collect()
        };
        let usual: Vec<Money> = rows.iter().map(|row| row.usual).collect();
        let break_even = self
            .target_roi
            .filter(|_| panel.is_money())
            .map(|target| target.min(1.0));
        let advised =
            advice::split(choices.clone(), &usual, break_even, total, moved).ok_or_else(|| {
                let length = marketkit_core::words::counted(periods.len(), panel.period.noun());
                self.out_of_reach(&Optimiser::new(&choices), fixed, unknown, &length)
            })?;
        for (row, advised) in rows.iter_mut().zip(advised) {
            (row.planned, row.note) = (advised.amount, row.note.take().or(advised.note));
        }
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

    /// `unknown` is the spend whose return is not known, and `length` the time that the plan is
    /// for.
    fn out_of_reach(&self, splits: &Optimiser, total: Money, unknown: f64, length: &str) -> Error {
        if let Some(target) = self.target_roi {
            let best = splits
                .totals()
                .map(|(total, best)| best / (total - unknown))
                .fold(0.0, f64::max);
            let best = figure((best * 100.0).floor() / 100.0);
            return Error::failed(format!(
                "no plan within the limits reaches a ROAS of {target}; the highest is {best}"
            ))
            .fix("lower `target_roi`, or raise `most_change`")
            .about("target_roi");
        }
        let (min_spend, max_spend) = splits.range().into_inner();
        let (side, bound) = if total < min_spend {
            ("least", min_spend)
        } else {
            ("most", max_spend)
        };
        let [total, bound] = [total, bound].map(|amount| amount.rounded(None));
        Error::failed(format!("the budget is {total}, but the limits and the spend seen allow at {side} {bound} for {length}"))
            .fix("set `last` to the length of time that the budget is for, change `budget`, widen `limits` or `most_change`, or set `extrapolate = true`")
            .about("budget")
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
        let findings = plan.describe(&posterior.panel, self.last, context.currency.as_deref())?;
        Ok(Outcome::new(plan.table()?.lazy(), findings)
            .with_side("outcome", plan.outcome()?.lazy()))
    }
}
