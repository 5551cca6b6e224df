//! Each write of a table is a snapshot: the whole list of its files at that moment.

use std::collections::BTreeSet;

use marketkit_core::prelude::*;
use rusqlite::Row;
use serde_json::Value;

use crate::catalogue::json;
use crate::{Part, Parts, Store, row_count};

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Grows across the whole project.
    pub id: i64,
    pub table: String,
    /// Counts this table's snapshots from 1.
    pub generation: i64,
    /// The state that this one was made from. For a rollback, the one restored.
    pub parent: Option<i64>,
    pub run: Option<i64>,
    /// The last run that had started when it was made.
    pub after_run: i64,
    pub made_at: i64,
    pub operation: String,
    pub parts: Parts,
    pub written: Size,
    /// What the writer wants to know later about how this state came to be.
    pub origin: Value,
}

/// How much one write put into a table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub rows: u64,
    pub bytes: u64,
}

impl Size {
    pub fn of(parts: &[Part]) -> Self {
        Self {
            rows: row_count(parts),
            bytes: parts.iter().map(|part| part.bytes).sum(),
        }
    }
}

const COLUMNS: &str = "id, table_name, generation, parent_id, run_id, made_at, operation, parts, origin, written_rows, written_bytes, after_run";

fn read(row: &Row) -> rusqlite::Result<Snapshot> {
    Ok(Snapshot {
        id: row.get(0)?,
        table: row.get(1)?,
        generation: row.get(2)?,
        parent: row.get(3)?,
        run: row.get(4)?,
        made_at: row.get(5)?,
        operation: row.get(6)?,
        parts: json(row, 7)?,
        origin: json(row, 8)?,
        after_run: row.get(11)?,
        written: Size {
            rows: row.get(9)?,
            bytes: row.get(10)?,
        },
    })
}

pub(crate) fn publish(store: &Store, snapshot: &Snapshot, temporary: bool) -> Result<()> {
    let Snapshot {
        id,
        table,
        generation,
        parent,
        run,
        after_run,
        made_at,
        operation,
        parts,
        written,
        origin,
    } = snapshot;
    let values = (
        id,
        table,
        generation,
        parent,
        run,
        made_at,
        operation,
        serde_json::to_string(parts)?,
        origin.to_string(),
        written.rows,
        written.bytes,
        after_run,
    );
    store.execute(
        &format!("insert into snapshots ({COLUMNS}) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
        values,
    )?;
    store
        .execute(
            "replace into tables values (?, ?, ?)",
            (table, id, temporary),
        )
        .map(drop)
}

impl Store {
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.select("select name from tables order by name", [], |row| {
            row.get(0)
        })
    }

    pub fn current(&self, table: &str) -> Result<Option<Snapshot>> {
        Ok(self
            .select(
                &format!("select {COLUMNS} from snapshots where id = (select snapshot_id from tables where name = ?)"),
                [table],
                read,
            )?
            .pop())
    }

    /// Oldest first.
    pub fn history(&self, table: &str) -> Result<Vec<Snapshot>> {
        self.select(
            &format!("select {COLUMNS} from snapshots where table_name = ? order by id"),
            [table],
            read,
        )
    }

    /// Of every table, those that have left the project included.
    pub fn all_snapshots(&self) -> Result<Vec<Snapshot>> {
        self.select(
            &format!("select {COLUMNS} from snapshots order by id"),
            [],
            read,
        )
    }

    pub fn last_snapshot_id(&self) -> Result<i64> {
        Ok(self
            .select(
                "select seq from sqlite_sequence where name = 'snapshots'",
                [],
                |row| row.get(0),
            )?
            .pop()
            .unwrap_or(0))
    }

    /// A snapshot of `table` that follows the catalogue's and those `staged` for the same commit.
    pub fn next_snapshot(
        &self,
        staged: &[Snapshot],
        table: &str,
        parts: Parts,
        made_at: i64,
    ) -> Result<Snapshot> {
        let last_id = match staged.last() {
            Some(snapshot) => snapshot.id,
            None => self.last_snapshot_id()?,
        };
        let before = match staged.iter().rfind(|snapshot| snapshot.table == table) {
            Some(snapshot) => Some((snapshot.id, snapshot.generation)),
            None => self
                .select(
                    "select id, generation from snapshots where table_name = ? order by id desc limit 1",
                    [table],
                    |row| row.try_into(),
                )?
                .pop(),
        };
        let (parent, generation) = (
            before.map(|(id, _)| id),
            before.map_or(1, |(_, generation)| generation + 1),
        );
        let after_run = self
            .select("select coalesce(max(id), 0) from runs", [], |row| {
                row.get(0)
            })?
            .pop()
            .unwrap_or(0);
        Ok(Snapshot {
            after_run,
            id: last_id + 1,
            table: table.into(),
            generation,
            parent,
            run: None,
            made_at,
            operation: String::new(),
            written: Size::of(&parts),
            parts,
            origin: Value::Null,
        })
    }

    /// The runs that succeeded, oldest first, each with whether it published anything.
    pub fn successful_runs(&self) -> Result<Vec<(i64, bool)>> {
        let sql = "select id, id in (select run_id from snapshots where run_id is not null) from runs where status = 'succeeded' order by id";
        self.select(sql, [], |row| row.try_into())
    }
}

/// One table's `history`, oldest first, as `history_meta` gives it.
pub fn history_frame(history: &[Snapshot], timezone: Tz) -> Result<DataFrame> {
    let current = history.last().map(|snapshot| snapshot.id);
    let mut ancestors = BTreeSet::from_iter(current);
    for snapshot in history.iter().rev() {
        if ancestors.contains(&snapshot.id) {
            ancestors.extend(snapshot.parent);
        }
    }
    fn column<T, P: ?Sized>(
        name: &str,
        history: &[Snapshot],
        value: impl Fn(&Snapshot) -> T,
    ) -> Column
    where
        Series: NamedFrom<Vec<T>, P>,
    {
        Column::new(name.into(), history.iter().map(value).collect::<Vec<T>>())
    }
    Ok(DataFrame::new_infer_height(vec![
        column("snapshot_generation", history, |snapshot| {
            snapshot.generation
        }),
        calendar::timestamps(
            "made_current_at",
            history
                .iter()
                .map(|snapshot| Some(snapshot.made_at))
                .collect(),
            timezone,
        ),
        column("snapshot_id", history, |snapshot| snapshot.id),
        column("parent_id", history, |snapshot| snapshot.parent),
        column("is_current_ancestor", history, |snapshot| {
            ancestors.contains(&snapshot.id)
        }),
        column("is_current", history, |snapshot| {
            current == Some(snapshot.id)
        }),
        column("output_record_count", history, |snapshot| {
            snapshot.written.rows as i64
        }),
        column("output_byte_size", history, |snapshot| {
            snapshot.written.bytes as i64
        }),
        column("table_record_count", history, |snapshot| {
            row_count(&snapshot.parts) as i64
        }),
        column("operation", history, |snapshot| snapshot.operation.clone()),
        column("run_id", history, |snapshot| snapshot.run),
    ])?)
}
