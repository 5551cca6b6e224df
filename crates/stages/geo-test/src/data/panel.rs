//! The table of [`History`](super::History), as the later stages read it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use marketkit_core::prelude::*;

use super::cadence::Period;
use crate::model::window::{Series, Split, Window};
use crate::shown::named;

pub(crate) const HISTORY: TableParameter =
    TableParameter::input("input", "The table of `geo_history`.");
pub(super) const PHASES: [&str; 3] = ["before", "test", "cool_down"];
/// The fewest periods before a test from which its error can be judged.
pub(super) const MIN_BEFORE: usize = 8;

/// Geos that get the same treatment.
#[derive(Clone)]
pub(crate) struct Cell {
    pub name: String,
    pub geos: Vec<usize>,
}

impl Cell {
    /// This cell against those of `count` geos that are in none of `cells`.
    pub fn split(&self, cells: &[Self], count: usize) -> Split {
        let is_untreated = |geo: &usize| !cells.iter().any(|own| own.geos.contains(geo));
        Split::among(self.geos.clone(), (0..count).filter(is_untreated))
    }

    /// From the name of each treated geo's cell.
    pub(super) fn gather(cell_of: BTreeMap<usize, String>) -> Vec<Self> {
        let mut cells = BTreeMap::<String, Vec<usize>>::new();
        cell_of
            .into_iter()
            .for_each(|(geo, cell)| cells.entry(cell).or_default().push(geo));
        cells
            .into_iter()
            .map(|(name, geos)| Self { name, geos })
            .collect()
    }
}

pub(crate) struct Panel {
    pub periods: Vec<Period>,
    /// The one name of a single series is empty.
    pub geos: Vec<String>,
    pub kpi: Series,
    /// `None` where no row has any.
    pub spend: Option<Vec<Vec<f64>>>,
    pub cells: Vec<Cell>,
    /// The periods of changed spend. Those that follow are the cool-down.
    pub test: Range<usize>,
    /// The periods that the test still has to run, without its cool-down and with it.
    pub to_come: [usize; 2],
    /// The share of the days of changed spend that the data has.
    pub known_share: f64,
}

impl Panel {
    pub fn input() -> Input {
        let typed = [
            ("date", FieldType::Timestamp),
            ("last_day", FieldType::Timestamp),
            ("geo", FieldType::Text),
            ("cell", FieldType::Text),
            ("phase", FieldType::Text),
            ("kpi", FieldType::Float),
            ("spend", FieldType::Float),
            ("planned_start", FieldType::Timestamp),
            ("planned_end", FieldType::Timestamp),
            ("planned_measured_to", FieldType::Timestamp),
        ];
        Input::of(
            "input",
            typed.map(|(name, kind)| Field::new(name, kind)).into(),
        )
    }

    pub fn read(inputs: &Tables<LazyFrame>) -> Result<Self> {
        let rows = inputs.get("input")?.into_rows()?;
        require_fields(&frame::columns_of(&rows), &Self::input().fields)?;
        let damaged = || {
            Error::failed("the history does not have one KPI for each geo and date, with enough dates before the test")
                .fix("give this step the table of the stage `geo_history` as it is")
        };
        let (firsts, lasts) = (frame::days(&rows, "date")?, frame::days(&rows, "last_day")?);
        let (names, cells, phases) = (
            frame::texts(&rows, "geo")?,
            frame::texts(&rows, "cell")?,
            frame::texts(&rows, "phase")?,
        );
        let (values, costs) = (frame::floats(&rows, "kpi")?, frame::floats(&rows, "spend")?);
        let dated = |row: usize| {
            Some((
                Period {
                    first: firsts[row]?,
                    last: lasts[row]?,
                },
                phases[row]?,
            ))
        };
        let dated: Vec<(Period, &str)> = (0..rows.height())
            .map(dated)
            .collect::<Option<_>>()
            .ok_or_else(damaged)?;
        let calendar = Vec::from_iter(BTreeSet::from_iter(&dated));
        let geos = Vec::from_iter(BTreeSet::from_iter(&names));

        let mut kpi = vec![vec![f64::NAN; calendar.len()]; geos.len()];
        let (mut spend, mut cell_of) =
            (vec![vec![0.0; calendar.len()]; geos.len()], BTreeMap::new());
        for row in 0..rows.height() {
            let geo = geos.partition_point(|own| **own < names[row]);
            let period = calendar.partition_point(|own| **own < dated[row]);
            kpi[geo][period] = values[row].ok_or_else(damaged)?;
            spend[geo][period] = costs[row].unwrap_or(0.0);
            cell_of.extend(cells[row].map(|cell| (geo, cell.to_owned())));
        }
        let [before, test, _] =
            PHASES.map(|phase| calendar.iter().filter(|own| own.1 == phase).count());
        let is_whole = rows.height() == geos.len() * calendar.len()
            && kpi.iter().flatten().all(|own| own.is_finite());
        if !is_whole || (before < MIN_BEFORE && rows.height() > 0) {
            return Err(damaged());
        }
        let periods: Vec<Period> = calendar.iter().map(|own| own.0).collect();
        let planned = |name: &str| -> Result<Option<i32>> {
            Ok(frame::days(&rows, name)?.into_iter().flatten().max())
        };
        let to_come = |name: &str| -> Result<usize> {
            let count = |(day, last): (i32, &Period)| match open_days(&periods, last.last + 1, day)
                .count()
            {
                0 => 0,
                days => (days as f64 / f64::from(last.days())).round().max(1.0) as usize,
            };
            Ok(planned(name)?.zip(periods.last()).map_or(0, count))
        };
        let days = periods.iter().filter(|own| own.days() == 1);
        Ok(Self {
            geos: geos
                .iter()
                .map(|name| name.unwrap_or_default().to_owned())
                .collect(),
            kpi: Series {
                geos: kpi,
                weekdays: days.map(|own| own.first.rem_euclid(7) as usize).collect(),
            },
            spend: costs.iter().any(Option::is_some).then_some(spend),
            cells: Cell::gather(cell_of),
            test: before..before + test,
            to_come: [to_come("planned_end")?, to_come("planned_measured_to")?],
            known_share: known_share(&periods, planned("planned_start")?, planned("planned_end")?),
            periods,
        })
    }

    /// Whether the data ends before the test or its cool-down does.
    pub fn is_running(&self) -> bool {
        self.to_come[1] > 0
    }

    /// The periods of the test and its cool-down.
    pub fn measured(&self) -> Range<usize> {
        self.test.start..self.periods.len()
    }

    /// The cells that can be read out: none before the test has begun.
    pub fn started_cells(&self) -> &[Cell] {
        if self.test.is_empty() {
            &[]
        } else {
            &self.cells
        }
    }

    /// `None` before the test has begun.
    pub fn window(&self) -> Option<Window<'_>> {
        (!self.test.is_empty())
            .then(|| Window::new(&self.kpi, self.test.start, self.measured().len()))
    }

    /// A cell against the geos that are in no cell.
    pub fn split(&self, cell: &Cell) -> Split {
        cell.split(&self.cells, self.geos.len())
    }

    /// The KPI of `geos` in `periods`.
    pub fn total(&self, geos: &[usize], periods: Range<usize>) -> f64 {
        geos.iter()
            .flat_map(|&geo| &self.kpi.geos[geo][periods.clone()])
            .sum()
    }

    /// The same for one geo and period.
    pub fn level(&self, geos: &[usize], periods: Range<usize>) -> f64 {
        self.total(geos, periods.clone()) / (geos.len() * periods.len()) as f64
    }

    /// None for a single series.
    pub fn names(&self, geos: &[usize]) -> Vec<&str> {
        geos.iter()
            .map(|&geo| self.geos[geo].as_str())
            .filter(|name| !name.is_empty())
            .collect()
    }

    /// `geos` for a sentence.
    pub fn place(&self, geos: &[usize]) -> String {
        match self.names(geos).as_slice() {
            [] => "the whole market".into(),
            names if names.len() > 6 => words::counted(names.len(), "geo"),
            names => named(names),
        }
    }

    /// Such as `4 weeks`.
    pub fn length(&self, periods: usize) -> String {
        words::counted(
            periods,
            self.periods.first().map_or("day", |own| own.noun()),
        )
    }

    /// A chart's `title`, with the cell where there are several.
    pub fn titled(&self, title: &str, cell: &Cell) -> String {
        if self.cells.len() > 1 {
            format!("{title}: {}", cell.name)
        } else {
            title.into()
        }
    }
}

/// The days from `first` to `last`, but for weekdays that no period has, as when shops are closed.
fn open_days(periods: &[Period], first: i32, last: i32) -> impl Iterator<Item = i32> + Clone {
    let days = periods.iter().flat_map(|own| own.first..=own.last);
    let weekdays = BTreeSet::from_iter(days.map(|day| day.rem_euclid(7)));
    (first..=last).filter(move |day| weekdays.contains(&day.rem_euclid(7)))
}

/// Of the open days from `start` to `end`, the share in `periods`.
fn known_share(periods: &[Period], start: Option<i32>, end: Option<i32>) -> f64 {
    let Some((start, last)) = start.zip(periods.last().map(|own| own.last)) else {
        return 1.0;
    };
    let days = open_days(periods, start, end.map_or(last, |end| end.min(last)));
    let is_known =
        |day: &i32| periods[periods.partition_point(|own| own.last < *day)].first <= *day;
    days.clone().filter(is_known).count() as f64 / days.count().max(1) as f64
}
