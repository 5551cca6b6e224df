//! Earlier proposals beside what then happened. They are the step's model, so neither restated data
//! nor a full refresh rewrites them.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, percent};
use marketkit_numeric::advice;

use super::Planned;
use crate::daily::{Campaign, Daily, Day, Metric, Name};
use crate::{MAX_SHOWN, showing};

const ENDS: [&str; 3] = ["mean", "lower", "upper"];

/// By the first day that they were for.
type Proposals = BTreeMap<i32, Vec<Proposed>>;

#[derive(Serialize, Deserialize)]
struct Proposed {
    planned: Planned,
    /// The mean and the ends of the interval.
    conversions: Option<[f64; 3]>,
}

struct Reviewed<'a> {
    proposed: &'a Proposed,
    days_seen: i32,
    spend: f64,
    conversions: Option<f64>,
}

impl Proposed {
    fn review(&self, campaign: Option<&Campaign>) -> Reviewed<'_> {
        let (first, last) = self.planned.days;
        let (days, known_until) = campaign.map_or((&[][..], first - 1), |own| {
            (own.between(first, last), own.known_until)
        });
        let conversions = days
            .iter()
            .filter_map(|day| day.get(Metric::Conversions))
            .reduce(|a, b| a + b);
        Reviewed {
            proposed: self,
            days_seen: (known_until.min(last) - first + 1).max(0),
            spend: days.iter().map(Day::spend).fold(0.0, |a, b| a + b),
            conversions,
        }
    }
}

impl Reviewed<'_> {
    fn share_seen(&self) -> f64 {
        f64::from(self.days_seen) / self.proposed.planned.length()
    }

    fn planned_so_far(&self) -> f64 {
        self.proposed.planned.spend.to_f64() * self.share_seen()
    }

    fn was_followed(&self) -> Option<bool> {
        (self.days_seen > 0).then(|| advice::was_followed(self.spend, self.planned_so_far()))
    }

    /// The forecast was for the planned spend and the whole period, and is judged on no other.
    fn is_within(&self) -> Option<bool> {
        let [_, lower, upper] = self
            .proposed
            .conversions
            .filter(|_| self.share_seen() >= 1.0 && self.was_followed() == Some(true))?;
        Some((lower..=upper).contains(&self.conversions?))
    }
}

/// Keeps each proposal as it was made, and compares it with the spend and the conversions that
/// followed.
///
/// Writes, for each of the last 100 proposals and its campaigns, the plan's first six columns,
/// `forecast_conversions` with `forecast_lower` and `forecast_upper`, `days_seen`, `actual_spend`,
/// `actual_conversions`, whether it `was_followed` within 10%, and whether the result `is_within`
/// the interval.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposalReview {}

impl StageConfig for ProposalReview {
    const NAME: &'static str = "proposal_review";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"ad_performance\"\nplan = \"budget_proposal\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "A table like `ad_performance`."),
        TableParameter::input("plan", "The table that the stage `reallocation` writes."),
        TableParameter::optional(
            "forecast",
            "The table that the stage `plan_forecast` writes.",
        ),
    ];
}

fn forecast_fields() -> Vec<Field> {
    Name::fields()
        .into_iter()
        .chain([Field::new("metric", FieldType::Text)])
        .chain(ENDS.map(|name| Field::new(name, FieldType::Float)))
        .collect()
}

/// The proposal of this run.
fn newest(inputs: &Tables<LazyFrame>, context: &Context) -> Result<Vec<Proposed>> {
    let mut forecasts = BTreeMap::new();
    if let Some(forecast) = inputs.optional("forecast") {
        let rows = typed_fields(forecast, &forecast_fields(), context.timezone)?;
        let rows = frame::collect(rows.filter(col("metric").eq(lit(Metric::Conversions.name()))))?;
        let ends = ENDS
            .iter()
            .map(|name| frame::floats(&rows, name))
            .collect::<Result<Vec<_>>>()?;
        for (row, name) in Name::read(&rows)?.into_iter().enumerate() {
            if let (Some(mean), Some(lower), Some(upper)) =
                (ends[0][row], ends[1][row], ends[2][row])
            {
                forecasts.insert(name, [mean, lower, upper]);
            }
        }
    }
    let plan = Planned::read(inputs.get("plan")?, context.timezone)?;
    Ok(plan
        .into_iter()
        .map(|planned| Proposed {
            conversions: forecasts.get(&planned.name).copied(),
            planned,
        })
        .collect())
}

impl Stage for ProposalReview {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", Daily::fields()),
            Input::of("plan", Planned::fields()),
            Input::of("forecast", forecast_fields()),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut proposals: Proposals = context.stored_model()?.unwrap_or_default();
        let newest = newest(inputs, context)?;
        if let Some(start) = newest.first().map(|own| own.planned.days.0) {
            advice::keep_plan(&mut proposals, start, newest);
        }

        let daily = Daily::read(inputs.get("input")?, context.timezone)?;
        let campaigns: BTreeMap<&Name, &Campaign> = daily
            .campaigns
            .iter()
            .map(|campaign| (&campaign.name, campaign))
            .collect();

        let made_by_now = proposals.range(..=daily.last_day().map_or(i32::MIN, |last| last + 1));
        let reviewed: Vec<Reviewed> = made_by_now
            .rev()
            .flat_map(|(_, rows)| rows)
            .map(|proposed| proposed.review(campaigns.get(&proposed.planned.name).copied()))
            .collect();
        Outcome::new(table(&reviewed)?.lazy(), describe(&reviewed)?).with_model(Some(&proposals))
    }
}

fn table(reviewed: &[Reviewed]) -> Result<DataFrame> {
    let rows = || reviewed.iter();
    let mut columns = Planned::columns(rows().map(|row| &row.proposed.planned));
    for (end, name) in ["forecast_conversions", "forecast_lower", "forecast_upper"]
        .into_iter()
        .enumerate()
    {
        columns.push(frame::float_column(
            name,
            rows().map(|row| row.proposed.conversions.map(|own| own[end])),
        ));
    }
    columns.extend([
        frame::integer_column("days_seen", rows().map(|row| i64::from(row.days_seen))),
        frame::float_column(
            "actual_spend",
            rows().map(|row| (row.days_seen > 0).then_some((row.spend * 100.0).round() / 100.0)),
        ),
        frame::float_column("actual_conversions", rows().map(|row| row.conversions)),
        frame::flag_column("was_followed", rows().map(Reviewed::was_followed)),
        frame::flag_column("is_within", rows().map(Reviewed::is_within)),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

fn describe(reviewed: &[Reviewed]) -> Result<Findings> {
    let mut findings = Findings::default();
    let begun: Vec<&[Reviewed]> = reviewed
        .chunk_by(|a, b| a.proposed.planned.days == b.proposed.planned.days)
        .filter(|rows| rows.iter().any(|row| row.days_seen > 0))
        .collect();
    let judged: Vec<bool> = reviewed.iter().filter_map(Reviewed::is_within).collect();
    if !judged.is_empty() {
        let within =
            percent(judged.iter().filter(|&&within| within).count() as f64 / judged.len() as f64);
        findings.headlines.push(format!("Earlier proposals were followed to their end in {}, and the conversions were within the 90% interval in {within} of those.", counted(judged.len(), "case")));
    }
    if begun.is_empty() {
        return Ok(findings);
    }
    let shown = || begun.iter().take(MAX_SHOWN);
    let sum = |name: &str, part: fn(&Reviewed) -> Option<f64>| {
        frame::float_column(
            name,
            shown().map(|rows| rows.iter().filter_map(part).reduce(|a, b| a + b)),
        )
    };
    let count = |name: &str, count: fn(&[Reviewed]) -> i64| {
        frame::integer_column(name, shown().map(|rows| count(rows)))
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::day_column("from", shown().map(|rows| rows[0].proposed.planned.days.0)),
        count("days", |rows| rows[0].proposed.planned.length() as i64),
        count("days_seen", |rows| {
            rows.iter()
                .map(|row| row.days_seen)
                .max()
                .unwrap_or(0)
                .into()
        }),
        count("campaigns", |rows| rows.len() as i64),
        count("followed", |rows| {
            rows.iter()
                .filter(|row| row.was_followed() == Some(true))
                .count() as i64
        }),
        sum("planned_spend", |row| Some(row.planned_so_far())),
        sum("actual_spend", |row| Some(row.spend)),
        sum("forecast_conversions", |row| {
            Some(row.proposed.conversions?[0] * row.share_seen())
        }),
        sum("actual_conversions", |row| {
            row.proposed.conversions.and(row.conversions)
        }),
    ])?;
    let caption = format!(
        "Plans and forecasts are cut to the days seen so far.{}",
        showing(begun.len())
    );
    let table = Chart::new(Kind::Table, "Earlier proposals", caption)
        .column("followed", "That followed it", Format::Integer)
        .column("planned_spend", "Planned spend", Format::Money)
        .column("actual_spend", "Actual spend", Format::Money);
    findings.exhibits.push(table.draw(rows)?);
    Ok(findings)
}
