//! Reading a file as it is, under its own column names, for a query.

use std::path::Path;

use marketkit_core::prelude::*;

use crate::cells::Cell;
use crate::evidence::Conventions;
use crate::extras::{ExtraEvidence, ExtraType, names_an_id};
use crate::{Reader, Sink, Tally, languages, normal_id};

/// A file's rows, with all that was done to them.
pub struct Plain {
    pub rows: DataFrame,
    /// What was left out, emptied or left as text.
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Gathered(Option<DataFrame>);

impl Sink for Gathered {
    fn write(&mut self, kept: DataFrame, _: DataFrame) -> Result<()> {
        match &mut self.0 {
            Some(rows) => _ = rows.vstack_mut(&kept)?,
            None => self.0 = Some(kept),
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// For a spec without fields. Rows that cannot be read are an error, unless the spec allows a
    /// share of them.
    pub fn plain(&self, path: &Path, name: &str) -> Result<Plain> {
        let loaded = self.load(path, name, 0, || Ok(Gathered::default()))?;
        let mut notes = self
            .left_out(&loaded.tally)
            .map_err(|error| error.within(name))?;
        let mut rows = loaded.sink.0.unwrap_or_default();
        let (table, binding) = self.open(path, name)?;
        let above = table.above_header().lines().count();
        if let Some(line) = table.dialect.header_line.filter(|_| above > 0) {
            let lines = words::counted(above, "line");
            notes.push(format!(
                "passed over {lines} above the header, which is on line {line}"
            ));
        }

        let mut emptied = Vec::new();
        for (place, name) in &binding.extras {
            let column = rows.column(name)?;
            match column.str() {
                Ok(ids) if names_an_id(name) => {
                    let ids =
                        frame::optional_text_column(name, ids.iter().map(|id| id.map(normal_id)));
                    rows.with_column(ids)?;
                }
                Ok(_) if binding.has_typed_columns => {}
                Ok(texts) => notes.extend(self.doubt(name, texts)),
                Err(_) if column.null_count() > 0 => emptied.push((*place, name, 0)),
                Err(_) => {}
            }
        }
        if !emptied.is_empty() {
            table.scan(|batch, lines| {
                for (place, _, count) in &mut emptied {
                    let cells = lines.clone().map(|line| batch.cell(line, *place));
                    *count += cells
                        .filter(|cell| *cell != Cell::Empty && cell.is_missing())
                        .count();
                }
            })?;
        }
        for (_, name, count) in emptied.into_iter().filter(|own| own.2 > 0) {
            let cells = words::counted(count, "cell");
            notes.push(format!(
                "{} is null in {cells} with a word such as N/A",
                words::quoted(name)
            ));
        }

        for row in [rows.height().saturating_sub(1), 0] {
            if is_total(&rows, row)? {
                let line = rows.column(frame::LINE_COLUMN)?.get(row)?.to_string();
                notes.push(format!(
                    "left out line {line}, which is the total of the others"
                ));
                rows = rows.slice(i64::from(row == 0), rows.height() - 1);
            }
        }
        let notes = notes.into_iter().map(|note| format!("{name}: {note}"));
        Ok(Plain {
            rows: rows.drop_many(frame::HIDDEN_COLUMNS),
            notes: notes.collect(),
        })
    }

    fn left_out(&self, tally: &Tally) -> Result<Vec<String>> {
        let aside = tally.set_aside.iter();
        let mut notes: Vec<String> = aside
            .map(|(reason, &rows)| format!("left out {} ({reason})", words::counted(rows, "row")))
            .collect();
        if let Some(first) = &tally.first_reject {
            let rows = words::counted(tally.rejected.rows, "row");
            let share = tally.rejected.rows as f64 / tally.data_rows() as f64;
            if share > self.spec.max_reject_share.unwrap_or(0.0) {
                return Err(
                    Error::failed(format!("{rows} cannot be read; {first}")).fix(
                        "correct the file, or leave such rows out with --set max_reject_share=1",
                    ),
                );
            }
            notes.push(format!("left out {rows} that cannot be read; {first}"));
        }
        Ok(notes)
    }

    /// For a column that is text only because its numbers or dates can be read in two ways.
    fn doubt(&self, name: &str, texts: &StringChunked) -> Option<String> {
        let mut evidence = ExtraEvidence::new(name, false);
        for text in texts.iter().flatten() {
            evidence.add(&Cell::text(text), self.today);
        }
        let settled = evidence.settle(Conventions {
            date_order: Some(0),
            decimal_mark: Some(0),
            ..Conventions::default()
        });
        let (values, settings) = match settled {
            ExtraType::Text | ExtraType::Unknown | ExtraType::Boolean => return None,
            ExtraType::Date(_) | ExtraType::Timestamp(_) => {
                ("dates", "date_order=dmy or --set date_order=mdy")
            }
            _ => ("numbers", "decimal_mark=. or --set decimal_mark=,"),
        };
        Some(format!(
            "{} is text, since its {values} can be read in two ways; add --set {settings}",
            words::quoted(name)
        ))
    }
}

/// Whether `row` starts with a word such as `Total`, and has a number that is the sum of the
/// others in its column.
fn is_total(rows: &DataFrame, row: usize) -> Result<bool> {
    let shown = |column: &&Column| !frame::HIDDEN_COLUMNS.contains(&column.name().as_str());
    let columns = || rows.columns().iter().filter(shown);
    let label = columns().find_map(|column| frame::text(&column.get(row).ok()?));
    if rows.height() < 3 || !label.is_some_and(|label| languages::is_total(&label)) {
        return Ok(false);
    }
    for column in columns().filter(|own| own.dtype().is_integer() || own.dtype().is_decimal()) {
        let own = money::total(&column.slice(row as i64, 1))?.0;
        if own != 0 && money::total(column)?.0 == 2 * own {
            return Ok(true);
        }
    }
    Ok(false)
}
