//! LIKE and regular expressions.

use marketkit_core::prelude::*;
use regex::Regex;

use crate::arguments::{Arguments, Function, function, map_rows};
use crate::types::Type::{self, Text};
use crate::types::{Typed, map_texts};

pub(crate) const FUNCTIONS: &[Function] = &[
    function("regexp_matches regexp_like regexp_contains", 2..=3, |a| {
        matches(a, "", "")
    }),
    function("regexp_full_match", 2..=3, |a| matches(a, "^(?:", ")$")),
    function("regexp_extract", 2..=4, |a| {
        let (regex, group) = with_group(a)?;
        a.map(&[Text], move |row| {
            let found = regex
                .captures(row.text(0))
                .and_then(|groups| groups.get(group));
            Some(found.map_or("", |found| found.as_str()).to_owned())
        })
    }),
    function("regexp_substr", 2..=2, |a| {
        let regex = compiled(a, 2)?;
        a.map(&[Text], move |row| {
            Some(regex.find(row.text(0))?.as_str().to_owned())
        })
    }),
    function("regexp_extract_all", 2..=4, |a| {
        let (regex, group) = with_group(a)?;
        a.map(&[Text], move |row| {
            let found = regex
                .captures_iter(row.text(0))
                .filter_map(|groups| groups.get(group));
            Some(Vec::from_iter(found.map(|found| found.as_str().to_owned())))
        })
    }),
    function("regexp_replace", 3..=4, |a| {
        let (regex, times) = (compiled(a, 3)?, usize::from(!options(a, 3)?.contains('g')));
        let groups = Regex::new(r"\\(\d)").map_err(|_| a.wrong())?;
        let with = groups
            .replace_all(&a.fixed(2)?.replace('$', "$$"), "$${$1}")
            .into_owned();
        a.map(&[Text], move |row| {
            Some(regex.replacen(row.text(0), times, &with).into_owned())
        })
    }),
    function(
        "regexp_split_to_array string_split_regex str_split_regex",
        2..=3,
        |a| {
            let regex = compiled(a, 2)?;
            a.map(&[Text], move |row| {
                Some(Vec::from_iter(regex.split(row.text(0)).map(str::to_owned)))
            })
        },
    ),
];

fn options<'a>(a: &'a Arguments, index: usize) -> Result<&'a str> {
    match if a.len() > index { a.fixed(index)? } else { "" } {
        known if known.chars().all(|letter| "cgis".contains(letter)) => Ok(known),
        other => Err(
            Error::usage(format!("{} are not options", words::quoted(other))).fix(
                "use i to ignore case, s for a dot that matches line ends, or g to replace all",
            ),
        ),
    }
}

/// The options at `index` as the start of a pattern.
fn flags(a: &Arguments, index: usize) -> Result<String> {
    let flags = options(a, index)?
        .chars()
        .filter(|letter| "is".contains(*letter));
    Ok(flags.map(|letter| format!("(?{letter})")).collect())
}

/// In DuckDB and BigQuery, `\w` and its relatives know only ASCII.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut translated, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        let escaped = (letter == '\\').then(|| letters.next()).flatten();
        let class = match escaped.map(|escaped| escaped.to_ascii_lowercase()) {
            Some('d') => "digit",
            Some('s') => "space",
            Some('w') => "word",
            _ => {
                translated.extend([letter].into_iter().chain(escaped));
                continue;
            }
        };
        let not = if escaped.is_some_and(char::is_uppercase) {
            "^"
        } else {
            ""
        };
        translated += &format!("[[:{not}{class}:]]");
    }
    translated
}

fn compiled(a: &Arguments, options: usize) -> Result<Regex> {
    let pattern = a.fixed(1)?;
    Regex::new(&(flags(a, options)? + &with_ascii_classes(pattern))).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.rsplit("error: ").next().unwrap_or_default();
        Error::usage(format!(
            "{} is not a regular expression: {cause}",
            words::quoted(pattern)
        ))
        .fix("put \\ before a bracket, dot or other sign that is meant as it is")
    })
}

fn with_group(a: &Arguments) -> Result<(Regex, usize)> {
    let (regex, group) = (
        compiled(a, 3)?,
        if a.len() > 2 { a.fixed_number(2)? } else { 0 },
    );
    if group < regex.captures_len() {
        return Ok((regex, group));
    }
    Err(
        Error::usage(format!("the regular expression has no group {group}"))
            .fix("put the part that you want in brackets"),
    )
}

fn matches(a: &Arguments, start: &'static str, end: &'static str) -> Result<Typed> {
    if a[1].literal.is_some() {
        compiled(a, 2)?;
    }
    let flags = flags(a, 2)?;
    let translate =
        move |pattern: &str| [&flags, start, &with_ascii_classes(pattern), end].concat();
    Ok(Typed::new(
        contains(a[0].clone(), a[1].clone(), translate)?,
        Type::Boolean,
    ))
}

/// Whether `value` has the regular expression that `translate` makes of `pattern`.
fn contains(
    value: Typed,
    pattern: Typed,
    translate: impl Fn(&str) -> String + Send + Sync + 'static,
) -> Result<Expr> {
    let (texts, fixed) = (value.widen(Text, Tz::UTC)?, pattern.literal.as_ref());
    let fixed = fixed.filter(|_| pattern.ty == Text);
    if let Some(Ok(regex)) = fixed.map(|pattern| Regex::new(&translate(pattern))) {
        return Ok(map_texts(texts, DataType::Boolean, move |texts| {
            // A thread that shares a regular expression waits for its scratch space.
            let regex = regex.clone();
            let found = texts.iter().map(|text| Some(regex.is_match(text?)));
            found.collect::<BooleanChunked>().into_column()
        }));
    }
    let regex = map_rows(vec![pattern], &[Text], Tz::UTC, move |row| {
        Ok(Some(translate(row.text(0))))
    })?;
    Ok(texts.str().contains(regex.expr, true))
}

pub(crate) fn like(
    value: Typed,
    pattern: Typed,
    escape: Option<char>,
    ignore_case: bool,
) -> Result<Expr> {
    contains(value, pattern, move |pattern| {
        let mut expression = String::from(if ignore_case { "(?si)^" } else { "(?s)^" });
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            let literal = match character {
                _ if Some(character) == escape => characters.next().unwrap_or(character),
                '%' | '_' => {
                    expression.push_str(if character == '%' { ".*" } else { "." });
                    continue;
                }
                other => other,
            };
            expression.push_str(&regex::escape(&literal.to_string()));
        }
        expression + "$"
    })
}
