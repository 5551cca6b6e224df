//! A budget split among the paid channels, for a past period or a future one.

use std::collections::BTreeMap;

use marketkit_core::money::CENT;
use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use marketkit_numeric::advice::{self, Freedom, Room};
use marketkit_numeric::optimiser::{Choice, Limits, Optimiser};

use super::CURVE_DRAWS;
use super::plan::Row;
use crate::data::Panel;
use crate::interval::{figure, mean};
use crate::posterior::Posterior;

/// What settles the total, in place of a budget.
#[derive(Clone, Copy)]
pub(super) enum Target {
    /// The return on all the spend.
    Overall(f64),
    /// The return on the last unit.
    Marginal(f64),
}

/// What a plan must keep to.
#[derive(Clone, Default)]
pub(super) struct Rules {
    /// Without it or a target, today's.
    pub total: Option<f64>,
    pub target: Option<Target>,
    pub most_change: f64,
    pub limits: BTreeMap<usize, Limits>,
    pub extrapolate: bool,
    /// The steps between the least and the most at which a channel's return is worked out.
    pub points: usize,
    /// For a message: the time that the plan is for, and how to change that.
    pub length: String,
    pub how_to_date: &'static str,
}

/// A paid channel before the plan.
#[derive(Clone, Copy)]
pub(super) struct Today {
    pub channel: usize,
    pub spend: Money,
    /// The least and the most that the data has seen.
    pub seen: (Money, Money),
    /// The part of its spend that cannot be taken back.
    pub committed: Money,
}

pub(super) fn by_channel(
    panel: &Panel,
    limits: &BTreeMap<String, Limits>,
) -> Result<BTreeMap<usize, Limits>> {
    let placed = |(name, &limits): (&String, _)| {
        let channel = panel.channel(name).map_err(|error| error.about("limits"))?;
        Ok((channel, limits))
    };
    limits.iter().map(placed).collect()
}

impl Rules {
    fn total(&self, today: impl Iterator<Item = Money>) -> Money {
        self.total.map_or_else(|| today.sum(), Money::from_f64)
    }

    /// An error if more is committed to a channel than its limit allows.
    pub fn require_room_in_limits(&self, panel: &Panel, today: &[Today]) -> Result<()> {
        let is_above = |own: &&Today| {
            let max = self.limits.get(&own.channel).and_then(|limits| limits.max);
            max.is_some_and(|max| advice::in_cents(max) < own.committed)
        };
        let Some(own) = today.iter().find(is_above) else {
            return Ok(());
        };
        Err(Error::failed(format!(
            "{} is committed to {}, which is above its limit",
            own.committed.rounded(None),
            quoted(&panel.label(own.channel))
        ))
        .fix("raise its `max`, or commit less")
        .about("limits"))
    }

    /// Fits what is committed into the budget. Without one, the total stays the `usual` one if the
    /// other channels' limits allow that.
    pub fn make_room(
        &mut self,
        posterior: &Posterior,
        today: &[Today],
        usual: Money,
    ) -> Result<()> {
        let committed: Money = today.iter().map(|own| own.committed).sum();
        if let Some(total) = self
            .total
            .map(Money::from_f64)
            .filter(|&own| own < committed)
        {
            let [total, committed] = [total, committed].map(|amount| amount.rounded(None));
            let cause = format!("the budget is {total}, but {committed} is committed");
            return Err(Error::failed(cause)
                .fix("raise the budget, or commit less")
                .about("budget"));
        }
        if self.total.is_none() && self.target.is_none() && committed.0 > 0 {
            let same = Self {
                total: Some(usual.to_f64()),
                ..self.clone()
            };
            let least = |rows: Vec<Row>| rows.iter().map(|row| row.min_spend).sum::<Money>();
            if same
                .rows(posterior, today)
                .is_ok_and(|rows| least(rows) <= usual)
            {
                *self = same;
            }
        }
        Ok(())
    }

    /// Each paid channel with the room that it has.
    pub fn rows(&self, posterior: &Posterior, today: &[Today]) -> Result<Vec<Row>> {
        let freedom = |own: &Today| match posterior.doubts[own.channel] {
            _ if posterior.estimated(own.channel).is_none() || own.spend.0 == 0 => Freedom::Fixed,
            Some(_) => Freedom::Doubted,
            None => Freedom::Free,
        };
        let amounts: Vec<(Money, Freedom)> =
            today.iter().map(|own| (own.spend, freedom(own))).collect();
        let total = self.total(today.iter().map(|own| own.spend));
        let seen = |own: &Today| match freedom(own) {
            Freedom::Fixed => (own.spend, own.spend),
            _ if self.extrapolate => (Money(0), Money::from_f64(1e15)),
            _ => (own.seen.0.min(own.spend), own.seen.1.max(own.spend)),
        };
        let is_seen = (today.iter().map(|own| seen(own).0).sum()
            ..=today.iter().map(|own| seen(own).1).sum())
            .contains(&total);
        let row = |(own, room): (&Today, Room)| {
            let (channel, current, seen) = (own.channel, own.spend, seen(own));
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
            let limits = self.limits.get(&channel).copied().unwrap_or_default();
            let (min_spend, max_spend) =
                limits.around(within(room.min_spend), within(room.max_spend));
            let (min_spend, max_spend) =
                (min_spend.max(own.committed), max_spend.max(own.committed));
            let name = posterior.panel.channels[channel].name.clone();
            let usual = room.usual.clamp(min_spend, max_spend);
            if usual != current && freedom(own) == Freedom::Fixed {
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
        let rooms = advice::rooms(&amounts, total, self.most_change);
        let mut rows: Vec<Row> = today.iter().zip(rooms).map(row).collect::<Result<_>>()?;
        // A generous limit would spread the search's grid over spend that the budget cannot reach.
        let spare = total - rows.iter().map(|row| row.min_spend).sum();
        for row in rows
            .iter_mut()
            .filter(|_| self.target.is_none() && spare.0 > 0)
        {
            row.max_spend = row.max_spend.min(row.min_spend + spare);
        }
        Ok(rows)
    }

    /// Plans the spend of `rows`. `returns` gives, for each of at most so many draws, what one of
    /// them brings at some amounts of spend.
    pub fn split(
        &self,
        posterior: &Posterior,
        mut rows: Vec<Row>,
        returns: impl Fn(&Row, &[f64], usize) -> Vec<Vec<f64>>,
    ) -> Result<Vec<Row>> {
        let fixed = self.total(rows.iter().map(|row| row.current));
        let unknown: f64 = rows
            .iter()
            .filter(|row| posterior.effect(row.channel).is_none())
            .map(|row| row.current.to_f64())
            .sum();
        let choice = |row: &Row| {
            Choice::new(row.min_spend, row.max_spend, self.points, |spends| {
                let draws = returns(row, spends, CURVE_DRAWS);
                (0..spends.len())
                    .map(|point| mean(draws.iter().map(|draw| draw[point])))
                    .collect()
            })
        };
        let choices: Vec<Choice> = rows.iter().map(choice).collect();
        let total = |splits: &Optimiser| {
            let (total, _) = match self.target {
                None => return splits.range().contains(&fixed).then_some(fixed),
                Some(Target::Overall(target)) => splits
                    .totals()
                    .rev()
                    .find(|(total, best)| *best >= target * (total - unknown)),
                Some(Target::Marginal(target)) => splits
                    .totals()
                    .max_by(|a, b| (a.1 - target * a.0).total_cmp(&(b.1 - target * b.0))),
            }?;
            let (least, most) = splits.range().into_inner();
            Some(Money(Money::from_f64(total).0 / CENT * CENT).clamp(least, most))
        };
        let moved = |index: usize, spend: Money| {
            let spends = [rows[index].usual, spend].map(Money::to_f64);
            let draws = returns(&rows[index], &spends, usize::MAX);
            draws.iter().map(|both| both[1] - both[0]).collect()
        };
        let usual: Vec<Money> = rows.iter().map(|row| row.usual).collect();
        let break_even = match self.target {
            Some(Target::Overall(target)) => posterior.panel.is_money().then(|| target.min(1.0)),
            Some(Target::Marginal(target)) => Some(target),
            None => None,
        };
        let advised = advice::split(choices.clone(), &usual, break_even, total, moved)
            .ok_or_else(|| self.out_of_reach(&Optimiser::new(&choices), fixed, unknown))?;
        for (row, advised) in rows.iter_mut().zip(advised) {
            (row.planned, row.note) = (advised.amount, row.note.take().or(advised.note));
        }
        Ok(rows)
    }

    /// `unknown` is the spend whose return is not known.
    fn out_of_reach(&self, splits: &Optimiser, total: Money, unknown: f64) -> Error {
        if let Some(Target::Overall(target)) = self.target {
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
        Error::failed(format!(
            "the budget is {total}, but the limits and the spend seen allow at {side} {bound} for {}",
            self.length
        ))
        .fix(format!(
            "{}, change `budget`, widen `limits` or `most_change`, or set `extrapolate = true`",
            self.how_to_date
        ))
        .about("budget")
    }
}
