//! What each method says the treated geos would have done without the test.

use marketkit_core::prelude::*;

use crate::data::{Cell, HISTORY, Panel};
use crate::model::methods::{Fit, Method};
use crate::shown;

const MAX_WEIGHTS_SHOWN: usize = 8;

/// Estimates what the treated geos would have sold without the test, by `synthetic_control` (with
/// an intercept), `synthetic_did`, `difference_in_differences` and `time_based_regression`. A
/// single series gets `before_after` and `before_after_trend`.
///
/// Writes `cell`, `method`, `date`, `is_measured` (in the test or its cool-down), and for the cell's
/// geos together `observed`, `counterfactual` and `effect`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Estimates {}

impl Estimates {
    /// From the table of [`History`](crate::History).
    pub fn compute(&self, history: impl IntoFrame) -> Result<DataFrame> {
        shown::run(self, [("input", history.into_plan())])
    }
}

/// What a cell's geos together sold in a period, and how much of that was the effect.
pub(super) fn observed_and_effect(
    panel: &Panel,
    cell: &Cell,
    fit: &Fit,
    period: usize,
) -> (f64, f64) {
    (
        panel.total(&cell.geos, period..period + 1),
        fit.gaps[period] * cell.geos.len() as f64,
    )
}

struct Weight<'a> {
    cell: &'a Cell,
    method: Method,
    geo: &'a str,
    weight: f64,
}

fn weights_chart(panel: &Panel, cell: &Cell, weights: &[Weight]) -> Result<Exhibit> {
    let of_cell = || weights.iter().filter(|own| own.cell.name == cell.name);
    let mut largest: Vec<&Weight> = of_cell().filter(|own| own.weight >= 0.005).collect();
    largest.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let mut geos: Vec<&str> = Vec::new();
    largest
        .iter()
        .for_each(|own| geos.extend((!geos.contains(&own.geo)).then_some(own.geo)));
    geos.truncate(MAX_WEIGHTS_SHOWN);
    let shown = || {
        geos.iter()
            .flat_map(|geo| of_cell().filter(move |own| own.geo == *geo))
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("geo", shown().map(|own| own.geo)),
        frame::text_column("method", shown().map(|own| own.method.label())),
        frame::float_column("weight", shown().map(|own| own.weight)),
    ])?;
    let caption = "The largest weights of the two synthetic methods. If something else happened in one of these geos during the test, exclude it.";
    Chart::new(
        Kind::Bar,
        panel.titled("The geos that stand in", cell),
        caption,
    )
    .plot("geo", ["weight"])
    .series("method")
    .column("weight", "Weight", Format::Percent)
    .draw(rows)
}

impl StageConfig for Estimates {
    const NAME: &'static str = "geo_estimates";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "geo_history"
weights = "geo_weights""#;
    const TABLES: &'static [TableParameter] = &[
        HISTORY,
        TableParameter::output(
            "weights",
            "A table for the `weight` of each control `geo`, by `cell` and synthetic `method`.",
        ),
    ];
}

impl Stage for Estimates {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Panel::input()])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let panel = Panel::read(inputs)?;
        let (mut fits, mut weights, mut findings) = (Vec::new(), Vec::new(), Findings::default());
        let window = panel.window();
        for (window, cell) in window
            .iter()
            .flat_map(|window| panel.cells.iter().map(move |cell| (window, cell)))
        {
            let split = panel.split(cell);
            for fit in window.fit_all(&split) {
                if matches!(fit.method, Method::SyntheticControl | Method::SyntheticDid) {
                    weights.extend(split.controls.iter().zip(&fit.weights).map(
                        |(&geo, &weight)| Weight {
                            cell,
                            method: fit.method,
                            geo: &panel.geos[geo],
                            weight,
                        },
                    ));
                }
                fits.push((cell, fit));
            }
            findings
                .exhibits
                .push(weights_chart(&panel, cell, &weights)?);
        }
        let rows = || {
            fits.iter().flat_map(|(cell, fit)| {
                (0..panel.periods.len()).map(move |period| (*cell, fit, period))
            })
        };
        let values =
            || rows().map(|(cell, fit, period)| observed_and_effect(&panel, cell, fit, period));
        let estimates = DataFrame::new_infer_height(vec![
            frame::text_column("cell", rows().map(|own| &own.0.name)),
            frame::text_column("method", rows().map(|own| own.1.method.name())),
            frame::day_column("date", rows().map(|own| panel.periods[own.2].first)),
            frame::flag_column("is_measured", rows().map(|own| own.2 >= panel.test.start)),
            frame::float_column("observed", values().map(|own| own.0)),
            frame::float_column("counterfactual", values().map(|own| own.0 - own.1)),
            frame::float_column("effect", values().map(|own| own.1)),
        ])?;
        let weights = DataFrame::new_infer_height(vec![
            frame::text_column("cell", weights.iter().map(|own| &own.cell.name)),
            frame::text_column("method", weights.iter().map(|own| own.method.name())),
            frame::text_column("geo", weights.iter().map(|own| own.geo)),
            frame::float_column("weight", weights.iter().map(|own| own.weight)),
        ])?;
        Ok(Outcome::new(estimates.lazy(), findings).with_side("weights", weights.lazy()))
    }
}
