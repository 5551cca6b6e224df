//! The job step over [`Features`].

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Context, Error, Input, Outcome, Result, Scope, Stage, StageConfig, Tables, Tz};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::features::cutoff_fields;
use crate::{Feature, Features, Label};

/// Measures each customer from what was known on a day, and labels them by what followed.
///
/// Writes `customer_id` and each feature; with `cutoffs`, also `cutoff`, `part` and the label, which is null until its period has ended.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeaturesStep {
    /// A table with `customer_id`, `day` and columns of numbers. A row holds only what was known on its day.
    input: String,
    /// The table of a `cutoffs` step. Unset, the features are those of the as-of day.
    cutoffs: Option<String>,
    /// The columns to compute.
    features: Vec<Feature>,
    /// A customer has a row once this column has been positive. Unset, once they are in the input.
    known_by: Option<String>,
    /// What to predict.
    label: Option<Label>,
}

impl StageConfig for FeaturesStep {
    const NAME: &'static str = "features";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customer_days"
cutoffs = "cutoffs"
features = [
  { name = "recency_days", days_since_last = "purchases" },
  { name = "spend_90d", sum = "spend", within = "90d" },
  { name = "order_value", sum = "spend", per = "purchases" },
]
label = { name = "churned", none = "purchases" }"#;
}

impl FeaturesStep {
    fn features(&self, timezone: Tz) -> Features {
        Features {
            features: self.features.clone(),
            known_by: self.known_by.clone(),
            label: self.label.clone(),
            timezone,
        }
    }
}

impl Stage for FeaturesStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        if self.label.is_some() && self.cutoffs.is_none() {
            return Err(Error::usage("nothing is known of the time after the as-of day")
                .fix("name a table of earlier days in `cutoffs`, or remove `label`")
                .about("label"));
        }
        let cutoffs = self.cutoffs.iter().map(|table| Input::new("cutoffs", table, cutoff_fields()));
        Ok([Input::new("input", &self.input, self.features(Tz::UTC).fields()?)].into_iter().chain(cutoffs).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Key(vec!["customer_id".into()])
    }

    fn depends_on_time(&self) -> bool {
        true
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (features, days) = (self.features(context.timezone), inputs.get(&self.input)?);
        let as_of = context.as_of().unwrap_or_default();
        let rows = match &self.cutoffs {
            Some(cutoffs) => features.at_cutoffs(days, inputs.get(cutoffs)?, as_of)?,
            None => features.as_of(days, as_of)?,
        };
        Ok(Outcome::new(rows.lazy(), Findings::default()))
    }
}
