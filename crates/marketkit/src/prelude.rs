//! Polars' prelude, the main call of each family, and what a stage or a project of one's own needs.

pub use marketkit_core::polars::prelude::*;
pub use marketkit_core::{
    Context, Error, FieldType, Input, IntoFrame, Outcome, Result, Scope, Span, Stage, StageConfig,
    StageKind, TableParameter, Tables, Tz, chrono,
};

#[cfg(feature = "ads")]
pub use crate::ads::{Lift, Ratios, Reallocation};
#[cfg(feature = "attribution")]
pub use crate::attribution::{Markov, Paths, Shapley, Windows};
#[cfg(feature = "audience")]
pub use crate::audience::Audiences;
#[cfg(feature = "features")]
pub use crate::features::{Cutoffs, Features};
#[cfg(feature = "journey")]
pub use crate::journey::{Funnel, Sessions};
#[cfg(feature = "kmeans")]
pub use crate::kmeans::KMeans;
#[cfg(feature = "lifetime-value")]
pub use crate::lifetime_value::{LifetimeValue, Purchases};
#[cfg(feature = "media-mix")]
pub use crate::media_mix::MediaMix;
#[cfg(feature = "privacy")]
pub use crate::privacy::Release;
#[cfg(feature = "propensity")]
pub use crate::propensity::Propensity;
#[cfg(feature = "recommend")]
pub use crate::recommend::Recommender;
#[cfg(feature = "rfm")]
pub use crate::rfm::Rfm;
#[cfg(feature = "runner")]
pub use crate::runner::{
    Engine, JobBuilder, Progress, Project, ProjectBuilder, RunOptions, SourceBuilder, StepBuilder,
};
#[cfg(feature = "segmentation")]
pub use crate::segmentation::{Profile, Segmentation};
#[cfg(feature = "sql")]
pub use crate::sql::Sql;
