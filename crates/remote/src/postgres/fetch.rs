//! Reading a table as CSV files, one for each range of its cursor column.
//!
//! Remembering the highest cursor would miss a row that commits after a later one, and every update
//! and delete. So the server sums a hash of each range's rows, and only the ranges whose sums have
//! changed are sent.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use marketkit_core::{Error, Result, words};
use postgres::error::SqlState;
use postgres::types::Type;
use postgres::{Column, IsolationLevel, Transaction};
use tempfile::TempPath;

use super::{Table, quote};
use crate::item::{FetchOptions, Item, scratch};

const SAMPLE_ROWS: usize = 50_000;
/// The range of a table without a cursor, and of the rows that have no value in it.
const REST: &str = "rows";
const MAX_RANGES: usize = 20_000;
const CANNOT_LOCK: [SqlState; 2] = [
    SqlState::WRONG_OBJECT_TYPE,
    SqlState::INSUFFICIENT_PRIVILEGE,
];

/// The table in one transaction.
struct Reading<'a> {
    table: &'a Table,
    transaction: Transaction<'a>,
    /// Quoted.
    name: String,
    header: Vec<String>,
    /// Each column as it is to be written.
    values: String,
    /// Names a row's range.
    range: String,
}

impl Table {
    pub(crate) fn fetch(&self, options: FetchOptions) -> Result<Vec<Item>> {
        let mut client = self.connect()?;
        let mut reading = Reading::start(self, &mut client, options.decimal_mark)?;
        let name = |range: &str| format!("{}/{}/{range}", self.server, self.name());
        let stamps = reading.stamps()?;
        let wanted = stamps
            .iter()
            .filter(|(range, stamp)| (options.is_wanted)(&name(range), stamp))
            .map(|(range, _)| range);
        let wanted: Vec<&String> = wanted.collect();
        let listed = wanted
            .iter()
            .map(|range| format!("'{}'", range.replace('\'', "''")))
            .collect::<Vec<_>>()
            .join(", ");
        let Reading {
            range,
            values,
            name: table,
            ..
        } = &reading;
        let query = format!(
            "select {range}, {values} from {table} as t where {range} in ({listed}) order by 1"
        );
        let mut files = if wanted.is_empty() {
            BTreeMap::new()
        } else {
            reading.copy(&query, &wanted, options.folder)?
        };
        let item = |(range, stamp): (&String, &String)| Item {
            name: name(range),
            stamp: stamp.clone(),
            modified: SystemTime::UNIX_EPOCH,
            file: files.remove(range),
        };
        Ok(stamps.iter().map(item).collect())
    }

    pub(crate) fn sample(&self, decimal_mark: char) -> Result<TempPath> {
        let mut client = self.connect()?;
        let mut reading = Reading::start(self, &mut client, decimal_mark)?;
        let query = format!(
            "select '{REST}', {} from {} as t limit {SAMPLE_ROWS}",
            reading.values, reading.name
        );
        let mut files = reading.copy(&query, &[&REST.into()], &std::env::temp_dir())?;
        files
            .remove(REST)
            .ok_or_else(|| Error::failed("the table gave no sample"))
    }
}

impl<'a> Reading<'a> {
    fn start(
        table: &'a Table,
        client: &'a mut postgres::Client,
        decimal_mark: char,
    ) -> Result<Self> {
        let name = table.quoted(client)?;
        let transaction = client
            .build_transaction()
            .isolation_level(IsolationLevel::RepeatableRead)
            .read_only(true)
            .start();
        let mut transaction = transaction.map_err(|error| table.failed(&error))?;
        lock(&mut transaction, &name).map_err(|error| table.failed(&error))?;
        let statement = transaction
            .prepare(&format!("select * from {name}"))
            .map_err(|error| table.failed(&error))?;
        let value = |column: &Column| {
            let value = format!("t.{}", quote(column.name()));
            let number = |value: String| match decimal_mark {
                '.' => value,
                mark => format!("replace({value}::text, '.', '{mark}')"),
            };
            match *column.type_() {
                Type::BOOL => value + "::text",
                Type::MONEY => number(value + "::numeric"),
                Type::NUMERIC | Type::FLOAT4 | Type::FLOAT8 => number(value),
                _ => value,
            }
        };
        let columns = statement.columns();
        let range = match table.parameters.get("cursor") {
            Some(cursor) => format!("coalesce({}, '{REST}')", range_of(cursor, columns, &name)?),
            None => format!("'{REST}'::text"),
        };
        let values = columns.iter().map(value).collect::<Vec<_>>().join(", ");
        Ok(Self {
            table,
            transaction,
            name,
            header: columns.iter().map(|column| column.name().into()).collect(),
            values,
            range,
        })
    }

    /// For each range, its rows counted and hashed. An empty table has one, which gives its
    /// columns.
    fn stamps(&mut self) -> Result<BTreeMap<String, String>> {
        let Self {
            range,
            name,
            values,
            ..
        } = self;
        let sums = format!("count(*) || ' ' || sum(hashtextextended(row({values})::text, 0))");
        let rows = self.transaction.query(
            &format!("select {range}, {sums} from {name} as t group by 1 limit {MAX_RANGES} + 1"),
            &[],
        );
        let stamp = |row: &postgres::Row| {
            Ok((
                row.try_get(0)?,
                format!("{} {values}", row.try_get::<_, String>(1)?),
            ))
        };
        let stamps = rows.and_then(|rows| rows.iter().map(stamp).collect());
        let stamps: BTreeMap<String, String> = stamps.map_err(|error| self.table.failed(&error))?;
        if stamps.len() > MAX_RANGES {
            return Err(Error::usage(format!(
                "the cursor's values fall in more than {MAX_RANGES} ranges, the limit"
            ))
            .fix("use a time, or a number that counts rows, as the `cursor`"));
        }
        Ok(if stamps.is_empty() {
            [(REST.into(), values.clone())].into()
        } else {
            stamps
        })
    }

    /// A file for each of `ranges`, from a query whose first column is the range, in order.
    fn copy(
        &mut self,
        query: &str,
        ranges: &[&String],
        folder: &Path,
    ) -> Result<BTreeMap<String, TempPath>> {
        let (table, mut files) = (self.table, BTreeMap::new());
        let unwritable = |error: &dyn std::fmt::Display| {
            Error::io("write in", folder, error).fix("free some disk space")
        };
        let start = |range: &str, files: &mut BTreeMap<String, TempPath>| {
            let (file, path) = scratch(folder, &format!("{}.csv", table.name()))?;
            files.insert(range.into(), path);
            let mut writer = csv::Writer::from_writer(file);
            writer
                .write_record(&self.header)
                .map(|()| writer)
                .map_err(|error| unwritable(&error))
        };
        let finish = |writer: Option<csv::Writer<File>>| {
            writer
                .map_or(Ok(()), |mut writer| writer.flush())
                .map_err(|error| unwritable(&error))
        };
        let rows = self
            .transaction
            .copy_out(&format!("copy ({query}) to stdout (format csv)"))
            .map_err(|error| table.failed(&error))?;
        let (mut rows, mut row) = (
            csv::ReaderBuilder::new()
                .has_headers(false)
                .from_reader(rows),
            csv::StringRecord::new(),
        );
        let (mut current, mut writer) = (String::new(), None);
        while rows
            .read_record(&mut row)
            .map_err(|error| table.failed(&error))?
        {
            if row[0] != current {
                current = row[0].into();
                finish(writer.replace(start(&current, &mut files)?))?;
            }
            writer
                .iter_mut()
                .try_for_each(|writer| writer.write_record(row.iter().skip(1)))
                .map_err(|error| unwritable(&error))?;
        }
        finish(writer)?;
        for range in ranges {
            if !files.contains_key(*range) {
                finish(Some(start(range, &mut files)?))?;
            }
        }
        Ok(files)
    }
}

/// Waits for a reload to commit. It must come before the first query, since to an older snapshot a
/// table that has been through TRUNCATE is empty. What cannot be locked, such as a materialized
/// view, is read as it is.
fn lock(transaction: &mut Transaction, table: &str) -> Result<(), postgres::Error> {
    let mut attempt = transaction.transaction()?;
    match attempt.batch_execute(&format!("lock table {table} in access share mode")) {
        Err(error) if error.code().is_some_and(|code| CANNOT_LOCK.contains(code)) => {
            attempt.rollback()
        }
        locked => locked.and(attempt.commit()),
    }
}

/// Ranges are short near the cursor's highest value, where rows arrive, and long before it.
fn range_of(cursor: &str, columns: &[Column], table: &str) -> Result<String> {
    let names = || columns.iter().map(Column::name);
    let column = columns
        .iter()
        .find(|column| column.name() == cursor)
        .or(columns
            .iter()
            .find(|column| column.name().eq_ignore_ascii_case(cursor)));
    let column = column.ok_or_else(|| {
        Error::usage(format!("the table has no column {}", words::quoted(cursor)))
            .fix(words::suggest(cursor, names()))
    })?;
    let value = format!("t.{}", quote(column.name()));
    let highest = format!("(select max({value}) from {table} as t)");
    match *column.type_() {
        Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::DATE => Ok(format!(
            "to_char({value}, case when {value} >= date_trunc('month', least({highest}, now()) - interval '7 days') then 'YYYY-MM-DD' else 'YYYY-MM' end)"
        )),
        Type::INT2 | Type::INT4 | Type::INT8 => Ok(format!(
            "case when {value} / 1000000 >= {highest} / 1000000 then {value} / 20000 * 20000 || '+20000' else {value} / 1000000 * 1000000 || '+1000000' end"
        )),
        _ => Err(Error::usage(format!(
            "the cursor {} has the type {}",
            words::quoted(cursor),
            column.type_()
        ))
        .fix("use a time, a date or a whole number")),
    }
}
