//! How well scores, or one feature alone, tell the outcomes apart.

use marketkit_numeric::statistics;

use crate::encoding::Feature;
use crate::examples::{Example, folds, rows_of};

/// The chance that a yes has a higher score than a no, with ties as halves. `None` without both.
pub fn auc(scored: impl IntoIterator<Item = (f64, bool)>) -> Option<f64> {
    let mut scored: Vec<(f64, bool)> = scored.into_iter().collect();
    scored.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut wins, mut yes, mut no) = (0.0, 0.0, 0.0);
    for tied in scored.chunk_by(|a, b| a.0 == b.0) {
        let own_yes = tied.iter().filter(|own| own.1).count() as f64;
        let own_no = tied.len() as f64 - own_yes;
        wins += own_yes * (no + own_no / 2.0);
        (yes, no) = (yes + own_yes, no + own_no);
    }
    (yes * no > 0.0).then(|| wins / (yes * no))
}

/// Its standard error (Hanley and McNeil 1982).
pub(crate) fn auc_error(auc: f64, yes: f64, no: f64) -> f64 {
    let (two_yes, two_no) = (
        auc / (2.0 - auc) - auc * auc,
        2.0 * auc * auc / (1.0 + auc) - auc * auc,
    );
    ((auc * (1.0 - auc) + (yes - 1.0) * two_yes + (no - 1.0) * two_no) / (yes * no))
        .max(0.0)
        .sqrt()
}

/// For each group, its share of yes, drawn towards the share of all by `prior` rows.
pub(crate) fn shares(
    outcomes: impl Iterator<Item = (usize, bool)>,
    groups: usize,
    prior: f64,
) -> Vec<f64> {
    let counts = counts(outcomes, groups);
    let (yes, all) = counts
        .iter()
        .fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    counts
        .iter()
        .map(|own| (own.0 + prior * yes / f64::max(all, 1.0)) / (own.1 + prior))
        .collect()
}

fn counts(outcomes: impl Iterator<Item = (usize, bool)>, groups: usize) -> Vec<(f64, f64)> {
    let mut counts = vec![(0.0, 0.0); groups];
    for (group, is_yes) in outcomes {
        counts[group] = (counts[group].0 + f64::from(is_yes), counts[group].1 + 1.0);
    }
    counts
}

pub(crate) struct Alone {
    /// Of the groups' shares of yes, cross-validated. So a category counts, and so does being
    /// missing.
    pub auc: f64,
    /// Some values all but guarantee the rarer outcome, and account for a fifth of it.
    pub gives_away: bool,
}

pub(crate) fn alone(feature: &Feature, examples: &[Example]) -> Alone {
    let groups = feature.groups(&rows_of(examples));
    let count = groups.iter().max().map_or(0, |last| last + 1);
    let mut placed = examples.to_vec();
    placed
        .iter_mut()
        .zip(groups)
        .for_each(|(example, group)| example.row = group);
    let pairs = |examples: &[Example]| {
        examples
            .iter()
            .map(|own| (own.row, own.is_yes))
            .collect::<Vec<_>>()
            .into_iter()
    };
    let aucs = folds(&placed, 3).into_iter().filter_map(|(train, test)| {
        let shares = shares(pairs(&train), count, 5.0);
        auc(test.iter().map(|own| (shares[own.row], own.is_yes)))
    });
    let is_yes_rare = 2 * examples.iter().filter(|own| own.is_yes).count() < examples.len();
    let rare = counts(
        pairs(&placed).map(|(group, is_yes)| (group, is_yes == is_yes_rare)),
        count,
    );
    let certain: f64 = rare
        .iter()
        .filter(|own| own.0 >= 0.98 * own.1 && own.1 >= 10.0)
        .map(|own| own.0)
        .sum();
    Alone {
        auc: statistics::mean(aucs).max(0.5),
        gives_away: certain >= f64::max(20.0, 0.2 * rare.iter().map(|own| own.0).sum::<f64>()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auc_counts_ties_as_halves() {
        // Of four pairs, three are won and one is tied.
        assert_eq!(
            auc([(0.1, false), (0.4, false), (0.4, true), (0.8, true)]),
            Some(0.875)
        );
        assert_eq!(auc([(0.1, true)]), None);
    }
}
