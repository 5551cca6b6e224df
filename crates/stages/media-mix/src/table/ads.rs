//! The ad reports' spend, by period, platform, channel and geo.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use marketkit_core::prelude::*;

use super::place::Place;
use super::{MediaTable, is_listed};

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::new("period_start", FieldType::Timestamp),
        Field::new("period_end", FieldType::Timestamp),
        Field::new("platform", FieldType::Text),
        Field::new("channel", FieldType::Text),
        Field::new("spend", FieldType::Money),
    ]
}

pub(super) struct AdRow {
    /// `None` in a report without dates.
    pub days: Option<RangeInclusive<i32>>,
    pub platform: String,
    pub account: Option<String>,
    pub channel: String,
    /// For each of [`Ads::places`].
    pub geos: Vec<Option<String>>,
    pub spend: Money,
    pub is_left_out: bool,
}

impl AdRow {
    pub fn length(&self) -> usize {
        self.days.clone().map_or(0, Iterator::count)
    }

    /// Its spend in even parts that add up exactly.
    pub fn by_day(&self) -> impl Iterator<Item = (i32, Money)> {
        let parts: Vec<i128> = money::split(self.spend.0, &vec![1.0; self.length()]).collect();
        let days = self.days.clone().into_iter().flatten();
        days.zip(parts.into_iter().map(Money))
    }

    pub fn spend_in(&self, days: &RangeInclusive<i32>) -> Money {
        let within = self.by_day().filter(|(day, _)| days.contains(day));
        within.map(|(_, spend)| spend).sum()
    }
}

pub(super) struct Ads {
    pub rows: Vec<AdRow>,
    pub places: Vec<Place>,
}

impl Ads {
    pub fn read(rows: LazyFrame, settings: &MediaTable) -> Result<Self> {
        let schema = frame::schema_of(&rows)?;
        require_fields(&schema, &fields())?;
        let places = Place::all(&schema, &settings.ad_geos, "ad_geos")?;
        let text = |name| frame::text_or_null(&schema, name);
        let mut keys = vec![
            col("period_start").dt().date(),
            col("period_end").dt().date(),
            col("platform"),
            col("channel"),
            coalesce(&["account_id", "account", "folder"].map(text)).alias("account"),
        ];
        keys.extend(places.iter().map(Place::text));
        let spend = col("spend").cast(money::DATA_TYPE).sum();
        let sums = frame::collect(rows.group_by(keys).agg([spend]))?;

        let firsts = frame::days(&sums, "period_start")?;
        let lasts = frame::days(&sums, "period_end")?;
        let [platforms, accounts, channels] =
            ["platform", "account", "channel"].map(|name| frame::texts(&sums, name));
        let (platforms, accounts, channels) = (platforms?, accounts?, channels?);
        let geos = places.iter().map(|own| frame::texts(&sums, &own.column));
        let geos: Vec<Vec<Option<&str>>> = geos.collect::<Result<_>>()?;
        let (platforms, channels) = (one_spelling(&platforms), one_spelling(&channels));
        let row = |(row, spend): (usize, Option<i128>)| {
            let platform = platforms[row].unwrap_or("Other");
            AdRow {
                days: firsts[row].map(|first| first..=lasts[row].unwrap_or(first).max(first)),
                platform: platform.into(),
                account: accounts[row].map(str::to_owned),
                channel: channels[row].unwrap_or(platform).into(),
                geos: geos.iter().map(|own| own[row].map(str::to_owned)).collect(),
                spend: Money(spend.unwrap_or(0)),
                is_left_out: is_listed(&settings.leave_out, platform),
            }
        };
        let spend = money::millionths(sums.column("spend")?)?;
        let ads = Self {
            rows: spend.iter().enumerate().map(row).collect(),
            places,
        };
        ads.require_platforms(settings).map(|()| ads)
    }

    /// Those of the platforms that are not left out.
    pub fn kept(&self) -> impl Iterator<Item = &AdRow> + Clone {
        self.rows.iter().filter(|row| !row.is_left_out)
    }

    fn require_platforms(&self, settings: &MediaTable) -> Result<()> {
        let known: BTreeSet<&str> = self.rows.iter().map(|row| &*row.platform).collect();
        for (parameter, patterns) in [
            ("complete_exports", &settings.complete_exports),
            ("spread_evenly", &settings.spread_evenly),
            ("leave_out", &settings.leave_out),
        ] {
            let is_unknown = |pattern: &&String| {
                let fits = |name: &&str| words::wildcard(pattern, name).is_some();
                !known.is_empty() && !known.iter().any(fits)
            };
            if let Some(name) = patterns.iter().find(is_unknown) {
                let cause = format!("there is no platform {}", words::quoted(name));
                let error = Error::usage(cause).fix(words::suggest(name, &known));
                return Err(error.about(parameter));
            }
        }
        Ok(())
    }
}

/// Of names that differ only in letter case, the first in order stands for all.
fn one_spelling<'a>(names: &[Option<&'a str>]) -> Vec<Option<&'a str>> {
    let all: BTreeSet<&str> = names.iter().flatten().copied().collect();
    let first = |name: &&'a str| {
        let same = all
            .iter()
            .find(|own| own.to_lowercase() == name.to_lowercase());
        (*name, same.copied().unwrap_or(name))
    };
    let spellings: PlHashMap<&str, &str> = all.iter().map(first).collect();
    names.iter().map(|name| Some(spellings[(*name)?])).collect()
}
