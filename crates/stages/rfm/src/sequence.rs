//! Each order's place in its customer's history.
//!
//! A window in SQL says the same, but sorts all orders by a text. Here they are partitioned into
//! buckets by customer, each small enough to stay in the cache.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use marketkit_core::codes::Key;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::orders::{self, KEY};

const BUCKETS: usize = 256;
const BATCH_ROWS: usize = 250_000;
const NONE: i64 = i64::MIN;

/// Numbers each customer's purchases, and gives each order the time of the first and of the one
/// before.
///
/// Writes a row for each order: `customer_id`, `order_id`, `ordered_at`, `amount`,
/// `purchase_number`, `first_purchase_at` and `previous_purchase_at`. An order with a positive
/// total is a purchase; others have no number. Purchases at one time go by `order_id`, shorter ids
/// first. Lines without a customer are left out and counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PurchaseSequence {}

impl StageConfig for PurchaseSequence {
    const NAME: &'static str = "purchase_sequence";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "orders""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table of orders or order lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.",
    )];
}

impl Stage for PurchaseSequence {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", orders::fields()).holding(200)])
    }

    fn properties(&self) -> Properties {
        Properties {
            unique_key: KEY.map(str::to_owned).into(),
            ..Properties::default()
        }
    }

    fn scope(&self) -> Scope {
        Scope::key("customer_id")
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (lines, findings) =
            orders::complete(orders::typed(inputs.get("input")?, context.timezone)?)?;
        let rows = frame::collect(orders::combine_unless_keyed(lines, context)?)?;
        Ok(Outcome::new(
            with_places(rows, context.timezone)?.lazy(),
            findings,
        ))
    }
}

#[derive(Clone, Copy, Default)]
struct Order {
    time: i64,
    row: u32,
    is_purchase: bool,
}

/// Some of the customers' orders, from some of the rows.
type Bucket = Vec<(Key, Order)>;

fn with_places(mut rows: DataFrame, timezone: Tz) -> Result<DataFrame> {
    let ids = rows.column("order_id")?.str()?;
    let amounts = rows.column("amount")?.decimal()?.physical();
    let among_ties = |order: &Order| {
        let id = ids.get(order.row as usize);
        (id.map(str::len), id, amounts.get(order.row as usize))
    };
    let starts = (0..rows.height()).into_par_iter().step_by(BATCH_ROWS);
    let batches = starts
        .map(|start| partition(&rows, start))
        .collect::<Result<Vec<_>>>()?;

    // Each row is written by one thread alone.
    let [numbers, firsts, before] = [(); 3].map(|()| {
        (0..rows.height())
            .into_par_iter()
            .map(|_| AtomicI64::new(NONE))
            .collect::<Vec<_>>()
    });
    (0..BUCKETS).into_par_iter().for_each(|bucket| {
        let (mut orders, ends) = by_customer(batches.iter().flat_map(|batch| &batch[bucket]));
        let mut start = 0;
        for end in ends {
            let own = &mut orders[std::mem::replace(&mut start, end)..end];
            own.sort_unstable_by(|a, b| {
                a.time
                    .cmp(&b.time)
                    .then_with(|| among_ties(a).cmp(&among_ties(b)))
            });
            let first = own
                .iter()
                .find(|order| order.is_purchase)
                .map_or(NONE, |order| order.time);
            let (mut purchases, mut previous) = (0, NONE);
            for order in own {
                firsts[order.row as usize].store(first, Relaxed);
                before[order.row as usize].store(previous, Relaxed);
                if order.is_purchase {
                    (purchases, previous) = (purchases + 1, order.time);
                    numbers[order.row as usize].store(purchases, Relaxed);
                }
            }
        }
    });
    drop(batches);

    let column = |values: Vec<AtomicI64>| {
        let values: Vec<i64> = values.into_iter().map(AtomicI64::into_inner).collect();
        let is_there = values.iter().map(|value| *value != NONE).collect();
        Int64Chunked::from_vec_validity("".into(), values, Some(is_there))
    };
    rows.hstack_mut(&[
        column(numbers)
            .with_name("purchase_number".into())
            .into_column(),
        calendar::timestamps("first_purchase_at", column(firsts), timezone),
        calendar::timestamps("previous_purchase_at", column(before), timezone),
    ])?;
    Ok(rows)
}

/// The buckets of the batch of `rows` from `start` on.
fn partition(rows: &DataFrame, start: usize) -> Result<Vec<Bucket>> {
    let rows = rows.slice(start as i64, BATCH_ROWS);
    let room = rows.height() / BUCKETS * 9 / 8;
    let mut buckets: Vec<Bucket> = (0..BUCKETS).map(|_| Vec::with_capacity(room)).collect();
    let times = frame::instants(&rows, "ordered_at")?.into_no_null_iter();
    let amounts = rows
        .column("amount")?
        .decimal()?
        .physical()
        .into_no_null_iter();
    let customers = Key::of_each(rows.column("customer_id")?.str()?);
    for (row, (customer, (time, amount))) in
        (start as u32..).zip(customers.into_iter().zip(times.zip(amounts)))
    {
        let order = Order {
            time,
            row,
            is_purchase: amount > 0,
        };
        buckets[customer.mixed(0) as usize % BUCKETS].push((customer, order));
    }
    Ok(buckets)
}

/// The orders with each customer's side by side, and where each customer's end.
fn by_customer<'a>(
    orders: impl Iterator<Item = &'a (Key, Order)> + Clone,
) -> (Vec<Order>, Vec<usize>) {
    let (mut numbers, mut places) = (PlHashMap::default(), Vec::new());
    let count = |(customer, _): &(Key, Order)| {
        let number = *numbers.entry(*customer).or_insert(places.len());
        places.resize(numbers.len(), 0);
        places[number] += 1;
        number
    };
    let customers: Vec<usize> = orders.clone().map(count).collect();
    let mut total = 0;
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    let mut grouped = vec![Order::default(); total];
    for (customer, (_, order)) in customers.into_iter().zip(orders) {
        grouped[places[customer]] = *order;
        places[customer] += 1;
    }
    (grouped, places)
}
