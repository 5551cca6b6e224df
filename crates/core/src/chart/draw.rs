//! A chart with its rows.

use polars::prelude::*;
use serde::{Deserialize, Serialize};

use super::planner::Planner;
use super::spec::{Chart, Kind};
use crate::{IntoFrame, Result, calendar, frame, words};

/// A page stays small, and quick to draw.
const MAX_ROWS: usize = 10_000;
const MAX_TABLE_ROWS: usize = 1_000;
const MAX_TEXT: usize = 500;
/// Times that span more days are drawn by day.
const MAX_DAYS_BY_TIME: i32 = 14;

/// One chart or table, with its rows in the data's own units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Exhibit {
    /// What is drawn.
    pub chart: Chart,
    /// The columns that it reads.
    pub data: Vec<DataColumn>,
    /// It lists people, so it stays out of a copy that is made to be sent.
    pub names_people: bool,
    /// Lets the reader of a table of budgets move them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planner: Option<Box<Planner>>,
}

/// One column of an exhibit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataColumn {
    /// As in the table.
    pub name: String,
    /// One for each row.
    pub values: Values,
}

/// A column's cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    /// Counts.
    Integers(Vec<Option<f64>>),
    /// Other numbers.
    Numbers(Vec<Option<f64>>),
    /// Local days, or days with times, as ISO 8601.
    Dates(Vec<Option<String>>),
    /// Anything else. A flag is "yes" or "no".
    Texts(Vec<Option<String>>),
}

impl Exhibit {
    /// Marks it as a list of people.
    pub fn naming_people(self) -> Self {
        Self {
            names_people: true,
            ..self
        }
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.data.first().is_none_or(|column| match &column.values {
            Values::Integers(numbers) | Values::Numbers(numbers) => numbers.is_empty(),
            Values::Dates(texts) | Values::Texts(texts) => texts.is_empty(),
        })
    }
}

impl Chart {
    /// The chart with what it needs of `rows`, which are added up as far as its filters allow.
    pub fn draw(self, rows: impl IntoFrame) -> Result<Exhibit> {
        self.draw_first(rows, MAX_TABLE_ROWS)
    }

    /// The same, where a table that lists rows as they are has at most `max_listed`.
    pub fn draw_first(mut self, rows: impl IntoFrame, max_listed: usize) -> Result<Exhibit> {
        let mut rows = rows.into_plan();
        let schema = frame::schema_of(&rows)?;
        self.check(&schema)?;
        let names = self.columns(&schema);
        let is_time = |name: &&String| schema.get(name).is_some_and(DataType::is_datetime);
        for name in self.x.iter().chain(&self.date).filter(is_time) {
            if self.date.as_ref() == Some(name) || self.is_by_day(&rows, name)? {
                rows = rows.with_column(frame::named(name).dt().date());
            }
        }
        let rows = if self.adds_up() {
            self.added_up(rows, &names)
        } else {
            rows
        };
        let mut rows = rows.select(
            names
                .iter()
                .map(|name| frame::named(name))
                .collect::<Vec<_>>(),
        );

        let is_list = self.kind() == Kind::Table && !self.adds_up();
        let max_rows = if is_list { max_listed } else { MAX_ROWS };
        let mut head = frame::collect(rows.clone().limit(max_rows as IdxSize + 1))?;
        if head.height() > max_rows {
            let all = words::counted(frame::count(rows.clone())?, "row");
            let is_dated = |name: &&String| schema.get(name).is_some_and(DataType::is_temporal);
            let note = match self
                .date
                .iter()
                .chain(&self.x)
                .find(is_dated)
                .filter(|_| self.adds_up())
            {
                Some(name) => {
                    // Whole dates, so that no sum lacks some of its rows.
                    let latest_first = SortMultipleOptions::default()
                        .with_order_descending(true)
                        .with_nulls_last(true);
                    rows = rows
                        .sort([name], latest_first)
                        .limit(max_rows as IdxSize + 1);
                    head = frame::collect(rows)?
                        .lazy()
                        .filter(frame::named(name).gt(frame::named(name).min()))
                        .collect()?;
                    "Showing only the latest dates, as there are too many rows.".into()
                }
                None => format!("Showing the first {} of {all}.", words::thousands(max_rows)),
            };
            self.caption = format!("{} {note}", self.caption).trim_start().into();
            head = head.head(Some(max_rows));
        }
        let data = names.iter().map(|name| {
            Ok(DataColumn {
                name: name.clone(),
                values: values(&head, name)?,
            })
        });
        Ok(Exhibit {
            data: data.collect::<Result<_>>()?,
            chart: self,
            names_people: false,
            planner: None,
        })
    }

    fn is_by_day(&self, rows: &LazyFrame, name: &str) -> Result<bool> {
        if self.kind.is_none() || self.every.or(self.period).is_some() {
            return Ok(true);
        }
        let day = || frame::named(name).dt().date().cast(DataType::Int32);
        let span = frame::collect(rows.clone().select([day().max() - day().min()]))?.columns()[0]
            .i32()?
            .get(0);
        Ok(self.adds_up() && span > Some(MAX_DAYS_BY_TIME))
    }

    fn added_up(&self, rows: LazyFrame, names: &[String]) -> LazyFrame {
        let is_key = |name: &&String| {
            self.groups()
                .chain(&self.date)
                .chain(&self.channel)
                .any(|own| own == *name)
        };
        let (keys, others): (Vec<&String>, Vec<&String>) = names.iter().partition(is_key);
        let aggregate = |name: &String| match self.sums().contains(&name) {
            true => frame::sum_or_null(frame::named(name)).alias(name),
            false => when(len().eq(lit(1)))
                .then(frame::named(name).first())
                .otherwise(lit(NULL))
                .alias(name),
        };
        let aggregates: Vec<Expr> = others.into_iter().map(aggregate).collect();
        if keys.is_empty() {
            return rows.select(aggregates);
        }
        rows.group_by_stable(
            keys.into_iter()
                .map(|name| frame::named(name))
                .collect::<Vec<_>>(),
        )
        .agg(aggregates)
    }
}

fn values(rows: &DataFrame, name: &str) -> Result<Values> {
    let column = rows.column(name)?.as_materialized_series().rechunk();
    let texts = || column.iter().map(|value| frame::text(&value));
    Ok(match column.dtype() {
        // A float cannot hold a long id.
        dtype
            if dtype.is_integer()
                && frame::floats(rows, name)?
                    .iter()
                    .flatten()
                    .all(|number| number.abs() < 9e15) =>
        {
            Values::Integers(frame::floats(rows, name)?)
        }
        dtype if dtype.is_float() || dtype.is_decimal() => {
            Values::Numbers(frame::floats(rows, name)?)
        }
        DataType::Date => Values::Dates(
            frame::days(rows, name)?
                .into_iter()
                .map(|day| day.map(calendar::format_day))
                .collect(),
        ),
        DataType::Datetime(..) => {
            let times: Vec<Option<String>> = texts()
                .map(|time| Some(time?.chars().take(19).collect()))
                .collect();
            let has_times = times
                .iter()
                .flatten()
                .any(|time| !time.ends_with("00:00:00"));
            Values::Dates(
                times
                    .into_iter()
                    .map(|time| {
                        Some(
                            time?
                                .chars()
                                .take(if has_times { 19 } else { 10 })
                                .collect(),
                        )
                    })
                    .collect(),
            )
        }
        DataType::Boolean => Values::Texts(
            column
                .bool()?
                .iter()
                .map(|flag| Some(if flag? { "yes" } else { "no" }.into()))
                .collect(),
        ),
        _ => {
            let short = |text: &str| {
                text.char_indices()
                    .nth(MAX_TEXT)
                    .map(|(end, _)| format!("{}…", &text[..end]))
            };
            Values::Texts(
                texts()
                    .map(|text| text.map(|text| short(&text).unwrap_or(text)))
                    .collect(),
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_one_group_add_up_and_lose_what_belongs_to_one_row() {
        let rows = df!("shop" => ["b", "a", "b"], "sales" => [1, 2, 4], "note" => ["x", "y", "z"])
            .unwrap();
        let drawn = Chart::new(Kind::Bar, "", "")
            .plot("shop", ["sales"])
            .details(["note"])
            .draw(rows)
            .unwrap();
        let values: Vec<Values> = drawn.data.into_iter().map(|column| column.values).collect();
        assert_eq!(
            values[0],
            Values::Texts(vec![Some("b".into()), Some("a".into())])
        );
        assert_eq!(values[1], Values::Integers(vec![Some(5.0), Some(2.0)]));
        assert_eq!(values[2], Values::Texts(vec![None, Some("y".into())]));
    }

    #[test]
    fn a_chart_with_too_many_rows_keeps_the_latest_dates_whole() {
        let days = frame::day_column("day", (0..12_000).map(|row| row / 3));
        let rows = DataFrame::new_infer_height(vec![
            days,
            frame::integer_column("shop", (0..12_000).map(|row| row % 3)),
        ])
        .unwrap();
        let rows = rows.lazy().with_column(lit(1).alias("sales"));
        let drawn = Chart::new(Kind::Line, "", "")
            .plot("day", ["sales"])
            .series("shop")
            .draw(rows)
            .unwrap();
        assert_eq!(
            drawn.data[2].values,
            Values::Integers(vec![Some(1.0); 9_999])
        );
    }
}
