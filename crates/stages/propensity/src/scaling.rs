//! Features as numbers on one scale, for other tools to learn from.

use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::encoding::{Encoding, Feature};
use crate::{candidates, examples};

const COLUMNS_AT_ONCE: usize = 4;
/// A [`note`] of the [`Scaler`], and of whether any row or earlier run has fitted it.
const SCALER: &str = "#scaler";
const SCALED: &str = "#scaled";

/// Scales numbers, fills the missing ones with the mean, and numbers categories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaler(Vec<(String, Encoding)>);

fn kept_fields<'a>(keep: impl Iterator<Item = &'a str>) -> Vec<Field> {
    keep.map(|name| Field::any(name).named_by("keep")).collect()
}

impl Scaler {
    /// On `training`, for each column that is no id, no date, and not among `keep`.
    pub fn fit(training: impl IntoFrame, keep: &[&str]) -> Result<Self> {
        Self::of_columns(training.into_rows()?.lazy(), keep)
    }

    /// It reads a few columns at a time.
    fn of_columns(training: LazyFrame, keep: &[&str]) -> Result<Self> {
        let empty = DataFrame::empty_with_schema(&frame::schema_of(&training)?);
        require_fields(empty.schema(), &kept_fields(keep.iter().copied()))?;
        let mut columns = candidates::columns(&empty, keep, &[])?;
        columns.retain(|column| candidates::fault_of_name(column).is_none());
        let mut encodings = Vec::new();
        for some in columns.chunks(COLUMNS_AT_ONCE) {
            let names = Vec::from_iter(some.iter().map(|column| frame::named(column.name())));
            let some = frame::collect(training.clone().select(names))?;
            let rows = Vec::from_iter(0..some.height());
            let fit = |column: &Column| {
                let feature = Feature::read(column)?;
                Ok((feature.name.clone(), Encoding::fit(&feature, &rows)))
            };
            encodings.extend(
                some.columns()
                    .par_iter()
                    .map(fit)
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        Ok(Self(encodings))
    }

    /// `rows` with each of those columns replaced. A category that training did not have is 0.
    pub fn apply(&self, rows: impl IntoFrame) -> Result<DataFrame> {
        let mut scaled = rows.into_rows()?;
        let places = Vec::from_iter(0..scaled.height());
        let scale = |(name, encoding): &(String, Encoding)| {
            let values = encoding.filled(&encoding.read(scaled.column(name)?)?, &places);
            Ok(Column::new(name.into(), values))
        };
        for column in self.0.par_iter().map(scale).collect::<Result<Vec<_>>>()? {
            scaled.with_column(column)?;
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

    fn passes(&self) -> Vec<Pass<'_>> {
        let fit = |tables: &Tables<LazyFrame>, context: &Context| {
            let training = tables.get("input")?.filter(examples::is_training("part"));
            let frozen: Option<Scaler> = context.stored_model()?.filter(|_| self.freeze);
            let is_fitted = frozen.is_some() || frame::count(training.clone())? > 0;
            let keep = Vec::from_iter(self.keep.iter().map(String::as_str).chain(["part"]));
            let scaler = frozen.map_or_else(|| Scaler::of_columns(training, &keep), Ok)?;
            Ok(Tables::of([(SCALER, note(&(scaler, is_fitted))?)]))
        };
        let apply = |tables: &Tables<LazyFrame>, _: &Context| {
            let (rows, (scaler, is_fitted)) =
                (tables.get("input")?, tables.note::<(Scaler, bool)>(SCALER)?);
            let scaled = scaler.apply(if is_fitted { rows } else { rows.limit(0) })?;
            Ok(Tables::of([(SCALED, scaled.lazy())]))
        };
        let apply = Pass::new(Scope::Row, apply).over("input", 50);
        vec![
            Pass::new(Scope::Global, fit).with("input", 30 * COLUMNS_AT_ONCE as u32),
            apply.holding_all_columns().with(SCALER, 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (scaler, is_fitted): (Scaler, bool) = inputs.note(SCALER)?;
        let mut findings = Findings::default();
        if !is_fitted {
            let rows = frame::count(inputs.get("input")?)?;
            findings.drop_rows(rows as usize, "no training rows to scale by");
        }
        let outcome = Outcome::new(inputs.get(SCALED)?, findings)
            .with_side("scaling", scaler.table(is_fitted)?.lazy());
        outcome.with_model(is_fitted.then_some(&scaler))
    }
}
