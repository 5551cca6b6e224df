//! Computing all of a step's result, within the memory limit.

use marketkit_core::polars::prelude::*;
use marketkit_core::{Outcome, Result, Scope, Stage, Tables, frame};
use marketkit_store::Files;

use super::{Produced, StepState, Task};
use crate::project::config::WriteMode;
use crate::shards::{Demand, Phase, Views, hands_back, row_bytes};
use crate::tables::View;

/// The tables that a stage is handed, and the files of those that are stored.
pub(super) struct Given {
    pub frames: Tables<LazyFrame>,
    pub views: Views,
}

impl Given {
    pub fn put(&mut self, table: &str, view: View, files: &Files) -> Result<()> {
        self.frames.0.insert(table.into(), view.scan(files)?);
        self.views.insert(table.into(), view);
        Ok(())
    }
}

impl Task {
    /// Does each part of the stage at once if it fits in memory, and otherwise in shards. Returns the most of those.
    pub(super) fn compute(&self, stage: &dyn Stage, mut given: Given, produced: &mut Produced) -> Result<usize> {
        let (step, memory) = (&self.step, &self.workers.memory);
        let main = step.reads.first().map_or("", |(_, table)| table);
        let demand = Demand::of_inputs(stage.scope(), stage.inputs()?, &given.frames)?;
        let (is_stored, passes) = (given.views.len() == given.frames.0.len() && !step.needs_secret, stage.passes());
        let (mut shards, mut last) = (1, Demand::of_inputs(Scope::Global, Vec::new(), &given.frames)?);
        let mut is_reduced = true;
        match stage.scope() {
            Scope::KeyThenGlobal(key) if is_stored => {
                let reduce = |frames: Tables<LazyFrame>| {
                    Ok((stage.reduce(frames, &self.context)?.get(main)?, Default::default()))
                };
                let merge = |reduced| stage.merge(reduced, &self.context);
                let redone = (step.options.write == WriteMode::Replace && !step.options.only_new)
                    .then(|| self.redo_keys(&key, &given.frames, |previous| previous.reduced.clone(), reduce, merge));
                produced.state.reduced = match redone.transpose()?.flatten() {
                    Some(redone) => {
                        produced.shortcut = Some(redone.note);
                        redone.parts
                    }
                    None => {
                        let mut reduced = self.in_shards(Phase::Reduce, &demand, &given.views)?;
                        shards = reduced.shards;
                        reduced.tables.remove(main).unwrap_or_default()
                    }
                };
                given.put(main, View::whole(produced.state.reduced.clone()), &self.files)?;
                last.whole =
                    [vec![(main.into(), 2 * row_bytes(&given.frames.get(main)?, |_| true)?)], demand.whole].concat();
            }
            _ if is_stored
                && !passes.is_empty()
                && (self.workers.spark.is_some() || demand.bytes(&given.views) > memory.room()) =>
            {
                for (index, pass) in passes.iter().enumerate() {
                    let made = self.in_shards(Phase::Pass(index), &Demand::of_pass(pass), &given.views)?;
                    shards = shards.max(made.shards);
                    made.tables
                        .into_iter()
                        .try_for_each(|(table, parts)| given.put(&table, View::whole(parts), &self.files))?;
                }
            }
            // Of two rows with one merge key the later counts, and shards by another key would change their order.
            Scope::Row | Scope::Key(_)
                if is_stored
                    && step.can_be_pieced
                    && (step.options.write != WriteMode::Merge || stage.scope() == Scope::Row)
                    && self.shard_count(&demand, &given.views)? > 1 =>
            {
                let mut made = self.in_shards(Phase::Run, &demand, &given.views)?;
                given.put(main, View::whole(made.tables.remove(main).unwrap_or_default()), &self.files)?;
                self.store(Outcome::new(given.frames.get(main)?, made.findings), &given, &mut produced.state)?;
                return Ok(made.shards);
            }
            _ => (last, is_reduced) = (demand.undivided(), false),
        }
        memory.require(last.bytes(&given.views), || last.describe_whole(&given.views))?;
        let _room = memory.reserve(last.bytes(&given.views));
        let frames = given.frames.clone();
        let frames = if is_reduced { frames } else { stage.reduce(frames, &self.context)? };
        self.store(stage.run(&frames, &self.context)?, &given, &mut produced.state).map(|()| shards)
    }

    fn store(
        &self,
        Outcome { mut tables, model, findings }: Outcome,
        given: &Given,
        state: &mut StepState,
    ) -> Result<()> {
        let step = &self.step;
        tables.main = super::writes::prepare(step, tables.main, self.context.interval)?;
        for (table, plan) in step.tables.iter().zip(tables.into_vec()) {
            let is_same =
                |(name, view): &(&String, &View)| view.cut.is_none() && hands_back(&plan, &given.frames.0[*name]);
            let parts = match given.views.iter().find(is_same) {
                Some((_, view)) => self.files.reordered(&view.parts, &frame::schema_of(&plan)?)?,
                None => self.files.sink(plan)?,
            };
            state.outputs.insert(table.clone(), parts);
        }
        (state.findings, state.model) = (findings, model.or(state.model.take()));
        state.sets = self.variables_from(&state.output(&step.tables[0]))?;
        Ok(())
    }
}
