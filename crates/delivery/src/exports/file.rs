//! A table as a file that is replaced in one step.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use chrono::DateTime;
use marketkit_core::prelude::*;
use rust_xlsxwriter::{Format as CellFormat, Workbook, XlsxError};

use super::text::{each_object, each_row, write_csv, write_csv_rows};

const MAX_SHEET_ROWS: usize = 1_048_575;
/// Starts the name of a file that is being written.
const UNFINISHED: &str = ".tmp";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Csv,
    JsonLines,
    Parquet,
    Xlsx,
}

impl Format {
    pub fn of(path: &str) -> Result<Self> {
        match Path::new(path)
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .as_str()
        {
            "csv" => Ok(Self::Csv),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "parquet" => Ok(Self::Parquet),
            "xlsx" => Ok(Self::Xlsx),
            _ => Err(
                Error::usage(format!("{} does not say a format", words::quoted(path)))
                    .fix("end it in .csv, .jsonl, .parquet or .xlsx")
                    .about("path"),
            ),
        }
    }
}

/// A reader sees the old file or the new, and never a part of either.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let prefix = format!(
        "{UNFINISHED}-{}-",
        path.file_name().unwrap_or_default().display()
    );
    let file = tempfile::Builder::new()
        .prefix(&prefix)
        .make_in(folder, |path| File::create_new(path))?;
    let mut out = BufWriter::new(file.as_file());
    write(&mut out)
        .and_then(|()| out.flush())
        .and_then(|()| file.as_file().sync_all())?;
    drop(out);
    file.persist(path).map_err(|error| error.error)?;
    // Otherwise a power cut could bring the old file back, with someone in it who has opted out.
    // Not every network drive can do it.
    _ = marketkit_store::sync_folder(folder);
    Ok(())
}

/// Removes what [`replace`] left when it was killed on its way to `path`, which may have a
/// `{column}` in it.
pub(super) fn remove_unfinished(root: &Path, path: &str) -> Result<()> {
    let target = resolved(root, path);
    let pattern = |text: &str| {
        let pieces = text
            .split_once('{')
            .and_then(|(before, rest)| Some([before, rest.split_once('}')?.1]));
        pieces.map_or(glob::Pattern::escape(text), |pieces| {
            pieces.map(glob::Pattern::escape).join("*")
        })
    };
    // Outside the project, others may be writing too.
    let name = match target.starts_with(resolved(root, ".")) {
        true => format!("{UNFINISHED}*"),
        false => format!(
            "{UNFINISHED}-{}-*",
            pattern(&target.file_name().unwrap_or_default().to_string_lossy())
        ),
    };
    let folder = pattern(&target.parent().unwrap_or(&target).to_string_lossy());
    let mut left = glob::glob(&format!("{folder}/{name}"))
        .into_iter()
        .flatten()
        .flatten()
        .filter(|file| file.is_file());
    left.try_for_each(|file| {
        std::fs::remove_file(&file).map_err(|error| Error::io("remove", &file, error))
    })
}

/// There is at least one batch, since it names the columns.
pub fn write(
    path: &Path,
    format: Format,
    mut batches: impl Iterator<Item = Result<DataFrame>>,
    timezone: Tz,
) -> Result<()> {
    let mut first = batches.next().transpose()?.unwrap_or_default();
    while format == Format::Xlsx
        && let Some(batch) = batches.next()
    {
        first.vstack_mut(&batch?)?;
        if first.height() > MAX_SHEET_ROWS {
            return Err(Error::failed(format!(
                "a sheet cannot hold more than {}",
                words::counted(MAX_SHEET_ROWS, "row")
            ))
            .fix("export as .csv or .parquet"));
        }
    }
    let mut all = [Ok(first.clone())]
        .into_iter()
        .chain(batches)
        .map(|batch| batch.map_err(io::Error::other));
    let written = replace(path, |out| match format {
        Format::Csv => write_csv(out, &first.clear())
            .and_then(|()| all.try_for_each(|rows| write_csv_rows(out, &rows?))),
        Format::JsonLines => {
            all.try_for_each(|rows| each_object(&rows?, |object| writeln!(out, "{object}")))
        }
        Format::Parquet => {
            // Polars gives a column of decimals with both signs a wrong range, and marks pages with
            // statistics but no range as all null. By either, readers would skip rows.
            let mut writer = ParquetWriter::new(out)
                .with_statistics(StatisticsOptions::empty())
                .batched(first.schema())
                .map_err(io::Error::other)?;
            all.try_for_each(|rows| {
                writer
                    .write_batch(rows?.rechunk_mut())
                    .map_err(io::Error::other)
            })?;
            writer.finish().map(drop).map_err(io::Error::other)
        }
        Format::Xlsx => out.write_all(&workbook(&first, timezone).map_err(io::Error::other)?),
    });
    written.map_err(|error| {
        error.downcast().unwrap_or_else(|error| {
            Error::io("write", path, error)
                .fix("close the file if it is open, check the folder's permissions and free space, and run again")
        })
    })
}

/// Text is written as text, so that no cell is a formula. Times are those of local clocks.
fn workbook(rows: &DataFrame, timezone: Tz) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    let (sheet, bold) = (workbook.add_worksheet(), CellFormat::new().set_bold());
    let [day, time] = ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"]
        .map(|format| CellFormat::new().set_num_format(format));
    // Days from a spreadsheet's day 0 to 1970.
    let serial = |days: f64| days + 25_569.0;
    for (column, own) in (0..).zip(rows.columns()) {
        sheet
            .write_string_with_format(0, column, own.name().as_str(), &bold)?
            .set_column_width(column, own.name().len().max(18) as f64)?;
    }
    let mut line = 0;
    each_row(rows, |row| {
        line += 1;
        (0..).zip(row).try_for_each(|(column, value)| {
            let text = frame::text(value).unwrap_or_default();
            // A spreadsheet keeps 15 digits, so a longer whole number stays text.
            let number = text
                .parse::<f64>()
                .ok()
                .filter(|number| value.dtype().is_numeric() && number.abs() < 1e15);
            match (value, number) {
                (AnyValue::Null, _) => Ok(&mut *sheet),
                (AnyValue::Boolean(truth), _) => sheet.write_boolean(line, column, *truth),
                (AnyValue::Date(days), _) => {
                    sheet.write_number_with_format(line, column, serial(f64::from(*days)), &day)
                }
                (AnyValue::Datetime(instant, TimeUnit::Microseconds, Some(_)), _) => {
                    let clock = calendar::local(*instant, timezone)
                        .as_ref()
                        .map(DateTime::naive_local)
                        .unwrap_or_default();
                    sheet.write_number_with_format(
                        line,
                        column,
                        serial(clock.and_utc().timestamp_micros() as f64 / calendar::DAY as f64),
                        &time,
                    )
                }
                (_, Some(number)) => sheet.write_number(line, column, number),
                _ => sheet.write_string(line, column, text),
            }
            .map(drop)
        })
    })?;
    sheet.set_freeze_panes(1, 0)?;
    workbook.save_to_buffer()
}

/// Absolute, and without `.` and `..`.
pub fn resolved(root: &Path, path: &str) -> PathBuf {
    let (full, mut clean) = (root.join(path), PathBuf::new());
    for part in std::path::absolute(&full).unwrap_or(full).components() {
        if part == Component::ParentDir {
            _ = clean.pop()
        } else {
            clean.push(part)
        }
    }
    clean
}
