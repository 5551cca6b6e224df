//! Keeping a source's table in step with its files.

mod accounts;
mod arrivals;
mod elsewhere;
mod forgotten;
mod ledger;
mod loader;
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
mod simulated;
mod sync;
mod update;

pub use accounts::{count, reconcile, reconciliation_schema};
pub use elsewhere::{Executors, load_for_driver};
pub use forgotten::{Forgotten, hash_key, prepare_hash_key};
pub use ledger::SourceState;
pub use loader::{Corrections, LoadObserver, Loader, Settings};
pub use rejects::reject_cells;
pub use remote::{sample_remote, settle_remote};
pub use simulated::{file_mark, is_simulated};
pub use sync::{Synced, example_reject};
