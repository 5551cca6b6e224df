//! A channel's size: its prior, what lift tests say of it, and how much of it the channel causes.
//!
//! The sampler finds the share of the KPI that moves with a channel. That is of one of three kinds:
//! ordinary, close to nothing, or inflated by demand that drives both the spend and the KPI. The
//! history cannot tell the last from a real effect, but a share far above the other channels', for
//! its spend, makes it likelier, and a lift test settles it. The kind and the causal part are
//! integrated out here, and drawn after sampling.

use rand::Rng;
use rand_distr::StudentT;

use crate::{Random, gaussian};

/// The normal priors on what paid channels share: the logarithm of their whole share of the KPI,
/// the power by which a channel's share follows its spend (at 1 all expect the same ROAS), and the
/// logarithm of their spread around that.
pub(super) const POOL: [(f64, f64); 3] = [(-1.25, 0.8), (0.8, 0.3), (-0.4, 0.3)];
/// The chance that a channel brings close to nothing, and the mean and the variance that this adds
/// to the logarithm of its share.
const SLIGHT: (f64, f64, f64) = (0.05, -2.5, 1.2);
/// The same two for a share that demand inflates.
const INFLATED: (f64, f64) = (1.5, 0.3);
/// The normal prior on what such a channel causes, as a multiple of an ordinary share. Below 0 it
/// causes nothing.
const WITHOUT_DEMAND: (f64, f64) = (0.9, 0.7);
/// The normal prior on a test's effect over the model's, since a test measures only some weeks and
/// places.
const LOCAL: (f64, f64) = (1.0, 0.15);
/// The degrees of freedom of the half-Student prior on an organic channel's share, and its 90th
/// percentile.
const TAIL: (f64, f64) = (3.0, 2.353);

/// On a channel's share of the whole KPI.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SharePrior {
    /// Around what the pool expects of one of `channels` with this share of the spend.
    Pooled {
        channels: f64,
        spend: f64,
        chance_of_demand: f64,
    },
    HalfStudent {
        scale: f64,
    },
    LogNormal {
        mean: f64,
        deviation: f64,
    },
}

/// Over a channel's lift tests, in standard errors: the sums of modelled², modelled × measured and
/// measured².
#[derive(Clone, Copy, Default)]
pub(super) struct Lifts(pub [f64; 3]);

/// One kind of size.
#[derive(Clone, Copy, Default)]
pub(super) struct Kind {
    pub chance: f64,
    /// The mean and the variance of the part that the channel causes.
    causal: (f64, f64),
    by_ln_share: f64,
    by_ln_spread: f64,
}

/// A share under its prior and its tests.
pub(super) struct Weighed {
    pub density: f64,
    pub by_ln_share: f64,
    pub by_pool: [f64; 3],
    /// Ordinary, close to nothing, and inflated.
    pub kinds: [Kind; 3],
}

impl Lifts {
    /// With a normal `prior` on the causal part: the tests' log likelihood, and that part's mean
    /// and variance after them.
    fn explain(self, prior: (f64, f64)) -> (f64, (f64, f64)) {
        let ([modelled, both, measured], (mean, variance)) = (self.0, (prior.0, prior.1 * prior.1));
        if modelled == 0.0 {
            return (
                -0.5 * measured,
                (
                    mean,
                    if measured == 0.0 && mean == 1.0 {
                        0.0
                    } else {
                        variance
                    },
                ),
            );
        }
        let gain = 1.0 + variance * modelled;
        let after = (mean + variance * both) / gain;
        let misfit = measured - 2.0 * both * after
            + modelled * after * after
            + (after - mean).powi(2) / variance;
        (-0.5 * (gain.ln() + misfit), (after, variance / gain))
    }
}

impl SharePrior {
    /// The logarithm of the share that the pool expects.
    pub(super) fn centre(self, pool: &[f64]) -> Option<f64> {
        let Self::Pooled {
            channels, spend, ..
        } = self
        else {
            return None;
        };
        Some(pool[0] - channels.ln() + pool[1] * (channels * spend).ln())
    }

    /// The sampler's scale is logarithmic below this share and linear above, where channels trade
    /// off along straight lines.
    pub fn knee(self) -> f64 {
        match self {
            Self::Pooled {
                channels, spend, ..
            } => 0.175 * (spend / channels).sqrt(),
            Self::HalfStudent { scale } => scale / 2.0,
            Self::LogNormal { mean, .. } => mean.exp(),
        }
    }

    /// Of its 90% interval, given the pool.
    pub(super) fn width(self, pool: &[f64]) -> f64 {
        let around = |centre: f64, deviation: f64| 2.0 * centre.exp() * (1.645 * deviation).sinh();
        match self {
            Self::Pooled { .. } => around(self.centre(pool).unwrap_or_default(), pool[2].exp()),
            Self::HalfStudent { scale } => scale * TAIL.1,
            Self::LogNormal { mean, deviation } => around(mean, deviation),
        }
    }

    /// For each kind: its chance, and the mean and the variance that it adds to the logarithm of
    /// the share.
    fn kinds(chance_of_demand: f64) -> [(f64, f64, f64); 3] {
        [
            (1.0 - SLIGHT.0 - chance_of_demand, 0.0, 0.0),
            SLIGHT,
            (chance_of_demand, INFLATED.0, INFLATED.1),
        ]
    }

    #[inline(always)]
    pub(super) fn weigh(self, share: f64, pool: &[f64], lifts: Lifts) -> Weighed {
        let (of_tests, causal) = lifts.explain(LOCAL);
        let only = |density: f64, by_ln_share: f64| Weighed {
            density: density + of_tests,
            by_ln_share,
            by_pool: [0.0; 3],
            kinds: [
                Kind {
                    chance: 1.0,
                    causal,
                    ..Kind::default()
                },
                Kind::default(),
                Kind::default(),
            ],
        };
        let (channels, spend, chance_of_demand) = match self {
            Self::Pooled {
                channels,
                spend,
                chance_of_demand,
            } => (channels, spend, chance_of_demand),
            Self::HalfStudent { scale } => {
                let (freedom, ratio) = (TAIL.0, (share / scale).powi(2));
                let density = -0.5 * (freedom + 1.0) * (ratio / freedom).ln_1p();
                return only(density, -(freedom + 1.0) * ratio / (freedom + ratio));
            }
            Self::LogNormal { mean, deviation } => {
                let score = (share.ln() - mean) / deviation;
                return only(-0.5 * score * score - share.ln(), -score / deviation - 1.0);
            }
        };
        let (above, spread) = (
            share.ln() - self.centre(pool).unwrap_or_default(),
            (2.0 * pool[2]).exp(),
        );
        // Without the demand, an inflated channel is like the others, however much it seems to
        // bring.
        let ordinary = 1.0 / (1.0 + above.exp());
        let inflated = lifts.explain((WITHOUT_DEMAND.0 * ordinary, WITHOUT_DEMAND.1 * ordinary));
        let (mut kinds, mut logs) = ([Kind::default(); 3], [0.0; 3]);
        for (index, (chance, shift, more)) in Self::kinds(chance_of_demand).into_iter().enumerate()
        {
            let (variance, (of_tests, causal)) = (
                spread + more,
                if index == 2 {
                    inflated
                } else {
                    (of_tests, causal)
                },
            );
            let (gap, [modelled, both, _]) = (above - shift, lifts.0);
            let by_ordinary = both * causal.0 - modelled * (causal.0 * causal.0 + causal.1);
            logs[index] = chance.ln() - 0.5 * (variance.ln() + gap * gap / variance) + of_tests;
            kinds[index] = Kind {
                chance,
                causal,
                by_ln_share: -gap / variance
                    - if index == 2 {
                        (1.0 - ordinary) * by_ordinary
                    } else {
                        0.0
                    },
                by_ln_spread: (gap * gap / variance - 1.0) * spread / variance,
            };
        }
        let highest = logs.into_iter().fold(f64::MIN, f64::max);
        let weights = logs.map(|log| (log - highest).exp());
        let all: f64 = weights.iter().sum();
        kinds
            .iter_mut()
            .zip(weights)
            .for_each(|(kind, weight)| kind.chance = weight / all);
        let expected = |value: fn(&Kind) -> f64| {
            kinds
                .iter()
                .map(|kind| kind.chance * value(kind))
                .sum::<f64>()
        };
        let by_above = expected(|kind| kind.by_ln_share);
        Weighed {
            density: highest + all.ln() - share.ln(),
            by_ln_share: by_above - 1.0,
            by_pool: [
                -by_above,
                -by_above * (channels * spend).ln(),
                expected(|kind| kind.by_ln_spread),
            ],
            kinds,
        }
    }

    pub(super) fn draw(self, pool: &[f64], random: &mut Random) -> f64 {
        match self {
            Self::Pooled {
                chance_of_demand, ..
            } => {
                let kinds = Self::kinds(chance_of_demand);
                let (_, shift, more) = kinds[pick(kinds.map(|kind| kind.0), random)];
                let deviation = ((2.0 * pool[2]).exp() + more).sqrt();
                (self.centre(pool).unwrap_or_default() + shift + deviation * gaussian(random)).exp()
            }
            Self::HalfStudent { scale } => {
                scale
                    * StudentT::new(TAIL.0)
                        .map_or(1.0, |student| random.sample::<f64, _>(student).abs())
            }
            Self::LogNormal { mean, deviation } => (mean + deviation * gaussian(random)).exp(),
        }
    }
}

fn pick(chances: [f64; 3], random: &mut Random) -> usize {
    let place: f64 = random.r#gen();
    if place < chances[2] {
        2
    } else {
        usize::from(place < chances[2] + chances[1])
    }
}

impl Weighed {
    /// The expected causal part, and its expected square.
    pub fn causal_moments(&self) -> (f64, f64) {
        let add = |(first, second): (f64, f64), kind: &Kind| {
            let (mean, variance) = kind.causal;
            (
                first + kind.chance * mean,
                second + kind.chance * (mean * mean + variance),
            )
        };
        self.kinds.iter().fold((0.0, 0.0), add)
    }

    /// Whether the share is inflated, and the part of it that the channel causes.
    pub fn draw(&self, random: &mut Random) -> (bool, f64) {
        let kind = pick(self.kinds.map(|kind| kind.chance), random);
        let (mean, variance) = self.kinds[kind].causal;
        let part = (mean + variance.sqrt() * gaussian(random)).max(0.0);
        (kind == 2, if kind == 2 { part.min(1.0) } else { part })
    }
}
