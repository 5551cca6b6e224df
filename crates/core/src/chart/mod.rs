//! A chart as data: a table, a kind, and which column goes where. Only the report knows how it
//! looks.

mod draw;
mod planner;
mod spec;
mod stored;

pub use draw::{DataColumn, Exhibit, Values};
pub use planner::{PlannedChannel, Planner};
pub use spec::{Better, Chart, Format, Kind, OneOrMany};
pub use stored::exhibits;
