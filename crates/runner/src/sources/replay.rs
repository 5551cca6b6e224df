//! Corrected rejects, loaded as rows of the files that they came from.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use marketkit_core::frame::{self, AMOUNT_COLUMN, FILE_COLUMN, LINE_COLUMN};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, FieldType, Result, money, words};
use marketkit_ingest::{Count, FieldSpec, IfEmpty, Reader, Sink, SourceSpec};
use marketkit_store::{Commit, Parts, Record, Severity};
use serde::{Deserialize, Serialize};

use super::Loader;
use super::ledger::Entry;
use super::load::Stored;
use crate::{Engine, RunOptions};

/// Each correction is read on its own; more than this belong in the file itself.
const MAX_CORRECTIONS: u64 = 10_000;

/// For one source, the text of each corrected reject with its correction. It applies whenever that text
/// is read, so it outlasts other changes to the file.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Corrections(pub BTreeMap<String, String>);

impl Corrections {
    pub fn key(source: &str) -> String {
        format!("corrections/{source}")
    }
}

/// The `raw` of rejects by their source, file and line.
type Texts = BTreeMap<[String; 3], String>;

#[derive(Default)]
struct Collected(Texts);

impl Sink for Collected {
    fn write(&mut self, rows: DataFrame, _: DataFrame) -> Result<()> {
        for row in 0..rows.height() {
            let text = |name: &str| Ok::<_, Error>(frame::text(&rows.column(name)?.get(row)?).unwrap_or_default());
            self.0.insert([text("source")?, text("file")?, text("line")?], text("raw")?);
        }
        Ok(())
    }
}

impl Engine {
    /// Takes the corrections in `path`, which is the table `rejects` saved with `raw` changed, and runs the project.
    pub fn replay_rejects(&self, path: &Path) -> Result<()> {
        let (corrected, rejects) = (self.read_corrections(path)?, self.rejected_texts()?);
        let mut new: BTreeMap<&str, BTreeMap<String, String>> = BTreeMap::new();
        for (place @ [source, file, line], text) in &corrected {
            let (text, at) = (words::without_formula_guard(text), format!("{file}, line {line}"));
            let gone = || {
                Error::usage(format!("{at} is not among the rejects"))
                    .fix("start from today's `marketkit rejects --format csv`")
            };
            let raw = rejects.get(place).ok_or_else(gone)?;
            if text != raw.trim()
                && new.entry(source).or_default().insert(raw.clone(), text.into()).is_some_and(|other| other != text)
            {
                return Err(Error::usage(format!("{at} is the same as another reject, but is corrected differently"))
                    .fix("correct these in the file itself"));
            }
        }
        if new.is_empty() {
            return Err(
                Error::usage(format!("{} corrects no row", path.display())).fix("change the column `raw` in it")
            );
        }
        let (store, mut commit) = (self.write_store()?, Commit::default());
        for (source, texts) in &new {
            let mut all: Corrections = store.value(&Corrections::key(source))?;
            all.0.extend(texts.clone());
            commit.records.insert(Corrections::key(source), Some(Record::of(&all)?));
        }
        store.commit(&commit)?;
        drop(store);

        self.run(&RunOptions::default())?;
        let is_corrected = |([source, ..], raw): &([String; 3], String)| {
            new.get(source.as_str()).is_some_and(|texts| texts.contains_key(raw))
        };
        match self.rejected_texts()?.into_iter().filter(is_corrected).count() {
            0 => Ok(()),
            left => Err(Error::failed(format!("{} still cannot be read", words::counted(left, "corrected row")))
                .fix("correct `raw` as the warnings above say")),
        }
    }

    fn rejected_texts(&self) -> Result<Texts> {
        let mut texts = Collected::default();
        texts.write(self.query("select * from rejects")?, DataFrame::empty()).map(|()| texts.0)
    }

    fn read_corrections(&self, path: &Path) -> Result<Texts> {
        let field = |name: &str| {
            (
                name.to_owned(),
                FieldSpec { kind: FieldType::Text, column: None, product_of: None, if_empty: IfEmpty::Reject },
            )
        };
        let spec = SourceSpec {
            fields: ["source", "file", "line", "raw"].map(field).into_iter().collect(),
            ..SourceSpec::default()
        };
        let reader = Reader {
            source: "rejects",
            spec: &spec,
            layouts: &self.project.layouts,
            folder: "",
            timezone: self.project.timezone,
            today: self.today(),
        };
        let loaded = reader.load(path, &path.to_string_lossy(), 0, || Ok(Collected::default()))?;
        if let Some(reject) = loaded.tally.first_reject {
            return Err(Error::usage(format!("{}, {reject}", path.display()))
                .fix("start from `marketkit rejects --format csv`, and change only `raw`"));
        }
        if loaded.tally.read.rows > MAX_CORRECTIONS {
            return Err(Error::usage(format!(
                "more than {} corrections, the limit",
                words::thousands(MAX_CORRECTIONS)
            ))
            .fix("correct the source's file instead"));
        }
        Ok(loaded.sink.0)
    }
}

impl Loader<'_> {
    /// Takes the rows that have a readable correction out of `rejects`, and returns them as stored.
    pub(super) fn apply_corrections(
        &self,
        entries: &mut [Entry],
        rejects: &mut Parts,
        notes: &mut Vec<(Severity, String)>,
    ) -> Result<Stored> {
        let mut corrected = Stored::default();
        for part in rejects.iter_mut().filter(|part| part.rows > 0 && !self.corrections.0.is_empty()) {
            let rows = frame::collect(self.files.scan_stored(std::slice::from_ref(part))?)?;
            let (ids, lines, raws) =
                (rows.column(FILE_COLUMN)?.u32()?, rows.column("line")?.i64()?, rows.column("raw")?.str()?);
            let mut stays = vec![true; rows.height()];
            for (row, ((id, line), raw)) in
                ids.into_no_null_iter().zip(lines.into_no_null_iter()).zip(raws.iter()).enumerate()
            {
                let text = raw.and_then(|raw| self.corrections.0.get(raw));
                let Some((text, entry)) =
                    text.and_then(|text| Some((text, entries.iter_mut().find(|entry| entry.id == id)?)))
                else {
                    continue;
                };
                let was = Count { rows: 1, amount: money::total(&rows.column(AMOUNT_COLUMN)?.slice(row as i64, 1))? };
                match self.correct(entry, line, text, was)? {
                    Ok(stored) => {
                        stays[row] = false;
                        corrected.extend(stored);
                    }
                    Err(reason) => {
                        notes.push((Severity::Warning, format!("{}, line {line}, as corrected: {reason}", entry.name)))
                    }
                }
            }
            *part = self.files.write(rows.filter(&BooleanChunked::from_slice("".into(), &stays))?)?;
        }
        if !corrected.rows.is_empty() {
            notes.push((
                Severity::Info,
                format!("{}: {} replayed", self.source, words::counted(corrected.rows.len(), "corrected row")),
            ));
        }
        Ok(corrected)
    }

    /// Reads `text` as `entry`'s file was read, in place of the reject that `was`; or says why it cannot be read.
    fn correct(&self, entry: &mut Entry, line: i64, text: &str, was: Count) -> Result<Result<Stored, String>> {
        let (text, spec) = entry.raw_form.clone().unwrap_or_default().as_file(text, self.spec);
        let file = tempfile::NamedTempFile::new().and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        let file = file.map_err(|error| Error::io("write in", &std::env::temp_dir(), error))?;
        let (read, stored) = match self.load(
            Reader { spec: &spec, folder: &entry.folder, ..self.reader() },
            entry.id,
            file.path(),
            "the row",
            "",
        ) {
            Ok((Entry { tally, .. }, ..))
                if tally.read.rows != 1 || tally.rejected.rows > 0 || !tally.set_aside.is_empty() =>
            {
                let reason = tally.first_reject.as_ref().and_then(|reject| reject.split_once(": "));
                return Ok(Err(reason.map_or("`raw` must hold exactly one row", |(_, reason)| reason).into()));
            }
            Ok(loaded) => loaded,
            Err(error) => {
                return Ok(Err(error.cause.trim_start_matches("the row: ").trim_start_matches("line 1: ").into()));
            }
        };
        entry.tally.rejected -= was;
        entry.tally.read -= was;
        entry.tally.read += read.tally.read;
        entry.tally.first_reject.take_if(|reject| reject.starts_with(&format!("line {line}:")));
        entry.tally.currencies.extend(read.tally.currencies.into_keys().map(|code| (code, line as u64)));
        entry.forgotten += read.forgotten;
        let spans = entry.tally.span.into_iter().chain(read.tally.span);
        entry.tally.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let at_its_line = lit(line).cast(DataType::UInt32).alias(LINE_COLUMN);
        let placed = |parts: Parts| {
            parts
                .into_iter()
                .map(|part| self.files.sink(self.files.scan_stored(&[part])?.with_column(at_its_line.clone())))
                .collect::<Result<Vec<Parts>>>()
                .map(|placed| placed.concat())
        };
        Ok(Ok(Stored { rows: placed(stored.rows)?, aside: placed(stored.aside)?, rejects: Parts::new() }))
    }
}
