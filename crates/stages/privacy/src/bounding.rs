//! Each person's rows as one contribution to each of a few groups. What is kept of a person depends
//! on nobody else.

use marketkit_core::codes::Coder;
use marketkit_core::money::UNIT;
use marketkit_core::prelude::*;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Release;
use crate::noise::Noise;

/// Separates the values of a group's columns. It is taken out of the values themselves.
pub(crate) const SEPARATOR: char = '\u{1f}';
/// A row's value is held within this, so that no sum of rows can overflow.
const MAX_VALUE: i128 = 1_000_000_000_000_000 * UNIT;

/// One person in one group. Two people with one hash are bounded as one, which is only stricter.
#[derive(Clone, Copy)]
pub(crate) struct Contribution {
    person: u64,
    pub group: u32,
    pub rows: u32,
    pub sum: Option<i128>,
    pub is_yes: bool,
}

pub(crate) struct Bounded {
    /// Each group's name, in order.
    pub names: Vec<String>,
    /// In order of their groups. Sums are not yet held within their bounds.
    pub contributions: Vec<Contribution>,
}

fn listed(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Release {
    pub(crate) fn bound(&self, records: LazyFrame) -> Result<Bounded> {
        require_fields(&frame::schema_of(&records)?, &self.fields()?)?;
        let text = |name: &String| frame::named(name).cast(DataType::String);
        let group = match self.by.as_slice() {
            [] => lit(""),
            [only] => text(only),
            several => {
                let part = |name| {
                    text(name).fill_null(lit("")).str().replace_all(
                        lit(SEPARATOR.to_string()),
                        lit(" "),
                        true,
                    )
                };
                concat_str(
                    several.iter().map(part).collect::<Vec<_>>(),
                    &SEPARATOR.to_string(),
                    false,
                )
            }
        };
        let optional = |name: &Option<String>, dtype: DataType| {
            name.as_deref().map_or(lit(NULL), frame::named).cast(dtype)
        };
        // A number too large for a decimal must not fail the run, since a failure would show that
        // it is there.
        let columns = [
            text(&self.person).alias("0"),
            group.alias("1"),
            optional(&self.value, money::DATA_TYPE).alias("2"),
            optional(&self.rate, DataType::Boolean).alias("3"),
        ];
        let state = (Coder::default(), Vec::new());
        let (coder, mut all) = frame::fold_batches(
            records.select(columns),
            false,
            state,
            |(coder, all), batch| {
                let values = batch
                    .column("2")?
                    .decimal()?
                    .physical()
                    .iter()
                    .zip(batch.column("3")?.bool()?.iter());
                for ((person, group), (value, is_yes)) in batch
                    .column("0")?
                    .str()?
                    .iter()
                    .zip(batch.column("1")?.str()?.iter())
                    .zip(values)
                {
                    let Some(person) = person.map(|person| xxh3_64(person.as_bytes())) else {
                        continue;
                    };
                    let sum = value.map(|value| value.clamp(-MAX_VALUE, MAX_VALUE));
                    all.push(Contribution {
                        person,
                        group: coder.code(group),
                        rows: 1,
                        sum,
                        is_yes: is_yes == Some(true),
                    });
                }
                Ok(())
            },
        )?;
        let (names, places) = self.named(coder);
        all.retain_mut(|own| {
            places[own.group as usize]
                .map(|place| own.group = place)
                .is_some()
        });
        all.par_sort_unstable_by_key(|own| (own.person, own.group));
        all.dedup_by(|next, kept| {
            let is_same = (next.person, next.group) == (kept.person, kept.group);
            if is_same {
                kept.rows = kept.rows.saturating_add(1);
                kept.sum = kept.sum.into_iter().chain(next.sum).reduce(|a, b| a + b);
                kept.is_yes |= next.is_yes;
            }
            is_same
        });

        let mut contributions = Vec::new();
        for own in all.chunk_by_mut(|a, b| a.person == b.person) {
            // By a hash of the two names, so that no group is favoured.
            if own.len() > self.max_groups {
                own.sort_by_cached_key(|own| {
                    xxh3_64_with_seed(names[own.group as usize].as_bytes(), own.person)
                });
            }
            contributions.extend(own.iter().take(self.max_groups));
        }
        contributions.par_sort_unstable_by_key(|own: &Contribution| own.group);
        Ok(Bounded {
            names,
            contributions,
        })
    }

    /// The groups, and for each code its place among them. A public list matches in any letter
    /// case.
    fn named(&self, coder: Coder) -> (Vec<String>, Vec<Option<u32>>) {
        let (found, places) = coder.sorted();
        let Some(mut list) = self
            .groups
            .clone()
            .or_else(|| self.by.is_empty().then(|| vec![String::new()]))
        else {
            return (found, places.into_iter().map(Some).collect());
        };
        list.sort_by_cached_key(|name| (listed(name), name.clone()));
        list.dedup_by_key(|name| listed(name));
        let index: PlHashMap<String, u32> = list.iter().map(|name| listed(name)).zip(0..).collect();
        (
            list,
            places
                .into_iter()
                .map(|place| index.get(&listed(&found[place as usize])).copied())
                .collect(),
        )
    }
}

impl Bounded {
    pub fn of(&self, group: usize) -> &[Contribution] {
        let from = &self.contributions[self
            .contributions
            .partition_point(|own| (own.group as usize) < group)..];
        &from[..from.partition_point(|own| own.group as usize == group)]
    }

    /// The highest power of two that clearly many people's sums come up to, from noisy counts
    /// (Wilson and others 2020).
    pub fn estimate_bound(&self, noise: Noise) -> Result<Option<i128>> {
        let edges: Vec<i128> = (-6..=49)
            .map(|power: i32| {
                if power < 0 {
                    UNIT >> -power
                } else {
                    UNIT << power
                }
            })
            .collect();
        let mut counts = vec![0; edges.len()];
        for sum in self.contributions.iter().filter_map(|own| own.sum) {
            counts[edges
                .partition_point(|&edge| edge < sum.abs())
                .min(edges.len() - 1)] += 1;
        }
        // An empty range that passes by chance costs accuracy, not privacy.
        let threshold = noise.exceeded_with(1e-7 / edges.len() as f64)?;
        let noisy = counts
            .into_iter()
            .map(|count| noise.add(count))
            .collect::<Result<Vec<_>>>()?;
        Ok(noisy
            .iter()
            .rposition(|&count| count > threshold)
            .map(|place| edges[(place + 1).min(edges.len() - 1)]))
    }
}
