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
