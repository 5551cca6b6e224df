//! Functions on text. Positions count characters, from 1.

use marketkit_core::prelude::*;
use sha2::Digest;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::arguments::{Arguments, Function, MANY, function};
use crate::intervals;
use crate::types::Type::{self, Integer, Text};
use crate::types::{Typed, map_column, map_texts, mismatch};

/// Of what `repeat`, `lpad` and `rpad` make.
const MAX_LENGTH: i64 = 10_000;

pub(crate) const FUNCTIONS: &[Function] = &[
    function("lower lcase", 1..=1, |a| {
        text(map_texts(a.text(0)?, DataType::String, |texts| {
            texts.to_lowercase().into_column()
        }))
    }),
    function("upper ucase", 1..=1, |a| {
        text(map_texts(a.text(0)?, DataType::String, |texts| {
            texts.to_uppercase().into_column()
        }))
    }),
    function("initcap", 1..=1, |a| edit(a, capitalised)),
    function(
        "length len char_length character_length",
        1..=1,
        |a| match a[0].ty {
            Type::List(_) => a.call("array_length", [&a[0]]),
            _ => Ok(Typed::new(
                a.text(0)?.str().len_chars().cast(DataType::Int64),
                Integer,
            )),
        },
    ),
    function("trim", 1..=2, |a| {
        text(a.text(0)?.str().strip_chars(trimmed(a)?))
    }),
    function("ltrim", 1..=2, |a| {
        text(a.text(0)?.str().strip_chars_start(trimmed(a)?))
    }),
    function("rtrim", 1..=2, |a| {
        text(a.text(0)?.str().strip_chars_end(trimmed(a)?))
    }),
    function("starts_with startswith prefix", 2..=2, |a| {
        test(a.text(0)?.str().starts_with(a.text(1)?))
    }),
    function("ends_with endswith suffix", 2..=2, |a| {
        test(a.text(0)?.str().ends_with(a.text(1)?))
    }),
    function("contains", 2..=2, |a| match a[0].ty {
        Type::List(_) => a.call("list_contains", [&a[0], &a[1]]),
        _ => test(a.text(0)?.str().contains_literal(a.text(1)?)),
    }),
    function("concat", 1..=MANY, |a| joined(a, "", a.timezone)),
    function("concat_ws", 2..=MANY, |a| {
        joined(&a[1..], a.fixed(0)?, a.timezone)
    }),
    function("replace", 3..=3, |a| {
        a.map(&[Text; 3], |row| match row.text(1) {
            "" => Some(row.text(0).to_owned()),
            from => Some(row.text(0).replace(from, row.text(2))),
        })
    }),
    function("translate", 3..=3, |a| {
        a.map(&[Text; 3], |row| {
            let swap = |letter| match row.text(1).chars().position(|own| own == letter) {
                Some(index) => row.text(2).chars().nth(index),
                None => Some(letter),
            };
            Some(row.text(0).chars().filter_map(swap).collect::<String>())
        })
    }),
    function("split_part", 3..=3, |a| {
        a.map(&[Text, Text, Integer], |row| {
            let (parts, number) = (split(row.text(0), row.text(1)), row.integer(2));
            let index = if number < 0 {
                parts.len() as i64 + number
            } else {
                number - 1
            };
            let part = usize::try_from(index)
                .ok()
                .and_then(|index| parts.get(index));
            Some(part.map_or(String::new(), |part| (*part).to_owned()))
        })
    }),
    function("string_split str_split split string_to_array", 2..=2, |a| {
        a.map(&[Text; 2], |row| {
            Some(Vec::from_iter(
                split(row.text(0), row.text(1))
                    .into_iter()
                    .map(str::to_owned),
            ))
        })
    }),
    function("left", 2..=2, |a| {
        text(a.text(0)?.str().head(a.get_as(1, Integer)?))
    }),
    function("right", 2..=2, |a| {
        text(a.text(0)?.str().tail(a.get_as(1, Integer)?))
    }),
    function("substr substring", 2..=3, |a| {
        a.map(&[Text, Integer, Integer], |row| {
            let length = (row.len() > 2).then(|| row.integer(2));
            Some(substring(row.text(0), row.integer(1), length))
        })
    }),
    function("strpos instr", 2..=2, |a| {
        a.map(&[Text; 2], |row| {
            let (text, found) = (row.text(0), row.text(0).find(row.text(1)));
            Some(found.map_or(0, |byte| text[..byte].chars().count() as i64 + 1))
        })
    }),
    function("charindex position", 2..=2, |a| {
        a.call("strpos", [&a[1], &a[0]])
    }),
    function("lpad rpad", 2..=3, pad),
    function("repeat", 2..=2, |a| {
        a.try_map(&[Text, Integer], |row| {
            let times = row.integer(1).max(0);
            allowed(times.saturating_mul(row.text(0).len() as i64))?;
            Ok(Some(row.text(0).repeat(times as usize)))
        })
    }),
    function("reverse", 1..=1, |a| {
        edit(a, |text| text.chars().rev().collect())
    }),
    function("chr", 1..=1, |a| {
        a.map(&[Integer], |row| {
            Some(char::from_u32(row.integer(0).try_into().ok()?)?.to_string())
        })
    }),
    function("strip_accents", 1..=1, |a| {
        edit(a, |text| {
            text.nfd()
                .filter(|letter| !is_combining_mark(*letter))
                .nfc()
                .collect()
        })
    }),
    function("url_decode", 1..=1, |a| {
        edit(a, |text| {
            percent_encoding::percent_decode_str(text)
                .decode_utf8_lossy()
                .into()
        })
    }),
    function("levenshtein editdistance edit_distance", 2..=2, |a| {
        a.map(&[Text; 2], |row| {
            Some(strsim::levenshtein(row.text(0), row.text(1)) as i64)
        })
    }),
    function("jaro_winkler_similarity", 2..=2, |a| {
        a.map(&[Text; 2], |row| {
            Some(strsim::jaro_winkler(row.text(0), row.text(1)))
        })
    }),
    function("md5", 1..=1, |a| {
        edit(a, |text| hex::encode(md5::Md5::digest(text)))
    }),
    function("sha256 sha2", 1..=1, |a| {
        edit(a, |text| hex::encode(sha2::Sha256::digest(text)))
    }),
    function("sha2", 2..=2, |a| match a.fixed(1)? {
        "256" => a.call("sha256", [&a[0]]),
        _ => Err(a.wrong()),
    }),
    function("to_varchar to_char", 1..=1, |a| {
        text(to_text(a[0].clone(), a.timezone)?)
    }),
];

fn text(expr: Expr) -> Result<Typed> {
    Ok(Typed::new(expr, Text))
}

fn test(expr: Expr) -> Result<Typed> {
    Ok(Typed::new(expr, Type::Boolean))
}

fn edit(a: &Arguments, edit: fn(&str) -> String) -> Result<Typed> {
    a.map(&[Text], move |row| Some(edit(row.text(0))))
}

fn trimmed(a: &Arguments) -> Result<Expr> {
    Ok(lit(if a.len() > 1 { a.fixed(1)? } else { " " }))
}

fn joined(values: &[Typed], separator: &str, timezone: Tz) -> Result<Typed> {
    let parts = values.iter().map(|value| to_text(value.clone(), timezone));
    text(concat_str(
        parts.collect::<Result<Vec<_>>>()?,
        separator,
        true,
    ))
}

fn capitalised(text: &str) -> String {
    let capitalise = |word: &str| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    let words = text.split_inclusive(|letter: char| !letter.is_alphanumeric());
    words.map(capitalise).collect()
}

/// Without a separator, into characters.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    match separator {
        "" if !text.is_empty() => text.split_inclusive(|_| true).collect(),
        "" => vec![text],
        _ => text.split(separator).collect(),
    }
}

/// A negative `start` counts from the end, and a negative `length` takes what stands before it.
fn substring(text: &str, start: i64, length: Option<i64>) -> String {
    let start = if start < 0 {
        start + text.chars().count() as i64
    } else {
        start - 1
    };
    let end = length.map_or(i64::MAX, |length| start.saturating_add(length));
    let (start, end) = (
        start.min(end).max(0) as usize,
        start.max(end).max(0) as usize,
    );
    text.chars().take(end).skip(start).collect()
}

fn pad(a: &Arguments) -> Result<Typed> {
    let is_left = a.name == "lpad";
    a.try_map(&[Text, Integer, Text], move |row| {
        let length = allowed(row.integer(1))?;
        let text: String = row.text(0).chars().take(length).collect();
        let filler = if row.len() > 2 { row.text(2) } else { " " };
        let filling: String = filler
            .chars()
            .cycle()
            .take(length - text.chars().count())
            .collect();
        Ok(Some(if is_left {
            filling + &text
        } else {
            text + &filling
        }))
    })
}

fn allowed(length: i64) -> Result<usize> {
    if length <= MAX_LENGTH {
        return Ok(length.max(0) as usize);
    }
    Err(Error::failed(format!(
        "a text would have {}",
        words::counted(length, "character")
    ))
    .fix(format!(
        "pad or repeat to at most {}",
        words::thousands(MAX_LENGTH)
    )))
}

/// Any value as the text that `marketkit query` would print for it.
pub(crate) fn to_text(value: Typed, timezone: Tz) -> Result<Expr> {
    match value.ty {
        Type::Opaque => Err(mismatch(Text, value.ty)),
        Type::Null | Text | Type::Json => value.widen(Text, timezone),
        Type::Interval(step) => intervals::to_text(value, step, timezone),
        _ => Ok(map_column(value.expr, DataType::String, |values| {
            let values = values.as_materialized_series().rechunk();
            let texts = values.iter().map(|value| frame::text(&value));
            Ok(texts.collect::<StringChunked>().into_column())
        })),
    }
}
