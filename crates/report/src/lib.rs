//! Findings as one HTML file that needs no network and no script.

mod returns;

use marketkit_core::findings::{Exhibit, Findings};
use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Error, Result, words};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::{Deserialize, Serialize};

pub use returns::{ChannelReturn, ReturnsView, channel_key};

/// One job's part of the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobReport {
    pub title: String,
    /// Short facts under the title, such as the as-of day.
    pub facts: Vec<String>,
    /// The sources that are simulated.
    #[serde(default)]
    pub simulated: Vec<String>,
    pub findings: Findings,
    /// What became of each source's rows.
    pub accounts: Vec<Exhibit>,
    pub chain: Vec<Link>,
    /// Its view of each channel's return. The page opens with those of its jobs, if there are several.
    #[serde(default)]
    pub returns: Option<ReturnsView>,
}

/// A step of the chain that made the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub description: Option<String>,
    pub facts: Vec<String>,
}

/// In letters. A line does not break at a no-break space.
fn longest_word(text: &str) -> usize {
    text.split(' ').map(|word| word.chars().count()).max().unwrap_or(0)
}

/// Whether some job has a view of returns from data that is not simulated.
pub fn has_real_returns(jobs: &[JobReport]) -> bool {
    jobs.iter().any(|job| job.returns.is_some() && job.simulated.is_empty())
}

/// Simulated returns never stand beside real ones.
fn compared(jobs: &[JobReport]) -> impl Iterator<Item = &ReturnsView> {
    let is_real = has_real_returns(jobs);
    jobs.iter().filter(move |job| job.simulated.is_empty() == is_real).filter_map(|job| job.returns.as_ref())
}

/// The comparison of returns on the front page, as a table.
pub fn return_comparison(jobs: &[JobReport]) -> Result<DataFrame> {
    returns::table(compared(jobs))
}

/// The whole page.
pub fn render(jobs: &[JobReport]) -> Result<String> {
    let mut environment = Environment::new();
    environment.add_filter("thousands", |count: u64| words::thousands(count));
    environment.add_filter("longest_word", longest_word);
    environment.add_function("percent", |share: f64| (share * 10_000.0).round() / 100.0);
    environment.set_loader(|name| Ok((name == "returns.html").then(|| include_str!("returns.html").to_owned())));
    let returns = returns::compare(compared(jobs));
    // The name's `.html` is what makes every value be escaped.
    let page = environment.render_named_str(
        "page.html",
        include_str!("page.html"),
        context! { jobs => Serde(jobs), returns => Serde(&returns), has_real_returns => has_real_returns(jobs), style => include_str!("style.css") },
    );
    page.map_err(|error| Error::failed(format!("cannot draw the report: {error}")))
}
