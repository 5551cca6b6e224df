//! The job steps of the three parties.

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::privacy::{Passage, Terms};
use marketkit_core::{
    Context, Error, Field, Input, Model, Outcome, Outputs, Result, Schemas, Stage, StageConfig, Tables, frame, words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::join::{own_columns, prefixed};
use super::{IDS, Party, join_packages, normalise_ids, package};

fn named(parameter: &'static str, columns: &[String]) -> Vec<Field> {
    columns.iter().map(|name| Field::any(name).named_by(parameter)).collect()
}

fn check_names(names: [&str; 2], parameter: &str) -> Result<()> {
    let is_plain = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    let refusal = || {
        Error::usage("the two companies need two names")
            .fix("give each its own, of lower-case letters and digits")
            .about(parameter)
    };
    (names.iter().all(is_plain) && names[0] != names[1]).then_some(()).ok_or_else(refusal)
}

fn party(name: &str, partner: &str, context: &Context) -> Result<Party> {
    Ok(Party::new(name, partner, context.secret.as_ref().ok_or_else(|| Error::usage("the step was given no key"))?))
}

/// A package's columns, with the types that `others` gives all but its own.
fn package_schema<'a>(others: impl IntoIterator<Item = (&'a str, DataType)>) -> Schema {
    frame::schema([("row", DataType::Int64), ("manifest", DataType::String)].into_iter().chain(others))
}

/// Spells addresses and phones as every party of a clean room does, with one row for each person.
///
/// Writes `email`, `phone` and the named columns. Rows with one address are one person, whose measures add up. A phone that several people have is dropped.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NormaliseStep {
    /// A table with `email`, `phone` or both, not hashed, and perhaps `country`.
    input: String,
    /// The country of phones without a country's code, such as "US".
    country: Option<String>,
    /// Columns to keep as text.
    #[serde(default)]
    groups: Vec<String>,
    /// Columns of numbers, or of yes or no, to keep.
    #[serde(default)]
    measures: Vec<String>,
}

impl StageConfig for NormaliseStep {
    const NAME: &'static str = "normalise_ids";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"contacts\"\ncountry = \"GB\"\ngroups = [\"audience\"]";
}

impl Stage for NormaliseStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        if let Some(name) = self.groups.iter().chain(&self.measures).find(|name| IDS.contains(&name.as_str())) {
            return Err(Error::usage(format!("`{name}` cannot go to the room")).fix("leave it out").about("groups"));
        }
        Ok(vec![Input::new(
            "input",
            &self.input,
            [named("groups", &self.groups), named("measures", &self.measures)].concat(),
        )])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let rows = frame::collect(inputs.get(&self.input)?)?;
        let is_text =
            |name: &&String| rows.column(name).is_ok_and(|own| own.dtype().is_string() && own.null_count() < own.len());
        if let Some(name) = self.measures.iter().find(is_text) {
            return Err(Error::usage(format!("the column `{name}` holds text, so it cannot be measured"))
                .fix("correct the cells that are no numbers")
                .about("measures"));
        }
        let people = normalise_ids(&rows, self.country.as_deref(), &self.groups, &self.measures)?;
        let mut findings = Findings::default();
        findings.drop_rows(
            rows.height() - people.height(),
            "of the same person as another, or without an address or a phone of their own",
        );
        let filled = |table: &DataFrame, name| table.column(name).map_or(0, |own| own.len() - own.null_count());
        findings.headlines.push(format!(
            "{} can be matched: {} by address and {} by phone.",
            words::people(people.height()),
            words::thousands(filled(&people, "email")),
            words::thousands(filled(&people, "phone"))
        ));
        if self.country.is_none() && 2 * filled(&people, "phone") < filled(&rows, "phone") {
            findings
                .warnings
                .push("Most phones cannot be used. Set `country` for those without a country's code.".into());
        }
        Ok(Outcome::new(people.lazy(), findings))
    }
}

/// Round one of a clean room: blinds the ids with this project's key, and packs the columns that the room may use.
///
/// Writes the offer, for the partner. Neither package holds an id or its plain hash.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlindStep {
    /// The table of a `normalise_ids` step.
    input: String,
    /// This company's name, in lower-case letters and digits.
    company: String,
    /// The other company's.
    partner: String,
    /// The table to write the package of columns to, for the room alone.
    attributes: String,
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

impl StageConfig for BlindStep {
    const NAME: &'static str = "blind";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "people"
company = "brand"
partner = "publisher"
attributes = "attributes"
groups = ["tier"]
budget = 5.0
delta_budget = 1e-5"#;
}

impl BlindStep {
    fn terms(&self) -> Terms {
        let [groups, measures, lookups] = [&self.groups, &self.measures, &self.lookups].map(Vec::clone);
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

impl Stage for BlindStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_names([&self.company, &self.partner], "company")?;
        let ids = IDS.map(Field::any).into();
        Ok(vec![Input::new(
            "input",
            &self.input,
            [ids, named("groups", &self.groups), named("measures", &self.measures), named("lookups", &self.lookups)]
                .concat(),
        )])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        vec![("attributes", self.attributes.clone())]
    }

    fn needs_secret(&self) -> bool {
        true
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let (people, terms) = (inputs.get(&self.input)?, self.terms());
        let columns = terms.columns().filter_map(|name| Some((name.as_str(), people.get(name)?.clone())));
        Ok(Outputs {
            main: package_schema(IDS.map(|name| (name, DataType::String))),
            side: vec![package_schema(columns)],
        })
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (offer, attributes) = party(&self.company, &self.partner, context)?
            .blind(&frame::collect(inputs.get(&self.input)?)?, &self.terms())?;
        let headline = format!(
            "The room may group by {}, add up {} and look up {}, for an epsilon of {} in all.",
            words::list(&self.groups),
            words::list(&self.measures),
            words::list(&self.lookups),
            self.budget
        );
        let tables = Outputs { main: offer.lazy(), side: vec![attributes.lazy()] };
        Ok(Outcome { tables, model: None, findings: Findings { headlines: vec![headline], ..Findings::default() } })
    }
}

/// Round two of a clean room: blinds the partner's offer again.
///
/// Writes the reply, for the room alone. A partner who got it could tell which of its customers are yours.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReblindStep {
    /// The partner's offer.
    input: String,
    /// This company's name, as in its `blind` step.
    company: String,
    /// The other company's.
    partner: String,
}

impl StageConfig for ReblindStep {
    const NAME: &'static str = "reblind";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"publisher_offer\"\ncompany = \"brand\"\npartner = \"publisher\"";
}

impl Stage for ReblindStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_names([&self.company, &self.partner], "company")
            .map(|()| vec![Input::new("input", &self.input, package::fields())])
    }

    fn needs_secret(&self) -> bool {
        true
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(package_schema(IDS.map(|name| (name, DataType::String)))))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let reply =
            party(&self.company, &self.partner, context)?.reblind(&frame::collect(inputs.get(&self.input)?)?)?;
        Ok(Outcome::new(reply.lazy(), Findings::default()))
    }
}

/// One company's packages.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Side {
    /// The company's name.
    company: String,
    /// The reply that its partner made of its offer.
    ids: String,
    /// Its package of columns.
    attributes: String,
}

/// In the room: matches two companies' blinded ids, by address and then by phone, and joins their columns.
///
/// Writes `person_id`, `matched_by`, and each company's columns with its name in front. Private steps on that table are held to both owners' terms.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchStep {
    /// The two companies.
    companies: [Side; 2],
}

impl StageConfig for MatchStep {
    const NAME: &'static str = "match_packages";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"companies = [
  { company = "brand", ids = "brand_ids", attributes = "brand_attributes" },
  { company = "publisher", ids = "publisher_ids", attributes = "publisher_attributes" },
]"#;
}

impl Stage for MatchStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_names(self.companies.each_ref().map(|side| side.company.as_str()), "companies")?;
        let tables = self.companies.iter().flat_map(|side| [&side.ids, &side.attributes]);
        Ok(tables.map(|table| Input::new("companies", table, package::fields())).collect())
    }

    fn passage(&self, person: &str) -> Option<Passage> {
        (person == "person_id").then_some(Passage::Joins)
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let mut schema = frame::columns_of(&DataFrame::new_infer_height(own_columns(&[]))?);
        for side in &self.companies {
            let columns = inputs.get(&side.attributes)?;
            let columns = columns.iter().filter(|(name, _)| !["row", "manifest"].contains(&name.as_str()));
            columns
                .for_each(|(name, dtype)| _ = schema.with_column(prefixed(&side.company, name).into(), dtype.clone()));
        }
        Ok(Outputs::only(schema))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let read = |side: &Side| {
            Ok::<_, Error>((frame::collect(inputs.get(&side.ids)?)?, frame::collect(inputs.get(&side.attributes)?)?))
        };
        let tables = [read(&self.companies[0])?, read(&self.companies[1])?];
        let (overlap, terms) = join_packages(
            [0, 1].map(|side| (self.companies[side].company.as_str(), &tables[side].0, &tables[side].1)),
        )?;
        Ok(Outcome { model: Some(Model::of(&terms)?), ..Outcome::new(overlap.lazy(), Findings::default()) })
    }
}
