//! Earlier plans beside what then happened. They are the step's model, so neither restated data nor
//! a full refresh rewrites them.

use std::collections::BTreeMap;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, figure, list};
use marketkit_numeric::advice::{in_cents, keep_plan, was_followed};

use crate::data::{self, Panel, date_column, days, floats};
use crate::interval::Interval;
use crate::shown::withheld;

const TOTALS: [&str; 3] = ["total_mean", "total_lower", "total_upper"];
const MAX_SHOWN: usize = 12;

#[derive(Serialize, Deserialize)]
struct Kept {
    kpi_name: String,
    geos: Vec<String>,
    dates: Vec<NaiveDate>,
    /// For each channel, on each date.
    spend: BTreeMap<String, Vec<f64>>,
    /// The KPI up to each date.
    forecast: Vec<Interval>,
}

struct Reviewed<'a> {
    plan: &'a Kept,
    /// How many of its dates have a known KPI.
    seen: usize,
    /// Each channel's planned and actual spend on those.
    spend: BTreeMap<&'a str, [f64; 2]>,
    kpi: f64,
}

impl Kept {
    /// `None` without rows.
    fn read(panel: &Panel, plan: LazyFrame, forecast: LazyFrame) -> Result<Option<Self>> {
        let by_date = SortMultipleOptions::default();
        let forecast = frame::collect(forecast.sort(["date"], by_date.clone()))?;
        let plan = frame::collect(plan.sort(["date", "spend"], by_date))?;
        let dates: Vec<NaiveDate> = days(&forecast, "date")?.into_iter().flatten().collect();
        let [mean, lower, upper] = TOTALS.map(|name| floats(&forecast, name));
        let interval = |((mean, lower), upper): ((Option<f64>, Option<f64>), Option<f64>)| {
            Some(Interval {
                mean: mean?,
                lower: lower?,
                upper: upper?,
            })
        };
        let totals = mean?.into_iter().zip(lower?).zip(upper?).map(interval);
        let mut spend = BTreeMap::new();
        let rows = frame::texts(&plan, "channel")?
            .into_iter()
            .zip(days(&plan, "date")?);
        for ((channel, date), amount) in rows.zip(floats(&plan, "spend")?) {
            if let (Some(channel), Some(Ok(date))) =
                (channel, date.map(|date| dates.binary_search(&date)))
            {
                let own = spend.entry(channel.to_owned());
                own.or_insert_with(|| vec![0.0; dates.len()])[date] += amount.unwrap_or(0.0);
            }
        }
        let forecast = totals.collect::<Option<Vec<_>>>();
        let is_whole = |totals: &Vec<_>| !dates.is_empty() && totals.len() == dates.len();
        Ok(forecast.filter(is_whole).map(|forecast| Self {
            kpi_name: panel.kpi_name.clone(),
            geos: panel.geos.clone(),
            dates,
            spend,
            forecast,
        }))
    }

    /// `None` before it has begun, or if the data is now of something else.
    fn review<'a>(&'a self, panel: &'a Panel) -> Option<Reviewed<'a>> {
        let known = |date: &NaiveDate| {
            let period = panel.dates[..panel.periods].binary_search(date).ok()?;
            Some((period, panel.total_kpi(period)?))
        };
        let periods: Vec<(usize, f64)> = self.dates.iter().map_while(known).collect();
        let (first, last) = (periods.first()?.0, periods.last()?.0);
        if (&self.kpi_name, &self.geos, last - first + 1)
            != (&panel.kpi_name, &panel.geos, periods.len())
        {
            return None;
        }
        let mut spend = BTreeMap::<&str, [f64; 2]>::new();
        for (name, planned) in &self.spend {
            spend.entry(name).or_default()[0] = planned[..periods.len()].iter().sum();
        }
        for channel in panel.channels.iter().filter(|channel| channel.is_paid) {
            spend.entry(&channel.name).or_default()[1] = channel.spend_in(first..last + 1);
        }
        Some(Reviewed {
            plan: self,
            seen: periods.len(),
            spend,
            kpi: periods.iter().map(|own| own.1).sum(),
        })
    }
}

impl Reviewed<'_> {
    fn forecast(&self) -> Interval {
        self.plan.forecast[self.seen - 1]
    }

    /// The planned and the actual spend of all channels.
    fn totals(&self) -> [Money; 2] {
        [0, 1].map(|side| self.spend.values().map(|both| in_cents(both[side])).sum())
    }

    fn strayed(&self) -> impl Iterator<Item = &str> {
        let strayed = self.spend.iter();
        let strayed = strayed.filter(|(_, [planned, actual])| !was_followed(*actual, *planned));
        strayed.map(|own| *own.0)
    }

    /// The forecast was for the planned spend, and is judged on no other.
    fn is_within(&self) -> Option<bool> {
        let forecast = self.forecast();
        (self.strayed().next().is_none())
            .then(|| (forecast.lower..=forecast.upper).contains(&self.kpi))
    }

    fn sentence(&self, panel: &Panel, currency: Option<&str>) -> String {
        let [planned, actual] = self.totals().map(|total| total.rounded(currency));
        let label = |name: &str| {
            panel
                .channel(name)
                .map_or(name.into(), |own| panel.label(own))
        };
        let verdict = match self.is_within() {
            Some(true) => "The plan was followed, and the result is within its interval.".into(),
            Some(false) => "The plan was followed, but the result is outside its interval, as it should be only one time in ten.".into(),
            None => format!(
                "Spend on {} was more than 10% off the plan, so that is no test of the forecast.",
                list(self.strayed().map(label))
            ),
        };
        format!(
            "In {} of its {}, the plan from {} saw {actual} spent of a planned {planned}, and {} in {} against a forecast of {}. {verdict}",
            self.seen,
            counted(self.plan.dates.len(), panel.period.noun()),
            self.plan.dates[0],
            figure(self.kpi),
            panel.kpi_name,
            self.forecast(),
        )
    }
}

/// Keeps each plan as it was made, and compares it with the spend and the KPI that followed.
///
/// Writes, for each of the last 100 plans that has begun: its `start`, its `periods` and the
/// `periods_seen`, and for those the `planned_spend`, `actual_spend`, `forecast_mean`,
/// `forecast_lower`, `forecast_upper` and `actual_kpi`, whether every channel `was_followed` within
/// 10%, and if so whether the KPI `is_within` the interval.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanReview {}

impl StageConfig for PlanReview {
    const NAME: &'static str = "media_plan_review";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"media_calendar\"\nplan = \"future_plan\"\nforecast = \"future_forecast\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table that the stage `media_calendar` writes."),
        TableParameter::input("plan", "The table that the stage `media_plan` writes."),
        TableParameter::input("forecast", "Its table of that name."),
        TableParameter::output(
            "channels",
            "A table to write each plan's `start` to, with each `channel`, its `planned_spend` and `actual_spend` so far, and whether it `was_followed`.",
        ),
    ];
}

impl Stage for PlanReview {
    fn inputs(&self) -> Result<Vec<Input>> {
        let (date, number) = (
            || Field::new("date", FieldType::Timestamp),
            |name| Field::new(name, FieldType::Number),
        );
        Ok(vec![
            Input::of("input", data::fields()),
            Input::of(
                "plan",
                vec![
                    date(),
                    Field::new("channel", FieldType::Text),
                    number("spend"),
                ],
            ),
            Input::of(
                "forecast",
                [date()].into_iter().chain(TOTALS.map(number)).collect(),
            ),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut plans: BTreeMap<i32, Kept> = context.stored_model()?.unwrap_or_default();
        let panel = Panel::read(inputs.get("input")?)?;
        let (mut reviewed, mut findings) = (Vec::new(), withheld()?);
        if let Some(panel) = &panel {
            if let Some(newest) = Kept::read(panel, inputs.get("plan")?, inputs.get("forecast")?)? {
                keep_plan(&mut plans, calendar::day_number(newest.dates[0]), newest);
            }
            reviewed.extend(plans.values().rev().filter_map(|plan| plan.review(panel)));
            if !reviewed.is_empty() {
                findings = describe(panel, &reviewed, context.currency.as_deref())?;
            }
        }
        Outcome::new(table(&reviewed)?.lazy(), findings)
            .with_side("channels", channels(&reviewed)?.lazy())
            .with_model(Some(&plans))
    }
}

fn starts<'a>(rows: impl Iterator<Item = &'a Reviewed<'a>>) -> Column {
    date_column(rows.map(|row| row.plan.dates[0])).with_name("start".into())
}

fn table(reviewed: &[Reviewed]) -> Result<DataFrame> {
    let rows = || reviewed.iter();
    let mut columns = vec![
        starts(rows()),
        frame::integer_column("periods", rows().map(|row| row.plan.dates.len() as i64)),
        frame::integer_column("periods_seen", rows().map(|row| row.seen as i64)),
        money::column("planned_spend", rows().map(|row| Some(row.totals()[0].0))),
        money::column("actual_spend", rows().map(|row| Some(row.totals()[1].0))),
    ];
    columns.extend(Interval::columns(
        "forecast_",
        rows().map(Reviewed::forecast),
    ));
    columns.extend([
        frame::float_column("actual_kpi", rows().map(|row| row.kpi)),
        frame::flag_column("was_followed", rows().map(|row| row.is_within().is_some())),
        frame::flag_column("is_within", rows().map(Reviewed::is_within)),
    ]);
    Ok(DataFrame::new_infer_height(columns)?)
}

fn channels(reviewed: &[Reviewed]) -> Result<DataFrame> {
    let rows = || {
        reviewed
            .iter()
            .flat_map(|own| own.spend.iter().map(move |(name, both)| (own, name, both)))
    };
    Ok(DataFrame::new_infer_height(vec![
        starts(rows().map(|row| row.0)),
        frame::text_column("channel", rows().map(|row| row.1)),
        money::column(
            "planned_spend",
            rows().map(|row| Some(in_cents(row.2[0]).0)),
        ),
        money::column("actual_spend", rows().map(|row| Some(in_cents(row.2[1]).0))),
        frame::flag_column(
            "was_followed",
            rows().map(|row| was_followed(row.2[1], row.2[0])),
        ),
    ])?)
}

/// `reviewed` are the latest first. The sentence is on the latest of those that the data says most
/// about.
fn describe(panel: &Panel, reviewed: &[Reviewed], currency: Option<&str>) -> Result<Findings> {
    let most_seen = reviewed.iter().rev().max_by_key(|own| own.seen);
    let (format, noun) = (panel.kpi_format(), words::title(panel.period.noun()));
    let caption = format!(
        "Each plan as it was made, cut to the {}s seen so far.",
        panel.period.noun()
    );
    let chart = Chart::new(Kind::Table, "Earlier plans", caption)
        .column("start", "From", Format::Text)
        .column("periods", format!("{noun}s"), Format::Integer)
        .column("periods_seen", "Seen", Format::Integer)
        .column("forecast_mean", "Forecast", format)
        .column("forecast_lower", "90% from", format)
        .column("forecast_upper", "90% to", format)
        .column("actual_kpi", format!("Actual {}", panel.kpi_name), format)
        .column("was_followed", "Followed", Format::Text)
        .column("is_within", "Within the interval", Format::Text);
    Ok(Findings {
        headlines: Vec::from_iter(most_seen.map(|own| own.sentence(panel, currency))),
        exhibits: vec![chart.draw_first(table(reviewed)?, MAX_SHOWN)?],
        ..Findings::default()
    })
}
