//! Protected sources: releasing from them, and the ledgers that pay for it.

mod ledger;
mod release;
mod secret;

pub use ledger::start_ledgers_in;
pub(crate) use secret::own_secret;
pub use secret::secret_from;
