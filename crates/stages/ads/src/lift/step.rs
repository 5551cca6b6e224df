//! The job step over [`Lift`].

use std::collections::BTreeMap;

use marketkit_core::findings::{Exhibit, Findings};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, figure};
use marketkit_core::{Context, Input, Outcome, Result, Stage, StageConfig, Tables, side_tables};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Comparison, Lift, Measured};
use crate::{SHOWN, showing};

const MAX_HEADLINES: usize = 4;

/// Compares each group of people with the holdout of its campaign, with 95% intervals and a check of the split.
///
/// Writes `campaign`, `variant`, `outcome`, `people`, `holdout_people`, `rate`, `holdout_rate`, the `difference` and the relative `lift`
/// (each with `_lower` and `_upper`), the `incremental` total, `p_value`, `split_p_value` and a `verdict`. With `before`, also the `before_p_value`
/// of the groups being alike then, and the `variance_reduction` where the difference is adjusted for it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LiftStep {
    /// A table of people, with any of `customer_id`, `campaign`, `variant` and a `holdout` flag.
    input: String,
    /// Columns of yes or no, or of numbers. An empty cell is no, or 0.
    outcomes: Vec<String>,
    /// For an outcome, a column of what each person did before they were assigned. It checks the groups, and narrows the interval.
    #[serde(default)]
    before: BTreeMap<String, String>,
    /// The name of the group that got nothing. Unset, it is a usual one such as "control", "holdout" or "No E-Mail".
    holdout: Option<String>,
    /// The share of the people that the holdout was meant to be. Unset, it is the nearest round share, or an equal split.
    holdout_share: Option<f64>,
    /// A table to write each group's own figures to: `campaign`, `variant`, `outcome`, `people`, `is_holdout`, `total`, `rate`, `rate_lower` and `rate_upper`.
    rates: Option<String>,
}

impl StageConfig for LiftStep {
    const NAME: &'static str = "lift";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"recipients\"\noutcomes = [\"converted\", \"revenue\"]\nrates = \"group_rates\"";
}

impl LiftStep {
    fn lift(&self) -> Lift {
        Lift {
            outcomes: self.outcomes.clone(),
            before: self.before.clone(),
            holdout: self.holdout.clone(),
            holdout_share: self.holdout_share,
        }
    }
}

impl Stage for LiftStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.lift().check().map(|()| vec![Input::new("input", &self.input, self.lift().fields())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("rates", &self.rates)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let measured = self.lift().measure(inputs.get(&self.input)?)?;
        Ok(Outcome::new(measured.lifts()?.lazy(), describe(&measured)).with_side(&self.rates, measured.rates()?.lazy()))
    }
}

impl Comparison<'_> {
    fn spell(&self, rate: f64) -> String {
        if self.outcome.1 { format!("{}%", figure(100.0 * rate)) } else { figure(rate) }
    }

    fn spell_lift(&self) -> Option<String> {
        let signed = |share: f64| format!("{:+.0}%", 100.0 * share);
        self.lift()
            .zip(self.contrast.lift)
            .map(|(lift, (lower, upper))| format!("{} ({} to {})", signed(lift), signed(lower), signed(upper)))
    }
}

fn describe(measured: &Measured) -> Findings {
    let (mut findings, all) = (Findings::default(), measured.comparisons());
    for (test, fault) in measured
        .tests
        .iter()
        .filter_map(|(test, split)| Some((test, split.as_ref()?.fault.as_ref()?)))
        .take(MAX_HEADLINES)
    {
        let of = test.groups[0].campaign.as_ref().map_or(String::new(), |campaign| format!(" of {campaign}"));
        findings.warnings.push(format!("The split{of} is broken, so its lift cannot be trusted: {fault}."));
    }
    let groups = || all.chunk_by(|a, b| std::ptr::eq(a.group, b.group));
    for rows in groups().filter(|rows| rows[0].differed_before()).take(MAX_HEADLINES) {
        findings.warnings.push(format!(
            "{} and its holdout already differed before they were assigned, by more than chance allows, so what followed shows no cause. Draw the groups by lot.",
            words::title(&rows[0].group.spelled())
        ));
    }
    if all.is_empty() && !measured.tests.is_empty() {
        findings
            .headlines
            .push("Lift is skipped: no group is a holdout. Name the one that got nothing in `holdout`.".into());
    }
    for rows in groups().filter(|rows| rows[0].shows_cause()).take(MAX_HEADLINES) {
        let part = |row: &Comparison| {
            let (outcome, rates) = (
                row.outcome.0.replace('_', " "),
                format!("{} against {}", row.spell(row.own.mean()), row.spell(row.held.mean())),
            );
            let each = if row.outcome.1 { format!("the share who {outcome}") } else { format!("{outcome} per person") };
            match row.verdict() {
                "higher" => format!("raised {each} ({rates})"),
                "lower" => format!("lowered {each} ({rates})"),
                _ => format!("made no clear difference to {each} ({rates})"),
            }
        };
        findings.headlines.push(format!(
            "Against its holdout, {} {}.",
            rows[0].group.spelled(),
            words::list(rows.iter().map(part))
        ));
    }
    let row = |row: &Comparison| {
        let lift = row.spell_lift().filter(|_| row.shows_cause()).unwrap_or("–".into());
        vec![
            row.group.spelled(),
            words::title(&row.outcome.0),
            row.verdict().into(),
            row.spell(row.own.mean()),
            row.spell(row.held.mean()),
            lift,
        ]
    };
    if !all.is_empty() {
        let caption = format!(
            "Only this part of the report shows cause. Lift is relative to the holdout, with its 95% interval.{}{}",
            if all.iter().any(|row| row.adjusted.is_some()) {
                " It allows for what people did beforehand, so it can differ from the ratio of the rates."
            } else {
                ""
            },
            showing(all.len())
        );
        findings.exhibits.push(Exhibit::table(
            "Lift against the holdout",
            caption,
            &["Group", "Outcome", "Verdict", "Its rate", "Holdout", "Lift"],
            3,
            all.iter().take(SHOWN).map(row).collect(),
        ));
    }
    findings
}
