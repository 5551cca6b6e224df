//! A media mix's plans for the future: their settings, their review, and the planner.

use std::collections::BTreeMap;

use marketkit::core::frame;
use marketkit::media_mix::{Calendar, FuturePlan, Posterior};
use marketkit::runner::{Engine, Progress, Project};

use crate::browser::browse;
use crate::media_mix::{SETTINGS, project, sample};
use crate::support::{Sandbox, assert_has};

const PLAN: &str = "run --select plan_review";

fn write(shop: &Sandbox, rows: &[Vec<String>]) {
    let lines = rows.iter().map(|row| row.join(",") + "\n");
    shop.write("media.csv", String::from_iter(lines));
}

#[test]
fn rows_without_a_kpi_are_planned_spend_and_a_plan_keeps_its_terms() {
    let mut rows = sample();
    let mut shop = project(&rows, SETTINGS);
    shop.set_clock("2025-12-30");
    shop.ok(PLAN);
    let draws = "select sum(ceiling), sum(decay) from media_draws";
    let before = shop.value(draws);
    for date in ["2025-12-29", "2026-01-05", "2026-01-12"] {
        rows.push(
            [date, "", "300", "200", "100", "50", "", ""]
                .map(String::from)
                .into(),
        );
    }
    write(&shop, &rows);
    shop.ok("set plan_start=2026-01-05 plan_end=2026-01-18 plan_budget=1500 committed=display:220 prices=paid_video:25%");
    shop.ok(PLAN);
    assert_eq!(shop.value(draws), before);
    assert_eq!(shop.value("select count(*) from rejects"), "0");
    assert_eq!(
        shop.value("select min(date), max(date), sum(spend) = 1500, sum(usual_spend) filter (channel <> 'display')::int from future_plan"),
        "2026-01-05,2026-01-12,true,1200"
    );
    assert_eq!(
        shop.value("select planned_spend = 220 from future_budget where channel = 'display'"),
        "true"
    );
    assert_has(&shop.read("jobs/media-mix.toml"), &["change = 0.25"]);

    shop.fails("set committed=display:1,200", 2, &["without separators"]);
    shop.ok("set committed=dispaly:220");
    shop.fails(PLAN, 2, &["no channel `dispaly`", "`display`"]);
}

#[test]
fn a_later_run_sets_the_plan_beside_what_happened_and_plans_what_is_left() {
    let rows = sample();
    let (history, later) = rows.split_at(rows.len() - 4);
    let dates = "--set plan_start=2025-12-01 --set plan_end=2026-01-11 --set plan_budget=5000";
    let shop = project(history, &format!("{SETTINGS} {dates}"));
    shop.ok(PLAN);
    let planned = shop.number("select sum(spend) from future_plan where date < '2025-12-29'");
    let forecast = shop.number("select sum(mean) from future_forecast where date < '2025-12-29'");
    write(&shop, &rows);
    shop.ok(PLAN);
    let sum = |columns: std::ops::Range<usize>| -> f64 {
        let cells = later.iter().flat_map(|row| &row[columns.clone()]);
        cells.map(|cell| cell.parse::<f64>().unwrap()).sum()
    };
    let review = |column| format!("select {column} from plan_review where start = '2025-12-01'");
    for (sql, expected) in [
        (review("periods_seen"), 4.0),
        (review("planned_spend"), planned),
        (review("forecast_mean"), forecast),
        (review("actual_spend"), sum(2..6)),
        (review("actual_kpi"), sum(1..2)),
        (
            "select sum(spend) from future_plan".into(),
            5_000.0 - sum(2..6),
        ),
    ] {
        assert!(
            (shop.number(&sql) - expected).abs() < 0.02,
            "{sql}: {expected}"
        );
    }
    shop.ok("set plan_end=2025-12-28");
    assert_has(&shop.ok(PLAN), &["The plan's dates have passed"]);
    assert_eq!(shop.value(&review("periods")), "6");
}

/// After a move: the return and the gain with their intervals, whether the data has seen such
/// spend, and the plan's lines.
type Shown = ([f64; 6], bool, Vec<[String; 4]>);

#[test]
#[ignore = "needs Chromium"]
fn the_planner_shows_the_librarys_figures() {
    let shop = Sandbox::template("media-mix");
    shop.ok("run");
    let project = Project::load(&shop.path(""), marketkit::STAGES).unwrap();
    let engine = Engine::new(project, |_: Progress| {});
    let table = |name: &str| engine.query(&format!("from {name}")).unwrap();
    let panel = Calendar::new().arrange(table("media_rows")).unwrap();
    let posterior = Posterior::read(panel, table("media_draws"), table("channel_checks")).unwrap();
    let plan = |plan: FuturePlan| plan.plan(&posterior, table("future_baseline")).unwrap();

    let moves = [
        "paid_social=2600",
        "display=2000",
        "paid_search=250",
        "7300",
        "10100",
    ];
    let shown = browse(&shop, &[&["planner"][..], &moves].concat());
    let shown: Vec<Shown> = serde_json::from_str(&shown).unwrap();
    assert_eq!(
        Vec::from_iter(shown.iter().map(|own| own.1)),
        [true, true, false, true, true]
    );
    let usual = plan(FuturePlan::new());
    for (moved, (figures, _, lines)) in moves.into_iter().zip(shown) {
        let mut spends = BTreeMap::<&str, f64>::new();
        for [.., channel, spend] in &lines {
            *spends.entry(channel).or_default() += spend.parse::<f64>().unwrap();
        }
        let is_near =
            |found: f64, expected: f64| (found - expected).abs() <= 0.01 * expected.abs() + 0.5;
        let expected = if let Some((channel, spend)) = moved.split_once('=') {
            assert!((spends[channel] - spend.parse::<f64>().unwrap()).abs() < 0.005);
            usual.what_if(&Vec::from_iter(spends)).unwrap()
        } else {
            let best = plan(FuturePlan::new().total(moved.parse().unwrap()));
            let amounts = frame::floats(&best.channels().unwrap(), "planned_spend").unwrap();
            let mut both = spends.values().zip(amounts.iter().flatten());
            assert!(
                both.all(|(a, b)| is_near(*a, *b)),
                "{spends:?}, not {amounts:?}"
            );
            best.outcome().unwrap()
        };
        let columns = ["return", "gain"]
            .map(|name| ["mean", "lower", "upper"].map(|end| format!("{name}_{end}")));
        for (column, found) in columns.concat().iter().zip(figures) {
            let expected = frame::floats(&expected, column).unwrap()[0].unwrap();
            assert!(
                is_near(found, expected),
                "{moved}: {column} is {found}, not {expected}"
            );
        }
    }
}
