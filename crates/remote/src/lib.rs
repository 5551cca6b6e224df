//! PostgreSQL tables and S3 objects, as files that are fetched and as places to export to.
//!
//! What is fetched goes through the same reader as any file, and so gives the same rows. Credentials come from the
//! environment, and no error has them.

mod postgres;
mod s3;

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use marketkit_core::{Error, Result};
use tempfile::TempPath;

pub use postgres::Table;
pub use s3::Objects;

/// A source's or an export's `path` that is not on this machine.
pub enum Remote {
    Table(Table),
    Objects(Objects),
}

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
pub struct Wish<'a> {
    /// Whether an object's name is that of one of the source's files.
    pub is_listed: &'a dyn Fn(&str) -> bool,
    /// Whether the content is needed of the item with this name and stamp.
    pub is_wanted: &'a dyn Fn(&str, &str) -> bool,
    /// The source's, with which a table's numbers are then written. It is meant for numbers that are stored as text.
    pub decimal_mark: char,
    /// Where the files go.
    pub folder: &'a Path,
}

/// Whether `path` is meant for [`Remote::parse`].
pub fn is_remote(path: &str) -> bool {
    ["postgres://", "postgresql://", "s3://"].iter().any(|scheme| path.starts_with(scheme))
}

/// Refuses `text` if it has a database's or a bucket's address with a secret in it. The error shows none of the text.
pub fn refuse_secrets(text: &str) -> Result<()> {
    let has_secret = |address: &str| {
        // People leave a space or a slash in a password unescaped.
        let word = address.split(char::is_whitespace).next().unwrap_or_default();
        let authority = address.split(['/', '?', '"', '\n']).next().unwrap_or_default();
        let has_login =
            |text: &str| text.rsplit_once('@').is_some_and(|(user, _)| user.contains(':') && !user.contains("?table="));
        has_login(word) || has_login(authority) || word.contains("password=")
    };
    let lower = text.to_lowercase();
    if !["postgres://", "postgresql://", "s3://"].iter().flat_map(|scheme| lower.split(scheme).skip(1)).any(has_secret)
    {
        return Ok(());
    }
    Err(Error::usage("an address has a password in it, and a project's files belong in git")
        .fix("take it out, and set PGPASSWORD, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))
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
    pub fn fetch(&self, wish: Wish) -> Result<Vec<Item>> {
        match self {
            Self::Table(table) => table.fetch(wish),
            Self::Objects(objects) => objects.fetch(wish),
        }
    }

    /// Enough to tell the columns by, in files that end as the items' names do.
    pub fn sample(&self, is_listed: &dyn Fn(&str) -> bool, decimal_mark: char) -> Result<Vec<TempPath>> {
        match self {
            Self::Table(table) => table.sample(decimal_mark).map(|file| vec![file]),
            Self::Objects(objects) => objects.sample(is_listed),
        }
    }
}

/// A file in `folder` for the item `name`, which is removed when its path is dropped.
fn scratch(folder: &Path, name: &str) -> Result<(File, TempPath)> {
    let ending: String = name
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || ".-_".contains(*c))
        .take(100)
        .collect();
    let file = tempfile::Builder::new().suffix(&format!("-{ending}")).tempfile_in(folder);
    Ok(file.map_err(|error| Error::io("write in", folder, error))?.into_parts())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `error` with its causes, and without the values of the `secret` variables.
fn explain(error: &dyn std::error::Error, secret: &[&str]) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
        }
    }
    let text = secret.iter().filter_map(|name| variable(name)).fold(text, |text, secret| text.replace(&secret, "***"));
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(600).collect()
}

fn is_local(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
