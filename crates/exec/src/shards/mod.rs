//! Work that does not fit in memory, or that goes to Spark, in shards.
//!
//! `split` cuts a stage's inputs, `task` is the work on one shard, and `workers` does tasks here or
//! on `spark`, whose side is `executor`. `sort` puts their results in order.

mod demand;
mod executor;
mod sort;
mod spark;
mod split;
mod task;
mod workers;

pub(crate) use demand::Demand;
pub use executor::work;
pub use spark::{Spark, SparkSpec};
pub(crate) use split::{Gathered, Splitter};
pub(crate) use task::{Phase, hands_back, output_name};
pub use workers::Workers;
