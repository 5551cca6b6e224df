//! The media mix model as a library: its gradient, its diagnostics, its calibration, and what
//! follows from a fit.

use std::collections::BTreeMap;

use chrono::{NaiveDate, TimeDelta};
use marketkit::core::Cancellation;
use marketkit::media_mix::{
    Budget, Calendar, CarryOver, Columns, LiftTest, Limits, MediaMix, Panel, Posterior, Saturation,
    Scenario, Sign,
};
use marketkit::polars::prelude::*;
use rand::Rng;

use crate::support::{assert_has, lines, random};

const CHANNELS: [&str; 3] = ["a", "b", "c"];

fn week(number: usize) -> NaiveDate {
    NaiveDate::from_ymd_opt(2023, 1, 2).unwrap() + TimeDelta::weeks(number as i64)
}

fn numbers(table: &DataFrame, name: &str) -> Vec<f64> {
    table
        .column(name)
        .unwrap()
        .cast(&DataType::Float64)
        .unwrap()
        .f64()
        .unwrap()
        .iter()
        .map(|value| value.unwrap_or(f64::NAN))
        .collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Weekly data with planted returns. It shares no code with the model.
#[derive(Clone, Copy)]
struct World {
    weeks: usize,
    geos: usize,
    rois: [f64; 3],
    /// Forms that the model does not have: a humped carry-over, a root for a curve, and a baseline
    /// with a step and noise that lingers and has outliers.
    is_foreign: bool,
}

impl World {
    const USUAL: Self = Self {
        weeks: 104,
        geos: 1,
        rois: [1.0, 2.0, 4.0],
        is_foreign: false,
    };

    fn rows(self, seed: u64) -> DataFrame {
        let mut random = random(seed);
        let mut uniform = |low: f64, high: f64| random.gen_range(low..high);
        let shapes = CHANNELS.map(|_| (uniform(0.05, 0.6), uniform(0.6, 3.0), uniform(0.7, 1.4)));
        let (mut spends, mut prices, mut sales) =
            ([const { Vec::new() }; 3], Vec::new(), Vec::new());
        for size in (1..=self.geos).map(|geo| geo as f64) {
            let (mut own, mut noise, mut drift, step) =
                (Vec::new(), 0.0, 0.0, uniform(0.0, self.weeks as f64));
            for week in (0..self.weeks).map(|week| week as f64) {
                let (price, shock) = (
                    uniform(9.0, 11.0),
                    (0..12).map(|_| uniform(-0.5, 0.5)).sum::<f64>(),
                );
                noise = if self.is_foreign {
                    0.4 * noise + shock * if uniform(0.0, 1.0) < 0.05 { 3.0 } else { 0.8 }
                } else {
                    shock
                };
                drift += uniform(-200.0, 200.0);
                let jump = if self.is_foreign && week > step {
                    1_500.0
                } else {
                    0.0
                };
                own.push(
                    size * (30_000.0 + 20.0 * week + 2_000.0 * (week / 8.305).sin()
                        - 800.0 * price
                        + drift
                        + jump
                        + 700.0 * noise),
                );
                prices.push(price);
            }
            for ((spend, roi), (decay, half, slope)) in spends.iter_mut().zip(self.rois).zip(shapes)
            {
                let flights: Vec<bool> = (0..self.weeks).map(|_| uniform(0.0, 1.0) < 0.6).collect();
                let bought: Vec<f64> = (0..self.weeks)
                    .map(|week| f64::from(flights[week / 3]) * uniform(0.4, 2.0))
                    .collect();
                let weight = |lag: usize| {
                    if self.is_foreign {
                        (lag + 1) as f64 * (0.7 * decay).powi(lag as i32)
                    } else {
                        decay.powi(lag as i32)
                    }
                };
                let response = |week: usize| {
                    let carried = (0..=week)
                        .map(|lag| weight(lag) * bought[week - lag])
                        .sum::<f64>()
                        / (0..40).map(weight).sum::<f64>();
                    if self.is_foreign {
                        (carried + 0.1).powf(0.6) - 0.1_f64.powf(0.6)
                    } else {
                        carried.powf(slope) / (carried.powf(slope) + half.powf(slope))
                    }
                };
                let responses: Vec<f64> = (0..self.weeks).map(response).collect();
                let ceiling = roi * 1_500.0 * size * bought.iter().sum::<f64>()
                    / responses.iter().sum::<f64>();
                own.iter_mut()
                    .zip(responses)
                    .for_each(|(sales, response)| *sales += ceiling * response);
                spend.extend(
                    bought
                        .iter()
                        .map(|bought| (1_500.0 * size * bought).round()),
                );
            }
            sales.extend(own);
        }
        let places = || {
            (0..self.geos).flat_map(|geo| {
                (0..self.weeks).map(move |number| (format!("g{geo}"), week(number)))
            })
        };
        let (geos, dates): (Vec<String>, Vec<NaiveDate>) = places().unzip();
        let [a, b, c] = spends;
        df!("date" => dates, "geo" => geos, "sales" => sales, "price" => prices, "a" => a, "b" => b, "c" => c).unwrap()
    }

    fn panel(self, seed: u64) -> Panel {
        arrange(self.rows(seed))
    }
}

fn arrange(rows: DataFrame) -> Panel {
    Calendar::new()
        .arrange(
            Columns::new("sales", CHANNELS)
                .controls(["price"])
                .collect(rows)
                .unwrap(),
        )
        .unwrap()
}

fn posterior(model: MediaMix, panel: &Panel) -> Posterior {
    let fit = model.fit(panel).unwrap();
    assert!(
        fit.has_converged(),
        "{:?}",
        lines(&fit.diagnostics().unwrap())
    );
    fit.posterior().clone()
}

fn lift_test(channel: &str, lift: f64, standard_error: f64) -> LiftTest {
    LiftTest {
        channel: channel.into(),
        start: week(20),
        end: week(50),
        geos: Vec::new(),
        spend: None,
        lift,
        standard_error,
    }
}

#[test]
fn gradients_match_finite_differences() {
    let elaborate = MediaMix::new()
        .carry_over("a", CarryOver::Delayed)
        .saturation("b", Saturation::Logistic)
        .roi_prior("c", 1.0, 5.0)
        .sign("price", Sign::Negative)
        .follows_demand(["a"])
        .lift_test(lift_test("a", 30_000.0, 20_000.0))
        .lift_test(LiftTest {
            spend: Some(-9_000.0),
            ..lift_test("a", -9_000.0, 8_000.0)
        })
        .lift_test(lift_test("c", 90_000.0, 30_000.0));
    let one_missing = when(col("date").eq(lit(week(7))))
        .then(lit(NULL))
        .otherwise(col("sales"))
        .alias("sales");
    let rows = |geos| {
        World {
            geos,
            weeks: 60,
            ..World::USUAL
        }
        .rows(1)
        .lazy()
        .with_column(one_missing.clone())
    };
    let panels = [
        arrange(rows(1).collect().unwrap()),
        arrange(rows(3).collect().unwrap()),
        fading(1),
    ];
    for ((number, panel), model) in panels
        .iter()
        .enumerate()
        .flat_map(|own| [(own, MediaMix::new()), (own, elaborate.clone())])
    {
        let (density, position) = model.density(panel).unwrap();
        let (mut gradient, mut unused) = (position.clone(), position.clone());
        density(&position, &mut gradient);
        for (at, exact) in gradient.into_iter().enumerate() {
            let mut moved = |by: f64| {
                let mut position = position.clone();
                position[at] += by;
                density(&position, &mut unused)
            };
            // The inner loops are in single precision, which calls for a wide step and so for a
            // five-point rule.
            let step = 0.03;
            let numeric = (8.0 * (moved(step) - moved(-step)) - moved(2.0 * step)
                + moved(-2.0 * step))
                / (12.0 * step);
            assert!(
                (exact - numeric).abs() < 0.01 + 1e-3 * exact.abs(),
                "panel {number}, parameter {at}: {exact} and {numeric}"
            );
        }
    }
}

/// Talts and others (2018): where data comes from the prior, the truth's rank among the draws is
/// uniform.
fn ranks_are_uniform(world: World, runs: u64) {
    const BINS: usize = 5;
    /// Chi-squared with four degrees of freedom, at 0.1%.
    const CRITICAL: f64 = 18.47;
    const PARAMETERS: [&str; 4] = ["ceiling", "half_saturation", "slope", "decay"];
    let bins_of_run = |seed: u64| {
        let model = MediaMix::new().seed(seed).draws(100);
        let (panel, truth) = model.simulate(&world.panel(seed)).unwrap();
        let tables = [
            truth.table().unwrap(),
            model
                .seed(seed + runs)
                .fit(&panel)
                .unwrap()
                .posterior()
                .table()
                .unwrap(),
        ];
        let of_channel = |table: &DataFrame, channel: &str, parameter: &str| {
            let is_own = col("channel")
                .eq(lit(channel))
                .and(col("geo").eq(lit("g0")));
            numbers(
                &table.clone().lazy().filter(is_own).collect().unwrap(),
                parameter,
            )
        };
        PARAMETERS.map(|parameter| {
            CHANNELS.map(|channel| {
                let [truth, draws] = tables
                    .each_ref()
                    .map(|table| of_channel(table, channel, parameter));
                draws.iter().filter(|&&draw| draw < truth[0]).count() * BINS / (draws.len() + 1)
            })
        })
    };
    let bins: Vec<_> = (0..runs).map(bins_of_run).collect();
    for (index, parameter) in PARAMETERS.iter().enumerate() {
        let counts: Vec<usize> = (0..BINS)
            .map(|bin| {
                bins.iter()
                    .flat_map(|run| run[index])
                    .filter(|&own| own == bin)
                    .count()
            })
            .collect();
        let expected = (runs as usize * CHANNELS.len() / BINS) as f64;
        let distance: f64 = counts
            .iter()
            .map(|&count| (count as f64 - expected).powi(2) / expected)
            .sum();
        println!("{parameter}: {counts:?}");
        assert!(distance < CRITICAL, "{parameter}: {counts:?}");
    }
}

#[test]
#[ignore = "takes a minute"]
fn simulation_based_calibration() {
    ranks_are_uniform(
        World {
            weeks: 52,
            ..World::USUAL
        },
        40,
    );
}

#[test]
#[ignore = "takes some minutes"]
fn intervals_cover_the_truth_and_no_effect_is_no_winner() {
    for (is_foreign, expected) in [(false, 0.85..=0.95), (true, 0.8..=1.0)] {
        let covered = |seed: u64| {
            let mut random = random(seed + 1_000);
            let rois = CHANNELS.map(|_| random.gen_range(0.3..4.0));
            let fit = MediaMix::new()
                .seed(seed)
                .fit(
                    &World {
                        rois,
                        is_foreign,
                        ..World::USUAL
                    }
                    .panel(seed),
                )
                .unwrap();
            let roi = fit
                .posterior()
                .roi()
                .unwrap()
                .sort(["channel"], Default::default())
                .unwrap();
            let (lower, upper) = (numbers(&roi, "lower"), numbers(&roi, "upper"));
            (0..CHANNELS.len())
                .filter(|&channel| (lower[channel]..=upper[channel]).contains(&rois[channel]))
                .count()
        };
        let share = (0..100).map(covered).sum::<usize>() as f64 / 300.0;
        println!("foreign: {is_foreign}, covered: {share:.3}");
        assert!(
            expected.contains(&share),
            "foreign: {is_foreign}, covered: {share}"
        );
    }
    for seed in 0..10 {
        let posterior = posterior(
            MediaMix::new(),
            &World {
                rois: [0.0, 2.0, 2.0],
                is_foreign: seed % 2 == 1,
                ..World::USUAL
            }
            .panel(seed),
        );
        assert!(
            of(&posterior, "a", "mean") < 0.6
                && of(&posterior, "a", "upper") < of(&posterior, "b", "mean"),
            "{seed}"
        );
    }
}

fn of(posterior: &Posterior, channel: &str, column: &str) -> f64 {
    numbers(
        &posterior
            .roi()
            .unwrap()
            .lazy()
            .filter(col("channel").eq(lit(channel)))
            .collect()
            .unwrap(),
        column,
    )[0]
}

#[test]
fn geos_are_pooled_and_neither_row_nor_column_order_matters() {
    let rows = World {
        geos: 3,
        weeks: 60,
        ..World::USUAL
    }
    .rows(2);
    let first = posterior(MediaMix::new(), &arrange(rows.clone()));
    for (channel, roi) in CHANNELS.into_iter().zip(World::USUAL.rois) {
        assert!((of(&first, channel, "mean") - roi).abs() < 0.5, "{channel}");
    }
    let turned = Columns::new("SALES", ["c", "a", "b"])
        .controls(["price"])
        .collect(
            rows.reverse()
                .select(["c", "b", "price", "a", "sales", "geo", "date"])
                .unwrap(),
        );
    let second = posterior(
        MediaMix::new(),
        &Calendar::new().arrange(turned.unwrap()).unwrap(),
    );
    assert_eq!(first.table().unwrap(), second.table().unwrap());
}

#[test]
fn a_prior_and_a_lift_test_pull_the_estimate() {
    let (rows, world) = (World::USUAL.rows(3), World::USUAL.panel(3));
    let pinned = posterior(MediaMix::new().roi_prior("a", 1.99, 2.01), &world);
    assert!((of(&pinned, "a", "mean") - 2.0).abs() < 0.02);

    // With b a copy of a, only a test of a can say which of them works.
    let twins = arrange(
        World {
            rois: [3.0, 0.0, 2.0],
            ..World::USUAL
        }
        .rows(3)
        .lazy()
        .with_column(col("a").alias("b"))
        .collect()
        .unwrap(),
    );
    assert!(
        of(
            MediaMix::new().fit(&twins).unwrap().posterior(),
            "a",
            "mean"
        )
        .is_nan()
    );
    let partial = LiftTest {
        end: week(21) + TimeDelta::days(2),
        ..lift_test("a", 1.0, 1.0)
    };
    assert!(
        MediaMix::new()
            .lift_test(partial)
            .fit(&twins)
            .err()
            .unwrap()
            .to_string()
            .contains("10 days are not whole weeks")
    );
    let spend: f64 = numbers(&rows, "a")[20..=50].iter().sum();
    let tested = posterior(
        MediaMix::new().lift_test(lift_test("a", 0.5 * spend, 0.02 * spend)),
        &twins,
    );
    assert!(
        (of(&tested, "a", "mean") - 0.5).abs() < 0.15,
        "{}",
        of(&tested, "a", "mean")
    );
}

/// The usual world, with `change` made to each week's sales and spend on a.
fn altered(weeks: usize, seed: u64, change: impl Fn(usize, f64, f64) -> (f64, f64)) -> Panel {
    let mut rows = World {
        weeks,
        rois: [0.0, 2.0, 4.0],
        ..World::USUAL
    }
    .rows(seed);
    let both = numbers(&rows, "sales")
        .into_iter()
        .zip(numbers(&rows, "a"))
        .enumerate();
    let (sales, a): (Vec<f64>, Vec<f64>) = both
        .map(|(week, (sales, a))| change(week, sales, a))
        .unzip();
    rows.with_column(Column::new("sales".into(), sales))
        .unwrap()
        .with_column(Column::new("a".into(), a))
        .unwrap();
    arrange(rows)
}

/// The return of a falls from 6 to 2, which is half above and below the middle.
fn fading(seed: u64) -> Panel {
    altered(104, seed, |week, sales, a| {
        (sales + a * (6.0 - 4.0 * week as f64 / 103.0), a)
    })
}

#[test]
fn holidays_events_and_shifts_go_to_the_baseline_though_spend_rose_with_them() {
    // Weeks 46 and 99 have Black Friday, and 17 and 69 the Germans' Labour Day.
    let rises: [(&dyn Fn(usize) -> bool, &str); 4] = [
        (&|week| [46, 99].contains(&week), "black_friday"),
        (&|week| [17, 69].contains(&week), "Tag der Arbeit"),
        (&|week| [30, 74].contains(&week), "one-off events"),
        (&|week| week > 60, "trend"),
    ];
    for (has_risen, part) in rises {
        let panel = altered(104, 6, |week, sales, a| {
            if has_risen(week) {
                (sales + 15_000.0, a + 4_000.0)
            } else {
                (sales, a)
            }
        });
        let fit = MediaMix::new().country("DE").fit(&panel).unwrap();
        assert!(
            of(fit.posterior(), "a", "mean") < 0.5,
            "{part}: {}",
            of(fit.posterior(), "a", "mean")
        );
        assert_has(&lines(&fit.baseline().unwrap()).concat(), &[part]);
    }
}

#[test]
fn spend_that_follows_demand_is_held_until_a_test_sets_its_size() {
    // Demand adds ten times what it makes a spend, and a itself brings 1.
    let demand = |week: usize| 1_500.0 + 500.0 * ((week * week * 7 + week) as f64).sin();
    let panel = altered(104, 7, |week, sales, _| {
        (sales + 11.0 * demand(week), demand(week))
    });
    let model = MediaMix::new().follows_demand(["a"]);
    let change_of_a = |posterior: &Posterior| {
        let plan = Budget::new().plan(posterior).unwrap().table().unwrap();
        (
            numbers(&plan, "planned_spend")[0] - numbers(&plan, "current_spend")[0],
            lines(&plan)[0].clone(),
        )
    };
    let untested = posterior(model.clone(), &panel);
    assert!(of(&untested, "a", "lower") <= 1.0 && change_of_a(&untested).0 == 0.0);
    assert_has(&change_of_a(&untested).1, &["follows demand", "lift test"]);
    let spend: f64 = (20..=50).map(demand).sum();
    let tested = posterior(model.lift_test(lift_test("a", spend, 0.1 * spend)), &panel);
    assert!((of(&tested, "a", "mean") - 1.0).abs() < 0.2 && change_of_a(&tested).0 < 0.0);
}

#[test]
fn a_test_can_withhold_spend_and_a_channel_can_fade() {
    // Without the test, a's few ups and downs say little of the 2 that it brings.
    let spend = |week: usize| {
        if (20..=22).contains(&week) {
            0.0
        } else {
            300.0 + (week % 5) as f64 * 10.0
        }
    };
    let dark = altered(104, 8, |week, sales, _| {
        (sales + 2.0 * spend(week), spend(week))
    });
    let test = LiftTest {
        end: week(22),
        spend: Some(-960.0),
        ..lift_test("a", -1_920.0, 50.0)
    };
    let mixed = MediaMix::new().lift_test(LiftTest {
        spend: Some(960.0),
        ..test.clone()
    });
    assert_has(&mixed.fit(&dark).unwrap_err().cause, &["both negative"]);
    let found = of(
        &posterior(MediaMix::new().lags(1).lift_test(test), &dark),
        "a",
        "mean",
    );
    assert!((found - 2.0).abs() < 0.3, "{found}");

    let change = |seed: u64| {
        let draws = posterior(MediaMix::new(), &fading(seed)).table().unwrap();
        mean(&numbers(
            &draws
                .lazy()
                .filter(col("channel").eq(lit("a")))
                .collect()
                .unwrap(),
            "change",
        ))
    };
    let changes: Vec<f64> = (8..13).map(change).collect();
    assert!((mean(&changes) + 0.5).abs() < 0.05, "{changes:?}");
}

#[test]
fn plans_spend_their_budget_keep_their_limits_and_never_expect_to_lose() {
    let posterior = posterior(MediaMix::new(), &World::USUAL.panel(4));
    let plan = |budget: Budget| {
        let plan = budget.plan(&posterior).unwrap();
        let table = plan
            .table()
            .unwrap()
            .sort(["channel"], Default::default())
            .unwrap();
        (
            numbers(&table, "current_spend"),
            numbers(&table, "planned_spend"),
            numbers(&plan.outcome().unwrap(), "gain_mean")[0],
        )
    };
    let (today, planned, gain) = plan(Budget::new());
    assert!(planned[0] < today[0] && planned[2] > today[2] && gain > 0.0);

    let change = CHANNELS
        .iter()
        .zip(&today)
        .zip(&planned)
        .map(|((name, today), planned)| (name.to_string(), planned / today - 1.0))
        .collect();
    let off = BTreeMap::from([("c".into(), -1.0)]);
    let what_ifs = posterior
        .what_if(&[
            Scenario {
                name: "plan".into(),
                change,
            },
            Scenario {
                name: "off".into(),
                change: off,
            },
        ])
        .unwrap();
    let changes = numbers(&what_ifs, "mean");
    assert!(
        (changes[0] / gain - 1.0).abs() < 0.02
            && (changes[1] / today[2] / of(&posterior, "c", "mean") + 1.0).abs() < 0.02,
        "{changes:?}"
    );

    let (mut random, total) = (random(5), today.iter().sum::<f64>());
    for _ in 0..10 {
        let (most_change, budget) = (
            random.gen_range(0.0..0.9),
            (total * random.gen_range(90.0..110.0)).round() / 100.0,
        );
        let (_, planned, gain) = plan(Budget::new().most_change(most_change));
        assert!(gain >= 0.0 && (planned.iter().sum::<f64>() - total).abs() < 0.001);
        assert!(
            planned
                .iter()
                .zip(&today)
                .all(|(planned, today)| (planned / today - 1.0).abs() <= most_change + 1e-6)
        );
        let (_, planned, _) = plan(Budget::new().total(budget).limits(
            "c",
            Limits {
                min: None,
                max: Some(today[2]),
            },
        ));
        assert!((planned.iter().sum::<f64>() - budget).abs() < 0.001 && planned[2] <= today[2]);
    }
    // With a smaller budget, the limit holds around each channel's part of it, and the saving is
    // part of the gain.
    let cut = Budget::new().total(0.75 * total).plan(&posterior).unwrap();
    let planned = numbers(&cut.table().unwrap(), "planned_spend");
    assert!(
        planned
            .iter()
            .zip(&today)
            .all(|(planned, today)| (planned / (0.75 * today) - 1.0).abs() <= 0.300_001)
    );
    let outcome = |name: &str| numbers(&cut.outcome().unwrap(), name)[0];
    assert!((outcome("gain_lower") - outcome("change_lower") - 0.25 * total).abs() < 0.1);
    let best_under = |max: f64| {
        plan(Budget::new().limits(
            "b",
            Limits {
                min: None,
                max: Some(max),
            },
        ))
        .2
    };
    assert_eq!(best_under(1e9), best_under(total));
    let refusal = Budget::new()
        .total(total * 50.0)
        .plan(&posterior)
        .err()
        .unwrap()
        .to_string();
    assert!(refusal.contains("budget"), "{refusal}");
    let spend_at = |roi: f64| plan(Budget::new().target_roi(roi)).1.iter().sum::<f64>();
    assert!(spend_at(2.7) < spend_at(2.0));
}

#[test]
fn the_library_withholds_what_the_job_does() {
    let fit = MediaMix::new()
        .draws(10)
        .fit(&World::USUAL.panel(4))
        .unwrap();
    let refusals = [
        Budget::new().plan(fit.posterior()).unwrap_err(),
        fit.posterior().what_if(&[]).unwrap_err(),
        fit.posterior()
            .forecast(fit.future_baseline().unwrap())
            .unwrap_err(),
    ];
    refusals
        .iter()
        .for_each(|error| assert_has(&error.to_string(), &["has not converged", "fix: "]));

    // Without a, sales would be below 0.
    let a = Vec::from_iter((0..60_i32).map(|week| 1_000 + week * 7 % 11 * 100));
    let sales = Vec::from_iter(
        a.iter()
            .zip(0_i32..)
            .map(|(a, week)| 3 * a - 2_500 + week * week % 13 * 40),
    );
    let rows =
        df!("date" => Vec::from_iter((0..60).map(week)), "a" => a, "sales" => sales).unwrap();
    let panel = Calendar::new()
        .arrange(Columns::new("sales", ["a"]).collect(rows).unwrap())
        .unwrap();
    let refusal = Budget::new()
        .plan(&posterior(MediaMix::new(), &panel))
        .unwrap_err();
    assert_has(&refusal.to_string(), &["fails on baseline", "fix: "]);
}

#[test]
fn a_cancelled_fit_or_back_test_stops() {
    let panel = World::USUAL.panel(4);
    let (_, truth) = MediaMix::new().simulate(&panel).unwrap();
    let cancellation = Cancellation::new();
    cancellation.cancel();
    assert_has(
        &cancellation
            .during(|| MediaMix::new().fit(&panel))
            .unwrap_err()
            .cause,
        &["was stopped"],
    );
    assert_has(
        &cancellation.during(|| truth.back_test()).unwrap_err().cause,
        &["was stopped"],
    );
}
