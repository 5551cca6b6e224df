//! Columns from another table, by a join that neither repeats nor loses a row.

use marketkit_core::findings::Findings;
use marketkit_core::lineage::{ColumnLineage, Derivation, Lineage};
use marketkit_core::polars::prelude::*;
use marketkit_core::privacy::Passage;
use marketkit_core::{
    Context, Error, Field, Input, Outcome, Outputs, Result, Stage, StageConfig, Tables, frame, words,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// Looks each row up in another table.
#[derive(Clone, Debug)]
#[must_use]
pub struct Enrich {
    on: Vec<String>,
    columns: Option<Vec<String>>,
    prefix: String,
}

impl Enrich {
    /// Matches by the first of the columns `on` that finds a row. Those that a table lacks are passed over.
    pub fn on<'a>(on: impl IntoIterator<Item = &'a str>) -> Self {
        Self { on: on.into_iter().map(str::to_owned).collect(), columns: None, prefix: "other".into() }
    }

    /// Adds only these columns.
    pub fn columns<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { columns: Some(columns.into_iter().map(str::to_owned).collect()), ..self }
    }

    /// `rows` with the columns of `other`, and how many found a row there. Rows of `other` that share a key must agree.
    pub fn join(&self, rows: &DataFrame, other: &DataFrame) -> Result<(DataFrame, usize)> {
        self.look_up(rows, other).map(|(joined, is_found)| (joined, is_found.num_trues()))
    }

    fn look_up(&self, rows: &DataFrame, other: &DataFrame) -> Result<(DataFrame, BooleanChunked)> {
        let keys: Vec<&String> =
            self.on.iter().filter(|key| rows.schema().contains(key) && other.schema().contains(key)).collect();
        if keys.is_empty() {
            return Err(Error::usage(format!("the two tables share none of the columns {}", words::list(&self.on)))
                .fix("name a column that both have")
                .about("on"));
        }
        let mut names: Vec<String> = other.get_column_names().into_iter().map(ToString::to_string).collect();
        names.retain(|name| !keys.contains(&name));
        let added = other.select(self.columns.as_ref().unwrap_or(&names))?;

        let mut found: Vec<Option<IdxSize>> = vec![None; rows.height()];
        for key in keys {
            let own = spelled(other, key)?;
            let mut places = PlHashMap::new();
            for (value, place) in own.iter().zip(0..).filter_map(|(value, place)| Some((value.as_ref()?, place))) {
                let first = *places.entry(value).or_insert(place);
                let differs = |column: &&Column| column.get(first as usize).ok() != column.get(place as usize).ok();
                if let Some(column) = added.columns().iter().filter(|_| first != place).find(differs) {
                    let cause =
                        format!("two rows with the {key} {} differ in `{}`", words::quoted(value), column.name());
                    return Err(Error::failed(cause).fix(format!("keep one row for each {key}")).about("with"));
                }
            }
            for (found, value) in found.iter_mut().zip(spelled(rows, key)?) {
                *found = found.or_else(|| places.get(&value?).copied());
            }
        }
        let (mut joined, places) = (rows.clone(), found.iter().copied().collect::<IdxCa>());
        for column in added.columns() {
            let name = free_name(column.name(), &self.prefix, joined.schema().iter_names());
            joined.with_column(column.take(&places)?.with_name(name.into()))?;
        }
        Ok((joined, places.is_not_null()))
    }
}

/// `name`, with `prefix` in front as often as it takes to be none of `taken`.
fn free_name<'a>(name: &str, prefix: &str, taken: impl Iterator<Item = &'a PlSmallStr>) -> String {
    let (mut name, taken) = (name.to_owned(), Vec::from_iter(taken));
    while taken.iter().any(|taken| taken.eq_ignore_ascii_case(&name)) {
        name = format!("{prefix}_{name}");
    }
    name
}

/// Ids are exact. Names and addresses match in any letter case, and a web address by its domain.
fn spelled(rows: &DataFrame, key: &str) -> Result<Vec<Option<String>>> {
    let spell = |text: &str| match key {
        _ if key.ends_with("id") => text.to_owned(),
        "domain" => {
            let lower = text.to_lowercase();
            let host = lower.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
            host.trim_start_matches("www.").to_owned()
        }
        _ => text.to_lowercase(),
    };
    let texts = rows.column(key)?.cast(&DataType::String)?;
    Ok(texts.str()?.iter().map(|text| Some(spell(text?.trim())).filter(|text| !text.is_empty())).collect())
}

/// Adds columns from another table, without repeating or losing a row.
///
/// A column whose name is taken gets the other table's name in front. Rows of that table which share a key must agree.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnrichStep {
    /// The table whose rows are kept.
    input: String,
    /// The table to look them up in.
    with: String,
    /// Columns to match by, tried in turn. Those that a table lacks are passed over. All but ids match in any letter case.
    on: Vec<String>,
    /// The columns to add. Unset, all of them.
    columns: Option<Vec<String>>,
    /// A column to add that says whether the row was found.
    found: Option<String>,
}

impl StageConfig for EnrichStep {
    const NAME: &'static str = "enrich";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"orders\"\nwith = \"customers\"\non = [\"customer_id\"]\ncolumns = [\"country\"]";
}

impl Stage for EnrichStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let added = self.columns.iter().flatten().map(|name| Field::any(name).named_by("columns")).collect();
        Ok(vec![Input::new("input", &self.input, Vec::new()), Input::new("with", &self.with, added)])
    }

    fn passage(&self, _: &str) -> Option<Passage> {
        Some(Passage::LooksUp(self.on.clone()))
    }

    fn lineage(&self, inputs: &Tables<Lineage>, outputs: Outputs<Schema>, _: &Context) -> Result<Outputs<Lineage>> {
        let (mut joined, other) = (inputs.get(&self.input)?, inputs.get(&self.with)?);
        let is_key = |name: &str| self.on.iter().any(|key| key == name) && joined.schema.contains(name);
        let all = || other.schema.iter_names().filter(|name| !is_key(name)).map(ToString::to_string).collect();
        for name in self.columns.clone().unwrap_or_else(all) {
            // The row that was found, such as a company's, may be about someone else.
            let added = ColumnLineage::derived(Derivation::Copied, [&other.column(&name)]);
            joined.columns.insert(free_name(&name, &self.with, joined.columns.keys()).into(), added);
        }
        Ok(Outputs::only(Lineage { schema: outputs.main, ..joined }))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let enrich = Enrich { on: self.on.clone(), columns: self.columns.clone(), prefix: self.with.clone() };
        let (rows, other) = (frame::collect(inputs.get(&self.input)?)?, frame::collect(inputs.get(&self.with)?)?);
        let (mut joined, is_found) = enrich.look_up(&rows, &other)?;
        let found = is_found.num_trues();
        if let Some(name) = &self.found {
            joined.with_column(is_found.with_name(name.into()).into_column())?;
        }
        let mut findings = Findings::default();
        if 2 * found < rows.height().min(other.height()) {
            findings.warnings.push(format!(
                "Only {} of the {} in {} are found in {}. Check that both spell {} alike.",
                words::thousands(found),
                words::counted(rows.height(), "row"),
                self.input,
                self.with,
                self.on.join(" or "),
            ));
        }
        Ok(Outcome::new(joined.lazy(), findings))
    }
}
