//! Orders as each customer's purchase days.

use marketkit_core::polars::prelude::*;
use marketkit_core::{Field, FieldType, Result, Tz, frame, money, typed_fields};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

/// Orders are dealt into piles by customer, each small enough to be sorted within the cache.
const PILES: usize = 256;
/// Less than a cent, which is what sums of floats can leave.
const NOTHING: f64 = 1e-4;

/// Each customer's days with a purchase or a refund.
#[derive(Clone, Debug)]
pub struct Purchases {
    pub(crate) ids: Vec<PlSmallStr>,
    /// Where each customer's days start, and where the last one's end.
    starts: Vec<usize>,
    days: Vec<Day>,
}

#[derive(Clone, Copy, Debug)]
struct Day {
    day: i32,
    bought: f64,
    refunded: f64,
}

/// What the models know of a customer. Times are days from their first purchase.
#[derive(Clone, Copy)]
pub(crate) struct History {
    /// Purchase days after the first.
    pub repeats: u32,
    pub last: u32,
    pub age: u32,
    /// The sum over the repeats, net of refunds.
    pub repeat_spend: f64,
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("ordered_at", FieldType::Timestamp),
        Field::new("amount", FieldType::Money),
    ]
}

impl Purchases {
    /// From a row for each order, with `customer_id`, `ordered_at` and `amount`. A positive amount is a purchase and a
    /// negative one a refund, which comes off the purchases before it. Purchases on one local day count as one. Rows that lack a field are left out.
    pub fn new(orders: impl IntoLazy, timezone: Tz) -> Result<Self> {
        let orders = typed_fields(orders.lazy(), &fields(), timezone)?.drop_nulls(None);
        let orders = orders.with_column(col("ordered_at").dt().date());
        let mut piles = frame::fold_batches(orders, false, vec![Vec::new(); PILES], |piles, batch| {
            let (days, amounts) =
                (batch.column("ordered_at")?.date()?.physical(), money::millionths(batch.column("amount")?)?);
            let values = days.into_no_null_iter().zip(amounts.into_no_null_iter());
            for (id, (day, amount)) in batch.column("customer_id")?.str()?.iter().flatten().zip(values) {
                let (hash, amount) = (xxh3_64(id.as_bytes()), amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
                piles[hash as usize % PILES].push(((hash, PlSmallStr::from(id)), day, amount));
            }
            Ok(())
        })?;
        piles.par_iter_mut().for_each(|pile| pile.sort_unstable());

        let (mut ids, mut starts, mut days) =
            (Vec::new(), vec![0], Vec::with_capacity(piles.iter().map(Vec::len).sum()));
        for own in piles.iter().flat_map(|pile| pile.chunk_by(|a, b| a.0 == b.0)) {
            ids.push(own[0].0.1.clone());
            days.extend(own.chunk_by(|a, b| a.1 == b.1).map(|orders| {
                let amounts = || orders.iter().map(|order| order.2 as f64 / money::UNIT as f64);
                Day {
                    day: orders[0].1,
                    bought: amounts().map(|amount| amount.max(0.0)).sum(),
                    refunded: amounts().map(|amount| (-amount).max(0.0)).sum(),
                }
            }));
            starts.push(days.len());
        }
        Ok(Self { ids, starts, days })
    }

    fn of(&self, customer: usize) -> &[Day] {
        &self.days[self.starts[customer]..self.starts[customer + 1]]
    }

    /// The days with a purchase up to `until`, each with what was kept of it. The first stays though nothing was.
    ///
    /// A refund comes off the latest purchase of just its amount, or else off the latest purchases in turn. What is
    /// left of it comes off the next.
    fn kept(&self, customer: usize, until: i32) -> Vec<(i32, f64)> {
        let (mut kept, mut left) = (Vec::<(i32, f64)>::new(), 0.0);
        for day in self.of(customer).iter().take_while(|day| day.day <= until) {
            kept.extend((day.bought > 0.0).then_some((day.day, day.bought)));
            left += day.refunded;
            let same = kept.iter().rposition(|own| left > 0.0 && (own.1 - left).abs() < NOTHING);
            let end = same.map_or(kept.len(), |place| place + 1);
            for own in kept[..end].iter_mut().rev() {
                if left <= 0.0 {
                    break;
                }
                let taken = left.min(own.1);
                (own.1, left) = (own.1 - taken, left - taken);
            }
        }
        let first = kept.first().map(|own| own.0);
        kept.retain(|own| own.1 >= NOTHING || Some(own.0) == first);
        kept
    }

    pub(crate) fn purchase_days(&self, customer: usize) -> impl Iterator<Item = i32> {
        self.kept(customer, i32::MAX).into_iter().map(|own| own.0)
    }

    pub(crate) fn first_day(&self) -> Option<i32> {
        (0..self.ids.len())
            .filter_map(|customer| self.of(customer).iter().find(|day| day.bought > 0.0))
            .map(|day| day.day)
            .min()
    }

    pub(crate) fn last_day(&self) -> Option<i32> {
        self.days.iter().map(|day| day.day).max()
    }

    /// For each customer, up to and including `until`. `None` for one without a purchase by then.
    pub(crate) fn histories(&self, until: i32) -> Vec<Option<History>> {
        let history = |customer| {
            let kept = self.kept(customer, until);
            let ((first, repeats), last) = (kept.split_first()?, kept.last()?);
            Some(History {
                repeats: repeats.len() as u32,
                last: last.0.abs_diff(first.0),
                age: until.abs_diff(first.0),
                repeat_spend: repeats.iter().map(|own| own.1).sum(),
            })
        };
        (0..self.ids.len()).into_par_iter().map(history).collect()
    }
}
