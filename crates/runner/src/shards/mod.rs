//! Work that does not fit in memory, or that goes to Spark, in shards.
//!
//! `plan` cuts a stage's inputs, `order` is the work on one shard, and `spark` has orders carried out elsewhere.

mod demand;
mod order;
mod plan;
mod spark;

use std::collections::BTreeMap;
use std::sync::Arc;

use marketkit_core::threads::side_by_side;
use marketkit_core::{Result, StageKind};
use marketkit_store::{Files, Parts};
use parking_lot::Mutex;

pub(crate) use demand::{Demand, row_bytes};
pub use order::work;
pub(crate) use order::{Phase, hands_back};
pub(crate) use plan::Views;
pub(crate) use spark::Spark;

use crate::memory::Memory;
use order::{Order, Reply};

/// Where a run's work is done.
pub(crate) struct Workers {
    pub memory: Arc<Memory>,
    pub spark: Option<Arc<Spark>>,
    /// The shards of each table that is already dealt, by its files and key, so that later steps deal nothing.
    dealt: Mutex<BTreeMap<String, Vec<Parts>>>,
}

impl Workers {
    pub fn new(memory: Arc<Memory>, spark: Option<Arc<Spark>>) -> Self {
        Self { memory, spark, dealt: Mutex::default() }
    }

    /// What one shard should hold at most.
    fn share(&self) -> u64 {
        self.spark.as_ref().map_or(self.memory.share(), |spark| spark.task_memory())
    }

    /// The replies in the order of `orders`, each of which comes with the memory that it takes.
    fn carry_out(&self, orders: Vec<(Order, u64)>, kind: StageKind, files: &Files) -> Result<Vec<Reply>> {
        if let Some(spark) = self.spark.as_ref().filter(|_| orders.len() > 1) {
            return spark.carry_out(orders.into_iter().map(|(order, _)| order), files);
        }
        side_by_side(orders, |(order, bytes)| {
            let _room = self.memory.reserve(bytes);
            order.carry_out(&[kind], files)
        })
    }
}
