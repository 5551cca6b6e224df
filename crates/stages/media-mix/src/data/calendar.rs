//! From one number a row to every series on every date.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::chrono::{Datelike, Months, NaiveDate, TimeDelta};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, list, quoted};
use marketkit_core::{Error, Result, Span, calendar, frame, require_fields};

use super::{Channel, Control, Grid, Panel, Period, Role, days, fields, floats, holidays};
use crate::interval::mean;

pub(super) const DEFAULT_HORIZON: Span = Span::days(91);
const MOST_PERIODS: usize = 4_000;
const MOST_CELLS: usize = 5_000_000;
const MOST_SERIES: usize = 300;
/// Of the lowest KPI before the last periods.
const UNFINISHED: f64 = 0.6;
/// Of the KPI, as a share and in all. Each is a parameter to sample.
const MOST_MISSING: (f64, f64) = (0.35, 5_000.0);

/// Puts rows on a regular calendar of days, weeks or months, and extends it for a forecast.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub(super) holidays: Vec<String>,
    pub(super) horizon: Span,
    pub(super) fill_missing_dates: bool,
}

impl Default for Calendar {
    fn default() -> Self {
        Self::new()
    }
}

/// Rows in their places. A cell is `None` without a row, and `Some(None)` where the row is empty.
struct Placed {
    dates: Vec<NaiveDate>,
    period: Period,
    geos: Vec<String>,
    series: BTreeMap<(Role, String), Grid<Option<Option<f64>>>>,
}

impl Calendar {
    /// No holidays, and a forecast of 13 weeks.
    pub fn new() -> Self {
        Self { holidays: Vec::new(), horizon: DEFAULT_HORIZON, fill_missing_dates: false }
    }

    /// Each is a name such as `easter`, a day of each year such as `12-26`, a date, or two of those with `..` between them.
    pub fn holidays(self, holidays: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { holidays: holidays.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn horizon(self, horizon: Span) -> Self {
        Self { horizon, ..self }
    }

    /// Whether a date without a row had no spend and an unknown KPI. Otherwise it is an error.
    pub fn fill_missing_dates(self, fill_missing_dates: bool) -> Self {
        Self { fill_missing_dates, ..self }
    }

    /// `rows` are from [`crate::Columns::collect`].
    pub fn arrange(&self, rows: impl IntoLazy) -> Result<Panel> {
        let panel = self.arrange_noting(rows.lazy(), &mut Vec::new())?;
        panel.ok_or_else(|| Error::failed("there are no rows").fix("check that the table has rows below its header"))
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.horizon.micros() > 731 * calendar::DAY {
            return Err(Error::usage("the forecast is for more than two years, the limit")
                .fix("use a shorter `horizon`")
                .about("horizon"));
        }
        self.holidays.iter().try_for_each(|holiday| holidays::days_in(holiday, 2000).map(drop))
    }

    /// `None` without rows. `notes` gets what was filled in.
    pub(super) fn arrange_noting(&self, rows: LazyFrame, notes: &mut Vec<String>) -> Result<Option<Panel>> {
        self.check()?;
        let Some(placed) = Placed::new(&frame::collect(rows)?)? else { return Ok(None) };
        placed.require_dates(self.fill_missing_dates)?;
        let periods = placed.dates.len();
        let mut panel = placed.into_panel(periods, notes)?;
        panel.blank_unfinished(notes);
        panel.extend(panel.period.count(self.horizon.micros() as f64 / calendar::DAY as f64));
        for holiday in &self.holidays {
            let years = panel.dates[0].year() - 1..=panel.dates[panel.dates.len() - 1].year() + 1;
            let spans: Vec<(NaiveDate, NaiveDate)> =
                years.filter_map(|year| holidays::days_in(holiday, year).transpose()).collect::<Result<_>>()?;
            let has_it = |&date: &NaiveDate| {
                let start = if panel.period == Period::Month { date.with_day(1).unwrap_or(date) } else { date };
                f64::from(spans.iter().any(|&(first, last)| first < step(panel.period, start, 1) && last >= start))
            };
            panel.controls.push(Control {
                name: holiday.clone(),
                values: vec![panel.dates.iter().map(has_it).collect(); panel.geos.len()],
            });
        }
        panel.controls.sort_by(|a, b| a.name.cmp(&b.name));
        panel.controls.dedup_by(|a, b| a.name == b.name);
        Ok(Some(panel))
    }
}

/// The date `count` periods after `first`. The last of a month stays the last.
fn step(period: Period, first: NaiveDate, count: usize) -> NaiveDate {
    let months = |date: NaiveDate| date.checked_add_months(Months::new(count as u32)).unwrap_or(date);
    match (period, first.succ_opt().filter(|next| next.day() == 1)) {
        (Period::Month, Some(next)) => months(next) - TimeDelta::days(1),
        (Period::Month, None) => months(first),
        _ => first + TimeDelta::days(count as i64 * period.days() as i64),
    }
}

/// Every date from the first of `given` to the last, by their usual gap.
fn regular(given: &[NaiveDate]) -> Result<(Period, Vec<NaiveDate>)> {
    let mut gaps: Vec<i64> = given.windows(2).map(|pair| (pair[1] - pair[0]).num_days()).collect();
    gaps.sort_unstable();
    let period = match gaps.get(gaps.len().saturating_sub(1) / 2) {
        Some(1) => Period::Day,
        Some(7) | None => Period::Week,
        Some(28..=31) => Period::Month,
        Some(days) => {
            return Err(Error::failed(format!("the dates are mostly {days} days apart"))
                .fix("give a row for each day, each week or each month"));
        }
    };
    let all: Vec<NaiveDate> = (0..=MOST_PERIODS + 731)
        .map(|count| step(period, given[0], count))
        .take_while(|date| Some(date) <= given.last())
        .collect();
    if all.len() > MOST_PERIODS + 731 {
        return Err(Error::failed(format!(
            "the dates run from {} to {}, and the limit is {MOST_PERIODS} {}s",
            given[0],
            given[given.len() - 1],
            period.noun()
        ))
        .fix("correct a mistyped year, or add days up to weeks"));
    }
    match given.iter().find(|date| all.binary_search(date).is_err()) {
        Some(odd) => Err(Error::failed(format!(
            "the dates are a {} apart from {}, but {odd} is out of step",
            period.noun(),
            given[0]
        ))
        .fix("date every row by the same day of its period")),
        None => Ok((period, all)),
    }
}

impl Placed {
    fn new(rows: &DataFrame) -> Result<Option<Self>> {
        require_fields(rows.schema(), &fields())?;
        let texts = |name: &str| Ok::<_, Error>(rows.column(name)?.str()?.iter());
        let labels = texts("geo")?.zip(texts("role")?).zip(texts("name")?);
        let cells = labels.zip(days(rows, "date")?).zip(floats(rows, "value")?).filter_map(
            |((((geo, role), name), date), value)| {
                let (role, _) = Role::ALL.into_iter().find(|(_, name)| Some(*name) == role)?;
                Some(super::Cell { date: date?, geo: geo?, role, name: name?, value })
            },
        );
        let cells: Vec<super::Cell> = cells.collect();
        let given = Vec::from_iter(cells.iter().map(|cell| cell.date).collect::<BTreeSet<_>>());
        if given.is_empty() {
            return Ok(None);
        }
        let ((period, dates), geos) =
            (regular(&given)?, Vec::from_iter(cells.iter().map(|cell| cell.geo).collect::<BTreeSet<_>>()));
        let names: BTreeSet<(Role, &str)> = cells.iter().map(|cell| (cell.role, cell.name)).collect();
        if names.len() > MOST_SERIES || names.len() * geos.len() * dates.len() > MOST_CELLS {
            let cause = format!(
                "{} series in {} on {} are past the limit of {MOST_SERIES} series and 5 million values",
                names.len(),
                counted(geos.len(), "geo"),
                counted(dates.len(), "date")
            );
            return Err(Error::failed(cause).fix("combine geos or channels, or add days up to weeks"));
        }
        let mut series: BTreeMap<(Role, &str), Grid<_>> =
            names.into_iter().map(|key| (key, vec![vec![None; dates.len()]; geos.len()])).collect();
        let mut repeats = BTreeSet::new();
        for cell in &cells {
            let (geo, date) =
                (geos.partition_point(|geo| *geo < cell.geo), dates.partition_point(|date| *date < cell.date));
            repeats.extend(
                series
                    .get_mut(&(cell.role, cell.name))
                    .and_then(|grid| grid[geo][date].replace(cell.value))
                    .map(|_| (cell.date, cell.geo)),
            );
        }
        if let Some((date, geo)) = repeats.first() {
            let place = if geos.len() > 1 { format!(" in {}", quoted(geo)) } else { String::new() };
            return Err(Error::failed(format!("the date {date} is repeated{place} ({} in all)", counted(repeats.len(), "repeated date")))
                .fix("keep one row for each date; if the rows are of several regions, give the source a `geo` field (--map media.geo=COLUMN)"));
        }
        let series = series.into_iter().map(|((role, name), grid)| ((role, name.to_owned()), grid)).collect();
        Ok(Some(Self { dates, period, geos: geos.into_iter().map(str::to_owned).collect(), series }))
    }

    fn place(&self, geo: usize, date: usize) -> String {
        format!(
            "{}{}",
            self.dates[date],
            if self.geos.len() > 1 { format!(" in {}", quoted(&self.geos[geo])) } else { String::new() }
        )
    }

    fn cells(&self) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
        let geos = self.geos.len();
        (0..self.dates.len()).flat_map(move |date| (0..geos).map(move |geo| (geo, date)))
    }

    fn require_dates(&self, may_fill: bool) -> Result<()> {
        let missing =
            self.cells().filter(|&(geo, date)| !may_fill && self.series.values().all(|grid| grid[geo][date].is_none()));
        match missing.clone().count() {
            0 => Ok(()),
            count => Err(Error::failed(format!(
                "there is no row for {}, such as {}, so the spend then is not known",
                counted(count, self.period.noun()),
                list(missing.take(3).map(|(geo, date)| self.place(geo, date)))
            ))
            .fix("add the rows, with an empty KPI if that is not known (`marketkit rejects` lists unreadable ones); if nothing was spent, set `fill_missing_dates = true`")
            .about("fill_missing_dates")),
        }
    }

    /// The first `periods` dates have data.
    fn into_panel(self, periods: usize, notes: &mut Vec<String>) -> Result<Panel> {
        let of = |wanted: Role| {
            self.series.iter().filter(move |((role, _), _)| *role == wanted).map(|((_, name), grid)| (name, grid))
        };
        let first = |grid: &Grid<Option<Option<f64>>>, test: &dyn Fn(f64) -> bool| {
            self.cells().find(|&(geo, date)| grid[geo][date].flatten().is_some_and(test))
        };
        for ((role, name), grid) in &self.series {
            if let Some((geo, date)) = first(grid, &|value| value.abs() >= 1e15) {
                return Err(Error::failed(format!("{} is 10^15 or more on {}", quoted(name), self.place(geo, date)))
                    .fix("correct the cell"));
            }
            if let Some((geo, date)) =
                first(grid, &|value| value < 0.0).filter(|_| !matches!(role, Role::Kpi | Role::Control))
            {
                return Err(Error::failed(format!(
                    "the {} of {} is negative on {}",
                    role.name(),
                    quoted(name),
                    self.place(geo, date)
                ))
                .fix("take a credit or refund off the period in which the ads ran, or set the cell to 0"));
            }
        }
        let (kpi_name, kpi) = of(Role::Kpi).next().ok_or_else(|| {
            Error::failed("no row has the role `kpi`").fix("collect the rows with the stage `media_rows`")
        })?;
        let kpi: Grid<Option<f64>> =
            kpi.iter().map(|values| values.iter().map(|value| value.flatten()).collect()).collect();
        match kpi.iter().flat_map(|values| &values[..periods]).filter(|value| value.is_none()).count() {
            0 => {}
            unknown if unknown as f64 > (MOST_MISSING.0 * (periods * kpi.len()) as f64).min(MOST_MISSING.1) => {
                return Err(Error::failed(format!(
                    "the KPI {} is missing on {unknown} of {}",
                    quoted(kpi_name),
                    counted(periods * kpi.len(), "row")
                ))
                .fix("keep to the dates and geos that have it"));
            }
            unknown => notes.push(format!(
                "The KPI is missing on {}. The model estimates it there, and still uses the spend.",
                counted(unknown, "row")
            )),
        }

        for (name, grid) in of(Role::Spend) {
            let absent: Vec<usize> = self
                .cells()
                .filter(|&(geo, date)| date < periods && grid[geo][date].is_none() && kpi[geo][date].is_some())
                .map(|(_, date)| date)
                .collect();
            notes.extend(absent.iter().min().zip(absent.iter().max()).map(|(&first, &last)| {
                format!(
                    "{} lacks {} between {} and {}, and counts as no spend there.",
                    quoted(name),
                    counted(absent.len(), "row"),
                    self.dates[first],
                    self.dates[last]
                )
            }));
        }
        let mut note_empty = |name: &str, grid: &Grid<Option<Option<f64>>>, treatment: &str| {
            if let empty @ 1.. = grid.iter().flatten().filter(|cell| **cell == Some(None)).count() {
                notes.push(format!("{} is empty on {}, and {treatment}.", quoted(name), counted(empty, "row")));
            }
        };
        let zeros = |grid: &Grid<Option<Option<f64>>>| {
            grid.iter()
                .map(|values| values.iter().map(|value| value.flatten().unwrap_or(0.0)).collect())
                .collect::<Grid>()
        };
        let mut channels = Vec::new();
        for (name, grid) in of(Role::Spend) {
            note_empty(name, grid, "counts as no spend");
            let exposure = self
                .series
                .get(&(Role::Exposure, name.clone()))
                .filter(|exposure| first(exposure, &|value| value > 0.0).is_some());
            if let Some((geo, date)) = exposure.and_then(|exposure| {
                self.cells().find(|&(geo, date)| {
                    exposure[geo][date].flatten().is_none() && grid[geo][date].flatten() > Some(0.0)
                })
            }) {
                return Err(Error::failed(format!(
                    "{} has spend but no exposure on {}",
                    quoted(name),
                    self.place(geo, date)
                ))
                .fix("fill it in, or model the channel by its spend alone"));
            }
            channels.push(Channel {
                name: name.clone(),
                is_paid: true,
                spend: zeros(grid),
                exposure: zeros(exposure.unwrap_or(grid)),
            });
        }
        for (name, grid) in of(Role::Organic) {
            note_empty(name, grid, "counts as 0");
            channels.push(Channel {
                name: name.clone(),
                is_paid: false,
                spend: vec![vec![0.0; self.dates.len()]; self.geos.len()],
                exposure: zeros(grid),
            });
        }
        channels.sort_by(|a, b| a.name.cmp(&b.name));
        for (name, grid) in of(Role::Value) {
            if let Some(geo) = grid.iter().position(|values| values.iter().all(|value| value.flatten().is_none())) {
                return Err(Error::failed(format!(
                    "{} is empty on every date of the geo {}",
                    quoted(name),
                    quoted(&self.geos[geo])
                ))
                .fix("fill it in, or give `value` as a number"));
            }
        }
        let mut filled = |name: &String, grid: &Grid<Option<Option<f64>>>| {
            let is_flag = first(grid, &|value| value != 0.0 && value != 1.0).is_none();
            note_empty(name, grid, if is_flag { "counts as 0" } else { "takes the value before" });
            if is_flag { zeros(grid) } else { grid.iter().map(|values| carried_forward(values)).collect() }
        };
        let value = of(Role::Value).next().map(|(name, grid)| filled(name, grid));
        let controls =
            of(Role::Control).map(|(name, grid)| Control { name: name.clone(), values: filled(name, grid) }).collect();
        Ok(Panel {
            kpi_name: kpi_name.clone(),
            dates: self.dates,
            periods,
            period: self.period,
            geos: self.geos,
            kpi,
            value,
            channels,
            controls,
        })
    }
}

fn carried_forward(values: &[Option<Option<f64>>]) -> Vec<f64> {
    let mut last = values.iter().find_map(|value| value.flatten()).unwrap_or(0.0);
    let next = |value: &Option<Option<f64>>| {
        last = value.flatten().unwrap_or(last);
        last
    };
    values.iter().map(next).collect()
}

impl Panel {
    /// From a table as [`Panel::table`] gives it. `None` without rows.
    pub fn read(table: impl IntoLazy) -> Result<Option<Self>> {
        let rows = frame::collect(table.lazy())?;
        let Some(placed) = Placed::new(&rows)? else { return Ok(None) };
        let future = rows.column("is_future").map_or(Ok(rows.clear()), |is_future| rows.filter(is_future.bool()?))?;
        let first = days(&future, "date")?.into_iter().flatten().min();
        let periods = placed.dates.partition_point(|&date| first.is_none_or(|first| date < first));
        if periods == 0 { Ok(None) } else { placed.into_panel(periods, &mut Vec::new()).map(Some) }
    }

    /// An export often ends in a period that is not over, or in dates whose KPI is still 0.
    fn blank_unfinished(&mut self, notes: &mut Vec<String>) {
        let Some(settled) = self.periods.checked_sub(4).filter(|&settled| settled >= 16) else { return };
        let total = |period: usize| self.kpi.iter().map(|kpi| kpi[period]).sum::<Option<f64>>();
        let lowest = (0..settled).filter_map(total).reduce(f64::min).unwrap_or(0.0);
        let is_low = |period: &usize| lowest > 0.0 && total(*period).is_some_and(|total| total < UNFINISHED * lowest);
        if let Some(first) = (settled..self.periods).rev().take_while(is_low).last() {
            self.kpi.iter_mut().for_each(|kpi| kpi[first..].fill(None));
            notes.push(format!(
                "From {} the KPI is far below any before it, as if that {} were not over, so it counts as unknown.",
                self.dates[first],
                self.period.noun()
            ));
        }
    }

    /// Adds dates to forecast, on which spend runs at its mean of the last quarter a flag that has lately changed at its overall mean,
    /// and the rest at its median of the last five periods.
    fn extend(&mut self, count: usize) {
        let (periods, length) = (self.periods, self.periods + count);
        let recent = periods.saturating_sub(self.period.count(91.0))..periods;
        self.dates = (0..length).map(|count| step(self.period, self.dates[0], count)).collect();
        self.kpi.iter_mut().for_each(|kpi| kpi.resize(length, None));
        for values in self.channels.iter_mut().flat_map(|channel| channel.spend.iter_mut().chain(&mut channel.exposure))
        {
            values.resize(length, mean(values[recent.clone()].iter().copied()));
        }
        for values in self.controls.iter_mut().map(|control| &mut control.values).chain(&mut self.value).flatten() {
            let mut last = values[periods.saturating_sub(5)..].to_vec();
            last.sort_by(f64::total_cmp);
            let comes_and_goes = values.iter().all(|&value| value == 0.0 || value == 1.0)
                && values[recent.clone()].windows(2).any(|pair| pair[0] != pair[1]);
            values.resize(length, if comes_and_goes { mean(values.iter().copied()) } else { last[last.len() / 2] });
        }
    }
}
