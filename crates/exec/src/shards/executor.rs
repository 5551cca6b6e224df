//! What the driver sends to an executor, and what the executor does with it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use marketkit_core::StageKind;
use marketkit_core::prelude::*;
use marketkit_store::Files;
use serde_json::Value;

use super::task::ShardTask;

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Shard(ShardTask),
    /// Of a source's file.
    Load(Value),
}

/// A task on its way to another process.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub version: String,
    pub folder: PathBuf,
    pub task: Errand,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Response {
    /// JSON.
    pub reply: Result<String>,
    /// For the run to publish or remove.
    pub new_files: BTreeSet<String>,
}

/// Does a task that `run --engine spark` has sent to an executor, and returns the answer. Both are
/// JSON. `load` does those of [`Spark::load`](super::Spark::load).
pub fn work(
    request: &str,
    stages: &[StageKind],
    load: impl FnOnce(Value, &Files) -> Result<Value>,
) -> Result<String> {
    let other_version = || {
        Error::usage("an executor has another version of marketkit than the driver")
            .fix("install the same on all")
    };
    let request: Request = serde_json::from_str(request).map_err(|_| other_version())?;
    let files = Files::new(request.folder);
    let reply = if request.version != env!("CARGO_PKG_VERSION") {
        Err(other_version())
    } else if !files.folder().is_dir() {
        Err(Error::usage(format!(
            "an executor cannot see {}",
            files.folder().display()
        ))
        .fix("keep the project on storage that every executor mounts at the same path"))
    } else {
        match request.task {
            Errand::Shard(task) => {
                (task.execute(stages, &files)).and_then(|reply| Ok(serde_json::to_string(&reply)?))
            }
            Errand::Load(task) => load(task, &files).map(|reply| reply.to_string()),
        }
    };
    let new_files = files.unpublished().clone();
    Ok(serde_json::to_string(&Response { reply, new_files })?)
}
