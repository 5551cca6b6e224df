//! What a step found, as data. The report draws it; stages know nothing of HTML.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Sentences in plain words, which open the report.
    pub headlines: Vec<String>,
    /// What a reader must know before acting on the numbers.
    pub warnings: Vec<String>,
    /// Input rows that the step left out.
    pub dropped: Vec<Dropped>,
    pub exhibits: Vec<Exhibit>,
}

impl Findings {
    /// Records rows left out, unless there were none.
    pub fn drop_rows(&mut self, rows: usize, reason: impl Into<String>) {
        if rows > 0 {
            self.dropped.push(Dropped { rows, reason: reason.into() });
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub rows: usize,
    pub reason: String,
}

/// One chart or table, with the words that say how to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exhibit {
    pub title: String,
    pub caption: String,
    pub chart: Chart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Chart {
    /// Groups side by side: a bar for each of `series`, and figures under each group's name.
    Bars {
        series: Vec<String>,
        groups: Vec<BarGroup>,
    },
    /// Counts on two scales. `counts[row][column]` follows the labels, top row first.
    HeatMap {
        row_title: String,
        column_title: String,
        rows: Vec<String>,
        columns: Vec<String>,
        counts: Vec<Vec<u64>>,
    },
    /// For each name, a stretch on one scale that starts at zero, with marks on it.
    Ranges {
        rows: Vec<RangeRow>,
    },
    /// From [`crate::plot::Plot`]. Each axis shows its labels evenly.
    Lines {
        x_labels: Vec<String>,
        /// From the top down to zero.
        y_labels: Vec<String>,
        series: Vec<Line>,
    },
    /// Columns from left to right, and bands between their nodes. All heights are shares of the chart's.
    Flow {
        columns: Vec<FlowColumn>,
    },
    Table {
        columns: Vec<TableColumn>,
        rows: Vec<Vec<String>>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BarGroup {
    pub name: String,
    pub details: Vec<String>,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    pub value: f64,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeRow {
    pub name: String,
    pub details: Vec<String>,
    pub low: f64,
    pub high: f64,
    pub marks: Vec<f64>,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub name: String,
    /// Shares of the chart's width and height.
    pub points: Vec<(f64, f64)>,
    #[serde(default)]
    pub dashed: Vec<(f64, f64)>,
    #[serde(default)]
    pub marks: Vec<(f64, f64)>,
    /// The outline of a shaded area.
    #[serde(default)]
    pub band: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowColumn {
    pub title: String,
    pub nodes: Vec<FlowNode>,
    /// To the next column.
    pub bands: Vec<FlowBand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowNode {
    pub name: String,
    pub label: String,
    pub top: f64,
    pub height: f64,
    /// Nothing flows on from it.
    pub is_end: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowBand {
    pub from_top: f64,
    pub to_top: f64,
    pub height: f64,
    pub is_end: bool,
    pub label: String,
}

impl Exhibit {
    /// A table whose first `texts` columns are text, and the others numbers.
    pub fn table(
        title: impl Into<String>,
        caption: impl Into<String>,
        columns: &[&str],
        texts: usize,
        rows: Vec<Vec<String>>,
    ) -> Self {
        let column = |(index, title): (usize, &&str)| TableColumn { title: (*title).into(), numeric: index >= texts };
        Self::new(title, caption, Chart::Table { columns: columns.iter().enumerate().map(column).collect(), rows })
    }

    pub fn new(title: impl Into<String>, caption: impl Into<String>, chart: Chart) -> Self {
        Self { title: title.into(), caption: caption.into(), chart }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableColumn {
    pub title: String,
    pub numeric: bool,
}

impl TableColumn {
    pub fn text(title: &str) -> Self {
        Self { title: title.into(), numeric: false }
    }

    pub fn number(title: &str) -> Self {
        Self { title: title.into(), numeric: true }
    }
}
