//! Keeping a source's table in step with its files.

mod accounts;
mod arrivals;
mod ledger;
mod load;
mod mend;
mod overlap;
mod paged;
mod reading;
mod rejects;
mod remarks;
mod remote;
mod renamed;
mod replay;
mod restated;
pub(crate) mod simulated;
mod update;

pub(crate) use accounts::{count, reconcile, reconciliation_schema};
pub(crate) use ledger::SourceState;
pub(crate) use load::{Loader, Stored, Synced, example_reject};
pub(crate) use overlap::Placing;
pub(crate) use rejects::{REJECT_INDEX, reject_cells};
pub use remote::{sample_remote, settle_remote};
pub(crate) use replay::Corrections;
