//! From rows of sales to one value for each geo and period.

mod absent;
mod cadence;
mod cells;
mod grid;
mod history;
mod panel;
mod repeats;

pub use absent::Absent;
pub(crate) use cells::{Names, UNNAMED};
pub use history::History;
pub(crate) use panel::{Cell, HISTORY, Panel};
