//! The diagnostics together, and whether they allow advice.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent, thousands};

use crate::data::floats;
use crate::fit::{MAX_RHAT, MIN_ESS};
use crate::interval::mean;
use crate::posterior::{Posterior, Reason};
use crate::stored::{self, CHECKS};

/// A forecast this many times as far off as the one without media stops advice, if it is worse in
/// every period held out. A few of those cannot tell less from chance.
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
        let result = match (has_failed, needs_caution) {
            (true, _) => Grade::Failed,
            (false, true) => Grade::Caution,
            (false, false) => Grade::Passed,
        };
        Self {
            name,
            result,
            detail,
        }
    }

    fn label(&self) -> &'static str {
        ["passed", "caution", "failed"][self.result as usize]
    }
}

/// Judges a media mix fit by its convergence, back-test, residuals, baseline and priors.
///
/// Writes each `test`, its `result` ("passed", "caution" or "failed"), whether it `stops_advice`,
/// and a `detail`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verdict {}

impl StageConfig for Verdict {
    const NAME: &'static str = "media_verdict";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"fit_diagnostics\"\nchecks = \"channel_checks\"\nback_test = \"back_test\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of diagnostics that the stage `media_mix` writes.",
        ),
        CHECKS,
        TableParameter::input(
            "back_test",
            "The table that the stage `media_back_test` writes.",
        ),
    ];
}

impl Posterior {
    /// An error unless the sampler's chains agree.
    pub(crate) fn require_converged(&self) -> Result<()> {
        if self.effects.is_empty() {
            return Err(Error::failed("no channel could be fitted")
                .fix("see the reasons in `Posterior::checks`"));
        }
        // A channel has one reason, and one from its own data hides that of the fit.
        let has_failed = self
            .diagnostics
            .get()
            .into_iter()
            .flatten()
            .any(|(name, value)| name == "converged" && *value != 1.0);
        if has_failed || !self.has_converged() {
            return Err(Error::failed("the fit has not converged, so its draws cannot be trusted")
                .fix("see `Fit::diagnostics`; fit again with `draws` unset or higher, more data, fewer channels, or a `roi_prior`"));
        }
        Ok(())
    }

    /// An error if the [`Verdict`] would stop advice.
    pub(crate) fn require_sound(&self) -> Result<()> {
        self.require_converged()?;
        let diagnostics = match self.diagnostics.get() {
            Some(all) => {
                frame::named_values(all.iter().map(|(name, value)| (name.as_str(), *value)))?
            }
            None => frame::named_values([("converged", 1.0)])?,
        };
        let tests = judge(&diagnostics, &self.checks()?, &self.back_test()?)?;
        if tests.iter().all(|test| test.result != Grade::Failed) {
            return Ok(());
        }
        let (names, details) = graded(&tests, Grade::Failed);
        Err(Error::failed(format!("the fit fails on {names}, so there is no budget plan. {details}")).fix(
            "add what else moves the KPI as controls or holidays, or give more data or a lift test, and fit again",
        ))
    }
}

/// The names of the tests with this `grade` as a list, and their details.
fn graded(tests: &[Test], grade: Grade) -> (String, String) {
    let (names, details): (Vec<&str>, Vec<&str>) = tests
        .iter()
        .filter(|test| test.result == grade)
        .map(|test| (test.name, test.detail.as_str()))
        .unzip();
    (list(names), details.join(" "))
}

fn judge(diagnostics: &DataFrame, checks: &DataFrame, back_test: &DataFrame) -> Result<Vec<Test>> {
    let named = diagnostics
        .column("name")?
        .str()?
        .iter()
        .zip(floats(diagnostics, "value")?);
    let numbers: BTreeMap<&str, f64> = named.filter_map(|(name, value)| name.zip(value)).collect();
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let number = |name: &str| numbers.get(name).copied().unwrap_or(0.0);
    let mixing = format!(
        "The highest R-hat is {:.3} and the lowest effective sample size is {}, with {}. R-hat must be at most {MAX_RHAT}, the effective sample size at least {MIN_ESS}, and there must be no divergences.",
        number("max_rhat").min(99.0),
        thousands(number("min_ess_bulk").min(number("min_ess_tail")).floor()),
        counted(number("divergences"), "divergence")
    );

    let mean_of = |errors: &[Option<f64>]| {
        let mut errors: Vec<f64> = errors.iter().flatten().copied().collect();
        errors.sort_by(f64::total_cmp);
        mean(errors)
    };
    let (with, without) = (
        floats(back_test, "error")?,
        floats(back_test, "error_without_media")?,
    );
    let is_always_worse = with
        .iter()
        .zip(&without)
        .all(|(with, without)| with > without);
    let (with, without) = (mean_of(&with), mean_of(&without));
    let forecasts = match back_test.height() {
        0 => "There is too little data to hold any out.".into(),
        folds => format!(
            "In {} on data held out, forecasts are off by {} with media and by {} without.",
            counted(folds, "test"),
            percent(with),
            percent(without)
        ),
    };

    let (autocorrelation, negative) = (
        number("residual_autocorrelation"),
        number("negative_baseline_share"),
    );
    let doubts = stored::doubts(checks)?
        .into_iter()
        .filter(|(_, doubt)| doubt.reason != Reason::NotConverged);
    let mut doubted: Vec<&str> = doubts.map(|(channel, _)| channel).collect();
    doubted.sort_unstable();
    let priors = if doubted.is_empty() {
        "The data, with any ranges and lift tests that you gave, sets every channel's effect."
            .into()
    } else {
        format!(
            "The data does not set the effect of {}. The plan holds that spend as far as the budget allows.",
            list(&doubted)
        )
    };
    Ok(vec![
        Test::new("convergence", number("converged") != 1.0, false, mixing),
        Test::new(
            "back-test",
            is_always_worse && with > MUCH_WORSE * without,
            with >= without,
            forecasts,
        ),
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
                if negative > 0.0 {
                    percent(negative)
                } else {
                    "none".into()
                }
            ),
        ),
        Test::new(
            "prior against posterior",
            false,
            !doubted.is_empty(),
            priors,
        ),
    ])
}

fn table(tests: &[Test]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("test", tests.iter().map(|test| test.name)),
        frame::text_column("result", tests.iter().map(Test::label)),
        frame::flag_column(
            "stops_advice",
            tests.iter().map(|test| test.result == Grade::Failed),
        ),
        frame::text_column("detail", tests.iter().map(|test| &test.detail)),
    ])?)
}

fn describe(tests: &[Test]) -> Result<Findings> {
    let mut findings = Findings::default();
    let Some(worst) = tests.iter().map(|test| test.result).max() else {
        return Ok(findings);
    };
    let (names, details) = graded(tests, worst);
    match worst {
        Grade::Failed => findings.warnings.push(format!("Do not act on this fit: it fails on {names}, so there is no budget plan. {details}")),
        Grade::Caution => findings.headlines.push(format!("Use this fit with care. {details}")),
        Grade::Passed => findings.headlines.push("This fit passes every check. It still assumes that nothing left out of the data drives both spend and the KPI.".into()),
    }
    // A cell holds only so much text, so a detail's second sentence has a column of its own.
    let details = tests
        .iter()
        .map(|test| test.detail.split_inclusive(". ").map(str::trim_end));
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("check", tests.iter().map(|test| test.name)),
        frame::text_column("result", tests.iter().map(Test::label)),
        frame::text_column(
            "what_was_found",
            details
                .clone()
                .map(|mut parts| parts.next().unwrap_or_default()),
        ),
        frame::text_column(
            "note",
            details.map(|parts| parts.skip(1).collect::<Vec<_>>().join(" ")),
        ),
    ])?;
    let chart = Chart::new(
        Kind::Table,
        "Whether to trust it",
        "A check that fails stops the budget plan.",
    );
    findings.exhibits.push(chart.about_method().draw(rows)?);
    Ok(findings)
}

impl Stage for Verdict {
    fn inputs(&self) -> Result<Vec<Input>> {
        let number = |name| Field::new(name, FieldType::Number);
        Ok(vec![
            Input::of(
                "input",
                vec![Field::new("name", FieldType::Text), number("value")],
            ),
            Input::of("checks", stored::check_fields()),
            Input::of(
                "back_test",
                vec![number("error"), number("error_without_media")],
            ),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let read = |table: &str| inputs.get(table)?.into_rows();
        let tests = judge(&read("input")?, &read("checks")?, &read("back_test")?)?;
        Ok(Outcome::new(table(&tests)?.lazy(), describe(&tests)?))
    }
}
