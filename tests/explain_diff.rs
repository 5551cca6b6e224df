//! Why a number is what it is, and why it changed.

use serde_json::{Value, json};

use crate::support::{ORDERS, Sandbox};

fn sections(shop: &Sandbox, command: &str) -> Vec<Value> {
    serde_json::from_str(&shop.ok(&format!("{command} --format json"))).unwrap()
}

fn row_of<'a>(section: &'a Value, table: &str) -> &'a Value {
    section["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["table"] == table)
        .unwrap_or_else(|| panic!("no {table} in {section}"))
}

#[test]
fn explain_traces_a_customer_from_file_lines_to_segment() {
    let shop = Sandbox::rfm(ORDERS);
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n3,00123,2025-02-14,50\n",
    );
    shop.ok("run");
    let found = sections(&shop, "explain customer 00123");
    let places = |section: &Value| {
        section["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| format!("{}:{}", row["file"].as_str().unwrap(), row["line"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        places(&found[0]),
        ["in/a.csv:2", "in/a.csv:3", "in/b.csv:2"]
    );
    assert_eq!(places(&found[1]), ["in/a.csv:5"]);
    let last = &found
        .iter()
        .find(|section| {
            section["title"]
                .as_str()
                .unwrap()
                .starts_with("customer_rfm")
        })
        .unwrap()["rows"][0];
    // The last purchase is under half of the usual gap ago, and the frequency is the highest.
    assert_eq!(
        (&last["monetary"], &last["segment"]),
        (&json!(1260.75), &json!("Champions"))
    );
    shop.fails("explain customer 123", 1, &["leading zeros"]);
}

#[test]
fn diff_tells_data_from_parameters_and_sql() {
    let shop = Sandbox::rfm(ORDERS);
    shop.fails("diff", 2, &["not yet two"]);
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n3,00123,2025-02-14,50\n7,new,2025-02-27,99.99\n",
    );
    shop.ok("run");
    shop.ok("run");
    let found = sections(&shop, "diff");
    assert_eq!(found[0]["title"], "tables that differ from run 1 to run 2");
    assert_eq!(
        *row_of(&found[0], "customer_rfm"),
        json!({ "table": "customer_rfm", "rows_before": 3, "rows_after": 4, "added": 1, "removed": 0, "changed": 1, "cause": "data in orders" })
    );
    assert_eq!(
        *row_of(&found[1], "orders"),
        json!({ "table": "orders", "column": "amount", "total_before": 1363.49, "total_after": 1468.48, "difference": 104.99 })
    );

    shop.edit("jobs/rfm.toml", "bins = 5", "bins = 4");
    shop.edit("sql/top_customers.sql", "limit 10", "limit 1");
    shop.ok("run");
    let found = sections(&shop, "diff");
    assert_eq!(
        row_of(&found[0], "customer_rfm")["cause"],
        "parameter `bins` of customer_scores"
    );
    assert_eq!(
        row_of(&found[0], "top_customers")["cause"],
        "SQL of top_customers and parameter `bins` of customer_scores"
    );
    // Three rows go by the limit, and the first keeps its segment on the new scale.
    let rows = sections(&shop, "diff 3 4 --table top_customers");
    assert_eq!(
        [2, 3].map(|section| rows[section]["rows"].as_array().unwrap().len()),
        [3, 0]
    );
}
