//! Corrected rejects, loaded as rows of the files that they came from.

use std::io::Write;

use marketkit_core::frame::{AMOUNT_COLUMN, FILE_COLUMN, LINE_COLUMN};
use marketkit_core::prelude::*;
use marketkit_ingest::{Count, Reader};
use marketkit_store::{Parts, Severity};

use crate::ledger::Entry;
use crate::loader::{Loader, Stored};

impl Loader<'_> {
    /// Takes the rows that have a readable correction out of `rejects`, and returns them as stored.
    pub(crate) fn apply_corrections(
        &self,
        entries: &mut [Entry],
        rejects: &mut Parts,
        notes: &mut Vec<(Severity, String)>,
    ) -> Result<Stored> {
        let mut corrected = Stored::default();
        for part in rejects
            .iter_mut()
            .filter(|part| part.rows > 0 && !self.corrections.0.is_empty())
        {
            let rows = frame::collect(self.files.scan_stored(std::slice::from_ref(part))?)?;
            let (ids, lines, raws) = (
                rows.column(FILE_COLUMN)?.u32()?,
                rows.column("line")?.i64()?,
                rows.column("raw")?.str()?,
            );
            let mut stays = vec![true; rows.height()];
            for (row, ((id, line), raw)) in ids
                .into_no_null_iter()
                .zip(lines.into_no_null_iter())
                .zip(raws.iter())
                .enumerate()
            {
                let text = raw.and_then(|raw| self.corrections.0.get(raw));
                let Some((text, entry)) = text.and_then(|text| {
                    Some((text, entries.iter_mut().find(|entry| entry.id == id)?))
                }) else {
                    continue;
                };
                let was = Count {
                    rows: 1,
                    amount: money::total(&rows.column(AMOUNT_COLUMN)?.slice(row as i64, 1))?,
                };
                match self.correct(entry, line, text, was)? {
                    Ok(stored) => {
                        stays[row] = false;
                        corrected.extend(stored);
                    }
                    Err(reason) => notes.push((
                        Severity::Warning,
                        format!("{}, line {line}, as corrected: {reason}", entry.name),
                    )),
                }
            }
            *part = self
                .files
                .write(rows.filter(&BooleanChunked::from_slice("".into(), &stays))?)?;
        }
        if !corrected.rows.is_empty() {
            notes.push((
                Severity::Info,
                format!(
                    "{}: {} replayed",
                    self.source,
                    words::counted(corrected.rows.len(), "corrected row")
                ),
            ));
        }
        Ok(corrected)
    }

    /// Reads `text` as `entry`'s file was read, in place of the reject that `was`; or says why it
    /// cannot be read.
    fn correct(
        &self,
        entry: &mut Entry,
        line: i64,
        text: &str,
        was: Count,
    ) -> Result<Result<Stored, String>> {
        let (text, spec) = entry
            .raw_form
            .clone()
            .unwrap_or_default()
            .as_file(text, self.spec);
        let file = tempfile::NamedTempFile::new()
            .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        let file = file.map_err(|error| Error::io("write in", &std::env::temp_dir(), error))?;
        let (read, stored) = match self.load(
            Reader {
                spec: &spec,
                folder: &entry.folder,
                ..self.reader()
            },
            entry.id,
            file.path(),
            "the row",
            "",
        ) {
            Ok((Entry { tally, .. }, ..))
                if tally.read.rows != 1
                    || tally.rejected.rows > 0
                    || !tally.set_aside.is_empty() =>
            {
                let reason = tally
                    .first_reject
                    .as_ref()
                    .and_then(|reject| reject.split_once(": "));
                return Ok(Err(reason
                    .map_or("`raw` must hold exactly one row", |(_, reason)| reason)
                    .into()));
            }
            Ok(loaded) => loaded,
            Err(error) => {
                return Ok(Err(error
                    .cause
                    .trim_start_matches("the row: ")
                    .trim_start_matches("line 1: ")
                    .into()));
            }
        };
        entry.tally.rejected -= was;
        entry.tally.read -= was;
        entry.tally.read += read.tally.read;
        entry
            .tally
            .first_reject
            .take_if(|reject| reject.starts_with(&format!("line {line}:")));
        entry.tally.currencies.extend(
            read.tally
                .currencies
                .into_keys()
                .map(|code| (code, line as u64)),
        );
        entry.forgotten += read.forgotten;
        let spans = entry.tally.span.into_iter().chain(read.tally.span);
        entry.tally.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let at_its_line = lit(line).cast(DataType::UInt32).alias(LINE_COLUMN);
        let placed = |parts: Parts| {
            parts
                .into_iter()
                .map(|part| {
                    self.files.sink(
                        self.files
                            .scan_stored(&[part])?
                            .with_column(at_its_line.clone()),
                    )
                })
                .collect::<Result<Vec<Parts>>>()
                .map(|placed| placed.concat())
        };
        Ok(Ok(Stored {
            rows: placed(stored.rows)?,
            aside: placed(stored.aside)?,
            rejects: Parts::new(),
        }))
    }
}
