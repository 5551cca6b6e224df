//! The work on one shard. It names files and a stage, so any process that sees the files can do it.

use std::collections::BTreeMap;

use marketkit_core::StageKind;
use marketkit_core::prelude::*;
use marketkit_store::{Files, Parts};
use serde_json::Value;

use crate::plan::configure;
use crate::view::View;

/// Which part of a stage to run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Phase {
    Pass(usize),
    Run,
}

/// Some rows of a table.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    pub view: View,
    /// The first of the stored rows, and how many. Unset, all.
    pub rows: Option<(u64, u64)>,
    pub columns: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ShardTask {
    Partition {
        piece: Piece,
        key: Vec<String>,
        count: usize,
    },
    Compute(Box<Computation>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Computation {
    pub stage: String,
    pub parameters: Value,
    pub context: Context,
    pub phase: Phase,
    pub inputs: BTreeMap<String, Piece>,
    /// The first table that is split.
    pub main: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    /// After partitioning, a file for each shard.
    pub partitioned: Parts,
    pub tables: BTreeMap<String, Made>,
    pub findings: Findings,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Made {
    Files(Parts),
    /// The rows of the main input, with their columns in this order.
    Unchanged(Vec<String>),
}

impl Piece {
    pub fn scan(&self, files: &Files) -> Result<LazyFrame> {
        let rows = match self.rows {
            Some((first, count)) => self.view.scan_rows(files, first, count)?,
            None => self.view.scan(files)?,
        };
        Ok(rows.select(
            self.columns
                .iter()
                .map(|name| frame::named(name))
                .collect::<Vec<_>>(),
        ))
    }
}

impl ShardTask {
    pub fn execute(self, stages: &[StageKind], files: &Files) -> Result<Reply> {
        match self {
            Self::Partition { piece, key, count } => Ok(Reply {
                partitioned: files.partition(piece.scan(files)?, &key, count)?,
                ..Reply::default()
            }),
            Self::Compute(computation) => computation.execute(stages, files),
        }
    }
}

impl Computation {
    fn execute(self, stages: &[StageKind], files: &Files) -> Result<Reply> {
        let Self {
            stage,
            parameters,
            context,
            phase,
            inputs,
            main,
        } = self;
        let unknown = || {
            Error::usage(format!(
                "an executor's program has no such stage as `{stage}`"
            ))
            .fix("name this program as `binary` under [spark] in marketkit.toml")
        };
        let kind = stages
            .iter()
            .find(|kind| kind.name == stage)
            .ok_or_else(unknown)?;
        let stage = configure(*kind, &parameters, &context.variables)?;
        let frames = inputs
            .iter()
            .map(|(table, piece)| Ok((table.clone(), piece.scan(files)?)));
        let (frames, mut reply): (Tables<LazyFrame>, _) =
            (frames.collect::<Result<_>>()?, Reply::default());
        let made = match phase {
            Phase::Pass(index) => {
                (stage.passes().get(index).ok_or_else(unknown)?.work)(&frames, &context)?
            }
            Phase::Run => {
                let outcome = stage.finish(&frames, &context)?;
                reply.findings = outcome.findings;
                (0..)
                    .map(output_name)
                    .zip(outcome.tables.into_vec())
                    .collect()
            }
        };
        for (table, plan) in made.0 {
            let made = if frames
                .0
                .get(&main)
                .is_some_and(|given| hands_back(&plan, given))
            {
                Made::Unchanged(
                    frame::schema_of(&plan)?
                        .iter_names()
                        .map(ToString::to_string)
                        .collect(),
                )
            } else {
                Made::Files(files.sink(plan)?)
            };
            reply.tables.insert(table, made);
        }
        Ok(reply)
    }
}

/// What [`Phase::Run`] calls the step's table number `index`.
pub(crate) fn output_name(index: usize) -> String {
    format!("#output {index}")
}

/// Whether `plan` is the scan `given` itself, or all its columns in some order.
pub(crate) fn hands_back(plan: &LazyFrame, given: &LazyFrame) -> bool {
    let DslPlan::Select {
        input: scan,
        expr: shown,
        ..
    } = &given.logical_plan
    else {
        return false;
    };
    let is_given = |plan: &DslPlan| matches!(plan, DslPlan::Select { input, expr, .. } if Arc::ptr_eq(input, scan) && expr == shown);
    is_given(&plan.logical_plan)
        || matches!(&plan.logical_plan, DslPlan::Select { input, expr, .. }
            if is_given(input) && expr.len() == shown.len() && expr.iter().all(|column| matches!(column, Expr::Column(_))))
}
