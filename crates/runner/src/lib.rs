//! Runs a project's jobs, each as one transaction, and answers questions about what they published.
//!
//! The runner knows stages only through [`marketkit_core::Stage`]. Everything starts from an
//! [`Engine`], whose project is [loaded](Project::load) from a folder or [built](ProjectBuilder) in
//! Rust.

#![warn(missing_docs)]

mod engine;
mod exports;
mod inspect;
mod maintain;
mod people;
mod privacy;
mod replay;
mod report;
mod run;
mod safekeeping;
mod time;
mod views;

pub use marketkit_core::{Section, Span};
pub use marketkit_delivery::exports::{FileFormat, replace_file, text, write_file};
pub use marketkit_exec::{
    CallOptions, CallResult, call, configure_call, holds_more_than, machine_memory, program,
    set_program,
};
pub use marketkit_remote::{is_remote, refuse_secrets};
pub use marketkit_sources::{file_mark, is_simulated, sample_remote, settle_remote};
pub use marketkit_store::{Severity, StepLog};

pub use engine::{Engine, Observer, Progress, work};
pub use inspect::{Chain, ChainLink, in_query};
pub use marketkit_project::{
    JobBuilder, Project, ProjectBuilder, Reach, SourceBuilder, StepBuilder, StepOutline,
    config_schemas, days_between, days_in_window, is_output, job_schema, layouts, project_schema,
    toml_files,
};
pub use privacy::{secret_from, start_ledgers_in};
pub use run::RunOptions;
pub use time::Backfill;
