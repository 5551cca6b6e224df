//! Findings as a web page that needs no server and no network.
//!
//! Its figures and tables are in the HTML. With JavaScript, plotly.js draws the charts, and filters
//! recompute the figures.

mod colours;
mod figure;
mod job;
mod page;
mod returns;
mod style;
mod summary;

pub use job::{CheckResult, JobReport, Link, SourceFacts};
pub use page::{ASSETS, Branding, Scripts, digest, has_real_returns, render, return_comparison};
pub use returns::{ChannelReturn, ReturnsView, channel_key};
