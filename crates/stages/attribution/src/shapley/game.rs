//! The game: a set of channels is worth the conversion rate of the journeys that touched just
//! those.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use rand::Rng;

use crate::links::distinct;
use crate::paths::Outcomes;
use crate::{Paths, random};

/// A set's own rate and its channels' independent one weigh the same at as many journeys as usually
/// bring this many conversions.
const PRIOR_CONVERSIONS: f64 = 10.0;
const MAX_ROUNDS: usize = 1_000;
/// Rounds times the channels in all converting sets.
const MAX_WORK: usize = 200_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Game {
    /// For each channel, the set of it alone.
    pub players: Vec<Coalition>,
    /// The conversions and journeys of each set that was seen, by its key.
    seen: PlHashMap<u128, [f64; 2]>,
    prior_journeys: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Coalition {
    /// The exclusive or of a random number for each member.
    key: u128,
    /// The chance that no member converts, if each acts alone.
    failure: f64,
}

impl Coalition {
    pub const EMPTY: Self = Self {
        key: 0,
        failure: 1.0,
    };

    pub fn with(self, other: Self) -> Self {
        Self {
            key: self.key ^ other.key,
            failure: self.failure * other.failure,
        }
    }
}

impl Game {
    pub fn new(paths: &Paths) -> Self {
        let mut sets: BTreeMap<Vec<u32>, Outcomes> = BTreeMap::new();
        paths
            .taken()
            .for_each(|path| *sets.entry(distinct(&path.channels)).or_default() += path.all);
        let all = paths.outcomes();
        let rate = all.conversions.share_of(all.journeys()).unwrap_or(0.0);
        let mut random = random(0);
        let player = |chance: f64| Coalition {
            key: random.r#gen(),
            failure: 1.0 - chance,
        };
        let players = independent_chances(&sets, paths.channels.len(), rate)
            .into_iter()
            .map(player)
            .collect();
        let mut game = Self {
            players,
            seen: PlHashMap::default(),
            prior_journeys: PRIOR_CONVERSIONS / rate.max(1e-12),
        };
        for (set, own) in &sets {
            game.seen.insert(
                game.coalition(set).key,
                [own.conversions.to_f64(), own.journeys().to_f64()],
            );
        }
        game
    }

    pub fn coalition(&self, distinct_channels: &[u32]) -> Coalition {
        distinct_channels
            .iter()
            .fold(Coalition::EMPTY, |all, &channel| {
                all.with(self.players[channel as usize])
            })
    }

    pub fn worth(&self, coalition: Coalition) -> f64 {
        let [conversions, journeys] = self.seen.get(&coalition.key).copied().unwrap_or_default();
        (conversions + self.prior_journeys * (1.0 - coalition.failure))
            / (journeys + self.prior_journeys)
    }
}

/// The most likely chance that each channel converts a journey, if each acts alone. Found by
/// expectation-maximisation.
fn independent_chances(
    sets: &BTreeMap<Vec<u32>, Outcomes>,
    channels: usize,
    rate: f64,
) -> Vec<f64> {
    let mut journeys = vec![0.0; channels];
    sets.iter().for_each(|(set, own)| {
        set.iter()
            .for_each(|&channel| journeys[channel as usize] += own.journeys().to_f64())
    });
    let converting: Vec<(&Vec<u32>, f64)> = sets
        .iter()
        .map(|(set, own)| (set, own.conversions.to_f64()))
        .filter(|(_, conversions)| *conversions > 0.0)
        .collect();
    let size: usize = converting.iter().map(|(set, _)| set.len()).sum();
    let mut chances = vec![rate; channels];
    for _ in 0..(MAX_WORK / size.max(1)).clamp(50, MAX_ROUNDS) {
        let mut caused = vec![0.0; channels];
        for (set, conversions) in &converting {
            let chance = set.iter().fold(0.0, |chance, &channel| {
                chance + (1.0 - chance) * chances[channel as usize]
            });
            set.iter().for_each(|&channel| {
                caused[channel as usize] += conversions * chances[channel as usize] / chance
            });
        }
        let next: Vec<f64> = caused
            .iter()
            .zip(&journeys)
            .map(|(caused, &journeys)| {
                if journeys > 0.0 {
                    (caused / journeys).min(1.0)
                } else {
                    0.0
                }
            })
            .collect();
        let has_settled = next
            .iter()
            .zip(&chances)
            .all(|(next, chance)| (next - chance).abs() <= rate * 1e-10);
        chances = next;
        if has_settled {
            break;
        }
    }
    chances
}
