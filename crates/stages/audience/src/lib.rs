//! Whom to contact: audiences by rules, consent, leads' points, and lists as ad platforms take
//! them.
//!
//! ```
//! use marketkit_audience::{Audiences, Rule, chrono::NaiveDate, polars::prelude::*};
//!
//! let people = df!("customer_id" => ["ann", "bob", "cy"], "spend" => [Some(900), Some(20), None])?;
//! let audiences = Audiences::new().holdout(0.0).audience("small", !Rule::at_least("spend", 100.0));
//!
//! // Cy's spend is unknown, and so is whether it is under 100.
//! let members = audiences.members(&people, None, NaiveDate::default())?;
//! assert_eq!(members.column("customer_id")?.str()?.iter().collect::<Vec<_>>(), [Some("bob")]);
//! # Ok::<(), marketkit_audience::Error>(())
//! ```

#![warn(missing_docs)]

mod audiences;
mod behaviour;
mod consent;
mod destination;
mod leads;
mod lookup;
mod points;
mod rule;
mod sizes;

pub use marketkit_core::{self as core, Error, Result, Span, Tz, chrono, polars};

pub use audiences::Audiences;
pub use consent::{Consent, Permissions};
pub use destination::{Destination, Format};
pub use leads::{MergeLeads, merge_leads};
pub use points::Points;
pub use rule::Rule;
