//! Each order's place in its customer's history.
//!
//! A window in SQL says the same, but sorts all orders by a text. Here they are partitioned into
//! buckets by customer, each small enough to be sorted in the cache.

use marketkit_core::codes::Key;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::orders::{self, KEY};

const BUCKETS: usize = 256;
const NEVER: i64 = i64::MIN;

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

#[derive(Clone, Copy)]
struct Order {
    customer: Key,
    time: i64,
    row: u32,
    is_purchase: bool,
}

#[derive(Clone, Copy)]
struct Place {
    row: u32,
    /// 0 for an order that is no purchase.
    number: u32,
    first: i64,
    previous: i64,
}

fn with_places(mut rows: DataFrame, timezone: Tz) -> Result<DataFrame> {
    let ids = rows.column("order_id")?.str()?.rechunk();
    let amounts = rows.column("amount")?.decimal()?.physical();
    let among_ties = |order: &Order| {
        let id = ids.get(order.row as usize);
        (id.map(str::len), id, amounts.get(order.row as usize))
    };
    let of_bucket = |mut orders: Vec<Order>| {
        orders.sort_unstable_by(|a, b| {
            (a.customer.0, a.time)
                .cmp(&(b.customer.0, b.time))
                .then_with(|| among_ties(a).cmp(&among_ties(b)))
        });
        let mut places = Vec::with_capacity(orders.len());
        for own in orders.chunk_by(|a, b| a.customer == b.customer) {
            let first = own
                .iter()
                .find(|order| order.is_purchase)
                .map_or(NEVER, |order| order.time);
            let (mut purchases, mut previous) = (0, NEVER);
            for order in own {
                purchases += u32::from(order.is_purchase);
                let number = if order.is_purchase { purchases } else { 0 };
                places.push(Place {
                    row: order.row,
                    number,
                    first,
                    previous,
                });
                previous = if order.is_purchase {
                    order.time
                } else {
                    previous
                };
            }
        }
        places
    };
    let buckets: Vec<Vec<Place>> = partition(&rows)?.into_par_iter().map(of_bucket).collect();

    let column = |value: fn(&Place) -> i64, null: i64| {
        let mut values = vec![null; rows.height()];
        for place in buckets.iter().flatten() {
            values[place.row as usize] = value(place);
        }
        let is_there = values.iter().map(|value| *value != null).collect();
        Int64Chunked::from_vec_validity("".into(), values, Some(is_there))
    };
    let (numbers, (firsts, previous)) = rayon::join(
        || column(|place| place.number.into(), 0),
        || {
            rayon::join(
                || column(|place| place.first, NEVER),
                || column(|place| place.previous, NEVER),
            )
        },
    );
    rows.hstack_mut(&[
        numbers.with_name("purchase_number".into()).into_column(),
        calendar::timestamps("first_purchase_at", firsts, timezone),
        calendar::timestamps("previous_purchase_at", previous, timezone),
    ])?;
    Ok(rows)
}

fn partition(rows: &DataFrame) -> Result<Vec<Vec<Order>>> {
    let room = rows.height() / BUCKETS * 9 / 8;
    let mut buckets: Vec<Vec<Order>> = (0..BUCKETS).map(|_| Vec::with_capacity(room)).collect();
    let times = frame::instants(rows, "ordered_at")?.into_no_null_iter();
    let amounts = rows
        .column("amount")?
        .decimal()?
        .physical()
        .into_no_null_iter();
    let customers = Key::of_each(rows.column("customer_id")?.str()?);
    for (row, (customer, (time, amount))) in
        (0..).zip(customers.into_iter().zip(times.zip(amounts)))
    {
        buckets[customer.mixed(0) as usize % BUCKETS].push(Order {
            customer,
            time,
            row,
            is_purchase: amount > 0,
        });
    }
    Ok(buckets)
}
