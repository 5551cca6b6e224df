//! The Parquet files. Each is named by a hash of its bytes and never changes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use marketkit_core::polars::{self, prelude::*};
use marketkit_core::{Error, Result, frame};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::PartWriter;

/// A table with this many files has its small ones merged when it is next written.
const MANY_PARTS: usize = 12;
/// Until a table has this many, only those with fewer than [`TINY_ROWS`] are, so that monthly
/// exports are not written twice.
const TOO_MANY_PARTS: usize = 64;
const TINY_ROWS: u64 = 10_000;
/// A file ends once it has this much, so that a large table can be read, rewritten and mapped in
/// pieces.
pub(crate) const FULL_BYTES: u64 = 64 << 20;
pub(crate) const FULL_ROWS: u64 = 4_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    /// Without the deleted ones.
    pub rows: u64,
    pub bytes: u64,
    /// Equal for files with the same columns and types.
    pub(crate) shape: u32,
    /// Without it, the file's statistics may give an amount a wrong range, by which a filter would
    /// skip rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_sound_ranges: bool,
    /// A file with the positions of the rows that no longer count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deleted: Option<Box<Self>>,
}

impl Part {
    pub(crate) fn is_small(&self) -> bool {
        self.bytes < FULL_BYTES / 2 && self.rows < FULL_ROWS / 2
    }
}

/// A table's files in order. A table without rows still has one, which holds its columns.
pub type Parts = Vec<Part>;

pub fn row_count(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.rows).sum()
}

#[derive(Clone)]
pub struct Files {
    pub(crate) folder: PathBuf,
    unpublished: Arc<Mutex<BTreeSet<String>>>,
    /// The files that this process has written, or has checked.
    pub(crate) sound: Arc<Mutex<BTreeSet<String>>>,
}

impl Files {
    /// The files in `folder`, without their catalogue.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            unpublished: Arc::default(),
            sound: Arc::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn writer(&self) -> PartWriter {
        PartWriter::new(self.clone())
    }

    /// Writes one file, however large.
    pub fn write(&self, rows: DataFrame) -> Result<Part> {
        self.writer().write_whole(&rows)
    }

    /// Streams a plan's result into files.
    pub fn sink(&self, plan: LazyFrame) -> Result<Parts> {
        let mut writer = self.writer();
        writer.write(DataFrame::empty_with_schema(&frame::schema_of(&plan)?))?;
        frame::fold_batches(plan, true, writer, PartWriter::write)?.finish()
    }

    /// The table `parts` with its columns in the order of `columns`. An empty first file sets that
    /// order, so no row is copied.
    pub fn reordered(&self, parts: &[Part], columns: &Schema) -> Result<Parts> {
        if frame::schema_of(&self.scan(parts)?)?
            .iter_names()
            .eq(columns.iter_names())
        {
            return Ok(parts.to_vec());
        }
        let rest = parts.iter().filter(|part| part.rows > 0).cloned();
        Ok([self.write(DataFrame::empty_with_schema(columns))?]
            .into_iter()
            .chain(rest)
            .collect())
    }

    /// The rows of `parts` as steps and queries see them.
    pub fn scan(&self, parts: &[Part]) -> Result<LazyFrame> {
        self.scan_within(parts, parts)
    }

    /// Some of the files of the table `whole`, with the columns and types that they have as part of
    /// it.
    pub fn scan_within(&self, parts: &[Part], whole: &[Part]) -> Result<LazyFrame> {
        as_shown(self.scan_as(parts, whole)?)
    }

    /// The rows of `parts` with their hidden columns.
    pub fn scan_stored(&self, parts: &[Part]) -> Result<LazyFrame> {
        self.scan_as(parts, parts)
    }

    fn scan_as(&self, parts: &[Part], whole: &[Part]) -> Result<LazyFrame> {
        let scan = |alike: &[Part]| {
            self.require_sound(alike)?;
            let paths = alike
                .iter()
                .map(|part| PlRefPath::try_from_pathbuf(self.folder.join(&part.file)))
                .collect::<PolarsResult<_>>()?;
            let options = ScanArgsParquet {
                glob: false,
                use_statistics: alike.iter().all(|part| part.has_sound_ranges),
                hive_options: polars::io::HiveOptions::new_disabled(),
                ..Default::default()
            };
            let scan = LazyFrame::scan_parquet_files(paths, options)?;
            Ok::<_, Error>(self.applying_deletions(scan, alike))
        };
        if !parts.is_empty() && whole.iter().all(|part| part.shape == parts[0].shape) {
            return scan(parts);
        }
        let mut schemas: PlIndexMap<u32, Schema> = PlIndexMap::default();
        for part in whole {
            if !schemas.contains_key(&part.shape) {
                schemas.insert(
                    part.shape,
                    frame::schema_of(&scan(std::slice::from_ref(part))?)?,
                );
            }
        }
        let columns = union_schema(schemas.values());
        // Polars moves no filter into the scans of a union that has an empty file.
        let parts = Vec::from_iter(parts.iter().filter(|part| part.rows > 0).cloned());
        if parts.is_empty() {
            return Ok(DataFrame::empty_with_schema(&columns).lazy());
        }
        let conform =
            |alike: &[Part]| Ok(conformed(scan(alike)?, &schemas[&alike[0].shape], &columns));
        Ok(concat(
            parts
                .chunk_by(|a, b| a.shape == b.shape)
                .map(conform)
                .collect::<Result<Vec<_>>>()?,
            UnionArgs::default(),
        )?)
    }

    /// `parts` without empty files and, once they are many, with the small ones at the end merged.
    /// A file is merged only with at least as many later rows, so each row is rewritten few times.
    pub fn tidy(&self, mut parts: Parts) -> Result<Parts> {
        let last = parts.last().cloned();
        parts.retain(|part| part.rows > 0);
        if parts.len() >= MANY_PARTS {
            let (mut later_rows, is_crowded) = (row_count(&parts), parts.len() >= TOO_MANY_PARTS);
            let is_small = |part: &Part| part.is_small() && (is_crowded || part.rows < TINY_ROWS);
            let is_outweighed = |part: &Part| {
                later_rows -= part.rows;
                is_small(part) && part.rows <= later_rows
            };
            let first = parts.iter().position(is_outweighed).unwrap_or(parts.len());
            let tail = parts.split_off(first);
            for run in small_runs(&tail, is_small) {
                parts.extend(if run.len() > 1 {
                    self.merge(run)?
                } else {
                    run.to_vec()
                });
            }
        }
        Ok(if parts.is_empty() {
            last.into_iter().collect()
        } else {
            parts
        })
    }

    pub(crate) fn merge(&self, run: &[Part]) -> Result<Parts> {
        self.sink(self.scan_stored(run)?)
    }

    /// The files that this process has written, or has had written, and no commit has taken.
    pub fn unpublished(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.unpublished.lock()
    }

    /// Makes the names of new files as durable as their bytes.
    pub(crate) fn sync(&self) -> Result<()> {
        if self.unpublished().is_empty() {
            return Ok(());
        }
        sync_folder(&self.folder).map_err(|error| Error::io("write", &self.folder, error))
    }

    pub(crate) fn retain<'a>(&self, published: impl Iterator<Item = &'a Part>) {
        let mut unpublished = self.unpublished();
        (published.flat_map(Part::files)).for_each(|part| _ = unpublished.remove(&part.file));
    }

    /// Frees the space of the files that this process wrote and no commit took.
    pub fn discard_unpublished(&self) {
        for file in std::mem::take(&mut *self.unpublished()) {
            // One that stays is harmless, and `vacuum` takes it.
            let _ = self.remove(&file);
        }
    }

    pub(crate) fn remove(&self, file: &str) -> std::io::Result<()> {
        self.sound.lock().remove(file);
        fs::remove_file(self.folder.join(file))
    }
}

/// Splits `parts` so that only small neighbours of one shape stay together.
pub(crate) fn small_runs(
    parts: &[Part],
    is_small: impl Fn(&Part) -> bool,
) -> impl Iterator<Item = &[Part]> {
    parts.chunk_by(move |a, b| a.shape == b.shape && is_small(a) && is_small(b))
}

/// The columns of files put together: matched in any letter case, each with the widest of its
/// types.
pub fn union_schema<'a>(schemas: impl IntoIterator<Item = &'a Schema>) -> Schema {
    let mut columns: PlIndexMap<String, Field> = PlIndexMap::default();
    for field in schemas.into_iter().flat_map(Schema::iter_fields) {
        let known = columns
            .entry(field.name.to_lowercase())
            .or_insert_with(|| field.clone());
        known.dtype = widest(&known.dtype, &field.dtype);
    }
    columns.into_values().collect()
}

/// The rows of `tables` under their [`union_schema`].
pub fn stack(tables: Vec<DataFrame>) -> Result<LazyFrame> {
    let schemas: Vec<Schema> = tables.iter().map(frame::columns_of).collect();
    let columns = union_schema(&schemas);
    let conform = |(rows, schema): (DataFrame, _)| conformed(rows.lazy(), schema, &columns);
    let plans: Vec<LazyFrame> = tables.into_iter().zip(&schemas).map(conform).collect();
    Ok(concat(plans, UnionArgs::default())?)
}

/// `plan`, which has `schema`, with just these `columns`.
fn conformed(plan: LazyFrame, schema: &Schema, columns: &Schema) -> LazyFrame {
    let column = |wanted: Field| {
        let own = schema
            .iter()
            .find(|(name, _)| name.to_lowercase() == wanted.name.to_lowercase());
        own.map_or(lit(NULL).cast(wanted.dtype.clone()), |(name, found)| {
            convert(frame::named(name), found, &wanted.dtype)
        })
        .alias(wanted.name.clone())
    };
    let names: Vec<Expr> = columns
        .iter_names()
        .map(|name| frame::named(name))
        .collect();
    plan.with_columns(columns.iter_fields().map(column).collect::<Vec<_>>())
        .select(names)
}

/// Stored rows without their hidden columns. A column that has never had a value is text.
pub fn as_shown(rows: impl IntoLazy) -> Result<LazyFrame> {
    let plan = rows.lazy();
    let schema = frame::schema_of(&plan)?;
    let shown = schema
        .iter()
        .filter(|(name, _)| !frame::HIDDEN_COLUMNS.contains(&name.as_str()));
    let column = |(name, dtype): (&PlSmallStr, &DataType)| {
        if dtype.is_null() {
            frame::named(name).cast(DataType::String)
        } else {
            frame::named(name)
        }
    };
    Ok(plan.select(shown.map(column).collect::<Vec<_>>()))
}

fn widest(a: &DataType, b: &DataType) -> DataType {
    match (a, b) {
        (DataType::Null, only) | (only, DataType::Null) => only.clone(),
        _ if a == b => a.clone(),
        (DataType::Decimal(_, a), DataType::Decimal(_, b)) => DataType::Decimal(38, *a.max(b)),
        (DataType::Int64, wider) | (wider, DataType::Int64) if wider.is_numeric() => wider.clone(),
        _ if a.is_numeric() && b.is_numeric() => DataType::Float64,
        (DataType::Date | DataType::Datetime(..), wider @ DataType::Datetime(..))
        | (wider @ DataType::Datetime(..), DataType::Date) => wider.clone(),
        _ => DataType::String,
    }
}

fn convert(values: Expr, found: &DataType, wanted: &DataType) -> Expr {
    match (found, wanted) {
        _ if found == wanted => values,
        (DataType::Date, DataType::Datetime(_, Some(zone))) if let Ok(zone) = zone.parse() => {
            marketkit_core::calendar::to_timestamp(values, found, zone)
        }
        (DataType::Decimal(..), DataType::String) => {
            values
                .cast(DataType::String)
                .str()
                .replace(lit(r"\.0*$|(\.\d*?)0+$"), lit("$1"), false)
        }
        _ => values.cast(wanted.clone()),
    }
}

/// Makes the names in `folder` as durable as their files' bytes. Windows has no call for it, and
/// needs none.
pub fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(windows) {
        Ok(())
    } else {
        fs::File::open(folder)?.sync_all()
    }
}
