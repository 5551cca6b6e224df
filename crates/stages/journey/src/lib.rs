//! What people do over time: who they are across devices, their sessions, and how far they get.
//!
//! ```
//! use marketkit_journey::{Funnel, chrono::NaiveDate, polars::prelude::*, stitch};
//!
//! let day = |d| NaiveDate::from_ymd_opt(2025, 3, d).unwrap();
//! let events = df!(
//!     "anonymous_id" => ["phone", "phone", "laptop"],
//!     "customer_id" => [None, Some("ann"), None],
//!     "occurred_at" => [day(1), day(2), day(2)],
//!     "event" => ["view", "buy", "view"],
//! )?;
//! let funnel = Funnel::new(["view", "buy"]).count(stitch(events)?)?.table()?;
//! assert_eq!(funnel.column("people")?.i64()?.to_vec(), [Some(2), Some(1)]);
//! # Ok::<(), marketkit_journey::Error>(())
//! ```

#![warn(missing_docs)]

mod flow;
mod flow_chart;
mod funnel;
mod funnel_findings;
mod identity;
mod paths;
mod retention;
mod sessions;
mod stages;
mod survival;
mod time_in_stage;
mod timeline;

pub use marketkit_core::{self as core, Error, Result, Span, Tz, chrono, polars};

pub use flow::{Flow, flow};
pub use funnel::{Funnel, FunnelCounts};
pub use identity::{Stitch, stitch};
pub use paths::{CommonPaths, common_paths};
pub use retention::{Period, Retention, retention};
pub use sessions::Sessions;
pub use time_in_stage::{StageTimes, TimeInStage};
