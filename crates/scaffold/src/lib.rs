//! Templates to projects: `marketkit new`, `add`, `set`, `save` and `suggest`. Also the
//! templates' kinds of source, for a program that only reads.

mod add;
mod consent;
mod draft;
mod ensure;
mod frames;
mod loan;
mod merge;
mod new;
mod origin;
mod outside;
mod parts;
mod questions;
mod reading;
mod rename;
mod render;
mod rust;
mod save;
mod schemas;
mod set;
mod settings;
mod source;
mod suggest;
mod template;
mod toml_file;

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use marketkit_core::StageKind;

pub use add::add;
pub use ensure::ensure;
pub use new::new;
pub use origin::follow_fields;
pub use questions::Ask;
pub use reading::{Reading, scratch, write_frame};
pub use save::save;
pub use schemas::write_schemas;
pub use set::set;
pub use settings::{COMMON_SETTINGS, reading_settings};
pub use source::as_flags;
pub use suggest::{Suggestions, suggest};
pub use template::{Template, TemplateSource, templates};

/// What the user asked for.
#[derive(Clone)]
pub struct Request {
    /// A built-in one's name, a folder or a git URL.
    pub template: String,
    /// The project's folder.
    pub folder: PathBuf,
    /// What relative paths in `data` start from.
    pub base: PathBuf,
    /// Each as `SOURCE=PATH`.
    pub data: Vec<String>,
    /// Each as `SOURCE.FIELD=COLUMN`.
    pub map: Vec<String>,
    /// Each as `KEY=VALUE`.
    pub set: Vec<String>,
    /// For `--rust`: marketkit's checkout or git URL, or empty for the one that this program was
    /// built from.
    pub rust: Option<String>,
    pub stages: &'static [StageKind],
    pub now: DateTime<Utc>,
    /// Unset, what the files leave open is an error.
    pub ask: Option<Ask>,
}

/// What was written.
pub struct Scaffolded {
    pub jobs: Vec<String>,
    /// What was decided about the data, in lines for the user to check.
    pub decisions: Vec<String>,
    /// What to run next, in order.
    pub runs: Vec<Run>,
    /// The servers that a template from outside has the project talk to.
    pub servers: Vec<String>,
}

/// A project, and perhaps just one of its jobs.
pub struct Run {
    pub folder: PathBuf,
    pub job: Option<String>,
    pub as_of: Option<String>,
}
