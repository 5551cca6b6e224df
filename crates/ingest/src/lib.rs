//! Files as people save them, to typed frames and rejects.
//!
//! `formats` turns bytes into rows of cells, `table` finds the header, `evidence` settles how each
//! column is written, and `typing` makes frames. [`propose`] works out a source's spec for `new`.
//! `vendor` reads the exports that a layout describes.

mod binding;
mod cancelled;
mod cells;
mod evidence;
mod extras;
mod field;
mod files;
mod formats;
mod identity;
mod languages;
mod load;
mod matching;
mod names;
mod neighbours;
mod pipeline;
mod plain;
mod propose;
mod reader;
mod refunds;
mod spec;
mod table;
mod tally;
mod totals;
mod typing;
mod unchanged;
mod unmapped;
mod vendor;
mod wording;

pub use cells::id::normal_id;
pub use files::{Listing, list_files, partition, subfolder};
pub use formats::Dialect;
pub use load::{Loaded, RawForm};
pub use matching::{FieldHints, SourceKind};
pub use pipeline::Sink;
pub use plain::Plain;
pub use propose::{Glance, Proposal, glance, propose, sample_values};
pub use reader::Reader;
pub use spec::{
    DateOrder, DecimalMark, FieldSpec, IfEmpty, Overlap, Overwritten, SourceSpec,
    check_reject_share,
};
pub use table::SAMPLE_ROWS;
pub use tally::{Count, Tally};
pub use typing::rejects_schema;
pub use vendor::{Layout, Layouts};
pub use wording::{Wording, is_breakdown};
