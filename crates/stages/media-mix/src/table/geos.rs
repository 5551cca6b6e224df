//! The geos that spend and revenue share. No amount is ever split between geos.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent, quoted, short_list};

use super::MediaTable;
use super::ads::Ads;
use super::cover::Cover;
use super::orders::{Orders, Revenue};
use super::place::{self, Level, Place};

/// The geo of all that are too small or do not match. Adding them up guesses nothing.
pub(super) const OTHER: &str = "(other)";
/// The most that may have no geo and be left out: of a channel's spend, and of the revenue.
const MAX_UNPLACED: (f64, f64) = (0.02, 0.05);
/// The most of a channel's spend that may be in geos which the orders do not have.
const MAX_UNMATCHED: f64 = 0.25;
/// Past this share in such geos, a channel may be spending under other names.
const MAX_STRAY: f64 = 0.005;
/// A geo of its own has sales in this share of the weeks.
const MIN_WEEKS_WITH_SALES: f64 = 0.9;
const MAX_GEOS: usize = 250;

/// Spend and revenue by the geos of one column of the orders. Geos go by their [`place::key`].
#[derive(Default)]
pub(super) struct Geos {
    pub revenue: Vec<Revenue>,
    /// For each row of the ad reports.
    pub of_ads: Vec<Option<String>>,
    /// The orders' largest geos, each with its name.
    pub largest: BTreeMap<String, String>,
    /// Those that the model has. With none, it is national.
    pub own: BTreeSet<String>,
    /// Whether it also has [`OTHER`].
    pub has_other: bool,
    /// The channels whose spend is known in each of `largest`.
    pub placed: BTreeSet<String>,
    /// Why the model is national, or else what was done with the geos that it lacks.
    notes: Vec<String>,
    /// The spend in geos of the orders.
    matched: Money,
}

/// One channel's spend in the table's weeks.
#[derive(Default)]
struct Spread<'a> {
    by_geo: BTreeMap<&'a str, Money>,
    unplaced: Money,
    total: Money,
}

fn share(part: Money, whole: Money) -> f64 {
    part.share_of(whole).unwrap_or(0.0).abs()
}

impl Geos {
    /// By the column that gives the most geos.
    pub fn choose(
        ads: &Ads,
        orders: &Orders,
        cover: &Cover,
        settings: &MediaTable,
        findings: &mut Findings,
    ) -> Result<Self> {
        let mut tried = Vec::new();
        for place in &orders.places {
            let geos = Self::by(place, ads, orders.revenue(Some(place))?, cover, settings);
            tried.extend((geos.largest.len() > 1).then_some((place, geos)));
        }
        // Of equals the last is taken.
        let best = tried.into_iter().rev();
        let Some((place, mut geos)) = best.max_by_key(|(_, own)| (own.own.len(), own.matched))
        else {
            if !settings.is_national() && !ads.places.is_empty() {
                findings.warnings.push("The table is national, since no column of the orders is known to hold geos. If one does, name it with `marketkit set geo=COLUMN`.".into());
            }
            return Ok(Self {
                revenue: orders.revenue(None)?,
                of_ads: vec![None; ads.rows.len()],
                ..Self::default()
            });
        };
        let column = quoted(&place.column);
        if geos.own.is_empty() {
            let why = geos.notes.join(" ");
            let note =
                format!("The table is national, although the orders have geos in {column}. {why}");
            findings.headlines.push(note);
        } else {
            let count = counted(geos.own.len(), "geo");
            findings.headlines.push(format!(
                "The table has {count}, from {column} in the orders."
            ));
            findings.warnings.append(&mut geos.notes);
        }
        Ok(geos)
    }

    fn by(
        place: &Place,
        ads: &Ads,
        mut revenue: Vec<Revenue>,
        cover: &Cover,
        settings: &MediaTable,
    ) -> Self {
        let mut names = Names {
            is_country: place.level == Level::Country,
            settings,
            keys: BTreeMap::new(),
        };
        // Each geo's revenue in each week. That without a geo is under `None`.
        let mut weekly: BTreeMap<Option<String>, Vec<Money>> = BTreeMap::new();
        for row in &mut revenue {
            row.geo = row.geo.as_deref().and_then(|name| names.key(name));
            if let Some(week) = row.day.and_then(|day| cover.week_of(day)) {
                let weeks = weekly.entry(row.geo.clone());
                weeks.or_insert_with(|| vec![Money(0); cover.count()])[week] += row.amount;
            }
        }
        let total = |weeks: &Vec<Money>| weeks.iter().copied().sum::<Money>();
        let all: Money = weekly.values().map(total).sum();
        let unplaced = share(
            weekly.remove(&None).map_or(Money(0), |own| total(&own)),
            all,
        );
        let sales: BTreeMap<String, Vec<Money>> = (weekly
            .into_iter()
            .filter_map(|(geo, weeks)| Some((geo?, weeks))))
        .collect();
        let mut ranked: Vec<&String> = sales.keys().collect();
        ranked.sort_by_cached_key(|geo| std::cmp::Reverse(total(&sales[*geo])));
        let largest = ranked.into_iter().take(MAX_GEOS);
        let largest = largest
            .map(|geo| (geo.clone(), names.spelling(geo)))
            .collect();

        let mut of_ads = Vec::new();
        for row in &ads.rows {
            let cells = ads.places.iter().zip(&row.geos);
            let cells = cells.filter(|(own, _)| own.goes_with(place));
            let keys = cells.filter_map(|(_, name)| names.key(name.as_deref()?));
            of_ads.push(keys.min_by_key(|key| !sales.contains_key(key)));
        }
        let mut geos = Self {
            revenue,
            largest,
            ..Self::default()
        };
        let mut channels: BTreeMap<&str, Spread> = BTreeMap::new();
        for (row, geo) in ads
            .rows
            .iter()
            .zip(&of_ads)
            .filter(|own| !own.0.is_left_out)
        {
            let spend = row.spend_in(&cover.weeks);
            let own = channels.entry(&row.channel).or_default();
            own.total += spend;
            match geo {
                Some(geo) => *own.by_geo.entry(geo).or_default() += spend,
                None => own.unplaced += spend,
            }
        }
        geos.settle(&channels, &sales, unplaced, cover, &names);
        Self { of_ads, ..geos }
    }

    /// `unplaced` is the share of the revenue that has no geo.
    fn settle(
        &mut self,
        channels: &BTreeMap<&str, Spread>,
        sales: &BTreeMap<String, Vec<Money>>,
        unplaced: f64,
        cover: &Cover,
        names: &Names,
    ) {
        let known = (0..cover.count()).filter(|&week| !cover.lacks_orders(&cover.week(week)));
        let needed = MIN_WEEKS_WITH_SALES * known.count() as f64;
        let is_steady =
            |weeks: &[Money]| weeks.iter().filter(|own| own.0 > 0).count() as f64 >= needed;
        let mut own: BTreeSet<String> = self.largest.keys().cloned().collect();
        own.retain(|geo| is_steady(&sales[geo]));
        let (mut without, mut strangers, mut is_unmatched) = (Vec::new(), BTreeSet::new(), false);
        for (&channel, spread) in channels {
            let strange = spread.by_geo.iter();
            let strange = strange.filter(|(geo, spend)| !sales.contains_key(**geo) && spend.0 != 0);
            let unmatched: Money = strange.clone().map(|(_, spend)| *spend).sum();
            strangers.extend(strange.map(|(geo, _)| quoted(&names.spelling(geo))));
            self.matched += spread.total - spread.unplaced - unmatched;
            let [no_geo, unmatched] =
                [spread.unplaced, unmatched].map(|own| share(own, spread.total));
            if no_geo > MAX_UNPLACED.0 {
                without.push(format!("{} of {}", percent(no_geo), quoted(channel)));
            }
            is_unmatched |= unmatched > MAX_UNMATCHED;
            if unmatched > MAX_STRAY {
                // Where it seems to spend nothing, it may do so under another name.
                own.retain(|geo| spread.by_geo.contains_key(&**geo));
            }
            if no_geo + unmatched <= MAX_UNPLACED.0 {
                self.placed.insert(channel.into());
            }
        }
        let pooled: Vec<&String> = sales.keys().filter(|geo| !own.contains(*geo)).collect();
        let of_week = |week: usize| pooled.iter().map(|geo| sales[*geo][week]).sum();
        let has_other = is_steady(&(0..cover.count()).map(of_week).collect::<Vec<Money>>());
        let lost = |spread: &Spread| {
            let others = spread.by_geo.iter().filter(|(geo, _)| !own.contains(**geo));
            share(
                others.map(|(_, spend)| *spend).sum::<Money>() + spread.unplaced,
                spread.total,
            )
        };
        let is_lossy = !has_other && channels.values().any(|own| lost(own) > MAX_UNPLACED.0);

        let renaming = (!strangers.is_empty()).then(|| {
            format!(
                "The ad reports have {}, which the orders do not. If those are other names for their geos, pair them in `geo_names`.",
                short_list(&strangers, 5)
            )
        });
        let obstacle = match () {
            () if !without.is_empty() => Some(format!(
                "There is no such geo for {}. For a model by geo, export that spend by the same geos.",
                list(without)
            )),
            () if unplaced > MAX_UNPLACED.1 => {
                Some(format!("{} of the revenue has no geo.", percent(unplaced)))
            }
            () if is_unmatched || is_lossy || own.len() < 2 => Some(
                (renaming.clone())
                    .unwrap_or("Too much is spent in geos that have no sale in many weeks.".into()),
            ),
            () => None,
        };
        if let Some(obstacle) = obstacle {
            return self.notes.push(obstacle);
        }
        self.notes.extend(renaming);
        if !pooled.is_empty() {
            let pooled = pooled.iter().map(|geo| quoted(&names.spelling(geo)));
            self.notes.push(format!(
                "Geos that have few sales, or that a report does not name, are {}: {}.",
                if has_other {
                    format!("added up as `{OTHER}`")
                } else {
                    "left out".into()
                },
                short_list(pooled, 5)
            ));
        }
        (self.own, self.has_other) = (own, has_other);
    }
}

/// The key of each name that has been seen.
struct Names<'a> {
    is_country: bool,
    settings: &'a MediaTable,
    keys: BTreeMap<String, Option<String>>,
}

impl Names<'_> {
    fn key(&mut self, name: &str) -> Option<String> {
        if let Some(key) = self.keys.get(name) {
            return key.clone();
        }
        let mut pairs = self.settings.geo_names.iter();
        let other = pairs.find(|(own, _)| words::plain(own) == words::plain(name));
        let key = place::key(other.map_or(name, |pair| pair.1), self.is_country);
        self.keys.insert(name.into(), key.clone());
        key
    }

    /// The first in order of those seen so far.
    fn spelling(&self, key: &str) -> String {
        let names = self
            .keys
            .iter()
            .filter(|(_, own)| own.as_deref() == Some(key));
        names
            .map(|(name, _)| name.trim())
            .min()
            .unwrap_or(key)
            .into()
    }
}
