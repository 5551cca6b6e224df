//! What the report's planner looks up: each channel's returns, and the best mix for any total.

use marketkit_core::chart::{PlannedChannel, Planner};
use marketkit_core::prelude::*;
use marketkit_numeric::advice::in_cents;
use rayon::prelude::*;

use super::planned::Planned;
use super::schedule::Schedule;
use super::split;
use crate::decide::split::{Rules, Today};
use crate::interval::Interval;

const TOTALS: usize = 24;
/// How often the space between two totals is halved, where the best mix does not move evenly.
const HALVINGS: u32 = 5;
/// Of a channel's spend, the error that is left to a straight line.
const CLOSE: f64 = 0.002;
/// Returns are kept in this many parts of a channel's highest.
const PARTS: f64 = 999_999.0;

type Mix = Vec<f64>;

impl Planned<'_> {
    /// What a plan with this `total` would give each channel, beyond the spend seen too. `None` if
    /// the limits do not allow it.
    fn best_mix(&self, today: &[Today], total: f64) -> Option<Mix> {
        let mut rules = Rules {
            total: Some(in_cents(total).to_f64()),
            target: None,
            ..self.parts.rules.clone()
        };
        let attempt = |rules: &Rules| {
            let mut rows = rules.rows(self.posterior, today).ok()?;
            for (row, curve) in rows.iter_mut().zip(&self.parts.curves) {
                row.max_spend = row.max_spend.min(Money::from_f64(curve.most()));
                if row.max_spend < row.usual {
                    return None;
                }
            }
            split(self.posterior, rules, rows, &self.parts.curves).ok()
        };
        let rows = attempt(&rules).or_else(|| {
            rules.extrapolate = true;
            attempt(&rules)
        })?;
        Some(rows.iter().map(|row| row.planned.to_f64()).collect())
    }

    /// The mixes strictly between two totals that straight lines need.
    fn mixes_between(
        &self,
        today: &[Today],
        ends: [&(f64, Option<Mix>); 2],
        halvings: u32,
    ) -> Vec<Mix> {
        let [(low, below), (high, above)] = ends;
        if halvings == 0 || (below.is_none() && above.is_none()) {
            return Vec::new();
        }
        let middle = 0.5 * (low + high);
        let middle = (middle, self.best_mix(today, middle));
        if let (Some(below), Some(own), Some(above)) = (below, &middle.1, above)
            && (own.iter().zip(below).zip(above))
                .all(|((own, below), above)| (0.5 * (below + above) - own).abs() <= CLOSE * own)
        {
            return Vec::new();
        }
        let [first, second] = [[ends[0], &middle], [&middle, ends[1]]]
            .map(|ends| self.mixes_between(today, ends, halvings - 1));
        first.into_iter().chain(middle.1).chain(second).collect()
    }

    fn mixes(&self) -> Vec<Mix> {
        let today: Vec<Today> = self.parts.schedules.iter().map(Schedule::today).collect();
        let curves = self.parts.curves.iter();
        let least: f64 = curves.clone().map(|own| own.levels[0]).sum();
        let most: f64 = curves.map(|own| own.most()).sum();
        let total = |step: usize| least + (most - least) * step as f64 / TOTALS as f64;
        let mut known: Vec<(f64, Option<Mix>)> = (0..=TOTALS)
            .into_par_iter()
            .map(|step| (total(step), self.best_mix(&today, total(step))))
            .collect();
        let (budget, own) = (self.budget().to_f64(), self.parts.rows.iter());
        known.retain(|other| (other.0 - budget).abs() > 0.01);
        known.insert(
            known.partition_point(|other| other.0 < budget),
            (budget, Some(own.map(|row| row.planned.to_f64()).collect())),
        );
        let from = |index: usize| {
            let next = known.get(index + 1);
            let between =
                next.map(|next| self.mixes_between(&today, [&known[index], next], HALVINGS));
            Vec::from_iter(
                known[index]
                    .1
                    .clone()
                    .into_iter()
                    .chain(between.into_iter().flatten()),
            )
        };
        (0..known.len())
            .into_par_iter()
            .flat_map_iter(from)
            .collect()
    }

    pub(super) fn planner(&self) -> Planner {
        let (panel, parts) = (&self.posterior.panel, &self.parts);
        let channel = |index: usize| {
            let (schedule, curve) = (&parts.schedules[index], &parts.curves[index]);
            let today = schedule.today();
            let highest = curve.draws.iter().flatten().copied();
            let unit = highest.fold(f64::MIN_POSITIVE, f64::max) / PARTS;
            let at = |level: usize| {
                Vec::from_iter(
                    curve
                        .draws
                        .iter()
                        .map(|draw| (draw[level] / unit).round() as u32),
                )
            };
            let committed = schedule.committed.iter().filter(|_| today.committed.0 > 0);
            let doubt = self.posterior.doubts[today.channel].as_ref();
            PlannedChannel {
                name: parts.rows[index].name.clone(),
                seen: [today.seen.0, today.seen.1].map(Money::to_f64),
                doubt: doubt.map(|doubt| doubt.reason.as_str().into()),
                levels: curve.levels.clone(),
                returns: (0..curve.levels.len()).map(at).collect(),
                unit,
                committed: committed.map(|own| own.to_f64()).collect(),
                shares: schedule.shares.clone(),
            }
        };
        Planner {
            is_money: self.nets_spend(),
            tail: Interval::tail(self.usual_returns.len()),
            usual_returns: self.usual_returns.clone(),
            channels: (0..parts.rows.len()).map(channel).collect(),
            mixes: self.mixes(),
            dates: self.dates().iter().map(ToString::to_string).collect(),
            geos: panel.geos.clone(),
        }
    }
}
