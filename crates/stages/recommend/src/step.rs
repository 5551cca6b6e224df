//! The job step over [`Recommender`].

use marketkit_core::findings::{Bar, BarGroup, Chart, Exhibit, Findings};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, counted, percent};
use marketkit_core::{
    Context, Error, Input, Outcome, Result, Stage, StageConfig, Tables, calendar, frame, side_tables,
};
use marketkit_numeric::statistics::Z_95;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::recommender::{DEFAULT_RIDGE, DEFAULT_TOP};
use crate::trial::{MIN_CUSTOMERS, Trial};
use crate::{Interactions, Recommender, catalogue, interactions};

/// Ranks items for each customer and for each item, and tests that against popularity on a later period.
///
/// Writes `customer_id`, `rank`, `item_id`, `score` and `reason`. Popular items fill a short list, and all lists if the model loses the test.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecommendStep {
    /// `customer_id`, `item_id`, `occurred_at`, and optionally a `weight` up to 1 and `is_purchase`.
    input: String,
    /// A table with `item_id`, and optionally `name`, `category` and `is_offered`. What it does not list is not offered.
    items: Option<String>,
    /// The length of a list, up to 100.
    #[serde(default = "top")]
    top: usize,
    /// Items that are never offered.
    #[serde(default)]
    blocked: Vec<String>,
    /// The most items of one category in a list.
    most_per_category: Option<usize>,
    /// Offer what the customer has already bought, too.
    #[serde(default)]
    repeats_bought: bool,
    /// The first day to test on, such as "2025-10-01". Unset, the test is on the last fifth of the time.
    test_from: Option<String>,
    /// EASE's penalty. A larger one leans towards popular items.
    #[serde(default = "ridge")]
    ridge: f64,
    /// A table to write each item's list to: `for_item_id`, `rank`, `item_id`, `score` and `reason`.
    similar: Option<String>,
    /// A table to write the list for newcomers to: `rank` and `item_id`.
    popular: Option<String>,
    /// A table to write `name` and `value` to: `hit_rate`, `popularity_hit_rate`, `tested_customers` and `uses_popularity`.
    metrics: Option<String>,
}

fn top() -> usize {
    DEFAULT_TOP
}

fn ridge() -> f64 {
    DEFAULT_RIDGE
}

impl StageConfig for RecommendStep {
    const NAME: &'static str = "recommend";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "item_interactions"
top = 5
blocked = ["POSTAGE"]
similar = "similar_items"
popular = "popular_items"
metrics = "recommendation_metrics""#;
}

impl RecommendStep {
    fn recommender(&self) -> Result<Recommender> {
        let day = |text: &String| {
            let no_date =
                || Error::usage(format!("{} is not a date", words::quoted(text))).fix("write it as \"2025-10-01\"");
            calendar::parse_day(text).ok_or_else(|| no_date().about("test_from"))
        };
        Ok(Recommender {
            top: self.top,
            ridge: self.ridge,
            test_from: self.test_from.as_ref().map(day).transpose()?,
            items: None,
            blocked: self.blocked.clone(),
            most_per_category: self.most_per_category,
            repeats_bought: self.repeats_bought,
        })
    }

    fn describe(&self, trial: &Trial, findings: &mut Findings) {
        let result = format!(
            "From {} on, {} of {} bought something{} that was in their personal top {}, against {} for the most popular items",
            calendar::format_day(trial.first_day),
            percent(trial.hit_rate),
            counted(trial.customers, "returning customer"),
            if self.repeats_bought { "" } else { " new" },
            self.top,
            percent(trial.popularity_hit_rate),
        );
        match trial.hit_rate - trial.popularity_hit_rate {
            ..0.0 => findings.warnings.push(format!("{result}. So every list is of popular items.")),
            lead if lead <= Z_95 * trial.error => {
                findings.headlines.push(format!("{result}. That lead could be chance."))
            }
            _ => findings.headlines.push(format!("{result}.")),
        }
        let group = |(name, share): (&str, f64)| BarGroup {
            name: name.into(),
            details: Vec::new(),
            bars: vec![Bar { value: share, label: percent(share) }],
        };
        findings.exhibits.push(Exhibit::new(
            "The test against popularity",
            "Both lists were made from earlier days alone. A hit is a prediction that came true; only a holdout shows whether showing the list sells more.",
            Chart::Bars {
                series: vec!["Customers with a hit".into()],
                groups: [("Personal lists", trial.hit_rate), ("Most popular", trial.popularity_hit_rate)].map(group).into(),
            },
        ));
    }
}

impl Stage for RecommendStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.recommender()?.check()?;
        let items = self.items.iter().map(|table| Input::new("items", table, catalogue::fields()));
        Ok([Input::new("input", &self.input, interactions::fields())].into_iter().chain(items).collect())
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("similar", &self.similar), ("popular", &self.popular), ("metrics", &self.metrics)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let items = self.items.as_ref().map(|table| frame::collect(inputs.get(table)?)).transpose()?;
        let all = Interactions::new(inputs.get(&self.input)?, context.timezone)?;
        let lists = Recommender { items, ..self.recommender()? }.recommend(&all)?;

        let mut findings = Findings::default();
        let left_out = frame::count(inputs.get(&self.input)?)? as usize - all.events.len();
        findings.drop_rows(left_out, "no customer, item or time, or a weight of 0");
        match &lists.trial {
            Some(trial) => self.describe(trial, &mut findings),
            None if all.events.is_empty() => {}
            None => findings.warnings.push(format!(
                "The recommendations are untested: fewer than {MIN_CUSTOMERS} known customers bought something new in the test period."
            )),
        }
        if lists.unlisted > 0 {
            let (unlisted, all) = (words::thousands(lists.unlisted), counted(all.items.len(), "item"));
            findings
                .warnings
                .push(format!("Not offered, since the table of items does not list them: {unlisted} of {all}."));
        }
        let metrics = lists.trial.iter().flat_map(|trial| {
            [
                ("hit_rate", trial.hit_rate),
                ("popularity_hit_rate", trial.popularity_hit_rate),
                ("tested_customers", trial.customers as f64),
                ("uses_popularity", trial.is_lost().into()),
            ]
        });
        let metrics = frame::named_values(metrics)?;
        Ok(Outcome::new(lists.personal, findings)
            .with_side(&self.similar, lists.similar)
            .with_side(&self.popular, lists.popular)
            .with_side(&self.metrics, metrics.lazy()))
    }
}
