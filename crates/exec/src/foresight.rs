//! The memory of work that its number of rows does not tell, such as a query's joins and groupings.

use marketkit_core::StageStep;
use marketkit_core::prelude::*;
use marketkit_store::row_count;

use crate::shards::Demand;
use crate::task::Task;
use crate::view::{View, Views};

/// Less than this is within what any work is allowed for streaming.
const NEGLIGIBLE: u64 = 64 << 20;
/// Few kinds of work hold more for a row, or for a stored byte of a wide one.
const MOST_PER_ROW: u64 = 400;
const MOST_PER_BYTE: u64 = 10;

impl Task {
    /// What a stage's inputs demand, and the bytes that it has foreseen. Work that is too large is
    /// given a key, if it can be split by one, and is otherwise refused.
    pub(crate) fn foresee(
        &self,
        stage: &StageStep,
        frames: &Tables<LazyFrame>,
        views: &Views,
        can_split: bool,
    ) -> Result<(Demand, u64)> {
        let memory = &self.workers.memory;
        let declared = Demand::of_inputs(stage.scope(), stage, frames)?;
        let (bytes, key) = match &declared.scope {
            // It is split as it is.
            Scope::Key(_) if declared.bytes(views) > memory.room() => return Ok((declared, 0)),
            Scope::Key(key) => (0, key.first().cloned()),
            Scope::Row => (0, None),
            Scope::Global => (declared.bytes(views), None),
        };
        let room = memory.room().max(NEGLIGIBLE);
        let may_be_large =
            views.values().map(at_most).sum::<u64>() > memory.share().max(NEGLIGIBLE);
        let need = match may_be_large {
            true => stage.foresee(frames, &self.context, room)?,
            false => None,
        };
        let foreseen = need.as_ref().map_or(0, |need| need.bytes);
        if (foreseen > room || bytes > memory.room()) && can_split {
            let key = key.map_or_else(
                || stage.possible_key(frames, &self.context),
                |own| Ok(Some(own)),
            )?;
            let scope = key.map(|key| Scope::key(&key));
            if let Some(scope) = scope
                && self.allows_shards(stage, &scope, frames)?
            {
                let by_key = Demand::of_inputs(scope, stage, frames)?;
                // Every shard holds what comes of the tables that lack the key.
                let mut whole = frames.clone();
                for (table, _) in &by_key.split {
                    whole.0.insert(table.clone(), frames.get(table)?.limit(0));
                }
                let left = stage.foresee(&whole, &self.context, room)?;
                if left.is_none_or(|left| left.bytes <= room) {
                    // A later clause, which was not reached, may hold as much again.
                    return Ok((by_key.spreading(2 * foreseen.max(bytes), views), 0));
                }
            }
        }
        if let Some(need) = need.filter(|_| foreseen > room) {
            memory.require(need.bytes, || need.what).map_err(|error| {
                let fix = error.fix.clone().unwrap_or_default();
                error.fix(format!("{fix}; {}", need.advice))
            })?;
        }
        Ok((declared, foreseen))
    }

    /// Whether the order of the stage's rows allows shards of this `scope`.
    pub(crate) fn allows_shards(
        &self,
        stage: &StageStep,
        scope: &Scope,
        frames: &Tables<LazyFrame>,
    ) -> Result<bool> {
        Ok(match self.step.properties.sorts {
            true => stage.sorted_by(frames, &self.context)?.is_some(),
            false => !self.step.keeps_order(scope),
        })
    }
}

fn at_most(view: &View) -> u64 {
    let stored: u64 = view.parts.iter().map(|part| part.bytes).sum();
    (MOST_PER_ROW * row_count(&view.parts)).max(MOST_PER_BYTE * stored)
}
