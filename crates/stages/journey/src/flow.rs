//! Where sessions go, event by event.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use crate::flow_chart;
use crate::timeline::{self, BYTES_PER_EVENT, Timeline};

pub(crate) const EXIT: &str = "(exit)";
pub(crate) const DEFAULT_STEPS: usize = 5;
const MAX_STEPS: usize = 100;
const MOVES: &str = "#moves";

/// The sessions by step from 0, the event at it, and the next event if there is one.
pub(crate) type Moves<'a> = BTreeMap<(usize, &'a str, Option<&'a str>), usize>;

/// From events with a `session_number`, for each of a session's first `steps` events: `step`,
/// `event`, `next_event` (or `(exit)`) and `session_count`.
pub fn flow(session_events: impl IntoFrame, steps: usize) -> Result<DataFrame> {
    check_steps(steps)?;
    table(&add_up(&count(session_events.into_plan(), steps)?)?)
}

pub(crate) fn check_steps(steps: usize) -> Result<()> {
    if (1..=MAX_STEPS).contains(&steps) {
        return Ok(());
    }
    Err(Error::usage(format!("`steps` cannot be {steps}"))
        .fix(format!("use 1 to {MAX_STEPS}"))
        .about("steps"))
}

/// A row for each of the [`Moves`] of these people.
fn count(session_events: LazyFrame, steps: usize) -> Result<DataFrame> {
    let timeline = Timeline::read_sessions(session_events)?;
    let mut moves: PlHashMap<(usize, u32, Option<u32>), i64> = PlHashMap::new();
    for events in timeline.by_session() {
        for (step, event) in events.iter().enumerate().take(steps) {
            *moves
                .entry((step, event.name, events.get(step + 1).map(|next| next.name)))
                .or_default() += 1;
        }
    }
    let name = |number: u32| &timeline.names[number as usize];
    Ok(DataFrame::new_infer_height(vec![
        frame::integer_column("step", moves.keys().map(|(step, ..)| *step as i64)),
        frame::text_column("event", moves.keys().map(|(_, event, _)| name(*event))),
        frame::optional_text_column("next", moves.keys().map(|(.., next)| next.map(name))),
        frame::integer_column("sessions", moves.values().copied()),
    ])?)
}

/// From the rows of one [`count`] or several.
fn add_up(counts: &DataFrame) -> Result<Moves<'_>> {
    let (events, next) = (
        frame::texts(counts, "event")?,
        frame::texts(counts, "next")?,
    );
    let steps = counts.column("step")?.i64()?.into_no_null_iter();
    let mut moves = Moves::new();
    for (row, (step, sessions)) in steps
        .zip(counts.column("sessions")?.i64()?.into_no_null_iter())
        .enumerate()
    {
        *moves
            .entry((step as usize, events[row].unwrap_or_default(), next[row]))
            .or_default() += sessions as usize;
    }
    Ok(moves)
}

fn table(moves: &Moves) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::integer_column("step", moves.keys().map(|(step, ..)| *step as i64 + 1)),
        frame::text_column("event", moves.keys().map(|(_, event, _)| event)),
        frame::text_column(
            "next_event",
            moves.keys().map(|(.., next)| next.unwrap_or(EXIT)),
        ),
        frame::integer_column(
            "session_count",
            moves.values().map(|&sessions| sessions as i64),
        ),
    ])?)
}

/// Counts where sessions go from each of their first events, and draws a flow diagram.
///
/// Writes `step`, `event`, `next_event` (or "(exit)") and `session_count`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Flow {
    /// How many events of each session to follow. The diagram shows at most five.
    steps: usize,
}

impl Default for Flow {
    fn default() -> Self {
        Self {
            steps: DEFAULT_STEPS,
        }
    }
}

impl StageConfig for Flow {
    const NAME: &'static str = "flow";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "session_events""#;
    const TABLES: &'static [TableParameter] = &[timeline::SESSION_EVENTS];
}

impl Stage for Flow {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_steps(self.steps)?;
        Ok(vec![Input::of("input", timeline::session_fields())])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, _: &Context| {
            Ok(Tables::of([(
                MOVES,
                count(inputs.get("input")?, self.steps)?.lazy(),
            )]))
        };
        vec![Pass::new(Scope::key("customer_id"), work).over("input", BYTES_PER_EVENT)]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let counts = frame::collect(inputs.get(MOVES)?)?;
        let moves = add_up(&counts)?;
        let exhibits = flow_chart::exhibit(&moves)?.into_iter().collect();
        Ok(Outcome::new(
            table(&moves)?.lazy(),
            Findings {
                exhibits,
                ..Findings::default()
            },
        ))
    }
}
