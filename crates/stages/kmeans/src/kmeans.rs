//! The stage `kmeans`: parameters to a fitted model.

use derive_setters::Setters;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, suggest};
use ndarray::Array2;

use crate::choice::{self, Candidate};
use crate::features::{Features, Scaler, Skew, each_point, in_canonical_order};
use crate::identity::{self, Words};
use crate::model::KMeansModel;
use crate::silhouette::{self, silhouette};
use crate::{ClusterCount, findings, fit};

/// Clusters customers by k-means on scaled features.
///
/// Writes the key, `cluster` (a number from 1) and `cluster_name`. A cluster keeps its number and
/// name from one run to the next. Rows with an empty feature are left out and counted.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(deny_unknown_fields)]
#[setters(generate = false, strip_option)]
#[must_use]
pub struct KMeans {
    /// The column that identifies a row.
    #[serde(default = "customer_id")]
    key: String,
    /// The numeric columns to cluster on.
    features: Vec<String>,
    /// The number of clusters, up to 100, or "auto" for the most distinct from 2 to 8 if they are
    /// really apart, and else the best from 3 to 6 that is stable.
    #[serde(default)]
    #[schemars(extend("default" = "auto"))]
    k: ClusterCount,
    /// How long tails are tamed before scaling: "log" or "none".
    #[serde(default)]
    #[setters(generate)]
    skew: Skew,
    /// Values below this count as this.
    #[setters(generate)]
    floor: Option<f64>,
    /// Another seed gives other starting centres.
    #[serde(default)]
    #[setters(generate)]
    seed: u64,
    /// Assign rows to the centres of the last published run instead of fitting new ones.
    #[serde(default)]
    freeze: bool,
    /// For each feature, the words for a low and a high value in cluster names.
    #[serde(default)]
    words: Words,
}

fn customer_id() -> String {
    "customer_id".into()
}

/// With the model go the words that named it, so that new words give new names.
#[derive(Serialize, Deserialize)]
struct Stored {
    model: KMeansModel,
    words: Words,
}

impl KMeans {
    /// Clusters on the columns `features`. The same rows and seed give the same clusters in any row
    /// order. The seed is 0 and the skew is [`Skew::Log`].
    pub fn new<S: Into<String>>(features: impl IntoIterator<Item = S>) -> Self {
        Self {
            key: customer_id(),
            features: features.into_iter().map(Into::into).collect(),
            k: ClusterCount::default(),
            skew: Skew::default(),
            floor: None,
            seed: 0,
            freeze: false,
            words: Words::new(),
        }
    }

    /// The number of clusters, from 1 to 100. The default is [`ClusterCount::Auto`].
    pub fn k(self, k: usize) -> Self {
        Self {
            k: ClusterCount::Fixed(k),
            ..self
        }
    }

    /// What cluster names call a low and a high value of `feature`.
    pub fn words(mut self, feature: &str, low: &str, high: &str) -> Self {
        self.words.insert(feature.into(), [low.into(), high.into()]);
        self
    }

    /// Fits on the rows that have a value for every feature.
    pub fn fit(&self, rows: impl IntoFrame) -> Result<KMeansModel> {
        self.fit_after(&rows.into_rows()?, None)?
            .ok_or_else(nothing_to_cluster)
    }

    /// Like [`KMeans::fit`], but each cluster takes the number and name of the one in `previous`
    /// that it continues. Which rows belong together does not depend on `previous`.
    pub fn refit(&self, rows: impl IntoFrame, previous: &KMeansModel) -> Result<KMeansModel> {
        self.fit_after(&rows.into_rows()?, Some(previous))?
            .ok_or_else(nothing_to_cluster)
    }

    /// `None` where there are no rows and no k was asked for.
    fn fit_after(
        &self,
        rows: &DataFrame,
        previous: Option<&KMeansModel>,
    ) -> Result<Option<KMeansModel>> {
        self.check()?;
        let features = self.transform();
        let mut points = in_canonical_order(&features.points(rows)?.values);
        let candidates = self.k.candidates(points.nrows(), distinct_rows(&points))?;
        if points.is_empty() {
            return Ok(None);
        }
        let scaler = Scaler::fit(&points);
        scaler.scale(&mut points);

        let searched = fit::sample(&points, fit::SEARCH_POINTS, self.seed);
        let compared = fit::sample(&points, silhouette::SAMPLE_POINTS, self.seed);
        let mut tried = Vec::new();
        for k in candidates {
            // A sample can miss rare values, and so have too few for k clusters.
            let enough = distinct_rows(&in_canonical_order(&searched)) >= k;
            let centres = fit::search(if enough { &searched } else { &points }, k, self.seed)?;
            tried.push(Candidate {
                silhouette: silhouette(&compared, &fit::rows_of(&centres)),
                centres,
            });
        }
        let silhouettes = tried
            .iter()
            .map(|own| (own.centres.nrows(), own.silhouette))
            .collect();
        let best = choice::choose(tried, &searched, &compared, self.seed);
        let centres = fit::rows_of(&fit::refine(&points, best)?);

        let previous = previous.filter(|model| model.features.names == self.features);
        let previous = previous.map_or(&[][..], KMeansModel::clusters);
        let clusters = identity::identify(centres, previous, &self.features, &self.words);
        Ok(Some(KMeansModel {
            features,
            scaler,
            clusters,
            silhouettes,
        }))
    }

    fn transform(&self) -> Features {
        Features {
            names: self.features.clone(),
            skew: self.skew,
            floor: self.floor,
        }
    }

    fn schema(&self, input: &Schema) -> Result<Schema> {
        let key_type = input.try_get(&self.key)?.clone();
        Ok(frame::schema([
            (self.key.as_str(), key_type),
            ("cluster", DataType::Int64),
            ("cluster_name", DataType::String),
        ]))
    }

    fn check(&self) -> Result<()> {
        let names = &self.features;
        if names.is_empty() {
            return Err(Error::usage("`features` is empty")
                .fix("list the numeric columns to cluster on")
                .about("features"));
        }
        if let Some(unknown) = self.words.keys().find(|feature| !names.contains(feature)) {
            let error = Error::usage(format!("`{unknown}` is not one of the features"));
            return Err(error
                .fix(suggest(unknown, names))
                .about(unknown)
                .about("words"));
        }
        match self.k {
            ClusterCount::Fixed(0) => Err(Error::usage("`k` is 0")
                .fix("set `k` to 1 or more, or to \"auto\"")
                .about("k")),
            _ => Ok(()),
        }
    }

    fn check_frozen(&self, model: &KMeansModel) -> Result<()> {
        let k = model.clusters.len();
        let changed = match self.k {
            ClusterCount::Fixed(wanted) if wanted != k => "k",
            _ if model.features != self.transform() => "features",
            _ => return Ok(()),
        };
        let fitted = format!(
            "{} on {}",
            counted(k, "cluster"),
            list(&model.features.names)
        );
        Err(Error::usage(format!("the frozen centres ({fitted}) were fitted with other parameters"))
            .fix("run once with `freeze = false` to fit new centres, or set `k`, `features`, `skew` and `floor` back")
            .about(changed))
    }
}

impl StageConfig for KMeans {
    const NAME: &'static str = "kmeans";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "customers"
features = ["recency_days", "frequency", "monetary"]
k = "auto"
words = { monetary = ["low spend", "high spend"] }"#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table, with one row per customer.",
    )];
}

impl Stage for KMeans {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        let mut fields = self.transform().fields();
        fields.push(Field::any(&self.key).named_by("key"));
        Ok(vec![Input::of("input", fields)])
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        self.schema(&inputs.get("input")?).map(Outputs::only)
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let needed: PlIndexSet<&String> = self.features.iter().chain([&self.key]).collect();
        let needed: Vec<Expr> = needed.into_iter().map(|name| frame::named(name)).collect();
        let rows = frame::collect(inputs.get("input")?.select(needed))?;

        let stored = context.stored_model::<Stored>()?;
        let frozen = self.freeze && stored.is_some();
        let model = match stored {
            Some(Stored { model, .. }) if frozen => {
                self.check_frozen(&model).map(|()| Some(model))?
            }
            stored => {
                let previous = stored.map(|Stored { mut model, words }| {
                    if words != self.words {
                        model.rename(&self.words);
                    }
                    model
                });
                self.fit_after(&rows, previous.as_ref())?
            }
        };

        let mut findings = model
            .as_ref()
            .map(|model| findings::describe(model, frozen))
            .transpose()?
            .unwrap_or_default();
        let assigned = match &model {
            Some(model) => model
                .assign(&rows)?
                .select([&self.key, "cluster", "cluster_name"])?
                .drop_nulls(Some(&["cluster"]))?,
            None => DataFrame::empty_with_schema(&self.schema(rows.schema())?),
        };
        findings.drop_rows(
            rows.height() - assigned.height(),
            format!("no value for one of {}", list(&self.features)),
        );
        let fitted = model.filter(|_| !frozen).map(|model| Stored {
            model,
            words: self.words.clone(),
        });
        Outcome::new(assigned.lazy(), findings).with_model(fitted.as_ref())
    }
}

fn distinct_rows(sorted: &Array2<f64>) -> usize {
    sorted.nrows()
        - each_point(sorted)
            .zip(each_point(sorted).skip(1))
            .filter(|(a, b)| a == b)
            .count()
}

fn nothing_to_cluster() -> Error {
    Error::failed("no row has a value for every feature")
        .fix("fill the empty values, or cluster on other columns")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_silhouette_is_rousseeuws() {
        // The widths are 9.5/10.5 for the outer points and 8.5/9.5 for the inner ones.
        let model = KMeans::new(["x"])
            .skew(Skew::None)
            .k(2)
            .fit(df!("x" => [0, 1, 10, 11]).unwrap())
            .unwrap();
        assert!((model.silhouettes()[0].1 - (9.5 / 10.5 + 8.5 / 9.5) / 2.0).abs() < 1e-12);
    }
}
