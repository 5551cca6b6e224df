//! Exchange rates by day.

use std::collections::BTreeMap;

use marketkit_core::currency::recognise;
use marketkit_core::prelude::*;
use marketkit_core::words::printable;
use marketkit_numeric::statistics;

/// The most days that a row of several may go without a rate.
const MAX_GAP: i32 = 31;

/// For each currency and day, what one unit is worth in the target.
#[derive(Default)]
pub(crate) struct Rates(BTreeMap<String, BTreeMap<i32, f64>>);

pub(crate) fn rate_fields() -> Vec<Field> {
    let text = |name| Field::new(name, FieldType::Text);
    vec![
        Field::new("date", FieldType::Timestamp),
        text("currency"),
        text("to_currency").optional(),
        Field::new("rate", FieldType::Float),
    ]
}

/// Beside `currency`, a bank's base is what a rate converts from, and a ledger's what it converts
/// to.
fn require_direction(columns: &Schema) -> Result<()> {
    let is_other = |name: &&PlSmallStr| {
        ["base", "basecurrency", "from", "fromcurrency"].contains(&words::plain(name).as_str())
    };
    match columns.iter_names().find(is_other).filter(|_| !columns.contains("to_currency")) {
        None => Ok(()),
        Some(other) => Err(Error::usage(format!("the rates have both `{other}` and `currency`, which leaves their direction open"))
            .fix(format!("if 1 {other} is `rate` of currency, add --map rates.currency={other} --map rates.to_currency=currency; if the reverse, --map rates.to_currency={other}"))
            .about("rates")),
    }
}

pub(crate) fn code(text: &str) -> String {
    recognise(text.trim()).map_or_else(|| text.trim().to_uppercase(), str::to_owned)
}

impl Rates {
    /// A pair also gives its inverse, and two pairs with one currency in common give the third.
    pub fn read(rows: LazyFrame, target: &str, timezone: Tz) -> Result<Self> {
        require_direction(&frame::schema_of(&rows)?)?;
        let rows = frame::collect(typed_fields(rows, &rate_fields(), timezone)?)?;
        let pairs = frame::texts(&rows, "currency")?
            .into_iter()
            .zip(frame::texts(&rows, "to_currency")?);
        let mut days: BTreeMap<i32, BTreeMap<(String, String), f64>> = BTreeMap::new();
        for ((day, (from, to)), rate) in frame::days(&rows, "date")?
            .into_iter()
            .zip(pairs)
            .zip(frame::floats(&rows, "rate")?)
        {
            let (Some(day), Some(from), Some(rate)) = (day, from, rate) else {
                continue;
            };
            let other = days
                .entry(day)
                .or_default()
                .insert((code(from), code(to.unwrap_or(target))), rate);
            if !(1e-9..1e7).contains(&rate) || other.is_some_and(|other| other != rate) {
                let fault = if other.is_some() {
                    "is given twice, and differs"
                } else {
                    "is 0, negative or beyond any currency"
                };
                return Err(Error::failed(format!(
                    "the rate of {} on {} {fault}",
                    printable(from),
                    calendar::format_day(day)
                ))
                .fix("correct the file of rates")
                .about("rates"));
            }
        }
        let mut rates = Self::default();
        for (day, pairs) in days {
            let mut worth = BTreeMap::from([(code(target), 1.0)]);
            for _hop in 0..2 {
                let known = worth.clone();
                let direct = pairs
                    .iter()
                    .filter_map(|((from, to), rate)| Some((from, known.get(to)? * rate)));
                for (currency, rate) in direct.chain(
                    pairs
                        .iter()
                        .filter_map(|((from, to), rate)| Some((to, known.get(from)? / rate))),
                ) {
                    worth.entry(currency.clone()).or_insert(rate);
                }
            }
            worth.into_iter().for_each(|(currency, rate)| {
                _ = rates.0.entry(currency).or_default().insert(day, rate)
            });
        }
        Ok(rates)
    }

    /// Over several days, the mean of the rates within them.
    pub fn over(&self, currency: &str, (first, last): (i32, i32), valid_for: i32) -> Option<f64> {
        let own = self.0.get(currency)?;
        let within = || own.range(first..=last.max(first));
        let days: Vec<i32> = [first]
            .into_iter()
            .chain(within().map(|(day, _)| *day))
            .chain([last + 1])
            .collect();
        if days
            .windows(2)
            .any(|pair| pair[1] - pair[0] > valid_for.max(MAX_GAP))
        {
            return None;
        }
        if within().next().is_some() {
            return Some(statistics::mean(within().map(|(_, rate)| *rate)));
        }
        // Banks publish no rates on weekends. Day 0 was a Thursday.
        let days_after_friday =
            |day: i32| Some((day - 1).rem_euclid(7)).filter(|days| (1..=2).contains(days));
        let has_weekdays_only =
            own.len() >= 5 && own.keys().all(|&day| days_after_friday(day).is_none());
        let reach = (valid_for - 1).max(
            days_after_friday(first)
                .filter(|_| has_weekdays_only)
                .unwrap_or(0),
        );
        own.range(first.saturating_sub(reach)..=first)
            .next_back()
            .map(|(_, rate)| *rate)
    }
}
