//! Marketing analytics on Polars. Each family of stages is a crate of its own; this one gathers them, and runs projects.
//!
//! ```
//! use marketkit::prelude::*;
//!
//! let days = [1, 9, 2].map(|day| chrono::NaiveDate::from_ymd_opt(2025, 3, day));
//! let orders = df!("customer_id" => ["ann", "ann", "bob"], "ordered_at" => days, "amount" => [20.0, 5.0, 9.0])?;
//! assert_eq!(Rfm::new().score(orders)?.column("frequency")?.i64()?.to_vec(), [Some(2), Some(1)]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # Features
//!
//! Each family has one, named as its module is but with `-` for `_`, and `stages` is all of them. `runner` builds and
//! runs projects. `cli`, the default, is everything and the command line.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "cli")]
pub mod cli;
pub mod prelude;

#[cfg(feature = "ads")]
pub use marketkit_ads as ads;
#[cfg(feature = "attribution")]
pub use marketkit_attribution as attribution;
#[cfg(feature = "audience")]
pub use marketkit_audience as audience;
pub use marketkit_core as core;
pub use marketkit_core::{Error, Result, Tz, chrono, polars};
#[cfg(feature = "features")]
pub use marketkit_features as features;
#[cfg(feature = "journey")]
pub use marketkit_journey as journey;
#[cfg(feature = "kmeans")]
pub use marketkit_kmeans as kmeans;
#[cfg(feature = "lifetime-value")]
pub use marketkit_lifetime_value as lifetime_value;
#[cfg(feature = "media-mix")]
pub use marketkit_media_mix as media_mix;
#[cfg(feature = "privacy")]
pub use marketkit_privacy as privacy;
#[cfg(feature = "propensity")]
pub use marketkit_propensity as propensity;
#[cfg(feature = "recommend")]
pub use marketkit_recommend as recommend;
#[cfg(feature = "rfm")]
pub use marketkit_rfm as rfm;
#[cfg(feature = "runner")]
pub use marketkit_runner as runner;
#[cfg(feature = "segmentation")]
pub use marketkit_segmentation as segmentation;
#[cfg(feature = "simulate")]
pub use marketkit_simulate as simulate;
#[cfg(feature = "sql")]
pub use marketkit_sql as sql;

use marketkit_core::StageKind;

/// The stages that a job can name. A new one is a line here.
pub const STAGES: &[StageKind] = &[
    #[cfg(feature = "kmeans")]
    StageKind::of::<kmeans::KMeansStep>(),
    #[cfg(feature = "rfm")]
    StageKind::of::<rfm::OrderTotalsStep>(),
    #[cfg(feature = "segmentation")]
    StageKind::of::<segmentation::ProfileStep>(),
    #[cfg(feature = "rfm")]
    StageKind::of::<rfm::RfmStep>(),
    #[cfg(feature = "segmentation")]
    StageKind::of::<segmentation::SegmentationStep>(),
    #[cfg(feature = "sql")]
    StageKind::of::<sql::SqlStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ChannelsStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::WindowsStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::JourneysStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::PathsStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::CreditStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::MarkovStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ShapleyStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ComparisonStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::AccuracyStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ReturnsStep>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::BudgetMovesStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::StitchStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::SessionsStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::FunnelStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::TimeInStageStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::FlowStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::CommonPathsStep>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::RetentionStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::CollectStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::CalendarStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::FitStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::ViewStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::ForecastStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::ScenariosStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::BudgetStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::BackTestStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::MeasurabilityStep>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::VerdictStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::ConversionStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::RatiosStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::LiftStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::AnomaliesStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::ReallocationStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::ForecastStep>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::ReviewStep>(),
    #[cfg(feature = "features")]
    StageKind::of::<features::CutoffsStep>(),
    #[cfg(feature = "features")]
    StageKind::of::<features::FeaturesStep>(),
    #[cfg(feature = "features")]
    StageKind::of::<features::EnrichStep>(),
    #[cfg(feature = "lifetime-value")]
    StageKind::of::<lifetime_value::LifetimeValueStep>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::ScalingStep>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::SelectionStep>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::PropensityStep>(),
    #[cfg(feature = "recommend")]
    StageKind::of::<recommend::RecommendStep>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::MergeLeadsStep>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::PointsStep>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::ConsentStep>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::AudiencesStep>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::DestinationStep>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::PrivateTotalsStep>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::NormaliseStep>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::BlindStep>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::ReblindStep>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::MatchStep>(),
];

/// [`STAGES`] and a program's `own`, which take the place of any with the same name. Call it once, since the list is never freed.
pub fn stages_with(own: &[StageKind]) -> &'static [StageKind] {
    let others = STAGES.iter().filter(|kind| own.iter().all(|own| own.name != kind.name));
    Vec::from_iter(others.chain(own).copied()).leak()
}

/// Runs the book's Rust as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../../../book/src/guides/library.md")]
struct Book;
