//! The job steps over [`Columns`] and [`Calendar`].

use marketkit_core::findings::Findings;
use marketkit_core::money::Money;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::counted;
use marketkit_core::{
    Context, Error, Input, Outcome, Outputs, Result, Schemas, Scope, Span, Stage, StageConfig, Tables, frame,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::calendar::DEFAULT_HORIZON;
use super::{Calendar, Columns, fields, long_table};

/// Collects spend, the KPI and controls from a wide or a long table.
///
/// Writes one number a row: `date`, `geo`, `role`, `name` and `value`. Column names match in any letter case, and a `*` stands for any text.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectStep {
    /// The table of `date`, optionally `geo`, and the columns below. In the long form it has `channel`, `spend` and optionally `exposure`.
    input: String,
    /// The column of the outcome, such as revenue or conversions.
    kpi: String,
    /// The columns of spend. In the long form, the channels to keep; unset, all.
    #[serde(default)]
    channels: Vec<String>,
    /// Each is "SPEND:IMPRESSIONS" or "SPEND:REACH:FREQUENCY", by their columns. "*_spend:*_impressions" pairs many.
    #[serde(default)]
    exposures: Vec<String>,
    /// Channels that have exposure and no spend.
    #[serde(default)]
    organic: Vec<String>,
    /// Columns of numbers or of categories that also move the KPI.
    #[serde(default)]
    controls: Vec<String>,
    /// For a KPI that is not money: the column of what one unit is worth, or a number.
    value: Option<Worth>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Worth {
    Fixed(f64),
    Column(String),
}

impl StageConfig for CollectStep {
    const NAME: &'static str = "media_rows";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"media\"\nkpi = \"revenue\"\nchannels = [\"*_spend\"]";
}

impl CollectStep {
    fn columns(&self) -> Result<Columns> {
        let columns = Columns::new(&self.kpi, &self.channels)
            .exposures(&self.exposures)
            .organic(&self.organic)
            .controls(&self.controls);
        Ok(match &self.value {
            Some(Worth::Fixed(value)) if *value <= 0.0 => {
                return Err(Error::usage("`value` is not above 0")
                    .fix("give what one unit of the KPI is worth")
                    .about("value"));
            }
            Some(Worth::Fixed(value)) => columns.fixed_value(*value),
            Some(Worth::Column(column)) => columns.value(column),
            None => columns,
        })
    }
}

impl Stage for CollectStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.columns().map(|_| vec![Input::new("input", &self.input, fields()[..1].to_vec())])
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        self.columns()?.check(&inputs.get(&self.input)?)?;
        Ok(Outputs::only(frame::columns_of(&long_table(std::iter::empty())?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (rows, mut findings) = (inputs.get(&self.input)?, Findings::default());
        findings.drop_rows(frame::count(rows.clone().filter(col("date").is_null()))? as usize, "no date");
        Ok(Outcome::new(self.columns()?.collect(rows.filter(col("date").is_not_null()))?.lazy(), findings))
    }
}

/// Puts every series on one calendar of days, weeks or months, adds holidays, and extends it for the forecast.
///
/// Writes `date`, `geo`, `role`, `name`, `value` and `is_future`. It stops at a repeated date, a missing one and negative spend.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalendarStep {
    /// The table that the stage `media_rows` writes.
    input: String,
    /// Each is a day of each year such as "12-26", a date, two of those with ".." between them, or one of "new_year", "valentines_day",
    /// "easter", "singles_day", "thanksgiving", "black_friday", "cyber_monday" and "christmas". A week is dated by its first day.
    #[serde(default)]
    holidays: Vec<String>,
    /// How far to forecast.
    #[serde(default = "default_horizon")]
    horizon: Span,
    /// Whether a date without a row had no spend and an unknown KPI.
    #[serde(default)]
    fill_missing_dates: bool,
}

fn default_horizon() -> Span {
    DEFAULT_HORIZON
}

impl StageConfig for CalendarStep {
    const NAME: &'static str = "media_calendar";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"media_rows\"\nholidays = [\"black_friday\", \"12-20..12-26\"]\nfill_missing_dates = true";
}

impl CalendarStep {
    fn calendar(&self) -> Calendar {
        Calendar { holidays: self.holidays.clone(), horizon: self.horizon, fill_missing_dates: self.fill_missing_dates }
    }
}

fn no_rows() -> Result<DataFrame> {
    Ok(long_table(std::iter::empty())?.hstack(&[Column::new_empty("is_future".into(), &DataType::Boolean)])?)
}

impl Stage for CalendarStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.calendar().check().map(|()| vec![Input::new("input", &self.input, fields())])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(frame::columns_of(&no_rows()?)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut findings = Findings::default();
        let Some(panel) = self.calendar().arrange_noting(inputs.get(&self.input)?, &mut findings.warnings)? else {
            findings.warnings.push("There is no row up to the as-of day, so there is nothing to fit.".into());
            return Ok(Outcome::new(no_rows()?.lazy(), findings));
        };
        let paid = panel.channels.iter().filter(|channel| channel.is_paid);
        let spend: Money = paid.clone().map(|channel| channel.exact_spend(0..panel.periods)).sum();
        let geos =
            if panel.geos.len() > 1 { format!(" in {}", counted(panel.geos.len(), "geo")) } else { String::new() };
        findings.headlines.push(format!(
            "The data has {} from {}{geos}, with {} spent on {}.",
            counted(panel.periods, panel.period.noun()),
            panel.dates[0],
            spend.rounded(context.currency.as_deref()),
            counted(paid.count(), "channel")
        ));
        Ok(Outcome::new(panel.table()?.lazy(), findings))
    }
}
