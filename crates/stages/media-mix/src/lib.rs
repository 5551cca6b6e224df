//! What each channel adds to a KPI, from one Bayesian model of carry-over, saturation, baseline and
//! geos.
//!
//! ```
//! use marketkit_media_mix::{Calendar, Columns, MediaMix, chrono::NaiveDate, polars::prelude::*};
//!
//! let weeks: Vec<NaiveDate> = NaiveDate::from_ymd_opt(2024, 1, 1).unwrap().iter_weeks().take(60).collect();
//! let tv: Vec<f64> = (0..60).map(|week| f64::from(week * 7 % 11) * 100.0).collect();
//! let sales: Vec<f64> = (0..60).map(|week| 9_000.0 + 3.0 * tv[week] + (week * week % 13) as f64 * 40.0).collect();
//!
//! let rows = Columns::new("sales", ["tv"]).collect(df!("date" => weeks, "tv" => tv, "sales" => sales)?)?;
//! let fit = MediaMix::new().fit(&Calendar::new().arrange(rows)?)?;
//! let roi = fit.posterior().roi()?.column("mean")?.f64()?.get(0).unwrap();
//! assert!(fit.has_converged() && (2.5..3.5).contains(&roi));
//! # Ok::<(), marketkit_media_mix::Error>(())
//! ```

#![warn(missing_docs)]

mod data;
mod decide;
mod fit;
mod interval;
mod posterior;
mod regression;
mod shown;
mod stored;
mod table;
mod trust;

pub use marketkit_core::money::Money;
pub use marketkit_core::{self as core, Error, Result, Span, chrono, polars};

pub use data::{Calendar, Columns, Panel};
pub use decide::{
    Budget, Commitment, Forecast, FuturePlan, Limits, Plan, PlanReview, Planned, PriceChange,
    Scenario, Scenarios, View,
};
pub use fit::{CarryOver, Fit, LiftTest, LogDensity, MediaMix, Mixing, Saturation, Sign};
pub use posterior::Posterior;
pub use regression::{Regression, least_squares, ridge};
pub use table::MediaTable;
pub use trust::{BackTest, Measurability, NextTest, Verdict};

type Random = rand_xoshiro::Xoshiro256PlusPlus;

fn random(seed: u64) -> Random {
    rand::SeedableRng::seed_from_u64(seed)
}

fn gaussian(random: &mut Random) -> f64 {
    rand::Rng::sample(random, rand_distr::StandardNormal)
}
