//! One source, with all that loading it depends on.

use std::collections::BTreeMap;
use std::path::Path;

use chrono::NaiveDate;
use marketkit_contacts::IdColumns;
use marketkit_core::prelude::*;
use marketkit_ingest::{Layouts, Reader, SourceSpec, subfolder};
use marketkit_store::{Files, Parts, Severity, Store};

use crate::elsewhere::Executors;
use crate::forgotten::Forgotten;

/// Raise it when the same file starts to load differently, so that files are read again.
pub(crate) const REVISION: u32 = 6;

pub type Notes = Vec<(Severity, String)>;

/// Is told how many rows of a source have been read.
pub trait LoadObserver: Sync {
    fn rows_read(&self, source: &str, rows: u64);
}

/// What all of a project's sources share.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// The folder from which relative paths start.
    pub root: &'a Path,
    pub layouts: &'a Layouts,
    pub timezone: Tz,
    /// An event after it is a reject.
    pub today: NaiveDate,
    pub max_reject_share: f64,
    /// The bytes that loading may hold.
    pub memory: u64,
    pub observer: &'a dyn LoadObserver,
    /// Where a source's larger files are read, if not here.
    pub executors: Option<&'a dyn Executors>,
}

impl<'a> Settings<'a> {
    pub fn reader(self, source: &'a str, spec: &'a SourceSpec) -> Reader<'a> {
        Reader {
            source,
            spec,
            layouts: self.layouts,
            folder: "",
            timezone: self.timezone,
            today: self.today,
        }
    }
}

pub struct Loader<'a> {
    pub source: &'a str,
    pub spec: &'a SourceSpec,
    pub(crate) settings: Settings<'a>,
    pub(crate) files: &'a Files,
    pub(crate) forgotten: Forgotten,
    pub(crate) corrections: Corrections,
}

/// For one source, the text of each corrected reject with its correction. It applies whenever that
/// text is read, so it outlasts other changes to the file.
#[derive(Default, Serialize, Deserialize)]
pub struct Corrections(pub BTreeMap<String, String>);

impl Corrections {
    pub fn key(source: &str) -> String {
        format!("corrections/{source}")
    }
}

/// Where the rows of newly read files are.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub rows: Parts,
    pub aside: Parts,
    pub rejects: Parts,
}

impl Stored {
    pub fn extend(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.aside.extend(other.aside);
        self.rejects.extend(other.rejects);
    }
}

impl<'a> Loader<'a> {
    pub fn new(
        settings: Settings<'a>,
        store: &'a Store,
        source: &'a str,
        spec: &'a SourceSpec,
    ) -> Result<Self> {
        let corrections = store.value(&Corrections::key(source))?;
        Ok(Self {
            source,
            spec,
            settings,
            files: &store.files,
            forgotten: Forgotten::read(store)?,
            corrections,
        })
    }

    pub fn reader(&self) -> Reader<'a> {
        self.settings.reader(self.source, self.spec)
    }

    pub(crate) fn id_columns(&self, schema: &Schema) -> IdColumns {
        let mut columns = IdColumns::of_headers(schema);
        self.forgotten
            .columns
            .get(self.source)
            .into_iter()
            .for_each(|known| columns.extend(known));
        columns
    }

    /// The subfolder of a file, for a source whose rows have it.
    pub(crate) fn folder_of(&self, path: &Path) -> String {
        if self.spec.period_start.is_some() {
            subfolder(self.settings.root, &self.spec.path, path)
        } else {
            String::new()
        }
    }
}
