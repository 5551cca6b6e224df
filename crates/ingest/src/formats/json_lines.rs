//! JSON Lines: an object on each line. Nested objects become columns such as `customer.id`.

use std::io::{BufRead, Read};
use std::ops::ControlFlow;

use marketkit_core::prelude::*;
use serde_json::{Map, Value};

use super::batch::{OwnedBatch, OwnedRow, Receiver, Rows};
use super::dialect::Dialect;
use super::limits::{MAX_COLUMNS, MAX_ROW_BYTES, too_long, too_wide, unreadable};
use super::pairs::{Pairs, flatten};
use super::text::TextFile;
use crate::cells::Cell;

pub(super) struct JsonLines {
    file: TextFile,
    names: Vec<String>,
}

impl JsonLines {
    /// Reads the whole file once, since any line may bring a new key.
    pub fn open(file: TextFile) -> Result<Self> {
        let (mut names, mut first_defect) = (PlIndexSet::new(), None);
        let _ = each_line(&file, |line, text| {
            match parse(text) {
                Ok(members) => names.extend(members.into_iter().map(|(name, _)| name)),
                Err(defect) => _ = first_defect.get_or_insert(format!("line {line}: {defect}")),
            }
            if names.len() > MAX_COLUMNS {
                Err(too_wide(line))
            } else {
                Ok(ControlFlow::Continue(()))
            }
        })?;
        match first_defect {
            Some(defect) if names.is_empty() => {
                Err(Error::failed(defect).fix("write one whole JSON object on each line"))
            }
            _ => Ok(Self {
                file,
                names: names.into_iter().collect(),
            }),
        }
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
        let columns: PlIndexSet<&str> = self.names.iter().map(String::as_str).collect();
        let mut batch = OwnedBatch::default();
        let flow = each_line(&self.file, |line, text| {
            let mut row = OwnedRow {
                line,
                cells: vec![Cell::Empty; columns.len()],
                raw: Some(text.into()),
                defect: None,
            };
            match parse(text) {
                Ok(members) => {
                    for (name, cell) in members {
                        row.cells[columns
                            .get_index_of(name.as_str())
                            .ok_or_else(|| unreadable("it changed while it was read"))?] = cell;
                    }
                }
                Err(defect) => row.defect = Some(defect),
            }
            Ok(batch.push(row, batch_rows, receiver))
        })?;
        if flow.is_continue() {
            let _ = receiver(Box::new(batch));
        }
        Ok(())
    }
}

fn each_line(
    file: &TextFile,
    mut take: impl FnMut(u64, &str) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let (mut input, mut bytes) = (file.reader()?, Vec::new());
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
        for text in String::from_utf8_lossy(&bytes)
            .split('\r')
            .map(str::trim)
            .filter(|text| !text.is_empty())
        {
            if take(line, text)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn parse(text: &str) -> Result<Pairs, String> {
    let object: Map<String, Value> =
        serde_json::from_str(text).map_err(|error| match error.to_string() {
            _ if error.is_eof() => "the JSON is cut short".into(),
            message if message.starts_with("recursion limit") => {
                "the JSON is nested more than 127 deep, the limit".into()
            }
            message => format!(
                "the line is not a JSON object: {}",
                message.replace(" line 1 ", " ")
            ),
        })?;
    let mut members = Pairs::new();
    flatten("", object, &mut members);
    Ok(members)
}
