//! Frames on stdout as a table, CSV or JSON.

use std::io::{self, BufWriter, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, frame, words};
use marketkit_runner::Section;

use super::arguments::Format;

pub(super) fn print_text(text: &str) -> Result<()> {
    print(|out| out.write_all(text.as_bytes()))
}

pub(super) fn print_table(rows: &DataFrame, format: Format) -> Result<()> {
    print(|out| write(out, rows, format))
}

pub(super) fn print_sections(sections: &[Section], format: Format) -> Result<()> {
    print(|out| {
        if format == Format::Json {
            for (index, Section { title, rows }) in sections.iter().enumerate() {
                write!(out, "{}{{\"title\": {}, \"rows\": ", if index == 0 { "[" } else { "," }, json_text(title))?;
                write(out, rows, format).and_then(|()| write!(out, "}}"))?;
            }
            return writeln!(out, "{}]", if sections.is_empty() { "[" } else { "" });
        }
        sections.iter().enumerate().try_for_each(|(index, Section { title, rows })| {
            writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, words::printable(title))
                .and_then(|()| write(out, rows, format))
        })
    })
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

fn write(out: &mut dyn Write, rows: &DataFrame, format: Format) -> io::Result<()> {
    let columns: Vec<Series> = rows.materialized_column_iter().map(|column| column.rechunk()).collect();
    let mut cells: Vec<_> = columns.iter().map(Series::iter).collect();
    let rows = (0..rows.height()).map(|_| cells.iter_mut().flat_map(Iterator::next).collect::<Vec<AnyValue>>());
    let names = columns.iter().map(|column| column.name().as_str());
    match format {
        Format::Table => {
            let mut table = Table::new();
            table
                .load_preset(presets::NOTHING)
                .set_style(comfy_table::TableComponent::HeaderLines, '-')
                .set_style(comfy_table::TableComponent::MiddleHeaderIntersections, ' ');
            table.set_header(names.map(words::printable));
            table.add_rows(rows.map(|row| {
                row.iter().map(|value| words::printable(&frame::text(value).unwrap_or_default())).collect::<Vec<_>>()
            }));
            for (shown, column) in table.column_iter_mut().zip(&columns) {
                shown.set_cell_alignment(if column.dtype().is_numeric() {
                    CellAlignment::Right
                } else {
                    CellAlignment::Left
                });
            }
            writeln!(out, "{}", table.trim_fmt())
        }
        Format::Csv => {
            let cell = |value: &AnyValue| {
                value.get_str().map_or_else(|| frame::text(value).unwrap_or_default(), words::with_formula_guard)
            };
            let mut writer = csv::Writer::from_writer(out);
            let mut records = [names.map(words::with_formula_guard).collect()]
                .into_iter()
                .chain(rows.map(|row| row.iter().map(cell).collect::<Vec<_>>()));
            let written = records.try_for_each(|record| writer.write_record(record));
            written.map_err(|error| {
                if let csv::ErrorKind::Io(error) = error.into_kind() {
                    error
                } else {
                    io::Error::other("a row has another length")
                }
            })?;
            writer.flush()
        }
        Format::Json => {
            let keys: Vec<String> = names.map(json_text).collect();
            write!(out, "[")?;
            for (index, row) in rows.enumerate() {
                let members: Vec<String> =
                    keys.iter().zip(&row).map(|(key, value)| format!("{key}: {}", json_value(value))).collect();
                write!(out, "{}\n  {{{}}}", if index == 0 { "" } else { "," }, members.join(", "))?;
            }
            writeln!(out, "\n]")
        }
    }
}

fn json_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Amounts are written digit for digit, not by way of a float.
fn json_value(value: &AnyValue) -> String {
    match (value, frame::text(value)) {
        (AnyValue::Float64(number), _) if !number.is_finite() => "null".into(),
        (_, None) => "null".into(),
        (_, Some(plain)) if value.dtype().is_numeric() || value.is_boolean() => plain,
        (_, Some(text)) => json_text(&text),
    }
}
