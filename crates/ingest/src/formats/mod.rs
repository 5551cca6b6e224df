//! Bytes to rows of cells. A format is known by its content, whatever the file is called.

mod delimited;
mod json_lines;
mod parquet;
mod partitioned;
mod records;
mod text;
mod workbook;

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use marketkit_core::polars::prelude::{Float64Type, Int64Type, Int128Type, PolarsDataType, StringType};
use marketkit_core::{Error, Result};

use crate::SourceSpec;
use crate::cells::Cell;
use crate::table::Dialect;
pub(crate) use partitioned::Partitioned;

pub(crate) const BATCH_ROWS: usize = 100_000;
/// A batch also ends at this many bytes or cells, so that wide files stay small in memory.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_CELLS: usize = 1 << 20;
pub(crate) const MAX_ROW_BYTES: usize = 4 << 20;
pub(crate) const MAX_COLUMNS: usize = 2_000;

/// Some consecutive rows of a file.
pub(crate) trait Batch: Send + Sync {
    fn rows(&self) -> usize;
    fn width(&self, row: usize) -> usize;
    /// Empty past the row's width.
    fn cell(&self, row: usize, column: usize) -> Cell<'_>;
    /// Where an editor or spreadsheet shows the row, from 1.
    fn line(&self, row: usize) -> u64;

    /// The row as it stands in the file.
    fn raw(&self, row: usize) -> String {
        tabbed(self, row)
    }

    /// The keys and values that a cell lists as `[{"key": …, "value": …}]`.
    fn pairs(&self, row: usize, column: usize) -> Pairs {
        json_lines::pairs(&self.cell(row, column).spelled())
    }

    fn keyed(&self, row: usize, column: usize, key: &str) -> Cell<'_> {
        value_of(&self.pairs(row, column), key)
    }

    /// Why the row could not be split into cells.
    fn defect(&self, _row: usize) -> Option<&str> {
        None
    }

    /// Whether a quoted cell carries the row over a line break.
    fn spans_lines(&self, _row: usize) -> bool {
        false
    }

    /// Whether the file ends in this row, without a line break.
    fn is_unended(&self, _row: usize) -> bool {
        false
    }

    /// Whether every row is whole, on one line, `width` cells wide and not blank.
    fn is_regular(&self, _width: usize) -> bool {
        false
    }

    /// All of a column at once, in a batch that is regular.
    fn plain(&self, _column: usize) -> Option<Plain<'_>> {
        None
    }
}

type Array<T> = <T as PolarsDataType>::Array;

/// A column as its format holds it.
pub(crate) enum Plain<'a> {
    Fields(records::Fields<'a>),
    Texts(&'a Array<StringType>),
    /// With the scale.
    Exact(&'a Array<Int128Type>, u32),
    Floats(&'a Array<Float64Type>),
    Clocks(&'a Array<Int64Type>),
    Instants(&'a Array<Int64Type>),
}

pub(crate) type Pairs = Vec<(String, Cell<'static>)>;

pub(crate) fn value_of(pairs: &Pairs, key: &str) -> Cell<'static> {
    pairs.iter().find(|(own, _)| own == key).map_or(Cell::Empty, |(_, value)| value.clone())
}

pub(crate) fn is_blank(batch: &dyn Batch, row: usize) -> bool {
    batch.defect(row).is_none() && (0..batch.width(row)).all(|column| batch.cell(row, column) == Cell::Empty)
}

fn tabbed(batch: &(impl Batch + ?Sized), row: usize) -> String {
    (0..batch.width(row)).map(|column| batch.cell(row, column).spelled().into_owned()).collect::<Vec<_>>().join("\t")
}

/// Takes a batch, and says whether to go on.
pub(crate) type Receiver<'a> = &'a mut dyn FnMut(Box<dyn Batch>) -> ControlFlow<()>;

/// A batch that may still have to be split, on any thread.
pub(crate) type Pending = Box<dyn FnOnce() -> Result<Box<dyn Batch>> + Send>;

/// A file, or one sheet of it, that can be read from the start any number of times.
pub(crate) trait Rows: Send + Sync {
    fn dialect(&self) -> Dialect;

    /// The columns' names, in formats that keep them apart from the rows.
    fn names(&self) -> Option<&[String]> {
        None
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()>;

    /// The same rows, in batches of a size that suits the format.
    fn read_lazily(&self, receiver: &mut dyn FnMut(Pending) -> ControlFlow<()>) -> Result<()> {
        self.read(BATCH_ROWS, &mut |batch| receiver(Box::new(|| Ok(batch))))
    }
}

/// The tables in the file at `path`: one, or one for each sheet of a workbook.
pub(crate) fn open(path: &Path, spec: &SourceSpec, is_known: &dyn Fn(&str) -> bool) -> Result<Vec<Box<dyn Rows>>> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(8192).read_to_end(&mut start)).map_err(unreadable)?;
    let kind = infer::get(&start).filter(|_| !start.starts_with(&[0xff, 0xfe])).map(|kind| kind.extension());
    match kind {
        _ if start.starts_with(b"PAR1") => Ok(vec![Box::new(parquet::ParquetFile::open(path)?)]),
        _ if start.starts_with(b"PK\x03\x04") => workbook::sheets(path, spec.sheet.as_deref()),
        // Some signatures are two letters, with which a header may start; those files have no NUL.
        Some(kind) if kind != "gz" && (start.contains(&0) || ["pdf", "html", "xml", "rtf"].contains(&kind)) => {
            Err(not_a_table(&format!("its content is {}, not a table", kind.to_uppercase())))
        }
        _ => {
            let file = text::TextFile::open(path, kind == Some("gz"), spec.encoding.as_deref())?;
            let head = file.head()?;
            match head.trim_start().chars().next() {
                None => Err(Error::failed("the file is empty").fix("export it again, or remove it")),
                Some('[') if head.trim_start()[1..].trim_start().starts_with('{') => {
                    Err(not_a_table("it is one JSON array, not JSON Lines (an object on each line)"))
                }
                _ if is_json_lines(&head) => Ok(vec![Box::new(json_lines::JsonLines::open(file)?)]),
                _ if head.matches('\0').count() * 20 > head.len() => Err(not_a_table(
                    "it is binary, or UTF-16 without a byte-order mark (then set `encoding = \"utf-16le\"`)",
                )),
                _ => {
                    let separator = spec.separator.or_else(|| separator_of_header(&head, is_known));
                    Ok(vec![Box::new(delimited::Delimited::open(file, &head, separator)?)])
                }
            }
        }
    }
}

/// What parts the known names of a header. The lines that a vendor writes above its table say nothing of that, and a
/// sniffer takes over 100 columns for a sign of the wrong separator.
fn separator_of_header(head: &str, is_known: &dyn Fn(&str) -> bool) -> Option<char> {
    head.split(['\r', '\n']).take(200).find_map(|line| {
        let known =
            |separator: char| line.split(separator).filter(|name| is_known(name.trim().trim_matches('"'))).count();
        let separators = [',', ';', '\t', '|'].into_iter().filter(|&separator| line.contains(separator));
        let scored = separators.map(|separator| (known(separator), line.matches(separator).count(), separator));
        scored.max().filter(|&(known, cells, _)| known > 1 || cells >= 100).map(|(_, _, separator)| separator)
    })
}

pub(crate) fn no_rows() -> Box<dyn Batch> {
    Box::new(OwnedBatch::default())
}

/// A sender's first line can be as broken as any other.
fn is_json_lines(head: &str) -> bool {
    let lines = || head.lines().map(str::trim).filter(|line| !line.is_empty());
    head.trim_start().starts_with('{') || lines().filter(|line| line.starts_with("{\"")).count() * 2 >= lines().count()
}

fn not_a_table(cause: &str) -> Error {
    Error::failed(cause).fix("export the data as CSV, xlsx, Parquet or JSON Lines")
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the file cannot be read: {cause}"))
        .fix("check that it is complete and readable, or export it again")
}

fn too_long(line: u64) -> Error {
    Error::failed(format!("line {line}: a row is longer than {} MB, the limit", MAX_ROW_BYTES >> 20))
        .fix("look for a quote that is never closed, or for missing line ends")
}

fn too_wide(line: u64) -> Error {
    Error::failed(format!("line {line}: there are more than {MAX_COLUMNS} columns, the limit"))
        .fix("export fewer columns")
}

/// Rows whose cells come typed from their format.
#[derive(Default)]
struct OwnedBatch {
    rows: Vec<OwnedRow>,
    cells: usize,
    bytes: usize,
}

#[derive(Default)]
struct OwnedRow {
    line: u64,
    cells: Vec<Cell<'static>>,
    raw: Option<String>,
    defect: Option<String>,
}

impl OwnedBatch {
    /// Adds a row, and hands the batch over once it is full.
    fn push(&mut self, row: OwnedRow, batch_rows: usize, receiver: Receiver) -> ControlFlow<()> {
        self.cells += row.cells.len();
        self.bytes += row.raw.as_ref().map_or(0, String::len);
        self.rows.push(row);
        if self.rows.len() < batch_rows && self.cells < BATCH_CELLS && self.bytes < BATCH_BYTES {
            return ControlFlow::Continue(());
        }
        receiver(Box::new(std::mem::take(self)))
    }
}

impl Batch for OwnedBatch {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn width(&self, row: usize) -> usize {
        self.rows[row].cells.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match self.rows[row].cells.get(column) {
            Some(Cell::Text(text)) => Cell::Text(text.as_ref().into()),
            other => other.cloned().unwrap_or(Cell::Empty),
        }
    }

    fn line(&self, row: usize) -> u64 {
        self.rows[row].line
    }

    fn raw(&self, row: usize) -> String {
        self.rows[row].raw.clone().unwrap_or_else(|| tabbed(self, row))
    }

    fn defect(&self, row: usize) -> Option<&str> {
        self.rows[row].defect.as_deref()
    }
}
