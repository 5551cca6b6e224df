//! What a file may hold, and the errors for one that cannot be read.

use marketkit_core::Error;

pub(crate) const MAX_ROW_BYTES: usize = 4 << 20;
pub(crate) const MAX_COLUMNS: usize = 2_000;

pub(super) fn not_a_table(cause: &str) -> Error {
    Error::failed(cause).fix("export the data as CSV, xlsx, Parquet or JSON Lines")
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the file cannot be read: {cause}"))
        .fix("check that it is complete and readable, or export it again")
}

pub(super) fn too_long(line: u64) -> Error {
    Error::failed(format!(
        "line {line}: a row is longer than {} MB, the limit",
        MAX_ROW_BYTES >> 20
    ))
    .fix("look for a quote that is never closed, or for missing line ends")
}

pub(super) fn too_wide(line: u64) -> Error {
    Error::failed(format!(
        "line {line}: there are more than {MAX_COLUMNS} columns, the limit"
    ))
    .fix("export fewer columns")
}
