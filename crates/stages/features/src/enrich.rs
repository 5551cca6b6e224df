//! Columns from another table, by a join that neither repeats nor loses a row.

use marketkit_core::lineage::{ColumnLineage, Derivation, Lineage};
use marketkit_core::prelude::*;
use marketkit_core::privacy::Passage;

use crate::lookup::{self, Index};

const JOINED: &str = "#joined";
const COUNTS: &str = "#counts";
/// What the other table is called where no step names it.
const OTHER: &str = "other";

/// Adds columns from another table, without repeating or losing a row.
///
/// A column whose name is taken gets the other table's name in front. Rows of that table which
/// share a key must agree.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Enrich {
    /// Columns to match by, tried in turn. Those that a table lacks are passed over. All but ids
    /// match in any letter case.
    on: Vec<String>,
    /// The columns to add. Unset, all of them.
    columns: Option<Vec<String>>,
    /// A column to add that says whether the row was found.
    found: Option<String>,
}

impl Enrich {
    /// Matches by the first of the columns `on` that finds a row. Those that a table lacks are
    /// passed over.
    pub fn on<'a>(on: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            on: on.into_iter().map(str::to_owned).collect(),
            columns: None,
            found: None,
        }
    }

    /// Adds only these columns.
    pub fn columns<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            columns: Some(columns.into_iter().map(str::to_owned).collect()),
            ..self
        }
    }

    /// `rows` with the columns of `other`, and how many found a row there. Rows of `other` that
    /// share a key must agree.
    pub fn join(&self, rows: impl IntoFrame, other: impl IntoFrame) -> Result<(DataFrame, usize)> {
        self.look_up(&rows.into_rows()?, other.into_rows()?.lazy(), OTHER)
    }

    fn look_up(
        &self,
        rows: &DataFrame,
        other: LazyFrame,
        prefix: &str,
    ) -> Result<(DataFrame, usize)> {
        let schema = frame::schema_of(&other)?;
        let keys: Vec<&String> = self
            .on
            .iter()
            .filter(|key| rows.schema().contains(key) && schema.contains(key))
            .collect();
        if keys.is_empty() {
            return Err(Error::usage(format!(
                "the two tables share none of the columns {}",
                words::list(&self.on)
            ))
            .fix("name a column that both have")
            .about("on"));
        }
        let mut names = Vec::from_iter(schema.iter_names().map(ToString::to_string));
        names.retain(|name| !keys.contains(&name));
        let names = self.columns.as_ref().unwrap_or(&names);
        let added = Vec::from_iter(names.iter().map(|name| frame::named(name)));

        let mut found = vec![None; rows.height()];
        for key in keys {
            Index::new(&other, key, &added)?.find(rows, &mut found)?;
        }
        let mut joined = rows.clone();
        if !added.is_empty() {
            for column in lookup::rows_at(other.select(added), &found)?.into_columns() {
                let name = free_name(column.name(), prefix, joined.schema().iter_names());
                joined.with_column(column.with_name(name.into()))?;
            }
        }
        if let Some(name) = &self.found {
            joined.with_column(frame::flag_column(name, found.iter().map(Option::is_some)))?;
        }
        Ok((joined, found.iter().flatten().count()))
    }
}

fn other_name(context: &Context) -> &str {
    context.table_name("with").unwrap_or(OTHER)
}

/// `name`, with `prefix` in front as often as it takes to be none of `taken`.
fn free_name<'a>(name: &str, prefix: &str, taken: impl Iterator<Item = &'a PlSmallStr>) -> String {
    let taken = Vec::from_iter(taken);
    let mut name = name.to_owned();
    while taken.iter().any(|taken| taken.eq_ignore_ascii_case(&name)) {
        name = format!("{prefix}_{name}");
    }
    name
}

impl StageConfig for Enrich {
    const NAME: &'static str = "enrich";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"orders\"\nwith = \"customers\"\non = [\"customer_id\"]\ncolumns = [\"country\"]";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table whose rows are kept."),
        TableParameter::input("with", "The table to look them up in."),
    ];
}

impl Stage for Enrich {
    fn inputs(&self) -> Result<Vec<Input>> {
        let added = self
            .columns
            .iter()
            .flatten()
            .map(|name| Field::any(name).named_by("columns"))
            .collect();
        Ok(vec![
            Input::of("input", Vec::new()),
            Input::of("with", added),
        ])
    }

    fn properties(&self) -> Properties {
        Properties {
            passage: Some(Passage::LooksUp(self.on.clone())),
            ..Properties::default()
        }
    }

    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        outputs: Outputs<Schema>,
        context: &Context,
    ) -> Result<Outputs<Lineage>> {
        let (mut joined, other) = (inputs.get("input")?, inputs.get("with")?);
        let is_key =
            |name: &str| self.on.iter().any(|key| key == name) && joined.schema.contains(name);
        let all = || {
            other
                .schema
                .iter_names()
                .filter(|name| !is_key(name))
                .map(ToString::to_string)
                .collect()
        };
        for name in self.columns.clone().unwrap_or_else(all) {
            // The row that was found, such as a company's, may be about someone else.
            let added = ColumnLineage::derived(Derivation::Copied, [&other.column(&name)]);
            joined.columns.insert(
                free_name(&name, other_name(context), joined.columns.keys()).into(),
                added,
            );
        }
        Ok(Outputs::only(Lineage {
            schema: outputs.main,
            ..joined
        }))
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, context: &Context| {
            let rows = frame::collect(inputs.get("input")?)?;
            let (joined, found) = self.look_up(&rows, inputs.get("with")?, other_name(context))?;
            Ok(Tables::of([
                (JOINED, joined.lazy()),
                (COUNTS, note(&(found, rows.height()))?),
            ]))
        };
        vec![
            Pass::new(Scope::Row, work)
                .over("input", 100)
                .looking_up("with", lookup::BYTES_PER_ROW)
                .holding_all_columns(),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (mut found, mut rows) = (0, 0);
        for (own_found, own_rows) in inputs.notes::<(u64, u64)>(COUNTS)? {
            found += own_found;
            rows += own_rows;
        }
        let mut findings = Findings::default();
        if 2 * found < rows && 2 * found < frame::count(inputs.get("with")?)? {
            findings.warnings.push(format!(
                "Only {} of the {} in {} are found in {}. Check that both write {} in the same way.",
                words::thousands(found),
                words::counted(rows, "row"),
                context.table_name("input").unwrap_or("the input"),
                other_name(context),
                self.on.join(" or "),
            ));
        }
        Ok(Outcome::new(inputs.get(JOINED)?, findings))
    }
}
