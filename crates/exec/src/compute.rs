//! Computing a step's result with the least work, within the memory limit.

use marketkit_core::StageStep;
use marketkit_core::prelude::*;
use marketkit_store::Files;

use crate::plan::{Accumulation, WriteMode};
use crate::shards::{Demand, Gathered, Phase, Splitter, hands_back, output_name};
use crate::state::StepState;
use crate::task::{Produced, Task};
use crate::view::{View, Views, row_bytes};

/// The tables that a stage is handed, and the files of those that are stored.
struct Given {
    frames: Tables<LazyFrame>,
    views: Views,
}

impl Given {
    fn put(&mut self, table: &str, view: View, files: &Files) -> Result<()> {
        self.frames.0.insert(table.into(), view.scan(files)?);
        self.views.insert(table.into(), view);
        Ok(())
    }

    fn put_all(&mut self, gathered: &Gathered, files: &Files) -> Result<()> {
        gathered
            .tables
            .iter()
            .try_for_each(|(table, parts)| self.put(table, View::whole(parts.clone()), files))
    }
}

impl Task {
    /// Runs the step, and stores its tables without publishing them.
    pub fn produce(&self) -> Result<Produced> {
        let (step, main) = (&self.step, self.step.main_input());
        let stage = step.stage(&self.context.variables)?;
        let mut given = Given {
            frames: Tables::of([]),
            views: Views::new(),
        };
        for (table, view) in &self.inputs {
            given.put(table, view.clone(), &self.files)?;
        }
        let rows_in = self
            .inputs
            .get(main)
            .map_or(Ok(0), |view| view.rows(&self.files))?;
        let continues = step.accumulation == Accumulation::Intervals
            || (step.accumulation == Accumulation::EveryRun && !self.from_scratch);
        let mut produced = Produced {
            state: StepState {
                rows_in,
                ..self.blank()
            },
            continues,
            shortcut: None,
        };

        if step.writing.only_new
            && let Some(added) = self.new_rows()?
        {
            produced.state.rows_in = added.height() as u64;
            produced.continues = step.accumulation == Accumulation::NewRows;
            produced.shortcut = Some("read only the new rows".into());
            given.frames.0.insert(main.into(), added.lazy());
            given.views.remove(main);
        }
        if !self.update_changed_keys(&stage, &given, &mut produced)? {
            let shards = self.compute(&stage, given, &mut produced)?;
            if shards > 1 {
                produced
                    .shortcut
                    .get_or_insert(format!("in {}", words::counted(shards, "shard")));
            }
        }
        Ok(produced)
    }

    /// The first value of the stage's result, for a `when`.
    pub fn is_true(&self) -> Result<bool> {
        let result = frame::collect(
            self.files
                .scan(&self.produce()?.state.output(&self.step.tables[0]))?
                .limit(2),
        )?;
        match result.columns().first().map(Column::bool) {
            Some(Ok(values)) if result.height() < 2 && result.width() == 1 => Ok(values.any()),
            _ => Err(
                Error::usage("the condition does not give one true or false")
                    .fix("write one such as \"(select count(*) from t) > 0\""),
            ),
        }
    }

    /// Redoes only the keys whose rows have changed, if the stage works by key. Returns whether
    /// that was possible.
    fn update_changed_keys(
        &self,
        stage: &StageStep,
        given: &Given,
        produced: &mut Produced,
    ) -> Result<bool> {
        let (step, properties) = (&self.step, &self.step.properties);
        let (Scope::Key(key), [table]) = (stage.scope(), &step.tables[..]) else {
            return Ok(false);
        };
        if !step.replaces_all()
            || properties.sorts
            || properties.depends_on_time
            || !step.writing.sets.is_empty()
        {
            return Ok(false);
        }
        let run = |frames| {
            stage
                .run(frames, &self.context)
                .map(|outcome| (outcome.tables.main, outcome.findings))
        };
        let Some(redone) = self.redo_keys(
            &key,
            &given.frames,
            |previous| previous.output(table),
            run,
            |_| None,
        )?
        else {
            return Ok(false);
        };
        produced.state.outputs.insert(table.clone(), redone.parts);
        produced.state.findings = redone.findings;
        produced.shortcut = Some(redone.note);
        Ok(true)
    }

    /// Does each part of the stage at once if it fits in memory, and otherwise in shards. Returns
    /// the most of those.
    fn compute(
        &self,
        stage: &StageStep,
        mut given: Given,
        produced: &mut Produced,
    ) -> Result<usize> {
        let (step, memory) = (&self.step, &self.workers.memory);
        let demand = Demand::of_inputs(stage.scope(), stage.inputs()?, &given.frames)?;
        let can_split = given.views.len() == given.frames.0.len() && !step.properties.needs_secret;
        let passes = stage.passes();
        let largest = passes
            .iter()
            .map(|pass| Demand::of_pass(pass).bytes(&given.views))
            .max()
            .unwrap_or(0);
        let is_large =
            self.workers.spark.is_some() || largest.max(demand.bytes(&given.views)) > memory.room();
        // Of two rows with one merge key the later counts, and shards by another key would change
        // their order.
        let keeps_order = step.properties.sorts
            || (step.writing.mode == WriteMode::Merge && step.scope != Scope::Row);

        let (mut shards, mut done, mut kept) = (1, 0, Vec::new());
        if let Some(pass) = (passes.first()).filter(|pass| can_split && pass.merge.is_some()) {
            (shards, done) = (self.update_merged(pass, &mut given, produced)?, 1);
            let bytes = 2 * row_bytes(&given.frames.get(Pass::MERGED)?, |_| true)?;
            kept = [&[(Pass::MERGED.into(), bytes)], &pass.whole[..]].concat();
        }
        let (held, passes_left) = match passes.as_slice() {
            [_, ..] if done > 0 || (can_split && is_large && !keeps_order) => {
                for (index, pass) in passes.iter().enumerate().skip(done) {
                    let made = self.splitter().run(
                        Phase::Pass(index),
                        &Demand::of_pass(pass),
                        &given.views,
                    )?;
                    shards = shards.max(made.shards);
                    given.put_all(&made, &self.files)?;
                }
                (Demand::of_whole(kept), &[][..])
            }
            [] if can_split
                && !keeps_order
                && demand.scope != Scope::Global
                && self.splitter().shard_count(&demand, &given.views)? > 1 =>
            {
                return self.run_in_shards(stage, &demand, given, &mut produced.state);
            }
            _ => (demand.undivided(), &passes[..]),
        };
        memory.require(held.bytes(&given.views), || {
            held.describe_whole(&given.views)
        })?;
        let _room = memory.reserve(held.bytes(&given.views));
        let frames = Pass::run_all(passes_left, given.frames.clone(), &self.context)?;
        self.store(
            stage.finish(&frames, &self.context)?,
            &given,
            &mut produced.state,
        )?;
        Ok(shards)
    }

    /// Brings the table of a mergeable pass up to date, and adds it to `given`. Returns the shards
    /// that it took.
    fn update_merged(
        &self,
        pass: &Pass,
        given: &mut Given,
        produced: &mut Produced,
    ) -> Result<usize> {
        let work = |frames| {
            Ok((
                (pass.work)(&frames, &self.context)?.get(Pass::MERGED)?,
                Default::default(),
            ))
        };
        let merge = |rows| pass.merge.as_ref()?(rows, &self.context);
        let redone = match &pass.scope {
            Scope::Key(key) if self.step.replaces_all() => self.redo_keys(
                key,
                &given.frames,
                |previous| previous.reduced.clone(),
                work,
                merge,
            )?,
            _ => None,
        };
        let mut shards = 1;
        if let Some(redone) = redone {
            produced.shortcut = Some(redone.note);
            produced.state.reduced = redone.parts;
        } else {
            let mut made =
                self.splitter()
                    .run(Phase::Pass(0), &Demand::of_pass(pass), &given.views)?;
            shards = made.shards;
            produced.state.reduced = made.tables.remove(Pass::MERGED).unwrap_or_default();
        }
        given.put(
            Pass::MERGED,
            View::whole(produced.state.reduced.clone()),
            &self.files,
        )?;
        Ok(shards)
    }

    fn run_in_shards(
        &self,
        stage: &StageStep,
        demand: &Demand,
        mut given: Given,
        state: &mut StepState,
    ) -> Result<usize> {
        let made = self.splitter().run(Phase::Run, demand, &given.views)?;
        given.put_all(&made, &self.files)?;
        let mut tables = Outputs::only(given.frames.get(&output_name(0))?);
        for (index, (parameter, _)) in stage.side_tables().into_iter().enumerate() {
            tables = tables.with_side(parameter, given.frames.get(&output_name(index + 1))?);
        }
        self.store(
            Outcome {
                tables,
                model: None,
                findings: made.findings,
            },
            &given,
            state,
        )?;
        Ok(made.shards)
    }

    fn splitter(&self) -> Splitter<'_> {
        Splitter {
            step: &self.step,
            files: &self.files,
            workers: &self.workers,
            context: &self.context,
        }
    }

    fn store(
        &self,
        Outcome {
            mut tables,
            model,
            findings,
        }: Outcome,
        given: &Given,
        state: &mut StepState,
    ) -> Result<()> {
        let step = &self.step;
        tables.main = crate::writes::prepare(step, tables.main, self.context.interval)?;
        for (table, plan) in step.tables.iter().zip(tables.into_vec()) {
            let is_same = |(name, view): &(&String, &View)| {
                view.cut.is_none() && hands_back(&plan, &given.frames.0[*name])
            };
            let parts = match given.views.iter().find(is_same) {
                Some((_, view)) => self
                    .files
                    .reordered(&view.parts, &frame::schema_of(&plan)?)?,
                None => self.files.sink(plan)?,
            };
            state.outputs.insert(table.clone(), parts);
        }
        (state.findings, state.model) = (findings, model.or(state.model.take()));
        state.sets = self.variables_from(&state.output(&step.tables[0]))?;
        Ok(())
    }
}
