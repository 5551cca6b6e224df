//! Which features are worth keeping, by the training rows alone.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

use crate::encoding::{Encoding, Feature};
use crate::model::MAX_TRAINING_ROWS;
use crate::{candidates, examples, ranking};

const SAMPLE: &str = "#sample";
const VERDICTS: &str = "#verdicts";

/// Keeps the features that say something of the outcome and do not repeat a stronger one, by the
/// training rows alone.
///
/// Writes `feature`, `auc_alone`, `is_selected` and, for one that is dropped, the `reason`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Selection {
    /// The column that names a person.
    key: String,
    /// The column of yes or no.
    outcome: String,
    /// The least AUC that a feature must have alone.
    #[serde(default = "least_auc")]
    pub least_auc: f64,
    /// The most that it may correlate with a stronger one.
    #[serde(default = "most_correlation")]
    pub most_correlation: f64,
}

fn least_auc() -> f64 {
    0.51
}

fn most_correlation() -> f64 {
    0.97
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            key: String::new(),
            outcome: String::new(),
            least_auc: least_auc(),
            most_correlation: most_correlation(),
        }
    }
}

impl Selection {
    /// Keeps features with an AUC of at least 0.51 that correlate at most 0.97 with a stronger one.
    pub fn new() -> Self {
        Self::default()
    }

    /// The least AUC that a feature must have alone.
    pub fn least_auc(self, least_auc: f64) -> Self {
        Self { least_auc, ..self }
    }

    /// The most that a feature may correlate with a stronger one.
    pub fn most_correlation(self, most_correlation: f64) -> Self {
        Self {
            most_correlation,
            ..self
        }
    }

    /// `feature`, `auc_alone`, `is_selected` and `reason` for each other column of `training`, the
    /// strongest first.
    pub fn judge(&self, training: impl IntoFrame, key: &str, outcome: &str) -> Result<DataFrame> {
        let training = &training.into_rows()?;
        require_fields(training.schema(), &examples::fields(key, outcome))?;
        let mut labelled = examples::labelled(training, key, outcome)?;
        labelled.truncate(MAX_TRAINING_ROWS);
        let mut columns = candidates::columns(training, &[key, outcome], &[])?;
        columns.retain(|_| examples::are_enough(&labelled));
        let rows = examples::rows_of(&labelled);
        let (features, unused) = candidates::screen(&columns, &rows)?;
        let mut ranked: Vec<(&Feature, f64)> = features
            .iter()
            .map(|own| (own, ranking::alone(own, &labelled).auc))
            .collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));

        let (mut kept, mut verdicts) = (Vec::<(&str, Vec<f64>)>::new(), Vec::new());
        for (feature, auc) in ranked {
            Cancellation::current().check()?;
            let encoding = Encoding::fit(feature, &rows);
            let scaled = encoding.filled(feature, &rows);
            let repeats = |(_, other): &&(&str, Vec<f64>)| {
                statistics::dot(&scaled, other).abs()
                    > self.most_correlation
                        * (statistics::dot(&scaled, &scaled) * statistics::dot(other, other)).sqrt()
            };
            let fault = match kept
                .iter()
                .filter(|_| encoding.levels().is_none())
                .find(repeats)
            {
                _ if auc < self.least_auc => Some("says nothing alone".to_owned()),
                stronger => stronger.map(|(name, _)| format!("repeats {name}")),
            };
            kept.extend(
                (fault.is_none() && encoding.levels().is_none())
                    .then_some((feature.name.as_str(), scaled)),
            );
            verdicts.push((feature.name.clone(), Some(auc), fault));
        }
        verdicts.extend(
            unused
                .into_iter()
                .map(|(name, fault)| (name, None, Some(fault))),
        );
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("feature", verdicts.iter().map(|own| &own.0)),
            frame::float_column("auc_alone", verdicts.iter().map(|own| own.1)),
            frame::flag_column("is_selected", verdicts.iter().map(|own| own.2.is_none())),
            frame::optional_text_column("reason", verdicts.iter().map(|own| own.2.as_ref())),
        ])?)
    }
}

impl StageConfig for Selection {
    const NAME: &'static str = "select_features";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"examples\"\nkey = \"lead_id\"\noutcome = \"converted\"";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table, whose column `part` says \"train\" in the rows to judge by.",
    )];
}

impl Stage for Selection {
    fn inputs(&self) -> Result<Vec<Input>> {
        let part = vec![Field::new("part", FieldType::Text)];
        Ok(vec![
            Input::of(
                "input",
                [examples::fields(&self.key, &self.outcome), part].concat(),
            )
            .holding_all_columns(50),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let Self { key, outcome, .. } = self;
        let sample = move |tables: &Tables<LazyFrame>, _: &Context| {
            let training = tables.get("input")?.filter(examples::is_training("part"));
            let rows = frame::collect(
                training
                    .clone()
                    .select([key, outcome].map(|name| frame::named(name))),
            )?;
            let labelled = examples::labelled(&rows, key, outcome)?;
            let sample = examples::sample(training, key, outcome, [&labelled[..]]);
            Ok(Tables::of([(SAMPLE, sample.drop(cols(["part"])))]))
        };
        let judge = move |tables: &Tables<LazyFrame>, _: &Context| {
            let verdicts = self.judge(tables.get(SAMPLE)?, key, outcome)?;
            Ok(Tables::of([(VERDICTS, verdicts.lazy())]))
        };
        vec![
            Pass::new(Scope::Global, sample).with("input", 70),
            (Pass::new(Scope::Global, judge).with(SAMPLE, 50)).holding_all_columns(),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(Outcome::new(inputs.get(VERDICTS)?, Findings::default()))
    }
}
