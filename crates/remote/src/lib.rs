//! PostgreSQL tables and S3 objects, as files that are fetched and as places to export to.
//!
//! What is fetched goes through the same reader as any file, and so gives the same rows.
//! Credentials come from the environment, and no error has them.

mod connection;
mod item;
mod postgres;
mod s3;

use marketkit_core::{Error, Result};
use tempfile::TempPath;

pub use connection::is_local;
pub use item::{FetchOptions, Item};
pub use postgres::Table;
pub use s3::Objects;

/// A source's or an export's `path` that is not on this machine.
pub enum Remote {
    Table(Table),
    Objects(Objects),
}

/// Whether `path` is meant for [`Remote::parse`].
pub fn is_remote(path: &str) -> bool {
    ["postgres://", "postgresql://", "s3://"]
        .iter()
        .any(|scheme| path.starts_with(scheme))
}

/// Refuses `text` if it has a database's or a bucket's address with a secret in it. The error shows
/// none of the text.
pub fn refuse_secrets(text: &str) -> Result<()> {
    let has_secret = |address: &str| {
        // People leave a space or a slash in a password unescaped.
        let word = address
            .split(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let authority = address
            .split(['/', '?', '"', '\n'])
            .next()
            .unwrap_or_default();
        let has_login = |text: &str| {
            text.rsplit_once('@')
                .is_some_and(|(user, _)| user.contains(':') && !user.contains("?table="))
        };
        has_login(word) || has_login(authority) || word.contains("password=")
    };
    let lower = text.to_lowercase();
    if !["postgres://", "postgresql://", "s3://"]
        .iter()
        .flat_map(|scheme| lower.split(scheme).skip(1))
        .any(has_secret)
    {
        return Ok(());
    }
    Err(
        Error::usage("an address has a password in it, and a project's files belong in git")
            .fix("take it out, and set PGPASSWORD, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
    )
}

impl Remote {
    /// `None` for a path on this machine.
    pub fn parse(path: &str) -> Result<Option<Self>> {
        refuse_secrets(path)?;
        let parsed = match path.strip_prefix("s3://") {
            Some(rest) => Objects::parse(rest).map(Self::Objects),
            None if is_remote(path) => Table::parse(path).map(Self::Table),
            None => return Ok(None),
        };
        parsed.map(Some).map_err(|error| error.about("path"))
    }

    /// Every item, from one state of a table.
    pub fn fetch(&self, options: FetchOptions) -> Result<Vec<Item>> {
        match self {
            Self::Table(table) => table.fetch(options),
            Self::Objects(objects) => objects.fetch(options),
        }
    }

    /// Enough to tell the columns by, in files that end as the items' names do.
    pub fn sample(
        &self,
        is_listed: &dyn Fn(&str) -> bool,
        decimal_mark: char,
    ) -> Result<Vec<TempPath>> {
        match self {
            Self::Table(table) => table.sample(decimal_mark).map(|file| vec![file]),
            Self::Objects(objects) => objects.sample(is_listed),
        }
    }
}
