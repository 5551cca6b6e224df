//! Plans on curves that can be worked out by hand: `ceiling × x / (x + 1000)` a week.

use super::*;
use crate::data::floats;
use crate::{Calendar, Columns};

const WEEKS: usize = 20;

fn week(number: usize) -> NaiveDate {
    NaiveDate::from_ymd_opt(2024, 1, 1).unwrap() + TimeDelta::weeks(number as i64)
}

/// Both channels have spent 1,000 a week in each geo, but for 100 and 3,000 in the first two weeks.
/// Each of `geos` has its two ceilings. With two `lags`, a third of an effect comes a week late.
fn posterior(geos: &[[f64; 2]], lags: i64) -> Posterior {
    let cells = || (0..geos.len()).flat_map(|geo| (0..WEEKS).map(move |week| (geo, week)));
    let spend = Vec::from_iter(cells().map(|cell| *[100.0, 3000.0].get(cell.1).unwrap_or(&1000.0)));
    let rows = df!(
        "date" => Vec::from_iter(cells().map(|cell| week(cell.1))),
        "geo" => Vec::from_iter(cells().map(|cell| cell.0.to_string())),
        "revenue" => vec![50_000.0; spend.len()], "a" => &spend, "b" => &spend,
    );
    let rows = Columns::new("revenue", ["a", "b"]).collect(rows.unwrap());
    let draws = || (0..geos.len()).flat_map(|geo| [(geo, 0), (geo, 1)]);
    let same = |value: f64| vec![value; 2 * geos.len()];
    let draws = df!(
        "draw" => same(1.0),
        "channel" => Vec::from_iter(draws().map(|own| ["a", "b"][own.1])),
        "geo" => Vec::from_iter(draws().map(|own| own.0.to_string())),
        "ceiling" => Vec::from_iter(draws().map(|own| geos[own.0][own.1])),
        "half_saturation" => same(1000.0), "slope" => same(1.0), "decay" => same(0.5),
        "delay" => vec![None::<f64>; 2 * geos.len()], "lags" => same(lags as f64),
    );
    let checks = df!("channel" => ["a"], "has_estimate" => [true], "reason" => [None::<&str>]);
    let panel = Calendar::new().arrange(rows.unwrap()).unwrap();
    Posterior::read(panel, draws.unwrap(), checks.unwrap()).unwrap()
}

/// For the four weeks after the data, whose baseline is 10,000, and 20,000 in the third.
fn planned<'a>(plan: &FuturePlan, posterior: &'a Posterior) -> Result<Planned<'a>> {
    let baseline = df!(
        "draw" => [1; 4], "date" => Vec::from_iter((WEEKS..WEEKS + 4).map(week)),
        "baseline" => [10_000.0, 10_000.0, 20_000.0, 10_000.0],
    );
    let plan = plan.clone().end(week(WEEKS + 3));
    plan.optimise(posterior, &plan.dates(&posterior.panel)?, baseline?.lazy())
}

#[track_caller]
fn assert_near(table: Result<DataFrame>, column: &str, expected: &[f64], share: f64) {
    let found = Vec::from_iter(
        floats(&table.unwrap(), column)
            .unwrap()
            .into_iter()
            .flatten(),
    );
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= share * b.abs();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{column}: {found:?}, not {expected:?}"
    );
}

fn spends(planned: &Planned, channel: &str) -> Vec<f64> {
    let rows = planned
        .table()
        .unwrap()
        .lazy()
        .filter(col("channel").eq(lit(channel)));
    Vec::from_iter(
        floats(&rows.collect().unwrap(), "spend")
            .unwrap()
            .into_iter()
            .flatten(),
    )
}

/// The slopes are equal where (a + 1000) / (b + 1000) is 11 / 9.
const UNEVEN: [[f64; 2]; 1] = [[12_100.0, 8_100.0]];

#[test]
fn a_total_or_a_marginal_return_levels_the_slopes() {
    let posterior = posterior(&UNEVEN, 1);
    let plan = planned(&FuturePlan::new(), &posterior).unwrap();
    assert_near(plan.channels(), "planned_spend", &[4800.0, 3200.0], 0.005);
    assert_near(plan.channels(), "marginal_roi", &[2.5, 2.5], 0.005);
    assert_near(plan.channels(), "mean", &[26_400.0, 14_400.0], 0.005);
    assert_near(plan.outcome(), "budget", &[8000.0], 0.0);
    // A week brings 6,600 + 3,600 in place of 6,050 + 4,050.
    assert_near(plan.outcome(), "gain_mean", &[400.0], 0.005);
    assert_near(
        plan.forecast(),
        "mean",
        &[20_200.0, 20_200.0, 30_200.0, 20_200.0],
        1e-4,
    );
    assert_near(
        plan.forecast(),
        "usual_mean",
        &[20_100.0, 20_100.0, 30_100.0, 20_100.0],
        1e-4,
    );
    assert_near(
        plan.what_if(&[("A", 12_000.0), ("b", 0.0)]),
        "return_mean",
        &[36_300.0],
        1e-4,
    );

    // 12,100,000 / 2,420² and 8,100,000 / 1,980².
    let target = FuturePlan::new()
        .target_marginal_roi(2.0661)
        .most_change(0.6);
    let plan = planned(&target, &posterior).unwrap();
    assert_near(plan.channels(), "planned_spend", &[5680.0, 3920.0], 0.005);
    // Revenue less spend is no gain where a unit of spend must bring two.
    assert_near(plan.outcome(), "gain_mean", &[], 0.0);
}

#[test]
fn spend_carries_over_into_a_plan_and_out_of_it() {
    let posterior = posterior(&[[9_000.0, 9_000.0]], 2);
    let plan = FuturePlan::new()
        .total(14_000.0)
        .keep_pattern(true)
        .most_change(0.0);
    let plan = planned(&plan, &posterior).unwrap();
    // The first week has two thirds of 1,750 and a third of the 1,000 before it.
    let later = 9_000.0 * 1750.0 / 2750.0;
    let contributions = [5400.0, later, later, later].map(|own| [own; 2]).concat();
    assert_near(plan.table(), "contribution", &contributions, 1e-4);
    // The week after has 1,250 in place of 667, and the first would have had 333 without the plan.
    let returns = (5400.0 - 2250.0) + 3.0 * later + (5000.0 - 3600.0);
    assert_near(plan.channels(), "mean", &[returns; 2], 1e-4);
}

#[test]
fn dear_weeks_and_weak_geos_get_less_and_the_season_only_on_request() {
    let even = posterior(&[[9_000.0, 9_000.0]], 1);
    assert_eq!(
        spends(&planned(&FuturePlan::new(), &even).unwrap(), "a"),
        [1000.0; 4]
    );
    let seasonal = spends(
        &planned(&FuturePlan::new().follow_season(true), &even).unwrap(),
        "a",
    );
    assert_eq!(
        seasonal.iter().map(|own| own.round()).collect::<Vec<_>>(),
        [900.0, 900.0, 1300.0, 900.0]
    );

    let dear = FuturePlan::new().prices(PriceChange {
        channel: "a".into(),
        change: 3.0,
        start: Some(week(WEEKS + 1) + TimeDelta::days(2)),
        end: Some(week(WEEKS + 1) + TimeDelta::days(4)),
        ..PriceChange::default()
    });
    let plan = planned(&dear, &even).unwrap();
    let a = spends(&plan, "a");
    assert!(a[1] < 0.8 * a[0] && (a[0] - a[3]).abs() < 0.02, "{a:?}");
    // The usual 1,000 then buy 250, which bring 1,800.
    assert_near(
        plan.forecast(),
        "usual_mean",
        &[19_000.0, 16_300.0, 29_000.0, 19_000.0],
        1e-4,
    );

    let geos = posterior(&[[12_100.0, 9_000.0], [8_100.0, 9_000.0]], 1);
    let plan = planned(&FuturePlan::new(), &geos).unwrap();
    let (a, b) = (spends(&plan, "a"), spends(&plan, "b"));
    // The best is 1.5 to 1, and the pull to the usual pattern stops short of that.
    assert!(
        (1.3..1.5).contains(&(a[0] / a[1])) && (b[0] - b[1]).abs() < 0.02,
        "{a:?} {b:?}"
    );
    assert_eq!(
        money::total(plan.table().unwrap().column("spend").unwrap())
            .unwrap()
            .to_f64(),
        16_000.0
    );
}

#[test]
fn a_tests_weeks_are_not_usual() {
    let mut posterior = posterior(&UNEVEN, 1);
    // With 0 in three of the last 13 weeks, the calendar goes on at 10,000 / 13.
    let spend = &mut posterior.panel.channels[0].spend[0];
    spend[16..19].fill(0.0);
    spend[WEEKS..].fill(10_000.0 / 13.0);
    let [start, end] = [16, 18].map(|own| week(own) + TimeDelta::days(3));
    let tests = df!("channel" => ["a"], "start" => [start], "end" => [end]).unwrap();
    let plan = planned(&FuturePlan::new().after_tests(tests).unwrap(), &posterior);
    assert_near(plan.unwrap().channels(), "usual_spend", &[4000.0; 2], 0.0);
}

#[test]
fn what_is_committed_or_spent_is_kept() {
    let posterior = posterior(&UNEVEN, 1);
    let booked = |spend: f64, from: usize, to: usize| Commitment {
        channel: "B".into(),
        spend,
        start: Some(week(from)),
        end: Some(week(to)),
        ..Commitment::default()
    };
    let plan = FuturePlan::new()
        .total(9000.0)
        .committed(booked(2500.0, WEEKS + 2, WEEKS + 2));
    let plan = planned(&plan, &posterior).unwrap();
    assert_eq!(spends(&plan, "b")[2], 2500.0);
    assert_near(plan.outcome(), "budget", &[9000.0], 0.0);
    assert!(
        plan.what_if(&[("b", 2000.0)])
            .unwrap_err()
            .cause
            .contains("2,500.00 is committed")
    );

    // Without a budget, the other channel pays: a week brings 5,185.71 + 4,500 in place of 10,100.
    let more = FuturePlan::new().committed(booked(5000.0, WEEKS, WEEKS + 3));
    let plan = planned(&more, &posterior).unwrap();
    assert_near(plan.channels(), "usual_spend", &[4000.0; 2], 0.0);
    assert_near(plan.channels(), "planned_spend", &[3000.0, 5000.0], 0.0);
    assert_near(plan.outcome(), "gain_mean", &[-1657.14], 0.001);
    let limited = more.clone().limits(
        "b",
        Limits {
            min: None,
            max: Some(4500.0),
        },
    );
    assert!(
        planned(&limited, &posterior)
            .err()
            .unwrap()
            .cause
            .contains("above its limit")
    );
    let refusal = planned(&more.total(4000.0), &posterior).err().unwrap();
    assert!(refusal.cause.contains("but 5,000.00 is committed"));
    // Where it cannot, the total rises.
    let most = FuturePlan::new().committed(booked(9000.0, WEEKS, WEEKS + 3));
    assert_near(
        planned(&most, &posterior).unwrap().outcome(),
        "budget",
        &[13_000.0],
        0.0,
    );

    // Two weeks have passed, with 4,000 spent, and 2,000 of it on what was booked.
    let begun = FuturePlan::new().start(week(WEEKS - 2)).total(12_000.0);
    let plan = planned(
        &begun.committed(booked(5600.0, WEEKS - 2, WEEKS + 3)),
        &posterior,
    )
    .unwrap();
    assert_near(plan.channels(), "planned_spend", &[4400.0, 3600.0], 0.0);

    let error = planned(&FuturePlan::new().total(90_000.0), &posterior)
        .err()
        .unwrap();
    assert!(
        error.cause.contains("at most 24,000.00 for 4 weeks"),
        "{}",
        error.cause
    );
}

#[test]
fn the_planner_looks_up_what_a_plan_would_give() {
    let posterior = posterior(&UNEVEN, 2);
    let plan = FuturePlan::new().keep_pattern(true).extrapolate(true);
    let planner = planned(&plan, &posterior).unwrap().planner();
    assert_eq!(planner.channels[0].seen, [400.0, 12_000.0]);
    for total in [1234.0, 6500.0, 9100.0, 21_000.0] {
        let sums = Vec::from_iter(planner.mixes.iter().map(|mix| mix[0] + mix[1]));
        let above = sums.partition_point(|&sum| sum < total);
        let share = (total - sums[above - 1]) / (sums[above] - sums[above - 1]);
        let [low, high] = [above - 1, above].map(|mix| planner.mixes[mix][0]);
        let a = low + share * (high - low);
        let exact = planned(&plan.clone().total(total), &posterior).unwrap();
        assert_near(exact.channels(), "planned_spend", &[a, total - a], 0.01);
    }
}
