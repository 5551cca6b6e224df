//! The diagnostics together, and whether they allow advice.

use std::collections::BTreeMap;

use marketkit_core::findings::{Chart, Exhibit, Findings, TableColumn};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, list, percent, thousands};
use marketkit_core::{
    Context, Field, FieldType, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::data::floats;
use crate::fit::{MAX_RHAT, MIN_ESS, NOT_CONVERGED};
use crate::interval::mean;
use crate::posterior::check_fields;

/// A forecast this many times as far off as the one without media stops advice, if it is worse in every stretch. A few stretches cannot tell less from chance.
const MUCH_WORSE: f64 = 1.25;
/// Of the residuals from one period to the next: what calls for caution, and what stops advice.
const AUTOCORRELATION: (f64, f64) = (0.3, 0.7);
const MAX_NEGATIVE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Passed,
    Caution,
    Failed,
}

struct Test {
    name: &'static str,
    result: Grade,
    detail: String,
}

impl Test {
    fn new(name: &'static str, has_failed: bool, needs_caution: bool, detail: String) -> Self {
        Self {
            name,
            result: if has_failed {
                Grade::Failed
            } else if needs_caution {
                Grade::Caution
            } else {
                Grade::Passed
            },
            detail,
        }
    }

    fn spelled(&self) -> &'static str {
        ["passed", "caution", "failed"][self.result as usize]
    }
}

/// Judges a media mix fit by its convergence, back-test, residuals, baseline and priors.
///
/// Writes each `test`, its `result` ("passed", "caution" or "failed"), whether it `stops_advice`, and a `detail`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerdictStep {
    /// The table of diagnostics that the stage `media_mix` writes.
    input: String,
    /// Its table of checks.
    checks: String,
    /// The table that the stage `media_back_test` writes.
    back_test: String,
}

impl StageConfig for VerdictStep {
    const NAME: &'static str = "media_verdict";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"fit_diagnostics\"\nchecks = \"channel_checks\"\nback_test = \"back_test\"";
}

impl VerdictStep {
    fn tests(&self, inputs: &Tables<LazyFrame>) -> Result<Vec<Test>> {
        let read = |table: &str| frame::collect(inputs.get(table)?);
        let (diagnostics, checks, back_test) = (read(&self.input)?, read(&self.checks)?, read(&self.back_test)?);
        let named = diagnostics.column("name")?.str()?.iter().zip(floats(&diagnostics, "value")?);
        let numbers: BTreeMap<&str, f64> = named.filter_map(|(name, value)| name.zip(value)).collect();
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let number = |name: &str| numbers.get(name).copied().unwrap_or(0.0);
        let mixing = format!(
            "R-hat is at most {:.3} and the effective draws at least {}, with {}. It takes {MAX_RHAT}, {MIN_ESS} and none.",
            number("max_rhat").min(99.0),
            thousands(number("min_ess_bulk").min(number("min_ess_tail")).floor()),
            counted(number("divergences"), "divergence")
        );

        let mean_of = |name: &str| {
            let mut errors: Vec<f64> = floats(&back_test, name)?.into_iter().flatten().collect();
            errors.sort_by(f64::total_cmp);
            Ok::<_, marketkit_core::Error>(mean(errors))
        };
        let (with, without) = (mean_of("error")?, mean_of("error_without_media")?);
        let is_always_worse = floats(&back_test, "error")?
            .into_iter()
            .zip(floats(&back_test, "error_without_media")?)
            .all(|(with, without)| with > without);
        let forecasts = match back_test.height() {
            0 => "There is too little data to hold any out.".into(),
            folds => format!(
                "In {} on data held out, forecasts are off by {} with media and by {} without.",
                counted(folds, "test"),
                percent(with),
                percent(without)
            ),
        };

        let (autocorrelation, negative) = (number("residual_autocorrelation"), number("negative_baseline_share"));
        let reasons = checks.column("channel")?.str()?.iter().zip(checks.column("reason")?.str()?.iter());
        let mut doubted: Vec<&str> = reasons
            .filter_map(|(channel, reason)| channel.filter(|_| reason.is_some_and(|reason| reason != NOT_CONVERGED)))
            .collect();
        doubted.sort_unstable();
        let priors = if doubted.is_empty() {
            "The data, with any ranges and lift tests that you gave, sets every channel's effect.".into()
        } else {
            format!(
                "The data does not set the effect of {}. The plan holds that spend as far as the budget allows.",
                list(&doubted)
            )
        };
        Ok(vec![
            Test::new("convergence", number("converged") != 1.0, false, mixing),
            Test::new("back-test", is_always_worse && with > MUCH_WORSE * without, with >= without, forecasts),
            Test::new(
                "residuals",
                autocorrelation > AUTOCORRELATION.1,
                autocorrelation > AUTOCORRELATION.0,
                format!(
                    "One period's error correlates {autocorrelation:.2} with the next's. Above {}, something is missing and intervals are too narrow.",
                    AUTOCORRELATION.0
                ),
            ),
            Test::new(
                "baseline",
                negative > MAX_NEGATIVE,
                negative > 0.0,
                format!(
                    "Without media, the KPI would be negative on {} of the dates.",
                    if negative > 0.0 { percent(negative) } else { "none".into() }
                ),
            ),
            Test::new("prior against posterior", false, !doubted.is_empty(), priors),
        ])
    }
}

fn table(tests: &[Test]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("test", tests.iter().map(|test| test.name)),
        frame::text_column("result", tests.iter().map(Test::spelled)),
        Column::new("stops_advice".into(), tests.iter().map(|test| test.result == Grade::Failed).collect::<Vec<_>>()),
        frame::text_column("detail", tests.iter().map(|test| &test.detail)),
    ])?)
}

fn describe(tests: &[Test]) -> Findings {
    let mut findings = Findings::default();
    let Some(worst) = tests.iter().map(|test| test.result).max() else { return findings };
    let weakest = tests.iter().filter(|test| test.result == worst);
    let details = weakest.clone().map(|test| test.detail.as_str()).collect::<Vec<_>>().join(" ");
    match worst {
        Grade::Failed => findings.warnings.push(format!("Do not act on this fit: it fails on {}, so there is no budget plan. {details}", list(weakest.map(|test| test.name)))),
        Grade::Caution => findings.headlines.push(format!("Use this fit with care. {details}")),
        Grade::Passed => findings.headlines.push("This fit passes every check. It still assumes that nothing left out of the data drives both spend and the KPI.".into()),
    }
    let (columns, rows) = (
        ["Check", "Result", "What was found"].map(TableColumn::text).into(),
        tests.iter().map(|test| vec![test.name.into(), test.spelled().into(), test.detail.clone()]).collect(),
    );
    findings.exhibits.push(Exhibit::new(
        "Whether to trust it",
        "A check that fails stops the budget plan.",
        Chart::Table { columns, rows },
    ));
    findings
}

impl Stage for VerdictStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let number = |name| Field::new(name, FieldType::Number);
        Ok(vec![
            Input::new("input", &self.input, vec![Field::new("name", FieldType::Text), number("value")]),
            Input::new("checks", &self.checks, check_fields()),
            Input::new("back_test", &self.back_test, vec![number("error"), number("error_without_media")]),
        ])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(frame::columns_of(&table(&[])?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let tests = self.tests(inputs)?;
        Ok(Outcome::new(table(&tests)?.lazy(), describe(&tests)))
    }
}
