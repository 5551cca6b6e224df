//! Customers' totals to their measures.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::codes::sorted_by;
use marketkit_core::prelude::*;

/// The totals of several sets of orders as one.
pub(crate) fn add_up(totals: LazyFrame) -> LazyFrame {
    let sums = [col("first_purchase").min(), col("last_purchase").max(), col("frequency").sum(), col("monetary").sum()];
    totals.group_by([col("customer_id")]).agg(sums).sort(["customer_id"], Default::default())
}

/// `recency_days`, `frequency`, `monetary` and `tenure_days` from the totals, in order of `customer_id`.
pub(crate) fn measures(totals: LazyFrame, as_of: NaiveDate) -> Result<DataFrame> {
    let days_since =
        |name: &str| lit(i64::from(calendar::day_number(as_of))) - col(name).dt().date().cast(DataType::Int64);
    let (recency, tenure) =
        (days_since("last_purchase").alias("recency_days"), days_since("first_purchase").alias("tenure_days"));
    let columns = [col("customer_id"), recency, col("frequency"), col("monetary"), tenure];
    let measures = sorted_by(frame::collect(totals.select(columns))?, "customer_id")?;
    if measures.column("recency_days")?.i64()?.min().is_some_and(|days| days < 0) {
        return Err(Error::failed(format!("a purchase is dated after the as-of day, {as_of}")).fix(
            "take `ordered_at` from the source's event time, or leave later rows out with `ordered_at < interval_end()`",
        ));
    }
    Ok(measures)
}
