//! The template `media-mix`, on planted truth and on the flaws that real tables have.

use marketkit::core::words::thousands;

use crate::support::{Sandbox, assert_has, step};

const FIT: &str = "run --select channel_roi";
pub const SETTINGS: &str = "--set kpi=revenue --set channels=paid_search,paid_social,paid_video,display --set controls=price,promotion";
const ROI: &str = "select lower(channel), mean, lower, upper from channel_roi order by 1";
/// What the page has only from a fit that passes.
const MODELLED: [&str; 8] = [
    "Revenue added by paid media",
    "Incremental ROAS, by channel",
    "Expected gain from the plan",
    "Where revenue came from",
    "Paid media brings",
    "Response curves",
    "Chance of a gain",
    "the planner has the amounts",
];

/// The simulated table, cell by cell: date, revenue, search, social, video, display, price and
/// promotion.
pub fn sample() -> Vec<Vec<String>> {
    Sandbox::template("media-mix")
        .read("data/media.csv")
        .lines()
        .map(|line| line.split(',').map(str::to_owned).collect())
        .collect()
}

pub fn project(rows: &[Vec<String>], settings: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write(
        "media.csv",
        rows.iter()
            .map(|row| row.join(",") + "\n")
            .collect::<String>(),
    );
    shop.ok(&format!(
        "new media-mix . --data media=media.csv {settings}"
    ));
    shop
}

fn changed(change: impl FnOnce(&mut Vec<Vec<String>>)) -> Sandbox {
    let mut rows = sample();
    change(&mut rows);
    project(&rows, SETTINGS)
}

#[test]
fn planted_returns_are_found_and_a_what_if_needs_no_refit() {
    let shop = Sandbox::template("media-mix");
    shop.ok("run");
    // The simulator plants 0, 2, 4 and 2.5.
    let planted = "case channel when 'display' then 0 when 'paid_search' then 2 when 'paid_social' then 4 else 2.5 end";
    assert_eq!(
        shop.value(&format!(
            "select count(*) from channel_roi where abs(mean - {planted}) < upper - lower"
        )),
        "4"
    );
    assert_eq!(
        shop.value("select channel from channel_roi where lower = 0"),
        "display"
    );
    assert_eq!(shop.value("select sum(planned_spend) = sum(current_spend), sum(channel = 'display' and planned_spend < current_spend) from budget_plan"), "true,1");
    assert_eq!(
        shop.value("select count(*) from verdict where stops_advice"),
        "0"
    );
    assert_eq!(
        shop.value("select count(*), min(date) from forecast"),
        "13,2025-12-29"
    );

    let page = shop.page();
    assert_has(&page, &MODELLED);
    let last_13 =
        |columns: &str| format!("select sum({columns}) from media where date >= '2025-09-29'");
    for sql in [
        last_13("revenue"),
        last_13("paid_search + paid_social + paid_video + display"),
    ] {
        assert_has(&page, &[&thousands(shop.number(&sql).round())]);
    }
    let roas = shop.number("select sum(mean * spend) / sum(spend) from channel_roi");
    assert_has(
        &page,
        &[
            &format!("Incremental ROAS {roas:.2} "),
            "Last 13 weeks, against the 13 weeks before",
            "Display by 30%",
        ],
    );
    assert!(shop.number("select abs(sum(fitted) / sum(actual) - 1) from media_fit_by_date") < 0.01);

    shop.edit(
        "jobs/media-mix.toml",
        "# { name = \"No video",
        "{ name = \"No video",
    );
    shop.ok("run");
    assert_has(&shop.statuses(), &["media_draws:skipped", "scenarios:ran"]);
    assert_eq!(
        shop.value("select mean < 0 from scenarios where scenario like 'No video%'"),
        "true"
    );
}

#[test]
fn a_fit_that_has_not_converged_publishes_diagnostics_and_no_plan() {
    let shop = Sandbox::template("media-mix");
    shop.ok("run --select budget_plan");
    assert_eq!(shop.value("select count(*) from budget_plan"), "4");
    shop.edit("jobs/media-mix.toml", "seed = 0", "draws = 10");
    shop.fails("run", 1, &["converged"]);
    assert_eq!(
        shop.value("select value from fit_diagnostics where name in ('attempts', 'converged') order by name"),
        "2.0|0.0"
    );
    assert_eq!(shop.value("select count(*) from budget_plan"), "0");
    assert_eq!(
        shop.value("select count(*) from channel_roi where is_measurable"),
        "0"
    );
    shop.fails("run", 1, &["converged"]);
}

#[test]
fn where_the_verdict_stops_advice_the_page_has_no_estimate() {
    let shop = Sandbox::template("media-mix");
    shop.edit(
        "jobs/media-mix.toml",
        "back_test = \"back_test\"",
        "back_test = \"lost\"",
    );
    shop.append(
        "jobs/media-mix.toml",
        &step(
            "lost",
            "select 0.5 as error, error_without_media from back_test",
            "",
        ),
    );
    shop.ok("run");
    let page = shop.page();
    assert_has(
        &page,
        &[
            "Do not act on this fit: it fails on back-test",
            "Last 13 weeks",
            "Spend by channel",
        ],
    );
    assert_eq!(MODELLED.iter().find(|words| page.contains(**words)), None);
    assert_eq!(shop.value("select count(*) from media_fit_by_date"), "0");
    assert_eq!(shop.value("select count(mean) from channel_roi"), "4");
}

#[test]
fn the_long_form_gives_the_wide_forms_result() {
    let rows = sample();
    let mut long = vec![
        "date,revenue,price,promotion,channel,spend"
            .split(',')
            .map(str::to_owned)
            .collect::<Vec<_>>(),
    ];
    for (row, channel) in rows[1..]
        .iter()
        .rev()
        .flat_map(|row| (2..6).map(move |channel| (row, channel)))
    {
        long.push(
            [
                &row[0],
                &row[1],
                &row[6],
                &row[7],
                &rows[0][channel],
                &row[channel],
            ]
            .map(String::clone)
            .into(),
        );
    }
    let mut damaged = long.clone();
    damaged[9][5] = "12k".into();
    project(&damaged, "--set kpi=revenue").fails("run", 1, &["no row is rejected"]);
    let mut twice = long.clone();
    twice.extend_from_slice(&long[1..5]);
    project(&twice, "--set kpi=revenue").fails(FIT, 1, &["2025-12-22 is repeated"]);
    long[4][4] = "Display".into();
    let [wide, long] = [
        project(&rows, SETTINGS),
        project(&long, "--set kpi=revenue --set controls=price,promotion"),
    ]
    .map(|shop| {
        shop.ok(FIT);
        shop.query(ROI)
    });
    assert_eq!(wide, long);
}

#[test]
fn channels_that_cannot_be_measured_get_a_reason_and_no_roi() {
    let mut rows = sample();
    for (index, row) in rows.iter_mut().enumerate() {
        let more = if index == 0 {
            ["radio", "print", "tv", "stores"]
        } else {
            ["0", "500", &row[4], "12"]
        }
        .map(str::to_owned);
        row.extend(more);
    }
    rows[40][1].clear();
    let shop = project(
        &rows,
        &SETTINGS
            .replace("=paid", "=radio,print,tv,paid")
            .replace("=price", "=stores,price"),
    );
    assert_has(&shop.ok("run --select budget_plan"), &["`stores`"]);
    shop.ok(FIT);
    let reasons =
        shop.value("select channel, reason from channel_roi where not is_measurable and mean is null order by 1");
    assert_has(
        &reasons,
        &[
            "print,\"its spend is constant",
            "radio,it has no spend",
            "tv,\"it moves with `paid_video`",
            "paid_video,\"it moves with `tv`",
        ],
    );
    assert_eq!(shop.value("select count(*) from budget_plan where channel in ('print', 'tv', 'paid_video') and planned_spend = current_spend"), "3");
    assert_eq!(
        shop.value("select abs(mean - 4) < 1 from channel_roi where channel = 'paid_social'"),
        "true"
    );
}

#[test]
fn a_refit_names_the_returns_that_moved() {
    let shop = Sandbox::template("media-mix");
    shop.ok(FIT);
    let mut rows = sample();
    rows[1..]
        .iter_mut()
        .for_each(|row| row[4] = format!("{:.2}", row[4].parse::<f64>().unwrap() * 3.0));
    shop.write(
        "data/media.csv",
        rows.iter()
            .map(|row| row.join(",") + "\n")
            .collect::<String>(),
    );
    let said = shop.ok(FIT);
    assert_has(
        &said,
        &["has moved by more than its intervals allow: paid_video from"],
    );
    assert!(!said.contains("social from"), "{said}");
}

#[test]
fn an_unfinished_week_and_a_prior_that_the_data_contradicts_are_named() {
    let shop = changed(|rows| rows[104][1] = "500".into());
    shop.edit(
        "jobs/media-mix.toml",
        "# roi_priors = { paid_video = [0.5, 3] }",
        "roi_priors = { paid_video = [8, 8.5] }",
    );
    assert_has(
        &shop.ok(FIT),
        &[
            "From 2025-12-22 the KPI is far below",
            "the ROAS of `paid_video` is",
            "the data alone gives 2.",
        ],
    );
}

#[test]
fn flawed_tables_get_their_cause() {
    let gap = changed(|rows| drop(rows.remove(10)));
    gap.fails(FIT, 1, &["no row for", "2024-03-04", "fill_missing_dates"]);
    gap.edit(
        "jobs/media-mix.toml",
        "fill_missing_dates = false",
        "fill_missing_dates = true",
    );
    gap.ok(FIT);
    changed(|rows| rows[5][0] = rows[4][0].clone()).fails(FIT, 1, &["2024-01-22 is repeated"]);
    changed(|rows| rows[5][3] = "-20".into()).fails(
        FIT,
        1,
        &["`paid_social` is negative on 2024-01-29"],
    );
    changed(|rows| rows.truncate(15)).fails(FIT, 1, &["parameters for 14 rows"]);
    Sandbox::new().fails(
        &format!("new media-mix . {SETTINGS} --set saturation=steep"),
        2,
        &["steep"],
    );
}

#[test]
fn a_channel_whose_rows_stop_early_is_missing_unless_it_has_paused_as_long() {
    for (absent, stops) in [(&[11, 12][..], true), (&[3, 4, 11, 12], false)] {
        let rows = |month: i32| {
            let radio = if absent.contains(&month) {
                String::new()
            } else {
                format!("2024-{month:02},radio,5,{month}00\n")
            };
            format!("2024-{month:02},search,{month},{month}00\n{radio}")
        };
        let shop = Sandbox::new();
        shop.write(
            "m.csv",
            format!(
                "Year_Month,channel,spend,revenue\n{}",
                (1..=12).map(rows).collect::<String>()
            ),
        );
        shop.ok("new media-mix . --data media=m.csv --set kpi=revenue");
        let ran = shop.call("run --select media_calendar");
        assert_eq!(
            ran.stderr
                .contains("`radio` stops on 2024-10-01, 2 months before the KPI does"),
            stops,
            "{}",
            ran.stderr
        );
        assert_eq!(ran.status, i32::from(stops), "{}", ran.stderr);
    }
}
