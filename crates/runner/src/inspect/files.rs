//! The files that a query reads and writes.

use std::path::{Path, PathBuf};

use marketkit_core::prelude::*;
use marketkit_delivery::exports::{is_among_inputs, resolved};
use marketkit_ingest::{Reader, SourceSpec, list_files};
use marketkit_store::{Severity, as_shown, stack};

use crate::safekeeping::PROJECT_FILES;
use crate::{Engine, is_remote};

impl Engine {
    /// How to read the file, folder or glob at `path`, which starts from the working folder: as a
    /// source that has the file does, but without its fields.
    pub fn file_spec(&self, path: &str) -> Result<SourceSpec> {
        if is_remote(path) || path.contains("://") {
            return Err(Error::usage("a query reads only files on this machine")
                .fix("download the file, or make it a source of a project"));
        }
        let home = path.strip_prefix("~/").zip(std::env::home_dir());
        let path = home.map_or(path.into(), |(rest, home)| home.join(rest));
        let source = self.source_of(&real_path(&path));
        let source = source.cloned().unwrap_or_default();
        Ok(SourceSpec {
            path: path.to_string_lossy().into(),
            date_order: source.date_order,
            decimal_mark: source.decimal_mark,
            separator: source.separator,
            encoding: source.encoding,
            sheet: source.sheet,
            ..SourceSpec::default()
        })
    }

    /// The rows of the files of a [spec](Engine::file_spec), and those files. The observer is told
    /// of whatever is left out.
    pub fn read_files(&self, spec: &SourceSpec) -> Result<(LazyFrame, Vec<PathBuf>)> {
        let files = list_files("".as_ref(), spec)?.files;
        if files.is_empty() {
            let in_project = self.project.root.join(&spec.path);
            let fix = if in_project.exists() {
                format!(
                    "a path starts from the folder that you are in, so write '{}'",
                    in_project.display()
                )
            } else {
                "correct the path, which starts from the folder that you are in".into()
            };
            let cause = format!("there is no data file at {}", words::quoted(&spec.path));
            return Err(Error::usage(cause).fix(fix));
        }
        let reader = Reader {
            source: "query",
            spec,
            layouts: &self.project.layouts,
            folder: "",
            timezone: self.project.timezone,
            today: self.today(),
        };
        let mut tables = Vec::new();
        for file in &files {
            let plain = reader.plain(file, &file.to_string_lossy())?;
            // Not by the project's log level, which could hide them.
            for note in &plain.notes {
                self.observer
                    .observe(crate::Progress::Message(Severity::Warning, note));
            }
            tables.push(plain.rows);
        }
        Ok((as_shown(stack(tables)?)?, files))
    }

    /// Refuses a query's result at `path` if that is one of the files that it `reads`, or the
    /// project's own, or a source's, or in any warehouse.
    pub fn check_output(&self, path: &Path, reads: &[PathBuf]) -> Result<()> {
        let (root, real) = (&self.project.root, real_path(path));
        let sources = self.project.sources().values().map(|spec| &spec.path);
        let sources = sources.flat_map(|own| {
            [
                own.clone(),
                real_path(&root.join(own)).to_string_lossy().into(),
            ]
        });
        let sources: Vec<String> = sources.collect();
        let sources: Vec<&str> = sources.iter().map(String::as_str).collect();
        let is_project = root.join("marketkit.toml").exists();
        let is_own = |name: &&str| real.starts_with(real_path(&root.join(name)));
        let cause = match () {
            () if real
                .ancestors()
                .any(|own| own.join("catalogue.sqlite").exists()) =>
            {
                "lies in a warehouse"
            }
            () if path.exists() && !path.is_file() => "is not a file",
            () if reads.iter().any(|own| real_path(own) == real) => "is read by the query",
            () if !is_project => return Ok(()),
            () if PROJECT_FILES.iter().any(is_own) => "is one of the project's own files",
            () if self.project.jobs.is_empty() && path.exists() => {
                "may be a source's file, which cannot be known while `marketkit check` fails"
            }
            () if is_among_inputs(root, &resolved(path, "."), &sources)
                || is_among_inputs(&real_path(root), &real, &sources)
                || self.source_of(&real).is_some() =>
            {
                "lies among the files that the project reads"
            }
            () => return Ok(()),
        };
        Err(Error::usage(format!("{} {cause}", path.display())).fix("give --output another file"))
    }

    /// The source that reads the file with this [`real_path`].
    fn source_of(&self, file: &Path) -> Option<&SourceSpec> {
        self.project.sources().values().find(|spec| {
            let listing = list_files(&self.project.root, spec).unwrap_or_default();
            listing.files.iter().any(|own| real_path(own) == file)
        })
    }
}

/// Absolute, and without links as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or(path.into());
    let real = whole.ancestors().find_map(|start| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(whole.strip_prefix(start).ok()?),
        )
    });
    resolved(&real.unwrap_or(whole), ".")
}
