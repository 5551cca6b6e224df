//! The ways in which sessions most often begin, and how often each converts.

use marketkit_core::findings::{Chart, Exhibit, Findings, TableColumn};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{percent, thousands};
use marketkit_core::{Context, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{check_steps, default_steps};
use crate::stages::{self, Stages};
use crate::timeline::{self, Event, Timeline};

const SHOWN: usize = 8;

struct Path {
    spelled: String,
    sessions: usize,
    converted: usize,
}

/// From events with a `session_number`: each `path` of a session's first `steps` events, its `session_count`, how many of
/// those `converted` by having a `goal` event, and their `conversion_rate`. An event that repeats in a row is one step.
pub fn common_paths(session_events: impl IntoLazy, steps: usize, goal: &str) -> Result<DataFrame> {
    let timeline = Timeline::read_sessions(session_events.lazy())?;
    table(&count(&timeline, steps, |event| timeline.names[event.name as usize] == goal))
}

/// The most common first.
fn count(timeline: &Timeline, steps: usize, is_goal: impl Fn(&Event) -> bool) -> Vec<Path> {
    let mut counts: PlHashMap<Vec<Option<u32>>, (usize, usize)> = PlHashMap::new();
    for events in timeline.by_session() {
        let runs = events.chunk_by(|a, b| a.name == b.name).take(steps + 1).enumerate();
        let (sessions, converted) =
            counts.entry(runs.map(|(step, run)| (step < steps).then_some(run[0].name)).collect()).or_default();
        (*sessions, *converted) = (*sessions + 1, *converted + usize::from(events.iter().any(&is_goal)));
    }
    let spell = |path: &[Option<u32>]| {
        path.iter()
            .map(|name| name.map_or("…".into(), |name| timeline.names[name as usize].replace('>', "\\>")))
            .collect::<Vec<_>>()
            .join(" > ")
    };
    let mut paths: Vec<Path> = counts
        .into_iter()
        .map(|(path, (sessions, converted))| Path { spelled: spell(&path), sessions, converted })
        .collect();
    paths.sort_unstable_by(|a, b| (b.sessions, &a.spelled, a.converted).cmp(&(a.sessions, &b.spelled, b.converted)));
    paths
}

fn table(paths: &[Path]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("path", paths.iter().map(|path| &path.spelled)),
        frame::integer_column("session_count", paths.iter().map(|path| path.sessions as i64)),
        frame::integer_column("converted", paths.iter().map(|path| path.converted as i64)),
        frame::float_column("conversion_rate", paths.iter().map(|path| path.converted as f64 / path.sessions as f64)),
    ])?)
}

fn exhibit<'a>(title: &str, caption: &str, paths: impl Iterator<Item = &'a Path>) -> Option<Exhibit> {
    let row = |path: &Path| {
        vec![
            path.spelled.replace(" > ", " → ").replace("\\>", ">"),
            thousands(path.sessions),
            percent(path.converted as f64 / path.sessions as f64),
        ]
    };
    let (columns, rows) = (
        vec![TableColumn::text("Path"), TableColumn::number("Sessions"), TableColumn::number("Converted")],
        Vec::from_iter(paths.take(SHOWN).map(row)),
    );
    (!rows.is_empty()).then(|| Exhibit::new(title, caption, Chart::Table { columns, rows }))
}

/// Counts the ways in which sessions begin, and how often each converts.
///
/// Writes `path`, `session_count`, `converted` and `conversion_rate`. An event that repeats in a row is one step, and `…` stands for the rest.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommonPathsStep {
    /// The table that the stage `sessions` writes.
    input: String,
    /// The table of that name that the stage `funnel` writes. A session converts if it has an event of the last stage.
    stage_events: String,
    /// How many steps make a path.
    #[serde(default = "default_steps")]
    steps: usize,
}

impl StageConfig for CommonPathsStep {
    const NAME: &'static str = "common_paths";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"session_events\"\nstage_events = \"funnel_stages\"\nsteps = 3";
}

impl Stage for CommonPathsStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_steps(self.steps)?;
        Ok(vec![
            Input::new("input", &self.input, timeline::session_fields()),
            Input::new("stage_events", &self.stage_events, stages::table_fields()),
        ])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(frame::columns_of(&table(&[])?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let timeline = Timeline::read_sessions(inputs.get(&self.input)?)?;
        let stages = Stages::read(inputs.get(&self.stage_events)?, &timeline)?;
        let paths = count(&timeline, self.steps, |event| stages.is_goal(event));
        let mut converting: Vec<&Path> = paths.iter().filter(|path| path.converted > 0).collect();
        converting.sort_by_key(|path| std::cmp::Reverse(path.converted));
        let exhibits = [
            exhibit(
                "The most common paths",
                "An event that repeats in a row is one step, and … stands for the rest of a session.",
                paths.iter(),
            ),
            exhibit("The paths with the most conversions", "", converting.into_iter()),
        ];
        Ok(Outcome::new(
            table(&paths)?.lazy(),
            Findings { exhibits: exhibits.into_iter().flatten().collect(), ..Findings::default() },
        ))
    }
}
