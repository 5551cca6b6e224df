//! The model's table, built from ad reports and orders.

mod ads;
mod cover;
mod geos;
mod orders;
mod place;
mod sums;

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::currency::same_currency;
use marketkit_core::prelude::*;

use ads::Ads;
use cover::Cover;
use geos::Geos;
use orders::Orders;
pub(crate) use place::key as geo_key;
use sums::Sums;

/// Adds up ad reports and orders to whole weeks, by geo where both have geos.
///
/// Writes `date`, `geo`, `channel`, `spend` and `revenue`, which is the geo's whole revenue on each
/// of a week's rows. It keeps to the weeks that every platform and the orders cover, and stops
/// where spend is not known.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct MediaTable {
    /// Platforms that spent nothing on the days for which they have no row. A `*` stands for any
    /// text.
    complete_exports: Vec<String>,
    /// Platforms whose totals over more than a week are spread evenly over their days.
    spread_evenly: Vec<String>,
    /// Platforms that stay out of the table.
    leave_out: Vec<String>,
    /// The orders' column of geos, or "none" for a national table. Unset, the one whose values
    /// match the ad reports' best.
    geo: Option<String>,
    /// The ad reports' columns of geos. Unset, they are known by their headers.
    ad_geos: Vec<String>,
    /// Geos that the two name differently, such as `{ Bavaria = "Bayern" }`.
    geo_names: BTreeMap<String, String>,
}

fn texts(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

fn is_listed(patterns: &[String], platform: &str) -> bool {
    let mut patterns = patterns.iter();
    patterns.any(|pattern| words::wildcard(pattern, platform).is_some())
}

impl MediaTable {
    /// With geos where the data has them, and no assumption about days without rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Platforms that spent nothing on the days for which they have no row.
    pub fn complete_exports(self, platforms: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            complete_exports: texts(platforms),
            ..self
        }
    }

    /// Platforms whose totals over more than a week are spread evenly over their days.
    pub fn spread_evenly(self, platforms: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            spread_evenly: texts(platforms),
            ..self
        }
    }

    /// Platforms that stay out of the table.
    pub fn leave_out(self, platforms: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            leave_out: texts(platforms),
            ..self
        }
    }

    /// The orders' column of geos, or `none`.
    pub fn geo(self, column: &str) -> Self {
        Self {
            geo: Some(column.into()),
            ..self
        }
    }

    /// Takes the geo called `name` for the one called `other`.
    pub fn geo_name(mut self, name: &str, other: &str) -> Self {
        self.geo_names.insert(name.into(), other.into());
        self
    }

    /// The table for [`crate::Columns`], and what was done to get it. `ads` has `period_start`,
    /// `period_end`, `platform`, `channel` and `spend`, and `orders` has `ordered_at` and `amount`.
    pub fn build(
        &self,
        ads: impl IntoFrame,
        orders: impl IntoFrame,
    ) -> Result<(DataFrame, Findings)> {
        let (sums, findings) = self.add_up(ads.into_plan(), orders.into_plan(), None)?;
        Ok((sums.weeks, findings))
    }

    fn add_up(
        &self,
        ads: LazyFrame,
        orders: LazyFrame,
        currency: Option<&str>,
    ) -> Result<(Sums, Findings)> {
        let currency = one_currency([&ads, &orders], currency)?;
        let (ads, orders) = (Ads::read(ads, self)?, Orders::read(orders, self)?);
        let mut findings = Findings::default();
        if ads.rows.is_empty() && orders.sales.is_empty() {
            return Ok((Sums::none()?, findings));
        }
        let cover = Cover::find(&ads, &orders, self, &mut findings)?;
        let geos = Geos::choose(&ads, &orders, &cover, self, &mut findings)?;
        let sums = Sums::new(&ads, &geos, &cover)?;
        sums.describe(&cover, currency.as_deref(), &mut findings)?;
        Ok((sums, findings))
    }
}

/// That of all amounts, if any names one.
fn one_currency(tables: [&LazyFrame; 2], project: Option<&str>) -> Result<Option<String>> {
    let mut found: BTreeSet<String> = project.map(str::to_owned).into_iter().collect();
    for table in tables {
        let named = frame::text_or_null(&frame::schema_of(table)?, "currency");
        let named = frame::collect(table.clone().select([named.unique().alias("currency")]))?;
        let named = frame::texts(&named, "currency")?;
        found.extend(named.into_iter().flatten().map(str::to_owned));
    }
    let fullest = found.iter().max_by_key(|code| code.len());
    if fullest.is_some_and(|code| found.iter().any(|other| !same_currency(code, other))) {
        return Err(Error::failed(format!(
            "spend and revenue are in {}, and two currencies never add without a rate",
            words::printable(&words::list(&found))
        ))
        .fix("make the project with --set currency=CODE --data rates=FILE"));
    }
    Ok(fullest.cloned())
}

impl StageConfig for MediaTable {
    const NAME: &'static str = "media_table";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "ad_channels"
orders = "weekly_orders"
complete_exports = ["TikTok"]
accounts = "media_accounts""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The ad reports' rows: `period_start`, `period_end`, `platform`, `channel`, `spend`, and any columns of geos.",
        ),
        TableParameter::input(
            "orders",
            "The table of `ordered_at`, `amount`, and any columns of geos.",
        ),
        TableParameter::output(
            "accounts",
            "A table to write where every `amount` went to, by `source`, `platform` and `outcome`.",
        ),
        TableParameter::output(
            "days",
            "A table to write the same columns to by day, for each geo of the orders and each channel whose spend has geos. It is empty where the orders have none.",
        ),
    ];
}

impl Stage for MediaTable {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", ads::fields()),
            Input::of("orders", orders::fields()).holding(0),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (sums, findings) = self.add_up(
            inputs.get("input")?,
            inputs.get("orders")?,
            context.currency.as_deref(),
        )?;
        Ok(Outcome::new(sums.weeks.lazy(), findings)
            .with_side("accounts", sums.accounts.lazy())
            .with_side("days", sums.days.lazy()))
    }
}
