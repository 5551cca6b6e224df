//! Rows of delimited text, split into cells that share one buffer.

use std::ops::Range;

use marketkit_core::Result;

use super::batch::{Batch, Plain};
use super::limits::{MAX_COLUMNS, too_wide, unreadable};
use crate::cells::Cell;

pub(super) struct Record {
    pub first_cell: u32,
    pub width: u32,
    pub raw: Range<u32>,
    pub line: u64,
    pub spans_lines: bool,
}

pub(super) struct Records {
    pub text: String,
    pub cells: Vec<[u32; 2]>,
    /// The file's own bytes, where quotes make them differ from `text`.
    pub raw: Option<Vec<u8>>,
    pub records: Vec<Record>,
}

/// One column of records that are all as wide.
pub(crate) struct Fields<'a> {
    text: &'a str,
    cells: &'a [[u32; 2]],
    width: usize,
}

impl<'a> Fields<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a str> {
        let text = self.text;
        self.cells
            .iter()
            .step_by(self.width)
            .map(move |&[start, end]| &text[start as usize..end as usize])
    }
}

impl Records {
    /// Whole lines without a quote, which need no parser. They end in LF or CRLF.
    pub fn unquoted(block: Vec<u8>, separator: u8, first_line: u64, lines: usize) -> Result<Self> {
        let text = String::from_utf8(block).map_err(unreadable)?;
        let (bytes, mut cells, mut records) = (
            text.as_bytes(),
            Vec::with_capacity(4 * lines),
            Vec::with_capacity(lines),
        );
        let (mut line, mut line_start, mut start, mut first_cell) = (first_line, 0, 0, 0);
        for at in cell_ends(bytes, separator) {
            if bytes[at as usize] == separator {
                cells.push([std::mem::replace(&mut start, at + 1), at]);
                continue;
            }
            let end = at - u32::from(at > start && bytes[at as usize - 1] == b'\r');
            if end > line_start {
                cells.push([start, end]);
                let width = cells.len() as u32 - first_cell;
                if width as usize > MAX_COLUMNS {
                    return Err(too_wide(line));
                }
                records.push(Record {
                    first_cell,
                    width,
                    raw: line_start..end,
                    line,
                    spans_lines: false,
                });
            }
            (line, line_start, start, first_cell) = (line + 1, at + 1, at + 1, cells.len() as u32);
        }
        Ok(Self {
            text,
            cells,
            raw: None,
            records,
        })
    }
}

/// The places of separators and line feeds. They are too close together for `memchr`, which starts
/// anew after each.
fn cell_ends(bytes: &[u8], separator: u8) -> impl Iterator<Item = u32> {
    bytes
        .chunks(64)
        .zip((0..).step_by(64))
        .flat_map(move |(chunk, start): (_, u32)| {
            let mut is_end = [0_u8; 64];
            is_end
                .iter_mut()
                .zip(chunk)
                .for_each(|(is_end, &byte)| *is_end = u8::from(byte == separator || byte == b'\n'));
            // The product gathers the low bit of each of eight bytes in its top byte.
            let gather = |bits: u64, eight: &[u8; 8]| {
                bits << 8 | u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
            };
            let mut bits = is_end.as_chunks().0.iter().rev().fold(0, gather);
            (0..bits.count_ones()).map(move |_| {
                let at = bits.trailing_zeros();
                bits &= bits - 1;
                start + at
            })
        })
}

impl Batch for Records {
    fn rows(&self) -> usize {
        self.records.len()
    }

    fn width(&self, row: usize) -> usize {
        self.records[row].width as usize
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        let record = &self.records[row];
        if column >= record.width as usize {
            return Cell::Empty;
        }
        let [start, end] = self.cells[record.first_cell as usize + column];
        Cell::text(&self.text[start as usize..end as usize])
    }

    fn line(&self, row: usize) -> u64 {
        self.records[row].line
    }

    fn raw(&self, row: usize) -> String {
        let (bytes, Range { start, end }) = (
            self.raw.as_deref().unwrap_or(self.text.as_bytes()),
            &self.records[row].raw,
        );
        String::from_utf8_lossy(&bytes[*start as usize..*end as usize])
            .trim_matches(['\r', '\n'])
            .into()
    }

    fn spans_lines(&self, row: usize) -> bool {
        self.records[row].spans_lines
    }

    fn is_unended(&self, row: usize) -> bool {
        let end = self.records[row].raw.end as usize;
        self.raw
            .as_ref()
            .is_some_and(|raw| !matches!(raw[..end].last(), Some(b'\r' | b'\n')))
    }

    fn is_regular(&self, width: usize) -> bool {
        let has_value = |&[start, end]: &[u32; 2]| {
            start < end && self.text.as_bytes()[start as usize].is_ascii_graphic()
        };
        self.records
            .iter()
            .all(|record| record.width as usize == width && !record.spans_lines)
            && self
                .cells
                .chunks(width.max(1))
                .all(|cells| cells.iter().any(has_value))
    }

    fn plain(&self, column: usize) -> Option<Plain<'_>> {
        let width = self.records.first()?.width as usize;
        Some(Plain::Fields(Fields {
            text: &self.text,
            cells: self.cells.get(column..).filter(|_| column < width)?,
            width,
        }))
    }
}
