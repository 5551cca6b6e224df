//! Cost per conversion and return on ad spend under each model.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::words::{list, plain, quoted};

use super::spend::{self, Period, Spend};
use super::{Credited, Credits, SHOWN_CHANNELS, credit_fields, showing};
use crate::{UNATTRIBUTED, links};

/// Fewer conversions say little about when their file starts and ends.
const MIN_CONVERSIONS_FOR_PERIOD: i64 = 30;

struct Returns {
    credits: Credits,
    /// By the channel's name in the credit or, where it has none, in the spend.
    spend: BTreeMap<String, Money>,
    /// Channels whose spend is known for only part of the time, so that their credit cannot be set
    /// against it.
    partly_paid: BTreeSet<String>,
}

/// From credit by `model` and `channel`, and rows of `channel` and `spend` for the same period:
/// `model`, `channel`, `spend`, `conversions`, `value`, `cost_per_conversion` and `roas`. Names
/// match in any letter case and spacing. A channel that has spend and no credit at all keeps its
/// rows, with nulls.
pub fn returns(channel_credit: impl IntoFrame, spend: impl IntoFrame) -> Result<DataFrame> {
    let spend = Spend::read(spend.into_plan(), Tz::UTC)?.within(None);
    Returns::new(Credits::read(channel_credit.into_plan())?, spend).table()
}

fn reach_fields() -> Vec<Field> {
    vec![
        Field::new("channel", FieldType::Text),
        Field::new("first_touch_at", FieldType::Timestamp),
        Field::new("last_touch_at", FieldType::Timestamp),
    ]
}

impl Returns {
    fn new(credits: Credits, given: BTreeMap<String, Money>) -> Self {
        let known: BTreeMap<String, &String> = credits
            .channels
            .keys()
            .map(|name| (plain(name), name))
            .collect();
        let mut spend = BTreeMap::new();
        for (name, amount) in given {
            let name = known
                .get(&plain(&name))
                .filter(|_| !credits.channels.contains_key(&name))
                .map_or(name, |&known| known.clone());
            *spend.entry(name).or_default() += amount;
        }
        Self {
            credits,
            spend,
            partly_paid: BTreeSet::new(),
        }
    }

    fn roas(&self, credited: Credited, spend: Money) -> Option<f64> {
        credited
            .value
            .share_of(spend)
            .filter(|_| self.credits.has_values())
    }

    fn table(&self) -> Result<DataFrame> {
        let names: BTreeSet<&String> = self
            .credits
            .channels
            .keys()
            .chain(self.spend.keys())
            .filter(|name| *name != UNATTRIBUTED)
            .collect();
        let mut rows = Vec::new();
        for (index, model) in self.credits.models.iter().enumerate() {
            for &name in &names {
                let own = self
                    .credits
                    .channels
                    .get(name)
                    .filter(|_| !self.partly_paid.contains(name));
                rows.push((
                    model,
                    name,
                    (own.map(|own| own[index]), self.spend.get(name).copied()),
                ));
            }
        }
        let cells = rows.iter().map(|row| row.2);
        let has_values = self.credits.has_values();
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("model", rows.iter().map(|row| row.0)),
            frame::text_column("channel", rows.iter().map(|row| row.1)),
            money::column("spend", cells.clone().map(|(_, spend)| Some(spend?.0))),
            money::column(
                "conversions",
                cells
                    .clone()
                    .map(|(credited, _)| Some(credited?.conversions.0)),
            ),
            money::column(
                "value",
                cells.clone().map(|(credited, _)| Some(credited?.value.0)),
            ),
            frame::float_column(
                "cost_per_conversion",
                cells
                    .clone()
                    .map(|(credited, spend)| spend?.share_of(credited?.conversions)),
            ),
            frame::float_column(
                "roas",
                cells.map(|(credited, spend)| {
                    credited?.value.share_of(spend?).filter(|_| has_values)
                }),
            ),
        ])?)
    }

    fn describe(&self, findings: &mut Findings, currency: Option<&str>) -> Result<()> {
        let paid = self.spend.iter().filter(|(name, spend)| {
            spend.0 > 0 && !self.credits.models.is_empty() && !self.partly_paid.contains(*name)
        });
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
        if known.is_empty() {
            return Ok(());
        }
        let dots = || {
            known
                .iter()
                .take(SHOWN_CHANNELS)
                .flat_map(|&(name, &spend)| {
                    self.credits
                        .models
                        .iter()
                        .zip(&self.credits.channels[name])
                        .map(move |(model, &own)| (name, model, spend, own))
                })
        };
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column("channel", dots().map(|(name, ..)| name)),
            frame::text_column("model", dots().map(|(_, model, ..)| model)),
            money::column("spend", dots().map(|(.., spend, _)| Some(spend.0))),
            frame::float_column(
                "cost",
                dots().map(|(.., spend, own)| spend.share_of(own.conversions)),
            ),
            frame::float_column("roas", dots().map(|(.., spend, own)| self.roas(own, spend))),
        ])?;
        let chart = |title: &str, unit: &str| {
            let caption = format!("{unit} Each dot is one model.{}", showing(known.len()));
            Chart {
                channel: Some("channel".into()),
                ..Chart::new(Kind::Scatter, title, caption)
            }
            .series("model")
            .column("spend", "Spend", Format::Money)
            .column("cost", "Cost per conversion", Format::Money)
        };
        let chart = if self.credits.has_values() {
            Chart {
                reference: Some(1.0),
                ..chart("Return on ad spend", "Credited value for each unit spent.")
            }
            .plot("channel", ["roas"])
            .column("roas", "ROAS", Format::Ratio)
            .details(["spend", "cost"])
        } else {
            chart("Cost per conversion", "Spend for each credited conversion.")
                .plot("channel", ["cost"])
                .details(["spend"])
        };
        findings.exhibits.push(chart.draw(rows)?);
        Ok(())
    }
}

/// Sets each channel's credit against its spend, under each model.
///
/// Writes `model`, `channel`, `spend`, `conversions`, `value`, `cost_per_conversion` and `roas`.
/// Names match in any letter case and spacing. A channel with spend that no touch has gets nulls.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelReturns {}

impl StageConfig for ChannelReturns {
    const NAME: &'static str = "channel_returns";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"channel_credit\"\nspend = \"spend\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of `model`, `channel`, `conversions` and `value`.",
        ),
        TableParameter::input(
            "spend",
            "The table of `channel`, `spend` and optionally `spent_on`.",
        ),
        TableParameter::optional(
            "reach",
            "The table of reach that the stage `journeys` writes. With it, only spend from the touches' period counts.",
        ),
        TableParameter::optional(
            "links",
            "The table that the stage `windows` writes. With it, that period is cut where the conversions cover clearly less.",
        ),
    ];
}

impl Stage for ChannelReturns {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", credit_fields()),
            Input::of("spend", spend::fields()),
            Input::of("reach", reach_fields()),
            Input::of("links", links::fields()).holding(8),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut credits = Credits::read(inputs.get("input")?)?;
        let spend = Spend::read(inputs.get("spend")?, context.timezone)?;
        let mut spans = BTreeMap::new();
        let day = |instant: Option<i64>| Some(calendar::day_of(instant?, context.timezone));
        if let Some(table) = inputs.optional("reach") {
            let reach = frame::collect(typed_fields(table, &reach_fields(), context.timezone)?)?;
            let ends = frame::instants(&reach, "first_touch_at")?
                .iter()
                .zip(frame::instants(&reach, "last_touch_at")?.iter());
            for (channel, (first, last)) in reach.column("channel")?.str()?.iter().zip(ends) {
                let Some(channel) = channel else { continue };
                // A channel whose touches led to nothing has earned 0, which is not the same as
                // being unknown.
                credits
                    .channels
                    .entry(channel.into())
                    .or_insert_with(|| vec![Credited::default(); credits.models.len()]);
                spans.extend(
                    day(first)
                        .zip(day(last))
                        .map(|span| (channel.to_owned(), span)),
                );
            }
        }
        let mut period = spans
            .values()
            .copied()
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if let Some(table) = inputs.optional("links") {
            let sales = typed_fields(table, &links::fields(), context.timezone)?
                .filter(col("position").lt_eq(lit(1)));
            let sales = frame::collect(sales.select([col("converted_at")]))?;
            let times = frame::instants(&sales, "converted_at")?;
            if let Some((touched, sold)) = period
                .zip(day(times.min()).zip(day(times.max())))
                .filter(|_| times.len() as i64 >= MIN_CONVERSIONS_FOR_PERIOD)
            {
                period = Some(shared_period(touched, sold));
            }
        }
        let mut findings = Findings::default();
        spend.describe(period, context.currency.as_deref(), &mut findings);
        let mut returns = Returns::new(credits, spend.within(period));
        for (channel, span) in spans {
            if let Some(warning) = period.and_then(|period| spend.shortfall(&channel, span, period))
            {
                findings.warnings.push(warning);
                returns.partly_paid.insert(channel);
            }
        }
        returns.describe(&mut findings, context.currency.as_deref())?;
        Ok(Outcome::new(returns.table()?.lazy(), findings))
    }
}

/// The touches' period, less an end of over a tenth of it for which there are no conversions.
fn shared_period(touched: Period, sold: Period) -> Period {
    let tenth = (touched.1 - touched.0) / 10;
    let first = if sold.0 - touched.0 > tenth {
        sold.0
    } else {
        touched.0
    };
    let last = if touched.1 - sold.1 > tenth {
        sold.1
    } else {
        touched.1
    };
    if first <= last {
        (first, last)
    } else {
        touched
    }
}
