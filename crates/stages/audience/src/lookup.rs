//! Columns that rules test and the people's table lacks, taken from other tables.

use marketkit_core::TableRef;
use marketkit_core::prelude::*;

pub(crate) const KEY: &str = "customer_id";

/// The column of `table` that a rule's `name` would mean: itself, or what follows `table.`.
pub(crate) fn column_in<'a>(table: &str, name: &'a str) -> &'a str {
    name.strip_prefix(&TableRef::parse(table).name)
        .and_then(|rest| rest.strip_prefix('.'))
        .unwrap_or(name)
}

/// The ids of `rows`, which are those of `table`, and what it has of the columns that rules call
/// `names`.
pub(crate) fn offered(table: &str, rows: LazyFrame, names: &[String]) -> Result<LazyFrame> {
    let schema = frame::schema_of(&rows)?;
    let own = names
        .iter()
        .filter(|name| *name != KEY && schema.contains(column_in(table, name)))
        .map(|name| frame::named(column_in(table, name)).alias(name.as_str()));
    let ids = col(KEY).cast(DataType::String);
    Ok(rows
        .select([ids].into_iter().chain(own).collect::<Vec<_>>())
        .filter(col(KEY).is_not_null()))
}

/// `people` with the columns that they lack of those [`offered`] by `table`.
pub(crate) fn joined(people: LazyFrame, table: &str, offered: LazyFrame) -> Result<LazyFrame> {
    let known = frame::schema_of(&people)?;
    let schema = frame::schema_of(&offered)?;
    let new: Vec<_> = schema
        .iter_names()
        .filter(|name| !known.contains(name))
        .collect();
    let Some(first) = new.first() else {
        return Ok(people);
    };
    let columns = new.iter().map(|name| frame::named(name)).chain([col(KEY)]);
    let rows = frame::collect(offered.select(columns.collect::<Vec<_>>()))?;
    let mut ids = frame::texts(&rows, KEY)?;
    ids.sort_unstable();
    if let Some([Some(twice), _]) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Error::failed(format!(
            "`{first}` comes from `{table}`, where the customer {} has several rows",
            words::quoted(twice)
        ))
        .fix("write the rule's column as TABLE.COLUMN, of a table with one row for each customer")
        .about("audiences"));
    }
    Ok(people.left_join(rows.lazy(), col(KEY), col(KEY)))
}

/// As [`require_fields`], but a missing column may be that of a job which the project lacks.
pub(crate) fn require(schema: &Schema, fields: &[Field]) -> Result<()> {
    let Some(Field { name, .. }) = fields.iter().find(|field| !schema.contains(&field.name)) else {
        return require_fields(schema, fields);
    };
    let meant = words::suggest(name, schema.iter_names());
    let fix = if meant.starts_with("did") {
        meant
    } else {
        format!(
            "add the job that makes it, such as `marketkit add rfm` for `segment`, `add churn-features` for `churn_probability` or `add cohorts` for `cohort`; or {meant}"
        )
    };
    Err(Error::usage(format!(
        "there is no column `{name}`, in the step's input or in another job's table of customers"
    ))
    .fix(fix)
    .about("audiences"))
}
