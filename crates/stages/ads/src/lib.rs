//! What campaigns did, how sure that is, and where the next budget should go.
//!
//! ```
//! use marketkit_ads::{Ratio, Ratios, polars::prelude::*};
//!
//! let days = df!("campaign" => ["Spring", "Spring"], "clicks" => [1, 29], "impressions" => [10, 990])?;
//! let totals = Ratios::by(["campaign"]).ratio(Ratio::share("ctr", "clicks", "impressions")).compute(days)?;
//! // A ratio of sums, and not the mean of 10% and 2.9%.
//! assert_eq!(totals.column("ctr")?.f64()?.get(0), Some(0.03));
//! # Ok::<(), marketkit_ads::Error>(())
//! ```

#![warn(missing_docs)]

mod anomalies;
mod budget;
mod currency;
mod daily;
mod intervals;
mod lift;
mod rates;
mod ratios;

pub use marketkit_core::money::Money;
pub use marketkit_core::{self as core, Error, Result, Span, chrono, polars};

pub use anomalies::{Anomalies, anomalies};
pub use budget::{Forecast, Goal, Limits, PlanForecast, ProposalReview, Reallocation, forecast};
pub use currency::Conversion;
pub use lift::{Effect, Lift, Looks, Measured, SampleSize, TestSize};
pub use ratios::{Ratio, Ratios};

/// The rows of a table or chart in the report.
const MAX_SHOWN: usize = 20;

/// The end of a caption, if not all of `rows` are shown.
fn showing(rows: usize) -> String {
    if rows > MAX_SHOWN {
        format!(
            " Showing {MAX_SHOWN} of {}.",
            marketkit_core::words::thousands(rows)
        )
    } else {
        String::new()
    }
}
