//! What a job file says of an export. The doc comments are the book's reference.

use std::path::Path;

use marketkit_core::prelude::*;
use marketkit_remote::{Remote, is_remote};
use marketkit_store::rows::fingerprint;
use serde_json::json;

use super::file::{Format, resolved};
use crate::web;

pub(super) const KEY_PREFIX: &str = "export/";
const MAX_BATCH_ROWS: usize = 100_000;
const MAX_RETRIES: u32 = 100;

/// One table, and one destination.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportSpec {
    /// The table.
    pub table: String,
    /// A file, from the project's folder, that ends in .csv, .jsonl, .parquet or .xlsx. With a
    /// `{column}` in it, each of that column's values gets a file. Or the same after `s3://`, or a
    /// table as `postgres://user@host/database?table=NAME`.
    pub path: Option<String>,
    /// Columns that stay behind.
    #[serde(default)]
    pub leave_out: Vec<String>,
    /// The rows tell of nobody, although they are made from people's. In a project with opt-outs,
    /// they then need no id.
    #[serde(default)]
    pub anonymous: bool,
    /// A URL to post the rows to as JSON.
    pub url: Option<String>,
    /// The environment variable that holds such a URL, for one that is a secret.
    pub url_env: Option<String>,
    /// The environment variable that holds a bearer token.
    pub token_env: Option<String>,
    /// Post only the rows that are new or have changed, and not the whole table.
    #[serde(default)]
    pub only_changed: bool,
    /// The rows in one request, up to 100,000.
    #[serde(default = "five_hundred")]
    pub batch_rows: usize,
    /// How often a request is tried again after no answer, or a status of 408, 429 or 5xx.
    #[serde(default = "five")]
    pub retries: u32,
    /// The wait before the first retry, unless the server names one in `Retry-After`. It doubles
    /// each time.
    #[serde(default = "one_second")]
    pub retry_wait: Span,
}

fn five_hundred() -> usize {
    500
}

fn five() -> u32 {
    5
}

fn one_second() -> Span {
    Span::seconds(1)
}

impl ExportSpec {
    /// Whether it goes to a file on this machine.
    pub fn is_local(&self) -> bool {
        self.path.as_ref().is_some_and(|path| !is_remote(path))
    }

    pub fn destination(&self) -> String {
        let server = || {
            Some(format!(
                "the server {}",
                web::parse_url(self.url.as_ref()?)?.host_str()?
            ))
        };
        self.path.clone().or_else(server).unwrap_or_else(|| {
            format!("the URL in {}", self.url_env.as_deref().unwrap_or_default())
        })
    }

    /// `sources` are the paths that the project in `root` reads.
    pub fn check(&self, root: &Path, sources: &[&str]) -> Result<()> {
        let refuse =
            |key: &str, cause: &str, fix: &str| Err(Error::usage(cause).fix(fix).about(key));
        match (&self.path, &self.url, &self.url_env) {
            (Some(_), None, None) if self.only_changed || self.token_env.is_some() => refuse(
                "path",
                "a file always gets the whole table, and needs no token",
                "remove `only_changed` and `token_env`",
            ),
            (Some(path), None, None) => {
                if is_among_inputs(root, &resolved(root, path), sources) {
                    return refuse(
                        "path",
                        "the export would write among the files that the project reads",
                        "write to another folder, such as exports/",
                    );
                }
                match Remote::parse(path)? {
                    Some(Remote::Table(_)) if path.contains('{') => refuse(
                        "path",
                        "a table cannot be split by a column",
                        "take the `{…}` out",
                    ),
                    Some(Remote::Table(_)) => Ok(()),
                    _ => Format::of(path).map(drop),
                }
            }
            (None, Some(url), None)
                if web::parse_url(url).is_none_or(|url| url.password().is_some()) =>
            {
                refuse(
                    "url",
                    "this is not an http or https URL without a password",
                    "correct it; a secret one goes in the environment, as `url_env`",
                )
            }
            (None, Some(_), None) | (None, None, Some(_))
                if !(1..=MAX_BATCH_ROWS).contains(&self.batch_rows)
                    || self.retries > MAX_RETRIES =>
            {
                refuse(
                    "batch_rows",
                    "`batch_rows` or `retries` is out of range",
                    "give 1 to 100,000 rows, and up to 100 retries",
                )
            }
            (None, Some(_), None) | (None, None, Some(_)) => Ok(()),
            _ => refuse(
                "table",
                "an export has exactly one destination",
                "give one of `path`, `url` and `url_env`",
            ),
        }
    }

    pub(super) fn key(&self, job: &str) -> String {
        format!(
            "{KEY_PREFIX}{}/{}",
            job,
            fingerprint(json!([self.table, self.path, self.url, self.url_env]).to_string())
        )
    }
}

/// Whether a file at the absolute path `target` would lie in the warehouse of the project at
/// `root`, or be read by one of its sources, whose paths are `sources`.
pub fn is_among_inputs(root: &Path, target: &Path, sources: &[&str]) -> bool {
    let is_read = |read: &str| {
        target.starts_with(resolved(root, read))
            || glob::Pattern::new(&resolved(root, read).to_string_lossy())
                .is_ok_and(|pattern| pattern.matches_path(target))
    };
    // A source passes over a project that lies below its folder.
    let is_above = |read: &str| {
        target.starts_with(resolved(root, "."))
            && resolved(root, "..").starts_with(resolved(root, read))
    };
    is_read("warehouse")
        || sources
            .iter()
            .any(|source| is_read(source) && !is_above(source))
}
