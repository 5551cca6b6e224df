//! `show tables`, `describe`, queries on files and into files, and `views`.

use crate::support::{Sandbox, assert_has, step};

const GERMAN: &str = "\
Umsatz, alle Filialen
Januar 2025

Kunde ID;Datum;Betrag (EUR);Menge
00123;13.01.2025;1.200,50;1
17850.0;02.01.2025;0,10;N/A
ann;03.01.2025;0,20;3
Summe;;1.200,80;
";

/// The CSV lines of a query with `more` arguments, and what is said beside them.
fn query(folder: &Sandbox, sql: &str, more: &str) -> (String, String) {
    let ran = folder.call(&format!(
        "query --format csv {} {more}",
        shell_words::quote(sql)
    ));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    (Vec::from_iter(ran.stdout.lines()).join("|"), ran.stderr)
}

#[test]
fn a_file_is_read_as_people_save_it_and_nothing_is_lost_without_a_word() {
    let folder = Sandbox::new();
    folder.write("Jan 25.csv", GERMAN);
    let expected = "Kunde ID,Datum,Betrag (EUR),Menge|00123,2025-01-13,1200.50,1|17850,2025-01-02,0.10,|ann,2025-01-03,0.20,3";
    let (rows, said) = query(&folder, "select * from 'Jan 25.csv'", "");
    assert_eq!(rows, expected);
    assert_has(
        &said,
        &[
            "2 lines above the header",
            "`Menge` is null in 1 cell",
            "line 8, which is the total",
        ],
    );
    for (file, read) in [
        ("a.parquet", "read_parquet('a.parquet')"),
        ("a.xlsx", "'a.xlsx'"),
    ] {
        folder.ok(&format!(
            "query \"select * from read_csv('Jan 25.csv')\" --output {file}"
        ));
        assert_eq!(
            query(&folder, &format!("select * from {read}"), ""),
            (expected.into(), String::new())
        );
    }
    assert_has(
        &query(&folder, "describe 'a.parquet'", "").0.to_lowercase(),
        &["datum,date|"],
    );

    folder.write("in/a.jsonl", "{\"n\": 1}\n");
    folder.write("in/b.csv", "N,day\n1.234,01/02/2025\n");
    let (rows, said) = query(&folder, "select * from 'in/b.csv'", "");
    assert_eq!(rows, "N,day|1.234,01/02/2025");
    assert_has(&said, &["--set decimal_mark=.", "--set date_order=dmy"]);
    let sql = "select sum(n) as n, max(day) as day from 'in/*'";
    assert_eq!(
        query(&folder, sql, "--set decimal_mark=. --set date_order=dmy").0,
        "n,day|2.234,2025-02-01"
    );

    folder.write("bad.csv", "a,b\n1,2\n3,4,5\n6,7\n");
    folder.fails(
        "query \"select * from 'bad.csv'\"",
        1,
        &["bad.csv", "line 3"],
    );
    let (rows, said) = query(
        &folder,
        "select * from 'bad.csv'",
        "--set max_reject_share=0.5",
    );
    assert_eq!(rows, "a,b|1,2|6,7");
    assert_has(&said, &["left out 1 row"]);
    folder.fails(
        "query \"select * from 'gone.csv'\"",
        2,
        &["no data file at `gone.csv`"],
    );
    folder.fails(
        "query \"select * from 'a.xlsx'\" --output ./a.xlsx",
        2,
        &["is read by the query"],
    );
    folder.fails("query 'select 1' --format parquet", 2, &["--output"]);
    folder.fails("query 'show tables'", 2, &["no marketkit.toml"]);
}

#[test]
fn a_projects_tables_are_listed_joined_with_files_and_never_written_over() {
    let shop = Sandbox::sales(
        "1,007,2025-01-05,10 2,bob,2025-01-06,5",
        &step("total", "select sum(amount) as n from sales", ""),
    );
    shop.ok("run");
    assert_has(
        &shop.value("show tables"),
        &["|sales,2,source|", "total,1,job main", "run_log,1,"],
    );
    let names = shop.query("describe sales");
    let names = names.iter().filter_map(|row| row.split(',').next());
    assert_eq!(Vec::from_iter(names), ["id", "who", "at", "amount"]);

    shop.write("desk/names.csv", "who,name\n007,James\n");
    let sql = "select name, amount from sales join 'names.csv' using (who)";
    let mut call = shop.command(crate::support::BINARY);
    call.current_dir(shop.path("desk"));
    assert!(
        call.args(["-C", "..", "query", sql, "--output", "out.csv"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        shop.read("desk/out.csv").trim_end().lines().last(),
        Some("James,10.00")
    );

    for file in [
        "in/a.csv",
        "in/new.csv",
        "desk/../in/a.csv",
        "warehouse/catalogue.sqlite",
        "jobs/main.toml",
        "desk",
    ] {
        shop.fails(
            &format!("query 'select 1' --format csv --output {file}"),
            2,
            &["another file"],
        );
    }
    shop.fails(
        "query 'select nope from sales' --output desk/out.csv",
        2,
        &["nope"],
    );
    assert_has(&shop.read("desk/out.csv"), &["James"]);
    shop.write(
        "jobs/file.toml",
        step("named", "select * from 'desk/names.csv'", ""),
    );
    shop.fails("check", 2, &["source"]);
}

/// Calls `look` with the rows that `sales` must have, after each way of changing it. The project's
/// folder has a name that needs quoting.
fn change_sales(look: impl Fn(&Sandbox, &str)) {
    const NAME: &str = "it's [a=b]";
    let outer = Sandbox::new();
    let inner = Sandbox::sales(
        "1,007,2025-01-05T23:30,-0.10",
        &step("order", "select who as customer_id from sales", ""),
    );
    inner.prepend("marketkit.toml", "timezone = 'America/New_York'");
    for file in ["marketkit.toml", "jobs/main.toml", "in/a.csv"] {
        outer.write(&format!("{NAME}/{file}"), inner.read(file));
    }
    let ok = |command: &str| outer.ok(&format!("-C \"{NAME}\" {command}"));
    ok("run");
    outer.write(
        "views.sql",
        outer.call(&format!("-C \"{NAME}\" views")).stdout,
    );
    let first = "007,2025-01-05,-0.10";
    look(&outer, first);
    outer.write(
        &format!("{NAME}/in/b.csv"),
        "id,who,at,amount,note\n2,bob,2025-01-06,5,x\n",
    );
    ok("run");
    let both = format!("{first}|bob,2025-01-06,5.00");
    look(&outer, &both);
    ok("rollback sales");
    look(&outer, first);
    outer.write(
        &format!("{NAME}/in/c.csv"),
        "id,who,at,amount\n3,cy,2025-01-07,7\n",
    );
    ok("run");
    ok("vacuum --older-than 0s");
    look(&outer, &format!("{both}|cy,2025-01-07,7.00"));
    ok("forget customer bob");
    look(&outer, &format!("{first}|cy,2025-01-07,7.00"));
    ok("views --remove");
    ok("run");
    assert!(!outer.path(NAME).join("warehouse/views").exists());
}

#[test]
fn the_files_of_views_follow_every_change() {
    change_sales(|folder, expected| {
        let file = "'it''s [a=b]/warehouse/views/sales.parquet'";
        let sql = format!("select who, date(at) as day, amount from {file} order by id");
        let (rows, _) = query(folder, &sql, "-C \"it's [a=b]\"");
        assert_eq!(rows, format!("who,day,amount|{expected}"));
    });
}

#[test]
#[ignore = "needs Python with duckdb"]
fn duckdb_sees_every_change_through_views_that_it_made_once() {
    const PROGRAM: &str = r#"
import duckdb
duckdb.execute(open("views.sql").read())
assert not any(name.startswith("_") for name in duckdb.sql("from sales").columns)
rows = duckdb.sql('select who, "at"::date, amount::decimal(9, 2) from sales where amount > -1 order by id').fetchall()
assert duckdb.sql('select count(*) from "order"').fetchall()[0][0] > 0
print("|".join(",".join(map(str, row)) for row in rows), end="")
"#;
    change_sales(|folder, expected| {
        let ran = folder
            .command("python3")
            .args(["-c", PROGRAM])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(String::from_utf8_lossy(&ran.stdout), expected, "{said}");
    });
}

#[test]
fn views_leave_out_protected_tables() {
    let project = Sandbox::template("private-report");
    project.ok("run");
    let ran = project.call("views");
    assert_has(&ran.stdout, &["view \"private_totals\""]);
    for table in ["records", "rejects", "reconciliation"] {
        assert_has(&ran.stderr, &[table]);
        assert!(!ran.stdout.contains(&format!("\"{table}\"")));
        assert!(
            !project
                .path(&format!("warehouse/views/{table}.parquet"))
                .exists()
        );
    }
}
