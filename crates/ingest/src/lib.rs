//! Files as people save them, to typed frames and rejects.
//!
//! `formats` turns bytes into rows of cells, `table` finds the header, `evidence` settles how each
//! column is spelled, and `typing` makes frames. [`propose`] works out a source's spec for `new`.

mod cells;
mod evidence;
mod extras;
mod files;
mod formats;
mod layout;
mod load;
mod matching;
mod propose;
mod spec;
mod table;
mod totals;
mod typing;

pub use cells::currency::same_currency;
pub use cells::id::normal_id;
pub use files::{Listing, list_files};
pub use load::{Loaded, RawForm, Reader, Sink};
pub use matching::{FieldHints, SourceKind};
pub use propose::{Proposal, propose};
pub use spec::{DateOrder, DecimalMark, FieldSpec, IfEmpty, Overlap, Overwritten, SourceSpec, check_reject_share};
pub use table::Dialect;
pub use typing::{Count, Tally, rejects_schema};
