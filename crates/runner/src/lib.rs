//! Project files to a plan, and a plan to published tables.
//!
//! The runner knows stages only through [`marketkit_core::Stage`]. Everything starts from an [`Engine`].

mod alerts;
mod engine;
mod exports;
mod inspect;
mod maintain;
mod privacy;
mod project;
mod report;
mod run;
mod sources;
mod steps;
mod tables;
mod time;
mod web;

pub use marketkit_core::{Section, Span};
pub use marketkit_store::{Severity, StepLog};

pub use engine::{Engine, Observer, Progress};
pub use exports::text;
pub use inspect::{Chain, ChainLink};
pub use project::{Project, StepOutline, config_schemas, layouts};
pub use run::RunOptions;
pub use time::{Backfill, days_between, days_in_window};

/// The stack of a thread that plans queries. The deepest that is allowed needs far more without optimisation.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) { 128 << 20 } else { 16 << 20 };
