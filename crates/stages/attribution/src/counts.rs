//! Counts and amounts that add up over customers, so that some customers' can be taken out again.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

/// None of them is 0.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(K, i128)>", into = "Vec<(K, i128)>")]
pub(crate) struct Counts<K: Clone + Ord>(BTreeMap<K, i128>);

impl<K: Clone + Ord> Counts<K> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, key: K, count: usize) {
        self.add_amount(key, count as i128);
    }

    pub fn add_amount(&mut self, key: K, amount: i128) {
        let sum = self.0.remove(&key).unwrap_or(0) + amount;
        self.0.extend((sum != 0).then_some((key, sum)));
    }

    pub fn of(&self, key: K) -> usize {
        self.amount(key).0 as usize
    }

    pub fn amount(&self, key: K) -> Money {
        Money(self.0.get(&key).copied().unwrap_or(0))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn sum(parts: Vec<Self>) -> Self {
        Vec::from_iter(parts.into_iter().flat_map(|part| part.0)).into()
    }

    /// With those of some customers as they are `after` a change, in place of `before`.
    pub fn revised(&self, before: &Self, after: &Self) -> Self {
        let gone = before.0.iter().map(|(key, count)| (key.clone(), -count));
        Self::sum(vec![self.clone(), Self(gone.collect()), after.clone()])
    }
}

impl<K: Clone + Ord> From<Vec<(K, i128)>> for Counts<K> {
    fn from(entries: Vec<(K, i128)>) -> Self {
        let mut counts = Self::new();
        (entries.into_iter()).for_each(|(key, count)| counts.add_amount(key, count));
        counts
    }
}

impl<K: Clone + Ord> From<Counts<K>> for Vec<(K, i128)> {
    fn from(counts: Counts<K>) -> Self {
        counts.0.into_iter().collect()
    }
}
