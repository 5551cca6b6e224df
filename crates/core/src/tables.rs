//! The tables that go into a stage, and those that come out.

use std::collections::BTreeMap;

use polars::prelude::{DataFrame, IntoLazy, LazyFrame, Schema};

use crate::{Error, Result, frame};

/// What every library call takes as a table: a `DataFrame` or a `LazyFrame`, owned or borrowed.
pub trait IntoFrame: Sized {
    /// As a plan. No rows are copied.
    fn into_plan(self) -> LazyFrame;

    /// As rows in memory.
    fn into_rows(self) -> Result<DataFrame> {
        frame::collect(self.into_plan())
    }
}

impl IntoFrame for LazyFrame {
    fn into_plan(self) -> LazyFrame {
        self
    }
}

impl IntoFrame for DataFrame {
    fn into_plan(self) -> LazyFrame {
        self.lazy()
    }

    fn into_rows(self) -> Result<DataFrame> {
        Ok(self)
    }
}

impl<T: IntoFrame + Clone> IntoFrame for &T {
    fn into_plan(self) -> LazyFrame {
        self.clone().into_plan()
    }

    fn into_rows(self) -> Result<DataFrame> {
        self.clone().into_rows()
    }
}

/// Frames or schemas by table name.
#[derive(Clone, Debug)]
pub struct Tables<T>(pub BTreeMap<String, T>);

/// The columns of each table.
pub type Schemas = Tables<Schema>;

impl<T: Clone> Tables<T> {
    /// From names and tables.
    pub fn of<const N: usize>(tables: [(&str, T); N]) -> Self {
        tables
            .into_iter()
            .map(|(name, table)| (name.to_owned(), table))
            .collect()
    }

    /// An error if there is no such table.
    pub fn get(&self, table: &str) -> Result<T> {
        self.optional(table)
            .ok_or_else(|| Error::usage(format!("the table `{table}` was not given")))
    }

    /// A table that need not be there.
    pub fn optional(&self, table: &str) -> Option<T> {
        self.0.get(table).cloned()
    }
}

impl Schemas {
    /// The table without rows.
    pub fn empty(&self, table: &str) -> Result<LazyFrame> {
        Ok(DataFrame::empty_with_schema(&self.get(table)?).lazy())
    }
}

impl<T> FromIterator<(String, T)> for Tables<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(tables: I) -> Self {
        Self(tables.into_iter().collect())
    }
}

/// A stage's own table, and its side tables.
#[derive(Clone, Debug)]
pub struct Outputs<T> {
    /// Its own.
    pub main: T,
    /// The others, each with the parameter that names it.
    pub side: Vec<(&'static str, T)>,
}

impl<T> Outputs<T> {
    /// Without side tables.
    pub fn only(main: T) -> Self {
        Self {
            main,
            side: Vec::new(),
        }
    }

    /// Adds the side table of an [output](crate::TableParameter::output) parameter.
    #[must_use]
    pub fn with_side(mut self, parameter: &'static str, table: T) -> Self {
        self.side.push((parameter, table));
        self
    }

    /// Changes each table.
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Outputs<U> {
        let main = change(self.main);
        Outputs {
            main,
            side: self
                .side
                .into_iter()
                .map(|(parameter, table)| (parameter, change(table)))
                .collect(),
        }
    }

    /// Changes each table, unless that fails for one.
    pub fn try_map<U>(self, change: impl Fn(T) -> Result<U>) -> Result<Outputs<U>> {
        let mut changed = Outputs::only(change(self.main)?);
        for (parameter, table) in self.side {
            changed.side.push((parameter, change(table)?));
        }
        Ok(changed)
    }

    /// The stage's own table first.
    pub fn into_vec(self) -> Vec<T> {
        std::iter::once(self.main)
            .chain(self.side.into_iter().map(|(_, table)| table))
            .collect()
    }
}
