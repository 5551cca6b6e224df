//! Warehouses that earlier releases wrote. The fixtures are never regenerated.

use crate::support::{Sandbox, assert_has, repository};

fn fixture(name: &str) -> Sandbox {
    let (shop, folder) = (
        Sandbox::new(),
        repository().join("tests/fixtures").join(name),
    );
    for file in walkdir::WalkDir::new(&folder)
        .into_iter()
        .flatten()
        .filter(|file| file.path().is_file())
    {
        shop.write(
            file.path().strip_prefix(&folder).unwrap().to_str().unwrap(),
            std::fs::read(file.path()).unwrap(),
        );
    }
    shop
}

/// Its README says how it was made, and so what it must hold.
#[test]
fn format_1_opens_whole_and_runs_on() {
    let mut shop = fixture("format-1");
    let customers = "select customer_id, frequency, monetary from customer_rfm order by 1";
    assert_eq!(shop.value(customers), "ann,2,40.00|bob,1,25.00|cy,1,100.00");
    let first = shop.value("select min(snapshot_id) from history_meta('orders')");
    assert_eq!(
        shop.value(&format!(
            "select sum(amount) from orders snapshot as of {first}"
        )),
        "130.00"
    );
    assert_eq!(
        shop.value("select reason, rows from reconciliation"),
        ",4|forgotten,1|replaced by a newer file,1|cannot be read,1"
    );
    assert_eq!(
        shop.value("select name, status from alert_log"),
        "unreadable,pending"
    );
    assert_eq!(shop.value("select count(*) from run_log"), "4");
    assert_has(&shop.ok("explain customer cy"), &["in/january.csv"]);
    assert_has(&shop.ok("diff 1 2"), &["data in orders"]);
    shop.ok("report");
    assert_has(&shop.page(), &["Segment sizes and revenue", "cy", "100.00"]);

    let kept = [
        "select * from rfm_cut_points",
        "select distinct cluster, cluster_name from customer_clusters order by 1",
    ];
    let before = kept.map(|sql| shop.query(sql));
    shop.write(
        "in/march.csv",
        "order,customer,date,amount\n7,ann,2025-02-03,1\n8,gone,2025-02-03,1\n",
    );
    shop.set_clock("2025-02-04 03:00");
    assert_has(&shop.ok("schedule --once"), &["in/january.csv vanished"]);
    assert_eq!(shop.value(customers), "ann,3,41.00|bob,1,25.00|cy,1,100.00");
    assert_eq!(
        shop.value("select day(day), total from daily order by day"),
        "30,25.00|2,30.00|3,1.00"
    );
    assert_eq!(kept.map(|sql| shop.query(sql)), before);
    assert_eq!(
        shop.value(&format!(
            "select sum(amount) from orders snapshot as of {first}"
        )),
        "130.00"
    );
    assert_has(&shop.ok("verify"), &["are sound"]);
}

#[test]
fn format_1_is_checked_before_it_is_migrated() {
    let shop = fixture("format-1");
    assert_has(&shop.ok("verify"), &["are sound"]);
    for file in std::fs::read_dir(shop.path("warehouse/data"))
        .unwrap()
        .flatten()
    {
        let mut bytes = std::fs::read(file.path()).unwrap();
        bytes[30] ^= 1;
        std::fs::write(file.path(), bytes).unwrap();
    }
    shop.fails("query 'select * from orders'", 1, &["is damaged"]);
}

/// Only the warehouse knows that bob, cy and dee are out.
#[test]
fn format_2_keeps_its_opt_outs() {
    let shop = fixture("format-2");
    assert_has(&shop.ok("verify"), &["are sound"]);
    assert_eq!(
        shop.value("select customer_id from customers order by 1"),
        "1|2|4|5"
    );
    shop.append(
        "in/customers.csv",
        "3,cy@example.org,yes\n6,CY@example.org,yes\n7,fay@example.org,yes\n",
    );
    shop.ok("run");
    assert_eq!(
        shop.read("exports/customers.csv"),
        "customer_id,email,marketing_consent\n1,ann@example.org,yes\n5,eve@example.org,yes\n7,fay@example.org,yes\n"
    );
    assert_eq!(
        shop.value("select count(*) from customers where customer_id = '3'"),
        "0"
    );
}

#[test]
fn format_3_shows_its_stored_chart_and_action() {
    let shop = fixture("format-3");
    assert_has(&shop.ok("verify"), &["are sound"]);
    shop.ok("report");
    let shown = ["Gold 66.7% 80.0% 2", "Silver 33.3% 20.0% 1", "Thank them."];
    assert_has(&shop.page(), &shown);
    assert_eq!(shop.value("select count(*) from run_log"), "1");
}

#[test]
fn format_4_keeps_a_deleted_row_out_of_its_table_and_in_its_history() {
    let shop = fixture("format-4");
    assert_has(&shop.ok("verify"), &["are sound"]);
    let totals =
        |clause: &str| shop.value(&format!("select total from totals {clause} order by 1"));
    let first = shop.value("select min(snapshot_id) from history_meta('totals')");
    assert_eq!(totals(""), "10.00|25.00|30.00|40.00|50.00");
    assert_eq!(
        totals(&format!("snapshot as of {first}")),
        "10.00|20.00|30.00|40.00|50.00"
    );
    shop.write(
        "in/third.csv",
        "customer_id,sold_at,amount\n2,2025-02-03,1\n",
    );
    shop.ok("run");
    assert_eq!(totals(""), "10.00|26.00|30.00|40.00|50.00");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let shop = fixture("format-1");
    rusqlite::Connection::open(shop.path("warehouse/catalogue.sqlite"))
        .unwrap()
        .execute_batch("pragma user_version = 999")
        .unwrap();
    shop.fails("run", 2, &["format version 999", "upgrade marketkit"]);
    shop.fails("query 'select 1'", 2, &["format version 999"]);
}
