//! Private totals as a library call. The noise cannot be seeded, so each test fails by chance less
//! than once in ten million runs.

use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::privacy::{Mechanism, Noise, Release};

use crate::support::lines;

/// From each row's person, segment and value.
fn records(rows: impl IntoIterator<Item = (u32, u32, f64)>) -> DataFrame {
    let rows = Vec::from_iter(rows);
    df!(
        "person_id" => Vec::from_iter(rows.iter().map(|row| row.0)),
        "segment" => Vec::from_iter(rows.iter().map(|row| row.1)),
        "value" => Vec::from_iter(rows.iter().map(|row| row.2)),
        "is_large" => Vec::from_iter(rows.iter().map(|row| row.2 > 75.0)),
    )
    .unwrap()
}

fn column(table: &DataFrame, name: &str) -> Vec<f64> {
    frame::floats(table, name)
        .unwrap()
        .into_iter()
        .map(Option::unwrap)
        .collect()
}

fn share(values: impl ExactSizeIterator<Item = bool>) -> f64 {
    let all = values.len() as f64;
    values.filter(|&value| value).count() as f64 / all
}

fn listed(release: Release, count: u32) -> Release {
    release.by(["segment"]).groups(
        Vec::from_iter((0..count).map(|group| group.to_string()))
            .iter()
            .map(String::as_str),
    )
}

/// Over 20,000 groups, a variance has a standard error of 1.6% and a coverage one of 0.15 points.
/// The limits are six of those or more.
#[test]
fn noise_has_the_variance_of_theory_and_margins_cover() {
    const GROUPS: u32 = 20_000;
    let rows = || records((0..GROUPS).map(|group| (group, group, 4.0)));
    // A discrete Laplace of scale 2 has the variance 2q / (1 - q)², where q is e^(-1/2). Totals
    // have the scale 20.
    let laplace = listed(Release::new(1.0), GROUPS).sum("value", 0.0, 10.0);
    let gaussian = listed(Release::new(1.0), GROUPS)
        .sum("value", 0.0, 10.0)
        .mechanism(Mechanism::Gaussian);
    let sigma = gaussian.cost().rho.recip();
    for (release, variances) in [
        (laplace, [7.835, 800.0]),
        (gaussian, [sigma, 100.0 * sigma]),
    ] {
        let totals = release.run(rows()).unwrap().totals;
        for ((name, truth), variance) in
            [("people", 1.0), ("total", 4.0)].into_iter().zip(variances)
        {
            let (errors, margin) = (
                Vec::from_iter(column(&totals, name).iter().map(|own| own - truth)),
                column(&totals, &format!("{name}_margin"))[0],
            );
            let own = errors.iter().map(|error| error * error).sum::<f64>() / f64::from(GROUPS);
            assert!(
                (own / variance - 1.0).abs() < 0.11,
                "{name}: {own} against {variance}"
            );
            assert!(
                (0.94..0.98).contains(&share(errors.iter().map(|error| error.abs() <= margin))),
                "{name}"
            );
        }
    }
}

#[test]
fn means_rates_and_quantiles_are_within_their_margins_and_a_bound_can_be_estimated() {
    // In each group, the values 1 to 100 twice over.
    let rows =
        || records((0..80_000).map(|person| (person, person / 200, f64::from(person % 100 + 1))));
    let totals = listed(Release::new(8.0), 400)
        .sum("value", 0.0, 100.0)
        .rate("is_large")
        .quantiles([0.5])
        .run(rows())
        .unwrap()
        .totals;
    for (name, truth, widest) in [
        ("mean", 50.5, 3.0),
        ("rate", 0.25, 0.02),
        ("p50", 50.5, 15.0),
    ] {
        let (values, margins) = (
            column(&totals, name),
            column(&totals, &format!("{name}_margin")),
        );
        assert!(
            share(
                values
                    .iter()
                    .zip(&margins)
                    .map(|(value, margin)| (value - truth).abs() <= *margin)
            ) > 0.87,
            "{name}"
        );
        assert!(
            share(margins.iter().map(|margin| *margin < widest)) > 0.9,
            "{name}"
        );
    }
    let whale = records([(80_000, 0, 1e12)]);
    let estimated = Release::new(1.0)
        .sum_unbounded("value")
        .run(rows().vstack(&whale).unwrap())
        .unwrap();
    assert_eq!(estimated.range.unwrap().1.to_f64(), 256.0);
    assert_eq!(
        Release::new(1.0)
            .sum_unbounded("value")
            .run(whale)
            .unwrap()
            .range,
        None
    );
}

#[test]
fn one_person_with_a_hundred_thousand_huge_rows_moves_nothing_past_the_bounds() {
    let ordinary = || (0..500).map(|person| (person, person % 50, 10.0));
    let whale = (0..100_000).map(|row| (999, row % 50, if row % 7 == 0 { 1e300 } else { 9e14 }));
    let release = listed(Release::new(1.0), 50)
        .max_groups(3)
        .count_rows(5)
        .sum("value", -20.0, 100.0);
    let [without, with] = [records(ordinary()), records(ordinary().chain(whale))]
        .map(|rows| release.without_noise(rows).unwrap());
    for (name, most) in [("people", 1.0), ("rows", 5.0), ("total", 100.0)] {
        let moves = column(&with, name)
            .into_iter()
            .zip(column(&without, name))
            .map(|(with, without)| with - without);
        assert_eq!(
            Vec::from_iter(moves.filter(|&own| own != 0.0)),
            [most; 3],
            "{name}"
        );
    }
    assert_eq!(
        release
            .without_noise(records(ordinary()).reverse())
            .unwrap(),
        without
    );
}

/// Whether 20,000 counts of 0, and as many with one more person, stay within e^1 in the chance of
/// being positive. With the right noise those chances are 0.269 and 0.731, whose ratio is exactly
/// e; its logarithm has a standard error of 0.0124.
fn is_private(without: &[f64], with: &[f64]) -> bool {
    let positive = |counts: &[f64]| share(counts.iter().map(|&count| count > 0.0));
    (positive(with) / positive(without)).ln() < 1.0 + 0.1
}

#[test]
fn neighbouring_data_sets_cannot_be_told_apart_unless_the_noise_or_the_bounds_are_weakened() {
    const GROUPS: u32 = 20_000;
    let released = |rows: DataFrame| {
        column(
            &listed(Release::new(1.0), GROUPS).run(rows).unwrap().totals,
            "people",
        )
    };
    assert!(is_private(
        &released(records([])),
        &released(records((0..5 * GROUPS).map(|row| (row / 5, row / 5, 1.0))))
    ));

    let noisy = |scale: f64, count: i128| {
        Vec::from_iter((0..GROUPS).map(|_| {
            Noise {
                mechanism: Mechanism::Laplace,
                scale,
            }
            .add(count)
            .unwrap() as f64
        }))
    };
    assert!(
        !is_private(&noisy(0.5, 0), &noisy(0.5, 1)),
        "half the noise"
    );
    assert!(
        !is_private(&noisy(1.0, 0), &noisy(1.0, 5)),
        "each of the five rows counted"
    );
}

#[test]
fn groups_of_one_are_not_named_and_a_public_list_is_released_whole() {
    let rows = records(
        (0..200)
            .map(|person| (person, 0, 1.0))
            .chain((200..2_200).map(|person| (person, person, 1.0))),
    );
    let named = Release::new(1.0)
        .delta(1e-12)
        .by(["segment"])
        .run(rows.clone())
        .unwrap()
        .totals;
    assert_eq!(lines(&named.select(["segment"]).unwrap()), ["0"]);
    let public = Release::new(1.0)
        .by(["segment"])
        .groups(["nobody", "200"])
        .run(rows)
        .unwrap()
        .totals;
    assert_eq!(
        lines(&public.select(["segment"]).unwrap()),
        ["200", "nobody"]
    );
}
