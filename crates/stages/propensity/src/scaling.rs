//! Features as numbers on one scale, for other tools to learn from.

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Field, FieldType, Input, Model, Outcome, Result, Stage, StageConfig, Tables, frame, side_tables,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::encoding::{Encoding, Feature};
use crate::{candidates, examples};

/// Scales numbers, fills the missing ones with the mean, and numbers categories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaler(Vec<(String, Encoding)>);

impl Scaler {
    /// On `training`, for each column that is no id, no date, and not among `keep`.
    pub fn fit(training: &DataFrame, keep: &[&str]) -> Result<Self> {
        let (columns, rows) = (candidates::columns(training, keep, &[])?, Vec::from_iter(0..training.height()));
        let fit = |column: &Column| Ok((column.name().to_string(), Encoding::fit(&Feature::read(column)?, &rows)));
        columns
            .into_iter()
            .filter(|column| candidates::fault_of_name(column).is_none())
            .map(fit)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// `rows` with each of those columns replaced. A category that training did not have is 0.
    pub fn apply(&self, rows: &DataFrame) -> Result<DataFrame> {
        let (mut scaled, places) = (rows.clone(), Vec::from_iter(0..rows.height()));
        for (name, encoding) in &self.0 {
            let values = encoding.apply(&encoding.read(rows.column(name)?)?, &places);
            scaled.with_column(frame::float_column(
                name,
                values.into_iter().map(|value| if value.is_nan() { 0.0 } else { value }),
            ))?;
        }
        Ok(scaled)
    }

    fn table(&self, is_fitted: bool) -> Result<DataFrame> {
        let each = || self.0.iter().filter(|_| is_fitted);
        let numbers = |(_, encoding): &(String, Encoding)| match *encoding {
            Encoding::Number { low, high, is_logged, mean, deviation } => {
                Some(([low, high, mean, deviation], is_logged))
            }
            Encoding::Category(_) => None,
        };
        let levels = |(_, encoding): &(String, Encoding)| match encoding {
            Encoding::Number { .. } => None,
            Encoding::Category(levels) => Some(levels.join(" | ")),
        };
        let number = |name, place: usize| frame::float_column(name, each().map(|own| Some(numbers(own)?.0[place])));
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("feature", each().map(|own| &own.0)),
            number("low", 0),
            number("high", 1),
            frame::flag_column("is_logged", each().map(|own| Some(numbers(own)?.1))),
            number("mean", 2),
            number("deviation", 3),
            frame::optional_text_column("levels", each().map(levels)),
        ])?)
    }
}

/// Scales, fills and encodes features by the training rows alone, and applies that unchanged to all rows.
///
/// A number is held between `low` and `high`, taken as ln(1 + x) if it has a long tail, centred and scaled; a missing one is 0.
/// A category becomes its place among the `levels`, from 1, or 0. Ids and dates stay as they are.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScalingStep {
    /// The table, whose column `part` says "train" in the rows to fit on.
    input: String,
    /// Other columns that stay as they are, such as the outcome.
    #[serde(default)]
    keep: Vec<String>,
    /// Use the scaling of the last published run instead of fitting a new one.
    #[serde(default)]
    freeze: bool,
    /// A table to write each `feature` to, with `low`, `high`, `is_logged`, `mean`, `deviation` and `levels`.
    scaling: Option<String>,
}

impl StageConfig for ScalingStep {
    const NAME: &'static str = "scale";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"examples\"\nkeep = [\"converted\"]\nscaling = \"feature_scaling\"";
}

impl Stage for ScalingStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let kept = self.keep.iter().map(|name| Field::any(name).named_by("keep"));
        Ok(vec![Input::new("input", &self.input, kept.chain([Field::new("part", FieldType::Text)]).collect())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("scaling", &self.scaling)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let rows = frame::collect(inputs.get(&self.input)?)?;
        let training = rows.filter(&BooleanChunked::from_slice("".into(), &examples::is_training(&rows, "part")?))?;
        let frozen: Option<Scaler> = context.stored_model()?.filter(|_| self.freeze);
        let is_fitted = frozen.is_some() || training.height() > 0;
        let keep: Vec<&str> = self.keep.iter().map(String::as_str).chain(["part"]).collect();
        let scaler = frozen.map_or_else(|| Scaler::fit(&training, &keep), Ok)?;
        let mut findings = Findings::default();
        findings.drop_rows(if is_fitted { 0 } else { rows.height() }, "no training rows to scale by");
        let scaled = scaler.apply(&if is_fitted { rows } else { rows.clear() })?;
        Ok(Outcome {
            model: is_fitted.then(|| Model::of(&scaler)).transpose()?,
            ..Outcome::new(scaled.lazy(), findings)
        }
        .with_side(&self.scaling, scaler.table(is_fitted)?.lazy()))
    }
}
