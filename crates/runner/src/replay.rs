//! `marketkit rejects --replay`: taking in corrected rejects.

use std::collections::BTreeMap;
use std::path::Path;

use marketkit_core::prelude::*;
use marketkit_ingest::{FieldSpec, IfEmpty, Sink, SourceSpec};
use marketkit_sources::Corrections;
use marketkit_store::{Commit, Record};

use crate::{Engine, RunOptions};

/// Each correction is read on its own; more than this belong in the file itself.
const MAX_CORRECTIONS: u64 = 10_000;

/// The `raw` of rejects by their source, file and line.
type Texts = BTreeMap<[String; 3], String>;

#[derive(Default)]
struct Collected(Texts);

impl Sink for Collected {
    fn write(&mut self, rows: DataFrame, _: DataFrame) -> Result<()> {
        for row in 0..rows.height() {
            let text = |name: &str| {
                Ok::<_, Error>(frame::text(&rows.column(name)?.get(row)?).unwrap_or_default())
            };
            self.0.insert(
                [text("source")?, text("file")?, text("line")?],
                text("raw")?,
            );
        }
        Ok(())
    }
}

impl Engine {
    /// Takes the corrections in `path`, which is the table `rejects` saved with `raw` changed, and
    /// runs the project.
    pub fn replay_rejects(&self, path: &Path) -> Result<()> {
        let (corrected, rejects) = (self.read_corrections(path)?, self.rejected_texts()?);
        let mut new: BTreeMap<&str, BTreeMap<String, String>> = BTreeMap::new();
        for (place @ [source, file, line], text) in &corrected {
            let (text, at) = (
                words::without_formula_guard(text),
                format!("{file}, line {line}"),
            );
            let gone = || {
                Error::usage(format!("{at} is not among the rejects"))
                    .fix("start from today's `marketkit rejects --format csv`")
            };
            let raw = rejects.get(place).ok_or_else(gone)?;
            if text != raw.trim()
                && new
                    .entry(source)
                    .or_default()
                    .insert(raw.clone(), text.into())
                    .is_some_and(|other| other != text)
            {
                return Err(Error::usage(format!(
                    "{at} is the same as another reject, but is corrected differently"
                ))
                .fix("correct these in the file itself"));
            }
        }
        if new.is_empty() {
            return Err(Error::usage(format!("{} corrects no row", path.display()))
                .fix("change the column `raw` in it"));
        }
        let (store, mut commit) = (self.write_store()?, Commit::default());
        for (source, texts) in &new {
            let mut all: Corrections = store.value(&Corrections::key(source))?;
            all.0.extend(texts.clone());
            commit
                .records
                .insert(Corrections::key(source), Some(Record::of(&all)?));
        }
        store.commit(&commit)?;
        drop(store);

        self.run(&RunOptions::default())?;
        let is_corrected = |([source, ..], raw): &([String; 3], String)| {
            new.get(source.as_str())
                .is_some_and(|texts| texts.contains_key(raw))
        };
        match self
            .rejected_texts()?
            .into_iter()
            .filter(is_corrected)
            .count()
        {
            0 => Ok(()),
            left => Err(Error::failed(format!(
                "{} still cannot be read",
                words::counted(left, "corrected row")
            ))
            .fix("correct `raw` as the warnings above say")),
        }
    }

    fn rejected_texts(&self) -> Result<Texts> {
        let mut texts = Collected::default();
        texts
            .write(self.query("select * from rejects")?, DataFrame::empty())
            .map(|()| texts.0)
    }

    fn read_corrections(&self, path: &Path) -> Result<Texts> {
        let field = |name: &str| {
            (
                name.to_owned(),
                FieldSpec {
                    kind: FieldType::Text,
                    column: None,
                    product_of: None,
                    if_empty: IfEmpty::Reject,
                },
            )
        };
        let spec = SourceSpec {
            fields: ["source", "file", "line", "raw"]
                .map(field)
                .into_iter()
                .collect(),
            ..SourceSpec::default()
        };
        let reader = self.source_settings().reader("rejects", &spec);
        let loaded = reader.load(
            path,
            &path.to_string_lossy(),
            0,
            || Ok(Collected::default()),
        )?;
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
