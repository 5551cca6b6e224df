//! Markov credit for single touches.
//!
//! The chain gives each channel a total. Iterative proportional fitting then finds one weight for each channel such that
//! sharing every conversion by those weights adds up to the totals, where any weights can.

use std::collections::BTreeMap;

use marketkit_core::money;

use super::MarkovModel;
use crate::credit::{SHARE_UNIT, Share};
use crate::links::ChannelSet;
use crate::{Credit, Links, UNATTRIBUTED};

const MOST_ROUNDS: usize = 5_000;
/// Rounds times the channels in all sets.
const MOST_WORK: usize = 300_000_000;
/// A share of the conversions below which touches and channels count as agreeing.
const NEGLIGIBLE: f64 = 1e-9;

impl MarkovModel {
    /// Channels share the attributed conversions in proportion to their removal effects.
    pub fn credit(&self, links: &Links) -> Credit {
        self.credit_with_gap(links).0
    }

    /// Also the share of conversions that the channels' totals have elsewhere than their touches do.
    pub(super) fn credit_with_gap(&self, links: &Links) -> (Credit, f64) {
        let sets = links.channel_sets();
        let (attributed, all_effects): (f64, f64) =
            (sets.sets.iter().map(|set| set.conversions).sum(), self.effects.iter().sum());
        let target = |name: &String| {
            self.removal_effect(name)
                .filter(|_| all_effects > 0.0)
                .map_or(0.0, |effect| attributed * effect / all_effects)
        };
        let weights = fit_weights(&sets.sets, &links.channels.names.iter().map(target).collect::<Vec<_>>());
        let shares = sets
            .sets
            .iter()
            .map(|set| set.channels.iter().map(|&channel| weights[channel as usize]).collect())
            .collect();
        let mut credit = Credit::of_sets("markov", links, sets, shares);
        if all_effects == 0.0 {
            return (credit, 0.0);
        }

        let whole = links
            .conversions
            .iter()
            .filter(|worth| worth.has_touches)
            .map(|worth| worth.count * (SHARE_UNIT / money::UNIT))
            .sum();
        let mut wanted = credit.totals.keys().map(|name| (name.clone(), 0)).collect::<BTreeMap<_, _>>();
        wanted.extend(self.channels.iter().cloned().zip(money::split(whole, &self.effects)));
        let untouched: i128 = links
            .conversions
            .iter()
            .filter(|worth| !worth.has_touches)
            .map(|worth| worth.count * (SHARE_UNIT / money::UNIT))
            .sum();
        wanted.entry(UNATTRIBUTED.into()).and_modify(|total| *total += untouched);
        wanted.keys().for_each(|name| _ = credit.totals.entry(name.clone()).or_default());

        let shortfalls: Vec<f64> = wanted
            .values()
            .zip(credit.totals.values())
            .map(|(wanted, has)| (wanted - has.conversions).max(0) as f64)
            .collect();
        let gap = shortfalls.iter().sum::<f64>() / (whole as f64).max(1.0);
        if gap > NEGLIGIBLE {
            // A channel gives up value with its conversions, at its own average, to those that fall short.
            let mut released = 0;
            for (has, &conversions) in credit.totals.values_mut().zip(wanted.values()) {
                let surplus = (has.conversions - conversions).max(0) as f64 / (has.conversions as f64).max(1.0);
                let value = money::split(has.value, &[surplus, 1.0 - surplus]).next().unwrap_or(0);
                (*has, released) = (Share { conversions, value: has.value - value }, released + value);
            }
            credit
                .totals
                .values_mut()
                .zip(money::split(released, &shortfalls))
                .for_each(|(has, value)| has.value += value);
        }
        (credit, gap)
    }
}

fn fit_weights(sets: &[ChannelSet], targets: &[f64]) -> Vec<f64> {
    let size: usize = sets.iter().map(|set| set.channels.len()).sum();
    let mut weights = vec![1.0; targets.len()];
    for _ in 0..(MOST_WORK / size.max(1)).clamp(100, MOST_ROUNDS) {
        let mut totals = vec![0.0; targets.len()];
        for set in sets {
            let all: f64 = set.channels.iter().map(|&channel| weights[channel as usize]).sum();
            set.channels
                .iter()
                .for_each(|&channel| totals[channel as usize] += set.conversions * weights[channel as usize] / all);
        }
        if totals.iter().zip(targets).all(|(total, target)| (total - target).abs() <= target * 1e-12) {
            break;
        }
        for ((weight, total), target) in
            weights.iter_mut().zip(totals).zip(targets).filter(|((_, total), _)| *total > 0.0)
        {
            // Where the totals cannot be met, weights drift apart without end.
            *weight = (*weight * target / total).clamp(1e-140, 1e140);
        }
    }
    weights
}
