//! Tables that have a row for each date and channel.

use std::collections::BTreeMap;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::{quoted, suggest, wildcard};

use super::columns::Numbers;
use super::{Columns, Role, floats};

/// The columns of the long form.
pub(super) const LONG: [&str; 3] = ["channel", "spend", "exposure"];

/// Each value by its role, name, geo and date.
type Gathered<'a> = BTreeMap<(Role, &'a str, &'a str, NaiveDate), Option<f64>>;

pub(super) fn is_long(schema: &Schema) -> bool {
    schema.get(LONG[0]).is_some_and(DataType::is_string) && schema.contains(LONG[1])
}

impl Columns {
    /// In the long form, a channel's rows add up, and the KPI and controls may repeat on each or
    /// stand on one.
    pub(super) fn gather<'a>(
        &self,
        rows: &'a DataFrame,
        places: &[(NaiveDate, &'a str)],
        series: &'a [(Role, String, Numbers)],
    ) -> Result<Gathered<'a>> {
        let mut cells = BTreeMap::new();
        for (role, name, values) in series {
            for (&(date, geo), &value) in places.iter().zip(values) {
                let known: &mut Option<f64> =
                    cells.entry((*role, name.as_str(), geo, date)).or_default();
                if known
                    .zip(value)
                    .is_some_and(|(known, value)| known != value)
                {
                    return Err(Error::failed(format!("{} differs between the rows of {date}", quoted(name)))
                        .fix("give the total of all channels, on each row of a date or on one; if the rows are of several regions, add a `geo` column"));
                }
                *known = known.or(value);
            }
        }
        let names = rows.column("channel")?.str()?;
        let is_among = |patterns: &[String], name: &str| {
            patterns
                .iter()
                .any(|pattern| wildcard(pattern, name).is_some())
        };
        if let Some(unknown) = self
            .channels
            .iter()
            .chain(&self.organic)
            .find(|pattern| {
                !names
                    .iter()
                    .flatten()
                    .any(|name| wildcard(pattern, name).is_some())
            })
            .filter(|_| rows.height() > 0)
        {
            return Err(
                Error::usage(format!("no row has the channel {}", quoted(unknown)))
                    .fix(suggest(unknown, names.unique()?.iter().flatten()))
                    .about("channels"),
            );
        }
        let (spend, exposure) = (floats(rows, "spend")?, floats(rows, "exposure").ok());
        let shown = rows
            .columns()
            .iter()
            .filter(|column| !column.name().starts_with('_') && !column.dtype().is_nested());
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
            spellings
                .entry(name.to_lowercase())
                .and_modify(|known| *known = name.min(known))
                .or_insert(name);
        }
        for (row, (name, &(date, geo))) in names.iter().zip(places).enumerate() {
            let name = name.map(|name| spellings[&name.to_lowercase()]);
            let exposure = exposure.as_ref().and_then(|exposure| exposure[row]);
            let own = match name {
                Some(name) if is_among(&self.organic, name) => {
                    vec![(Role::Organic, name, exposure.or(spend[row]))]
                }
                Some(name) if self.channels.is_empty() || is_among(&self.channels, name) => {
                    vec![
                        (Role::Spend, name, spend[row]),
                        (Role::Exposure, name, exposure),
                    ]
                }
                None if spend[row].is_some_and(|spend| spend != 0.0) => {
                    return Err(
                        Error::failed(format!("a row of {date} has spend and no channel"))
                            .fix("name its channel"),
                    );
                }
                _ => Vec::new(),
            };
            for (role, name, value) in own
                .into_iter()
                .filter(|(role, _, value)| value.is_some() || *role == Role::Spend)
            {
                amounts
                    .entry((role, name, geo, date))
                    .or_default()
                    .extend(value);
            }
        }
        cells.extend(amounts.into_iter().map(|(key, mut values)| {
            values.sort_by(f64::total_cmp);
            // A negative row stays in sight, for the calendar to refuse.
            (
                key,
                values
                    .first()
                    .map(|&min| if min < 0.0 { min } else { values.iter().sum() }),
            )
        }));
        Ok(cells)
    }
}
