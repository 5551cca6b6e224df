//! Replacing a table's rows in one transaction.

use std::io::{BufWriter, Write};

use marketkit_core::prelude::*;
use postgres::Transaction;
use postgres::error::SqlState;

use super::{Table, quote};

/// The comment by which a table is known to be an export's, and so safe to replace.
const MARK: &str = "written by marketkit";
/// PostgreSQL cuts a longer name short without an error.
const MAX_NAME: usize = 63;

impl Table {
    /// Readers see the old rows until the new are all there. A table whose columns stay the same
    /// keeps its grants, indexes and views. There is at least one batch, since it names the
    /// columns.
    pub fn replace(&self, mut batches: impl Iterator<Item = Result<DataFrame>>) -> Result<()> {
        let first = batches.next().transpose()?.unwrap_or_default();
        if let Some(name) = first
            .schema()
            .iter_names()
            .find(|name| name.len() > MAX_NAME)
        {
            return Err(Error::usage(format!(
                "the column name {} is longer than {MAX_NAME} bytes",
                words::quoted(name)
            ))
            .fix("rename it in a step"));
        }
        let columns: Vec<(String, String)> = first
            .schema()
            .iter()
            .map(|(name, dtype)| (name.to_string(), column_type(dtype)))
            .collect();
        let definition = columns
            .iter()
            .map(|(name, kind)| format!("{} {kind}", quote(name)))
            .collect::<Vec<_>>()
            .join(", ");
        let failed = |error: postgres::Error| self.failed(&error);

        let mut client = self.connect()?;
        let mut transaction = client.transaction().map_err(failed)?;
        let name = self.quoted(&mut transaction)?;
        let create =
            format!("create table {name} ({definition}); comment on table {name} is '{MARK}'");
        let (before, after) = match self.existing_columns(&mut transaction, &name)? {
            None => (create, String::new()),
            Some(existing) if existing == columns => (
                format!("lock table {name} in exclusive mode; delete from {name}"),
                String::new(),
            ),
            // Dropping shuts readers out, so the rows wait in a table of their own until they have
            // all come.
            Some(_) => (
                format!("create temporary table marketkit_rows ({definition}) on commit drop"),
                format!(
                    "drop table {name}; {create}; insert into {name} select * from pg_temp.marketkit_rows"
                ),
            ),
        };
        transaction.batch_execute(&before).map_err(failed)?;
        let target = if after.is_empty() {
            &name
        } else {
            "pg_temp.marketkit_rows"
        };
        let mut out = BufWriter::new(
            transaction
                .copy_in(&format!("copy {target} from stdin (format csv)"))
                .map_err(failed)?,
        );
        for batch in [Ok(first)].into_iter().chain(batches) {
            out.write_all(csv(batch?)?.as_bytes())
                .map_err(|error| self.failed(&error))?;
        }
        out.into_inner()
            .map_err(|error| self.failed(error.error()))?
            .finish()
            .map_err(failed)?;
        transaction
            .batch_execute(&after)
            .and_then(|()| transaction.commit())
            .map_err(failed)
    }

    /// Whether the table is there with `rows` rows, as an export left it.
    pub fn has_rows(&self, rows: usize) -> Result<bool> {
        let mut client = self.connect()?;
        let name = self.quoted(&mut client)?;
        match client
            .query_one(&format!("select count(*) from {name}"), &[])
            .and_then(|row| row.try_get::<_, i64>(0))
        {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(false),
            counted => counted
                .map(|count| count as usize == rows)
                .map_err(|error| self.failed(&error)),
        }
    }

    /// The names and types of the table's columns, if there is such a table.
    fn existing_columns(
        &self,
        transaction: &mut Transaction,
        name: &str,
    ) -> Result<Option<Vec<(String, String)>>> {
        let failed = |error: postgres::Error| self.failed(&error);
        let about = "select to_regclass($1) is not null, coalesce(obj_description(to_regclass($1), 'pg_class'), '')";
        let row = transaction.query_one(about, &[&name]).map_err(failed)?;
        match (
            row.try_get(0).map_err(failed)?,
            row.try_get::<_, &str>(1).map_err(failed)?,
        ) {
            (false, _) => return Ok(None),
            (true, comment) if comment.starts_with(MARK) => {}
            _ => {
                return Err(Error::usage(format!("the table {name} is there already, and marketkit did not make it"))
                    .fix(format!(
                        "export to another name, or let it be replaced with: comment on table {name} is '{MARK}'"
                    )));
            }
        }
        let columns = "select attname::text, format_type(atttypid, atttypmod) from pg_attribute \
            where attrelid = to_regclass($1) and attnum > 0 and not attisdropped order by attnum";
        let rows = transaction.query(columns, &[&name]).map_err(failed)?;
        rows.iter()
            .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
            .collect::<Result<_, _>>()
            .map(Some)
            .map_err(failed)
    }
}

/// As PostgreSQL's `format_type` spells it.
fn column_type(dtype: &DataType) -> String {
    match dtype {
        DataType::Decimal(_, scale) => return format!("numeric(38,{scale})"),
        DataType::UInt64 | DataType::Int128 | DataType::UInt128 => "numeric",
        _ if dtype.is_integer() => "bigint",
        _ if dtype.is_float() => "double precision",
        DataType::Boolean => "boolean",
        DataType::Date => "date",
        DataType::Datetime(_, Some(_)) => "timestamp with time zone",
        DataType::Datetime(_, None) => "timestamp without time zone",
        _ => "text",
    }
    .into()
}

/// Every value is quoted, since only a bare empty cell is null.
fn csv(mut rows: DataFrame) -> Result<String> {
    let (mut text, columns) = (String::new(), rows.rechunk_mut().columns());
    for row in 0..columns.first().map_or(0, Column::len) {
        for (index, column) in columns.iter().enumerate() {
            text.push_str(if index > 0 { "," } else { "" });
            text.extend(frame::text(&column.get(row)?).map(|value| quote(&value)));
        }
        text.push('\n');
    }
    Ok(text)
}
