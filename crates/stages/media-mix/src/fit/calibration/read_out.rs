//! A row of the table that the stage `geo_lift` writes.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::data::days;

#[derive(Clone, Debug)]
pub(crate) struct ReadOut {
    pub cell: Option<String>,
    pub channel: Option<String>,
    pub start: NaiveDate,
    /// The last day of changed spend.
    pub end: NaiveDate,
    /// The last day of the cool-down.
    pub measured_to: NaiveDate,
    /// None stands for all.
    pub geos: Vec<String>,
    pub spend: Option<f64>,
    pub lift: Option<f64>,
    pub standard_error: Option<f64>,
    /// That of its geos, up to `measured_to`.
    pub kpi: Option<f64>,
    pub is_controlled: bool,
    /// In all of its data's geos: over as long before it, and during it.
    pub all_spend: [Option<f64>; 2],
}

const DATES: [&str; 3] = ["start", "end", "measured_to"];
const NUMBERS: [&str; 4] = ["spend", "lift", "standard_error", "kpi"];
const IS_CONTROLLED: &str = "is_randomised_or_controlled";

pub(crate) fn fields() -> Vec<Field> {
    let mut fields = Vec::from(["cell", "channel"].map(|name| Field::new(name, FieldType::Text)));
    fields.extend(DATES.map(|name| Field::new(name, FieldType::Timestamp)));
    fields.extend(NUMBERS.map(|name| Field::new(name, FieldType::Number)));
    fields.extend([
        Field::any("geos"),
        Field::new(IS_CONTROLLED, FieldType::Flag),
    ]);
    fields
}

impl ReadOut {
    /// Those that have dates.
    pub fn all(rows: &DataFrame) -> Result<Vec<Self>> {
        require_fields(rows.schema(), &fields())?;
        let [start, end, measured_to] = DATES.map(|name| days(rows, name));
        let (start, end, measured_to) = (start?, end?, measured_to?);
        let [spend, lift, error, kpi] = NUMBERS.map(|name| frame::floats(rows, name));
        let (spend, lift, error, kpi) = (spend?, lift?, error?, kpi?);
        let (cells, channels) = (frame::texts(rows, "cell")?, frame::texts(rows, "channel")?);
        let all_spend = ["all_spend_before", "all_spend"]
            .map(|name| frame::floats(rows, name).unwrap_or_default());
        let mut all = Vec::new();
        for row in 0..rows.height() {
            let Some((start, end)) = start[row].zip(end[row]).filter(|(start, end)| start <= end)
            else {
                continue;
            };
            let geos = match rows.column("geos")?.get(row)? {
                AnyValue::List(geos) => geos
                    .rechunk()
                    .iter()
                    .filter_map(|geo| frame::text(&geo))
                    .collect(),
                // A query cannot write a list.
                text => {
                    let text = frame::text(&text).unwrap_or_default();
                    let names = text
                        .split(',')
                        .map(str::trim)
                        .filter(|name| !name.is_empty());
                    names.map(str::to_owned).collect()
                }
            };
            all.push(Self {
                cell: cells[row].map(str::to_owned),
                channel: channels[row]
                    .filter(|name| !name.is_empty())
                    .map(str::to_owned),
                start,
                end,
                measured_to: measured_to[row].map_or(end, |day| day.max(end)),
                geos,
                spend: spend[row],
                lift: lift[row],
                standard_error: error[row],
                kpi: kpi[row],
                is_controlled: rows.column(IS_CONTROLLED)?.bool()?.get(row) == Some(true),
                all_spend: all_spend.each_ref().map(|own| *own.get(row)?),
            });
        }
        Ok(all)
    }

    /// An order that does not depend on that of the rows.
    pub fn order(&self) -> (NaiveDate, Option<String>, String) {
        (self.start, self.cell.clone(), format!("{self:?}"))
    }

    /// Whether it shares a day and a geo with another test.
    pub fn overlaps(&self, start: NaiveDate, end: NaiveDate, geos: &[String]) -> bool {
        let is_shared = |geo: &String| {
            geos.iter()
                .any(|own| words::plain(own) == words::plain(geo))
        };
        start <= self.end
            && self.start <= end
            && (geos.is_empty() || self.geos.is_empty() || self.geos.iter().any(is_shared))
    }
}
