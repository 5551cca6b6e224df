//! A job as a unit: resuming, following, variables, conditions, retries, time limits and handlers.

use crate::support::{Sandbox, assert_has, step};

const SALES: &str = "1,a,2025-01-01,10 2,b,2025-01-02,20 3,b,2025-01-03,30";
const FAILS: &str = "select cast(who as integer) as n from sales";

#[test]
fn the_next_run_resumes_from_the_steps_that_finished() {
    let job = [
        step("first", "select * from sales", ""),
        step("second", &FAILS.replace("sales", "first"), ""),
        step("third", "select count(*) as n from second", ""),
    ];
    let shop = Sandbox::sales(SALES, &job.concat());
    shop.fails("run", 1, &["the step `second` failed", "jobs/main.toml:"]);
    assert_eq!(
        shop.statuses(),
        "first:ran sales:loaded second:failed third:not run"
    );
    shop.fails("query 'select * from first'", 2, &["not been published"]);

    shop.edit("jobs/main.toml", "cast(", "try_cast(");
    shop.ok("run");
    assert_eq!(
        shop.statuses(),
        "first:resumed sales:loaded second:ran third:ran"
    );
    assert_eq!(
        shop.value("select count(*), max(n) from first, third"),
        "3,3"
    );
    assert_eq!(
        shop.value("select rows_in from step_log where step = 'sales' order by run_id"),
        "3|\"\""
    );
}

#[test]
fn a_failed_job_holds_back_its_followers_and_no_others() {
    let shop = Sandbox::sales(SALES, &step("lead", FAILS, ""));
    shop.write(
        "jobs/a_follower.toml",
        step("follows", "select count(*) as n from lead", ""),
    );
    shop.write(
        "jobs/b_after.toml",
        format!("after = ['main']\n{}", step("later", "select 1 as n", "")),
    );
    shop.write(
        "jobs/other.toml",
        step("apart", "select count(*) as n from sales", ""),
    );
    shop.fails(
        "run",
        1,
        &["a_follower is not run, because main did not succeed"],
    );
    assert_eq!(
        shop.value("select job, status from run_log"),
        "main,failed|other,succeeded"
    );
    shop.fails("run a_follower", 1, &["the step `lead` failed"]);
    shop.edit("jobs/main.toml", "cast(", "try_cast(");
    shop.ok("run --select follows");
    assert_eq!(
        shop.value("select job from run_log where run_id > 3"),
        "main|a_follower"
    );
    shop.prepend("jobs/main.toml", "after = ['b_after']");
    shop.fails("check", 2, &["follow one another"]);
}

#[test]
fn variables_are_values_and_never_sql() {
    let job = format!(
        "[variables]\nleast = 15\nname = 'b'\n{}",
        step(
            "chosen",
            "select count(*) as n from sales where amount > $least and who = $name",
            ""
        )
    );
    let shop = Sandbox::sales(SALES, &job);
    for (flags, rows) in [
        ("", "2"),
        ("--var least=25", "1"),
        ("--var \"name=x' or 'a' = 'a\"", "0"),
    ] {
        shop.ok(&format!("run {flags}"));
        assert_eq!(shop.value("select n from chosen"), rows);
    }
    shop.fails("run --var least=lots", 2, &["like 15"]);
    shop.fails("run --var leest=1", 2, &["did you mean `least`"]);
}

#[test]
fn a_variable_set_from_a_query_is_kept_for_the_next_run() {
    let job = [
        "[variables]\nseen = '2000-01-01'\n".into(),
        step(
            "fresh",
            "select id from sales where at > $seen",
            "write = 'append'",
        ),
        step(
            "mark",
            "select max(at) as seen from sales",
            "sets = ['seen']",
        ),
        step("latest", "select id from sales where at = $seen", ""),
    ];
    let shop = Sandbox::sales(SALES, &job.concat());
    for run in ["run", "run", "run --as-of 2025-01-01", "run"] {
        shop.ok(run);
    }
    shop.sell("b", "4,a,2025-01-04,1");
    shop.ok("run --select fresh");
    for run in ["run", "run", "run --full-refresh"] {
        shop.ok(run);
        assert_eq!(shop.value("select id from fresh order by 1"), "1|2|3|4");
        assert_eq!(shop.value("select id from latest"), "4");
    }
}

#[test]
fn conditions_and_for_each() {
    let each = step(
        "spend",
        "select $item as who, sum(amount) as total from sales where who = $item",
        "for_each = ['a', 'b']\ninto = 'spend'\nwrite = 'append'",
    );
    let shop = Sandbox::sales(
        SALES,
        &(each
            + &step(
                "big",
                "select * from sales",
                "when = '(select sum(total) from spend) > 100'",
            )),
    );
    shop.ok("run");
    assert_eq!(
        shop.statuses(),
        "big:passed over sales:loaded spend_a:ran spend_b:ran"
    );
    assert_eq!(
        shop.value("select *, (select count(*) from big) from spend"),
        "a,10.00,0|b,50.00,0"
    );
    shop.sell("b", "4,a,2025-01-04,100");
    shop.ok("run");
    assert_eq!(
        shop.value("select *, (select count(*) from big) from spend"),
        "a,110.00,4|b,50.00,4"
    );
}

#[test]
fn a_step_is_retried_and_a_load_waits_for_its_file() {
    let shop = Sandbox::sales(
        SALES,
        &step("bad", FAILS, "retries = 2\nretry_wait = '100ms'"),
    );
    assert_eq!(shop.call("run").status, 1);
    assert_eq!(
        shop.value("select attempts, seconds >= 0.3 from step_log where step = 'bad'"),
        "3,true"
    );

    let shop = Sandbox::sales(SALES, "retries = 12\nretry_wait = '50ms'");
    std::fs::rename(shop.path("in"), shop.path("on_its_way")).unwrap();
    let mut run = shop
        .command(crate::support::BINARY)
        .arg("run")
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while shop.query("select * from run_log").is_empty() {}
    std::thread::sleep(std::time::Duration::from_millis(300));
    std::fs::rename(shop.path("on_its_way"), shop.path("in")).unwrap();
    assert!(run.wait().unwrap().success());
    assert_eq!(
        shop.value("select attempts > 1, rows_out from step_log"),
        "true,3"
    );
}

#[test]
fn a_step_past_its_time_limit_fails_the_run() {
    let rows: Vec<String> = (0..2_000)
        .map(|number| format!("{number},a,2025-01-01,{number}"))
        .collect();
    let slow =
        "select count(*) as n from sales a, sales b, sales c where a.amount + b.amount < c.amount";
    let shop = Sandbox::sales(&rows.join(" "), &step("slow", slow, "time_limit = '200ms'"));
    shop.fails(
        "run",
        1,
        &["longer than its time limit of 200 milliseconds"],
    );
    assert_eq!(shop.statuses(), "sales:loaded slow:failed");
}

#[test]
fn handlers_see_the_run_and_its_error_and_the_run_still_fails() {
    let handler = step(
        "failures",
        "select $run_id as run, $error as message",
        "write = 'append'",
    )
    .replace("[[step]]", "[[on_error]]");
    let shop = Sandbox::sales(SALES, &(step("bad", FAILS, "") + &handler));
    for _ in 0..2 {
        assert_eq!(shop.call("run").status, 1);
    }
    assert_eq!(
        shop.value("select run, message like 'the step `bad` failed%' from failures"),
        "1,true|2,true"
    );
    assert_has(&shop.ok("runs 2"), &["run 2 of main", "failed", "failures"]);
    shop.fails("query 'select * from sales'", 2, &["not been published"]);
}

#[test]
fn the_log_level_filters_events() {
    let shop = Sandbox::sales(SALES, "");
    for (level, logged) in [("error", ""), ("info", "info"), ("debug", "debug|info")] {
        let project = shop.read("marketkit.toml");
        shop.prepend("marketkit.toml", &format!("log_level = '{level}'"));
        assert_eq!(shop.ok("run").is_empty(), level == "error");
        assert_eq!(
            shop.value(
                "select distinct severity from event_log where run_id = (select max(run_id) from run_log) order by 1"
            ),
            logged
        );
        shop.write("marketkit.toml", project);
    }
    assert_has(&shop.ok("events"), &["sales: skipped"]);
}
