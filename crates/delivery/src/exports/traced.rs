//! Whom a table's rows are about.

use std::collections::BTreeSet;

use marketkit_contacts::IdColumns;
use marketkit_core::prelude::*;
use marketkit_store::Snapshot;

/// What one table says of people. Each snapshot keeps it, since the query that made it may change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traced {
    pub columns: IdColumns,
    /// Its rows are about people, and no column says who each is.
    pub is_untraceable: bool,
    /// The columns that could tell who someone is.
    pub telling: BTreeSet<String>,
    /// A source has another way of naming its people, which the table has lost. So a row that names
    /// nobody may still be about someone.
    pub is_partial: bool,
}

impl Traced {
    const STAMP: &str = "people";

    pub fn stamp(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.origin[Self::STAMP] = serde_json::to_value(self)?;
        Ok(())
    }

    pub fn stamped_on(snapshot: &Snapshot) -> Result<Option<Self>> {
        Ok(snapshot
            .origin
            .get(Self::STAMP)
            .map(Self::deserialize)
            .transpose()?)
    }
}
