//! JSON Schemas of a project's files, for editors.

use marketkit_core::StageKind;
use schemars::schema_for;
use serde_json::{Map, Value, json};

use crate::config::{JobFile, ProjectFile, StepOptions};

/// Of `marketkit.toml`.
pub fn project_schema() -> Value {
    schema_for!(ProjectFile).to_value()
}

/// Of a job file, whose steps take the parameters of the one of `stages` that they name.
pub fn job_schema(stages: &[StageKind]) -> Value {
    let (mut job, mut definitions) = (schema_for!(JobFile).to_value(), Map::new());
    let mut step = adopt(
        schema_for!(StepOptions).to_value(),
        "step",
        &mut definitions,
    );
    let options: Map<String, Value> = properties(&step)
        .map(|(name, _)| (name.clone(), true.into()))
        .collect();
    let variable = json!({ "type": "string", "pattern": "^\\$" });
    let of_stage = |kind: &StageKind| {
        let (own, mut allowed) = (
            adopt(kind.json_schema(), kind.name, &mut definitions),
            options.clone(),
        );
        let mut required = Vec::new();
        for (name, parameter) in properties(&own) {
            let (file, description) = (format!("{name}_file"), &parameter["description"]);
            let is_text = parameter["type"] == "string";
            allowed
                .entry(name)
                .or_insert(json!({ "description": description, "anyOf": [parameter, variable] }));
            allowed.extend(is_text.then(|| {
                (file.clone(), json!({ "type": "string", "description": format!("A file that holds `{name}`.") }))
            }));
            let is_required = own["required"]
                .as_array()
                .is_some_and(|names| names.contains(&name.as_str().into()));
            required.extend(
                is_required
                    .then(|| json!({ "anyOf": [{ "required": [name] }, { "required": [file] }] })),
            );
        }
        required
            .push(json!({ "description": own["description"], "properties": allowed, "additionalProperties": false }));
        json!({ "if": { "properties": { "stage": { "const": kind.name } }, "required": ["stage"] }, "then": { "allOf": required } })
    };
    step["allOf"] = stages.iter().map(of_stage).collect();
    let chart = step["properties"]["chart"].take();
    step["properties"]["chart"] =
        json!({ "description": chart["description"], "anyOf": [chart, { "type": "string" }] });
    step["additionalProperties"] = true.into();
    step["properties"]["stage"]["enum"] = stages.iter().map(|kind| kind.name).collect();
    definitions.insert("step".into(), step);
    for list in ["step", "on_error"] {
        job["properties"][list]["items"] = json!({ "$ref": "#/$defs/step" });
    }
    definitions
        .into_iter()
        .for_each(|(name, definition)| job["$defs"][name] = definition);
    job
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// `schema` as a part of another, to whose `definitions` its own move under a `prefix`.
fn adopt(schema: Value, prefix: &str, definitions: &mut Map<String, Value>) -> Value {
    let renamed = schema
        .to_string()
        .replace("\"#/$defs/", &format!("\"#/$defs/{prefix}_"));
    let mut schema: Map<String, Value> = serde_json::from_str(&renamed).unwrap_or_default();
    schema.remove("$schema");
    if let Some(Value::Object(own)) = schema.remove("$defs") {
        definitions.extend(
            own.into_iter()
                .map(|(name, definition)| (format!("{prefix}_{name}"), definition)),
        );
    }
    schema.into()
}
