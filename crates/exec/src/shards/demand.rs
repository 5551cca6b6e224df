//! How much memory a piece of work will take, from the sizes of its tables.

use marketkit_core::StageStep;
use marketkit_core::prelude::*;
use marketkit_store::row_count;

use crate::view::{Views, row_bytes};

/// Tables, each with the bytes that are held for a row.
type Held = Vec<(String, u32)>;

pub(crate) struct Demand {
    pub scope: Scope,
    /// The tables that the scope lets be split, and the others.
    pub split: Held,
    pub whole: Held,
    /// Those of the others that follow some of the key's columns.
    pub partly_keyed: Vec<String>,
}

impl Demand {
    /// Of a stage's inputs, of which a scope is about the first and those that follow its key.
    pub fn of_inputs(scope: Scope, stage: &StageStep, frames: &Tables<LazyFrame>) -> Result<Self> {
        let (mut split, mut whole, mut partly_keyed) = (Held::new(), Held::new(), Vec::new());
        for input in stage.inputs()? {
            let of_columns = match input.holds_all_columns {
                true => of_all_columns(&frames.get(&input.table)?)?,
                false => 0,
            };
            let Input {
                table,
                fields,
                bytes_per_row,
                follows_key,
                ..
            } = input;
            let is_read =
                |name: &str| fields.is_empty() || fields.iter().any(|field| field.name == name);
            let bytes = bytes_per_row.map_or_else(
                || row_bytes(&frames.get(&table)?, is_read).map(|bytes| 2 * bytes),
                Ok,
            )?;
            let is_split = match &scope {
                _ if split.is_empty() => true,
                Scope::Key(key) if follows_key => {
                    let schema = frame::schema_of(&frames.get(&table)?)?;
                    let found = key.iter().filter(|name| schema.contains(name)).count();
                    partly_keyed.extend((1..key.len()).contains(&found).then(|| table.clone()));
                    found == key.len()
                }
                _ => false,
            };
            if is_split { &mut split } else { &mut whole }.push((table, bytes + of_columns));
        }
        Ok(Self {
            partly_keyed,
            ..Self::new(scope, split, whole)
        })
    }

    /// Of a pass. A table that an earlier one has yet to make takes nothing.
    pub fn of_pass(pass: &Pass, frames: &Tables<LazyFrame>) -> Result<Self> {
        let (mut split, mut whole) = (pass.split.clone(), pass.whole.clone());
        let of_table = |table: &str| {
            frames
                .optional(table)
                .map_or(Ok(0), |rows| of_all_columns(&rows))
        };
        let held_whole = (whole.iter_mut()).filter(|own| pass.looks_up.as_ref() != Some(&own.0));
        for (table, bytes) in split.iter_mut().chain(held_whole) {
            if pass.holds_all_columns && *bytes > 0 {
                *bytes += of_table(table)?;
            }
        }
        if let Some(((_, bytes), table)) = split.first_mut().zip(pass.looks_up.as_ref()) {
            *bytes += of_table(table)?;
        }
        Ok(Self::new(pass.scope.clone(), split, whole))
    }

    /// A table that is also looked up in has to stay whole.
    fn new(scope: Scope, split: Held, whole: Held) -> Self {
        let is_looked_up = split
            .iter()
            .any(|(table, _)| whole.iter().any(|(other, _)| other == table));
        let demand = Self {
            scope,
            split,
            whole,
            partly_keyed: Vec::new(),
        };
        if is_looked_up || demand.scope == Scope::Global {
            demand.undivided()
        } else {
            demand
        }
    }

    /// The same work, where nothing may be split.
    pub fn undivided(self) -> Self {
        Self::of_whole([self.split, self.whole].concat())
    }

    /// The same work, where the rows that are split take `bytes` together, and the others are looked
    /// up in.
    pub fn spreading(mut self, bytes: u64, views: &Views) -> Self {
        const LOOKED_UP: u32 = 100;
        let rows: u64 = self.split.iter().map(|own| rows(&own.0, views)).sum();
        let each = u32::try_from(bytes.div_ceil(rows.max(1))).unwrap_or(u32::MAX);
        self.split.iter_mut().for_each(|own| own.1 = each);
        self.whole.iter_mut().for_each(|own| own.1 = LOOKED_UP);
        self
    }

    pub fn of_whole(whole: Held) -> Self {
        Self {
            scope: Scope::Global,
            split: Held::new(),
            whole,
            partly_keyed: Vec::new(),
        }
    }

    pub fn bytes(&self, views: &Views) -> u64 {
        bytes(&self.split, views) + bytes(&self.whole, views)
    }

    /// Such as `12,000 rows of orders`.
    pub fn describe_whole(&self, views: &Views) -> String {
        let largest = self
            .whole
            .iter()
            .max_by_key(|held| bytes(std::slice::from_ref(held), views));
        largest.map_or(String::new(), |(table, _)| {
            format!(
                "{} of {}",
                words::counted(rows(table, views), "row"),
                table.trim_start_matches('#')
            )
        })
    }
}

fn of_all_columns(rows: &LazyFrame) -> Result<u32> {
    Ok(2 * row_bytes(rows, |_| true)?)
}

pub(super) fn rows(table: &str, views: &Views) -> u64 {
    views.get(table).map_or(0, |view| row_count(&view.parts))
}

pub(super) fn bytes(held: &[(String, u32)], views: &Views) -> u64 {
    held.iter()
        .map(|(table, bytes)| rows(table, views) * u64::from(*bytes))
        .sum()
}
