//! The stages that make [`Paths`].

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::{percent, thousands};

use super::journeys::Timing;
use super::{BYTES_PER_ROW, Path, Paths, fields, text};
use crate::{Links, links, windows};

const TIMING: &str = "#timing";
/// The paths of some customers, and when each of their channels was first and last touched.
const SOME_PATHS: &str = "#paths of journeys";
const SPANS: &str = "#spans";
const PATHS: &str = "#paths";
const REACH: &str = "#reach";
const FINDINGS: &str = "#findings";

const SHOWN_PATHS: usize = 10;
const SHOWN_TOUCHES: usize = 8;
/// The memory for each touch, with its share of the customers and paths.
const TOUCH_BYTES: u32 = 80;

/// Counts the paths of journeys that did and did not convert, for the stages `markov` and
/// `shapley`.
///
/// Writes `path`, `value`, `conversions`, `non_conversions`, and as `later_conversions` and
/// `later_non_conversions` those that ended during the last quarter of conversions. A `>` in a
/// channel's name is written `\>`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Journeys {}

impl StageConfig for Journeys {
    const NAME: &'static str = "journeys";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str =
        "input = \"touches\"\nlinks = \"conversion_touches\"\nreach = \"channel_reach\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of all touches, which the stage `windows` read.",
        ),
        TableParameter::input("links", "The table that the stage `windows` wrote."),
        TableParameter::output(
            "reach",
            "A table to write each channel's `journeys`, `converted`, `conversion_rate`, `first_touch_at` and `last_touch_at` to.",
        ),
    ];
}

impl Stage for Journeys {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", windows::touch_fields()).holding(TOUCH_BYTES),
            links::input("links"),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let time = |tables: &Tables<LazyFrame>, context: &Context| {
            Ok(Tables::of([(
                TIMING,
                note(&Timing::of(tables.get("links")?, context.timezone)?)?,
            )]))
        };
        let follow = |tables: &Tables<LazyFrame>, context: &Context| {
            let links = Links::read(tables.get("links")?, context.timezone)?;
            let paths = Paths::of_customers(tables.get("input")?, &links, tables.note(TIMING)?)?;
            let spans: Vec<_> = paths.channels.iter().zip(&paths.spans).collect();
            Ok(Tables::of([
                (SOME_PATHS, paths.table()?.lazy()),
                (SPANS, note(&spans)?),
            ]))
        };
        let follow = Pass::new(Scope::key("customer_id"), follow).with(TIMING, 0);
        vec![
            Pass::new(Scope::Global, time).with("links", 16),
            follow
                .over("input", TOUCH_BYTES)
                .over("links", links::BYTES_PER_ROW),
            Pass::new(Scope::Global, add_up)
                .with(SOME_PATHS, BYTES_PER_ROW)
                .with(SPANS, 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(Outcome::new(inputs.get(PATHS)?, inputs.note(FINDINGS)?)
            .with_side("reach", inputs.get(REACH)?))
    }
}

fn add_up(tables: &Tables<LazyFrame>, context: &Context) -> Result<Tables<LazyFrame>> {
    let mut paths = Paths::stored(tables.get(SOME_PATHS)?)?;
    let mut spans = BTreeMap::new();
    for (channel, (first, last)) in tables
        .notes::<Vec<(String, (i64, i64))>>(SPANS)?
        .into_iter()
        .flatten()
    {
        let span = spans
            .entry(channel.trim().to_owned())
            .or_insert((first, last));
        *span = (first.min(span.0), last.max(span.1));
    }
    paths.spans = paths
        .channels
        .iter()
        .map_while(|channel| spans.remove(channel))
        .collect();
    let reach = paths.reach(context.timezone)?;
    Ok(Tables::of([
        (FINDINGS, note(&describe(&paths)?)?),
        (REACH, reach.lazy()),
        (PATHS, paths.table()?.lazy()),
    ]))
}

/// Reads paths that are already counted, such as `Search > Email`, in place of the stages `windows`
/// and `journeys`.
///
/// Writes what `journeys` writes, with one row for each distinct path. Conversions with an empty
/// path are unattributed.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CountedPaths {
    /// The text between two channels. Unset, it is the one way in which the paths write `>` or an
    /// arrow.
    separator: Option<String>,
}

impl StageConfig for CountedPaths {
    const NAME: &'static str = "paths";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"paths\"\nlinks = \"conversion_touches\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of `path`, `conversions` and optionally `value` and `non_conversions`.",
        ),
        TableParameter::output(
            "reach",
            "A table to write each channel's reach to, as `journeys` does.",
        ),
        TableParameter::output(
            "links",
            "A table to write what `windows` writes to, for the models to credit.",
        ),
    ];
}

impl Stage for CountedPaths {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.separator
            .as_deref()
            .map(text::check_separator)
            .transpose()?;
        Ok(vec![Input::of("input", fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (paths, had_total) = Paths::exported(inputs.get("input")?, self.separator.as_deref())?;
        let mut findings = describe(&paths)?;
        if had_total {
            findings.drop_rows(1, "a row of totals");
            findings
                .headlines
                .push("A row without a path is the sum of the others, and is left out.".into());
        }
        findings
            .warnings
            .extend(crate::case_warning(&paths.channels));
        let conversions: Money = paths.paths.iter().map(|path| path.all.conversions).sum();
        let value: Money = paths.paths.iter().map(|path| path.value).sum();
        if conversions.0 == 0 {
            findings
                .warnings
                .push("No path has a conversion, so there is no credit to share.".into());
        } else {
            let currency = context.currency.as_deref();
            let worth = if value.0 == 0 {
                String::new()
            } else {
                format!(" worth {}", value.rounded(currency))
            };
            findings.headlines.insert(
                0,
                format!(
                    "The paths hold {} conversions{worth}.",
                    format_count(conversions)
                ),
            );
        }
        Ok(Outcome::new(paths.table()?.lazy(), findings)
            .with_side("reach", paths.reach(context.timezone)?.lazy())
            .with_side(
                "links",
                paths.links(context.timezone)?.table().clone().lazy(),
            ))
    }
}

fn format_count(count: Money) -> String {
    thousands(count.to_string().trim_end_matches(".00"))
}

fn describe(paths: &Paths) -> Result<Findings> {
    let all = paths.outcomes();
    let mut findings = Findings::default();
    let has_rates = all.non_conversions.0 > 0;
    match all.conversions.share_of(all.journeys()).filter(|_| all.conversions.0 > 0) {
        Some(rate) if has_rates => findings.headlines.push(format!("Of {} journeys with a touch, {} converted.", format_count(all.journeys()), percent(rate))),
        Some(_) => findings.warnings.push(
            "Every journey in the data converted. Without those that did not, the data-driven models can only see which channels are common, not which ones work.".into(),
        ),
        None => {}
    }
    let mut best: Vec<&Path> = paths
        .taken()
        .filter(|path| path.all.conversions.0 > 0)
        .collect();
    best.sort_by_key(|path| std::cmp::Reverse(path.all.conversions));
    let name = |path: &&Path| {
        let names: Vec<&str> = path
            .channels
            .iter()
            .take(SHOWN_TOUCHES)
            .map(|&channel| paths.channels[channel as usize].as_str())
            .collect();
        names.join(" → ")
            + if path.channels.len() > SHOWN_TOUCHES {
                " → …"
            } else {
                ""
            }
    };
    best.truncate(SHOWN_PATHS);
    if !best.is_empty() {
        let rate = |path: &&Path| {
            path.all
                .conversions
                .share_of(path.all.journeys())
                .filter(|_| has_rates)
        };
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column("path", best.iter().map(name)),
            frame::float_column(
                "conversions",
                best.iter().map(|path| path.all.conversions.to_f64()),
            ),
            frame::float_column("conversion_rate", best.iter().map(rate)),
        ])?;
        let table = Chart::new(Kind::Table, "The paths with the most conversions", "").column(
            "conversion_rate",
            "Conversion rate",
            Format::Percent,
        );
        findings.exhibits.push(table.draw(rows)?);
    }
    Ok(findings)
}
