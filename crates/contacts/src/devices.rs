//! Whose device an anonymous event came from. Stitching and forgetting must agree on it.

use marketkit_core::prelude::*;

/// The column that names who was signed in.
pub const CUSTOMER: &str = "customer_id";
/// The column that names the device.
pub const DEVICE: &str = "anonymous_id";
/// Starts the customer id of a device whose owner is unknown.
pub const UNKNOWN_PREFIX: &str = "anon:";

/// For each device on which someone has signed in, its `_owner`, or null if several have.
pub fn device_owners(events: LazyFrame) -> LazyFrame {
    let is_signed_in = col(CUSTOMER)
        .str()
        .starts_with(lit(UNKNOWN_PREFIX))
        .not()
        .and(col(DEVICE).is_not_null());
    let counted = events.filter(is_signed_in).group_by([col(DEVICE)]).agg([
        col(CUSTOMER).min(),
        col(CUSTOMER).n_unique().alias("_owners"),
    ]);
    counted.select([
        col(DEVICE),
        when(col("_owners").eq(lit(1)))
            .then(col(CUSTOMER))
            .otherwise(lit(NULL))
            .alias("_owner"),
    ])
}
