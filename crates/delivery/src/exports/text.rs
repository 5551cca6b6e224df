//! Tables as CSV and JSON, for exports and for the terminal.

use std::io::{self, Write};

use marketkit_core::prelude::*;
use rayon::prelude::*;

/// The rows that one thread writes out at a time.
const SLICE_ROWS: usize = 2_000;

/// Gives each row's values to `take`.
pub fn each_row<E>(
    rows: &DataFrame,
    mut take: impl FnMut(&[AnyValue]) -> Result<(), E>,
) -> Result<(), E> {
    let columns: Vec<Series> = rows
        .materialized_column_iter()
        .map(|column| column.rechunk())
        .collect();
    let mut cells: Vec<_> = columns.iter().map(Series::iter).collect();
    let mut row = Vec::with_capacity(cells.len());
    (0..rows.height()).try_for_each(|_| {
        row.clear();
        row.extend(cells.iter_mut().flat_map(Iterator::next));
        take(&row)
    })
}

/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn write_csv(out: &mut dyn Write, rows: &DataFrame) -> io::Result<()> {
    let names = rows
        .columns()
        .iter()
        .map(|column| frame::text_column(column.name(), [column.name()]));
    write_csv_rows(
        out,
        &DataFrame::new(1, names.collect()).map_err(io::Error::other)?,
    )?;
    write_csv_rows(out, rows)
}

/// The same without the header.
pub(super) fn write_csv_rows(out: &mut dyn Write, rows: &DataFrame) -> io::Result<()> {
    let text = |start: usize| {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let some = rows.slice(start as i64, SLICE_ROWS);
        each_row(&some, |row| {
            for value in row {
                match value {
                    // Several times as fast as `Debug`, and between these in the same notation.
                    AnyValue::Float64(number) if (1e-4..1e15).contains(&number.abs()) => {
                        writer.write_field(zmij::Buffer::new().format_finite(*number))?;
                    }
                    _ if let Some(text) = value.get_str() => {
                        writer.write_field(&*words::with_formula_guard(text))?;
                    }
                    _ => writer.write_field(frame::text(value).unwrap_or_default())?,
                }
            }
            writer.write_record(None::<&[u8]>)
        })?;
        writer.into_inner().map_err(csv::IntoInnerError::into_error)
    };
    let starts = Vec::from_iter((0..rows.height()).step_by(SLICE_ROWS));
    for some in starts.chunks(8 * rayon::current_num_threads()) {
        let texts: Vec<io::Result<_>> = some.par_iter().copied().map(text).collect();
        (texts.into_iter()).try_for_each(|text| out.write_all(&text?))?;
    }
    out.flush()
}

fn json_value(value: &AnyValue) -> String {
    match (value, frame::text(value)) {
        (AnyValue::Float64(number), _) if !number.is_finite() => "null".into(),
        (AnyValue::List(items), _) => {
            let items = items.rechunk();
            let items: Vec<String> = items.iter().map(|item| json_value(&item)).collect();
            format!("[{}]", items.join(", "))
        }
        (_, None) => "null".into(),
        (_, Some(plain)) if value.dtype().is_numeric() || value.is_boolean() => plain,
        (_, Some(text)) => json_text(&text),
    }
}

/// Gives each row to `take` as a JSON object. Amounts are written digit for digit, not by way of a
/// float.
pub fn each_object(
    rows: &DataFrame,
    mut take: impl FnMut(String) -> io::Result<()>,
) -> io::Result<()> {
    let keys: Vec<String> = rows
        .columns()
        .iter()
        .map(|column| json_text(column.name()))
        .collect();
    each_row(rows, |row| {
        take(format!(
            "{{{}}}",
            keys.iter()
                .zip(row)
                .map(|(key, own)| format!("{key}: {}", json_value(own)))
                .collect::<Vec<_>>()
                .join(", ")
        ))
    })
}

/// `text` as a JSON string.
pub fn json_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
