//! The files that a source's `path` stands for.

use std::path::{Path, PathBuf};

use marketkit_core::{Error, Result, words};
use walkdir::{DirEntry, WalkDir};

use crate::SourceSpec;
use crate::cells::date;
use crate::formats::Partitioned;

/// Old workbook formats are listed so that they are refused by name, not passed over.
const EXTENSIONS: &[&str] = &[
    "csv", "gz", "json", "jsonl", "ndjson", "ods", "parquet", "pq", "tab", "tsv", "txt", "xls",
    "xlsb", "xlsm", "xlsx",
];

#[derive(Debug, Default)]
pub struct Listing {
    /// In order of their names.
    pub files: Vec<PathBuf>,
    /// Files in the folder that are not tables, by their names.
    pub passed_over: Vec<PathBuf>,
}

/// A file itself, the tables in and below a folder, or what a glob matches. `path` starts from
/// `base`.
pub fn list_files(base: &Path, spec: &SourceSpec) -> Result<Listing> {
    let (path, literal) = (&spec.path, base.join(&spec.path));
    let mut listing = Listing::default();
    let matches: Vec<PathBuf> = if literal.exists() || !path.contains(['*', '?', '[']) {
        vec![literal.clone()]
    } else {
        let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(path);
        let options = glob::MatchOptions {
            case_sensitive: false,
            require_literal_leading_dot: true,
            require_literal_separator: true,
        };
        let bad_pattern = |error| {
            Error::usage(format!("`{path}` is not a glob: {error}"))
                .fix("use a pattern such as exports/*.csv")
        };
        let matches = glob::glob_with(&pattern.to_string_lossy(), options).map_err(bad_pattern)?;
        matches
            .collect::<Result<_, _>>()
            .map_err(|error| Error::io("list", error.path(), error.error()))?
    };
    for found in matches {
        if found.is_file() && (found == literal || !is_scratch(&found)) {
            listing.files.push(found);
        } else if found.is_dir() {
            let walk = WalkDir::new(&found).follow_links(true).into_iter();
            for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_foreign(entry)) {
                let entry = entry.map_err(|error| Error::io("list", &found, error))?;
                refuse_delta_history(&entry)?;
                if entry.file_type().is_file() {
                    let file = entry.into_path();
                    if is_table(&file) {
                        &mut listing.files
                    } else {
                        &mut listing.passed_over
                    }
                    .push(file);
                }
            }
        }
    }
    listing.files.retain(|file| !spec.skips(file));
    listing.files.sort();
    listing.files.dedup();
    Ok(listing)
}

impl SourceSpec {
    /// Whether `skip` names the file.
    pub fn skips(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.skip
            .iter()
            .any(|pattern| file.ends_with(pattern) || words::wildcard(pattern, &name).is_some())
    }

    /// Whether a file that lies at `below` in the source's folder is one of its tables, by the name
    /// alone.
    pub fn takes(&self, below: &Path) -> bool {
        is_table(below) && !below.ancestors().any(is_scratch) && !self.skips(below)
    }
}

/// The folders between a source's `path` and one of its files, without those that are named after a
/// date or an age.
pub fn subfolder(base: &Path, path: &str, file: &Path) -> String {
    let is_fixed = |part: &std::path::Component| {
        base.join(path).exists() || !part.as_os_str().to_string_lossy().contains(['*', '?', '['])
    };
    let root = base.join(
        Path::new(path)
            .components()
            .take_while(is_fixed)
            .collect::<PathBuf>(),
    );
    let folders = file
        .strip_prefix(root)
        .ok()
        .and_then(Path::parent)
        .into_iter()
        .flatten()
        .map(|name| name.to_string_lossy());
    folders
        .filter(|name| !date::names_a_time(name) && !names_an_age(name))
        .collect::<Vec<_>>()
        .join("/")
}

/// The `key=value` folders just above a file, which are as much its content as its bytes.
pub fn partition(file: &Path) -> String {
    Partitioned::folders(file)
        .into_iter()
        .map(|(key, value)| format!("/{key}={value}"))
        .collect()
}

/// Such as `old`, `Archive 2` or `week 14`.
fn names_an_age(folder: &str) -> bool {
    const WORDS: &str = "old older new newer latest current previous archive archived backup copy done processed week wk kw cw month";
    let word = words::plain(folder);
    WORDS
        .split(' ')
        .any(|known| known == word.trim_matches(|c: char| c.is_ascii_digit()))
}

fn is_table(file: &Path) -> bool {
    let lower =
        |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    EXTENSIONS.contains(&lower(file.extension()).as_str())
        && !["readme", "notes", "license"].contains(&lower(file.file_stem()).as_str())
}

/// Hidden files, the lock file of a workbook that is open, and what Hadoop and Spark keep under a
/// name that starts with `_`. People start the names of their own tables so too, to sort them
/// first.
fn is_scratch(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_table = [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".gz"]
        .iter()
        .any(|ending| name.ends_with(ending));
    name.starts_with(['.', '~']) || (name.starts_with('_') && !is_table && !name.contains('='))
}

/// The folder of a Delta table keeps the files of rows that were changed or deleted.
fn refuse_delta_history(folder: &DirEntry) -> Result<()> {
    let log = folder
        .file_type()
        .is_dir()
        .then(|| std::fs::read_dir(folder.path().join("_delta_log")).ok())
        .flatten();
    let removes = |commit: std::fs::DirEntry| {
        std::fs::read_to_string(commit.path()).is_ok_and(|text| text.contains("\"remove\":"))
    };
    if log.into_iter().flatten().flatten().any(removes) {
        return Err(Error::failed(format!(
            "{} is a Delta table, whose files also hold rows that were replaced",
            folder.path().display()
        ))
        .fix("write its current rows to another folder as Parquet or CSV"));
    }
    Ok(())
}

/// Also a project below the folder, and a project's warehouse: their tables are not exports.
fn is_foreign(entry: &DirEntry) -> bool {
    let holds = |name| entry.file_type().is_dir() && entry.path().join(name).exists();
    is_scratch(entry.path()) || holds("marketkit.toml") || holds("catalogue.sqlite")
}
