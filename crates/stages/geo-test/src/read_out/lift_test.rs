//! A test's result in the form in which a media mix takes it.

use std::collections::BTreeMap;
use std::ops::Range;

use marketkit_core::prelude::*;

use super::choice::chosen_row;
use super::effect::by_cell;
use crate::data::{HISTORY, Panel};
use crate::shown;

/// Writes each cell's result as a lift test, by which a media mix is calibrated.
///
/// The columns are `cell`, `channel`, `start`, `end`, `measured_to` (the end of the cool-down),
/// `geos`, the change in `spend`, the `lift` in the KPI with its `standard_error`, the treated
/// geos' observed `kpi`, and `is_randomised_or_controlled`, which is false for before against
/// after. A test that is still running is dated as far as the data goes. By `all_spend`, that of
/// all geos during the test, and `all_spend_before`, over as long before it, a national model knows
/// the channel.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LiftTest {
    /// The channel whose spend changed, by cell, with "*" for all cells.
    channel: BTreeMap<String, String>,
}

impl StageConfig for LiftTest {
    const NAME: &'static str = "geo_lift";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "geo_history"
effect = "geo_effect"
channel = { "*" = "paid_search" }"#;
    const TABLES: &'static [TableParameter] = &[
        HISTORY,
        TableParameter::input("effect", "The table of `geo_effect`."),
    ];
}

impl Stage for LiftTest {
    fn inputs(&self) -> Result<Vec<Input>> {
        let mut fields = vec![
            Field::new("cell", FieldType::Text),
            Field::new("is_chosen", FieldType::Flag),
        ];
        fields.extend(
            ["spend", "total", "standard_error"].map(|name| Field::new(name, FieldType::Float)),
        );
        Ok(vec![Panel::input(), Input::of("effect", fields)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (panel, effect) = (Panel::read(inputs)?, inputs.get("effect")?.into_rows()?);
        let cells = panel.started_cells();
        let channels = if cells.is_empty() {
            Vec::new()
        } else {
            by_cell("channel", &self.channel, &panel, true)?
        };
        let rows: Vec<usize> = cells
            .iter()
            .map(|cell| chosen_row(&effect, &cell.name))
            .collect::<Result<_>>()?;
        let copied = |name: &str, from: &str| -> Result<Column> {
            let values = frame::floats(&effect, from)?;
            Ok(frame::float_column(
                name,
                rows.iter().map(|&row| values[row]),
            ))
        };
        let all_spend = |name: &str, periods: Option<Range<usize>>| {
            let of_geos = panel.spend.as_ref().zip(periods);
            let sum = of_geos.map(|(all, periods)| {
                let cells = all.iter().flat_map(|own| &own[periods.clone()]);
                cells.sum::<f64>()
            });
            frame::float_column(name, cells.iter().map(|_| sum))
        };
        let before =
            (panel.test.start.checked_sub(panel.test.len())).map(|first| first..panel.test.start);
        let table = DataFrame::new_infer_height(vec![
            frame::text_column("cell", cells.iter().map(|cell| &cell.name)),
            frame::optional_text_column("channel", channels),
            frame::day_column(
                "start",
                cells.iter().map(|_| panel.periods[panel.test.start].first),
            ),
            frame::day_column(
                "end",
                cells.iter().map(|_| panel.periods[panel.test.end - 1].last),
            ),
            frame::day_column(
                "measured_to",
                cells
                    .iter()
                    .map(|_| panel.periods.last().map(|own| own.last)),
            ),
            shown::list_column("geos", cells.iter().map(|cell| panel.names(&cell.geos))),
            copied("spend", "spend")?,
            copied("lift", "total")?,
            copied("standard_error", "standard_error")?,
            frame::float_column(
                "kpi",
                cells
                    .iter()
                    .map(|cell| panel.total(&cell.geos, panel.measured())),
            ),
            frame::flag_column(
                "is_randomised_or_controlled",
                cells
                    .iter()
                    .map(|cell| !panel.split(cell).controls.is_empty()),
            ),
            all_spend("all_spend", Some(panel.test.clone())),
            all_spend("all_spend_before", before),
        ])?;
        Ok(Outcome::new(table.lazy(), Findings::default()))
    }
}
