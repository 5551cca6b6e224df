//! The ways in which sessions most often begin, and how often each converts.

use std::cmp::Reverse;

use marketkit_core::prelude::*;

use crate::flow::{DEFAULT_STEPS, check_steps};
use crate::stages::{self, Stages};
use crate::timeline::{self, BYTES_PER_EVENT, Event, Timeline};

const SHOWN: usize = 8;
const PATHS: &str = "#paths";

#[derive(Clone, Copy)]
struct Path<'a> {
    /// No two paths have the same, since a `>` in an event's name is escaped.
    label: &'a str,
    sessions: usize,
    converted: usize,
}

/// From events with a `session_number`: each `path` of a session's first `steps` events, its
/// `session_count`, how many of those `converted` by having a `goal` event, and their
/// `conversion_rate`. An event that repeats in a row is one step.
pub fn common_paths(session_events: impl IntoFrame, steps: usize, goal: &str) -> Result<DataFrame> {
    check_steps(steps)?;
    let timeline = Timeline::read_sessions(session_events.into_plan())?;
    table(&add_up(&count(&timeline, steps, |event| {
        timeline.names[event.name as usize] == goal
    })?)?)
}

/// The `path`, `sessions` and `converted` of these people.
fn count(timeline: &Timeline, steps: usize, is_goal: impl Fn(&Event) -> bool) -> Result<DataFrame> {
    let mut counts: PlHashMap<Vec<Option<u32>>, (i64, i64)> = PlHashMap::new();
    for events in timeline.by_session() {
        let runs = events
            .chunk_by(|a, b| a.name == b.name)
            .take(steps + 1)
            .enumerate();
        let (sessions, converted) = counts
            .entry(
                runs.map(|(step, run)| (step < steps).then_some(run[0].name))
                    .collect(),
            )
            .or_default();
        *sessions += 1;
        *converted += i64::from(events.iter().any(&is_goal));
    }
    let name = |name: &Option<u32>| {
        name.map_or("…".into(), |name| {
            timeline.names[name as usize].replace('>', "\\>")
        })
    };
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column(
            "path",
            counts
                .keys()
                .map(|path| Vec::from_iter(path.iter().map(name)).join(" > ")),
        ),
        frame::integer_column("sessions", counts.values().map(|own| own.0)),
        frame::integer_column("converted", counts.values().map(|own| own.1)),
    ])?)
}

/// From the rows of one [`count`] or several, the most common first.
fn add_up(counts: &DataFrame) -> Result<Vec<Path<'_>>> {
    let numbers = counts
        .column("sessions")?
        .i64()?
        .into_no_null_iter()
        .zip(counts.column("converted")?.i64()?.into_no_null_iter());
    let mut paths = PlHashMap::new();
    for (label, (sessions, converted)) in
        counts.column("path")?.str()?.iter().flatten().zip(numbers)
    {
        let path = paths.entry(label).or_insert(Path {
            label,
            sessions: 0,
            converted: 0,
        });
        path.sessions += sessions as usize;
        path.converted += converted as usize;
    }
    let mut paths: Vec<Path> = paths.into_values().collect();
    paths.sort_unstable_by_key(|path| (Reverse(path.sessions), path.label));
    Ok(paths)
}

fn table(paths: &[Path]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("path", paths.iter().map(|path| path.label)),
        frame::integer_column(
            "session_count",
            paths.iter().map(|path| path.sessions as i64),
        ),
        frame::integer_column("converted", paths.iter().map(|path| path.converted as i64)),
        frame::float_column(
            "conversion_rate",
            paths
                .iter()
                .map(|path| path.converted as f64 / path.sessions as f64),
        ),
    ])?)
}

fn exhibit(title: &str, caption: &str, paths: &[Path]) -> Result<Option<Exhibit>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let paths = &paths[..SHOWN.min(paths.len())];
    let labels = paths
        .iter()
        .map(|path| path.label.replace(" > ", " → ").replace("\\>", ">"));
    let mut rows = table(paths)?;
    rows.with_column(frame::text_column("path", labels))?;
    let chart = Chart::new(Kind::Table, title, caption)
        .column("session_count", "Sessions", Format::Integer)
        .column("converted", "Converted", Format::Integer)
        .column("conversion_rate", "Rate", Format::Percent);
    chart.draw(rows).map(Some)
}

/// Counts the ways in which sessions begin, and how often each converts.
///
/// Writes `path`, `session_count`, `converted` and `conversion_rate`. An event that repeats in a
/// row is one step, and `…` stands for the rest.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommonPaths {
    /// How many steps make a path.
    steps: usize,
}

impl Default for CommonPaths {
    fn default() -> Self {
        Self {
            steps: DEFAULT_STEPS,
        }
    }
}

impl StageConfig for CommonPaths {
    const NAME: &'static str = "common_paths";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"session_events\"\nstage_events = \"funnel_stages\"\nsteps = 3";
    const TABLES: &'static [TableParameter] = &[
        timeline::SESSION_EVENTS,
        TableParameter::input(
            "stage_events",
            "The table of that name that the stage `funnel` writes. A session converts if it has an event of the last stage.",
        ),
    ];
}

impl Stage for CommonPaths {
    fn inputs(&self) -> Result<Vec<Input>> {
        check_steps(self.steps)?;
        Ok(vec![
            Input::of("input", timeline::session_fields()),
            Input::of("stage_events", stages::table_fields()),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, _: &Context| {
            let timeline = Timeline::read_sessions(inputs.get("input")?)?;
            let stages = Stages::read(inputs.get("stage_events")?, &timeline.names)?;
            Ok(Tables::of([(
                PATHS,
                count(&timeline, self.steps, |event| stages.is_goal(event))?.lazy(),
            )]))
        };
        vec![
            Pass::new(Scope::key("customer_id"), work)
                .over("input", BYTES_PER_EVENT)
                .with("stage_events", 112),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let counts = frame::collect(inputs.get(PATHS)?)?;
        let paths = add_up(&counts)?;
        let mut converting: Vec<Path> = paths
            .iter()
            .filter(|path| path.converted > 0)
            .copied()
            .collect();
        converting.sort_by_key(|path| Reverse(path.converted));
        let exhibits = [
            exhibit(
                "The most common paths",
                "An event that repeats in a row is one step, and … stands for the rest of a session.",
                &paths,
            )?,
            exhibit("The paths with the most conversions", "", &converting)?,
        ];
        Ok(Outcome::new(
            table(&paths)?.lazy(),
            Findings {
                exhibits: exhibits.into_iter().flatten().collect(),
                ..Findings::default()
            },
        ))
    }
}
