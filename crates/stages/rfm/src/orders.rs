//! Order lines to orders.

use std::hash::BuildHasher;

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Field, FieldType, Result, Tz, calendar, frame, money, require_fields};
use rayon::prelude::*;

/// What makes an order.
pub(crate) const KEY: [&str; 2] = ["customer_id", "order_id"];

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("order_id", FieldType::Id).optional(),
        Field::new("ordered_at", FieldType::Timestamp),
        Field::new("amount", FieldType::Money),
    ]
}

pub(crate) fn schema(timezone: Tz) -> Schema {
    frame::schema([
        ("customer_id", DataType::String),
        ("order_id", DataType::String),
        ("ordered_at", calendar::timestamp_type(timezone)),
        ("amount", money::DATA_TYPE),
    ])
}

/// One row per order: `customer_id`, `order_id`, `ordered_at` (of its first line) and `amount`.
///
/// A line without an order id is an order of its own. Lines without a customer, a date or an amount
/// are left out. Times without a zone are local to `timezone`.
pub fn order_totals(lines: impl IntoLazy, timezone: Tz) -> Result<LazyFrame> {
    combine(typed(lines.lazy(), timezone)?.filter(is_complete()))
}

/// The four fields under their stored types, whatever types the caller used.
pub(crate) fn typed(lines: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    let schema = frame::schema_of(&lines)?;
    require_fields(&schema, &fields())?;
    if schema.get("currency").is_some_and(DataType::is_string) {
        let currencies = frame::collect(lines.clone().select([col("currency").drop_nulls().unique()]))?;
        if currencies.height() > 1 {
            return Err(Error::failed("the orders are in more than one currency, and those never add without a rate")
                .fix("convert `amount` to one currency first, or keep the rows of one currency"));
        }
    }
    let order_id = if schema.contains("order_id") { col("order_id") } else { lit(NULL) };
    Ok(lines.with_column(order_id.cast(DataType::String).alias("order_id")).select([
        col("customer_id").cast(DataType::String),
        col("order_id"),
        calendar::to_timestamp(col("ordered_at"), schema.try_get("ordered_at")?, timezone),
        col("amount").strict_cast(money::DATA_TYPE),
    ]))
}

pub(crate) fn is_complete() -> Expr {
    col("customer_id").is_not_null().and(col("ordered_at").is_not_null()).and(col("amount").is_not_null())
}

/// Counts the lines that [`is_complete`] leaves out.
pub(crate) fn count_incomplete(lines: LazyFrame) -> Result<Findings> {
    // As a filter on nulls, this is answered from Parquet's statistics where there are none.
    let lacks = |name| col(name).is_null();
    let incomplete = lines.filter(lacks("customer_id").or(lacks("ordered_at")).or(lacks("amount")));
    let customers = frame::collect(incomplete.select([col("customer_id")]))?;
    let anonymous = customers.column("customer_id")?.null_count();
    let mut findings = Findings::default();
    findings.drop_rows(anonymous, "no customer id");
    findings.drop_rows(customers.height() - anonymous, "no date or no amount");
    Ok(findings)
}

pub(crate) fn combine(lines: LazyFrame) -> Result<LazyFrame> {
    if !has_repeated_orders(lines.clone())? {
        return Ok(lines);
    }
    let orders = (lines.clone().filter(col("order_id").is_not_null()))
        .group_by([col("customer_id"), col("order_id")])
        .agg([col("ordered_at").min(), col("amount").sum()]);
    Ok(concat([orders, lines.filter(col("order_id").is_null())], UnionArgs::default())?)
}

/// Many exports have one row per order already. Sorting eight bytes a row shows that at a fraction
/// of the time and memory of grouping; a chance collision only costs the shortcut.
fn has_repeated_orders(lines: LazyFrame) -> Result<bool> {
    let hasher = PlRandomState::default();
    let hash = col("order_id").drop_nulls().map(
        move |ids| {
            let hashes: Vec<u64> = ids.str()?.iter().map(|id| hasher.hash_one(id)).collect();
            Ok(Column::new(ids.name().clone(), hashes))
        },
        |_, field| Ok(marketkit_core::polars::prelude::Field::new(field.name().clone(), DataType::UInt64)),
    );
    let hashes = frame::collect(lines.select([hash]))?;
    let mut hashes: Vec<u64> = hashes.column("order_id")?.u64()?.into_no_null_iter().collect();
    hashes.par_sort_unstable();
    Ok(hashes.windows(2).any(|pair| pair[0] == pair[1]))
}
