//! The tables that the stages' examples read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use marketkit::core::{StageKind, Tz, calendar, frame, money};
use marketkit::polars::prelude::*;
use marketkit::{CallOptions, STAGES, call, json};
use rand::Rng;

use super::{geo, packages, uplift};
use crate::support::random;

pub const ZONE: Tz = Tz::America__New_York;
const ROWS: usize = 600;

/// The tables that examples may read. A stage that needs another kind adds it here.
pub fn table(name: &str) -> DataFrame {
    let mut random = random(7);
    let mut numbers = |low: i64, high: i64| {
        (0..ROWS)
            .map(|_| random.gen_range(low..=high))
            .collect::<Vec<i64>>()
    };
    let texts = |name: &str, numbers: Vec<i64>| {
        Column::new(
            name.into(),
            numbers
                .iter()
                .map(|number| format!("{name}{number}"))
                .collect::<Vec<_>>(),
        )
    };
    let amounts = |name: &str, cents: Vec<i64>| {
        money::column(
            name,
            cents
                .into_iter()
                .map(|cents| Some(i128::from(cents) * 10_000)),
        )
    };
    let among = |name: &str, choices: &[&str], numbers: Vec<i64>| {
        frame::text_column(
            name,
            numbers
                .into_iter()
                .map(|number| choices[number as usize % choices.len()]),
        )
    };
    let times = |name: &str, hours: Vec<i64>| {
        calendar::timestamps(
            name,
            hours
                .into_iter()
                .map(|hours| Some((1_730_000_000 + hours * 3_600) * 1_000_000))
                .collect(),
            ZONE,
        )
    };
    let channels = ["Search", "Social > Paid", "Direct"];
    let columns = match name {
        "touches" | "visits" => vec![
            texts("customer_id", numbers(1, 80)),
            times("touched_at", numbers(0, 1_000)),
            among(
                if name == "touches" {
                    "channel"
                } else {
                    "source"
                },
                &channels,
                numbers(0, 2),
            ),
            among("kind", &["click", "view"], numbers(0, 1)),
        ],
        "conversions" => vec![
            texts("customer_id", numbers(1, 200)),
            times("converted_at", numbers(0, 1_000)),
            amounts("value", numbers(-2_000, 20_000)),
        ],
        "conversion_touches" => vec![
            texts(
                "conversion_id",
                (0..ROWS as i64).map(|row| row / 3).collect(),
            ),
            texts("customer_id", (0..ROWS as i64).map(|row| row / 9).collect()),
            times("converted_at", vec![1_000; ROWS]),
            amounts("conversion_count", vec![100; ROWS]),
            amounts(
                "conversion_value",
                (0..ROWS as i64).map(|row| row / 3 + 1).collect(),
            ),
            frame::integer_column("position", (0..ROWS as i64).map(|row| row % 3 + 1)),
            times("touched_at", numbers(0, 1_000)),
            among("channel", &channels, numbers(0, 2)),
        ],
        "paths" => vec![
            among(
                "path",
                &[
                    "Search",
                    "Direct > Search",
                    "Search > Direct > Direct",
                    "Direct",
                ],
                numbers(0, 3),
            ),
            Column::new("conversions".into(), numbers(60, 90)),
            Column::new("non_conversions".into(), numbers(60, 900)),
        ],
        "channel_credit" | "channel_returns" | "spend" => vec![
            texts("model", numbers(1, 3)),
            among("channel", &channels, numbers(0, 2)),
            amounts("conversions", numbers(1, 900)),
            amounts("value", numbers(1, 90_000)),
            amounts("spend", numbers(1, 90_000)),
        ],
        "events" | "session_events" => vec![
            texts("customer_id", numbers(1, 80)),
            texts("anonymous_id", numbers(1, 300)),
            times("occurred_at", numbers(0, 1_000)),
            among("event", &["view", "cart", "purchase"], numbers(0, 2)),
            Column::new("session_number".into(), numbers(1, 2)),
        ],
        "funnel_stages" => vec![
            frame::integer_column("step", (0..ROWS as i64).map(|row| row % 3 + 1)),
            among(
                "stage",
                &["view", "cart", "purchase"],
                (0..ROWS as i64).collect(),
            ),
            among(
                "event",
                &["view", "cart", "purchase"],
                (0..ROWS as i64).collect(),
            ),
        ],
        "orders" => vec![
            texts("customer_id", numbers(1, 80)),
            texts("order_id", numbers(1, 5)),
            calendar::timestamps(
                "ordered_at",
                numbers(1_700_000_000, 1_735_000_000)
                    .into_iter()
                    .map(|seconds| Some(seconds * 1_000_000))
                    .collect(),
                ZONE,
            ),
            amounts("amount", numbers(-2_000, 20_000)),
        ],
        "customers" => vec![
            texts("customer_id", (0..ROWS as i64).collect()),
            texts("country", numbers(1, 4)),
            Column::new("recency_days".into(), numbers(0, 400)),
            Column::new("frequency".into(), numbers(1, 9)),
            amounts("monetary", numbers(-1_000, 200_000)),
            Column::new("r_score".into(), numbers(1, 3)),
            Column::new("f_score".into(), numbers(1, 3)),
        ],
        "ad_performance" | "budget_proposal" => {
            // Ten campaigns for sixty days, each with one spike, and a plan for the week after.
            let day = |row: usize, end: i32| {
                if name == "ad_performance" {
                    20_000 + row as i32 / 10
                } else {
                    20_060 + end
                }
            };
            let spend = numbers(9_000, 11_000)
                .into_iter()
                .enumerate()
                .map(|(row, cents)| if row / 10 == 30 { 5 * cents } else { cents });
            vec![
                texts("campaign", (0..ROWS as i64).map(|row| row % 10).collect()),
                frame::day_column("period_start", (0..ROWS).map(|row| day(row, 0))),
                frame::day_column("period_end", (0..ROWS).map(|row| day(row, 6))),
                among("currency", &["EUR"], vec![0; ROWS]),
                amounts(
                    if name == "ad_performance" {
                        "spend"
                    } else {
                        "planned_spend"
                    },
                    spend.collect(),
                ),
                Column::new("conversions".into(), numbers(5, 15)),
                amounts("revenue", numbers(10_000, 50_000)),
            ]
        }
        "recipients" => vec![
            among("variant", &["Offer", "Control"], numbers(0, 1)),
            frame::flag_column(
                "converted",
                numbers(0, 4).into_iter().map(|number| number == 0),
            ),
            amounts("revenue", numbers(0, 5_000)),
        ],
        "customer_days" => vec![
            texts("customer_id", numbers(1, 80)),
            frame::day_column(
                "day",
                numbers(19_600, 19_900).into_iter().map(|day| day as i32),
            ),
            Column::new("purchases".into(), numbers(0, 2)),
            amounts("spend", numbers(-2_000, 20_000)),
        ],
        "cutoffs" => {
            let days = |name: &str, later: i32| {
                frame::day_column(name, [19_900 + later, 19_700 + later, 19_800 + later])
            };
            vec![
                days("cutoff", 0),
                among("part", &["test", "train"], vec![0, 1, 1]),
                days("outcome_end", 90),
            ]
        }
        "leads" | "examples" => {
            let sources = numbers(0, 2);
            let outcomes = sources
                .iter()
                .zip(numbers(0, 4))
                .map(|(source, luck)| source + luck > 3)
                .collect::<Vec<_>>();
            vec![
                texts("lead_id", (0..ROWS as i64).collect()),
                among("source", &["Ad", "Search", "Referral"], sources),
                Column::new("employees".into(), numbers(1, 90)),
                Column::new("call_minutes".into(), numbers(1, 30)),
                among(
                    "part",
                    &["train", "train", "test"],
                    (0..ROWS as i64).collect(),
                ),
                frame::flag_column("converted", outcomes),
            ]
        }
        "activities" => vec![
            texts("lead_id", numbers(1, 80)),
            times("occurred_at", numbers(0, 1_000)),
            among("activity", &["demo", "open"], numbers(0, 1)),
        ],
        "item_interactions" => {
            vec![
                texts("customer_id", numbers(1, 80)),
                texts("item_id", numbers(1, 30)),
                times("occurred_at", numbers(0, 1_000)),
            ]
        }
        "contacts" | "consent" | "suppressions" => {
            let people = || {
                (0..ROWS as i64).map(|row| {
                    if name == "suppressions" {
                        row % 9 + 50
                    } else {
                        row
                    }
                })
            };
            vec![
                texts("customer_id", people().collect()),
                frame::text_column("email", people().map(|row| format!("p{row}@example.com"))),
                among("country", &["GB", "US"], people().collect()),
                among("audience", &["all"], vec![0; ROWS]),
                among("consent", &["yes", "no"], numbers(0, 1)),
                frame::flag_column("is_holdout", people().map(|row| row % 10 == 9)),
                frame::flag_column("may_contact", people().map(|row| row % 7 != 6)),
                frame::flag_column("may_phone", vec![true; ROWS]),
            ]
        }
        "ad_channels" | "weekly_orders" => {
            let days =
                |name: &str| frame::day_column(name, (0..ROWS as i32).map(|row| 18_200 + row / 2));
            vec![
                days("period_start"),
                days("period_end"),
                days("ordered_at"),
                among("platform", &["Meta", "TikTok"], (0..ROWS as i64).collect()),
                among("channel", &channels, numbers(0, 2)),
                amounts("spend", numbers(0, 2_000)),
                amounts("amount", numbers(1, 9_000)),
            ]
        }
        "media" => vec![
            frame::day_column("date", 18_200..18_200 + ROWS as i32),
            amounts("revenue", numbers(90_000, 100_000)),
            amounts("tv_spend", numbers(0, 2_000)),
        ],
        other => {
            let made = packages::table(other)
                .or_else(|| geo::table(other))
                .or_else(|| uplift::table(other))
                .or_else(|| MEDIA.get(other).cloned());
            return made.unwrap_or_else(|| {
                panic!("an example reads `{other}`, which the conformance test does not have")
            });
        }
    };
    DataFrame::new_infer_height(columns).unwrap()
}

/// The media mix stages read one another's tables, which only they can make.
static MEDIA: LazyLock<BTreeMap<String, DataFrame>> = LazyLock::new(|| {
    let mut tables = BTreeMap::from([("media".to_owned(), table("media").head(Some(60)))]);
    for (name, output) in [
        ("media_rows", "media_rows"),
        ("media_calendar", "media_calendar"),
        ("media_mix", "media_draws"),
        ("media_back_test", "back_test"),
        ("media_plan", "future_plan"),
    ] {
        let kind = StageKind::named(STAGES, name).unwrap();
        let mut parameters: serde_json::Value = toml::from_str(kind.example).unwrap();
        if name == "media_mix" {
            parameters["draws"] = json!(200);
        }
        let inputs = kind
            .configure(parameters.clone())
            .unwrap()
            .inputs()
            .unwrap();
        let frames = inputs
            .iter()
            .map(|input| (input.table.as_str(), &tables[&input.table]));
        let mut made = call(
            name,
            parameters,
            frames,
            &CallOptions {
                timezone: ZONE,
                ..Default::default()
            },
        )
        .unwrap();
        tables.insert(output.into(), made.table);
        for (parameter, table) in [
            ("checks", "channel_checks"),
            ("diagnostics", "fit_diagnostics"),
            ("future_baseline", "future_baseline"),
            ("baseline", "baseline_parts"),
            ("forecast", "future_forecast"),
        ] {
            tables.extend(
                made.tables
                    .remove(parameter)
                    .map(|rows| (table.to_owned(), rows)),
            );
        }
    }
    tables
});
