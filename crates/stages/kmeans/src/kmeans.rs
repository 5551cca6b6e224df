//! The library call: parameters to a fitted model.

use std::borrow::Cow;
use std::fmt;

use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::words::{counted, suggest};
use marketkit_core::{Error, Result};
use ndarray::Array2;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Unexpected};
use serde::{Deserialize, Deserializer};

use crate::choice::{self, Tried};
use crate::features::{Features, Scaler, Skew, each_point, in_canonical_order};
use crate::fit;
use crate::identity::{self, Words};
use crate::model::KMeansModel;
use crate::silhouette::{self, silhouette};

const MAX_CLUSTERS: usize = 100;
const MAX_AUTO_CLUSTERS: usize = 8;

/// How many clusters to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClusterCount {
    /// The k from 2 to 8 with the highest silhouette on a sample, if its clusters are really apart, and else the best from 3 to 6 that is stable.
    #[default]
    Auto,
    /// Just this many.
    Fixed(usize),
}

/// Clusters rows by numeric columns. The same rows and seed give the same clusters in any row order.
#[derive(Clone, Debug)]
#[must_use]
pub struct KMeans {
    pub(crate) features: Features,
    pub(crate) count: ClusterCount,
    pub(crate) seed: u64,
    pub(crate) words: Words,
}

impl KMeans {
    /// Clusters on the columns `features`.
    pub fn new<S: Into<String>>(features: impl IntoIterator<Item = S>) -> Self {
        let features = Features { names: features.into_iter().map(Into::into).collect(), skew: Skew::Log, floor: None };
        Self { features, count: ClusterCount::Auto, seed: 0, words: Words::new() }
    }

    /// The number of clusters, from 1 to 100. The default is [`ClusterCount::Auto`].
    pub fn k(self, k: usize) -> Self {
        Self { count: ClusterCount::Fixed(k), ..self }
    }

    /// Another seed gives other starting centres. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How long tails are tamed. The default is [`Skew::Log`].
    pub fn skew(mut self, skew: Skew) -> Self {
        self.features.skew = skew;
        self
    }

    /// Values below `floor` count as `floor`.
    pub fn floor(mut self, floor: f64) -> Self {
        self.features.floor = Some(floor);
        self
    }

    /// What cluster names call a low and a high value of `feature`.
    pub fn words(mut self, feature: &str, low: &str, high: &str) -> Self {
        self.words.insert(feature.into(), [low.into(), high.into()]);
        self
    }

    /// Fits on the rows that have a value for every feature.
    pub fn fit(&self, rows: &DataFrame) -> Result<KMeansModel> {
        self.fit_after(rows, None)?.ok_or_else(nothing_to_cluster)
    }

    /// Like [`KMeans::fit`], but each cluster takes the number and name of the one in `previous`
    /// that it continues. Which rows belong together does not depend on `previous`.
    pub fn refit(&self, rows: &DataFrame, previous: &KMeansModel) -> Result<KMeansModel> {
        self.fit_after(rows, Some(previous))?.ok_or_else(nothing_to_cluster)
    }

    /// `None` where there are no rows and no k was asked for.
    pub(crate) fn fit_after(&self, rows: &DataFrame, previous: Option<&KMeansModel>) -> Result<Option<KMeansModel>> {
        self.check()?;
        let mut points = in_canonical_order(&self.features.points(rows)?.values);
        let candidates = self.candidates(&points)?;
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
            tried.push(Tried { silhouette: silhouette(&compared, &fit::rows_of(&centres)), centres });
        }
        let silhouettes = tried.iter().map(|own| (own.centres.nrows(), own.silhouette)).collect();
        let best = choice::choose(tried, &searched, &compared, self.seed);
        let centres = fit::rows_of(&fit::refine(&points, best)?);

        let previous = previous.filter(|model| model.features.names == self.features.names);
        let previous = previous.map_or(&[][..], KMeansModel::clusters);
        let clusters = identity::identify(centres, previous, &self.features.names, &self.words);
        Ok(Some(KMeansModel { features: self.features.clone(), scaler, clusters, silhouettes }))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let names = &self.features.names;
        if names.is_empty() {
            return Err(Error::usage("`features` is empty")
                .fix("list the numeric columns to cluster on")
                .about("features"));
        }
        if let Some(unknown) = self.words.keys().find(|feature| !names.contains(feature)) {
            let error = Error::usage(format!("`{unknown}` is not one of the features"));
            return Err(error.fix(suggest(unknown, names)).about(unknown).about("words"));
        }
        match self.count {
            ClusterCount::Fixed(0) => {
                Err(Error::usage("`k` is 0").fix("set `k` to 1 or more, or to \"auto\"").about("k"))
            }
            _ => Ok(()),
        }
    }

    /// The values of k to try on `points`, which are in canonical order.
    fn candidates(&self, points: &Array2<f64>) -> Result<Vec<usize>> {
        let (rows, distinct) = (points.nrows(), distinct_rows(points));
        match self.count {
            // A silhouette needs a cluster with two points in it.
            ClusterCount::Auto if distinct < 2 || rows < 3 => Ok(vec![1]),
            ClusterCount::Auto => Ok((2..=MAX_AUTO_CLUSTERS.min(distinct).min(rows - 1)).collect()),
            ClusterCount::Fixed(k) if k > distinct.min(MAX_CLUSTERS) => {
                let limit = match () {
                    () if k > rows => format!("there are only {} to cluster", counted(rows, "customer")),
                    () if k > distinct => format!("the customers have only {}", counted(distinct, "different profile")),
                    () => format!("the most clusters that can be made is {MAX_CLUSTERS}"),
                };
                Err(Error::failed(format!("`k` is {k}, but {limit}"))
                    .fix(format!("set `k` to at most {}, or to \"auto\"", distinct.min(MAX_CLUSTERS)))
                    .about("k"))
            }
            ClusterCount::Fixed(k) => Ok(vec![k]),
        }
    }
}

fn distinct_rows(sorted: &Array2<f64>) -> usize {
    sorted.nrows() - each_point(sorted).zip(each_point(sorted).skip(1)).filter(|(a, b)| a == b).count()
}

fn nothing_to_cluster() -> Error {
    Error::failed("no row has a value for every feature").fix("fill the empty values, or cluster on other columns")
}

impl<'de> Deserialize<'de> for ClusterCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrAuto;
        impl de::Visitor<'_> for NumberOrAuto {
            type Value = ClusterCount;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a whole number or \"auto\"")
            }

            fn visit_u64<E: de::Error>(self, k: u64) -> Result<ClusterCount, E> {
                Ok(ClusterCount::Fixed(k as usize))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<ClusterCount, E> {
                let is_auto = text.eq_ignore_ascii_case("auto");
                is_auto.then_some(ClusterCount::Auto).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(NumberOrAuto)
    }
}

impl JsonSchema for ClusterCount {
    fn schema_name() -> Cow<'static, str> {
        "ClusterCount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "integer", "minimum": 1, "maximum": MAX_CLUSTERS }, { "const": "auto" }] })
    }
}
