//! Spend and revenue in their cells, and where every amount went.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, percent};

use super::ads::Ads;
use super::cover::{Cover, span};
use super::geos::{Geos, OTHER};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Kept,
    Outside,
    NoGeo,
    SmallGeo,
    Incomplete,
    LeftOut,
}

impl Outcome {
    fn label(self) -> &'static str {
        [
            "in the table",
            "outside its weeks",
            "no geo",
            "in a geo that it lacks",
            "in a week that lacks orders",
            "left out",
        ][self as usize]
    }
}

/// By the platform, or `None` for the orders.
type Accounts = BTreeMap<(Option<String>, Outcome), Money>;

pub(super) struct Sums {
    pub weeks: DataFrame,
    pub days: DataFrame,
    pub accounts: DataFrame,
    amounts: Accounts,
}

/// Amounts by the first day of a period, the geo's name and the channel, which is `None` for
/// revenue.
#[derive(Default)]
struct Cells<'a>(PlHashMap<(i32, &'a str, Option<&'a str>), Money>);

/// A period's first day, and whether its spend and its revenue are known.
type Period = (i32, bool, bool);

impl<'a> Cells<'a> {
    fn add(&mut self, day: i32, geo: &'a str, channel: Option<&'a str>, amount: Money) {
        *self.0.entry((day, geo, channel)).or_default() += amount;
    }

    /// With a row for every period, geo and channel.
    fn table(&self, periods: &[Period], geos: &BTreeSet<&'a str>) -> Result<DataFrame> {
        let spent = self.0.iter().filter(|(_, amount)| amount.0 != 0);
        let mut channels: BTreeSet<Option<&str>> = spent.map(|(key, _)| key.2).collect();
        channels.remove(&None);
        channels.extend(channels.is_empty().then_some(None));
        let channels = &channels;
        let rows = periods.iter().flat_map(|&period| {
            let of_geo = move |&geo| channels.iter().map(move |&channel| (period, geo, channel));
            geos.iter().flat_map(of_geo)
        });
        let amount = |key| self.0.get(&key).map_or(0, |amount| amount.0);
        let spend = rows.clone().map(|((day, is_known, _), geo, channel)| {
            (is_known && channel.is_some()).then(|| amount((day, geo, channel)))
        });
        let revenue = (rows.clone())
            .map(|((day, _, is_known), geo, _)| is_known.then(|| amount((day, geo, None))));
        Ok(DataFrame::new_infer_height(vec![
            frame::day_column("date", rows.clone().map(|row| row.0.0)),
            frame::text_column("geo", rows.clone().map(|row| row.1)),
            frame::optional_text_column("channel", rows.map(|row| row.2)),
            money::column("spend", spend),
            money::column("revenue", revenue),
        ])?)
    }
}

impl Sums {
    pub fn none() -> Result<Self> {
        let empty = Cells::default().table(&[], &BTreeSet::new())?;
        Self::of(empty.clone(), empty, Accounts::new())
    }

    pub fn new(ads: &Ads, geos: &Geos, cover: &Cover) -> Result<Self> {
        let (mut cells, mut amounts) = (Cells::default(), Accounts::new());
        let cell = |day: Option<i32>, geo: &Option<String>| {
            let week = cover.week(
                day.and_then(|day| cover.week_of(day))
                    .ok_or(Outcome::Outside)?,
            );
            let geo = match geo {
                _ if geos.own.is_empty() => crate::data::ALL,
                None => return Err(Outcome::NoGeo),
                Some(geo) if geos.own.contains(geo) => &geos.largest[geo],
                Some(_) if geos.has_other => OTHER,
                Some(_) => return Err(Outcome::SmallGeo),
            };
            Ok((week, geo))
        };
        for (row, geo) in ads.rows.iter().zip(&geos.of_ads) {
            let mut account = |outcome, spend| {
                *amounts
                    .entry((Some(row.platform.clone()), outcome))
                    .or_default() += spend;
            };
            if row.is_left_out {
                account(Outcome::LeftOut, row.spend);
                continue;
            }
            for (day, spend) in row.by_day() {
                let added = cell(Some(day), geo)
                    .map(|(week, geo)| cells.add(*week.start(), geo, Some(&row.channel), spend));
                account(added.err().unwrap_or(Outcome::Kept), spend);
            }
        }
        for row in &geos.revenue {
            let outcome = match cell(row.day, &row.geo) {
                Err(outcome) => outcome,
                Ok((week, _)) if cover.lacks_orders(&week) => Outcome::Incomplete,
                Ok((week, geo)) => {
                    cells.add(*week.start(), geo, None, row.amount);
                    Outcome::Kept
                }
            };
            *amounts.entry((None, outcome)).or_default() += row.amount;
        }
        amounts.retain(|_, amount| amount.0 != 0);
        let weeks = (0..cover.count()).map(|week| cover.week(week));
        let weeks: Vec<Period> = weeks
            .map(|week| (*week.start(), true, !cover.lacks_orders(&week)))
            .collect();
        let names = cells.0.keys().map(|key| key.1).collect();
        Self::of(
            cells.table(&weeks, &names)?,
            days(ads, geos, cover)?,
            amounts,
        )
    }

    fn of(weeks: DataFrame, days: DataFrame, amounts: Accounts) -> Result<Self> {
        let platforms = amounts.keys().map(|(platform, _)| platform.as_deref());
        let sources = platforms.clone().map(|own| own.map_or("orders", |_| "ads"));
        let accounts = DataFrame::new_infer_height(vec![
            frame::text_column("source", sources),
            frame::optional_text_column("platform", platforms),
            frame::text_column("outcome", amounts.keys().map(|key| key.1.label())),
            money::column("amount", amounts.values().map(|amount| Some(amount.0))),
        ])?;
        Ok(Self {
            weeks,
            days,
            accounts,
            amounts,
        })
    }

    pub fn describe(
        &self,
        cover: &Cover,
        currency: Option<&str>,
        findings: &mut Findings,
    ) -> Result<()> {
        let total = |of_ads: bool, outcomes: &[Outcome]| {
            let amounts = self.amounts.iter();
            let own =
                amounts.filter(|(key, _)| key.0.is_some() == of_ads && outcomes.contains(&key.1));
            own.map(|(_, amount)| *amount).sum::<Money>()
        };
        let [spend, revenue] = [true, false].map(|of_ads| total(of_ads, &[Outcome::Kept]));
        findings.headlines.insert(
            0,
            format!(
                "The table has {} {}, with {} of spend and {} of revenue net of refunds.",
                counted(cover.count(), "whole week"),
                span(&cover.weeks),
                spend.rounded(currency),
                revenue.rounded(currency)
            ),
        );
        for (of_ads, name, kept) in [(true, "spend", spend), (false, "revenue", revenue)] {
            let lost = total(of_ads, &[Outcome::NoGeo, Outcome::SmallGeo]);
            findings.warnings.extend((lost.0 != 0).then(|| {
                format!(
                    "{} of {name} ({}) is in none of the table's geos, and is left out. For a national table with all of it, run `marketkit set geo=none`.",
                    lost.rounded(currency),
                    percent(lost.share_of(kept + lost).unwrap_or(0.0).abs())
                )
            }));
        }
        findings.warnings.extend((spend.0 > 2 * revenue.0).then(|| {
            format!(
                "The spend of {} is far more than the revenue of {}. Check the units, that all orders are there, and which way round any exchange rates are.",
                spend.rounded(currency),
                revenue.rounded(currency)
            )
        }));
        let left_out = total(true, &[Outcome::LeftOut]);
        findings.warnings.extend((left_out.0 != 0).then(|| {
            format!(
                "{} of spend is left out by `leave_out`. What it brought goes to the baseline, or to channels that ran with it.",
                left_out.rounded(currency)
            )
        }));
        let caption = "All spend of the ad reports, and all revenue of the orders.";
        let chart = Chart::new(Kind::Table, "Where every amount went", caption)
            .show(["source", "platform", "outcome", "amount"])
            .column("amount", "Amount", Format::Money);
        findings.exhibits.push(chart.draw(self.accounts.clone())?);
        Ok(())
    }
}

/// For a geo test: from the table's first week to the orders' last day, in the orders' own geos.
fn days(ads: &Ads, geos: &Geos, cover: &Cover) -> Result<DataFrame> {
    let all = *cover.weeks.start()..=*cover.of_orders.end();
    let cell = |day: i32, geo: &Option<String>| {
        let name = geos
            .largest
            .get(geo.as_ref()?)
            .filter(|_| all.contains(&day))?;
        Some((day - (day - all.start()) % cover.step as i32, name.as_str()))
    };
    let mut cells = Cells::default();
    for (row, geo) in ads.rows.iter().zip(&geos.of_ads) {
        let is_placed = !row.is_left_out && geos.placed.contains(&row.channel);
        for (day, spend) in row.by_day().filter(|_| is_placed) {
            if let Some((day, geo)) = cell(day, geo) {
                cells.add(day, geo, Some(&row.channel), spend);
            }
        }
    }
    for row in &geos.revenue {
        if let Some((day, geo)) = row.day.and_then(|day| cell(day, &row.geo)) {
            cells.add(day, geo, None, row.amount);
        }
    }
    let period = |first: i32| {
        let days: RangeInclusive<i32> = first..=first + cover.step as i32 - 1;
        (
            first,
            cover.of_ads.contains(days.end()),
            !cover.lacks_orders(&days),
        )
    };
    let periods: Vec<Period> = all.clone().step_by(cover.step).map(period).collect();
    cells.table(
        &periods,
        &geos.largest.values().map(String::as_str).collect(),
    )
}
