//! How many people pass each of some stages, in order and in time.

use marketkit_core::prelude::*;

use crate::stages::{self, Stages};
use crate::time_in_stage::{self, StageTimes};
use crate::timeline::{self, BYTES_PER_EVENT, Timeline};

const USUAL_STAGES: &str = "#usual stages";
const PROGRESS: &str = "#progress";
const TOTALS: &str = "#funnel totals";

/// Counts the people who pass some events in order, within a time limit. Other events may come
/// between them.
///
/// Writes `step`, `stage`, the `people` who reached it, their `share` of those who entered and
/// their `step_share` of the stage before, and how many `stopped` there. A person counts once, by
/// the attempt that got furthest.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Funnel {
    /// Events in order, in any letter case and spacing; "a|b" takes either. Unset, they are a
    /// shop's usual ones, from product view to purchase.
    pub(crate) stages: Vec<String>,
    /// How long after entering, at most, a person may reach a stage.
    pub(crate) within: Span,
    #[serde(skip)]
    timezone: Tz,
}

impl Default for Funnel {
    fn default() -> Self {
        Self {
            stages: Vec::new(),
            within: Span::days(30),
            timezone: Tz::UTC,
        }
    }
}

/// Each person's furthest attempt at a funnel.
#[derive(Clone, Debug)]
pub struct FunnelCounts {
    totals: Totals,
    progress: DataFrame,
}

/// What is counted over people.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// Empty if there are no events.
    pub stages: Vec<String>,
    /// The people who reached each stage.
    pub reached: Vec<usize>,
    /// The people with an event of the last stage, in the funnel or outside it.
    pub at_goal: usize,
    /// The distinct names, in order.
    pub events: Vec<String>,
    pub last_time: Option<i64>,
}

impl Funnel {
    /// Each stage is an event's name in any letter case and spacing, or several with `|` between
    /// them. With none, they are a shop's usual ones. The limit is 30 days.
    pub fn new(stages: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            stages: stages.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// How long after entering, at most, a person may reach a stage.
    pub fn within(self, within: Span) -> Self {
        Self { within, ..self }
    }

    /// The zone of times that have none.
    pub fn timezone(self, timezone: Tz) -> Self {
        Self { timezone, ..self }
    }

    /// `events` has `customer_id`, `occurred_at` and `event`. A person counts once, by the attempt
    /// that got furthest.
    pub fn count(&self, events: impl IntoFrame) -> Result<FunnelCounts> {
        let events = events.into_plan();
        self.follow(&self.stage_names(&events)?, events, self.timezone)
    }

    /// How long people stay in each stage, counting those who are still in it at the last event.
    /// The time limit does not apply.
    pub fn time_in_stage(&self, events: impl IntoFrame) -> Result<StageTimes> {
        let events = events.into_plan();
        let names = self.stage_names(&events)?;
        let timeline = Timeline::read(events, self.timezone)?;
        let stays = time_in_stage::stays(&timeline, &Stages::new(&names, &timeline.names))?;
        StageTimes::new(&names, &stays, timeline.last_time())
    }

    fn stage_names(&self, events: &LazyFrame) -> Result<Vec<String>> {
        stages::check(&self.stages)?;
        if self.stages.is_empty() {
            stages::usual(events.clone(), self.timezone)
        } else {
            Ok(self.stages.clone())
        }
    }

    /// Follows each person through the stages `names`.
    fn follow(&self, names: &[String], events: LazyFrame, timezone: Tz) -> Result<FunnelCounts> {
        let timeline = Timeline::read(events, timezone)?;
        let stages = Stages::new(names, &timeline.names);
        let mut reached = vec![0; stages.names.len()];
        let mut at_goal = 0;
        // Each person who entered, with the times at which they reached each stage.
        let mut best = Vec::new();
        for events in timeline.by_person() {
            at_goal += usize::from(events.iter().any(|event| stages.is_goal(event)));
            let attempts = stages.attempts(events, self.within.micros());
            if let Some(times) = attempts.min_by_key(|times| std::cmp::Reverse(times.len())) {
                reached[..times.len()]
                    .iter_mut()
                    .for_each(|people| *people += 1);
                best.push((&timeline.people[events[0].person as usize], times));
            }
        }
        let times = || best.iter().map(|(_, times)| times);
        let progress = DataFrame::new_infer_height(vec![
            frame::text_column("customer_id", best.iter().map(|(person, _)| person)),
            frame::integer_column("step", times().map(|times| times.len() as i64)),
            frame::text_column("stage", times().map(|times| &stages.names[times.len() - 1])),
            calendar::timestamps(
                "entered_at",
                times().map(|times| times.first().copied()).collect(),
                timezone,
            ),
            calendar::timestamps(
                "reached_at",
                times().map(|times| times.last().copied()).collect(),
                timezone,
            ),
        ])?;
        let last_time = timeline.last_time();
        let totals = Totals {
            stages: stages.names,
            reached,
            at_goal,
            events: timeline.names,
            last_time,
        };
        Ok(FunnelCounts { totals, progress })
    }
}

impl FunnelCounts {
    /// `step`, `stage`, the `people` who reached it, their `share` of those who entered and their
    /// `step_share` of the stage before, and how many `stopped` there.
    pub fn table(&self) -> Result<DataFrame> {
        self.totals.table()
    }

    /// For each person who entered: `customer_id`, the furthest `step` and `stage`, `entered_at`
    /// and `reached_at`.
    pub fn progress(&self) -> Result<DataFrame> {
        Ok(self.progress.clone())
    }
}

impl Totals {
    fn add_up(shards: Vec<Self>) -> Self {
        let mut all = Self::default();
        for shard in shards.into_iter().filter(|shard| !shard.events.is_empty()) {
            all.stages = shard.stages;
            all.reached.resize(shard.reached.len(), 0);
            for (total, people) in all.reached.iter_mut().zip(shard.reached) {
                *total += people;
            }
            all.at_goal += shard.at_goal;
            all.events.extend(shard.events);
            all.last_time = all.last_time.max(shard.last_time);
        }
        all.events.sort_unstable();
        all.events.dedup();
        all
    }

    pub(crate) fn table(&self) -> Result<DataFrame> {
        let people = &self.reached;
        let stages = 0..self.stages.len();
        let share = |stage: usize, of: usize| {
            (people[of] > 0).then(|| people[stage] as f64 / people[of] as f64)
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("step", stages.clone().map(|stage| stage as i64 + 1)),
            frame::text_column("stage", &self.stages),
            frame::integer_column("people", people.iter().map(|&people| people as i64)),
            frame::float_column("share", stages.clone().map(|stage| share(stage, 0))),
            frame::float_column(
                "step_share",
                stages
                    .clone()
                    .map(|stage| share(stage, stage.checked_sub(1)?)),
            ),
            frame::integer_column(
                "stopped",
                stages.map(|stage| Some((people[stage] - people.get(stage + 1)?) as i64)),
            ),
        ])?)
    }
}

impl StageConfig for Funnel {
    const NAME: &'static str = "funnel";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "events"
stages = ["view", "cart|wishlist", "purchase"]
within = "7d"
progress = "funnel_progress"
stage_events = "funnel_stages""#;
    const TABLES: &'static [TableParameter] = &[
        timeline::EVENTS,
        TableParameter::output(
            "progress",
            "A table to write each person's `customer_id`, furthest `step` and `stage`, `entered_at` and `reached_at` to.",
        ),
        TableParameter::output(
            "stage_events",
            "A table to write `step`, `stage`, each `event` that is the stage, and whether it `is_goal` to.",
        ),
    ];
}

impl Stage for Funnel {
    fn inputs(&self) -> Result<Vec<Input>> {
        stages::check(&self.stages)?;
        Ok(vec![Input::of("input", timeline::fields())])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let choose = |inputs: &Tables<LazyFrame>, context: &Context| {
            Ok(Tables::of([(
                USUAL_STAGES,
                note(&stages::usual(inputs.get("input")?, context.timezone)?)?,
            )]))
        };
        let follow = |inputs: &Tables<LazyFrame>, context: &Context| {
            let names = if self.stages.is_empty() {
                inputs.note(USUAL_STAGES)?
            } else {
                self.stages.clone()
            };
            let counts = self.follow(&names, inputs.get("input")?, context.timezone)?;
            Ok(Tables::of([
                (PROGRESS, counts.progress.lazy()),
                (TOTALS, note(&counts.totals)?),
            ]))
        };
        let follow = Pass::new(Scope::key("customer_id"), follow).over("input", BYTES_PER_EVENT);
        if self.stages.is_empty() {
            // The choice depends on the names of everyone's events.
            return vec![
                Pass::new(Scope::Global, choose).with("input", 0),
                follow.with(USUAL_STAGES, 0),
            ];
        }
        vec![follow]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let totals = Totals::add_up(inputs.notes(TOTALS)?);
        let stages = Stages::new(&totals.stages, &totals.events);
        let progress = inputs.get(PROGRESS)?;
        Ok(Outcome::new(
            totals.table()?.lazy(),
            self.describe(&totals, &stages, progress.clone())?,
        )
        .with_side("progress", progress)
        .with_side("stage_events", stages.table(&totals.events)?.lazy()))
    }
}
