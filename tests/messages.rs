//! Mistakes get their cause, their place and a fix, and change nothing. Output keeps text as text.

use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has};

#[test]
fn bad_files_leave_the_last_good_tables() {
    let shop = Sandbox::rfm(ORDERS);
    let page = shop.page();
    let figures = &page[page.find("Revenue from known customers").unwrap()..];
    let files: [(&[u8], &[&str]); 7] = [
        (b"", &["in/a.csv", "the file is empty"]),
        (
            b"order_id,customer_id,ordered_at\n1,a,2025-01-01\n",
            &["in/a.csv", "no column `amount`"],
        ),
        (
            b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\nendobj\n",
            &["in/a.csv", "PDF"],
        ),
        (
            b"<!DOCTYPE html><html><body>Please log in</body></html>",
            &["HTML"],
        ),
        (b"PAR1 and then nothing", &["cannot be read"]),
        (
            b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b\x4c",
            &["cannot be read"],
        ),
        (
            b"order_id,customer_id,ordered_at,amount\n",
            &["now has no rows", "overwritten"],
        ),
    ];
    for (bytes, parts) in files {
        shop.write("in/a.csv", bytes);
        shop.fails("run", 1, parts);
        assert_eq!(shop.query(MEASURES), RFM);
    }
    assert_has(&shop.page(), &["The last run failed", figures]);
    assert_eq!(
        shop.value("select status, count(*) from run_log group by 1"),
        "failed,7|succeeded,1"
    );
}

#[test]
fn a_late_step_that_fails_publishes_none_of_the_earlier_ones() {
    let shop = Sandbox::rfm(ORDERS);
    shop.append("in/a.csv", "7,new,2025-03-02,5.00");
    shop.edit("jobs/rfm.toml", "k = \"auto\"", "k = 9");
    shop.fails(
        "run",
        1,
        &[
            "`k` is 9, but there are only 4 customers",
            "jobs/rfm.toml:",
            "k = 9",
            "at most 4",
        ],
    );
    assert_eq!(shop.query(MEASURES), RFM);
    assert_eq!(shop.value("select count(*) from orders"), "7");
}

#[test]
fn project_errors_point_at_the_line_and_suggest_the_name() {
    let shop = Sandbox::rfm(ORDERS);
    let mistakes = [
        (
            "jobs/rfm.toml",
            "bins = 5",
            "binz = 5",
            "did you mean `bins`",
        ),
        ("jobs/rfm.toml", "bins = 5", "bins = 1", "from 2 to 100"),
        (
            "jobs/rfm.toml",
            "bins = 5",
            "bins = \"five\"",
            "a whole number",
        ),
        (
            "jobs/rfm.toml",
            "bins = 5",
            "bins = = 5",
            "correct the TOML",
        ),
        (
            "jobs/rfm.toml",
            "bins = 5",
            "bins =\u{a0}5",
            "the special one (U+00A0)",
        ),
        (
            "jobs/rfm.toml",
            "stage = \"kmeans\"",
            "stage = \"k-means\"",
            "did you mean `kmeans`",
        ),
        (
            "jobs/rfm.toml",
            "stage = \"kmeans\"",
            "stge = \"kmeans\"",
            "did you mean `stage`",
        ),
        (
            "jobs/rfm.toml",
            "input = \"orders\"",
            "input = \"order\"",
            "did you mean `orders`",
        ),
        (
            "jobs/rfm.toml",
            "grid.rows = \"activity_score\"",
            "grid.rowz = \"activity_score\"",
            "did you mean `rows`",
        ),
        (
            "jobs/rfm.toml",
            "value = \"monetary\"",
            "value = \"monetry\"",
            "did you mean `monetary`",
        ),
        (
            "jobs/rfm.toml",
            "value = \"monetary\"",
            "value = \"segment\"",
            "must hold an amount",
        ),
        (
            "jobs/rfm.toml",
            "name = \"top_customers\"",
            "name = \"rejects\"",
            "writes itself",
        ),
        (
            "sql/top_customers.sql",
            "order by monetary desc, customer_id",
            "order by monetery desc",
            "did you mean `monetary`",
        ),
        (
            "marketkit.toml",
            "timezone = \"UTC\"",
            "timezone = \"Europe/Berln\"",
            "did you mean `Europe/Berlin`",
        ),
        (
            "marketkit.toml",
            "key = \"order_id\"",
            "kee = \"order_id\"",
            "did you mean `key`",
        ),
    ];
    for (file, from, to, advice) in mistakes {
        let good = shop.read(file);
        let line = good[..good.find(from).unwrap()].matches('\n').count() + 1;
        shop.edit(file, from, to);
        for command in ["check", "run"] {
            shop.fails(command, 2, &[&format!("{file}:{line}:"), to, advice]);
        }
        shop.write(file, good);
    }
    assert_eq!(shop.query(MEASURES), RFM);
    shop.edit(
        "jobs/rfm.toml",
        "input = \"orders\"",
        "input = \"customer_rfm\"",
    );
    shop.fails("check", 2, &["wait for one another"]);
}

#[test]
fn a_broken_job_file_does_not_hide_the_tables() {
    let shop = Sandbox::rfm(ORDERS);
    shop.edit("jobs/rfm.toml", "bins = 5", "binz = 5");
    assert_eq!(shop.query(MEASURES), RFM);
    assert_has(&shop.ok("runs"), &["succeeded"]);
}

#[test]
fn wrong_calls_say_what_was_meant() {
    let shop = Sandbox::new();
    shop.fails("run", 2, &["no marketkit.toml"]);
    shop.fails("new rmf shop", 2, &["did you mean `rfm`"]);
    shop.fails("new rfm shop --set bin=4", 2, &["did you mean `bins`"]);
    shop.fails(
        "new rfm shop --set k=many",
        2,
        &["a whole number or \"auto\""],
    );
    shop.fails(
        "new rfm shop --data order=x.csv",
        2,
        &["did you mean `orders`"],
    );
    shop.fails("new rfm shop --data orders=x.csv", 2, &["no data file at"]);
    assert!(!shop.path("shop").exists());
    shop.ok("new rfm .");
    shop.fails("run rmf", 2, &["did you mean `rfm`"]);
    shop.fails(
        "run --select customer_rmf",
        2,
        &["did you mean `customer_rfm`"],
    );
    shop.fails("run --as-of 31/12/2025", 2, &["2025-01-31"]);
    shop.fails("query 'select * from order'", 2, &["did you mean `orders`"]);
}

#[test]
fn text_stays_text_in_every_output() {
    let shop = Sandbox::rfm(
        &ORDERS
            .replace("José", "=1+1")
            .replace("17850", "<b>\x1b[31m"),
    );
    let sql = "query \"select customer_id as id, monetary, recency_days > 9 as old, null as nothing from customer_rfm order by 1 desc limit 2\"";
    assert_eq!(
        shop.ok(&format!("{sql} --format csv")),
        "id,monetary,old,nothing\n'=1+1,0.00,true,\n<b>\x1b[31m,99.99,false,\n"
    );
    let json: serde_json::Value =
        serde_json::from_str(&shop.ok(&format!("{sql} --format json"))).unwrap();
    assert_eq!(
        json[0],
        serde_json::json!({ "id": "=1+1", "monetary": 0.0, "old": true, "nothing": null })
    );
    assert!(!shop.ok(sql).contains('\x1b'));
    assert!(!shop.read("reports/index.html").contains("<b>\x1b"));
}

#[test]
fn data_goes_to_stdout_and_messages_to_stderr() {
    let shop = Sandbox::new();
    let made = shop.call("new snapshots . --run");
    assert_eq!(made.stdout, "");
    assert_has(&made.stderr, &["published"]);
    for (command, part) in [
        ("check", "january: sql on prices, appending to stock_prices"),
        ("templates", "order_id?"),
        ("stages", "bins"),
        ("runs", "daily_moves"),
    ] {
        let ran = shop.call(command);
        assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
        assert_has(&ran.stdout, &[part]);
    }
}
