//! The stage `credit`, which applies several [`Rule`]s.

use std::collections::BTreeMap;

use marketkit_core::Section;
use marketkit_core::prelude::*;

use super::{DEFAULT_HALF_LIFE, Rule, Weights, built_in_names};
use crate::{Tz, credit, links};

const SUPPORT: &str = "#support";

/// The names of the models that the data supports, and warnings of what it does not.
#[derive(Serialize, Deserialize)]
struct Support {
    models: Vec<String>,
    warnings: Vec<String>,
}

/// Shares each conversion among its touches by fixed rules.
///
/// Writes a row for each model and touch with credit: `model`, `conversion_id`, `customer_id`,
/// `converted_at`, `position`, `touched_at`, `channel`, `campaign`, `conversions` and `value`. A
/// model that the data cannot support is skipped with the reason.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleCredit {
    /// Any of "first_touch", "last_touch", "last_non_direct", "linear", "time_decay", "u_shaped",
    /// "j_shaped", "inverse_j" and "w_shaped".
    models: Vec<String>,
    /// Models of your own, by name.
    custom: BTreeMap<String, Weights>,
    /// For "time_decay", the time in which a touch's weight halves.
    half_life: Span,
    /// For "last_non_direct", the channels to pass over. Unset, they are "Direct" and Google
    /// Analytics' other spellings of it.
    direct: Option<Vec<String>>,
}

impl Default for RuleCredit {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            custom: BTreeMap::new(),
            half_life: DEFAULT_HALF_LIFE,
            direct: None,
        }
    }
}

impl StageConfig for RuleCredit {
    const NAME: &'static str = "credit";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "conversion_touches"
models = ["last_touch", "time_decay", "u_shaped"]
custom.clicks_first = { positions = [30, 20, 50], kinds = { view = 0.2 } }
totals = "channel_credit""#;
    const TABLES: &'static [TableParameter] = &[credit::LINKS_TABLE, credit::TOTALS_TABLE];
}

impl RuleCredit {
    fn rules(&self) -> Result<Vec<Rule>> {
        let standard = Rule::standard();
        let mut rules = Vec::new();
        for (index, name) in self.models.iter().enumerate() {
            if self.models[..index].contains(name) {
                continue;
            }
            rules.push(match standard.iter().find(|rule| rule.name() == name) {
                Some(Rule::TimeDecay(_)) => Rule::TimeDecay(self.half_life),
                Some(Rule::LastNonDirect(usual)) => {
                    Rule::LastNonDirect(self.direct.as_ref().unwrap_or(usual).clone())
                }
                Some(rule) => rule.clone(),
                None => {
                    let fix = if built_in_names().contains(name) {
                        format!("give it a step of its own, with `stage = \"{name}\"`")
                    } else {
                        words::suggest(name, built_in_names())
                    };
                    return Err(Error::usage(format!(
                        "there is no rule model {}",
                        words::quoted(name)
                    ))
                    .fix(fix)
                    .about(index)
                    .about("models"));
                }
            });
        }
        rules.extend(
            self.custom
                .iter()
                .map(|(name, weights)| Rule::Custom(name.clone(), weights.clone())),
        );
        if rules.is_empty() {
            return Err(Error::usage("the step has no model")
                .fix("add `models = [\"linear\"]`, or remove the step")
                .about("models"));
        }
        rules.iter().try_for_each(Rule::check).map(|()| rules)
    }

    fn support(&self, links: LazyFrame) -> Result<Support> {
        let mut models = Vec::new();
        let mut warnings = self.unused_factors(links.clone())?;
        for rule in self.rules()? {
            match rule.missing_data(links.clone())? {
                None => models.push(rule.name().into()),
                Some(reason) => {
                    warnings.push(format!("The model {} is skipped: {reason}.", rule.name()))
                }
            }
        }
        Ok(Support { models, warnings })
    }

    /// A factor for a name that no touch has is probably a typo.
    fn unused_factors(&self, links: LazyFrame) -> Result<Vec<String>> {
        let links = typed_fields(links, &links::fields(), Tz::UTC)?;
        let mut warnings = Vec::new();
        for (model, weights) in &self.custom {
            for (column, factors) in [("channel", &weights.channels), ("kind", &weights.kinds)] {
                let found = frame::collect(links.clone().select([col(column).unique()]))?;
                let has_links = found.height() > 0;
                let found: Vec<String> = found
                    .column(column)?
                    .str()?
                    .iter()
                    .flatten()
                    .map(str::to_lowercase)
                    .collect();
                let unused = factors
                    .keys()
                    .filter(|name| has_links && !found.contains(&name.to_lowercase()));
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

impl Stage for RuleCredit {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.rules().map(|_| vec![links::input("input")])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let support = |tables: &Tables<LazyFrame>, _: &Context| {
            Ok(Tables::of([(
                SUPPORT,
                note(&self.support(tables.get("input")?)?)?,
            )]))
        };
        let credit = credit::by_conversion(|links, tables| {
            let Support { models, .. } = tables.note(SUPPORT)?;
            let rules = self
                .rules()?
                .into_iter()
                .filter(|rule| models.iter().any(|name| name == rule.name()));
            credit::pass_tables(
                &rules
                    .map(|rule| rule.apply(&links))
                    .collect::<Result<Vec<_>>>()?,
                links.timezone,
            )
        });
        vec![
            Pass::new(Scope::Global, support).with("input", 0),
            credit::kept(credit.with(SUPPORT, 0)),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (by_touch, totals) = credit::gathered(inputs)?;
        let Support { warnings, .. } = inputs.note(SUPPORT)?;
        Ok(Outcome::new(
            by_touch,
            Findings {
                warnings,
                ..Findings::default()
            },
        )
        .with_side("totals", credit::by_channel(&totals)?.lazy()))
    }

    fn explain(
        &self,
        column: &str,
        rows: &DataFrame,
        _: &Tables<LazyFrame>,
        _: &Context,
    ) -> Result<Vec<Section>> {
        credit::explain(column, rows)
    }
}
