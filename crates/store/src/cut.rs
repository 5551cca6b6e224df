//! A table as of a time.

use marketkit_core::prelude::*;

/// Hides the rows whose time is at or after `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub column: String,
    pub end: i64,
}

impl Cut {
    pub fn keeps(&self) -> Expr {
        let time = || frame::named(&self.column);
        calendar::is_before(time(), self.end).or(time().is_null())
    }

    /// The opposite, but null for a row without a time.
    pub fn hides(&self) -> Expr {
        calendar::is_from(frame::named(&self.column), self.end)
    }
}
