//! Who a row is about, and who has opted out. Consent, exports, `forget` and the clean room all go
//! by this crate.
//!
//! ```
//! use marketkit_contacts::normalise::{address_key, phone};
//!
//! assert_eq!(address_key("Ann <A.nn+shop@Gmail.com>").as_deref(), Some("ann@gmail.com"));
//! assert_eq!(phone("020 7946 0000", Some("GB")).as_deref(), Some("+442079460000"));
//! ```

#![warn(missing_docs)]

mod answers;
mod circles;
mod columns;
pub mod devices;
mod evidence;
mod keys;
pub mod normalise;
mod opt_outs;

pub use answers::names_an_opt_out;
pub use circles::Circles;
pub use columns::{IdColumn, IdColumns, Identifier, source_identity};
pub use evidence::{Arrivals, Evidence, Record, Role, Table, Unread};
pub use keys::{HashKey, Keys, Person, people_of};
pub use opt_outs::{OptOuts, Reason};

/// The column of a list of people who must not be contacted. It holds [`Keys`].
pub const KEY_COLUMN: &str = "contact";
