//! The job step over [`Shapley`].

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Input, Outcome, Outputs, Pass, Result, Schemas, Scope, Section, Stage, StageConfig, Tables, frame, note,
    side_tables, words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{MAX_EXACT, Margins, Shapley, values};
use crate::sets::{ChannelSets, SETS, SHARING, Sharing};
use crate::{Paths, credit, links, paths};

/// The conversions that are sampled, and the margins.
const SAMPLING: &str = "#sampling";

/// Shares each conversion among its channels by their Shapley values, where a set of channels is worth its conversion rate.
///
/// Writes credit for each touch as the stage `credit` does, under the model "shapley". The values are exact for a
/// conversion with up to 12 distinct channels, and sampled past that.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShapleyStep {
    /// The table that the stage `windows` writes.
    input: String,
    /// The table that the stage `journeys` or `paths` writes.
    paths: String,
    /// A table to write the totals to: `model`, `channel`, `conversions` and `value`.
    totals: Option<String>,
    /// A table to write `channel`, `conversions` and their `sampling_margin` at 95% to.
    values: Option<String>,
}

impl StageConfig for ShapleyStep {
    const NAME: &'static str = "shapley";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"conversion_touches\"\npaths = \"paths\"\ntotals = \"shapley_totals\"\nvalues = \"shapley_values\"";
}

impl Stage for ShapleyStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::new("input", &self.input, links::fields()).holding(links::BYTES_PER_ROW),
            Input::new("paths", &self.paths, paths::fields()),
        ])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("totals", &self.totals), ("values", &self.values)])
    }

    fn schemas(&self, _: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        let values = frame::schema([
            ("channel", DataType::String),
            ("conversions", DataType::Float64),
            ("sampling_margin", DataType::Float64),
        ]);
        Ok(Outputs::only(credit::touch_schema(context.timezone))
            .with_side(&self.totals, credit::channel_schema())
            .with_side(&self.values, values))
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let fit = |tables: &Tables<LazyFrame>, _: &Context| {
            let shapley = Shapley::fit(&Paths::stored(tables.get(&self.paths)?)?);
            let (sharing, sampled, margins) = shapley.sharing(ChannelSets::gathered(tables)?);
            Ok(Tables::of([(SHARING, note(&sharing)?), (SAMPLING, note(&(sampled, margins))?)]))
        };
        let fit = Pass::new(Scope::Global, fit).with(&self.paths, paths::BYTES_PER_ROW).with(SETS, 0);
        vec![ChannelSets::pass(&self.input), fit, Sharing::pass("shapley", &self.input)]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let ((by_touch, totals), (sampled, margins)): (_, (f64, Margins)) =
            (credit::gathered(inputs)?, inputs.note(SAMPLING)?);
        let mut findings = Findings::default();
        if sampled > 0.0 {
            findings.headlines.push(format!(
                "Shapley values are sampled for {} with more than {MAX_EXACT} channels. That moves no channel by more than {:.2} conversions, at 95%.",
                words::counted(sampled.round(), "conversion"),
                margins.iter().map(|&(_, margin)| margin).fold(0.01, f64::max)
            ));
        }
        Ok(Outcome::new(by_touch, findings)
            .with_side(&self.totals, credit::by_channel(&totals)?.lazy())
            .with_side(&self.values, values(&margins, &totals["shapley"])?.lazy()))
    }

    fn explain(&self, column: &str, rows: &DataFrame, _: &Tables<LazyFrame>, _: &Context) -> Result<Vec<Section>> {
        credit::explain(column, rows)
    }
}
