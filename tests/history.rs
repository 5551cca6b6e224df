//! Snapshots, the four kinds of write, `rollback`, `vacuum` and `forget`.

use crate::support::{MEASURES, ORDERS, Sandbox, assert_has, step};

fn stored_files(shop: &Sandbox) -> usize {
    std::fs::read_dir(shop.path("warehouse/data"))
        .unwrap()
        .count()
}

#[test]
fn three_loads_and_time_travel() {
    let shop = Sandbox::template("snapshots");
    shop.ok("run");
    let history = "select snapshot_generation, output_record_count, is_current_ancestor, is_current, output_byte_size > 0 from history_meta('stock_prices')";
    assert_eq!(
        shop.value(history),
        "1,31,true,false,true|2,28,true,false,true|3,31,true,true,true"
    );
    let ids = shop.query("select snapshot_id from history_meta('stock_prices')");
    assert_eq!(
        shop.value(
            "select parent_id from history_meta('stock_prices') where parent_id is not null"
        ),
        ids[..2].join("|")
    );
    let clauses = [
        (format!("as of {}", ids[0]), "31"),
        (format!("since {}", ids[0]), "59"),
        (format!("between {} and {}", ids[0], ids[1]), "28"),
        (format!("BETWEEN 'HEAD' AND {}", ids[1]), "59"),
        ("between 'HEAD' and 'TAIL'".into(), "90"),
        ("since 'TAIL'".into(), "0"),
        ("as of 'TAIL'".into(), "90"),
    ];
    for (clause, rows) in clauses {
        assert_eq!(
            shop.value(&format!(
                "select count(p.close) from stock_prices snapshot {clause} as p"
            )),
            rows,
            "{clause}"
        );
    }
    shop.fails(
        "query 'select * from stock_prices snapshot as of 999'",
        2,
        &["no snapshot `999`"],
    );

    shop.ok("run");
    assert_eq!(shop.query(history).len(), 3);
    shop.ok("run --full-refresh");
    assert_eq!(
        shop.value("select count(*), (select count(*) from daily_moves) from stock_prices"),
        "90,90"
    );
}

#[test]
fn writers_of_one_table_apply_in_file_order() {
    let job = [
        step(
            "base",
            "select who, sum(amount) as total from sales group by who",
            "into = 'totals'",
        ),
        step(
            "extra",
            "select 'z' as who, 1 as total",
            "into = 'totals'\nwrite = 'append'",
        ),
        step(
            "fixes",
            "select 'a' as who, 99 as total",
            "into = 'totals'\nwrite = 'merge'\nwrite_key = ['who']",
        ),
    ];
    let shop = Sandbox::sales("1,a,2025-01-01,10 2,b,2025-01-02,20", &job.concat());
    shop.ok("run");
    assert_eq!(
        shop.value("select * from totals order by who"),
        "a,99.00|b,20.00|z,1.00"
    );
    shop.edit("jobs/main.toml", "'a' as who", "'b' as who");
    shop.ok("run");
    assert_eq!(
        shop.value("select * from totals order by who"),
        "a,10.00|b,99.00|z,1.00"
    );
    assert_eq!(
        shop.value("select operation from history_meta('totals')"),
        "replace|append|merge|merge"
    );
    shop.edit("jobs/main.toml", "write = 'append'", "");
    shop.fails("check", 2, &["would replace what `base` wrote"]);
}

#[test]
fn partitions_are_replaced_as_a_whole() {
    let query = "select date(at) as day, id, as_of_date() as written from sales where time_filter(at, interval '2 days')";
    let shop = Sandbox::sales(
        "1,a,2025-01-01,1 2,a,2025-01-02,1 3,a,2025-01-03,1",
        &step("recent", query, "write = 'partitions'\nwrite_key = ['day']"),
    );
    shop.ok("run --as-of 2025-01-02");
    shop.ok("run");
    assert_eq!(
        shop.value("select id, written from recent order by id"),
        "1,2025-01-02|2,2025-01-03|3,2025-01-03"
    );
}

#[test]
fn a_rollback_is_a_new_snapshot_that_later_steps_read() {
    let job = step("total", "select sum(amount) as total from sales", "")
        + &step("twice", "select 2 * total as twice from total", "");
    let shop = Sandbox::sales("1,a,2025-01-01,10", &job);
    shop.ok("run");
    shop.sell("b", "2,a,2025-01-02,5");
    shop.ok("run");
    shop.ok(&format!(
        "rollback total {}",
        shop.value("select min(snapshot_id) from history_meta('total')")
    ));
    assert_eq!(
        shop.value("select operation, is_current_ancestor from history_meta('total')"),
        "replace,true|replace,false|rollback,true"
    );
    shop.ok("run");
    assert_eq!(shop.value("select * from total, twice"), "10.00,20.00");
    shop.ok("run --full-refresh");
    assert_eq!(shop.value("select * from total, twice"), "15.00,30.00");
    shop.fails("rollback total 1", 2, &["has no snapshot 1"]);
}

#[test]
fn each_rollback_goes_one_step_further_back() {
    let shop = Sandbox::template("snapshots");
    shop.ok("run");
    for rows in ["59", "31"] {
        shop.ok("rollback stock_prices");
        assert_eq!(shop.value("select count(*) from stock_prices"), rows);
    }
    shop.fails("rollback stock_prices", 2, &["no earlier snapshot"]);
}

#[test]
fn vacuum_drops_only_what_is_past_its_lifetime() {
    let job = step("scratch", "select * from sales", "temporary = true")
        + &step(
            "copy",
            "select * from sales",
            "write = 'append'\nonly_new = true",
        );
    let mut shop = Sandbox::sales("1,a,2025-01-01,1", &job);
    for (day, name) in [
        ("2025-01-02", "a"),
        ("2025-01-03", "b"),
        ("2025-01-20", "c"),
    ] {
        shop.set_clock(day);
        shop.sell(name, &format!("{name},a,2025-01-01,1"));
        shop.ok("run");
    }
    let (first, before) = (
        shop.value("select min(snapshot_id) from history_meta('copy')"),
        stored_files(&shop),
    );
    shop.set_clock("2025-02-10");
    assert_has(&shop.ok("vacuum"), &["0 temporary tables"]);
    // The second snapshot is older than 28 days, but was current until 20 January.
    assert_eq!(
        shop.value("select snapshot_generation from history_meta('copy')"),
        "2|3"
    );
    shop.fails(
        &format!("query 'select * from copy snapshot as of {first}'"),
        2,
        &["vacuumed"],
    );
    assert_has(&shop.ok("run"), &["nothing new"]);

    shop.set_clock("2025-03-01");
    assert_has(&shop.ok("vacuum"), &["1 temporary table"]);
    assert!(stored_files(&shop) < before);
    shop.fails("query 'select * from scratch'", 2, &["not been published"]);
    shop.sell("d", "d,a,2025-01-01,1");
    shop.ok("run");
    assert_eq!(
        shop.value("select rows_in from step_log where step = 'copy' order by run_id desc limit 1"),
        "1"
    );
    assert_eq!(
        shop.value("select count(*), (select count(*) from scratch) from copy"),
        "4,4"
    );
}

#[test]
fn many_small_loads_stay_in_few_files() {
    let shop = Sandbox::sales("0,a,2025-01-01,1", "");
    (1..40)
        .for_each(|number| shop.sell(&format!("f{number}"), &format!("{number},a,2025-01-01,1")));
    shop.ok("run");
    assert!(stored_files(&shop) < 6);
    shop.sell("f7", "7,a,2025-01-01,100");
    shop.ok("run");
    assert_eq!(
        shop.value("select count(*), sum(amount) from sales"),
        "40,139.00"
    );
}

#[test]
fn a_forgotten_customer_leaves_every_table_all_history_and_the_disk() {
    let who = "forget.me@example.org";
    let shop = Sandbox::rfm(&ORDERS.replace("00123", who));
    shop.edit(
        "marketkit.toml",
        "max_reject_share = 0.05",
        "max_reject_share = 0.5",
    );
    shop.write(
        "in/b.csv",
        format!("order_id,customer_id,ordered_at,amount\n3,{who},2025-02-14,46\n9,{who},never,1\n"),
    );
    shop.ok("run");
    let old = shop.value("select min(snapshot_id) from history_meta('customer_rfm')");
    assert_has(&shop.read("reports/index.html"), &[who]);

    shop.ok("forget customer Forget.Me@example.org");
    assert_eq!(shop.query(MEASURES), ["17850,2,1,99.99", "José,40,1,0.00"]);
    assert_eq!(
        shop.value(&format!(
            "select customer_id from customer_rfm snapshot as of {old}"
        )),
        "17850|José"
    );
    assert_eq!(
        shop.value("select rows, amount from reconciliation where reason = 'forgotten'"),
        "4,1301.75"
    );
    assert_eq!(shop.value("select raw from rejects"), "(forgotten)");
    for file in ["warehouse", "reports"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(shop.path(folder)))
        .flatten()
        .filter(|file| file.path().is_file())
    {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("forget.me"),
            "{file:?}"
        );
    }

    shop.append("in/a.csv", &format!("10,{who},2025-03-01,5"));
    shop.ok("run");
    assert_eq!(
        shop.value("select count(*) from orders where customer_id like 'forget%'"),
        "0"
    );
    assert_eq!(
        shop.value("select sum(rows), max(rows_read) from reconciliation"),
        "10,10"
    );
}

#[test]
fn a_table_that_nothing_writes_any_more_stops_looking_current() {
    let shop = Sandbox::sales("1,a,2025-01-01,1", &step("old", "select * from sales", ""));
    shop.ok("run");
    shop.append("jobs/main.toml", "into = 'new'");
    shop.ok("run");
    shop.fails("query 'select * from old'", 2, &["no table `old`"]);
    assert_eq!(
        shop.value("select count(*), (select count(*) from new) from old snapshot as of 'TAIL'"),
        "1,1"
    );
}
