//! Loading corrected rejects as rows of the file that they came from.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use marketkit_core::frame::{self, AMOUNT_COLUMN, FILE_COLUMN, LINE_COLUMN};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, FieldType, Result, money, words};
use marketkit_ingest::{Count, FieldSpec, IfEmpty, Reader, Sink, SourceSpec};
use marketkit_store::{Commit, Severity};

use super::overlap::Placing;
use super::{Loader, SourceState};
use crate::{Engine, Progress};

/// Each correction is read on its own; more than this belong in the file itself.
const MOST_CORRECTIONS: usize = 10_000;

struct Correction {
    file: String,
    line: i64,
    raw: String,
}

#[derive(Default)]
struct Collected(Vec<DataFrame>);

impl Sink for Collected {
    fn write(&mut self, kept: DataFrame, _: DataFrame) -> Result<()> {
        self.0.push(kept);
        Ok(())
    }
}

impl Engine {
    /// Loads the rows of `path`, which is the table `rejects` saved with `raw` corrected.
    /// Returns how many of them still cannot be read.
    pub fn replay_rejects(&self, path: &Path) -> Result<usize> {
        let store = self.write_store()?;
        let (mut commit, mut unreadable) = (Commit::default(), 0);
        for (source, corrections) in self.read_corrections(path)? {
            let (loader, mut state) = (Loader::new(self, &store, &source)?, SourceState::stored(&store, &source)?);
            let mut rejects = frame::collect(store.files.scan_stored(&state.rejects)?)?;
            let (mut new_rows, all) = (Vec::new(), corrections.len());
            for correction in corrections {
                match loader.correct(&mut state, &mut rejects, &correction)? {
                    Ok(rows) => new_rows.push(rows),
                    Err(reason) => {
                        self.say(Severity::Warning, &format!("{}, line {}: {reason}", correction.file, correction.line))
                    }
                }
            }
            self.observer.observe(Progress::Idle { on: &source });
            unreadable += all - new_rows.len();
            let message = format!("{source}: {} replayed", words::counted(new_rows.len(), "corrected row"));
            if !new_rows.is_empty() {
                state.rejects = vec![store.files.write(rejects)?];
                Placing {
                    loader: &loader,
                    removed: BTreeSet::new(),
                    new_rows,
                    new_rejects: Vec::new(),
                    rearrange: true,
                }
                .apply(&mut state)?;
                commit
                    .records
                    .insert(SourceState::key(&source), Some(SourceState { is_unpublished: true, ..state }.record()?));
                self.log(&mut commit, None, None, Severity::Info, message);
            }
        }
        store.commit(&commit).map(|()| unreadable)
    }

    fn read_corrections(&self, path: &Path) -> Result<BTreeMap<String, Vec<Correction>>> {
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
        let reader = Reader { source: "rejects", spec: &spec, timezone: self.project.timezone, today: self.today() };
        let loaded = reader.load(path, &path.to_string_lossy(), 0, || Ok(Collected::default()))?;
        let fix = "start from `marketkit rejects --format csv`, and change only `raw`";
        if let Some(reject) = loaded.tally.first_reject {
            return Err(Error::usage(format!("{}, {reject}", path.display())).fix(fix));
        }
        if loaded.tally.read.rows > MOST_CORRECTIONS as u64 {
            return Err(Error::usage(format!(
                "more than {} corrections, the limit",
                words::thousands(MOST_CORRECTIONS)
            ))
            .fix("correct the source's file instead"));
        }
        let mut corrections: BTreeMap<String, Vec<Correction>> = BTreeMap::new();
        for rows in loaded.sink.0 {
            for row in 0..rows.height() {
                let text = |name: &str| {
                    Ok::<_, Error>(
                        rows.column(name)?
                            .str()?
                            .get(row)
                            .map(words::without_formula_guard)
                            .unwrap_or_default()
                            .to_owned(),
                    )
                };
                let line = text("line")?
                    .parse()
                    .map_err(|_| Error::usage(format!("{}: a `line` is not a number", path.display())).fix(fix))?;
                corrections.entry(text("source")?).or_default().push(Correction {
                    file: text("file")?,
                    line,
                    raw: text("raw")?,
                });
            }
        }
        Ok(corrections)
    }
}

impl Loader<'_> {
    /// Takes one row out of `rejects` and returns it as stored, or says why it stays.
    fn correct(
        &self,
        state: &mut SourceState,
        rejects: &mut DataFrame,
        correction: &Correction,
    ) -> Result<Result<marketkit_store::Part, String>> {
        let gone = Ok(Err("this is not among the published rejects".into()));
        if rejects.height() == 0 {
            return gone;
        }
        let is_it = rejects.column("file")?.str()?.equal(correction.file.as_str())
            & rejects.column("line")?.i64()?.equal(correction.line);
        let Some(row) = is_it.iter().position(|is_it| is_it == Some(true)) else { return gone };
        let id = rejects.column(FILE_COLUMN)?.u32()?.get(row);
        let Some(entry) = state.entries.iter_mut().find(|entry| Some(entry.id) == id) else { return gone };

        let (text, spec) = entry.raw_form.as_file(&correction.raw, self.spec);
        let file = tempfile::NamedTempFile::new().and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        let file = file.map_err(|error| Error::io("write in", &std::env::temp_dir(), error))?;
        let (read, rows, _) =
            match self.load(Reader { spec: &spec, ..self.reader() }, entry.id, file.path(), "the corrected row", "") {
                Ok((read, ..))
                    if read.tally.read.rows != 1
                        || read.tally.rejected.rows + read.tally.set_aside.len() as u64 > 0 =>
                {
                    let reason = read
                        .tally
                        .first_reject
                        .as_ref()
                        .and_then(|reject| reject.split_once(": "))
                        .map_or("`raw` must hold exactly one row", |(_, reason)| reason);
                    return Ok(Err(reason.into()));
                }
                Ok(loaded) => loaded,
                Err(error) => return Ok(Err(error.cause)),
            };
        let was = Count { rows: 1, amount: money::total(&rejects.column(AMOUNT_COLUMN)?.slice(row as i64, 1))? };
        entry.tally.rejected -= was;
        entry.tally.read -= was;
        entry.tally.read += read.tally.read;
        entry.forgotten += read.forgotten;
        entry.tally.currencies.extend(read.tally.currencies.into_keys().map(|code| (code, correction.line as u64)));
        *rejects = rejects.slice(0, row).vstack(&rejects.slice(row as i64 + 1, usize::MAX))?;
        self.files
            .sink(
                self.files
                    .scan_stored(&[rows])?
                    .with_column(lit(correction.line as u32).cast(DataType::UInt32).alias(LINE_COLUMN)),
            )
            .map(Ok)
    }
}
