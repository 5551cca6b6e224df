//! The job step over [`Release`].

use marketkit_core::polars::prelude::*;
use marketkit_core::privacy::Disclosure;
use marketkit_core::{Context, Input, Outcome, Result, Stage, StageConfig, Tables, frame, side_tables};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::release::DEFAULT_DELTA;
use crate::{Mechanism, Release, findings};

/// Releases totals by group with differential privacy: bounds each person, chooses the groups that may be named, and adds noise.
///
/// Writes the columns of `by` as text, `people`, and any of `rows`, `total`, `mean`, `rate` and quantiles such as `p50`, each with its 95% `_margin`.
/// Each kind of figure takes an equal share of `epsilon`. The input must come from a protected source, whose ledger pays.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrivateTotalsStep {
    /// The table of records.
    input: String,
    /// What this release spends. A smaller one gives more privacy and wider margins.
    epsilon: f64,
    /// The chance that the guarantee fails, as by naming a group of one person.
    #[serde(default = "delta")]
    delta: f64,
    /// "laplace", or "gaussian" where a person counts in dozens of groups.
    #[serde(default)]
    noise: Mechanism,
    /// The column that names a person.
    #[serde(default = "person")]
    person: String,
    /// The columns that name a group.
    #[serde(default)]
    by: Vec<String>,
    /// A public list of groups. All of them are released, and no other. Unset, a group must pass a noisy threshold.
    groups: Option<Vec<String>>,
    /// The most groups in which one person counts.
    #[serde(default = "one")]
    max_groups: usize,
    /// Count rows too, up to this many for a person in a group.
    max_rows: Option<u32>,
    /// A column to give the total of, and the mean for each person.
    value: Option<String>,
    /// The least that a person's sum in a group counts for. Unset, it is minus the most.
    value_min: Option<f64>,
    /// The most. Unset, it is estimated for a share of epsilon. Choose it without looking at the data.
    value_max: Option<f64>,
    /// A column of yes or no, to give the share of the people with a yes.
    rate: Option<String>,
    /// Quantiles of people's sums, such as 0.5 for the median.
    #[serde(default)]
    quantiles: Vec<f64>,
    /// The heading of its table in the report.
    #[serde(default = "title")]
    title: String,
    /// A table to write `name` and `value` to: `epsilon`, `delta`, `people_noise_scale`, `named_above`, `value_min` and `value_max`.
    terms: Option<String>,
}

fn delta() -> f64 {
    DEFAULT_DELTA
}

fn person() -> String {
    "person_id".into()
}

fn one() -> usize {
    1
}

fn title() -> String {
    "Private totals".into()
}

impl StageConfig for PrivateTotalsStep {
    const NAME: &'static str = "private_totals";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customers"
epsilon = 1.0
person = "customer_id"
by = ["country"]
value = "monetary"
value_max = 2000
quantiles = [0.5]
terms = "release_terms""#;
}

impl PrivateTotalsStep {
    fn release(&self) -> Release {
        Release {
            epsilon: self.epsilon,
            delta: self.delta,
            mechanism: self.noise,
            person: self.person.clone(),
            by: self.by.clone(),
            groups: self.groups.clone(),
            max_groups: self.max_groups,
            max_rows: self.max_rows,
            value: self.value.clone(),
            value_min: self.value_min,
            value_max: self.value_max,
            rate: self.rate.clone(),
            quantiles: self.quantiles.clone(),
        }
    }
}

impl Stage for PrivateTotalsStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::new("input", &self.input, self.release().fields()?)])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("terms", &self.terms)])
    }

    fn disclosure(&self) -> Option<Disclosure> {
        let measures = self.value.iter().chain(&self.rate).cloned().collect();
        let mut release = self.release();
        release.groups.iter_mut().for_each(|groups| groups.sort());
        Some(Disclosure {
            cost: release.cost(),
            question: serde_json::json!(release),
            title: self.title.clone(),
            person: self.person.clone(),
            groups: self.by.clone(),
            measures,
        })
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let release = self.release();
        let released = release.run(inputs.get(&self.input)?)?;
        let terms = [
            ("epsilon", Some(self.epsilon)),
            ("delta", Some(release.cost().delta)),
            ("people_noise_scale", Some(released.noise.scale)),
            ("named_above", released.threshold.map(|threshold| threshold as f64)),
            ("value_min", released.range.map(|range| range.0.to_f64())),
            ("value_max", released.range.map(|range| range.1.to_f64())),
        ];
        let terms = frame::named_values(terms.into_iter().filter_map(|(name, value)| Some((name, value?))))?;
        let findings = findings::describe(&release, &released, &self.title, context.currency.as_deref())?;
        Ok(Outcome::new(released.totals.lazy(), findings).with_side(&self.terms, terms.lazy()))
    }
}
