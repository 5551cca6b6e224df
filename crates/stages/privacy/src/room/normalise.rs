//! One row for each person, with an address and a phone in the form that every party uses.

use marketkit_contacts::normalise;
use marketkit_core::prelude::*;

use super::{IDS, named};

fn fields(groups: &[String], measures: &[String]) -> Result<Vec<Field>> {
    if let Some(name) = groups
        .iter()
        .chain(measures)
        .find(|name| IDS.contains(&name.as_str()))
    {
        return Err(Error::usage(format!(
            "`{name}` identifies people, so it cannot go to the room"
        ))
        .fix("leave it out")
        .about("groups"));
    }
    Ok([named("groups", groups), named("measures", measures)].concat())
}

/// `email`, `phone`, and the columns of `groups` and `measures`. `country`, such as "US", is that
/// of phones without a country's code.
///
/// Rows with one address, or without any and with one phone, are one person: their measures add up,
/// and of their groups the first by name counts. A phone that several people have is dropped, as is
/// someone who then has neither.
pub fn normalise_ids(
    customers: impl IntoFrame,
    country: Option<&str>,
    groups: &[String],
    measures: &[String],
) -> Result<DataFrame> {
    let customers = customers.into_rows()?;
    require_fields(customers.schema(), &fields(groups, measures)?)?;
    let is_text = |name: &&String| {
        customers
            .column(name)
            .is_ok_and(|own| own.dtype().is_string() && own.null_count() < own.len())
    };
    if let Some(name) = measures.iter().find(is_text) {
        return Err(Error::usage(format!(
            "the column `{name}` holds text, so it cannot be measured"
        ))
        .fix("correct the cells that are not numbers")
        .about("measures"));
    }
    let country = normalise::default_country(country)?;
    if !IDS.iter().any(|name| customers.schema().contains(name)) {
        return Err(Error::usage("the table has neither `email` nor `phone`")
            .fix("map a column to one of them")
            .about("input"));
    }
    let texts = ["email", "phone", "country"]
        .map(|name| frame::text_or_null(customers.schema(), name).alias(name));
    let texts = customers.clone().lazy().with_columns(texts).collect()?;
    let (emails, phones, places) = (
        texts.column("email")?,
        texts.column("phone")?,
        texts.column("country")?,
    );
    if emails
        .str()?
        .iter()
        .chain(phones.str()?.iter())
        .flatten()
        .any(|text| normalise::is_hash(text.trim()))
    {
        return Err(
            Error::failed("an address or a phone is hashed, and would match nobody")
                .fix("give them plain; they never leave this project")
                .about("input"),
        );
    }
    let phone = |(text, place): (Option<&str>, Option<&str>)| {
        normalise::phone(text?, place.and_then(normalise::country).or(country))
    };
    let kept: PlIndexSet<&String> = groups.iter().chain(measures).collect();
    let groups = kept.iter().copied().filter(|name| !measures.contains(name));
    let rows = DataFrame::new(
        customers.height(),
        customers.select(kept.iter().copied())?.into_columns(),
    )?
    .hstack(&[
        frame::optional_text_column(
            "email",
            emails
                .str()?
                .iter()
                .map(|text| normalise::address_key(text?)),
        ),
        frame::optional_text_column(
            "phone",
            phones.str()?.iter().zip(places.str()?.iter()).map(phone),
        ),
    ])?;

    let measure = |name: &String| match rows.schema().get(name) {
        Some(DataType::Boolean) => frame::named(name).max(),
        _ => frame::sum_or_null(frame::named(name).cast(money::DATA_TYPE)).alias(name),
    };
    let group = |name: &String| frame::named(name).cast(DataType::String).min();
    let merged: Vec<Expr> = IDS
        .map(|name| col(name).min())
        .into_iter()
        .chain(groups.map(group))
        .chain(measures.iter().map(measure))
        .collect();
    let people = frame::collect(
        rows.clone()
            .lazy()
            .group_by([coalesce(&IDS.map(col)).alias("_person")])
            .agg(merged),
    )?
    .drop("_person")?;
    let own_phone = when(col("phone").count().over([col("phone")])?.eq(lit(1)))
        .then(col("phone"))
        .otherwise(lit(NULL))
        .alias("phone");
    Ok(people
        .lazy()
        .with_column(own_phone)
        .filter(col("email").is_not_null().or(col("phone").is_not_null()))
        .sort(IDS, Default::default())
        .collect()?)
}

/// Normalises addresses and phones as every party of a clean room does, with one row for each
/// person.
///
/// Writes `email`, `phone` and the named columns. Rows with one address are one person, whose
/// measures add up. A phone that several people have is dropped.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NormaliseIds {
    /// The country of phones without a country's code, such as "US".
    country: Option<String>,
    /// Columns to keep as text.
    groups: Vec<String>,
    /// Columns of numbers, or of yes or no, to keep.
    measures: Vec<String>,
}

impl StageConfig for NormaliseIds {
    const NAME: &'static str = "normalise_ids";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"contacts\"\ncountry = \"GB\"\ngroups = [\"audience\"]";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "A table with `email`, `phone` or both, not hashed, and perhaps `country`.",
    )];
}

impl Stage for NormaliseIds {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of(
            "input",
            fields(&self.groups, &self.measures)?,
        )])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let rows = frame::collect(inputs.get("input")?)?;
        let people = normalise_ids(&rows, self.country.as_deref(), &self.groups, &self.measures)?;
        let mut findings = Findings::default();
        findings.drop_rows(
            rows.height() - people.height(),
            "of the same person as another, or without an address or a phone of their own",
        );
        let filled = |table: &DataFrame, name| {
            table
                .column(name)
                .map_or(0, |own| own.len() - own.null_count())
        };
        findings.headlines.push(format!(
            "{} can be matched: {} by address and {} by phone.",
            words::people(people.height()),
            words::thousands(filled(&people, "email")),
            words::thousands(filled(&people, "phone"))
        ));
        if self.country.is_none() && 2 * filled(&people, "phone") < filled(&rows, "phone") {
            findings.warnings.push(
                "Most phones cannot be used. Set `country` for those without a country's code."
                    .into(),
            );
        }
        Ok(Outcome::new(people.lazy(), findings))
    }
}
