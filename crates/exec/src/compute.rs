//! Computing a step's result with the least work, within the memory limit.

use marketkit_core::StageStep;
use marketkit_core::prelude::*;
use marketkit_store::Files;

use crate::increments::{Redone, Work};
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
        if !self.update_changed(&stage, &given, &mut produced)? {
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

    /// Whether its table is just the stage's rows, of which some can be replaced.
    fn is_revisable(&self, previous: &StepState) -> bool {
        let step = &self.step;
        step.accumulation == Accumulation::None
            && !step.writing.only_new
            && step.writing.mode != WriteMode::Merge
            && step.writing.sets.is_empty()
            && (!step.properties.depends_on_time || previous.interval == self.context.interval)
            && !step.keeps_order(&step.scope)
            && !step.needs_order()
    }

    /// Redoes only the rows or keys that have changed, if the stage works on those or can tell
    /// them. Returns whether that was possible.
    fn update_changed(
        &self,
        stage: &StageStep,
        given: &Given,
        produced: &mut Produced,
    ) -> Result<bool> {
        let basis = self.basis().filter(|previous| self.is_revisable(previous));
        let (Some(previous), [table]) = (basis, &self.step.tables[..]) else {
            return Ok(false);
        };
        let compute = |frames| {
            let outcome = stage.run(frames, &self.context)?;
            Ok((Tables::of([(table, outcome.tables.main)]), outcome.findings))
        };
        let work = Work {
            demand: &Demand::of_inputs(stage.scope(), stage, &given.frames)?,
            views: &given.views,
            previous,
            stored: &previous.outputs,
            compute: &compute,
            pass: None,
        };
        let redone = match &previous.memo {
            Some(memo) => self.revise(stage, &given.frames, memo, &work)?,
            None => self.redo(&work)?,
        };
        let Some(redone) = redone else {
            return Ok(false);
        };
        let state = &mut produced.state;
        (state.outputs, state.findings, state.memo) = (redone.tables, redone.findings, redone.memo);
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
        let can_split = given.views.len() == given.frames.0.len() && !step.properties.needs_secret;
        let (demand, foreseen) = self.foresee(stage, &given.frames, &given.views, can_split)?;
        let passes = stage.passes();
        let mut largest = demand.bytes(&given.views);
        for pass in &passes {
            largest = largest.max(self.demand_of(pass, &given)?.bytes(&given.views));
        }
        let is_large = self.workers.spark.is_some() || largest > memory.room();

        let is_kept = |pass: &Pass| pass.is_kept && !step.pass_keeps_order(pass);
        let last_kept = passes.iter().rposition(is_kept).filter(|_| can_split);
        let (mut shards, done, mut kept) = (1, last_kept.map_or(0, |last| last + 1), Vec::new());
        for (index, pass) in passes[..done].iter().enumerate() {
            shards = shards.max(self.update_pass(index, pass, &mut given, produced)?);
            if pass.merge.is_some() {
                let bytes = 2 * row_bytes(&given.frames.get(Pass::MERGED)?, |_| true)?;
                kept = [&[(Pass::MERGED.into(), bytes)], &pass.whole[..]].concat();
            }
            for table in produced.state.kept.keys().filter(|_| pass.only_adds_up) {
                let bytes = 2 * row_bytes(&given.frames.get(table)?, |_| true)?;
                kept.push((table.clone(), bytes));
            }
        }
        let (held, passes_left) = match passes.as_slice() {
            [_, ..] if done > 0 || (can_split && is_large) => {
                for (index, pass) in passes.iter().enumerate().skip(done) {
                    let demand = self.demand_of(pass, &given)?;
                    let made = (self.splitter()).run(Phase::Pass(index), &demand, &given.views)?;
                    shards = shards.max(made.shards);
                    given.put_all(&made, &self.files)?;
                }
                (Demand::of_whole(kept), &[][..])
            }
            [] if can_split
                && demand.scope != Scope::Global
                && self.allows_shards(stage, &demand.scope, &given.frames)?
                && self.splitter().shard_count(&demand, &given.views)? > 1 =>
            {
                return self.run_in_shards(stage, &demand, given, &mut produced.state);
            }
            _ => (demand.undivided(), &passes[..]),
        };
        memory.require(held.bytes(&given.views), || {
            held.describe_whole(&given.views)
        })?;
        let _room = memory.reserve(held.bytes(&given.views).max(foreseen));
        let frames = Pass::run_all(passes_left, given.frames.clone(), &self.context)?;
        self.store(
            stage.finish(&frames, &self.context)?,
            &given,
            &mut produced.state,
        )?;
        Ok(shards)
    }

    fn demand_of(&self, pass: &Pass, given: &Given) -> Result<Demand> {
        let demand = Demand::of_pass(pass, &given.frames)?;
        Ok(match self.step.pass_keeps_order(pass) {
            true => demand.undivided(),
            false => demand,
        })
    }

    /// Brings the tables of a pass up to date, keeps them, and adds them to `given`. Returns the
    /// shards that it took.
    fn update_pass(
        &self,
        index: usize,
        pass: &Pass,
        given: &mut Given,
        produced: &mut Produced,
    ) -> Result<usize> {
        let demand = &self.demand_of(pass, given)?;
        let compute = |frames| Ok(((pass.work)(&frames, &self.context)?, Findings::default()));
        let redone = match self.basis().filter(|_| pass.is_kept) {
            Some(previous) => self.redo(&Work {
                demand,
                views: &given.views,
                previous,
                stored: &previous.kept,
                compute: &compute,
                pass: Some(pass),
            })?,
            None => None,
        };
        let made = match redone {
            Some(Redone { tables, note, .. }) => {
                produced.shortcut = Some(note);
                Gathered {
                    tables,
                    findings: Findings::default(),
                    shards: 1,
                }
            }
            None => (self.splitter()).run(Phase::Pass(index), demand, &given.views)?,
        };
        given.put_all(&made, &self.files)?;
        produced.state.kept.extend(made.tables);
        Ok(made.shards)
    }

    fn run_in_shards(
        &self,
        stage: &StageStep,
        demand: &Demand,
        mut given: Given,
        state: &mut StepState,
    ) -> Result<usize> {
        let mut made = self.splitter().run(Phase::Run, demand, &given.views)?;
        if self.step.properties.sorts
            && let Some(columns) = stage.sorted_by(&given.frames, &self.context)?
            && let Some(parts) = made.tables.get_mut(&output_name(0))
        {
            *parts = self.splitter().sorted(std::mem::take(parts), &columns)?;
        }
        given.put_all(&made, &self.files)?;
        let mut tables = Outputs::only(given.frames.get(&output_name(0))?);
        for (index, (parameter, _)) in stage.side_tables().into_iter().enumerate() {
            tables = tables.with_side(parameter, given.frames.get(&output_name(index + 1))?);
        }
        self.store(
            Outcome {
                tables,
                model: None,
                memo: None,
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
            memo,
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
        state.memo = memo;
        state.sets = self.variables_from(&state.output(&step.tables[0]))?;
        Ok(())
    }
}
