//! What has come, changed and gone among a source's files. A file is known by its content.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use marketkit_core::{Error, Result};
use marketkit_store::rows::file_fingerprint;
use tempfile::TempPath;

use crate::ledger::{Entry, SourceState, Status};

/// A file changed more recently than this could change again without its times showing it.
const SETTLED: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Found {
    pub path: PathBuf,
    /// From the project's folder, if it lies there.
    pub name: String,
    pub content: String,
    pub modified: SystemTime,
    /// Where the content of a remote file is, while it is needed.
    pub fetched: Option<Arc<TempPath>>,
}

impl Found {
    pub fn readable(&self) -> &Path {
        self.fetched.as_deref().map_or(&self.path, |file| file)
    }
}

/// Fingerprints `paths`, reading only the files whose size or times differ from `stamps`, which it
/// updates.
pub(crate) fn identify(
    root: &Path,
    paths: &[PathBuf],
    stamps: &mut BTreeMap<String, (String, String)>,
) -> Result<Vec<Found>> {
    let known = std::mem::take(stamps);
    let mut identify = |path: &PathBuf| {
        let name = path
            .strip_prefix(root)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned();
        let metadata = path.metadata()?;
        let modified = metadata.modified()?;
        #[cfg(unix)]
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(
                std::os::unix::fs::MetadataExt::ctime(&metadata).max(0) as u64,
                std::os::unix::fs::MetadataExt::ctime_nsec(&metadata) as u32,
            );
        #[cfg(not(unix))]
        let changed = modified;
        let nanos = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos()
        };
        let stamp = format!("{} {} {}", metadata.len(), nanos(modified), nanos(changed));
        let is_settled = changed.elapsed().is_ok_and(|age| age > SETTLED);
        let content = match known.get(&name) {
            Some((old, content)) if *old == stamp => content.clone(),
            _ => file_fingerprint(path)? + &marketkit_ingest::partition(path),
        };
        if is_settled {
            stamps.insert(name.clone(), (stamp, content.clone()));
        }
        Ok::<_, std::io::Error>(Found {
            path: path.clone(),
            name,
            content,
            modified,
            fetched: None,
        })
    };
    paths
        .iter()
        .map(|path| {
            identify(path)
                .map_err(|error| Error::io("read", path, error).fix("check the file's permissions"))
        })
        .collect()
}

#[derive(Default)]
pub(crate) struct Arrivals {
    /// Contents that have not been loaded, oldest first.
    pub new: Vec<Found>,
    /// Entries whose file now has another content, each with that content.
    pub changed: Vec<(Entry, String)>,
    /// Files whose content is already there under another name, each with that name.
    pub copies: Vec<(String, String)>,
}

/// Compares `found` with the entries of `state`, following renames and marking what has vanished.
pub(crate) fn compare(state: &mut SourceState, mut found: Vec<Found>) -> Arrivals {
    found.retain(|file| !state.ignored.contains(&file.content));
    found.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
    let by_name: BTreeMap<&str, &Found> = found
        .iter()
        .map(|file| (file.name.as_str(), file))
        .collect();
    let mut by_content: BTreeMap<&str, &Found> = found
        .iter()
        .rev()
        .map(|file| (file.content.as_str(), file))
        .collect();
    let mut arrivals = Arrivals::default();
    for entry in &mut state.entries {
        let at_own_name = by_name.get(entry.name.as_str()).copied();
        match (
            at_own_name
                .filter(|file| file.content == entry.content)
                .or(by_content.get(entry.content.as_str()).copied()),
            at_own_name,
        ) {
            (Some(file), _) => {
                by_content.insert(&file.content, file);
                (entry.name, entry.status) = (file.name.clone(), Status::Present);
            }
            _ if matches!(entry.status, Status::Overwritten(_)) => {}
            (None, Some(file)) => arrivals.changed.push((entry.clone(), file.content.clone())),
            (None, None) => entry.status = Status::Vanished,
        }
    }
    let loaded: BTreeSet<&str> = state
        .entries
        .iter()
        .map(|entry| entry.content.as_str())
        .collect();
    for file in &found {
        match by_content[file.content.as_str()] {
            first if first.name != file.name => arrivals
                .copies
                .push((file.name.clone(), first.name.clone())),
            _ if loaded.contains(file.content.as_str()) => {}
            _ => arrivals.new.push(file.clone()),
        }
    }
    arrivals
}
