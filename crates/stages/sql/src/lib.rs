//! SQL on Polars frames that is right or refuses.
//!
//! Each construct is translated from the parse tree to a typed Polars plan, and is held to the answers
//! of DuckDB and SQLite by differential tests. What has no translation is refused with a reason.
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

mod aggregates;
mod arguments;
mod arithmetic;
mod call;
mod cast;
mod correlated;
mod date_formats;
mod date_functions;
mod dates;
mod dialect;
mod distinct_counts;
mod files;
mod filter;
mod float_sums;
mod footprint;
mod from;
mod functions;
mod grouping;
mod intervals;
mod join;
mod json;
mod kept_sums;
mod limits;
mod lineage;
mod lists;
mod named_windows;
mod names;
mod number_formats;
mod parse;
mod patterns;
mod pivot;
mod planner;
mod query;
mod refuse;
mod relation;
mod rename;
mod respell;
mod run_time;
mod scalar;
mod scope;
mod select;
mod shorthands;
mod snapshots;
mod sorted_join;
mod sql;
mod statement;
mod subqueries;
mod text;
mod types;
mod unnest;
mod wildcard;
mod window;
mod window_frames;

pub use marketkit_core::{self as core, Context, Error, Result, Tables, Tz, chrono, polars};

pub use functions::function_names;
pub use rename::rename_tables;
pub use sql::Sql;
pub use statement::{Statement, type_name};
