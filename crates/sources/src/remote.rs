//! A source in PostgreSQL or S3, as files that are fetched when they are new or have changed.

use std::path::Path;

use marketkit_core::{Error, Result};
use marketkit_ingest::{DateOrder, DecimalMark, Overlap, Overwritten, SourceSpec};
use marketkit_remote::{FetchOptions, Item, Remote};
use marketkit_store::rows::{file_fingerprint, fingerprint};
use tempfile::TempPath;

use crate::Loader;
use crate::arrivals::Found;
use crate::ledger::SourceState;

/// Gives a table in a database the settings under which its rows are fetched. Its ranges never
/// overlap, and what the database no longer has goes.
pub fn settle_remote(spec: &mut SourceSpec) -> Result<()> {
    if let Some(Remote::Table(_)) = Remote::parse(&spec.path)? {
        (spec.separator, spec.encoding) = (Some(','), Some("utf-8".into()));
        (spec.date_order, spec.decimal_mark) = (
            spec.date_order.or(Some(DateOrder::Ymd)),
            spec.decimal_mark.or(Some(DecimalMark::Point)),
        );
        (spec.overlap, spec.overwritten) = (Some(Overlap::KeepAll), Some(Overwritten::Drop));
    }
    Ok(())
}

/// Files to tell a remote source's columns by, which are removed when dropped. `None` for a source
/// on this machine.
pub fn sample_remote(spec: &SourceSpec) -> Result<Option<Vec<TempPath>>> {
    let sample =
        |remote: Remote| remote.sample(&|name| spec.takes(Path::new(name)), decimal_mark(spec));
    Remote::parse(&spec.path)?.map(sample).transpose()
}

fn decimal_mark(spec: &SourceSpec) -> char {
    if spec.decimal_mark == Some(DecimalMark::Comma) {
        ','
    } else {
        '.'
    }
}

impl Loader<'_> {
    /// Whether the source is a table in a database.
    pub(crate) fn is_mirror(&self) -> bool {
        matches!(Remote::parse(&self.spec.path), Ok(Some(Remote::Table(_))))
    }

    /// Everything that is there, with the content of what `state` does not hold as it would be read
    /// today.
    pub(crate) fn fetch(&self, remote: &Remote, state: &mut SourceState) -> Result<Vec<Found>> {
        let (known, root, held) = (
            std::mem::take(&mut state.stamps),
            self.settings.root,
            self.settled_contents(state),
        );
        let stored = |name: &str, stamp: &str| {
            known
                .get(name)
                .filter(|(old, content)| *old == fingerprint(stamp) && held.contains(content))
                .map(|(_, content)| content)
        };
        let options = FetchOptions {
            is_listed: &|name| self.spec.takes(Path::new(name)),
            is_wanted: &|name, stamp| stored(name, stamp).is_none(),
            decimal_mark: decimal_mark(self.spec),
            folder: self.files.folder(),
        };
        let mut found = Vec::new();
        for Item {
            name,
            stamp,
            modified,
            file,
        } in remote.fetch(options)?
        {
            let content = match &file {
                Some(file) => {
                    file_fingerprint(file).map_err(|error| Error::io("read", file, error))?
                }
                None => stored(&name, &stamp).cloned().unwrap_or_default(),
            };
            state
                .stamps
                .insert(name.clone(), (fingerprint(stamp), content.clone()));
            found.push(Found {
                path: root.join(&name),
                fetched: file.map(Into::into),
                name,
                content,
                modified,
            });
        }
        Ok(found)
    }
}
