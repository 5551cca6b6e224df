//! The warehouse: immutable Parquet files, and one SQLite catalogue that says which of them make
//! each table.
//!
//! Files are written and synced first. One [`Commit`] then publishes them, so a reader sees the
//! old tables or the new and never a mix. Whatever is read is first checked against a checksum.

mod backup;
mod catalogue;
mod checksums;
mod commit;
mod cut;
mod deletions;
mod encoding;
mod files;
mod log;
mod maintain;
mod open;
mod pages;
mod partition;
pub mod rows;
mod seals;
mod snapshots;
mod writer;

pub use backup::copy_durably;
pub use catalogue::{Record, Store};
pub use commit::Commit;
pub use cut::Cut;
pub use deletions::Replacement;
pub use files::{Files, Part, Parts, as_shown, row_count, stack, sync_folder, union_schema};
pub use log::{Alert, Event, LOG_TABLES, PendingAlert, RunEnd, RunStatus, Severity, StepLog};
pub use maintain::Vacuumed;
pub use open::FORMAT_VERSION;
pub use snapshots::{Size, Snapshot, history_frame};
pub use writer::PartWriter;
