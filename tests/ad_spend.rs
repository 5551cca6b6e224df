//! Anomalies, plans and forecasts, against what the simulator planted.

use std::collections::{BTreeMap, BTreeSet};

use marketkit::ads::{Goal, Limits, Reallocation, anomalies, forecast};
use marketkit::core::{frame, money};
use marketkit::polars::prelude::*;

use crate::support::{Sandbox, assert_has, lines};

struct Planted {
    elasticity: f64,
    conversions_at_100: f64,
    odd_days: BTreeSet<String>,
}

/// A large account's exports as one table, and the truth by campaign.
fn simulated(seed: u64, campaigns: u32) -> (DataFrame, BTreeMap<String, Planted>) {
    let made = marketkit::simulate::simulator("large-account")
        .unwrap()
        .run(seed, Some(campaigns));
    let mut rows: Vec<[&str; 7]> = Vec::new();
    for (name, text) in &made.files {
        let cells = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let places = if name.contains("google") {
            [0, 2, 4, 6, 7, 8]
        } else {
            [1, 0, 2, 4, 6, 7]
        };
        let own = cells
            .filter(|cells| cells.len() > 8 && cells[places[0]].starts_with("2025"))
            .map(|cells| places.map(|place| cells[place]));
        rows.extend(
            own.map(|[day, campaign, spend, clicks, conversions, revenue]| {
                [name, day, campaign, spend, clicks, conversions, revenue]
            }),
        );
    }
    let number = |name: &str, place: usize| {
        frame::float_column(
            name,
            rows.iter().map(|row| row[place].parse::<f64>().unwrap()),
        )
    };
    let days = Column::new(
        "period_start".into(),
        rows.iter()
            .map(|row| row[1].parse().unwrap())
            .collect::<Vec<chrono::NaiveDate>>(),
    );
    let texts = [("platform", 0), ("campaign", 2)]
        .map(|(name, place)| frame::text_column(name, rows.iter().map(|row| row[place])));
    let columns = [
        days,
        number("spend", 3),
        number("clicks", 4),
        number("conversions", 5),
        number("revenue", 6),
    ]
    .into_iter()
    .chain(texts)
    .collect();
    let planted = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        (
            cells[0].into(),
            Planted {
                elasticity: cells[1].parse().unwrap(),
                conversions_at_100: cells[2].parse().unwrap(),
                odd_days: cells[3].split_whitespace().map(str::to_owned).collect(),
            },
        )
    };
    (
        DataFrame::new_infer_height(columns).unwrap(),
        made.truth.unwrap().lines().skip(1).map(planted).collect(),
    )
}

#[test]
fn planted_spikes_are_found_with_few_false_alarms() {
    let (rows, truth) = simulated(3, 200);
    let found = anomalies(rows.clone()).unwrap();
    let flagged: BTreeSet<String> = lines(&found.select(["campaign", "day"]).unwrap())
        .into_iter()
        .collect();
    let planted: BTreeSet<String> = truth
        .iter()
        .flat_map(|(name, own)| own.odd_days.iter().map(move |day| format!("{name},{day}")))
        .collect();
    let (recall, false_alarms) = (
        flagged.intersection(&planted).count() as f64 / planted.len() as f64,
        flagged.difference(&planted).count(),
    );
    println!(
        "recall {recall:.3} of {}, and a false alarm in {} campaign days",
        planted.len(),
        rows.height() / false_alarms.max(1)
    );
    assert!(recall >= 0.9 && false_alarms * 200 < rows.height());
}

#[test]
fn forecasts_of_unseen_weeks_cover_about_nine_in_ten() {
    let mut covered: BTreeMap<String, Vec<bool>> = BTreeMap::new();
    for seed in 0..25 {
        let (rows, _) = simulated(seed, 16);
        let is_past =
            col("period_start").lt(lit("2025-04-28".parse::<chrono::NaiveDate>().unwrap()));
        let later = rows
            .clone()
            .lazy()
            .filter(is_past.clone().not())
            .group_by([col("platform"), col("campaign")])
            .agg([
                col("period_start").min(),
                col("period_start").max().alias("period_end"),
                col("spend").sum().alias("planned_spend"),
                col("conversions").sum(),
                col("revenue").sum(),
            ]);
        let made = forecast(rows.lazy().filter(is_past), later.clone()).unwrap();
        let seen = when(col("metric").eq(lit("revenue")))
            .then(col("revenue"))
            .otherwise(col("conversions"));
        let judged = made
            .campaigns
            .lazy()
            .inner_join(later, col("campaign"), col("campaign"))
            .select([
                col("metric"),
                seen.is_between(col("lower"), col("upper"), ClosedInterval::Both)
                    .alias("hit"),
            ]);
        for line in lines(&judged.collect().unwrap()) {
            covered
                .entry(line.split(',').next().unwrap().into())
                .or_default()
                .push(line.ends_with("true"));
        }
    }
    for (metric, hits) in &covered {
        let coverage = hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64;
        println!("{metric}: {coverage:.3} of {}", hits.len());
        assert!((0.85..=0.95).contains(&coverage) && hits.len() == 400);
    }
}

#[test]
fn a_plan_spends_its_budget_within_its_limits_and_does_no_worse_under_the_planted_curves() {
    let mut gains = Vec::new();
    for seed in 0..20 {
        let (rows, truth) = simulated(seed, 8);
        let (budget, limit) = (
            60_000.01 + 1_000.0 * seed as f64,
            Limits {
                min: None,
                max: Some(4_000.0),
            },
        );
        for is_given in [false, true] {
            let usual = Reallocation::new()
                .goal(Goal::Conversions)
                .follows_demand([""; 0]);
            let plan = if is_given {
                usual.budget(budget).limits("brand search", limit)
            } else {
                usual
            }
            .plan(rows.clone())
            .unwrap();
            let [planned, current] = ["planned_spend", "current_spend"].map(|name| {
                frame::floats(&plan, name)
                    .unwrap()
                    .into_iter()
                    .flatten()
                    .collect::<Vec<f64>>()
            });
            let [total, today] = ["planned_spend", "current_spend"]
                .map(|name| money::total(plan.column(name).unwrap()).unwrap());
            assert_eq!(
                total,
                if is_given {
                    money::Money::from_f64(budget)
                } else {
                    today
                }
            );
            let (scale, mut gain) = (total.to_f64() / today.to_f64(), 0.0);
            for ((name, planned), current) in frame::texts(&plan, "campaign")
                .unwrap()
                .into_iter()
                .flatten()
                .zip(planned)
                .zip(current)
            {
                assert!(
                    if is_given && name == "Brand search" {
                        planned <= 4_000.0
                    } else {
                        (planned / current / scale - 1.0).abs() < 0.300_1
                    },
                    "{name}"
                );
                let result = |spend: f64| {
                    28.0 * truth[name].conversions_at_100
                        * (spend / 2_800.0).powf(truth[name].elasticity)
                };
                gain += result(planned) - result(current);
            }
            gains.extend((!is_given).then_some(gain));
        }
    }
    println!("gains in conversions: {gains:.0?}");
    assert!(gains.iter().all(|&gain| gain > 0.0));
    let too_little = Reallocation::new().budget(100.0).limits(
        "Shopping",
        Limits {
            min: Some(500.0),
            max: None,
        },
    );
    assert_has(
        &too_little.plan(simulated(1, 8).0).unwrap_err().cause,
        &["the budget is 100.00", "at least"],
    );
}

#[test]
fn the_template_finds_the_planted_winners_and_keeps_its_proposals_as_they_were_made() {
    let shop = Sandbox::template("ad-spend");
    shop.ok("run --as-of 2025-11-16");
    let first = "select campaign, planned_spend from proposal_review where period_start = '2025-11-17' order by 1";
    let proposed = shop.query(first);
    assert_eq!(
        proposed,
        shop.query("select campaign, planned_spend from budget_proposal order by 1")
    );
    shop.edit(
        "jobs/ad-spend.toml",
        "most_change = 0.3",
        "most_change = 0.1",
    );
    shop.ok("run --full-refresh");
    assert_eq!(shop.query(first), proposed);
    let seen = "select sum(spend), sum(conversions) from ads where period_start between '2025-11-17' and '2025-12-14'";
    let reviewed = "select cast(sum(actual_spend) as decimal(18, 2)), cast(sum(actual_conversions) as decimal(18, 2)) from proposal_review where days_seen = 28";
    assert_eq!(shop.value(reviewed), shop.value(seen));

    let verdicts = "select campaign, verdict from campaign_verdicts where campaign in ('Brand search', 'Retargeting', 'Generic search', 'Lookalikes') order by 1";
    assert_eq!(
        shop.value(verdicts),
        "Brand search,winner|Generic search,loser|Lookalikes,loser|Retargeting,winner"
    );
    assert_eq!(
        shop.read("exports/ad-spend/budget_proposal.csv")
            .lines()
            .count(),
        9
    );
    assert_has(
        &shop.read("reports/index.html"),
        &[
            "Spikes and drops",
            "Budget proposal",
            "How the forecast did on the past",
            "Earlier proposals",
        ],
    );

    for (target, winners) in [
        ("target_cpa=1", "0"),
        ("target_cpa=500", "8"),
        ("target_roas=0.05", "8"),
    ] {
        let other = Sandbox::new();
        other.ok(&format!("new ad-spend . --set {target} --run"));
        assert_eq!(
            other.value("select count(*) from campaign_verdicts where verdict = 'winner'"),
            winners
        );
    }
}

#[test]
fn exports_that_cover_different_days_do_not_look_like_a_change() {
    // Each platform spends 100 a day on 4 conversions, on these days of the year and with this
    // revenue.
    let figures = |template: &str, exports: &[(&str, std::ops::Range<u64>, &str)]| {
        let (shop, mut text) = (
            Sandbox::new(),
            String::from("date,platform,campaign,spend,conversions,revenue\n"),
        );
        for (platform, days, revenue) in exports {
            for day in days.clone() {
                let date =
                    chrono::NaiveDate::from_ymd_opt(2025, 1, 1).unwrap() + chrono::Days::new(day);
                text += &format!("{date},{platform},Sale,100,4,{revenue}\n");
            }
        }
        shop.write("ads.csv", text);
        shop.ok(&format!("new {template} . --data ads=ads.csv --run"));
        shop.read("reports/index.html")
    };
    // A and B count up to the end of B, which has no revenue. C is too far behind.
    let page = figures(
        "ad-spend",
        &[("A", 0..70, "300"), ("B", 0..65, ""), ("C", 0..45, "100")],
    );
    assert_has(
        &page,
        &[
            "<b>5,600</b>",
            "<b>224</b>",
            "<b>25.00</b>",
            "<b>3.00</b>",
            "against the 4 weeks before",
        ],
    );
    assert_has(&page, &["end on 2025-03-06", "leave out C"]);
    assert!(!page.contains(">▼ "));

    let late = [("A", 0..70, "300"), ("B", 40..70, "200")];
    let page = figures("ad-spend", &late);
    assert_has(
        &page,
        &["<b>5,600</b>", "<b>2.50</b>", "only starts on 2025-02-10"],
    );
    assert!(!page.contains(">▲ "));
    let page = figures("campaign-reporting", &late);
    assert!(page.contains("<b>14,000</b>") && !page.contains(">▲ "));
}
