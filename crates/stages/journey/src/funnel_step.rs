//! The job step over [`Funnel`].

use marketkit_core::findings::{Bar, BarGroup, Chart, Exhibit, Findings};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{people, percent, thousands};
use marketkit_core::{
    Context, Input, Outcome, Outputs, Result, Schemas, Scope, Span, Stage, StageConfig, Tables, frame, side_tables,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::funnel::DEFAULT_LIMIT;
use crate::{Funnel, FunnelCounts, stages, timeline};

/// Counts the people who pass some events in order, within a time limit.
///
/// Writes `step`, `stage`, the `people` who reached it, their `share` of those who entered and their `step_share` of the
/// stage before, and how many `stopped` there. A person counts once, by the attempt that got furthest.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FunnelStep {
    /// The table of events: `customer_id`, `occurred_at` and `event`.
    input: String,
    /// Events in order, in any letter case and spacing; "a|b" takes either. Unset, they are a shop's usual ones, from product view to purchase.
    #[serde(default)]
    stages: Vec<String>,
    /// How long after entering, at most, a person may reach a stage.
    #[serde(default = "default_limit")]
    within: Span,
    /// A table to write each person's `customer_id`, furthest `step` and `stage`, `entered_at` and `reached_at` to.
    progress: Option<String>,
    /// A table to write `step`, `stage`, each `event` that is the stage, and whether it `is_goal` to.
    stage_events: Option<String>,
}

fn default_limit() -> Span {
    DEFAULT_LIMIT
}

impl StageConfig for FunnelStep {
    const NAME: &'static str = "funnel";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "events"
stages = ["view", "cart|wishlist", "purchase"]
within = "7d"
progress = "funnel_progress"
stage_events = "funnel_stages""#;
}

impl FunnelStep {
    fn tables(&self, events: LazyFrame, context: &Context) -> Result<(FunnelCounts, Outputs<DataFrame>)> {
        let counts =
            Funnel { stages: self.stages.clone(), within: self.within, timezone: context.timezone }.count(events)?;
        let tables = Outputs::only(counts.table()?)
            .with_side(&self.progress, counts.progress()?)
            .with_side(&self.stage_events, counts.stages.table(&counts.timeline)?);
        Ok((counts, tables))
    }

    fn describe(&self, counts: &FunnelCounts) -> Findings {
        let (mut findings, reached, names) = (Findings::default(), counts.people(), &counts.stages.names);
        let unseen = (0..names.len()).filter(|&stage| counts.stages.is_unseen(stage));
        findings.warnings.extend(unseen.map(|stage| stages::unseen(&names[stage], &counts.timeline)));
        let (&[entered @ (1..), .., finished], [first, .., goal]) = (reached.as_slice(), names.as_slice()) else {
            return findings;
        };
        let share = |part: usize, whole: usize| percent(part as f64 / whole.max(1) as f64);
        findings.headlines.push(format!(
            "Of the {} who entered the funnel at {first}, {} reached {goal} within {} ({}).",
            people(entered),
            thousands(finished),
            self.within,
            share(finished, entered)
        ));
        let lost = |stage: &usize| reached[*stage] - reached[stage + 1];
        if let Some(worst) = (0..names.len() - 1).rev().max_by_key(lost).filter(|stage| lost(stage) > 0) {
            findings.headlines.push(format!(
                "The largest drop is from {} to {}, where {} stop ({} of those there).",
                names[worst],
                names[worst + 1],
                thousands(lost(&worst)),
                share(lost(&worst), reached[worst])
            ));
        }
        if let others @ 1.. =
            counts.timeline.by_person().filter(|events| events.iter().any(|event| counts.stages.is_goal(event))).count()
                - finished
        {
            findings.headlines.push(format!(
                "Another {} reached {goal} outside the funnel: they skipped a stage or took longer.",
                people(others)
            ));
        }

        let last = counts.timeline.last_time().unwrap_or(0);
        let open = counts
            .best
            .iter()
            .filter(|(_, times)| times.len() < names.len() && last - times[0] < self.within.micros())
            .count();
        let mut caption = format!("People who passed the stages in this order within {}.", self.within);
        caption += &if open > 0 {
            format!(" Of those who stopped, {} still had time left when the data ended.", thousands(open))
        } else {
            String::new()
        };
        caption += if self.stages.is_empty() {
            " The stages were chosen by their names; the job can name others."
        } else {
            ""
        };
        let group = |(stage, &count): (usize, &usize)| BarGroup {
            name: names[stage].clone(),
            details: stage
                .checked_sub(1)
                .map(|before| format!("{} of the stage before", share(count, reached[before])))
                .into_iter()
                .collect(),
            bars: vec![Bar { value: count as f64, label: format!("{} ({})", thousands(count), share(count, entered)) }],
        };
        findings.exhibits.push(Exhibit::new(
            "Funnel",
            caption,
            Chart::Bars { series: vec!["People".into()], groups: reached.iter().enumerate().map(group).collect() },
        ));
        findings
    }
}

impl Stage for FunnelStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        stages::check(&self.stages).map(|()| vec![Input::new("input", &self.input, timeline::fields())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("progress", &self.progress), ("stage_events", &self.stage_events)])
    }

    fn schemas(&self, inputs: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        Ok(self.tables(inputs.empty(&self.input)?, context)?.1.map(|table| frame::columns_of(&table)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (counts, tables) = self.tables(inputs.get(&self.input)?, context)?;
        Ok(Outcome { tables: tables.map(IntoLazy::lazy), model: None, findings: self.describe(&counts) })
    }
}
