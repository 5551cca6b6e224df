//! The job step over the library call.

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Field, Input, Model, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame,
    words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::features::{Features, Skew};
use crate::identity::Words;
use crate::{ClusterCount, KMeans, KMeansModel, findings};

/// Clusters customers by k-means on scaled features.
///
/// Writes the key, `cluster` (a number from 1) and `cluster_name`. A cluster keeps its number and name
/// from one run to the next. Rows with an empty feature are left out and counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KMeansStep {
    /// The table, with one row per customer.
    input: String,
    /// The column that identifies a row.
    #[serde(default = "default_key")]
    key: String,
    /// The numeric columns to cluster on.
    features: Vec<String>,
    /// The number of clusters, up to 100, or "auto" for the most distinct from 2 to 8 if they are really apart, and else the best from 3 to 6 that is stable.
    #[serde(default)]
    #[schemars(extend("default" = "auto"))]
    k: ClusterCount,
    /// How long tails are tamed before scaling: "log" or "none".
    #[serde(default)]
    skew: Skew,
    /// Values below this count as this.
    floor: Option<f64>,
    /// Another seed gives other starting centres.
    #[serde(default)]
    seed: u64,
    /// Assign rows to the centres of the last published run instead of fitting new ones.
    #[serde(default)]
    freeze: bool,
    /// For each feature, the words for a low and a high value in cluster names.
    #[serde(default)]
    words: Words,
}

fn default_key() -> String {
    "customer_id".into()
}

/// With the model go the words that named it, so that new words give new names.
#[derive(serde::Serialize, Deserialize)]
struct Stored {
    model: KMeansModel,
    words: Words,
}

impl StageConfig for KMeansStep {
    const NAME: &'static str = "kmeans";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "customers"
features = ["recency_days", "frequency", "monetary"]
k = "auto"
words = { monetary = ["low spend", "high spend"] }"#;
}

impl KMeansStep {
    fn parameters(&self) -> KMeans {
        let features = Features { names: self.features.clone(), skew: self.skew, floor: self.floor };
        KMeans { features, count: self.k, seed: self.seed, words: self.words.clone() }
    }

    fn check_frozen(&self, model: &KMeansModel) -> Result<()> {
        let k = model.clusters.len();
        let changed = match self.k {
            ClusterCount::Fixed(wanted) if wanted != k => "k",
            _ if model.features != self.parameters().features => "features",
            _ => return Ok(()),
        };
        let fitted = format!("{} on {}", words::counted(k, "cluster"), words::list(&model.features.names));
        Err(Error::usage(format!("the frozen centres ({fitted}) were fitted with other parameters"))
            .fix("run once with `freeze = false` to fit new centres, or set `k`, `features`, `skew` and `floor` back")
            .about(changed))
    }
}

impl Stage for KMeansStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let parameters = self.parameters();
        parameters.check()?;
        let mut fields = parameters.features.fields();
        fields.push(Field::any(&self.key).named_by("key"));
        Ok(vec![Input::new("input", &self.input, fields)])
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let key_type = inputs.get(&self.input)?.try_get(&self.key)?.clone();
        let columns = [(self.key.as_str(), key_type), ("cluster", DataType::Int64), ("cluster_name", DataType::String)];
        Ok(Outputs::only(frame::schema(columns)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let needed: PlIndexSet<&String> = self.features.iter().chain([&self.key]).collect();
        let needed: Vec<Expr> = needed.into_iter().map(|name| frame::named(name)).collect();
        let rows = frame::collect(inputs.get(&self.input)?.select(needed))?;

        let stored = context.stored_model::<Stored>()?;
        let frozen = self.freeze && stored.is_some();
        let model = match stored {
            Some(Stored { model, .. }) if frozen => self.check_frozen(&model).map(|()| Some(model))?,
            stored => {
                let previous = stored.map(|Stored { mut model, words }| {
                    if words != self.words {
                        model.rename(&self.words);
                    }
                    model
                });
                self.parameters().fit_after(&rows, previous.as_ref())?
            }
        };

        let schemas = Tables::from_iter([(self.input.clone(), rows.schema().as_ref().clone())]);
        let mut findings = model.as_ref().map_or_else(Findings::default, |model| findings::describe(model, frozen));
        let assigned = match &model {
            Some(model) => {
                model.assign(&rows)?.select([&self.key, "cluster", "cluster_name"])?.drop_nulls(Some(&["cluster"]))?
            }
            None => DataFrame::empty_with_schema(&self.schemas(&schemas, context)?.main),
        };
        findings.drop_rows(
            rows.height() - assigned.height(),
            format!("no value for one of {}", words::list(&self.features)),
        );
        let model = model.filter(|_| !frozen).map(|model| Model::of(&Stored { model, words: self.words.clone() }));
        Ok(Outcome { model: model.transpose()?, ..Outcome::new(assigned.lazy(), findings) })
    }
}
