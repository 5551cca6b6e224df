//! Findings as one HTML file that needs no network and no script.

use marketkit_core::findings::{Exhibit, Findings};
use marketkit_core::{Error, Result, words};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::{Deserialize, Serialize};

/// One job's part of the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobReport {
    pub title: String,
    /// Short facts under the title, such as the as-of day.
    pub facts: Vec<String>,
    pub findings: Findings,
    /// What became of each source's rows.
    pub accounts: Vec<Exhibit>,
    pub chain: Vec<Link>,
}

/// A step of the chain that made the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub description: Option<String>,
    pub facts: Vec<String>,
}

pub fn render(jobs: &[JobReport]) -> Result<String> {
    let mut environment = Environment::new();
    environment.add_filter("thousands", |count: u64| words::thousands(count));
    environment.add_function("percent", |share: f64| (share * 10_000.0).round() / 100.0);
    // The name's `.html` is what makes every value be escaped.
    let page = environment.render_named_str(
        "page.html",
        include_str!("page.html"),
        context! { jobs => Serde(jobs), style => include_str!("style.css") },
    );
    page.map_err(|error| Error::failed(format!("cannot draw the report: {error}")))
}
