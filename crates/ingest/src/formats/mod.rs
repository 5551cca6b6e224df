//! Bytes to rows of cells. A format is known by its content, whatever the file is called.

mod batch;
mod delimited;
mod dialect;
mod json_lines;
mod limits;
mod pairs;
mod parquet;
mod partitioned;
mod records;
mod text;
mod workbook;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use marketkit_core::{Error, Result};

use crate::SourceSpec;
pub(crate) use batch::{BATCH_ROWS, Batch, Pending, Plain, Rows, is_blank, no_rows};
pub use dialect::Dialect;
pub(crate) use limits::MAX_COLUMNS;
use limits::{not_a_table, unreadable};
pub(crate) use pairs::{Pairs, value_of};
pub(crate) use partitioned::Partitioned;

/// The tables in the file at `path`: one, or one for each sheet of a workbook.
pub(crate) fn open(
    path: &Path,
    spec: &SourceSpec,
    is_known: &dyn Fn(&str) -> bool,
) -> Result<Vec<Box<dyn Rows>>> {
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(8192).read_to_end(&mut start))
        .map_err(unreadable)?;
    let kind = infer::get(&start)
        .filter(|_| !start.starts_with(&[0xff, 0xfe]))
        .map(|kind| kind.extension());
    match kind {
        _ if start.starts_with(b"PAR1") => Ok(vec![Box::new(parquet::ParquetFile::open(path)?)]),
        _ if start.starts_with(b"PK\x03\x04") => workbook::sheets(path, spec.sheet.as_deref()),
        // Some signatures are two letters, with which a header may start; those files have no NUL.
        Some(kind)
            if kind != "gz"
                && (start.contains(&0) || ["pdf", "html", "xml", "rtf"].contains(&kind)) =>
        {
            Err(not_a_table(&format!(
                "its content is {}, not a table",
                kind.to_uppercase()
            )))
        }
        _ => {
            let file = text::TextFile::open(path, kind == Some("gz"), spec.encoding.as_deref())?;
            let head = file.head()?;
            match head.trim_start().chars().next() {
                None => {
                    Err(Error::failed("the file is empty").fix("export it again, or remove it"))
                }
                Some('[') if head.trim_start()[1..].trim_start().starts_with('{') => Err(
                    not_a_table("it is one JSON array, not JSON Lines (an object on each line)"),
                ),
                _ if is_json_lines(&head) => Ok(vec![Box::new(json_lines::JsonLines::open(file)?)]),
                _ if head.matches('\0').count() * 20 > head.len() => Err(not_a_table(
                    "it is binary, or UTF-16 without a byte-order mark (then set `encoding = \"utf-16le\"`)",
                )),
                _ => {
                    let separator = spec
                        .separator
                        .or_else(|| separator_of_header(&head, is_known))
                        .or_else(|| separator_of_words(&head));
                    Ok(vec![Box::new(delimited::Delimited::open(
                        file, &head, separator,
                    )?)])
                }
            }
        }
    }
}

/// What parts the known names of a header. The lines that a vendor writes above its table say
/// nothing of that, and a sniffer takes over 100 columns for a sign of the wrong separator.
fn separator_of_header(head: &str, is_known: &dyn Fn(&str) -> bool) -> Option<char> {
    head.split(['\r', '\n']).take(200).find_map(|line| {
        let known = |separator: char| {
            line.split(separator)
                .filter(|name| is_known(name.trim().trim_matches('"')))
                .count()
        };
        let separators = [',', ';', '\t', '|']
            .into_iter()
            .filter(|&separator| line.contains(separator));
        let scored = separators
            .map(|separator| (known(separator), line.matches(separator).count(), separator));
        scored
            .max()
            .filter(|&(known, cells, _)| known > 1 || cells >= 100)
            .map(|(_, _, separator)| separator)
    })
}

/// Where no name is known: what parts the first line into words, and the lines below it into as
/// many cells. Titles and decimal commas mislead a sniffer.
fn separator_of_words(head: &str) -> Option<char> {
    let lines = head
        .split(['\r', '\n'])
        .filter(|line| !line.trim().is_empty());
    let lines: Vec<&str> = lines.take(120).collect();
    let width = |line: &str, separator: char| {
        let unquoted = line.split('"').step_by(2);
        1 + unquoted
            .map(|part| part.matches(separator).count())
            .sum::<usize>()
    };
    let header_width = |separator: char| {
        let widths = lines.iter().enumerate().filter_map(|(index, line)| {
            let (own, below) = (width(line, separator), &lines[index + 1..]);
            let words = line
                .split(separator)
                .filter(|name| name.contains(char::is_alphabetic));
            let is_as_wide = |line: &&&str| width(line, separator) == own;
            let is_header = own > 1
                && 2 * words.count() > own
                && below.first().is_some_and(|next| is_as_wide(&next))
                && 4 * below.iter().filter(is_as_wide).count() >= 3 * below.len();
            is_header.then_some((std::cmp::Reverse(index), own, separator))
        });
        widths.max()
    };
    let found = [',', ';', '\t', '|'].into_iter().filter_map(header_width);
    found.max().map(|(_, _, separator)| separator)
}

/// A sender's first line can be as broken as any other.
fn is_json_lines(head: &str) -> bool {
    let lines = || head.lines().map(str::trim).filter(|line| !line.is_empty());
    head.trim_start().starts_with('{')
        || lines().filter(|line| line.starts_with("{\"")).count() * 2 >= lines().count()
}
