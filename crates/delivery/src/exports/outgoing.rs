//! The rows that an export may let out, and which file each goes to.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Parts, Store, row_count};
use serde_json::json;

use super::screen::{Screen, untraceable};
use super::spec::ExportSpec;
use super::traced::Traced;

const BATCH_ROWS: u64 = 500_000;
const MAX_FILES: usize = 1_000;

/// What an export's settings say of its rows and files.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Target {
    pub table: String,
    pub path: Option<String>,
    pub leave_out: Vec<String>,
    pub anonymous: bool,
}

impl Target {
    pub fn of(spec: &ExportSpec) -> Self {
        Self {
            table: spec.table.clone(),
            path: spec.path.clone(),
            leave_out: spec.leave_out.clone(),
            anonymous: spec.anonymous,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub store: &'a Store,
    pub target: &'a Target,
    pub parts: &'a Parts,
    pub traced: &'a Traced,
    pub screen: &'a Screen<'a>,
    /// It is taking people out of what is already there. Rows that cannot be traced then go, and
    /// are not refused.
    pub is_rewrite: bool,
}

impl Outgoing<'_> {
    /// Changes whenever the rows may.
    pub fn basis(&self) -> String {
        fingerprint(json!([self.parts, self.screen.basis(), self.target, self.traced]).to_string())
    }

    /// The column whose values name the files.
    fn split_by(&self) -> Option<&str> {
        Some(
            self.target
                .path
                .as_ref()?
                .split_once('{')?
                .1
                .split_once('}')?
                .0,
        )
    }

    /// Whether the files are named after people. Someone who is left out then has none, not even an
    /// empty one.
    pub fn names_people(&self) -> bool {
        self.split_by()
            .is_some_and(|column| self.traced.telling.contains(column))
    }

    /// Each file's path, and the test of its rows.
    pub fn files(&self, path: &str) -> Result<BTreeMap<String, Expr>> {
        let Some(column) = self.split_by() else {
            return Ok([(path.into(), lit(true))].into());
        };
        let (rows, name) = (
            self.store.files.scan(self.parts)?,
            frame::named(column)
                .cast(DataType::String)
                .fill_null(lit("")),
        );
        require_fields(
            &frame::schema_of(&rows)?,
            &[Field::any(column).named_by("path")],
        )?;
        let rows = if self.names_people() {
            self.screened(frame::collect(rows)?)?.lazy()
        } else {
            rows
        };
        let (values, mut files) = (
            frame::collect(rows.select([name.clone().unique()]))?,
            BTreeMap::new(),
        );
        for value in frame::texts(&values, column)?.into_iter().flatten() {
            // A value cannot choose its folder, or clash where file names ignore letter case.
            let safe: String = value
                .to_lowercase()
                .chars()
                .take(60)
                .map(|c| {
                    if c.is_alphanumeric() || c == '-' {
                        c
                    } else {
                        '_'
                    }
                })
                .collect();
            let safe = if safe.is_empty() || (cfg!(windows) && is_device_name(&safe)) {
                safe + "_"
            } else {
                safe
            };
            let file = path.replacen(&format!("{{{column}}}"), &safe, 1);
            if files
                .insert(file.clone(), name.clone().eq(lit(value)))
                .is_some()
                || files.len() > MAX_FILES
            {
                let cause = format!(
                    "two values of `{column}` give the file {}, or there are over {MAX_FILES}",
                    words::quoted(&file)
                );
                return Err(Error::failed(cause)
                    .fix("split by another column")
                    .about("path"));
            }
        }
        Ok(files)
    }

    /// At least one, each as from [`Outgoing::allowed`].
    pub fn batches(&self, is_kept: Expr) -> impl Iterator<Item = Result<(DataFrame, usize)>> {
        let batch = move |start: u64| {
            self.allowed(
                self.store
                    .files
                    .scan(self.parts)?
                    .slice(start as i64, BATCH_ROWS as IdxSize)
                    .filter(is_kept.clone()),
            )
        };
        (0..row_count(self.parts).max(1))
            .step_by(BATCH_ROWS as usize)
            .map(batch)
    }

    /// What may leave of `rows`, and how many of them name someone who is suppressed.
    pub fn allowed(&self, rows: LazyFrame) -> Result<(DataFrame, usize)> {
        let rows = frame::collect(rows)?;
        let (all, behind) = (
            rows.height(),
            self.target
                .leave_out
                .iter()
                .map(String::as_str)
                .chain(self.split_by()),
        );
        require_fields(
            rows.schema(),
            &behind
                .clone()
                .map(|name| Field::any(name).named_by("leave_out"))
                .collect::<Vec<_>>(),
        )?;
        let rows = self.screened(rows)?;
        Ok((rows.drop_many(behind), all - rows.height()))
    }

    fn screened(&self, rows: DataFrame) -> Result<DataFrame> {
        match self.traced.is_untraceable && !self.target.anonymous {
            _ if !self.screen.is_on() || self.screen.is_list(&self.target.table) => Ok(rows),
            true if self.is_rewrite => Ok(rows.clear()),
            true => Err(untraceable(&self.target.table)),
            false => self.screen.apply(rows, self.traced),
        }
    }
}

/// On Windows, `con.csv` is the console.
fn is_device_name(name: &str) -> bool {
    let numbered = name.len() == 4 && name.ends_with(|c: char| c.is_ascii_digit());
    ["con", "prn", "aux", "nul"].contains(&name)
        || (numbered && (name.starts_with("com") || name.starts_with("lpt")))
}
