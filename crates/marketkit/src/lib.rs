//! Marketing analytics on Polars. Each stage is a crate of its own; this one gathers them, and runs projects.

pub mod cli;

pub use marketkit_ads as ads;
pub use marketkit_attribution as attribution;
pub use marketkit_audience as audience;
pub use marketkit_core as core;
pub use marketkit_core::{Error, Result, polars};
pub use marketkit_features as features;
pub use marketkit_journey as journey;
pub use marketkit_kmeans as kmeans;
pub use marketkit_lifetime_value as lifetime_value;
pub use marketkit_media_mix as media_mix;
pub use marketkit_privacy as privacy;
pub use marketkit_propensity as propensity;
pub use marketkit_recommend as recommend;
pub use marketkit_rfm as rfm;
pub use marketkit_runner as runner;
pub use marketkit_segmentation as segmentation;
pub use marketkit_simulate as simulate;
pub use marketkit_sql as sql;

use marketkit_core::StageKind;

/// The stages that a job can name. A new one is a line here.
pub const STAGES: &[StageKind] = &[
    StageKind::of::<kmeans::KMeansStep>(),
    StageKind::of::<rfm::OrderTotalsStep>(),
    StageKind::of::<segmentation::ProfileStep>(),
    StageKind::of::<rfm::RfmStep>(),
    StageKind::of::<segmentation::SegmentationStep>(),
    StageKind::of::<sql::SqlStep>(),
    StageKind::of::<attribution::ChannelsStep>(),
    StageKind::of::<attribution::WindowsStep>(),
    StageKind::of::<attribution::JourneysStep>(),
    StageKind::of::<attribution::PathsStep>(),
    StageKind::of::<attribution::CreditStep>(),
    StageKind::of::<attribution::MarkovStep>(),
    StageKind::of::<attribution::ShapleyStep>(),
    StageKind::of::<attribution::ComparisonStep>(),
    StageKind::of::<attribution::AccuracyStep>(),
    StageKind::of::<attribution::ReturnsStep>(),
    StageKind::of::<attribution::BudgetMovesStep>(),
    StageKind::of::<journey::StitchStep>(),
    StageKind::of::<journey::SessionsStep>(),
    StageKind::of::<journey::FunnelStep>(),
    StageKind::of::<journey::TimeInStageStep>(),
    StageKind::of::<journey::FlowStep>(),
    StageKind::of::<journey::CommonPathsStep>(),
    StageKind::of::<journey::RetentionStep>(),
    StageKind::of::<media_mix::CollectStep>(),
    StageKind::of::<media_mix::CalendarStep>(),
    StageKind::of::<media_mix::FitStep>(),
    StageKind::of::<media_mix::ViewStep>(),
    StageKind::of::<media_mix::ForecastStep>(),
    StageKind::of::<media_mix::ScenariosStep>(),
    StageKind::of::<media_mix::BudgetStep>(),
    StageKind::of::<media_mix::BackTestStep>(),
    StageKind::of::<media_mix::MeasurabilityStep>(),
    StageKind::of::<media_mix::VerdictStep>(),
    StageKind::of::<ads::ConversionStep>(),
    StageKind::of::<ads::RatiosStep>(),
    StageKind::of::<ads::LiftStep>(),
    StageKind::of::<ads::AnomaliesStep>(),
    StageKind::of::<ads::ReallocationStep>(),
    StageKind::of::<ads::ForecastStep>(),
    StageKind::of::<ads::ReviewStep>(),
    StageKind::of::<features::CutoffsStep>(),
    StageKind::of::<features::FeaturesStep>(),
    StageKind::of::<features::EnrichStep>(),
    StageKind::of::<lifetime_value::LifetimeValueStep>(),
    StageKind::of::<propensity::ScalingStep>(),
    StageKind::of::<propensity::SelectionStep>(),
    StageKind::of::<propensity::PropensityStep>(),
    StageKind::of::<recommend::RecommendStep>(),
    StageKind::of::<audience::MergeLeadsStep>(),
    StageKind::of::<audience::PointsStep>(),
    StageKind::of::<audience::ConsentStep>(),
    StageKind::of::<audience::AudiencesStep>(),
    StageKind::of::<audience::DestinationStep>(),
    StageKind::of::<privacy::PrivateTotalsStep>(),
    StageKind::of::<privacy::NormaliseStep>(),
    StageKind::of::<privacy::BlindStep>(),
    StageKind::of::<privacy::ReblindStep>(),
    StageKind::of::<privacy::MatchStep>(),
];

/// Runs the book's Rust as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../../../book/src/guides/library.md")]
struct Book;
