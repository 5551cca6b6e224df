//! k-means that scales its inputs, reduces skew, is seeded, and keeps its clusters' numbers and
//! names from one fit to the next.
//!
//! ```
//! use marketkit_kmeans::{KMeans, polars::prelude::*};
//!
//! let customers = df!(
//!     "frequency" => [1, 1, 2, 1, 20, 22, 25],
//!     "monetary" => [10.0, 12.0, 15.0, 9.0, 900.0, 1100.0, 1000.0],
//! )?;
//! let model = KMeans::new(["frequency", "monetary"]).k(2).fit(&customers)?;
//! let clusters = model.assign(&customers)?;
//!
//! let numbers: Vec<i64> = clusters.column("cluster")?.i64()?.into_no_null_iter().collect();
//! assert_eq!(numbers, [2, 2, 2, 2, 1, 1, 1]);
//! assert_eq!(model.clusters()[0].name, "High frequency, high monetary");
//! # Ok::<(), marketkit_kmeans::Error>(())
//! ```

#![warn(missing_docs)]

mod choice;
mod count;
mod features;
mod findings;
mod fit;
mod identity;
mod kmeans;
mod model;
mod silhouette;

pub use marketkit_core::{self as core, Error, Result, polars};

pub use count::ClusterCount;
pub use features::Skew;
pub use kmeans::KMeans;
pub use model::{Cluster, KMeansModel};
