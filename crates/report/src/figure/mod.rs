//! An exhibit as a page has it: its labels, its styles and its first rows for the HTML, and all its
//! rows for the script.

mod kpi;

use std::collections::BTreeMap;

use marketkit_core::chart::{Chart, Exhibit, Format, Kind, Planner, Values};
use marketkit_core::words;
use serde::Serialize;
use serde_json::{Value, json};

use crate::colours::{Colours, OTHERS};
use crate::style::{self, Style};
use crate::summary::{Days, Row, Summing};

const MAX_SERIES: usize = 8;
const MAX_CATEGORIES: usize = 40;
/// More are there only with JavaScript.
const MAX_PLAIN_ROWS: usize = 60;
const PERIOD: &str = "{every}";
/// Columns whose values have a colour of their own.
const COLOURED: [&str; 6] = [
    "audience",
    "channel",
    "cluster_name",
    "platform",
    "segment",
    "tier",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Scale {
    Number,
    Date,
    Category,
}

#[derive(Debug, Serialize)]
pub(crate) struct Column {
    #[serde(skip)]
    name: String,
    label: String,
    scale: Scale,
    /// Its cells are set to the right.
    is_figure: bool,
    style: Style,
}

#[derive(Debug)]
pub(crate) struct Figure {
    pub chart: Chart,
    columns: Vec<Column>,
    rows: Vec<Row>,
    summing: Summing,
    planner: Option<Box<Planner>>,
}

impl Column {
    fn write(&self, cell: &Value) -> String {
        match cell {
            Value::String(text) => text.clone(),
            other => other
                .as_f64()
                .map_or("–".into(), |number| self.style.write(number)),
        }
    }
}

impl Figure {
    /// `labels` are the project's, for columns and for categories.
    pub fn new(
        exhibit: &Exhibit,
        currency: Option<&str>,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let (chart, data) = (exhibit.chart.clone(), &exhibit.data);
        let ratios = chart
            .measures()
            .iter()
            .filter(|name| chart.ratios.contains_key(*name));
        // A ratio hides a column of its name, which then stays only as one of its parts.
        let mut columns: Vec<(&String, Option<&Values>)> =
            ratios.map(|name| (name, None)).collect();
        columns.extend(
            data.iter()
                .map(|column| (&column.name, Some(&column.values))),
        );
        let cells: Vec<Row> = columns
            .iter()
            .map(|(name, values)| cells(name, *values, labels))
            .collect();
        let height = cells.iter().map(Vec::len).max().unwrap_or(0);
        let rows = (0..height).map(|row| {
            cells
                .iter()
                .map(|cells| cells.get(row).cloned().unwrap_or_default())
                .collect()
        });

        let mut formats = Vec::new();
        let column = |&(name, values): &(&String, Option<&Values>)| {
            // An interval is written as its figure is.
            let is_end = [&chart.lower, &chart.upper]
                .iter()
                .any(|end| end.as_ref() == Some(name));
            let like = chart
                .measures()
                .first()
                .filter(|_| is_end && !chart.formats.contains_key(name))
                .unwrap_or(name);
            let given = chart
                .formats
                .get(like)
                .copied()
                .or(chart.format.filter(|_| chart.measures().contains(like)));
            let format = given.unwrap_or_else(|| style::guess(like, values));
            formats.push(format);
            let scale = match values {
                Some(Values::Dates(_)) => Scale::Date,
                Some(Values::Texts(_)) => Scale::Category,
                _ if format == Format::Text => Scale::Category,
                _ => Scale::Number,
            };
            let label = labels
                .get(name)
                .or(chart.labels.get(name))
                .cloned()
                .unwrap_or_else(|| words::title(name));
            Column {
                name: name.clone(),
                label,
                scale,
                is_figure: format != Format::Text,
                style: Style::default(),
            }
        };
        let columns = columns.iter().map(column).collect();
        let mut figure = Self {
            chart,
            columns,
            rows: rows.collect(),
            summing: Summing::default(),
            planner: exhibit.planner.clone(),
        };
        figure.summing = figure.summing();
        figure.choose_period();
        figure.keep_largest();
        if figure.chart.title.is_empty() {
            figure.chart.title = figure.default_title();
        }

        if let Some((days, x)) = figure
            .summing
            .every
            .filter(|&days| days > 1)
            .zip(figure.summing.order)
        {
            figure.columns[x].label = if days == 7 {
                "Week from".into()
            } else {
                format!("{days} days from")
            };
        }

        // A table with a column of currencies has amounts in several.
        let currency = currency.filter(|_| figure.place("currency").is_none());
        let (latest, ..) = figure.summing.latest(&figure.rows);
        let shown = if figure.is(Kind::Kpi) {
            Vec::from_iter(latest)
        } else {
            figure.summing.summarise(&figure.rows)
        };
        for (place, (column, format)) in figure.columns.iter_mut().zip(formats).enumerate() {
            column.style = Style::new(
                format,
                shown.iter().filter_map(|row| row[place].as_f64()),
                currency,
            );
        }
        let value = figure.place_of(&figure.chart.measures().first().cloned());
        for end in figure.places(figure.chart.lower.iter().chain(&figure.chart.upper)) {
            figure.columns[end].style.decimals =
                figure.columns[value.unwrap_or(end)].style.decimals;
        }
        figure
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.chart.kind() == kind
    }

    /// Whether it has nothing to show. An empty table still says something.
    pub fn is_blank(&self) -> bool {
        let has_figure = |row: &Row| self.summing.sums.iter().any(|&sum| !row[sum].is_null());
        !self.is(Kind::Table) && !self.rows.iter().any(has_figure)
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    fn place_of(&self, name: &Option<String>) -> Option<usize> {
        self.place(name.as_ref()?)
    }

    fn places<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
        names
            .into_iter()
            .filter_map(|name| self.place(name))
            .collect()
    }

    fn summing(&self) -> Summing {
        let chart = &self.chart;
        let stored = |name: &String| self.columns.iter().rposition(|column| column.name == *name);
        let ratio = |(name, [of, per]): (&String, &[String; 2])| {
            Some([self.place(name)?, stored(of)?, stored(per)?])
        };
        Summing {
            groups: chart.adds_up().then(|| self.places(chart.groups())),
            sums: chart.sums().into_iter().filter_map(stored).collect(),
            ratios: chart
                .ratios
                .iter()
                .filter(|(name, _)| chart.measures().contains(name))
                .filter_map(ratio)
                .collect(),
            order: self
                .place_of(&chart.x)
                .filter(|&x| self.columns[x].scale != Scale::Category),
            every: chart.every.map(|span| span.whole_days()),
            period: chart.period.map(|span| span.whole_days()),
        }
    }

    /// The different values of a column, in the order of the rows.
    fn values(&self, column: usize) -> Vec<&Value> {
        let mut seen = std::collections::HashSet::new();
        self.rows
            .iter()
            .map(|row| &row[column])
            .filter(|cell| seen.insert(*cell))
            .collect()
    }

    /// Keeps as many series and categories as a reader can tell apart, and says so.
    fn keep_largest(&mut self) {
        let is_stack = self.chart.stacked || self.is(Kind::Area);
        let series = self
            .place_of(&self.chart.series)
            .filter(|_| !self.is(Kind::Table));
        let is_axis = |&x: &usize| {
            self.columns[x].scale == Scale::Category
                && (self.is(Kind::Bar) || self.is(Kind::Scatter))
        };
        let categories = self.place_of(&self.chart.x).filter(is_axis);
        // Models that are dots on one line need no colours apart.
        let max_series = if self.is(Kind::Scatter) {
            12
        } else {
            MAX_SERIES
        };
        for (column, max, adds_others) in [
            (series, max_series, is_stack),
            (categories, MAX_CATEGORIES, false),
        ] {
            let Some(column) = column.filter(|&column| self.values(column).len() > max) else {
                continue;
            };
            let mut sizes = std::collections::HashMap::<&Value, f64>::new();
            for row in &self.rows {
                *sizes.entry(&row[column]).or_default() += self
                    .summing
                    .sums
                    .last()
                    .and_then(|&sum| row[sum].as_f64())
                    .unwrap_or(0.0)
                    .abs();
            }
            let mut kept = self.values(column);
            kept.sort_by(|a, b| sizes[b].total_cmp(&sizes[a]));
            let note = format!(
                "Showing the largest {max} of {}.",
                words::thousands(kept.len())
            );
            let kept: Vec<Value> = kept.into_iter().take(max).cloned().collect();
            if adds_others {
                // The filter needs each channel's own name.
                if self.chart.channel == self.chart.series {
                    self.rows
                        .iter_mut()
                        .for_each(|row| row.push(row[column].clone()));
                    self.columns.push(Column {
                        name: String::new(),
                        label: String::new(),
                        style: Style::default(),
                        ..self.columns[column]
                    });
                    self.chart.channel = Some(String::new());
                }
                self.rows
                    .iter_mut()
                    .filter(|row| !kept.contains(&row[column]))
                    .for_each(|row| row[column] = OTHERS.into());
            } else {
                self.rows.retain(|row| kept.contains(&row[column]));
                self.chart.caption = format!("{} {note}", self.chart.caption).trim_start().into();
            }
        }
    }

    /// A title that leaves its period open gets days where there would be only a few points.
    fn choose_period(&mut self) {
        let title = &self.chart.title;
        let Some(every) = self.summing.every.filter(|_| title.contains(PERIOD)) else {
            return;
        };
        let days = self.date().and_then(|date| Days::of(&self.rows, date));
        let is_short =
            days.is_some_and(|days| days.last - days.first + 1 < every.saturating_mul(4));
        let (every, name) = match if is_short { 1 } else { every } {
            1 => (1, "day".into()),
            7 => (7, "week".into()),
            days => (days, format!("{days} days")),
        };
        (self.summing.every, self.chart.title) = (Some(every), title.replace(PERIOD, &name));
    }

    fn default_title(&self) -> String {
        let labels = |places: Vec<usize>| {
            words::list(places.into_iter().map(|place| &self.columns[place].label))
        };
        let (what, by) = (
            labels(self.places(self.chart.measures())),
            self.places(self.chart.groups()),
        );
        if let Some(days @ 2..) = self.summing.every {
            return format!("{what} for every {days} days");
        }
        if by.is_empty() || self.is(Kind::Kpi) {
            what
        } else {
            format!("{what} by {}", labels(by).to_lowercase())
        }
    }

    /// The names that it gives a colour each.
    pub fn coloured(&self) -> Vec<String> {
        let is_named =
            |x: &&String| COLOURED.contains(&x.as_str()) || self.chart.channel.as_ref() == Some(x);
        let column = self
            .chart
            .series
            .as_ref()
            .or(self.chart.x.as_ref().filter(is_named));
        let column = column
            .and_then(|name| self.place(name))
            .filter(|_| !self.is(Kind::Table));
        column.map_or(Vec::new(), |column| {
            self.values(column)
                .into_iter()
                .map(|cell| self.columns[column].write(cell))
                .collect()
        })
    }

    /// Whether its colours are those of channels, segments and the like.
    pub fn colours_entities(&self) -> bool {
        self.chart
            .series
            .as_ref()
            .is_none_or(|series| COLOURED.contains(&series.as_str()))
    }

    /// The column that the date filter goes by. A figure that compares its last two rows has none.
    fn date(&self) -> Option<usize> {
        let x = self
            .place_of(&self.chart.x)
            .filter(|_| !self.is(Kind::Kpi) || self.chart.period.is_some());
        self.place_of(&self.chart.date)
            .or(x)
            .filter(|&column| self.columns[column].scale == Scale::Date)
    }

    /// The columns of its table.
    fn shown(&self) -> Vec<usize> {
        let chart = &self.chart;
        if chart.y.0.is_empty() {
            return (0..self.columns.len()).collect();
        }
        let ends = chart.lower.iter().chain(&chart.upper).chain(&chart.text);
        let mut shown = Vec::new();
        for place in self.places(
            chart
                .groups()
                .chain(chart.measures())
                .chain(ends)
                .chain(&chart.details),
        ) {
            shown.extend((!shown.contains(&place)).then_some(place));
        }
        shown
    }

    /// What the page's template gets.
    pub fn view(&self, colours: &Colours) -> Value {
        let (chart, shown, summary) = (
            &self.chart,
            self.shown(),
            self.summing.summarise(&self.rows),
        );
        let text = |row: &Row| {
            shown
                .iter()
                .map(|&place| self.columns[place].write(&row[place]))
                .collect::<Vec<_>>()
        };
        let x = self.place_of(&chart.x);
        // The parts of a waterfall that are channels have their colours from other charts.
        let parts = x
            .filter(|_| self.is(Kind::Waterfall))
            .into_iter()
            .flat_map(|x| self.values(x))
            .filter_map(Value::as_str);
        let names = self.coloured().into_iter().chain(parts.map(str::to_owned));
        let plan = json!({
            "kind": chart.kind(), "title": chart.title, "caption": chart.caption, "columns": self.columns, "rows": self.rows,
            "summing": self.summing, "shown": shown, "x": x, "y": self.places(&chart.y.0), "measures": self.places(chart.measures()),
            "series": self.place_of(&chart.series), "lower": self.place_of(&chart.lower), "upper": self.place_of(&chart.upper),
            "text": self.place_of(&chart.text), "dashed": self.place_of(&chart.dashed), "marked": self.place_of(&chart.marked),
            "date": self.date(), "days": self.date().and_then(|date| Days::of(&self.rows, date)), "channel": self.place_of(&chart.channel),
            "stacked": chart.stacked, "fills": chart.kind.is_none(), "reference": chart.reference, "better": chart.better, "planner": self.planner,
            "colours": names.filter_map(|name| Some((colours.of(&name)?, name))).collect::<Vec<_>>(),
        });
        let is_long = |cell: &Value| cell.as_str().is_some_and(|text| text.len() > 60);
        let has_sentences = shown.len() > 2 && summary.iter().flatten().any(is_long);
        // It stands in an attribute in single quotes.
        let plan = ['&', '\'', '<', '>']
            .into_iter()
            .fold(plan.to_string(), |text, mark| {
                text.replace(mark, &format!("\\u{:04x}", mark as u32))
            });
        json!({
            "kind": chart.kind(), "title": chart.title, "caption": chart.caption, "plan": plan,
            "is_wide": self.is(Kind::Flow) || (self.is(Kind::Table) && (shown.len() > 4 || has_sentences)),
            "kpis": if self.is(Kind::Kpi) { self.kpis() } else { Vec::new() },
            "columns": shown.iter().map(|&place| &self.columns[place]).collect::<Vec<_>>(),
            "rows": summary.iter().take(MAX_PLAIN_ROWS).map(text).collect::<Vec<_>>(),
            "row_count": summary.len(),
        })
    }
}

fn cells(name: &str, values: Option<&Values>, labels: &BTreeMap<String, String>) -> Row {
    match values {
        None => Vec::new(),
        Some(Values::Integers(numbers)) => numbers
            .iter()
            .map(|number| number.map(|number| number as i64).into())
            .collect(),
        Some(Values::Numbers(numbers)) => numbers
            .iter()
            .map(|number| number.map(significant).into())
            .collect(),
        Some(Values::Dates(dates)) => dates.iter().map(|date| date.clone().into()).collect(),
        Some(Values::Texts(texts)) => {
            // Models, and the channels of a media mix, have names like those of columns.
            let is_name = |text: &String| {
                text.bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
            };
            let are_names =
                ["channel", "model"].contains(&name) && texts.iter().flatten().all(is_name);
            let label = |text: &String| {
                let given = labels
                    .get(text)
                    .or_else(|| labels.get(&words::split(text).join("_")));
                given.cloned().unwrap_or_else(|| {
                    if are_names {
                        words::title(text)
                    } else {
                        text.clone()
                    }
                })
            };
            texts
                .iter()
                .map(|text| text.as_ref().map(label).into())
                .collect()
        }
    }
}

/// To the six decimals of money, or six digits of a small number. The rest would only make the page
/// larger.
fn significant(number: f64) -> f64 {
    let text = if number.abs() < 1.0 {
        format!("{number:.5e}")
    } else {
        format!("{number:.6}")
    };
    text.parse().unwrap_or(number)
}
