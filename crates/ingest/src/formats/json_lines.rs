//! JSON Lines: an object on each line. Nested objects become columns such as `customer.id`.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};
use std::ops::{ControlFlow, Range};

use marketkit_core::prelude::*;
use rayon::prelude::*;

use super::batch::{BATCH_BYTES, BATCH_CELLS, BATCH_ROWS, Batch, Pending, Receiver, Rows};
use super::dialect::Dialect;
use super::limits::{MAX_COLUMNS, MAX_ROW_BYTES, too_long, too_wide, unreadable};
use super::pairs::each_member;
use super::text::TextFile;
use crate::cells::Cell;

/// The lines whose keys one thread looks for at a time.
const SHARE: usize = 2_000;

type Columns = PlIndexSet<String>;
/// A line's number, and where its text is in a [`Block`].
type Line = (u64, Range<usize>);

pub(super) struct JsonLines {
    file: TextFile,
    names: Vec<String>,
    columns: Arc<Columns>,
}

/// Consecutive lines, not yet parsed.
#[derive(Default)]
struct Block {
    text: String,
    lines: Vec<Line>,
}

/// A block's cells, row after row.
struct Objects {
    block: Block,
    width: usize,
    cells: Vec<Stored>,
    texts: String,
    defects: BTreeMap<usize, String>,
}

#[derive(Clone)]
enum Stored {
    /// In [`Objects::texts`].
    Text(Range<usize>),
    Other(Cell<'static>),
}

impl JsonLines {
    /// Reads the whole file once, since any line may bring a new key.
    pub fn open(file: TextFile) -> Result<Self> {
        let (mut columns, mut first_defect) = (Columns::default(), None);
        each_block(&file, BATCH_ROWS, |block| {
            let shares = block.lines.par_chunks(SHARE);
            let found: Vec<_> = shares.map(|lines| block.keys(lines)).collect();
            for (keys, defect) in found {
                first_defect = first_defect.take().or(defect);
                for (key, line) in keys {
                    if columns.insert(key) && columns.len() > MAX_COLUMNS {
                        return Err(too_wide(line));
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        match first_defect {
            Some(defect) if columns.is_empty() => {
                Err(Error::failed(defect).fix("write one whole JSON object on each line"))
            }
            _ => Ok(Self {
                file,
                names: columns.iter().cloned().collect(),
                columns: Arc::new(columns),
            }),
        }
    }

    fn at_most(&self, rows: usize) -> usize {
        rows.min(BATCH_CELLS.div_ceil(self.names.len().max(1)))
    }
}

impl Rows for JsonLines {
    fn dialect(&self) -> Dialect {
        Dialect::new(if self.file.gzipped {
            "gzipped JSON Lines"
        } else {
            "JSON Lines"
        })
    }

    fn names(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()> {
        each_block(&self.file, self.at_most(batch_rows), |block| {
            Ok(receiver(block.parse(&self.columns)?))
        })
    }

    fn read_lazily(&self, receiver: &mut dyn FnMut(Pending) -> ControlFlow<()>) -> Result<()> {
        each_block(&self.file, self.at_most(BATCH_ROWS), |block| {
            let columns = Arc::clone(&self.columns);
            Ok(receiver(Box::new(move || block.parse(&columns))))
        })
    }
}

impl Block {
    /// The keys in `lines`, each with the first line that has it, and the first defect.
    fn keys(&self, lines: &[Line]) -> (PlIndexMap<String, u64>, Option<String>) {
        let (mut keys, mut first_defect) = (PlIndexMap::<String, u64>::default(), None);
        for (line, text) in lines {
            let known = keys.len();
            let note = |name: &str, _: Cell| {
                if keys.len() <= MAX_COLUMNS && !keys.contains_key(name) {
                    keys.insert(name.into(), *line);
                }
            };
            if let Err(defect) = parse(&self.text[text.clone()], note) {
                keys.truncate(known);
                first_defect.get_or_insert(format!("line {line}: {defect}"));
            }
        }
        (keys, first_defect)
    }

    fn parse(self, columns: &Columns) -> Result<Box<dyn Batch>> {
        let (width, mut texts, mut defects) = (columns.len(), String::new(), BTreeMap::new());
        let mut cells = vec![Stored::Other(Cell::Empty); width * self.lines.len()];
        for (row, (_, text)) in self.lines.iter().enumerate() {
            let (own, mut has_new_key) = (&mut cells[row * width..][..width], false);
            let store = |name: &str, cell: Cell| match (columns.get_index_of(name), cell) {
                (None, _) => has_new_key = true,
                (Some(column), Cell::Text(text)) => {
                    own[column] = Stored::Text(texts.len()..texts.len() + text.len());
                    texts.push_str(&text);
                }
                (Some(column), other) => own[column] = Stored::Other(other.into_owned()),
            };
            if let Err(defect) = parse(&self.text[text.clone()], store) {
                own.fill(Stored::Other(Cell::Empty));
                defects.insert(row, defect);
            } else if has_new_key {
                return Err(unreadable("it changed while it was read"));
            }
        }
        Ok(Box::new(Objects {
            block: self,
            width,
            cells,
            texts,
            defects,
        }))
    }
}

impl Batch for Objects {
    fn rows(&self) -> usize {
        self.block.lines.len()
    }

    fn width(&self, _: usize) -> usize {
        self.width
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match self.cells[row * self.width..][..self.width].get(column) {
            Some(Stored::Text(text)) => Cell::Text(self.texts[text.clone()].into()),
            Some(Stored::Other(cell)) => cell.clone(),
            None => Cell::Empty,
        }
    }

    fn line(&self, row: usize) -> u64 {
        self.block.lines[row].0
    }

    fn raw(&self, row: usize) -> String {
        self.block.text[self.block.lines[row].1.clone()].into()
    }

    fn defect(&self, row: usize) -> Option<&str> {
        self.defects.get(&row).map(String::as_str)
    }
}

/// Gives `take` the lines that are not blank, `rows` at a time. The last block may be empty.
fn each_block(
    file: &TextFile,
    rows: usize,
    mut take: impl FnMut(Block) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (mut input, mut bytes, mut block) = (file.reader()?, Vec::new(), Block::default());
    for line in 1.. {
        bytes.clear();
        match input
            .by_ref()
            .take(MAX_ROW_BYTES as u64)
            .read_until(b'\n', &mut bytes)
            .map_err(unreadable)?
        {
            0 => break,
            MAX_ROW_BYTES => return Err(too_long(line)),
            _ => {}
        }
        let (decoded, _) = encoding_rs::UTF_8.decode_without_bom_handling(&bytes);
        for text in (decoded.split('\r').map(str::trim)).filter(|text| !text.is_empty()) {
            let start = block.text.len();
            block.text.push_str(text);
            block.lines.push((line, start..block.text.len()));
            let is_full = block.lines.len() >= rows || block.text.len() >= BATCH_BYTES;
            if is_full && take(std::mem::take(&mut block))?.is_break() {
                return Ok(());
            }
        }
    }
    take(block).map(drop)
}

fn parse(text: &str, mut take: impl FnMut(&str, Cell)) -> Result<(), String> {
    let mut json = serde_json::Deserializer::from_str(text);
    let read = each_member(&mut json, &mut take).and_then(|()| json.end());
    read.map_err(|error| match error.to_string() {
        _ if error.is_eof() => "the JSON is cut short".into(),
        message if message.starts_with("recursion limit") => {
            "the JSON is nested more than 127 deep, the limit".into()
        }
        message => format!(
            "the line is not a JSON object: {}",
            message.replace(" line 1 ", " ")
        ),
    })
}
