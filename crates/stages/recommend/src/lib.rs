//! What to offer each customer, and what goes with each item.
//!
//! ```
//! use marketkit_recommend::{Interactions, Recommender, Tz, chrono::NaiveDate, polars::prelude::*};
//!
//! let bought = df!(
//!     "customer_id" => ["ann", "ann", "bob", "bob", "cy", "dee"],
//!     "item_id" => ["tea", "pot", "tea", "pot", "tea", "hat"],
//!     "occurred_at" => [NaiveDate::default(); 6],
//! )?;
//! let recommended = Recommender::new().top(1).recommend(&Interactions::new(bought, Tz::UTC)?)?;
//!
//! let for_cy = recommended.personal.filter(col("customer_id").eq(lit("cy"))).collect()?;
//! assert_eq!(for_cy.column("item_id")?.str()?.get(0), Some("pot"));
//! assert_eq!(for_cy.column("reason")?.str()?.get(0), Some("goes with tea"));
//! # Ok::<(), marketkit_recommend::Error>(())
//! ```

#![warn(missing_docs)]

mod catalogue;
mod findings;
mod interactions;
mod model;
mod ranking;
mod recommender;
mod similarity;
mod stage;
mod tables;
mod trial;

pub use marketkit_core::{self as core, Error, Result, Tz, chrono, polars};

pub use interactions::Interactions;
pub use model::ItemModel;
pub use recommender::{Recommended, Recommender};
pub use trial::Trial;
