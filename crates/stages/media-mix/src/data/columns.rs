//! From a wide or a long table to one number a row.

use std::collections::BTreeMap;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{quoted, suggest, wildcard};
use marketkit_core::{Error, Field, FieldType, Result, frame, require_fields};

use super::{ALL, Cell, Role, days, floats, long_table};

const MAX_CATEGORIES: usize = 60;
/// The columns of the long form.
const LONG: [&str; 3] = ["channel", "spend", "exposure"];

/// Which column holds what. Names match in any letter case, and a `*` stands for any text.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Columns {
    pub(super) kpi: String,
    pub(super) channels: Vec<String>,
    pub(super) exposures: Vec<String>,
    pub(super) organic: Vec<String>,
    pub(super) controls: Vec<String>,
    pub(super) value: Option<String>,
    pub(super) fixed_value: Option<f64>,
}

/// The columns of one series: one, or a reach and a frequency.
struct Found {
    role: Role,
    name: String,
    columns: Vec<String>,
}

type Numbers = Vec<Option<f64>>;
/// Each value by its role, name, geo and date.
type Gathered<'a> = BTreeMap<(Role, &'a str, &'a str, NaiveDate), Option<f64>>;

fn texts(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

impl Columns {
    /// A table has `date`, optionally `geo`, and a column of spend for each of `channels`. In the long form it has `channel`,
    /// `spend` and optionally `exposure` instead, and `channels` picks among those, if it is not empty.
    pub fn new(kpi: &str, channels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { kpi: kpi.into(), channels: texts(channels), ..Self::default() }
    }

    /// Each is `spend:impressions` or `spend:reach:frequency`, by their columns. `*_spend:*_impressions` pairs many.
    pub fn exposures(self, exposures: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { exposures: texts(exposures), ..self }
    }

    /// Channels that have exposure and no spend.
    pub fn organic(self, organic: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { organic: texts(organic), ..self }
    }

    /// Columns of numbers or of categories.
    pub fn controls(self, controls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { controls: texts(controls), ..self }
    }

    /// The column of what one unit of the KPI is worth.
    pub fn value(self, column: &str) -> Self {
        Self { value: Some(column.into()), ..self }
    }

    /// What one unit of the KPI is always worth.
    pub fn fixed_value(self, value: f64) -> Self {
        Self { fixed_value: Some(value), ..self }
    }

    /// `date`, `geo`, `role`, `name` and `value`. A category becomes a control of 0 and 1, such as `event=launch`, except the most common.
    pub fn collect(&self, rows: impl IntoLazy) -> Result<DataFrame> {
        let rows = frame::collect(rows.lazy())?;
        let (found, dates) = (self.find(rows.schema())?, days(&rows, "date")?);
        let geos = rows.column("geo").map_or_else(
            |_| Ok(frame::text_column("geo", vec![ALL; rows.height()])),
            |geos| geos.cast(&DataType::String),
        )?;
        let place = |(date, geo): (&Option<NaiveDate>, _)| {
            date.zip(geo)
                .ok_or_else(|| Error::failed("a row has no date or no geo").fix("fill it in, or remove the row"))
        };
        let places: Vec<(NaiveDate, &str)> = dates.iter().zip(geos.str()?.iter()).map(place).collect::<Result<_>>()?;

        let mut series: Vec<(Role, String, Numbers)> = self
            .fixed_value
            .iter()
            .map(|&value| (Role::Value, "value".into(), vec![Some(value); rows.height()]))
            .collect();
        for Found { role, name, columns } in found {
            match columns.as_slice() {
                [column] if rows.column(column)?.dtype().is_string() && role == Role::Control => {
                    series.extend(
                        categories(&name, rows.column(column)?.str()?)?
                            .into_iter()
                            .map(|(name, values)| (role, name, values)),
                    );
                }
                [reach, frequency] => {
                    series.push((role, name, effective_reach(floats(&rows, reach)?, floats(&rows, frequency)?)))
                }
                _ => series.push((role, name, floats(&rows, &columns[0])?)),
            }
        }
        if !is_long(rows.schema()) {
            let cells = series.iter().flat_map(|(role, name, values)| {
                places.iter().zip(values).map(move |(&(date, geo), &value)| Cell {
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
        long_table(cells.iter().map(|(&(role, name, geo, date), &value)| Cell { date, geo, role, name, value }))
    }

    /// In the long form, a channel's rows add up, and the KPI and controls may repeat on each or stand on one.
    fn gather<'a>(
        &self,
        rows: &'a DataFrame,
        places: &[(NaiveDate, &'a str)],
        series: &'a [(Role, String, Numbers)],
    ) -> Result<Gathered<'a>> {
        let mut cells = BTreeMap::new();
        for (role, name, values) in series {
            for (&(date, geo), &value) in places.iter().zip(values) {
                let known: &mut Option<f64> = cells.entry((*role, name.as_str(), geo, date)).or_default();
                if known.zip(value).is_some_and(|(known, value)| known != value) {
                    return Err(Error::failed(format!("{} differs between the rows of {date}", quoted(name)))
                        .fix("give the total of all channels, on each row of a date or on one; if the rows are of several regions, add a `geo` column"));
                }
                *known = known.or(value);
            }
        }
        let names = rows.column("channel")?.str()?;
        let is_among =
            |patterns: &[String], name: &str| patterns.iter().any(|pattern| wildcard(pattern, name).is_some());
        if let Some(unknown) = self
            .channels
            .iter()
            .chain(&self.organic)
            .find(|pattern| !names.iter().flatten().any(|name| wildcard(pattern, name).is_some()))
            .filter(|_| rows.height() > 0)
        {
            return Err(Error::usage(format!("no row has the channel {}", quoted(unknown)))
                .fix(suggest(unknown, names.unique()?.iter().flatten()))
                .about("channels"));
        }
        let (spend, exposure) = (floats(rows, "spend")?, floats(rows, "exposure").ok());
        let shown =
            rows.columns().iter().filter(|column| !column.name().starts_with('_') && !column.dtype().is_nested());
        let is_repeated = DataFrame::new_infer_height(shown.cloned().collect())?.is_duplicated()?;
        let repeats = is_repeated
            .iter()
            .zip(&spend)
            .zip(places)
            .filter(|((is_repeated, spend), _)| *is_repeated == Some(true) && **spend > Some(0.0));
        if let Some((date, _)) = repeats.map(|(_, place)| place).min() {
            return Err(Error::failed(format!(
                "a row of {date} is repeated in every column, which would double its spend"
            ))
            .fix("remove the repeat; if both are real, add them up or add a column that tells them apart"));
        }
        let mut amounts: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        let mut spellings: BTreeMap<String, &str> = BTreeMap::new();
        for name in names.iter().flatten() {
            spellings.entry(name.to_lowercase()).and_modify(|known| *known = name.min(known)).or_insert(name);
        }
        for (row, (name, &(date, geo))) in names.iter().zip(places).enumerate() {
            let name = name.map(|name| spellings[&name.to_lowercase()]);
            let exposure = exposure.as_ref().and_then(|exposure| exposure[row]);
            let own = match name {
                Some(name) if is_among(&self.organic, name) => vec![(Role::Organic, name, exposure.or(spend[row]))],
                Some(name) if self.channels.is_empty() || is_among(&self.channels, name) => {
                    vec![(Role::Spend, name, spend[row]), (Role::Exposure, name, exposure)]
                }
                None if spend[row].is_some_and(|spend| spend != 0.0) => {
                    return Err(
                        Error::failed(format!("a row of {date} has spend and no channel")).fix("name its channel")
                    );
                }
                _ => Vec::new(),
            };
            for (role, name, value) in
                own.into_iter().filter(|(role, _, value)| value.is_some() || *role == Role::Spend)
            {
                amounts.entry((role, name, geo, date)).or_default().extend(value);
            }
        }
        cells.extend(amounts.into_iter().map(|(key, mut values)| {
            values.sort_by(f64::total_cmp);
            // A negative row stays in sight, for the calendar to refuse.
            (key, values.first().map(|&least| if least < 0.0 { least } else { values.iter().sum() }))
        }));
        Ok(cells)
    }

    /// Checks that the table has the columns.
    pub(super) fn check(&self, schema: &Schema) -> Result<()> {
        self.find(schema).map(drop)
    }

    fn find(&self, schema: &Schema) -> Result<Vec<Found>> {
        require_fields(schema, &[Field::new("date", FieldType::Timestamp)])?;
        let names: Vec<&str> = schema
            .iter_names()
            .map(PlSmallStr::as_str)
            .filter(|name| !(["date", "geo"].contains(name) || (is_long(schema) && LONG.contains(name))))
            .collect();
        let matching = |pattern: &str, parameter: &str| match names
            .iter()
            .filter_map(|&name| Some((name, wildcard(pattern, name)?)))
            .collect::<Vec<_>>()
        {
            none if none.is_empty() => Err(Error::usage(format!("there is no column {}", quoted(pattern)))
                .fix(suggest(pattern, &names))
                .about(parameter)),
            some => Ok(some),
        };
        let one = |role: Role, name: &str| Found { role, name: name.into(), columns: vec![name.into()] };
        let mut found = vec![one(Role::Kpi, matching(&self.kpi, "kpi")?[0].0)];
        found.extend(
            self.value
                .as_ref()
                .map(|value| matching(value, "value"))
                .transpose()?
                .map(|columns| one(Role::Value, columns[0].0)),
        );
        for entry in self.exposures.iter().filter(|_| !is_long(schema)) {
            let parts: Vec<&str> = entry.split(':').map(str::trim).collect();
            if !(2..=3).contains(&parts.len()) {
                return Err(Error::usage(format!("{} does not pair a channel with its exposure", quoted(entry)))
                    .fix("write SPEND:IMPRESSIONS or SPEND:REACH:FREQUENCY, by their columns")
                    .about("exposures"));
            }
            for (channel, stem) in matching(parts[0], "exposures")? {
                let columns = parts[1..]
                    .iter()
                    .map(|part| Ok(matching(&part.replace('*', stem), "exposures")?[0].0.to_owned()))
                    .collect::<Result<_>>()?;
                // A later entry is the more particular.
                found.retain(|other| other.role != Role::Exposure || other.name != channel);
                found.push(Found { role: Role::Exposure, name: channel.into(), columns });
            }
        }

        let lists = [
            (Role::Spend, "channels", &self.channels),
            (Role::Organic, "organic", &self.organic),
            (Role::Control, "controls", &self.controls),
        ];
        let lists = lists.into_iter().filter(|(role, ..)| *role == Role::Control || !is_long(schema));
        let mut patterns: Vec<(Role, &str, &String)> = lists
            .flat_map(|(role, parameter, patterns)| patterns.iter().map(move |pattern| (role, parameter, pattern)))
            .collect();
        // A pattern takes only the columns that nothing else names.
        patterns.sort_by_key(|(.., pattern)| pattern.contains('*'));
        for (role, parameter, pattern) in patterns {
            for (column, _) in matching(pattern, parameter)? {
                match found.iter().find(|other| other.columns.iter().any(|own| own == column)) {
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
        let is_channel = |name: &str| found.iter().any(|other| other.role == Role::Spend && other.name == name);
        if let Some(stray) = found.iter().find(|own| own.role == Role::Exposure && !is_channel(&own.name)) {
            return Err(Error::usage(format!(
                "{} has an exposure, but is not among the channels",
                quoted(&stray.name)
            ))
            .fix("put the column of spend first, as in SPEND:IMPRESSIONS")
            .about("exposures"));
        }
        if !is_long(schema) && !found.iter().any(|own| own.role == Role::Spend) {
            return Err(Error::usage("there is no channel")
                .fix(format!("list the columns of spend in `channels`; {}", suggest("", &names)))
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

fn is_long(schema: &Schema) -> bool {
    schema.get(LONG[0]).is_some_and(DataType::is_string) && schema.contains(LONG[1])
}

/// Each person reached counts, and further views of theirs count less: half the most at the median frequency.
fn effective_reach(reach: Numbers, frequency: Numbers) -> Numbers {
    let mut seen: Vec<f64> = frequency.iter().flatten().copied().filter(|&frequency| frequency > 0.0).collect();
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
    values.iter().for_each(|value| *counts.entry(category(value)).or_default() += 1);
    let is_number = |text: &&String| text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_alphabetic);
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
    let usual = counts.iter().rev().max_by_key(|(_, count)| **count).map(|(text, _)| text);
    let others = counts.keys().filter(|text| Some(*text) != usual || counts.len() == 1);
    Ok(others
        .map(|own| {
            (format!("{name}={own}"), values.iter().map(|value| Some(f64::from(category(value) == *own))).collect())
        })
        .collect())
}
