//! The template `geo-test`. Its stated chances are tested in its crate, in `studies.rs`.

use chrono::{Days, Months, NaiveDate};
use marketkit::core::findings::Findings;
use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::{CallOptions, CallResult, Result, call, json};
use rand::Rng;
use serde_json::Value;

use crate::support::{Sandbox, assert_has, lines, random};

const GEOS: [&str; 6] = ["Leeds", "York", "Bath", "Hull", "Derby", "Portland, OR"];
/// The test runs on the days 42 to 55.
const START: &str = "2024-02-12";
const END: &str = "2024-02-25";
const DAYS: usize = 63;

fn date(day: usize) -> NaiveDate {
    NaiveDate::from_ymd_opt(2024, 1, 1).unwrap() + Days::new(day as u64)
}

fn in_test(day: usize) -> f64 {
    f64::from((42..56).contains(&day))
}

/// Every geo has the same swings at a level of its own, so each method is exact.
fn usual(geo: usize, day: usize) -> f64 {
    (1_000 + 100 * geo + 10 * (day * day % 23)) as f64
}

/// `row` gives the KPI and the spend of a geo and day that has a row.
fn sales(mut row: impl FnMut(usize, usize) -> Option<(f64, f64)>) -> DataFrame {
    let cells = (0..GEOS.len()).flat_map(|geo| (0..DAYS).map(move |day| (geo, day)));
    let rows: Vec<_> = cells
        .filter_map(|(geo, day)| Some((geo, day, row(geo, day)?)))
        .collect();
    DataFrame::new_infer_height(vec![
        Column::new(
            "date".into(),
            rows.iter().map(|own| date(own.1)).collect::<Vec<_>>(),
        ),
        frame::text_column("geo", rows.iter().map(|own| GEOS[own.0])),
        frame::float_column("kpi", rows.iter().map(|own| own.2.0)),
        frame::float_column("spend", rows.iter().map(|own| own.2.1)),
    ])
    .unwrap()
}

fn stage(name: &str, parameters: Value, frames: &[(&str, &DataFrame)]) -> Result<CallResult> {
    call(
        name,
        parameters,
        frames.iter().copied(),
        &CallOptions::default(),
    )
}

fn history(sales: &DataFrame, settings: Value) -> Result<CallResult> {
    let mut parameters = json!({ "treated": ["leeds"], "start": START, "end": END });
    parameters
        .as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    stage("geo_history", parameters, &[("input", sales)])
}

pub struct ReadOut {
    methods: DataFrame,
    pub effect: DataFrame,
    tests: DataFrame,
    said: String,
}

pub fn read_out(sales: &DataFrame, settings: Value) -> ReadOut {
    let history = history(sales, settings).unwrap();
    let input = ("input", &history.table);
    let methods = stage("geo_method", json!({}), &[input]).unwrap().table;
    let effect = stage("geo_effect", json!({}), &[input, ("methods", &methods)]).unwrap();
    let tests = stage("geo_lift", json!({}), &[input, ("effect", &effect.table)])
        .unwrap()
        .table;
    let said = |own: &Findings| {
        [&own.headlines[..], &own.warnings, &own.actions]
            .concat()
            .join("\n")
    };
    ReadOut {
        said: said(&history.findings) + &said(&effect.findings),
        methods,
        effect: effect.table,
        tests,
    }
}

fn rounded(rows: &DataFrame, column: &str) -> Vec<f64> {
    frame::floats(rows, column)
        .unwrap()
        .into_iter()
        .flatten()
        .map(f64::round)
        .collect()
}

#[test]
fn the_samples_planted_return_is_found_and_its_history_gives_a_design() {
    let shop = Sandbox::template("geo-test");
    shop.add_truth("geo_sales");
    shop.ok("set channel=paid_search");
    shop.ok("run");
    assert_eq!(
        shop.value(
            "select t.total between lower and upper, upper - lower < 0.6 * t.total, abs(e.spend - t.spend) < 1, p_value < 0.01 \
             from geo_effect as e, truth as t where is_chosen"
        ),
        "true,true,true,true"
    );
    assert_eq!(
        shop.value(
            "select channel, start, \"end\", measured_to, is_randomised_or_controlled, \
             abs(kpi - (select sum(kpi) from sales where date >= '2025-06-02' and geo in ('Bristol', 'Leeds', 'Norwich', 'York'))) < 0.01 \
             from geo_lift_tests"
        ),
        "paid_search,2025-06-02,2025-06-29,2025-06-29,true,true"
    );
    assert_has(
        &shop.page(),
        &["The test raised the KPI in Bristol, Leeds, Norwich and York"],
    );
    assert_has(&shop.ok("suggest data"), &["new geo-test"]);

    shop.ok("set start= end= treated= required=bath exclude=HULL control_only=derby,exeter sizes=3 lengths=14,4w assumed_roas=4");
    shop.ok("run --as-of 2025-06-01");
    assert_eq!(
        shop.query(
            "select days, count(*), bool_and(geos like '%Bath%' and not regexp_matches(geos, 'Hull|Derby|Exeter')), \
             bool_and(abs(budget - detectable_lift * kpi / 4) < 0.01) from geo_designs group by 1 order by 1"
        ),
        ["14,4,true,true", "28,4,true,true"]
    );
    assert_has(
        &shop.page(),
        &["80% chance", "assuming that each unit spent brings 4"],
    );

    // A design's `geos` are what `treated` takes, and a geo in two cells would be refused.
    shop.ok("set cells=2 lengths=14");
    shop.ok("run --as-of 2025-06-01");
    let geos = shop.value("select replace(geos, ',', ' ') from geo_designs where is_recommended");
    shop.ok(&format!(
        "set treated={} start=2025-05-19 end=2025-06-01",
        geos.replace(' ', ",")
    ));
    shop.ok("run");
    assert_eq!(
        shop.query("select cell, count(distinct geo), bool_or(geo = 'Bath') from geo_history where cell is not null group by 1 order by 1"),
        ["a,3,true", "b,3,false"]
    );
}

#[test]
fn a_launch_a_raise_and_going_dark_are_each_read_against_the_untreated_geos() {
    // Leeds adds 50 a day to a spend of 20, and sells 30 a day more in the week after too. York and
    // Portland go dark. Spend doubles everywhere in the test, which is not the test's doing.
    let rows = sales(|geo, day| {
        let (lift, change) = match geo {
            0 => (150.0, 50.0),
            1 | 5 => (-80.0, -40.0),
            _ => (0.0, 0.0),
        };
        let later = if geo == 0 && day >= 56 { 30.0 } else { 0.0 };
        Some((
            usual(geo, day) + lift * in_test(day) + later,
            20.0 + (20.0 + change) * in_test(day),
        ))
    });
    let cells = json!(["raise= LEEDS", "dark=york+Portland", "OR"]);
    let read = read_out(&rows, json!({ "treated": cells }));
    assert_eq!(
        rounded(&read.effect, "effect"),
        [[-80.0; 4], [150.0; 4]].concat()
    );
    assert_eq!(rounded(&read.effect, "roas"), [[2.0; 4], [3.0; 4]].concat());
    assert_eq!(rounded(&read.tests, "spend"), [-40.0 * 28.0, 50.0 * 14.0]);
    assert_has(
        &read.said,
        &["lowered the KPI in dark (Portland, OR and York) by 2,240"],
    );

    let cooled = read_out(
        &rows,
        json!({ "exclude": ["York", "portland or"], "cool_down": "1w" }),
    );
    assert_eq!(rounded(&cooled.tests, "lift"), [150.0 * 14.0 + 30.0 * 7.0]);
    assert_eq!(
        lines(&cooled.tests.select(["end", "measured_to"]).unwrap()),
        ["2024-02-25,2024-03-03"]
    );

    // Nobody spent before: a launch in Leeds alone, and one everywhere but there.
    let launch = |is_in: fn(usize) -> bool| {
        let row = |geo, day| Some((usual(0, day), f64::from(is_in(geo)) * 10.0 * in_test(day)));
        rounded(&read_out(&sales(row), json!({})).tests, "spend")
    };
    assert_eq!(
        [launch(|geo| geo == 0), launch(|geo| geo != 0)],
        [[140.0], [-140.0]]
    );
}

#[test]
fn the_tests_own_data_cannot_change_the_choice_and_a_weak_test_is_called_weak() {
    let noisy = |change: fn(usize, usize) -> Option<f64>| {
        let mut random = random(3);
        sales(|geo, day| {
            let kpi = usual(geo, day) + random.gen_range(-100.0..100.0);
            let factor = if day < 42 { 1.0 } else { change(geo, day)? };
            ((geo, day) != (2, 41)).then_some((kpi * factor, 0.0))
        })
    };
    let plain = read_out(&noisy(|_, _| Some(1.0)), json!({}));
    let wild = read_out(
        &noisy(|geo, day| Some(((geo + 1) * day % 5) as f64)),
        json!({}),
    );
    let running = read_out(&noisy(|_, day| (day < 47).then_some(1.2)), json!({}));
    assert_eq!(plain.methods, wild.methods);
    assert_eq!(plain.methods, running.methods);
    assert_ne!(plain.effect, wild.effect);

    assert_has(&plain.said, &["too weak", "could have found a change of"]);
    assert!(!plain.said.contains("no effect"));
    assert_has(&running.said, &["still running", "5 days so far"]);
    assert_eq!(
        lines(&running.tests.select(["end"]).unwrap()),
        ["2024-02-16"]
    );
    let to_come = read_out(&noisy(|_, _| None), json!({}));
    assert_eq!((to_come.effect.height(), to_come.tests.height()), (0, 0));
    assert_has(&to_come.said, &["no day of the test yet"]);
}

#[test]
fn an_absent_day_is_zero_only_where_the_history_shows_that() {
    // Leeds loses a day of the test, Bath one of the history, and Hull most of them. Derby often
    // sells nothing.
    let rows = sales(|geo, day| match (geo, day) {
        (0, 45) | (2, 10) | (3, 5..40) => None,
        (4, _) => (day % 4 > 0).then_some(((day % 4) as f64, 0.0)),
        _ => Some((
            usual(geo, day) + if geo == 0 { 100.0 * in_test(day) } else { 0.0 },
            0.0,
        )),
    });
    let filled = |absent: &str, geo: &str| {
        let table = history(&rows, json!({ "absent": absent }))
            .unwrap()
            .table
            .lazy();
        let absent = col("origin")
            .neq(lit("observed"))
            .and(col("geo").eq(lit(geo)));
        rounded(&table.filter(absent).collect().unwrap(), "kpi")
    };
    assert!((filled("auto", "Leeds")[0] / (usual(0, 45) + 100.0) - 1.0).abs() < 0.02);
    assert!((filled("auto", "Bath")[0] / usual(2, 10) - 1.0).abs() < 0.02);
    assert_eq!(filled("auto", "Derby"), [0.0; 14]);
    assert_eq!(filled("zero", "Leeds"), [0.0]);
    let said = read_out(&rows, json!({})).said;
    assert_has(
        &said,
        &[
            "14 geo-days, in Derby",
            "2 geo-days, in Bath and Leeds",
            "left out: Hull",
        ],
    );
}

#[test]
fn rows_that_are_there_twice_stop_the_run_unless_they_are_said_to_count() {
    let rows = sales(|geo, day| Some((usual(geo, day), 0.0)));
    // The first geo is Leeds, so its rows are in the places of their days.
    let twice = |day: i64, days: usize| rows.vstack(&rows.slice(day, days)).unwrap();
    for (day, days, last) in [(50, 1, "2024-02-20"), (0, 40, "2024-02-09")] {
        let refusal = history(&twice(day, days), json!({})).err().unwrap();
        assert_has(
            &refusal.to_string(),
            &[&format!("`Leeds` on {last}"), "`add_repeats`"],
        );
    }
    assert_has(
        &read_out(&twice(3, 1), json!({})).said,
        &["there twice", "2024-01-04"],
    );
    let added = read_out(&twice(50, 1), json!({ "add_repeats": true }));
    assert_eq!(rounded(&added.tests, "lift"), [usual(0, 50)]);

    let joined = history(&rows.vstack(&rows).unwrap(), json!({}));
    assert_has(
        &joined.err().unwrap().cause,
        &["the same KPI on each of several rows"],
    );
    let only_spend = lit(NULL).cast(DataType::Float64).alias("kpi");
    let only_spend = rows.clone().lazy().with_column(only_spend).collect();
    history(&rows.vstack(&only_spend.unwrap()).unwrap(), json!({})).unwrap();
    let at_one_price = sales(|_, _| Some((9.99, 0.0)));
    history(&at_one_price.vstack(&at_one_price).unwrap(), json!({})).unwrap();
}

#[test]
fn a_given_spend_is_cut_by_the_days_that_are_lost_but_not_by_closed_ones() {
    let roas = |is_there: fn(usize) -> bool| {
        let lift = |geo, day| f64::from(geo == 0) * 100.0 * in_test(day);
        let rows = sales(|geo, day| is_there(day).then(|| (usual(geo, day) + lift(geo, day), 0.0)));
        let history = history(&rows, json!({})).unwrap().table;
        let methods = stage("geo_method", json!({}), &[("input", &history)])
            .unwrap()
            .table;
        let frames = [("input", &history), ("methods", &methods)];
        let effect = stage(
            "geo_effect",
            json!({ "spend_change": { "*": 140 } }),
            &frames,
        );
        rounded(&effect.unwrap().table, "roas")
    };
    // 10 a day bring 100. With Sundays closed, all 140 bring 1,200.
    assert_eq!(roas(|day| !(42..46).contains(&day)), [10.0; 4]);
    assert_eq!(roas(|day| day % 7 != 6), [9.0; 4]);
}

#[test]
fn cancelled_and_refunded_orders_are_no_lift() {
    for (header, paid, lost) in [
        ("Status", "paid", "cancelled"),
        ("Status", "paid", "refunded"),
        ("Refunded Amount", "0", "500"),
    ] {
        let mut text = format!("Order Date,State,Order Total,{header}\n");
        for (geo, name) in ["Leeds", "York", "Stornoway"].iter().enumerate() {
            for day in 0..DAYS {
                let kpi = usual(geo, day) + f64::from(geo == 0) * 100.0 * in_test(day);
                text += &format!("{},{name},{kpi},{paid}\n", date(day));
            }
        }
        text += &format!("{START},Leeds,500,{lost}\n");
        let shop = Sandbox::new();
        shop.write("sales.csv", text);
        shop.ok(&format!(
            "new geo-test . --data sales=sales.csv --set treated=Leeds --set start={START} --set end={END} --set add_repeats=true --run"
        ));
        let found = "select round(total)::int, (select count(distinct geo) from geo_history) from geo_effect where is_chosen";
        assert_eq!(shop.value(found), "1400,3", "{lost}");
    }
}

#[test]
fn wrong_settings_are_refused_with_their_fix() {
    let rows = sales(|geo, day| (geo != 3 || day < 44).then(|| (usual(geo, day), 0.0)));
    for (settings, parts) in [
        (
            json!({ "treated": ["Leds"] }),
            ["`Leds`", "did you mean `Leeds`?"],
        ),
        (
            json!({ "exclude": ["Yorks"] }),
            ["`exclude`", "did you mean `York`?"],
        ),
        (
            json!({ "exclude": ["LEEDS"] }),
            ["both treated and excluded", "only one"],
        ),
        (
            json!({ "treated": ["a=York", "b=York"] }),
            ["two cells", "one cell"],
        ),
        (
            json!({ "treated": [] }),
            ["no geo is treated", "set `treated`"],
        ),
        (
            json!({ "treated": ["Hull"] }),
            ["`Hull` has no KPI", "add its rows"],
        ),
        (
            json!({ "treated": GEOS, "absent": "zero" }),
            ["no geo is left", "fewer"],
        ),
        (
            json!({ "start": "2024-01-04" }),
            ["3 days before", "check `start`"],
        ),
        (
            json!({ "start": "02/03/2024" }),
            ["not a date", "2025-03-31"],
        ),
        (
            json!({ "end": "2024-01-31" }),
            ["before `start`", "last day"],
        ),
    ] {
        assert_has(&history(&rows, settings).err().unwrap().to_string(), &parts);
    }
    let many =
        df!("date" => [date(0); 1_001], "geo" => Vec::from_iter(0..1_001), "kpi" => [1; 1_001]);
    let refusal = history(&many.unwrap(), json!({})).err().unwrap();
    assert_has(&refusal.to_string(), &["over 1,000 geos"]);
}

#[test]
fn one_series_is_read_as_before_against_after_with_its_limits() {
    // It grows by 3 a day, and sells more on one day of the week.
    let kpi = |day: usize| {
        1_000.0 + 3.0 * day as f64 + 200.0 * f64::from(day % 7 == 5) + 90.0 * in_test(day)
    };
    let rows = sales(|geo, day| (geo == 0).then(|| (kpi(day), 5.0 + 30.0 * in_test(day))));
    let read = read_out(&rows.drop("geo").unwrap(), json!({ "treated": [] }));
    assert!((rounded(&read.tests, "lift")[0] / (90.0 * 14.0) - 1.0).abs() < 0.02);
    assert_eq!(
        lines(
            &read
                .tests
                .select(["geos", "spend", "is_randomised_or_controlled"])
                .unwrap()
        ),
        ["[],420.0,false"]
    );
    assert_has(&read.said, &["has no control", "the season"]);
}

#[test]
fn orders_add_up_and_periods_can_be_weeks_months_or_years() {
    // Two orders a period, under two spellings of the geo, and a row for all geos together.
    let file = |label: &dyn Fn(usize) -> String| {
        let mut text = String::from("Date;Region;Cell;Revenue\n");
        for period in 0..16 {
            let kpi = |geo: usize| usual(geo, period) + 60.0 * f64::from(geo < 2 && period >= 12);
            for (geo, name) in GEOS.iter().enumerate() {
                let (date, group) = (label(period), ["test", "control", "other"][geo / 2]);
                let upper = name.to_uppercase();
                text += &format!(
                    "{date};{name};{group};{}\n{date};{upper} ;{group};25\n",
                    kpi(geo) - 25.0
                );
            }
            text += &format!(
                "{};UK;control;{}\n",
                label(period),
                (0..6).map(kpi).sum::<f64>()
            );
        }
        text
    };
    let month = |period: usize| {
        (date(0) + Months::new(period as u32))
            .format("%b %Y")
            .to_string()
    };
    for (text, start, last) in [
        (
            file(&|period| date(7 * period).to_string()),
            "2024-03-25",
            "2024-04-21",
        ),
        (file(&month), "2025-01", "2025-04-30"),
        (
            file(&|period| (1965 + period).to_string()),
            "1977",
            "1980-12-31",
        ),
    ] {
        let shop = Sandbox::new();
        shop.write("in/sales.csv", text);
        shop.ok(&format!(
            "new geo-test . --data sales=in --set treated=Test --set start={start} --set spend_change=test=160 --set channel=TEST=tv --run"
        ));
        assert_eq!(
            shop.value(
                "select cell, channel, \"end\", round(lift), round(lift / spend), (select count(distinct geo) from geo_weights) from geo_lift_tests"
            ),
            format!("test,tv,{last},480.0,3.0,2")
        );
    }
}
