//! Spend, outcomes and controls on one calendar.

mod ahead;
mod calendar;
mod columns;
pub(crate) mod dates;
pub(crate) mod holidays;
mod long_form;
mod placed;

use std::collections::BTreeSet;
use std::ops::Range;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::table::geo_key;
pub use calendar::Calendar;
pub use columns::Columns;

/// The geo of data that has none.
pub(crate) const ALL: &str = "all";

/// What a number in the long form is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Kpi,
    Value,
    Spend,
    Exposure,
    Organic,
    Control,
}

impl Role {
    const ALL: [(Self, &str); 6] = [
        (Self::Kpi, "kpi"),
        (Self::Value, "value"),
        (Self::Spend, "spend"),
        (Self::Exposure, "exposure"),
        (Self::Organic, "organic"),
        (Self::Control, "control"),
    ];

    fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Period {
    Day,
    Week,
    Month,
}

impl Period {
    pub fn days(self) -> f64 {
        [1.0, 7.0, 365.25 / 12.0][self as usize]
    }

    pub fn noun(self) -> &'static str {
        ["day", "week", "month"][self as usize]
    }

    /// How many make up `days`, and at least one.
    pub fn count(self, days: f64) -> usize {
        (days / self.days()).round().max(1.0) as usize
    }
}

/// For each geo, a value for each date.
type Grid<T = f64> = Vec<Vec<T>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Channel {
    pub name: String,
    pub is_paid: bool,
    pub spend: Grid,
    pub exposure: Grid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Control {
    pub name: String,
    pub values: Grid,
}

/// Every series on every date and geo, from [`Calendar::arrange`]. Channels, controls and geos are
/// in order of their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Panel {
    /// Those with data, then those to forecast.
    pub(crate) dates: Vec<NaiveDate>,
    /// How many dates have data.
    pub(crate) periods: usize,
    pub(crate) period: Period,
    pub(crate) geos: Vec<String>,
    pub(crate) kpi_name: String,
    pub(crate) kpi: Grid<Option<f64>>,
    /// What one unit of the KPI is worth, where it is not money itself.
    pub(crate) value: Option<Grid>,
    pub(crate) channels: Vec<Channel>,
    pub(crate) controls: Vec<Control>,
}

impl Channel {
    pub fn spend_in(&self, periods: Range<usize>) -> f64 {
        self.exact_spend(periods).to_f64()
    }

    pub fn exact_spend(&self, periods: Range<usize>) -> Money {
        self.spend
            .iter()
            .flat_map(|spend| &spend[periods.clone()])
            .map(|&spend| Money::from_f64(spend))
            .sum()
    }
}

impl Control {
    /// The same in every geo, as a holiday is.
    pub fn is_shared(&self) -> bool {
        self.values.iter().all(|values| *values == self.values[0])
    }
}

pub(crate) fn fields() -> Vec<Field> {
    let text = |name| Field::new(name, FieldType::Text);
    vec![
        Field::new("date", FieldType::Timestamp),
        text("geo"),
        text("role"),
        text("name"),
        Field::new("value", FieldType::Number),
    ]
}

pub(crate) fn date_column(dates: impl Iterator<Item = NaiveDate>) -> Column {
    Column::new("date".into(), dates.collect::<Vec<_>>())
}

/// The local days of a column of dates or times.
pub(crate) fn days(rows: &DataFrame, name: &str) -> Result<Vec<Option<NaiveDate>>> {
    let days = rows
        .clone()
        .lazy()
        .select([frame::named(name).dt().date()])
        .collect()?;
    Ok(days.columns()[0].date()?.as_date_iter().collect())
}

pub(crate) fn floats(rows: &DataFrame, name: &str) -> Result<Vec<Option<f64>>> {
    Ok(rows
        .column(name)?
        .strict_cast(&DataType::Float64)?
        .f64()?
        .iter()
        .map(|value| value.filter(|value| !value.is_nan()))
        .collect())
}

/// For a message, the geo if it is one of several.
fn in_geo(geo: &str, geos: usize) -> String {
    if geos > 1 {
        format!(" in {}", words::quoted(geo))
    } else {
        String::new()
    }
}

/// One number of the long form.
struct Cell<'a> {
    date: NaiveDate,
    geo: &'a str,
    role: Role,
    name: &'a str,
    value: Option<f64>,
}

fn long_table<'a>(cells: impl Iterator<Item = Cell<'a>> + Clone) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        date_column(cells.clone().map(|cell| cell.date)),
        frame::text_column("geo", cells.clone().map(|cell| cell.geo)),
        frame::text_column("role", cells.clone().map(|cell| cell.role.name())),
        frame::text_column("name", cells.clone().map(|cell| cell.name)),
        frame::float_column("value", cells.map(|cell| cell.value)),
    ])?)
}

impl Panel {
    /// Each geo's mean KPI.
    pub(crate) fn scales(&self) -> Result<Vec<f64>> {
        let scale = |(geo, kpi): (&String, &Vec<Option<f64>>)| {
            let known = kpi[..self.periods].iter().flatten().copied();
            let mean = crate::interval::mean(known.clone());
            let place = in_geo(geo, self.geos.len());
            let fault = if mean <= 0.0 {
                "is not above 0 on average"
            } else if known
                .clone()
                .all(|value| (value - mean).abs() <= mean * 1e-9)
            {
                "never changes"
            } else {
                return Ok(mean);
            };
            Err(Error::failed(format!(
                "the KPI {} {fault}{place}",
                words::quoted(&self.kpi_name)
            ))
            .fix("check that `kpi` names the right column, and leave out a geo that has no sales"))
        };
        self.geos.iter().zip(&self.kpi).map(scale).collect()
    }

    pub(crate) fn worth(&self, geo: usize, period: usize) -> f64 {
        self.value.as_ref().map_or(1.0, |value| value[geo][period])
    }

    /// The index of the channel called `name`, in any letter case.
    pub(crate) fn channel(&self, name: &str) -> Result<usize> {
        let names = self.channels.iter().map(|channel| &channel.name);
        let found = names.clone().position(|own| own == name).or_else(|| {
            names
                .clone()
                .position(|own| own.to_lowercase() == name.to_lowercase())
        });
        found.ok_or_else(|| {
            Error::usage(format!("there is no channel {}", words::quoted(name)))
                .fix(words::suggest(name, names))
        })
    }

    /// The geo called `name`, in any spelling that the table of ads and orders would take.
    pub(crate) fn geo(&self, name: &str) -> Option<usize> {
        let keys: [fn(&str) -> Option<String>; 4] = [
            |name| Some(name.into()),
            |name| Some(name.to_lowercase()),
            |name| geo_key(name, false),
            |name| geo_key(name, true),
        ];
        keys.into_iter().find_map(|key| {
            let wanted = Some(key(name)?);
            self.geos.iter().position(|own| key(own) == wanted)
        })
    }

    /// In order and once each. Without a name, all.
    pub(crate) fn geos_named(&self, names: &[String]) -> Result<Vec<usize>> {
        if names.is_empty() {
            return Ok((0..self.geos.len()).collect());
        }
        let geo = |name: &String| {
            self.geo(name).ok_or_else(|| {
                Error::usage(format!("there is no geo {}", words::quoted(name)))
                    .fix(words::suggest(name, &self.geos))
            })
        };
        let geos: BTreeSet<usize> = names.iter().map(geo).collect::<Result<_>>()?;
        Ok(Vec::from_iter(geos))
    }

    /// `date`, `geo`, `role`, `name`, `value`, and whether the date `is_future`. A KPI that is not
    /// known is null.
    pub fn table(&self) -> Result<DataFrame> {
        let mut series: Vec<(Role, &str, Grid<Option<f64>>)> =
            vec![(Role::Kpi, &self.kpi_name, self.kpi.clone())];
        let known = |grid: &Grid| {
            grid.iter()
                .map(|values| values.iter().copied().map(Some).collect())
                .collect()
        };
        series.extend(
            self.value
                .iter()
                .map(|value| (Role::Value, "value", known(value))),
        );
        for channel in &self.channels {
            series.extend(
                channel
                    .is_paid
                    .then(|| (Role::Spend, channel.name.as_str(), known(&channel.spend))),
            );
            let role = if channel.is_paid {
                Role::Exposure
            } else {
                Role::Organic
            };
            series.extend(
                (!channel.is_paid || channel.exposure != channel.spend)
                    .then(|| (role, channel.name.as_str(), known(&channel.exposure))),
            );
        }
        series.extend(
            self.controls
                .iter()
                .map(|control| (Role::Control, control.name.as_str(), known(&control.values))),
        );
        let cells = series.iter().flat_map(|(role, name, grid)| {
            let of_geo = move |(geo, values): (_, _)| {
                std::iter::zip(&self.dates, values).map(move |(&date, &value)| Cell {
                    date,
                    geo,
                    role: *role,
                    name,
                    value,
                })
            };
            self.geos
                .iter()
                .map(String::as_str)
                .zip(grid)
                .flat_map(of_geo)
        });
        let is_future: Vec<bool> = cells
            .clone()
            .map(|cell| {
                self.dates
                    .get(self.periods)
                    .is_some_and(|&first| cell.date >= first)
            })
            .collect();
        Ok(long_table(cells)?.hstack(&[Column::new("is_future".into(), is_future)])?)
    }
}
