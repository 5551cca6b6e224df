//! From one number a row to every series on every date, with the gaps refused or filled.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, quoted};

use super::ahead::Planned;
use super::dates::regular;
use super::{Channel, Control, Grid, Panel, Period, Role, days, fields, floats, in_geo};

const MAX_CELLS: usize = 5_000_000;
const MAX_SERIES: usize = 300;
/// Of the KPI, as a share and in all. Each is a parameter to sample.
const MAX_MISSING: (f64, f64) = (0.35, 5_000.0);

/// A cell is `None` without a row, and `Some(None)` where the row is empty.
type Cells = Grid<Option<Option<f64>>>;

/// Rows in their places.
pub(super) struct Placed {
    pub dates: Vec<NaiveDate>,
    period: Period,
    geos: Vec<String>,
    series: BTreeMap<(Role, String), Cells>,
}

impl Placed {
    pub fn new(rows: &DataFrame) -> Result<Option<Self>> {
        require_fields(rows.schema(), &fields())?;
        let texts = |name: &str| Ok::<_, Error>(rows.column(name)?.str()?.iter());
        let labels = texts("geo")?.zip(texts("role")?).zip(texts("name")?);
        let cells = labels
            .zip(days(rows, "date")?)
            .zip(floats(rows, "value")?)
            .filter_map(|((((geo, role), name), date), value)| {
                let (role, _) = Role::ALL
                    .into_iter()
                    .find(|(_, name)| Some(*name) == role)?;
                Some(super::Cell {
                    date: date?,
                    geo: geo?,
                    role,
                    name: name?,
                    value,
                })
            });
        let cells: Vec<super::Cell> = cells.collect();
        let given = Vec::from_iter(cells.iter().map(|cell| cell.date).collect::<BTreeSet<_>>());
        if given.is_empty() {
            return Ok(None);
        }
        let (period, dates) = regular(&given)?;
        let geos = Vec::from_iter(cells.iter().map(|cell| cell.geo).collect::<BTreeSet<_>>());
        let names: BTreeSet<(Role, &str)> =
            cells.iter().map(|cell| (cell.role, cell.name)).collect();
        if names.len() > MAX_SERIES || names.len() * geos.len() * dates.len() > MAX_CELLS {
            let cause = format!(
                "{} series in {} on {} are past the limit of {MAX_SERIES} series and 5 million values",
                names.len(),
                counted(geos.len(), "geo"),
                counted(dates.len(), "date")
            );
            return Err(
                Error::failed(cause).fix("combine geos or channels, or add days up to weeks")
            );
        }
        let mut series: BTreeMap<(Role, &str), Grid<_>> = names
            .into_iter()
            .map(|key| (key, vec![vec![None; dates.len()]; geos.len()]))
            .collect();
        let mut repeats = BTreeSet::new();
        for cell in &cells {
            let (geo, date) = (
                geos.partition_point(|geo| *geo < cell.geo),
                dates.partition_point(|date| *date < cell.date),
            );
            if series
                .get_mut(&(cell.role, cell.name))
                .and_then(|grid| grid[geo][date].replace(cell.value))
                .is_some()
            {
                repeats.insert((cell.date, cell.geo));
            }
        }
        if let Some((date, geo)) = repeats.first() {
            let place = in_geo(geo, geos.len());
            return Err(Error::failed(format!("the date {date} is repeated{place} ({} in all)", counted(repeats.len(), "repeated date")))
                .fix("keep one row for each date; if the rows are of several regions, give the source a `geo` field (--map media.geo=COLUMN)"));
        }
        let series = series
            .into_iter()
            .map(|((role, name), grid)| ((role, name.to_owned()), grid))
            .collect();
        let placed = Self {
            dates,
            period,
            geos: geos.into_iter().map(str::to_owned).collect(),
            series,
        };
        placed.check_values().map(|()| Some(placed))
    }

    fn place(&self, geo: usize, date: usize) -> String {
        format!(
            "{}{}",
            self.dates[date],
            in_geo(&self.geos[geo], self.geos.len())
        )
    }

    fn of(&self, wanted: Role) -> impl Iterator<Item = (&String, &Cells)> {
        self.series
            .iter()
            .filter(move |((role, _), _)| *role == wanted)
            .map(|((_, name), grid)| (name, grid))
    }

    fn cells(&self) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
        let geos = self.geos.len();
        (0..self.dates.len()).flat_map(move |date| (0..geos).map(move |geo| (geo, date)))
    }

    pub fn require_dates(&self, may_fill: bool) -> Result<()> {
        let missing = self.cells().filter(|&(geo, date)| {
            !may_fill && self.series.values().all(|grid| grid[geo][date].is_none())
        });
        match missing.clone().count() {
            0 if may_fill => Ok(()),
            0 => self.require_last_spend(),
            count => Err(Error::failed(format!(
                "there is no row for {}, such as {}, so the spend then is not known",
                counted(count, self.period.noun()),
                list(missing.take(3).map(|(geo, date)| self.place(geo, date)))
            ))
            .fix("add the rows, with an empty KPI if that is not known (`marketkit rejects` lists unreadable ones); if nothing was spent, set `fill_missing_dates = true`")
            .about("fill_missing_dates")),
        }
    }

    /// A channel whose rows stop before the KPI's do has more likely been exported earlier than
    /// switched off, unless it has paused as long before.
    fn require_last_spend(&self) -> Result<()> {
        let dates_of = |grid: &Cells| -> Vec<usize> {
            (0..self.dates.len())
                .filter(|&date| grid.iter().any(|values| values[date].flatten().is_some()))
                .collect()
        };
        let Some(end) = self
            .of(Role::Kpi)
            .filter_map(|(_, grid)| dates_of(grid).last().copied())
            .max()
        else {
            return Ok(());
        };
        for (name, grid) in self.of(Role::Spend) {
            let dates = dates_of(grid);
            let longest_pause = dates
                .windows(2)
                .map(|pair| pair[1] - pair[0] - 1)
                .max()
                .unwrap_or(0);
            if let Some(&last) = dates.last().filter(|&&last| last + longest_pause < end) {
                let cause = format!(
                    "the spend of {} stops on {}, {} before the KPI does, so it is not known after that",
                    quoted(name),
                    self.dates[last],
                    counted(end - last, self.period.noun())
                );
                return Err(Error::failed(cause)
                    .fix("export it up to the same date; if nothing was spent, write 0 or set `fill_missing_dates = true`")
                    .about("fill_missing_dates"));
            }
        }
        Ok(())
    }

    /// The first cell whose value passes `test`.
    fn first(&self, grid: &Cells, test: &dyn Fn(f64) -> bool) -> Option<(usize, usize)> {
        self.cells()
            .find(|&(geo, date)| grid[geo][date].flatten().is_some_and(test))
    }

    fn check_values(&self) -> Result<()> {
        for ((role, name), grid) in &self.series {
            if let Some((geo, date)) = self.first(grid, &|value| value.abs() >= 1e15) {
                return Err(Error::failed(format!(
                    "{} is 10^15 or more on {}",
                    quoted(name),
                    self.place(geo, date)
                ))
                .fix("correct the cell"));
            }
            if let Some((geo, date)) = self
                .first(grid, &|value| value < 0.0)
                .filter(|_| !matches!(role, Role::Kpi | Role::Control))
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
        Ok(())
    }

    /// Takes off the dates after the last KPI, which are planned and not history. A spreadsheet's
    /// formula gives those a KPI of 0.
    pub fn split_off_planned(&mut self) -> Planned {
        let Some((_, kpi)) = self.of(Role::Kpi).next() else {
            return Planned::default();
        };
        let on = |date: usize| kpi.iter().filter_map(move |values| values[date].flatten());
        let is_zero = |date: usize| on(date).all(|value| value == 0.0);
        let after_last = |has_kpi: &dyn Fn(usize) -> bool| {
            let last = (0..self.dates.len()).rfind(|&date| has_kpi(date));
            last.map_or(self.dates.len(), |last| last + 1)
        };
        let mut periods = after_last(&|date| !is_zero(date));
        if (0..periods).any(|date| on(date).next().is_some() && is_zero(date)) {
            periods = after_last(&|date| on(date).next().is_some());
        }
        let dates = self.dates.split_off(periods).len();
        let mut series = BTreeMap::new();
        for (key, grid) in &mut self.series {
            let ahead = |values: &mut Vec<Option<Option<f64>>>| {
                Vec::from_iter(values.split_off(periods).into_iter().map(Option::flatten))
            };
            series.insert(key.clone(), grid.iter_mut().map(ahead).collect());
        }
        // A channel or a category that only the planned rows have is nothing to fit.
        let mut new_channels = Vec::new();
        self.series.retain(|(role, name), grid| {
            let mut cells = grid.iter().flatten();
            let is_new = match role {
                Role::Control => name.contains('=') && cells.all(|cell| *cell != Some(Some(1.0))),
                _ => cells.all(Option::is_none),
            };
            new_channels.extend((is_new && *role == Role::Spend).then(|| name.clone()));
            dates == 0 || !is_new
        });
        Planned {
            dates,
            series,
            new_channels,
        }
    }

    /// The first `periods` dates have data.
    pub fn into_panel(self, periods: usize, notes: &mut Vec<String>) -> Result<Panel> {
        let (kpi_name, kpi) = self.of(Role::Kpi).next().ok_or_else(|| {
            Error::failed("no row has the role `kpi`")
                .fix("collect the rows with the stage `media_rows`")
        })?;
        let kpi: Grid<Option<f64>> = kpi
            .iter()
            .map(|values| values.iter().map(|value| value.flatten()).collect())
            .collect();
        match kpi
            .iter()
            .flat_map(|values| &values[..periods])
            .filter(|value| value.is_none())
            .count()
        {
            0 => {}
            unknown
                if unknown as f64
                    > (MAX_MISSING.0 * (periods * kpi.len()) as f64).min(MAX_MISSING.1) =>
            {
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

        for (name, grid) in self.of(Role::Spend) {
            let absent: Vec<usize> = self
                .cells()
                .filter(|&(geo, date)| {
                    date < periods && grid[geo][date].is_none() && kpi[geo][date].is_some()
                })
                .map(|(_, date)| date)
                .collect();
            notes.extend(
                absent
                    .iter()
                    .min()
                    .zip(absent.iter().max())
                    .map(|(&first, &last)| {
                        format!(
                            "{} lacks {} between {} and {}, and counts as no spend there.",
                            quoted(name),
                            counted(absent.len(), "row"),
                            self.dates[first],
                            self.dates[last]
                        )
                    }),
            );
        }
        let mut note_empty = |name: &str, grid: &Cells, treatment: &str| {
            if let empty @ 1.. = grid
                .iter()
                .flatten()
                .filter(|cell| **cell == Some(None))
                .count()
            {
                notes.push(format!(
                    "{} is empty on {}, and {treatment}.",
                    quoted(name),
                    counted(empty, "row")
                ));
            }
        };
        let zeros = |grid: &Cells| {
            grid.iter()
                .map(|values| {
                    values
                        .iter()
                        .map(|value| value.flatten().unwrap_or(0.0))
                        .collect()
                })
                .collect::<Grid>()
        };
        let mut channels = Vec::new();
        for (name, grid) in self.of(Role::Spend) {
            note_empty(name, grid, "counts as no spend");
            let exposure = self
                .series
                .get(&(Role::Exposure, name.clone()))
                .filter(|exposure| self.first(exposure, &|value| value > 0.0).is_some());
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
        for (name, grid) in self.of(Role::Organic) {
            note_empty(name, grid, "counts as 0");
            channels.push(Channel {
                name: name.clone(),
                is_paid: false,
                spend: vec![vec![0.0; self.dates.len()]; self.geos.len()],
                exposure: zeros(grid),
            });
        }
        channels.sort_by(|a, b| a.name.cmp(&b.name));
        for (name, grid) in self.of(Role::Value) {
            if let Some(geo) = grid
                .iter()
                .position(|values| values.iter().all(|value| value.flatten().is_none()))
            {
                return Err(Error::failed(format!(
                    "{} is empty on every date of the geo {}",
                    quoted(name),
                    quoted(&self.geos[geo])
                ))
                .fix("fill it in, or give `value` as a number"));
            }
        }
        let mut filled = |name: &String, grid: &Cells| {
            let is_flag = self
                .first(grid, &|value| value != 0.0 && value != 1.0)
                .is_none();
            note_empty(
                name,
                grid,
                if is_flag {
                    "counts as 0"
                } else {
                    "takes the value before"
                },
            );
            if is_flag {
                zeros(grid)
            } else {
                grid.iter().map(|values| carried_forward(values)).collect()
            }
        };
        let value = self
            .of(Role::Value)
            .next()
            .map(|(name, grid)| filled(name, grid));
        let controls = self
            .of(Role::Control)
            .map(|(name, grid)| Control {
                name: name.clone(),
                values: filled(name, grid),
            })
            .collect();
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
    let mut last = values
        .iter()
        .find_map(|value| value.flatten())
        .unwrap_or(0.0);
    let next = |value: &Option<Option<f64>>| {
        last = value.flatten().unwrap_or(last);
        last
    };
    values.iter().map(next).collect()
}

impl Panel {
    /// From a table as [`Panel::table`] gives it. `None` without rows.
    pub fn read(table: impl IntoFrame) -> Result<Option<Self>> {
        let rows = table.into_rows()?;
        let Some(placed) = Placed::new(&rows)? else {
            return Ok(None);
        };
        let future = rows
            .column("is_future")
            .map_or(Ok(rows.clear()), |is_future| rows.filter(is_future.bool()?))?;
        let first = days(&future, "date")?.into_iter().flatten().min();
        let periods = placed
            .dates
            .partition_point(|&date| first.is_none_or(|first| date < first));
        if periods == 0 {
            Ok(None)
        } else {
            placed.into_panel(periods, &mut Vec::new()).map(Some)
        }
    }
}
