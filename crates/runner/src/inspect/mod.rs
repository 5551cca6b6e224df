//! Commands that only look: `check`, `query`, `history`, `explain` and `diff`.

mod check;
mod diff;
mod explain;
mod files;
mod neighbours;
mod query;

use marketkit_core::Section;

pub use check::{Chain, ChainLink};
pub use query::in_query;
