//! A fitted model, and applying it to rows.

use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::features::{Features, Scaler};
use crate::fit::nearest;
use crate::identity::{self, Words};

/// Centres with the scaling that they were fitted under. It serialises with serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KMeansModel {
    pub(crate) features: Features,
    pub(crate) scaler: Scaler,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) silhouettes: Vec<(usize, f64)>,
}

/// One group of similar rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// From 1.
    pub number: i64,
    /// From the features in which it stands out.
    pub name: String,
    /// For each feature, standard deviations from its mean.
    pub centre: Vec<f64>,
}

impl KMeansModel {
    /// In order of their numbers.
    pub fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    /// Each k that was tried, with its mean silhouette on a sample.
    pub fn silhouettes(&self) -> &[(usize, f64)] {
        &self.silhouettes
    }

    /// Names the clusters afresh, keeping their numbers.
    pub(crate) fn rename(&mut self, words: &Words) {
        let mut taken = Vec::new();
        for cluster in &mut self.clusters {
            cluster.name = identity::new_name(
                &cluster.centre,
                cluster.number,
                &self.features.names,
                words,
                &mut taken,
            );
        }
    }

    /// `rows` with the columns `cluster` and `cluster_name`, which are null where a feature is.
    pub fn assign(&self, rows: impl IntoFrame) -> Result<DataFrame> {
        let rows = rows.into_rows()?;
        let mut points = self.features.points(&rows)?;
        self.scaler.scale(&mut points.values);
        let centres: Vec<Vec<f64>> = self
            .clusters
            .iter()
            .map(|cluster| cluster.centre.clone())
            .collect();
        let each = points
            .values
            .as_slice()
            .unwrap_or_default()
            .par_chunks_exact(points.values.ncols());
        let mut found = each
            .map(|point| nearest(point, &centres) as IdxSize)
            .collect::<Vec<_>>()
            .into_iter();
        let indexes: IdxCa = points
            .is_complete
            .iter()
            .map(|&is_complete| is_complete.then(|| found.next()).flatten())
            .collect();
        let identities = df!(
            "cluster" => self.clusters.iter().map(|cluster| cluster.number).collect::<Vec<_>>(),
            "cluster_name" => self.clusters.iter().map(|cluster| cluster.name.as_str()).collect::<Vec<_>>(),
        )?;
        Ok(rows
            .drop_many(["cluster", "cluster_name"])
            .hstack(identities.take(&indexes)?.columns())?)
    }
}
