//! Features as of a date, lifetime value, and the template `churn-features`.

use rand::Rng;

use crate::support::{Sandbox, assert_has, random};

fn simulated(name: &str, customers: u32) -> String {
    let files = marketkit::simulate::simulator("shop")
        .unwrap()
        .run(2, Some(customers))
        .files;
    files.into_iter().find(|file| file.0 == name).unwrap().1
}

#[test]
fn features_are_those_worked_out_by_hand() {
    let shop = Sandbox::new();
    shop.write(
        "orders.csv",
        "order_id,customer_id,ordered_at,amount,discount\n1,a,2025-01-01,10,0.00\n1,a,2025-01-01,20,SAVE5\n2,a,2025-03-02,50,\n3,a,2025-03-03,-20,0\n\
         4,b,2025-03-01,5,10%\n5,c,2025-03-31,-5,no\n",
    );
    shop.write("events.csv", "user_id,timestamp,event\na,2025-03-30 10:00,view_item\na,2025-03-30 10:02,view_item\na,2025-03-30 10:03,cart\na,2025-03-30 12:00,page_view\n");
    assert_has(
        &shop.ok("new churn-features . --data orders=orders.csv --data events=events.csv --run"),
        &["No model is trained", "no lifetime value"],
    );
    let columns = "customer_id, recency_days, frequency, monetary, tenure_days, purchases_30d, purchases_90d, spend_30d, discount_share, sessions_30d, session_seconds, views_per_session";
    assert_eq!(
        shop.query(&format!(
            "select {columns} from customer_features order by 1"
        )),
        [
            "a,29,2,60.00,89,1,2,30.00,0.5,2,90.0,1.5",
            "b,30,1,5.00,30,0,1,0.00,1.0,,,"
        ]
    );
    assert_eq!(
        shop.value("select count(*), count(churned) from feature_rows"),
        "2,0"
    );
}

#[test]
fn no_row_after_a_cutoff_changes_its_features_and_increments_equal_a_rebuild() {
    let (orders, events) = (simulated("orders.csv", 200), simulated("events.csv", 200));
    let project = |orders: &str, events: &str| {
        let shop = Sandbox::new();
        shop.write("orders/a.csv", orders);
        shop.write("events/a.csv", events);
        shop.ok("new churn-features . --data orders=orders --data events=events");
        shop.ok("run --select feature_rows --select scaled_features --select feature_selection");
        shop
    };
    let shop = project(&orders, &events);
    let cutoff = shop.value("select cutoff from cutoffs where part = 'test'");
    assert_eq!(
        shop.value("select max(outcome_end) from cutoffs where part = 'train'"),
        cutoff
    );

    // Each later row keeps its time, and gets another customer, order, amount and event.
    let mut random = random(3);
    let mut changed = |text: &str, time: usize, spell: fn(u32, &str) -> String| {
        let change = |(number, line): (usize, &str)| match line.split(',').nth(time).unwrap() {
            at if number > 0 && at[..10] > *cutoff => spell(random.gen_range(1..=200), at) + "\n",
            _ => format!("{line}\n"),
        };
        text.lines().enumerate().map(change).collect::<String>()
    };
    let other = project(
        &changed(&orders, 2, |number, at| {
            format!("{},C{number:05},{at},{},1", 10_000 + number, 90 * number)
        }),
        &changed(&events, 1, |number, at| {
            format!("C{number:05},{at},view_item,X")
        }),
    );
    for table in ["feature_rows", "scaled_features"] {
        let known = format!(
            "select * exclude (churned) from {table} where part <> 'current' order by cutoff, customer_id"
        );
        assert!(shop.query(&known).len() > 500);
        assert_eq!(shop.query(&known), other.query(&known));
    }
    for query in [
        "select * from feature_selection",
        "select churned from feature_rows where part = 'train' order by cutoff, customer_id",
    ] {
        assert_eq!(shop.query(query), other.query(query));
    }
    let labels = "select churned from feature_rows where part = 'test' order by customer_id";
    assert_ne!(shop.query(labels), other.query(labels));

    shop.write("orders/b.csv", "order_id,customer_id,ordered_at,amount,discount\n1,C00007,2024-06-01 10:00:00,70,5\n2,new,2026-01-03 10:00:00,9,0\n");
    shop.write(
        "events/b.csv",
        "customer_id,occurred_at,event,item_id\nC00007,2024-06-01 09:00:00,view_item,X\n",
    );
    let all = "select * from feature_rows order by cutoff, customer_id";
    assert_has(&shop.ok("run --select feature_rows"), &["redid"]);
    let updated = shop.query(all);
    shop.ok("run --select feature_rows --full-refresh");
    assert_eq!(shop.query(all), updated);
}

#[test]
fn the_template_finds_the_planted_lifetimes_and_its_intervals_cover() {
    let shop = Sandbox::new();
    shop.ok("new churn-features . --set discount_rate=0 --set attributes=age,country");
    shop.add_truth("shop");
    shop.ok("run");
    let of_both = |what: &str| {
        shop.number(&format!("select {what} from customer_value as v join truth as t on t.customer_id = v.customer_id"))
    };
    assert!((of_both("sum(expected_purchases) / sum(purchase_days_next_year)") - 1.0).abs() < 0.1);
    assert!((of_both("sum(lifetime_value) / sum(spend_next_year)") - 1.0).abs() < 0.1);
    // The simulator's customers never stop after a first purchase, which the modified model allows
    // for.
    assert!(of_both("avg(if(purchase_days > 1, p_alive - if(is_alive, 1, 0), null))").abs() < 0.05);
    assert!(of_both("avg(if(is_alive, p_alive, null)) / avg(if(is_alive, null, p_alive))") > 2.0);
    assert!((0.02..0.07).contains(&of_both("avg(if(spend_next_year > value_upper, 1, 0))")));
    assert!(
        of_both(
            "avg(if(purchase_days_next_year between purchases_lower and purchases_upper, 1, 0))"
        ) > 0.9
    );
    let page = shop.read("reports/index.html");
    assert!(page.contains("days between them") && !page.contains("still customers"));
    let at_risk = shop.value(
        "select count(*) from customer_outlook join customer_features using (customer_id) where churn_probability > 0.5 and purchases_90d > 0",
    );
    assert_has(
        &shop.page(),
        &[
            &format!("Recent buyers at risk {at_risk} "),
            &format!("likely to churn ({at_risk})"),
        ],
    );
    assert!(of_both("max(if(purchase_days = 1, p_alive, 0))") < 1.0);

    let metric = |name: &str| {
        shop.number(&format!(
            "select value from model_metrics where name = '{name}'"
        ))
    };
    assert!(metric("auc") > metric("baseline_auc") && metric("likely_leaks") == 0.0);
    assert_eq!(shop.value("select count(churned), count(churn_probability), count(lifetime_value) from model_sets where part = 'current'"), "0,1000,1000");
    let train = shop.read("exports/churn-features/train.csv");
    assert_eq!(
        train.lines().count() as f64 - 1.0,
        shop.number("select count(*) from feature_rows where part = 'train'")
    );
    assert!(
        shop.number(
            "select abs(avg(monetary)) + abs(stddev_pop(monetary) - 1) from scaled_features where part = 'train'"
        ) < 1e-9
    );
}
