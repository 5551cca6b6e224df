//! Cells by their keys, from JSON.

use serde_json::{Map, Value};

use crate::cells::Cell;

pub(crate) type Pairs = Vec<(String, Cell<'static>)>;

pub(crate) fn value_of(pairs: &Pairs, key: &str) -> Cell<'static> {
    pairs
        .iter()
        .find(|(own, _)| own == key)
        .map_or(Cell::Empty, |(_, value)| value.clone())
}

/// A value that is an object, with a member for each type, is the first member that is filled.
pub(super) fn parse_pairs(text: &str) -> Pairs {
    let pair = |object: Map<String, Value>| {
        let mut members = Pairs::new();
        flatten("", object, &mut members);
        let key = members
            .iter()
            .find(|(name, _)| name == "key")?
            .1
            .to_text()
            .into_owned();
        Some((
            key,
            members
                .into_iter()
                .find(|(name, cell)| name != "key" && *cell != Cell::Empty)?
                .1,
        ))
    };
    serde_json::from_str::<Vec<_>>(text)
        .unwrap_or_default()
        .into_iter()
        .filter_map(pair)
        .collect()
}

pub(super) fn flatten(prefix: &str, object: Map<String, Value>, members: &mut Pairs) {
    for (key, value) in object {
        let name = format!("{prefix}{key}");
        let cell = match value {
            Value::Object(inner) => {
                flatten(&format!("{name}."), inner, members);
                continue;
            }
            Value::Null => Cell::Empty,
            Value::String(text) => Cell::owned_text(&text),
            Value::Number(number) => number.as_i128().map_or_else(
                || Cell::Float(number.as_f64().unwrap_or(f64::NAN)),
                Cell::integer,
            ),
            other => Cell::owned_text(&other.to_string()),
        };
        members.push((name, cell));
    }
}
