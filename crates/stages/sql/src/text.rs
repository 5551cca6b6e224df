//! Functions on text. Positions count characters, from 1.

use marketkit_core::prelude::*;

use crate::refuse::{unsupported, wrong_arguments};
use crate::types::{Type, Typed, map_column, mismatch};

pub(crate) const FUNCTIONS: &[&str] = &[
    "concat",
    "contains",
    "ends_with",
    "instr",
    "left",
    "length",
    "lower",
    "ltrim",
    "regexp_like",
    "replace",
    "right",
    "rtrim",
    "split_part",
    "starts_with",
    "strpos",
    "substr",
    "trim",
    "upper",
];

pub(crate) fn function(name: &str, arguments: &[Typed], timezone: Tz) -> Result<Typed> {
    let text = |value: &Typed| value.clone().widen(Type::Text, timezone);
    let fixed = |value: &Typed| {
        value
            .literal
            .clone()
            .ok_or_else(|| unsupported(format!("`{name}` with an argument that is not a literal")))
    };
    let count = |value: &Typed| {
        fixed(value)?
            .parse::<usize>()
            .map_err(|_| wrong_arguments(name))
    };
    let strip = |value: &Typed, characters: Expr| {
        let value = text(value)?.str();
        Ok::<_, Error>(match name {
            "ltrim" => value.strip_chars_start(characters),
            "rtrim" => value.strip_chars_end(characters),
            _ => value.strip_chars(characters),
        })
    };
    let (expr, ty) = match (name, arguments) {
        ("lower", [value]) => (text(value)?.str().to_lowercase(), Type::Text),
        ("upper", [value]) => (text(value)?.str().to_uppercase(), Type::Text),
        ("length", [value]) => (
            text(value)?.str().len_chars().cast(DataType::Int64),
            Type::Integer,
        ),
        ("trim" | "ltrim" | "rtrim", [value]) => (strip(value, lit(" "))?, Type::Text),
        ("trim" | "ltrim" | "rtrim", [value, characters]) => {
            (strip(value, lit(fixed(characters)?))?, Type::Text)
        }
        ("starts_with", [value, start]) => {
            (text(value)?.str().starts_with(text(start)?), Type::Boolean)
        }
        ("ends_with", [value, end]) => (text(value)?.str().ends_with(text(end)?), Type::Boolean),
        ("contains", [value, part]) => (
            text(value)?.str().contains_literal(text(part)?),
            Type::Boolean,
        ),
        ("regexp_like", [value, pattern]) => (
            text(value)?.str().contains(lit(fixed(pattern)?), true),
            Type::Boolean,
        ),
        ("concat", [_, ..]) => {
            let parts: Vec<Expr> = arguments
                .iter()
                .map(|value| to_text(value.clone(), timezone))
                .collect::<Result<_>>()?;
            (concat_str(parts, "", true), Type::Text)
        }
        ("replace", [value, from, to]) => {
            let (from, to) = (fixed(from)?, fixed(to)?);
            let replace = move |value: &str| {
                if from.is_empty() {
                    value.into()
                } else {
                    value.replace(&from, &to)
                }
            };
            (map_text(text(value)?, replace), Type::Text)
        }
        ("split_part", [value, separator, number]) => {
            let (separator, index) = (
                fixed(separator)?,
                count(number)?
                    .checked_sub(1)
                    .ok_or_else(|| wrong_arguments(name))?,
            );
            let part = move |value: &str| {
                value
                    .split(&separator)
                    .nth(index)
                    .unwrap_or_default()
                    .into()
            };
            (map_text(text(value)?, part), Type::Text)
        }
        ("left", [value, length]) => (
            text(value)?.str().head(lit(count(length)? as i64)),
            Type::Text,
        ),
        ("right", [value, length]) => (
            text(value)?.str().tail(lit(count(length)? as i64)),
            Type::Text,
        ),
        ("substr", [value, start, length @ ..]) if length.len() < 2 => {
            let integer = |value: &Typed| value.clone().widen(Type::Integer, timezone);
            let length = length
                .first()
                .map_or(Ok(Typed::integer(i32::MAX.into()).expr), integer)?;
            let (start, length) = (
                at_least(integer(start)?, 1, "start"),
                at_least(length, 0, "length"),
            );
            let part = text(value)?.str().slice(start - lit(1), length.clone());
            (
                when(length.is_not_null()).then(part).otherwise(lit(NULL)),
                Type::Text,
            )
        }
        ("strpos" | "instr", [value, part]) => {
            let part = fixed(part)?;
            let position = move |value: &str| {
                value
                    .find(&part)
                    .map_or(0, |byte| value[..byte].chars().count() as i64 + 1)
            };
            let positions = move |values: &Column| {
                Ok(values
                    .str()?
                    .iter()
                    .map(|value| value.map(&position))
                    .collect::<Int64Chunked>()
                    .into_column())
            };
            (
                map_column(text(value)?, DataType::Int64, positions),
                Type::Integer,
            )
        }
        _ => return Err(wrong_arguments(name)),
    };
    Ok(Typed::new(expr, ty))
}

/// Databases disagree on what `substr` does below these bounds.
fn at_least(values: Expr, least: i64, what: &'static str) -> Expr {
    map_column(values, DataType::Int64, move |values| {
        match values.i64()?.min() {
            Some(found) if found < least => Err(
                polars_err!(ComputeError: "the {what} in `substr` is {found}\nfix: make it {least} or more, or use `right`"),
            ),
            _ => Ok(values.clone()),
        }
    })
}

fn map_text(values: Expr, function: impl Fn(&str) -> String + Send + Sync + 'static) -> Expr {
    map_column(values, DataType::String, move |values| {
        Ok(values
            .str()?
            .apply_values(|value| function(value).into())
            .into_column())
    })
}

/// Any value as the text that `marketkit query` would print for it.
pub(crate) fn to_text(value: Typed, timezone: Tz) -> Result<Expr> {
    match value.ty {
        Type::Opaque => Err(mismatch(Type::Text, value.ty)),
        Type::Null | Type::Text => value.widen(Type::Text, timezone),
        _ => Ok(map_column(value.expr, DataType::String, |values| {
            let values = values.as_materialized_series().rechunk();
            Ok(values
                .iter()
                .map(|value| frame::text(&value))
                .collect::<StringChunked>()
                .into_column())
        })),
    }
}

pub(crate) fn like(
    value: Typed,
    pattern: Typed,
    escape: Option<char>,
    ignore_case: bool,
) -> Result<Expr> {
    let (Some(pattern), Type::Text) = (&pattern.literal, pattern.ty) else {
        return Err(unsupported("LIKE with a pattern that is not a literal")
            .fix("use contains, starts_with or ends_with"));
    };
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
    Ok(value
        .widen(Type::Text, Tz::UTC)?
        .str()
        .contains(lit(expression + "$"), true))
}
