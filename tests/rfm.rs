//! The `rfm` stage and template, against hand calculation and planted truth.

use chrono::NaiveDate;
use marketkit::core::Tz;
use marketkit::polars::prelude::*;
use marketkit::rfm::{CutPoints, Rfm};

use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has, lines};

fn day(text: &str) -> NaiveDate {
    text.parse().unwrap()
}

/// Customer `n` makes `purchases[n]` purchases of 10, all `n` days before the last day.
fn buyers(purchases: &[usize]) -> DataFrame {
    let customers: Vec<usize> = purchases
        .iter()
        .enumerate()
        .flat_map(|(customer, &count)| vec![customer; count])
        .collect();
    df!(
        "customer_id" => customers.iter().map(|customer| format!("{customer:03}")).collect::<Vec<_>>(),
        "ordered_at" => customers.iter().map(|&customer| day("2025-06-30") - chrono::Days::new(customer as u64)).collect::<Vec<_>>(),
        "amount" => vec![10; customers.len()],
    )
    .unwrap()
}

fn scores(scored: DataFrame, column: &str) -> String {
    lines(&scored.select([column]).unwrap()).concat()
}

#[test]
fn lines_refunds_and_anonymous_sales() {
    let orders = df!(
        "customer_id" => [Some("a"), Some("a"), Some("a"), Some("a"), Some("b"), Some("c"), Some("c"), Some("c"), None],
        "order_id" => [Some("1"), Some("1"), Some("2"), Some("2"), Some("3"), None, None, Some("1"), Some("9")],
        "ordered_at" => ["01", "02", "10", "10", "11", "05", "05", "03", "20"].map(|number| day(&format!("2025-01-{number}"))),
        "amount" => [0.1, 0.2, 5.0, -5.0, -4.0, 1.0, 1.0, 1.0, 100.0],
    )
    .unwrap();
    // Order 2 nets to nothing, so a's last purchase is order 1, dated by its first line. The usual
    // gap is c's one day, so both are long overdue.
    assert_eq!(
        lines(&Rfm::new().score(orders.clone()).unwrap()),
        [
            "a,19,1,0.30,1,1,1,19,1,false",
            "b,,0,-4.00,,,,,,false",
            "c,15,3,3.00,5,5,5,17,1,true"
        ]
    );
    assert_eq!(
        lines(
            &Rfm::new()
                .as_of(day("2025-01-04"))
                .score(orders)
                .unwrap()
                .select(["customer_id", "recency_days", "frequency"])
                .unwrap()
        ),
        ["a,3,1", "c,1,1"]
    );
}

#[test]
fn without_ties_scores_are_quintiles() {
    let scored = Rfm::new()
        .score(buyers(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]))
        .unwrap();
    assert_eq!(scores(scored.clone(), "r_score"), "5544332211");
    assert_eq!(scores(scored, "f_score"), "1122334455");
}

#[test]
fn heavy_ties_fill_one_bin_and_the_rest_share_the_others() {
    let scored = Rfm::new()
        .score(buyers(
            &[[1; 12].as_slice(), &[2, 2, 3, 3, 4, 5, 9, 20]].concat(),
        ))
        .unwrap();
    assert_eq!(scores(scored, "f_score"), "11111111111122334455");
    assert_eq!(
        scores(Rfm::new().score(buyers(&[1, 1, 1])).unwrap(), "f_score"),
        "111"
    );
    assert_eq!(
        scores(Rfm::new().score(buyers(&[1, 1, 1])).unwrap(), "m_score"),
        "333"
    );
}

#[test]
fn stored_cut_points_apply_to_later_data() {
    let stored = serde_json::to_string(&Rfm::new().fit(buyers(&[1, 2, 3, 4, 5])).unwrap()).unwrap();
    let cut_points: CutPoints = serde_json::from_str(&stored).unwrap();
    assert_eq!(
        scores(
            Rfm::new()
                .apply(&cut_points, buyers(&[4, 5, 6, 50]))
                .unwrap(),
            "f_score"
        ),
        "4555"
    );
}

#[test]
fn two_currencies_never_add() {
    let orders = buyers(&[1, 1])
        .hstack(&[Column::new("currency".into(), ["EUR", "USD"])])
        .unwrap();
    assert_has(
        &Rfm::new().score(orders).unwrap_err().cause,
        &["more than one currency"],
    );
}

#[test]
fn recency_counts_local_days() {
    let instants = ["2025-03-01T03:00:00Z", "2025-03-10T12:00:00Z"]
        .map(|text| marketkit::core::calendar::parse_instant(text, Tz::UTC));
    let times = marketkit::core::calendar::timestamps(
        "ordered_at",
        instants.into_iter().collect(),
        Tz::UTC,
    );
    let orders = df!("customer_id" => ["a", "b"], "amount" => [1, 1])
        .unwrap()
        .hstack(&[times])
        .unwrap();
    assert_eq!(
        scores(Rfm::new().score(orders.clone()).unwrap(), "recency_days"),
        "90"
    );
    assert_eq!(
        scores(
            Rfm::new()
                .timezone(Tz::America__New_York)
                .score(orders)
                .unwrap(),
            "recency_days"
        ),
        "100"
    );
}

#[test]
fn the_template_accounts_for_every_row_and_sees_nothing_after_the_as_of_day() {
    let shop = Sandbox::rfm(ORDERS);
    assert_eq!(shop.query(MEASURES), RFM);
    assert_eq!(
        shop.value("select outcome, reason, rows, amount from reconciliation"),
        "kept,,6,1355.74|set aside,no customer id,1,7.75"
    );

    shop.ok("run --as-of 2025-01-20");
    assert_eq!(
        shop.query(MEASURES),
        ["00123,15,1,1210.75", "José,0,1,30.00"]
    );
    assert_eq!(
        shop.value("select reason, rows, amount from reconciliation"),
        ",3,1240.75|after the as-of time,4,122.74"
    );
    shop.ok("run");
    assert_eq!(shop.query(MEASURES), RFM);
}

#[test]
fn only_steps_whose_inputs_or_parameters_changed_run() {
    let shop = Sandbox::template("rfm");
    shop.ok("run --select customer_scores");
    assert_eq!(
        shop.statuses(),
        "customer_scores:ran order_totals:ran orders:loaded"
    );
    shop.fails(
        "query 'select * from customer_rfm'",
        2,
        &["has not been published yet"],
    );
    shop.ok("run");
    shop.write("data/orders.csv", shop.read("data/orders.csv"));
    assert_has(&shop.ok("run"), &["nothing new"]);
    assert!(!shop.statuses().contains(":ran"));

    shop.edit("jobs/rfm.toml", "k = \"auto\"", "k = 3");
    shop.ok("run");
    assert_eq!(
        shop.value("select step from step_log where run_id = 4 and status <> 'skipped' order by 1"),
        "cluster_profiles|customer_clusters"
    );
    shop.edit("jobs/rfm.toml", "bins = 5", "bins = 3");
    shop.ok("run");
    assert_eq!(
        shop.value("select distinct segment from customer_rfm where r_score = 3 and f_score = 3"),
        "Champions"
    );
}

#[test]
fn the_page_leads_with_the_last_four_weeks_of_known_customers() {
    // From 31 January, there are orders of 45.00 and 99.99 and a refund of 30.00. The four weeks
    // before are not all there.
    let page = Sandbox::rfm(ORDERS).page();
    assert_has(
        &page,
        &[
            "Revenue from known customers 114.99",
            "Orders 2",
            "Average order value 57.50",
            "Buyers 2",
        ],
    );
    assert!(!page.contains("against the 4 weeks before"));
}

#[test]
fn moves_between_segments_are_there_on_the_first_run_and_do_not_depend_on_earlier_runs() {
    let shop = Sandbox::template("rfm");
    let measures = |table: &str| {
        shop.query(&format!(
            "select customer_id, recency_days, frequency, monetary, tenure_days from {table} order by 1"
        ))
    };
    shop.ok("run");
    let (moves, earlier) = (
        shop.query("select * from segment_moves"),
        measures("rfm_earlier_scores"),
    );
    assert_eq!(
        shop.query("select to_segment, sum(customers) from segment_moves group by 1 order by 1"),
        shop.query("select segment, customers from segment_profiles order by 1")
    );
    assert_eq!(
        shop.number("select sum(customers) from segment_moves where from_segment is not null"),
        earlier.len() as f64
    );

    shop.ok("run --as-of 2025-10-02");
    assert_eq!(measures("customer_scores"), earlier);
    for run in ["run", "run --full-refresh"] {
        shop.ok(run);
        assert_eq!(shop.query("select * from segment_moves"), moves);
    }
    shop.edit("jobs/rfm.toml", "earlier = \"rfm_earlier_scores\"", "");
    shop.ok("run");
    assert_eq!(shop.value("select count(*) from segment_moves"), "0");
    assert!(!shop.page().contains("Moves between segments"));
}

#[test]
fn frozen_cut_points_and_centres_outlast_new_data_and_a_full_refresh() {
    let shop = Sandbox::new();
    shop.ok("new rfm . --set freeze=true --set k=4");
    shop.ok("run --as-of 2025-12-31");
    let frozen = "select * from rfm_cut_points";
    let old_customers = "select customer_id, cluster, cluster_name from customer_clusters where customer_id like 'C%' order by 1";
    let before = (shop.query(frozen), shop.query(old_customers));
    shop.append(
        "data/orders.csv",
        &(0..300)
            .map(|number| format!("W{number},W{number},2025-12-30 10:00:00,90000.00,DE\n"))
            .collect::<String>(),
    );
    for run in ["run", "run --full-refresh"] {
        shop.ok(run);
        assert_eq!((shop.query(frozen), shop.query(old_customers)), before);
        assert_eq!(
            shop.value(
                "select count(*), min(m_score) from customer_rfm where customer_id like 'W%'"
            ),
            "300,5"
        );
    }
    shop.edit("jobs/rfm.toml", "k = 4", "k = 5");
    shop.fails("run", 2, &["frozen centres", "freeze = false"]);
}

/// Ann's two orders of 2 January tie, and her refund comes before her first purchase.
#[test]
fn purchases_are_numbered_for_each_customer() {
    let shop = Sandbox::rfm(
        "order,customer,date,amount\n10,ann,2025-01-02,5\n9,ann,2025-01-02,7\n1,ann,2025-01-01,-3\n\
         11,ann,2025-01-09,4\n11,ann,2025-01-09,-4\n12,ann,2025-02-01,1\n13,bob,2025-01-05,-2\n14,,2025-01-05,9\n",
    );
    shop.write(
        "jobs/rfm.toml",
        "[[step]]\nname = 'sequence'\nstage = 'purchase_sequence'\ninput = 'orders'\n",
    );
    shop.ok("run");
    assert_eq!(
        shop.query(
            "select order_id, purchase_number, date(first_purchase_at), date(previous_purchase_at) from sequence order by order_id::int"
        ),
        [
            "1,,2025-01-02,",
            "9,1,2025-01-02,",
            "10,2,2025-01-02,2025-01-02",
            "11,,2025-01-02,2025-01-02",
            "12,3,2025-01-02,2025-01-02",
            "13,,,"
        ]
    );
}
