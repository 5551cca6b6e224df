//! Stored files that are lost or damaged, `verify`, and `backup`.

use std::path::PathBuf;
use std::process::Stdio;

use rand::Rng;

use crate::support::{BINARY, MEASURES, ORDERS, RFM, Sandbox, assert_has, random, step};

fn stored_files(shop: &Sandbox) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = std::fs::read_dir(shop.path("warehouse/data"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    files.sort();
    files
}

/// The stored files that have a column of this name.
fn files_with(shop: &Sandbox, column: &str) -> Vec<PathBuf> {
    let has =
        |file: &PathBuf| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(column);
    stored_files(shop).into_iter().filter(has).collect()
}

fn flip(file: &PathBuf, byte: usize, bit: u8) {
    let mut bytes = std::fs::read(file).unwrap();
    bytes[byte] ^= 1 << bit;
    std::fs::write(file, bytes).unwrap();
}

#[test]
fn each_of_200_bit_flips_gives_the_right_rows_or_an_error() {
    let shop = Sandbox::sales(
        "1,ann,2025-01-01,10 2,bob,2025-01-02,20 3,ann,2025-01-03,5",
        &step(
            "totals",
            "select who, sum(amount) as total from sales group by 1",
            "",
        ),
    );
    shop.ok("run");
    let query = "query --format csv \"select who, amount from sales union all select * from totals union all select job, run_id from run_log\"";
    let right = "who,amount\nann,10.00\nbob,20.00\nann,5.00\nann,15.00\nbob,20.00\nmain,1.00\n";
    let (tables, catalogue) = (
        [files_with(&shop, "_line"), files_with(&shop, "total")].concat(),
        shop.path("warehouse/catalogue.sqlite"),
    );
    let (mut random, mut errors) = (random(5), 0);
    for round in 0..200 {
        let file = if round % 2 == 0 {
            &catalogue
        } else {
            &tables[random.gen_range(0..tables.len())]
        };
        // Most of the catalogue is unused, and all zeros.
        let bytes = std::fs::read(file).unwrap();
        let used: Vec<usize> = (0..bytes.len())
            .filter(|&byte| bytes[byte] != 0 || file != &catalogue)
            .collect();
        let (byte, bit) = (
            used[random.gen_range(0..used.len())],
            random.gen_range(0..8),
        );
        flip(file, byte, bit);
        let ran = shop.call(query);
        let is_error =
            ran.status > 0 && ran.stderr.contains("\nfix: ") && !ran.stderr.contains("panicked");
        assert!(
            is_error || (ran.status == 0 && ran.stdout == right),
            "bit {bit} of byte {byte} in {file:?}: {}{}",
            ran.stdout,
            ran.stderr
        );
        errors += usize::from(is_error);
        flip(file, byte, bit);
    }
    assert_eq!(shop.ok(query), right);
    assert!(errors > 80, "{errors}");
}

#[test]
fn a_run_rebuilds_whatever_is_lost_or_damaged() {
    let shop = Sandbox::rfm(ORDERS);
    assert_has(&shop.ok("verify"), &["are sound"]);
    let tables = [
        "orders",
        "customer_rfm",
        "customer_clusters",
        "reconciliation",
        "rejects",
    ];
    let rows = || tables.map(|table| shop.query(&format!("select * from {table}")));
    let before = rows();
    for (index, file) in stored_files(&shop).iter().enumerate() {
        if index % 2 == 0 {
            std::fs::remove_file(file).unwrap()
        } else {
            flip(file, 30, 0)
        }
        let ran = shop.call("verify");
        assert_eq!(ran.status, 1);
        assert_has(
            &ran.stdout,
            &[
                &file.file_name().unwrap().to_string_lossy(),
                "marketkit run",
            ],
        );
        shop.ok("run");
        shop.ok("verify");
    }
    stored_files(&shop)
        .iter()
        .for_each(|file| std::fs::remove_file(file).unwrap());
    shop.fails(
        "query 'select * from orders'",
        1,
        &["is missing", "marketkit run"],
    );
    shop.ok("run");
    assert_eq!(rows(), before);
    assert_eq!(shop.query(MEASURES), RFM);
}

#[test]
fn what_cannot_be_rebuilt_is_named() {
    let shop = Sandbox::sales(
        "1,ann,2025-01-01,10 2,bob,2025-01-02,20",
        &step("log", "select $run_id as run_number", "write = 'append'"),
    );
    shop.append(
        "jobs/main.toml",
        &step("total", "select sum(amount) as total from sales", ""),
    );
    shop.ok("run");
    let january = files_with(&shop, "_line");
    shop.sell("b", "3,cy,2025-02-01,5");
    std::fs::remove_file(shop.path("in/a.csv")).unwrap();
    shop.ok("run");
    january.iter().for_each(|file| flip(file, 20, 3));
    shop.fails("run", 1, &["2 rows of in/a.csv", "forget file"]);
    shop.ok("forget file a.csv");
    assert_eq!(shop.value("select total from total"), "5.00");

    files_with(&shop, "run_number")
        .iter()
        .for_each(|file| std::fs::remove_file(file).unwrap());
    shop.fails("run", 1, &["earlier runs added to `log`", "--full-refresh"]);
    shop.ok("run --full-refresh");
    shop.ok("vacuum --older-than 0s");
    shop.ok("verify");
}

#[test]
fn lost_opt_outs_stop_every_export_until_a_backup_brings_them_back() {
    let shop = Sandbox::new();
    shop.write("c.csv", "email,opt_in\nann@x.org,yes\nbob@x.org,yes\n");
    shop.write("list.csv", "email\nann@x.org\n");
    shop.ok("new audience-segmentation . --data customers=c.csv --data suppressions=list.csv --set holdout=0 --run");
    shop.write("list.csv", "email\n");
    shop.ok("run");
    shop.ok("backup copy");
    shop.fails("backup copy", 2, &["overwritten"]);
    files_with(&shop, "spreading")
        .iter()
        .for_each(|file| flip(file, 10, 1));
    shop.fails("run --full-refresh", 1, &["the record of opt-outs"]);
    shop.fails("backup second", 1, &["no backup was made"]);
    assert!(!shop.path("second").exists());

    std::fs::remove_dir_all(shop.path("warehouse")).unwrap();
    std::fs::rename(shop.path("copy/warehouse"), shop.path("warehouse")).unwrap();
    shop.ok("run --full-refresh");
    assert!(shop.exported().contains("bob@") && !shop.exported().contains("ann@"));
}

#[test]
fn a_backup_holds_one_commit_while_runs_and_vacuums_go_on() {
    let shop = Sandbox::sales(
        "0,ann,2025-01-01,1",
        &step("total", "select sum(amount) as total from sales", ""),
    );
    shop.ok("run");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for day in 1..8 {
                shop.sell(&format!("day{day}"), &format!("{day},ann,2025-02-0{day},1"));
                shop.ok("run");
                shop.ok("vacuum --older-than 0s");
            }
        });
        for number in (0..).take_while(|_| !writer.is_finished()) {
            shop.ok(&format!("backup copies/{number}"));
            shop.ok(&format!("-C copies/{number} verify"));
            let agrees = "select (select sum(amount) from sales) = total as agrees from total";
            assert_eq!(
                shop.ok(&format!("-C copies/{number} query --format csv '{agrees}'")),
                "agrees\ntrue\n"
            );
        }
    });
}

#[test]
fn amounts_that_add_up_past_64_bits_are_stored() {
    let rows: String = (1..=20)
        .map(|order| format!("{order},c{},2025-01-15,999999999999999\n", order % 3))
        .collect();
    let shop = Sandbox::rfm(&format!("order,customer,date,amount\n{rows}"));
    assert_has(&shop.ok("run"), &["nothing new"]);
    assert_eq!(
        shop.value("select sum(monetary) from customer_rfm"),
        "19999999999999980.00"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn running_out_of_memory_is_an_error_with_a_fix() {
    let rows: Vec<String> = (0..3_000)
        .map(|id| format!("{id},someone{id},2025-01-01,1"))
        .collect();
    let shop = Sandbox::sales(&rows.join(" "), &step("one", "select 1 as n", ""));
    shop.ok("run");
    let script = "ulimit -v 3000000; ulimit -c 0; exec \"$0\" query 'select * from sales a, sales b, sales c'";
    let ran = shop
        .command("bash")
        .args(["-c", script, BINARY])
        .stdout(Stdio::null())
        .output()
        .unwrap();
    assert_eq!(ran.status.code(), Some(1));
    assert_has(
        &String::from_utf8_lossy(&ran.stderr),
        &["ran out of memory", "\nfix: "],
    );
}

#[test]
fn a_lost_catalogue_is_no_new_warehouse() {
    let shop = Sandbox::sales("1,ann,2025-01-01,1", "");
    shop.ok("run");
    let files = stored_files(&shop);
    std::fs::remove_file(shop.path("warehouse/catalogue.sqlite")).unwrap();
    for command in ["verify", "run", "vacuum", "verify"] {
        shop.fails(command, 1, &["missing or empty", "backup"]);
    }
    assert_eq!(stored_files(&shop), files);
}

#[test]
fn no_loss_is_a_dead_end() {
    let compares = "select (select count(*) from copied) - count(*) as gained from copied snapshot as of 'previous'";
    let steps = [
        step("copied", "select id as lost_id from sales", ""),
        step("compared", compares, ""),
    ];
    let job = format!(
        "[variables]\ngo = true\n{}{}",
        steps.concat(),
        step("rare", "select id as rare_id from sales", "when = '$go'")
    );
    let shop = Sandbox::sales("1,ann,2025-01-01,1", &job);
    shop.ok("run");
    let lose = |shop: &Sandbox, column| {
        files_with(shop, column)
            .iter()
            .for_each(|file| std::fs::remove_file(file).unwrap())
    };
    lose(&shop, "lost_id");
    shop.sell("b", "2,bob,2025-01-02,1");
    assert_has(&shop.ok("run"), &["`copied` are lost or damaged"]);
    assert_eq!(shop.value("select gained from compared"), "2");
    lose(&shop, "rare_id");
    shop.fails("run --var go=false", 1, &["`rare` is lost", "--drop-lost"]);
    shop.ok("verify --drop-lost");
    shop.ok("run --var go=false");
    shop.ok("verify");

    let shop = Sandbox::template("private-report");
    shop.ok("run");
    lose(&shop, "people_margin");
    shop.fails("run", 1, &["marketkit verify"]);
    shop.ok("verify --drop-lost");
    assert_has(&shop.ok("run"), &["spent epsilon"]);
    shop.ok("backup copy");
}
