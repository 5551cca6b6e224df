//! Files read as a kind of source, for a program that has no project.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, Utc};
use marketkit_core::config;
use marketkit_core::prelude::*;
use marketkit_ingest::{Proposal, Reader, SourceKind, SourceSpec, list_files, propose};
use marketkit_runner::{Engine, Progress, Project, is_remote};
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::source::{as_flags, whole_path};
use crate::template::{built_in_kinds, kind_of};

/// How to read one source.
#[derive(Clone)]
pub struct Reading {
    /// What messages call it.
    pub source: String,
    /// Fields with their columns. An empty column means none.
    pub mapped: BTreeMap<String, String>,
    /// Keys of a source in `marketkit.toml`, such as `date_order`.
    pub settings: Map<String, Value>,
    pub timezone: Tz,
    pub now: DateTime<Utc>,
    /// It is told of the rows that are left out.
    pub observer: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl Reading {
    /// The table that a job would get from the file, folder or glob at `path`, as a source of this
    /// `kind`.
    pub fn files(&self, path: &str, kind: &str) -> Result<DataFrame> {
        let kinds = built_in_kinds()?;
        let Some((_, table)) = kinds.iter().find(|(name, _)| name == kind) else {
            let cause = format!("there is no kind of source {}", words::quoted(kind));
            return Err(
                Error::usage(cause).fix(words::suggest(kind, kinds.iter().map(|own| &own.0)))
            );
        };
        let proposal = self.propose(path, &kind_of(kind, table.clone())?, &self.mapped)?;
        Ok(self.load(proposal.spec)?.drop_many(frame::HIDDEN_COLUMNS))
    }

    pub(crate) fn propose(
        &self,
        path: &str,
        kind: &SourceKind,
        mapped: &BTreeMap<String, String>,
    ) -> Result<Proposal> {
        if is_remote(path) {
            return Err(
                Error::usage("only files on this machine are read without a project")
                    .fix("make the address a source of a project"),
            );
        }
        let mut settings = self.settings.clone();
        let path = whole_path(".".as_ref(), path)?;
        settings.insert("path".into(), path.to_string_lossy().into());
        let spec: SourceSpec = config::parse(settings.into())?;
        spec.check()?;
        let reader = Reader {
            source: &self.source,
            spec: &spec,
            layouts: &marketkit_ingest::Layouts::built_in()?,
            folder: "",
            timezone: self.timezone,
            today: self.today(),
        };
        let files = list_files("".as_ref(), &spec)?.files;
        propose(reader, kind, &files, mapped).map_err(as_flags)
    }

    /// With the hidden columns.
    pub(crate) fn load(&self, spec: SourceSpec) -> Result<DataFrame> {
        let scratch = scratch()?;
        let mut project = Project::empty(scratch.path(), &[])?;
        project.timezone = self.timezone;
        project.layouts = marketkit_ingest::Layouts::built_in()?;
        project.file.sources.insert(self.source.clone(), spec);
        let observer = self.observer.clone();
        let engine = Engine::new(project, move |progress: Progress| observer(progress));
        let engine = engine.starting_at(self.now.timestamp_micros());
        engine.read_source(&self.source).map_err(as_flags)
    }

    pub(crate) fn today(&self) -> NaiveDate {
        self.now.with_timezone(&self.timezone).date_naive()
    }
}

/// A folder that only its owner can read, and that goes when it is dropped.
pub fn scratch() -> Result<TempDir> {
    TempDir::new().map_err(|error| Error::io("write in", &std::env::temp_dir(), error))
}

/// Makes `rows` a file that a source can read, in place of any that is at `path`.
pub fn write_frame(path: &Path, mut rows: DataFrame) -> Result<()> {
    let failed = |error: std::io::Error| Error::io("write", path, error);
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(failed)?;
    let file = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
    ParquetWriter::<&File>::new(file.as_file())
        .with_compression(ParquetCompression::Snappy)
        .with_statistics(StatisticsOptions::empty())
        .finish(&mut rows)?;
    file.persist(path)
        .map(drop)
        .map_err(|error| failed(error.error))
}
