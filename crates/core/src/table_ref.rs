//! A table, or a part of its history, as an input names it.

use std::fmt;

/// Its text form, such as `prices@as_of 4`, is what [`crate::Input::table`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRef {
    /// The table's name, without any `@`.
    pub name: String,
    /// The part of its history that is meant.
    pub version: Version,
}

/// Snapshots are named by an id, `head` (the start of history), `tail` (its newest) or a
/// `$variable`; for [`Version::AsOf`], also by `previous` or `published`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    /// The table as it is now.
    Current,
    /// The table as it was at a snapshot.
    AsOf(String),
    /// The rows that were added after the first snapshot, up to and including the second.
    Between(String, String),
    /// A row for each snapshot.
    History,
}

impl TableRef {
    /// Reads the text form. Text that names no version is all name.
    pub fn parse(text: &str) -> Self {
        let (name, version) = text.split_once('@').unwrap_or((text, ""));
        let version = match version.split(' ').collect::<Vec<_>>().as_slice() {
            ["as_of", snapshot] => Version::AsOf(snapshot.to_string()),
            ["between", after, until] => Version::Between(after.to_string(), until.to_string()),
            ["history"] => Version::History,
            _ => {
                return Self {
                    name: text.into(),
                    version: Version::Current,
                };
            }
        };
        Self {
            name: name.into(),
            version,
        }
    }
}

impl fmt::Display for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match &self.version {
            Version::Current => Ok(()),
            Version::AsOf(snapshot) => write!(f, "@as_of {snapshot}"),
            Version::Between(after, until) => write!(f, "@between {after} {until}"),
            Version::History => f.write_str("@history"),
        }
    }
}
