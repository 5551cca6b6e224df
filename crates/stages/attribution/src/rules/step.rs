//! The job step over [`Rule`].

use std::collections::BTreeMap;

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Input, Outcome, Outputs, Result, Schemas, Scope, Section, Span, Stage, StageConfig, Tables,
    side_tables, words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{DEFAULT_HALF_LIFE, Rule, Weights};
use crate::{Links, credit, links};

/// Shares each conversion among its touches by fixed rules.
///
/// Writes a row for each model and touch with credit: `model`, `conversion_id`, `customer_id`, `converted_at`, `position`,
/// `touched_at`, `channel`, `campaign`, `conversions` and `value`. A model that the data cannot support is skipped with the reason.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreditStep {
    /// The table that the stage `windows` writes.
    input: String,
    /// Any of "first_touch", "last_touch", "last_non_direct", "linear", "time_decay", "u_shaped", "j_shaped", "inverse_j" and "w_shaped".
    #[serde(default)]
    models: Vec<String>,
    /// Models of your own, by name.
    #[serde(default)]
    custom: BTreeMap<String, Weights>,
    /// For "time_decay", the time in which a touch's weight halves.
    #[serde(default = "default_half_life")]
    half_life: Span,
    /// For "last_non_direct", the channels to pass over. Unset, they are "Direct" and Google Analytics' other spellings of it.
    direct: Option<Vec<String>>,
    /// A table to write the totals to: `model`, `channel`, `conversions` and `value`.
    totals: Option<String>,
}

fn default_half_life() -> Span {
    DEFAULT_HALF_LIFE
}

impl StageConfig for CreditStep {
    const NAME: &'static str = "credit";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "conversion_touches"
models = ["last_touch", "time_decay", "u_shaped"]
custom.clicks_first = { positions = [30, 20, 50], kinds = { view = 0.2 } }
totals = "channel_credit""#;
}

impl CreditStep {
    fn rules(&self) -> Result<Vec<Rule>> {
        let standard = Rule::standard();
        let known = || standard.iter().map(Rule::name).chain(["markov", "shapley"]);
        let mut rules = Vec::new();
        for (index, name) in
            self.models.iter().enumerate().filter(|(index, name)| !self.models[..*index].contains(name))
        {
            rules.push(match standard.iter().find(|rule| rule.name() == name) {
                Some(Rule::TimeDecay(_)) => Rule::TimeDecay(self.half_life),
                Some(Rule::LastNonDirect(usual)) => Rule::LastNonDirect(self.direct.as_ref().unwrap_or(usual).clone()),
                Some(rule) => rule.clone(),
                None => {
                    let fix = if known().any(|other| other == name) {
                        format!("give it a step of its own, with `stage = \"{name}\"`")
                    } else {
                        words::suggest(name, known())
                    };
                    return Err(Error::usage(format!("there is no rule model {}", words::quoted(name)))
                        .fix(fix)
                        .about(index)
                        .about("models"));
                }
            });
        }
        if let Some(name) = self.custom.keys().find(|name| known().any(|other| other == *name)) {
            return Err(Error::usage(format!("`{name}` is already a model"))
                .fix("give yours another name")
                .about(name)
                .about("custom"));
        }
        rules.extend(self.custom.iter().map(|(name, weights)| Rule::Custom(name.clone(), weights.clone())));
        if rules.is_empty() {
            return Err(Error::usage("the step has no model")
                .fix("add `models = [\"linear\"]`, or remove the step")
                .about("models"));
        }
        rules.iter().try_for_each(Rule::check).map(|()| rules)
    }

    /// A factor for a name that no touch has is probably a slip.
    fn unused_factors(&self, links: &Links) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (model, weights) in self.custom.iter().filter(|_| !links.conversions.is_empty()) {
            for (column, factors) in [("channel", &weights.channels), ("kind", &weights.kinds)] {
                let found = links.table().column(column)?.unique()?;
                let found: Vec<String> = found.str()?.iter().flatten().map(str::to_lowercase).collect();
                let unused = factors.keys().filter(|name| !found.contains(&name.to_lowercase()));
                warnings.extend(unused.map(|name| {
                    format!(
                        "The model {model} weighs the {column} {}, which no credited touch has.",
                        words::quoted(name)
                    )
                }));
            }
        }
        Ok(warnings)
    }
}

impl Stage for CreditStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.rules().map(|_| vec![Input::new("input", &self.input, links::fields())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("totals", &self.totals)])
    }

    fn schemas(&self, _: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(credit::touch_schema(context.timezone)).with_side(&self.totals, credit::channel_schema()))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let links = Links::read(inputs.get(&self.input)?, context.timezone)?;
        let (mut credits, mut findings) =
            (Vec::new(), Findings { warnings: self.unused_factors(&links)?, ..Findings::default() });
        for rule in self.rules()? {
            match rule.attempt(&links)? {
                Ok(credit) => credits.push(credit),
                Err(reason) => findings.warnings.push(format!("The model {} is skipped: {reason}.", rule.name())),
            }
        }
        let (by_touch, by_channel) = credit::tables(&credits, context.timezone)?;
        Ok(Outcome::new(by_touch, findings).with_side(&self.totals, by_channel))
    }

    fn explain(&self, column: &str, rows: &DataFrame, _: &Tables<LazyFrame>, _: &Context) -> Result<Vec<Section>> {
        credit::explain(column, rows)
    }
}
