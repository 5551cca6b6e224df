//! Filling in a template's files.

use marketkit_core::{Error, Result, Span, StageKind};
use marketkit_ingest::SourceSpec;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value};

use crate::Template;
use crate::schemas::OF_JOB;
use crate::settings::Choices;
use crate::toml_file::TomlFile;

/// Stops a template that would loop for long.
const MAX_INSTRUCTIONS: u64 = 1_000_000;

/// What a template's files can use:
/// - `{{ setting }}` is a TOML value, `plain.setting` the value itself, and `given` lists the
///   settings that have one;
/// - `fresh_id` starts the id of a new ledger;
/// - `sources` has the fields of each source that the project gets;
/// - `value | toml` writes any value, `value | interval` a length of time in SQL, and
///   `default_of(stage, parameter)` a parameter's default, for the user to edit;
/// - `refuse(cause, fix)` stops at a setting that cannot be used.
#[derive(Clone)]
pub(crate) struct Filler {
    pub settings: Map<String, Value>,
    pub sources: Map<String, Value>,
    pub stages: &'static [StageKind],
    pub fresh_id: String,
}

impl Filler {
    pub fn new(job: &str, choices: &Choices, stages: &'static [StageKind]) -> Self {
        let standard = [
            ("job".into(), job.into()),
            ("mail_to".into(), Value::Array(Vec::new())),
            ("max_reject_share".into(), 0.05.into()),
        ];
        let settings = standard
            .into_iter()
            .chain(choices.project.clone())
            .chain(choices.template.clone())
            .collect();
        Self {
            settings,
            sources: Map::new(),
            stages,
            fresh_id: format!("{:032x}", rand::random::<u128>()),
        }
    }

    pub fn add_source(&mut self, name: &str, spec: &SourceSpec) {
        self.sources
            .insert(name.into(), spec.fields.keys().cloned().collect());
    }

    /// A filled-in `job` under the line that names its schema, with the schedule that the user has
    /// set.
    pub fn job_file(&self, job: &str) -> String {
        let (Some(cron), Ok(mut file)) = (self.settings.get("schedule"), TomlFile::parse(job))
        else {
            return format!("{OF_JOB}{job}");
        };
        file.remove_key("schedule");
        format!(
            "{OF_JOB}schedule = {{ cron = {} }}\n{}",
            toml_text(cron),
            file.finish()
        )
    }

    /// The name and text of each query that `job` names, if only in a comment.
    pub fn queries<'t>(&self, template: &'t Template, job: &str) -> Result<Vec<(&'t str, String)>> {
        let used = template
            .files_in("sql")
            .filter(|(name, _)| job.contains(&format!("sql/{name}.sql")));
        used.map(|(name, text)| Ok((name, self.fill(text)?)))
            .collect()
    }

    /// What the template adds to `marketkit.toml` besides its sources.
    pub fn additions(&self, template: &Template) -> Result<String> {
        template
            .file("project.toml")
            .map_or(Ok(String::new()), |text| {
                Ok(format!("\n{}", self.fill(text)?))
            })
    }

    pub fn fill(&self, text: &str) -> Result<String> {
        let mut values: Map<String, Value> = self
            .settings
            .iter()
            .map(|(name, value)| (name.clone(), toml_text(value).into()))
            .collect();
        values.insert("given".into(), self.settings.keys().cloned().collect());
        values.insert("plain".into(), self.settings.clone().into());
        values.insert("fresh_id".into(), self.fresh_id.clone().into());
        values.insert("sources".into(), self.sources.clone().into());
        let stages = self.stages;
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(MAX_INSTRUCTIONS));
        environment.set_loader(|name| Ok(crate::template::text(name).ok().map(str::to_owned)));
        environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
        environment.add_filter("toml", |value: minijinja::Value| {
            toml_text(&serde_json::to_value(value).unwrap_or_default())
        });
        environment.add_filter("interval", |value: minijinja::Value| {
            let span = value.to_string().parse::<Span>();
            span.map(|span| format!("interval '{span}'"))
                .map_err(|cause| {
                    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, cause)
                })
        });
        environment.add_function("default_of", move |stage: &str, parameter: &str| {
            let schema = stages
                .iter()
                .find(|kind| kind.name == stage)
                .map(|kind| kind.json_schema())
                .unwrap_or_default();
            toml_lines(parameter, &schema["properties"][parameter]["default"])
        });
        environment.add_function("refuse", |cause: &str, fix: &str| {
            let error = minijinja::Error::from(minijinja::ErrorKind::InvalidOperation);
            Err::<(), _>(error.with_source(Error::usage(cause).fix(fix)))
        });
        let filled = environment
            .render_str(text, Serde(&values))
            .map_err(|error| {
                let first: &dyn std::error::Error = &error;
                let refusal = std::iter::successors(Some(first), |error| error.source())
                    .find_map(|error| error.downcast_ref::<Error>());
                refusal.cloned().unwrap_or_else(|| {
                    Error::usage(format!("a template cannot be filled in: {error}"))
                        .fix("correct the template")
                })
            })?;
        // Conditions leave empty lines behind.
        let paragraphs: Vec<&str> = filled
            .split("\n\n")
            .map(|paragraph| paragraph.trim_matches('\n'))
            .filter(|paragraph| !paragraph.is_empty())
            .collect();
        Ok(format!("{}\n", paragraphs.join("\n\n").trim_end()))
    }
}

/// A value as one line of TOML, whatever text it holds.
pub(crate) fn toml_text(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(toml_text).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(table) => format!(
            "{{ {} }}",
            table
                .iter()
                .map(|(key, value)| format!("{key} = {}", toml_text(value)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        // JSON's escapes are TOML's too.
        other => other.to_string().replace('\u{7f}', "\\u007f"),
    }
}

/// `key = value`, with a line for each item of a list or a table.
fn toml_lines(key: &str, value: &Value) -> String {
    match value {
        Value::Array(items) => {
            items.iter().fold(format!("{key} = [\n"), |text, item| {
                format!("{text}  {},\n", toml_text(item))
            }) + "]"
        }
        Value::Object(table) => table
            .iter()
            .map(|(name, item)| format!("{key}.{name} = {}", toml_text(item)))
            .collect::<Vec<_>>()
            .join("\n"),
        other => format!("{key} = {}", toml_text(other)),
    }
}
