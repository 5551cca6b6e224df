//! Cost per conversion and return on ad spend under each model.

use std::collections::BTreeMap;

use marketkit_core::chrono::{Datelike, Months, NaiveDate, TimeDelta};
use marketkit_core::findings::{Chart, Exhibit, Findings, RangeRow};
use marketkit_core::money::{self, Money};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{list, quoted};
use marketkit_core::{
    Context, Field, FieldType, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, Tz,
    calendar, frame, typed_fields,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Credited, Credits, SHOWN_CHANNELS, credit_fields, extremes, showing};
use crate::UNATTRIBUTED;

/// The first and the last day.
type Period = (NaiveDate, NaiveDate);

struct Returns {
    credits: Credits,
    /// By the channel's name in the credit or, where it has none, in the spend.
    spend: BTreeMap<String, Money>,
}

/// From credit by `model` and `channel`, and rows of `channel` and `spend` for the same period: `model`, `channel`, `spend`,
/// `conversions`, `value`, `cost_per_conversion` and `roas`. Names match in any letter case and spacing. A channel that
/// has spend and no credit at all keeps its rows, with nulls.
pub fn returns(channel_credit: impl IntoLazy, spend: impl IntoLazy) -> Result<DataFrame> {
    let spend = read_spend(spend.lazy(), None, &Context::new(Tz::UTC), &mut Findings::default())?;
    Returns::new(Credits::read(channel_credit.lazy())?, spend).table()
}

fn spend_fields() -> Vec<Field> {
    vec![
        Field::new("channel", FieldType::Text),
        Field::new("spend", FieldType::Money),
        Field::new("spent_on", FieldType::Timestamp).optional(),
    ]
}

fn reach_fields() -> Vec<Field> {
    vec![
        Field::new("channel", FieldType::Text),
        Field::new("first_touch_at", FieldType::Timestamp),
        Field::new("last_touch_at", FieldType::Timestamp),
    ]
}

/// Each channel's spend within `period`. A row for a week or a month counts by the share of its days that are in it.
fn read_spend(
    rows: LazyFrame,
    period: Option<Period>,
    context: &Context,
    findings: &mut Findings,
) -> Result<BTreeMap<String, Money>> {
    let rows = frame::collect(typed_fields(rows, &spend_fields(), context.timezone)?)?;
    let days: Vec<Option<NaiveDate>> =
        frame::instants(&rows, "spent_on")?.iter().map(|at| Some(calendar::day_of(at?, context.timezone))).collect();
    let amounts = money::millionths(rows.column("spend")?)?;
    let mut channels: BTreeMap<&str, Vec<(Option<NaiveDate>, i128)>> = BTreeMap::new();
    for ((channel, amount), &day) in rows.column("channel")?.str()?.iter().zip(amounts.iter()).zip(&days) {
        channels.entry(channel.unwrap_or("(no channel)")).or_default().push((day, amount.unwrap_or(0)));
    }
    let mut dates: Vec<NaiveDate> = days.into_iter().flatten().collect();
    dates.sort_unstable();
    dates.dedup();
    let covered = |day: NaiveDate| days_covered(&dates, day);
    let within = |&(day, amount): &(Option<NaiveDate>, i128)| {
        let Some(((from, to), (first, last))) = day.filter(|_| dates.len() > 1).map(covered).zip(period) else {
            return amount;
        };
        let inside = ((to.min(last) - from.max(first)).num_days() + 1).max(0);
        money::divide_rounding(amount * i128::from(inside), i128::from((to - from).num_days() + 1))
    };
    let spend: BTreeMap<String, Money> =
        channels.iter().map(|(&name, rows)| (name.into(), Money(rows.iter().map(within).sum()))).collect();

    if let (Some((first, last)), [start, .., end]) = (period, dates.as_slice()) {
        let outside = Money(amounts.sum().unwrap_or(0)) - spend.values().copied().sum();
        if outside.0 != 0 {
            findings.headlines.push(format!(
                "Spend of {} lies outside the touches' period, {first} to {last}, and is left out.",
                outside.rounded(context.currency.as_deref())
            ));
        }
        let (from, to) = (covered(*start).0, covered(*end).1);
        if (to.min(last) - from.max(first)).num_days() * 10 < (last - first).num_days() * 9 {
            findings.warnings.push(format!("The spend covers {from} to {to}, but the touches {first} to {last}. If money was spent on the other days too, costs are too low and returns too high."));
        }
    }
    Ok(spend)
}

/// The days that a row dated `day` stands for, judged by all `dates`: a month, a week or that day.
fn days_covered(dates: &[NaiveDate], day: NaiveDate) -> Period {
    let (one, is_last) = (TimeDelta::days(1), |date: &NaiveDate| date.succ_opt().is_some_and(|next| next.day() == 1));
    match day.checked_add_months(Months::new(1)) {
        Some(next) if dates.iter().all(|date| date.day() == 1) => (day, next - one),
        _ if dates.iter().all(is_last) => (day.with_day(1).unwrap_or(day), day),
        _ if dates.iter().all(|date| date.weekday() == day.weekday()) => (day, day + one * 6),
        _ => (day, day),
    }
}

impl Returns {
    fn new(credits: Credits, given: BTreeMap<String, Money>) -> Self {
        let plain =
            |name: &str| name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect::<String>();
        let known: BTreeMap<String, &String> = credits.channels.keys().map(|name| (plain(name), name)).collect();
        let mut spend = BTreeMap::new();
        for (name, amount) in given {
            let name = known
                .get(&plain(&name))
                .filter(|_| !credits.channels.contains_key(&name))
                .map_or(name, |&known| known.clone());
            *spend.entry(name).or_default() += amount;
        }
        Self { credits, spend }
    }

    fn roas(&self, credited: Credited, spend: Money) -> Option<f64> {
        credited.value.share_of(spend).filter(|_| self.credits.has_values())
    }

    fn table(&self) -> Result<DataFrame> {
        let mut names: Vec<&String> =
            self.credits.channels.keys().chain(self.spend.keys()).filter(|name| *name != UNATTRIBUTED).collect();
        names.sort();
        names.dedup();
        let cell = |model: usize, name: &String| {
            (self.credits.channels.get(name).map(|own| own[model]), self.spend.get(name).copied())
        };
        let rows: Vec<_> = self
            .credits
            .models
            .iter()
            .enumerate()
            .flat_map(|(index, model)| names.iter().map(move |name| (model, name, cell(index, name))))
            .collect();
        let (cells, has_values) = (rows.iter().map(|row| row.2), self.credits.has_values());
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("model", rows.iter().map(|row| row.0)),
            frame::text_column("channel", rows.iter().map(|row| row.1)),
            money::column("spend", cells.clone().map(|(_, spend)| Some(spend?.0))),
            money::column("conversions", cells.clone().map(|(credited, _)| Some(credited?.conversions.0))),
            money::column("value", cells.clone().map(|(credited, _)| Some(credited?.value.0))),
            frame::float_column(
                "cost_per_conversion",
                cells.clone().map(|(credited, spend)| spend?.share_of(credited?.conversions)),
            ),
            frame::float_column(
                "roas",
                cells.map(|(credited, spend)| credited?.value.share_of(spend?).filter(|_| has_values)),
            ),
        ])?)
    }

    fn describe(&self, findings: &mut Findings, currency: Option<&str>) {
        let paid = self.spend.iter().filter(|(_, spend)| spend.0 > 0 && !self.credits.models.is_empty());
        let (mut known, unknown): (Vec<_>, Vec<_>) =
            paid.partition(|(name, _)| self.credits.channels.contains_key(*name));
        if !unknown.is_empty() {
            let amount: Money = unknown.iter().map(|(_, spend)| **spend).sum();
            findings.warnings.push(format!(
                "Spend of {} is on channels that no touch has, such as {}. They get no return and no advice; check that the names agree.",
                amount.rounded(currency),
                list(unknown.iter().take(3).map(|(name, _)| quoted(name)))
            ));
        }
        known.sort_by_key(|(_, spend)| std::cmp::Reverse(**spend));
        let has_values = self.credits.has_values();
        let row = |&(name, &spend): &(&String, &Money)| {
            let own = &self.credits.channels[name];
            let costs: Vec<f64> = own.iter().filter_map(|own| spend.share_of(own.conversions)).collect();
            let marks =
                if has_values { own.iter().filter_map(|&own| self.roas(own, spend)).collect() } else { costs.clone() };
            let ends =
                |values: &[f64]| values.get(extremes(values).0).copied().zip(values.get(extremes(values).1).copied());
            let spell = |values: &[f64]| match ends(values)
                .map(|(low, high)| [low, high].map(|end| marketkit_core::words::thousands(format!("{end:.2}"))))
            {
                Some([low, high]) if low != high => format!("{low} to {high}"),
                Some([only, _]) => only,
                None => "no conversions".into(),
            };
            let cost = (has_values && !costs.is_empty()).then(|| format!("{} a conversion", spell(&costs)));
            let (low, high) = ends(&marks).unwrap_or_default();
            RangeRow {
                name: name.clone(),
                details: [format!("spend {}", spend.rounded(currency))].into_iter().chain(cost).collect(),
                low,
                high,
                label: spell(&marks),
                marks,
            }
        };
        let (title, unit) = if has_values {
            ("Return on ad spend", "Credited value for each unit spent.")
        } else {
            ("Cost per conversion", "Spend for each credited conversion.")
        };
        if !known.is_empty() {
            let rows = known.iter().take(SHOWN_CHANNELS).map(row).collect();
            findings.exhibits.push(Exhibit::new(
                title,
                format!("{unit} Each dot is one model.{}", showing(known.len())),
                Chart::Ranges { rows },
            ));
        }
    }
}

/// Sets each channel's credit against its spend, under each model.
///
/// Writes `model`, `channel`, `spend`, `conversions`, `value`, `cost_per_conversion` and `roas`. Names match in any
/// letter case and spacing. A channel with spend that no touch has gets nulls.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReturnsStep {
    /// The table of `model`, `channel`, `conversions` and `value`.
    input: String,
    /// The table of `channel`, `spend` and optionally `spent_on`.
    spend: String,
    /// The table of reach that the stage `journeys` writes. With it, only spend from the touches' period counts.
    reach: Option<String>,
}

impl StageConfig for ReturnsStep {
    const NAME: &'static str = "channel_returns";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"channel_credit\"\nspend = \"spend\"";
}

impl Stage for ReturnsStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let mut inputs =
            vec![Input::new("input", &self.input, credit_fields()), Input::new("spend", &self.spend, spend_fields())];
        inputs.extend(self.reach.iter().map(|table| Input::new("reach", table, reach_fields())));
        Ok(inputs)
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let none = Returns::new(Credits { models: Vec::new(), channels: BTreeMap::new() }, BTreeMap::new());
        Ok(Outputs::only(frame::columns_of(&none.table()?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (mut credits, mut period, mut findings) =
            (Credits::read(inputs.get(&self.input)?)?, None, Findings::default());
        if let Some(table) = &self.reach {
            let reach = frame::collect(typed_fields(inputs.get(table)?, &reach_fields(), context.timezone)?)?;
            let day = |instant: Option<i64>| Some(calendar::day_of(instant?, context.timezone));
            period = day(frame::instants(&reach, "first_touch_at")?.min()).zip(day(frame::instants(
                &reach,
                "last_touch_at",
            )?
            .max()));
            // A channel whose touches led to nothing has earned 0, which is not the same as being unknown.
            for channel in reach.column("channel")?.str()?.iter().flatten() {
                credits
                    .channels
                    .entry(channel.into())
                    .or_insert_with(|| vec![Credited::default(); credits.models.len()]);
            }
        }
        let returns = Returns::new(credits, read_spend(inputs.get(&self.spend)?, period, context, &mut findings)?);
        returns.describe(&mut findings, context.currency.as_deref());
        Ok(Outcome::new(returns.table()?.lazy(), findings))
    }
}
