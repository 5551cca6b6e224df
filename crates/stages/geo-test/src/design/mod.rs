//! The stages that design a test.
//!
//! The best of many sets looks better than it is. So sets are picked on the early part of the
//! history, and their power is measured on the rest.

mod findings;
mod power;
mod search;

pub use power::Power;
pub use search::Search;

/// The periods that the search may read, of a history of `before`. No test is longer than the rest.
fn searched(before: usize) -> usize {
    before - before / 3
}
