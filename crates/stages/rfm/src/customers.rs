//! Orders to one row per customer.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, calendar, frame};

use crate::orders;

/// `last_purchase`, `frequency` and `monetary` for each customer. None depends on the as-of day
/// or on other customers, so this part can be split by customer and kept from day to day.
pub(crate) fn totals(lines: LazyFrame) -> Result<LazyFrame> {
    let is_purchase = col("amount").to_physical().gt(lit(0));
    Ok(orders::combine(lines.filter(orders::is_complete()))?
        .select([
            col("customer_id"),
            when(is_purchase.clone()).then(col("ordered_at")).otherwise(lit(NULL)).alias("last_purchase"),
            is_purchase.cast(DataType::Int64).alias("frequency"),
            col("amount").alias("monetary"),
        ])
        .group_by([col("customer_id")])
        .agg([col("last_purchase").max(), col("frequency").sum(), col("monetary").sum()]))
}

/// `recency_days`, `frequency` and `monetary` from [`totals`], in order of `customer_id`.
pub(crate) fn measures(totals: LazyFrame, as_of: NaiveDate) -> Result<DataFrame> {
    let last_day = col("last_purchase").dt().date().cast(DataType::Int64);
    let recency = lit(i64::from(calendar::day_number(as_of))) - last_day;
    let columns = [col("customer_id"), recency.alias("recency_days"), col("frequency"), col("monetary")];
    let measures = frame::collect(totals.select(columns).sort(["customer_id"], SortMultipleOptions::default()))?;
    if measures.column("recency_days")?.i64()?.min().is_some_and(|days| days < 0) {
        return Err(Error::failed(format!("a purchase is dated after the as-of day, {as_of}"))
            .fix("take `ordered_at` from the source's event time, or leave later rows out with `ordered_at < interval_end()`"));
    }
    Ok(measures)
}
