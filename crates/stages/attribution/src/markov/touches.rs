//! Markov credit for single touches.
//!
//! The chain gives each channel a total. Iterative proportional fitting then finds one weight for each channel such that
//! sharing every conversion by those weights adds up to the totals, where any weights can.

use std::collections::BTreeMap;

use marketkit_core::money;

use super::MarkovModel;
use crate::credit::{self, Share};
use crate::links::{ChannelSet, ChannelSets};
use crate::{Credit, Links, UNATTRIBUTED};

const MOST_ROUNDS: usize = 5_000;
/// Rounds times the channels in all sets.
const MOST_WORK: usize = 200_000_000;
/// A share of the whole below which touches and channels count as agreeing.
const NEGLIGIBLE: f64 = 1e-9;

impl MarkovModel {
    /// Channels share the attributed conversions in proportion to their removal effects, and the value to their value effects.
    pub fn credit(&self, links: &Links) -> Credit {
        self.credit_with_gap(links).0
    }

    /// Also the share of conversions or of value, whichever is more, that the channels have elsewhere than their touches do.
    pub(super) fn credit_with_gap(&self, links: &Links) -> (Credit, f64) {
        let sets = std::sync::Arc::new(links.channel_sets());
        let weigh = |effects: &[f64], amount: fn(&ChannelSet) -> f64| {
            let effect = |name: &String| {
                self.channels.binary_search(name).map_or(0.0, |channel| effects[channel] / effects.iter().sum::<f64>())
            };
            let weights = fit_weights(&sets, amount, links.channels.names.iter().map(effect).collect());
            let shares =
                sets.sets.iter().map(|set| set.channels.iter().map(|&channel| weights[channel as usize]).collect());
            credit::by_sets(sets.clone(), shares.collect())
        };
        let (of_conversions, of_value) = rayon::join(
            || weigh(&self.effects, |set| set.conversions),
            || weigh(self.value_effects(), |set| set.value.max(0.0)),
        );
        let mut credit = Credit::with_value_weights("markov", links, of_conversions, Some(of_value));
        if self.channels.is_empty() {
            return (credit, 0.0);
        }

        let [mut attributed, mut untouched] = [Share::default(); 2];
        links
            .conversions
            .iter()
            .for_each(|worth| *if worth.has_touches { &mut attributed } else { &mut untouched } += Share::of(worth));
        let parts = money::split(attributed.conversions, &self.effects)
            .zip(money::split(attributed.value, self.value_effects()));
        let mut wanted: BTreeMap<String, Share> =
            credit.totals.keys().map(|name| (name.clone(), Share::default())).collect();
        wanted
            .extend(self.channels.iter().cloned().zip(parts.map(|(conversions, value)| Share { conversions, value })));
        wanted.entry(UNATTRIBUTED.into()).and_modify(|total| *total += untouched);
        wanted.keys().for_each(|name| _ = credit.totals.entry(name.clone()).or_default());
        let gap = |part: fn(&Share) -> i128| {
            let shortfall: i128 = wanted
                .values()
                .zip(credit.totals.values())
                .map(|(wanted, has)| (part(wanted) - part(has)).max(0))
                .sum();
            // Each conversion's parts are rounded to a whole unit.
            (shortfall - links.table().height() as i128).max(0) as f64 / (part(&attributed).abs() as f64).max(1.0)
        };
        let gap = gap(|share| share.conversions).max(gap(|share| share.value));
        if gap > NEGLIGIBLE {
            credit.totals = wanted;
        }
        (credit, gap)
    }
}

/// `targets` are the shares of all sets' `amount` that the channels should get.
fn fit_weights(ChannelSets { sets, .. }: &ChannelSets, amount: fn(&ChannelSet) -> f64, targets: Vec<f64>) -> Vec<f64> {
    let (size, whole): (usize, f64) = (sets.iter().map(|set| set.channels.len()).sum(), sets.iter().map(amount).sum());
    let mut weights = vec![1.0; targets.len()];
    for _ in 0..if whole > 0.0 { (MOST_WORK / size).clamp(100, MOST_ROUNDS) } else { 0 } {
        let mut totals = vec![0.0; targets.len()];
        for set in sets {
            let each = amount(set) / whole / set.channels.iter().map(|&channel| weights[channel as usize]).sum::<f64>();
            set.channels.iter().for_each(|&channel| totals[channel as usize] += each * weights[channel as usize]);
        }
        if totals.iter().zip(&targets).all(|(total, target)| (total - target).abs() <= target * 1e-12) {
            break;
        }
        for ((weight, total), target) in
            weights.iter_mut().zip(totals).zip(&targets).filter(|((_, total), _)| *total > 0.0)
        {
            // Where the totals cannot be met, weights drift apart without end.
            *weight = (*weight * target / total).clamp(1e-140, 1e140);
        }
    }
    weights
}
