//! The stage contract, held against every listed stage with the example that it gives of itself.

mod geo;
mod packages;
mod python;
mod tables;
mod uplift;

use std::process::Command;

use marketkit::core::calendar::Interval;
use marketkit::core::findings::Findings;
use marketkit::core::lineage::{Identity, Lineage};
use marketkit::core::{Context, Model, Result, Scope, StageKind, StageStep, Tables, frame};
use marketkit::polars::prelude::*;
use marketkit::{CallOptions, STAGES, call};
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::support::{assert_has, lines, random, sorted};
use tables::{ZONE, table};

fn context() -> Context {
    let interval = Some(Interval::of_day("2025-01-01".parse().unwrap(), ZONE));
    Context {
        interval,
        secret: Some(packages::secret()),
        ..Context::new(ZONE)
    }
}

fn parameters(kind: &StageKind) -> Value {
    toml::from_str(kind.example).unwrap()
}

fn stages() -> impl Iterator<Item = (&'static str, StageStep)> {
    STAGES
        .iter()
        .map(|kind| (kind.name, kind.configure(parameters(kind)).unwrap()))
}

/// The stage's example inputs, each changed by `change`.
fn inputs(stage: &StageStep, change: impl Fn(DataFrame) -> DataFrame) -> Tables<LazyFrame> {
    stage
        .inputs()
        .unwrap()
        .into_iter()
        .map(|input| (input.table.clone(), change(table(&input.table)).lazy()))
        .collect()
}

#[derive(Debug, PartialEq)]
struct Answer {
    tables: Vec<Vec<String>>,
    findings: Findings,
    model: Option<Model>,
}

/// Calls the stage, and holds its tables to the schemas that it declares.
fn answer(name: &str, stage: &StageStep, inputs: Tables<LazyFrame>) -> Result<Answer> {
    let as_of = context()
        .as_of()
        .filter(|_| stage.properties().depends_on_time);
    let options = CallOptions {
        timezone: ZONE,
        as_of,
        secret: context().secret,
        ..CallOptions::default()
    };
    let frames = inputs.0.iter().map(|(table, rows)| (table.as_str(), rows));
    let called = call(
        name,
        parameters(&StageKind::named(STAGES, name)?),
        frames,
        &options,
    )?;
    let side = stage
        .side_tables()
        .into_iter()
        .map(|(parameter, _)| &called.tables[parameter]);
    let tables: Vec<&DataFrame> = [&called.table].into_iter().chain(side).collect();

    let schemas = inputs
        .0
        .iter()
        .map(|(table, plan)| (table.clone(), frame::schema_of(plan).unwrap()))
        .collect();
    let declared = stage.schemas(&schemas, &context())?.into_vec();
    assert_eq!(
        tables
            .iter()
            .map(|table| frame::columns_of(table))
            .collect::<Vec<_>>(),
        declared,
        "{name}"
    );
    if let Some(disclosure) = stage.properties().disclosure {
        // Its figures have noise, and its groups are large enough to be released every time.
        let tables = vec![sorted(lines(&called.table.select(disclosure.groups)?))];
        return Ok(Answer {
            tables,
            findings: Findings::default(),
            model: None,
        });
    }
    let tables = tables.iter().map(|table| sorted(lines(table))).collect();
    Ok(Answer {
        tables,
        findings: called.findings,
        model: called.model,
    })
}

fn answers(change: impl Fn(DataFrame) -> DataFrame) -> Vec<(&'static str, Answer)> {
    let answer = |name, stage| {
        answer(name, &stage, inputs(&stage, &change))
            .unwrap_or_else(|error| panic!("{name}: {error}"))
    };
    stages()
        .map(|(name, stage)| (name, answer(name, stage)))
        .collect()
}

/// Without the stages that `may_refuse` and do, with a fix.
fn answers_or_refusals(
    may_refuse: fn(&str) -> bool,
    change: impl Fn(DataFrame) -> DataFrame,
) -> Vec<(&'static str, Answer)> {
    let mut answers = Vec::new();
    for (name, stage) in stages() {
        match answer(name, &stage, inputs(&stage, &change)) {
            Ok(answer) => answers.push((name, answer)),
            Err(error) => assert!(may_refuse(name) && error.fix.is_some(), "{name}: {error}"),
        }
    }
    answers
}

/// A clean room's package must be whole.
fn reads_packages(name: &str) -> bool {
    ["reblind", "match_packages"].contains(&name)
}

fn is_of_series(name: &str) -> bool {
    name.starts_with("media_") || name.starts_with("geo_")
}

/// A time series with holes cannot be fitted, so the stages of the media mix and the geo test may
/// refuse too, and may answer in any way.
fn answers_to_damaged(change: impl Fn(DataFrame) -> DataFrame) -> Vec<(&'static str, Answer)> {
    // A test that has lost one of its groups is refused.
    let may_refuse =
        |name: &str| is_of_series(name) || reads_packages(name) || name == "test_groups";
    let mut answers = answers_or_refusals(may_refuse, change);
    answers.retain(|(name, _)| !is_of_series(name));
    answers
}

/// An id that a stage passes on unannounced would get past the screen on exports, and past
/// `forget`.
#[test]
fn lineage_knows_every_column_that_holds_a_persons_id_or_address() {
    const PERSONAL: [&str; 5] = [
        "customer_id",
        "lead_id",
        "person_id",
        "anonymous_id",
        "email",
    ];
    // The room's `email` is blinded twice, and says nothing of who someone is.
    for (name, stage) in stages().filter(|(name, _)| *name != "match_packages") {
        let (frames, mut values) = (
            inputs(&stage, |rows| rows),
            std::collections::BTreeSet::new(),
        );
        let lineage = |(table, plan): (&String, &LazyFrame)| {
            let identity = |column: &str| {
                if PERSONAL.contains(&column) {
                    Identity::Subject
                } else {
                    Identity::None
                }
            };
            (
                table.clone(),
                Lineage::of_source(table, frame::schema_of(plan).unwrap(), identity),
            )
        };
        let lineages: Tables<Lineage> = frames.0.iter().map(lineage).collect();
        for rows in frames
            .0
            .values()
            .map(|plan| frame::collect(plan.clone()).unwrap())
        {
            values.extend(
                PERSONAL
                    .iter()
                    .flat_map(|column| frame::texts(&rows, column))
                    .flatten()
                    .flatten()
                    .map(str::to_owned),
            );
        }
        let tables = stage.run(frames, &context()).unwrap().tables;
        let traced = stage.lineage(
            &lineages,
            tables
                .clone()
                .map(|plan| frame::schema_of(&plan).unwrap())
                .into_vec(),
            &context(),
        );
        for (plan, lineage) in tables.into_vec().into_iter().zip(traced.unwrap()) {
            assert!(!lineage.is_untraceable(), "{name}");
            for column in frame::collect(plan).unwrap().columns() {
                let holds = column
                    .str()
                    .is_ok_and(|texts| texts.iter().flatten().any(|text| values.contains(text)));
                let is_known = lineage
                    .column(column.name())
                    .copied()
                    .any(|source| source.identity == Identity::Subject);
                assert!(is_known || !holds, "{name}: {}", column.name());
            }
        }
    }
}

#[test]
fn no_rows_give_no_rows() {
    for (name, answer) in answers_or_refusals(reads_packages, |rows| rows.clear()) {
        // A package has a row for its manifest.
        assert!(
            answer
                .tables
                .iter()
                .all(|rows| rows.len() == usize::from(name == "blind")),
            "{name}"
        );
    }
}

#[test]
fn one_row_gives_one_row_or_one_for_each_thing_listed() {
    for (name, answer) in answers_to_damaged(|rows| rows.head(Some(1))) {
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
            "anomalies" | "reallocation" | "plan_forecast" | "lift" | "qini" | "targeting" => 0,
            // The plan is for days long after that one.
            "proposal_review" => 0,
            // One row is too few to judge a feature by, and the only item is already bought.
            "select_features" | "recommend" => 0,
            // One person is too few to name a group.
            "private_totals" => 0,
            // The person, and the manifest.
            "blind" => 2,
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
        DataFrame::new_infer_height(rows.columns().iter().enumerate().map(column).collect())
            .unwrap()
    };
    for every in [1, 11] {
        for (name, answer) in answers_to_damaged(|rows| blank(rows, every)) {
            assert!(!format!("{answer:?}").contains("NaN"), "{name}");
            assert!(every == 1 || !answer.tables[0].is_empty(), "{name}");
        }
    }
}

#[test]
fn shuffled_rows_give_the_same_answer() {
    let shuffled = |rows: DataFrame| {
        let mut order: Vec<IdxSize> = (0..rows.height() as IdxSize).collect();
        order.shuffle(&mut random(1));
        rows.take(&IdxCa::from_slice("".into(), &order)).unwrap()
    };
    assert_eq!(answers(shuffled), answers(|rows| rows));
}

/// Thread pools are fixed when a process starts, so this test starts itself twice.
#[test]
fn one_thread_and_two_give_the_same_answer() {
    if let Ok(path) = std::env::var("CONFORMANCE_ANSWERS") {
        return std::fs::write(path, format!("{:#?}", answers(|rows| rows))).unwrap();
    }
    let with = |threads: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args([
                "--exact",
                "conformance::one_thread_and_two_give_the_same_answer",
            ])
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

/// What `work` gives on two halves of the `split` tables that keep `scope` together, with each
/// table's rows from both.
fn in_halves(
    tables: &Tables<LazyFrame>,
    scope: &Scope,
    split: &[&String],
    work: impl Fn(&Tables<LazyFrame>) -> Tables<LazyFrame>,
) -> Tables<LazyFrame> {
    let half = |wanted: usize| {
        let mut own = tables.clone();
        for &name in split {
            let rows = frame::collect(tables.get(name).unwrap()).unwrap();
            let side = |row: usize| match scope {
                Scope::Key(key) => {
                    let cells = key
                        .iter()
                        .filter_map(|name| frame::text(&rows.column(name).ok()?.get(row).unwrap()));
                    cells
                        .flat_map(String::into_bytes)
                        .map(usize::from)
                        .sum::<usize>()
                        % 2
                }
                _ => row % 2,
            };
            let is_wanted = (0..rows.height())
                .map(|row| Some(side(row) == wanted))
                .collect();
            own.0
                .insert(name.clone(), rows.filter(&is_wanted).unwrap().lazy());
        }
        work(&own)
    };
    let (first, second) = (half(1), half(0));
    let both = |(name, rows): (String, LazyFrame)| {
        let rows = concat([rows, second.get(&name).unwrap()], UnionArgs::default()).unwrap();
        (name, frame::collect(rows).unwrap().lazy())
    };
    first.0.into_iter().map(both).collect()
}

fn all_lines(tables: impl IntoIterator<Item = LazyFrame>) -> Vec<Vec<String>> {
    tables
        .into_iter()
        .map(|plan| sorted(lines(&frame::collect(plan).unwrap())))
        .collect()
}

#[test]
fn a_scope_allows_the_splits_that_it_claims() {
    for (name, stage) in stages().filter(|(_, stage)| stage.scope() != Scope::Global) {
        let run = |tables: &Tables<LazyFrame>| {
            let tables = stage
                .run(tables.clone(), &context())
                .unwrap()
                .tables
                .into_vec();
            tables
                .into_iter()
                .enumerate()
                .map(|(index, rows)| (index.to_string(), rows))
                .collect::<Tables<_>>()
        };
        let (tables, main) = (
            inputs(&stage, |rows| rows),
            stage.inputs().unwrap().remove(0).table,
        );
        let halves = in_halves(&tables, &stage.scope(), &[&main], run);
        assert_eq!(
            all_lines(halves.0.into_values()),
            all_lines(run(&tables).0.into_values()),
            "{name}"
        );
    }
}

#[test]
fn each_pass_allows_the_splits_that_it_claims_and_reads_only_what_it_names() {
    for (name, stage) in stages().filter(|(_, stage)| !stage.passes().is_empty()) {
        let mut tables = inputs(&stage, |rows| rows);
        let whole = stage.run(tables.clone(), &context()).unwrap();
        for pass in stage.passes() {
            let named = pass
                .split
                .iter()
                .chain(&pass.whole)
                .map(|(table, _)| (table.clone(), tables.get(table).unwrap()));
            let (named, split): (Tables<_>, Vec<_>) = (
                named.collect(),
                pass.split.iter().map(|own| &own.0).collect(),
            );
            let work = |tables: &Tables<LazyFrame>| {
                (pass.work)(tables, &context()).unwrap_or_else(|error| panic!("{name}: {error}"))
            };
            let is_split = pass.scope != Scope::Global && !split.is_empty();
            tables.0.extend(
                if is_split {
                    in_halves(&named, &pass.scope, &split, work)
                } else {
                    work(&named)
                }
                .0,
            );
        }
        let pieced = stage.finish(&tables, &context()).unwrap();
        assert_eq!(
            all_lines(pieced.tables.into_vec()),
            all_lines(whole.tables.into_vec()),
            "{name}"
        );
        assert_eq!(
            (pieced.findings, pieced.model),
            (whole.findings, whole.model),
            "{name}"
        );
    }
}

#[test]
fn a_unique_key_is_unique() {
    for (name, stage) in stages().filter(|(_, stage)| !stage.properties().unique_key.is_empty()) {
        let rows = frame::collect(
            stage
                .run(inputs(&stage, |rows| rows), &context())
                .unwrap()
                .tables
                .main,
        )
        .unwrap();
        assert!(
            rows.select(stage.properties().unique_key)
                .unwrap()
                .is_unique()
                .unwrap()
                .all(),
            "{name}"
        );
    }
}

/// A private stage's noise differs from one run to the next, whatever the time.
#[test]
fn a_stage_that_ignores_the_time_says_so() {
    let is_timeless = |stage: &StageStep| {
        !stage.properties().depends_on_time && stage.properties().disclosure.is_none()
    };
    for (name, stage) in stages().filter(|(_, stage)| is_timeless(stage)) {
        let rows = |context: Context| {
            all_lines([stage
                .run(inputs(&stage, |rows| rows), &context)
                .unwrap()
                .tables
                .main])
        };
        assert_eq!(
            rows(Context {
                interval: None,
                ..context()
            }),
            rows(context()),
            "{name}"
        );
    }
}

#[test]
fn an_unknown_parameter_is_refused_by_name() {
    for kind in STAGES {
        let mut parameters = parameters(kind);
        parameters["no_such_parameter"] = 1.into();
        let error = kind.configure(parameters).err().expect(kind.name);
        assert_eq!(error.parameter, ["no_such_parameter"], "{}", kind.name);
        assert!(error.fix.is_some());
    }
}

#[test]
fn every_parameter_is_documented() {
    for kind in STAGES {
        for [parameter, _, meaning] in marketkit::cli::parameter_rows(&kind.json_schema()) {
            assert!(!meaning.is_empty(), "{}.{parameter}", kind.name);
        }
    }
}
