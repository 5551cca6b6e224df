//! Applying boosted trees. Forust takes each row down each tree, where the processor guesses half the
//! turns wrong. Here many rows go down one level at a time, without a branch.

use forust_ml::GradientBooster;
use forust_ml::tree::Tree;

/// The rows whose values stay in the cache while every tree is applied.
const BLOCK: usize = 256;

#[derive(Clone, Copy)]
struct Node {
    feature: usize,
    split: f64,
    /// For a value below the split, any other, and a missing one. A leaf leads to itself.
    next: [u32; 3],
    /// A leaf's own, or the mean of the leaves below.
    weight: f64,
}

/// With its depth.
fn nodes_of(tree: &Tree) -> (Vec<Node>, usize) {
    let nodes = tree.nodes.iter().zip(tree.distribute_leaf_weights());
    let nodes = nodes.zip(0..).map(|((node, weight), own)| Node {
        feature: if node.is_leaf { 0 } else { node.split_feature },
        split: node.split_value,
        next: match node.is_leaf {
            true => [own; 3],
            false => [node.left_child, node.right_child, node.missing_node].map(|next| next as u32),
        },
        weight,
    });
    let depth = tree.nodes.iter().map(|node| node.depth).max();
    (nodes.collect(), depth.unwrap_or(0))
}

/// The prediction for each of `rows`, whose `values` are one feature after the other. `turn` is told
/// each row, feature and change of weight on the way.
#[inline]
fn walk(
    booster: &GradientBooster,
    values: &[f64],
    rows: usize,
    mut turn: impl FnMut(usize, usize, f64),
) -> Vec<f64> {
    let trees = Vec::from_iter(booster.trees.iter().map(nodes_of));
    let mut sums = vec![booster.base_score; rows];
    for (first, sums) in (0..).step_by(BLOCK).zip(sums.chunks_mut(BLOCK)) {
        for (nodes, depth) in &trees {
            let places = &mut [0; BLOCK][..sums.len()];
            for _ in 0..*depth {
                for (row, place) in (first..).zip(&mut *places) {
                    let node = &nodes[*place as usize];
                    let value = values[node.feature * rows + row];
                    let way = usize::from(value >= node.split) + 2 * usize::from(value.is_nan());
                    *place = node.next[way];
                    let change = nodes[*place as usize].weight - node.weight;
                    turn(row, node.feature, change);
                }
            }
            for (sum, place) in sums.iter_mut().zip(places) {
                *sum += nodes[*place as usize].weight;
            }
        }
    }
    sums
}

pub(crate) fn predictions(booster: &GradientBooster, values: &[f64], rows: usize) -> Vec<f64> {
    walk(booster, values, rows, |_, _, _| ())
}

/// For each row and feature, how far it moves the prediction from the usual (Saabas' method).
pub(crate) fn contributions(booster: &GradientBooster, values: &[f64], rows: usize) -> Vec<f64> {
    let (mut all, features) = (vec![0.0; values.len()], values.len() / rows.max(1));
    walk(booster, values, rows, |row, feature, change| {
        all[row * features + feature] += change;
    });
    all
}

#[cfg(test)]
mod tests {
    use forust_ml::Matrix;
    use forust_ml::gradientbooster::ContributionsMethod;

    use super::*;

    #[test]
    fn equal_forusts_own_to_the_last_bit() {
        let (rows, features) = (700, 3);
        let value = |cell: usize| match cell * cell % 23 {
            2 => f64::NAN,
            rest => (rest * (cell % 5)) as f64,
        };
        let values = Vec::from_iter((0..rows * features).map(value));
        let is_yes = |row| (values[row] > 20.0) != (values[rows + row] < 9.0) || row % 11 == 0;
        let targets = Vec::from_iter((0..rows).map(|row| f64::from(is_yes(row))));
        let matrix = Matrix::new(&values, rows, features);
        let mut booster = GradientBooster::default().set_iterations(20);
        booster.fit_unweighted(&matrix, &targets, None).unwrap();
        assert!(booster.trees[0].nodes.len() > 5);

        assert_eq!(
            predictions(&booster, &values, rows),
            booster.predict(&matrix, false)
        );
        let theirs = booster.predict_contributions(&matrix, ContributionsMethod::Average, false);
        let theirs = theirs.chunks(features + 1).flat_map(|row| &row[..features]);
        assert!(contributions(&booster, &values, rows).iter().eq(theirs));
    }
}
