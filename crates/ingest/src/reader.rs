//! All that reading a file needs to know of its source.

use chrono::NaiveDate;
use marketkit_core::Tz;

use crate::{Layouts, SourceSpec};

/// Reads the files of one source.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub source: &'a str,
    pub spec: &'a SourceSpec,
    pub layouts: &'a Layouts,
    /// The file's [subfolder](crate::subfolder), which may name an account.
    pub folder: &'a str,
    pub timezone: Tz,
    /// Events after this local day are rejects.
    pub today: NaiveDate,
}
