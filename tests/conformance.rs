//! The stage contract, held against every listed stage with the example that it gives of itself.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use marketkit::STAGES;
use marketkit::core::calendar::Interval;
use marketkit::core::findings::Findings;
use marketkit::core::lineage::{Identity, Lineage};
use marketkit::core::{Context, Model, Scope, Stage, StageKind, Tables, Tz, calendar, frame, money, require_fields};
use marketkit::polars::prelude::*;
use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::support::{assert_has, lines, random, sorted};

const ZONE: Tz = Tz::America__New_York;
const ROWS: usize = 600;
/// Noise differs from run to run, and a package refuses any damage. `privacy.rs` and `clean_room.rs` test these.
const APART: [&str; 4] = ["private_totals", "blind", "reblind", "match_packages"];

/// The tables that examples may read. A stage that needs another kind adds it here.
fn table(name: &str) -> DataFrame {
    let mut random = random(7);
    let mut numbers = |low: i64, high: i64| (0..ROWS).map(|_| random.gen_range(low..=high)).collect::<Vec<i64>>();
    let texts = |name: &str, numbers: Vec<i64>| {
        Column::new(name.into(), numbers.iter().map(|number| format!("{name}{number}")).collect::<Vec<_>>())
    };
    let amounts = |name: &str, cents: Vec<i64>| {
        money::column(name, cents.into_iter().map(|cents| Some(i128::from(cents) * 10_000)))
    };
    let among = |name: &str, choices: &[&str], numbers: Vec<i64>| {
        frame::text_column(name, numbers.into_iter().map(|number| choices[number as usize % choices.len()]))
    };
    let times = |name: &str, hours: Vec<i64>| {
        calendar::timestamps(
            name,
            hours.into_iter().map(|hours| Some((1_730_000_000 + hours * 3_600) * 1_000_000)).collect(),
            ZONE,
        )
    };
    let channels = ["Search", "Social > Paid", "Direct"];
    let columns = match name {
        "touches" | "visits" => vec![
            texts("customer_id", numbers(1, 80)),
            times("touched_at", numbers(0, 1_000)),
            among(if name == "touches" { "channel" } else { "source" }, &channels, numbers(0, 2)),
            among("kind", &["click", "view"], numbers(0, 1)),
        ],
        "conversions" => vec![
            texts("customer_id", numbers(1, 200)),
            times("converted_at", numbers(0, 1_000)),
            amounts("value", numbers(-2_000, 20_000)),
        ],
        "conversion_touches" => vec![
            texts("conversion_id", (0..ROWS as i64).map(|row| row / 3).collect()),
            texts("customer_id", (0..ROWS as i64).map(|row| row / 9).collect()),
            times("converted_at", vec![1_000; ROWS]),
            amounts("conversion_count", vec![100; ROWS]),
            amounts("conversion_value", (0..ROWS as i64).map(|row| row / 3 + 1).collect()),
            frame::integer_column("position", (0..ROWS as i64).map(|row| row % 3 + 1)),
            times("touched_at", numbers(0, 1_000)),
            among("channel", &channels, numbers(0, 2)),
        ],
        "paths" => vec![
            among("path", &["Search", "Direct > Search", "Search > Direct > Direct", "Direct"], numbers(0, 3)),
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
            among("stage", &["view", "cart", "purchase"], (0..ROWS as i64).collect()),
            among("event", &["view", "cart", "purchase"], (0..ROWS as i64).collect()),
        ],
        "orders" => vec![
            texts("customer_id", numbers(1, 80)),
            texts("order_id", numbers(1, 5)),
            calendar::timestamps(
                "ordered_at",
                numbers(1_700_000_000, 1_735_000_000).into_iter().map(|seconds| Some(seconds * 1_000_000)).collect(),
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
            let day =
                |row: usize, end: i32| if name == "ad_performance" { 20_000 + row as i32 / 10 } else { 20_060 + end };
            let spend = numbers(9_000, 11_000)
                .into_iter()
                .enumerate()
                .map(|(row, cents)| if row / 10 == 30 { 5 * cents } else { cents });
            vec![
                texts("campaign", (0..ROWS as i64).map(|row| row % 10).collect()),
                frame::day_column("period_start", (0..ROWS).map(|row| day(row, 0))),
                frame::day_column("period_end", (0..ROWS).map(|row| day(row, 6))),
                among("currency", &["EUR"], vec![0; ROWS]),
                amounts(if name == "ad_performance" { "spend" } else { "planned_spend" }, spend.collect()),
                Column::new("conversions".into(), numbers(5, 15)),
                amounts("revenue", numbers(10_000, 50_000)),
            ]
        }
        "recipients" => vec![
            among("variant", &["Offer", "Control"], numbers(0, 1)),
            frame::flag_column("converted", numbers(0, 4).into_iter().map(|number| number == 0)),
            amounts("revenue", numbers(0, 5_000)),
        ],
        "customer_days" => vec![
            texts("customer_id", numbers(1, 80)),
            frame::day_column("day", numbers(19_600, 19_900).into_iter().map(|day| day as i32)),
            Column::new("purchases".into(), numbers(0, 2)),
            amounts("spend", numbers(-2_000, 20_000)),
        ],
        "cutoffs" => {
            let days =
                |name: &str, later: i32| frame::day_column(name, [19_900 + later, 19_700 + later, 19_800 + later]);
            vec![days("cutoff", 0), among("part", &["test", "train"], vec![0, 1, 1]), days("outcome_end", 90)]
        }
        "leads" | "examples" => {
            let sources = numbers(0, 2);
            let outcomes =
                sources.iter().zip(numbers(0, 4)).map(|(source, luck)| source + luck > 3).collect::<Vec<_>>();
            vec![
                texts("lead_id", (0..ROWS as i64).collect()),
                among("source", &["Ad", "Search", "Referral"], sources),
                Column::new("employees".into(), numbers(1, 90)),
                Column::new("call_minutes".into(), numbers(1, 30)),
                among("part", &["train", "train", "test"], (0..ROWS as i64).collect()),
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
            let people = || (0..ROWS as i64).map(|row| if name == "suppressions" { row % 9 + 50 } else { row });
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
        "media" => vec![
            Column::new("date".into(), chrono::NaiveDate::default().iter_days().take(ROWS).collect::<Vec<_>>()),
            amounts("revenue", numbers(90_000, 100_000)),
            amounts("tv_spend", numbers(0, 2_000)),
        ],
        other => {
            return MEDIA
                .get(other)
                .unwrap_or_else(|| panic!("an example reads `{other}`, which the conformance test does not have"))
                .clone();
        }
    };
    DataFrame::new_infer_height(columns).unwrap()
}

/// The media mix stages read one another's tables, which only they can make.
static MEDIA: LazyLock<BTreeMap<String, DataFrame>> = LazyLock::new(|| {
    let mut tables = BTreeMap::from([("media".to_owned(), table("media").head(Some(60)))]);
    let more = "\ndraws = 200\ndiagnostics = 'fit_diagnostics'\nfuture_baseline = 'future_baseline'";
    for (name, output, more) in [
        ("media_rows", "media_rows", ""),
        ("media_calendar", "media_calendar", ""),
        ("media_mix", "media_draws", more),
        ("media_back_test", "back_test", ""),
    ] {
        let kind = STAGES.iter().find(|kind| kind.name == name).unwrap();
        let stage = (kind.configure)(toml::from_str(&format!("{}{more}", kind.example)).unwrap()).unwrap();
        let inputs = tables.iter().map(|(name, rows)| (name.clone(), rows.clone().lazy())).collect();
        let names = [output.to_owned()].into_iter().chain(stage.side_tables().into_iter().map(|(_, table)| table));
        tables.extend(
            names.zip(
                stage
                    .run(&inputs, &context())
                    .unwrap()
                    .tables
                    .into_vec()
                    .into_iter()
                    .map(|plan| frame::collect(plan).unwrap()),
            ),
        );
    }
    tables
});

fn context() -> Context {
    Context { interval: Some(Interval::of_day("2025-01-01".parse().unwrap(), ZONE)), ..Context::new(ZONE) }
}

fn parameters(kind: &StageKind) -> Value {
    toml::from_str(kind.example).unwrap()
}

fn stages() -> impl Iterator<Item = (&'static str, Box<dyn Stage>)> {
    let all = STAGES.iter().map(|kind| (kind.name, (kind.configure)(parameters(kind)).unwrap()));
    all.filter(|(name, _)| !APART.contains(name))
}

/// The stage's example inputs, each changed by `change`, which is told whether it has the main one.
fn inputs(stage: &dyn Stage, change: impl Fn(DataFrame, bool) -> DataFrame) -> Tables<LazyFrame> {
    let input = |(index, input): (usize, marketkit::core::Input)| {
        let rows = change(table(&input.table), index == 0);
        require_fields(rows.schema(), &input.fields).unwrap();
        (input.table, rows.lazy())
    };
    stage.inputs().unwrap().into_iter().enumerate().map(input).collect()
}

#[derive(Debug, PartialEq)]
struct Answer {
    tables: Vec<Vec<String>>,
    findings: Findings,
    model: Option<Model>,
}

/// Runs the stage, and holds its tables to the schemas that it declares.
fn answer(name: &str, stage: &dyn Stage, inputs: Tables<LazyFrame>) -> Answer {
    let schemas = inputs.0.iter().map(|(table, plan)| (table.clone(), frame::schema_of(plan).unwrap())).collect();
    let declared = stage.schemas(&schemas, &context()).unwrap().into_vec();
    assert_eq!(declared.len(), 1 + stage.side_tables().len(), "{name}");
    let outcome = stage
        .reduce(inputs, &context())
        .and_then(|reduced| stage.run(&reduced, &context()))
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    let tables: Vec<DataFrame> =
        outcome.tables.into_vec().into_iter().map(|plan| frame::collect(plan).unwrap()).collect();
    assert_eq!(tables.iter().map(|table| table.schema().as_ref().clone()).collect::<Vec<_>>(), declared, "{name}");
    Answer {
        tables: tables.iter().map(|table| sorted(lines(table))).collect(),
        findings: outcome.findings,
        model: outcome.model,
    }
}

fn answers(change: impl Fn(DataFrame, bool) -> DataFrame) -> Vec<(&'static str, Answer)> {
    stages().map(|(name, stage)| (name, answer(name, &*stage, inputs(&*stage, &change)))).collect()
}

/// A time series with holes cannot be fitted, so the media mix stages may refuse damaged input, with a fix.
fn answers_to_damaged(change: impl Fn(DataFrame, bool) -> DataFrame) -> Vec<(&'static str, Answer)> {
    let (media, others): (Vec<_>, Vec<_>) = stages().partition(|(name, _)| name.starts_with("media_"));
    for (name, stage) in media {
        if let Err(error) = stage.run(&inputs(&*stage, &change), &context()) {
            assert!(error.to_string().contains("fix: "), "{name}: {error}");
        }
    }
    others.into_iter().map(|(name, stage)| (name, answer(name, &*stage, inputs(&*stage, &change)))).collect()
}

/// An id that a stage passes on unannounced would get past the screen on exports, and past `forget`.
#[test]
fn lineage_knows_every_column_that_holds_a_persons_id_or_address() {
    const PERSONAL: [&str; 5] = ["customer_id", "lead_id", "person_id", "anonymous_id", "email"];
    for (name, stage) in stages() {
        let (frames, mut values) = (inputs(&*stage, |rows, _| rows), std::collections::BTreeSet::new());
        let lineage = |(table, plan): (&String, &LazyFrame)| {
            let identity = |column: &str| if PERSONAL.contains(&column) { Identity::Subject } else { Identity::None };
            (table.clone(), Lineage::of_source(table, frame::schema_of(plan).unwrap(), identity))
        };
        let lineages: Tables<Lineage> = frames.0.iter().map(lineage).collect();
        for rows in frames.0.values().map(|plan| frame::collect(plan.clone()).unwrap()) {
            values.extend(
                PERSONAL.iter().flat_map(|column| frame::texts(&rows, column)).flatten().flatten().map(str::to_owned),
            );
        }
        let tables = stage.run(&stage.reduce(frames, &context()).unwrap(), &context()).unwrap().tables;
        let traced = stage.lineage(&lineages, tables.clone().map(|plan| frame::schema_of(&plan).unwrap()), &context());
        for (plan, lineage) in tables.into_vec().into_iter().zip(traced.unwrap().into_vec()) {
            assert!(!lineage.is_untraceable(), "{name}");
            for column in frame::collect(plan).unwrap().columns() {
                let holds = column.str().is_ok_and(|texts| texts.iter().flatten().any(|text| values.contains(text)));
                let is_known =
                    lineage.column(column.name()).copied().any(|source| source.identity == Identity::Subject);
                assert!(is_known || !holds, "{name}: {}", column.name());
            }
        }
    }
}

#[test]
fn no_rows_give_no_rows() {
    for (name, answer) in answers(|rows, _| rows.clear()) {
        assert!(answer.tables.iter().all(Vec::is_empty), "{name}");
    }
}

#[test]
fn one_row_gives_one_row_or_one_for_each_thing_listed() {
    for (name, answer) in answers_to_damaged(|rows, _| rows.head(Some(1))) {
        let expected = match name {
            // A row for each model or stage.
            "credit" => 4,
            "funnel" | "model_accuracy" => 3,
            // The conversion's path, and that of a touch from another customer.
            "journeys" => 2,
            // Each month from the event's to that of the as-of day.
            "retention" => 3,
            // One stage has no next.
            "time_in_stage" => 0,
            // One day is too few, and one person has no holdout.
            "anomalies" | "reallocation" | "plan_forecast" | "lift" => 0,
            // The plan is for days long after that one.
            "proposal_review" => 0,
            // One row is too few to judge a feature by, and the only item is already bought.
            "select_features" | "recommend" => 0,
            _ => 1,
        };
        assert_eq!(answer.tables[0].len(), expected, "{name}");
    }
}

#[test]
fn nulls_give_no_error_and_no_nan() {
    let blank = |rows: DataFrame, every: usize| {
        let column = |(index, column): (usize, &Column)| {
            let kept: IdxCa = (0..rows.height())
                .map(|row| (!(row + index).is_multiple_of(every)).then_some(row as IdxSize))
                .collect();
            column.take(&kept).unwrap()
        };
        DataFrame::new_infer_height(rows.columns().iter().enumerate().map(column).collect()).unwrap()
    };
    for every in [1, 11] {
        for (name, answer) in answers_to_damaged(|rows, _| blank(rows, every)) {
            assert!(!format!("{answer:?}").contains("NaN"), "{name}");
            assert!(every == 1 || !answer.tables[0].is_empty(), "{name}");
        }
    }
}

#[test]
fn shuffled_rows_give_the_same_answer() {
    let shuffled = |rows: DataFrame, _| {
        let mut order: Vec<IdxSize> = (0..rows.height() as IdxSize).collect();
        order.shuffle(&mut random(1));
        rows.take(&IdxCa::from_slice("".into(), &order)).unwrap()
    };
    assert_eq!(answers(shuffled), answers(|rows, _| rows));
}

/// Thread pools are fixed when a process starts, so this test starts itself twice.
#[test]
fn one_thread_and_two_give_the_same_answer() {
    if let Ok(path) = std::env::var("CONFORMANCE_ANSWERS") {
        return std::fs::write(path, format!("{:#?}", answers(|rows, _| rows))).unwrap();
    }
    let with = |threads: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--exact", "conformance::one_thread_and_two_give_the_same_answer"])
            .env("CONFORMANCE_ANSWERS", file.path());
        assert!(
            command
                .env("POLARS_MAX_THREADS", threads)
                .env("RAYON_NUM_THREADS", threads)
                .output()
                .unwrap()
                .status
                .success()
        );
        std::fs::read_to_string(file).unwrap()
    };
    let one = with("1");
    assert_has(&one, &stages().map(|(name, _)| name).collect::<Vec<_>>());
    assert_eq!(one, with("2"));
}

#[test]
fn a_scope_allows_the_splits_that_it_claims() {
    for (name, stage) in stages() {
        let (scope, main) = (stage.scope(), stage.inputs().unwrap().remove(0).table);
        let half = |wanted: Option<usize>| {
            let inputs = inputs(&*stage, |rows, is_main| {
                let side = |row: usize| match &scope {
                    Scope::Key(key) | Scope::KeyThenGlobal(key) => {
                        key.iter()
                            .flat_map(|name| rows.column(name).unwrap().get(row).unwrap().to_string().into_bytes())
                            .map(usize::from)
                            .sum::<usize>()
                            % 2
                    }
                    _ => row % 2,
                };
                rows.filter(
                    &(0..rows.height())
                        .map(|row| Some(!is_main || wanted.is_none_or(|wanted| side(row) == wanted)))
                        .collect(),
                )
                .unwrap()
            });
            match scope {
                Scope::KeyThenGlobal(_) => lines(
                    &frame::collect(stage.reduce(inputs, &Context::new(ZONE)).unwrap().get(&main).unwrap()).unwrap(),
                ),
                _ => answer(name, &*stage, inputs).tables.remove(0),
            }
        };
        if scope != Scope::Global {
            assert_eq!(sorted([half(Some(0)), half(Some(1))].concat()), sorted(half(None)), "{name}");
        }
    }
}

#[test]
fn a_unique_key_is_unique() {
    for (name, stage) in stages().filter(|(_, stage)| !stage.unique_key().is_empty()) {
        let rows =
            frame::collect(stage.run(&inputs(&*stage, |rows, _| rows), &context()).unwrap().tables.main).unwrap();
        assert!(rows.select(stage.unique_key()).unwrap().is_unique().unwrap().all(), "{name}");
    }
}

#[test]
fn a_stage_that_ignores_the_time_says_so() {
    for (name, stage) in stages().filter(|(_, stage)| !stage.depends_on_time()) {
        let rows = |context: Context| {
            let reduced = stage.reduce(inputs(&*stage, |rows, _| rows), &context).unwrap();
            sorted(lines(&frame::collect(stage.run(&reduced, &context).unwrap().tables.main).unwrap()))
        };
        assert_eq!(rows(Context::new(ZONE)), rows(context()), "{name}");
    }
}

#[test]
fn an_unknown_parameter_is_refused_by_name() {
    for kind in STAGES {
        let mut parameters = parameters(kind);
        parameters["no_such_parameter"] = 1.into();
        let error = (kind.configure)(parameters).err().expect(kind.name);
        assert_eq!(error.parameter, ["no_such_parameter"], "{}", kind.name);
        assert!(error.fix.is_some());
    }
}

#[test]
fn every_parameter_is_documented() {
    for kind in STAGES {
        for [parameter, _, meaning] in marketkit::cli::parameter_rows(&(kind.json_schema)()) {
            assert!(!meaning.is_empty(), "{}.{parameter}", kind.name);
        }
    }
}
