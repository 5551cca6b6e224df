//! What tables, steps and alerts may be called.

use marketkit_core::{Error, Result, words};
use marketkit_store::LOG_TABLES;

pub const REJECTS: &str = "rejects";
pub const RECONCILIATION: &str = "reconciliation";

pub fn is_built_in(table: &str) -> bool {
    [REJECTS, RECONCILIATION].contains(&table) || LOG_TABLES.iter().any(|(name, _)| *name == table)
}

pub fn check_name(name: &str) -> Result<()> {
    if name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    {
        return Ok(());
    }
    Err(
        Error::usage(format!("{} cannot be a name", words::quoted(name)))
            .fix("use lower-case letters, digits and `_`, starting with a letter"),
    )
}

pub(crate) fn check_table_name(name: &str) -> Result<()> {
    if is_built_in(name) {
        return Err(
            Error::usage(format!("`{name}` is a table that marketkit writes itself"))
                .fix("choose another name"),
        );
    }
    check_name(name)
}
