//! How often customers buy, and when they stop: BG/NBD (Fader, Hardie and Lee 2005), and its
//! modified form (Batislam, Denizel and Filiztekin 2007), in which a customer may stop after the
//! first purchase too.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::newton::maximise;
use crate::purchases::History;

const WEEK: f64 = 7.0;
const MAX_TERMS: usize = 100_000;

/// Purchase rates follow Gamma(`r`, `alpha`) with time in weeks, and the chance of stopping after a
/// purchase Beta(`a`, `b`).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buying {
    /// The shape of the rates.
    pub r: f64,
    /// Their inverse scale, in weeks.
    pub alpha: f64,
    /// With `b`, the shape of the chances.
    pub a: f64,
    /// With `a`, the shape of the chances.
    pub b: f64,
    /// Whether a customer may stop after the first purchase.
    pub is_modified: bool,
}

/// Each distinct (repeats, last, age) with the number of customers who have it.
pub(crate) struct Patterns {
    counts: Vec<([u32; 3], f64)>,
    /// Of many customers, a few on which to take the first steps of a fit.
    sample: Option<Box<Self>>,
}

impl Patterns {
    pub fn new(histories: &[Option<History>]) -> Self {
        let mut all: Vec<[u32; 3]> = histories
            .iter()
            .flatten()
            .map(|own| [own.repeats, own.last, own.age])
            .collect();
        all.par_sort_unstable();
        let sample = (all.len() > 100_000).then(|| {
            Box::new(Self::new(&Vec::from_iter(
                histories.iter().step_by(20).copied(),
            )))
        });
        Self {
            counts: all
                .chunk_by(PartialEq::eq)
                .map(|same| (same[0], same.len() as f64))
                .collect(),
            sample,
        }
    }
}

impl Buying {
    pub(crate) fn fit(patterns: &Patterns, is_modified: bool) -> Option<Self> {
        let total = |place: usize| {
            patterns
                .counts
                .iter()
                .map(|(own, count)| f64::from(own[place]) * count)
                .sum::<f64>()
        };
        let oldest = patterns.counts.iter().map(|(own, _)| own[2]).max()?;
        let model = |[r, alpha, a, b]: [f64; 4]| Self {
            r,
            alpha,
            a,
            b,
            is_modified,
        };
        let rough = patterns
            .sample
            .as_ref()
            .and_then(|sample| Self::fit(sample, is_modified));
        let start = rough.map_or([0.5, 0.25 * total(2) / WEEK / total(0), 1.0, 3.0], |own| {
            [own.r, own.alpha, own.a, own.b]
        });
        maximise(start, |parameters| {
            model(parameters).likelihood(patterns, oldest)
        })
        .map(model)
    }

    /// How often someone could have stopped.
    fn chances(&self, repeats: u32) -> u32 {
        repeats + u32::from(self.is_modified)
    }

    /// In logarithms, with its gradient. What depends on a day or a count alone is worked out once.
    fn likelihood(&self, patterns: &Patterns, oldest: u32) -> (f64, [f64; 4]) {
        let Self { r, alpha, a, b, .. } = *self;
        let days: Vec<(f64, f64)> = (0..=oldest)
            .map(|day| alpha + f64::from(day) / WEEK)
            .map(|time| (time.ln(), time.recip()))
            .collect();
        let (mut value, mut slope) = (0.0, [0.0; 4]);
        // The gamma and beta functions of the paper, as running products over the counts.
        let (mut shared, mut shared_slope) = (r * alpha.ln(), [alpha.ln(), r / alpha, 0.0, 0.0]);
        let (mut bought, mut stayed) = (0, 0);
        for same in patterns.counts.chunk_by(|x, y| x.0[0] == y.0[0]) {
            let (repeats, chances) = (same[0].0[0], self.chances(same[0].0[0]));
            for count in (std::mem::replace(&mut bought, repeats)..repeats).map(f64::from) {
                shared += (r + count).ln();
                shared_slope[0] += (r + count).recip();
            }
            for count in (std::mem::replace(&mut stayed, chances)..chances).map(f64::from) {
                shared += ((b + count) / (a + b + count)).ln();
                shared_slope[2] -= (a + b + count).recip();
                shared_slope[3] += (b + count).recip() - (a + b + count).recip();
            }
            let (shape, last_b) = (r + f64::from(repeats), b + f64::from(chances.max(1) - 1));
            let stop = if chances == 0 {
                f64::NEG_INFINITY
            } else {
                (a / last_b).ln()
            };
            for &([_, last, age], count) in same {
                let (last, age) = (days[last as usize], days[age as usize]);
                let odds = stop + shape * (age.0 - last.0);
                let small = (-odds.abs()).exp();
                let gone = if odds > 0.0 { 1.0 } else { small } / (1.0 + small);
                value += count * (shared - shape * age.0 + odds.max(0.0) + (1.0 + small).ln());
                slope[0] += count * (shared_slope[0] - age.0 + gone * (age.0 - last.0));
                slope[1] += count * (shared_slope[1] - shape * (age.1 + gone * (last.1 - age.1)));
                slope[2] += count * (shared_slope[2] + gone / a);
                slope[3] += count * (shared_slope[3] - gone / last_b);
            }
        }
        (value, slope)
    }

    /// The chance of still being a customer, after `repeats` further purchases, the last of them
    /// `last` days after the first, which was `age` days ago.
    pub fn p_alive(&self, repeats: u32, last: u32, age: u32) -> f64 {
        let Some(stayed) = self.chances(repeats).checked_sub(1) else {
            return 1.0;
        };
        let time = |days: u32| (self.alpha + f64::from(days) / WEEK).ln();
        let odds = (self.a / (self.b + f64::from(stayed))).ln()
            + (self.r + f64::from(repeats)) * (time(age) - time(last));
        (1.0 + odds.exp()).recip()
    }

    /// The purchases to expect of that customer in the next `days`.
    pub fn expected_purchases(&self, repeats: u32, last: u32, age: u32, days: f64) -> f64 {
        self.p_alive(repeats, last, age) * self.at_least(repeats, age, days).sum::<f64>()
    }

    /// For someone who is still a customer, the chances of at least 1, 2, 3… purchases in the next
    /// `days`: a negative binomial's tail, times the chance of not having stopped. They add up to
    /// the paper's hypergeometric term, which overflows.
    pub(crate) fn at_least(&self, repeats: u32, age: u32, days: f64) -> impl Iterator<Item = f64> {
        let (shape, past, ahead) = (
            self.r + f64::from(repeats),
            self.alpha + f64::from(age) / WEEK,
            days / WEEK,
        );
        let (a, b, odds) = (
            self.a,
            self.b + f64::from(self.chances(repeats)),
            (ahead / (past + ahead)).ln(),
        );
        let (mut exactly, mut tail, mut stays) = (shape * (past / (past + ahead)).ln(), 1.0, 1.0);
        let term = move |count: usize| {
            let count = count as f64;
            tail -= exactly.exp();
            let chance = tail * stays;
            exactly += ((shape + count) / (count + 1.0)).ln() + odds;
            stays *= (b + count) / (a + b + count);
            (chance > 1e-9).then_some(chance)
        };
        (0..MAX_TERMS).map_while(term)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The customer of Fader, Hardie and Lee's note on the spreadsheet: 2 repeats, the last in week
    /// 30.43 of 38.86.
    #[test]
    fn the_published_customer_expects_the_published_purchases() {
        let buying = Buying {
            r: 0.2426,
            alpha: 4.4136,
            a: 0.7929,
            b: 2.4259,
            is_modified: false,
        };
        assert!((buying.expected_purchases(2, 213, 272, 273.0) - 1.226).abs() < 0.001);
        assert_eq!(buying.p_alive(0, 0, 272), 1.0);
        // 1 / (1 + a / b × ((alpha + 38.857) / alpha)^r)
        assert!(
            (Buying {
                is_modified: true,
                ..buying
            }
            .p_alive(0, 0, 272)
                - 0.6375)
                .abs()
                < 0.0001
        );
    }
}
