//! Orders as each customer's purchase days.

use marketkit_core::prelude::*;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

/// Orders are partitioned by customer into buckets, each small enough to be sorted within the
/// cache.
const BUCKETS: usize = 256;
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

/// The orders that have all of [`fields`].
pub(crate) fn complete(orders: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    Ok(typed_fields(orders, &fields(), timezone)?.drop_nulls(None))
}

/// The bucket and the hash of an id. [`Purchases`] has its customers in order of these, and then of
/// the id.
pub(crate) fn bucket_and_hash(id: &str) -> (usize, u64) {
    let hash = xxh3_64(id.as_bytes());
    (hash as usize % BUCKETS, hash)
}

impl Purchases {
    /// From a row for each order, with `customer_id`, `ordered_at` and `amount`. A positive amount
    /// is a purchase and a negative one a refund, which comes off the purchases before it.
    /// Purchases on one local day count as one. Rows that lack a field are left out.
    pub fn new(orders: impl IntoFrame, timezone: Tz) -> Result<Self> {
        let orders =
            complete(orders.into_plan(), timezone)?.with_column(col("ordered_at").dt().date());
        let mut buckets = frame::fold_batches(
            orders,
            false,
            vec![Vec::new(); BUCKETS],
            |buckets, batch| {
                let days = batch.column("ordered_at")?.date()?.physical();
                let amounts = money::millionths(batch.column("amount")?)?;
                let values = days.into_no_null_iter().zip(amounts.into_no_null_iter());
                for (id, (day, amount)) in batch
                    .column("customer_id")?
                    .str()?
                    .iter()
                    .flatten()
                    .zip(values)
                {
                    let (bucket, hash) = bucket_and_hash(id);
                    let amount = amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                    buckets[bucket].push(((hash, PlSmallStr::from(id)), day, amount));
                }
                Ok(())
            },
        )?;
        buckets
            .par_iter_mut()
            .for_each(|bucket| bucket.sort_unstable());

        let mut ids = Vec::new();
        let mut starts = vec![0];
        let mut days = Vec::with_capacity(buckets.iter().map(Vec::len).sum());
        for own in buckets
            .iter()
            .flat_map(|bucket| bucket.chunk_by(|a, b| a.0 == b.0))
        {
            ids.push(own[0].0.1.clone());
            days.extend(own.chunk_by(|a, b| a.1 == b.1).map(|orders| {
                let amounts = || {
                    orders
                        .iter()
                        .map(|order| order.2 as f64 / money::UNIT as f64)
                };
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

    /// The days with a purchase up to `until`, each with what was kept of it. The first stays
    /// though nothing was.
    ///
    /// A refund comes off the latest purchase of just its amount, or else off the latest purchases
    /// in turn. What is left of it comes off the next.
    fn kept(&self, customer: usize, until: i32) -> Vec<(i32, f64)> {
        let mut kept: Vec<(i32, f64)> = Vec::new();
        let mut left = 0.0;
        for day in self.of(customer).iter().take_while(|day| day.day <= until) {
            kept.extend((day.bought > 0.0).then_some((day.day, day.bought)));
            left += day.refunded;
            let same = kept
                .iter()
                .rposition(|own| left > 0.0 && (own.1 - left).abs() < NOTHING);
            let end = same.map_or(kept.len(), |place| place + 1);
            for own in kept[..end].iter_mut().rev() {
                if left <= 0.0 {
                    break;
                }
                let taken = left.min(own.1);
                own.1 -= taken;
                left -= taken;
            }
        }
        let first = kept.first().map(|own| own.0);
        kept.retain(|own| own.1 >= NOTHING || Some(own.0) == first);
        kept
    }

    pub(crate) fn purchase_days(&self, customer: usize) -> impl Iterator<Item = i32> {
        self.kept(customer, i32::MAX).into_iter().map(|own| own.0)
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

#[cfg(test)]
mod tests {
    use marketkit_core::chrono::{Days, NaiveDate};

    use super::*;
    use crate::LifetimeValue;

    fn days_ago(days: u64) -> NaiveDate {
        NaiveDate::from_ymd_opt(2025, 12, 31).unwrap() - Days::new(days)
    }

    #[test]
    fn a_refunded_order_adds_nothing_to_lifetime_value() {
        let ordinary = (0..99_u64).flat_map(|id| {
            (0..=id % 5)
                .map(move |order| (format!("c{id}"), id + 40 * order, 10 + (id + order) % 7))
        });
        let mut rows: Vec<(String, u64, i64)> = ordinary
            .map(|(id, ago, amount)| (id, ago, amount as i64))
            .collect();
        let own = [
            ("kept", &[(200, 3), (50, 8)][..]),
            (
                "same day",
                &[(200, 3), (50, 8), (10, 90_000), (10, -90_000)],
            ),
            ("later", &[(200, 3), (100, 500), (50, 8), (10, -500)]),
            (
                "of an order before the data",
                &[(300, -70), (200, 73), (50, 8)],
            ),
            ("in part", &[(200, 3), (50, 30), (10, -22)]),
        ];
        rows.extend(own.iter().flat_map(|(id, orders)| {
            orders
                .iter()
                .map(|&(ago, amount)| (id.to_string(), ago, amount))
        }));
        let orders = df!(
            "customer_id" => rows.iter().map(|row| row.0.clone()).collect::<Vec<_>>(),
            "ordered_at" => rows.iter().map(|row| days_ago(row.1)).collect::<Vec<_>>(),
            "amount" => rows.iter().map(|row| row.2).collect::<Vec<_>>(),
        );
        let purchases = Purchases::new(orders.unwrap(), Tz::UTC).unwrap();
        let values = LifetimeValue::new()
            .predict(
                &purchases.fit(days_ago(0)).unwrap(),
                &purchases,
                days_ago(0),
            )
            .unwrap();
        let of = |id: &str| {
            let own = values
                .clone()
                .lazy()
                .filter(col("customer_id").eq(lit(id)))
                .collect()
                .unwrap();
            frame::floats(&own, "lifetime_value").unwrap()[0].unwrap()
        };
        assert!(of("kept") > 0.0);
        assert_eq!(own.map(|(id, _)| of(id)), [of("kept"); 5]);
    }
}
