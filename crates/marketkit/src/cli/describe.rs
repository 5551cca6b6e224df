//! Templates, stages, chains and runs as text.

use std::fmt::Write;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, StageKind, frame, words};
use marketkit_runner::{Chain, Section};
use marketkit_scaffold::{COMMON_SETTINGS, Suggestions};
use serde_json::{Value, json};

pub(super) fn templates() -> Result<String> {
    let mut text = String::new();
    for template in marketkit_scaffold::templates()? {
        let _ = writeln!(text, "{}\n  {}", template.name, template.description);
        for (name, source) in &template.sources {
            let _ = writeln!(
                text,
                "  source {name}{}: {}",
                if source.optional { "?" } else { "" },
                source.fields()?
            );
        }
        if !template.forms.is_empty() {
            let _ = writeln!(
                text,
                "  give {}",
                template
                    .forms
                    .iter()
                    .map(words::list)
                    .collect::<Vec<_>>()
                    .join(", or ")
            );
        }
        if !template.one_of.is_empty() {
            let _ = writeln!(
                text,
                "  give at least one of {}",
                words::list(&template.one_of)
            );
        }
        for (name, setting) in &template.settings {
            let default = setting.default.to_string().replace(['"', '[', ']'], "");
            let default = if default.is_empty() {
                default
            } else {
                format!(" ({default})")
            };
            let _ = writeln!(text, "  setting {name}: {}{default}", setting.description);
        }
        text.push('\n');
    }
    text.push_str("Every template takes these settings:\n");
    Ok(COMMON_SETTINGS.iter().fold(text, |text, (name, meaning)| {
        text + &format!("  {name:<17} {meaning}\n")
    }))
}

pub(super) fn templates_json() -> Result<Value> {
    let describe = |template: &marketkit_scaffold::Template| {
        let source = |(name, source): (&String, &marketkit_scaffold::TemplateSource)| {
            Ok(json!({ "name": name, "optional": source.optional, "fields": source.fields()? }))
        };
        let settings = template.settings.iter().map(
            |(name, setting)| json!({ "name": name, "default": setting.default, "description": setting.description }),
        );
        Ok(json!({
            "name": template.name,
            "description": template.description,
            "sources": template.sources.iter().map(source).collect::<Result<Value>>()?,
            "settings": settings.collect::<Value>(),
        }))
    };
    marketkit_scaffold::templates()?
        .iter()
        .map(describe)
        .collect()
}

pub(super) fn suggestions_json(Suggestions { files, commands }: &Suggestions) -> Value {
    json!({ "files": files.iter().map(|(name, what)| json!({ "name": name, "is": what })).collect::<Value>(), "commands": commands })
}

pub(super) fn suggestions(Suggestions { files, commands }: &Suggestions) -> String {
    let files = files.iter().map(|(name, what)| format!("{name}: {what}"));
    let command = |words: &Vec<String>| {
        // An equals sign needs no quotes, though shell-words would add them.
        let quoted = words.iter().map(|word| {
            if shell_words::quote(&word.replace('=', "")).starts_with('\'') {
                shell_words::quote(word)
            } else {
                word.into()
            }
        });
        format!("marketkit {}", quoted.collect::<Vec<_>>().join(" "))
    };
    let between = if commands.is_empty() {
        "No template runs on these as they are; `marketkit templates` lists what each takes."
    } else {
        ""
    };
    files
        .chain([between.into()])
        .chain(commands.iter().map(command))
        .map(|line| words::printable(&line) + "\n")
        .collect()
}

pub(super) fn stages(all: &[StageKind], only: Option<&str>, json: bool) -> Result<String> {
    let stages: Vec<_> = all
        .iter()
        .filter(|stage| only.is_none_or(|name| name == stage.name))
        .collect();
    if let (Some(name), []) = (only, stages.as_slice()) {
        return Err(Error::usage(format!("there is no stage `{name}`"))
            .fix(words::suggest(name, all.iter().map(|stage| stage.name))));
    }
    if json {
        return Ok(format!(
            "{:#}\n",
            stages
                .iter()
                .map(|stage| (stage.name, stage.json_schema()))
                .collect::<Value>()
        ));
    }
    let mut text = String::new();
    for stage in stages {
        let schema = stage.json_schema();
        let _ = writeln!(
            text,
            "{}\n  {}",
            stage.name,
            schema["description"]
                .as_str()
                .unwrap_or_default()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        );
        for [name, default, meaning] in parameter_rows(&schema) {
            let _ = writeln!(
                text,
                "    {name:<19} {meaning}{}",
                if default.is_empty() {
                    default
                } else {
                    format!(" [{default}]")
                }
            );
        }
        if only.is_some() {
            let _ = writeln!(
                text,
                "\n[[step]]\nname = \"my_table\"\nstage = \"{}\"\n{}",
                stage.name, stage.example
            );
        }
        text.push('\n');
    }
    Ok(text)
}

/// The name, default and meaning of each parameter in a JSON Schema, nested ones with dotted names.
pub fn parameter_rows(schema: &Value) -> Vec<[String; 3]> {
    fn walk(root: &Value, table: &Value, prefix: &str, rows: &mut Vec<[String; 3]>) {
        for (name, parameter) in table["properties"].as_object().into_iter().flatten() {
            let is_required = table["required"]
                .as_array()
                .is_some_and(|required| required.contains(&name.as_str().into()));
            let default = match &parameter["default"] {
                _ if is_required => "required".into(),
                Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
                default => default.to_string(),
            };
            rows.push([
                format!("{prefix}{name}"),
                default,
                parameter["description"]
                    .as_str()
                    .unwrap_or_default()
                    .replace('\n', " "),
            ]);
            let inner = [
                (&parameter["$ref"], ""),
                (&parameter["anyOf"][0]["$ref"], ""),
                (&parameter["items"]["$ref"], ""),
                (&parameter["additionalProperties"]["$ref"], "NAME."),
            ];
            for (reference, key) in inner {
                if let Some(definition) = reference
                    .as_str()
                    .and_then(|reference| root.pointer(reference.strip_prefix('#')?))
                {
                    walk(root, definition, &format!("{prefix}{name}.{key}"), rows);
                }
            }
        }
    }
    let mut rows = Vec::new();
    walk(schema, schema, "", &mut rows);
    rows
}

pub(super) fn chains(chains: &[Chain]) -> String {
    let mut text = String::new();
    for chain in chains.iter().filter(|chain| !chain.links.is_empty()) {
        let _ = writeln!(text, "{}", chain.title);
        for link in &chain.links {
            let _ = writeln!(
                text,
                "  {}: {}\n      {}",
                link.name,
                link.summary,
                words::printable(&link.columns.join(", "))
            );
        }
    }
    text + "the project is valid\n"
}

/// Each of `runs` as a title over its `steps`.
pub(super) fn runs(runs: &DataFrame, steps: &DataFrame) -> Result<Vec<Section>> {
    let section = |row: usize| {
        let text = |name: &str| {
            Ok::<_, Error>(frame::text(&runs.column(name)?.get(row)?).unwrap_or_default())
        };
        let id = runs.column("run_id")?.i64()?.get(row).unwrap_or_default();
        let started: String = text("started_at")?.chars().take(19).collect();
        let took = Some(text("seconds")?)
            .filter(|seconds| !seconds.is_empty())
            .map_or(String::new(), |seconds| format!(", {seconds} s"));
        let message = text("message")?
            .lines()
            .next()
            .map_or(String::new(), |line| format!(": {line}"));
        let title = format!(
            "run {id} of {} ({}, {started}{took}) {}{message}",
            text("job")?,
            text("trigger")?,
            text("status")?
        );
        Ok(Section {
            title,
            rows: steps
                .filter(&steps.column("run_id")?.i64()?.equal(id))?
                .drop("run_id")?,
        })
    };
    (0..runs.height()).map(section).collect()
}
