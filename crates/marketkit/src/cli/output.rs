//! Frames on stdout as a table, CSV or JSON.

use std::io::{self, BufWriter, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, frame, words};
use marketkit_runner::Section;
use marketkit_runner::text::{each_object, each_row, json_text, write_csv};

use super::arguments::Format;

pub(super) fn print_text(text: &str) -> Result<()> {
    print(|out| out.write_all(text.as_bytes()))
}

pub(super) fn print_json(value: &serde_json::Value) -> Result<()> {
    print_text(&format!("{value:#}\n"))
}

pub(super) fn print_table(rows: &DataFrame, format: Format) -> Result<()> {
    print(|out| write(out, rows, format))
}

pub(super) fn print_sections(sections: &[Section], format: Format) -> Result<()> {
    print(|out| {
        if format == Format::Json {
            for (index, Section { title, rows }) in sections.iter().enumerate() {
                write!(
                    out,
                    "{}{{\"title\": {}, \"rows\": ",
                    if index == 0 { "[" } else { "," },
                    json_text(title)
                )?;
                write(out, rows, format).and_then(|()| write!(out, "}}"))?;
            }
            return writeln!(out, "{}]", if sections.is_empty() { "[" } else { "" });
        }
        sections
            .iter()
            .enumerate()
            .try_for_each(|(index, Section { title, rows })| {
                writeln!(
                    out,
                    "{}{}",
                    if index == 0 { "" } else { "\n" },
                    words::printable(title)
                )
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

pub(super) fn write(out: &mut dyn Write, rows: &DataFrame, format: Format) -> io::Result<()> {
    match format {
        Format::Table => {
            let mut table = Table::new();
            table
                .load_preset(presets::NOTHING)
                .set_style(comfy_table::TableComponent::HeaderLines, '-')
                .set_style(comfy_table::TableComponent::MiddleHeaderIntersections, ' ');
            table.set_header(
                rows.columns()
                    .iter()
                    .map(|column| words::printable(column.name())),
            );
            each_row(rows, |row| {
                table.add_row(
                    row.iter()
                        .map(|value| words::printable(&frame::text(value).unwrap_or_default())),
                );
                io::Result::Ok(())
            })?;
            for (shown, column) in table.column_iter_mut().zip(rows.columns()) {
                shown.set_cell_alignment(if column.dtype().is_numeric() {
                    CellAlignment::Right
                } else {
                    CellAlignment::Left
                });
            }
            writeln!(out, "{}", table.trim_fmt())
        }
        Format::Csv => write_csv(out, rows),
        Format::Json => {
            let mut comma = "";
            write!(out, "[")?;
            each_object(rows, |object| {
                write!(out, "{}\n  {object}", std::mem::replace(&mut comma, ","))
            })?;
            writeln!(out, "\n]")
        }
    }
}
