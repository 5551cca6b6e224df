//! Grids, rules and profiles, by hand.

use marketkit::polars::prelude::*;
use marketkit::segmentation::{Grid, Profile, Rule, Segmentation};

use crate::support::{assert_has, lines};

fn segments(segmentation: Segmentation, rows: &DataFrame) -> String {
    lines(
        &segmentation
            .assign(rows)
            .unwrap()
            .select(["segment"])
            .unwrap(),
    )
    .join(" ")
}

#[test]
fn the_first_rule_wins_and_null_meets_none() {
    let rows =
        df!("spend" => [Some(100), Some(99), Some(500), None], "country" => [Some("DE"), Some("DE"), None, Some("FR")])
            .unwrap();
    let rules = Segmentation::new()
        .rule(
            Rule::new("home")
                .one_of("country", ["DE"])
                .at_least("spend", 100.0),
        )
        .rule(Rule::new("small").at_most("spend", 100.0))
        .otherwise("rest");
    assert_eq!(segments(rules, &rows), "home small rest rest");
}

#[test]
fn a_grid_stretches_to_the_scale_or_refuses_scores_outside_it() {
    let rows =
        df!("r" => [Some(1), Some(4), Some(4), Some(2), None], "f" => [1, 2, 3, 4, 1]).unwrap();
    let grid = Grid::new("r", "f", [["new", "best"], ["lost", "risk"]]);
    assert_eq!(
        segments(Segmentation::new().grid(grid.clone().top_score(4)), &rows),
        "lost new best risk Other"
    );
    assert_has(
        &Segmentation::new()
            .grid(grid)
            .assign(&rows)
            .unwrap_err()
            .cause,
        &["`r` has the value 4", "1 to 2"],
    );
}

#[test]
fn profiles_give_counts_shares_and_medians() {
    let rows = df!("segment" => ["a", "b", "b", "b"], "spend" => [60, 10, 10, 0]).unwrap();
    let profiles = Profile::new(["segment"])
        .value("spend")
        .median("spend")
        .summarise(&rows)
        .unwrap();
    assert_eq!(
        lines(&profiles),
        ["a,1,0.25,60.00,0.75,60.0", "b,3,0.75,20.00,0.25,10.0"]
    );
}
