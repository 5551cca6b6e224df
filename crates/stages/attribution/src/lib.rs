//! Which channels get the credit for conversions. Under every model, the credit adds up to them
//! exactly.
//!
//! ```
//! use marketkit_attribution::{Markov, Paths, Rule, Windows, chrono::NaiveDate, polars::prelude::*};
//!
//! let day = |d| NaiveDate::from_ymd_opt(2025, 3, d).unwrap();
//! let touches = df!(
//!     "customer_id" => ["ann", "ann", "bob"],
//!     "touched_at" => [day(1), day(9), day(2)],
//!     "channel" => ["Social", "Email", "Social"],
//! )?;
//! let conversions = df!("customer_id" => ["ann"], "converted_at" => [day(10)], "value" => [80.0])?;
//!
//! let links = Windows::new().link(&touches, conversions)?;
//! let credit = Rule::J_SHAPED.credit(&links)?.by_channel()?;
//! assert_eq!(credit.column("value")?.get(0)?.to_string(), "60.000000");
//!
//! let chain = Markov::new().fit(&Paths::of_journeys(touches, &links)?)?;
//! assert_eq!(chain.removal_effect("Email"), Some(1.0));
//! # Ok::<(), marketkit_attribution::Error>(())
//! ```

#![warn(missing_docs)]

mod accuracy;
mod advice;
mod channels;
mod conversions;
mod counts;
mod credit;
mod links;
mod markov;
mod paths;
mod refunds;
mod rules;
mod sets;
mod shapley;
mod windows;

pub use marketkit_core::{self as core, Error, Result, Span, Tz, chrono, polars};

pub use accuracy::{ModelAccuracy, accuracy};
pub use advice::{BudgetMoves, ChannelReturns, ModelComparison, compare_models, returns};
pub use channels::{ChannelRule, Channels};
pub use credit::Credit;
pub use links::Links;
pub use markov::{Markov, MarkovModel};
pub use paths::{CountedPaths, Journeys, Paths};
pub use rules::{Rule, RuleCredit, Weights};
pub use shapley::{Shapley, ShapleyCredit, ShapleyValues};
pub use windows::{Window, Windows};

/// The channel of conversions that had no touch in their window.
pub const UNATTRIBUTED: &str = "(unattributed)";

/// Resampling is seeded, so that the same input gives the same intervals.
fn random(stream: u64) -> rand_xoshiro::Xoshiro256PlusPlus {
    rand::SeedableRng::seed_from_u64(stream)
}

/// A warning, if two of `channels` differ only in letter case.
fn case_warning(channels: &[String]) -> Option<String> {
    let mut spellings: Vec<(String, &String)> = channels
        .iter()
        .map(|name| (name.to_lowercase(), name))
        .collect();
    spellings.sort();
    let pair = spellings.windows(2).find(|pair| pair[0].0 == pair[1].0)?;
    let [a, b] = [0, 1].map(|index| marketkit_core::words::quoted(pair[index].1));
    Some(format!(
        "{a} and {b} count as two channels. Give them one spelling if they are one."
    ))
}
