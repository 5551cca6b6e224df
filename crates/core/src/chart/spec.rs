//! What to draw. A job file's `chart` and a stage's own charts are the same thing, and the doc
//! comments are the book's reference.

use std::collections::BTreeMap;

use polars::prelude::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Error, Field, FieldType, Result, Span, require_fields};

/// The kinds of chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Line,
    Area,
    Bar,
    Scatter,
    Heatmap,
    Kpi,
    Table,
    Waterfall,
    Flow,
}

/// What a column's numbers are. A `ratio` has two decimals, and a `percent` is stored as a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Format {
    Money,
    Percent,
    Integer,
    Ratio,
    Number,
    Text,
}

/// Which change in a figure is good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Better {
    #[default]
    Higher,
    Lower,
    Neither,
}

/// One value, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct OneOrMany<T>(pub Vec<T>);

/// A chart of a step's table. Rows that have the same `x` and `series` add up, except in a scatter
/// plot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Chart {
    /// "line", "area", "bar", "scatter", "heatmap", "kpi", "table", "waterfall" or "flow". Unset,
    /// it is a line by day, on which a day without a row is 0.
    pub kind: Option<Kind>,
    /// Its heading. Unset, it is made from the columns' names.
    pub title: String,
    /// A sentence under the heading.
    pub caption: String,
    /// A column of dates, numbers or categories. A `kpi` shows its last value against the one
    /// before, a `table` has a row for each value, and a `flow` starts there.
    pub x: Option<String>,
    /// A column of numbers, or a list of them. For a `heatmap` it names the rows, and for a `flow`
    /// where it goes. A `table` without it has every column.
    pub y: OneOrMany<String>,
    /// A column whose values each get a line or a colour. The eight largest are drawn, and in a
    /// stack the others are added up.
    pub series: Option<String>,
    /// The column of numbers of a `heatmap` or a `flow`.
    pub value: Option<String>,
    /// Columns that are one sum over another, such as `{ roas = ["revenue", "spend"] }`. `y` can
    /// name them, and filters recompute them.
    pub ratios: BTreeMap<String, [String; 2]>,
    /// How `y` or `value` is written: "money", "percent", "integer", "ratio", "number" or "text".
    /// Unset, it follows from the column's name and type.
    pub format: Option<Format>,
    /// The same for any column, by its name.
    pub formats: BTreeMap<String, Format>,
    /// What to call columns, by their names.
    pub labels: BTreeMap<String, String>,
    /// The column with the lower end of an interval around `y`.
    pub lower: Option<String>,
    /// The column with its upper end.
    pub upper: Option<String>,
    /// A column to write beside each bar, in place of its figure.
    pub text: Option<String>,
    /// More columns for the hover label and the chart's table. They are never added up.
    pub details: Vec<String>,
    /// A column that is true where a line is dashed, as in a forecast.
    pub dashed: Option<String>,
    /// A column that is true where a line gets a dot, or where a `waterfall`'s bar is a total.
    pub marked: Option<String>,
    /// Whether bars lie on top of one another, as areas always do.
    pub stacked: bool,
    /// A value of `y` to draw a line at, such as 1 for a ROAS.
    pub reference: Option<f64>,
    /// With dates in `x`, each point adds up this many days, such as "7d". They are counted back
    /// from the last day, and an incomplete first one is left out.
    pub every: Option<Span>,
    /// For a `kpi` with dates in `x`: it adds up this last period, such as "30d", and compares it
    /// with the one before.
    pub period: Option<Span>,
    /// For a `kpi`, which change is good: "higher", "lower" or "neither".
    pub better: Better,
    /// The column for the page's date filter, where that is not `x`.
    pub date: Option<String>,
    /// The column for the page's channel filter.
    pub channel: Option<String>,
    /// Puts it with the checks and the method, at the end of the page.
    pub method: bool,
}

impl Chart {
    /// With nothing placed yet.
    pub fn new(kind: Kind, title: impl Into<String>, caption: impl Into<String>) -> Self {
        Self {
            kind: Some(kind),
            title: title.into(),
            caption: caption.into(),
            ..Self::default()
        }
    }

    /// The columns `y` against the column `x`.
    pub fn plot<const N: usize>(self, x: &str, y: [&str; N]) -> Self {
        Self {
            x: Some(x.into()),
            ..self.show(y)
        }
    }

    /// The columns of a `kpi` or a `table`.
    pub fn show<const N: usize>(self, y: [&str; N]) -> Self {
        Self {
            y: OneOrMany(y.map(str::to_owned).into()),
            ..self
        }
    }

    /// A line or a colour for each value of this column.
    pub fn series(self, column: &str) -> Self {
        Self {
            series: Some(column.into()),
            ..self
        }
    }

    /// The columns with the ends of an interval.
    pub fn interval(self, lower: &str, upper: &str) -> Self {
        Self {
            lower: Some(lower.into()),
            upper: Some(upper.into()),
            ..self
        }
    }

    /// More columns for the hover label and the table.
    pub fn details<const N: usize>(self, columns: [&str; N]) -> Self {
        Self {
            details: columns.map(str::to_owned).into(),
            ..self
        }
    }

    /// What a column is called, and what its numbers are.
    pub fn column(mut self, name: &str, label: impl Into<String>, format: Format) -> Self {
        self.labels.insert(name.into(), label.into());
        self.formats.insert(name.into(), format);
        self
    }

    /// Puts it with the checks and the method.
    pub fn about_method(self) -> Self {
        Self {
            method: true,
            ..self
        }
    }

    /// Unset, a line.
    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or(Kind::Line)
    }

    /// The columns or ratios whose numbers are drawn.
    pub fn measures(&self) -> &[String] {
        if self.has_value() {
            self.value.as_slice()
        } else {
            &self.y.0
        }
    }

    /// The columns by which rows are added up for drawing.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.x
            .iter()
            .chain(self.y.0.iter().filter(|_| self.has_value()))
            .chain(&self.series)
    }

    /// The columns that are added up: the measures that are no ratios, and the parts of those that
    /// are.
    pub fn sums(&self) -> Vec<&String> {
        let mut sums = Vec::new();
        for name in self.measures() {
            sums.extend(
                self.ratios
                    .get(name)
                    .map_or(std::slice::from_ref(name), |parts| parts),
            );
        }
        sums
    }

    /// The columns that belong to one row, and are empty where several are added up.
    pub fn attributes(&self) -> impl Iterator<Item = &String> {
        [
            &self.lower,
            &self.upper,
            &self.text,
            &self.dashed,
            &self.marked,
        ]
        .into_iter()
        .flatten()
        .chain(&self.details)
    }

    /// Whether rows in one group are added up.
    pub fn adds_up(&self) -> bool {
        self.kind() != Kind::Scatter && (self.kind() != Kind::Table || self.x.is_some())
    }

    /// All the columns of a table that it reads, each once.
    pub fn columns(&self, schema: &Schema) -> Vec<String> {
        if self.kind() == Kind::Table && self.y.0.is_empty() {
            return schema.iter_names().map(ToString::to_string).collect();
        }
        let mut columns = Vec::new();
        for name in self
            .groups()
            .chain(&self.date)
            .chain(&self.channel)
            .chain(self.sums())
            .chain(self.attributes())
        {
            if !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        columns
    }

    fn has_value(&self) -> bool {
        matches!(self.kind(), Kind::Heatmap | Kind::Flow)
    }

    /// Refuses a chart that cannot be drawn from a table with these columns.
    pub fn check(&self, schema: &Schema) -> Result<()> {
        self.check_parameters()?;
        let typed = |parameter, name: &String, kind| Field::new(name, kind).named_by(parameter);
        let mut fields = Vec::new();
        for (parameter, name) in [
            ("x", &self.x),
            ("series", &self.series),
            ("channel", &self.channel),
            ("text", &self.text),
        ] {
            fields.extend(name.iter().map(|name| Field::any(name).named_by(parameter)));
        }
        fields.extend(
            self.details
                .iter()
                .map(|name| Field::any(name).named_by("details")),
        );
        for name in self
            .y
            .0
            .iter()
            .filter(|name| !self.ratios.contains_key(*name))
        {
            let is_number = !self.has_value() && self.adds_up() || self.kind() == Kind::Scatter;
            fields.push(if is_number {
                typed("y", name, FieldType::Number)
            } else {
                Field::any(name).named_by("y")
            });
        }
        let value = self
            .value
            .iter()
            .filter(|name| !self.ratios.contains_key(*name));
        fields.extend(value.map(|name| typed("value", name, FieldType::Number)));
        fields.extend(
            self.ratios
                .values()
                .flatten()
                .map(|name| typed("ratios", name, FieldType::Number)),
        );
        let by_day = self
            .x
            .clone()
            .filter(|_| self.every.or(self.period).is_some());
        for (parameter, name, kind) in [
            ("lower", &self.lower, FieldType::Number),
            ("upper", &self.upper, FieldType::Number),
            ("dashed", &self.dashed, FieldType::Flag),
            ("marked", &self.marked, FieldType::Flag),
            ("date", &self.date, FieldType::Timestamp),
            ("x", &by_day, FieldType::Timestamp),
        ] {
            fields.extend(name.iter().map(|name| typed(parameter, name, kind)));
        }
        for (parameter, names) in [
            ("formats", Vec::from_iter(self.formats.keys())),
            ("labels", self.labels.keys().collect()),
        ] {
            let columns = names
                .into_iter()
                .filter(|name| !self.ratios.contains_key(*name));
            fields.extend(columns.map(|name| Field::any(name).named_by(parameter)));
        }
        require_fields(schema, &fields)
    }

    fn check_parameters(&self) -> Result<()> {
        let (kind, y) = (self.kind(), &self.y.0);
        let is_drawn = !matches!(kind, Kind::Kpi | Kind::Table);
        let takes_one = self.series.is_some()
            || self.lower.is_some()
            || self.has_value()
            || kind == Kind::Waterfall;
        let is_whole_days =
            |span: Span| span.whole_days() > 0 && span.micros() % crate::calendar::DAY == 0;
        let is_stack = self.stacked
            || kind == Kind::Waterfall
            || (kind == Kind::Area && (self.series.is_some() || y.len() > 1));
        let faults = [
            (
                y.is_empty()
                    && (kind != Kind::Table || self.x.is_some() || !self.ratios.is_empty()),
                "y",
                "the chart has no `y`",
                "name the column to show",
            ),
            (
                self.x.is_none() && (is_drawn || self.every.or(self.period).is_some()),
                "x",
                "the chart has no `x`",
                "name a column of dates, numbers or categories",
            ),
            (
                self.value.is_some() != self.has_value(),
                "value",
                "a heat map and a flow need a `value`, and other charts take none",
                "add `value`, remove it, or change `kind`",
            ),
            (
                y.len() > 1 && takes_one && kind != Kind::Table,
                "y",
                "this chart takes only one `y`",
                "make a chart for each",
            ),
            (
                self.series.is_some()
                    && (self.has_value() || matches!(kind, Kind::Kpi | Kind::Waterfall)),
                "series",
                "this kind of chart has no `series`",
                "remove it",
            ),
            (
                self.lower.is_some() != self.upper.is_some(),
                "lower",
                "an interval needs both `lower` and `upper`",
                "add the other",
            ),
            (
                self.period.is_some() && kind != Kind::Kpi,
                "period",
                "only a `kpi` has a `period`",
                "use `every` to add up days",
            ),
            (
                self.every.is_some() && kind == Kind::Kpi,
                "every",
                "a `kpi` has no `every`",
                "use `period` to add up days",
            ),
            (
                !self.every.is_none_or(is_whole_days),
                "every",
                "`every` is not a number of days",
                "give one such as \"7d\"",
            ),
            (
                !self.period.is_none_or(is_whole_days),
                "period",
                "`period` is not a number of days",
                "give one such as \"30d\"",
            ),
            (
                is_stack && y.iter().any(|name| self.ratios.contains_key(name)),
                "y",
                "ratios do not add up, so they cannot be stacked",
                "draw lines, or bars side by side",
            ),
        ];
        match faults.into_iter().find(|fault| fault.0) {
            Some((_, parameter, cause, fix)) => Err(Error::usage(cause).fix(fix).about(parameter)),
            None => Ok(()),
        }
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            one => vec![one],
        };
        items
            .into_iter()
            .map(T::deserialize)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}
