//! Sums by group, and rates as ratios of those sums.

use std::collections::BTreeSet;

use marketkit_core::chart::{self, OneOrMany};
use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

use crate::intervals::{self, Bounds};
use crate::{MAX_SHOWN, showing};

/// How a value starts that a query has put in place of a null, such as "(no account)".
const PLACEHOLDER: &str = "(no ";
/// The rows of a table, which a reader can page through.
const MAX_LISTED: usize = 200;

/// One sum over another, taken over the rows that have both. It is null where the second is 0.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Ratio {
    /// Its column. Its 95% interval is in the same name with `_lower` and `_upper`.
    name: String,
    /// The column that is divided.
    of: String,
    /// The column to divide by.
    per: String,
    /// "share" of the second that are the first, "cost" for each of a count, or "value" that comes
    /// from `events`.
    kind: Kind,
    /// For "value": the column that counts the orders behind it.
    events: Option<String>,
    /// Subtracts 1, as a return on investment does.
    #[serde(default)]
    net: bool,
    /// Its heading in the report.
    label: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Share,
    Cost,
    Value,
}

impl Ratio {
    /// Such as clicks per impression.
    pub fn share(name: &str, of: &str, per: &str) -> Self {
        Self {
            name: name.into(),
            of: of.into(),
            per: per.into(),
            kind: Kind::Share,
            events: None,
            net: false,
            label: None,
        }
    }

    /// Such as spend per conversion.
    pub fn cost(name: &str, of: &str, per: &str) -> Self {
        Self {
            kind: Kind::Cost,
            ..Self::share(name, of, per)
        }
    }

    /// Such as revenue per spend, where the revenue comes from `events` orders.
    pub fn value(name: &str, of: &str, per: &str, events: &str) -> Self {
        Self {
            kind: Kind::Value,
            events: Some(events.into()),
            ..Self::share(name, of, per)
        }
    }

    fn columns(&self) -> impl Iterator<Item = &String> {
        [&self.of, &self.per].into_iter().chain(&self.events)
    }

    /// The ratio and its bounds. A cost with nothing to show for it has no ratio, but a lower
    /// bound.
    fn estimate(&self, of: f64, per: f64, events: Option<f64>) -> [Option<f64>; 3] {
        let bounds: Option<Bounds> = match self.kind {
            Kind::Share => statistics::wilson(of, per),
            Kind::Cost => intervals::poisson(per)
                .filter(|_| of > 0.0)
                .map(|(lower, upper)| (of / upper, of / lower)),
            // Orders' values vary by about their mean, which halves the information in their count.
            Kind::Value => events
                .filter(|&events| events > 0.0 && of > 0.0)
                .and_then(|events| {
                    intervals::poisson(events / 2.0).map(|(lower, upper)| {
                        (
                            2.0 * lower / events * of / per,
                            2.0 * upper / events * of / per,
                        )
                    })
                }),
        };
        let (lower, upper) = bounds.unzip();
        [Some(of / per), lower, upper].map(|value| {
            value
                .filter(|value| value.is_finite())
                .map(|value| value - f64::from(self.net))
        })
    }

    fn format(&self) -> Format {
        match self.kind {
            Kind::Share => Format::Percent,
            _ if self.net => Format::Percent,
            Kind::Cost => Format::Money,
            Kind::Value => Format::Ratio,
        }
    }

    /// Its own column, and those of its interval.
    fn outputs(&self) -> [String; 3] {
        ["", "_lower", "_upper"].map(|suffix| format!("{}{suffix}", self.name))
    }

    /// `chart` with the label and format of the first `count` of [`Ratio::outputs`], which it then
    /// shows.
    fn shown_in(&self, mut chart: Chart, count: usize) -> Chart {
        for (name, end) in self
            .outputs()
            .into_iter()
            .zip(["", ", from", ", to"])
            .take(count)
        {
            chart = chart.column(&name, self.label() + end, self.format());
            chart.y.0.push(name);
        }
        chart
    }

    fn label(&self) -> String {
        self.label
            .clone()
            .unwrap_or_else(|| words::title(&self.name))
    }
}

/// Adds up columns by group, and gives rates as ratios of the sums, with 95% intervals.
///
/// Writes the columns of `by` and `sums`, and three for each ratio. The largest first sum comes
/// first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Ratios {
    /// The columns that make a group.
    #[serde(default)]
    by: Vec<String>,
    /// The columns to add up. A sum is null where no row has a value.
    #[serde(default)]
    sums: Vec<String>,
    /// The ratios.
    ratios: Vec<Ratio>,
    /// The heading of a table in the report, with the first sum and the ratios.
    title: Option<String>,
    /// A ratio to draw with its intervals.
    chart: Option<String>,
}

impl Ratios {
    /// Without columns, all rows are one group.
    pub fn by<'a>(columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            by: columns.into_iter().map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    /// A column whose sum is in the result. It is null where no row has a value.
    pub fn sum(mut self, column: &str) -> Self {
        self.sums.push(column.into());
        self
    }

    /// Adds a ratio to compute for each group.
    pub fn ratio(mut self, ratio: Ratio) -> Self {
        self.ratios.push(ratio);
        self
    }

    fn fields(&self) -> Result<Vec<Field>> {
        let mut names = BTreeSet::new();
        if let Some(name) = self
            .by
            .iter()
            .chain(&self.sums)
            .chain(self.ratios.iter().map(|ratio| &ratio.name))
            .find(|name| !names.insert(*name))
        {
            return Err(
                Error::usage(format!("the result would have `{name}` twice"))
                    .fix("name it once")
                    .about("ratios"),
            );
        }
        let numbers: BTreeSet<&String> = self
            .sums
            .iter()
            .chain(self.ratios.iter().flat_map(Ratio::columns))
            .collect();
        let mut fields: Vec<Field> = self
            .by
            .iter()
            .map(|name| Field::any(name).named_by("by"))
            .collect();
        for name in numbers.into_iter().filter(|name| !self.by.contains(name)) {
            fields.push(Field::new(name, FieldType::Number));
        }
        Ok(fields)
    }

    /// A row for each group, those with the largest first sum first.
    pub fn compute(&self, rows: impl IntoFrame) -> Result<DataFrame> {
        let mut sums: Vec<Expr> = self
            .sums
            .iter()
            .map(|name| frame::sum_or_null(frame::named(name)).alias(name))
            .collect();
        for (index, ratio) in self.ratios.iter().enumerate() {
            let has_both = frame::named(&ratio.of)
                .is_not_null()
                .and(frame::named(&ratio.per).is_not_null());
            let part = |(part, name): (usize, &String)| {
                frame::sum_or_null(
                    when(has_both.clone())
                        .then(frame::named(name))
                        .otherwise(lit(NULL)),
                )
                .alias(format!("_{index}_{part}"))
            };
            sums.extend(ratio.columns().enumerate().map(part));
        }
        let by: Vec<Expr> = self.by.iter().map(|name| frame::named(name)).collect();
        let rows = typed_fields(rows.into_plan(), &self.fields()?, Tz::UTC)?
            .with_column(lit(0).alias("_all"));
        let order: Vec<&str> = self
            .sums
            .iter()
            .take(1)
            .chain(&self.by)
            .map(String::as_str)
            .chain(["_all"])
            .collect();
        let descending = (0..order.len()).map(|index| index == 0 && !self.sums.is_empty());
        let options = SortMultipleOptions::default()
            .with_order_descending_multi(descending)
            .with_nulls_last(true);
        let groups = frame::collect(rows.group_by([by, vec![col("_all")]].concat()).agg(sums))?
            .sort(order, options)?;

        let mut columns = groups
            .select(self.by.iter().chain(&self.sums))?
            .into_columns();
        for (index, ratio) in self.ratios.iter().enumerate() {
            let parts = (0..ratio.columns().count())
                .map(|part| frame::floats(&groups, &format!("_{index}_{part}")))
                .collect::<Result<Vec<_>>>()?;
            let estimate = |row: usize| {
                parts[0][row]
                    .zip(parts[1][row])
                    .map_or([None; 3], |(of, per)| {
                        ratio.estimate(of, per, parts.get(2).and_then(|events| events[row]))
                    })
            };
            let estimates: Vec<[Option<f64>; 3]> = (0..groups.height()).map(estimate).collect();
            for (end, name) in ratio.outputs().iter().enumerate() {
                columns.push(frame::float_column(
                    name,
                    estimates.iter().map(|estimate| estimate[end]),
                ));
            }
        }
        Ok(DataFrame::new(groups.height(), columns)?)
    }

    /// The column for the page's channel filter.
    fn channel(&self) -> Option<&String> {
        self.by
            .iter()
            .find(|name| ["channel", "platform"].contains(&name.as_str()))
    }

    fn exhibits(&self, groups: &DataFrame) -> Result<Vec<Exhibit>> {
        let mut exhibits = Vec::new();
        if let Some(title) = self.title.as_ref().filter(|_| groups.height() > 0) {
            let table = |title: String, caption: &str| Chart {
                y: OneOrMany(
                    self.by
                        .iter()
                        .filter(|name| has_values(groups, name))
                        .cloned()
                        .collect(),
                ),
                channel: self.channel().cloned(),
                ..Chart::new(chart::Kind::Table, title, caption)
            };
            let mut figures = table(
                title.clone(),
                "Each rate is a ratio of sums. Its 95% interval is under the method.",
            );
            figures.y.0.extend(self.sums.first().cloned());
            let mut intervals = table(format!("{title}, with 95% intervals"), "").about_method();
            for ratio in self
                .ratios
                .iter()
                .filter(|ratio| ratio.outputs().iter().any(|name| has_values(groups, name)))
            {
                (figures, intervals) = (ratio.shown_in(figures, 1), ratio.shown_in(intervals, 3));
            }
            for table in [figures, intervals] {
                exhibits.push(table.draw_first(groups.clone(), MAX_LISTED)?);
            }
        }
        if let Some(ratio) = self
            .ratios
            .iter()
            .find(|ratio| self.chart.as_ref() == Some(&ratio.name))
        {
            exhibits.extend(self.ranges(ratio, groups)?);
        }
        Ok(exhibits)
    }

    /// A ratio's intervals, if there are several to compare.
    fn ranges(&self, ratio: &Ratio, groups: &DataFrame) -> Result<Option<Exhibit>> {
        let known = groups.filter(&groups.column(&ratio.name)?.is_not_null())?;
        let Some((last, others)) = self.by.split_last().filter(|_| known.height() > 1) else {
            return Ok(None);
        };
        let mut rows = known.head(Some(MAX_SHOWN));
        // The last column names a group, and the others say where it belongs.
        let name = |row: usize| {
            let mut places = Vec::new();
            for column in others {
                let value = rows.column(column)?.get(row)?;
                let text = frame::for_people(column, &value);
                places.extend((!value.is_null() && !text.starts_with(PLACEHOLDER)).then_some(text));
            }
            let name = frame::for_people(last, &rows.column(last)?.get(row)?);
            Ok(if places.is_empty() {
                name
            } else {
                format!("{name} ({})", places.join(", "))
            })
        };
        let names = (0..rows.height())
            .map(name)
            .collect::<Result<Vec<String>>>()?;
        rows.with_column(frame::text_column(last, names))?;

        let [value, lower, upper] = ratio.outputs();
        let caption = format!(
            "Each line is a 95% interval. Where two overlap widely, the data cannot rank them.{}",
            showing(known.height())
        );
        let title = format!("{} by {}", ratio.label(), words::title(last).to_lowercase());
        let mut chart = ratio
            .shown_in(Chart::new(chart::Kind::Scatter, title, caption), 3)
            .plot(last, [&value])
            .interval(&lower, &upper);
        chart.channel = self
            .channel()
            .filter(|name| others.is_empty() || *name != last)
            .cloned();
        // One wide interval would squeeze the others into a corner.
        let widest = 1.5
            * frame::floats(&rows, &value)?
                .into_iter()
                .flatten()
                .fold(0.0, f64::max);
        let ends = frame::floats(&rows, &upper)?;
        if ends.iter().flatten().any(|&end| end > widest) {
            rows.with_column(frame::float_column(
                "_cut",
                ends.iter().map(|end| end.map(|end| end.min(widest))),
            ))?;
            chart = chart
                .interval(&lower, "_cut")
                .column("_cut", "Line drawn to", ratio.format())
                .details([&upper]);
            chart.caption += " The longest are cut short.";
        }
        chart.draw(rows).map(Some)
    }
}

fn has_values(rows: &DataFrame, name: &str) -> bool {
    rows.column(name)
        .is_ok_and(|column| column.null_count() < column.len())
}

impl StageConfig for Ratios {
    const NAME: &'static str = "ratios";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "ad_performance"
by = ["campaign"]
sums = ["spend"]
ratios = [
  { name = "cpa", of = "spend", per = "conversions", kind = "cost" },
  { name = "roas", of = "revenue", per = "spend", kind = "value", events = "conversions" },
]
title = "Campaigns"
chart = "cpa""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input("input", "The table.")];
}

impl Stage for Ratios {
    fn inputs(&self) -> Result<Vec<Input>> {
        let names = || self.ratios.iter().map(|ratio| &ratio.name);
        if let Some(chart) = self
            .chart
            .as_ref()
            .filter(|chart| !names().any(|name| name == *chart))
        {
            return Err(Error::usage(format!("there is no ratio `{chart}`"))
                .fix(words::suggest(chart, names()))
                .about("chart"));
        }
        Ok(vec![Input::of("input", self.fields()?)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let groups = self.compute(inputs.get("input")?)?;
        Ok(Outcome::new(
            groups.clone().lazy(),
            Findings {
                exhibits: self.exhibits(&groups)?,
                ..Findings::default()
            },
        ))
    }
}
