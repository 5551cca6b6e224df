//! The job step over [`Propensity`].

use std::collections::BTreeMap;

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Field, FieldType, Input, Model, Outcome, Result, Stage, StageConfig, Tables, frame, side_tables,
    words,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::examples::MIN_OF_EACH;
use crate::{Assessment, Propensity, PropensityModel, Split, findings, training};

/// Learns the chance of a yes-or-no outcome from the other columns, and tests it on rows that the model has not seen.
///
/// Writes the key, the outcome, `part` if there is one, `probability`, its top `reasons`, and `is_tested` for those rows. Rows marked "train" are left out.
/// Ids and dates are never features. A model that does not clearly beat chance gives no probabilities.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PropensityStep {
    /// The table, with a column for each feature.
    input: String,
    /// The column that names a person.
    key: String,
    /// The column of yes, no, or null where the outcome is not yet known.
    outcome: String,
    /// A column that says "train" or "test", as a `cutoffs` step does.
    part: Option<String>,
    /// Or a column of times: the test is then on the latest quarter. With neither, it is by five-fold cross-validation.
    time: Option<String>,
    /// Columns that are no features. A `*` stands for any text.
    #[serde(default)]
    exclude: Vec<String>,
    /// The table of a `select_features` step. The features that it drops are excluded.
    selection: Option<String>,
    /// Features that are surely known beforehand, and so never flagged as leaks.
    #[serde(default)]
    trusted: Vec<String>,
    /// For each table that features came from, a column that is empty or false for those whom it lacks. The report says if the model leans on that.
    #[serde(default)]
    side_tables: BTreeMap<String, String>,
    /// A column of numbers by which people would rank without a model, to compare with.
    baseline: Option<String>,
    /// What a yes does, for the report.
    #[serde(default = "convert")]
    verb: String,
    /// Score with the model of the last published run instead of fitting a new one. No row then counts as tested.
    #[serde(default)]
    freeze: bool,
    /// A table to write `name` and `value` to: `auc`, `baseline_auc`, `brier`, `likely_leaks` and more.
    metrics: Option<String>,
    /// A table to write each tenth of the tested rows to: `decile`, `rows`, `predicted_rate`, `actual_rate`, `lift` and `captured_share`.
    gains: Option<String>,
}

fn convert() -> String {
    "convert".into()
}

#[derive(Serialize, Deserialize)]
struct Stored {
    model: PropensityModel,
    assessment: Assessment,
}

impl StageConfig for PropensityStep {
    const NAME: &'static str = "propensity";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "leads"
key = "lead_id"
outcome = "converted"
exclude = ["call_minutes"]
metrics = "model_metrics"
gains = "model_gains""#;
}

impl PropensityStep {
    fn propensity(&self) -> Propensity {
        Propensity {
            split: self.part.clone().map(Split::Parts).or(self.time.clone().map(Split::Time)).unwrap_or_default(),
            exclude: self.exclude.clone(),
            trusted: self.trusted.clone(),
            baseline: self.baseline.clone(),
            ..Propensity::new(&self.key, &self.outcome)
        }
    }

    /// Keeps the baseline for the comparison, although it may be no feature.
    fn with_selection(&self, inputs: &Tables<LazyFrame>, rows: &DataFrame) -> Result<Propensity> {
        let mut propensity = self.propensity();
        // A flag of who is in a side table is there to be watched, not to be learnt from.
        let is_flag = |name: &&String| rows.schema().get(name).is_some_and(DataType::is_bool);
        propensity.exclude.extend(self.side_tables.values().filter(is_flag).cloned());
        if let Some(table) = &self.selection {
            let dropped = frame::collect(inputs.get(table)?.filter(col("is_selected").not()))?;
            let dropped = frame::texts(&dropped, "feature")?.into_iter().flatten();
            propensity.exclude.extend(dropped.filter(|name| rows.schema().contains(name)).map(str::to_owned));
        }
        Ok(propensity)
    }

    fn score_with(&self, model: &PropensityModel, rows: &DataFrame, is_scored: &[bool]) -> Result<DataFrame> {
        let allowed = self.propensity().candidates(rows)?;
        let features = model.read(rows)?;
        if let Some(name) = model.features().find(|name| allowed.iter().all(|column| column.name() != name)) {
            return Err(Error::usage(format!("the frozen model uses {}, which is now excluded", words::quoted(name)))
                .fix("run once with `freeze = false` to fit a new model")
                .about("exclude"));
        }
        let (places, mut scores): (Vec<usize>, _) =
            ((0..rows.height()).filter(|&row| is_scored[row]).collect(), vec![None; rows.height()]);
        places.iter().zip(model.scores(&features, &places)).for_each(|(&row, score)| scores[row] = Some(score));
        training::table(&scores, vec![false; rows.height()])
    }
}

impl Stage for PropensityStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        if self.part.is_some() && self.time.is_some() {
            return Err(Error::usage("`part` and `time` are two ways to split the rows").fix("give one").about("time"));
        }
        let chosen = || vec![Field::new("feature", FieldType::Text), Field::new("is_selected", FieldType::Flag)];
        let selection = self.selection.iter().map(|table| Input::new("selection", table, chosen()));
        let flags = self.side_tables.values().map(|column| Field::any(column).named_by("side_tables"));
        let fields = self.propensity().fields().into_iter().chain(flags).collect();
        Ok([Input::new("input", &self.input, fields)].into_iter().chain(selection).collect())
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("metrics", &self.metrics), ("gains", &self.gains)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let rows = frame::collect(inputs.get(&self.input)?)?;
        let (propensity, frozen) =
            (self.with_selection(inputs, &rows)?, if self.freeze { context.stored_model()? } else { None });
        let is_scored = propensity.is_scored(&rows)?;
        let (model, assessment, scores) = match frozen {
            Some(Stored { model, assessment }) => (Some(model), Some(assessment), DataFrame::empty()),
            None => propensity.train(&rows).map(|trained| (trained.model, trained.assessment, trained.scores))?,
        };
        let scores = match model.as_ref().filter(|_| self.freeze) {
            Some(model) => self.score_with(model, &rows, &is_scored)?,
            None => scores,
        };
        let named = rows.select([&self.key, &self.outcome].into_iter().chain(&self.part))?;
        let scored = named.hstack(scores.columns())?.filter(&BooleanChunked::from_slice("".into(), &is_scored))?;

        let untrained = || {
            let cause = format!(
                "There is no model of who will {}: it takes a feature, and {MIN_OF_EACH} rows with each outcome to learn from and to test on.",
                self.verb
            );
            Findings { warnings: Vec::from_iter((rows.height() > 0).then_some(cause)), ..Findings::default() }
        };
        let mut findings = assessment.as_ref().map_or_else(untrained, |own| findings::describe(own, &self.verb));
        if model.is_some() && !self.side_tables.is_empty() {
            let examples = crate::examples::labelled(&rows, &self.key, &self.outcome)?;
            for (table, column) in &self.side_tables {
                crate::presence::describe(table, rows.column(column)?, &examples, &self.verb, &mut findings)?;
            }
        }
        let outcome = Outcome::new(scored.lazy(), findings)
            .with_side(&self.metrics, Assessment::metrics(assessment.as_ref())?.lazy())
            .with_side(&self.gains, Assessment::gains(assessment.as_ref())?.lazy());
        let stored = model.zip(assessment).map(|(model, assessment)| Model::of(&Stored { model, assessment }));
        Ok(Outcome { model: stored.transpose()?, ..outcome })
    }
}
