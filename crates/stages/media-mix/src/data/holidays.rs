//! Days that recur each year or happen once.

use std::collections::BTreeMap;

use marketkit_core::chrono::{Datelike, NaiveDate, TimeDelta, Weekday};
use marketkit_core::{Context, Error, Result, calendar, words};

use super::dates::step;
use super::{Control, Panel, Period};

const NAMED: [&str; 8] = [
    "new_year",
    "valentines_day",
    "easter",
    "singles_day",
    "black_friday",
    "thanksgiving",
    "cyber_monday",
    "christmas",
];

/// The first and the last day of `holiday` in `year`, if it falls in it.
pub(super) fn days_in(holiday: &str, year: i32) -> Result<Option<(NaiveDate, NaiveDate)>> {
    let (first, last) = holiday.split_once("..").unwrap_or((holiday, holiday));
    Ok(
        match day_in(first.trim(), year)?.zip(day_in(last.trim(), year)?) {
            Some((first, end)) if end < first => {
                day_in(last.trim(), year + 1)?.map(|end| (first, end))
            }
            days => days,
        },
    )
}

fn day_in(text: &str, year: i32) -> Result<Option<NaiveDate>> {
    let on = |month, day| NaiveDate::from_ymd_opt(year, month, day);
    let after_thanksgiving = |days| {
        Some(
            NaiveDate::from_weekday_of_month_opt(year, 11, Weekday::Thu, 4)?
                + TimeDelta::days(days),
        )
    };
    Ok(match text.to_lowercase().replace([' ', '-'], "_").as_str() {
        "new_year" => on(1, 1),
        "valentines_day" => on(2, 14),
        "easter" => holidays_rs::Date::easter(year).and_then(day),
        "singles_day" => on(11, 11),
        "thanksgiving" => after_thanksgiving(0),
        "black_friday" => after_thanksgiving(1),
        "cyber_monday" => after_thanksgiving(4),
        "christmas" => on(12, 25),
        _ if calendar::parse_day(&format!("2000-{text}")).is_some() => calendar::parse_day(&format!("{year}-{text}")),
        _ => Some(calendar::parse_day(text).ok_or_else(|| {
            Error::usage(format!("{} is not a holiday", words::quoted(text)))
                .fix(format!("give a day of each year such as 12-26, a date such as 2025-03-05, two with `..` between them, or one of {}", NAMED.join(", ")))
                .about("holidays")
        })?),
    })
}

fn day(date: holidays_rs::Date) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt(date.year, date.month.into(), date.day.into())
}

/// The public holidays of the country with this code or name.
pub(crate) fn of_country(name: &str) -> Result<holidays_rs::Calendar> {
    let code = |name: &str| {
        Some(words::plain(name))
            .filter(|name| name != "uk")
            .unwrap_or("gb".into())
            .parse::<celes::Country>()
            .ok()
            .map(|country| country.alpha2)
    };
    let is_meant = |country: &&holidays_rs::Country| {
        words::plain(country.name()) == words::plain(name)
            || code(name).is_some_and(|own| Some(own) == code(country.name()))
    };
    holidays_rs::Country::ALL
        .iter()
        .find(is_meant)
        .map(|&country| holidays_rs::Calendar::new(country))
        .ok_or_else(|| {
            Error::usage(format!(
                "the public holidays of {} are not known",
                words::quoted(name)
            ))
            .fix("give a code such as US or DE, or leave it out and list the days in `holidays`")
            .about("country")
        })
}

/// The country that a project's time zone or currency points to, if its holidays are known.
pub(crate) fn usual_country(context: &Context) -> Option<String> {
    const EURO_ZONES: &str = "Berlin DE Paris FR Madrid ES Rome IT Amsterdam NL Brussels BE Vienna AT Dublin IE Lisbon PT Helsinki FI Athens GR";
    let mut from_city = EURO_ZONES
        .split(' ')
        .skip_while(|word| !context.timezone.name().ends_with(&format!("/{word}")));
    // A currency's code starts with its country's.
    let code = from_city.nth(1).or_else(|| {
        context
            .currency
            .as_deref()
            .filter(|code| code.len() == 3)?
            .get(..2)
    })?;
    of_country(code).is_ok().then(|| code.into())
}

impl Panel {
    fn years(&self) -> std::ops::RangeInclusive<i32> {
        self.dates[0].year() - 1..=self.dates[self.dates.len() - 1].year() + 1
    }

    /// 1 in each period that has a day of one of `spans`.
    fn flag(&self, name: &str, spans: &[(NaiveDate, NaiveDate)]) -> Control {
        let has_it = |&date: &NaiveDate| {
            let start = if self.period == Period::Month {
                date.with_day(1).unwrap_or(date)
            } else {
                date
            };
            f64::from(
                spans
                    .iter()
                    .any(|&(first, last)| first < step(self.period, start, 1) && last >= start),
            )
        };
        Control {
            name: name.into(),
            values: vec![self.dates.iter().map(has_it).collect(); self.geos.len()],
        }
    }

    pub(super) fn holiday(&self, name: &str) -> Result<Control> {
        let spans = self
            .years()
            .filter_map(|year| days_in(name, year).transpose());
        Ok(self.flag(name, &spans.collect::<Result<Vec<_>>>()?))
    }

    /// The days that matter to shops in many countries, and one country's public holidays.
    pub(crate) fn likely_holidays(&self, country: Option<&str>) -> Result<Vec<Control>> {
        let mut public: BTreeMap<&str, Vec<(NaiveDate, NaiveDate)>> = BTreeMap::new();
        if let Some(calendar) = country.map(of_country).transpose()? {
            for (date, name) in self.years().flat_map(|year| calendar.holidays_in(year)) {
                public
                    .entry(name)
                    .or_default()
                    .extend(day(date).map(|day| (day, day)));
            }
        }
        // Of two that fall in the same week, the first gets it.
        let named = NAMED.into_iter().map(|name| self.holiday(name));
        named
            .chain(
                public
                    .iter()
                    .map(|(name, spans)| Ok(self.flag(name, spans))),
            )
            .collect()
    }
}
