//! Values in a column of people's ids that are not one person's.

use std::ops::Range;

use marketkit_contacts::normalise::is_placeholder_address;
use marketkit_core::prelude::*;

use crate::cells::id;
use crate::formats::Batch;
use crate::table::Table;

/// The fields that say whose a row is.
pub(crate) const PERSON_FIELDS: [&str; 4] = ["customer_id", "user_id", "person_id", "anonymous_id"];
/// One person does not have this many addresses, phones or names where others have one.
const MANY_DETAILS: usize = 5;
/// Among this many people, any two of the ids 1 to 9 show that they are numbered from the start.
const MANY_PEOPLE: usize = 50;
const DETAILS: &str = "email mail phone telephone mobile";
/// With any other word, a detail may be someone else's, such as the sales representative's.
const OWN_DETAILS: &str = "customer client buyer billing first last full user name e email mail phone telephone mobile number address";

/// The ids that have about 60 or more of these rows. Counting one row in 13 is enough to find them,
/// and costs little.
pub(crate) fn frequent(ids: &StringChunked) -> impl Iterator<Item = String> {
    let mut counts: PlHashMap<&str, usize> = PlHashMap::default();
    (0..ids.len())
        .step_by(13)
        .filter_map(|row| ids.get(row))
        .for_each(|id| *counts.entry(id).or_default() += 1);
    counts
        .into_iter()
        .filter(|(_, count)| *count >= 4)
        .map(|(id, _)| id.to_owned())
}

pub(crate) fn is_filler(id: &str) -> bool {
    id.len() > 3
        && ["0-", "9-"]
            .iter()
            .any(|digits| id.chars().all(|c| digits.contains(c)))
}

/// The columns of people's details beside the ids in `column`, each with whether it holds names.
pub(crate) fn details(table: &Table, column: usize) -> Vec<(usize, bool)> {
    let detail = |other: usize| {
        let words = table.words(other);
        let is_name = words.has_any("name") && !words.is_within("name");
        let is_detail =
            other != column && words.is_within(OWN_DETAILS) && (words.has_any(DETAILS) || is_name);
        is_detail.then_some((other, !words.has_any(DETAILS)))
    };
    (0..table.header.len()).filter_map(detail).collect()
}

#[derive(Default)]
struct Holder {
    rows: usize,
    /// Up to [`MANY_DETAILS`] values for each column of details.
    details: Vec<Vec<String>>,
}

/// What the first rows of a file have beside each id in one column.
pub(crate) struct Holders<'a> {
    table: &'a Table,
    column: usize,
    details: Vec<(usize, bool)>,
    holders: PlHashMap<String, Holder>,
}

impl<'a> Holders<'a> {
    pub fn new(table: &'a Table, column: usize) -> Self {
        let mut own = Self {
            table,
            column,
            details: details(table, column),
            holders: PlHashMap::default(),
        };
        own.note(&*table.sample, table.sampled_rows(), |_| true);
        own
    }

    /// With all the file's rows of these `ids`, if those could show a placeholder.
    pub fn following(mut self, ids: &PlHashSet<String>) -> Result<Self> {
        if !self.details.is_empty() || ids.iter().any(|id| is_filler(id)) {
            self.holders.retain(|id, _| !ids.contains(id));
            self.table
                .scan(|batch, rows| self.note(batch, rows, |id| ids.contains(id)))?;
        }
        Ok(self)
    }

    fn note(&mut self, batch: &dyn Batch, rows: Range<usize>, is_wanted: impl Fn(&str) -> bool) {
        for row in rows {
            let cell = batch.cell(row, self.column);
            let Some(id) = id::read(&cell).ok().filter(|id| is_wanted(id)) else {
                continue;
            };
            if cell.is_missing() || id::is_placeholder(&cell) {
                continue;
            }
            let holder = self.holders.entry_ref(&*id).or_default();
            holder.rows += 1;
            holder.details.resize(self.details.len(), Vec::new());
            for (seen, &(column, _)) in holder.details.iter_mut().zip(&self.details) {
                let cell = batch.cell(row, column);
                if seen.len() == MANY_DETAILS || cell.is_missing() {
                    continue;
                }
                let text = cell.to_text().to_lowercase();
                if !seen.contains(&text) && !is_placeholder_address(&text) {
                    seen.push(text);
                }
            }
        }
    }

    /// The ids that join nobody. `0` is one unless the file numbers its people from there.
    pub fn placeholders(&self) -> Vec<String> {
        let count = |id: &str| self.holders.get(id).map_or(0, |holder| holder.rows);
        let max_count_besides = |id: &str| {
            self.holders
                .iter()
                .filter(|(other, _)| *other != id)
                .map(|(_, holder)| holder.rows)
                .max()
                .unwrap_or(0)
        };
        let reach = if self.holders.len() < MANY_PEOPLE {
            2
        } else {
            9
        };
        let small_ids = (1..=reach).filter(|id| count(&id.to_string()) > 0).count();
        let counts_from_zero = small_ids > 1 && count("0") <= max_count_besides("0");
        let mut found: Vec<String> = ["-1", "0"]
            .into_iter()
            .take(if counts_from_zero { 1 } else { 2 })
            .map(str::to_owned)
            .collect();
        found.extend(self.shared(MANY_DETAILS, true).map(|(id, _)| id.into()));
        let fillers = self.holders.keys().filter(|id| is_filler(id));
        found.extend(
            fillers
                .filter(|id| id.starts_with('0') || count(id) > 2 * max_count_besides(id))
                .cloned(),
        );
        found.sort();
        found.dedup();
        found
    }

    /// A name that has several addresses or phones where most names have one, with the column that
    /// shows it.
    pub fn namesake(&self) -> Option<(&str, usize)> {
        self.shared(2, false).min()
    }

    /// The ids that have at least `least` values in a column of details in which most have one.
    fn shared(&self, least: usize, by_names: bool) -> impl Iterator<Item = (&str, usize)> {
        let columns = self
            .details
            .iter()
            .enumerate()
            .filter(move |(_, (_, is_name))| by_names || !is_name);
        columns.flat_map(move |(index, &(column, _))| {
            let repeated = self.holders.iter().filter(|(_, holder)| holder.rows > 1);
            let counts: Vec<(&str, usize)> = repeated
                .map(|(id, own)| (id.as_str(), own.details[index].len()))
                .collect();
            let is_telling =
                counts.iter().filter(|(_, count)| *count > 1).count() <= 1.max(counts.len() / 2);
            counts
                .into_iter()
                .filter(move |&(_, count)| is_telling && count >= least)
                .map(move |(id, _)| (id, column))
        })
    }
}
