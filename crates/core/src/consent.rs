//! What a stage that decides on consent and the runner, which records opt-outs, tell each other.

use std::fmt;

use polars::prelude::DataFrame;

/// Where people's wishes are written, and how to read them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsentRules {
    /// Tables whose columns of consent and of opt-outs count.
    pub records: Vec<String>,
    /// Tables of people who must not be contacted.
    pub lists: Vec<String>,
    /// More columns in which only a yes allows contact.
    pub consent_columns: Vec<String>,
    /// More columns in which anything but a no forbids it.
    pub opt_out_columns: Vec<String>,
    /// Columns that are neither, despite their names.
    pub ignore: Vec<String>,
    /// Whether everyone who has not said no counts as having said yes.
    pub is_assumed: bool,
    /// The two letters of the country of people who have none.
    pub country: Option<&'static str>,
}

/// The opt-outs that a project has recorded, as it stores them. `marketkit-contacts` reads them.
#[derive(Clone)]
pub struct StoredOptOuts {
    /// The key of their hashes.
    pub key: [u8; 16],
    /// Changes whenever the rows do.
    pub version: String,
    /// A row for each hash.
    pub rows: DataFrame,
}

impl fmt::Debug for StoredOptOuts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredOptOuts({})", self.version)
    }
}
