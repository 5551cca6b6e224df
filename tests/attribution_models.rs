//! The attribution models as library calls, against sums by hand and slow references.

use std::collections::BTreeMap;

use marketkit::attribution::{
    BudgetMoves, ChannelRule, Channels, Credit, Links, Markov, Paths, Rule, Shapley, Weights,
    Window, Windows, accuracy, compare_models, returns,
};
use marketkit::core::calendar::{self, DAY};
use marketkit::core::{Tz, frame, money};
use marketkit::polars::prelude::*;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::support::{assert_has, lines, random, sorted};

/// Customer, day, channel and kind.
type Touch<'a> = (&'a str, f64, &'a str, &'a str);
/// Id, customer, day and value.
type Sale<'a> = (&'a str, &'a str, f64, f64);

fn times(name: &str, days: impl Iterator<Item = f64>) -> Column {
    calendar::timestamps(
        name,
        days.map(|day| Some(20_000 * DAY + (day * DAY as f64).round() as i64))
            .collect(),
        Tz::UTC,
    )
}

fn texts<'a>(name: &str, values: impl Iterator<Item = &'a str>) -> Column {
    Column::new(
        name.into(),
        values
            .map(|value| Some(value).filter(|value| !value.is_empty()))
            .collect::<Vec<_>>(),
    )
}

fn touches(rows: &[Touch]) -> DataFrame {
    let columns = [
        texts("customer_id", rows.iter().map(|row| row.0)),
        times("touched_at", rows.iter().map(|row| row.1)),
        texts("channel", rows.iter().map(|row| row.2)),
        texts("kind", rows.iter().map(|row| row.3)),
    ];
    DataFrame::new_infer_height(columns.into()).unwrap()
}

fn sales(rows: &[Sale]) -> DataFrame {
    let columns = [
        texts("conversion_id", rows.iter().map(|row| row.0)),
        texts("customer_id", rows.iter().map(|row| row.1)),
        times("converted_at", rows.iter().map(|row| row.2)),
        frame::float_column("value", rows.iter().map(|row| row.3)),
    ];
    DataFrame::new_infer_height(columns.into()).unwrap()
}

/// One customer's touches, a day apart, and a sale of 100 on the day of the last.
fn journey(channels: &str) -> (DataFrame, DataFrame) {
    let rows: Vec<Touch> = channels
        .split(' ')
        .zip(0..)
        .map(|(channel, day)| ("c", f64::from(day), channel, ""))
        .collect();
    (
        touches(&rows),
        sales(&[("1", "c", rows.len() as f64 - 1.0, 100.0)]),
    )
}

fn floats(rows: &DataFrame, name: &str) -> Vec<f64> {
    rows.column(name)
        .unwrap()
        .cast(&DataType::Float64)
        .unwrap()
        .f64()
        .unwrap()
        .iter()
        .flatten()
        .collect()
}

fn by_channel(credit: &Credit, measure: &str) -> BTreeMap<String, f64> {
    let rows = credit.by_channel().unwrap();
    lines(&rows.select(["channel"]).unwrap())
        .into_iter()
        .zip(floats(&rows, measure))
        .collect()
}

/// Such as `a 60, b 40`, in cents and without the channels that get nothing.
fn values(credit: &Credit) -> String {
    let shown = by_channel(credit, "value")
        .into_iter()
        .filter(|(_, value)| *value != 0.0);
    shown
        .map(|(channel, value)| format!("{channel} {}", (value * 100.0).round() / 100.0))
        .collect::<Vec<_>>()
        .join(", ")
}

fn rule(name: &str) -> Rule {
    Rule::standard()
        .into_iter()
        .find(|rule| rule.name() == name)
        .unwrap()
}

fn linked(links: &Links) -> Vec<String> {
    lines(&links.table().select(["conversion_id", "channel"]).unwrap())
}

fn paths(rows: &[(&str, f64, f64)]) -> Paths {
    let columns = [
        texts("path", rows.iter().map(|row| row.0)),
        frame::float_column("conversions", rows.iter().map(|row| row.1)),
        frame::float_column("non_conversions", rows.iter().map(|row| row.2)),
    ];
    Paths::read(DataFrame::new_infer_height(columns.into()).unwrap(), None).unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not {expected}"
    );
}

#[test]
fn each_rule_gives_its_stated_shares() {
    let fifty = Windows::new()
        .link(
            touches(&[
                ("c", 0.0, "a", ""),
                ("c", 3.0, "b", ""),
                ("c", 9.0, "c", ""),
                ("c", 9.0, "d", ""),
            ]),
            sales(&[("1", "c", 9.0, 50.0)]),
        )
        .unwrap();
    assert_eq!(
        values(&rule("time_decay").credit(&fifty).unwrap()),
        "a 6.92, b 9.32, c 16.88, d 16.88"
    );
    assert_eq!(
        values(&rule("j_shaped").credit(&fifty).unwrap()),
        "a 10, b 5, c 5, d 30"
    );

    for (model, channels, expected) in [
        ("first_touch", "a b c", "a 100"),
        ("last_touch", "a b c", "c 100"),
        ("linear", "a b a b", "a 50, b 50"),
        ("u_shaped", "a b c d", "a 40, b 10, c 10, d 40"),
        ("u_shaped", "a b", "a 50, b 50"),
        ("j_shaped", "a b", "a 25, b 75"),
        ("j_shaped", "a", "a 100"),
        ("inverse_j", "a b", "a 75, b 25"),
        ("inverse_j", "a b c", "a 60, b 20, c 20"),
        ("last_non_direct", "a b Direct (direct)", "b 100"),
        ("last_non_direct", "direct DIRECT", "DIRECT 100"),
    ] {
        let (touches, sales) = journey(channels);
        assert_eq!(
            values(
                &rule(model)
                    .credit(&Windows::new().link(touches, sales).unwrap())
                    .unwrap()
            ),
            expected,
            "{model}"
        );
    }

    let (touches, sales) = journey("a b c");
    let weights = Weights {
        positions: Some([30.0, 20.0, 50.0]),
        channels: [("C".into(), 3.0)].into(),
        ..Weights::default()
    };
    assert_eq!(
        values(
            &Rule::Custom("mine".into(), weights)
                .credit(&Windows::new().link(touches, sales).unwrap())
                .unwrap()
        ),
        "a 15, b 10, c 75"
    );
}

#[test]
fn w_shaped_peaks_at_the_milestone_and_needs_one() {
    let credit = |channels: &str, day: f64| {
        let ((touches, sales), milestones) = (
            journey(channels),
            DataFrame::new_infer_height(vec![
                texts("customer_id", ["c"].into_iter()),
                times("reached_at", [day].into_iter()),
            ]),
        );
        Rule::WShaped
            .credit(
                &Windows::new()
                    .milestones(milestones.unwrap())
                    .link(touches, sales)
                    .unwrap(),
            )
            .map(|credit| values(&credit))
    };
    assert_eq!(
        credit("a b c d e", 2.5).unwrap(),
        "a 30, b 5, c 30, d 5, e 30"
    );
    assert_eq!(credit("a b c", 0.0).unwrap(), "a 60, b 10, c 30");
    assert_eq!(credit("a b c", 1.0).unwrap(), "a 33.33, b 33.33, c 33.33");
    assert_has(
        &credit("a b c", 2.5).unwrap_err().cause,
        &["w_shaped", "no conversion has a milestone"],
    );
}

#[test]
fn a_window_holds_both_its_ends_and_differs_by_kind_and_channel() {
    let tick = 1.0 / DAY as f64;
    let all = touches(&[
        ("c", 10.0 - tick, "early", ""),
        ("c", 10.0, "first", ""),
        ("c", 38.0, "ad", "View"),
        ("c", 39.0, "seen", "view"),
        ("c", 40.0, "last", ""),
        ("c", 40.0 + tick, "late", ""),
    ]);
    let link = |windows: Windows| {
        linked(
            &windows
                .link(
                    all.clone(),
                    sales(&[
                        ("1", "c", 40.0, 5.0),
                        ("2", "nobody", 41.0, 5.0),
                        ("3", "", 1.0, 5.0),
                    ]),
                )
                .unwrap(),
        )
    };
    assert_eq!(
        link(Windows::new()),
        [
            "3,(unattributed)",
            "1,first",
            "1,ad",
            "1,seen",
            "1,last",
            "2,(unattributed)"
        ]
    );
    let window = |channel: Option<&str>, kind: Option<&str>, length: &str| Window {
        channel: channel.map(Into::into),
        kind: kind.map(Into::into),
        lookback: length.parse().unwrap(),
    };
    let own = Windows::new()
        .window(window(None, Some("view"), "1d"))
        .window(window(Some("Early"), None, "90d"));
    assert_eq!(link(own)[1..5], ["1,early", "1,first", "1,seen", "1,last"]);
}

#[test]
fn a_refund_takes_back_the_credit_of_its_own_conversion() {
    let all = touches(&[
        ("c", 0.0, "a", ""),
        ("c", 50.0, "b", ""),
        ("c", 59.0, "z", ""),
    ]);
    let credit = |refund: Sale| {
        let links = Windows::new()
            .link(
                all.clone(),
                sales(&[("1", "c", 1.0, 100.0), ("2", "c", 51.0, 150.0), refund]),
            )
            .unwrap();
        let credit = Rule::LastTouch.credit(&links).unwrap();
        (
            values(&credit),
            by_channel(&credit, "conversions")
                .into_values()
                .sum::<f64>(),
        )
    };
    assert_eq!(credit(("1", "c", 60.0, -100.0)), ("b 150".into(), 1.0));
    assert_eq!(credit(("1", "", 60.0, -30.0)), ("a 70, b 150".into(), 2.0));
    assert_eq!(credit(("", "c", 60.0, -100.0)), ("b 150".into(), 1.0));
    assert_eq!(
        credit(("note-7", "c", 60.0, -20.0)),
        ("a 100, b 130".into(), 2.0)
    );
    assert_eq!(
        credit(("", "other", 60.0, -20.0)),
        ("(unattributed) -20, a 100, b 150".into(), 2.0)
    );
    assert_eq!(credit(("2", "c", 51.0, 25.0)), ("a 100, b 175".into(), 2.0));
}

#[test]
fn random_journeys_agree_with_a_slow_reference_conserve_credit_and_ignore_row_order() {
    for seed in 0..40 {
        let (mut random, customers) = (
            random(seed),
            [
                "ann",
                "bob",
                "a customer with a long id",
                "a customer with a long id too",
            ],
        );
        let ids: Vec<String> = (0..8).map(|id| id.to_string()).collect();
        let mut all: Vec<Touch> = (0..40)
            .map(|_| {
                (
                    *customers.choose(&mut random).unwrap(),
                    f64::from(random.gen_range(0..25)),
                    *["a", "b > c", "d e", "Direct"].choose(&mut random).unwrap(),
                    *["click", "view"].choose(&mut random).unwrap(),
                )
            })
            .collect();
        let mut sold: Vec<Sale> = ids
            .iter()
            .map(|id| {
                (
                    id.as_str(),
                    *customers.choose(&mut random).unwrap(),
                    f64::from(random.gen_range(0..30)),
                    f64::from(random.gen_range(1..10_000)) / 100.0,
                )
            })
            .collect();
        let reuse = seed % 2 == 0;
        let windows = Windows::new()
            .lookback("7d".parse().unwrap())
            .reuse_touches(reuse)
            .window(Window {
                channel: None,
                kind: Some("view".into()),
                lookback: "2d".parse().unwrap(),
            });

        let mut expected: BTreeMap<(&str, String), f64> = BTreeMap::new();
        for sale in &sold {
            let is_taken = |touch: &Touch| {
                sold.iter().any(|other| {
                    other.1 == sale.1 && other.2 >= touch.1 && (other.2, other.0) < (sale.2, sale.0)
                })
            };
            let counts = |touch: &&Touch| {
                touch.0 == sale.1
                    && (0.0..=if touch.3 == "view" { 2.0 } else { 7.0 })
                        .contains(&(sale.2 - touch.1))
                    && (reuse || !is_taken(touch))
            };
            let mut own: Vec<&Touch> = all.iter().filter(counts).collect();
            own.sort_by(|a, b| (a.1, a.2).partial_cmp(&(b.1, b.2)).unwrap());
            let (count, decay) = (own.len() as f64, |touch: &Touch| {
                0.5_f64.powf((sale.2 - touch.1) / 7.0)
            });
            for model in [
                "first_touch",
                "last_touch",
                "linear",
                "time_decay",
                "u_shaped",
            ] {
                own.is_empty().then(|| {
                    *expected
                        .entry((model, "(unattributed)".into()))
                        .or_default() += sale.3
                });
                for (index, touch) in own.iter().enumerate() {
                    let (is_first, is_last) = (index == 0, index + 1 == own.len());
                    let share = match model {
                        "first_touch" => f64::from(is_first),
                        "last_touch" => f64::from(is_last),
                        "time_decay" => {
                            decay(touch) / own.iter().map(|touch| decay(touch)).sum::<f64>()
                        }
                        "u_shaped" if count > 2.0 => {
                            if is_first || is_last {
                                0.4
                            } else {
                                0.2 / (count - 2.0)
                            }
                        }
                        _ => 1.0 / count,
                    };
                    *expected.entry((model, touch.2.into())).or_default() += share * sale.3;
                }
            }
        }
        let links = windows.link(touches(&all), sales(&sold)).unwrap();
        for ((model, channel), value) in expected {
            assert_near(
                by_channel(&rule(model).credit(&links).unwrap(), "value")[&channel],
                value,
                1e-4,
            );
        }

        let every_model = |all: &[Touch], sold: &[Sale]| {
            let links = windows.link(touches(all), sales(sold)).unwrap();
            let paths = Paths::of_journeys(touches(all), &links).unwrap();
            let rules = Rule::standard()
                .into_iter()
                .filter_map(|rule| rule.credit(&links).ok());
            let credits = rules.chain([
                Markov::new()
                    .order(2)
                    .resamples(0)
                    .fit(&paths)
                    .unwrap()
                    .credit(&links),
                Shapley::fit(&paths).credit(&links).credit,
            ]);
            credits
                .map(|credit| {
                    (
                        frame::collect(credit.by_touch().unwrap()).unwrap(),
                        credit.by_channel().unwrap(),
                    )
                })
                .collect::<Vec<_>>()
        };
        let (credits, total) = (
            every_model(&all, &sold),
            money::total(sales(&sold).column("value").unwrap()).unwrap(),
        );
        for (by_touch, by_channel) in credits.iter().filter(|_| seed < 10) {
            let sums = by_touch
                .clone()
                .lazy()
                .group_by([col("conversion_id")])
                .agg([col("conversions").sum(), col("value").sum()])
                .collect()
                .unwrap();
            assert_eq!(
                sorted(lines(&sums)),
                sold.iter()
                    .map(|sale| format!("{},1.00,{:.2}", sale.0, sale.3))
                    .collect::<Vec<_>>()
            );
            assert_eq!(
                money::total(by_channel.column("value").unwrap()).unwrap(),
                total
            );
            assert_eq!(
                lines(
                    &by_channel
                        .clone()
                        .lazy()
                        .select([col("conversions").sum()])
                        .collect()
                        .unwrap()
                ),
                ["8.00"]
            );
            assert!(
                [by_touch, by_channel]
                    .iter()
                    .flat_map(|rows| [floats(rows, "value"), floats(rows, "conversions")])
                    .flatten()
                    .all(|credit| credit >= 0.0)
            );
        }
        all.shuffle(&mut random);
        sold.shuffle(&mut random);
        assert!(
            seed >= 10 || every_model(&all, &sold) == credits,
            "seed {seed}"
        );
    }
}

#[test]
fn touches_outside_every_window_are_the_journeys_that_failed() {
    let all = touches(&[
        ("c", 0.0, "a", ""),
        ("c", 40.0, "b", ""),
        ("c", 45.0, "a", ""),
        ("c", 47.0, "z", ""),
        ("d", 0.0, "b", ""),
        ("d", 31.0, "a", ""),
        ("d", 61.0, "b", ""),
    ]);
    let links = Windows::new()
        .link(
            all.clone(),
            sales(&[("1", "c", 46.0, 9.0), ("2", "e", 46.0, 1.0)]),
        )
        .unwrap();
    let table = Paths::of_journeys(all.clone(), &links)
        .unwrap()
        .table()
        .unwrap()
        .select(["path", "conversions", "non_conversions"])
        .unwrap();
    assert_eq!(
        lines(&table),
        [
            ",1.00,0.00",
            "a,0.00,1.00",
            "a > b,0.00,1.00",
            "b,0.00,1.00",
            "b > a,1.00,0.00",
            "z,0.00,1.00"
        ]
    );
}

/// The chance of converting without `removed`, by repeating the chain's moves until nothing is
/// left.
fn slow_chance(rows: &[(Vec<&str>, f64, f64)], order: usize, removed: &str) -> f64 {
    let mut moves = BTreeMap::<&[&str], Vec<(Result<_, f64>, f64)>>::new();
    for (path, conversions, others) in rows {
        let state = |length: usize| &path[length.saturating_sub(order)..length];
        (0..path.len()).for_each(|at| {
            moves
                .entry(state(at))
                .or_default()
                .push((Ok(state(at + 1)), conversions + others))
        });
        moves
            .entry(state(path.len()))
            .or_default()
            .extend([(Err(1.0), *conversions), (Err(0.0), *others)]);
    }
    let mut chances: BTreeMap<&[&str], f64> = BTreeMap::new();
    for _ in 0..400 {
        for (state, moves) in moves.iter().filter(|(state, _)| !state.contains(&removed)) {
            let flow: f64 = moves
                .iter()
                .map(|(to, count)| {
                    count * to.map_or_else(|end| end, |to| chances.get(to).copied().unwrap_or(0.0))
                })
                .sum();
            chances.insert(
                state,
                flow / moves.iter().map(|(_, count)| count).sum::<f64>(),
            );
        }
    }
    chances[&[][..]]
}

#[test]
fn markov_agrees_with_a_slow_reference_at_any_order() {
    // Start goes to a in 2 of 3, a to b in 1 of 2, b converts in 1 of 2. Without a, 1/6 is left of
    // 1/3.
    let by_hand = Markov::new()
        .fit(&paths(&[
            ("a > b", 1.0, 0.0),
            ("a", 0.0, 1.0),
            ("b", 0.0, 1.0),
        ]))
        .unwrap();
    assert_eq!(
        (by_hand.removal_effect("a"), by_hand.removal_effect("b")),
        (Some(0.5), Some(1.0))
    );

    let (mut random, channels) = (random(3), ["a", "b", "c", "d"]);
    for order in [1, 2, 3, 9] {
        let mut row = |_| {
            (
                Vec::from_iter(
                    (0..random.gen_range(1..8)).map(|_| channels[random.gen_range(0..4)]),
                ),
                f64::from(random.gen_range(0..4)),
                f64::from(random.gen_range(1..9)),
            )
        };
        let rows: Vec<_> = (0..25).map(&mut row).collect();
        let written: Vec<String> = rows.iter().map(|row| row.0.join(" > ")).collect();
        let model = Markov::new()
            .order(order)
            .resamples(0)
            .fit(&paths(
                &written
                    .iter()
                    .zip(&rows)
                    .map(|(path, row)| (path.as_str(), row.1, row.2))
                    .collect::<Vec<_>>(),
            ))
            .unwrap();
        for channel in channels {
            assert_near(
                model.removal_effect(channel).unwrap(),
                1.0 - slow_chance(&rows, order, channel) / slow_chance(&rows, order, ""),
                1e-9,
            );
        }
    }
}

#[test]
fn markov_solves_a_journey_of_a_hundred_thousand_touches() {
    // Every way to a conversion but the four lone `c` passes both a and b.
    let endless = vec!["a > b"; 50_000].join(" > ");
    let model = Markov::new()
        .resamples(0)
        .fit(&paths(&[(&endless, 1.0, 0.0), ("c", 4.0, 3.0)]))
        .unwrap();
    for (channel, effect) in [("a", 0.2), ("b", 0.2), ("c", 0.8)] {
        assert_near(model.removal_effect(channel).unwrap(), effect, 1e-9);
    }
}

#[test]
fn markov_touches_add_up_to_its_channels_where_they_can() {
    let paths = paths(&[
        ("a > b", 30.0, 50.0),
        ("b > a > c", 40.0, 20.0),
        ("a", 5.0, 90.0),
        ("c > b", 25.0, 9.0),
    ]);
    let model = Markov::new().fit(&paths).unwrap();
    let (credit, effects) = (
        model.credit(&paths.links(Tz::UTC).unwrap()),
        floats(&model.removal_effects().unwrap(), "removal_effect"),
    );
    let sums = credit
        .by_touch()
        .unwrap()
        .group_by([col("channel")])
        .agg([col("conversions").sum()])
        .sort(["channel"], Default::default())
        .collect()
        .unwrap();
    assert_eq!(
        lines(&sums),
        lines(
            &credit
                .by_channel()
                .unwrap()
                .select(["channel", "conversions"])
                .unwrap()
        )
    );
    floats(&sums, "conversions")
        .into_iter()
        .zip(&effects)
        .for_each(|(credit, effect)| {
            assert_near(credit, 100.0 * effect / effects.iter().sum::<f64>(), 1e-6)
        });
}

#[test]
fn shapley_is_the_mean_over_every_order_of_joining() {
    // So many journeys that the rates stand alone: a adds (0.1 + 0.3) / 2 and b (0.2 + 0.4) / 2 to
    // 0.5.
    let many = paths(&[("a", 1e8, 9e8), ("b", 2e8, 8e8), ("b > a > b", 5e8, 5e8)]);
    let credit = by_channel(
        &Shapley::fit(&many)
            .credit(&many.links(Tz::UTC).unwrap())
            .credit,
        "conversions",
    );
    assert_near(credit["a"] / 1e8, 1.0 + 5.0 * 0.4, 1e-6);

    let few = paths(&[
        ("a", 3.0, 20.0),
        ("b > c", 2.0, 30.0),
        ("c", 0.0, 40.0),
        ("d > a", 9.0, 11.0),
        ("a > b > c > d", 1.0, 2.0),
        ("b", 4.0, 9.0),
    ]);
    let (game, mut added) = (Shapley::fit(&few), BTreeMap::<&str, f64>::new());
    for order in (0..256)
        .map(|code: usize| [0, 2, 4, 6].map(|shift| ["a", "b", "c", "d"][code >> shift & 3]))
        .filter(|order| (1..4).all(|at| !order[..at].contains(&order[at])))
    {
        (0..4).for_each(|at| {
            *added.entry(order[at]).or_default() +=
                game.worth(&order[..=at]) - game.worth(&order[..at])
        });
    }
    let longest = paths(&[("a > b > c > d", 1.0, 0.0)])
        .links(Tz::UTC)
        .unwrap();
    for (channel, share) in by_channel(&game.credit(&longest).credit, "conversions") {
        assert_near(
            share,
            added[channel.as_str()].max(0.0)
                / added.values().map(|added| added.max(0.0)).sum::<f64>(),
            1e-9,
        );
    }
}

#[test]
fn sampled_shapley_is_within_its_margin() {
    // Fifteen channels that each convert a tenth of journeys alone are alike, so each is owed a
    // fifteenth.
    let names: Vec<String> = (0..15).map(|channel| format!("c{channel:02}")).collect();
    let all = names.join(" > ");
    let paths = paths(
        &names
            .iter()
            .map(|name| (name.as_str(), 100.0, 900.0))
            .chain([(all.as_str(), 150.0, 39.0)])
            .collect::<Vec<_>>(),
    );
    let shared = Shapley::fit(&paths).credit(&paths.links(Tz::UTC).unwrap());
    let (table, sampled) = (shared.values().unwrap(), shared.sampled);
    let errors: Vec<(f64, f64)> = floats(&table, "conversions")
        .into_iter()
        .map(|credit| (credit - 110.0).abs())
        .zip(floats(&table, "sampling_margin"))
        .collect();
    assert_eq!(sampled, 150.0);
    assert!(
        errors
            .iter()
            .all(|(error, margin)| *error < 2.0 * margin && *margin < 0.5),
        "{errors:?}"
    );
    assert!(
        errors
            .iter()
            .filter(|(error, margin)| error <= margin)
            .count()
            >= 13,
        "{errors:?}"
    );
}

#[test]
fn accuracy_is_the_area_under_the_curve_on_later_journeys() {
    // Earlier, a beats b. Later, 30 of 40 conversions and 20 of 80 others are a: 0.75 · 0.75 +
    // (0.75 · 0.25 + 0.25 · 0.75) / 2.
    let rows = df!("path" => ["a", "b"], "conversions" => [130, 20], "non_conversions" => [120, 260], "later_conversions" => [30, 10], "later_non_conversions" => [20, 60]);
    let table = accuracy(&Paths::read(rows.unwrap(), None).unwrap(), 1).unwrap();
    assert_eq!(
        lines(&table.select(["model", "auc", "journeys"]).unwrap()),
        [
            "markov,0.75,120",
            "shapley,0.75,120",
            "number of touches,0.5,120"
        ]
    );
}

#[test]
fn paths_are_read_in_any_one_spelling_and_refused_in_two() {
    let read = |written: &[&str], separator| {
        let paths = Paths::read(
            df!("path" => written, "conversions" => vec![1; written.len()]).unwrap(),
            separator,
        )?;
        Ok::<_, marketkit::Error>(lines(&paths.table()?.select(["path", "conversions"])?))
    };
    for written in [
        "Paid Search > é",
        "Paid Search>é",
        "Paid Search -> é",
        "Paid Search→é",
        " Paid Search  >  é > ",
    ] {
        assert_eq!(
            read(&[written, written], None).unwrap(),
            ["Paid Search > é,2.00"]
        );
    }
    assert_has(
        &read(&["age>30 > mail"], None).unwrap_err().to_string(),
        &["both ` > `", "and `>`", "set `separator`"],
    );
    assert_eq!(
        read(&["age>30 > mail"], Some(" > ")).unwrap(),
        ["age\\>30 > mail,1.00"]
    );
    assert_has(
        &read(&["a, b"], None).unwrap_err().cause,
        &["may be several channels"],
    );
    assert_eq!(read(&["a, b\\"], Some(",")).unwrap(), ["a > b\\\\,1.00"]);
}

#[test]
fn channels_follow_the_default_groups_of_google_analytics() {
    let cases = [
        "google|cpc|||Paid Search",
        "www.Google.co.uk|organic|||Organic Search",
        "mail.google.com|referral|||Referral",
        "l.facebook.com|referral|||Organic Social",
        "ig|paid_social|||Paid Social",
        "youtube.com|cpv|||Paid Video",
        "google|cpc|Summer Shopping||Paid Shopping",
        "google|cpc|cross-network-max||Cross-network",
        "criteo|banner|||Display",
        "criteo|retargeting|||Paid Other",
        "(direct)|(none)|||Direct",
        "||||Direct",
        "|||Cj0K|Paid Search",
        "klaviyo|E-Mail|||Email",
        "awin|affiliate|||Affiliates",
        "app|web_push|||Mobile Push Notifications",
        "flyer|qr|||Unassigned",
        "bing|cpc|brand_uk||Brand",
    ];
    let column = |name: &str, at: usize| {
        texts(
            name,
            cases.iter().map(|case| case.split('|').nth(at).unwrap()),
        )
    };
    let rows = DataFrame::new_infer_height(vec![
        column("source", 0),
        column("medium", 1),
        column("campaign", 2),
        column("GCLID", 3),
    ])
    .unwrap();
    let channels =
        Channels::ga4().first(ChannelRule::new("Brand").site("search").campaign("brand.*"));
    let assign = |rows: &DataFrame| {
        lines(
            &channels
                .assign(rows.clone())
                .unwrap()
                .select([col("channel")])
                .collect()
                .unwrap(),
        )
    };
    assert_eq!(
        assign(&rows),
        cases.map(|case| case.rsplit('|').next().unwrap())
    );
    assert_eq!(
        assign(
            &rows
                .head(Some(2))
                .hstack(&[texts("channel", ["my sem", ""].into_iter())])
                .unwrap()
        ),
        ["my sem", "Organic Search"]
    );
}

#[test]
fn budget_moves_only_where_every_model_agrees() {
    let credit = df!(
        "model" => ["x", "x", "x", "x", "y", "y", "y", "y"],
        "channel" => ["Good", "Bad", "Moot", "(unattributed)", "Good", "Bad", "Moot", "(unattributed)"],
        "conversions" => [500, 100, 400, 7, 700, 200, 100, 7],
        "value" => [5_000, 1_000, 4_000, 70, 7_000, 2_000, 1_000, 70],
    )
    .unwrap();
    assert_eq!(
        lines(&compare_models(credit.clone()).unwrap().head(Some(1))),
        ["Good,0.6,0.5,x,0.7,y"]
    );
    let returns = returns(
        credit.clone(),
        df!("channel" => ["good", "Bad", "BAD", "Moot", "TV"], "spend" => [250, 200, 300, 250, 900]).unwrap(),
    )
    .unwrap();
    assert_eq!(
        lines(&returns.head(Some(4))),
        [
            "x,Bad,500.00,100.00,1000.00,5.0,2.0",
            "x,Good,250.00,500.00,5000.00,0.5,20.0",
            "x,Moot,250.00,400.00,4000.00,0.625,16.0",
            "x,TV,900.00,,,,"
        ]
    );
    let moves = |returns: LazyFrame| {
        lines(
            &BudgetMoves::new()
                .suggest(returns)
                .unwrap()
                .select(["channel", "change", "verdict"])
                .unwrap(),
        )
    };
    assert_eq!(
        moves(returns.clone().lazy()),
        [
            "Good,25.00,above average under every model",
            "Bad,-25.00,below average under every model",
            "Moot,0.00,the models disagree"
        ]
    );
    let tiny = returns
        .clone()
        .lazy()
        .with_column(col("conversions").cast(DataType::Float64) / lit(200.0));
    assert_eq!(moves(tiny)[0], "Bad,0.00,too few conversions to tell");
    assert_eq!(
        moves(returns.lazy().filter(col("model").eq(lit("x"))))[0],
        "Bad,0.00,one model has none to agree with"
    );
}

/// With equal spend and many conversions, a move pays with the chance Φ(ln(better / worse) / (0.5
/// √2)).
#[test]
fn a_budget_move_needs_the_same_chance_as_in_any_plan() {
    let changes = |better: i32, worse: i32| {
        let credit = df!(
            "model" => ["x", "x", "y", "y"],
            "channel" => ["A", "B", "A", "B"],
            "conversions" => [better, worse, better, worse],
            "value" => [better, worse, better, worse],
        );
        let returns = returns(
            credit.unwrap(),
            df!("channel" => ["A", "B"], "spend" => [100, 100]).unwrap(),
        )
        .unwrap();
        lines(
            &BudgetMoves::new()
                .suggest(returns)
                .unwrap()
                .select(["change"])
                .unwrap(),
        )
    };
    // 62% and 72%.
    assert_eq!(changes(111_000, 89_000), ["0.00", "0.00"]);
    assert_eq!(changes(120_000, 80_000), ["10.00", "-10.00"]);
}
