//! Series in their own units, laid out as a chart of lines.

use crate::findings::{Chart, Line};
use crate::{calendar, words};

type Points = Vec<(f64, f64)>;

/// One line of a [`Plot`].
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// The solid line, as x and y.
    pub points: Points,
    /// A second line of the same colour.
    pub dashed: Points,
    /// Points that are marked singly.
    pub marks: Points,
    /// The outline of a shaded area.
    pub band: Points,
}

impl Series {
    /// A solid line alone.
    pub fn new(name: &str, points: Points) -> Self {
        Self { name: name.into(), points, ..Self::default() }
    }

    fn all(&self) -> impl Iterator<Item = &(f64, f64)> {
        self.points.iter().chain(&self.dashed).chain(&self.band)
    }
}

/// The vertical scale starts at zero.
#[derive(Clone, Debug)]
pub struct Plot {
    series: Vec<Series>,
    given: usize,
    is_over_days: bool,
}

impl Plot {
    /// As many as colours can tell apart.
    pub const MAX_SERIES: usize = 8;

    /// Of too many series, those that reach highest are kept.
    pub fn over_numbers(mut series: Vec<Series>) -> Self {
        let (given, top) = (series.len(), |series: &Series| series.all().map(|point| point.1).fold(0.0, f64::max));
        if given > Self::MAX_SERIES {
            series.sort_by(|a, b| top(b).total_cmp(&top(a)));
            series.truncate(Self::MAX_SERIES);
        }
        Self { series, given, is_over_days: false }
    }

    /// Each x is a day's number.
    pub fn over_days(series: Vec<Series>) -> Self {
        Self { is_over_days: true, ..Self::over_numbers(series) }
    }

    /// Lays the series, which have the same days, on top of one another.
    pub fn stacked(mut self) -> Self {
        let mut floor: Points =
            self.series.first().map_or(Vec::new(), |first| first.points.iter().map(|&(x, _)| (x, 0.0)).collect());
        for series in &mut self.series {
            let top: Points =
                floor.iter().zip(series.points.drain(..)).map(|(floor, (x, y))| (x, floor.1 + y)).collect();
            series.band = top.iter().chain(floor.iter().rev()).copied().collect();
            floor = top;
        }
        self
    }

    /// The end of a caption, if some series are left out.
    pub fn showing(&self) -> String {
        if self.given > self.series.len() {
            format!(" Showing the largest {} of {}.", self.series.len(), self.given)
        } else {
            String::new()
        }
    }

    /// `None` unless the points differ in x.
    pub fn chart(&self) -> Option<Chart> {
        let points = || self.series.iter().flat_map(Series::all);
        let (first, last) = points()
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(first, last), point| (first.min(point.0), last.max(point.0)));
        if first >= last {
            return None;
        }
        let (first, last) = if self.is_over_days { (first, last) } else { (0.0, round_up(last)) };
        let top = round_up(points().map(|point| point.1).fold(0.0, f64::max));
        let place =
            |points: &Points| points.iter().map(|(x, y)| ((x - first) / (last - first), y.max(0.0) / top)).collect();
        let line = |series: &Series| Line {
            name: series.name.clone(),
            points: place(&series.points),
            dashed: place(&series.dashed),
            marks: place(&series.marks),
            band: place(&series.band),
        };
        let label = |x: f64| {
            if self.is_over_days { calendar::format_day(x as i32) } else { spell(x) }
        };
        Some(Chart::Lines {
            x_labels: [first, first.midpoint(last), last].map(label).into(),
            y_labels: [top, top / 2.0, 0.0].map(spell).into(),
            series: self.series.iter().map(line).collect(),
        })
    }
}

/// The next round number.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.max(1e-6).log10().floor());
    [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .map(|step| step * unit)
        .into_iter()
        .find(|&round| round >= value)
        .unwrap_or(10.0 * unit)
}

fn spell(round: f64) -> String {
    words::thousands((round * 1e8).round() / 1e8)
}
