//! Orders to one row per customer.
//!
//! With a million customers, one hash table misses the cache on every order, as Polars' group-by does.
//! So orders are first dealt into piles by customer, and each pile is added to a table small enough to stay in it.

use std::hash::BuildHasher;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, Tz, calendar, frame, money};
use rayon::prelude::*;

const PILES: usize = 128;
const MOST_WAITING: usize = 2_000_000;

#[derive(Default)]
struct Total {
    last_purchase: Option<i64>,
    frequency: i64,
    monetary: i128,
}

#[derive(Default)]
struct Pile {
    /// The customer, time and amount of the orders that are not yet in `totals`.
    waiting: Vec<(PlSmallStr, i64, i128)>,
    totals: PlHashMap<PlSmallStr, Total>,
}

/// `last_purchase`, `frequency` and `monetary` for each customer, from `orders` without nulls. None depends on the
/// as-of day or on other customers, so this part can be split by customer and kept from day to day.
pub(crate) fn totals(orders: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    let (piles, hasher): (Vec<Pile>, _) = ((0..PILES).map(|_| Pile::default()).collect(), PlRandomState::default());
    let orders = orders.select([col("customer_id"), col("ordered_at").to_physical(), col("amount").to_physical()]);
    let mut piles = frame::fold_batches(orders, false, piles, move |piles, batch| deal(&batch, &hasher, piles))?;
    piles.par_iter_mut().try_for_each(Pile::add_waiting)?;

    let mut totals: Vec<_> = piles.into_iter().flat_map(|pile| pile.totals).collect();
    totals.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let columns = vec![
        StringChunked::from_iter_values("customer_id".into(), totals.iter().map(|(id, _)| id.as_str())).into_column(),
        calendar::timestamps("last_purchase", totals.iter().map(|(_, total)| total.last_purchase).collect(), timezone),
        Column::new("frequency".into(), totals.iter().map(|(_, total)| total.frequency).collect::<Vec<_>>()),
        money::column("monetary", totals.iter().map(|(_, total)| Some(total.monetary))),
    ];
    Ok(DataFrame::new(totals.len(), columns)?.lazy())
}

fn deal(orders: &DataFrame, hasher: &PlRandomState, piles: &mut [Pile]) -> Result<()> {
    let ids = orders.column("customer_id")?.str()?.iter().flatten();
    let (times, amounts) = (orders.column("ordered_at")?.i64()?, orders.column("amount")?.i128()?);
    for (id, (time, amount)) in ids.zip(times.into_no_null_iter().zip(amounts.into_no_null_iter())) {
        piles[(hasher.hash_one(id) >> 32) as usize % PILES].waiting.push((id.into(), time, amount));
    }
    if piles.iter().map(|pile| pile.waiting.len()).sum::<usize>() >= MOST_WAITING {
        piles.par_iter_mut().try_for_each(Pile::add_waiting)?;
    }
    Ok(())
}

impl Pile {
    fn add_waiting(&mut self) -> Result<()> {
        let too_large =
            || Error::failed("a customer's amounts are too large to add up").fix("check the column `amount`");
        for (id, time, amount) in self.waiting.drain(..) {
            let total = self.totals.entry(id).or_default();
            total.monetary = total.monetary.checked_add(amount).ok_or_else(too_large)?;
            if amount > 0 {
                total.frequency += 1;
                total.last_purchase = total.last_purchase.max(Some(time));
            }
        }
        Ok(())
    }
}
