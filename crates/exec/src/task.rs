//! A step with all that it needs to run, and whether it needs to.

use std::sync::Arc;

use marketkit_core::{Context, Error, Result, Variable, frame};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Files, Parts};
use serde_json::json;

use crate::plan::{StepPlan, Variables};
use crate::shards::Workers;
use crate::state::StepState;
use crate::view::Views;

/// A step with everything that it needs.
#[derive(Clone)]
pub struct Task {
    pub step: StepPlan,
    pub files: Files,
    pub workers: Arc<Workers>,
    pub context: Context,
    pub inputs: Views,
    /// The steps that write its table, itself included.
    pub writers: Vec<String>,
    pub previous: Option<StepState>,
    /// Nothing from the last run is reused, except fitted models.
    pub from_scratch: bool,
}

/// A step's result. Its main output is only the new rows where it `continues` the old ones.
#[derive(Clone)]
pub struct Produced {
    pub state: StepState,
    pub continues: bool,
    /// How it was computed, if not all at once.
    pub shortcut: Option<String>,
}

impl Task {
    /// The state that a run of this task starts from.
    pub fn blank(&self) -> StepState {
        let Self { step, context, .. } = self;
        let key = context
            .secret
            .as_ref()
            .map(|secret| Variable::Text(secret.id.to_string()));
        let key = key.or(context
            .opt_outs
            .as_ref()
            .map(|opt_outs| Variable::Text(opt_outs.version.clone())));
        // Rows that were stored before a merge came to read them may have lost their order.
        let order = (step.must_regain_order()).then(|| Variable::Text("in order".into()));
        let variables: Vec<_> = step
            .uses
            .iter()
            .map(|name| context.variables.get(name))
            .chain(key.iter().chain(&order).map(Some))
            .collect();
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
            interval: context.interval.filter(|_| step.properties.depends_on_time),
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
            && (&state.logic, state.interval, &state.inputs)
                == (&blank.logic, blank.interval, &blank.inputs)
    }

    /// The last run, if nothing but the inputs and the time differs now.
    pub(crate) fn basis(&self) -> Option<&StepState> {
        let previous = self.previous.as_ref().filter(|_| !self.from_scratch)?;
        (previous.logic == self.blank().logic).then_some(previous)
    }

    /// A result with no row, or a null, leaves a variable as it was: the latest of no new rows is
    /// not a new latest.
    pub fn variables_from(&self, result: &Parts) -> Result<Variables> {
        let names = &self.step.writing.sets;
        if names.is_empty() {
            return Ok(Variables::new());
        }
        let row = frame::collect(self.files.scan(result)?.limit(2))?;
        if row.height() > 1 {
            return Err(Error::failed(
                "the step gives more than one row, so it cannot set a variable",
            )
            .fix("aggregate, or add LIMIT 1")
            .about("sets"));
        }
        let value = |name: &String| {
            Ok((
                name.clone(),
                Variable::from_cell(&row.column(name)?.get(0)?),
            ))
        };
        let values: Variables = names
            .iter()
            .filter(|_| row.height() == 1)
            .map(value)
            .collect::<Result<_>>()?;
        Ok(values
            .into_iter()
            .filter(|(_, value)| *value != Variable::Null)
            .collect())
    }
}
