//! How long people stay in each stage of a funnel, counting those who are still in it.

use marketkit_core::calendar::DAY;
use marketkit_core::prelude::*;

use crate::stages::{self, Stages};
use crate::survival::{self, Point};
use crate::timeline::{self, BYTES_PER_EVENT, Timeline};

const HOUR: i64 = DAY / 24;
const STAYS: &str = "#stays";
const LAST_TIMES: &str = "#last times";

/// For each stage but the last, the time from a person's first arrival to their reaching the next.
#[derive(Clone, Debug)]
pub struct StageTimes(Vec<StageTime>);

#[derive(Clone, Debug)]
struct StageTime {
    name: String,
    people: usize,
    longest: i64,
    curve: Vec<Point>,
}

impl StageTime {
    fn moved_on(&self) -> usize {
        self.curve.iter().map(|point| point.moved_on).sum()
    }

    fn median(&self, share: impl Fn(&Point) -> f64) -> Option<i64> {
        survival::median(&self.curve, share)
    }

    /// The share who have, or `None` if nobody has been watched for that long.
    fn moved_on_by(&self, time: i64) -> Option<f64> {
        let waiting = self
            .curve
            .iter()
            .rfind(|point| point.time <= time)
            .map_or(1.0, |point| point.waiting);
        (self.longest >= time || waiting <= 0.0).then_some(1.0 - waiting)
    }
}

fn hours(time: i64) -> f64 {
    time as f64 / HOUR as f64
}

/// For each person and each stage but the last that they reached: the `stage` from 0, and the times
/// `since` and `until` which they were in it. `until` is null if they still are.
pub(crate) fn stays(timeline: &Timeline, stages: &Stages) -> Result<DataFrame> {
    let (mut stage, mut since, mut until) = (Vec::new(), Vec::new(), Vec::new());
    for times in timeline
        .by_person()
        .filter_map(|events| stages.attempts(events, i64::MAX).next())
    {
        for (number, &at) in times.iter().enumerate().take(stages.names.len() - 1) {
            stage.push(number as u32);
            since.push(at);
            until.push(times.get(number + 1).copied());
        }
    }
    Ok(df!("stage" => stage, "since" => since, "until" => until)?)
}

impl StageTimes {
    /// From [`stays`]. Those who have not moved on are watched until `end`, which is `None` if
    /// there are no events.
    pub(crate) fn new(names: &[String], stays: &DataFrame, end: Option<i64>) -> Result<Self> {
        let Some(end) = end else {
            return Ok(Self(Vec::new()));
        };
        let mut waits = vec![Vec::new(); names.len().saturating_sub(1)];
        let times = stays
            .column("since")?
            .i64()?
            .into_no_null_iter()
            .zip(stays.column("until")?.i64()?.iter());
        for (stage, (since, until)) in stays.column("stage")?.u32()?.into_no_null_iter().zip(times)
        {
            waits[stage as usize].push((until.unwrap_or(end) - since, until.is_some()));
        }
        let time = |(waits, name): (Vec<(i64, bool)>, &String)| StageTime {
            name: name.clone(),
            people: waits.len(),
            longest: waits.iter().map(|wait| wait.0).max().unwrap_or(0),
            curve: survival::curve(waits),
        };
        Ok(Self(waits.into_iter().zip(names).map(time).collect()))
    }

    /// `step`, `stage`, the `people` who reached it, how many `moved_on` and are `still_in`, and
    /// `median_hours` with the `lower` and `upper` ends of its 90% interval. The median is null
    /// until half have moved on.
    pub fn table(&self) -> Result<DataFrame> {
        let stages = self.0.iter();
        let median = |name: &str, share: fn(&Point) -> f64| {
            frame::float_column(
                name,
                self.0.iter().map(|stage| stage.median(share).map(hours)),
            )
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("step", 1..=self.0.len() as i64),
            frame::text_column("stage", stages.clone().map(|stage| &stage.name)),
            frame::integer_column("people", stages.clone().map(|stage| stage.people as i64)),
            frame::integer_column(
                "moved_on",
                stages.clone().map(|stage| stage.moved_on() as i64),
            ),
            frame::integer_column(
                "still_in",
                stages.map(|stage| (stage.people - stage.moved_on()) as i64),
            ),
            median("median_hours", |point| point.waiting),
            median("lower", |point| point.interval.0),
            median("upper", |point| point.interval.1),
        ])?)
    }

    /// `step`, `stage`, `hours`, `at_risk`, `moved_on`, and `still_in_share` with its `lower` and
    /// `upper` ends.
    pub fn curves(&self) -> Result<DataFrame> {
        let points = self.0.iter().zip(1_i64..).flat_map(|(stage, step)| {
            stage
                .curve
                .iter()
                .map(move |point| (step, &stage.name, point))
        });
        let floats = |name: &str, number: fn(&Point) -> f64| {
            frame::float_column(name, points.clone().map(|row| number(row.2)))
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("step", points.clone().map(|row| row.0)),
            frame::text_column("stage", points.clone().map(|row| row.1)),
            floats("hours", |point| hours(point.time)),
            frame::integer_column("at_risk", points.clone().map(|row| row.2.at_risk as i64)),
            frame::integer_column("moved_on", points.clone().map(|row| row.2.moved_on as i64)),
            floats("still_in_share", |point| point.waiting),
            floats("lower", |point| point.interval.0),
            floats("upper", |point| point.interval.1),
        ])?)
    }

    fn describe(&self) -> Result<Findings> {
        if self.0.is_empty() {
            return Ok(Findings::default());
        }
        let stages = || self.0.iter();
        let longest = stages()
            .filter_map(|stage| stage.median(|point| point.waiting))
            .max();
        let (unit, length) = if longest.is_some_and(|time| time < 2 * HOUR) {
            ("minutes", HOUR / 60)
        } else {
            ("hours", HOUR)
        };
        let median = |name: &str, share: fn(&Point) -> f64| {
            frame::float_column(
                name,
                stages().map(|stage| stage.median(share).map(|time| time as f64 / length as f64)),
            )
        };
        let within = |name: &str, time: i64| {
            frame::float_column(name, stages().map(|stage| stage.moved_on_by(time)))
        };
        let rows = self
            .table()?
            .select(["stage", "people", "still_in"])?
            .hstack(&[
                median("median", |point| point.waiting),
                median("lower", |point| point.interval.0),
                median("upper", |point| point.interval.1),
                within("hour", HOUR),
                within("day", DAY),
                within("month", 30 * DAY),
            ])?;
        let caption = "The time from first reaching a stage until the next, with its 90% interval, and the share who have moved on by then. There is no median until half have. Those who are still in a stage count for as long as they have waited (Kaplan-Meier). The funnel's time limit does not apply.";
        let chart = Chart::new(Kind::Table, "Time in each stage", caption)
            .column("still_in", "Still in it", Format::Integer)
            .column("median", format!("Median {unit}"), Format::Number)
            .column("lower", "At least", Format::Number)
            .column("upper", "At most", Format::Number)
            .column("hour", "Within an hour", Format::Percent)
            .column("day", "Within a day", Format::Percent)
            .column("month", "Within 30 days", Format::Percent);
        Ok(Findings {
            exhibits: vec![chart.draw(rows)?],
            ..Findings::default()
        })
    }
}

/// Estimates by Kaplan-Meier how long people stay in each stage of a funnel, counting those who are
/// still in it at the as-of time.
///
/// Writes `step`, `stage`, the `people` who reached it, how many `moved_on` and are `still_in`, and
/// `median_hours` with the `lower` and `upper` ends of its 90% interval.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeInStage {}

impl StageConfig for TimeInStage {
    const NAME: &'static str = "time_in_stage";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"events\"\nstage_events = \"funnel_stages\"\ncurves = \"stage_curves\"";
    const TABLES: &'static [TableParameter] = &[
        timeline::EVENTS,
        TableParameter::input(
            "stage_events",
            "The table of that name that the stage `funnel` writes.",
        ),
        TableParameter::output(
            "curves",
            "A table to write the curves to: `step`, `stage`, `hours`, `at_risk`, `moved_on`, `still_in_share`, `lower` and `upper`.",
        ),
    ];
}

impl Stage for TimeInStage {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", timeline::fields()),
            Input::of("stage_events", stages::table_fields()),
        ])
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, context: &Context| {
            let timeline = Timeline::read(inputs.get("input")?, context.timezone)?;
            let stages = Stages::read(inputs.get("stage_events")?, &timeline.names)?;
            Ok(Tables::of([
                (STAYS, stays(&timeline, &stages)?.lazy()),
                (LAST_TIMES, note(&timeline.last_time())?),
            ]))
        };
        vec![
            Pass::new(Scope::key("customer_id"), work)
                .over("input", BYTES_PER_EVENT)
                .with("stage_events", 112),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let names = Stages::read(inputs.get("stage_events")?, &[])?.names;
        let last_event = inputs
            .notes::<Option<i64>>(LAST_TIMES)?
            .into_iter()
            .flatten()
            .max();
        let end = last_event.map(|last| {
            context
                .interval
                .map_or(last, |interval| interval.end.max(last))
        });
        let times = StageTimes::new(&names, &frame::collect(inputs.get(STAYS)?)?, end)?;
        Ok(Outcome::new(times.table()?.lazy(), times.describe()?)
            .with_side("curves", times.curves()?.lazy()))
    }
}
