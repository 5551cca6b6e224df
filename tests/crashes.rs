//! Killed runs, a full disk and two runs at once. `KILLS=200` gives the long form.

#![cfg(unix)]

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rand::Rng;

use crate::support::{BINARY, Sandbox, assert_has, random, step};

const ROWS: usize = 500;

fn shop() -> Sandbox {
    let job = [
        step(
            "copy",
            "select id, amount from sales",
            "write = 'append'\nonly_new = true",
        ),
        step(
            "by_customer",
            "select who, sum(amount) as total from sales group by who",
            "key = 'who'",
        ),
        step(
            "latest",
            "select id from sales",
            "write = 'merge'\nwrite_key = ['id']\nonly_new = true",
        ),
    ];
    let shop = Sandbox::sales("", &job.concat());
    add_file(&shop, 0);
    std::fs::remove_file(shop.path("in/a.csv")).unwrap();
    shop.ok("run");
    shop
}

fn add_file(shop: &Sandbox, number: usize) {
    let rows: Vec<String> = (number * ROWS..(number + 1) * ROWS)
        .map(|id| format!("{id},c{},2025-01-01,1", id % 97))
        .collect();
    shop.sell(&format!("{number:04}"), &rows.join(" "));
}

/// How many files are published. Every table must agree on it.
#[track_caller]
fn published_files(shop: &Sandbox) -> usize {
    let counts = "select count(*) from sales union select count(distinct id) from copy union select count(*) from copy \
        union select sum(total) from by_customer union select count(*) from latest union select sum(rows) from reconciliation";
    let [rows] = shop
        .query(counts)
        .try_into()
        .expect("the tables are of different runs");
    rows.parse::<f64>().unwrap() as usize / ROWS
}

fn start(shop: &Sandbox, arguments: &[&str]) -> Child {
    shop.command(BINARY)
        .args(arguments)
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
fn killed_runs_lose_and_double_nothing() {
    let kills: usize = std::env::var("KILLS").map_or(15, |count| count.parse().unwrap());
    let (shop, mut random) = (shop(), random(1));
    let (mut files, mut landed, mut usual) = (1, 0, Duration::from_millis(500));
    while landed < kills {
        add_file(&shop, files);
        files += 1;
        let before = published_files(&shop);
        let mut child = start(
            &shop,
            if files % 7 == 0 {
                &["vacuum", "--older-than", "0s"]
            } else {
                &["run"]
            },
        );
        std::thread::sleep(usual.mul_f64(random.gen_range(0.0..1.1)));
        child.kill().unwrap();
        landed += usize::from(child.wait().unwrap().code().is_none());
        assert!([before, files].contains(&published_files(&shop)));
        if random.gen_bool(0.6) || landed == kills {
            let (started, had_work) = (Instant::now(), published_files(&shop) < files);
            shop.ok("run");
            usual = if had_work { started.elapsed() } else { usual };
            assert_eq!(published_files(&shop), files);
        }
    }
    assert_eq!(
        shop.value("select count(*) filter (where status = 'running'), bool_or(status = 'interrupted') from run_log"),
        "0,true"
    );
}

#[test]
fn two_runs_at_once_take_turns_while_readers_see_whole_commits() {
    let shop = shop();
    for files in 2..5 {
        add_file(&shop, files - 1);
        let mut runs = [start(&shop, &["run"]), start(&shop, &["run"])];
        while runs.iter_mut().any(|run| run.try_wait().unwrap().is_none()) {
            assert!([files - 1, files].contains(&published_files(&shop)));
        }
        assert!(runs.iter_mut().all(|run| run.wait().unwrap().success()));
        assert_eq!(published_files(&shop), files);
    }
}

/// A limit on file size makes writes fail as on a full disk, at a different point for each size.
#[test]
fn writes_that_fail_publish_nothing() {
    let shop = shop();
    (1..30).for_each(|number| add_file(&shop, number));
    for blocks in [0, 4, 16, 64, 100] {
        let output = shop
            .command("sh")
            .args([
                "-c",
                &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" run"),
                BINARY,
            ])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1), "{blocks}");
        assert_has(&String::from_utf8_lossy(&output.stderr), &["space"]);
        assert_eq!(published_files(&shop), 1);
    }
    shop.ok("run");
    assert_eq!(published_files(&shop), 30);
}

#[test]
#[ignore = "needs root, to mount a small file system"]
fn a_full_disk_publishes_nothing_and_the_next_run_finishes() {
    let shop = shop();
    (1..9).for_each(|number| add_file(&shop, number));
    let script = r#"set -e; mv warehouse kept; mkdir warehouse; mount -t tmpfs -o size=2m tmpfs warehouse; cp -r kept/. warehouse
        head -c 2097152 /dev/zero > warehouse/filler 2> /dev/null || true
        until "$0" run; do
            [ $? = 1 ]; "$0" query --format csv 'select count(*) as n from sales union select count(*) from copy'
            truncate -s -12K warehouse/filler
        done
        rm -r kept warehouse/filler; cp -r warehouse kept"#;
    let output = shop
        .command("unshare")
        .args(["--mount", "sh", "-c", script, BINARY])
        .output()
        .unwrap();
    let (seen, messages) = (
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    );
    assert!(
        output.status.success() && !messages.contains("panicked"),
        "{messages}"
    );
    assert!(
        seen.len() > 20 && seen.replace("n\n500\n", "").is_empty(),
        "{seen}"
    );
    std::fs::remove_dir(shop.path("warehouse"))
        .and_then(|()| std::fs::rename(shop.path("kept"), shop.path("warehouse")))
        .unwrap();
    assert_eq!(published_files(&shop), 9);
}
