//! Numbers and names for clusters, carried over from the fit before.

use std::collections::BTreeMap;

use pathfinding::prelude::{Matrix, kuhn_munkres_min};

use crate::fit::squared_distance;
use crate::model::Cluster;

/// A centre this many standard deviations from the mean is called low or high.
const NOTABLE: f64 = 0.35;
/// A centre that moves further than this is another kind of customer, which its old name would
/// misdescribe.
const SAME_KIND: f64 = 0.75;
const MAX_WORDS: usize = 3;

/// The words for a low and a high value of each feature.
pub(crate) type Words = BTreeMap<String, [String; 2]>;

/// Numbers and names `centres`. Each takes the number of the `previous` cluster that it continues;
/// the others take the lowest free numbers, highest in the last feature first.
pub(crate) fn identify(
    mut centres: Vec<Vec<f64>>,
    previous: &[Cluster],
    features: &[String],
    words: &Words,
) -> Vec<Cluster> {
    centres.sort_by(|a, b| {
        b.iter()
            .rev()
            .partial_cmp(a.iter().rev())
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    let continued = pair_up(&centres, previous);
    let mut free_numbers = (1..).filter(|number| previous.iter().all(|old| old.number != *number));
    let kept_names: Vec<Option<&str>> = (centres.iter().zip(&continued))
        .map(|(centre, old)| {
            old.filter(|old| squared_distance(centre, &old.centre).sqrt() <= SAME_KIND)
        })
        .map(|old| old.map(|old| old.name.as_str()))
        .collect();
    let mut taken: Vec<String> = kept_names
        .iter()
        .flatten()
        .map(|name| name.to_string())
        .collect();
    let mut clusters = Vec::new();
    for ((centre, old), kept_name) in centres.into_iter().zip(continued).zip(kept_names) {
        let number = old
            .map(|old| old.number)
            .or_else(|| free_numbers.next())
            .unwrap_or_default();
        let name = kept_name.map_or_else(
            || new_name(&centre, number, features, words, &mut taken),
            str::to_owned,
        );
        clusters.push(Cluster {
            number,
            name,
            centre,
        });
    }
    clusters.sort_by_key(|cluster| cluster.number);
    clusters
}

/// The one-to-one pairing with the least squared distance in all.
fn pair_up<'a>(centres: &[Vec<f64>], previous: &'a [Cluster]) -> Vec<Option<&'a Cluster>> {
    let size = centres.len().max(previous.len());
    let costs = Matrix::from_fn(size, size, |(new, old)| {
        match (centres.get(new), previous.get(old)) {
            (Some(new), Some(old)) => (squared_distance(new, &old.centre).min(1e6) * 1e6) as i64,
            _ => 0,
        }
    });
    kuhn_munkres_min(&costs)
        .1
        .into_iter()
        .take(centres.len())
        .map(|old| previous.get(old))
        .collect()
}

/// A name from the centre's profile that is not among `taken`, which it joins.
pub(crate) fn new_name(
    centre: &[f64],
    number: i64,
    features: &[String],
    words: &Words,
    taken: &mut Vec<String>,
) -> String {
    let name = describe(centre, features, words);
    let name = if taken.contains(&name) {
        format!("{name} ({number})")
    } else {
        name
    };
    taken.push(name.clone());
    name
}

fn describe(centre: &[f64], features: &[String], words: &Words) -> String {
    let mut notable: Vec<usize> = (0..centre.len())
        .filter(|&index| centre[index].abs() >= NOTABLE)
        .collect();
    notable.sort_by(|&a, &b| centre[b].abs().total_cmp(&centre[a].abs()));
    notable.truncate(MAX_WORDS);
    notable.sort_unstable();
    let word = |index: usize| {
        let (feature, side) = (&features[index], usize::from(centre[index] > 0.0));
        let plain = || format!("{} {}", ["low", "high"][side], feature.replace('_', " "));
        let very = if centre[index].abs() >= 1.5 {
            "very "
        } else {
            ""
        };
        format!(
            "{very}{}",
            words
                .get(feature)
                .map_or_else(plain, |pair| pair[side].clone())
        )
    };
    let name = notable.into_iter().map(word).collect::<Vec<_>>().join(", ");
    let mut letters = name.chars();
    letters.next().map_or("Typical".into(), |first| {
        first.to_uppercase().chain(letters).collect()
    })
}
