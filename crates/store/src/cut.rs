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
        calendar::is_before(frame::named(&self.column), self.end).fill_null(lit(true))
    }
}
