//! `format('{:,.2f}', x)` and `printf('%.1f%%', x)`.

use marketkit_core::prelude::*;
use regex::{Captures, Regex};

use crate::arguments::{Arguments, Function, MANY, function, map_rows};
use crate::refuse::unsupported;
use crate::text::to_text;
use crate::types::{Type, Typed};

/// Each has the same groups: the side, zeros, the width, commas, the decimals and the kind.
const BRACES: &str = r"\{\{|\}\}|\{(?::(?<side>[<>])?(?<zeros>0)?(?<width>\d{1,3})?(?<commas>,)?(?:\.(?<decimals>\d{1,2}))?(?<kind>[dfs])?)?\}|[{}]";
const PERCENT: &str = r"%%|%(?<side>-)?(?<zeros>0)?(?<commas>,)?(?<width>\d{1,3})?(?:\.(?<decimals>\d{1,2}))?(?<kind>[dfs])|%";

pub(crate) const FUNCTIONS: &[Function] = &[
    function("format", 1..=MANY, |a| fill(a, BRACES)),
    function("printf", 1..=MANY, |a| fill(a, PERCENT)),
];

fn fill(a: &Arguments, fields: &str) -> Result<Typed> {
    let (pattern, mut values) = (a.fixed(0)?, a[1..].iter());
    let (mut parts, mut end) = (Vec::new(), 0);
    for field in Regex::new(fields)
        .map_err(|_| a.wrong())?
        .captures_iter(pattern)
    {
        let whole = field.get_match();
        parts.push(lit(&pattern[end..whole.start()]));
        end = whole.end();
        parts.push(match whole.as_str() {
            doubled @ ("{{" | "}}" | "%%") => lit(&doubled[..1]),
            "{" | "}" | "%" => {
                return Err(unsupported(format!(
                    "the field at {}",
                    words::quoted(&pattern[whole.start()..])
                ))
                .fix("write it as in format('{:,.2f}', x) or printf('%.1f%%', x)"));
            }
            _ => written(values.next().ok_or_else(|| a.wrong())?.clone(), &field, a)?,
        });
    }
    if values.next().is_some() {
        return Err(a
            .wrong()
            .fix("give a field for each value, such as {} in format and %d in printf"));
    }
    parts.push(lit(&pattern[end..]));
    Ok(Typed::new(concat_str(parts, "", false), Type::Text))
}

fn written(value: Typed, field: &Captures, a: &Arguments) -> Result<Expr> {
    let text = |name| field.name(name).map_or("", |own| own.as_str());
    let (is_number, width) = (value.ty.is_number(), text("width").parse().unwrap_or(0));
    let decimals = text("decimals").parse::<usize>();
    let plain = match (text("kind"), decimals) {
        ("f", decimals) => {
            let decimals = decimals.unwrap_or(6);
            map_rows(vec![value], &[Type::Float], a.timezone, move |row| {
                Ok(Some(format!("{:.decimals$}", row.float(0))))
            })?
        }
        (_, Ok(_)) => return Err(a.wrong().fix("put f after the number of decimals")),
        ("d", _) if value.ty != Type::Integer => {
            return Err(a.wrong().fix("cast the value to an integer"));
        }
        _ => Typed::new(to_text(value, a.timezone)?, Type::Text),
    };
    let is_left = matches!(text("side"), "<" | "-")
        || (text("side").is_empty() && !is_number && a.name == "format");
    let (has_zeros, has_commas) = (
        is_number && !text("zeros").is_empty(),
        is_number && !text("commas").is_empty(),
    );
    let padded = map_rows(vec![plain], &[Type::Text], a.timezone, move |row| {
        let text = if has_commas {
            words::thousands(row.text(0))
        } else {
            row.text(0).into()
        };
        Ok(Some(match text.strip_prefix('-') {
            _ if is_left => format!("{text:<width$}"),
            Some(digits) if has_zeros => format!("-{digits:0>0$}", width.max(1) - 1),
            _ if has_zeros => format!("{text:0>width$}"),
            _ => format!("{text:>width$}"),
        }))
    })?;
    Ok(padded.expr)
}
