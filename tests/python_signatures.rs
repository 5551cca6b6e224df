//! Python's `marketkit.stages` is what the stages' JSON Schemas say today.

use std::collections::BTreeMap;

use marketkit::STAGES;
use marketkit::core::StageKind;
use serde_json::Value;

use crate::reference::assert_generated;

const WIDTH: usize = 120;
/// Those of Python's keywords that a stage has as a name.
const KEYWORDS: [&str; 4] = ["from", "with", "not", "is"];
const HEAD: &str = r#"# Generated: UPDATE_BOOK=1 cargo test --workspace python_signatures
"""A function for each stage. All of them also take the keywords of `Options`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from marketkit._call import Options, Result
from marketkit._call import call as _call
from marketkit._frames import Frame

if TYPE_CHECKING:
    from typing_extensions import Unpack
"#;

/// The dicts that parameters hold: each one's keys with their types, by its name.
#[derive(Default)]
struct Dicts(BTreeMap<String, Vec<String>>);

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

impl Dicts {
    /// Python's type for the values of `schema`, which is part of `root`.
    fn type_of(&mut self, schema: &Value, root: &Value) -> String {
        if let Some(reference) = schema["$ref"].as_str() {
            let target = root.pointer(&reference[1..]).unwrap();
            return match target.get("properties") {
                Some(_) => self.dict(reference.rsplit('/').next().unwrap(), target, root),
                None => self.type_of(target, root),
            };
        }
        let choices = || {
            items(&schema["anyOf"])
                .chain(items(&schema["oneOf"]))
                .chain([schema])
        };
        let constants = choices()
            .filter_map(|own| own.get("const"))
            .chain(items(&schema["enum"]));
        let constants: Vec<String> = constants.map(Value::to_string).collect();
        let mut types = Vec::new();
        for choice in choices().filter(|own| own.get("const").or(own.get("enum")).is_none()) {
            if choice != schema {
                types.push(self.type_of(choice, root));
                continue;
            }
            for name in items(&schema["type"])
                .chain([&schema["type"]])
                .filter_map(Value::as_str)
            {
                types.push(match name {
                    "array" => format!("Sequence[{}]", self.type_of(&schema["items"], root)),
                    "object" => format!(
                        "Mapping[str, {}]",
                        self.type_of(&schema["additionalProperties"], root)
                    ),
                    "string" => text_type(schema).into(),
                    "integer" => "int".into(),
                    "number" => "float".into(),
                    "boolean" => "bool".into(),
                    _ => "None".into(),
                });
            }
        }
        types.extend((!constants.is_empty()).then(|| format!("Literal[{}]", constants.join(", "))));
        if types.is_empty() {
            "Any".into()
        } else {
            types.join(" | ")
        }
    }

    fn dict(&mut self, name: &str, schema: &Value, root: &Value) -> String {
        // Two stages may each have a `Rule`.
        let name = format!("{}{name}", root["title"].as_str().unwrap());
        if !self.0.contains_key(&name) {
            // A rule holds rules.
            self.0.insert(name.clone(), Vec::new());
            let key = |(key, value): (&String, &Value)| {
                let own = self.type_of(value, root);
                // The quotes that ruff would choose.
                let quote = if own.contains('"') { '\'' } else { '"' };
                format!("{key:?}: {quote}{own}{quote}")
            };
            let keys = properties(schema).map(key).collect();
            self.0.insert(name.clone(), keys);
        }
        name
    }
}

/// The schemas have days and lengths of time as text, and show them in their examples.
fn text_type(schema: &Value) -> &'static str {
    let said = format!("{} {}", schema["description"], schema["default"]);
    let quoted: Vec<&str> = said
        .split('"')
        .map(|own| own.trim_end_matches('\\'))
        .collect();
    if quoted
        .iter()
        .any(|own| own.parse::<marketkit::core::Span>().is_ok())
    {
        "str | timedelta"
    } else if quoted
        .iter()
        .any(|own| own.parse::<chrono::NaiveDate>().is_ok())
    {
        "str | date"
    } else {
        "str"
    }
}

fn wrapped(text: &str, first: &str, others: &str) -> String {
    let mut lines = vec![first.to_owned()];
    for word in text.replace('\\', "\\\\").split_whitespace() {
        let line = lines.last_mut().unwrap();
        if line.chars().count() + word.chars().count() > WIDTH {
            lines.push(format!("{others}{word} "));
        } else {
            *line += &format!("{word} ");
        }
    }
    lines
        .iter()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

fn function(kind: &StageKind, dicts: &mut Dicts) -> String {
    let schema = kind.json_schema();
    let example = kind
        .configure(toml::from_str(kind.example).unwrap())
        .unwrap();
    let asked = example.properties();
    let mut of_tables: Vec<&str> = example
        .inputs()
        .unwrap()
        .iter()
        .map(|own| own.parameter)
        .collect();
    of_tables.extend(
        asked
            .lookup
            .map(|own| own.parameter)
            .into_iter()
            .chain(asked.feed.map(|own| own.parameter)),
    );
    of_tables.extend(kind.tables.iter().map(|own| own.name));
    of_tables.retain(|name| Some(*name) != kind.query);

    let (mut signature, mut arguments, mut side_tables) =
        (String::new(), String::new(), String::new());
    for (key, parameter) in properties(&schema) {
        let meaning = parameter["description"].as_str().unwrap_or_default();
        let name = format!(
            "{key}{}",
            if KEYWORDS.contains(&key.as_str()) {
                "_"
            } else {
                ""
            }
        );
        let described = wrapped(meaning, &format!("        {name}: "), "            ");
        if kind
            .tables
            .iter()
            .any(|own| own.is_output && own.name == key)
        {
            side_tables += &described;
            continue;
        }
        let mut own = dicts.type_of(parameter, &schema);
        if of_tables.contains(&key.as_str()) && !own.starts_with("Mapping") {
            own = own.replace("str", "Frame");
        }
        let default = match &parameter["default"] {
            _ if items(&schema["required"]).any(|own| own == key) => String::new(),
            Value::Bool(flag) => format!(" = {}", if *flag { "True" } else { "False" }),
            plain @ (Value::Number(_) | Value::String(_)) => format!(" = {plain}"),
            _ if own.ends_with("None") => " = None".into(),
            _ => " | None = None".into(),
        };
        signature += &format!("    {name}: {own}{default},\n");
        arguments += &described;
    }
    let paragraphs = schema["description"]
        .as_str()
        .unwrap()
        .split("\n\n")
        .enumerate();
    let paragraph =
        |(index, text)| wrapped(text, if index == 0 { "    \"\"\"" } else { "    " }, "    ");
    let mut sections: Vec<String> = paragraphs.map(paragraph).collect();
    sections.push(format!("    Args:\n{arguments}"));
    sections.extend(
        (!side_tables.is_empty()).then(|| format!("    Side tables, in `.tables`:\n{side_tables}")),
    );
    let (name, docstring) = (kind.name, sections.join("\n"));
    format!(
        "\n\ndef {name}(\n    *,\n{signature}    **options: Unpack[Options],\n) -> Result:\n{docstring}    \"\"\"\n    return _call(\"{name}\", locals())\n"
    )
}

#[test]
fn stages() {
    let mut dicts = Dicts::default();
    let functions: String = STAGES
        .iter()
        .map(|kind| function(kind, &mut dicts))
        .collect();
    let names: String = STAGES
        .iter()
        .map(|kind| format!("    {:?},\n", kind.name))
        .collect();
    let dict = |(name, keys): (&String, &Vec<String>)| {
        let keys: String = keys.iter().map(|key| format!("        {key},\n")).collect();
        format!("{name} = TypedDict(\n    {name:?},\n    {{\n{keys}    }},\n    total=False,\n)\n")
    };
    let dicts: String = dicts.0.iter().map(dict).collect();
    assert_generated(
        "crates/python/marketkit/stages.py",
        &format!("{HEAD}\n__all__ = [\n{names}]\n\n{dicts}{functions}"),
    );
}
