//! Marketing analytics on Polars. Each family of stages is a crate of its own; this one gathers
//! them, and runs projects.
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
//! Each family has one, named as its module is but with `-` for `_`, and `stages` is all of them.
//! `runner` builds and runs projects. `cli` is everything and the command line, and `binary`, the
//! default, adds the program.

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
#[cfg(feature = "geo-test")]
pub use marketkit_geo_test as geo_test;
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

#[cfg(feature = "runner")]
pub use {marketkit_runner::CallOptions, marketkit_runner::CallResult, serde_json::json};

use marketkit_core::StageKind;

/// The stages that a job can name. A new one is a line here.
pub const STAGES: &[StageKind] = &[
    #[cfg(feature = "kmeans")]
    StageKind::of::<kmeans::KMeans>(),
    #[cfg(feature = "rfm")]
    StageKind::of::<rfm::OrderTotals>(),
    #[cfg(feature = "rfm")]
    StageKind::of::<rfm::PurchaseSequence>(),
    #[cfg(feature = "segmentation")]
    StageKind::of::<segmentation::Profile>(),
    #[cfg(feature = "rfm")]
    StageKind::of::<rfm::Rfm>(),
    #[cfg(feature = "segmentation")]
    StageKind::of::<segmentation::Segmentation>(),
    #[cfg(feature = "sql")]
    StageKind::of::<sql::Sql>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::Channels>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::Windows>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::Journeys>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::CountedPaths>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::RuleCredit>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::Markov>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ShapleyValues>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ModelComparison>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ModelAccuracy>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::ChannelReturns>(),
    #[cfg(feature = "attribution")]
    StageKind::of::<attribution::BudgetMoves>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::Stitch>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::Sessions>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::Funnel>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::TimeInStage>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::Flow>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::CommonPaths>(),
    #[cfg(feature = "journey")]
    StageKind::of::<journey::Retention>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::MediaTable>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Columns>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Calendar>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::MediaMix>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::View>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Forecast>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Scenarios>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Budget>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::FuturePlan>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::PlanReview>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::BackTest>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Measurability>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::Verdict>(),
    #[cfg(feature = "media-mix")]
    StageKind::of::<media_mix::NextTest>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::History>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::Search>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::Power>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::Estimates>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::Choice>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::Effect>(),
    #[cfg(feature = "geo-test")]
    StageKind::of::<geo_test::LiftTest>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::Conversion>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::Ratios>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::Lift>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::Anomalies>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::Reallocation>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::PlanForecast>(),
    #[cfg(feature = "ads")]
    StageKind::of::<ads::ProposalReview>(),
    #[cfg(feature = "features")]
    StageKind::of::<features::Cutoffs>(),
    #[cfg(feature = "features")]
    StageKind::of::<features::Features>(),
    #[cfg(feature = "features")]
    StageKind::of::<features::Enrich>(),
    #[cfg(feature = "lifetime-value")]
    StageKind::of::<lifetime_value::LifetimeValue>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::Scaling>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::Selection>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::Propensity>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::TestGroups>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::Uplift>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::Qini>(),
    #[cfg(feature = "propensity")]
    StageKind::of::<propensity::Targeting>(),
    #[cfg(feature = "recommend")]
    StageKind::of::<recommend::Recommender>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::MergeLeads>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::Points>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::Consent>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::Audiences>(),
    #[cfg(feature = "audience")]
    StageKind::of::<audience::Destination>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::Release>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::NormaliseIds>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::Blind>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::Reblind>(),
    #[cfg(feature = "privacy")]
    StageKind::of::<privacy::MatchPackages>(),
];

/// [`STAGES`] and a program's `own`, which take the place of any with the same name. Call it once,
/// since the list is never freed.
pub fn stages_with(own: &[StageKind]) -> &'static [StageKind] {
    let others = STAGES
        .iter()
        .filter(|kind| own.iter().all(|own| own.name != kind.name));
    Vec::from_iter(others.chain(own).copied()).leak()
}

/// Runs one of [`STAGES`] by its `name`, with `parameters` as in a job file. Each of `frames` comes
/// with the parameter that it is for, such as `input`, or with the name by which the parameters
/// know it, as in a query.
#[cfg(feature = "runner")]
pub fn call<'a>(
    name: &str,
    parameters: serde_json::Value,
    frames: impl IntoIterator<Item = (&'a str, impl core::IntoFrame)>,
    options: &CallOptions,
) -> Result<CallResult> {
    runner::call(STAGES, name, parameters, frames, options)
}

/// Runs the book's Rust as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../../../book/src/guides/library.md")]
struct Book;
