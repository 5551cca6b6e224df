//! Dates and times as people write them, read under each order of day, month and year.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};
use marketkit_core::{Tz, calendar};

use super::{Cell, Readings, number};
use crate::languages;
use crate::wording::Words;

/// The words that can come before a week's first day, as in `Week of 28 July 2025`.
const WEEK_OF: &str =
    "week of commencing starting woche vom ab semaine du semana del settimana van";

/// In the order of [`crate::DateOrder`].
pub(crate) type DateReadings = Readings<Moment, 3>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    /// Without a zone, and so local to the project.
    Clock(NaiveDateTime),
    Instant(i64),
}

impl Moment {
    pub fn has_time(self) -> bool {
        !matches!(self, Self::Clock(clock) if clock.time() == NaiveTime::MIN)
    }

    pub fn instant(self, timezone: Tz) -> i64 {
        match self {
            Self::Clock(clock) => calendar::instant(clock, timezone),
            Self::Instant(instant) => instant,
        }
    }
}

/// The readings of a date that is stored as one or written as text. `today` places two-digit years.
pub(crate) fn read(cell: &Cell, today: NaiveDate) -> DateReadings {
    match cell {
        Cell::Clock(clock) => Readings::always(Some(Moment::Clock(*clock))),
        Cell::Instant(instant) => Readings::always(Some(Moment::Instant(*instant))),
        Cell::Text(text) => match iso(text.as_bytes()) {
            Some(clock) => Readings::always(Some(Moment::Clock(clock))),
            None => parse_text(text, today).unwrap_or(Readings::UNREADABLE),
        },
        Cell::Exact { .. } | Cell::Float(_) => {
            parse_text(&cell.to_text(), today).unwrap_or(Readings::UNREADABLE)
        }
        Cell::Empty => Readings::UNREADABLE,
    }
}

/// As [`read`], for a column that can hold the future. There `15/03/29` may be 2029 or 1929, so it
/// is not read.
pub(crate) fn read_past_or_future(cell: &Cell, today: NaiveDate) -> DateReadings {
    let readings = read(cell, today);
    let is_far_ahead =
        readings.0[..2].contains(&None) && read(cell, NaiveDate::MAX).0[..2] != readings.0[..2];
    if is_far_ahead {
        Readings::UNREADABLE
    } else {
        readings
    }
}

/// The first day of a month or a week that is written without one: `2021-01`, `202101`,
/// `March 2021` or `2021-W05`.
pub(crate) fn month_or_week(text: &str) -> Option<NaiveDate> {
    let is_year =
        |word: &str| word.len() == 4 && (word.starts_with("19") || word.starts_with("20"));
    let mut words = text
        .split([' ', '-', '/', '_', '年', '月'])
        .filter(|word| !word.is_empty() && *word != "de");
    let (year, part) = match (words.next()?, words.next(), words.next()) {
        (both, None, _) if both.len() > 5 => both.split_at_checked(4)?,
        (part, Some(year), None) if is_year(year) => (year, part),
        (year, Some(part), None) => (year, part),
        _ => return None,
    };
    let year = number_of(year, 4).filter(|_| is_year(year))? as i32;
    if let Some(week) = part.strip_prefix(['W', 'w']) {
        return NaiveDate::from_isoywd_opt(year, number_of(week, 2)?, Weekday::Mon);
    }
    NaiveDate::from_ymd_opt(
        year,
        number_of(part, 2).or_else(|| languages::month(&part.to_lowercase()))?,
        1,
    )
}

/// The first day of a year that is written alone.
pub(crate) fn year(cell: &Cell) -> Option<NaiveDate> {
    let text = cell.to_text();
    let year = number_of(text.strip_suffix(".0").unwrap_or(&text), 4)?;
    NaiveDate::from_yo_opt(year as i32, 1).filter(|_| (1901..2100).contains(&year))
}

/// A date that is one only if its whole column is written so: a year, a month, a week, a
/// spreadsheet's days since 1900, or Unix seconds, milliseconds or microseconds.
pub(crate) fn counted(cell: &Cell) -> Option<Moment> {
    if let Some(day) = month_or_week(&cell.to_text()).or_else(|| year(cell)) {
        return Some(Moment::Clock(day.and_time(NaiveTime::MIN)));
    }
    let count = number::read(cell).0.first()?.to_f64();
    let micros_each = match count {
        20_000.0..80_000.0 => {
            let zero = NaiveDate::from_ymd_opt(1899, 12, 30)?.and_time(NaiveTime::MIN);
            return Some(Moment::Clock(
                zero + TimeDelta::seconds((count * 86_400.0).round() as i64),
            ));
        }
        1e8..1e10 => 1e6,
        1e11..1e13 => 1e3,
        1e14..1e16 => 1.0,
        _ => return None,
    };
    Some(Moment::Instant((count * micros_each).round() as i64))
}

/// Any reading of a date, written or counted, where the convention does not matter.
pub(crate) fn any_reading(cell: &Cell, today: NaiveDate) -> Option<Moment> {
    read(cell, today).first().or_else(|| counted(cell))
}

/// Whether a name such as `2025`, `2025-01-31`, `Q1`, `March 2025` or `month=3` is only a period.
pub(crate) fn names_a_time(name: &str) -> bool {
    let is_time = |word: &str| match word.as_bytes() {
        [b'2', b'0', ..] if matches!(word.len(), 4 | 6 | 8) => digits(word.as_bytes()).is_some(),
        [b'q', b'1'..=b'4'] | [b'0'..=b'3', b'0'..=b'9'] => true,
        _ => word.parse::<chrono::Month>().is_ok(),
    };
    match name.split_once('=') {
        Some((key, value)) => {
            Words::of(key).has_any("year month day hour week quarter date dt ds time")
                || iso(value.as_bytes()).is_some()
        }
        None => name.to_lowercase().split([' ', '-', '_', '.']).all(is_time),
    }
}

pub(crate) fn digits(text: &[u8]) -> Option<u32> {
    let push = |value: u32, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| value * 10 + u32::from(byte - b'0'))
    };
    text.iter().try_fold(0, push).filter(|_| !text.is_empty())
}

fn number_of(text: &str, max_digits: usize) -> Option<u32> {
    if text.len() <= max_digits {
        digits(text.as_bytes())
    } else {
        None
    }
}

/// The common case, `2025-01-31` or `2025-01-31 09:30:00`.
fn iso(text: &[u8]) -> Option<NaiveDateTime> {
    let time = match text {
        [_, _, _, _, b'-', _, _, b'-', _, _] => NaiveTime::MIN,
        [
            _,
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b' ' | b'T',
            _,
            _,
            b':',
            _,
            _,
            b':',
            _,
            _,
        ] => NaiveTime::from_hms_opt(
            digits(&text[11..13])?,
            digits(&text[14..16])?,
            digits(&text[17..])?,
        )?,
        _ => return None,
    };
    Some(
        NaiveDate::from_ymd_opt(
            digits(&text[..4])? as i32,
            digits(&text[5..7])?,
            digits(&text[8..10])?,
        )?
        .and_time(time),
    )
}

fn parse_text(text: &str, today: NaiveDate) -> Option<DateReadings> {
    let (date, time, offset) = match text.find(':') {
        Some(colon) => {
            let date = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
            let (time, offset) = time_of_day(&text[date.len()..])?;
            (date.strip_suffix('T').unwrap_or(date), time, offset)
        }
        None if let Some(time) = compact_time(text) => (&text[..8], time, None),
        None => (
            text.strip_suffix(".0").unwrap_or(text),
            NaiveTime::MIN,
            None,
        ),
    };
    let moment = |day: NaiveDate| match offset {
        Some(seconds) => {
            Moment::Instant(day.and_time(time).and_utc().timestamp_micros() - seconds * 1_000_000)
        }
        None => Moment::Clock(day.and_time(time)),
    };
    Some(Readings(days(date, today)?.map(|day| day.map(moment))))
}

/// The time in `2025013109`, `202501310930` or `20250131093000`.
fn compact_time(text: &str) -> Option<NaiveTime> {
    let is_compact = matches!(text.as_bytes(), [b'1', b'9', ..] | [b'2', b'0', ..])
        && matches!(text.len(), 10 | 12 | 14);
    let padded = (is_compact && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| format!("{text:0<14}"))?;
    Some(
        NaiveDateTime::parse_from_str(&padded, "%Y%m%d%H%M%S")
            .ok()?
            .time(),
    )
}

fn days(text: &str, today: NaiveDate) -> Option<[Option<NaiveDate>; 3]> {
    let (mut numbers, mut named_month, mut may_be_weekday) = (Vec::with_capacity(3), None, false);
    for word in text
        .split([' ', '/', '-', '.', ',', '\u{a0}', '年', '月', '日'])
        .filter(|word| !word.is_empty())
    {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            numbers.push(
                ["st", "nd", "rd", "th", "er", "º", "°"]
                    .iter()
                    .find_map(|suffix| word.strip_suffix(suffix))
                    .unwrap_or(word),
            );
            continue;
        }
        let word = word.to_lowercase();
        match languages::month(&word) {
            // `mar.` before the day is Tuesday if a month follows.
            Some(month) if named_month.is_none() || may_be_weekday => {
                (named_month, may_be_weekday) = (
                    Some(month),
                    numbers.is_empty() && languages::is_weekday(&word),
                )
            }
            _ if (numbers.is_empty() || word.is_ascii() && word.len() > 2)
                && languages::is_weekday(&word)
                || ["de", "at"].contains(&word.as_str()) => {}
            _ if numbers.is_empty() && WEEK_OF.split(' ').any(|own| own == word) => {}
            _ => return None,
        }
    }
    let date = |year: &str, month: Option<u32>, day: &str| {
        let on = |year: u32| NaiveDate::from_ymd_opt(year as i32, month?, number_of(day, 2)?);
        match (year.len(), number_of(year, 4)?) {
            (4, year) => on(year),
            (2, year @ 70..) => on(1900 + year),
            // A reading far in the future is no reading, which is often what tells 31/01/25
            // from 2031.
            (2, year) => on(2000 + year).filter(|day| (*day - today).num_days() < 366),
            _ => None,
        }
    };
    let month = |text| number_of(text, 2);
    Some(match (numbers.as_slice(), named_month) {
        (&[year, day], Some(_)) if year.len() == 4 => [date(year, named_month, day); 3],
        (&[day, year], Some(_)) => [date(year, named_month, day); 3],
        (&[compact], None)
            if compact.len() == 8 && compact.is_ascii() && compact.starts_with(['1', '2']) =>
        {
            [date(&compact[..4], month(&compact[4..6]), &compact[6..]); 3]
        }
        (&[year, middle, day], None) if year.len() == 4 => [date(year, month(middle), day); 3],
        (&[a, b, c], None) => [
            date(c, month(b), a),
            date(c, month(a), b),
            date(a, month(b), c),
        ],
        _ => return None,
    })
}

/// `9:30`, `09:30:00.5`, `9:30 PM` or `09:30:00 +01:00`, with the offset in seconds where there is
/// one.
fn time_of_day(text: &str) -> Option<(NaiveTime, Option<i64>)> {
    let end = text
        .find(|c: char| !(c.is_ascii_digit() || matches!(c, ':' | '.' | ',')))
        .unwrap_or(text.len());
    let (clock, fraction) = text[..end]
        .split_once(['.', ','])
        .unwrap_or((&text[..end], "0"));
    let mut parts = clock.split(':').map(|part| number_of(part, 2));
    let (hour, minute, second) = (
        parts.next()??,
        parts.next()??,
        parts.next().unwrap_or(Some(0))?,
    );
    let fraction = &fraction[..fraction.len().min(6)];
    let micros = number_of(fraction, 6)? * 10_u32.pow(6 - fraction.len() as u32);

    let rest = text[end..].trim().to_ascii_lowercase().replace(".m.", "m");
    let (hour, zone) = match (rest.strip_prefix("am"), rest.strip_prefix("pm")) {
        (Some(zone), _) if hour <= 12 => (hour % 12, zone),
        (_, Some(zone)) if hour <= 12 => (hour % 12 + 12, zone),
        _ => (hour, rest.as_str()),
    };
    let time = NaiveTime::from_hms_micro_opt(hour, minute, second, micros)
        .filter(|_| parts.next().is_none())?;
    let zone = zone.trim_start();
    let offset = match ["utc", "gmt", "z"]
        .iter()
        .find_map(|name| zone.strip_prefix(name))
        .unwrap_or(zone)
    {
        _ if zone.is_empty() => None,
        "" => Some(0),
        offset => Some(
            DateTime::parse_from_str(&format!("2000-01-01 00:00 {offset}"), "%F %R %#z")
                .ok()?
                .offset()
                .local_minus_utc()
                .into(),
        ),
    };
    Some((time, offset))
}
