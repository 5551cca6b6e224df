//! Protected sources: what may leave them, and the ledgers that pay for it.

mod ledger;
mod lineage;
mod release;
mod secret;

pub(crate) use lineage::{Route, protect};
pub(crate) use secret::own_secret;
