//! Conversions by the set of channels that touched them, which is all that the data-driven models
//! see of each.

use std::collections::BTreeMap;

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;

use crate::Links;
use crate::credit::{self, Weigh};
use crate::links::distinct;

/// The sets of some links. Those of other links add to them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ChannelSets {
    /// In order.
    pub channels: Vec<String>,
    /// In an order that does not depend on that of the rows. The empty set is not among them.
    pub sets: Vec<ChannelSet>,
    pub untouched: Sums,
    pub links: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChannelSet {
    /// In order.
    pub channels: Vec<u32>,
    pub worth: Sums,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub conversions: Money,
    pub value: Money,
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.conversions += other.conversions;
        self.value += other.value;
    }
}

/// How each set's conversions, and if that differs their value, are shared among its channels.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sharing {
    pub sets: ChannelSets,
    pub of_conversions: Vec<Vec<f64>>,
    pub of_value: Option<Vec<Vec<f64>>>,
}

/// The table of [`ChannelSets::pass`].
pub(crate) const SETS: &str = "#sets";

impl ChannelSets {
    pub fn of(links: &Links) -> Self {
        let mut sums: PlHashMap<Vec<u32>, Sums> = PlHashMap::new();
        for (conversion, worth) in links.conversions.iter().enumerate() {
            let channels = distinct(if worth.has_touches {
                &links.channels.codes[links.rows_of(conversion)]
            } else {
                &[]
            });
            *sums.entry(channels).or_default() += Sums {
                conversions: Money(worth.count),
                value: Money(worth.value),
            };
        }
        Self::new(
            links.channels.names.clone(),
            sums.into_iter().collect(),
            links.table().height(),
        )
    }

    fn new(channels: Vec<String>, mut sums: BTreeMap<Vec<u32>, Sums>, links: usize) -> Self {
        let untouched = sums.remove(&Vec::new()).unwrap_or_default();
        let sets = sums
            .into_iter()
            .map(|(channels, worth)| ChannelSet { channels, worth })
            .collect();
        Self {
            channels,
            sets,
            untouched,
            links,
        }
    }

    /// Leaves the sets of the links in `input` for [`ChannelSets::gathered`].
    pub fn pass() -> Pass<'static> {
        credit::by_conversion(|links, _| Ok(Tables::of([(SETS, note(&Self::of(&links))?)])))
    }

    pub fn gathered(tables: &Tables<LazyFrame>) -> Result<Self> {
        let parts: Vec<Self> = tables.notes(SETS)?;
        let mut coder = Coder::default();
        let mut codes = |part: &Self| {
            part.channels
                .iter()
                .map(|name| coder.code(Some(name)))
                .collect()
        };
        let codes: Vec<Vec<u32>> = parts.iter().map(&mut codes).collect();
        let (channels, places) = coder.sorted();
        let mut sums = BTreeMap::<Vec<u32>, Sums>::new();
        for (part, codes) in parts.iter().zip(codes) {
            *sums.entry(Vec::new()).or_default() += part.untouched;
            for set in &part.sets {
                let channels = set
                    .channels
                    .iter()
                    .map(|&own| places[codes[own as usize] as usize])
                    .collect();
                *sums.entry(channels).or_default() += set.worth;
            }
        }
        Ok(Self::new(
            channels,
            sums,
            parts.iter().map(|part| part.links).sum(),
        ))
    }
}

impl Sharing {
    /// `links` are among those that the sets are of. A channel's share is split evenly among its
    /// touches.
    pub fn credit(self, model: &str, links: &Links) -> crate::Credit {
        let place = |name: &String| self.sets.channels.partition_point(|other| other < name) as u32;
        let places: Vec<u32> = links.channels.names.iter().map(place).collect();
        let numbers: PlHashMap<&[u32], usize> = self
            .sets
            .sets
            .iter()
            .map(|set| &set.channels[..])
            .zip(0..)
            .collect();
        let set_of = |conversion: usize| {
            let mut channels = distinct(&links.channels.codes[links.rows_of(conversion)]);
            channels
                .iter_mut()
                .for_each(|channel| *channel = places[*channel as usize]);
            numbers
                .get(&channels[..])
                .copied()
                .filter(|_| links.conversions[conversion].has_touches)
        };
        let of_conversion: Vec<Option<usize>> = (0..links.conversions.len()).map(set_of).collect();
        drop(numbers);
        let shared = Arc::new((self.sets.sets, places, of_conversion));
        let weigh = |shares: Vec<Vec<f64>>| -> Weigh {
            let shared = Arc::clone(&shared);
            Arc::new(move |links, conversion, weights| {
                let (sets, places, of_conversion) = &*shared;
                let Some(set) = of_conversion[conversion] else {
                    return;
                };
                let channels = &sets[set].channels;
                let codes = links.channels.codes[links.rows_of(conversion)].iter();
                let members = codes
                    .map(|&own| channels.partition_point(|&other| other < places[own as usize]));
                let mut touches = vec![0.0; channels.len()];
                members.clone().for_each(|member| touches[member] += 1.0);
                for (weight, member) in weights.iter_mut().zip(members) {
                    *weight = shares[set][member] / touches[member];
                }
            })
        };
        crate::Credit::new(
            model,
            links,
            weigh(self.of_conversions),
            self.of_value.map(weigh),
        )
    }

    /// Credits the links in `input` by the sharing that an earlier pass has noted as [`SHARING`].
    pub fn pass(model: &str) -> Pass<'_> {
        let work = move |links: Links, tables: &Tables<LazyFrame>| {
            credit::pass_tables(
                &[tables.note::<Self>(SHARING)?.credit(model, &links)],
                links.timezone,
            )
        };
        credit::by_conversion(work).with(SHARING, 0)
    }
}

pub(crate) const SHARING: &str = "#sharing";
