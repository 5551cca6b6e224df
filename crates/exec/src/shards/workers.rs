//! Where the tasks of shards are done.

use std::collections::BTreeMap;
use std::sync::Arc;

use marketkit_core::threads::side_by_side;
use marketkit_core::{Result, StageKind};
use marketkit_store::{Files, Parts};
use parking_lot::Mutex;

use super::executor::Errand;
use super::spark::Spark;
use super::task::{Reply, ShardTask};
use crate::memory::Memory;

/// Where a run's work is done.
pub struct Workers {
    pub memory: Arc<Memory>,
    pub spark: Option<Arc<Spark>>,
    /// The shards of each table that is already partitioned, by its files and key, so that later
    /// steps partition nothing.
    pub(super) partitioned: Mutex<BTreeMap<String, Vec<Parts>>>,
}

impl Workers {
    pub fn new(memory: Arc<Memory>, spark: Option<Arc<Spark>>) -> Self {
        Self {
            memory,
            spark,
            partitioned: Mutex::default(),
        }
    }

    /// What one shard should hold at most.
    pub(super) fn share(&self) -> u64 {
        self.spark
            .as_ref()
            .map_or(self.memory.share(), |spark| spark.task_memory())
    }

    /// The replies in the order of `tasks`, each of which comes with the memory that it takes.
    pub(super) fn execute(
        &self,
        tasks: Vec<(ShardTask, u64)>,
        kind: StageKind,
        files: &Files,
    ) -> Result<Vec<Reply>> {
        if let Some(spark) = self.spark.as_ref().filter(|_| tasks.len() > 1) {
            return spark.execute(
                tasks.into_iter().map(|(task, _)| Errand::Shard(task)),
                files,
            );
        }
        side_by_side(tasks, |(task, bytes)| {
            let _room = self.memory.reserve(bytes);
            task.execute(&[kind], files)
        })
    }
}
