//! Shapley values of each conversion's channels.

mod game;
mod stage;

use marketkit_core::prelude::*;
use marketkit_numeric::statistics::Z_95;
use rand::seq::SliceRandom;
use rayon::prelude::*;

pub use stage::ShapleyValues;

use crate::credit::{SHARE_UNIT, Totals};
use crate::links::distinct;
use crate::sets::{ChannelSet, ChannelSets, Sharing};
use crate::{Credit, Links, Paths, UNATTRIBUTED, random};
use game::{Coalition, Game};

/// A conversion with more distinct channels than this is sampled.
const MAX_EXACT: usize = 12;
/// Each is an order of the channels and its reverse.
const SAMPLES: usize = 100;

/// Shares each conversion among its channels by what each adds to the conversion rate, averaged
/// over the orders in which they could join.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shapley {
    channels: Vec<String>,
    game: Game,
}

/// Credit by Shapley values, with what sampling may have cost.
#[derive(Clone, Debug)]
pub struct ShapleyCredit {
    /// By touch and by channel.
    pub credit: Credit,
    /// The conversions that had too many channels for exact values.
    pub sampled: f64,
    margins: Margins,
}

/// For each channel of the links, the 95% error of its conversions that comes from sampling.
type Margins = Vec<(String, f64)>;

/// The shares of one set's channels, and their variances where they are sampled.
struct Shares {
    shares: Vec<f64>,
    variances: Vec<f64>,
}

impl Shapley {
    /// Learns the conversion rate of each set of channels.
    pub fn fit(paths: &Paths) -> Self {
        Self {
            channels: paths.channels.clone(),
            game: Game::new(paths),
        }
    }

    /// What the game says that a set of channels is worth: its conversion rate. An unknown channel
    /// adds nothing.
    pub fn worth(&self, channels: &[&str]) -> f64 {
        let known: Vec<u32> = channels
            .iter()
            .filter_map(|name| self.index(name))
            .collect();
        self.predict(&known)
    }

    pub(crate) fn predict(&self, channels: &[u32]) -> f64 {
        self.game.worth(self.game.coalition(&distinct(channels)))
    }

    fn index(&self, channel: &str) -> Option<u32> {
        self.channels
            .binary_search_by(|name| name.as_str().cmp(channel))
            .ok()
            .map(|index| index as u32)
    }

    /// Shares each of the conversions among its own channels.
    pub fn credit(&self, links: &Links) -> ShapleyCredit {
        let sets = ChannelSets::of(links);
        let shares = self.shares(&sets).collect();
        let (sharing, sampled, margins) = sharing(sets, shares);
        ShapleyCredit {
            credit: sharing.credit("shapley", links),
            sampled,
            margins,
        }
    }

    /// The shares within each of `sets`, in their order.
    fn shares(&self, sets: &ChannelSets) -> impl ParallelIterator<Item = Shares> {
        let player = |name: &String| {
            self.index(name)
                .map_or(Coalition::EMPTY, |index| self.game.players[index as usize])
        };
        let players: Vec<Coalition> = sets.channels.iter().map(player).collect();
        let share = move |(number, set): (usize, &ChannelSet)| {
            let players: Vec<Coalition> = set
                .channels
                .iter()
                .map(|&channel| players[channel as usize])
                .collect();
            let Shares { shares, variances } = if players.len() <= MAX_EXACT {
                self.exact(&players)
            } else {
                self.sampled(&players, number as u64)
            };
            // A channel that lowers the rate gets nothing, and the others share the conversion.
            let all = shares
                .iter()
                .map(|share| share.max(0.0))
                .sum::<f64>()
                .max(1e-100);
            Shares {
                shares: shares.iter().map(|share| share.max(0.0) / all).collect(),
                variances: variances
                    .iter()
                    .map(|variance| (variance / (all * all)).min(0.25))
                    .collect(),
            }
        };
        sets.sets.par_iter().enumerate().map(share)
    }

    fn exact(&self, players: &[Coalition]) -> Shares {
        let mut subsets = vec![Coalition::EMPTY];
        for &player in players {
            (0..subsets.len()).for_each(|subset| subsets.push(subsets[subset].with(player)));
        }
        let worths: Vec<f64> = subsets
            .into_iter()
            .map(|subset| self.game.worth(subset))
            .collect();
        // The share of orders in which a player joins one given subset of each size.
        let mut chances = vec![1.0 / players.len() as f64];
        (1..players.len()).for_each(|size| {
            chances.push(chances[size - 1] * size as f64 / (players.len() - size) as f64)
        });
        let value = |player: usize| {
            let without = (0..worths.len()).filter(|subset| subset >> player & 1 == 0);
            without
                .map(|subset| {
                    chances[subset.count_ones() as usize]
                        * (worths[subset | 1 << player] - worths[subset])
                })
                .sum()
        };
        Shares {
            shares: (0..players.len()).map(value).collect(),
            variances: Vec::new(),
        }
    }

    fn sampled(&self, players: &[Coalition], seed: u64) -> Shares {
        let mut order: Vec<usize> = (0..players.len()).collect();
        let mut random = random(seed);
        let (mut sums, mut squares) = (vec![0.0; players.len()], vec![0.0; players.len()]);
        for _ in 0..SAMPLES {
            order.shuffle(&mut random);
            let mut added = vec![0.0; players.len()];
            for _ in 0..2 {
                let (mut joined, mut worth) = (Coalition::EMPTY, 0.0);
                for &player in &order {
                    joined = joined.with(players[player]);
                    let before = std::mem::replace(&mut worth, self.game.worth(joined));
                    added[player] += (worth - before) / 2.0;
                }
                order.reverse();
            }
            for (player, added) in added.into_iter().enumerate() {
                sums[player] += added;
                squares[player] += added * added;
            }
        }
        let samples = SAMPLES as f64;
        let variance = |(sum, squares): (&f64, &f64)| {
            ((squares - sum * sum / samples) / (samples - 1.0) / samples).max(0.0)
        };
        Shares {
            variances: sums.iter().zip(&squares).map(variance).collect(),
            shares: sums.iter().map(|sum| sum / samples).collect(),
        }
    }
}

impl ShapleyCredit {
    /// `channel`, `conversions`, and the `sampling_margin` of those at 95%, which is 0 where
    /// nothing was sampled.
    pub fn values(&self) -> Result<DataFrame> {
        values(&self.margins, &self.credit.totals)
    }
}

/// Also the conversions that are sampled, and the margins.
fn sharing(sets: ChannelSets, shares: Vec<Shares>) -> (Sharing, f64, Margins) {
    let mut variances = vec![0.0; sets.channels.len()];
    let mut sampled = 0.0;
    for (set, own) in sets
        .sets
        .iter()
        .zip(&shares)
        .filter(|(_, own)| !own.variances.is_empty())
    {
        let conversions = set.worth.conversions.to_f64();
        sampled += conversions;
        for (&channel, variance) in set.channels.iter().zip(&own.variances) {
            variances[channel as usize] += conversions.powi(2) * variance;
        }
    }
    let margins = sets
        .channels
        .iter()
        .cloned()
        .zip(variances.iter().map(|variance| Z_95 * variance.sqrt()))
        .collect();
    let of_conversions = shares.into_iter().map(|own| own.shares).collect();
    (
        Sharing {
            sets,
            of_conversions,
            of_value: None,
        },
        sampled,
        margins,
    )
}

fn values(margins: &Margins, totals: &Totals) -> Result<DataFrame> {
    let channels = margins.iter().filter(|(name, _)| *name != UNATTRIBUTED);
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("channel", channels.clone().map(|(name, _)| name)),
        frame::float_column(
            "conversions",
            channels
                .clone()
                .map(|(name, _)| totals[name].conversions as f64 / SHARE_UNIT as f64),
        ),
        frame::float_column("sampling_margin", channels.map(|&(_, margin)| margin)),
    ])?)
}
