//! Which read-outs of geo tests a media mix takes as lift tests.

use chrono::NaiveDate;
use marketkit::media_mix::{Calendar, Columns, MediaMix, Panel};
use marketkit::polars::prelude::*;
use rand::Rng;

use crate::support::{assert_has, lines, random};

const WEEKS: usize = 60;
const GEOS: [&str; 3] = ["Ohio", "Texas", "Utah"];

fn day(number: usize) -> NaiveDate {
    NaiveDate::from_ymd_opt(2024, 1, 1).unwrap() + chrono::Days::new(number as u64)
}

/// Each geo sells 10,000 a week. Ohio has no search in weeks 50 to 53, where 4,000 was due.
fn panel(is_national: bool) -> Panel {
    let mut random = random(1);
    let mut weekly = || Vec::from_iter((0..WEEKS).map(|_| random.gen_range(500.0..1_500.0)));
    let (mut search, mut tv) = (weekly(), weekly());
    tv[46..54].fill(900.0);
    search[46..54].fill(1_000.0);
    let mut search = search.repeat(3);
    search[50..54].fill(0.0);
    let rows = df!(
        "date" => Vec::from_iter((0..WEEKS).map(|week| day(7 * week))).repeat(3),
        "geo" => GEOS.map(|geo| [geo; WEEKS]).concat(),
        "revenue" => Vec::from_iter([9_999.0, 10_001.0].repeat(3 * WEEKS / 2)), "search_spend" => search, "tv_spend" => tv.repeat(3),
    );
    let mut rows = rows.unwrap().lazy();
    if is_national {
        let sums = ["revenue", "search_spend", "tv_spend"].map(|name| col(name).sum());
        rows = rows.group_by([col("date")]).agg(sums);
    }
    let rows = Columns::new("revenue", ["*_spend"]).collect(rows).unwrap();
    Calendar::new().arrange(rows).unwrap()
}

/// That test's row, with `changes`.
fn read_out(changes: Vec<Expr>) -> LazyFrame {
    let row = df!(
        "cell" => ["test"], "channel" => ["Search"], "geos" => ["OH"],
        "start" => [day(350)], "end" => [day(377)], "measured_to" => [day(377)],
        "spend" => [-4_000.0], "lift" => [-6_000.0], "standard_error" => [900.0],
        "kpi" => [40_000.0], "is_randomised_or_controlled" => [true],
    );
    row.unwrap().lazy().with_columns(changes)
}

fn outcome(panel: &Panel, read_outs: impl IntoIterator<Item = LazyFrame>) -> String {
    let add = |model: MediaMix, rows| model.geo_test(rows).unwrap();
    let model = read_outs.into_iter().fold(MediaMix::new(), add);
    let table = model.calibration(panel).unwrap();
    lines(
        &table
            .select(["channel", "is_used", "spend", "roas", "note"])
            .unwrap(),
    )
    .join("|")
}

fn none(name: &str, kind: DataType) -> Expr {
    lit(NULL).cast(kind).alias(name)
}

#[test]
fn a_read_out_finds_its_channel_its_geos_and_its_spend() {
    let used = "search_spend,true,-4000.0,1.5,";
    let by_geo = panel(false);
    assert_has(&outcome(&by_geo, [read_out(vec![])]), &[used]);
    let unnamed = vec![
        none("channel", DataType::String),
        none("spend", DataType::Float64),
    ];
    assert_has(
        &outcome(&by_geo, [read_out(unnamed)]),
        &[used, "It names no channel"],
    );
    let of_tv = outcome(&by_geo, [read_out(vec![lit("tv").alias("channel")])]);
    assert_has(&of_tv, &["The spend suggests that it was of Search spend"]);
    // 46,000 of 126,000, both with the lost sales put back.
    assert_has(
        &outcome(&panel(true), [read_out(vec![])]),
        &[used, "The model is national", "36.5%"],
    );
    // A national model knows it by the spend of all geos, which fell from 12,000.
    let with_totals = |during: f64| {
        let totals = [
            lit(12_000.0).alias("all_spend_before"),
            lit(during).alias("all_spend"),
        ];
        let changes = [&totals[..], &[none("channel", DataType::String)]].concat();
        outcome(&panel(true), [read_out(changes)])
    };
    assert_has(&with_totals(8_000.0), &[used, "adds up to that of"]);
    assert!(!with_totals(9_000.0).contains("adds up to that of"));
    assert_has(
        &outcome(&by_geo, [read_out(vec![]), read_out(vec![])]),
        &[used, "another read-out of the same geos and dates"],
    );
}

#[test]
fn a_read_out_that_does_not_fit_is_left_out_with_its_reason() {
    let panel = panel(false);
    let dated = |first: usize| {
        let dates = [("start", 0), ("end", 27), ("measured_to", 27)];
        Vec::from(dates.map(|(name, days)| lit(day(first + days)).alias(name)))
    };
    for (changes, reason) in [
        (
            vec![lit(false).alias("is_randomised_or_controlled")],
            "before with after",
        ),
        (vec![lit(400.0).alias("kpi")], "its KPI is not the model's"),
        (vec![lit("Iowa").alias("geos")], "no geo `Iowa`"),
        (
            vec![lit("radio").alias("channel")],
            "no paid channel `radio`",
        ),
        (
            vec![lit(6_000.0).alias("lift")],
            "more spend brings clearly less",
        ),
        (vec![lit(-4.0).alias("spend")], "Check its unit"),
        (dated(413), "only 25% of its days"),
    ] {
        assert_has(&outcome(&panel, [read_out(changes)]), &[",false,", reason]);
    }
}
