//! Values in a column of people's ids that are not one person's.

use marketkit_contacts::spelling::is_placeholder_address;
use marketkit_core::polars::prelude::{PlHashMap, PlHashSet};

use crate::cells::id;
use crate::table::Table;

/// The fields that say whose a row is.
pub(crate) const PERSON_FIELDS: [&str; 4] = ["customer_id", "user_id", "person_id", "anonymous_id"];
/// One person does not have this many addresses, phones or names where others have one.
const MANY_DETAILS: usize = 5;
/// Among this many people, any two of the ids 1 to 9 show that they are numbered from the start.
const MANY_PEOPLE: usize = 50;
const DETAILS: &str = "email mail phone telephone mobile";
/// With any other word, a detail may be someone else's, such as the sales representative's.
const OWN_DETAILS: &str =
    "customer client buyer billing first last full user name e email mail phone telephone mobile number address";

/// The first rows of a file by the id in one column.
pub(crate) struct Holders<'a> {
    table: &'a Table,
    column: usize,
    rows: PlHashMap<String, Vec<usize>>,
}

impl<'a> Holders<'a> {
    pub fn new(table: &'a Table, column: usize) -> Self {
        let mut rows: PlHashMap<String, Vec<usize>> = PlHashMap::default();
        for (cell, row) in table
            .sampled(column)
            .zip(table.first_row..)
            .filter(|(cell, _)| !cell.is_missing() && !id::is_placeholder(cell))
        {
            id::read(&cell).into_iter().for_each(|id| rows.entry(id.into_owned()).or_default().push(row));
        }
        Self { table, column, rows }
    }

    /// The ids that join nobody. `0` is one unless the file numbers its people from there.
    pub fn placeholders(&self) -> Vec<String> {
        let count = |id: &str| self.rows.get(id).map_or(0, Vec::len);
        let most_besides = |id: &str| {
            self.rows.iter().filter(|(other, _)| *other != id).map(|(_, rows)| rows.len()).max().unwrap_or(0)
        };
        let reach = if self.rows.len() < MANY_PEOPLE { 2 } else { 9 };
        let small_ids = (1..=reach).filter(|id| count(&id.to_string()) > 0).count();
        let counts_from_zero = small_ids > 1 && count("0") <= most_besides("0");
        let mut found: Vec<String> =
            ["-1", "0"].into_iter().take(if counts_from_zero { 1 } else { 2 }).map(str::to_owned).collect();
        found.extend(self.shared(MANY_DETAILS, true).map(|(id, _)| id.into()));
        let is_filler =
            |id: &&String| id.len() > 3 && ["0-", "9-"].iter().any(|digits| id.chars().all(|c| digits.contains(c)));
        found.extend(
            self.rows
                .keys()
                .filter(is_filler)
                .filter(|id| id.starts_with('0') || count(id) > 2 * most_besides(id))
                .cloned(),
        );
        found.sort();
        found.dedup();
        found
    }

    /// A name that has several addresses or phones where most names have one, with the column that shows it.
    pub fn namesake(&self) -> Option<(&str, usize)> {
        self.shared(2, false).min()
    }

    /// The ids that have at least `least` values in a column of details in which most have one.
    fn shared(&self, least: usize, by_names: bool) -> impl Iterator<Item = (&str, usize)> {
        let is_detail = move |column: &usize| {
            let words = self.table.words(*column);
            let is_name = by_names && words.has_any("name") && !words.is_within("name");
            *column != self.column && words.is_within(OWN_DETAILS) && (words.has_any(DETAILS) || is_name)
        };
        (0..self.table.header.len()).filter(is_detail).flat_map(move |column| {
            let details = |rows: &[usize]| {
                let cells =
                    rows.iter().map(|&row| self.table.sample.cell(row, column)).filter(|cell| !cell.is_missing());
                let texts =
                    cells.map(|cell| cell.spelled().to_lowercase()).filter(|text| !is_placeholder_address(text));
                texts.collect::<PlHashSet<_>>().len()
            };
            let repeated = self.rows.iter().filter(|(_, rows)| rows.len() > 1);
            let counts: Vec<(&str, usize)> = repeated.map(|(id, rows)| (id.as_str(), details(rows))).collect();
            let is_telling = counts.iter().filter(|(_, count)| *count > 1).count() <= 1.max(counts.len() / 2);
            counts.into_iter().filter(move |&(_, count)| is_telling && count >= least).map(move |(id, _)| (id, column))
        })
    }
}
