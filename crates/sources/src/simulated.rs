//! Telling a source's simulated files from the user's own, which may have taken their place.

use std::io::Read;
use std::path::Path;

use marketkit_ingest::{SourceSpec, list_files};
use marketkit_store::rows::fingerprint;

/// Rows that are added to a file leave its start as it is.
const START_BYTES: u64 = 400;

/// What a source's `simulated` lists for this file.
pub fn file_mark(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(path)
        .ok()?
        .take(START_BYTES)
        .read_to_end(&mut start)
        .ok()?;
    Some(
        fingerprint(
            String::from_utf8_lossy(&start)
                .replace('\r', "")
                .chars()
                .take(300)
                .collect::<String>(),
        )
        .chars()
        .take(8)
        .collect(),
    )
}

/// Whether one of the source's files is still a simulated one.
pub fn is_simulated(root: &Path, spec: &SourceSpec) -> bool {
    let has_mark = |file: &std::path::PathBuf| {
        file_mark(file).is_some_and(|mark| spec.simulated.contains(&mark))
    };
    !spec.simulated.is_empty()
        && list_files(root, spec).is_ok_and(|listing| listing.files.iter().any(has_mark))
}
