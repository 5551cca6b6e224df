//! Commands that only look: `check`, `query`, `history`, `explain` and `diff`.

mod check;
mod diff;
mod explain;
mod query;

use marketkit_core::Section;

pub use check::{Chain, ChainLink};
