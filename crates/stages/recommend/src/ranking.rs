//! One list of items, under the rules, filled up with popular ones.

use crate::catalogue::Catalogue;
use crate::interactions::{Interest, Lists};
use crate::similarity::{Similarity, Tally, sort_best};

#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub item: u32,
    /// 0 for a popular item.
    pub score: f32,
}

#[derive(Clone, Copy)]
pub(crate) struct Ranker<'a> {
    /// Without it, every list is of popular items.
    pub similarity: Option<&'a Similarity>,
    pub popular: &'a [u32],
    pub catalogue: &'a Catalogue,
    pub top: usize,
    pub max_per_category: usize,
    pub repeats_bought: bool,
}

/// The items that anyone has touched, by the sum of their customers' interest.
pub(crate) fn popular(interests: &Lists<Interest>, items: usize) -> Vec<u32> {
    let mut totals = vec![0.0; items];
    interests
        .iter()
        .flatten()
        .for_each(|interest| totals[interest.item as usize] += f64::from(interest.weight));
    let mut ranked: Vec<u32> = (0..items as u32)
        .filter(|&item| totals[item as usize] > 0.0)
        .collect();
    ranked.sort_by(|&a, &b| totals[b as usize].total_cmp(&totals[a as usize]));
    ranked
}

impl Ranker<'_> {
    /// `own` is in order of the items.
    pub fn rank(&self, own: &[Interest], tally: &mut Tally) -> Vec<Pick> {
        let mut picks: Vec<Pick> = Vec::with_capacity(self.top);
        let mut offer = |item: u32, score: f32| {
            let is_bought = || {
                own.binary_search_by_key(&item, |interest| interest.item)
                    .is_ok_and(|place| own[place].is_bought)
            };
            let category = self.catalogue.categories[item as usize];
            let alike = || {
                picks.iter().filter(|pick| {
                    category.is_some() && self.catalogue.categories[pick.item as usize] == category
                })
            };
            if self.catalogue.is_offered[item as usize]
                && (self.repeats_bought || !is_bought())
                && picks.iter().all(|pick| pick.item != item)
                && alike().count() < self.max_per_category
            {
                picks.push(Pick { item, score });
            }
            picks.len() == self.top
        };
        if let Some(similarity) = self.similarity {
            own.iter()
                .for_each(|interest| similarity.add(interest, tally));
        }
        let mut scored = tally.take();
        let mut is_full = false;
        // The rules seldom pass over many, so only the first few are put in order.
        let (mut rest, mut count) = (scored.as_mut_slice(), 2 * self.top);
        while !is_full && !rest.is_empty() {
            is_full = sort_best(rest, count)
                .iter()
                .any(|&(item, score)| offer(item, score));
            let done = count.min(rest.len());
            (rest, count) = (&mut rest[done..], 4 * count);
        }
        for &item in self.popular {
            if is_full {
                break;
            }
            is_full = offer(item, 0.0);
        }
        picks
    }

    /// Which of `own` speaks most for `pick`. `None` for a popular item.
    pub fn reason(&self, own: &[Interest], pick: Pick) -> Option<u32> {
        let similarity = self.similarity.filter(|_| pick.score > 0.0)?;
        let pushes = own.iter().map(|interest| {
            (
                interest.item,
                interest.weight * similarity.weight(interest.item, pick.item),
            )
        });
        pushes
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(item, _)| item)
    }
}
