//! Geo tests: which geos to treat and for how long, and then what the change in spend did.
//!
//! [`History`] puts sales on one calendar, and every other stage reads its table. [`Search`] and
//! [`Power`] design a test. [`Estimates`], [`Choice`], [`Effect`] and [`LiftTest`] read one out.
//!
//! ```
//! use marketkit_geo_test::{Choice, Effect, History, chrono::NaiveDate, polars::prelude::*};
//!
//! // North sells 50 more than south, and from the 21st day 80 more.
//! let days: Vec<NaiveDate> = NaiveDate::default().iter_days().take(30).collect();
//! let south = (0..30).map(|day| 100 + day * day % 17);
//! let north = south.clone().zip(0..).map(|(kpi, day)| kpi + if day < 20 { 50 } else { 80 });
//! let sales = df!(
//!     "date" => days.repeat(2),
//!     "geo" => [["north"; 30], ["south"; 30]].concat(),
//!     "kpi" => north.chain(south).collect::<Vec<i32>>(),
//! )?;
//! let history = History::default().treated(["north"]).start(days[20]).arrange(sales)?;
//! let effect = Effect::default().measure(&history, Choice::default().choose(&history)?)?;
//! assert_eq!(effect.column("total")?.f64()?.get(0).map(f64::round), Some(300.0));
//! # Ok::<(), marketkit_geo_test::Error>(())
//! ```

#![warn(missing_docs)]

mod data;
mod design;
mod model;
mod read_out;
mod shown;
#[cfg(test)]
mod studies;

pub use marketkit_core::{self as core, Error, Result, Span, chrono, polars};

pub use data::{Absent, History};
pub use design::{Power, Search};
pub use read_out::{Choice, Effect, Estimates, LiftTest};
