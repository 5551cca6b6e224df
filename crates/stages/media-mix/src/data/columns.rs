//! From a wide or a long table to one number a row.

use std::collections::BTreeMap;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::{quoted, suggest, wildcard};

use super::long_form::{LONG, is_long};
use super::{ALL, Cell, Role, days, floats, long_table};

const MAX_CATEGORIES: usize = 60;

/// Collects spend, the KPI and controls from a wide or a long table.
///
/// Writes one number a row: `date`, `geo`, `role`, `name` and `value`. Column names match in any
/// letter case, and a `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Columns {
    /// The column of the outcome, such as revenue or conversions.
    kpi: String,
    /// The columns of spend. In the long form, the channels to keep; unset, all.
    #[serde(default)]
    pub(super) channels: Vec<String>,
    /// Each is "SPEND:IMPRESSIONS" or "SPEND:REACH:FREQUENCY", by their columns.
    /// "*_spend:*_impressions" pairs many.
    #[serde(default)]
    exposures: Vec<String>,
    /// Channels that have exposure and no spend.
    #[serde(default)]
    pub(super) organic: Vec<String>,
    /// Columns of numbers or of categories that also move the KPI.
    #[serde(default)]
    controls: Vec<String>,
    /// For a KPI that is not money: the column of what one unit is worth, or a number.
    value: Option<Worth>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Worth {
    Fixed(f64),
    Column(String),
}

/// The columns of one series: one, or a reach and a frequency.
struct Found {
    role: Role,
    name: String,
    columns: Vec<String>,
}

pub(super) type Numbers = Vec<Option<f64>>;

fn texts(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

impl Columns {
    /// A table has `date`, optionally `geo`, and a column of spend for each of `channels`. In the
    /// long form it has `channel`, `spend` and optionally `exposure` instead, and `channels` picks
    /// among those, if it is not empty.
    pub fn new(kpi: &str, channels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            kpi: kpi.into(),
            channels: texts(channels),
            ..Self::default()
        }
    }

    /// Each is `spend:impressions` or `spend:reach:frequency`, by their columns.
    /// `*_spend:*_impressions` pairs many.
    pub fn exposures(self, exposures: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            exposures: texts(exposures),
            ..self
        }
    }

    /// Channels that have exposure and no spend.
    pub fn organic(self, organic: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            organic: texts(organic),
            ..self
        }
    }

    /// Columns of numbers or of categories.
    pub fn controls(self, controls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            controls: texts(controls),
            ..self
        }
    }

    /// The column of what one unit of the KPI is worth.
    pub fn value(self, column: &str) -> Self {
        Self {
            value: Some(Worth::Column(column.into())),
            ..self
        }
    }

    /// What one unit of the KPI is always worth.
    pub fn fixed_value(self, value: f64) -> Self {
        Self {
            value: Some(Worth::Fixed(value)),
            ..self
        }
    }

    /// `date`, `geo`, `role`, `name` and `value`. A category becomes a control of 0 and 1, such as
    /// `event=launch`, except the most common. Rows without a date are left out.
    pub fn collect(&self, rows: impl IntoFrame) -> Result<DataFrame> {
        self.check()?;
        let rows = rows.into_plan();
        let found = self.find(&frame::schema_of(&rows)?)?;
        let rows = frame::collect(rows.filter(col("date").is_not_null()))?;
        let dates = days(&rows, "date")?;
        let geos = rows.column("geo").map_or_else(
            |_| Ok(frame::text_column("geo", vec![ALL; rows.height()])),
            |geos| geos.cast(&DataType::String),
        )?;
        let place = |(date, geo): (&Option<NaiveDate>, _)| {
            date.zip(geo).ok_or_else(|| {
                Error::failed("a row has no geo").fix("fill it in, or remove the row")
            })
        };
        let places: Vec<(NaiveDate, &str)> = dates
            .iter()
            .zip(geos.str()?.iter())
            .map(place)
            .collect::<Result<_>>()?;

        let mut series: Vec<(Role, String, Numbers)> = Vec::new();
        if let Some(Worth::Fixed(value)) = self.value {
            series.push((
                Role::Value,
                "value".into(),
                vec![Some(value); rows.height()],
            ));
        }
        for Found {
            role,
            name,
            columns,
        } in found
        {
            match columns.as_slice() {
                [column] if rows.column(column)?.dtype().is_string() && role == Role::Control => {
                    for (name, values) in categories(&name, rows.column(column)?.str()?)? {
                        series.push((role, name, values));
                    }
                }
                [reach, frequency] => series.push((
                    role,
                    name,
                    effective_reach(floats(&rows, reach)?, floats(&rows, frequency)?),
                )),
                _ => series.push((role, name, floats(&rows, &columns[0])?)),
            }
        }
        if !is_long(rows.schema()) {
            let cells = series.iter().flat_map(|(role, name, values)| {
                places
                    .iter()
                    .zip(values)
                    .map(move |(&(date, geo), &value)| Cell {
                        date,
                        geo,
                        role: *role,
                        name,
                        value,
                    })
            });
            return long_table(cells);
        }
        let cells = self.gather(&rows, &places, &series)?;
        long_table(cells.iter().map(|(&(role, name, geo, date), &value)| Cell {
            date,
            geo,
            role,
            name,
            value,
        }))
    }

    fn check(&self) -> Result<()> {
        if matches!(self.value, Some(Worth::Fixed(value)) if value <= 0.0) {
            return Err(Error::usage("`value` is not above 0")
                .fix("give what one unit of the KPI is worth")
                .about("value"));
        }
        Ok(())
    }

    fn find(&self, schema: &Schema) -> Result<Vec<Found>> {
        require_fields(schema, &[Field::new("date", FieldType::Timestamp)])?;
        let names: Vec<&str> = schema
            .iter_names()
            .map(PlSmallStr::as_str)
            .filter(|name| {
                !(["date", "geo"].contains(name) || (is_long(schema) && LONG.contains(name)))
            })
            .collect();
        let matching = |pattern: &str, parameter: &str| match names
            .iter()
            .filter_map(|&name| Some((name, wildcard(pattern, name)?)))
            .collect::<Vec<_>>()
        {
            none if none.is_empty() => Err(Error::usage(format!(
                "there is no column {}",
                quoted(pattern)
            ))
            .fix(suggest(pattern, &names))
            .about(parameter)),
            some => Ok(some),
        };
        let one = |role: Role, name: &str| Found {
            role,
            name: name.into(),
            columns: vec![name.into()],
        };
        let mut found = vec![one(Role::Kpi, matching(&self.kpi, "kpi")?[0].0)];
        if let Some(Worth::Column(column)) = &self.value {
            found.push(one(Role::Value, matching(column, "value")?[0].0));
        }
        for entry in self.exposures.iter().filter(|_| !is_long(schema)) {
            let parts: Vec<&str> = entry.split(':').map(str::trim).collect();
            if !(2..=3).contains(&parts.len()) {
                return Err(Error::usage(format!(
                    "{} does not pair a channel with its exposure",
                    quoted(entry)
                ))
                .fix("write SPEND:IMPRESSIONS or SPEND:REACH:FREQUENCY, by their columns")
                .about("exposures"));
            }
            for (channel, stem) in matching(parts[0], "exposures")? {
                let columns = parts[1..]
                    .iter()
                    .map(|part| {
                        Ok(matching(&part.replace('*', stem), "exposures")?[0]
                            .0
                            .to_owned())
                    })
                    .collect::<Result<_>>()?;
                // A later entry is the more particular.
                found.retain(|other| other.role != Role::Exposure || other.name != channel);
                found.push(Found {
                    role: Role::Exposure,
                    name: channel.into(),
                    columns,
                });
            }
        }

        let lists = [
            (Role::Spend, "channels", &self.channels),
            (Role::Organic, "organic", &self.organic),
            (Role::Control, "controls", &self.controls),
        ];
        let lists = lists
            .into_iter()
            .filter(|(role, ..)| *role == Role::Control || !is_long(schema));
        let mut patterns: Vec<(Role, &str, &String)> = lists
            .flat_map(|(role, parameter, patterns)| {
                patterns
                    .iter()
                    .map(move |pattern| (role, parameter, pattern))
            })
            .collect();
        // A pattern takes only the columns that nothing else names.
        patterns.sort_by_key(|(.., pattern)| pattern.contains('*'));
        for (role, parameter, pattern) in patterns {
            for (column, _) in matching(pattern, parameter)? {
                match found
                    .iter()
                    .find(|other| other.columns.iter().any(|own| own == column))
                {
                    None => found.push(one(role, column)),
                    Some(other) if other.role == role || pattern.contains('*') => {}
                    Some(other) => {
                        return Err(Error::usage(format!(
                            "the column {} is named as both {} and {}",
                            quoted(column),
                            other.role.name(),
                            role.name()
                        ))
                        .fix("name it once")
                        .about(parameter));
                    }
                }
            }
        }
        let is_channel = |name: &str| {
            found
                .iter()
                .any(|other| other.role == Role::Spend && other.name == name)
        };
        if let Some(stray) = found
            .iter()
            .find(|own| own.role == Role::Exposure && !is_channel(&own.name))
        {
            return Err(Error::usage(format!(
                "{} has an exposure, but is not among the channels",
                quoted(&stray.name)
            ))
            .fix("put the column of spend first, as in SPEND:IMPRESSIONS")
            .about("exposures"));
        }
        if !is_long(schema) && !found.iter().any(|own| own.role == Role::Spend) {
            return Err(Error::usage("there is no channel")
                .fix(format!(
                    "list the columns of spend in `channels`; {}",
                    suggest("", &names)
                ))
                .about("channels"));
        }
        let numbers = found
            .iter()
            .filter(|own| own.role != Role::Control)
            .flat_map(|own| &own.columns)
            .map(|column| Field::new(column, FieldType::Number));
        require_fields(schema, &numbers.collect::<Vec<_>>()).map(|()| found)
    }
}

impl StageConfig for Columns {
    const NAME: &'static str = "media_rows";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"media\"\nkpi = \"revenue\"\nchannels = [\"*_spend\"]";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table of `date`, optionally `geo`, and the columns below. In the long form it has `channel`, `spend` and optionally `exposure`.",
    )];
}

impl Stage for Columns {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of(
            "input",
            vec![Field::new("date", FieldType::Timestamp)],
        )])
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        self.find(&inputs.get("input")?)?;
        Ok(Outputs::only(frame::columns_of(&long_table(
            std::iter::empty(),
        )?)))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let rows = inputs.get("input")?;
        let mut findings = Findings::default();
        findings.drop_rows(
            frame::count(rows.clone().filter(col("date").is_null()))? as usize,
            "no date",
        );
        Ok(Outcome::new(self.collect(rows)?.lazy(), findings))
    }
}

/// Each person reached counts, and further views of theirs count less: half the most at the median
/// frequency.
fn effective_reach(reach: Numbers, frequency: Numbers) -> Numbers {
    let mut seen: Vec<f64> = frequency
        .iter()
        .flatten()
        .copied()
        .filter(|&frequency| frequency > 0.0)
        .collect();
    seen.sort_by(f64::total_cmp);
    let usual = seen.get(seen.len() / 2).copied().unwrap_or(1.0);
    reach
        .into_iter()
        .zip(frequency)
        .map(|(reach, frequency)| Some(reach? * frequency? / (frequency?.abs() + usual)))
        .collect()
}

fn categories(name: &str, values: &StringChunked) -> Result<Vec<(String, Numbers)>> {
    let category = |value: Option<&str>| value.unwrap_or_default().trim().to_lowercase();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    values
        .iter()
        .for_each(|value| *counts.entry(category(value)).or_default() += 1);
    let is_number = |text: &&String| {
        text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_alphabetic)
    };
    let numbers = counts.keys().filter(is_number).count();
    if numbers > 1 && numbers * 2 > counts.len() {
        let odd = counts
            .keys()
            .find(|text| !is_number(text) && !text.is_empty())
            .or(counts.keys().next_back())
            .map_or(String::new(), |text| quoted(text));
        return Err(Error::failed(format!(
            "the control {} looks like numbers, but is text, such as {odd}",
            quoted(name)
        ))
        .fix("correct that cell, or list the column under the source's fields with `type = \"number\"`")
        .about("controls"));
    }
    if counts.len() > MAX_CATEGORIES {
        return Err(Error::failed(format!(
            "the control {} has {} categories, and the limit is {MAX_CATEGORIES}",
            quoted(name),
            counts.len()
        ))
        .fix("group them into fewer")
        .about("controls"));
    }
    let usual = counts
        .iter()
        .rev()
        .max_by_key(|(_, count)| **count)
        .map(|(text, _)| text);
    let others = counts
        .keys()
        .filter(|text| Some(*text) != usual || counts.len() == 1);
    Ok(others
        .map(|own| {
            (
                format!("{name}={own}"),
                values
                    .iter()
                    .map(|value| Some(f64::from(category(value) == *own)))
                    .collect(),
            )
        })
        .collect())
}
