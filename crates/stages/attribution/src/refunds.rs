//! Finding each refund's sale.

use marketkit_core::prelude::*;

use crate::conversions::{Conversion, Settled};
use crate::counts::Counts;

/// How far back among its customer's sales a refund without an id looks.
const MAX_SALES_SEARCHED: usize = 1_000;

pub(crate) struct Refund {
    /// Its customer, id and time.
    pub row: Conversion,
    /// `None` for all of the sale.
    pub amount: Option<i128>,
    /// Whether the id is known to be the sale's.
    pub names_sale: bool,
}

impl Refund {
    /// Returns what is left over, since a sale cannot give back more than it has.
    fn take_from(&self, sale: &mut Conversion) -> i128 {
        let amount = self.amount.unwrap_or(sale.value);
        // A sale whose status says that it was refunded has already given this back.
        let amount = if sale.is_undone && amount <= sale.refunded {
            0
        } else {
            amount
        };
        let taken = amount.min(sale.value);
        (sale.value, sale.refunded) = (sale.value - taken, sale.refunded + taken);
        sale.is_undone = sale.value == 0;
        amount - taken
    }

    fn unmatched(&self, id: PlSmallStr, amount: i128) -> Conversion {
        Conversion {
            customer: self.row.customer.clone(),
            id,
            value: -amount,
            refunded: amount,
            is_undone: true,
            ..self.row
        }
    }
}

/// Takes each refund off its sale, and returns those that have none.
pub(crate) fn take_back(
    sales: &mut [Conversion],
    mut refunds: Vec<Refund>,
    counts: &mut Counts<Settled>,
) -> Vec<Conversion> {
    refunds.retain(|refund| refund.amount != Some(0));
    refunds.sort_unstable_by(|a, b| {
        (a.row.at, a.row.owner(), a.amount, a.names_sale).cmp(&(
            b.row.at,
            b.row.owner(),
            b.amount,
            b.names_sale,
        ))
    });
    let mut by_id: PlHashMap<PlSmallStr, Vec<usize>> = refunds
        .iter()
        .filter(|refund| !refund.row.id.is_empty())
        .map(|refund| (refund.row.id.clone(), Vec::new()))
        .collect();
    for (index, sale) in sales.iter().enumerate().take_while(|_| !refunds.is_empty()) {
        by_id
            .get_mut(&sale.id)
            .into_iter()
            .for_each(|found| found.push(index));
    }

    let mut unmatched = Vec::new();
    let mut ids_are_of_sales = false;
    refunds.retain(|refund| {
        let found = by_id.get(&refund.row.id).map_or(&[][..], Vec::as_slice);
        let customer = &refund.row.customer;
        let sale = match found {
            &[only]
                if refund.names_sale || customer.is_none() || sales[only].customer.is_none() =>
            {
                Some(only)
            }
            _ => found
                .binary_search_by(|&sale| sales[sale].customer.cmp(customer))
                .ok()
                .map(|at| found[at]),
        };
        ids_are_of_sales |= sale.is_some() && !refund.names_sale;
        if let Some(excess @ 1..) = sale.map(|sale| refund.take_from(&mut sales[sale])) {
            unmatched.push(refund.unmatched(PlSmallStr::EMPTY, excess));
        }
        sale.is_none()
    });

    let (mut guessed, mut unknown) = (0, 0);
    for refund in &refunds {
        let (
            Refund {
                row, names_sale, ..
            },
            Some(amount),
        ) = (refund, refund.amount)
        else {
            unknown += 1;
            continue;
        };
        // Where refunds carry their sales' ids, an unknown one is a sale from before the data, and
        // no other will do.
        let may_guess =
            row.customer.is_some() && !names_sale && (row.id.is_empty() || !ids_are_of_sales);
        let end =
            sales.partition_point(|sale| (&sale.customer, sale.at) <= (&row.customer, row.at));
        let earlier = (0..end)
            .rev()
            .take(MAX_SALES_SEARCHED)
            .take_while(|&sale| may_guess && sales[sale].customer == row.customer);
        match earlier
            .filter(|&sale| sales[sale].value >= amount)
            .min_by_key(|&sale| sales[sale].value != amount)
        {
            Some(sale) => {
                refund.take_from(&mut sales[sale]);
                guessed += 1;
            }
            None => unmatched.push(refund.unmatched(row.id.clone(), amount)),
        }
    }
    counts.add(Settled::Guessed, guessed);
    counts.add(Settled::Unknown, unknown);
    unmatched
}
