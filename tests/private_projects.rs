//! The ledger, and the ways out of a project with a protected source.

use std::process::Stdio;
use std::time::Duration;

use crate::support::{BINARY, Sandbox, assert_has, step};

const JOB: &str = "jobs/private-report.toml";
const TOTALS: &str = "select * from private_totals";

fn project(settings: &str) -> Sandbox {
    let shop = Sandbox::new();
    let rows: String = (0..777)
        .map(|person| format!("p{person},{},10\n", ["a", "b", "c"][person % 3]))
        .collect();
    shop.write("in/a.csv", format!("person_id,segment,value\n{rows}"));
    shop.ok(&format!(
        "new private-report . --data records=in --set value_max=50000 {settings}"
    ));
    shop
}

/// The releases so far, and their epsilon.
fn spent(shop: &Sandbox) -> String {
    let printed = shop.ok("budget --format csv");
    printed
        .lines()
        .find_map(|line| line.strip_prefix("private-report,"))
        .unwrap()
        .split(',')
        .take(2)
        .collect::<Vec<_>>()
        .join(",")
}

#[test]
fn the_same_question_is_replayed_whatever_happens_and_only_a_new_one_spends() {
    let (shop, other) = (project("--set budget=3"), project(""));
    assert_has(&shop.ok("check"), &["costs epsilon 1", "has 3 left"]);
    shop.ok("run");
    other.ok("run");
    let first = shop.query(TOTALS);
    assert_ne!(other.query(TOTALS), first);

    assert_has(&shop.ok("run --full-refresh"), &["replayed"]);
    std::fs::rename(shop.path(JOB), shop.path("jobs/other.toml")).unwrap();
    shop.edit(
        "jobs/other.toml",
        "name = \"private_totals\"",
        "name = \"renamed\"\ninto = \"private_totals\"",
    );
    shop.ok("run");
    shop.edit("jobs/other.toml", "max_groups = 1\n", "");
    shop.edit(
        "jobs/other.toml",
        "title = \"Segments\"",
        "title = \"Regions\"",
    );
    shop.ok("run");
    assert_has(&shop.read("reports/index.html"), &["Regions"]);
    shop.ok("vacuum --older-than 0s");
    let rows = shop.read("in/a.csv");
    shop.write(
        "in/a.csv",
        rows.lines()
            .take(1)
            .chain(rows.lines().rev().take(777))
            .map(|line| line.replace(',', ";") + "\n")
            .collect::<String>(),
    );
    shop.ok("run --full-refresh");
    assert_eq!(
        (shop.query(TOTALS), spent(&shop)),
        (first.clone(), "1,1.0".into())
    );

    shop.write("in/b.csv", "person_id,segment,value\nnew,a,5\n");
    shop.ok("run");
    assert_ne!(shop.query(TOTALS), first);
    shop.ok("rollback private_totals");
    shop.ok("forget file b.csv");
    assert_eq!(
        (shop.query(TOTALS), spent(&shop)),
        (first.clone(), "2,2.0".into())
    );

    shop.edit("jobs/other.toml", "epsilon = 1.0", "epsilon = 1.5");
    shop.fails(
        "run",
        1,
        &["overdraw", "has spent 2 of", "no noise was drawn"],
    );
    assert_eq!((shop.query(TOTALS), spent(&shop)), (first, "2,2.0".into()));

    std::fs::remove_dir_all(shop.path("warehouse")).unwrap();
    shop.fails("run", 1, &["not in this warehouse"]);
    shop.fails("budget --start", 2, &["lacks a ledger"]);
}

#[test]
fn a_run_that_fails_after_spending_is_killed_or_runs_twice_releases_one_answer() {
    let shop = project("--set budget=100");
    let check = "[[check]]\nname = 'never'\nquery = 'select * from private_totals'";
    shop.append(JOB, check);
    shop.fails("run", 1, &["spent epsilon 1"]);
    let seen = shop.query("select * from check_never");
    shop.edit(JOB, check, "");
    shop.ok("run --full-refresh");
    assert_eq!((shop.query(TOTALS), spent(&shop)), (seen, "1,1.0".into()));

    let start = || {
        shop.command(BINARY)
            .args(["run", "--full-refresh"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for round in 2..=5 {
        shop.write(
            &format!("in/{round}.csv"),
            format!("person_id,segment,value\nq{round},a,5\n"),
        );
        let mut killed = start();
        // Once just as it says that it has spent, and otherwise at some time before or after.
        let mut lines =
            std::io::BufRead::lines(std::io::BufReader::new(killed.stderr.take().unwrap()));
        if round == 2 {
            _ = lines.find(|line| line.as_ref().unwrap().contains("spent epsilon"))
        } else {
            std::thread::sleep(Duration::from_millis(70 * round))
        }
        killed.kill().and_then(|()| killed.wait()).unwrap();
        assert!(
            [start(), start()].map(|run| run.wait_with_output().unwrap().status.success())
                == [true; 2]
        );
        let ids = shop.query("select snapshot_id from history_meta('private_totals')");
        let mut answers = Vec::from_iter(
            ids.iter()
                .map(|id| shop.query(&format!("{TOTALS} snapshot as of {id}"))),
        );
        answers.dedup();
        assert_eq!(
            (answers.len() as u64, spent(&shop).split(',').next()),
            (round, Some(round.to_string().as_str()))
        );
    }
}

#[test]
fn every_other_way_out_is_refused() {
    let shop = project("");
    let (job, file) = (shop.read(JOB), shop.read("marketkit.toml"));
    let export = |table: &str| format!("[[export]]\ntable = '{table}'\npath = 'out.csv'\n");
    let release = |input: &str| {
        format!(
            "[[step]]\nname = 'second'\nstage = 'private_totals'\nepsilon = 1\ninput = '{input}'\n"
        )
    };
    let through = |query: &str| step("x", query, "") + &export("x");
    for (addition, cause) in [
        (export("records"), "would let out `records`"),
        (
            step("x", "select person_id from records", "key = 'person_id'") + &export("x"),
            "would let out",
        ),
        (export("reconciliation"), "would let out"),
        (
            through("select count(*) as n from records"),
            "would let out `x`",
        ),
        (
            through("select * from private_totals where segment in (select segment from records)"),
            "would let out",
        ),
        (
            through("select * from history_meta('records')"),
            "would let out",
        ),
        (through("select * from step_log"), "would let out"),
        (
            step(
                "x",
                "select 1 as n",
                "when = '(select count(*) from records) > 776'",
            ) + &export("x"),
            "would let out",
        ),
        (
            format!(
                "[variables]\nn = 0\n{}{}",
                step("count", "select count(*) as n from records", "sets = ['n']"),
                through("select $n as n")
            ),
            "would let out",
        ),
        (
            step("x", "select segment || value as person_id from records", "") + &release("x"),
            "may mix people",
        ),
        (
            release("records") + "person = 'segment'",
            "protects each `person_id`",
        ),
        (
            release("private_totals") + "person = 'segment'",
            "needs a ledger",
        ),
    ] {
        shop.write(JOB, format!("{job}\n{addition}"));
        shop.fails("check", 2, &[cause]);
    }
    shop.write(
        JOB,
        job.replace("report = [", "report = ['x', ") + &step("x", "select * from records", ""),
    );
    shop.fails("run", 2, &["the report would let out"]);
    shop.write(JOB, job);
    for alert in [
        "on = 'query'\nquery = 'select * from records'",
        "on = 'rejects'",
    ] {
        shop.write(
            "marketkit.toml",
            format!("{file}\n[[alert]]\nname = 'a'\n{alert}"),
        );
        shop.fails("check", 2, &["this alert would let out"]);
    }
}

#[test]
fn no_report_or_alert_has_a_count_a_reject_or_an_error_of_the_source() {
    let shop = project("--set segments=a,b,c");
    shop.append(
        "marketkit.toml",
        "[[alert]]\nname = 'failed'\non = 'failure'",
    );
    shop.append("in/a.csv", "p0,hermit,SECRET");
    assert_has(&shop.ok("run"), &["SECRET"]);
    let report = shop.read("reports/index.html");
    assert_has(&report, &["95 times in 100", "protected source"]);
    let ends = shop.value("select people - people_margin, people + people_margin from private_totals order by people desc, segment limit 1");
    assert_has(
        &shop.page(),
        &["Segments that are named 3", &ends.replace(',', " to ")],
    );
    [
        "SECRET",
        "hermit",
        "a.csv",
        "777 rows",
        "778 rows",
        "cannot be read",
    ]
    .iter()
    .for_each(|text| assert!(!report.contains(text), "{text}"));
    shop.write("in/b.csv", "person_id,segment,value\nx,a,SECRET\n");
    shop.fails("run", 1, &["SECRET"]);
    assert_eq!(shop.value("select count(*), sum(contains(body || subject, 'SECRET')), sum(contains(body, 'protected data')) from alert_log"), "1,0,1");
}

#[test]
fn the_template_finds_the_planted_regions_without_the_whale_or_the_hermit() {
    let shop = Sandbox::new();
    shop.ok("new private-report . --set delta=1e-9 --set value_max=400");
    shop.add_truth("people");
    shop.ok("run");
    // Seven margins are 21 scales of the noise.
    let is_close = "abs(people - ordinary_people) < 7 * people_margin and abs(total - ordinary_total) < 7 * total_margin";
    assert_eq!(
        shop.value(&format!(
            "select count(*), sum({is_close}) from private_totals left join truth using (segment)"
        )),
        "6,6"
    );
    let members = step(
        "members",
        "select person_id, sum(value) > 60 as is_large from records group by person_id",
        "key = 'person_id'",
    );
    shop.append(JOB, &format!("{members}[[step]]\nname = 'large'\nstage = 'private_totals'\ninput = 'members'\nepsilon = 1\nrate = 'is_large'"));
    shop.ok("run");
    assert_eq!(
        shop.value("select abs(rate - (select avg(if(is_large, 1, 0)) from members)) < 7 * rate_margin from large"),
        "true"
    );
    assert_has(
        &shop.ok("margins --epsilon 1 --people 100 --value-max 400 --format csv"),
        &["1.0,100,6,27,2396.59,"],
    );
}

#[test]
fn exact_rows_leave_neither_from_history_nor_by_a_second_source() {
    let shop = project("");
    let (exact, safe) = (
        "select count(*) as n from records",
        "select count(*) as n from private_totals",
    );
    shop.append(JOB, &step("counted", exact, ""));
    shop.ok("run");
    shop.edit(JOB, exact, safe);
    shop.append(JOB, "[[export]]\ntable = 'counted'\npath = 'out.csv'");
    shop.ok("run");
    shop.ok("rollback counted");
    shop.fails("run", 1, &["was made from protected data"]);
    shop.ok("run --full-refresh");
    shop.append(
        JOB,
        &step("older", "select * from counted snapshot as of 'head'", ""),
    );
    shop.fails("run", 1, &["was made from protected data"]);
    assert_eq!(shop.read("out.csv"), "n\n3\n");

    shop.append("marketkit.toml", "[sources.again]\npath = 'in/a.csv'");
    shop.fails(
        "check",
        2,
        &["`again` reads the files of the protected source"],
    );
}
