//! The journey stages against cases worked by hand, and the `customer-journey` template.

use marketkit::core::{Tz, calendar, frame, words};
use marketkit::journey::{Funnel, Period, Sessions, common_paths, flow, retention, stitch};
use marketkit::polars::prelude::*;

use crate::support::{Sandbox, assert_has, lines};

/// Each entry is a person and their events, such as `ann view@0 buy@90`, in minutes from Monday 6
/// January 2025.
fn events(people: &[&str]) -> DataFrame {
    let own = |text: &&'_ str| {
        let (person, events) = text.split_once(' ').unwrap();
        events
            .split(' ')
            .map(|event| event.split_once('@').unwrap())
            .map(|(name, minute)| {
                (
                    person.to_owned(),
                    name.to_owned(),
                    minute.parse::<i64>().unwrap(),
                )
            })
            .collect::<Vec<_>>()
    };
    let rows: Vec<_> = people.iter().flat_map(own).rev().collect();
    let times = rows
        .iter()
        .map(|row| Some((1_736_121_600 + row.2 * 60) * 1_000_000))
        .collect();
    let columns = [
        frame::text_column("customer_id", rows.iter().map(|row| &row.0)),
        frame::text_column("event", rows.iter().map(|row| &row.1)),
        calendar::timestamps("occurred_at", times, Tz::UTC),
    ];
    DataFrame::new_infer_height(columns.into()).unwrap()
}

fn shown<const N: usize>(rows: DataFrame, columns: [&str; N]) -> Vec<String> {
    lines(&rows.select(columns).unwrap())
}

#[test]
fn a_shared_device_merges_nobody() {
    let rows = df!(
        "anonymous_id" => [Some("phone"), Some("phone"), Some("laptop"), Some("laptop"), Some("tv"), Some("tv"), Some("tv"), Some("bob"), None],
        "customer_id" => [None, Some("ann"), Some("ann"), None, Some("ann"), Some("bob"), None, None, None],
    );
    let stitched = shown(
        stitch(rows.unwrap()).unwrap().collect().unwrap(),
        ["customer_id", "identity"],
    );
    assert_eq!(
        stitched,
        [
            "ann,stitched",
            "ann,known",
            "ann,known",
            "ann,stitched",
            "ann,known",
            "bob,known",
            "anon:tv,shared device",
            "anon:bob,anonymous",
            ","
        ]
    );
}

#[test]
fn sessions_end_after_a_pause_and_make_paths_and_flows() {
    let numbered = Sessions::new()
        .number(events(&["ann a@0 b@30 b@31 buy@32 a@63", "bob a@5 b@6"]))
        .unwrap();
    let sessions = shown(
        Sessions::summarise(&numbered).unwrap(),
        ["customer_id", "session_number", "event_count", "last_event"],
    );
    assert_eq!(sessions, ["ann,1,4,buy", "ann,2,1,a", "bob,1,2,b"]);
    assert_eq!(
        lines(&flow(numbered.clone(), 2).unwrap()),
        ["1,a,(exit),1", "1,a,b,2", "2,b,(exit),1", "2,b,b,1"]
    );
    assert_eq!(
        lines(&common_paths(numbered.clone(), 2, "buy").unwrap()),
        ["a,1,0,0.0", "a > b,1,0,0.0", "a > b > …,1,1,1.0"]
    );
}

#[test]
fn a_links_own_tags_beat_a_bare_referrer() {
    let mut numbered = Sessions::new()
        .number(events(&["ann start@0 view@1"]))
        .unwrap();
    numbered
        .with_column(frame::text_column("channel", ["Organic Search", "Email"]))
        .unwrap();
    numbered
        .with_column(frame::optional_text_column("medium", [None, Some("email")]))
        .unwrap();
    assert_eq!(
        shown(Sessions::summarise(&numbered).unwrap(), ["channel"]),
        ["Email"]
    );
}

#[test]
fn a_funnel_is_ordered_and_limited_and_takes_the_best_attempt() {
    let people = events(&[
        "just_in_time view@0 other@1 cart@2 buy@60",
        "too_late view@0 cart@2 buy@61",
        "second_try view@0 cart@1 view@100 Wish@101 buy@102",
        "wrong_order buy@0 cart@1 view@2",
        "same_instant buy@0 cart@0 view@0",
        "never_entered cart@0 buy@1",
    ]);
    let counts = Funnel::new(["view", "cart|wish", "BUY"])
        .within("1h".parse().unwrap())
        .count(people.clone())
        .unwrap();
    assert_eq!(
        shown(counts.table().unwrap(), ["people", "stopped"]),
        ["5,1", "4,1", "3,"]
    );
    assert_eq!(
        shown(counts.progress().unwrap(), ["customer_id", "step"]),
        [
            "just_in_time,3",
            "same_instant,3",
            "second_try,3",
            "too_late,2",
            "wrong_order,1"
        ]
    );
    assert_eq!(
        shown(
            Funnel::new(["view", "view"])
                .count(people.clone())
                .unwrap()
                .table()
                .unwrap(),
            ["people"]
        ),
        ["5", "1"]
    );
}

#[test]
fn time_in_stage_counts_those_who_are_still_in_it() {
    // The 6-MP arm of Freireich and others (1963), the usual example of Kaplan-Meier, with weeks as
    // hours.
    let (relapsed, still_well) = (
        [6, 6, 6, 7, 10, 13, 16, 22, 23],
        [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35],
    );
    let moved = relapsed
        .iter()
        .enumerate()
        .map(|(person, hours)| format!("m{person} in@0 out@{}", hours * 60));
    let waiting = still_well
        .iter()
        .enumerate()
        .map(|(person, hours)| format!("w{person} in@{}", (35 - hours) * 60));
    let people: Vec<String> = moved
        .chain(waiting)
        .chain(["last other@2100".into()])
        .collect();
    let times = Funnel::new(["in", "out"])
        .time_in_stage(events(
            &people.iter().map(String::as_str).collect::<Vec<_>>(),
        ))
        .unwrap();
    assert_eq!(
        shown(
            times.table().unwrap(),
            ["people", "moved_on", "still_in", "median_hours"]
        ),
        ["21,9,12,23.0"]
    );
    let curve = times
        .curves()
        .unwrap()
        .lazy()
        .select([cols(["still_in_share", "lower"])
            .as_expr()
            .round(3, RoundMode::HalfToEven)])
        .collect()
        .unwrap();
    assert_eq!(
        shown(curve.clone(), ["still_in_share"]),
        ["0.857", "0.807", "0.753", "0.69", "0.627", "0.538", "0.448"]
    );
    // (18/21) ^ exp(1.645 √(3 / (21 · 18)) / ln(21/18))
    assert_eq!(shown(curve, ["lower"])[0], "0.671");
}

#[test]
fn cohorts_count_people_once_a_period_and_mark_the_open_one() {
    let week = 7 * 1_440;
    let people = [
        format!("ann a@0 a@{} a@{}", week, week + 5),
        format!("bob a@{} a@{}", week - 1, 2 * week),
        format!("cy a@{week}"),
    ];
    let table = retention(
        events(&people.each_ref().map(String::as_str)),
        Period::Week,
        Tz::UTC,
    )
    .unwrap();
    let expected = [
        "2025-01-06,0,2,2,1.0,true",
        "2025-01-06,1,2,1,0.5,true",
        "2025-01-06,2,2,1,0.5,false",
        "2025-01-13,0,1,1,1.0,true",
        "2025-01-13,1,1,0,0.0,false",
    ];
    assert_eq!(lines(&table), expected);
}

#[test]
fn the_template_finds_the_planted_people_funnel_and_waits() {
    let shop = Sandbox::template("customer-journey");
    shop.ok("simulate journeys planted");
    shop.ok("run");
    assert_eq!(
        shop.query("select stage, people from funnel"),
        shop.read("planted/journeys_truth.csv")
            .lines()
            .skip(1)
            .collect::<Vec<_>>()
    );
    // Two thousand people, and the shop's tablet.
    assert_eq!(
        shop.value("select count(distinct customer_id) from sessions"),
        "2001"
    );
    // 65% leave the cart after a wait that is even over 96 hours, so half are gone after 96 · 0.5 /
    // 0.65.
    assert_eq!(
        shop.value(
            "select abs(median_hours - 73.8) < 6 from time_in_stage where stage = 'add_to_cart'"
        ),
        "true"
    );
    assert_eq!(
        shop.value("select offer from session_campaigns where channel = 'Paid Social' group by 1"),
        "15% off"
    );
    assert_eq!(
        shop.value("select sum(value) from channel_engagement"),
        shop.value("select sum(value) from events")
    );
    let latest = shop.value("select count(*) from sessions where started_at >= '2025-03-31'");
    assert_has(
        &shop.page(),
        &[
            &format!("Sessions {}", words::thousands(latest)),
            "4. purchase 362",
            "2. (exit)",
        ],
    );
}

#[test]
fn the_retargeting_list_holds_those_who_lately_left_something_behind() {
    let shop = Sandbox::new();
    let rows = "rich,2025-01-01,won,900 rich,2025-03-20,trial, new,2025-03-25,trial, done,2025-03-20,trial, done,2025-03-21,won,50 \
        stale,2025-01-05,trial, looker,2025-03-30,visit,";
    shop.write(
        "log.csv",
        format!("user,date,action,revenue\n{}\n", rows.replace(' ', "\n")),
    );
    shop.fails(
        "new customer-journey other --data events=log.csv --run",
        2,
        &[
            "the most common are `trial`, `won` and `visit`",
            "--set funnel=",
        ],
    );
    shop.ok("new customer-journey . --data events=log.csv --set funnel=visit,trial,won --run");
    assert_eq!(
        shop.value("select customer_id, stage, past_value from retargeting"),
        "rich,trial,900.00|new,trial,0.00"
    );
    shop.edit("jobs/customer-journey.toml", "\"trial\"", "\"trail\"");
    assert_has(
        &shop.ok("run"),
        &["No event is called `trail`", "did you mean `trial`?"],
    );
}
