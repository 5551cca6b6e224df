//! Attribution on files as shops, trackers and ad platforms write them.

use marketkit::attribution::Paths;
use marketkit::polars::prelude::*;

use crate::support::{Sandbox, assert_has, lines};

const TOUCHES: &str =
    "customer_id,touched_at,channel\na,2025-01-01 09:00:00,Search\nb,2025-01-01 09:00:00,Email\n";
const CREDIT: &str = "select channel, conversions::integer, value::integer from channel_credit where model = 'linear' order by 1";

fn run(files: &[(&str, &str)]) -> (Sandbox, String) {
    let shop = Sandbox::new();
    files
        .iter()
        .for_each(|(name, text)| shop.write(&format!("{name}.csv"), text));
    let data: String = files
        .iter()
        .map(|(name, _)| format!(" --data {name}={name}.csv"))
        .collect();
    let said = shop.ok(&format!(
        "new attribution .{data} --set models=linear,last_touch --run"
    ));
    (shop, said)
}

fn credit(header: &str, rows: &str) -> String {
    let rows: String = rows
        .split(' ')
        .map(|row| row.replacen('@', "2025-01-02 10:", 1) + "\n")
        .collect();
    run(&[
        ("touches", TOUCHES),
        (
            "conversions",
            &format!("customer_id,converted_at,order_id,value{header}\n{rows}"),
        ),
    ])
    .0
    .value(CREDIT)
}

#[test]
fn reloads_statuses_and_refunds() {
    assert_eq!(
        credit(
            "",
            "a,@00:00,1,10 a,@00:00,1,20 a,@00:09,1,10 a,@00:09,1,20"
        ),
        "Search,1,30"
    );
    assert_eq!(
        credit(
            ",status",
            "a,@00:00,1,10,paid a,@01:00,2,99,Cancelled b,@02:00,3,40,refunded a,@03:00,1,4,refund"
        ),
        "Email,0,0|Search,1,6"
    );
    assert_eq!(
        credit(",won", "a,@00:00,1,10,true b,@01:00,2,99,false"),
        "Search,1,10"
    );
    assert_eq!(
        credit(
            ",refund_of",
            "a,@00:00,1,10, b,@00:00,2,30, b,@05:00,3,,2 a,@05:00,4,15,1"
        ),
        "(unattributed),0,-5|Email,0,0|Search,0,0"
    );
    assert_eq!(
        credit(",original_order_id", "a,@00:00,1,10, a,@05:00,2,10,1"),
        "Search,2,20"
    );
}

#[test]
fn a_log_with_devices_is_stitched_and_forgotten_whole() {
    let events = "timestamp,anonymous_id,user_id,event,channel,revenue\n2025-01-01 09:00:00,d1,,Page Viewed,Search,\n\
        2025-01-01 10:00:00,d1,u1,Order Completed,,50\n2025-01-01 11:00:00,,,Order Completed,,7\n2025-01-01 12:00:00,d1,u1,Coupon Applied,,-5\n";
    let (shop, _) = run(&[("events", events)]);
    assert_eq!(shop.value(CREDIT), "(unattributed),1,7|Search,1,50");
    shop.ok("forget customer u1");
    shop.ok("run --full-refresh");
    assert_eq!(shop.value("select count(*) from events"), "1");

    let (shop, _) = run(&[(
        "events",
        "timestamp,anonymous_id,event,channel\n2025-01-01 09:00:00,d1,view,Search\n2025-01-01 10:00:00,d1,purchase,\n",
    )]);
    assert_eq!(shop.value(CREDIT), "Search,1,0");
}

#[test]
fn paths_in_other_tools_spellings() {
    let read = |paths: &[&str], conversions: &[i32]| {
        let table = Paths::read(
            df!("path" => paths, "conversions" => conversions).unwrap(),
            None,
        )
        .unwrap()
        .table()
        .unwrap();
        lines(&table.select(["path"]).unwrap()).join("|")
    };
    for paths in [
        ["a × 2 > b", "b"],
        ["a (x2) > b", "b"],
        ["[\"a\", \"a\", \"b\"]", "['b']"],
        ["Start > a > a > b > Conversion", "Start > b > Null"],
        ["(start) > a x 2 > b", "b > (conversion)"],
    ] {
        assert_eq!(read(&paths, &[1, 1]), "a > a > b|b", "{paths:?}");
    }
    assert_eq!(
        read(&["Banner 300 x 250 > Conversion", "Conversion"], &[1, 1]),
        "Banner 300 x 250 > Conversion|Conversion"
    );
    assert_eq!(read(&["", "a > b", "b"], &[5, 2, 3]), "a > b|b");
    assert_eq!(read(&["", "a > b", "b"], &[4, 2, 3]), "|a > b|b");
}

#[test]
fn spend_that_covers_other_days_than_the_credit() {
    let days = |count: usize| {
        chrono::NaiveDate::from_ymd_opt(2025, 1, 1)
            .unwrap()
            .iter_days()
            .take(count)
    };
    let rows = |header: &str, count: usize, row: &dyn Fn(String) -> String| {
        days(count).fold(format!("{header}\n"), |text, day| {
            text + &row(day.to_string())
        })
    };
    let touches = rows("customer_id,touched_at,channel", 90, &|day| {
        ["Search", "Social", "Video"]
            .map(|name| format!("{name}{day},{day} 08:00:00,{name}\n"))
            .concat()
    });
    let conversions = rows("customer_id,converted_at,value", 59, &|day| {
        ["Search", "Social", "Video"]
            .map(|name| format!("{name}{day},{day} 09:00:00,20\n"))
            .concat()
    });
    let spend = rows("date,channel,spend", 90, &|day| {
        format!(
            "{day},Search,10\n{}",
            if day.as_str() < "2025-01-20" {
                format!("{day},Video,10\n")
            } else {
                String::new()
            }
        )
    });
    let spend = spend + "2025-01-01,Social,310\n2025-02-01,Social,280\n2025-03-01,Social,310\n";
    let (shop, said) = run(&[
        ("touches", &touches),
        ("conversions", &conversions),
        ("spend", &spend),
    ]);
    assert_eq!(
        shop.value("select channel, spend::integer, roas from channel_returns where model = 'linear' order by 1"),
        "Search,590,2.0|Social,590,2.0|Video,190,"
    );
    assert_has(&said, &["`Video` has touches from 2025-01-01"]);
}

#[test]
fn a_second_job_with_another_order_keeps_its_own_credit() {
    let shop = Sandbox::template("attribution");
    shop.ok("run");
    shop.ok("add attribution --set markov_order=2 --run");
    for table in ["touch_credit", "attribution_2_touch_credit"] {
        assert_eq!(
            shop.value(&format!("select count(distinct model) from {table}")),
            "11"
        );
    }
}

#[test]
fn ga4_counts_a_click_id_as_paid_and_an_inherited_source_as_no_touch() {
    let event = |minute: i64, session: i64, collected: [Option<&str>; 2], page: &str| {
        let parameter = |key, value: String| serde_json::json!({ "key": key, "value": { "string_value": value } });
        let event = serde_json::json!({
            "event_name": "page_view", "event_timestamp": (1_742_029_200 + minute * 60) * 1_000_000, "user_pseudo_id": "1.1",
            "event_params": [parameter("ga_session_id", session.to_string()), parameter("page_location", format!("https://shop.example/{page}"))],
            "collected_traffic_source": { "manual_source": collected[0], "manual_medium": collected[1] },
            "session_traffic_source_last_click": { "manual_campaign": { "source": "google", "medium": "cpc" } },
        });
        format!("{event}\n")
    };
    let events = [
        event(0, 1, [Some("google"), Some("organic")], "tea?a=1&gclid=abc"),
        event(100, 2, [None, None], ""),
        event(200, 3, [Some("google"), None], ""),
        event(201, 3, [Some("newsletter"), Some("email")], ""),
        event(300, 4, [None, None], "?ttclid=x"),
    ];
    let shop = Sandbox::new();
    shop.write("e.jsonl", events.concat());
    shop.ok("new attribution . --data events=e.jsonl");
    shop.ok("run --select channel_touches");
    assert_eq!(
        shop.value("select channel from channel_touches order by touched_at"),
        "Paid Search|Direct|Email|Paid Social"
    );
}
