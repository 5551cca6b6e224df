//! What is asked of a server, and what comes back.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use marketkit_core::{Error, Result};
use tempfile::TempPath;

/// An object, or some rows of a table.
pub struct Item {
    pub name: String,
    /// It changes whenever the content may have.
    pub stamp: String,
    pub modified: SystemTime,
    /// Its content, if that was wanted.
    pub file: Option<TempPath>,
}

/// What to fetch.
#[derive(Clone, Copy)]
pub struct FetchOptions<'a> {
    /// Whether an object's name is that of one of the source's files.
    pub is_listed: &'a dyn Fn(&str) -> bool,
    /// Whether the content is needed of the item with this name and stamp.
    pub is_wanted: &'a dyn Fn(&str, &str) -> bool,
    /// The source's, with which a table's numbers are then written. It is meant for numbers that
    /// are stored as text.
    pub decimal_mark: char,
    /// Where the files go.
    pub folder: &'a Path,
}

/// A file in `folder` for the item `name`, which is removed when its path is dropped.
pub(crate) fn scratch(folder: &Path, name: &str) -> Result<(File, TempPath)> {
    let ending: String = name
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || ".-_".contains(*c))
        .take(100)
        .collect();
    let file = tempfile::Builder::new()
        .suffix(&format!("-{ending}"))
        .tempfile_in(folder);
    Ok(file
        .map_err(|error| Error::io("write in", folder, error))?
        .into_parts())
}
