//! What a source has loaded: its files, and where their rows are.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_ingest::{Count, RawForm, Tally};
use marketkit_store::{Parts, Record, Store};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceState {
    /// Fingerprints of the settings that decide the table's columns, how cells are read, and how
    /// files combine.
    pub shape: String,
    pub spelling: String,
    pub combining: String,
    pub path: String,
    /// The field whose amounts are tallied.
    pub value: Option<String>,
    /// Equal for the same files and settings on top of the same stored state.
    pub identity: String,
    pub entries: Vec<Entry>,
    pub last_id: u32,
    /// The contents of files that were forgotten, which are not loaded again.
    pub ignored: BTreeSet<String>,
    /// For each file name, its size and times when its content had this fingerprint.
    pub stamps: BTreeMap<String, (String, String)>,
    /// The sums of each of the Parquet files below, so that old ones are not read again.
    pub sums: BTreeMap<String, PartSums>,
    /// A fingerprint of the corrections that have been tried on the stored rejects.
    pub corrected: String,
    /// About how the files fit together.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Stored files have been lost, and their rows are not yet known to be back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_damaged: bool,
    #[serde(skip)]
    pub rows: Parts,
    /// Rows that a newer file has replaced. They come back if that file goes.
    #[serde(skip)]
    pub replaced: Parts,
    /// Rows that their layout sets aside, such as cancelled orders. They replace older rows, but
    /// never count.
    #[serde(skip)]
    pub aside: Parts,
    #[serde(skip)]
    pub rejects: Parts,
}

/// What one stored file holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartSums {
    pub all: Count,
    /// The rows that are in the table but reconciled apart, by reason.
    pub set_aside: BTreeMap<String, Count>,
    pub last_event: Option<i64>,
}

/// One loaded content. Its id is stored with its rows, and a higher id is newer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: u32,
    pub name: String,
    pub content: String,
    /// The subfolder that its rows were read with, where that names an account.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub folder: String,
    pub status: Status,
    pub tally: Tally,
    /// For a file with rejects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_form: Option<RawForm>,
    #[serde(default, skip_serializing_if = "Count::is_none")]
    pub forgotten: Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Present,
    Vanished,
    /// A later export has been saved over it; it keeps its rows from before this instant.
    Overwritten(i64),
}

impl SourceState {
    pub fn key(source: &str) -> String {
        format!("source/{source}")
    }

    pub fn stored(store: &Store, source: &str) -> Result<Self> {
        store
            .record(&Self::key(source))?
            .map_or(Ok(Self::default()), |record| Self::from_record(&record))
    }

    /// What a failed run loaded and left under `key`, if it has this identity and can still be
    /// read.
    pub fn resumed(store: &Store, key: &str, identity: &str) -> Result<Option<Self>> {
        let record = store
            .record(key)?
            .filter(|record| record.value["identity"] == identity);
        let Some(state) = record.as_ref().map(Self::from_record).transpose()? else {
            return Ok(None);
        };
        Ok(store.files.are_sound(&state.parts())?.then_some(state))
    }

    /// All its stored files.
    pub fn parts(&self) -> Parts {
        [&self.rows[..], &self.replaced, &self.aside, &self.rejects].concat()
    }

    pub fn from_record(record: &Record) -> Result<Self> {
        Ok(Self {
            rows: record.parts("rows"),
            replaced: record.parts("replaced"),
            aside: record.parts("aside"),
            rejects: record.parts("rejects"),
            ..record.read()?
        })
    }

    pub fn record(&self) -> Result<Record> {
        let contents = [
            ("rows", &self.rows),
            ("replaced", &self.replaced),
            ("aside", &self.aside),
            ("rejects", &self.rejects),
        ];
        Ok(Record {
            contents: contents
                .map(|(name, parts)| (name.to_owned(), parts.clone()))
                .into(),
            ..Record::of(self)?
        })
    }

    pub fn last_event(&self) -> Option<i64> {
        self.rows
            .iter()
            .filter_map(|part| self.sums.get(&part.file)?.last_event)
            .max()
    }

    pub fn file_name(&self, id: u32) -> &str {
        self.entries
            .binary_search_by_key(&id, |entry| entry.id)
            .map_or("", |index| &self.entries[index].name)
    }

    /// Whether two files are parts of one export, as Spark's `part-00000-….csv` and
    /// `part-00001-….csv` are.
    pub fn are_parts(&self, a: u32, b: u32) -> bool {
        let export = |id: u32| {
            let (folder, rest) = self.file_name(id).rsplit_once("part-")?;
            let after_number = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            (rest.len() >= after_number.len() + 5).then_some((folder, after_number))
        };
        self.file_name(a) != self.file_name(b)
            && export(a).is_some_and(|own| Some(own) == export(b))
    }

    pub fn total(&self, count: impl Fn(&Entry) -> Count) -> Count {
        let mut total = Count::default();
        self.entries.iter().for_each(|entry| total += count(entry));
        total
    }

    pub fn has_two_currencies(&self) -> bool {
        let found = self.currencies();
        found.keys().any(|a| {
            found
                .keys()
                .any(|b| !marketkit_core::currency::same_currency(a, b))
        })
    }

    /// Each currency in the files, with one place that has it.
    pub fn currencies(&self) -> BTreeMap<&str, String> {
        let found =
            self.entries.iter().rev().flat_map(|entry| {
                entry.tally.currencies.iter().map(move |(code, line)| {
                    (code.as_str(), format!("{}, line {line}", entry.name))
                })
            });
        found.collect()
    }
}
