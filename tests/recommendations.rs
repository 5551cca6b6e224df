//! The recommender and its template.

use chrono::{Days, NaiveDate};
use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::recommend::{Interactions, ItemModel, Recommended, Recommender, Tz};

use crate::support::{Sandbox, assert_has, lines};

/// From each purchase's customer, item and day.
fn purchases(rows: impl IntoIterator<Item = (u32, String, u64)>) -> Interactions {
    let rows = Vec::from_iter(rows);
    let rows = df!(
        "customer_id" => Vec::from_iter(rows.iter().map(|row| row.0)),
        "item_id" => Vec::from_iter(rows.iter().map(|row| row.1.as_str())),
        "occurred_at" => Vec::from_iter(rows.iter().map(|row| NaiveDate::default() + Days::new(row.2))),
    );
    Interactions::new(rows.unwrap(), Tz::UTC).unwrap()
}

fn recommend(
    recommender: Recommender,
    rows: impl IntoIterator<Item = (u32, String, u64)>,
) -> Recommended {
    recommender.recommend(&purchases(rows)).unwrap()
}

fn of(list: LazyFrame, column: &str, id: &str) -> Vec<String> {
    lines(&frame::collect(list.filter(col(column).eq(lit(id)))).unwrap())
}

#[test]
fn few_items_get_the_weights_of_ease_and_many_those_of_the_cosine() {
    let pairs = || {
        [(1, "a"), (1, "b"), (2, "a"), (2, "b"), (3, "a")]
            .map(|(customer, item)| (customer, item.to_owned(), 0))
    };
    // With two items, the weight of a for b is their 2 shared customers over a's 3 and the ridge
    // of 300.
    assert_eq!(
        of(
            recommend(Recommender::new(), pairs()).personal,
            "customer_id",
            "3"
        ),
        ["3,1,b,0.006601,goes with a"]
    );
    // 2 / (√3 × √2 + 10)
    let others = (10..5_010).map(|number| (number, format!("x{number}"), 0));
    let many = recommend(Recommender::new().top(2), pairs().into_iter().chain(others));
    assert_eq!(
        of(many.personal, "customer_id", "3"),
        ["3,1,b,0.160649,goes with a", "3,2,x10,,popular"]
    );
    assert_eq!(
        of(many.similar, "for_item_id", "b")[0],
        "b,1,a,0.160649,goes with b"
    );
}

#[test]
fn a_model_survives_json_and_ranks_for_later_customers() {
    let bought = |rows: &[(u32, &str)]| {
        purchases(
            rows.iter()
                .map(|&(customer, item)| (customer, item.to_owned(), 0)),
        )
    };
    let model = Recommender::new()
        .fit(&bought(&[(1, "a"), (1, "b"), (2, "a"), (2, "b"), (3, "a")]))
        .unwrap();
    let text = serde_json::to_string(&model).unwrap();
    let apply = |text: &str| {
        let model: ItemModel = serde_json::from_str(text).unwrap();
        Recommender::new().apply(&model, &bought(&[(7, "0 is new"), (7, "a"), (8, "z")]))
    };
    let lists = apply(&text).unwrap().personal;
    // 2 / 303, as above.
    assert_eq!(
        of(lists.clone(), "customer_id", "7"),
        ["7,1,b,0.006601,goes with a"]
    );
    assert_eq!(
        of(lists, "customer_id", "8"),
        ["8,1,a,,popular", "8,2,b,,popular"]
    );
    assert!(
        apply(&text.replace(",\"b\"", ""))
            .unwrap_err()
            .cause
            .contains("do not match its items")
    );
}

#[test]
fn a_model_that_loses_to_popularity_is_not_used() {
    // Those who have the hat used to buy the scarf. Later they buy what everyone else has.
    let early = (0..200).flat_map(|id| match id {
        ..10 => vec![(id, "hat", 0), (id, "scarf", 0)],
        10..50 => vec![(id, "hat", 0), (id, "tea", 100)],
        _ => vec![(id, "tea", 0)],
    });
    let early = early.map(|(id, item, day)| (id, item.to_owned(), day));
    // The test is of the lists as they are made: without the scarf both have the tea, and without
    // the tea neither does.
    for (blocked, hit_rate) in [("scarf", 1.0), ("tea", 0.0)] {
        let trial = recommend(Recommender::new().top(1).blocked([blocked]), early.clone())
            .trial
            .unwrap();
        assert_eq!([trial.hit_rate, trial.popularity_hit_rate], [hit_rate; 2]);
    }
    let lists = recommend(Recommender::new().top(1), early);
    let trial = lists.trial.unwrap();
    assert_eq!(
        (trial.customers, trial.hit_rate, trial.popularity_hit_rate),
        (40, 0.0, 1.0)
    );
    assert_eq!(of(lists.personal, "customer_id", "0"), ["0,1,tea,,popular"]);
}

#[test]
fn the_template_finds_the_planted_tastes_and_keeps_its_rules() {
    let shop = Sandbox::new();
    shop.ok("new recommendations . --set blocked=tea-00 --set most_per_category=6");
    shop.add_truth("shop");
    shop.ok("run");
    let metric = |name: &str| {
        shop.number(&format!(
            "select value from recommendation_metrics where name = '{name}'"
        ))
    };
    assert!(metric("hit_rate") > 2.0 * metric("popularity_hit_rate"));
    let hit_rate = format!("Hit rate in the test {:.1}%", 100.0 * metric("hit_rate"));
    assert_has(
        &shop.page(),
        &[
            &hit_rate,
            "Customers with a list 1,000",
            "Put the personal lists",
        ],
    );
    let joined = "from recommendations as r join items as i on i.item_id = r.item_id join truth as t on t.customer_id = r.customer_id";
    assert!(
        shop.number(&format!(
            "select avg(if(i.category = t.category, 1, 0)) {joined} where r.rank = 1"
        )) > 0.8
    );
    assert_eq!(
        shop.value(&format!(
            "select count(*), sum(i.stock = '0' or i.item_id = 'TEA-00') {joined}"
        )),
        "10000,0"
    );
    assert_eq!(
        shop.value(&format!(
            "select max(items) from (select count(*) as items {joined} group by r.customer_id, i.category)"
        )),
        "6"
    );
    let bought = "select count(*) from recommendations as r join interactions as e on e.customer_id = r.customer_id and e.item_id = r.item_id where e.event = 'purchase'";
    assert_eq!(shop.value(bought), "0");
    assert_eq!(
        shop.read("exports/recommendations/personal.csv")
            .lines()
            .count(),
        10_001
    );
    assert_eq!(
        shop.read("exports/recommendations/popular.csv")
            .lines()
            .count(),
        11
    );
}
