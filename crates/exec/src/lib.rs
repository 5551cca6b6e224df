//! One stage, on frames in memory ([`call`]) or on stored tables ([`Task`]).
//!
//! A task goes from its inputs' files to its outputs' files: whole, in increments, or in shards
//! here or on Spark. It does not touch the catalogue, so it runs on any thread.

mod call;
mod catalogue;
mod changed_keys;
mod compute;
mod foresight;
mod increments;
mod memory;
mod plan;
mod program;
mod shards;
mod state;
mod task;
mod view;
pub mod writes;

pub use call::{CallOptions, CallResult, call, configure_call};
pub use catalogue::{Catalogue, Rows};
pub use memory::{Memory, holds_more_than, machine_memory};
pub use plan::{Accumulation, StepPlan, Variables, WriteMode, Writing, filled};
pub use program::{program, set_program};
pub use shards::{Spark, SparkSpec, Workers, work};
pub use state::StepState;
pub use task::{Produced, Task};
pub use view::View;
