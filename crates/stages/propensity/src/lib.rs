//! The chance that a lead converts or a customer leaves: tested on rows that the model has not
//! seen, calibrated, and with reasons. From a randomised test, [`Uplift`] finds whom a campaign moves.
//!
//! ```
//! use marketkit_propensity::{Propensity, polars::prelude::*};
//!
//! let leads = df!(
//!     "lead_id" => (0..400).collect::<Vec<_>>(),
//!     "source" => (0..400).map(|id| ["referral", "ad"][id % 2]).collect::<Vec<_>>(),
//!     "converted" => (0..400).map(|id| id % 4 == 0 || id % 20 == 1).collect::<Vec<_>>(),
//! )?;
//! let trained = Propensity::new("lead_id", "converted").train(&leads)?;
//!
//! let scores = trained.model.expect("it beats chance").score(&df!("source" => ["Referral", "ad"])?)?;
//! let chances = scores.column("probability")?.f64()?;
//! assert!((chances.get(0).unwrap() - 0.5).abs() < 0.05 && (chances.get(1).unwrap() - 0.1).abs() < 0.05);
//! # Ok::<(), marketkit_propensity::Error>(())
//! ```

#![warn(missing_docs)]

mod assessment;
mod candidates;
mod division;
mod encoding;
mod examples;
mod findings;
mod forest;
mod learners;
mod logistic;
mod model;
mod presence;
mod propensity;
mod ranking;
mod scaling;
mod scoring;
mod selection;
mod training;
mod uplift;

pub use marketkit_core::{self as core, Error, Result, polars};

pub use assessment::{Assessment, Decile, Strength};
pub use division::Split;
pub use model::PropensityModel;
pub use propensity::Propensity;
pub use ranking::auc;
pub use scaling::{Scaler, Scaling};
pub use selection::Selection;
pub use training::Trained;
pub use uplift::{Compared, Qini, Scored, Targeting, TestGroups, Uplift};
