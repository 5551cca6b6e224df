//! What customers spend on a purchase: Gamma-Gamma (Fader and Hardie 2013).

use marketkit_numeric::statistics;
use serde::{Deserialize, Serialize};
use statrs::function::gamma::{digamma, ln_gamma};

use crate::newton::maximise;
use crate::purchases::History;

/// A purchase's value follows Gamma(`p`, ν), and ν over customers Gamma(`q`, `v`).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    /// The shape of one customer's values.
    pub p: f64,
    /// The shape over customers. It is above 1, or the mean would be infinite.
    pub q: f64,
    /// The scale, in the orders' currency.
    pub v: f64,
    /// What is expected of someone without a repeat purchase.
    pub usual: f64,
}

impl Spending {
    /// On repeat purchases, as in the paper.
    pub(crate) fn fit(histories: &[Option<History>]) -> Option<Self> {
        let mut buyers: Vec<(u32, f64)> = histories
            .iter()
            .flatten()
            .filter(|own| own.repeats > 0)
            .map(|own| (own.repeats, own.repeat_spend))
            .collect();
        buyers.sort_by_key(|buyer| buyer.0);
        // In units of the mean, the fit is the same in any currency.
        let unit = statistics::mean(
            buyers
                .iter()
                .map(|&(repeats, spend)| spend / f64::from(repeats)),
        );
        let groups: Vec<(f64, Vec<f64>, f64)> = (buyers.chunk_by(|a, b| a.0 == b.0))
            .map(|same| {
                let spends: Vec<f64> = same.iter().map(|buyer| buyer.1 / unit).collect();
                let logarithms = spends.iter().map(|spend| spend.ln()).sum();
                (f64::from(same[0].0), spends, logarithms)
            })
            .collect();
        let likelihood = |[p, above_one, v]: [f64; 3]| {
            let (q, mut value, mut slope) = (1.0 + above_one, 0.0, [0.0; 3]);
            for (repeats, spends, own) in &groups {
                let (count, shape) = (spends.len() as f64, p * repeats);
                let (shifted, inverses) = spends.iter().fold((0.0, 0.0), |sums, spend| {
                    (sums.0 + (v + spend).ln(), sums.1 + (v + spend).recip())
                });
                value += count * (ln_gamma(shape + q) - ln_gamma(shape) - ln_gamma(q) + q * v.ln())
                    + shape * own
                    - (shape + q) * shifted;
                slope[0] +=
                    repeats * (count * (digamma(shape + q) - digamma(shape)) + own - shifted);
                slope[1] += count * (digamma(shape + q) - digamma(q) + v.ln()) - shifted;
                slope[2] += count * q / v - (shape + q) * inverses;
            }
            (value, slope)
        };
        let [p, above_one, v] = maximise([3.0, 3.0, 1.0], likelihood)?;
        // Below q = 2 the model's mean rests on a tail that nobody has seen.
        let usual = if above_one > 1.0 {
            p * v / above_one
        } else {
            1.0
        };
        Some(Self {
            p,
            q: 1.0 + above_one,
            v: v * unit,
            usual: usual * unit,
        })
    }

    /// The value to expect of a purchase by someone who has spent `spend` on `repeats` repeat
    /// purchases.
    pub fn expected_value(&self, repeats: u32, spend: f64) -> f64 {
        if repeats == 0 {
            self.usual
        } else {
            self.p * (self.v + spend) / (self.p * f64::from(repeats) + self.q - 1.0)
        }
    }

    /// The variance of that customer's mean value over its square, at most 1.
    pub(crate) fn relative_variance(&self, repeats: u32) -> f64 {
        (self.p * f64::from(repeats) + self.q - 2.0)
            .max(1.0)
            .recip()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_customers_own_spend_is_weighed_against_everyones() {
        // 6 × (15 + 100) / (6 × 2 + 4 − 1)
        assert_eq!(
            Spending {
                p: 6.0,
                q: 4.0,
                v: 15.0,
                usual: 30.0
            }
            .expected_value(2, 100.0),
            46.0
        );
    }
}
