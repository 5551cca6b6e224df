//! Published tables, written to files or databases or posted to a server, without those who must
//! not be contacted.

mod exporter;
mod file;
mod http;
mod outgoing;
mod progress;
mod rescreen;
mod screen;
mod spec;
pub mod text;
mod traced;

pub use exporter::{Exported, Exporter};
pub use file::{Format as FileFormat, replace as replace_file, resolved, write as write_file};
pub use progress::{mark_unscreened, written_table};
pub use rescreen::{Servers, has_exported, remove_unfinished};
pub use screen::{Screen, Suppression, untraceable};
pub use spec::{ExportSpec, is_among_inputs};
pub use traced::Traced;
