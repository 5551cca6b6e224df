//! A panel's calendar: where its data ends, the dates to forecast, and holidays.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::counted;

use super::dates::step;
use super::placed::Placed;
use super::{Panel, fields, holidays, long_table};

/// Of the lowest KPI before the last periods.
const UNFINISHED: f64 = 0.6;
const MAX_DAYS: i64 = 731;

/// Puts every series on one calendar of days, weeks or months, adds holidays, and extends it for
/// the forecast.
///
/// Writes `date`, `geo`, `role`, `name`, `value` and `is_future`. It stops at a repeated date, a
/// missing one and negative spend. Rows after the last KPI are not history: the forecast uses their
/// spend and controls.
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
    /// Count the horizon from this date, where it is after the data.
    #[schemars(with = "Option<String>")]
    from: Option<NaiveDate>,
    /// Forecast at least up to this date.
    #[schemars(with = "Option<String>")]
    until: Option<NaiveDate>,
    /// Whether a date without a row had no spend and an unknown KPI.
    fill_missing_dates: bool,
}

impl Default for Calendar {
    fn default() -> Self {
        Self {
            holidays: Vec::new(),
            horizon: Span::days(91),
            from: None,
            until: None,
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

    /// Forecasts at least up to this date, as a [`crate::FuturePlan`] that ends then needs.
    pub fn until(self, until: NaiveDate) -> Self {
        Self {
            until: Some(until),
            ..self
        }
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
        if self.horizon.micros() > MAX_DAYS * calendar::DAY {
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

    /// How many dates to forecast, of which the table has rows for the first `planned`.
    fn dates_ahead(&self, panel: &Panel, planned: usize) -> Result<usize> {
        let most = panel.period.count(MAX_DAYS as f64);
        let ahead =
            || (0..=most).map(|count| step(panel.period, panel.dates[0], panel.periods + count));
        let before = ahead().take_while(|&date| Some(date) < self.from).count();
        let days = self.horizon.micros() as f64 / calendar::DAY as f64;
        let wanted = [
            ("from", before + panel.period.count(days)),
            (
                "until",
                ahead().take_while(|&date| Some(date) <= self.until).count(),
            ),
            ("input", planned),
        ];
        match wanted.into_iter().max_by_key(|own| own.1) {
            Some((parameter, count)) if count > most => Err(Error::failed(format!(
                "the forecast would run for more than two years, the limit, after the last KPI on {}",
                panel.dates[panel.periods - 1]
            ))
            .fix("plan for earlier dates, bring the data up to date, or remove the table's last rows")
            .about(parameter)),
            longest => Ok(longest.map_or(0, |own| own.1)),
        }
    }

    /// `None` without rows. `notes` gets what was filled in.
    fn arrange_noting(&self, rows: LazyFrame, notes: &mut Vec<String>) -> Result<Option<Panel>> {
        self.check()?;
        let Some(mut placed) = Placed::new(&frame::collect(rows)?)? else {
            return Ok(None);
        };
        let planned = placed.split_off_planned();
        placed.require_dates(self.fill_missing_dates)?;
        let periods = placed.dates.len();
        let mut panel = placed.into_panel(periods, notes)?;
        panel.blank_unfinished(notes);
        panel.extend(self.dates_ahead(&panel, planned.dates)?);
        planned.apply(&mut panel, notes);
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
    const REVISION: u32 = 2;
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
        if panel.has_planned_spend() {
            findings.headlines.push(format!(
                "The rows from {} on have no KPI yet, so their spend counts as planned, and not as history.",
                panel.dates[panel.periods]
            ));
        }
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
}
