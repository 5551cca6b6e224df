//! Each kind of check finds its offending rows, and warns or blocks.

use crate::support::{Sandbox, assert_has, step};

const SALES: &str = "1,a,2025-01-01,10 2,b,2025-01-02,-20 3,b,2025-01-03,30";

#[test]
fn each_kind_keeps_its_offending_rows() {
    let checks = [
        ("table = 't'\nnot_null = ['id', 'gain']", "id", "2"),
        ("table = 't'\nnot_null = ['id']", "id", ""),
        ("table = 't'\nunique = ['who']", "id", "2|3"),
        ("table = 't'\nunique = ['who', 'id']", "id", ""),
        (
            "table = 't'\ncolumn = 'who'\naccepted = ['b', \"it's\"]",
            "id",
            "1",
        ),
        (
            "table = 't'\ncolumn = 'amount'\nmin = 0\nmax = 29.99",
            "id",
            "2|3",
        ),
        ("table = 't'\ncolumn = 'at'\nmin = 2025-01-02", "id", "1"),
        (
            "table = 't'\ncolumn = 'at'\nfresh_within = '2d'",
            "date(latest)",
            "2025-01-03",
        ),
        (
            "table = 't'\ncolumn = 'at'\nfresh_within = '3d'",
            "latest",
            "",
        ),
        ("query = 'select id from t where amount < 0'", "id", "2"),
        (
            "query = 'select who from t'\nagrees_with = 'select distinct who from sales;'",
            "only_in, who, copies",
            "first,b,2|second,b,1",
        ),
        (
            "query = 'select sum(amount) from t'\nagrees_with = 'select 20'",
            "only_in",
            "",
        ),
    ];
    let mut job = step(
        "t",
        "select *, case when amount > 0 then amount end as gain from sales",
        "",
    );
    job.extend(checks.iter().enumerate().map(|(index, (check, ..))| {
        format!("[[check]]\nname = 'n{index}'\non_failure = 'warn'\n{check}\n")
    }));
    let mut shop = Sandbox::sales(SALES, &job);
    shop.set_clock("2025-01-05 12:00");
    assert_has(
        &shop.ok("run"),
        &["warning: the check that t has one row for each who fails on 2 rows"],
    );
    for (index, (check, columns, expected)) in checks.iter().enumerate() {
        assert_eq!(
            shop.value(&format!("select {columns} from check_n{index} order by 1")),
            *expected,
            "{check}"
        );
    }
    assert_has(
        &shop.read("reports/index.html"),
        &["has only accepted values in who"],
    );
    assert_has(&shop.ok("run"), &["nothing new", "warning: the check"]);
}

#[test]
fn a_blocking_check_publishes_only_its_rows_and_blocks_until_mended() {
    let job = step("t", "select * from sales where amount > 0", "")
        + "[[check]]\ntable = 't'\nmax_drop = 0.4\n";
    let shop = Sandbox::sales(SALES, &job);
    shop.ok("run");
    shop.sell("a", &SALES.replace("30", "-30"));
    for _ in 0..2 {
        shop.fails(
            "run",
            1,
            &[
                "loses at most 40% of its rows",
                "select * from check_t_row_count",
            ],
        );
        assert_eq!(
            shop.value("select *, (select count(*) from t) from check_t_row_count"),
            "1,2,2"
        );
    }
    shop.sell("a", SALES);
    shop.ok("run");
    assert_eq!(shop.value("select count(*) from check_t_row_count"), "0");
}

#[test]
fn a_selected_table_is_checked_too() {
    let shop = Sandbox::sales(
        SALES,
        &(step("t", "select * from sales", "") + "[[check]]\ntable = 't'\nunique = ['who']\n"),
    );
    shop.fails("run --select t", 1, &["one row for each who"]);
    shop.edit("jobs/main.toml", "['who']", "['whp']");
    shop.fails("check", 2, &["did you mean `who`", "[[check]]"]);
}
