//! CSV and its relatives.

use std::io::BufRead;

use csv_core::ReadRecordResult;
use csv_nose::{Quote, SampleSize, Sniffer};
use marketkit_core::Result;

use super::text::TextFile;
use super::{
    BATCH_BYTES, BATCH_CELLS, Batch, MOST_COLUMNS, MOST_ROW_BYTES, Receiver, Rows, not_a_table, too_long, too_wide,
    unreadable,
};
use crate::cells::Cell;
use crate::table::Dialect;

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
                let sniffed =
                    sniffed.map_err(|error| not_a_table(&format!("no separator can be found in it ({error})")))?;
                // In a file of one column, the sniffer takes the slashes of its dates for separators.
                Some(sniffed.dialect.delimiter).filter(|&separator| separator != b'/').unwrap_or(b',')
            }
        };
        Ok(Self { file, separator })
    }
}

impl Rows for Delimited {
    fn dialect(&self) -> Dialect {
        let format = if self.file.gzipped { "gzipped delimited text" } else { "delimited text" };
        Dialect {
            separator: Some(self.separator.into()),
            encoding: Some(self.file.encoding.name()),
            ..Dialect::new(format)
        }
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()> {
        let mut input = self.file.reader()?;
        let mut parser = csv_core::ReaderBuilder::new().delimiter(self.separator).build();
        let (mut text, mut ends) = (vec![0; MOST_ROW_BYTES], vec![0; MOST_COLUMNS]);
        let (mut text_used, mut ends_used) = (0, 0);
        let (mut batch, mut lines) = (Builder::default(), Lines::default());
        loop {
            let available = input.fill_buf().map_err(unreadable)?;
            let (result, read, written, ended) =
                parser.read_record(available, &mut text[text_used..], &mut ends[ends_used..]);
            batch.raw.extend_from_slice(&available[..read]);
            input.consume(read);
            (text_used, ends_used) = (text_used + written, ends_used + ended);
            match result {
                ReadRecordResult::InputEmpty if batch.unfinished().len() < 16 * MOST_ROW_BYTES => {}
                ReadRecordResult::InputEmpty | ReadRecordResult::OutputFull => {
                    return Err(too_long(lines.pass(batch.unfinished()).0));
                }
                ReadRecordResult::OutputEndsFull => return Err(too_wide(lines.pass(batch.unfinished()).0)),
                ReadRecordResult::Record => {
                    let place = lines.pass(batch.unfinished());
                    batch.push(&text[..text_used], &ends[..ends_used], place);
                    (text_used, ends_used) = (0, 0);
                    let is_full = batch.records.len() >= batch_rows
                        || batch.raw.len() >= BATCH_BYTES
                        || batch.cell_ends.len() >= BATCH_CELLS;
                    if is_full && receiver(std::mem::take(&mut batch).finish()?).is_break() {
                        return Ok(());
                    }
                }
                ReadRecordResult::End => {
                    let _ = receiver(batch.finish()?);
                    return Ok(());
                }
            }
        }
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
        let start = bytes.iter().position(|byte| !matches!(byte, b'\r' | b'\n')).unwrap_or(bytes.len());
        let (mut first_line, mut spans_lines) = (self.ended + 1, false);
        for index in memchr::memchr2_iter(b'\r', b'\n', bytes) {
            let after_cr = index.checked_sub(1).map_or(self.after_cr, |before| bytes[before] == b'\r');
            let ends_line = u64::from(bytes[index] == b'\r' || !after_cr);
            self.ended += ends_line;
            first_line += if index < start { ends_line } else { 0 };
            spans_lines |= index > start && index + 1 < bytes.len();
        }
        self.after_cr = bytes.last() == Some(&b'\r');
        (first_line, spans_lines)
    }
}

struct Record {
    first_cell: usize,
    width: usize,
    raw: std::ops::Range<usize>,
    line: u64,
    spans_lines: bool,
}

/// All cells of a batch share one buffer.
#[derive(Default)]
struct Builder<T = Vec<u8>> {
    text: T,
    cell_ends: Vec<u32>,
    raw: Vec<u8>,
    records: Vec<Record>,
}

impl Builder {
    fn unfinished(&self) -> &[u8] {
        &self.raw[self.records.last().map_or(0, |record| record.raw.end)..]
    }

    fn push(&mut self, text: &[u8], ends: &[usize], (line, spans_lines): (u64, bool)) {
        let raw = self.raw.len() - self.unfinished().len()..self.raw.len();
        self.records.push(Record { first_cell: self.cell_ends.len(), width: ends.len(), raw, line, spans_lines });
        self.cell_ends.extend(ends.iter().map(|end| (self.text.len() + end) as u32));
        self.text.extend_from_slice(text);
    }

    fn finish(self) -> Result<Box<dyn Batch>> {
        let Self { text, cell_ends, raw, records } = self;
        Ok(Box::new(Builder { text: String::from_utf8(text).map_err(unreadable)?, cell_ends, raw, records }))
    }
}

impl Batch for Builder<String> {
    fn rows(&self) -> usize {
        self.records.len()
    }

    fn width(&self, row: usize) -> usize {
        self.records[row].width
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        let record = &self.records[row];
        if column >= record.width {
            return Cell::Empty;
        }
        let index = record.first_cell + column;
        let start = index.checked_sub(1).map_or(0, |before| self.cell_ends[before]);
        Cell::text(&self.text[start as usize..self.cell_ends[index] as usize])
    }

    fn line(&self, row: usize) -> u64 {
        self.records[row].line
    }

    fn raw(&self, row: usize) -> String {
        String::from_utf8_lossy(&self.raw[self.records[row].raw.clone()]).trim_matches(['\r', '\n']).into()
    }

    fn spans_lines(&self, row: usize) -> bool {
        self.records[row].spans_lines
    }
}
