//! Commands that only look: `check`, `query`, `history`, `explain` and `diff`.

mod check;
mod diff;
mod explain;
mod query;

use marketkit_core::polars::prelude::DataFrame;

pub use check::{Chain, ChainLink};

/// A table with a line that says what it is.
pub struct Section {
    pub title: String,
    pub rows: DataFrame,
}
