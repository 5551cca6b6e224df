//! Dates and timestamps to text and back.

use chrono::format::{Item, Parsed, StrftimeItems};
use marketkit_core::prelude::*;

use crate::arguments::{Arguments, Function, function, map_rows};
use crate::dates::retyped;
use crate::types::{Type, Typed};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "strftime format_date format_timestamp format_datetime",
        2..=2,
        |a| {
            let codes = usize::from(a[0].ty.is_temporal());
            format(a[1 - codes].clone(), a.fixed(codes)?, a.timezone)
        },
    ),
    function("to_char to_varchar", 2..=2, |a| {
        format(a[0].clone(), &codes_for(a.fixed(1)?)?, a.timezone)
    }),
    function("dayname", 1..=1, |a| format(a[0].clone(), "%A", a.timezone)),
    function("monthname", 1..=1, |a| {
        format(a[0].clone(), "%B", a.timezone)
    }),
    function("strptime try_strptime", 2..=2, |a| parse(a, 0, a.fixed(1)?)),
    function("parse_timestamp parse_datetime", 2..=2, |a| {
        parse(a, 1, a.fixed(0)?)
    }),
    function("parse_date", 2..=2, |a| {
        a.call("date", [&parse(a, 1, a.fixed(0)?)?])
    }),
    function("to_timestamp", 2..=2, |a| {
        parse(a, 0, &codes_for(a.fixed(1)?)?)
    }),
    function("to_date try_to_date", 2..=2, |a| {
        a.call("date", [&parse(a, 0, &codes_for(a.fixed(1)?)?)?])
    }),
];

/// `to_char`'s fields in any letter case, each before those that it starts with.
const FIELDS: [(&str, &str); 21] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("MMMM", "%B"),
    ("MONTH", "%B"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("MON", "%b"),
    ("DAY", "%A"),
    ("DDD", "%j"),
    ("YY", "%y"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("DY", "%a"),
    ("IW", "%V"),
    ("ID", "%u"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("FM", ""),
    ("Q", "%q"),
];

/// `YYYY-MM` as `%Y-%m`.
fn codes_for(pattern: &str) -> Result<String> {
    let (mut codes, mut rest, mut is_quoted) = (String::new(), pattern, false);
    while let Some(letter) = rest.chars().next() {
        let starts_with = |name: &str| {
            rest.get(..name.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        let mut used = letter.len_utf8();
        match FIELDS
            .iter()
            .find(|(name, _)| !is_quoted && starts_with(name))
        {
            Some((name, code)) => {
                // FM takes the zeros off the field that follows.
                let is_bare = pattern[..pattern.len() - rest.len()]
                    .to_uppercase()
                    .ends_with("FM");
                let is_number = !["%A", "%a", "%B", "%b", "%p"].contains(code);
                codes += &code.replace('%', if is_bare && is_number { "%-" } else { "%" });
                used = name.len();
            }
            None if letter == '"' => is_quoted = !is_quoted,
            None if letter.is_alphabetic() && !is_quoted && letter != 'T' => {
                return Err(Error::usage(format!("{} starts no field of a date", words::quoted(rest)))
                    .fix("use YYYY, Q, MM, Mon, Month, IW, DD, Dy, Day, HH24, HH12, MI or SS, and put other words in \"double quotes\""));
            }
            None if letter == '%' => codes += "%%",
            None => codes.push(letter),
        }
        rest = &rest[used..];
    }
    Ok(codes)
}

fn items(codes: &str) -> Result<Vec<Item<'static>>> {
    // These two are DuckDB's microseconds and milliseconds.
    let parts = codes
        .split("%%")
        .map(|part| part.replace("%f", "%6f").replace("%g", "%3f"));
    StrftimeItems::new(&parts.collect::<Vec<_>>().join("%%"))
        .parse_to_owned()
        .map_err(|_| {
            Error::usage(format!("'{codes}' is not a date format"))
                .fix("use codes such as %Y, %m, %d, %H, %M and %S")
        })
}

pub(crate) fn format(value: Typed, codes: &str, timezone: Tz) -> Result<Typed> {
    let items = items(codes)?;
    map_rows(vec![value], &[Type::Timestamp], timezone, move |row| {
        let mut text = String::new();
        let written = calendar::local(row.integer(0), timezone).and_then(|moment| {
            moment
                .format_with_items(items.iter())
                .write_to(&mut text)
                .ok()
        });
        Ok(written.map(|()| text))
    })
}

/// The argument at `index` as a timestamp. Where it does not fit, a function called `try_…` gives
/// null.
fn parse(a: &Arguments, index: usize, codes: &str) -> Result<Typed> {
    let (items, timezone, is_strict) = (items(codes)?, a.timezone, !a.name.starts_with("try_"));
    let read = move |text: &str| {
        let mut found = Parsed::new();
        chrono::format::parse(&mut found, text.trim(), items.iter()).ok()?;
        if found.ordinal().is_none() && found.isoweek().is_none() {
            let _ = (found.set_month(1), found.set_day(1));
        }
        let _ = (
            found.hour_mod_12().is_none().then(|| found.set_hour(0)),
            found.set_minute(0),
        );
        let clock = found
            .to_naive_date()
            .ok()?
            .and_time(found.to_naive_time().ok()?);
        Some(match found.offset() {
            Some(offset) => calendar::instant(clock, Tz::UTC) - i64::from(offset) * 1_000_000,
            None => calendar::instant(clock, timezone),
        })
    };
    let text = Arguments {
        values: vec![a[index].clone()],
        ..*a
    };
    let instants = text.try_map(&[Type::Text], move |row| match read(row.text(0)) {
        None if is_strict => Err(Error::failed(format!(
            "{} is not a date in that format",
            words::quoted(row.text(0))
        ))
        .fix("correct the format, or use try_strptime, which gives null")),
        instant => Ok(instant),
    })?;
    Ok(retyped(instants, Type::Timestamp, timezone))
}
