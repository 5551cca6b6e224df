//! Exports of shops, payment providers and GA4, with no mapping.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_has};

pub const SHOPIFY: &str =
    "Name,Email,Financial Status,Currency,Total,Created at,Lineitem name,Lineitem price,Cancelled at,Refunded Amount
#1,Ann@Example.com,paid,EUR,30.00,2025-01-05 23:30:00 -0500,Hat,10.00,,0.00
#1,Ann@Example.com,,,,2025-01-05 23:30:00 -0500,Cap,20.00,,
#2,ann@example.com,partially_refunded,EUR,50.00,2025-01-07 10:00:00 -0500,Hat,50.00,,20.00
#3,bob@example.com,pending,EUR,5.00,2025-01-08 10:00:00 -0500,Pin,5.00,,0.00
#4,bob@example.com,paid,EUR,70.00,2025-01-09 10:00:00 -0500,Bag,70.00,2025-01-09 11:00:00 -0500,0.00
#5,cy@example.com,voided,EUR,9.00,2025-01-09 10:00:00 -0500,Pin,9.00,,0.00
";
const CUSTOMERS: &str = "select customer_id, frequency, monetary from customer_rfm order by 1";
const ACCOUNTS: &str = "select reason, rows, amount from reconciliation";

#[test]
fn shopify_counts_each_order_once_net_of_refunds_and_a_later_cancellation_takes_it_back() {
    let shop = Sandbox::rfm(SHOPIFY);
    assert_eq!(
        shop.value(CUSTOMERS),
        "ann@example.com,2,60.00|bob@example.com,1,5.00"
    );
    assert_eq!(
        shop.value(ACCOUNTS),
        ",3,65.00|a further line of an order,1,0.00|cancelled,1,70.00|voided,1,9.00"
    );

    let header = SHOPIFY.lines().next().unwrap();
    shop.write("in/b.csv", format!("{header}\n#3,bob@example.com,voided,EUR,5.00,2025-01-08 10:00:00 -0500,Pin,5.00,2025-01-10 10:00:00 -0500,0.00\n"));
    shop.ok("run");
    assert_eq!(shop.value(CUSTOMERS), "ann@example.com,2,60.00");
    assert_has(
        &shop.ok("explain customer bob@example.com"),
        &["set aside, as cancelled or repeated"],
    );
    shop.ok("forget file b.csv");
    assert_eq!(
        shop.value(CUSTOMERS),
        "ann@example.com,2,60.00|bob@example.com,1,5.00"
    );
    shop.ok("forget customer bob@example.com");
    assert_eq!(
        shop.value("select rows, amount from reconciliation where reason = 'forgotten'"),
        "2,75.00"
    );
}

#[test]
fn woocommerce_and_stripe_leave_out_what_was_not_paid() {
    let woocommerce = "order_id,order_date,status,order_total,refunded_total,order_currency,customer_id,billing_email,item_name
1,2025-01-05 10:00:00,completed,30,5,USD,0,Ann@x.org,Hat\n1,2025-01-05 10:00:00,completed,30,5,USD,0,Ann@x.org,Cap
2,2025-01-06 10:00:00,wc-cancelled,8,0,USD,0,ann@x.org,Hat\n3,2025-01-07 10:00:00,refunded,9,0,USD,0,ann@x.org,Hat\n4,2025-01-07 10:00:00,on-hold,2,0,USD,0,bob@x.org,Hat\n";
    assert_eq!(
        Sandbox::rfm(woocommerce).value(CUSTOMERS),
        "ann@x.org,1,25.00|bob@x.org,1,2.00"
    );
    let stripe = "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,Converted Amount Refunded,Converted Currency,Status,Customer ID,Customer Email
ch_1,2025-01-05 10:00:00,20.00,10.00,usd,true,18.00,9.00,eur,Paid,cus_1,ann@x.org\nch_2,2025-01-06 10:00:00,7.00,0.00,eur,false,,,,Failed,cus_1,ann@x.org
ch_3,2025-01-07 10:00:00,4.00,0.00,eur,true,4.00,0.00,eur,Paid,cus_2,\n";
    let shop = Sandbox::rfm(stripe);
    assert_eq!(shop.value(CUSTOMERS), "ann@x.org,1,9.00|cus_2,1,4.00");
    assert_eq!(shop.value(ACCOUNTS), ",2,13.00|not paid,1,0.00");

    shop.write("in/shopify.csv", SHOPIFY);
    assert_has(
        &shop.ok("run"),
        &["in/shopify.csv is a Shopify export of orders; passed over"],
    );
    shop.fails(
        "new rfm both --data orders=in",
        2,
        &[
            "may hold the same sales",
            "--set orders.layout=shopify-orders or",
        ],
    );
}

fn event(
    user: &str,
    session: u32,
    minute: i64,
    name: &str,
    tags: Option<[&str; 2]>,
    sale: Option<(&str, f64)>,
) -> String {
    let tags = tags
        .into_iter()
        .flat_map(|[source, medium]| [("source", source), ("medium", medium)]);
    let mut parameters: Vec<Value> = tags
        .map(|(key, text)| json!({"key": key, "value": {"string_value": text}}))
        .collect();
    parameters.push(json!({"key": "ga_session_id", "value": {"string_value": null, "int_value": session.to_string()}}));
    let revenue = if name == "refund" {
        "refund_value"
    } else {
        "purchase_revenue"
    };
    let event = json!({
        "event_timestamp": ((1_735_725_600 + 60 * minute) * 1_000_000 + 7).to_string(), "event_name": name, "user_pseudo_id": user, "event_params": parameters,
        "traffic_source": {"source": "first-ever", "medium": "affiliate"},
        "ecommerce": sale.map_or(json!({}), |(id, value)| json!({"transaction_id": id, revenue: value})),
    });
    format!("{event}\n")
}

#[test]
fn ga4_feeds_three_templates_with_a_touch_for_each_session_and_each_purchase_once() {
    let shop = Sandbox::new();
    let first_day = [
        event("1.1", 1, 0, "session_start", None, None),
        event("1.1", 1, 1, "page_view", Some(["google", "cpc"]), None),
        event("1.1", 1, 2, "view_item", Some(["google", "cpc"]), None),
        event("1.1", 2, 10, "view_item", Some(["news", "email"]), None),
        event("1.1", 2, 52, "purchase", None, Some(("T1", 40.0))),
        event("1.1", 2, 51, "purchase", None, Some(("T1", 40.0))),
        event("2.2", 1, 60, "purchase", None, Some(("(not set)", 5.0))),
        event("2.2", 1, 70, "purchase", None, Some(("(not set)", 5.0))),
        event(
            "3.3",
            5,
            80,
            "purchase",
            Some(["google", "organic"]),
            Some(("T2", 9.0)),
        ),
    ];
    shop.write("in/1.jsonl", first_day.concat());
    shop.write(
        "in/2.jsonl",
        event(
            "3.3",
            5,
            3_000,
            "purchase",
            Some(["google", "organic"]),
            Some(("T2", 9.0)),
        ) + &event("1.1", 3, 3_100, "refund", None, Some(("T1", 10.0))),
    );

    shop.ok("new rfm . --data orders=in");
    shop.ok("add attribution --data events=in --set models=linear");
    shop.ok("add customer-journey --data events=in --run");
    assert_eq!(shop.value(CUSTOMERS), "1.1,1,30.00|2.2,2,10.00|3.3,1,9.00");
    assert_eq!(
        shop.value("select min(ordered_at) from orders"),
        "2025-01-01 10:51:00.000007+00:00"
    );
    assert_eq!(
        shop.value("select channel, conversions, value from channel_credit order by 1"),
        "Direct,2.00,10.00|Email,0.50,15.00|Organic Search,1.00,9.00|Paid Search,0.50,15.00"
    );
    assert_eq!(
        shop.value("select event_count, channel from sessions where customer_id = 'anon:1.1' order by session_number"),
        "3,Paid Search|2,Email|1,"
    );
}

#[test]
fn two_shops_that_number_their_orders_alike_need_a_choice() {
    let shop = Sandbox::new();
    for name in ["de", "uk"] {
        let rows: String = (1..=3)
            .map(|number| format!("#{number},{name}{number}@x.org,paid,10,2025-03-0{number}\n"))
            .collect();
        shop.write(
            &format!("in/{name}.csv"),
            format!("Name,Email,Financial Status,Total,Created at\n{rows}"),
        );
    }
    shop.fails(
        "new rfm a --data orders=in --run",
        1,
        &["someone else", "keep_all"],
    );
    shop.ok("new rfm . --data orders=in --set overlap=keep_all --run");
    assert_eq!(
        shop.value("select count(*), sum(monetary) from customer_rfm"),
        "6,60.00"
    );
}
