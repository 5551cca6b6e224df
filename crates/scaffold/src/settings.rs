//! The values of `--data`, `--map` and `--set`, checked against a template.

use std::collections::BTreeMap;

use marketkit_core::{Error, Result, config, words};
use marketkit_ingest::SourceSpec;
use serde_json::{Map, Value};

use crate::template::Setting;
use crate::{Request, Template};

/// The settings that every template takes, each with what it means.
pub const COMMON_SETTINGS: [(&str, &str); 15] = [
    ("timezone", "the zone of days, such as Europe/Berlin (UTC)"),
    (
        "currency",
        "the currency of all amounts (the data's one currency, else unnamed)",
    ),
    (
        "max_reject_share",
        "the share of unreadable rows past which a run fails (0.05)",
    ),
    ("smtp_server", "the server that mails alerts, as host:port"),
    (
        "mail_to",
        "the addresses that may get mail, and get the template's alerts",
    ),
    (
        "schedule",
        "when `marketkit schedule` runs the job, as cron has it: '30 2 * * *'",
    ),
    (
        "date_order",
        "dmy, mdy or ymd, where the dates cannot settle it",
    ),
    ("decimal_mark", ". or , where the numbers cannot settle it"),
    ("separator", "the character between cells, or tab"),
    ("encoding", "a label such as windows-1252"),
    ("sheet", "the sheet of a workbook"),
    (
        "skip",
        "files in the folder to pass over; a * stands for any text",
    ),
    (
        "layout",
        "the one vendor's layout to read, where a folder has several",
    ),
    ("overlap", "newer or keep_all, for files that share rows"),
    (
        "overwritten",
        "keep or drop, for the older rows of a file that now starts later",
    ),
];
/// The first of the common settings are the project's; the rest are a source's, and may be given as
/// `SOURCE.KEY`.
pub(crate) const PROJECT_SETTINGS: usize = 6;

#[derive(Default)]
pub(crate) struct SourceChoices {
    pub path: Option<String>,
    pub mapped: BTreeMap<String, String>,
    pub settings: Map<String, Value>,
}

pub(crate) struct Choices {
    /// The project's settings that were given.
    pub project: Map<String, Value>,
    /// All the template's own settings.
    pub template: Map<String, Value>,
    pub sources: BTreeMap<String, SourceChoices>,
    names_mail_server: bool,
}

impl Choices {
    /// `defaults` are settings that the request overrides.
    pub fn new(request: &Request, template: &Template, defaults: &[String]) -> Result<Self> {
        Self::for_data(request, template, defaults, request.data.is_empty())
    }

    /// Where the data `is_sample`, the settings start from those that go with it.
    pub fn for_data(
        request: &Request,
        template: &Template,
        defaults: &[String],
        is_sample: bool,
    ) -> Result<Self> {
        let default = |setting: &Setting| {
            setting
                .sample
                .clone()
                .filter(|_| is_sample)
                .unwrap_or_else(|| setting.default.clone())
        };
        let own = template
            .settings
            .iter()
            .map(|(name, setting)| (name.clone(), default(setting)))
            .collect();
        let sources = template
            .sources
            .keys()
            .map(|name| (name.clone(), SourceChoices::default()))
            .collect();
        let names_mail_server = request
            .set
            .iter()
            .any(|setting| setting.starts_with("smtp_server="));
        let mut choices = Self {
            project: Map::new(),
            template: own,
            sources,
            names_mail_server,
        };
        let first = template
            .sources
            .keys()
            .next()
            .map_or("SOURCE", String::as_str);
        for argument in &request.data {
            marketkit_runner::refuse_secrets(argument)?;
            let (source, path) = split("--data", argument, '=', &format!("{first}=PATH"))?;
            if choices.source(source)?.path.replace(path.into()).is_some() {
                return Err(Error::usage(format!("--data names `{source}` twice"))
                    .fix("put the files in one folder and name that, or use a glob in quotes"));
            }
        }
        for argument in &request.map {
            let form = format!("{first}.FIELD=COLUMN");
            let (target, column) = split("--map", argument, '=', &form)?;
            let (source, field) = split("--map", target, '.', &form)?;
            choices
                .source(source)?
                .mapped
                .insert(field.into(), column.into());
        }
        for argument in defaults.iter().chain(&request.set) {
            let (key, text) = split("--set", argument, '=', "KEY=VALUE")?;
            choices.set(key, text)?;
        }
        if let Some((name, _)) = choices
            .sources
            .iter()
            .find(|(_, source)| source.path.is_none() && !source.mapped.is_empty())
        {
            return Err(
                Error::usage(format!("--map names `{name}`, which has no --data")).fix(format!(
                    "add --data {name}=PATH, or change that source's fields in marketkit.toml"
                )),
            );
        }
        Ok(choices)
    }

    /// `columns` are those of the data that are still free to be named.
    pub fn require_settings(
        &self,
        template: &Template,
        source: &str,
        columns: &[String],
    ) -> Result<()> {
        let Some((name, setting)) = template
            .required_with(source)
            .find(|(name, setting)| self.template[*name] == setting.default)
        else {
            return Ok(());
        };
        let columns = words::list(columns.iter().take(40).map(|column| words::quoted(column)));
        Err(Error::usage(format!(
            "the setting `{name}` is missing: {}. The file's other columns are {columns}",
            setting.description
        ))
        .fix(format!(
            "add --set {name}=COLUMN; `marketkit templates` lists the other settings"
        )))
    }

    /// The servers that the user has named.
    pub fn servers(&self) -> Vec<String> {
        let mail = self
            .project
            .get("smtp_server")
            .and_then(Value::as_str)
            .map(str::to_owned)
            .filter(|_| self.names_mail_server);
        self.sources
            .values()
            .filter_map(|source| source.path.clone())
            .chain(mail)
            .collect()
    }

    /// The sources that `--data` names.
    pub fn given(&self) -> Vec<&str> {
        self.sources
            .iter()
            .filter(|(_, source)| source.path.is_some())
            .map(|(name, _)| name.as_str())
            .collect()
    }

    fn source(&mut self, name: &str) -> Result<&mut SourceChoices> {
        let fix = words::suggest(name, self.sources.keys());
        self.sources.get_mut(name).ok_or_else(|| {
            Error::usage(format!(
                "the template has no source {}",
                words::quoted(name)
            ))
            .fix(fix)
        })
    }

    fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let (source, name) = key
            .split_once('.')
            .map_or((None, key), |(source, name)| (Some(source), name));
        match (
            COMMON_SETTINGS
                .iter()
                .position(|(common, _)| *common == name),
            source,
            self.template.get_mut(name),
        ) {
            (_, None, Some(value)) => *value = value_of(name, text, Some(value)),
            (Some(..PROJECT_SETTINGS), None, _) => {
                let value = value_of(name, text, None);
                self.project.insert(name.into(), value);
            }
            (Some(PROJECT_SETTINGS..), ..) => {
                let value = value_of(name, text, None);
                match source {
                    Some(source) => _ = self.source(source)?.settings.insert(name.into(), value),
                    None => self
                        .sources
                        .values_mut()
                        .for_each(|source| _ = source.settings.insert(name.into(), value.clone())),
                }
            }
            _ => {
                let known = self
                    .template
                    .keys()
                    .map(String::as_str)
                    .chain(COMMON_SETTINGS.map(|(name, _)| name));
                return Err(
                    Error::usage(format!("there is no setting {}", words::quoted(key)))
                        .fix(words::suggest(name, known)),
                );
            }
        }
        Ok(())
    }
}

/// What `text` means for the setting `name`. A template's own setting has a `default`.
pub(crate) fn value_of(name: &str, text: &str, default: Option<&Value>) -> Value {
    let text = text
        .strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'))
        .unwrap_or(text);
    let typed = |text: &str| {
        serde_json::from_str(&text.to_lowercase())
            .ok()
            .filter(|value: &Value| value.is_number() || value.is_boolean())
            .unwrap_or_else(|| text.into())
    };
    let items = text.split(',').map(str::trim);
    match (default, name) {
        // A program's list, whose items may have commas.
        (Some(Value::Array(_)), _) | (None, "mail_to" | "skip")
            if let Ok(list @ Value::Array(_)) = serde_json::from_str(text) =>
        {
            list
        }
        (Some(Value::Array(_)), _) | (None, "mail_to") => {
            items.filter(|item| !item.is_empty()).map(typed).collect()
        }
        (Some(_), _) | (None, "max_reject_share") => typed(text),
        (None, "separator") if ["tab", "\\t"].contains(&text) => "\t".into(),
        (None, "skip") => items.collect(),
        _ => text.into(),
    }
}

/// `spec` with those `assignments`, each as `KEY=VALUE`, that say how to read a file.
pub fn reading_settings(spec: &SourceSpec, assignments: &[String]) -> Result<SourceSpec> {
    const KEYS: [&str; 7] = [
        "date_order",
        "decimal_mark",
        "separator",
        "encoding",
        "sheet",
        "skip",
        "max_reject_share",
    ];
    let mut settings = serde_json::to_value(spec)?;
    for assignment in assignments {
        let (key, text) = split("--set", assignment, '=', "KEY=VALUE")?;
        if !KEYS.contains(&key) {
            let cause = format!("a file has no setting {}", words::quoted(key));
            return Err(Error::usage(cause).fix(words::suggest(key, KEYS)));
        }
        settings[key] = value_of(key, text, None);
    }
    let spec: SourceSpec = config::parse(settings)?;
    spec.check().map(|()| spec)
}

pub(crate) fn split<'a>(
    flag: &str,
    argument: &'a str,
    at: char,
    form: &str,
) -> Result<(&'a str, &'a str)> {
    argument.split_once(at).ok_or_else(|| {
        Error::usage(format!("{flag} cannot take {}", words::quoted(argument)))
            .fix(format!("write it as {flag} {form}"))
    })
}
