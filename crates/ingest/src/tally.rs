//! What became of a file's rows.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

/// Some rows and their value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub rows: u64,
    pub amount: Money,
}

impl Count {
    pub fn is_none(&self) -> bool {
        self.rows == 0
    }
}

impl std::ops::AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.amount += other.amount;
    }
}

impl std::ops::SubAssign for Count {
    fn sub_assign(&mut self, other: Self) {
        self.rows -= other.rows;
        self.amount = self.amount - other.amount;
    }
}

/// What became of a file's rows. Blank rows are not rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub read: Count,
    #[serde(skip_serializing_if = "Count::is_none")]
    pub rejected: Count,
    /// Rows that are not data, such as totals, by reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set_aside: BTreeMap<String, u64>,
    /// Their amounts, which `read` leaves out so that it can be held against a total.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub amounts_aside: BTreeMap<String, Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_reject: Option<String>,
    /// The earliest and the latest event time among the rows kept.
    pub span: Option<(i64, i64)>,
    /// The earliest event time that was rejected for being in the future.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_future: Option<i64>,
    /// Each currency, with the first line that has it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub currencies: BTreeMap<String, u64>,
    /// Of the amounts in its total rows, the nearest to the sum of the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_total: Option<Money>,
    /// What the file is, if a layout recognised it: "a Google Ads report".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<String>,
    /// It is another kind of export, and none of its rows were read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
}

impl Tally {
    /// The reason under which total rows are set aside.
    pub const TOTAL_ROW: &str = "total row";

    /// Two currencies are already an error, so a column of free text cannot make their list grow.
    pub(crate) fn note_currency(&mut self, code: &str, line: impl Fn() -> u64) {
        if self.currencies.len() < 10 && !self.currencies.contains_key(code) {
            self.currencies.insert(code.into(), line());
        }
    }

    /// Counts a row that is not data.
    pub(crate) fn leave_out(&mut self, reason: &str, amount: Option<Money>) {
        self.read.rows += 1;
        *self.set_aside.entry(reason.into()).or_default() += 1;
        amount
            .into_iter()
            .for_each(|amount| *self.amounts_aside.entry(reason.into()).or_default() += amount);
    }

    /// Adds the tally of the file's next rows.
    pub(crate) fn absorb(&mut self, later: Self) {
        self.read += later.read;
        self.rejected += later.rejected;
        later
            .set_aside
            .into_iter()
            .for_each(|(reason, rows)| *self.set_aside.entry(reason).or_default() += rows);
        for (reason, amount) in later.amounts_aside {
            *self.amounts_aside.entry(reason).or_default() += amount;
        }
        self.first_reject = self.first_reject.take().or(later.first_reject);
        self.span = self
            .span
            .into_iter()
            .chain(later.span)
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.first_future = self
            .first_future
            .into_iter()
            .chain(later.first_future)
            .min();
        later
            .currencies
            .iter()
            .for_each(|(code, &line)| self.note_currency(code, || line));
    }

    /// A report without rows has a few totals. One with many and nothing else has not been
    /// understood.
    pub(crate) fn require_more_than_totals(&self) -> Result<()> {
        let is_worth_something = self
            .amounts_aside
            .get(Self::TOTAL_ROW)
            .is_some_and(|amount| amount.0 != 0);
        if self.data_rows() == 0 && is_worth_something && self.set_aside[Self::TOTAL_ROW] > 10 {
            return Err(Error::failed(
                "every row is a total, or has no names and so looks like one",
            )
            .fix("export it as a plain table, with the names on every row"));
        }
        Ok(())
    }

    pub fn data_rows(&self) -> u64 {
        self.read.rows - self.set_aside.values().sum::<u64>()
    }
}
