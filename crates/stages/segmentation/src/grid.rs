//! A table of segment names over two scores.

use marketkit_core::prelude::*;

/// Segment names laid out as on a chart.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Grid {
    /// The score that picks the row. The first row is the highest score.
    rows: String,
    /// The score that picks the column. The first column is score 1.
    columns: String,
    /// The names, row by row.
    cells: Vec<Vec<String>>,
    #[serde(skip)]
    top_score: Option<usize>,
}

impl Grid {
    /// `cells` runs from the highest score of `rows` down, and from score 1 of `columns` up.
    pub fn new<'a>(
        rows: &str,
        columns: &str,
        cells: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>,
    ) -> Self {
        let cells = cells
            .into_iter()
            .map(|row| row.into_iter().map(str::to_owned).collect())
            .collect();
        Self {
            rows: rows.into(),
            columns: columns.into(),
            cells,
            top_score: None,
        }
    }

    /// Stretches scores from 1 to `top_score` over a grid of another size.
    pub fn top_score(self, top_score: usize) -> Self {
        Self {
            top_score: Some(top_score),
            ..self
        }
    }

    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        let width = self.width();
        if width == 0 {
            return Err(Error::usage("the grid has no cells")
                .fix("give a list of rows, each a list of segment names")
                .about("cells"));
        }
        if let Some(row) = self.cells.iter().position(|row| row.len() != width) {
            return Err(Error::usage(format!(
                "row {} of the grid has {} names, but the first has {width}",
                row + 1,
                self.cells[row].len()
            ))
            .fix("give every row one name for each score")
            .about(row)
            .about("cells"));
        }
        Ok([&self.rows, &self.columns]
            .map(|score| Field::new(score, FieldType::Number).named_by("grid"))
            .into())
    }

    /// The name for each row of `table`; `None` where a score is null.
    pub(crate) fn names(&self, table: &DataFrame) -> Result<Vec<Option<&str>>> {
        let rows = self.places(table, &self.rows, self.cells.len())?;
        let columns = self.places(table, &self.columns, self.width())?;
        let name = |(row, column): (Option<usize>, Option<usize>)| {
            Some(self.cells[self.cells.len() - 1 - row?][column?].as_str())
        };
        Ok(rows.into_iter().zip(columns).map(name).collect())
    }

    /// From the highest scores down.
    pub(crate) fn all_names(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().flat_map(|row| row.iter().rev())
    }

    fn width(&self) -> usize {
        self.cells.first().map_or(0, Vec::len)
    }

    /// Each score's place among `size` cells, from 0.
    fn places(&self, table: &DataFrame, score: &str, size: usize) -> Result<Vec<Option<usize>>> {
        let top = self.top_score.unwrap_or(size) as f64;
        let place = |value: f64| {
            if value.fract() != 0.0 || !(1.0..=top).contains(&value) {
                return Err(Error::failed(format!(
                    "`{score}` has the value {value}, but the grid covers the scores 1 to {top}"
                ))
                .fix("give the grid a row and a column for each score, or name the table of cut points in `cut_points`")
                .about("grid"));
            }
            Ok(((value - 1.0) * (size - 1) as f64 / (top - 1.0).max(1.0)).round() as usize)
        };
        table
            .column(score)?
            .cast(&DataType::Float64)?
            .f64()?
            .iter()
            .map(|value| value.map(place).transpose())
            .collect()
    }
}
