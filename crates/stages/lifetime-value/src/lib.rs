//! What each customer is expected to buy and spend, by BG/NBD and Gamma-Gamma.
//!
//! ```
//! use marketkit_lifetime_value::{LifetimeValue, Purchases, Tz, chrono::NaiveDate, polars::prelude::*};
//!
//! let day = |days: u64| NaiveDate::from_ymd_opt(2025, 1, 1).unwrap() + marketkit_lifetime_value::chrono::Days::new(days);
//! let orders: Vec<(u64, u64)> = (0..200).flat_map(|id| (0..=id % 7).map(move |order| (id, order))).collect();
//! let orders = df!(
//!     "customer_id" => orders.iter().map(|(id, _)| *id).collect::<Vec<_>>(),
//!     "ordered_at" => orders.iter().map(|(id, order)| day(order * (10 + id % 50))).collect::<Vec<_>>(),
//!     "amount" => orders.iter().map(|(id, order)| 20 + id % 30 + 3 * order).collect::<Vec<_>>(),
//! )?;
//!
//! let purchases = Purchases::new(orders, Tz::UTC)?;
//! let model = purchases.fit(day(364))?;
//! let values = LifetimeValue::new().predict(&model, &purchases, day(364))?;
//! assert_eq!(values.height(), 200);
//! # Ok::<(), marketkit_lifetime_value::Error>(())
//! ```

#![warn(missing_docs)]

mod back_test;
mod buying;
mod findings;
mod model;
mod newton;
mod purchases;
mod spending;
mod summary;
mod value;

pub use marketkit_core::{self as core, Error, Result, Span, Tz, chrono, polars};

pub use buying::Buying;
pub use model::ValueModel;
pub use purchases::Purchases;
pub use spending::Spending;
pub use value::LifetimeValue;
