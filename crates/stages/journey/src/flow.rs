//! Where sessions go, event by event.

use std::collections::BTreeMap;

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow_chart;
use crate::timeline::{self, Timeline};

pub(crate) const EXIT: &str = "(exit)";
const MAX_STEPS: usize = 100;

/// The sessions by step from 0, the event at it, and the next event if there is one.
pub(crate) type Moves = BTreeMap<(usize, u32, Option<u32>), usize>;

/// From events with a `session_number`, for each of a session's first `steps` events: `step`, `event`, `next_event`
/// (or `(exit)`) and `session_count`.
pub fn flow(session_events: impl IntoLazy, steps: usize) -> Result<DataFrame> {
    let timeline = Timeline::read_sessions(session_events.lazy())?;
    table(&moves(&timeline, steps), &timeline.names)
}

pub(crate) fn check_steps(steps: usize) -> Result<()> {
    let error =
        || Error::usage(format!("`steps` cannot be {steps}")).fix(format!("use 1 to {MAX_STEPS}")).about("steps");
    (1..=MAX_STEPS).contains(&steps).then_some(()).ok_or_else(error)
}

fn moves(timeline: &Timeline, steps: usize) -> Moves {
    let mut moves = Moves::new();
    for events in timeline.by_session() {
        for (step, event) in events.iter().enumerate().take(steps) {
            *moves.entry((step, event.name, events.get(step + 1).map(|next| next.name))).or_default() += 1;
        }
    }
    moves
}

fn table(moves: &Moves, names: &[String]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::integer_column("step", moves.keys().map(|(step, ..)| *step as i64 + 1)),
        frame::text_column("event", moves.keys().map(|(_, event, _)| &names[*event as usize])),
        frame::text_column(
            "next_event",
            moves.keys().map(|(.., next)| next.map_or(EXIT, |next| &names[next as usize])),
        ),
        frame::integer_column("session_count", moves.values().map(|&sessions| sessions as i64)),
    ])?)
}

/// Counts where sessions go from each of their first events, and draws a flow diagram.
///
/// Writes `step`, `event`, `next_event` (or "(exit)") and `session_count`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FlowStep {
    /// The table that the stage `sessions` writes.
    input: String,
    /// How many events of each session to follow. The diagram shows at most five.
    #[serde(default = "default_steps")]
    steps: usize,
}

pub(crate) fn default_steps() -> usize {
    5
}

impl StageConfig for FlowStep {
    const NAME: &'static str = "flow";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "session_events""#;
}

impl Stage for FlowStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_steps(self.steps).map(|()| vec![Input::new("input", &self.input, timeline::session_fields())])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(frame::columns_of(&table(&Moves::new(), &[])?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let timeline = Timeline::read_sessions(inputs.get(&self.input)?)?;
        let moves = moves(&timeline, self.steps);
        let exhibits = flow_chart::exhibit(&moves, &timeline.names).into_iter().collect();
        Ok(Outcome::new(table(&moves, &timeline.names)?.lazy(), Findings { exhibits, ..Findings::default() }))
    }
}
