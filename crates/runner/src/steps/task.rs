//! Running a step's stage.

use std::collections::BTreeMap;
use std::sync::Arc;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Context, Error, Result, Scope, Tables, Variable, frame, words};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Files, Parts};
use serde_json::json;

use super::StepState;
use super::compute::Given;
use crate::project::config::WriteMode;
use crate::project::{Accumulation, Step, Variables};
use crate::shards::{Views, Workers};
use crate::tables::View;

/// A step with everything that it needs.
#[derive(Clone)]
pub(crate) struct Task {
    pub step: Arc<Step>,
    pub files: Files,
    pub workers: Arc<Workers>,
    pub context: Context,
    pub inputs: BTreeMap<String, View>,
    /// The steps that write its table, itself included.
    pub writers: Vec<String>,
    pub previous: Option<StepState>,
    /// Nothing from the last run is reused, except fitted models.
    pub from_scratch: bool,
}

/// A step's result. Its main output is only the new rows where it `continues` the old ones.
#[derive(Clone)]
pub(crate) struct Produced {
    pub state: StepState,
    pub continues: bool,
    /// How it was computed, if not all at once.
    pub shortcut: Option<String>,
}

impl Task {
    /// The state that a run of this task starts from.
    pub fn blank(&self) -> StepState {
        let Self { step, context, .. } = self;
        let key = context.secret.as_ref().map(|secret| Variable::Text(secret.id.to_string()));
        let key = key.or(context.opt_outs.as_ref().map(|opt_outs| Variable::Text(opt_outs.version.clone())));
        let variables: Vec<_> =
            step.uses.iter().map(|name| context.variables.get(name)).chain(key.iter().map(Some)).collect();
        StepState {
            logic: fingerprint(
                json!([
                    step.logic,
                    step.tables,
                    variables,
                    self.writers,
                    context.input_key,
                    context.timezone,
                    context.currency
                ])
                .to_string(),
            ),
            interval: context.interval.filter(|_| step.depends_on_time),
            accumulation: step.accumulation,
            inputs: self.inputs.clone(),
            model: context.model.clone(),
            ..StepState::default()
        }
    }

    /// Whether running would give what `state` holds.
    pub fn is_answered_by(&self, state: &StepState) -> bool {
        let blank = self.blank();
        !self.from_scratch
            && (&state.logic, state.interval, &state.inputs) == (&blank.logic, blank.interval, &blank.inputs)
    }

    /// The last run, and what it saw of the main input, if nothing but that input and the time differs now.
    pub(super) fn basis(&self) -> Option<(&StepState, &View, &View)> {
        let (previous, (_, main)) = (self.previous.as_ref().filter(|_| !self.from_scratch)?, self.step.reads.first()?);
        let others_are_same =
            self.inputs.iter().all(|(table, view)| table == main || previous.inputs.get(table) == Some(view));
        (others_are_same && previous.logic == self.blank().logic).then_some((
            previous,
            previous.inputs.get(main)?,
            self.inputs.get(main)?,
        ))
    }

    pub fn produce(&self) -> Result<Produced> {
        let (step, stage) = (&self.step, self.step.stage(&self.context.variables)?);
        let mut state = self.blank();
        let mut given = Given { frames: Tables::of([]), views: Views::new() };
        self.inputs.iter().try_for_each(|(table, view)| given.put(table, view.clone(), &self.files))?;
        let main = step.reads.first().map_or("", |(_, table)| table);
        state.rows_in = self.inputs.get(main).map_or(Ok(0), |view| view.rows(&self.files))?;
        let keeps_rows = step.accumulation == Accumulation::Intervals
            || (step.accumulation == Accumulation::EveryRun && !self.from_scratch);
        let mut produced = Produced { state, continues: keeps_rows, shortcut: None };

        let is_plain = step.options.write == WriteMode::Replace && !step.options.only_new;
        match stage.scope() {
            _ if step.options.only_new => {
                if let Some(added) = self.new_rows()? {
                    (produced.state.rows_in, produced.continues) =
                        (added.height() as u64, step.accumulation == Accumulation::NewRows);
                    produced.shortcut = Some("read only the new rows".into());
                    given.frames.0.insert(main.into(), added.lazy());
                    given.views.remove(main);
                }
            }
            Scope::Key(key)
                if is_plain && step.can_be_pieced && !step.depends_on_time && step.options.sets.is_empty() =>
            {
                let run = |frames: Tables<LazyFrame>| {
                    stage.run(&frames, &self.context).map(|outcome| (outcome.tables.main, outcome.findings))
                };
                if let Some(redone) =
                    self.redo_keys(&key, &given.frames, |previous| previous.output(&step.tables[0]), run, |_| None)?
                {
                    produced.state.outputs.insert(step.tables[0].clone(), redone.parts);
                    return Ok(Produced {
                        state: StepState { findings: redone.findings, ..produced.state },
                        shortcut: Some(redone.note),
                        ..produced
                    });
                }
            }
            _ => {}
        }
        let shards = self.compute(stage.as_ref(), given, &mut produced)?;
        produced.shortcut =
            produced.shortcut.or((shards > 1).then(|| format!("in {}", words::counted(shards, "shard"))));
        Ok(produced)
    }

    /// A result with no row, or a null, leaves a variable as it was: the latest of no new rows is not a new latest.
    pub fn variables_from(&self, result: &Parts) -> Result<Variables> {
        let names = &self.step.options.sets;
        if names.is_empty() {
            return Ok(Variables::new());
        }
        let row = frame::collect(self.files.scan(result)?.limit(2))?;
        if row.height() > 1 {
            return Err(Error::failed("the step gives more than one row, so it cannot set a variable")
                .fix("aggregate, or add LIMIT 1")
                .about("sets"));
        }
        let value = |name: &String| Ok((name.clone(), Variable::from_cell(&row.column(name)?.get(0)?)));
        let values: Variables = names.iter().filter(|_| row.height() == 1).map(value).collect::<Result<_>>()?;
        Ok(values.into_iter().filter(|(_, value)| *value != Variable::Null).collect())
    }

    /// The first value of the stage's result, for a `when`.
    pub fn is_true(&self) -> Result<bool> {
        let result = frame::collect(self.files.scan(&self.produce()?.state.output(&self.step.tables[0]))?.limit(2))?;
        match result.columns().first().map(Column::bool) {
            Some(Ok(values)) if result.height() < 2 && result.width() == 1 => Ok(values.any()),
            _ => Err(Error::usage("the condition does not give one true or false")
                .fix("write one such as \"(select count(*) from t) > 0\"")),
        }
    }
}
