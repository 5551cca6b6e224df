//! Exhibits as formats 1 and 2 stored them, with their figures as text and their lines as shares of
//! the chart's size.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::draw::{DataColumn, Exhibit, Values};
use super::spec::{Chart, Format, Kind};
use crate::calendar;

/// For `deserialize_with`: reads exhibits of any stored format.
pub fn exhibits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Exhibit>, D::Error> {
    let read = |stored: Value| match stored.get("data") {
        Some(_) => Exhibit::deserialize(stored),
        None => Stored::deserialize(stored).map(Stored::migrate),
    };
    Vec::deserialize(deserializer)?
        .into_iter()
        .map(read)
        .collect::<Result<_, _>>()
        .map_err(serde::de::Error::custom)
}

#[derive(Deserialize)]
struct Stored {
    title: String,
    caption: String,
    chart: Drawn,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Drawn {
    Bars {
        series: Vec<String>,
        groups: Vec<Part>,
    },
    Ranges {
        rows: Vec<Part>,
    },
    HeatMap {
        row_title: String,
        column_title: String,
        rows: Vec<String>,
        columns: Vec<String>,
        counts: Vec<Vec<f64>>,
    },
    Lines {
        x_labels: Vec<String>,
        y_labels: Vec<String>,
        series: Vec<Line>,
    },
    Flow {
        columns: Vec<Part>,
    },
    Table {
        columns: Vec<Part>,
        rows: Vec<Vec<String>>,
    },
}

/// The fields of any bar, group, range, heading, node or band.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    #[serde(alias = "title")]
    name: String,
    label: String,
    details: Vec<String>,
    numeric: bool,
    #[serde(alias = "nodes")]
    bars: Vec<Part>,
    bands: Vec<Part>,
    #[serde(alias = "height")]
    value: f64,
    #[serde(alias = "top", alias = "from_top")]
    low: f64,
    #[serde(alias = "to_top")]
    high: f64,
    marks: Vec<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    name: String,
    points: Vec<(f64, f64)>,
    dashed: Vec<(f64, f64)>,
    marks: Vec<(f64, f64)>,
    band: Vec<(f64, f64)>,
}

fn texts<T>(name: &str, rows: &[T], cell: impl Fn(&T) -> String) -> DataColumn {
    DataColumn {
        name: name.into(),
        values: Values::Texts(rows.iter().map(|row| Some(cell(row))).collect()),
    }
}

fn numbers<T, N: Into<Option<f64>>>(name: &str, rows: &[T], cell: impl Fn(&T) -> N) -> DataColumn {
    DataColumn {
        name: name.into(),
        values: Values::Numbers(rows.iter().map(|row| cell(row).into()).collect()),
    }
}

fn parse_number(label: &str) -> f64 {
    label.replace(',', "").parse().unwrap_or_default()
}

impl Stored {
    fn migrate(self) -> Exhibit {
        let new = |kind| Chart::new(kind, &self.title, &self.caption);
        let labelled = |chart: Chart| Chart {
            text: Some("figure".into()),
            ..chart.details(["details"])
        };
        let (chart, data) = match &self.chart {
            Drawn::Bars { series, groups } => {
                let bars = groups
                    .iter()
                    .flat_map(|group| series.iter().zip(&group.bars).map(move |bar| (group, bar)));
                let rows = Vec::from_iter(bars);
                let data = vec![
                    texts("name", &rows, |(group, _)| group.name.clone()),
                    texts("series", &rows, |(_, bar)| bar.0.clone()),
                    numbers("size", &rows, |(_, bar)| bar.1.value),
                    texts("figure", &rows, |(_, bar)| bar.1.label.clone()),
                    texts("details", &rows, |(group, _)| group.details.join(", ")),
                ];
                (
                    labelled(new(Kind::Bar).plot("name", ["size"]).series("series")),
                    data,
                )
            }
            Drawn::Ranges { rows } => {
                let marks = |row: &Part| {
                    if row.marks.is_empty() {
                        vec![row.low.midpoint(row.high)]
                    } else {
                        row.marks.clone()
                    }
                };
                let rows = Vec::from_iter(
                    rows.iter()
                        .flat_map(|row| marks(row).into_iter().map(move |mark| (row, mark))),
                );
                let data = vec![
                    texts("name", &rows, |(row, _)| row.name.clone()),
                    numbers("estimate", &rows, |(_, mark)| *mark),
                    numbers("lower", &rows, |(row, _)| row.low),
                    numbers("upper", &rows, |(row, _)| row.high),
                    texts("figure", &rows, |(row, _)| row.label.clone()),
                    texts("details", &rows, |(row, _)| row.details.join(", ")),
                ];
                (
                    labelled(
                        new(Kind::Scatter)
                            .plot("name", ["estimate"])
                            .interval("lower", "upper"),
                    ),
                    data,
                )
            }
            Drawn::HeatMap {
                row_title,
                column_title,
                rows,
                columns,
                counts,
            } => {
                let cells = rows.iter().zip(counts).flat_map(|(row, counts)| {
                    columns.iter().zip(counts).map(move |cell| (row, cell))
                });
                let cells = Vec::from_iter(cells);
                let data = vec![
                    texts("column", &cells, |(_, cell)| cell.0.clone()),
                    texts("row", &cells, |(row, _)| row.to_string()),
                    numbers("count", &cells, |(_, cell)| *cell.1),
                ];
                let chart = new(Kind::Heatmap).plot("column", ["row"]);
                let chart = chart.column("row", row_title, Format::Text).column(
                    "column",
                    column_title,
                    Format::Text,
                );
                (
                    Chart {
                        value: Some("count".into()),
                        ..chart
                    },
                    data,
                )
            }
            Drawn::Lines {
                x_labels,
                y_labels,
                series,
            } => lines(new(Kind::Line), x_labels, y_labels, series),
            Drawn::Flow { columns } => (
                Chart {
                    value: Some("sessions".into()),
                    ..new(Kind::Flow).plot("from", ["to"])
                },
                flow(columns),
            ),
            Drawn::Table { columns, rows } => {
                let (mut chart, mut data) = (new(Kind::Table), Vec::new());
                for (index, column) in columns.iter().enumerate() {
                    let name = format!("column_{index}");
                    chart = chart.column(
                        &name,
                        &column.name,
                        if column.numeric {
                            Format::Number
                        } else {
                            Format::Text
                        },
                    );
                    data.push(texts(&name, rows, |row| {
                        row.get(index).cloned().unwrap_or_default()
                    }));
                }
                (chart, data)
            }
        };
        // Nothing says whom a stored table is about.
        Exhibit {
            names_people: chart.kind() == Kind::Table,
            planner: None,
            chart,
            data,
        }
    }
}

#[derive(Default)]
struct Point {
    y: Option<f64>,
    ends: Option<(f64, f64)>,
    is_dashed: bool,
    is_marked: bool,
}

/// The axes' labels give the scale back.
fn lines(
    chart: Chart,
    x_labels: &[String],
    y_labels: &[String],
    series: &[Line],
) -> (Chart, Vec<DataColumn>) {
    let day =
        |label: &String| calendar::parse_day(label).map(|day| f64::from(calendar::day_number(day)));
    let [first, last] = [x_labels.first(), x_labels.last()]
        .map(|label| label.map_or(0.0, |label| day(label).unwrap_or(parse_number(label))));
    let top = y_labels.first().map_or(1.0, |label| parse_number(label));
    let is_stacked = series.iter().all(|line| line.points.is_empty());
    let mut points: BTreeMap<(usize, u64), Point> = BTreeMap::new();
    for (index, line) in series.iter().enumerate() {
        // The solid line lies over the dashed one.
        for (is_dashed, is_marked, own) in [
            (true, false, &line.dashed),
            (false, false, &line.points),
            (false, true, &line.marks),
        ] {
            for (x, y) in own {
                points.insert(
                    (index, x.to_bits()),
                    Point {
                        y: Some(y * top),
                        ends: None,
                        is_dashed,
                        is_marked,
                    },
                );
            }
        }
        for (x, y) in &line.band {
            let ends = &mut points.entry((index, x.to_bits())).or_default().ends;
            *ends = Some(ends.map_or((y * top, y * top), |(lower, upper)| {
                (lower.min(y * top), upper.max(y * top))
            }));
        }
    }
    let rows = Vec::from_iter(points);
    let xs = rows
        .iter()
        .map(|((_, x), _)| first + f64::from_bits(*x) * (last - first));
    let values = match x_labels.first().and_then(day) {
        Some(_) => Values::Dates(
            xs.map(|x| Some(calendar::format_day(x.round() as i32)))
                .collect(),
        ),
        None => Values::Numbers(xs.map(Some).collect()),
    };
    let flag = |is_set: bool| if is_set { "yes" } else { "no" }.to_owned();
    let mut data = vec![
        DataColumn {
            name: "x".into(),
            values,
        },
        texts("series", &rows, |((index, _), _)| {
            series[*index].name.clone()
        }),
        numbers("y", &rows, |(_, own)| {
            own.y.or(own
                .ends
                .filter(|_| is_stacked)
                .map(|(lower, upper)| upper - lower))
        }),
    ];
    let chart = chart
        .plot("x", ["y"])
        .series("series")
        .column("x", "Across", Format::Number)
        .column("y", "Up", Format::Number);
    if is_stacked {
        return (
            Chart {
                kind: Some(Kind::Area),
                ..chart
            },
            data,
        );
    }
    data.extend([
        numbers("lower", &rows, |(_, own)| own.ends.map(|ends| ends.0)),
        numbers("upper", &rows, |(_, own)| own.ends.map(|ends| ends.1)),
        texts("dashed", &rows, |(_, own)| flag(own.is_dashed)),
        texts("marked", &rows, |(_, own)| flag(own.is_marked)),
    ]);
    (
        Chart {
            dashed: Some("dashed".into()),
            marked: Some("marked".into()),
            ..chart.interval("lower", "upper")
        },
        data,
    )
}

/// A band starts and ends at the last node above it, and is as thick as its share of the first.
fn flow(columns: &[Part]) -> Vec<DataColumn> {
    let mut rows = Vec::new();
    for (step, pair) in (1..).zip(columns.windows(2)) {
        for band in &pair[0].bands {
            let node =
                |side: usize, top: f64| pair[side].bars.iter().rfind(|node| node.low <= top + 1e-9);
            if let Some((from, to)) = node(0, band.low).zip(node(1, band.high)) {
                let sessions = (parse_number(&from.label) * band.value / from.value).round();
                rows.push((
                    format!("{step}. {}", from.name),
                    format!("{}. {}", step + 1, to.name),
                    sessions,
                ));
            }
        }
    }
    vec![
        texts("from", &rows, |row| row.0.clone()),
        texts("to", &rows, |row| row.1.clone()),
        numbers("sessions", &rows, |row| row.2),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn migrated(chart: Value) -> Vec<Values> {
        let stored = json!([{ "title": "", "caption": "", "chart": chart }]);
        exhibits(stored)
            .unwrap()
            .remove(0)
            .data
            .into_iter()
            .map(|column| column.values)
            .collect()
    }

    #[test]
    fn lines_get_their_units_back() {
        let series = json!([{ "name": "a", "points": [[0.0, 0.5], [1.0, 0.25]] }]);
        let (x, y) = (
            ["2025-01-01", "2025-01-06", "2025-01-11"],
            ["2,000", "1,000", "0"],
        );
        let values =
            migrated(json!({ "kind": "lines", "x_labels": x, "y_labels": y, "series": series }));
        assert_eq!(
            values[0],
            Values::Dates(vec![Some("2025-01-01".into()), Some("2025-01-11".into())])
        );
        assert_eq!(values[2], Values::Numbers(vec![Some(1_000.0), Some(500.0)]));
    }

    #[test]
    fn a_flow_gets_its_counts_back() {
        let node = |name: &str, label: &str, top: f64, height: f64| json!({ "name": name, "label": label, "top": top, "height": height });
        let band = |from: f64, to: f64, height: f64| json!({ "from_top": from, "to_top": to, "height": height });
        let values = migrated(json!({ "kind": "flow", "columns": [
            { "title": "1", "nodes": [node("home", "1,000", 0.0, 0.8)], "bands": [band(0.0, 0.0, 0.6), band(0.6, 0.7, 0.2)] },
            { "title": "2", "nodes": [node("cart", "750", 0.0, 0.6), node("left", "250", 0.7, 0.2)], "bands": [] },
        ] }));
        assert_eq!(
            values[1],
            Values::Texts(vec![Some("2. cart".into()), Some("2. left".into())])
        );
        assert_eq!(values[2], Values::Numbers(vec![Some(750.0), Some(250.0)]));
    }
}
