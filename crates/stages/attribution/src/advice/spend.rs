//! Each channel's spend, and the days that it stands for.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::chrono::{Datelike, Months, NaiveDate, TimeDelta};
use marketkit_core::prelude::*;
use marketkit_core::words::{plain, quoted};

/// The first and the last day.
pub(super) type Period = (NaiveDate, NaiveDate);

/// A channel with fewer dates takes the grain of the whole file.
const MIN_DATES_FOR_GRAIN: usize = 3;
/// Spend falls short when it misses this many days of a channel's touches, and a quarter of them.
const MISSING_DAYS: i64 = 14;

/// Each channel's rows: the days that one stands for, if that is known, and its amount.
pub(super) struct Spend(BTreeMap<String, Vec<(Option<Period>, i128)>>);

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::new("channel", FieldType::Text),
        Field::new("spend", FieldType::Money),
        Field::new("spent_on", FieldType::Timestamp).optional(),
    ]
}

fn overlap(a: Period, b: Period) -> Period {
    (a.0.max(b.0), a.1.min(b.1))
}

fn days((first, last): Period) -> i64 {
    ((last - first).num_days() + 1).max(0)
}

fn span<'a>(rows: impl Iterator<Item = &'a (Option<Period>, i128)>) -> Option<Period> {
    rows.filter_map(|row| row.0)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The days that a row stands for, judged by all `dates`: a month, a week or its own day.
fn grain(dates: &BTreeSet<NaiveDate>) -> fn(NaiveDate) -> Period {
    let is_last = |date: &NaiveDate| date.succ_opt().is_some_and(|next| next.day() == 1);
    if dates.iter().all(|date| date.day() == 1) {
        |day| {
            (
                day,
                day.checked_add_months(Months::new(1))
                    .and_then(|next| next.pred_opt())
                    .unwrap_or(day),
            )
        }
    } else if dates.iter().all(is_last) {
        |day| (day.with_day(1).unwrap_or(day), day)
    } else if dates
        .iter()
        .all(|date| Some(date.weekday()) == dates.first().map(Datelike::weekday))
    {
        |day| (day, day + TimeDelta::days(6))
    } else {
        |day| (day, day)
    }
}

impl Spend {
    pub fn read(rows: LazyFrame, timezone: Tz) -> Result<Self> {
        let rows = frame::collect(typed_fields(rows, &fields(), timezone)?)?;
        let dates: Vec<Option<NaiveDate>> = frame::instants(&rows, "spent_on")?
            .iter()
            .map(|at| Some(calendar::day_of(at?, timezone)))
            .collect();
        let amounts = money::millionths(rows.column("spend")?)?;
        let mut channels: BTreeMap<&str, Vec<(Option<NaiveDate>, i128)>> = BTreeMap::new();
        for ((channel, amount), &day) in rows
            .column("channel")?
            .str()?
            .iter()
            .zip(amounts.iter())
            .zip(&dates)
        {
            channels
                .entry(channel.unwrap_or("(no channel)"))
                .or_default()
                .push((day, amount.unwrap_or(0)));
        }
        let all: BTreeSet<NaiveDate> = dates.into_iter().flatten().collect();
        let usual = grain(&all);
        let dated = |(name, rows): (&str, Vec<(Option<NaiveDate>, i128)>)| {
            let own: BTreeSet<NaiveDate> = rows.iter().filter_map(|row| row.0).collect();
            let covered = if own.len() < MIN_DATES_FOR_GRAIN {
                usual
            } else {
                grain(&own)
            };
            (
                name.to_owned(),
                rows.into_iter()
                    .map(|(day, amount)| (day.filter(|_| all.len() > 1).map(covered), amount))
                    .collect(),
            )
        };
        Ok(Self(channels.into_iter().map(dated).collect()))
    }

    /// A row for a week or a month counts by the share of its days that are in `period`.
    pub fn within(&self, period: Option<Period>) -> BTreeMap<String, Money> {
        let counted = |&(own, amount): &(Option<Period>, i128)| {
            own.zip(period).map_or(amount, |(own, period)| {
                money::divide_rounding(
                    amount * i128::from(days(overlap(own, period))),
                    days(own).into(),
                )
            })
        };
        self.0
            .iter()
            .map(|(name, rows)| (name.clone(), Money(rows.iter().map(counted).sum())))
            .collect()
    }

    pub fn describe(
        &self,
        period: Option<Period>,
        currency: Option<&str>,
        findings: &mut Findings,
    ) {
        let Some(((first, last), (from, to))) = period.zip(span(self.0.values().flatten())) else {
            return;
        };
        let outside = self.within(None).into_values().sum::<Money>()
            - self.within(period).into_values().sum();
        if outside.0 != 0 {
            findings.headlines.push(format!("Spend of {} lies outside the period of the touches and conversions, {first} to {last}, and is left out.", outside.rounded(currency)));
        }
        if days(overlap((first, last), (from, to))) * 10 < days((first, last)) * 9 {
            findings.warnings.push(format!("The spend covers {from} to {to}, but the touches {first} to {last}. If money was spent on the other days too, costs are too low and returns too high."));
        }
    }

    /// A warning, if the rows of `channel` miss much of the time in which it was `touched` and
    /// other channels have rows.
    pub fn shortfall(&self, channel: &str, touched: Period, period: Period) -> Option<String> {
        let wanted = plain(channel);
        let own = || {
            self.0
                .iter()
                .filter(|(name, _)| plain(name) == wanted)
                .flat_map(|(_, rows)| rows)
        };
        let paid =
            span(own()).filter(|paid| own().all(|row| row.0.is_some()) && days(*paid) > 1)?;
        let touched = overlap(overlap(touched, period), span(self.0.values().flatten())?);
        let missing = days(touched) - days(overlap(touched, paid));
        (missing >= MISSING_DAYS && missing * 4 > days(touched)).then(|| {
            format!("{} has touches from {} to {} but spend only from {} to {}, so it gets no return and no advice. Add the missing rows, with 0 where nothing was spent.", quoted(channel), touched.0, touched.1, paid.0, paid.1)
        })
    }
}
