//! Writing one Parquet file, batch by batch.

use std::fs::File;

use marketkit_core::polars::io::parquet::write::BatchedWriter;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Files, Part, rows};

const ROW_GROUP_ROWS: usize = 100_000;

/// Until [`PartWriter::finish`] the file has a temporary name, and dropping the writer removes it.
pub struct PartWriter {
    files: Files,
    waiting: Option<DataFrame>,
    open: Option<(NamedTempFile, BatchedWriter<File>)>,
    rows: u64,
}

impl PartWriter {
    pub(crate) fn new(files: Files) -> Self {
        Self { files, waiting: None, open: None, rows: 0 }
    }

    pub fn write(&mut self, batch: DataFrame) -> Result<()> {
        self.rows += batch.height() as u64;
        let mut waiting = match self.waiting.take() {
            Some(waiting) if waiting.height() > 0 => waiting.vstack(&batch)?,
            _ => batch,
        };
        while waiting.height() >= ROW_GROUP_ROWS {
            let size = if waiting.height() < 2 * ROW_GROUP_ROWS { waiting.height() } else { ROW_GROUP_ROWS };
            let (group, rest) = waiting.split_at(size as i64);
            self.write_group(group)?;
            waiting = rest;
        }
        self.waiting = Some(waiting);
        Ok(())
    }

    /// Syncs the file and gives it its name.
    pub fn finish(mut self) -> Result<Part> {
        let last = self.waiting.take().unwrap_or_default();
        let shape = xxh3_64(format!("{:?}", last.fields()).as_bytes()) as u32;
        self.write_group(last)?;
        let (file, writer) = self.open.take().ok_or_else(|| Error::failed("nothing was written"))?;
        writer.finish().map_err(|error| self.failed(error))?;
        file.as_file().sync_all().map_err(|error| self.failed(error))?;

        let name = format!("{}.parquet", rows::file_fingerprint(file.path()).map_err(|error| self.failed(error))?);
        let bytes = file.as_file().metadata().map_err(|error| self.failed(error))?.len();
        let path = self.files.folder.join(&name);
        if !path.exists() {
            file.persist(&path).map_err(|error| self.failed(error))?;
            self.files.unpublished().insert(name.clone());
        }
        Ok(Part { file: name, rows: self.rows, bytes, shape })
    }

    fn write_group(&mut self, mut group: DataFrame) -> Result<()> {
        if self.open.is_none() {
            let create = |path: &std::path::Path| File::options().write(true).create_new(true).open(path);
            let file =
                tempfile::Builder::new().make_in(&self.files.folder, create).map_err(|error| self.failed(error))?;
            let output = file.as_file().try_clone().map_err(|error| self.failed(error))?;
            let writer =
                ParquetWriter::new(output).with_compression(ParquetCompression::Lz4Raw).batched(group.schema())?;
            self.open = Some((file, writer));
        }
        let written = self
            .open
            .as_mut()
            .filter(|_| group.height() > 0)
            .map(|(_, writer)| writer.write_batch(group.rechunk_mut()));
        written.transpose().map(drop).map_err(|error| self.failed(error))
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::io("write in", &self.files.folder, cause)
            .fix("free some disk space (`marketkit vacuum` drops old history), then run again")
    }
}
