//! Rejects split into their file's columns, as text, to see whom they are about.

use std::collections::BTreeMap;

use marketkit_core::frame::FILE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_ingest::{SourceSpec, normal_id};

use crate::SourceState;

/// The place of a row among the rejects that it came from.
pub const REJECT_INDEX: &str = "_reject";

/// A frame for each set of columns, under their fields' names. A row with too few or too many cells
/// is in none.
pub fn reject_cells(
    rejects: &DataFrame,
    state: &SourceState,
    spec: &SourceSpec,
) -> Result<Vec<DataFrame>> {
    let mut alike: BTreeMap<Vec<String>, Vec<(IdxSize, Vec<String>)>> = BTreeMap::new();
    if rejects.height() == 0 {
        return Ok(Vec::new());
    }
    let (files, raws) = (
        rejects.column(FILE_COLUMN)?.u32()?,
        rejects.column("raw")?.str()?,
    );
    for (row, (file, raw)) in (0..).zip(files.iter().zip(raws.iter())) {
        let form = state
            .entries
            .iter()
            .find(|entry| Some(entry.id) == file)
            .and_then(|entry| entry.raw_form.as_ref());
        if let Some((header, cells)) = form.zip(raw).and_then(|(form, raw)| form.cells(raw)) {
            alike.entry(header).or_default().push((row, cells));
        }
    }
    let frame = |(header, rows): (Vec<String>, Vec<(IdxSize, Vec<String>)>)| {
        let mut columns = BTreeMap::new();
        for (place, name) in header.iter().enumerate() {
            let fields = spec
                .columns()
                .filter(|(_, column)| words::plain(column) == words::plain(name));
            let mut names: Vec<&str> = fields.map(|(field, _)| field).collect();
            names.extend(
                (names.is_empty() && !spec.fields.contains_key(name)).then_some(name.as_str()),
            );
            let cells = || {
                rows.iter().map(|(_, cells)| {
                    Some(normal_id(&cells[place])).filter(|cell| !cell.is_empty())
                })
            };
            columns.extend(
                names
                    .into_iter()
                    .map(|name| (name, frame::optional_text_column(name, cells()))),
            );
        }
        columns.insert(
            REJECT_INDEX,
            IdxCa::from_iter_values(REJECT_INDEX.into(), rows.iter().map(|row| row.0))
                .into_column(),
        );
        columns.remove(FILE_COLUMN);
        Ok(DataFrame::new_infer_height(
            columns.into_values().collect(),
        )?)
    };
    alike.into_iter().map(frame).collect()
}
