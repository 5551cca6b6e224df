//! The job step over [`Budget`].

use std::collections::BTreeMap;

use marketkit_core::findings::{Bar, BarGroup, Chart, Exhibit, Findings};
use marketkit_core::money::Money;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::percent;
use marketkit_core::{
    Context, Field, FieldType, Input, Outcome, Outputs, Result, Schemas, Scope, Span, Stage, StageConfig, Tables,
    frame, side_tables,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::budget::{Budget, DEFAULT_CHANGE, Limits, Plan, Row};
use crate::posterior::{Posterior, Stored};

/// Finds the mix of spend with the highest expected return, moving money only where that is likely to pay.
///
/// Writes `channel`, `current_spend`, `planned_spend` and a `note`. The plan spends its budget to the cent. It has no rows if the
/// fit has not converged, or if the verdict stops advice.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetStep {
    /// The table that the stage `media_mix` writes.
    input: String,
    /// The table that it read.
    calendar: String,
    /// Its table of checks.
    checks: String,
    /// The table that the stage `media_verdict` writes.
    verdict: Option<String>,
    /// The total to spend. Unset, it is today's.
    budget: Option<f64>,
    /// In place of a budget: spend the most that has this expected ROAS overall.
    target_roi: Option<f64>,
    /// Plan for a period like this last stretch of the data, such as "13 weeks". Unset, like all of it.
    last: Option<Span>,
    /// The largest share by which a channel moves from its part of the total under today's mix.
    #[serde(default = "default_change")]
    most_change: f64,
    /// For some channels, limits in money that hold in place of the usual ones.
    #[serde(default)]
    limits: BTreeMap<String, Limits>,
    /// Whether spend may go outside the levels seen.
    #[serde(default)]
    extrapolate: bool,
    /// A table to write the `budget`, `gain_mean`, `gain_lower`, `gain_upper` and `chance_of_gain` to. A gain is net of extra spend; `change_mean`, `change_lower` and `change_upper` are not.
    outcome: Option<String>,
}

fn default_change() -> f64 {
    DEFAULT_CHANGE
}

impl StageConfig for BudgetStep {
    const NAME: &'static str = "media_budget";
    const REVISION: u32 = 4;
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nlast = \"13 weeks\"\noutcome = \"plan_outcome\"";
}

impl BudgetStep {
    fn stored(&self) -> Stored<'_> {
        Stored { draws: &self.input, calendar: &self.calendar, checks: &self.checks }
    }

    fn budget(&self) -> Budget {
        Budget {
            total: self.budget,
            target_roi: self.target_roi,
            last: self.last,
            most_change: self.most_change,
            limits: self.limits.clone(),
            extrapolate: self.extrapolate,
        }
    }

    fn tables(&self, plan: &Plan) -> Result<Outputs<DataFrame>> {
        Ok(Outputs::only(plan.table()?).with_side(&self.outcome, plan.outcome()?))
    }

    fn describe(&self, plan: &Plan, posterior: &Posterior, currency: Option<&str>) -> Findings {
        let mut findings = Findings::default();
        let Some(change) = &plan.change else { return findings };
        let total = |part: fn(&Row) -> Money| plan.rows.iter().map(part).sum::<Money>();
        let (today, planned) = (total(|row| row.current), total(|row| row.planned));
        let budget = if planned == today {
            "the same budget".into()
        } else {
            format!("{} in place of {}", planned.rounded(currency), today.rounded(currency))
        };
        let gain = change.gain.map_or(String::new(), |(gain, chance)| {
            let net = if planned == today {
                String::new()
            } else {
                format!(" After the change in spend, that is {}.", gain.spelled())
            };
            format!("{net} It beats today's spend with a chance of {}.", percent(chance.min(0.9999)))
        });
        findings.headlines.push(match plan.rows.iter().all(|row| row.planned == row.current) {
            true => "The plan keeps today's mix: no move within the limits is likely to pay.".into(),
            false => {
                format!(
                    "With {budget}, the best mix changes {} by {}.{gain}",
                    posterior.panel.unit(),
                    change.kpi.spelled()
                )
            }
        });
        findings.warnings.extend(
            (!change.is_seen)
                .then(|| "The plan goes outside the spend seen, where the curves rest on their assumed shape.".into()),
        );
        let group = |row: &Row| BarGroup {
            name: row.name.clone(),
            details: (row.planned - row.current)
                .share_of(row.current)
                .filter(|share| *share != 0.0)
                // Adding zero turns a rounded -0 into 0.
                .map(|share| format!("{:+}%", (share * 100.0).round() + 0.0))
                .into_iter()
                .chain(row.note.clone())
                .collect(),
            bars: [row.current, row.planned]
                .map(|spend| Bar { value: spend.to_f64(), label: spend.rounded(currency) })
                .into(),
        };
        let period = self.last.map_or("the whole period".into(), |last| format!("a period like the last {last}"));
        let chart =
            Chart::Bars { series: vec!["Today".into(), "Plan".into()], groups: plan.rows.iter().map(group).collect() };
        findings.exhibits.push(Exhibit::new(
            "The best mix",
            format!("Spend over {period}. Each channel keeps its pattern over time and geos."),
            chart,
        ));
        findings
    }
}

impl Stage for BudgetStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.budget().check()?;
        let verdict = self
            .verdict
            .iter()
            .map(|table| Input::new("verdict", table, vec![Field::new("stops_advice", FieldType::Flag)]));
        Ok(self.stored().inputs().into_iter().chain(verdict).collect())
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("outcome", &self.outcome)])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(self.tables(&Plan::none())?.map(|table| frame::columns_of(&table)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let posterior = self.stored().read(inputs)?;
        let objections = self
            .verdict
            .as_ref()
            .map_or(Ok(0), |table| frame::count(inputs.get(table)?.filter(col("stops_advice"))))?;
        let plan =
            if posterior.has_converged() && objections == 0 { self.budget().plan(&posterior)? } else { Plan::none() };
        Ok(Outcome {
            tables: self.tables(&plan)?.map(IntoLazy::lazy),
            model: None,
            findings: self.describe(&plan, &posterior, context.currency.as_deref()),
        })
    }
}
