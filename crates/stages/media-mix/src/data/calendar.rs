//! A panel's calendar: where its data ends, the dates to forecast, and holidays.

use marketkit_core::prelude::*;
use marketkit_core::words::counted;

use super::dates::step;
use super::placed::Placed;
use super::{Panel, fields, holidays, long_table};
use crate::interval::mean;

/// Of the lowest KPI before the last periods.
const UNFINISHED: f64 = 0.6;

/// Puts every series on one calendar of days, weeks or months, adds holidays, and extends it for
/// the forecast.
///
/// Writes `date`, `geo`, `role`, `name`, `value` and `is_future`. It stops at a repeated date, a
/// missing one and negative spend.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Calendar {
    /// Each is a day of each year such as "12-26", a date, two of those with ".." between them, or
    /// one of "new_year", "valentines_day", "easter", "singles_day", "thanksgiving",
    /// "black_friday", "cyber_monday" and "christmas". A week is dated by its first day.
    holidays: Vec<String>,
    /// How far to forecast.
    horizon: Span,
    /// Whether a date without a row had no spend and an unknown KPI.
    fill_missing_dates: bool,
}

impl Default for Calendar {
    fn default() -> Self {
        Self {
            holidays: Vec::new(),
            horizon: Span::days(91),
            fill_missing_dates: false,
        }
    }
}

impl Calendar {
    /// No holidays, and a forecast of 13 weeks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each is a name such as `easter`, a day of each year such as `12-26`, a date, or two of those
    /// with `..` between them.
    pub fn holidays(self, holidays: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            holidays: holidays.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// How far past the data to forecast, up to two years.
    pub fn horizon(self, horizon: Span) -> Self {
        Self { horizon, ..self }
    }

    /// Whether a date without a row had no spend and an unknown KPI. Otherwise it is an error.
    pub fn fill_missing_dates(self, fill_missing_dates: bool) -> Self {
        Self {
            fill_missing_dates,
            ..self
        }
    }

    /// `rows` are from [`crate::Columns::collect`].
    pub fn arrange(&self, rows: impl IntoFrame) -> Result<Panel> {
        let panel = self.arrange_noting(rows.into_plan(), &mut Vec::new())?;
        panel.ok_or_else(|| {
            Error::failed("there are no rows").fix("check that the table has rows below its header")
        })
    }

    fn check(&self) -> Result<()> {
        if self.horizon.micros() > 731 * calendar::DAY {
            return Err(
                Error::usage("the forecast is for more than two years, the limit")
                    .fix("use a shorter `horizon`")
                    .about("horizon"),
            );
        }
        self.holidays
            .iter()
            .try_for_each(|holiday| holidays::days_in(holiday, 2000).map(drop))
    }

    /// `None` without rows. `notes` gets what was filled in.
    fn arrange_noting(&self, rows: LazyFrame, notes: &mut Vec<String>) -> Result<Option<Panel>> {
        self.check()?;
        let Some(placed) = Placed::new(&frame::collect(rows)?)? else {
            return Ok(None);
        };
        placed.require_dates(self.fill_missing_dates)?;
        let periods = placed.dates.len();
        let mut panel = placed.into_panel(periods, notes)?;
        panel.blank_unfinished(notes);
        panel.extend(
            panel
                .period
                .count(self.horizon.micros() as f64 / calendar::DAY as f64),
        );
        for holiday in &self.holidays {
            panel.controls.push(panel.holiday(holiday)?);
        }
        panel.controls.sort_by(|a, b| a.name.cmp(&b.name));
        panel.controls.dedup_by(|a, b| a.name == b.name);
        Ok(Some(panel))
    }
}

impl StageConfig for Calendar {
    const NAME: &'static str = "media_calendar";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"media_rows\"\nholidays = [\"black_friday\", \"12-20..12-26\"]\nfill_missing_dates = true";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table that the stage `media_rows` writes.",
    )];
}

impl Stage for Calendar {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut findings = Findings::default();
        let Some(panel) = self.arrange_noting(inputs.get("input")?, &mut findings.warnings)? else {
            findings
                .warnings
                .push("There is no row up to the as-of day, so there is nothing to fit.".into());
            let is_future = Column::new_empty("is_future".into(), &DataType::Boolean);
            return Ok(Outcome::new(
                long_table(std::iter::empty())?.hstack(&[is_future])?.lazy(),
                findings,
            ));
        };
        let paid = panel.channels.iter().filter(|channel| channel.is_paid);
        let spend: Money = paid
            .clone()
            .map(|channel| channel.exact_spend(0..panel.periods))
            .sum();
        let geos = if panel.geos.len() > 1 {
            format!(" in {}", counted(panel.geos.len(), "geo"))
        } else {
            String::new()
        };
        findings.headlines.push(format!(
            "The data has {} from {}{geos}, with {} spent on {}.",
            counted(panel.periods, panel.period.noun()),
            panel.dates[0],
            spend.rounded(context.currency.as_deref()),
            counted(paid.count(), "channel")
        ));
        findings.exhibits = panel.latest_figures()?;
        Ok(Outcome::new(panel.table()?.lazy(), findings))
    }
}

impl Panel {
    /// An export often ends in a period that is not over, or in dates whose KPI is still 0.
    fn blank_unfinished(&mut self, notes: &mut Vec<String>) {
        let Some(settled) = self.periods.checked_sub(4).filter(|&settled| settled >= 16) else {
            return;
        };
        let total = |period: usize| self.kpi.iter().map(|kpi| kpi[period]).sum::<Option<f64>>();
        let lowest = (0..settled)
            .filter_map(total)
            .reduce(f64::min)
            .unwrap_or(0.0);
        let is_low = |period: &usize| {
            lowest > 0.0 && total(*period).is_some_and(|total| total < UNFINISHED * lowest)
        };
        if let Some(first) = (settled..self.periods).rev().take_while(is_low).last() {
            self.kpi.iter_mut().for_each(|kpi| kpi[first..].fill(None));
            notes.push(format!(
                "From {} the KPI is far below any before it, as if that {} were not over, so it counts as unknown.",
                self.dates[first],
                self.period.noun()
            ));
        }
    }

    /// Adds dates to forecast, on which spend runs at its mean of the last quarter, a flag that has
    /// lately changed at its overall mean, and the rest at its median of the last five periods.
    fn extend(&mut self, count: usize) {
        let (periods, length) = (self.periods, self.periods + count);
        let recent = periods.saturating_sub(self.period.count(91.0))..periods;
        self.dates = (0..length)
            .map(|count| step(self.period, self.dates[0], count))
            .collect();
        self.kpi.iter_mut().for_each(|kpi| kpi.resize(length, None));
        for values in self
            .channels
            .iter_mut()
            .flat_map(|channel| channel.spend.iter_mut().chain(&mut channel.exposure))
        {
            values.resize(length, mean(values[recent.clone()].iter().copied()));
        }
        for values in self
            .controls
            .iter_mut()
            .map(|control| &mut control.values)
            .chain(&mut self.value)
            .flatten()
        {
            let mut last = values[periods.saturating_sub(5)..].to_vec();
            last.sort_by(f64::total_cmp);
            let comes_and_goes = values.iter().all(|&value| value == 0.0 || value == 1.0)
                && values[recent.clone()]
                    .windows(2)
                    .any(|pair| pair[0] != pair[1]);
            values.resize(
                length,
                if comes_and_goes {
                    mean(values.iter().copied())
                } else {
                    last[last.len() / 2]
                },
            );
        }
    }
}
