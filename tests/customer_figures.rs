//! Segments, churn, lifetime value and clusters that mean what they say, in shops with very
//! different rhythms.

use chrono::{Days, NaiveDate};
use marketkit::kmeans::{KMeans, Skew};
use marketkit::polars::prelude::*;
use rand::Rng;

use crate::support::{Sandbox, assert_has, random};

fn days_ago(days: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2025, 12, 31).unwrap() - Days::new(days)
}

/// Forty customers who buy every `gap` days for `years`, and `others` with the days ago of their
/// purchases.
fn shop(template: &str, gap: u64, years: u64, others: &[(&str, Vec<u64>)]) -> Sandbox {
    let regular = |id: u64| {
        (
            format!("c{id}"),
            (id * gap / 40..365 * years).step_by(gap as usize).collect(),
        )
    };
    let customers = (0..40).map(regular).chain(
        others
            .iter()
            .map(|(id, days)| (id.to_string(), days.clone())),
    );
    let rows: String = customers
        .flat_map(|(id, days): (String, Vec<u64>)| {
            days.into_iter()
                .map(move |ago| format!("{id},{},20\n", days_ago(ago)))
        })
        .collect();
    let shop = Sandbox::new();
    shop.write("o.csv", format!("customer_id,date,amount\n{rows}"));
    shop.ok(&format!("new {template} . --data orders=o.csv"));
    shop
}

#[test]
fn segments_go_by_the_shops_own_rhythm() {
    const OTHERS: &str =
        "select customer_id, segment from customer_rfm where customer_id not like 'c%' order by 1";
    const GONE: &str = "select count(*) from customer_rfm where customer_id like 'c%' and segment in ('At risk', 'Cannot lose', 'Lost', 'Hibernating')";
    let every = |from: u64, to: u64, gap: usize| (from..to).step_by(gap).collect::<Vec<u64>>();
    let grocer = shop(
        "rfm",
        7,
        1,
        &[
            ("away", every(40, 365, 3)),
            ("first", vec![3, 10]),
            ("monthly", every(0, 365, 30)),
        ],
    );
    grocer.ok("run --select customer_rfm");
    assert_eq!(
        grocer.value(OTHERS),
        "away,Cannot lose|first,New|monthly,Promising"
    );
    let furniture = shop(
        "rfm",
        400,
        6,
        &[("first", vec![150]), ("recent", every(40, 2_000, 200))],
    );
    furniture.ok("run --select customer_rfm");
    assert_eq!(furniture.value(OTHERS), "first,New|recent,Champions");
    assert_eq!([grocer.value(GONE), furniture.value(GONE)], ["0", "0"]);
}

#[test]
fn a_short_export_makes_nobody_new_or_overdue() {
    // Purchases come once in 30 days on average, and the export has 30 days.
    let mut random = random(3);
    let days = (0..2_000).flat_map(|id| (0..30).map(move |ago| (id, ago)));
    let rows: String = days
        .filter(|_| random.gen_bool(1.0 / 30.0))
        .map(|(id, ago)| format!("c{id},{},20\n", days_ago(ago)))
        .collect();
    let shop = Sandbox::new();
    shop.write("o.csv", format!("customer_id,date,amount\n{rows}"));
    shop.ok("new rfm . --data orders=o.csv --run");
    assert_eq!(
        shop.value("select count(*) from customer_rfm where is_new or activity_score < 3"),
        "0"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &["too short to tell who is new"],
    );
}

#[test]
fn the_horizon_of_churn_suits_the_shop_and_the_page_defines_it() {
    for (gap, years, horizon) in [(7, 1, 14.0), (100, 3, 120.0)] {
        let shop = shop("churn-features", gap, years, &[]);
        shop.ok("run");
        assert_eq!(
            shop.number("select outcome_end - cutoff from cutoffs where part = 'test'"),
            horizon
        );
        let page = shop.read("reports/index.html");
        assert_has(&page, &[&format!("buy nothing in the next {horizon} days")]);
    }
}

#[test]
fn auto_cuts_one_long_cloud_finer_than_two_and_keeps_two_that_are_apart() {
    let mut random = random(1);
    let mut noise = || (0..12).map(|_| random.gen_range(-0.5..0.5)).sum::<f64>();
    let mut count = |place: &mut dyn FnMut(u32, f64) -> f64| {
        let points: Vec<[f64; 2]> = (0..2_000)
            .map(|row| [place(row, noise()); 2].map(|own| own + noise()))
            .collect();
        let rows = df!("a" => points.iter().map(|own| own[0]).collect::<Vec<_>>(), "b" => points.iter().map(|own| own[1]).collect::<Vec<_>>());
        KMeans::new(["a", "b"])
            .skew(Skew::None)
            .fit(rows.unwrap())
            .unwrap()
            .clusters()
            .len()
    };
    assert!((3..=6).contains(&count(&mut |_, noise| 4.0 * noise)));
    assert_eq!(count(&mut |row, _| 3.0 * f64::from(row % 2)), 2);
}

#[test]
fn a_model_that_leans_on_who_is_in_a_side_table_says_so() {
    let shop = Sandbox::new();
    let has_converted = |lead: u32| lead.is_multiple_of(4);
    let leads: String = (0..400)
        .map(|lead| format!("l{lead},k{lead},{}\n", has_converted(lead)))
        .collect();
    let listed = (0..400).filter(|&lead| has_converted(lead) || lead % 8 == 1);
    let companies: String = listed
        .map(|lead| format!("k{lead},{}\n", 10 + lead % 7))
        .collect();
    shop.write(
        "leads.csv",
        format!("lead_id,company_id,converted\n{leads}"),
    );
    shop.write(
        "companies.csv",
        format!("company_id,employees\n{companies}"),
    );
    let said =
        shop.ok("new lead-scoring . --data leads=leads.csv --data companies=companies.csv --run");
    assert_has(
        &said,
        &["appears in companies at all: 66.7% of those who do convert, and 0% of the others"],
    );
}
