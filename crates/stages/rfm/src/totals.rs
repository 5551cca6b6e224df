//! Orders to one row per customer.
//!
//! With a million customers, one hash table misses the cache on every order, as Polars' group-by
//! does. So orders are first partitioned into buckets by customer, and each bucket is added to a
//! table small enough to stay in it.

use std::mem::take;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::codes::{Key, sorted_by};
use marketkit_core::prelude::*;
use rayon::prelude::*;

const BUCKETS: usize = 128;
const MAX_WAITING: usize = 1_500_000;
const NEVER: i64 = i64::MIN;

struct Total {
    first_purchase: i64,
    last_purchase: i64,
    frequency: i64,
    monetary: i128,
}

impl Total {
    #[inline]
    fn of_order(time: i64, amount: i128) -> Self {
        let is_purchase = amount > 0;
        Self {
            first_purchase: if is_purchase { time } else { i64::MAX },
            last_purchase: if is_purchase { time } else { NEVER },
            frequency: is_purchase.into(),
            monetary: amount,
        }
    }
}

#[derive(Default)]
struct Bucket {
    /// The customer, time and amount of the orders that are not yet in `totals`.
    waiting: Vec<(Key, i64, i128)>,
    /// Their ids that a key does not hold, end to end.
    waiting_ids: String,
    totals: PlHashMap<Key, Total>,
    long_ids: PlHashMap<Key, Box<str>>,
}

/// `first_purchase`, `last_purchase`, `frequency` and `monetary` for each customer, from `orders`
/// without nulls and the `known` totals of other orders. None depends on the as-of day or on other
/// customers, so this part can be split by customer and kept from day to day.
pub(crate) fn totals(
    orders: Option<LazyFrame>,
    known: Option<LazyFrame>,
    timezone: Tz,
) -> Result<LazyFrame> {
    let mut buckets: Vec<Bucket> = (0..BUCKETS).map(|_| Bucket::default()).collect();
    if let Some(known) = known {
        let each = frame::count(known.clone())? as usize / BUCKETS;
        (buckets.iter_mut()).for_each(|bucket| bucket.totals.reserve(each + each / 16));
        buckets = frame::fold_batches(known, false, buckets, |buckets, mut batch| {
            add_known(batch.rechunk_mut(), buckets)
        })?;
    }
    if let Some(orders) = orders {
        let orders = orders.select([
            col("customer_id"),
            col("ordered_at").to_physical(),
            col("amount").to_physical(),
        ]);
        buckets = frame::fold_batches(orders, false, buckets, |buckets, mut batch| {
            partition(batch.rechunk_mut(), buckets)
        })?;
    }
    let tables = buckets
        .into_par_iter()
        .map(|bucket| bucket.table(timezone))
        .collect::<Result<Vec<_>>>()?;
    let all = tables
        .into_iter()
        .try_fold(DataFrame::empty(), |mut all, table| {
            all.vstack_mut_owned(table).map(drop).map(|()| all)
        })?;
    Ok(sorted_by(all, "customer_id")?.lazy())
}

/// `recency_days`, `frequency`, `monetary` and `tenure_days` from the totals.
pub(crate) fn measured(totals: LazyFrame, as_of: NaiveDate) -> LazyFrame {
    let days_since = |name: &str| {
        lit(i64::from(calendar::day_number(as_of))) - col(name).dt().date().cast(DataType::Int64)
    };
    let (recency, tenure) = (
        days_since("last_purchase").alias("recency_days"),
        days_since("first_purchase").alias("tenure_days"),
    );
    totals.select([
        col("customer_id"),
        recency,
        col("frequency"),
        col("monetary"),
        tenure,
    ])
}

/// The same, in order of `customer_id`.
pub(crate) fn measures(totals: LazyFrame, as_of: NaiveDate) -> Result<DataFrame> {
    let measures = sorted_by(frame::collect(measured(totals, as_of))?, "customer_id")?;
    if measures
        .column("recency_days")?
        .i64()?
        .min()
        .is_some_and(|days| days < 0)
    {
        return Err(Error::failed(format!("a purchase is dated after the as-of day, {as_of}")).fix(
            "take `ordered_at` from the source's event time, or leave later rows out with `ordered_at < interval_end()`",
        ));
    }
    Ok(measures)
}

fn partition(orders: &DataFrame, buckets: &mut [Bucket]) -> Result<()> {
    let ids = orders.column("customer_id")?.str()?;
    let (times, amounts) = (
        orders.column("ordered_at")?.i64()?,
        orders.column("amount")?.i128()?,
    );
    let (times, amounts) = (
        times.downcast_as_array().values(),
        amounts.downcast_as_array().values(),
    );
    for (row, (key, (&time, &amount))) in Key::of_each(ids)
        .into_iter()
        .zip(times.iter().zip(amounts.iter()))
        .enumerate()
    {
        let bucket = &mut buckets[bucket_of(key)];
        bucket.waiting.push((key, time, amount));
        if !key.is_short() {
            bucket
                .waiting_ids
                .push_str(ids.get(row).unwrap_or_default());
        }
    }
    if buckets
        .iter()
        .map(|bucket| bucket.waiting.len())
        .sum::<usize>()
        >= MAX_WAITING
    {
        buckets.par_iter_mut().try_for_each(Bucket::add_waiting)?;
    }
    Ok(())
}

fn add_known(totals: &DataFrame, buckets: &mut [Bucket]) -> Result<()> {
    let ids = totals.column("customer_id")?.str()?;
    let times = |name| Ok::<_, Error>(frame::instants(totals, name)?.downcast_as_array().iter());
    let purchases = times("first_purchase")?.zip(times("last_purchase")?);
    let amounts = money::millionths(totals.column("monetary")?)?;
    let sums =
        (totals.column("frequency")?.i64()?.into_no_null_iter()).zip(amounts.into_no_null_iter());
    let rows = Key::of_each(ids).into_iter().zip(purchases.zip(sums));
    for (row, (key, ((first, last), (frequency, monetary)))) in rows.enumerate() {
        let total = Total {
            first_purchase: first.map_or(i64::MAX, |first| *first),
            last_purchase: last.map_or(NEVER, |last| *last),
            frequency,
            monetary,
        };
        buckets[bucket_of(key)].add(key, || ids.get(row).unwrap_or_default(), total)?;
    }
    Ok(())
}

fn bucket_of(customer: Key) -> usize {
    customer.mixed(0) as usize % BUCKETS
}

impl Bucket {
    #[inline]
    fn add<'a>(&mut self, key: Key, id: impl FnOnce() -> &'a str, more: Total) -> Result<()> {
        let total = self.totals.entry(key).or_insert_with(|| {
            (self.long_ids).extend((!key.is_short()).then(|| (key, id().into())));
            Total::of_order(NEVER, 0)
        });
        total.monetary = total.monetary.checked_add(more.monetary).ok_or_else(|| {
            Error::failed("a customer's amounts are too large to add up")
                .fix("check the column `amount`")
        })?;
        total.frequency += more.frequency;
        total.first_purchase = total.first_purchase.min(more.first_purchase);
        total.last_purchase = total.last_purchase.max(more.last_purchase);
        Ok(())
    }

    fn add_waiting(&mut self) -> Result<()> {
        let (mut waiting, mut ids) = (take(&mut self.waiting), take(&mut self.waiting_ids));
        let mut end = 0;
        for (key, time, amount) in waiting.drain(..) {
            let start = end;
            end += if key.is_short() { 0 } else { key.length() };
            self.add(key, || &ids[start..end], Total::of_order(time, amount))?;
        }
        ids.clear();
        (self.waiting, self.waiting_ids) = (waiting, ids);
        Ok(())
    }

    fn table(mut self, timezone: Tz) -> Result<DataFrame> {
        self.add_waiting()?;
        let (mut ids, mut buffer) = (
            StringChunkedBuilder::new("customer_id".into(), self.totals.len()),
            [0; 16],
        );
        for key in self.totals.keys() {
            ids.append_option(
                key.text(&mut buffer)
                    .or_else(|| self.long_ids.get(key).map(AsRef::as_ref)),
            );
        }
        let times = |name: &str, time: fn(&Total) -> i64| {
            let times = self
                .totals
                .values()
                .map(|total| (total.frequency > 0).then(|| time(total)));
            calendar::timestamps(name, times.collect(), timezone)
        };
        let columns = vec![
            ids.finish().into_column(),
            times("first_purchase", |total| total.first_purchase),
            times("last_purchase", |total| total.last_purchase),
            frame::integer_column(
                "frequency",
                self.totals.values().map(|total| total.frequency),
            ),
            money::filled_column(
                "monetary",
                self.totals.values().map(|total| total.monetary).collect(),
            ),
        ];
        Ok(DataFrame::new(self.totals.len(), columns)?)
    }
}
