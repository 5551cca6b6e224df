//! A checksum for each table of the catalogue, since SQLite notices only damage to its own
//! structure.
//!
//! A seal is the sum of its rows' hashes, so triggers keep it up to date row by row, in the same
//! transaction.

use marketkit_core::Result;
use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Store;
use crate::catalogue::{damaged, failed};

/// What says which rows a table has. It is checked whenever the store is opened.
pub(crate) const STATE: [&str; 3] = ["snapshots", "tables", "records"];
/// It grows with every run, and is checked when it is read.
pub(crate) const LOG: [&str; 4] = ["runs", "steps", "events", "alerts"];

/// Defines `seal(sum, sign, values…)`, which adds a row to a sum or takes it out.
pub(crate) fn register(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    connection.create_scalar_function("seal", -1, flags, seal)?;
    // Otherwise `replace` deletes a row without its trigger.
    connection.pragma_update(None, "recursive_triggers", true)
}

fn seal(call: &mut Context) -> rusqlite::Result<i64> {
    let row = row_hash((2..call.len()).map(|index| call.get_raw(index)));
    Ok(call
        .get::<i64>(0)?
        .wrapping_add(row.wrapping_mul(call.get(1)?)))
}

fn row_hash<'a>(values: impl Iterator<Item = ValueRef<'a>>) -> i64 {
    let add = |hash: u64, value: ValueRef| match value {
        ValueRef::Null => xxh3_64_with_seed(&[], !hash),
        ValueRef::Integer(number) => xxh3_64_with_seed(&number.to_le_bytes(), hash),
        // SQLite stores a whole number in a column of reals as an integer, and triggers may see
        // either.
        ValueRef::Real(number) if number.fract() == 0.0 => {
            xxh3_64_with_seed(&(number as i64).to_le_bytes(), hash)
        }
        ValueRef::Real(number) => xxh3_64_with_seed(&number.to_le_bytes(), hash),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => xxh3_64_with_seed(bytes, hash),
    };
    values.fold(0, add) as i64
}

impl Store {
    /// Seals the catalogue as it stands. Format 2 is format 1 with this done.
    pub(crate) fn add_seals(&self) -> Result<()> {
        self.execute(
            "create table seals (name text primary key, sum integer not null) strict",
            [],
        )?;
        for table in STATE.into_iter().chain(LOG) {
            self.execute(
                "insert into seals values (?, ?)",
                (table, self.sum_of(table)?),
            )?;
            let columns: Vec<String> =
                self.select("select name from pragma_table_info(?)", [table], |row| {
                    row.get(0)
                })?;
            let change = |row: &str, sign: i8| {
                let values: Vec<String> = columns
                    .iter()
                    .map(|column| format!("{row}.\"{column}\""))
                    .collect();
                format!(
                    "update seals set sum = seal(sum, {sign}, {}) where name = '{table}';",
                    values.join(", ")
                )
            };
            let (add, remove) = (change("new", 1), change("old", -1));
            for (event, body) in [
                ("update", format!("{remove} {add}")),
                ("insert", add),
                ("delete", remove),
            ] {
                self.execute(
                    &format!("create trigger seal_{table}_{event} after {event} on {table} begin {body} end"),
                    [],
                )?;
            }
        }
        Ok(())
    }

    /// An error unless `tables` and their indexes are as they were written.
    pub(crate) fn check_seals(&self, tables: &[&str]) -> Result<()> {
        for table in tables.iter().filter(|_| self.is_sealed) {
            let faults: Vec<String> =
                self.select(&format!("pragma integrity_check({table})"), [], |row| {
                    row.get(0)
                })?;
            let seal: Vec<i64> =
                self.select("select sum from seals where name = ?", [table], |row| {
                    row.get(0)
                })?;
            if faults != ["ok"] || seal != [self.sum_of(table)?] {
                return Err(damaged(format!(
                    "its table `{table}` does not match its checksum"
                )));
            }
        }
        Ok(())
    }

    /// An error unless all of the catalogue is as it was written.
    pub fn check_catalogue(&self) -> Result<()> {
        match self
            .select("pragma integrity_check(1)", [], |row| {
                row.get::<_, String>(0)
            })?
            .concat()
            .as_str()
        {
            "ok" => self.check_seals(&[STATE.as_slice(), &LOG].concat()),
            fault => Err(damaged(
                fault.split_whitespace().collect::<Vec<_>>().join(" "),
            )),
        }
    }

    fn sum_of(&self, table: &str) -> Result<i64> {
        let mut statement = self
            .connection
            .prepare(&format!("select * from {table}"))
            .map_err(failed)?;
        let (columns, mut sum) = (statement.column_count(), 0_i64);
        let mut rows = statement.query([]).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            sum = sum.wrapping_add(row_hash(
                (0..columns).filter_map(|column| row.get_ref(column).ok()),
            ));
        }
        Ok(sum)
    }
}
