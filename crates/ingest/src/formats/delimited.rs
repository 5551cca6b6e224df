//! CSV and its relatives.

use std::io::{BufRead, Read};
use std::ops::ControlFlow;

use csv_core::ReadRecordResult;
use csv_nose::{Quote, SampleSize, Sniffer};
use marketkit_core::Result;

use super::batch::{BATCH_BYTES, BATCH_CELLS, BATCH_ROWS, Batch, Pending, Receiver, Rows};
use super::dialect::Dialect;
use super::limits::{MAX_COLUMNS, MAX_ROW_BYTES, not_a_table, too_long, too_wide, unreadable};
use super::records::{Record, Records};
use super::text::TextFile;

/// What one core splits and types at a time, while it is in that core's cache.
const BLOCK: usize = 1 << 20;

pub(super) struct Delimited {
    file: TextFile,
    separator: u8,
}

impl Delimited {
    pub fn open(file: TextFile, head: &str, separator: Option<char>) -> Result<Self> {
        let separator = match separator {
            Some(separator) => separator as u8,
            None => {
                let sniffed = Sniffer::new()
                    .sample_size(SampleSize::Records(100))
                    .quote(Quote::Some(b'"'))
                    .sniff_bytes(head.as_bytes());
                let sniffed = sniffed.map_err(|error| {
                    not_a_table(&format!("no separator can be found in it ({error})"))
                })?;
                // In a file of one column, the sniffer takes the slashes of its dates for
                // separators.
                Some(sniffed.dialect.delimiter)
                    .filter(|&separator| separator != b'/')
                    .unwrap_or(b',')
            }
        };
        Ok(Self { file, separator })
    }
}

impl Rows for Delimited {
    fn dialect(&self) -> Dialect {
        let format = if self.file.gzipped {
            "gzipped delimited text"
        } else {
            "delimited text"
        };
        Dialect {
            separator: Some(self.separator.into()),
            encoding: Some(self.file.encoding.name()),
            ..Dialect::new(format)
        }
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()> {
        let (mut input, mut parser) =
            (self.file.reader()?, Parser::new(self.separator, batch_rows));
        loop {
            let available = input.fill_buf().map_err(unreadable)?;
            let read = available.len();
            if parser.feed(available, receiver)?.is_break() {
                return Ok(());
            }
            input.consume(read);
        }
    }

    /// Only a quote can hide where a row ends, so blocks without one are split side by side.
    fn read_lazily(&self, receiver: &mut dyn FnMut(Pending) -> ControlFlow<()>) -> Result<()> {
        let (mut input, mut parser, separator) = (
            self.file.reader()?,
            Parser::new(self.separator, BATCH_ROWS),
            self.separator,
        );
        let mut rest = Vec::new();
        loop {
            let mut block = Vec::with_capacity(rest.len() + BLOCK);
            block.append(&mut rest);
            input
                .by_ref()
                .take(BLOCK as u64)
                .read_to_end(&mut block)
                .map_err(unreadable)?;
            rest = block
                .split_off(memchr::memrchr(b'\n', &block).map_or(block.len(), |last| last + 1));
            let mut parsed = |batch: Box<dyn Batch>| receiver(Box::new(|| Ok(batch)));
            let flow = if is_unquoted(&block) && parser.is_between_records() {
                let lines = memchr::memchr_iter(b'\n', &block).count();
                let (before, first_line) = parser.skip(lines)?;
                if before.is_some_and(|batch| parsed(batch).is_break()) {
                    return Ok(());
                }
                receiver(Box::new(move || {
                    Ok(Box::new(Records::unquoted(
                        block, separator, first_line, lines,
                    )?))
                }))
            } else {
                parser.feed(&block, &mut parsed)?
            };
            if flow.is_break() {
                return Ok(());
            }
        }
    }
}

fn is_unquoted(block: &[u8]) -> bool {
    block.ends_with(b"\n")
        && memchr::memchr2_iter(b'"', b'\r', block)
            .all(|at| block[at] == b'\r' && block[at + 1] == b'\n')
}

/// `csv-core`, with the batch that it is filling.
struct Parser {
    csv: csv_core::Reader,
    /// The record under way, and how much of each buffer it has used.
    text: (Vec<u8>, usize),
    ends: (Vec<usize>, usize),
    batch: Builder,
    batch_rows: usize,
    lines: Lines,
}

impl Parser {
    fn new(separator: u8, batch_rows: usize) -> Self {
        Self {
            csv: csv_core::ReaderBuilder::new().delimiter(separator).build(),
            text: (vec![0; MAX_ROW_BYTES], 0),
            ends: (vec![0; MAX_COLUMNS], 0),
            batch: Builder::default(),
            batch_rows,
            lines: Lines::default(),
        }
    }

    /// Takes the next bytes; none are the end of the file.
    fn feed(&mut self, mut bytes: &[u8], receiver: Receiver) -> Result<ControlFlow<()>> {
        let Self {
            csv,
            text: (text, text_used),
            ends: (ends, ends_used),
            batch,
            batch_rows,
            lines,
        } = self;
        let is_end = bytes.is_empty();
        while is_end || !bytes.is_empty() {
            let (result, read, written, ended) =
                csv.read_record(bytes, &mut text[*text_used..], &mut ends[*ends_used..]);
            batch.raw.extend_from_slice(&bytes[..read]);
            (bytes, *text_used, *ends_used) =
                (&bytes[read..], *text_used + written, *ends_used + ended);
            match result {
                ReadRecordResult::InputEmpty if batch.unfinished().len() < 16 * MAX_ROW_BYTES => {}
                ReadRecordResult::InputEmpty | ReadRecordResult::OutputFull => {
                    return Err(too_long(lines.pass(batch.unfinished()).0));
                }
                ReadRecordResult::OutputEndsFull => {
                    return Err(too_wide(lines.pass(batch.unfinished()).0));
                }
                ReadRecordResult::Record => {
                    let place = lines.pass(batch.unfinished());
                    batch.push(&text[..*text_used], &ends[..*ends_used], place);
                    (*text_used, *ends_used) = (0, 0);
                    let is_full = batch.records.len() >= *batch_rows
                        || batch.raw.len() >= BATCH_BYTES
                        || batch.cells.len() >= BATCH_CELLS;
                    if is_full && receiver(std::mem::take(batch).finish()?).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                ReadRecordResult::End => {
                    let _ = receiver(std::mem::take(batch).finish()?);
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn is_between_records(&self) -> bool {
        let rest = self.batch.unfinished();
        rest.iter().all(|byte| matches!(byte, b'\r' | b'\n'))
            && rest
                .last()
                .map_or(!self.lines.after_cr, |&last| last == b'\n')
    }

    /// Moves past `lines` lines that are split elsewhere. Returns the records before them, and the
    /// number of the first.
    fn skip(&mut self, lines: usize) -> Result<(Option<Box<dyn Batch>>, u64)> {
        self.lines.pass(self.batch.unfinished());
        let (before, first_line) = (std::mem::take(&mut self.batch), self.lines.ended + 1);
        self.lines.ended += lines as u64;
        Ok((
            (!before.records.is_empty())
                .then(|| before.finish())
                .transpose()?,
            first_line,
        ))
    }
}

/// Counts lines that end in LF, CRLF or CR.
#[derive(Default)]
struct Lines {
    ended: u64,
    after_cr: bool,
}

impl Lines {
    /// Moves past a record's bytes, which start with any blank lines before it.
    /// Returns the line that it starts on, and whether it goes on past that line.
    fn pass(&mut self, bytes: &[u8]) -> (u64, bool) {
        let start = bytes
            .iter()
            .position(|byte| !matches!(byte, b'\r' | b'\n'))
            .unwrap_or(bytes.len());
        let (mut first_line, mut spans_lines) = (self.ended + 1, false);
        for index in memchr::memchr2_iter(b'\r', b'\n', bytes) {
            let after_cr = index
                .checked_sub(1)
                .map_or(self.after_cr, |before| bytes[before] == b'\r');
            let ends_line = u64::from(bytes[index] == b'\r' || !after_cr);
            self.ended += ends_line;
            first_line += if index < start { ends_line } else { 0 };
            spans_lines |= index > start && index + 1 < bytes.len();
        }
        self.after_cr = bytes.last() == Some(&b'\r');
        (first_line, spans_lines)
    }
}

#[derive(Default)]
struct Builder {
    text: Vec<u8>,
    cells: Vec<[u32; 2]>,
    raw: Vec<u8>,
    records: Vec<Record>,
}

impl Builder {
    fn unfinished(&self) -> &[u8] {
        &self.raw[self
            .records
            .last()
            .map_or(0, |record| record.raw.end as usize)..]
    }

    fn push(&mut self, text: &[u8], ends: &[usize], (line, spans_lines): (u64, bool)) {
        let raw = (self.raw.len() - self.unfinished().len()) as u32..self.raw.len() as u32;
        self.records.push(Record {
            first_cell: self.cells.len() as u32,
            width: ends.len() as u32,
            raw,
            line,
            spans_lines,
        });
        let (offset, mut start) = (self.text.len() as u32, self.text.len() as u32);
        self.cells.extend(
            ends.iter()
                .map(|&end| offset + end as u32)
                .map(|end| [std::mem::replace(&mut start, end), end]),
        );
        self.text.extend_from_slice(text);
    }

    fn finish(self) -> Result<Box<dyn Batch>> {
        let Self {
            text,
            cells,
            raw,
            records,
        } = self;
        Ok(Box::new(Records {
            text: String::from_utf8(text).map_err(unreadable)?,
            cells,
            raw: Some(raw),
            records,
        }))
    }
}
