//! The rows that an export may let out, and which file each goes to.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Field, Result, contact, frame, require_fields, words};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Parts, Store, row_count};
use serde_json::json;

use crate::Project;
use crate::project::config::ExportSpec;

const BATCH_ROWS: u64 = 500_000;
const MOST_FILES: usize = 1_000;

/// The people whom the project's jobs suppress.
pub(super) struct Barred {
    lists: BTreeMap<String, Parts>,
    /// A job whose list is missing or out of date.
    unsure: Option<String>,
    keys: OnceCell<Result<PlHashSet<String>>>,
}

impl Barred {
    pub fn new(project: &Project, store: &Store, failed: &BTreeSet<&String>) -> Result<Self> {
        let mut barred = Self { lists: BTreeMap::new(), unsure: None, keys: OnceCell::new() };
        for (job, table) in project.jobs.iter().filter_map(|job| Some((&job.name, job.file.suppresses.as_ref()?))) {
            match store.current(table)?.filter(|_| !failed.contains(job)) {
                Some(list) => _ = barred.lists.insert(table.clone(), list.parts),
                None => barred.unsure = Some(job.clone()),
            }
        }
        Ok(barred)
    }

    fn keys(&self, store: &Store) -> Result<&PlHashSet<String>> {
        let read = || {
            let mut keys = PlHashSet::new();
            for parts in self.lists.values() {
                let list = frame::collect(store.files.scan(parts)?.select([col(contact::KEY_COLUMN)]))?;
                keys.extend(frame::texts(&list, contact::KEY_COLUMN)?.into_iter().flatten().map(str::to_owned));
            }
            Ok(keys)
        };
        self.keys.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    fn allows(&self, store: &Store, rows: &DataFrame) -> Result<Vec<bool>> {
        let (barred, mut allowed) = (self.keys(store)?, vec![true; rows.height()]);
        for column in rows.columns().iter().filter(|_| !barred.is_empty() || self.unsure.is_some()) {
            let keys = contact::keys(column)?;
            if let Some(job) = self.unsure.as_ref().filter(|_| keys.iter().any(Option::is_some)) {
                return Err(Error::failed(format!(
                    "it names people, and the job `{job}` has not said who must not be contacted"
                ))
                .fix("run that job to its end first: `marketkit run` runs all"));
            }
            allowed
                .iter_mut()
                .zip(keys)
                .for_each(|(allowed, key)| *allowed &= key.is_none_or(|key| !barred.contains(&key)));
        }
        Ok(allowed)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub store: &'a Store,
    pub spec: &'a ExportSpec,
    pub parts: &'a Parts,
    pub barred: &'a Barred,
    /// As [`Due::rewrites`](super::Due::rewrites).
    pub rewrites: bool,
}

impl Outgoing<'_> {
    /// Changes whenever the rows may.
    pub fn basis(&self) -> String {
        fingerprint(json!([self.parts, self.barred.lists, self.barred.unsure, self.spec.leave_out]).to_string())
    }

    /// The column whose values name the files.
    fn split_by(&self) -> Option<&str> {
        Some(self.spec.path.as_ref()?.split_once('{')?.1.split_once('}')?.0)
    }

    /// Each file's path, and the test of its rows.
    pub fn files(&self, path: &str) -> Result<BTreeMap<String, Expr>> {
        let Some(column) = self.split_by() else { return Ok([(path.into(), lit(true))].into()) };
        let (rows, name) =
            (self.store.files.scan(self.parts)?, frame::named(column).cast(DataType::String).fill_null(lit("")));
        require_fields(&frame::schema_of(&rows)?, &[Field::any(column).named_by("path")])?;
        let (values, mut files) = (frame::collect(rows.select([name.clone().unique()]))?, BTreeMap::new());
        for value in frame::texts(&values, column)?.into_iter().flatten() {
            // A value cannot choose its folder, or clash where file names ignore letter case.
            let safe: String = value
                .to_lowercase()
                .chars()
                .take(60)
                .map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' })
                .collect();
            let file = path.replacen(&format!("{{{column}}}"), if safe.is_empty() { "_" } else { &safe }, 1);
            if files.insert(file.clone(), name.clone().eq(lit(value))).is_some() || files.len() > MOST_FILES {
                let cause = format!(
                    "two values of `{column}` give the file {}, or there are over {MOST_FILES}",
                    words::quoted(&file)
                );
                return Err(Error::failed(cause).fix("split by another column").about("path"));
            }
        }
        Ok(files)
    }

    /// At least one, each as from [`Outgoing::allowed`].
    pub fn batches(&self, is_kept: Expr) -> impl Iterator<Item = Result<(DataFrame, usize)>> {
        let batch = move |start: u64| {
            self.allowed(
                self.store.files.scan(self.parts)?.slice(start as i64, BATCH_ROWS as IdxSize).filter(is_kept.clone()),
            )
        };
        (0..row_count(self.parts).max(1)).step_by(BATCH_ROWS as usize).map(batch)
    }

    /// What may leave of `rows`, and how many of them name someone who is barred. The list of those can itself be exported.
    pub fn allowed(&self, rows: LazyFrame) -> Result<(DataFrame, usize)> {
        let mut rows = frame::collect(rows)?;
        let (all, behind) = (rows.height(), self.spec.leave_out.iter().map(String::as_str).chain(self.split_by()));
        require_fields(
            rows.schema(),
            &behind.clone().map(|name| Field::any(name).named_by("leave_out")).collect::<Vec<_>>(),
        )?;
        if !self.barred.lists.contains_key(&self.spec.table) {
            rows = rows.filter(&BooleanChunked::from_slice("".into(), &self.barred.allows(self.store, &rows)?))?;
        }
        Ok((rows.drop_many(behind), all - rows.height()))
    }
}
