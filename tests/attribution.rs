//! The `attribution` template on files as users have them.

use std::fmt::Write;

use marketkit::core::{Tz, calendar, frame};
use marketkit::polars::prelude::*;
use rand::Rng;

use crate::support::{Sandbox, assert_has, random};

const TOUCHES: &str = "\
customer_id,touched_at,channel
ann,2025-01-01 09:00,Old
ann,2025-03-01 09:00,Social > Paid
ann,2025-03-08 09:00,Brand search
ann,2025-03-20 09:00,Email
bob,2025-03-02 09:00,Social > Paid
";
const CONVERSIONS: &str = "conversion_id,customer_id,converted_at,value\n1,ann,2025-03-08 09:00,90\n2,cy,2025-03-21 10:00,10\n";
const BOTH: &str = "--data touches=touches --data conversions=conversions";

fn project(touches: &str, conversions: &str, flags: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write("touches/a.csv", touches);
    shop.write("conversions/a.csv", conversions);
    shop.ok(&format!("new attribution . {BOTH} {flags}"));
    shop
}

fn credit(shop: &Sandbox, model: &str) -> String {
    shop.value(&format!(
        "select channel, round(conversions, 2), round(value, 2) from channel_credit where model = '{model}' order by 1"
    ))
}

#[test]
fn the_planted_causes_are_found_and_budget_leaves_the_channel_that_has_none() {
    let shop = Sandbox::template("attribution");
    shop.ok("simulate attribution planted");
    shop.append(
        "marketkit.toml",
        "[sources.truth]\npath = 'planted/attribution_truth.csv'",
    );
    shop.ok("run");
    let errors = "select count(*), max(abs(conversions - caused)) < 0.03 * sum(if(channel = '(unattributed)', 0, caused)) from channel_credit join truth using (channel) where model = 'shapley'";
    assert_eq!(shop.value(errors), "8,true");
    let totals =
        shop.value("select round(sum(caused)), (select sum(value) from conversions) from truth");
    for table in [
        "channel_credit",
        "touch_credit",
        "campaign_credit",
        "segment_credit",
        "weekly_credit",
    ] {
        let sums = format!(
            "select round(sum(conversions)) as conversions, sum(value) as value from {table} group by model"
        );
        assert_eq!(shop.query(&sums), vec![totals.clone(); 11], "{table}");
    }
    assert_eq!(
        shop.value("select channel, sign(change) from budget_moves where change <> 0"),
        "Paid Social,1|Display,-1"
    );
    assert_eq!(
        shop.value("select model from model_accuracy order by auc desc limit 1"),
        "shapley"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &[
            "Credit is not proof of cause",
            "disagree most on",
            "from Display to Paid Social",
        ],
    );
}

#[test]
fn the_page_leads_with_the_conversions_their_value_and_the_share_that_has_a_touch() {
    let shop = project(TOUCHES, CONVERSIONS, "--run");
    assert_has(
        &shop.read("reports/index.html"),
        &["<b>2</b>", "<b>100.00</b>", "<b>50.0%</b>"],
    );
}

#[test]
fn names_with_arrows_stay_whole_and_explain_says_why_each_touch_counts() {
    let shop = project(TOUCHES, CONVERSIONS, "");
    assert_has(
        &shop.ok("run"),
        &["w_shaped is skipped: no conversion has a milestone"],
    );
    assert_eq!(
        credit(&shop, "time_decay"),
        "(unattributed),1.00,10.00|Brand search,0.67,60.00|Social > Paid,0.33,30.00"
    );
    assert_eq!(
        shop.value("select channel, removal_effect from removal_effects"),
        "Brand search,1.0|Email,0.0|Old,0.0|Social > Paid,1.0"
    );
    assert_eq!(
        shop.value(
            "select conversion_id, touch_count, window_is_cut from conversion_windows order by 1"
        ),
        "1,2,false|2,0,false"
    );
    let expected = [
        "Old,,,66.0,false,it is older than its window of 30 days",
        "Brand search,,,0.0,true,it is within its window of 30 days",
        "Email,,,-12.0,false,it came after the conversion",
        "position,channel,first_touch,last_touch,last_non_direct,linear,time_decay,u_shaped,j_shaped,inverse_j,markov,shapley",
        "1,Social > Paid,90.0,0.0,0.0,45.0,30.0,45.0,22.5,67.5,45.0,",
    ];
    assert_has(&shop.ok("explain conversion 1 --format csv"), &expected);

    shop.edit("jobs/attribution.toml", "\"30d\"", "\"70d\"");
    assert_has(
        &shop.ok("run"),
        &["For 1 conversion (50%) the window starts before the touches do, on 2025-01-01"],
    );
    assert_eq!(
        shop.value("select conversion_id from conversion_windows where window_is_cut"),
        "1"
    );
}

#[test]
fn a_late_touch_and_a_late_refund_give_the_tables_of_a_rebuild() {
    let (late, refund) = (
        "ann,2025-03-05 09:00,Email\nbob,2025-02-01 09:00,Old\n",
        "1,ann,2025-03-10 09:00,-30\n",
    );
    let shop = project(TOUCHES, CONVERSIONS, "--run");
    shop.write(
        "touches/b.csv",
        format!("customer_id,touched_at,channel\n{late}"),
    );
    shop.write(
        "conversions/b.csv",
        format!("conversion_id,customer_id,converted_at,value\n{refund}"),
    );
    shop.ok("run");
    assert_eq!(
        credit(&shop, "linear"),
        "(unattributed),1.00,10.00|Brand search,0.33,20.00|Email,0.33,20.00|Social > Paid,0.33,20.00"
    );
    let rebuilt = project(
        &format!("{TOUCHES}{late}"),
        &format!("{CONVERSIONS}{refund}"),
        "--run",
    );
    for table in [
        "conversion_touches",
        "journey_paths",
        "touch_credit",
        "channel_credit",
        "removal_effects",
        "model_comparison",
    ] {
        let rows =
            |shop: &Sandbox| crate::support::sorted(shop.query(&format!("select * from {table}")));
        assert_eq!(rows(&shop), rows(&rebuilt), "{table}");
    }
}

#[test]
fn in_a_log_a_conversion_with_a_channel_is_a_touch() {
    let flagged = "User ID;Time;Converted;Revenue;Channel;Is lead\na;01.03.2025 09:00;nein;;Ads;\na;13.03.2025 09:00;nein;;;ja\na;14.03.2025 09:00;ja;60,00;Mail;\n\
        a;15.03.2025 09:00;ja;30,00;;\n;16.03.2025 09:00;ja;5,00;Ads;\n";
    let named = "user_id,timestamp,event,value,channel\na,2025-03-01 09:00,click,,Ads\na,2025-03-13 09:00,view_item,999,\na,2025-03-14 09:00,Purchase,60,Mail\n\
        a,2025-03-15 09:00,purchase,30,\n,2025-03-16 09:00,purchase,5,Ads\na,2025-03-17 09:00,purchase,7,Late\na,2025-03-18 09:00,refund,7,Support\n";
    for (log, models) in [(flagged, "linear,w_shaped"), (named, "linear")] {
        let shop = Sandbox::new();
        shop.write("log.csv", log);
        shop.ok(&format!(
            "new attribution . --data events=log.csv --set models={models} --run"
        ));
        assert_eq!(
            credit(&shop, "linear").replace("|Late,0.00,0.00", ""),
            "(unattributed),1.00,5.00|Ads,1.00,45.00|Mail,1.00,45.00"
        );
        assert!(
            log == named || credit(&shop, "w_shaped").ends_with("Ads,1.33,60.00|Mail,0.67,30.00")
        );
    }
}

#[test]
fn settings_choose_the_models_and_the_sources_must_make_one_form() {
    let shop = project(
        TOUCHES,
        CONVERSIONS,
        "--set models=shapley --set weights=10,0,30 --run",
    );
    assert_eq!(
        shop.value("select distinct model from touch_credit order by 1"),
        "custom|shapley"
    );
    assert_eq!(
        credit(&shop, "custom"),
        "(unattributed),1.00,10.00|Brand search,0.75,67.50|Social > Paid,0.25,22.50"
    );
    shop.fails(
        &format!("new attribution other {BOTH} --set models=lineer"),
        2,
        &["did you mean `linear`?"],
    );
    shop.fails(
        &format!("new attribution other {BOTH} --set markov_order=0"),
        2,
        &["the order cannot be 0"],
    );
    shop.fails(
        "new attribution other --data touches=touches",
        2,
        &["--data conversions=PATH"],
    );
    shop.fails(
        "new attribution other --data spend=touches",
        2,
        &["--data events=PATH"],
    );
    shop.fails(
        &format!("new attribution other {BOTH} --data paths=touches"),
        2,
        &["two ways to give the same data"],
    );
    shop.fails(
        "new attribution other --data events=touches",
        2,
        &["--map events.conversion=COLUMN"],
    );

    // A second job beside the first has tables and columns called `conversions`.
    shop.write("more.csv", CONVERSIONS.replace("90", "40"));
    shop.ok("add attribution --data conversions=more.csv --set models=last_touch --run");
    assert_eq!(
        shop.value("select sum(conversions), sum(value) from attribution_2_channel_credit"),
        "2.00,50.00"
    );
}

#[test]
fn a_file_without_conversions_gives_empty_tables_and_says_so() {
    let shop = project(
        TOUCHES,
        "conversion_id,customer_id,converted_at,value\n",
        "",
    );
    assert_has(&shop.ok("run"), &["There is no conversion"]);
    assert_eq!(
        shop.value(
            "select count(*) from channel_credit union all select count(*) from removal_effects"
        ),
        "0|0"
    );
    let paths = Sandbox::new();
    paths.write("paths.csv", "path,conversions,non_conversions\na > b,0,5\n");
    assert_has(
        &paths.ok("new attribution . --data paths=paths.csv --run"),
        &["No path has a conversion"],
    );
}

#[test]
fn conversions_with_only_a_date_stop_the_run_until_their_day_is_settled() {
    let rows = |header: &str, rest: &str| {
        (0..30).fold(header.to_owned(), |text, customer| {
            format!("{text}\n{customer},2025-03-08{rest}")
        })
    };
    let shop = project(
        &rows("customer_id,touched_at,channel", " 09:00,Ads"),
        &rows("customer_id,converted_at", ""),
        "--set models=linear",
    );
    shop.fails(
        "run",
        1,
        &["dates but no times", "100%", "same_day_touches"],
    );
    shop.edit(
        "jobs/attribution.toml",
        "reuse_touches",
        "same_day_touches = true\nreuse_touches",
    );
    shop.ok("run");
    assert_eq!(credit(&shop, "linear"), "Ads,30.00,0.00");
}

#[test]
fn only_spend_from_the_touches_period_counts() {
    let shop = Sandbox::new();
    shop.write("spend.csv", "Month,Channel,Cost\n2024-12-01,brand_search,500\n2025-02-01,brand_search,10\n2025-03-01,brand_search,31\n2025-03-01,Old,62\n2025-02-01,TV,7\n");
    shop.write("touches/a.csv", TOUCHES);
    shop.write("conversions/a.csv", CONVERSIONS);
    let printed = shop.ok(&format!(
        "new attribution . {BOTH} --data spend=spend.csv --set models=last_touch --run"
    ));
    // February, and the 20 days of March up to the last touch.
    assert_eq!(
        shop.value("select channel, spend, roas from channel_returns where spend > 0"),
        "Brand search,30.00,3.0|Old,40.00,0.0|TV,7.00,"
    );
    assert_has(&printed, &["channels that no touch has, such as `TV`"]);
}

#[test]
fn a_bot_is_refused_by_name_and_without_reuse_is_credited() {
    let (shop, start) = (Sandbox::new(), 1_735_689_600_000_000);
    let times = |name: &str, count: i64, step: i64| {
        calendar::timestamps(
            name,
            (1..=count).map(|row| Some(start + row * step)).collect(),
            Tz::UTC,
        )
    };
    let bot = |rows: usize| frame::text_column("customer_id", vec!["bot"; rows]);
    let channels = frame::text_column(
        "channel",
        ["a", "b", "b", "c"].into_iter().cycle().take(1_000_000),
    );
    for (name, columns) in [
        (
            "touches",
            vec![
                bot(1_000_000),
                times("touched_at", 1_000_000, 2_000_000),
                channels,
            ],
        ),
        (
            "conversions",
            vec![bot(1_000), times("converted_at", 1_000, 2_000_000_000)],
        ),
    ] {
        ParquetWriter::new(std::fs::File::create(shop.path(&format!("{name}.parquet"))).unwrap())
            .finish(&mut DataFrame::new_infer_height(columns).unwrap())
            .unwrap();
    }
    shop.ok(
        "new attribution . --data touches=touches.parquet --data conversions=conversions.parquet --set models=linear",
    );
    shop.fails(
        "run --select channel_credit",
        1,
        &[
            "the customer `bot` has 500,500,000 touches",
            "reuse_touches = false",
        ],
    );
    shop.edit(
        "jobs/attribution.toml",
        "reuse_touches = true",
        "reuse_touches = false",
    );
    shop.ok("run --select channel_credit");
    assert_eq!(
        credit(&shop, "linear"),
        "a,250.00,0.00|b,500.00,0.00|c,250.00,0.00"
    );
}

#[test]
fn five_hundred_channels_at_order_three_are_solved_or_refused() {
    let project = |paths: usize| {
        let (shop, mut random, mut text) = (
            Sandbox::new(),
            random(5),
            String::from("path,conversions,non_conversions\n"),
        );
        for _ in 0..paths {
            let path: Vec<String> = (0..5)
                .map(|_| format!("channel {}", random.gen_range(0..500)))
                .collect();
            let _ = writeln!(text, "{},1,3", path.join(" > "));
        }
        shop.write("paths.csv", text);
        shop.ok(
            "new attribution . --data paths=paths.csv --set markov_order=3 --set models=markov",
        );
        shop
    };
    let small = project(600);
    small.ok("run");
    assert_eq!(
        small.value("select sum(conversions) from channel_credit"),
        "600.00"
    );
    // Paths this sparse hardly meet, so removing a channel loses just the paths that have it.
    let share = small
        .read("paths.csv")
        .lines()
        .filter(|line| line.contains("channel 7 ") || line.contains("channel 7,"))
        .count() as f64
        / 600.0;
    assert_eq!(
        small.value(&format!(
            "select abs(removal_effect - {share}) < 0.000001 from removal_effects where channel = 'channel 7'"
        )),
        "true"
    );
    project(20_000).fails("run", 1, &["order 3 over 500 channels", "lower the order"]);
}
