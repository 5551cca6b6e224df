//! Writing one Parquet file, batch by batch.

use std::fs::File;
use std::io;
use std::thread::JoinHandle;

use marketkit_core::polars::io::parquet::write::BatchedWriter;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result};
use polars_parquet::write::{
    CompressedPage, CompressionOptions, ParquetType, Version, WriteOptions, array_to_columns, compress,
};
use rayon::prelude::*;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Files, Part, encoding, rows};

const GROUP_ROWS: usize = 100_000;
/// Row groups are encoded and compressed this many at a time, side by side.
const GROUPS_AT_ONCE: usize = 4;

/// Until [`PartWriter::finish`] the file has a temporary name, and dropping the writer removes it.
pub struct PartWriter {
    files: Files,
    waiting: Option<DataFrame>,
    open: Option<(NamedTempFile, BatchedWriter<File>)>,
    rows: u64,
    /// The disk works while later rows are encoded, so that little is left for the last sync.
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl PartWriter {
    pub(crate) fn new(files: Files) -> Self {
        Self { files, waiting: None, open: None, rows: 0, syncing: None }
    }

    pub fn write(&mut self, batch: DataFrame) -> Result<()> {
        self.rows += batch.height() as u64;
        let mut waiting = match self.waiting.take() {
            Some(waiting) if waiting.height() > 0 => waiting.vstack(&batch)?,
            _ => batch,
        };
        while waiting.height() >= GROUPS_AT_ONCE * GROUP_ROWS {
            let (full, rest) = waiting.split_at((GROUPS_AT_ONCE * GROUP_ROWS) as i64);
            self.write_and_sync(&full).map_err(|error| self.failed(error))?;
            waiting = rest;
        }
        self.waiting = Some(waiting);
        Ok(())
    }

    /// Syncs the file and gives it its name.
    pub fn finish(mut self) -> Result<Part> {
        self.close().map_err(|error| self.failed(error))
    }

    fn write_and_sync(&mut self, rows: &DataFrame) -> PolarsResult<()> {
        let file = self.write_groups(rows)?.0.as_file().try_clone()?;
        if self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait_for_sync()?;
            self.syncing = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
        }
        Ok(())
    }

    /// A failed write is reported to one sync only, so each one's result counts.
    fn wait_for_sync(&mut self) -> io::Result<()> {
        self.syncing
            .take()
            .map_or(Ok(()), |sync| sync.join().unwrap_or_else(|_| Err(io::Error::other("the sync stopped"))))
    }

    fn close(&mut self) -> PolarsResult<Part> {
        let last = self.waiting.take().unwrap_or_default();
        let (file, writer) = self.write_groups(&last)?;
        writer.finish()?;
        let (synced, content) = rayon::join(|| file.as_file().sync_all(), || rows::file_fingerprint(file.path()));
        let (name, bytes) = (format!("{}.parquet", synced.and(content)?), file.as_file().metadata()?.len());
        self.wait_for_sync()?;
        let path = self.files.folder.join(&name);
        if let Some((file, _)) = self.open.take().filter(|_| !path.exists()) {
            file.persist(&path).map_err(|error| error.error)?;
            self.files.unpublished().insert(name.clone());
        }
        Ok(Part { file: name, rows: self.rows, bytes, shape: shape(last.schema()) })
    }

    fn write_groups(&mut self, rows: &DataFrame) -> PolarsResult<&(NamedTempFile, BatchedWriter<File>)> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let file = tempfile::Builder::new().make_in(&self.files.folder, |path| File::create_new(path))?;
                let writer =
                    ParquetWriter::new(file.as_file().try_clone()?).with_compression(ParquetCompression::Lz4Raw);
                (file, writer.batched(rows.schema())?)
            }
        };
        let open = self.open.insert(open);
        let types = open.1.parquet_schema().fields().to_vec();
        let groups: Vec<DataFrame> =
            (0..rows.height()).step_by(GROUP_ROWS).map(|start| rows.slice(start as i64, GROUP_ROWS)).collect();
        let pages = groups.par_iter().map(|group| compressed_pages(group, &types)).collect::<PolarsResult<Vec<_>>>()?;
        for (group, pages) in groups.iter().zip(pages) {
            open.1.write_row_group(group.height() as u64, &pages)?;
        }
        Ok(open)
    }

    fn failed(&self, cause: PolarsError) -> Error {
        Error::io("write in", &self.files.folder, cause)
            .fix("free some disk space (`marketkit vacuum` drops old history), then run again")
    }
}

/// The pages of each column of a row group. Polars' own writer leaves compression to the one thread that writes.
fn compressed_pages(group: &DataFrame, types: &[ParquetType]) -> PolarsResult<Vec<Vec<CompressedPage>>> {
    let options = WriteOptions {
        statistics: StatisticsOptions::default(),
        version: Version::V1,
        compression: CompressionOptions::Lz4Raw,
        data_page_size: None,
    };
    let mut leaves = Vec::new();
    for (column, stored) in group.columns().iter().zip(types) {
        let (values, encodings) = encoding::encode(column)?;
        for pages in array_to_columns(values, stored.clone(), options, &encodings)? {
            leaves.push(
                pages.map(|page| Ok(compress(page?, Vec::new(), options.compression)?)).collect::<PolarsResult<_>>()?,
            );
        }
    }
    Ok(leaves)
}

fn shape(schema: &Schema) -> u32 {
    let columns: String = schema.iter().map(|(name, dtype)| format!("{name}\0{dtype}\0")).collect();
    xxh3_64(columns.as_bytes()) as u32
}
