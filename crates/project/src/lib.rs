//! A project's files, read and checked as far as that is possible without data: its sources, each
//! job's steps in order, its schedules, which tables are protected, and where each column comes
//! from.

mod arrange;
mod branding;
mod builder;
mod checks;
mod columns;
pub mod config;
mod days;
mod document;
mod feeds;
mod job;
mod layouts;
mod load;
mod lookups;
mod names;
pub mod order;
mod project;
mod protection;
mod reach;
mod schedule;
mod schema;
mod step;
mod trace;
mod tracing;

pub use builder::{JobBuilder, ProjectBuilder, SourceBuilder, StepBuilder};
pub use columns::declared_schemas;
pub use config::config_schemas;
pub use days::{days_between, days_in_window};
pub use document::{Document, Place, toml_files};
pub use job::Job;
pub use layouts::layouts;
pub use load::LastRun;
pub use names::{RECONCILIATION, REJECTS, is_built_in};
pub use project::{Project, StepOutline};
pub use protection::Route;
pub use reach::{Reach, is_output};
pub use schema::{job_schema, project_schema};
pub use step::{Role, Step, query_stage, repeated_step_name};
pub use tracing::{Tracing, schema_of};
