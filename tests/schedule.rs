//! Schedules on a simulated clock.

use std::collections::BTreeSet;
use std::process::Stdio;

use marketkit::STAGES;
use marketkit::core::{Tz, calendar};
use marketkit::runner::{Engine, Progress, Project};

use crate::support::{BINARY, Sandbox, assert_has, lines, step};

fn scheduled(timezone: &str, schedule: &str, steps: &str) -> Sandbox {
    let shop = Sandbox::sales(
        "1,1,2020-01-01,1",
        &format!("schedule = {{ {schedule} }}\n{steps}"),
    );
    shop.prepend("marketkit.toml", &format!("timezone = '{timezone}'"));
    shop
}

fn engine_at(shop: &Sandbox, now: i64) -> Engine {
    Engine::new(
        Project::load(&shop.path(""), STAGES).unwrap(),
        |_: Progress| {},
    )
    .starting_at(now)
}

/// The next `count` times after `from` at which a schedule in Berlin comes due.
fn ticks(schedule: &str, from: &str, count: usize) -> String {
    let (shop, zone) = (scheduled("Europe/Berlin", schedule, ""), Tz::Europe__Berlin);
    let next = |&now: &i64| engine_at(&shop, now).next_due().unwrap();
    let ticks = std::iter::successors(calendar::parse_instant(from, zone), next)
        .skip(1)
        .take(count);
    ticks
        .map(|tick| {
            calendar::local(tick, zone)
                .unwrap()
                .format("%y-%m-%d %H:%M%Z")
                .to_string()
        })
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn ticks_are_right_across_clock_changes_and_short_months() {
    let spring = "25-03-29 02:30CET, 25-03-30 03:30CEST, 25-03-31 02:30CEST";
    assert_eq!(ticks("cron = '30 2 * * *'", "2025-03-29", 3), spring);
    assert_eq!(
        ticks("every = '1 day', at = '02:30'", "2025-03-29", 3),
        spring
    );
    assert_eq!(
        ticks("cron = '30 2 * * *'", "2025-10-26", 2),
        "25-10-26 02:30CEST, 25-10-27 02:30CET"
    );
    let weekdays = "cron = '0 * * * 1-5'";
    assert_eq!(
        ticks(weekdays, "2024-03-29 22:30", 3),
        "24-03-29 23:00CET, 24-04-01 00:00CEST, 24-04-01 01:00CEST"
    );
    assert_eq!(
        ticks(weekdays, "2024-10-25 22:30", 3),
        "24-10-25 23:00CEST, 24-10-28 00:00CET, 24-10-28 01:00CET"
    );
    let hourly = "25-10-26 02:00CEST, 25-10-26 02:00CET, 25-10-26 03:00CET";
    assert_eq!(ticks("cron = '0 * * * *'", "2025-10-26 01:30", 3), hourly);
    assert_eq!(ticks("every = '1 hour'", "2025-10-26 01:30", 3), hourly);
    assert_eq!(
        ticks("every = '1 month', start = 2024-01-31", "2024-01-01", 3),
        "24-01-31 00:00CET, 24-02-29 00:00CET, 24-03-31 00:00CET"
    );
    assert_eq!(
        ticks(
            "every = '2 weeks', start = '2025-01-07 09:00', end = 2025-01-21",
            "2024-01-01",
            9
        ),
        "25-01-07 09:00CET, 25-01-21 09:00CET"
    );
    assert_eq!(
        ticks("every = '1 year', start = 2024-02-29", "2024-06-01", 1),
        "25-02-28 00:00CET"
    );
    assert_eq!(
        ticks("cron = '0 9 * * MON'", "2025-01-01", 1),
        "25-01-06 09:00CET"
    );
    scheduled("UTC", "cron = '0 0 30 2 *'", "").fails("check", 2, &["never comes due"]);
    scheduled("UTC", "cron = '30 2 * *'", "").fails("check", 2, &["4 fields"]);
}

#[test]
fn a_year_of_half_past_two_in_berlin_runs_once_on_each_day() {
    let shop = scheduled(
        "Europe/Berlin",
        "cron = '30 2 * * *', start = 2025-01-01, end = 2025-12-31",
        "",
    );
    let instant = |text| calendar::parse_instant(text, Tz::Europe__Berlin).unwrap();
    // Looked at every 6 hours, and every 10 minutes during the nights when the clocks change.
    let mut looks: BTreeSet<i64> = (instant("2024-12-30 00:10")..instant("2026-01-03"))
        .step_by(6 * 3_600_000_000)
        .collect();
    for night in ["2025-03-30", "2025-10-26"] {
        looks.extend((0..36).map(|look| instant(night) + look * 600_000_000));
    }
    let mut engine = engine_at(&shop, 0);
    for now in looks {
        engine = engine.starting_at(now);
        engine.run_due().unwrap();
    }
    let summary = "select count(*), count(distinct date(started_at)), min(date(started_at)), max(date(started_at)), \
        bool_and(date(interval_start) + 1 = date(started_at) and date(interval_end) = date(started_at) and hour(started_at) >= 2) from run_log";
    assert_eq!(
        lines(&engine.query(summary).unwrap()),
        ["365,365,2025-01-01,2025-12-31,true"]
    );
}

#[test]
fn missed_intervals_are_caught_up_with_the_jobs_that_follow() {
    let mut shop = scheduled(
        "UTC",
        "every = '1 day', at = '02:30'",
        &step(
            "days",
            "select interval_date('%d') as day",
            "write = 'append'",
        ),
    );
    shop.write(
        "jobs/second.toml",
        step(
            "counted",
            "select as_of_date() as day, count(*) as n from days",
            "write = 'append'",
        ),
    );
    shop.append(
        "marketkit.toml",
        "[[alert]]\nname = 'late'\non = 'delay'\nafter = '12h'",
    );
    shop.set_clock("2025-01-10 03:00");
    shop.ok("schedule --once");
    assert_eq!(shop.ok("schedule --once"), "");
    shop.ok("suspend main");
    shop.set_clock("2025-01-13 03:00");
    assert_has(
        &shop.ok("schedule --once"),
        &["main is suspended, with 3 runs due"],
    );
    assert_has(
        &shop.ok("schedule --list --format csv"),
        &["main,suspended,2025-01-10 02:30:00+00:00,3,2025-01-14 02:30:00+00:00,0"],
    );
    shop.ok("resume main");
    shop.ok("schedule --once");
    assert_eq!(shop.value("select day from days"), "09|10|11|12");
    assert_eq!(
        shop.value("select day(day), n from counted"),
        "9,1|10,2|11,3|12,4"
    );
    assert_eq!(
        shop.value("select name, body like '%due at 2025-01-11 02:30%' from alert_log"),
        "late,true"
    );
}

#[test]
fn ten_failures_in_a_row_quarantine_a_job() {
    let mut shop = scheduled(
        "UTC",
        "every = '1 day'",
        &step(
            "days",
            "select interval_date('%d') as day, max(cast(who as integer)) as n from sales",
            "write = 'append'",
        ),
    );
    shop.append(
        "marketkit.toml",
        "[[alert]]\nname = 'stopped'\non = 'quarantine'",
    );
    shop.sell("a", "1,oops,2020-01-01,1");
    shop.set_clock("2025-01-10 03:00");
    (0..10).for_each(|_| _ = shop.fails("schedule --once", 1, &["the step `days` failed"]));
    shop.sell("a", "1,1,2020-01-01,1");
    shop.set_clock("2025-01-11 03:00");
    shop.fails(
        "schedule --once",
        1,
        &["quarantined", "marketkit resume main"],
    );
    assert_eq!(
        shop.value("select count(*), (select max(name) || count(*) from alert_log) from run_log"),
        "10,stopped1"
    );
    shop.ok("resume main");
    shop.ok("schedule --once");
    assert_eq!(shop.value("select day from days"), "09|10");
}

#[test]
fn a_follower_that_fails_does_not_run_its_leader_again_and_holds_back_its_own() {
    let mut shop = scheduled("UTC", "every = '1 day'", "");
    shop.write(
        "jobs/second.toml",
        format!(
            "after = ['main']\n{}",
            step("bad", "select cast('x' as integer) as n", "")
        ),
    );
    shop.write(
        "jobs/third.toml",
        "after = ['second']\nschedule = { every = '1 day' }",
    );
    shop.set_clock("2025-01-10 03:00");
    (0..2).for_each(|_| _ = shop.fails("schedule --once", 1, &["the step `bad` failed"]));
    assert_eq!(shop.value("select job from run_log"), "main|second|second");
}

#[test]
fn the_foreground_scheduler_waits_for_a_tick_and_ends_with_its_schedule() {
    let mut shop = scheduled(
        "UTC",
        "every = '1 minute', start = '2025-01-01 00:00', end = '2025-01-01 00:02'",
        "",
    );
    shop.set_clock("2025-01-01 00:01:57");
    assert_has(&shop.ok("schedule"), &["every schedule has ended"]);
    assert_eq!(
        shop.value("select strftime(interval_end, '%M'), started_at >= interval_end from run_log"),
        "00,true|01,true|02,true"
    );
}

#[test]
fn two_schedulers_at_once_run_each_interval_once() {
    let mut shop = scheduled(
        "UTC",
        "every = '1 day', start = 2025-01-01",
        &step("days", "select interval_date() as day", "write = 'append'"),
    );
    shop.set_clock("2025-01-08 03:00");
    let both = [(); 2].map(|()| {
        shop.command(BINARY)
            .args(["schedule", "--once"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    });
    assert!(both.map(|mut child| child.wait().unwrap().success()) == [true; 2]);
    assert_eq!(
        shop.value("select count(*), (select count(*) from run_log) from days"),
        "8,8"
    );
}

#[test]
fn a_scheduled_job_has_the_same_as_of_day_however_it_is_started() {
    let mut shop = scheduled(
        "UTC",
        "cron = '30 2 * * *'",
        &step("today", "select as_of_date() as day", ""),
    );
    shop.set_clock("2020-03-10 12:00");
    for command in ["run", "schedule --once", "run --full-refresh"] {
        shop.ok(command);
        assert_eq!(
            shop.value("select day from today"),
            "2020-03-09",
            "{command}"
        );
    }
}
