//! One row for each person, with an address and a phone spelled as every party spells them.

use marketkit_contacts::spelling;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, frame, money};

use super::IDS;

/// `email`, `phone`, and the columns of `groups` and `measures`. `country`, such as "US", is that of phones without a country's code.
///
/// Rows with one address, or without any and with one phone, are one person: their measures add up, and of their groups the first by name counts.
/// A phone that several people have is dropped, as is someone who then has neither.
pub fn normalise_ids(
    customers: &DataFrame,
    country: Option<&str>,
    groups: &[String],
    measures: &[String],
) -> Result<DataFrame> {
    let country = spelling::default_country(country)?;
    if !IDS.iter().any(|name| customers.schema().contains(name)) {
        return Err(Error::usage("the table has neither `email` nor `phone`")
            .fix("map a column to one of them")
            .about("input"));
    }
    let texts = ["email", "phone", "country"].map(|name| frame::text_or_null(customers.schema(), name).alias(name));
    let texts = customers.clone().lazy().with_columns(texts).collect()?;
    let (emails, phones, places) = (texts.column("email")?, texts.column("phone")?, texts.column("country")?);
    if emails.str()?.iter().chain(phones.str()?.iter()).flatten().any(|text| spelling::is_hash(text.trim())) {
        return Err(Error::failed("an address or a phone is hashed, and would match nobody")
            .fix("give them plain; they never leave this project")
            .about("input"));
    }
    let phone = |(text, place): (Option<&str>, Option<&str>)| {
        spelling::phone(text?, place.and_then(spelling::country).or(country))
    };
    let kept: PlIndexSet<&String> = groups.iter().chain(measures).collect();
    let groups = kept.iter().copied().filter(|name| !measures.contains(name));
    let rows =
        DataFrame::new(customers.height(), customers.select(kept.iter().copied())?.into_columns())?.hstack(&[
            frame::optional_text_column("email", emails.str()?.iter().map(|text| spelling::address_key(text?))),
            frame::optional_text_column("phone", phones.str()?.iter().zip(places.str()?.iter()).map(phone)),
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
    let people = frame::collect(rows.clone().lazy().group_by([coalesce(&IDS.map(col)).alias("_person")]).agg(merged))?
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
