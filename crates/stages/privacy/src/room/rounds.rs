//! The stages `blind` and `reblind`: a [`Party`]'s two rounds, with the project's key.

use marketkit_core::prelude::*;
use marketkit_core::privacy::Terms;

use super::{IDS, Party, check_names, named, package};

fn party(name: &str, partner: &str, context: &Context) -> Result<Party> {
    Ok(Party::new(
        name,
        partner,
        context
            .secret
            .as_ref()
            .ok_or_else(|| Error::usage("the step was given no key"))?,
    ))
}

/// A package's columns, with the types that `others` gives all but its own.
fn package_schema<'a>(others: impl IntoIterator<Item = (&'a str, DataType)>) -> Schema {
    frame::schema(
        [("row", DataType::Int64), ("manifest", DataType::String)]
            .into_iter()
            .chain(others),
    )
}

fn ids_schema() -> Schema {
    package_schema(IDS.map(|name| (name, DataType::String)))
}

/// Round one of a clean room: blinds the ids with this project's key, and packs the columns that
/// the room may use.
///
/// Writes the offer, for the partner. Neither package holds an id or its plain hash.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Blind {
    /// This company's name, in lower-case letters and digits.
    company: String,
    /// The other company's.
    partner: String,
    /// Columns that the room may group by.
    #[serde(default)]
    groups: Vec<String>,
    /// Columns that it may add up.
    #[serde(default)]
    measures: Vec<String>,
    /// Columns that it may look up in a third table.
    #[serde(default)]
    lookups: Vec<String>,
    /// The most epsilon that the room may spend, in all.
    budget: f64,
    /// The most delta.
    delta_budget: f64,
}

impl StageConfig for Blind {
    const NAME: &'static str = "blind";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "people"
company = "brand"
partner = "publisher"
attributes = "attributes"
groups = ["tier"]
budget = 5.0
delta_budget = 1e-5"#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table of a `normalise_ids` step."),
        TableParameter::output(
            "attributes",
            "The table to write the package of columns to, for the room alone.",
        )
        .required(),
    ];
}

impl Blind {
    fn terms(&self) -> Terms {
        let [groups, measures, lookups] =
            [&self.groups, &self.measures, &self.lookups].map(Vec::clone);
        Terms {
            owner: self.company.clone(),
            budget: self.budget,
            delta_budget: self.delta_budget,
            groups,
            measures,
            lookups,
        }
    }
}

impl Stage for Blind {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_names([&self.company, &self.partner], "company")?;
        let ids = IDS.map(Field::any).into();
        Ok(vec![Input::of(
            "input",
            [
                ids,
                named("groups", &self.groups),
                named("measures", &self.measures),
                named("lookups", &self.lookups),
            ]
            .concat(),
        )])
    }

    fn properties(&self) -> Properties {
        Properties {
            needs_secret: true,
            ..Properties::default()
        }
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let people = inputs.get("input")?;
        let terms = self.terms();
        let columns = terms
            .columns()
            .filter_map(|name| Some((name.as_str(), people.get(name)?.clone())));
        Ok(Outputs::only(ids_schema()).with_side("attributes", package_schema(columns)))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (offer, attributes) = party(&self.company, &self.partner, context)?
            .blind(inputs.get("input")?, &self.terms())?;
        let headline = format!(
            "The room may group by {}, add up {} and look up {}, for an epsilon of {} in all.",
            words::list(&self.groups),
            words::list(&self.measures),
            words::list(&self.lookups),
            self.budget
        );
        let findings = Findings {
            headlines: vec![headline],
            ..Findings::default()
        };
        Ok(Outcome::new(offer.lazy(), findings).with_side("attributes", attributes.lazy()))
    }
}

/// Round two of a clean room: blinds the partner's offer again.
///
/// Writes the reply, for the room alone. A partner who got it could tell which of its customers are
/// yours.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reblind {
    /// This company's name, as in its `blind` step.
    company: String,
    /// The other company's.
    partner: String,
}

impl StageConfig for Reblind {
    const NAME: &'static str = "reblind";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"publisher_offer\"\ncompany = \"brand\"\npartner = \"publisher\"";
    const TABLES: &'static [TableParameter] =
        &[TableParameter::input("input", "The partner's offer.")];
}

impl Stage for Reblind {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_names([&self.company, &self.partner], "company")?;
        Ok(vec![Input::of("input", package::fields())])
    }

    fn properties(&self) -> Properties {
        Properties {
            needs_secret: true,
            ..Properties::default()
        }
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(ids_schema()))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let reply = party(&self.company, &self.partner, context)?.reblind(inputs.get("input")?)?;
        Ok(Outcome::new(reply.lazy(), Findings::default()))
    }
}
