//! A column of amounts refunded, in a file of orders that no layout describes.

use marketkit_core::polars::prelude::PlHashSet;

use crate::cells::number;
use crate::field::{BoundField, Deduction};
use crate::table::Table;

const REFUND: &str = "refund refunded";
const WITH_REFUND: &str = "refund refunded amount value total order";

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
