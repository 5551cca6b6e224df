//! Input past a stated limit is refused, under a cap of 1 GB on the process's data.

#![cfg(target_os = "linux")]

use std::io::Write;

use crate::support::{BINARY, Sandbox, assert_has, step};

#[track_caller]
fn refused(shop: &Sandbox, arguments: &str, status: i32, message: &str) {
    let mut command = shop.command("sh");
    command
        .args([
            "-c",
            &format!("ulimit -d 1000000; exec \"$0\" {arguments}"),
            BINARY,
        ])
        .env("POLARS_MAX_THREADS", "2")
        .env("RAYON_NUM_THREADS", "2");
    let output = command.output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), &[message]);
    assert_eq!(output.status.code(), Some(status));
}

#[test]
fn json_nested_ten_thousand_deep() {
    let shop = Sandbox::template("dead-letters");
    shop.append(
        "data/incoming/batch-1.jsonl",
        &format!("{}1{}", "{\"a\":".repeat(10_000), "}".repeat(10_000)),
    );
    shop.edit(
        "marketkit.toml",
        "max_reject_share = 0.25",
        "max_reject_share = 0.2",
    );
    refused(&shop, "run", 1, "3 of 13 rows");
    assert_eq!(
        shop.value("select reason from rejects where line = 13"),
        "\"the JSON is nested more than 127 deep, the limit\""
    );
}

/// One gzip member of a megabyte, a thousand times over, is a line of a gigabyte.
#[test]
fn a_line_of_a_gigabyte() {
    let zip = |bytes: &[u8]| {
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        zipped
            .write_all(bytes)
            .and_then(|()| zipped.finish())
            .unwrap()
    };
    let line = zip(&vec![b'x'; 1 << 20]).repeat(1_024);
    for start in ["id,who,at,amount\n1,", "{\"id\": 1}\n{\"id\": \""] {
        let shop = Sandbox::sales("", "");
        shop.write("in/a.csv", [zip(start.as_bytes()), line.clone()].concat());
        refused(&shop, "run", 1, "line 2: a row is longer than 4 MB");
    }
}

#[test]
fn the_deepest_query_allowed_runs() {
    let shop = Sandbox::sales(
        "1,a,2025-01-01,1",
        &step(
            "deep",
            &format!("select {}1 as n from sales", "amount + ".repeat(495)),
            "",
        ),
    );
    shop.ok("run");
    assert_eq!(
        shop.value(&format!(
            "select n from deep where {}true",
            "n = 0 or ".repeat(495)
        )),
        "496.00"
    );
}

#[test]
fn too_many_days_runs_columns_and_operations() {
    let shop = Sandbox::sales(
        "1,a,2025-01-01,1",
        "schedule = { every = '1 minute', start = 1990-01-01 }",
    );
    refused(
        &shop,
        "backfill --base 2023-02-10 --window '(-1000000,0]' --dry-run",
        2,
        "1,000,000 days, and the limit is 100,000",
    );
    refused(&shop, "schedule --once", 2, "more than 100,000 runs");
    for query in [
        format!("select {}1", "1 + ".repeat(20_000)),
        format!("select {}1{}", "(".repeat(5_000), ")".repeat(5_000)),
        "select 1 union ".repeat(9_000) + "select 1",
        format!(
            "select {}amount{} from sales",
            "nullif(".repeat(22),
            ", 1)".repeat(22)
        ),
        (1..40).fold("select 1 as a0".into(), |query, n| {
            format!("{query}, a{0} + a{0} as a{n}", n - 1)
        }),
    ] {
        shop.write("jobs/main.toml", step("deep", &query, ""));
        refused(&shop, "check", 2, "jobs/main.toml");
    }
    shop.write("jobs/main.toml", "");
    shop.write("in/a.csv", "a,".repeat(5_000));
    refused(&shop, "run", 1, "more than 2000 columns");
}
