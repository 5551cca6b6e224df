//! Sheets of an xlsx workbook, cell by cell, so that a stray cell far out costs nothing.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use marketkit_core::prelude::*;

use super::batch::{OwnedBatch, OwnedRow, Receiver, Rows};
use super::dialect::Dialect;
use super::limits::{MAX_COLUMNS, not_a_table, too_wide, unreadable};
use crate::cells::{Cell, number};

/// Meta's workbooks have this sheet, at times hidden, behind one that leaves most names out.
const RAW_REPORT: &str = "Raw Data Report";

struct Sheet {
    path: PathBuf,
    name: String,
    /// For the first cell of each range that is merged downwards, its last row.
    merged: PlHashMap<(u32, u32), u32>,
}

fn workbook(path: &Path) -> Result<Xlsx<BufReader<File>>> {
    calamine::open_workbook(path).map_err(|error| {
        not_a_table(&format!(
            "it is a zip archive, but not a whole xlsx workbook ({error})"
        ))
    })
}

/// The sheet called `wanted`, or else all that are not hidden.
pub(super) fn sheets(path: &Path, wanted: Option<&str>) -> Result<Vec<Box<dyn Rows>>> {
    let mut workbook = workbook(path)?;
    let wanted = wanted.or_else(|| {
        workbook
            .sheet_names()
            .iter()
            .any(|name| name == RAW_REPORT)
            .then_some(RAW_REPORT)
    });
    let is_wanted = |sheet: &&calamine::Sheet| match wanted {
        Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
    };
    let names: Vec<String> = workbook
        .sheets_metadata()
        .iter()
        .filter(is_wanted)
        .map(|sheet| sheet.name.clone())
        .collect();
    let open = |name: String| {
        let ranges = workbook
            .merge_cells_by_sheet_name(&name)
            .unwrap_or_default()
            .into_iter();
        let merged = ranges
            .filter(|range| range.end.0 > range.start.0)
            .map(|range| (range.start, range.end.0))
            .collect();
        Box::new(Sheet {
            path: path.into(),
            name,
            merged,
        }) as Box<dyn Rows>
    };
    let sheets: Vec<_> = names.into_iter().map(open).collect();
    match wanted {
        Some(name) if sheets.is_empty() => {
            Err(Error::failed(format!("there is no sheet `{name}`"))
                .fix(words::suggest(name, workbook.sheet_names()))
                .about("sheet"))
        }
        _ => Ok(sheets),
    }
}

impl Rows for Sheet {
    fn dialect(&self) -> Dialect {
        Dialect {
            sheet: Some(self.name.clone()),
            ..Dialect::new("xlsx")
        }
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()> {
        let mut workbook = workbook(&self.path)?;
        let mut cells = workbook
            .worksheet_cells_reader(&self.name)
            .map_err(unreadable)?;
        let (mut batch, mut row) = (OwnedBatch::default(), OwnedRow::default());
        let mut labels: Vec<(u64, usize, Cell<'static>)> = Vec::new();
        while let Some(cell) = cells.next_cell().map_err(unreadable)? {
            let (line, column, value) = (
                u64::from(cell.get_position().0) + 1,
                cell.get_position().1 as usize,
                convert(cell.get_value()),
            );
            if value == Cell::Empty {
                continue;
            }
            if column >= MAX_COLUMNS {
                return Err(too_wide(line));
            }
            if line != row.line
                && batch
                    .push(
                        std::mem::replace(
                            &mut row,
                            OwnedRow {
                                line,
                                ..OwnedRow::default()
                            },
                        ),
                        batch_rows,
                        receiver,
                    )
                    .is_break()
            {
                return Ok(());
            }
            if row.cells.is_empty() {
                labels.retain(|(last_line, ..)| *last_line >= line);
                labels
                    .iter()
                    .for_each(|(_, column, label)| row.set(*column, label.clone()));
            }
            // A merged label holds for each of its rows, and a merged amount counts once.
            if let Some(&last) = self
                .merged
                .get(&cell.get_position())
                .filter(|_| number::read(&value).0.mask() == 0)
            {
                labels.push((u64::from(last) + 1, column, value.clone()));
            }
            row.set(column, value);
        }
        batch.rows.push(row);
        let _ = receiver(Box::new(batch));
        Ok(())
    }
}

impl OwnedRow {
    fn set(&mut self, column: usize, value: Cell<'static>) {
        self.cells
            .resize(self.cells.len().max(column + 1), Cell::Empty);
        self.cells[column] = value;
    }
}

fn convert(value: &DataRef) -> Cell<'static> {
    match value {
        DataRef::Empty => Cell::Empty,
        DataRef::Int(value) => Cell::integer(*value),
        DataRef::Float(value) => Cell::Float(*value),
        DataRef::SharedString(text) => Cell::owned_text(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            Cell::owned_text(text)
        }
        DataRef::Bool(truth) => Cell::owned_text(&truth.to_string()),
        DataRef::Error(error) => Cell::owned_text(&error.to_string()),
        // A time of day, or a length of time, as a CSV file would have it.
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let (sign, seconds) = (
                if time.as_f64() < 0.0 { "-" } else { "" },
                (time.as_f64().abs() * 86_400.0).round() as u64,
            );
            Cell::owned_text(&format!(
                "{sign}{:02}:{:02}:{:02}",
                seconds / 3_600,
                seconds / 60 % 60,
                seconds % 60
            ))
        }
        DataRef::DateTime(time) => time
            .as_datetime()
            .map_or(Cell::Float(time.as_f64()), Cell::Clock),
    }
}
