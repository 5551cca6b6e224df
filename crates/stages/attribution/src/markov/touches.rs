//! Markov credit for single touches.
//!
//! The chain gives each channel a total. Iterative proportional fitting then finds one weight for
//! each channel such that sharing every conversion by those weights adds up to the totals, where
//! any weights can.

use marketkit_core::money;

use super::MarkovModel;
use crate::credit::{Share, Totals};
use crate::links::Worth;
use crate::sets::{ChannelSet, ChannelSets, Sharing, Sums};
use crate::{Credit, Links, UNATTRIBUTED};

const MAX_ROUNDS: usize = 5_000;
/// Rounds times the channels in all sets.
const MAX_WORK: usize = 200_000_000;
/// A share of the whole below which touches and channels count as agreeing.
const NEGLIGIBLE: f64 = 1e-9;

impl MarkovModel {
    /// Channels share the attributed conversions in proportion to their removal effects, and the
    /// value to their value effects.
    pub fn credit(&self, links: &Links) -> Credit {
        let sets = ChannelSets::of(links);
        let mut credit = self.sharing(sets.clone()).credit("markov", links);
        self.reconcile(&sets, &mut credit.totals);
        credit
    }

    pub(super) fn sharing(&self, sets: ChannelSets) -> Sharing {
        let shares = |effects: &[f64], amount: fn(&ChannelSet) -> f64| {
            let effect = |name: &String| {
                self.channels.binary_search(name).map_or(0.0, |channel| {
                    effects[channel] / effects.iter().sum::<f64>()
                })
            };
            let weights = fit_weights(&sets, amount, sets.channels.iter().map(effect).collect());
            sets.sets
                .iter()
                .map(|set| {
                    set.channels
                        .iter()
                        .map(|&channel| weights[channel as usize])
                        .collect()
                })
                .collect()
        };
        let (of_conversions, of_value) = rayon::join(
            || shares(&self.effects, |set| set.worth.conversions.to_f64()),
            || {
                shares(self.value_effects(), |set| {
                    set.worth.value.to_f64().max(0.0)
                })
            },
        );
        Sharing {
            sets,
            of_conversions,
            of_value: Some(of_value),
        }
    }

    /// Puts the chain's own totals in place of the touches' `totals`, where they differ. Returns
    /// the share of conversions or of value, whichever is more, that the channels then have
    /// elsewhere than their touches do.
    pub(super) fn reconcile(&self, sets: &ChannelSets, totals: &mut Totals) -> f64 {
        if self.channels.is_empty() {
            return 0.0;
        }
        let share = |sums: Sums| {
            Share::of(&Worth {
                count: sums.conversions.0,
                value: sums.value.0,
                has_touches: true,
            })
        };
        let mut attributed = Share::default();
        sets.sets
            .iter()
            .for_each(|set| attributed += share(set.worth));
        let parts = money::split(attributed.conversions, &self.effects)
            .zip(money::split(attributed.value, self.value_effects()));
        let mut wanted: Totals = totals
            .keys()
            .map(|name| (name.clone(), Share::default()))
            .collect();
        wanted.extend(
            self.channels
                .iter()
                .cloned()
                .zip(parts.map(|(conversions, value)| Share { conversions, value })),
        );
        wanted
            .entry(UNATTRIBUTED.into())
            .and_modify(|total| *total += share(sets.untouched));
        wanted
            .keys()
            .for_each(|name| _ = totals.entry(name.clone()).or_default());
        let gap = |part: fn(&Share) -> i128| {
            let shortfall: i128 = wanted
                .values()
                .zip(totals.values())
                .map(|(wanted, has)| (part(wanted) - part(has)).max(0))
                .sum();
            // Each conversion's parts are rounded to a whole unit.
            (shortfall - sets.links as i128).max(0) as f64
                / (part(&attributed).abs() as f64).max(1.0)
        };
        let gap = gap(|share| share.conversions).max(gap(|share| share.value));
        if gap > NEGLIGIBLE {
            *totals = wanted;
        }
        gap
    }
}

/// `targets` are the shares of all sets' `amount` that the channels should get.
fn fit_weights(
    ChannelSets { sets, .. }: &ChannelSets,
    amount: fn(&ChannelSet) -> f64,
    targets: Vec<f64>,
) -> Vec<f64> {
    let size: usize = sets.iter().map(|set| set.channels.len()).sum();
    let whole: f64 = sets.iter().map(amount).sum();
    let mut weights = vec![1.0; targets.len()];
    for _ in 0..if whole > 0.0 {
        (MAX_WORK / size).clamp(100, MAX_ROUNDS)
    } else {
        0
    } {
        let mut totals = vec![0.0; targets.len()];
        for set in sets {
            let each = amount(set)
                / whole
                / set
                    .channels
                    .iter()
                    .map(|&channel| weights[channel as usize])
                    .sum::<f64>();
            set.channels
                .iter()
                .for_each(|&channel| totals[channel as usize] += each * weights[channel as usize]);
        }
        if totals
            .iter()
            .zip(&targets)
            .all(|(total, target)| (total - target).abs() <= target * 1e-12)
        {
            break;
        }
        for ((weight, total), target) in weights
            .iter_mut()
            .zip(totals)
            .zip(&targets)
            .filter(|((_, total), _)| *total > 0.0)
        {
            // Where the totals cannot be met, weights drift apart without end.
            *weight = (*weight * target / total).clamp(1e-140, 1e140);
        }
    }
    weights
}
