//! Recency, frequency and monetary value for each customer, with scores.
//!
//! ```
//! use marketkit_rfm::{Rfm, chrono::NaiveDate, polars::prelude::*};
//!
//! let day = |d| NaiveDate::from_ymd_opt(2025, 3, d).unwrap();
//! let orders = df!(
//!     "customer_id" => ["ann", "ann", "bob"],
//!     "ordered_at" => [day(1), day(31), day(11)],
//!     "amount" => [20.0, 35.5, 12.0],
//! )?;
//! let customers = Rfm::new().bins(5).score(orders)?;
//!
//! let column = |name| customers.column(name).unwrap().i64().unwrap().to_vec();
//! assert_eq!(column("recency_days"), [Some(0), Some(20)]);
//! assert_eq!(column("f_score"), [Some(5), Some(1)]);
//! # Ok::<(), marketkit_rfm::Error>(())
//! ```

#![warn(missing_docs)]

mod activity;
mod cut_points;
mod findings;
mod orders;
mod rfm;
mod sequence;
mod totals;

pub use marketkit_core::{self as core, Error, Result, Tz, chrono, polars};

pub use cut_points::CutPoints;
pub use orders::{OrderTotals, order_totals};
pub use rfm::Rfm;
pub use sequence::PurchaseSequence;
