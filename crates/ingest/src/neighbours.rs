//! Files that lie beside a source's one file, and look like more of the same.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use marketkit_core::words;

use crate::Reader;
use crate::cells::date;

/// A shorter header could be that of any list.
const TELLING_COLUMNS: usize = 4;
/// Each is opened on every run.
const MOST_LOOKED_AT: usize = 20;

impl Reader<'_> {
    /// The files beside `file` that have its columns and are no copies of it, without those that
    /// `is_taken` names. Only a like name or the same first line gets a file opened as a table.
    pub fn neighbours(&self, file: &Path, is_taken: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let entries = file.parent().and_then(|folder| fs::read_dir(folder).ok());
        let (own_words, own_line) = (name_words(file), first_line(file));
        let is_named_alike = |other: &Path| name_words(other) == own_words;
        let mut others: Vec<PathBuf> = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| self.spec.takes(entry.file_name().as_ref()))
            .map(|entry| entry.path())
            .filter(|other| other != file && other.is_file() && !is_taken(other))
            .filter(|other| {
                is_named_alike(other) || (own_line.is_some() && first_line(other) == own_line)
            })
            .collect();
        others.sort();
        others.retain(|other| !is_copy(file, other));
        others.truncate(MOST_LOOKED_AT);
        let header = |path: &Path| {
            let table = self.table(path, "".as_ref()).ok()?;
            Some(BTreeSet::from_iter(table.normal_header))
        };
        let Some(own) = others.first().and_then(|_| header(file)) else {
            return Vec::new();
        };
        // An export may gain or lose a column from one month to the next.
        others.retain(|other| {
            header(other).is_some_and(|names| match is_named_alike(other) {
                true => 5 * own.intersection(&names).count() >= 4 * own.len().max(names.len()),
                false => own == names && own.len() >= TELLING_COLUMNS,
            })
        });
        others
    }
}

fn stem(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".gz");
    name.rsplit_once('.').map_or(name, |(stem, _)| stem).into()
}

/// Those of its name that do not number or date it.
fn name_words(file: &Path) -> Vec<String> {
    words::split(&stem(file))
        .into_iter()
        .filter(|word| !date::names_a_time(word))
        .map(|word| word.trim_matches(|c: char| c.is_ascii_digit()).to_owned())
        .filter(|word| !word.is_empty() && !date::names_a_time(word))
        .collect()
}

/// `None` for a file that is not text.
fn first_line(file: &Path) -> Option<String> {
    let mut line = String::new();
    let mut start = BufReader::new(File::open(file).ok()?.take(8 << 10));
    start.read_line(&mut line).ok()?;
    Some(line.trim().trim_start_matches('\u{feff}').to_owned()).filter(|line| !line.contains('\0'))
}

/// The same name in another format counts as one.
fn is_copy(file: &Path, other: &Path) -> bool {
    if stem(file) == stem(other) {
        return true;
    }
    let size = |path: &Path| path.metadata().ok().map(|own| own.len());
    let bytes =
        |path| File::open(path).map(|own| BufReader::new(own).bytes().map_while(Result::ok));
    size(file) == size(other)
        && bytes(file).is_ok_and(|own| bytes(other).is_ok_and(|other| own.eq(other)))
}
