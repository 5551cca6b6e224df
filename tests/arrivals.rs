//! Files that come twice, late, corrected or not at all.

use std::fs;

use crate::support::{Sandbox, assert_has};

const TOTAL: &str = "select count(*), sum(amount) from sales";
const ACCOUNTS: &str = "select reason, rows, amount from reconciliation";

fn shop() -> Sandbox {
    let shop = Sandbox::sales("1,a,2025-01-01,10 2,a,2025-01-10,20 2,a,2025-01-10,20", "");
    shop.ok("run");
    shop
}

#[test]
fn a_renamed_or_copied_file_is_loaded_once() {
    let shop = shop();
    fs::rename(shop.path("in/a.csv"), shop.path("in/january.csv")).unwrap();
    fs::copy(shop.path("in/january.csv"), shop.path("in/january (1).csv")).unwrap();
    assert_has(&shop.ok("run"), &["is a copy of", "nothing new"]);
    assert_eq!(shop.value(TOTAL), "3,50.00");
}

#[test]
fn the_newer_version_of_a_key_replaces_the_older_until_its_file_drops_it() {
    let shop = shop();
    shop.sell("0_first_by_name", "3,b,2025-01-05,1 2,a,2025-01-10,25");
    assert_has(&shop.ok("run"), &["newer files replace 2 rows"]);
    assert_eq!(
        shop.value(ACCOUNTS),
        ",3,36.00|replaced by a newer file,2,40.00"
    );
    shop.sell("0_first_by_name", "3,b,2025-01-05,1");
    shop.ok("run");
    assert_eq!(shop.value(ACCOUNTS), ",4,51.00");
}

#[test]
fn among_files_loaded_together_the_later_modified_wins_and_then_the_later_name() {
    let shop = Sandbox::sales("1,a,2025-01-01,1 2,a,2025-01-01,1", "");
    shop.sell("b", "1,a,2025-01-01,2 2,a,2025-01-01,2 3,a,2025-01-01,2");
    shop.sell("c", "3,a,2025-01-01,3");
    for (name, seconds) in [("a", 2_000), ("b", 1_000), ("c", 1_000)] {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        fs::File::options()
            .write(true)
            .open(shop.path(&format!("in/{name}.csv")))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }
    shop.ok("run");
    assert_eq!(
        shop.value("select amount from sales order by id"),
        "1.00|1.00|3.00"
    );
}

#[test]
fn an_export_saved_over_an_older_one_needs_a_choice() {
    for (choice, total) in [("keep", "3,17.00"), ("drop", "2,7.00")] {
        let shop = shop();
        shop.sell("a", "4,a,2025-01-08,3 5,a,2025-02-01,4");
        shop.fails(
            "run",
            1,
            &[
                "now starts at 2025-01-08",
                "overwritten = \"keep\"",
                "overwritten = \"drop\"",
            ],
        );
        assert_eq!(shop.value(TOTAL), "3,50.00");
        shop.append("marketkit.toml", &format!("overwritten = '{choice}'"));
        shop.ok("run");
        assert_has(&shop.ok("run"), &["nothing new"]);
        assert_eq!(shop.value(TOTAL), total);
    }
}

#[test]
fn shared_rows_without_a_key_need_a_choice() {
    let shop = shop();
    shop.edit("marketkit.toml", "key = 'id'\n", "");
    shop.sell("b", "1,a,2025-01-01,10 9,z,2025-01-11,1");
    shop.fails(
        "run",
        1,
        &[
            "share 1 row",
            "in/a.csv and in/b.csv",
            "overlap = \"newer\"",
            "overlap = \"keep_all\"",
        ],
    );
    shop.append("marketkit.toml", "overlap = 'newer'");
    shop.ok("run");
    assert_eq!(shop.value(TOTAL), "4,51.00");
    shop.edit("marketkit.toml", "'newer'", "'keep_all'");
    shop.ok("run");
    assert_eq!(shop.value(TOTAL), "5,61.00");
}

#[test]
fn a_vanished_file_keeps_its_rows_until_it_is_forgotten() {
    let shop = shop();
    shop.sell("b", "9,z,2025-01-11,1");
    fs::remove_file(shop.path("in/a.csv")).unwrap();
    assert_has(
        &shop.ok("run --full-refresh"),
        &["warning: sales: in/a.csv vanished", "3 rows"],
    );
    assert_eq!(shop.value(TOTAL), "4,51.00");
    shop.fails("forget file c.csv", 2, &["no source has loaded"]);
    assert!(!shop.ok("forget file a.csv").contains("vanished"));
    assert_eq!(shop.value(ACCOUNTS), ",1,1.00");
    shop.ok("forget file in/b.csv");
    assert_eq!(shop.value(TOTAL), "0,");
}

#[test]
fn a_bad_file_that_is_taken_away_leaves_nothing() {
    let shop = shop();
    shop.append(
        "jobs/main.toml",
        "[[check]]\ntable = 'sales'\ncolumn = 'amount'\nmax = 100",
    );
    shop.sell("b", "9,z,2025-01-11,1000");
    shop.fails("run", 1, &["within its range"]);
    fs::remove_file(shop.path("in/b.csv")).unwrap();
    assert!(!shop.ok("run").contains("vanished"));
    assert_eq!(shop.value(TOTAL), "3,50.00");
}

#[test]
fn pointing_a_source_at_another_file_replaces_its_rows() {
    let shop = shop();
    shop.write("other.csv", "id,who,at,amount\n7,q,2025-05-01,5\n");
    shop.edit("marketkit.toml", "path = 'in'", "path = 'other.csv'");
    assert_has(&shop.ok("run"), &["no longer named by the source's path"]);
    assert_eq!(shop.value(TOTAL), "1,5.00");
}

#[test]
fn files_with_other_columns_and_types_make_one_table() {
    let shop = shop();
    shop.write(
        "in/b.csv",
        "Note,AMOUNT,at,who,id,size\nx,1,2025-01-11,z,8,2\n",
    );
    shop.write(
        "in/c.csv",
        "id,who,at,amount,note,Size\n9,z,2025-01-12,1,,2.5\n",
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select count(*), count(note), sum(size) from sales"),
        "5,1,4.50"
    );
}

#[test]
fn corrected_rejects_are_replayed_once() {
    let shop = Sandbox::template("dead-letters");
    shop.ok("run");
    let exported = shop.call("rejects --format csv").stdout;
    shop.write(
        "fixed.csv",
        exported
            .replace("2023-02-29", "2023-02-28")
            .replace("R04", "R4"),
    );
    shop.fails(
        "rejects --replay fixed.csv",
        1,
        &[
            "1 corrected row replayed",
            "line 4, as corrected: the JSON is cut short",
            "1 corrected row still",
        ],
    );
    shop.fails(
        "rejects --replay fixed.csv",
        2,
        &["line 9 is not among the rejects"],
    );
    assert_eq!(
        shop.value("select count(*), max(recorded_on) from records"),
        "11,2023-02-28"
    );
    assert_eq!(
        shop.value("select outcome, rows, rows_read from reconciliation"),
        "kept,11,12|rejected,1,12"
    );

    shop.prepend(
        "data/incoming/batch-1.jsonl",
        r#"{"record_id": "R00", "recorded_at": "2023-02-01", "value": 1}"#,
    );
    shop.ok("run --full-refresh");
    assert_eq!(
        shop.value("select count(*), max(recorded_on) from records"),
        "12,2023-02-28"
    );
    shop.edit("data/incoming/batch-1.jsonl", "2023-02-29", "2023-02-27");
    shop.ok("run");
    assert_eq!(
        shop.value("select count(*), max(recorded_on) from records"),
        "12,2023-02-27"
    );
}

#[test]
fn ids_that_two_periods_share_by_chance_or_by_a_refund_need_a_choice() {
    for (rows, sign, total) in [
        (
            "1,y,2025-02-01,1 2,z,2025-02-02,1",
            "someone else",
            "5,52.00",
        ),
        ("1,a,2025-02-01,-3", "refunds", "4,47.00"),
    ] {
        let shop = shop();
        shop.sell("b", rows);
        shop.fails("run", 1, &["of `id`", sign, "overlap = \"keep_all\""]);
        shop.append("marketkit.toml", "overlap = 'keep_all'");
        shop.ok("run");
        assert_eq!(shop.value(TOTAL), total);
    }
}

#[test]
fn a_file_that_has_shrunk_and_an_archive_are_pointed_out() {
    let shop = shop();
    shop.sell("a", "1,a,2025-01-01,10");
    shop.write("in/april.zip", "");
    assert_has(
        &shop.ok("run"),
        &[
            "warning: in/a.csv now ends earlier or has fewer rows (1 row where it had 3)",
            "april.zip is not read",
        ],
    );
}

#[test]
fn a_reject_that_failed_the_run_is_corrected_and_read_as_its_file_was() {
    let shop = Sandbox::sales("", "");
    shop.write(
        "in/a.csv",
        "id;who;at;amount\n1;a;13.01.2025;1,5\n2;b;02.01.2025;zwei\n",
    );
    shop.fails("run", 1, &["1 of 2 rows"]);
    shop.write(
        "fixed.csv",
        shop.call("rejects --format csv")
            .stdout
            .replace(";zwei", ";2.000"),
    );
    shop.ok("rejects --replay fixed.csv");
    assert_eq!(
        shop.value("select date(at), amount from sales where who = 'b'"),
        "2025-01-02,2000.00"
    );
}
