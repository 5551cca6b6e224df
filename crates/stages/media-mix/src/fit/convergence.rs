//! Rank-normalised R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and
//! Bürkner 2021).

use marketkit_numeric::statistics::{dot, quantile_of_sorted};
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

/// How well chains of draws have mixed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mixing {
    /// Near 1 where the chains agree.
    pub rhat: f64,
    /// How many independent draws they are worth for the centre of the distribution.
    pub ess_bulk: f64,
    /// The same for its tails.
    pub ess_tail: f64,
}

impl Mixing {
    /// Of one quantity. `None` unless there are chains of one length, at least 8, with finite
    /// draws.
    pub fn of(chains: &[Vec<f64>]) -> Option<Self> {
        let draws = chains.first()?.len();
        let is_usable = draws >= 8
            && chains
                .iter()
                .all(|chain| chain.len() == draws && chain.iter().all(|draw| draw.is_finite()));
        is_usable.then(|| Self::with_scores(chains, &scores(draws / 2 * 2 * chains.len())))
    }

    /// The worst over all parameters of chains of positions.
    pub(crate) fn worst(chains: &[Vec<Box<[f64]>>]) -> Self {
        let scores = scores(chains[0].len() / 2 * 2 * chains.len());
        let of = |at: usize| {
            Self::with_scores(
                &chains
                    .iter()
                    .map(|chain| chain.iter().map(|position| position[at]).collect())
                    .collect::<Vec<_>>(),
                &scores,
            )
        };
        let best = || Self {
            rhat: 0.0,
            ess_bulk: f64::INFINITY,
            ess_tail: f64::INFINITY,
        };
        let worse = |a: Self, b: Self| Self {
            rhat: a.rhat.max(b.rhat),
            ess_bulk: a.ess_bulk.min(b.ess_bulk),
            ess_tail: a.ess_tail.min(b.ess_tail),
        };
        (0..chains[0][0].len())
            .into_par_iter()
            .map(of)
            .reduce(best, worse)
    }

    fn with_scores(chains: &[Vec<f64>], scores: &[f64]) -> Self {
        let half = chains[0].len() / 2;
        let split: Vec<f64> = chains
            .iter()
            .flat_map(|chain| chain[..half].iter().chain(&chain[chain.len() - half..]))
            .copied()
            .collect();
        let mut sorted = chains.concat();
        sorted.sort_unstable_by(f64::total_cmp);
        let (bulk, median) = (normalised(&split, scores), quantile_of_sorted(&sorted, 0.5));
        let folded = normalised(
            &split
                .iter()
                .map(|draw| (draw - median).abs())
                .collect::<Vec<_>>(),
            scores,
        );
        let tail = |share: f64| {
            let limit = quantile_of_sorted(&sorted, share);
            effective_size(
                &split
                    .iter()
                    .map(|&draw| f64::from(draw <= limit))
                    .collect::<Vec<_>>(),
                half,
            )
        };
        Self {
            rhat: rhat(&bulk, half).max(rhat(&folded, half)),
            ess_bulk: effective_size(&bulk, half),
            ess_tail: tail(0.05).min(tail(0.95)),
        }
    }
}

/// The normal score of each rank among `count`, in half steps for ties.
fn scores(count: usize) -> Vec<f64> {
    (0..2 * count - 1)
        .map(|step| {
            Normal::standard().inverse_cdf((step as f64 / 2.0 + 0.625) / (count as f64 + 0.25))
        })
        .collect()
}

fn normalised(draws: &[f64], scores: &[f64]) -> Vec<f64> {
    let mut order: Vec<(f64, usize)> = draws.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut normalised, mut rank) = (vec![0.0; draws.len()], 0);
    for tied in order.chunk_by(|a, b| a.0 == b.0) {
        tied.iter()
            .for_each(|&(_, at)| normalised[at] = scores[2 * rank + tied.len() - 1]);
        rank += tied.len();
    }
    normalised
}

/// The draws less their chain's mean, the mean variance within chains, and the estimate of the
/// whole variance.
fn variances(draws: &[f64], length: usize) -> (Vec<f64>, f64, f64) {
    let means: Vec<f64> = draws
        .chunks(length)
        .map(|chain| chain.iter().sum::<f64>() / length as f64)
        .collect();
    let centred: Vec<f64> = draws
        .iter()
        .enumerate()
        .map(|(at, draw)| draw - means[at / length])
        .collect();
    let (chains, length) = (means.len() as f64, length as f64);
    let within = dot(&centred, &centred) / chains / (length - 1.0);
    let mean = means.iter().sum::<f64>() / chains;
    let between = means.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / (chains - 1.0);
    (centred, within, within * (length - 1.0) / length + between)
}

/// Chains that never move have not mixed.
fn rhat(draws: &[f64], length: usize) -> f64 {
    let (_, within, whole) = variances(draws, length);
    if within > 0.0 {
        (whole / within).sqrt()
    } else {
        f64::MAX
    }
}

/// With Geyer's initial monotone sequence of pairs of autocorrelations.
fn effective_size(draws: &[f64], length: usize) -> f64 {
    let (centred, within, whole) = variances(draws, length);
    let count = draws.len() as f64;
    if whole == 0.0 {
        return count;
    }
    let correlation = |lag: usize| {
        let products: f64 = centred
            .chunks(length)
            .map(|chain| dot(chain, &chain[lag..]))
            .sum();
        if lag == 0 {
            1.0
        } else {
            1.0 - (within - products / count) / whole
        }
    };
    let (mut time, mut min_pair, mut lag) = (-1.0, f64::INFINITY, 0);
    let last = loop {
        let (even, odd) = (correlation(lag), correlation(lag + 1));
        if even + odd <= 0.0 || lag + 4 >= length {
            break if even + odd >= 0.0 {
                even
            } else {
                even.max(0.0)
            };
        }
        min_pair = min_pair.min(even + odd);
        (time, lag) = (time + 2.0 * min_pair, lag + 2);
    };
    count / (time + last).max(1.0 / count.log10())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are from ArviZ 1.3's `rhat` and `ess` on the same draws.
    #[test]
    fn r_hat_and_ess_match_arviz() {
        for (memory, shift, power, draws, expected) in [
            (
                0.0,
                0.0,
                1,
                500,
                [0.999_201_150_8, 2_096.250_048, 1_979.275_094],
            ),
            (
                0.9,
                0.0,
                1,
                501,
                [1.030_434_427_8, 116.506_894, 232.399_044],
            ),
            (0.5, 0.2, 3, 300, [1.213_974_214_6, 14.162_729, 174.882_893]),
            (
                -0.6,
                0.0,
                1,
                200,
                [1.003_664_463_2, 2_322.471_990, 759.622_495],
            ),
        ] {
            let mut state = 1_u64;
            let mut chain = |chain: i32| {
                let mut value = 0.0;
                let draw = |_| {
                    state = state * 48_271 % 2_147_483_647;
                    value = memory * value + state as f64 / 2_147_483_647.0 - 0.5;
                    f64::powi(value + shift * f64::from(chain), power)
                };
                (0..draws).map(draw).collect::<Vec<f64>>()
            };
            let Mixing {
                rhat,
                ess_bulk,
                ess_tail,
            } = Mixing::of(&[0, 1, 2, 3].map(&mut chain)).unwrap();
            for (found, expected) in [rhat, ess_bulk, ess_tail].into_iter().zip(expected) {
                assert!(
                    (found / expected - 1.0).abs() < 1e-6,
                    "{found} and {expected}"
                );
            }
        }
    }
}
