//! SQL on Polars frames that is right or refuses.
//!
//! Each construct is translated from the parse tree to a typed Polars plan, and is held to SQLite's
//! answers by a differential test. What has no translation is refused with a reason.
//!
//! ```
//! use marketkit_sql::{Sql, polars::prelude::*};
//!
//! let sales = df!("id" => [1, 2, 3, 4], "x" => [10, 20, 30, 60])?;
//! let result = Sql::parse("select avg(x) over (order by id) as running from sales")?
//!     .run([("sales", sales)])?;
//!
//! let running: Vec<f64> = result.column("running")?.f64()?.into_no_null_iter().collect();
//! assert_eq!(running, [10.0, 15.0, 20.0, 30.0]);
//! # Ok::<(), marketkit_sql::Error>(())
//! ```

#![warn(missing_docs)]

mod aggregate;
mod arithmetic;
mod call;
mod dates;
mod filter;
mod functions;
mod join;
mod limits;
mod lineage;
mod names;
mod parse;
mod planner;
mod query;
mod refuse;
mod relation;
mod rename;
mod run_time;
mod scalar;
mod scope;
mod select;
mod snapshots;
mod sql;
mod text;
mod types;
mod window;
mod window_frames;

pub use marketkit_core::{self as core, Context, Error, Result, Tables, Tz, chrono, polars};

pub use rename::rename_tables;
pub use sql::Sql;
