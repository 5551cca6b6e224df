//! Loading a source's files, and deciding whether the result may be published.

use std::path::Path;

use marketkit_core::words::{counted, percent, thousands};
use marketkit_core::{Error, Result};
use marketkit_ingest::list_files;
use marketkit_remote::Remote;
use marketkit_store::Severity;
use marketkit_store::rows::fingerprint;
use serde_json::json;

use crate::arrivals;
use crate::ledger::{Entry, SourceState};
use crate::loader::{Loader, Notes, REVISION};

const ARCHIVES: [&str; 7] = ["7z", "bz2", "rar", "tar", "xz", "zip", "zst"];

pub struct Synced {
    pub state: SourceState,
    /// The rows read from files, if any file was.
    pub rows_read: Option<u64>,
    pub notes: Notes,
    /// Why the state must not be published. Its rejects still are.
    pub refusal: Option<Error>,
}

impl Loader<'_> {
    /// `state` brought up to date with the files. `unpublished` gives what a failed run loaded, by
    /// its identity.
    pub fn sync(
        &self,
        mut state: SourceState,
        unpublished: impl Fn(&str) -> Result<Option<SourceState>>,
    ) -> Result<Synced> {
        let (spec, settings) = (self.spec, &self.settings);
        let (found, passed_over) = match Remote::parse(&spec.path)? {
            Some(remote) => (
                self.fetch(&remote, &mut state)
                    .map_err(|error| error.about("path"))?,
                Vec::new(),
            ),
            None => {
                let listing =
                    list_files(settings.root, spec).map_err(|error| error.about("path"))?;
                (
                    arrivals::identify(settings.root, &listing.files, &mut state.stamps)?,
                    listing.passed_over,
                )
            }
        };
        if found.is_empty() && state.is_damaged {
            self.require_whole(&state)?;
        }
        if found.is_empty() && (state.rows.is_empty() || state.path != spec.path) {
            return Err(
                Error::failed(format!("there is no data file at {}", spec.path))
                    .fix("correct the path, or put the files there")
                    .about("path"),
            );
        }
        let seen: Vec<_> = found
            .iter()
            .map(|file| (&file.name, &file.content))
            .collect();
        let loaded: Vec<_> = state
            .entries
            .iter()
            .map(|entry| (entry.id, entry.tally.rejected.rows, entry.forgotten.rows))
            .collect();
        let identity = fingerprint(
            json!([
                seen,
                loaded,
                self.corrections,
                state.combining,
                state.rows,
                spec,
                settings.layouts.texts_for(spec),
                settings.timezone,
                self.settings.today,
                REVISION
            ])
            .to_string(),
        );
        let mut notes: Notes = passed_over
            .iter()
            .map(|path| passed_over_note(path))
            .collect();
        let (mut state, fresh) = match unpublished(&identity)? {
            Some(loaded) => (loaded, Vec::new()),
            None => self.update(state, found, &mut notes)?,
        };
        if std::mem::take(&mut state.is_damaged) {
            self.require_whole(&state)?;
            notes.push((
                Severity::Warning,
                format!(
                    "stored files of `{}` were lost or damaged, so its files were read again",
                    self.source
                ),
            ));
        }
        notes.extend(crate::remarks::remarks(self.source, &state));
        let all: Vec<&Entry> = state.entries.iter().collect();
        let fresh: Vec<&Entry> = all
            .iter()
            .copied()
            .filter(|entry| fresh.contains(&entry.id))
            .collect();
        let refusal = self
            .too_many_rejects(&fresh)
            .or_else(|| self.too_many_rejects(&all));
        let rows_read =
            (!fresh.is_empty()).then(|| fresh.iter().map(|entry| entry.tally.read.rows).sum());
        Ok(Synced {
            state: SourceState { identity, ..state },
            rows_read,
            notes,
            refusal,
        })
    }

    fn too_many_rejects(&self, entries: &[&Entry]) -> Option<Error> {
        let (read, rejected) = entries.iter().fold((0, 0), |(read, rejected), entry| {
            (
                read + entry.tally.read.rows,
                rejected + entry.tally.rejected.rows,
            )
        });
        let (share, limit) = (
            rejected as f64 / read as f64,
            self.spec
                .max_reject_share
                .unwrap_or(self.settings.max_reject_share),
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
pub fn example_reject<'a>(mut entries: impl Iterator<Item = &'a Entry>) -> String {
    entries
        .find_map(|entry| {
            Some(format!(
                ", such as {}, {}",
                entry.name,
                entry.tally.first_reject.as_ref()?
            ))
        })
        .unwrap_or_default()
}

fn passed_over_note(path: &Path) -> (Severity, String) {
    let extension = path.extension().unwrap_or_default();
    if ARCHIVES
        .iter()
        .any(|archive| extension.eq_ignore_ascii_case(archive))
    {
        (
            Severity::Warning,
            format!("{} is not read: unpack it if it holds data", path.display()),
        )
    } else {
        (
            Severity::Debug,
            format!("{} is not read: it is not a table", path.display()),
        )
    }
}
