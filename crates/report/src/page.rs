//! The whole report: a front page, and a page for each job.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use marketkit_core::chart::{Chart, Exhibit, Kind};
use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Error, Result, words};
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::colours::{Colours, GREY, PALETTE};
use crate::figure::Figure;
use crate::job::JobReport;
use crate::returns::{self, ReturnsView};

const SCRIPT: &str = concat!(
    "(() => {\n'use strict';\n",
    include_str!("web/summary.js"),
    include_str!("web/table.js"),
    include_str!("web/chart.js"),
    include_str!("web/planner.js"),
    include_str!("web/page.js"),
    "})();\n"
);

/// The files that go beside a page with [`Scripts::Beside`], by their paths from its folder.
pub static ASSETS: [(&str, &str); 2] = [
    ("assets/report.js", SCRIPT),
    (
        "assets/plotly.min.js",
        include_str!(concat!(env!("OUT_DIR"), "/plotly.min.js")),
    ),
];

const TEMPLATES: [(&str, &str); 5] = [
    ("page.html", include_str!("web/page.html")),
    ("parts.html", include_str!("web/parts.html")),
    ("front.html", include_str!("web/front.html")),
    ("returns.html", include_str!("web/returns.html")),
    ("job.html", include_str!("web/job.html")),
];

/// Where a page has its scripts.
#[derive(Clone, Copy, PartialEq)]
pub enum Scripts {
    /// In [`ASSETS`].
    Beside,
    /// In the page itself, which can then be sent.
    Inside,
}

/// What a project sets for its report.
#[derive(Clone, Debug, Default)]
pub struct Branding {
    pub title: Option<String>,
    /// A picture's media type and bytes.
    pub logo: Option<(&'static str, Vec<u8>)>,
    /// As `#rrggbb`.
    pub colour: Option<String>,
    /// What to call columns and categories.
    pub labels: BTreeMap<String, String>,
}

/// Whether some job has a view of returns from data that is not simulated.
pub fn has_real_returns(jobs: &[JobReport]) -> bool {
    jobs.iter()
        .any(|job| job.returns.is_some() && job.simulated.is_empty())
}

/// Simulated returns never stand beside real ones.
fn compared(jobs: &[JobReport]) -> impl Iterator<Item = &ReturnsView> {
    let is_real = has_real_returns(jobs);
    jobs.iter()
        .filter(move |job| job.simulated.is_empty() == is_real)
        .filter_map(|job| job.returns.as_ref())
}

/// The comparison of returns on the front page, as a table.
pub fn return_comparison(jobs: &[JobReport]) -> Result<DataFrame> {
    returns::table(compared(jobs))
}

fn figures(
    exhibits: &[Exhibit],
    currency: Option<&str>,
    labels: &BTreeMap<String, String>,
) -> Vec<Figure> {
    exhibits
        .iter()
        .map(|exhibit| Figure::new(exhibit, currency, labels))
        .collect()
}

/// The top of a job's page as plain text, for a mail: its figures, warnings, actions and headlines.
/// It names nobody.
pub fn digest(job: &JobReport, labels: &BTreeMap<String, String>) -> String {
    let mut job = job.clone();
    job.remove_people();
    let mut lines = vec![format!(
        "{} · {}",
        job.title,
        job.facts.first().map_or("", String::as_str)
    )];
    lines.extend(
        (!job.simulated.is_empty()).then(|| "These figures come from simulated data.".into()),
    );
    let mut kpis = Vec::new();
    for figure in figures(&job.findings.exhibits, job.currency.as_deref(), labels) {
        for kpi in if figure.is(Kind::Kpi) && !figure.is_blank() {
            figure.kpis()
        } else {
            Vec::new()
        } {
            let notes = [kpi.change.unwrap_or_default(), kpi.note].map(|note| {
                if note.is_empty() {
                    note
                } else {
                    format!(" · {note}")
                }
            });
            kpis.push(format!("{}: {}{}", kpi.label, kpi.value, notes.concat()));
        }
    }
    let found = job.findings;
    for (heading, items) in [
        ("Figures", kpis),
        ("Warnings", found.warnings),
        ("What to do next", found.actions),
        ("Findings", found.headlines),
    ] {
        lines.extend((!items.is_empty()).then(|| format!("\n{heading}")));
        lines.extend(
            items
                .iter()
                .map(|item| format!("- {}", words::printable(item))),
        );
    }
    lines.join("\n")
}

/// The report as one HTML file.
pub fn render(jobs: &[JobReport], branding: &Branding, scripts: Scripts) -> Result<String> {
    let of_job = |job: &JobReport| {
        [&job.findings.exhibits, &job.accounts]
            .map(|own| figures(own, job.currency.as_deref(), &branding.labels))
    };
    let all: Vec<[Vec<Figure>; 2]> = jobs.iter().map(of_job).collect();
    let returns = returns::compare(compared(jobs));
    // Channels and segments get the clearest colours.
    let mut coloured: Vec<&Figure> = all.iter().flatten().flatten().collect();
    coloured.sort_by_key(|figure| !figure.colours_entities());
    let mut names: Vec<Vec<String>> = coloured.into_iter().map(Figure::coloured).collect();
    names.extend(returns.as_ref().map(|returns| returns.channels()));
    let colours = Colours::new(&names);

    let mut sources = BTreeMap::new();
    for job in jobs {
        for source in &job.sources {
            let own =
                json!({ "facts": source, "is_simulated": job.simulated.contains(&source.name) });
            let latest = sources
                .entry(&source.name)
                .or_insert((&source.last_day, own.clone()));
            if source.last_day > *latest.0 {
                *latest = (&source.last_day, own);
            }
        }
    }
    let comparison =
        Chart::new(Kind::Table, "Return by channel", "").draw(return_comparison(jobs)?)?;
    let needs_library = all
        .iter()
        .flatten()
        .flatten()
        .any(|figure| !figure.is(Kind::Kpi) && !figure.is(Kind::Table));
    let assets = &ASSETS[..if needs_library { 2 } else { 1 }];
    let hash = |(_, script): &(&str, &str)| {
        format!(
            "'sha256-{}'",
            BASE64_STANDARD.encode(Sha256::digest(script))
        )
    };
    let allowed = match scripts {
        Scripts::Beside => "'self' file:".into(),
        Scripts::Inside => assets.iter().map(hash).collect::<Vec<_>>().join(" "),
    };
    let colour = branding.colour.as_deref().unwrap_or(PALETTE[0]);
    let context = json!({
        "title": branding.title,
        "logo": branding.logo.as_ref().map(|(kind, bytes)| format!("data:{kind};base64,{}", BASE64_STANDARD.encode(bytes))),
        "colour": colour,
        "palette": format!("{GREY} {colour} {}", PALETTE[1..].join(" ")),
        "allowed_scripts": allowed,
        "style": include_str!("web/style.css"),
        "jobs": jobs.iter().zip(&all).map(|(job, figures)| job_view(job, figures, &colours)).collect::<Vec<_>>(),
        "sources": sources.into_values().map(|(_, source)| source).collect::<Vec<_>>(),
        "return_colours": returns.iter().flat_map(|own| own.channels()).map(|name| colours.of(&name)).collect::<Vec<_>>(),
        "returns": returns,
        "comparison": Figure::new(&comparison, None, &branding.labels).view(&colours),
        "has_real_returns": has_real_returns(jobs),
    });

    let mut environment = Environment::new();
    environment.add_filter("thousands", |count: u64| words::thousands(count));
    environment.add_filter("counted", |count: u64, noun: &str| {
        words::counted(count, noun)
    });
    environment.add_filter("label", words::title);
    environment.add_function("percent", |share: f64| (share * 10_000.0).round() / 100.0);
    // The names' `.html` is what makes every value be escaped.
    environment.set_loader(|name| {
        Ok(TEMPLATES
            .iter()
            .find(|own| own.0 == name)
            .map(|own| own.1.to_owned()))
    });
    let page = environment
        .get_template("page.html")
        .and_then(|page| page.render(Serde(&context)));
    let mut page =
        page.map_err(|error| Error::failed(format!("cannot draw the report: {error:#}")))?;
    for (path, script) in assets {
        page += &match scripts {
            Scripts::Beside => format!("\n<script defer src=\"{path}\"></script>"),
            Scripts::Inside => format!("\n<script>{script}</script>"),
        };
    }
    Ok(page + "\n</body>\n</html>\n")
}

/// A job's page: its figures, its key chart, its other charts, and last its method.
fn job_view(job: &JobReport, [own, accounts]: &[Vec<Figure>; 2], colours: &Colours) -> Value {
    let (mut kpis, mut charts, mut method) = (Vec::new(), Vec::new(), Vec::new());
    for figure in own {
        let list = match () {
            () if figure.is_blank() => continue,
            () if figure.is(Kind::Kpi) => &mut kpis,
            () if figure.chart.method => &mut method,
            () => &mut charts,
        };
        list.push(figure.view(colours));
    }
    method.extend(accounts.iter().map(|figure| figure.view(colours)));
    let key = charts
        .iter()
        .position(|chart| chart["row_count"] != 0)
        .map(|place| charts.remove(place));
    let top_figures: Vec<&Value> = kpis
        .iter()
        .filter_map(|own| own["kpis"].as_array())
        .flatten()
        .take(5)
        .collect();
    json!({
        "top_figures": top_figures, "title": job.title, "facts": job.facts, "simulated": job.simulated, "failure": job.failure, "checks": job.checks,
        "sources": job.sources, "chain": job.chain, "warnings": job.findings.warnings, "actions": job.findings.actions,
        "headlines": job.findings.headlines, "kpis": kpis, "key": key, "charts": charts, "method": method,
    })
}
