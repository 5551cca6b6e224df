//! The parts of a stage's work, each of which says how it can be split.

use polars::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Error, Result, Scope, Tables, frame};

type Work<'a> = Box<dyn Fn(&Tables<LazyFrame>, &Context) -> Result<Tables<LazyFrame>> + 'a>;
pub(crate) type End<'a> = Box<dyn Fn(&Context) -> Option<i64> + 'a>;
type Merge<'a> = Box<dyn Fn(LazyFrame, &Context) -> Option<LazyFrame> + 'a>;

/// One of [`Stage::passes`](crate::Stage::passes). Its work sees the step's inputs and the tables
/// of earlier passes, and returns new tables. Their names start with `#`, which no table of a
/// project does.
#[must_use]
pub struct Pass<'a> {
    /// Which rows of the `split` tables it must see together. After a split, each new table has the
    /// rows of all parts.
    pub scope: Scope,
    /// The tables that its scope is about, each with the bytes that it holds for a row.
    pub split: Vec<(String, u32)>,
    /// The same for the tables that it needs whole.
    pub whole: Vec<(String, u32)>,
    /// What it does.
    pub work: Work<'a>,
    /// See [`Pass::merging`].
    pub merge: Option<Merge<'a>>,
    /// See [`Pass::kept`].
    pub is_kept: bool,
    /// See [`Pass::until`].
    pub until: Option<(&'static str, End<'a>)>,
    /// See [`Pass::adding_up`].
    pub sums: Vec<(&'static str, &'static [&'static str])>,
    /// See [`Pass::only_adding_up`].
    pub only_adds_up: bool,
    /// See [`Pass::holding_all_columns`].
    pub holds_all_columns: bool,
    /// See [`Pass::looking_up`].
    pub looks_up: Option<String>,
    /// See [`Pass::only_to_split`].
    pub is_only_to_split: bool,
}

impl<'a> Pass<'a> {
    /// The table of a [mergeable](Pass::merging) pass.
    pub const MERGED: &'static str = "#totals";

    /// How the names of the sums start, in a pass that [only adds up](Pass::only_adding_up).
    pub const SUM: &'static str = "#sum ";

    /// A pass that reads no table yet.
    pub fn new(
        scope: Scope,
        work: impl Fn(&Tables<LazyFrame>, &Context) -> Result<Tables<LazyFrame>> + 'a,
    ) -> Self {
        Self {
            scope,
            split: Vec::new(),
            whole: Vec::new(),
            work: Box::new(work),
            merge: None,
            is_kept: false,
            until: None,
            sums: Vec::new(),
            only_adds_up: false,
            holds_all_columns: false,
            looks_up: None,
            is_only_to_split: false,
        }
    }

    /// Adds a table that the scope is about.
    pub fn over(mut self, table: &str, bytes_per_row: u32) -> Self {
        self.split.push((table.into(), bytes_per_row));
        self
    }

    /// Adds a table that is needed whole.
    pub fn with(mut self, table: &str, bytes_per_row: u32) -> Self {
        self.whole.push((table.into(), bytes_per_row));
        self
    }

    /// The same for one of which it holds no columns, but for a row beside each of its first table's.
    pub fn looking_up(self, table: &str, bytes_per_row: u32) -> Self {
        Self {
            looks_up: Some(table.into()),
            ..self.with(table, bytes_per_row)
        }
    }

    /// Says that it also holds every column twice, of the tables for which it holds anything.
    pub fn holding_all_columns(self) -> Self {
        Self {
            holds_all_columns: true,
            ..self
        }
    }

    /// Says that it only serves to split the work, and is left out where all is done at once. The
    /// stage then does without its tables.
    pub fn only_to_split(self) -> Self {
        Self {
            is_only_to_split: true,
            ..self
        }
    }

    /// For a pass by key that reads the run's time only as [`Pass::until`] says. Its tables are
    /// then kept from run to run, and only the keys that changed are redone, as long as the tables
    /// that it needs whole stay the same. Each row that it makes must follow from one key's rows,
    /// unless its table is [added up](Pass::adding_up).
    pub fn kept(self) -> Self {
        Self {
            is_kept: true,
            ..self
        }
    }

    /// Says that a [kept](Pass::kept) pass passes over the rows of its first table whose time in
    /// `column` is not before `end`, where that gives one. As the end moves on, the rows that it
    /// reaches count as new.
    pub fn until(self, column: &'static str, end: impl Fn(&Context) -> Option<i64> + 'a) -> Self {
        Self {
            until: Some((column, Box::new(end))),
            ..self
        }
    }

    /// Says that the `columns` of a [kept](Pass::kept) pass's `table` are exact sums over all keys,
    /// by its other columns. A row in which they are all zero is as good as none.
    pub fn adding_up(mut self, table: &'static str, columns: &'static [&'static str]) -> Self {
        self.sums.push((table, columns));
        self
    }

    /// For a pass by key or by row that can be [kept](Pass::kept), and all of whose tables are
    /// [added up](Pass::adding_up), in the columns that start with [`Pass::SUM`]. The order of its
    /// rows then has no say.
    pub fn only_adding_up(self) -> Self {
        Self {
            only_adds_up: true,
            ..self.kept()
        }
    }

    /// Whether it [adds up](Pass::adding_up) this `column` of `table`.
    pub fn adds_up(&self, table: &str, column: &str) -> bool {
        (self.only_adds_up && column.starts_with(Self::SUM))
            || (self.sums.iter()).any(|own| own.0 == table && own.1.contains(&column))
    }

    /// For a stage's first pass, if it can be [kept](Pass::kept), is over the main input and
    /// returns just [`Pass::MERGED`]. `merge` combines its rows from earlier and from added input
    /// rows, where that equals working on them together, so that no old row is read.
    pub fn merging(self, merge: impl Fn(LazyFrame, &Context) -> Option<LazyFrame> + 'a) -> Self {
        Self {
            merge: Some(Box::new(merge)),
            ..self.kept()
        }
    }

    /// `tables` with those that each of `passes` makes in turn, on all rows at once.
    pub fn run_all(
        passes: &[Self],
        mut tables: Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        for pass in passes.iter().filter(|pass| !pass.is_only_to_split) {
            let made = (pass.work)(&tables, context)?;
            tables.0.extend(made.0);
        }
        Ok(tables)
    }
}

/// A value as a table of one row, for a later pass.
pub fn note(value: &impl Serialize) -> Result<LazyFrame> {
    Ok(DataFrame::new_infer_height(vec![frame::text_column(
        "note",
        [serde_json::to_string(value)?],
    )])?
    .lazy())
}

impl Tables<LazyFrame> {
    /// The values of a table of [`note`]s. A pass that is not global may have left any number.
    pub fn notes<T: DeserializeOwned>(&self, table: &str) -> Result<Vec<T>> {
        let rows = self.get(table)?.collect()?;
        rows.column("note")?
            .str()?
            .iter()
            .flatten()
            .map(|text| Ok(serde_json::from_str(text)?))
            .collect()
    }

    /// The [`note`] of a global pass.
    pub fn note<T: DeserializeOwned>(&self, table: &str) -> Result<T> {
        self.notes(table)?
            .pop()
            .ok_or_else(|| Error::failed(format!("the table `{table}` is empty")))
    }
}
