//! Totals that reveal almost nothing of any one person, and a clean room in which two companies
//! match customers.
//!
//! The library keeps no ledger: each call of [`Release::run`] spends its epsilon again. A project
//! does keep one.
//!
//! ```
//! use marketkit_privacy::{Release, polars::prelude::*};
//!
//! let records = df!("person_id" => (0..1_000).collect::<Vec<_>>(), "segment" => vec!["north"; 1_000], "value" => vec![20; 1_000])?;
//! let released = Release::new(1.0).by(["segment"]).sum("value", 0.0, 50.0).run(records)?;
//!
//! let people = released.totals.column("people")?.i64()?.get(0).unwrap();
//! assert!((people - 1_000).abs() < 60);
//! assert_eq!(released.totals.column("people_margin")?.i64()?.get(0), Some(6));
//! # Ok::<(), marketkit_privacy::Error>(())
//! ```

#![warn(missing_docs)]

mod bounding;
mod findings;
mod noise;
mod quantiles;
mod release;
mod room;
mod totals;

pub use marketkit_core::money::Money;
pub use marketkit_core::privacy::{Cost, Secret, Terms};
pub use marketkit_core::{self as core, Error, Result, polars};
pub use marketkit_numeric::composition::total_epsilon;

pub use noise::{Mechanism, Noise};
pub use release::{Release, Released};
pub use room::{Blind, MatchPackages, NormaliseIds, Party, Reblind, join_packages, normalise_ids};
