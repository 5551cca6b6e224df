//! The effect by each method, with its interval and the return on the change in spend.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use super::choice::{chosen_row, not_chosen};
use super::{findings, spend};
use crate::data::{Cell, HISTORY, Panel};
use crate::model::methods::Fit;
use crate::model::placebo::{PLACEBOS, Placebos, Reading, Uncertainty};
use crate::model::window::Split;
use crate::shown;

/// Runs placebo tests on the control geos, and gives each method's effect a 90% interval.
///
/// Writes a row for each `cell` and `method`: `is_chosen`, the `effect` for a treated geo and
/// period, the `total` with its `lower`, `upper` and `standard_error`, the `lift` as a share of the
/// counterfactual, a two-sided `p_value`, the change in `spend`, `roas` (total over spend), and the
/// `detectable_lift` that the test had an 80% chance to find. Time-based regression also has the
/// `formula_standard_error` of its paper, which takes the periods as independent.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Effect {
    /// The change in spend by cell, negative where it was withheld, with "*" for a test's only
    /// cell. Days that the data lacks take their share with them. Unset, it is worked out from the
    /// column `spend`.
    spend_change: BTreeMap<String, f64>,
}

/// One cell's results.
pub(super) struct ReadOut<'a> {
    pub cell: &'a Cell,
    pub is_controlled: bool,
    pub spend: Option<f64>,
    pub estimates: Vec<Estimate>,
    /// A place among those.
    pub chosen: usize,
    /// Each set of geos, with a reading by each method.
    pub placebos: Vec<(Split, Vec<Reading>)>,
}

/// One method's results, for all the cell's geos and periods.
pub(super) struct Estimate {
    pub fit: Fit,
    pub total: f64,
    pub uncertainty: Uncertainty,
    /// To compare with the placebos' scores.
    pub score: f64,
    formula_error: Option<f64>,
    counterfactual: f64,
}

impl Estimate {
    pub fn interval(&self) -> [f64; 2] {
        [-1.0, 1.0].map(|side| self.total + side * self.uncertainty.margin())
    }

    pub fn is_clear(&self) -> bool {
        self.total.abs() > self.uncertainty.margin()
    }

    /// An amount of the KPI as a share of what would have been sold.
    pub fn share(&self, amount: f64) -> Option<f64> {
        (self.counterfactual > 0.0).then(|| amount / self.counterfactual)
    }

    pub fn detectable_lift(&self) -> Option<f64> {
        self.share(self.uncertainty.detectable())
    }
}

impl Effect {
    /// From the tables of [`History`](crate::History) and [`Choice`](crate::Choice).
    pub fn measure(&self, history: impl IntoFrame, methods: impl IntoFrame) -> Result<DataFrame> {
        shown::run(
            self,
            [
                ("input", history.into_plan()),
                ("methods", methods.into_plan()),
            ],
        )
    }

    fn read_out<'a>(&self, panel: &'a Panel, methods: &DataFrame) -> Result<Vec<ReadOut<'a>>> {
        let Some(window) = panel.window() else {
            return Ok(Vec::new());
        };
        let given = by_cell(
            "spend_change",
            &self.spend_change,
            panel,
            panel.cells.len() == 1,
        )?;
        let read = |(cell, given): (&'a Cell, Option<&f64>)| {
            let split = panel.split(cell);
            let placebos = Placebos::run(&window, &split, PLACEBOS)?;
            let (count, observed) = (
                (cell.geos.len() * window.after) as f64,
                panel.total(&cell.geos, panel.measured()),
            );
            let estimate = |(method, fit): (usize, Fit)| Estimate {
                total: fit.effect * count,
                uncertainty: placebos.uncertainty(method, &split, &fit).times(count),
                score: placebos.reading(method, &split, &fit).score(),
                formula_error: fit.formula_error.map(|own| own * count),
                counterfactual: observed - fit.effect * count,
                fit,
            };
            let estimates: Vec<Estimate> = window
                .fit_all(&split)
                .into_iter()
                .enumerate()
                .map(estimate)
                .collect();
            let name = frame::texts(methods, "method")?[chosen_row(methods, &cell.name)?];
            let chosen = estimates
                .iter()
                .position(|own| Some(own.fit.method.name()) == name);
            // A sum that was typed is for the whole test, and the effect so far is not.
            let given = given.filter(|_| panel.to_come[0] == 0);
            let given = given.map(|sum| sum * panel.known_share);
            Ok(ReadOut {
                cell,
                is_controlled: !split.controls.is_empty(),
                spend: given.or_else(|| spend::change(panel, &split)),
                chosen: chosen.ok_or_else(|| not_chosen(&cell.name))?,
                estimates,
                placebos: placebos.tests,
            })
        };
        panel.cells.iter().zip(given).map(read).collect()
    }
}

/// For each cell, its entry in the setting `parameter`. With `may_share`, "*" stands for any cell.
pub(super) fn by_cell<'a, T>(
    parameter: &str,
    entries: &'a BTreeMap<String, T>,
    panel: &Panel,
    may_share: bool,
) -> Result<Vec<Option<&'a T>>> {
    let names = || panel.cells.iter().map(|cell| &cell.name);
    let is_same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    let is_known =
        |key: &String| (may_share && key == "*") || names().any(|name| is_same(name, key));
    if let Some(key) = entries.keys().find(|key| !is_known(key)) {
        return Err(Error::usage(format!(
            "`{parameter}` is set for {}, which is not one cell",
            words::quoted(key)
        ))
        .fix(format!(
            "give each of {} its own, as CELL=VALUE",
            shown::named(names())
        ))
        .about(parameter));
    }
    let entry = |name: &String| {
        entries
            .iter()
            .find(|own| is_same(own.0, name))
            .map(|own| own.1)
            .or(entries.get("*"))
    };
    Ok(names().map(entry).collect())
}

fn table(read_outs: &[ReadOut]) -> Result<DataFrame> {
    let rows = || {
        read_outs.iter().flat_map(|own| {
            own.estimates
                .iter()
                .enumerate()
                .map(move |(place, estimate)| (own, estimate, place))
        })
    };
    let column = |name, value: fn(&Estimate) -> Option<f64>| {
        frame::float_column(name, rows().map(|own| value(own.1)))
    };
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("cell", rows().map(|own| &own.0.cell.name)),
        frame::text_column("method", rows().map(|own| own.1.fit.method.name())),
        frame::flag_column("is_chosen", rows().map(|own| own.2 == own.0.chosen)),
        column("effect", |own| Some(own.fit.effect)),
        column("total", |own| Some(own.total)),
        column("lower", |own| Some(own.interval()[0])),
        column("upper", |own| Some(own.interval()[1])),
        column("standard_error", |own| Some(own.uncertainty.standard_error)),
        column("lift", |own| own.share(own.total)),
        column("p_value", |own| Some(own.uncertainty.p_value(own.total))),
        frame::float_column("spend", rows().map(|own| own.0.spend)),
        frame::float_column("roas", rows().map(|own| Some(own.1.total / own.0.spend?))),
        column("detectable_lift", Estimate::detectable_lift),
        column("formula_standard_error", |own| own.formula_error),
    ])?)
}

fn placebo_table(panel: &Panel, read_outs: &[ReadOut]) -> Result<DataFrame> {
    let mut rows = Vec::new();
    for own in read_outs {
        for (split, readings) in &own.placebos {
            rows.extend(
                own.estimates
                    .iter()
                    .zip(readings)
                    .map(|(estimate, reading)| (own.cell, split, estimate.fit.method, reading)),
            );
        }
    }
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("cell", rows.iter().map(|own| &own.0.name)),
        shown::list_column("geos", rows.iter().map(|own| panel.names(&own.1.treated))),
        frame::text_column("method", rows.iter().map(|own| own.2.name())),
        frame::float_column("effect", rows.iter().map(|own| own.3.effect)),
        frame::float_column("score", rows.iter().map(|own| own.3.score())),
    ])?)
}

impl StageConfig for Effect {
    const NAME: &'static str = "geo_effect";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "geo_history"
methods = "geo_methods"
placebos = "geo_placebos""#;
    const TABLES: &'static [TableParameter] = &[
        HISTORY,
        TableParameter::input("methods", "The table of `geo_method`."),
        TableParameter::output(
            "placebos",
            "A table for the placebo tests: `cell`, `geos`, `method`, `effect`, and as `score` the effect over the deviation that their history leads one to expect.",
        ),
    ];
}

impl Stage for Effect {
    fn inputs(&self) -> Result<Vec<Input>> {
        if self
            .spend_change
            .values()
            .any(|own| *own == 0.0 || !own.is_finite())
        {
            return Err(Error::usage("`spend_change` is not an amount other than 0")
                .fix("give the extra spend, or the spend withheld with a minus sign")
                .about("spend_change"));
        }
        let fields = vec![
            Field::new("cell", FieldType::Text),
            Field::new("method", FieldType::Text),
            Field::new("is_chosen", FieldType::Flag),
        ];
        Ok(vec![Panel::input(), Input::of("methods", fields)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let panel = Panel::read(inputs)?;
        let read_outs = self.read_out(&panel, &inputs.get("methods")?.into_rows()?)?;
        let findings = findings::describe(&panel, &read_outs, context)?;
        Ok(Outcome::new(table(&read_outs)?.lazy(), findings)
            .with_side("placebos", placebo_table(&panel, &read_outs)?.lazy()))
    }
}
