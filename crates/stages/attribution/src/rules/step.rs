//! The job step over [`Rule`].

use std::collections::BTreeMap;

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Input, Outcome, Outputs, Pass, Result, Schemas, Scope, Section, Span, Stage, StageConfig, Tables,
    frame, note, side_tables, typed_fields, words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{DEFAULT_HALF_LIFE, Rule, Weights};
use crate::{Tz, credit, links};

/// The names of the models that the data supports, and warnings of what it does not.
const SUPPORT: &str = "#support";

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

    fn support(&self, links: LazyFrame) -> Result<(Vec<String>, Vec<String>)> {
        let (mut models, mut warnings) = (Vec::new(), self.unused_factors(links.clone())?);
        for rule in self.rules()? {
            match rule.lack(links.clone())? {
                None => models.push(rule.name().into()),
                Some(reason) => warnings.push(format!("The model {} is skipped: {reason}.", rule.name())),
            }
        }
        Ok((models, warnings))
    }

    /// A factor for a name that no touch has is probably a slip.
    fn unused_factors(&self, links: LazyFrame) -> Result<Vec<String>> {
        let (links, mut warnings) = (typed_fields(links, &links::fields(), Tz::UTC)?, Vec::new());
        for (model, weights) in &self.custom {
            for (column, factors) in [("channel", &weights.channels), ("kind", &weights.kinds)] {
                let found = frame::collect(links.clone().select([col(column).unique()]))?;
                let has_links = found.height() > 0;
                let found: Vec<String> = found.column(column)?.str()?.iter().flatten().map(str::to_lowercase).collect();
                let unused = factors.keys().filter(|name| has_links && !found.contains(&name.to_lowercase()));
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
        self.rules().map(|_| vec![Input::new("input", &self.input, links::fields()).holding(links::BYTES_PER_ROW)])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("totals", &self.totals)])
    }

    fn schemas(&self, _: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(credit::touch_schema(context.timezone)).with_side(&self.totals, credit::channel_schema()))
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let support = |tables: &Tables<LazyFrame>, _: &Context| {
            Ok(Tables::of([(SUPPORT, note(&self.support(tables.get(&self.input)?)?)?)]))
        };
        let credit = credit::by_conversion(&self.input, |links, tables| {
            let (models, _): (Vec<String>, Vec<String>) = tables.note(SUPPORT)?;
            let rules = self.rules()?.into_iter().filter(|rule| models.iter().any(|name| name == rule.name()));
            credit::made(&rules.map(|rule| rule.apply(&links)).collect::<Result<Vec<_>>>()?, links.timezone)
        });
        vec![Pass::new(Scope::Global, support).with(&self.input, 0), credit.with(SUPPORT, 0)]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let ((by_touch, totals), (_, warnings)): (_, (Vec<String>, _)) =
            (credit::gathered(inputs)?, inputs.note(SUPPORT)?);
        Ok(Outcome::new(by_touch, Findings { warnings, ..Findings::default() })
            .with_side(&self.totals, credit::by_channel(&totals)?.lazy()))
    }

    fn explain(&self, column: &str, rows: &DataFrame, _: &Tables<LazyFrame>, _: &Context) -> Result<Vec<Section>> {
        credit::explain(column, rows)
    }
}
