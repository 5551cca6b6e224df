//! Features from what was known on a cut-off day, and labels from what followed.
//!
//! ```
//! use marketkit_features::{Feature, Features, chrono::NaiveDate, polars::prelude::*};
//!
//! let day = |d| NaiveDate::from_ymd_opt(2025, 3, d).unwrap();
//! let days = df!("customer_id" => ["ann"; 3], "day" => [day(1), day(8), day(20)], "purchases" => [1, 2, 5])?;
//! let features = Features::new([Feature::sum("frequency", "purchases"), Feature::days_since_last("recency", "purchases")]);
//!
//! let known = features.as_of(days, day(10))?;
//! assert_eq!(known.column("frequency")?.i64()?.get(0), Some(3));
//! assert_eq!(known.column("recency")?.i64()?.get(0), Some(2));
//! # Ok::<(), marketkit_features::Error>(())
//! ```

#![warn(missing_docs)]

mod cutoffs;
mod enrich;
mod feature;
mod features;
mod history;
mod horizon;
mod lookup;

pub use marketkit_core::{self as core, Error, Result, Span, Tz, chrono, polars};

pub use cutoffs::Cutoffs;
pub use enrich::Enrich;
pub use feature::{Feature, Label};
pub use features::Features;
