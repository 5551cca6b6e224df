//! The model against popularity, on a period that neither has seen.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::interactions::{Event, Interactions};
use crate::ranking::{Ranker, popular};
use crate::similarity::{Similarity, Tally};

/// With fewer customers, the result says nothing.
pub(crate) const MIN_CUSTOMERS: usize = 30;
/// More would change the third decimal.
const MAX_CUSTOMERS: usize = 100_000;

/// How often a list held something that its customer went on to buy: for the first time, unless
/// lists repeat what was bought.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub(crate) first_day: i32,
    /// Known customers who so bought a known item in the period.
    pub customers: usize,
    /// The share of them with a hit in their personal list.
    pub hit_rate: f64,
    /// The same with lists of the most popular items.
    pub popularity_hit_rate: f64,
    /// The standard error of the difference.
    pub error: f64,
}

impl Trial {
    /// Of lists under the same `rules` as those that will be offered.
    pub(crate) fn run(
        all: &Interactions,
        first_day: i32,
        rules: Ranker,
        ridge: f64,
    ) -> Option<Self> {
        let known = all.before(first_day);
        let items = all.items.len();
        let popular = popular(&known, items);
        let mut is_known = vec![false; items];
        popular
            .iter()
            .for_each(|&item| is_known[item as usize] = true);
        let has_purchases = all.events.iter().any(|event| event.is_purchase);
        let first_bought = |same: &[Event]| {
            let mut bought = same
                .iter()
                .filter(|event| event.is_purchase || !has_purchases);
            let first = if rules.repeats_bought {
                bought.next_back()
            } else {
                bought.next()
            }?;
            (first.day >= first_day && is_known[first.item as usize]).then_some(first.item)
        };
        let mut wanted: Vec<(usize, Vec<u32>)> = Vec::new();
        for own in all.events.chunk_by(|a, b| a.customer == b.customer) {
            let customer = own[0].customer as usize;
            let bought: Vec<u32> = own
                .chunk_by(|a, b| a.item == b.item)
                .filter_map(first_bought)
                .collect();
            if !bought.is_empty() && !known.of(customer).is_empty() {
                wanted.push((customer, bought));
            }
        }
        if wanted.len() < MIN_CUSTOMERS {
            return None;
        }
        let similarity = Similarity::fit(&known, items, ridge);
        let offered = rules.catalogue.offered(&popular);
        let plain = Ranker {
            popular: &offered,
            ..rules
        };
        let hits = |tally: &mut Tally, (customer, wanted): &(usize, Vec<u32>)| {
            [
                Ranker {
                    similarity: Some(&similarity),
                    ..plain
                },
                plain,
            ]
            .map(|ranker| {
                ranker
                    .rank(known.of(*customer), tally)
                    .iter()
                    .any(|pick| wanted.binary_search(&pick.item).is_ok())
            })
        };
        let hits: Vec<[bool; 2]> = wanted
            .par_iter()
            .step_by(wanted.len().div_ceil(MAX_CUSTOMERS))
            .map_init(|| Tally::new(items), hits)
            .collect();
        let share = |test: fn(&&[bool; 2]) -> bool| {
            hits.iter().filter(test).count() as f64 / hits.len() as f64
        };
        let (hit_rate, popularity_hit_rate) = (share(|own| own[0]), share(|own| own[1]));
        let variance = share(|own| own[0] != own[1]) - (hit_rate - popularity_hit_rate).powi(2);
        Some(Self {
            first_day,
            customers: hits.len(),
            hit_rate,
            popularity_hit_rate,
            error: (variance / hits.len() as f64).sqrt(),
        })
    }

    /// Whether the personal lists did worse.
    pub fn is_lost(&self) -> bool {
        self.hit_rate < self.popularity_hit_rate
    }
}
