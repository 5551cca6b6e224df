//! The stage `propensity`.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use crate::division::{FOLDS_TABLE, TEST_NOTE};
use crate::examples::{self, MIN_OF_EACH};
use crate::scoring::{SCORES, Tested};
use crate::training::{FITTED, SAMPLE, TRIAL_MODELS};
use crate::{Assessment, PropensityModel, Split, findings};

/// Learns the chance of a yes-or-no outcome from the other columns, and tests it on rows that the
/// model has not seen.
///
/// Writes the key, the outcome, `part` if there is one, `probability`, its top `reasons`, and
/// `is_tested` for those rows. Rows marked "train" are left out. Ids and dates are never features.
/// A model that does not clearly beat chance gives no probabilities.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Propensity {
    /// The column that names a person.
    pub(crate) key: String,
    /// The column of yes, no, or null where the outcome is not yet known.
    pub(crate) outcome: String,
    /// A column that says "train" or "test", as a `cutoffs` step does.
    pub(crate) part: Option<String>,
    /// Or a column of times: the test is then on the latest quarter. With neither, it is by
    /// five-fold cross-validation.
    pub(crate) time: Option<String>,
    /// Columns that are not features. A `*` stands for any text.
    #[serde(default)]
    pub(crate) exclude: Vec<String>,
    /// Features that are surely known beforehand, and so never flagged as leaks.
    #[serde(default)]
    pub(crate) trusted: Vec<String>,
    /// For each table that features came from, a column that is empty or false for those whom it
    /// lacks. The report says if the model leans on that.
    #[serde(default)]
    pub(crate) side_tables: BTreeMap<String, String>,
    /// A column of numbers by which people would rank without a model, to compare with.
    pub(crate) baseline: Option<String>,
    /// What a yes does, for the report.
    #[serde(default = "convert")]
    pub(crate) verb: String,
    /// Score with the model of the last published run instead of fitting a new one. No row then
    /// counts as tested.
    #[serde(default)]
    pub(crate) freeze: bool,
}

fn convert() -> String {
    "convert".into()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub model: PropensityModel,
    pub assessment: Assessment,
}

impl StageConfig for Propensity {
    const NAME: &'static str = "propensity";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "leads"
key = "lead_id"
outcome = "converted"
exclude = ["call_minutes"]
metrics = "model_metrics"
gains = "model_gains""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table, with a column for each feature."),
        TableParameter::optional(
            "selection",
            "The table of a `select_features` step. The features that it drops are excluded.",
        ),
        TableParameter::output(
            "metrics",
            "A table to write `name` and `value` to: `auc`, `baseline_auc`, `brier`, `likely_leaks` and more.",
        ),
        TableParameter::output(
            "gains",
            "A table to write each tenth of the tested rows to: `decile`, `rows`, `predicted_rate`, `actual_rate`, `lift` and `captured_share`.",
        ),
    ];
}

impl Propensity {
    /// `key` names a person, and `outcome` is a column of yes, no, or null where it is not yet
    /// known.
    pub fn new(key: &str, outcome: &str) -> Self {
        Self {
            key: key.into(),
            outcome: outcome.into(),
            part: None,
            time: None,
            exclude: Vec::new(),
            trusted: Vec::new(),
            side_tables: BTreeMap::new(),
            baseline: None,
            verb: convert(),
            freeze: false,
        }
    }

    /// How the model is tested.
    pub fn split(self, split: Split) -> Self {
        match split {
            Split::Folds => Self {
                part: None,
                time: None,
                ..self
            },
            Split::Time(column) => Self {
                part: None,
                time: Some(column),
                ..self
            },
            Split::Parts(column) => Self {
                part: Some(column),
                time: None,
                ..self
            },
        }
    }

    /// Columns that are not features. A `*` stands for any text.
    pub fn exclude<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            exclude: columns.into_iter().map(str::to_owned).collect(),
            ..self
        }
    }

    /// A column of numbers by which people would rank without a model.
    pub fn baseline(self, column: &str) -> Self {
        Self {
            baseline: Some(column.into()),
            ..self
        }
    }

    pub(crate) fn test_split(&self) -> Split {
        self.part
            .clone()
            .map(Split::Parts)
            .or(self.time.clone().map(Split::Time))
            .unwrap_or_default()
    }

    /// Checks the parameters, and gives the columns that they name.
    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        if self.part.is_some() && self.time.is_some() {
            return Err(
                Error::usage("`part` and `time` are two ways to split the rows")
                    .fix("give only one")
                    .about("time"),
            );
        }
        let mut fields = examples::fields(&self.key, &self.outcome);
        fields.extend(
            self.time
                .iter()
                .map(|column| Field::new(column, FieldType::Timestamp).named_by("time")),
        );
        fields.extend(
            self.part
                .iter()
                .map(|column| Field::new(column, FieldType::Text).named_by("part")),
        );
        fields.extend(
            self.baseline
                .iter()
                .map(|column| Field::new(column, FieldType::Number).named_by("baseline")),
        );
        fields.extend(
            self.side_tables
                .values()
                .map(|column| Field::any(column).named_by("side_tables")),
        );
        Ok(fields)
    }

    /// Keeps the baseline for the comparison, although it may be no feature.
    pub(crate) fn with_selection(
        &self,
        selection: Option<LazyFrame>,
        rows: &DataFrame,
    ) -> Result<Self> {
        let mut propensity = self.clone();
        // A flag of who is in a side table is there to be watched, not to be learnt from.
        let is_flag = |name: &&String| rows.schema().get(name).is_some_and(DataType::is_bool);
        propensity
            .exclude
            .extend(self.side_tables.values().filter(is_flag).cloned());
        if let Some(selection) = selection {
            let dropped = frame::collect(selection.filter(col("is_selected").not()))?;
            let dropped = frame::texts(&dropped, "feature")?.into_iter().flatten();
            propensity.exclude.extend(
                dropped
                    .filter(|name| rows.schema().contains(name))
                    .map(str::to_owned),
            );
        }
        Ok(propensity)
    }

    pub(crate) fn is_frozen(&self, context: &Context) -> bool {
        self.freeze && context.model.is_some()
    }

    pub(crate) fn frozen(&self, context: &Context) -> Result<Option<Stored>> {
        match self.freeze {
            true => context.stored_model(),
            false => Ok(None),
        }
    }
}

impl Stage for Propensity {
    fn inputs(&self) -> Result<Vec<Input>> {
        let selected = vec![
            Field::new("feature", FieldType::Text),
            Field::new("is_selected", FieldType::Flag),
        ];
        Ok(vec![
            Input::of("input", self.fields()?).holding_all_columns(200),
            Input::of("selection", selected),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let divide = Pass::new(Scope::Global, |tables, context| {
            self.divide(tables, context)
        });
        let fit = Pass::new(Scope::Global, |tables, context| {
            self.fit_sample(tables, context)
        });
        let score = Pass::new(Scope::Row, |tables, context| {
            self.score_rows(tables, context)
        });
        let assess = Pass::new(Scope::Global, |tables, context| {
            self.assess(tables, context)
        });
        let (fit, score) = (fit.with(SAMPLE, 200), score.over("input", 200));
        let [fit, score] = [
            fit.with("selection", 0),
            score.with(FITTED, 0).with(TRIAL_MODELS, 0),
        ]
        .map(|pass| {
            pass.holding_all_columns()
                .with(TEST_NOTE, 0)
                .with(FOLDS_TABLE, 16)
        });
        vec![
            divide.with("input", 200),
            fit,
            score,
            assess.with(SCORES, 80).with(FITTED, 0).with("input", 1),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let Tested {
            model,
            assessment,
            findings: of_side_tables,
        } = Tested::read(inputs)?;
        let mut findings = Findings::default();
        if let Some(assessment) = &assessment {
            findings = findings::describe(assessment, &self.verb)?;
        } else if frame::count(inputs.get("input")?)? > 0 {
            findings.warnings.push(format!(
                "There is no model of who will {}: it needs at least one feature, and {MIN_OF_EACH} rows with each outcome both to learn from and to test on.",
                self.verb
            ));
        }
        findings.absorb(of_side_tables);
        let scored = self.shown(inputs, model.is_some())?;
        let metrics = Assessment::metrics(assessment.as_ref())?;
        let gains = Assessment::gains(assessment.as_ref())?;
        let stored = model
            .zip(assessment)
            .map(|(model, assessment)| Stored { model, assessment });
        Outcome::new(scored, findings)
            .with_side("metrics", metrics.lazy())
            .with_side("gains", gains.lazy())
            .with_model(stored.as_ref())
    }
}
