//! k-means on planted clusters.

use std::collections::{BTreeMap, BTreeSet};

use marketkit::kmeans::{KMeans, KMeansModel};
use marketkit::polars::prelude::*;
use rand::Rng;

use crate::support::{assert_has, lines, random};

/// `size` points within a fifth of each centre, with the centre's index as `planted`.
fn blobs(seed: u64, centres: &[(f64, f64)], size: usize) -> DataFrame {
    let mut random = random(seed);
    let planted: Vec<u32> = (0..centres.len() * size)
        .map(|row| (row % centres.len()) as u32)
        .collect();
    let mut near = |pick: fn(&(f64, f64)) -> f64| {
        planted
            .iter()
            .map(|&blob| pick(&centres[blob as usize]) * random.gen_range(0.8..1.2))
            .collect::<Vec<f64>>()
    };
    df!("visits" => near(|centre| centre.0), "spend" => near(|centre| centre.1), "planted" => planted).unwrap()
}

/// For each planted blob, the one cluster that its rows are in.
fn identities(model: &KMeansModel, rows: &DataFrame) -> BTreeMap<String, String> {
    let pairs: BTreeSet<String> = lines(
        &model
            .assign(rows)
            .unwrap()
            .select(["planted", "cluster", "cluster_name"])
            .unwrap(),
    )
    .into_iter()
    .collect();
    let found: BTreeMap<String, String> = pairs
        .iter()
        .map(|pair| (pair[..1].into(), pair[2..].into()))
        .collect();
    assert_eq!(found.len(), pairs.len(), "a blob is split: {pairs:?}");
    found
}

const CENTRES: [(f64, f64); 5] = [
    (2.0, 10.0),
    (40.0, 10.0),
    (2.0, 90_000.0),
    (40.0, 100_000.0),
    (9.0, 1_000.0),
];

#[test]
fn auto_finds_the_planted_number_whatever_the_scales() {
    for k in 3..=5 {
        let rows = blobs(k as u64, &CENTRES[..k], 60);
        let model = KMeans::new(["visits", "spend"]).fit(&rows).unwrap();
        assert_eq!(model.clusters().len(), k);
        assert_eq!(
            identities(&model, &rows)
                .into_values()
                .collect::<BTreeSet<_>>()
                .len(),
            k
        );
    }
}

#[test]
fn clusters_keep_their_numbers_and_names_when_their_order_changes() {
    let kmeans = KMeans::new(["visits", "spend"])
        .k(4)
        .words("visits", "rare", "frequent");
    let rows = blobs(1, &CENTRES[..4], 50);
    let first = kmeans.fit(&rows).unwrap();
    assert_eq!(identities(&first, &rows)["3"], "1,Frequent, high spend");

    let later = blobs(
        2,
        &[(2.0, 12.0), (40.0, 8.0), (2.0, 130_000.0), (40.0, 80_000.0)],
        70,
    );
    assert_ne!(
        identities(&kmeans.fit(&later).unwrap(), &later),
        identities(&first, &rows)
    );
    assert_eq!(
        identities(&kmeans.refit(&later, &first).unwrap(), &later),
        identities(&first, &rows)
    );

    let grown = blobs(3, &CENTRES, 50);
    let mut found = identities(&kmeans.k(5).refit(&grown, &first).unwrap(), &grown);
    assert_eq!(found.remove("4").unwrap(), "5,Typical");
    assert_eq!(found, identities(&first, &rows));
}

#[test]
fn too_many_clusters_are_refused_with_the_most_that_can_be_made() {
    let rows = df!("x" => [Some(1), Some(1), Some(2), None]).unwrap();
    assert_has(
        &KMeans::new(["x"]).k(4).fit(&rows).unwrap_err().to_string(),
        &["only 3 customers", "at most 2"],
    );
    assert_has(
        &KMeans::new(["x"]).k(3).fit(&rows).unwrap_err().to_string(),
        &["2 different profiles"],
    );
    let assigned = KMeans::new(["x"])
        .k(2)
        .fit(&rows)
        .unwrap()
        .assign(&rows)
        .unwrap();
    assert_eq!(
        lines(&assigned.select(["cluster"]).unwrap()),
        ["2", "2", "1", ""]
    );
}
