//! Reading files into the store. Small ones are read side by side and stored together, since each
//! stored file costs a wait for the disk.

use std::path::Path;

use marketkit_core::frame::ASIDE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use marketkit_ingest::{Count, Reader, Sink};
use marketkit_store::{Files, PartWriter, Parts};

use crate::arrivals::Found;
use crate::ledger::{Entry, SourceState, Status};
use crate::loader::{Loader, Stored};

const SMALL_FILE_BYTES: u64 = 512 << 10;
/// Up to this size, much of a file's time goes to its first rows and to the disk, on one core.
const MEDIUM_FILE_BYTES: u64 = 32 << 20;
/// How many small files are held in memory at a time.
const FILES_AT_ONCE: usize = 200;

#[derive(PartialEq)]
enum Size {
    Small,
    Medium,
    Large,
}

/// Where one kind of a file's rows go.
trait Destination: Send + Sized {
    fn new(files: &Files) -> Self;
    fn add(&mut self, rows: DataFrame) -> Result<()>;
}

impl Destination for PartWriter {
    fn new(files: &Files) -> Self {
        files.writer()
    }

    fn add(&mut self, rows: DataFrame) -> Result<()> {
        self.write(rows)
    }
}

impl Destination for Vec<DataFrame> {
    fn new(_: &Files) -> Self {
        Self::default()
    }

    fn add(&mut self, rows: DataFrame) -> Result<()> {
        self.push(rows);
        Ok(())
    }
}

struct Sorter<'a, D> {
    kept: D,
    rejects: D,
    aside: Option<D>,
    loader: &'a Loader<'a>,
    forgotten: Count,
    rows: u64,
}

impl<D: Destination> Sink for Sorter<'_, D> {
    fn write(&mut self, kept: DataFrame, rejects: DataFrame) -> Result<()> {
        self.rows += (kept.height() + rejects.height()) as u64;
        self.loader
            .settings
            .observer
            .rows_read(self.loader.source, self.rows);
        let (mut kept, forgotten) = self
            .loader
            .forgotten
            .split(kept.clone(), &self.loader.id_columns(kept.schema()))?;
        self.forgotten += crate::accounts::count(&forgotten, self.loader.spec.value.as_deref())?;
        if let Ok(is_aside) = kept.column(ASIDE_COLUMN).map(Column::is_not_null) {
            self.aside
                .get_or_insert_with(|| D::new(self.loader.files))
                .add(kept.filter(&is_aside)?)?;
            kept = kept.filter(&!is_aside)?.drop(ASIDE_COLUMN)?;
        }
        self.kept.add(kept)?;
        self.rejects.add(rejects)
    }
}

impl Loader<'_> {
    /// Reads each of `files` under its id.
    pub(crate) fn load_all(&self, files: &[(u32, &Found)]) -> Result<(Vec<Entry>, Stored)> {
        let size = |(_, file): &(u32, &Found)| match file.readable().metadata() {
            Ok(own) if own.len() < SMALL_FILE_BYTES => Size::Small,
            Ok(own) if own.len() < MEDIUM_FILE_BYTES => Size::Medium,
            _ => Size::Large,
        };
        let larger = Vec::from_iter(files.iter().filter(|file| size(file) != Size::Small));
        let elsewhere = self.load_elsewhere(&larger)?;
        let (mut entries, mut stored) = (Vec::new(), Stored::default());
        for alike in files
            .chunk_by(|a, b| size(a) == size(b) && size(a) != Size::Large)
            .flat_map(|alike| alike.chunks(FILES_AT_ONCE))
        {
            if alike.len() == 1 || size(&alike[0]) != Size::Small {
                let loaded = side_by_side(alike, |&(id, file)| {
                    if let Some(loaded) = elsewhere.get(&id) {
                        return Ok(loaded.clone());
                    }
                    let reader = Reader {
                        folder: &self.folder_of(&file.path),
                        ..self.reader()
                    };
                    self.load(reader, id, file.readable(), &file.name, &file.content)
                })?;
                for (entry, parts) in loaded {
                    entries.push(entry);
                    stored.extend(parts);
                }
                continue;
            }
            let read = side_by_side(alike, |&(id, file)| {
                let reader = Reader {
                    folder: &self.folder_of(&file.path),
                    ..self.reader()
                };
                self.read::<Vec<DataFrame>>(reader, id, file.readable(), &file.name, &file.content)
            })?;
            let (mut kept, mut aside, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
            for (entry, sorted) in read {
                kept.extend(sorted.kept);
                aside.extend(sorted.aside.into_iter().flatten());
                sorted.rejects.into_iter().try_for_each(|rows| {
                    self.redacted(rows, &entry).map(|rows| rejects.push(rows))
                })?;
                entries.push(entry);
            }
            stored.extend(Stored {
                rows: self.store(kept)?,
                aside: self.store(aside)?,
                rejects: self.store(rejects)?,
            });
        }
        Ok((entries, stored))
    }

    /// Streams one file into the store.
    pub(crate) fn load(
        &self,
        reader: Reader,
        id: u32,
        path: &Path,
        name: &str,
        content: &str,
    ) -> Result<(Entry, Stored)> {
        let (
            entry,
            Sorter {
                kept,
                rejects,
                aside,
                ..
            },
        ) = self.read::<PartWriter>(reader, id, path, name, content)?;
        let mut rejects = rejects.finish()?;
        if entry.raw_form.is_some() && !self.forgotten.is_empty() {
            let rows = marketkit_core::frame::collect(self.files.scan_stored(&rejects)?)?;
            rejects = vec![self.files.write(self.redacted(rows, &entry)?)?];
        }
        Ok((
            entry,
            Stored {
                rows: kept.finish()?,
                aside: aside.map_or(Ok(Parts::new()), PartWriter::finish)?,
                rejects,
            },
        ))
    }

    fn read<D: Destination>(
        &self,
        reader: Reader,
        id: u32,
        path: &Path,
        name: &str,
        content: &str,
    ) -> Result<(Entry, Sorter<'_, D>)> {
        let new = || D::new(self.files);
        let sorter = || {
            Ok(Sorter {
                kept: new(),
                rejects: new(),
                aside: None,
                loader: self,
                forgotten: Count::default(),
                rows: 0,
            })
        };
        let loaded = reader.load(path, name, id, sorter)?;
        let entry = Entry {
            id,
            name: name.into(),
            content: content.into(),
            folder: reader.folder.into(),
            status: Status::Present,
            raw_form: (loaded.tally.rejected.rows > 0).then_some(loaded.raw_form),
            tally: loaded.tally,
            forgotten: loaded.sink.forgotten,
        };
        Ok((entry, loaded.sink))
    }

    /// A file's `rejects` without the text of people who have been forgotten.
    fn redacted(&self, rejects: DataFrame, entry: &Entry) -> Result<DataFrame> {
        if rejects.height() == 0 || self.forgotten.is_empty() {
            return Ok(rejects);
        }
        let state = SourceState {
            entries: vec![entry.clone()],
            ..SourceState::default()
        };
        self.forgotten.redact(
            rejects,
            &state,
            self.spec,
            &self.id_columns(&Schema::default()),
        )
    }

    /// Frames with the same columns share their files.
    fn store(&self, frames: Vec<DataFrame>) -> Result<Parts> {
        let mut writers: Vec<(SchemaRef, PartWriter)> = Vec::new();
        for rows in frames {
            let place = writers
                .iter()
                .position(|(schema, _)| schema == rows.schema())
                .unwrap_or_else(|| {
                    writers.push((rows.schema().clone(), self.files.writer()));
                    writers.len() - 1
                });
            writers[place].1.write(rows)?;
        }
        Ok(writers
            .into_iter()
            .map(|(_, writer)| writer.finish())
            .collect::<Result<Vec<_>>>()?
            .concat())
    }
}
