//! Features as numbers on one scale, for other tools to learn from.

use marketkit_core::prelude::*;

use crate::encoding::{Encoding, Feature};
use crate::{candidates, examples};

/// Scales numbers, fills the missing ones with the mean, and numbers categories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaler(Vec<(String, Encoding)>);

fn kept_fields<'a>(keep: impl Iterator<Item = &'a str>) -> Vec<Field> {
    keep.map(|name| Field::any(name).named_by("keep")).collect()
}

impl Scaler {
    /// On `training`, for each column that is no id, no date, and not among `keep`.
    pub fn fit(training: impl IntoFrame, keep: &[&str]) -> Result<Self> {
        let training = training.into_rows()?;
        require_fields(training.schema(), &kept_fields(keep.iter().copied()))?;
        let rows = Vec::from_iter(0..training.height());
        let mut encodings = Vec::new();
        for column in candidates::columns(&training, keep, &[])? {
            if candidates::fault_of_name(column).is_none() {
                encodings.push((
                    column.name().to_string(),
                    Encoding::fit(&Feature::read(column)?, &rows),
                ));
            }
        }
        Ok(Self(encodings))
    }

    /// `rows` with each of those columns replaced. A category that training did not have is 0.
    pub fn apply(&self, rows: impl IntoFrame) -> Result<DataFrame> {
        let mut scaled = rows.into_rows()?;
        let places = Vec::from_iter(0..scaled.height());
        for (name, encoding) in &self.0 {
            let values = encoding.filled(&encoding.read(scaled.column(name)?)?, &places);
            scaled.with_column(frame::float_column(name, values))?;
        }
        Ok(scaled)
    }

    fn table(&self, is_fitted: bool) -> Result<DataFrame> {
        let each = || self.0.iter().filter(|_| is_fitted);
        let numbers = |(_, encoding): &(String, Encoding)| match *encoding {
            Encoding::Number {
                low,
                high,
                is_logged,
                mean,
                deviation,
            } => Some(([low, high, mean, deviation], is_logged)),
            Encoding::Category(_) => None,
        };
        let levels = |(_, encoding): &(String, Encoding)| match encoding {
            Encoding::Number { .. } => None,
            Encoding::Category(levels) => Some(levels.join(" | ")),
        };
        let number = |name, place: usize| {
            frame::float_column(name, each().map(|own| Some(numbers(own)?.0[place])))
        };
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

/// Scales, fills and encodes features by the training rows alone, and applies that unchanged to all
/// rows.
///
/// A number is held between `low` and `high`, taken as ln(1 + x) if it has a long tail, centred and
/// scaled; a missing one is 0. A category becomes its place among the `levels`, from 1, or 0. Ids
/// and dates stay as they are.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scaling {
    /// Other columns that stay as they are, such as the outcome.
    keep: Vec<String>,
    /// Use the scaling of the last published run instead of fitting a new one.
    freeze: bool,
}

impl StageConfig for Scaling {
    const NAME: &'static str = "scale";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"examples\"\nkeep = [\"converted\"]\nscaling = \"feature_scaling\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table, whose column `part` says \"train\" in the rows to fit on.",
        ),
        TableParameter::output(
            "scaling",
            "A table to write each `feature` to, with `low`, `high`, `is_logged`, `mean`, `deviation` and `levels`.",
        ),
    ];
}

impl Stage for Scaling {
    fn inputs(&self) -> Result<Vec<Input>> {
        let mut fields = kept_fields(self.keep.iter().map(String::as_str));
        fields.push(Field::new("part", FieldType::Text));
        Ok(vec![Input::of("input", fields).holding_all_columns(50)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let rows = frame::collect(inputs.get("input")?)?;
        let training = rows.filter(&BooleanChunked::from_slice(
            "".into(),
            &examples::is_training(&rows, "part")?,
        ))?;
        let frozen: Option<Scaler> = context.stored_model()?.filter(|_| self.freeze);
        let is_fitted = frozen.is_some() || training.height() > 0;
        let keep: Vec<&str> = self
            .keep
            .iter()
            .map(String::as_str)
            .chain(["part"])
            .collect();
        let scaler = frozen.map_or_else(|| Scaler::fit(&training, &keep), Ok)?;
        let mut findings = Findings::default();
        findings.drop_rows(
            if is_fitted { 0 } else { rows.height() },
            "no training rows to scale by",
        );
        let scaled = scaler.apply(if is_fitted { rows } else { rows.clear() })?;
        let outcome = Outcome::new(scaled.lazy(), findings)
            .with_side("scaling", scaler.table(is_fitted)?.lazy());
        outcome.with_model(is_fitted.then_some(&scaler))
    }
}
