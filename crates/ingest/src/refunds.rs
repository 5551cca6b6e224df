//! Amounts refunded, in a file of orders that no layout describes: in a column, or on rows of their
//! own.

use marketkit_core::polars::prelude::{PlHashMap, PlHashSet};

use crate::cells::{Cell, number};
use crate::field::{BoundField, Deduction};
use crate::formats::Batch;
use crate::names::plain;
use crate::table::Table;

const REFUND: &str = "refund refunded";
const WITH_REFUND: &str = "refund refunded amount value total order";

const TYPE: &str = "type kind typ art belegart";
const WITH_TYPE: &str = "type kind typ art belegart transaction txn order sale record entry document invoice line row event";
/// What a ledger calls a row that gives money back.
const REFUND_ROWS: &str = "refund partialrefund return salesreturn creditnote creditmemo chargeback gutschrift erstattung retoure \
    remboursement avoir reembolso devolucion rimborso";

/// A column that says which rows are refunds, whatever the sign of their amounts.
#[derive(Clone, Copy)]
pub(crate) struct RowTypes(pub usize);

impl RowTypes {
    pub fn find(table: &Table) -> Option<Self> {
        let is_type = |&column: &usize| {
            table.words(column).has_any(TYPE) && table.words(column).is_within(WITH_TYPE)
        };
        let all = (0..table.header.len()).filter(is_type).map(Self);
        all.min_by_key(|own| !own.has_refunds(table))
    }

    /// In the sample.
    pub fn has_refunds(self, table: &Table) -> bool {
        table.sampled(self.0).any(|cell| is_refund(&cell))
    }

    /// Makes the refunds among the `amounts` of `rows` negative.
    pub fn sign(self, batch: &dyn Batch, rows: &[usize], amounts: &mut [Option<i128>]) {
        // A file has few types.
        let mut seen = PlHashMap::<String, bool>::default();
        for (&row, amount) in rows.iter().zip(amounts) {
            let cell = batch.cell(row, self.0);
            if *(seen.entry_ref(&*cell.to_text())).or_insert_with(|| is_refund(&cell)) {
                *amount = amount.map(|own| -own.abs());
            }
        }
    }
}

fn is_refund(kind: &Cell) -> bool {
    let kind = plain(&kind.to_text());
    REFUND_ROWS.split_whitespace().any(|word| word == kind)
}

pub(crate) enum Refunds {
    /// The amounts are net of them already.
    TakenOff,
    ToTakeOff(Deduction),
}

impl Refunds {
    /// `None` unless the header or the figures show whether `amount` is net of them. `key` is the
    /// column of orders.
    pub fn find(table: &Table, amount: &BoundField, key: Option<usize>) -> Option<Self> {
        let own = amount.column?;
        let is_refund = |&column: &usize| {
            table.words(column).has_any(REFUND) && table.words(column).is_within(WITH_REFUND)
        };
        let figures = |column: usize| {
            table
                .sampled(column)
                .map(|cell| number::read(&cell).0.first()?.millionths())
        };
        // A flag has no figure above 1.
        let is_money = |&column: &usize| {
            figures(column)
                .flatten()
                .any(|figure| figure.abs() > marketkit_core::money::UNIT)
        };
        let column = (0..table.header.len())
            .filter(|&column| column != own)
            .filter(is_refund)
            .find(is_money)?;
        let refunded = || {
            let rows = figures(own).zip(figures(column)).zip(table.first_row..);
            rows.filter_map(|((amount, refund), row)| {
                Some((amount?, refund.filter(|&refund| refund != 0)?.abs(), row))
            })
        };
        if table.words(own).has_any("net") || refunded().any(|(amount, ..)| amount <= 0) {
            return Some(Self::TakenOff);
        }
        let mut orders = PlHashSet::default();
        let is_once = |row| {
            key.is_none_or(|key| orders.insert(table.sample.cell(row, key).to_text().into_owned()))
        };
        let is_gross = refunded().all(|(amount, refund, _)| refund <= amount)
            && refunded().any(|(amount, refund, _)| refund == amount)
            && refunded().map(|(.., row)| row).all(is_once);
        is_gross.then(|| {
            Self::ToTakeOff(Deduction {
                column,
                label: table.header[column].clone(),
                share_of: None,
            })
        })
    }
}
