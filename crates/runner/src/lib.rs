//! Project files to a plan, and a plan to published tables.
//!
//! The runner knows stages only through [`marketkit_core::Stage`]. Everything starts from an [`Engine`], whose project
//! is [loaded](Project::load) from a folder or [built](ProjectBuilder) in Rust.

#![warn(missing_docs)]

mod alerts;
mod engine;
mod exports;
mod inspect;
mod maintain;
mod memory;
mod people;
mod privacy;
mod project;
mod report;
mod run;
mod safekeeping;
mod shards;
mod sources;
mod steps;
mod tables;
mod time;
mod web;

pub use marketkit_core::{Section, Span};
pub use marketkit_remote::{is_remote, refuse_secrets};
pub use marketkit_store::{Severity, StepLog};

pub use engine::{Engine, Observer, Progress};
pub use exports::text;
pub use inspect::{Chain, ChainLink};
pub use memory::{holds_more_than, machine_memory};
pub use project::{
    JobBuilder, Project, ProjectBuilder, Reach, SourceBuilder, StepBuilder, StepOutline, config_schemas, is_output,
    job_schema, layouts, project_schema,
};
pub use run::RunOptions;
pub use shards::work;
pub use sources::simulated::{file_mark, is_simulated};
pub use sources::{sample_remote, settle_remote};
pub use time::{Backfill, days_between, days_in_window};
