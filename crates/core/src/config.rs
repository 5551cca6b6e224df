//! Typed parameters from a tree of values, with errors that know which key was wrong.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{Error, Result, words};

/// Reads `value` as a `T`. An error carries the path to the key, and the name that was probably
/// meant.
pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let parameter: Vec<String> = (error.path().iter())
            .filter_map(|segment| match segment {
                Segment::Map { key } => Some(key.clone()),
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Enum { .. } | Segment::Unknown => None,
            })
            .collect();
        let key = parameter.last().map_or("the value", String::as_str);
        let reworded = reword(&error.inner().to_string(), key);
        Error {
            parameter,
            ..reworded
        }
    })
}

pub(crate) fn missing(name: &str) -> Error {
    Error::usage(format!("the parameter `{name}` is missing")).fix(format!("add `{name} = …`"))
}

/// Serde's messages put names in backticks: the offending one first, then those it expected.
fn reword(message: &str, key: &str) -> Error {
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match names.split_first() {
        Some((name, known)) if message.starts_with("unknown field") => {
            Error::usage(format!("unknown parameter `{name}`")).fix(words::suggest(name, known))
        }
        Some((name, known)) if message.starts_with("unknown variant") => {
            Error::usage(format!("`{key}` cannot be `{name}`")).fix(words::suggest(name, known))
        }
        Some((name, _)) if message.starts_with("missing field") => missing(name),
        _ => {
            let (found, expected) = message
                .split_once(", expected ")
                .unwrap_or((message, "another value"));
            let expected = match expected {
                "u8" | "u32" | "u64" | "usize" => "a whole number that is not negative",
                "f64" => "a number",
                "a sequence" => "a list in [brackets]",
                other => other,
            };
            Error::usage(format!("`{key}`: {found}")).fix(format!("set `{key}` to {expected}"))
        }
    }
}
