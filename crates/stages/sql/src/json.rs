//! Fields of JSON text.

use marketkit_core::prelude::*;
use serde_json::Value;

use crate::arguments::{Arguments, Cell, Function, function};
use crate::types::{Type, Typed};

pub(crate) const FUNCTIONS: &[Function] = &[
    function("json_extract json_query get_path", 2..=2, |a| {
        as_json(at_path(a, |found| Some(found.to_string()))?)
    }),
    function("json parse_json", 1..=1, |a| {
        as_json(at_path(a, |found| Some(found.to_string()))?)
    }),
    function("json_extract_string json_extract_path_text", 2..=2, texts),
    function("json_extract_scalar json_value", 1..=2, |a| {
        at_path(a, |found| {
            unquoted(found).filter(|_| !found.is_array() && !found.is_object())
        })
    }),
    function("json_array_length", 1..=2, |a| {
        at_path(a, |found| Some(found.as_array().map_or(0, Vec::len) as i64))
    }),
    function("json_keys", 1..=2, |a| {
        at_path(a, |found| {
            Some(Vec::from_iter(
                found
                    .as_object()
                    .into_iter()
                    .flat_map(|own| own.keys().cloned()),
            ))
        })
    }),
    function("json_exists", 2..=2, |a| {
        let found = at_path(a, |_| Some(true))?.expr.is_not_null();
        Ok(Typed::new(
            when(a[0].expr.clone().is_not_null())
                .then(found)
                .otherwise(lit(NULL)),
            Type::Boolean,
        ))
    }),
    function("json_valid", 1..=1, |a| {
        a.map(&[Type::Text], |row| {
            Some(serde_json::from_str::<Value>(row.text(0)).is_ok())
        })
    }),
];

fn as_json(text: Typed) -> Result<Typed> {
    Ok(Typed::new(text.expr, Type::Json))
}

fn unquoted(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// The text at a path, or a list of them if the path has `[*]`.
fn texts(a: &Arguments) -> Result<Typed> {
    let Some((list, field)) = a.fixed(1)?.split_once("[*]") else {
        return at_path(a, unquoted);
    };
    let (list, field) = (pointer(list)?, pointer(&format!("${field}"))?);
    at_pointer(a, String::new(), move |whole| {
        let items = whole
            .pointer(&list)
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        Some(Vec::from_iter(
            items.filter_map(|item| unquoted(item.pointer(&field)?)),
        ))
    })
}

/// What `read` makes of the value at the second argument's path, or of the whole.
fn at_path<T: Cell>(a: &Arguments, read: fn(&Value) -> Option<T>) -> Result<Typed> {
    let pointer = if a.len() > 1 {
        pointer(a.fixed(1)?)?
    } else {
        String::new()
    };
    at_pointer(a, pointer, read)
}

fn at_pointer<T: Cell>(
    a: &Arguments,
    pointer: String,
    read: impl Fn(&Value) -> Option<T> + Send + Sync + 'static,
) -> Result<Typed> {
    a.try_map(&[Type::Text], move |row| {
        let whole: Value = serde_json::from_str(row.text(0)).map_err(|_| {
            Error::failed(format!("{} is not JSON", words::quoted(row.text(0))))
                .fix("keep only the rows where json_valid(…) is true")
        })?;
        Ok(whole.pointer(&pointer).and_then(&read))
    })
}

/// `$.items[0]."unit price"`, `/items/0` or one key, as a JSON pointer.
fn pointer(path: &str) -> Result<String> {
    let step = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let Some(mut rest) = path.strip_prefix('$') else {
        return Ok(if path.starts_with('/') {
            path.into()
        } else {
            step(path)
        });
    };
    let mut pointer = String::new();
    while !rest.is_empty() {
        let split = if let Some(quoted) = rest.strip_prefix(".\"") {
            quoted.split_once('"')
        } else if let Some(index) = rest.strip_prefix('[') {
            index
                .split_once(']')
                .filter(|(index, _)| index.parse::<usize>().is_ok())
        } else {
            (rest.strip_prefix('.'))
                .map(|key| key.split_at(key.find(['.', '[']).unwrap_or(key.len())))
                .filter(|(key, _)| !key.is_empty() && !key.contains('*'))
        };
        let (key, after) = split.ok_or_else(|| {
            Error::usage(format!(
                "{} is not a path to one value",
                words::quoted(path)
            ))
            .fix("write it as in '$.items[0].price'")
        })?;
        pointer += &step(key);
        rest = after;
    }
    Ok(pointer)
}
