//! The job step over [`Reallocation`].

use std::collections::BTreeMap;

use marketkit_core::findings::{Bar, BarGroup, Chart, Exhibit, Findings};
use marketkit_core::money::Money;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, figure, percent, short_list, thousands};
use marketkit_core::{Context, Input, Outcome, Result, Span, Stage, StageConfig, Tables, calendar};
use marketkit_numeric::advice;
use marketkit_numeric::advice::Freedom;
use schemars::JsonSchema;
use serde::Deserialize;

use super::outlook::{MIN_DAYS, RECENT};
use super::plan::{Goal, Limits, Plan, Reallocation, Row};
use crate::daily::Daily;
use crate::{SHOWN, showing};

/// Splits a budget among the running campaigns, under diminishing returns and within limits.
///
/// Writes `platform`, `account`, `campaign`, `period_start`, `period_end`, `planned_spend`, `current_spend`, `change`, `min_spend`,
/// `max_spend`, `elasticity`, and a `note` on a campaign that is held. The plan spends the budget to the cent.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReallocationStep {
    /// A table like `ad_performance`.
    input: String,
    /// What to spend in the period. Unset, it goes on as in the last 28 days.
    budget: Option<f64>,
    /// How long the plan is for, from the day after the data ends.
    #[serde(default = "usual_period")]
    period: Span,
    /// The largest share by which a campaign moves from its part of the budget under today's split.
    #[serde(default = "usual_change")]
    most_change: f64,
    /// Limits for single campaigns, by "NAME" or "PLATFORM/NAME".
    #[serde(default)]
    limits: BTreeMap<String, Limits>,
    /// "conversions", "revenue", or "auto" for revenue where every campaign has it.
    #[serde(default)]
    goal: Goal,
    /// Words in the names of campaigns that are held since their spend follows demand. A `*` stands for any letters, and a `!` makes an exception to those before it.
    #[serde(default = "advice::follows_demand")]
    follows_demand: Vec<String>,
}

fn usual_period() -> Span {
    Reallocation::new().period
}

fn usual_change() -> f64 {
    Reallocation::new().most_change
}

impl StageConfig for ReallocationStep {
    const NAME: &'static str = "reallocation";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"ad_performance\"\nperiod = \"30 days\"\nmost_change = 0.2";
}

impl ReallocationStep {
    fn reallocation(&self) -> Reallocation {
        Reallocation {
            budget: self.budget,
            period: self.period,
            most_change: self.most_change,
            limits: self.limits.clone(),
            goal: self.goal,
            follows_demand: self.follows_demand.clone(),
        }
    }
}

impl Stage for ReallocationStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.reallocation().check().map(|()| vec![Input::new("input", &self.input, Daily::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let daily = Daily::read(inputs.get(&self.input)?, context.timezone)?;
        let plan = self.reallocation().make(&daily)?;
        Ok(Outcome::new(plan.table()?.lazy(), describe(&daily, &plan, context.currency.as_deref())))
    }
}

fn describe(daily: &Daily, plan: &Plan, currency: Option<&str>) -> Findings {
    let (mut findings, metric) = (Findings::default(), plan.metric.name());
    findings.drop_rows(daily.longer_rows, "not of a single day");
    let Some((first, last)) = plan.rows.first().map(|row| row.planned.days) else {
        findings.headlines.extend(daily.too_short(MIN_DAYS).map(|why| {
            format!(
                "The budget proposal and its forecast are skipped: {}",
                why.replace("with spend", "with spend and conversions")
            )
        }));
        return findings;
    };
    let [total, current] = [|row: &Row| row.planned.spend, |row: &Row| row.current]
        .map(|spend| plan.rows.iter().map(spend).sum::<Money>());
    let budget =
        format!("{} from {} to {}", total.rounded(currency), calendar::format_day(first), calendar::format_day(last));
    let [gain, lower, upper] = plan.gain().map(figure);
    findings.headlines.push(match plan.moved() {
        Money(0) if plan.rows.iter().all(|row| row.freedom != Freedom::Free) => {
            format!("The proposal spends {budget}, and has no campaign that it may move.")
        }
        Money(0) => format!("The proposal spends {budget}, and moves nothing between campaigns: no move has a chance of {} or more to gain.", percent(advice::MIN_CHANCE)),
        moved => format!(
            "The proposal spends {budget}, and moves {} between campaigns. Against the same budget without those moves, that should change the {metric} that the platforms report by {gain} (90% interval {lower} to {upper}). Try it as a test: the curves come from past days, not from an experiment.",
            moved.rounded(currency)
        ),
    });
    let following = plan
        .rows
        .iter()
        .filter(|row| row.freedom == Freedom::Doubted && row.planned.spend <= row.current)
        .map(|row| row.planned.name.spelled());
    findings.headlines.extend(advice::held_for_demand(following.collect(), "platforms"));
    if let Some(factor) = total.share_of(current).filter(|factor| !(0.5..=1.5).contains(factor)) {
        findings.warnings.push(format!("The budget is {} times the recent spend for as many days, so the plan and its forecast rest on levels that the data has not seen. Check that `budget` is for the plan's `period`.", figure(factor)));
    }
    let changed: Vec<String> = plan
        .rows
        .iter()
        .filter(|row| row.outlook.change_of_pace().is_some())
        .map(|row| row.planned.name.spelled())
        .collect();
    findings.warnings.extend((!changed.is_empty()).then(|| {
        format!(
            "The plan starts from the last {RECENT} days, but the spend of {} has lately changed a lot. Set `limits` to keep that change.",
            short_list(changed, 5)
        )
    }));
    let stale: std::collections::BTreeSet<_> = daily
        .campaigns
        .iter()
        .filter(|own| own.known_until < first - 14)
        .filter_map(|own| own.name.platform())
        .collect();
    findings.warnings.extend((!stale.is_empty()).then(|| {
        format!(
            "The plan leaves out accounts on {}, whose data ends two weeks or more before the rest.",
            short_list(stale, 5)
        )
    }));
    findings.warnings.extend(
        (daily.longer_rows > 0)
            .then(|| format!("The plan leaves out {} that cover more than a day.", counted(daily.longer_rows, "row"))),
    );

    let group = |row: &Row| BarGroup {
        name: row.planned.name.campaign().into(),
        details: row.planned.name.0[..2]
            .iter()
            .flatten()
            .cloned()
            .chain((row.planned.spend == row.current).then(|| "held".into()))
            .collect(),
        bars: [row.current, row.planned.spend]
            .map(|spend| Bar { value: spend.to_f64(), label: thousands(spend.to_f64().round()) })
            .into(),
    };
    let caption = format!(
        "Current is the pace of the last {RECENT} days. A campaign that was switched off is left out. The plan's `note` says why one is held.{}",
        showing(plan.rows.len())
    );
    let chart = Chart::Bars {
        series: vec!["Current".into(), "Proposed".into()],
        groups: plan.rows.iter().take(SHOWN).map(group).collect(),
    };
    findings.exhibits.push(Exhibit::new("Budget proposal", caption, chart));
    findings
}
