//! Saying when a source names one file, and another like it lies beside that.

use std::path::{Path, PathBuf};

use marketkit_core::{Result, words};
use marketkit_delivery::exports::resolved;
use marketkit_ingest::{SourceSpec, list_files};
use marketkit_store::Store;

use crate::Engine;

impl Engine {
    /// A warning with its fix, if `source` passes over such files.
    pub(crate) fn unread_neighbours(&self, store: &Store, source: &str) -> Result<Option<String>> {
        let (project, loader) = (&self.project, self.loader(store, source)?);
        let file = resolved(&project.root, &loader.spec.path);
        if !file.is_file() {
            return Ok(None);
        }
        let exports = project.jobs.iter().flat_map(|job| &job.file.export);
        let taken: Vec<PathBuf> = exports
            .filter_map(|export| export.path.as_ref())
            .chain(project.sources().values().map(|spec| &spec.path))
            .map(|path| resolved(&project.root, path))
            .collect();
        let is_taken = |other: &Path| taken.iter().any(|own| own == other);
        let mut files = loader.reader().neighbours(&file, is_taken);
        let name = |path: &PathBuf| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let names: Vec<String> = files.iter().map(name).collect();
        if names.is_empty() {
            return Ok(None);
        }

        files.push(file.clone());
        files.sort();
        let pattern = file.with_file_name(pattern(files.iter().map(name)));
        let all = SourceSpec {
            path: pattern.to_string_lossy().into(),
            ..loader.spec.clone()
        };
        let set = |key: &str, value: &str| {
            let setting = format!("{source}.{key}={value}");
            format!("`marketkit set {}`", shell_words::quote(&setting))
        };
        let read_all = if list_files(&project.root, &all).is_ok_and(|own| own.files == files) {
            format!("use {}", set("path", &all.path))
        } else {
            format!(
                "put them in a folder of their own, and use {}",
                set("path", "FOLDER")
            )
        };
        let skipped = [&loader.spec.skip[..], &names].concat().join(",");
        Ok(Some(words::printable(&format!(
            "{source} reads only {}, and not {} beside it with the same columns. To read them all, {read_all}; to leave it so, {}",
            name(&file),
            words::short_list(&names, 3),
            set("skip", &skipped)
        ))))
    }
}

/// What all `names` start and end with, in whole words, around a `*`.
fn pattern(names: impl Iterator<Item = String>) -> String {
    let names: Vec<String> = names.collect();
    let first = &names[0];
    let is_break = |&(at, c): &(usize, char)| at > 0 && !c.is_alphanumeric();
    let breaks = || first.char_indices().filter(is_break).map(|(at, _)| at);
    let mut starts = breaks().map(|at| &first[..at]);
    let start = starts.rfind(|start| names.iter().all(|name| name.starts_with(start)));
    let start = start.unwrap_or_default();
    let mut ends = breaks().map(|at| &first[at..]);
    let end = ends.find(|end| names.iter().all(|name| name[start.len()..].ends_with(end)));
    format!("{start}*{}", end.unwrap_or_default())
}
