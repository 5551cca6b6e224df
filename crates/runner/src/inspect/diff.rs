//! What changed between two runs, and why.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::change::Delta;
use marketkit_core::codes::hashes;
use marketkit_core::prelude::*;
use marketkit_store::{Files, Snapshot, Store, row_count};

use super::Section;
use crate::Engine;
use crate::run::Origin;

/// A table as each of the two runs left it.
#[derive(Clone, Default)]
struct Pair {
    before: Option<Snapshot>,
    after: Option<Snapshot>,
}

impl Pair {
    fn parts(&self) -> [&[marketkit_store::Part]; 2] {
        [&self.before, &self.after].map(|snapshot| {
            snapshot
                .as_ref()
                .map_or(&[][..], |snapshot| &snapshot.parts)
        })
    }

    fn differs(&self) -> bool {
        self.parts()[0] != self.parts()[1]
    }
}

struct Change {
    table: String,
    /// Before, after, added, removed and changed.
    rows: [u64; 5],
    totals: Vec<(String, Money, Money)>,
    cause: String,
    delta: Delta,
}

impl Engine {
    /// Compares the tables as the runs `from` and `to` left them. Unset, `to` is the last run that
    /// published anything, and `from` the run before it. With `table`, its differing rows follow.
    pub fn diff(
        &self,
        from: Option<i64>,
        to: Option<i64>,
        table: Option<&str>,
    ) -> Result<Vec<Section>> {
        let store = self.read_store()?.detached()?;
        let tables = store.table_names()?;
        table
            .iter()
            .try_for_each(|table| self.history_of(&store, table).map(drop))?;
        let (from, to) = choose_runs(&store, from, to)?;
        let mut pairs = BTreeMap::new();
        for name in tables {
            let history = store.history(&name)?;
            pairs.insert(
                name,
                Pair {
                    before: state_after(&history, from)?,
                    after: state_after(&history, to)?,
                },
            );
        }
        let mut changes = Vec::new();
        for (name, pair) in pairs
            .iter()
            .filter(|(name, pair)| pair.differs() && table.is_none_or(|table| table == *name))
        {
            let change = compare(
                &store.files,
                name,
                pair,
                causes(name, &pairs, &mut BTreeSet::new())?,
            )?;
            changes.extend(
                change.rows[2..]
                    .iter()
                    .any(|&rows| rows > 0)
                    .then_some(change),
            );
        }

        let mut summary = vec![Column::new(
            "table".into(),
            changes
                .iter()
                .map(|change| change.table.as_str())
                .collect::<Vec<_>>(),
        )];
        for (index, name) in ["rows_before", "rows_after", "added", "removed", "changed"]
            .into_iter()
            .enumerate()
        {
            summary.push(Column::new(
                name.into(),
                changes
                    .iter()
                    .map(|change| change.rows[index] as i64)
                    .collect::<Vec<_>>(),
            ));
        }
        summary.push(Column::new(
            "cause".into(),
            changes
                .iter()
                .map(|change| change.cause.as_str())
                .collect::<Vec<_>>(),
        ));
        let totals: Vec<(&str, &(String, Money, Money))> = changes
            .iter()
            .flat_map(|change| {
                change
                    .totals
                    .iter()
                    .map(|total| (change.table.as_str(), total))
            })
            .collect();
        let totals = vec![
            Column::new(
                "table".into(),
                totals.iter().map(|(table, _)| *table).collect::<Vec<_>>(),
            ),
            Column::new(
                "column".into(),
                totals
                    .iter()
                    .map(|(_, total)| total.0.as_str())
                    .collect::<Vec<_>>(),
            ),
            money::column(
                "total_before",
                totals.iter().map(|(_, total)| Some(total.1.0)),
            ),
            money::column(
                "total_after",
                totals.iter().map(|(_, total)| Some(total.2.0)),
            ),
            money::column(
                "difference",
                totals.iter().map(|(_, total)| Some((total.2 - total.1).0)),
            ),
        ];
        let mut sections = vec![
            Section {
                title: format!("tables that differ from run {from} to run {to}"),
                rows: DataFrame::new_infer_height(summary)?,
            },
            Section {
                title: "totals that differ".into(),
                rows: DataFrame::new_infer_height(totals)?,
            },
        ];
        for Change { delta, .. } in changes.into_iter().filter(|_| table.is_some()) {
            sections.push(Section {
                title: format!("rows only in run {from}"),
                rows: delta.removed,
            });
            sections.push(Section {
                title: format!("rows only in run {to}"),
                rows: delta.added,
            });
        }
        Ok(sections)
    }
}

fn choose_runs(store: &Store, from: Option<i64>, to: Option<i64>) -> Result<(i64, i64)> {
    let runs = store.successful_runs()?;
    if let Some(unknown) = from
        .into_iter()
        .chain(to)
        .find(|id| runs.iter().all(|(run, _)| run != id))
    {
        return Err(
            Error::usage(format!("there is no successful run {unknown}"))
                .fix("take a run_id from `marketkit runs`"),
        );
    }
    let last_with_news = runs
        .iter()
        .skip(1)
        .rfind(|(_, has_published)| *has_published)
        .or(runs.last());
    let to = to.or(if from.is_some() {
        runs.last()
    } else {
        last_with_news
    }
    .map(|(run, _)| *run));
    let from = from.or(runs
        .iter()
        .rfind(|(run, _)| Some(*run) < to)
        .map(|(run, _)| *run));
    from.zip(to).ok_or_else(|| {
        Error::usage("there are not yet two successful runs to compare")
            .fix("run again after something has changed")
    })
}

/// The last snapshot made up to `run`. One made outside a run counts with the next run.
fn state_after(history: &[Snapshot], run: i64) -> Result<Option<Snapshot>> {
    let found = history.iter().rfind(|snapshot| {
        snapshot
            .run
            .map_or(snapshot.after_run < run, |own| own <= run)
    });
    match (found, history.first()) {
        (None, Some(oldest)) if oldest.generation > 1 => Err(Error::usage(format!(
            "what run {run} left in `{}` has been vacuumed",
            oldest.table
        ))
        .fix("compare later runs")),
        _ => Ok(found.cloned()),
    }
}

/// Why `table` differs: what changed in its own step, and in the tables that it reads.
fn causes(
    table: &str,
    pairs: &BTreeMap<String, Pair>,
    seen: &mut BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let Some(pair) = pairs
        .get(table)
        .filter(|pair| pair.differs() && seen.insert(table.into()))
    else {
        return Ok(BTreeSet::new());
    };
    let (Some(before), Some(after)) = (&pair.before, &pair.after) else {
        return Ok([format!("{table} is new")].into());
    };
    let [old, new] =
        [before, after].map(|snapshot| Origin::deserialize(&snapshot.origin).unwrap_or_default());
    let mut found = BTreeSet::new();
    let names = [&old, &new].into_iter().flat_map(|origin| {
        origin
            .parameters
            .as_object()
            .into_iter()
            .flat_map(|parameters| parameters.keys())
    });
    for name in names.filter(|name| old.parameters.get(name) != new.parameters.get(name)) {
        found.insert(match name.as_str() {
            "query" => format!("SQL of {}", new.step),
            "settings" => format!("parameters of the source {table}"),
            name => format!("parameter `{name}` of {}", new.step),
        });
    }
    found.extend(
        new.variables
            .iter()
            .filter(|(name, value)| old.variables.get(*name) != Some(value))
            .map(|(name, _)| format!("variable `{name}`")),
    );
    found.extend((old.as_of != new.as_of).then(|| "as-of time".into()));
    found.extend((after.operation == "rollback").then(|| format!("rollback of {table}")));
    if ["load", "forget"].contains(&after.operation.as_str()) && found.is_empty() {
        found.insert(format!("data in {table}"));
    }
    for input in &new.inputs {
        found.extend(causes(input, pairs, seen)?);
    }
    Ok(found)
}

fn compare(files: &Files, table: &str, pair: &Pair, causes: BTreeSet<String>) -> Result<Change> {
    let [old, new] = pair.parts();
    let delta = files.delta(old, new)?;
    // A row has changed when its first column, being a key of the table, is among both the added
    // and the removed.
    let keys = |rows: &DataFrame| {
        Ok::<_, Error>(
            hashes(&rows.columns()[..1])?
                .into_iter()
                .collect::<PlHashSet<u128>>(),
        )
    };
    let (came, went) = (keys(&delta.added)?, keys(&delta.removed)?);
    let first = frame::named(delta.added.columns()[0].name());
    let is_key = || {
        Ok::<_, Error>(
            frame::count(
                files
                    .scan_within(new, &[new, old].concat())?
                    .select([first.clone().unique()]),
            )? == row_count(new),
        )
    };
    let shared = came.intersection(&went).count() as u64;
    let changed = if shared > 0 && went.len() == delta.removed.height() && is_key()? {
        shared
    } else {
        0
    };

    let mut totals = Vec::new();
    for column in delta
        .added
        .columns()
        .iter()
        .filter(|column| column.dtype().is_decimal() || column.dtype().is_integer())
    {
        let difference =
            money::total(column)? - money::total(delta.removed.column(column.name())?)?;
        if difference != Money::default() && !column.name().ends_with("_read") {
            let sum = files
                .scan_within(new, &[new, old].concat())?
                .select([frame::named(column.name()).sum()]);
            let after = money::total(&frame::collect(sum)?.columns()[0])?;
            totals.push((column.name().to_string(), after - difference, after));
        }
    }
    let rows = [
        row_count(old),
        row_count(new),
        delta.added.height() as u64 - changed,
        delta.removed.height() as u64 - changed,
        changed,
    ];
    let cause = if causes.is_empty() {
        "`forget`, a refit, or a change that was undone between the two runs".into()
    } else {
        words::list(causes)
    };
    Ok(Change {
        table: table.into(),
        rows,
        totals,
        cause,
        delta,
    })
}
