//! Which intervals a job runs for. Schedules, catching up, backfills and redoing the past all come down
//! to a list of intervals and a cursor that is committed with each one's tables.

mod backfill;
mod coverage;
mod days;
mod schedule;
mod scheduler;

pub use backfill::Backfill;
pub(crate) use coverage::Coverage;
pub use days::{days_between, days_in_window};
pub(crate) use schedule::Schedule;

/// More intervals than this in one go are a slip, such as a wrong year.
const MAX_INTERVALS: usize = 100_000;
