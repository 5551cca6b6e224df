//! Backfills, windows of time, and past intervals that late rows change.

use crate::support::{Sandbox, assert_has, step};

const SALES: &str =
    "1,1,2025-01-01,1 2,2,2025-01-02,2 3,3,2025-01-03,4 4,4,2025-01-04,8 5,5,2025-01-05,16";
const DAILY: &str = "select day(day), total from daily order by day";

fn daily() -> Sandbox {
    let daily = step(
        "daily",
        "select date(at) as day, sum(amount * cast(who as integer)) as total from sales where time_filter() group by 1",
        "write = 'partitions'\nwrite_key = ['day']",
    );
    Sandbox::sales(
        SALES,
        &[
            daily,
            step("all_days", "select sum(total) as total from daily", ""),
            step("orders_now", "select count(*) as n from sales", ""),
        ]
        .concat(),
    )
}

#[test]
fn windows_name_their_days() {
    let shop = Sandbox::new();
    let days = |flags: &str| {
        shop.ok(&format!("backfill {flags} --dry-run"))
            .replace("2023-02-", "")
            .replace('\n', " ")
    };
    assert_eq!(
        shop.ok("backfill --base 2023-02-10 --window '(-4,-2],0' --dry-run"),
        "2023-02-07\n2023-02-08\n2023-02-10\n"
    );
    assert_eq!(
        days("--base 2023-02-10 --window '-1, [-2, 0), (1,2), 3'"),
        "08 09 13 "
    );
    assert_eq!(
        days("--from 2023-02-27 --to 2023-03-01"),
        "27 28 2023-03-01 "
    );
    shop.fails(
        "backfill --base 2023-02-10 --window '[-2' --dry-run",
        2,
        &["not a window"],
    );
    shop.fails(
        "backfill --from 2023-02-10 --to 2023-02-09",
        2,
        &["is after"],
    );
}

#[test]
fn a_repeat_replaces_its_days_and_sets_no_current_table_back() {
    let shop = daily();
    shop.append("marketkit.toml", "[[alert]]\nname = 'done'\non = 'success'");
    shop.ok("backfill --from 2025-01-01 --to 2025-01-03 --parallel 3");
    assert_eq!(shop.value(DAILY), "1,1.00|2,4.00|3,12.00");
    assert_eq!(shop.value("select * from all_days, orders_now"), "17.00,5");
    shop.edit(
        "jobs/main.toml",
        "time_filter()",
        "time_filter() and who <> '2'",
    );
    shop.ok("backfill --base 2025-01-04 --window '[-2,0]'");
    assert_eq!(shop.value(DAILY), "1,1.00|3,12.00|4,32.00");
    assert_eq!(shop.value("select count(*) from alert_log"), "0");
    shop.ok("backfill --base 2025-01-04 --window 0 --alerts");
    assert_eq!(shop.value("select count(*) from alert_log"), "1");
}

#[test]
fn an_interrupted_backfill_resumes() {
    let shop = daily();
    shop.sell("a", &SALES.replace("3,3,", "3,three,"));
    shop.fails(
        "backfill --from 2025-01-01 --to 2025-01-05 --parallel 2",
        1,
        &["the step `daily` failed"],
    );
    assert_eq!(shop.value(DAILY), "1,1.00|2,4.00");
    shop.sell("a", SALES);
    assert_has(
        &shop.ok("backfill --from 2025-01-01 --to 2025-01-05"),
        &["resuming", "3 intervals to go"],
    );
    assert_eq!(
        shop.value("select output_record_count from history_meta('daily')"),
        "1|1|1|1|1"
    );
    assert_eq!(shop.value("select total from all_days"), "129.00");
}

#[test]
fn a_late_row_redoes_the_days_that_have_been_run() {
    let shop = daily();
    shop.ok("backfill --base 2025-01-01 --window 0,1,3");
    shop.sell("late", "6,1,2025-01-02,100");
    assert_has(
        &shop.ok("run"),
        &["redoing 2 earlier intervals from 2025-01-02"],
    );
    assert_eq!(shop.value(DAILY), "1,1.00|2,104.00|4,32.00|5,80.00");
    assert_eq!(shop.value("select total from all_days"), "217.00");
    assert_has(&shop.read("reports/index.html"), &["As of 2025-01-05"]);
    assert_has(&shop.ok("run"), &["nothing new"]);
}

const DAYS: &str = "1,a,2025-01-01,10 2,b,2025-01-02,20 3,a,2025-01-03,30";
const BACKFILL: &str = "backfill --from 2025-01-01 --to 2025-01-03";

fn totals_by_day(from: &str) -> String {
    step(
        "daily",
        &format!("select interval_date() as d, sum(amount) as t from {from} where time_filter()"),
        "write = 'append'",
    )
}

#[test]
fn intervals_that_build_on_earlier_ones_see_only_those_and_follow_them() {
    let running = step(
        "running",
        "select interval_date() as d, sum(t) as t from daily",
        "write = 'append'",
    );
    for job in ["main", "second"] {
        let shop = Sandbox::sales(
            DAYS,
            &(step("copy", "select * from sales", "") + &totals_by_day("copy")),
        );
        shop.write("jobs/second.toml", "");
        shop.append(&format!("jobs/{job}.toml"), &running);
        shop.ok("backfill main --from 2025-01-02 --to 2025-01-03");
        shop.ok(&format!("backfill {job} --from 2025-01-02 --to 2025-01-03"));
        shop.ok("backfill main --base 2025-01-01 --window 0");
        shop.ok("run");
        assert_eq!(
            shop.value("select t from running where d > '2025-01-01' order by d"),
            "30.00|60.00"
        );
        shop.sell("late", "4,c,2025-01-01,100");
        shop.ok("run");
        assert_eq!(
            shop.value("select t from running where d > '2025-01-01' order by d"),
            "130.00|160.00"
        );
    }
}

#[test]
fn the_latest_interval_wins_a_merge_and_an_earlier_one_comes_back() {
    let shop = Sandbox::sales(
        DAYS,
        &step(
            "last",
            "select who, amount from sales where time_filter()",
            "write = 'merge'\nwrite_key = ['who']",
        ),
    );
    shop.ok(BACKFILL);
    shop.ok("backfill --base 2025-01-01 --window 0");
    assert_eq!(
        shop.value("select * from last order by who"),
        "a,30.00|b,20.00"
    );
    shop.sell("a", &DAYS.replace("3,a", "3,c"));
    shop.ok("run");
    assert_eq!(
        shop.value("select * from last order by who"),
        "a,10.00|b,20.00|c,30.00"
    );
}

#[test]
fn past_intervals_follow_edits_new_days_and_a_forgotten_customer() {
    let rows = step(
        "rows_kept",
        "select who as customer_id, at, amount from sales",
        "",
    );
    let shop = Sandbox::sales(
        DAYS,
        &(rows + &totals_by_day("rows_kept") + "[[check]]\ntable = 'sales'\nmax_drop = 0.3\n"),
    );
    shop.edit(
        "marketkit.toml",
        "who.type = 'id'",
        "who.type = 'id', customer_id = { type = 'id', column = 'who' }",
    );
    shop.ok("run");
    shop.ok(BACKFILL);
    shop.edit("jobs/main.toml", "at, amount", "at, 2 * amount as amount");
    shop.sell("b", "4,a,2025-01-04,1 5,a,2025-01-05,2");
    shop.ok("run --select daily");
    assert_eq!(
        shop.value("select t from daily order by d"),
        "20.00|40.00|60.00|2.00|4.00"
    );
    shop.ok("forget customer b");
    assert_eq!(shop.value("select sum(t), count(*) from daily"), "86.00,5");
}

#[test]
fn a_part_of_a_week_is_finished_later_and_a_new_calendar_recuts_it() {
    let shop = Sandbox::sales(
        DAYS,
        &format!(
            "schedule = {{ every = '1 week' }}\n{}",
            totals_by_day("sales")
        ),
    );
    shop.ok("run --as-of 2025-01-03");
    shop.sell("b", "4,a,2025-01-04,100 5,a,2025-01-06,1");
    shop.ok("run --as-of 2025-01-06");
    assert_eq!(
        shop.value("select * from daily order by d"),
        "2024-12-30,160.00|2025-01-06,1.00"
    );
    shop.edit("jobs/main.toml", "1 week", "1 day");
    shop.ok("run --as-of 2025-01-06");
    assert_eq!(
        shop.value("select t from daily where t > 0 order by d"),
        "10.00|20.00|30.00|100.00|1.00"
    );
}

#[test]
fn another_jobs_table_without_a_past_cannot_feed_intervals() {
    let shop = Sandbox::sales(DAYS, &step("copy", "select * from sales", ""));
    shop.write("jobs/second.toml", totals_by_day("copy"));
    shop.fails("check", 2, &["only as it is today", "jobs/main.toml"]);
}

#[test]
fn a_job_that_keeps_no_intervals_cannot_be_backfilled() {
    Sandbox::template("rfm").fails(
        "backfill --from 2025-01-01 --to 2025-01-02",
        2,
        &["no step writes by interval", "--as-of"],
    );
}

#[test]
fn windows_include_their_start_and_exclude_their_end() {
    let rows = "1,a,2025-01-01T23:59:59,1 2,a,2025-01-02T00:00:00,2 3,a,2025-01-02T08:59:59,4 4,a,2025-01-02T09:00:00,8 5,a,2025-01-02T10:00:00,16";
    let sum = |filter: &str| format!("(select sum(amount) from sales where {filter})");
    let sums = [
        "time_filter()",
        "time_filter(at, interval '60 minutes')",
        "time_filter(at, interval '9 hours', '2025-01-02 09:00')",
    ]
    .map(sum)
    .join(", ");
    let shop = Sandbox::sales(
        rows,
        &step(
            "sums",
            &format!("select {sums}, interval_date('%d.%m.%y')"),
            "",
        ),
    );
    shop.ok("run --as-of '2025-01-02 10:00'");
    assert_eq!(shop.value("select * from sums"), "14.00,8.00,6.00,02.01.25");
}
