//! Which intervals a job runs for. Schedules, catching up, backfills and redoing the past all come
//! down to a list of intervals and a cursor that is committed with each one's tables.

mod backfill;
mod coverage;
mod scheduler;

pub use backfill::Backfill;
pub(crate) use coverage::Coverage;
