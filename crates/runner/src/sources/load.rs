//! Loading a source's files, and deciding whether the result may be published.

use std::path::Path;

use marketkit_contacts::IdColumns;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, percent, thousands};
use marketkit_core::{Error, Result};
use marketkit_ingest::{Reader, SourceSpec, list_files, subfolder};
use marketkit_remote::Remote;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Files, Parts, Severity, Store};
use serde_json::json;

use super::arrivals;
use super::ledger::{Entry, SourceState};
use super::replay::Corrections;
use crate::Engine;
use crate::people::Forgotten;

/// Raise it when the same file starts to load differently, so that files are read again.
pub(super) const REVISION: u32 = 4;

const ARCHIVES: [&str; 7] = ["7z", "bz2", "rar", "tar", "xz", "zip", "zst"];

pub(super) type Notes = Vec<(Severity, String)>;

pub(crate) struct Loader<'a> {
    pub engine: &'a Engine,
    pub files: &'a Files,
    pub source: &'a str,
    pub spec: &'a SourceSpec,
    pub(super) forgotten: Forgotten,
    pub(super) corrections: Corrections,
}

pub(crate) struct Synced {
    pub state: SourceState,
    /// The rows read from files, if any file was.
    pub rows_read: Option<u64>,
    pub notes: Notes,
    /// Why the state must not be published. Its rejects still are.
    pub refusal: Option<Error>,
}

/// Where the rows of newly read files are.
#[derive(Default)]
pub(crate) struct Stored {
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
    pub fn new(engine: &'a Engine, store: &'a Store, source: &'a str) -> Result<Self> {
        let missing = || {
            Error::usage(format!("there is no source `{source}`"))
                .fix(marketkit_core::words::suggest(source, engine.project.file.sources.keys()))
        };
        let spec = engine.project.file.sources.get(source).ok_or_else(missing)?;
        Ok(Self {
            engine,
            files: &store.files,
            source,
            spec,
            forgotten: Forgotten::read(store)?,
            corrections: store.value(&Corrections::key(source))?,
        })
    }

    pub(super) fn id_columns(&self, schema: &Schema) -> IdColumns {
        let mut columns = IdColumns::of_headers(schema);
        self.forgotten.columns.get(self.source).into_iter().for_each(|known| columns.extend(known));
        columns
    }

    pub fn reader(&self) -> Reader<'a> {
        Reader {
            source: self.source,
            spec: self.spec,
            layouts: &self.engine.project.layouts,
            folder: "",
            timezone: self.engine.project.timezone,
            today: self.engine.today(),
        }
    }

    /// `state` brought up to date with the files. `unpublished` gives what a failed run loaded, by its identity.
    pub fn sync(
        &self,
        mut state: SourceState,
        unpublished: impl Fn(&str) -> Result<Option<SourceState>>,
    ) -> Result<Synced> {
        let (spec, project) = (self.spec, &self.engine.project);
        let (found, passed_over) = match Remote::parse(&spec.path)? {
            Some(remote) => (self.fetch(&remote, &mut state).map_err(|error| error.about("path"))?, Vec::new()),
            None => {
                let listing = list_files(&project.root, spec).map_err(|error| error.about("path"))?;
                (arrivals::identify(&project.root, &listing.files, &mut state.stamps)?, listing.passed_over)
            }
        };
        if found.is_empty() && state.is_damaged {
            self.require_whole(&state)?;
        }
        if found.is_empty() && (state.rows.is_empty() || state.path != spec.path) {
            return Err(Error::failed(format!("there is no data file at {}", spec.path))
                .fix("correct the path, or put the files there")
                .about("path"));
        }
        let seen: Vec<_> = found.iter().map(|file| (&file.name, &file.content)).collect();
        let loaded: Vec<_> =
            state.entries.iter().map(|entry| (entry.id, entry.tally.rejected.rows, entry.forgotten.rows)).collect();
        let identity = fingerprint(
            json!([
                seen,
                loaded,
                self.corrections,
                state.combining,
                state.rows,
                spec,
                project.layouts.texts_for(spec),
                project.timezone,
                self.engine.today(),
                REVISION
            ])
            .to_string(),
        );
        let mut notes: Notes = passed_over.iter().map(|path| passed_over_note(path)).collect();
        let (mut state, fresh) = match unpublished(&identity)? {
            Some(loaded) => (loaded, Vec::new()),
            None => self.update(state, found, &mut notes)?,
        };
        if std::mem::take(&mut state.is_damaged) {
            self.require_whole(&state)?;
            notes.push((
                Severity::Warning,
                format!("stored files of `{}` were lost or damaged, so its files were read again", self.source),
            ));
        }
        notes.extend(super::remarks::remarks(self.source, &state));
        let all: Vec<&Entry> = state.entries.iter().collect();
        let fresh: Vec<&Entry> = all.iter().copied().filter(|entry| fresh.contains(&entry.id)).collect();
        let refusal = self.too_many_rejects(&fresh).or_else(|| self.too_many_rejects(&all));
        let rows_read = (!fresh.is_empty()).then(|| fresh.iter().map(|entry| entry.tally.read.rows).sum());
        Ok(Synced { state: SourceState { identity, ..state }, rows_read, notes, refusal })
    }

    /// The subfolder of a file, for a source whose rows have it.
    pub(super) fn folder_of(&self, path: &Path) -> String {
        if self.spec.period_start.is_some() {
            subfolder(&self.engine.project.root, &self.spec.path, path)
        } else {
            String::new()
        }
    }

    fn too_many_rejects(&self, entries: &[&Entry]) -> Option<Error> {
        let (read, rejected) = entries.iter().fold((0, 0), |(read, rejected), entry| {
            (read + entry.tally.read.rows, rejected + entry.tally.rejected.rows)
        });
        let (share, limit) = (
            rejected as f64 / read as f64,
            self.spec.max_reject_share.unwrap_or(self.engine.project.file.max_reject_share),
        );
        let example = example_reject(entries.iter().copied());
        (share > limit).then(|| {
            let counts = format!("{} of {} ({})", thousands(rejected), counted(read, "row"), percent(share));
            Error::failed(format!(
                "{}: {counts} cannot be read, which is more than the {} allowed{example}",
                self.source,
                percent(limit)
            ))
            .fix(
                "see them with `marketkit rejects` and correct the file, or raise `max_reject_share` in marketkit.toml",
            )
        })
    }
}

/// Such as `, such as a.csv, line 7: …`.
pub(crate) fn example_reject<'a>(mut entries: impl Iterator<Item = &'a Entry>) -> String {
    entries
        .find_map(|entry| Some(format!(", such as {}, {}", entry.name, entry.tally.first_reject.as_ref()?)))
        .unwrap_or_default()
}

fn passed_over_note(path: &Path) -> (Severity, String) {
    let extension = path.extension().unwrap_or_default();
    if ARCHIVES.iter().any(|archive| extension.eq_ignore_ascii_case(archive)) {
        (Severity::Warning, format!("{} is not read: unpack it if it holds data", path.display()))
    } else {
        (Severity::Debug, format!("{} is not read: it is not a table", path.display()))
    }
}
