//! How strongly one item speaks for another.

use std::collections::BTreeMap;

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::interactions::{Interest, Lists};

/// Above this, no item-by-item matrix is made.
pub(crate) const MAX_DENSE_ITEMS: usize = 5_000;
const NEIGHBOURS: usize = 100;
/// Only someone's latest items link to one another, so that a crawler cannot make the work
/// quadratic.
const MAX_LINKED: usize = 300;
/// Added to the cosine's divisor, so that two items which one person bought are not a perfect
/// match.
const SHRINKAGE: f32 = 10.0;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Similarity {
    /// EASE (Steck 2019): a row of weights for each item.
    Dense { items: usize, weights: Vec<f32> },
    /// Each item's nearest by cosine.
    Sparse(Vec<Vec<(u32, f32)>>),
}

/// Scores for all items, of which few may be in use.
pub(crate) struct Tally {
    pub scores: Vec<f32>,
    pub touched: Vec<u32>,
}

impl Tally {
    pub fn new(items: usize) -> Self {
        Self {
            scores: vec![0.0; items],
            touched: Vec::new(),
        }
    }

    fn add(&mut self, item: u32, score: f32) {
        if self.scores[item as usize] == 0.0 {
            self.touched.push(item);
        }
        self.scores[item as usize] += score;
    }

    /// The positive scores. The tally is then empty.
    pub fn take(&mut self) -> Vec<(u32, f32)> {
        let taken = self
            .touched
            .drain(..)
            .map(|item| (item, std::mem::take(&mut self.scores[item as usize])));
        taken.filter(|(_, score)| *score > 0.0).collect()
    }
}

/// Moves the `count` best to the front, in order. Of equals, the lower number is first.
pub(crate) fn sort_best(scored: &mut [(u32, f32)], count: usize) -> &[(u32, f32)] {
    let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let count = count.min(scored.len());
    if count < scored.len() {
        scored.select_nth_unstable_by(count, order);
    }
    scored[..count].sort_unstable_by(order);
    &scored[..count]
}

impl Similarity {
    pub fn fit(interests: &Lists<Interest>, items: usize, ridge: f64) -> Self {
        (items <= MAX_DENSE_ITEMS)
            .then(|| ease(interests, items, ridge))
            .flatten()
            .unwrap_or_else(|| cosine(interests, items))
    }

    /// Adds what `interest` says of every item.
    pub fn add(&self, interest: &Interest, tally: &mut Tally) {
        match self {
            Self::Dense { items, weights } => {
                if tally.touched.is_empty() {
                    tally.touched.extend(0..*items as u32);
                }
                let row = &weights[interest.item as usize * items..][..*items];
                tally
                    .scores
                    .iter_mut()
                    .zip(row)
                    .for_each(|(score, weight)| *score += interest.weight * weight);
            }
            Self::Sparse(nearest) => {
                nearest[interest.item as usize]
                    .iter()
                    .for_each(|&(item, weight)| tally.add(item, interest.weight * weight));
            }
        }
    }

    pub fn weight(&self, from: u32, to: u32) -> f32 {
        match self {
            Self::Dense { items, weights } => weights[from as usize * items + to as usize],
            Self::Sparse(nearest) => {
                let own = &nearest[from as usize];
                own.binary_search_by_key(&to, |near| near.0)
                    .map_or(0.0, |place| own[place].1)
            }
        }
    }
}

fn ease(interests: &Lists<Interest>, items: usize, ridge: f64) -> Option<Similarity> {
    let mut gram = Mat::from_fn(items, items, |i, j| if i == j { ridge } else { 0.0 });
    for own in interests.iter() {
        for (place, first) in own.iter().enumerate() {
            let column = gram.col_as_slice_mut(first.item as usize);
            own[place..].iter().for_each(|second| {
                column[second.item as usize] += f64::from(first.weight * second.weight)
            });
        }
    }
    let factors = gram.llt(Side::Lower).ok()?;
    drop(gram);
    let inverse = factors.inverse();
    let scales: Vec<f64> = (0..items)
        .map(|item| -inverse[(item, item)].recip())
        .collect();
    let mut weights = Vec::with_capacity(items * items);
    for from in 0..items {
        weights.extend(
            inverse
                .col_as_slice(from)
                .iter()
                .zip(&scales)
                .map(|(value, scale)| (value * scale) as f32),
        );
        weights[from * items + from] = 0.0;
    }
    Some(Similarity::Dense { items, weights })
}

fn cosine(interests: &Lists<Interest>, items: usize) -> Similarity {
    let mut pairs = Vec::new();
    let mut latest: BTreeMap<u32, Vec<Interest>> = BTreeMap::new();
    let mut lengths = vec![0.0_f32; items];
    for (mut own, customer) in interests.iter().zip(0..) {
        if own.len() > MAX_LINKED {
            let mut cut = own.to_vec();
            cut.sort_by_key(|interest| -interest.last_day);
            cut.truncate(MAX_LINKED);
            own = latest.entry(customer).or_insert(cut);
        }
        pairs.extend(
            own.iter()
                .map(|interest| (interest.item, customer, interest.weight)),
        );
    }
    pairs.par_sort_unstable_by_key(|&(item, customer, _)| (item, customer));
    pairs
        .iter()
        .for_each(|&(item, _, weight)| lengths[item as usize] += weight * weight);
    lengths
        .iter_mut()
        .for_each(|length| *length = length.sqrt());
    let fans = Lists::new(
        items,
        pairs
            .into_iter()
            .map(|(item, customer, weight)| (item, (customer, weight))),
    );

    let nearest = |tally: &mut Tally, item: usize| {
        for &(customer, weight) in fans.of(item) {
            let own = interests.of(customer as usize);
            let own = if own.len() > MAX_LINKED {
                &latest[&customer]
            } else {
                own
            };
            own.iter()
                .filter(|other| other.item as usize != item)
                .for_each(|other| tally.add(other.item, weight * other.weight));
        }
        let mut scored = tally.take();
        scored.iter_mut().for_each(|(other, shared)| {
            *shared /= lengths[item] * lengths[*other as usize] + SHRINKAGE
        });
        let mut best = sort_best(&mut scored, NEIGHBOURS).to_vec();
        best.sort_unstable_by_key(|near| near.0);
        best
    };
    Similarity::Sparse(
        (0..items)
            .into_par_iter()
            .map_init(|| Tally::new(items), nearest)
            .collect(),
    )
}
