//! Writing a table's Parquet files, batch by batch.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::thread::JoinHandle;

use marketkit_core::prelude::*;
use polars_parquet::parquet::fallible_streaming_iterator;
use polars_parquet::write::{DynIter, DynStreamingIterator, FileWriter, to_parquet_schema};
use rayon::prelude::*;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::files::{FULL_BYTES, FULL_ROWS};
use crate::{Files, Part, Parts, encoding};

pub(crate) const TRANSIENT_PREFIX: &str = "shard-";
const GROUP_ROWS: usize = 100_000;
/// A wide table has fewer rows in a group, since a scan holds about ten groups at a time.
const GROUP_CELLS: usize = 600_000;
const MIN_GROUP_ROWS: usize = 4_000;
/// Row groups are encoded this many at a time, side by side.
const GROUPS_AT_ONCE: usize = 2;

/// Until a file is complete it has a temporary name, and dropping the writer removes it.
pub struct PartWriter {
    files: Files,
    /// Its files are never published, and so need not reach the disk.
    is_transient: bool,
    waiting: Option<DataFrame>,
    open: Option<OpenFile>,
    /// The disk works while later rows are encoded, so that little is left for the last sync.
    syncing: Option<JoinHandle<io::Result<()>>>,
    closing: Vec<JoinHandle<io::Result<Part>>>,
}

struct OpenFile {
    file: NamedTempFile,
    writer: FileWriter<Hashing>,
    stored: Vec<ArrowField>,
    shape: u32,
    rows: u64,
}

/// Hashes bytes on their way into a file, which is named by them.
struct Hashing {
    file: BufWriter<File>,
    hasher: Xxh3,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write(bytes)
            .inspect(|&written| self.hasher.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl PartWriter {
    pub(crate) fn new(files: Files) -> Self {
        Self {
            files,
            is_transient: false,
            waiting: None,
            open: None,
            syncing: None,
            closing: Vec::new(),
        }
    }

    pub(crate) fn transient(mut self) -> Self {
        self.is_transient = true;
        self
    }

    pub fn write(&mut self, batch: DataFrame) -> Result<()> {
        let mut waiting = match self.waiting.take() {
            Some(mut waiting) if waiting.height() > 0 => waiting
                .vstack_mut_owned(batch)
                .map(drop)
                .map(|()| waiting)?,
            _ => batch,
        };
        let at_once = GROUPS_AT_ONCE * group_rows(&waiting);
        while waiting.height() >= at_once {
            let (full, rest) = waiting.split_at(at_once as i64);
            self.write_and_sync(&full)
                .map_err(|error| self.failed(error))?;
            waiting = rest;
        }
        self.waiting = Some(waiting);
        Ok(())
    }

    /// Syncs the files and gives them their names. There is at least one.
    pub fn finish(mut self) -> Result<Parts> {
        let last = self.waiting.take().unwrap_or_default();
        let mut work = || {
            if last.height() > 0 || (self.open.is_none() && self.closing.is_empty()) {
                self.write_groups(&last)?;
            }
            joined(self.syncing.take())?;
            let last = self
                .open
                .take()
                .map(|open| open.close(&self.files, self.is_transient))
                .transpose()?;
            let earlier = self.closing.drain(..).map(|closing| joined(Some(closing)));
            Ok(earlier
                .collect::<io::Result<Vec<_>>>()?
                .into_iter()
                .chain([last])
                .flatten()
                .collect())
        };
        work().map_err(|error| self.failed(error))
    }

    pub(crate) fn write_whole(self, rows: &DataFrame) -> Result<Part> {
        let work = || {
            let mut open = OpenFile::new(&self.files, rows)?;
            open.write(rows)?;
            Ok(open.close(&self.files, self.is_transient)?)
        };
        work().map_err(|error| self.failed(error))
    }

    fn write_and_sync(&mut self, rows: &DataFrame) -> PolarsResult<()> {
        let open = self.write_groups(rows)?;
        let (file, rows) = (open.file.as_file().try_clone()?, open.rows);
        if rows >= FULL_ROWS || file.metadata()?.len() >= FULL_BYTES {
            self.start_closing()?;
        } else if self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            // A failed write is reported to one sync only, so each one's result counts.
            joined(self.syncing.take())?;
            self.syncing = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
        }
        Ok(())
    }

    fn write_groups(&mut self, rows: &DataFrame) -> PolarsResult<&OpenFile> {
        if self.open.as_ref().is_some_and(|open| !open.can_take(rows)) {
            self.start_closing()?;
        }
        let open = self
            .open
            .take()
            .map_or_else(|| OpenFile::new(&self.files, rows), Ok)?;
        let open = self.open.insert(open);
        open.write(rows).map(|()| &*open)
    }

    fn start_closing(&mut self) -> io::Result<()> {
        let Some(open) = self.open.take() else {
            return Ok(());
        };
        let (files, syncing) = (self.files.clone(), self.syncing.take());
        self.closing.push(
            std::thread::Builder::new()
                .spawn(move || joined(syncing).and(open.close(&files, false)))?,
        );
        Ok(())
    }

    fn failed(&self, cause: PolarsError) -> Error {
        Error::io("write in", &self.files.folder, cause)
            .fix("free some disk space (`marketkit vacuum` drops old history), then run again")
    }
}

impl Drop for PartWriter {
    /// A file that got its name after the run had cleaned up would stay.
    fn drop(&mut self) {
        self.closing
            .drain(..)
            .for_each(|closing| _ = closing.join());
    }
}

impl OpenFile {
    fn new(files: &Files, rows: &DataFrame) -> PolarsResult<Self> {
        let file =
            tempfile::Builder::new().make_in(&files.folder, |path| File::create_new(path))?;
        let stored: Vec<ArrowField> = rows.columns().iter().map(encoding::stored_field).collect();
        let writer = FileWriter::new_with_parquet_schema(
            Hashing {
                file: BufWriter::new(file.as_file().try_clone()?),
                hasher: Xxh3::new(),
            },
            rows.schema().to_arrow(CompatLevel::newest()),
            to_parquet_schema(&stored.iter().cloned().collect())?,
            encoding::options(),
        );
        let columns: String = rows
            .schema()
            .iter()
            .map(|(name, dtype)| format!("{name}\0{dtype}\0"))
            .collect();
        Ok(Self {
            file,
            writer,
            stored,
            shape: xxh3_64(columns.as_bytes()) as u32,
            rows: 0,
        })
    }

    /// Whether each decimal that this file stores in 64 bits fits in them.
    fn can_take(&self, rows: &DataFrame) -> bool {
        let columns = rows
            .columns()
            .iter()
            .zip(&self.stored)
            .zip(self.writer.schema().iter_values());
        columns
            .filter(|((_, stored), full)| stored.dtype != full.dtype)
            .all(|((column, stored), _)| encoding::stored_field(column).dtype == stored.dtype)
    }

    fn write(&mut self, rows: &DataFrame) -> PolarsResult<()> {
        let (size, types, stored) = (
            group_rows(rows),
            self.writer.parquet_schema().fields().to_vec(),
            &self.stored,
        );
        let groups: Vec<DataFrame> = (0..rows.height())
            .step_by(size)
            .map(|start| rows.slice(start as i64, size))
            .collect();
        let encode = |group: &DataFrame| {
            let columns = group.columns().par_iter().zip(stored).zip(&types);
            columns
                .map(|((column, field), kind)| encoding::pages(column, field, kind))
                .collect::<PolarsResult<Vec<_>>>()
        };
        for (group, columns) in groups.iter().zip(
            groups
                .par_iter()
                .map(encode)
                .collect::<PolarsResult<Vec<_>>>()?,
        ) {
            let leaves = columns.iter().flatten().map(|pages| {
                Ok(DynStreamingIterator::new(
                    fallible_streaming_iterator::convert(pages.iter().map(PolarsResult::Ok)),
                ))
            });
            self.writer
                .write(group.height() as u64, DynIter::new(leaves))?;
        }
        self.rows += rows.height() as u64;
        Ok(())
    }

    fn close(mut self, files: &Files, is_transient: bool) -> io::Result<Part> {
        self.writer.end(None).map_err(io::Error::other)?;
        let mut written = self.writer.into_inner();
        written.flush()?;
        // A file that was never synced must not be taken for a stored one with the same bytes.
        let name = format!(
            "{}{:032x}.parquet",
            if is_transient { TRANSIENT_PREFIX } else { "" },
            written.hasher.digest128()
        );
        let (path, bytes) = (
            files.folder.join(&name),
            self.file.as_file().metadata()?.len(),
        );
        let is_new = is_transient || !path.exists();
        // A damaged file is mended by writing the same rows again.
        if is_new || !files.is_sound(&name)? {
            if !is_transient {
                self.file.as_file().sync_all()?;
            }
            self.file.persist(&path).map_err(|error| error.error)?;
            files.sound.lock().insert(name.clone());
            files.unpublished().extend(is_new.then(|| name.clone()));
        }
        Ok(Part {
            file: name,
            rows: self.rows,
            bytes,
            shape: self.shape,
            has_sound_ranges: true,
            deleted: None,
        })
    }
}

fn group_rows(rows: &DataFrame) -> usize {
    let halves = std::iter::successors(Some(GROUP_ROWS), |size| Some(size / 2));
    let mut sizes = halves.take_while(|size| *size > MIN_GROUP_ROWS);
    (sizes.find(|size| size * rows.width() <= GROUP_CELLS)).unwrap_or(MIN_GROUP_ROWS)
}

fn joined<T>(thread: Option<JoinHandle<io::Result<T>>>) -> io::Result<Option<T>> {
    thread
        .map(|thread| {
            thread
                .join()
                .unwrap_or_else(|_| Err(io::Error::other("the sync stopped")))
        })
        .transpose()
}
