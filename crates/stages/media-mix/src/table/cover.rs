//! The weeks for which both spend and revenue are known. A day without a row can be one without
//! spend, or one that nobody exported.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use marketkit_core::calendar::{day_from_number, format_day};
use marketkit_core::chrono::Datelike;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, quoted, short_list};
use marketkit_numeric::statistics::median;

use super::ads::{AdRow, Ads};
use super::orders::Orders;
use super::{MediaTable, is_listed};

type Days = RangeInclusive<i32>;

/// Fewer weeks are refused, and fewer than a year's get a warning.
const MIN_WEEKS: usize = 26;
/// Day 0 is a Thursday.
const MONDAY: i32 = 4;
/// A platform with this many pauses of a week or more runs in flights.
const MIN_PAUSES: usize = 3;
/// A shop with this many rows on a usual day does not go three days without one.
const BUSY: f64 = 10.0;

pub(super) struct Cover {
    /// Whole weeks.
    pub weeks: Days,
    /// The days that all ad reports cover.
    pub of_ads: Days,
    pub of_orders: Days,
    /// The days between one date of the orders and the next: 1 or 7.
    pub step: usize,
    /// Days for which orders are missing.
    pub gaps: Vec<Days>,
}

/// The reports of one platform, or of one of its accounts.
struct Export<'a> {
    platform: &'a str,
    label: String,
    days: BTreeSet<i32>,
}

impl Cover {
    pub fn find(
        ads: &Ads,
        orders: &Orders,
        settings: &MediaTable,
        findings: &mut Findings,
    ) -> Result<Self> {
        let (of_orders, step, gaps) = of_orders(orders)?;
        let exports = exports(ads)?;
        let all = exports.iter().filter_map(|own| ends(&own.days));
        let any_ads = all.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
        let any_ads = any_ads.ok_or_else(|| {
            Error::failed("the ad reports have no spend").fix(
                "add reports that do; `marketkit rejects` lists the rows that could not be read",
            )
        })?;
        let open: Vec<(&Export, Days)> = exports
            .iter()
            .filter(|own| !is_listed(&settings.complete_exports, own.platform))
            .filter_map(|own| Some((own, ends(&own.days)?)))
            .collect();
        let of_ads = (open.iter()).fold(any_ads.clone(), |all, (_, own)| shared(&all, own));
        let weekday = if step == 7 {
            *of_orders.start()
        } else {
            first_weekday(ads)
        };
        let whole = |days: &Days| whole_weeks(&shared(days, &of_orders), weekday);
        let cover = Self {
            weeks: whole(&of_ads),
            of_ads,
            of_orders: of_orders.clone(),
            step,
            gaps,
        };
        let possible = whole(&any_ads);
        let short: Vec<_> = open
            .iter()
            .filter(|own| whole(&own.1) != possible)
            .collect();
        cover.require_length(&short, &any_ads, count(&possible), findings)?;
        cover.require_weekly_rows(ads, settings, findings)?;
        for (export, _) in open {
            cover.require_no_gap(export, findings)?;
        }
        let unknown =
            (0..count(&cover.weeks)).filter(|&week| cover.lacks_orders(&cover.week(week)));
        if let unknown @ 1.. = unknown.count() {
            let gaps = cover.gaps.iter();
            let gaps = gaps.filter(|gap| !shared(gap, &cover.weeks).is_empty());
            findings.warnings.push(format!(
                "There is no order {}, so the revenue of {} counts as not known. Add those orders if you have them.",
                short_list(gaps.map(span), 3),
                counted(unknown, "week")
            ));
        }
        Ok(cover)
    }

    pub fn count(&self) -> usize {
        count(&self.weeks)
    }

    /// The number of the week that has `day`.
    pub fn week_of(&self, day: i32) -> Option<usize> {
        (self.weeks.contains(&day)).then(|| (day - self.weeks.start()) as usize / 7)
    }

    pub fn week(&self, number: usize) -> Days {
        let first = self.weeks.start() + 7 * number as i32;
        first..=first + 6
    }

    pub fn lacks_orders(&self, days: &Days) -> bool {
        self.gaps.iter().any(|gap| !shared(gap, days).is_empty())
    }

    /// `short` are the exports without which there would be `possible` weeks.
    fn require_length(
        &self,
        short: &[&(&Export, Days)],
        any_ads: &Days,
        possible: usize,
        findings: &mut Findings,
    ) -> Result<()> {
        let weeks = counted(self.count(), "whole week");
        let covers = short.iter();
        let covers = list(covers.map(|(own, days)| format!("{} {}", own.label, span(days))));
        let platforms: BTreeSet<&str> = short.iter().map(|(own, _)| own.platform).collect();
        let settle = format!(
            "the other days or, if nothing was spent on them, run `{}`",
            set("complete_exports", platforms)
        );
        match self.count() {
            _ if possible < MIN_WEEKS => {
                return Err(Error::failed(format!(
                    "the history is too short: ad reports {} and orders {} share {}, and a media mix needs {MIN_WEEKS}",
                    span(any_ads),
                    span(&self.of_orders),
                    counted(possible, "whole week")
                ))
                .fix("export both for the same dates; two years is a good start"));
            }
            ..MIN_WEEKS => {
                return Err(Error::failed(format!(
                    "the history is too short: there are reports only of {covers}, which leaves {weeks} with all spend known, and a media mix needs {MIN_WEEKS}"
                ))
                .fix(format!("export {settle}"))
                .about("complete_exports"));
            }
            _ if short.is_empty() => {}
            _ => findings.warnings.push(format!(
                "There are reports only of {covers}, so the table has {weeks} of {possible}. Export {settle}."
            )),
        }
        if self.count() < 52 {
            findings.warnings.push(format!(
                "With {weeks} the model cannot tell a season from an effect. Two years is a good start."
            ));
        }
        Ok(())
    }

    fn require_weekly_rows(
        &self,
        ads: &Ads,
        settings: &MediaTable,
        findings: &mut Findings,
    ) -> Result<()> {
        let mut spread: BTreeMap<&str, usize> = BTreeMap::new();
        for row in ads.kept().filter(|row| row.spend_in(&self.weeks).0 != 0) {
            let week = |end: fn(&Days) -> &i32| self.week_of(*end(row.days.as_ref()?));
            if week(Days::start) != week(Days::end) || row.length() > 7 {
                let longest = spread.entry(&row.platform).or_default();
                *longest = row.length().max(*longest);
            }
        }
        let refused = spread.iter();
        let refused =
            refused.filter(|own| *own.1 > 7 && !is_listed(&settings.spread_evenly, own.0));
        if let Some(longest) = refused.clone().map(|own| own.1).max() {
            let platforms = || refused.clone().map(|own| *own.0);
            return Err(Error::failed(format!(
                "the reports of {} have totals over up to {longest} days, so the spend of each week is not known",
                list(platforms().map(quoted))
            ))
            .fix(format!(
                "export them by day or week. If the spend was steady, run `{}`; to do without it, `{}`",
                set("spread_evenly", platforms()),
                set("leave_out", platforms())
            ))
            .about("spread_evenly"));
        }
        findings.warnings.extend(spread.iter().map(|(platform, longest)| {
            format!(
                "Totals of {} over up to {longest} days are spread evenly over them. That blurs its effect.",
                quoted(platform)
            )
        }));
        Ok(())
    }

    /// Flights have pauses. One or two gaps, or one of whole months, are likelier a missing file.
    fn require_no_gap(&self, export: &Export, findings: &mut Findings) -> Result<()> {
        let all = gaps(export.days.iter().copied());
        let is_long = |gap: &&Days| gap.end() - gap.start() >= 6;
        let runs_in_flights = all.iter().filter(is_long).count() >= MIN_PAUSES;
        let within = all
            .iter()
            .filter(|gap| !shared(gap, &self.weeks).is_empty());
        let is_first = |day: i32| day_from_number(day).is_some_and(|date| date.day() == 1);
        let is_months = |gap: &&Days| is_first(*gap.start()) && is_first(gap.end() + 1);
        let missing = within.clone().filter(is_long);
        let missing: Vec<&Days> = missing
            .filter(|gap| !runs_in_flights || is_months(gap))
            .collect();
        let settle = set("complete_exports", [export.platform]);
        if !missing.is_empty() {
            return Err(Error::failed(format!(
                "{} has no row {}, so its spend then is not known",
                export.label,
                short_list(missing.into_iter().map(span), 3)
            ))
            .fix(format!(
                "add that export or, if nothing was spent, run `{settle}`"
            ))
            .about("complete_exports"));
        }
        if let days @ 1.. = within
            .map(|gap| shared(gap, &self.weeks).count())
            .sum::<usize>()
        {
            findings.warnings.push(format!(
                "{} has no row on {}, which are taken for pauses without spend. Add any export that is missing, or confirm it with `{settle}`.",
                export.label,
                counted(days, "day")
            ));
        }
        Ok(())
    }
}

/// The days that they cover, the days between their dates, and the gaps.
fn of_orders(orders: &Orders) -> Result<(Days, usize, Vec<Days>)> {
    let days: BTreeSet<i32> = orders.sales.keys().copied().collect();
    let (first, mut last) = ends(&days).map(Days::into_inner).ok_or_else(|| {
        Error::failed("no order has a positive amount")
            .fix("check the orders' `amount` in marketkit.toml, and `marketkit rejects`")
    })?;
    let is_several = days.len() > 2;
    let mut gaps = gaps(days.iter().copied());
    let lengths = || gaps.iter().map(|gap| gap.clone().count());
    if is_several && gaps.len() + 1 == days.len() && lengths().all(|length| length >= 27) {
        return Err(Error::failed(
            "the orders' dates are a month or more apart, so the revenue of each week is not known",
        )
        .fix("export the orders themselves, or their totals by day or week"));
    }
    if is_several && days.iter().all(|day| (day - first) % 7 == 0) {
        let missing = gaps.iter().map(|gap| gap.start() + 6..=*gap.end());
        let missing = missing.filter(|gap| !gap.is_empty());
        return Ok((first..=last + 6, 7, missing.collect()));
    }
    let is_busy = median(orders.sales.values().map(|own| own.rows)) >= BUSY;
    gaps.retain(|gap| gap.clone().count() >= if is_busy { 3 } else { 7 });
    // An export that was made during a day has only part of it.
    let mut hours = orders.sales.values().rev().map(|own| own.last_hour);
    let (hour, usual) = (hours.next(), hours.take(28).reduce(f64::min));
    if hour
        .zip(usual)
        .is_some_and(|(hour, usual)| hour + 3.0 < usual)
    {
        last -= 1;
    }
    // A few orders that lie apart from the rest do not show that the days between are covered.
    let mut covered = first..=last;
    for gap in &gaps {
        if gap.start() - covered.start() < 7 {
            covered = gap.end() + 1..=*covered.end();
        }
    }
    for gap in gaps.iter().rev() {
        if covered.end() - gap.end() < 7 {
            covered = *covered.start()..=gap.start() - 1;
        }
    }
    Ok((
        if covered.is_empty() {
            first..=last
        } else {
            covered
        },
        1,
        gaps,
    ))
}

/// Those with any spend.
fn exports(ads: &Ads) -> Result<Vec<Export<'_>>> {
    let undated = ads
        .kept()
        .filter(|row| row.days.is_none() && row.spend.0 != 0);
    let undated: BTreeSet<&str> = undated.map(|row| &*row.platform).collect();
    if !undated.is_empty() {
        return Err(Error::failed(format!(
            "a report of {} has spend without dates",
            list(undated.iter().map(|name| quoted(name)))
        ))
        .fix(format!(
            "export it by day or week or, to do without it, run `{}`",
            set("leave_out", undated)
        ))
        .about("leave_out"));
    }
    // Accounts are told apart only where every report of the platform names one.
    let unnamed = ads.kept().filter(|row| row.account.is_none());
    let unnamed: BTreeSet<&str> = unnamed.map(|row| &*row.platform).collect();
    let mut groups: BTreeMap<(&str, Option<&str>), Vec<&AdRow>> = BTreeMap::new();
    for row in ads.kept() {
        let account = row.account.as_deref();
        let account = account.filter(|_| !unnamed.contains(&*row.platform));
        groups
            .entry((&row.platform, account))
            .or_default()
            .push(row);
    }
    groups.retain(|_, rows| rows.iter().any(|row| row.spend.0 != 0));
    let export = |(&(platform, account), rows): (&(&'_ str, Option<&str>), &Vec<&AdRow>)| {
        let is_one_of_several = groups.keys().filter(|own| own.0 == platform).count() > 1;
        let label = match account.filter(|_| is_one_of_several) {
            Some(account) => format!("{} (account {})", quoted(platform), quoted(account)),
            None => quoted(platform),
        };
        let days = rows.iter().filter_map(|row| row.days.clone()).flatten();
        (label, days.collect())
    };
    let exports = groups.iter().map(|group| {
        let (label, days) = export(group);
        Export {
            platform: group.0.0,
            label,
            days,
        }
    });
    Ok(exports.collect())
}

/// A day on which weeks start: that of most spend in weekly reports, else a Monday.
fn first_weekday(ads: &Ads) -> i32 {
    let mut spend = BTreeMap::from([(MONDAY, Money(0))]);
    for row in ads.kept().filter(|row| row.length() == 7) {
        let weekday = row
            .days
            .as_ref()
            .map_or(MONDAY, |days| days.start().rem_euclid(7));
        *spend.entry(weekday).or_default() += row.spend;
    }
    let most = spend.into_iter().max_by_key(|own| (own.1, own.0 == MONDAY));
    most.map_or(MONDAY, |own| own.0)
}

/// The command that gives a setting these platforms.
fn set<'a>(setting: &str, platforms: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(platforms).join(",");
    format!(
        "marketkit set {setting}={}",
        shell_words::quote(&words::printable(&names))
    )
}

fn ends(days: &BTreeSet<i32>) -> Option<Days> {
    Some(*days.first()?..=*days.last()?)
}

/// Between `days`, which are in order.
fn gaps(days: impl Iterator<Item = i32> + Clone) -> Vec<Days> {
    let between = days.clone().zip(days.skip(1)).map(|(a, b)| a + 1..=b - 1);
    between.filter(|gap| !gap.is_empty()).collect()
}

fn shared(a: &Days, b: &Days) -> Days {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

fn whole_weeks(days: &Days, weekday: i32) -> Days {
    let first = days.start() + (weekday - days.start()).rem_euclid(7);
    first..=first + (days.end() + 1 - first).max(0) / 7 * 7 - 1
}

fn count(weeks: &Days) -> usize {
    weeks.clone().count() / 7
}

pub(super) fn span(days: &Days) -> String {
    format!(
        "from {} to {}",
        format_day(*days.start()),
        format_day(*days.end())
    )
}
