//! `marketkit save`: a project as a template, without its data or secrets.

use std::path::Path;

use marketkit_core::{Error, Result, StageKind, words};
use marketkit_ingest::SourceSpec;
use marketkit_runner::{Project, is_output};
use toml::{Table, Value};
use toml_edit::{DocumentMut, Item, TableLike};

use crate::draft::{Draft, read};
use crate::{outside, template};

/// Stands around a template's expression until the rest of the text has been escaped.
const HOLE: char = '\u{e000}';

/// Writes the project in `folder` as a template in `target`. Returns a line for each thing that was
/// left out.
pub fn save(folder: &Path, target: &Path, stages: &'static [StageKind]) -> Result<Vec<String>> {
    let project = Project::load(folder, stages)?;
    let files = outside::files_in(folder)?;
    let is_one_job = project.job_names().count() == 1;
    let mut draft = Draft::new()?;
    let mut left_out = Vec::new();
    let mut taken: String = files.values().cloned().collect();
    for (name, text) in files
        .iter()
        .filter(|(name, _)| name.contains('/') && !name.starts_with("kinds/"))
    {
        match name.strip_prefix("jobs/") {
            Some(_) => draft.create(
                if is_one_job { "job.toml" } else { name },
                escape(&job(text, &mut taken, &mut left_out)?),
            )?,
            None if name.starts_with("layouts/") => draft.create(name, text)?,
            None => draft.create(name, escape(text))?,
        }
    }

    let path = folder.join("marketkit.toml");
    let settings = read(&path)?;
    let mut settings: Table = settings
        .trim_start_matches('\u{feff}')
        .parse()
        .map_err(|error| Error::io("read", &path, error))?;
    let report = &project.file.report;
    if let Some((path, (_, bytes))) = report.logo.as_ref().zip(report.read_logo(folder)?) {
        let ending = path.rsplit('.').next().unwrap_or_default();
        let name = format!("{}.{}", outside::LOGO, ending.to_lowercase());
        draft.create(&name, bytes)?;
        settings["report"]["logo"] = name.into();
    }
    let mut sources = Table::new();
    for (name, spec) in project.sources() {
        draft.create(&format!("kinds/{name}.toml"), &to_toml(&kind(name, spec)?)?)?;
        let share = spec
            .max_reject_share
            .map(|share| ("max_reject_share".into(), share.into()));
        sources.insert(
            name.clone(),
            Table::from_iter(
                [("kind".into(), name.as_str().into())]
                    .into_iter()
                    .chain(share),
            )
            .into(),
        );
    }
    let default = |key: &str| {
        settings.get(key).map(|value| {
            format!(
                "{key}={}",
                value.as_str().map_or(value.to_string(), str::to_owned)
            )
        })
    };
    let defaults: Vec<String> = ["timezone", "currency", "max_reject_share"]
        .into_iter()
        .filter_map(default)
        .collect();
    let description = format!("The jobs {}.", words::list(project.job_names()));
    let about = [
        ("description", description.clone().into()),
        ("set", defaults.into()),
        ("sources", Value::from(sources)),
    ];
    draft.create(
        "template.toml",
        &to_toml(
            &about
                .map(|(key, value)| (key.into(), value))
                .into_iter()
                .collect(),
        )?,
    )?;
    draft.create(
        "project.toml",
        escape(&to_toml(&additions(settings, is_one_job, &mut left_out))?),
    )?;
    draft.create("README.md", format!("{description}\n"))?;
    draft.write(target)?;
    Ok(left_out)
}

fn to_toml(table: &Table) -> Result<String> {
    toml::to_string(table).map_err(|error| Error::failed(error.to_string()))
}

/// `text` as a template that gives it back, with its holes filled.
fn escape(text: &str) -> String {
    let escaped = text
        .replace('{', "\u{e001}")
        .replace("\u{e001}\u{e001}", "{{ '{{' }}")
        .replace("\u{e001}%", "{{ '{%' }}")
        .replace("\u{e001}#", "{{ '{#' }}");
    let pieces = escaped
        .replace("\u{e001}{", "{{ '{' }}{")
        .replace('\u{e001}', "{")
        .replace(&format!("\"{HOLE}"), "{{ ")
        .replace(&format!("{HOLE}\""), " }}");
    // The line that names the schema is among the opening comments, and `new` writes it again.
    let lines: Vec<&str> = pieces.lines().collect();
    let (head, body) = lines.split_at(
        lines
            .iter()
            .take_while(|line| line.is_empty() || line.starts_with('#'))
            .count(),
    );
    head.iter()
        .filter(|line| !line.starts_with("#:schema"))
        .chain(body)
        .map(|line| format!("{line}\n"))
        .collect()
}

fn hole(expression: &str) -> Value {
    format!("{HOLE}{expression}{HOLE}").into()
}

/// A job file whose exports stay in the project. An address can be a secret.
fn job(text: &str, taken: &mut String, left_out: &mut Vec<String>) -> Result<String> {
    let mut job: DocumentMut = text
        .parse()
        .map_err(|error: toml_edit::TomlError| Error::usage(error.message()))?;
    for step in ["step", "on_error"] {
        let is_lost = |step: &&mut dyn TableLike| {
            step.get("query_file")
                .and_then(Item::as_str)
                .is_some_and(|path| !path.starts_with("sql/") || !path.ends_with(".sql"))
        };
        if tables_in(&mut job, step).iter().any(is_lost) {
            return Err(Error::usage(
                "a template can hold a step's `query_file` only as sql/NAME.sql",
            )
            .fix("move the file there"));
        }
    }
    for export in tables_in(&mut job, "export") {
        let text = |key: &str| {
            export
                .get(key)
                .and_then(Item::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let (table, path) = (text("table"), text("path"));
        if !is_output(&path) {
            let path = local_path(&table, &path, taken);
            ["url", "url_env", "token_env", "only_changed"]
                .into_iter()
                .for_each(|key| _ = export.remove(key));
            left_out.push(format!(
                "the destination of `{table}`, which now goes to {path}"
            ));
            export.insert("path", toml_edit::value(path));
        }
    }
    if job
        .get("report_file")
        .and_then(Item::as_str)
        .is_some_and(|path| !is_output(path))
    {
        job.remove("report_file");
        left_out.push("a `report_file` outside reports/".into());
    }
    Ok(job.to_string())
}

/// A path under exports/ with the format and the `{column}`s of `path`. It joins the text `taken`,
/// where it did not occur.
fn local_path(table: &str, path: &str, taken: &mut String) -> String {
    let columns = path
        .split('{')
        .skip(1)
        .filter_map(|rest| Some(format!("/{{{}}}", rest.split_once('}')?.0)));
    let is_format = |ending: &&str| path.to_lowercase().ends_with(ending);
    let format = [".parquet", ".jsonl", ".ndjson", ".xlsx"]
        .into_iter()
        .find(is_format)
        .unwrap_or(".csv");
    let ending = columns.collect::<String>() + format;
    let names = [table.to_owned()]
        .into_iter()
        .chain((2..).map(|number| format!("{table}-{number}")));
    let free = names
        .map(|name| format!("exports/{name}{ending}"))
        .find(|path| !taken.contains(path));
    free.inspect(|path| taken.push_str(path))
        .unwrap_or_default()
}

/// Written as `[[key]]` or as a list.
fn tables_in<'a>(job: &'a mut DocumentMut, key: &str) -> Vec<&'a mut dyn TableLike> {
    match job.as_table_mut().get_mut(key) {
        Some(Item::ArrayOfTables(tables)) => tables.iter_mut().map(|table| table as _).collect(),
        Some(Item::Value(toml_edit::Value::Array(items))) => items
            .iter_mut()
            .filter_map(|item| Some(item.as_inline_table_mut()? as _))
            .collect(),
        _ => Vec::new(),
    }
}

/// The report's look, the alerts without whom they tell, and the privacy budgets without their ledgers.
fn additions(mut settings: Table, is_one_job: bool, left_out: &mut Vec<String>) -> Table {
    settings.retain(|key, _| ["alert", "privacy", "report"].contains(&key));
    for alert in settings
        .get_mut("alert")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_table_mut)
    {
        if ["webhook", "webhook_env"]
            .map(|key| alert.remove(key))
            .iter()
            .any(Option::is_some)
        {
            left_out.push(format!("the webhook of the alert {}", alert["name"]));
        }
        alert.insert("mail".into(), hole("mail_to"));
        if is_one_job && let Some(job) = alert.get_mut("job") {
            *job = hole("job");
        }
    }
    for (number, (_, budget)) in settings
        .get_mut("privacy")
        .and_then(Value::as_table_mut)
        .into_iter()
        .flatten()
        .enumerate()
    {
        if let Some(budget) = budget.as_table_mut() {
            budget.insert(
                "ledger".into(),
                hole(&format!("[fresh_id, {number}] | join | toml")),
            );
        }
    }
    settings
}

/// How to find the source's fields in other files: by this project's columns, and by what the
/// built-in kinds know of such fields.
fn kind(source: &str, spec: &SourceSpec) -> Result<Table> {
    let mut known = template::built_in_kinds()?;
    known.sort_by_key(|(name, _)| (Some(name) != spec.kind.as_ref(), name != source));
    let own = Table::try_from(spec).map_err(|error| Error::failed(error.to_string()))?;
    let (name, like) = known
        .first()
        .filter(|(name, _)| Some(name) == spec.kind.as_ref() || name == source)
        .map(|(name, like)| (name, like))
        .unzip();
    // Another file may have what this project's lack, such as order ids or a currency, and would be
    // misread without it.
    let mut fields = like
        .and_then(|like| like["fields"].as_table())
        .cloned()
        .unwrap_or_default();
    fields.retain(|name, hints| {
        spec.fields.contains_key(name) || hints.get("optional") == Some(&true.into())
    });
    let names: Vec<String> = fields.keys().chain(spec.fields.keys()).cloned().collect();
    let is_there = |other: &Value| {
        names
            .iter()
            .any(|name| Some(name.as_str()) == other.as_str())
    };
    for (name, field) in own["fields"]
        .as_table()
        .into_iter()
        .flatten()
        .filter_map(|(name, field)| Some((name, field.as_table()?)))
    {
        let like = known.iter().find_map(|(_, kind)| {
            kind["fields"]
                .get(name)?
                .as_table()
                .filter(|like| like["type"] == field["type"])
        });
        let mut hints = like.cloned().unwrap_or_default();
        hints.retain(|key, value| match key {
            "product_of" => value
                .as_array()
                .is_some_and(|factors| factors.iter().all(is_there)),
            _ => key != "only_with" || is_there(value),
        });
        let tiers = hints
            .remove("names")
            .and_then(|names| names.as_array().cloned())
            .unwrap_or_default();
        let own_tier = field
            .get("column")
            .map(|column| Value::from(vec![column.clone()]));
        hints.insert(
            "names".into(),
            Value::Array(own_tier.into_iter().chain(tiers).collect()),
        );
        hints.extend(field.clone().into_iter().filter(|(key, _)| key != "column"));
        fields.insert(name.clone(), hints.into());
    }
    let mut kind = own;
    let kept = [
        "event_time",
        "period_start",
        "value",
        "key",
        "refunds_share_key",
        "mixed_currencies",
    ];
    kind.retain(|key, _| {
        kept.contains(&key) || (key == "overlap" && !marketkit_runner::is_remote(&spec.path))
    });
    for (setting, field) in like
        .into_iter()
        .flatten()
        .filter(|(setting, _)| kept.contains(&setting.as_str()))
    {
        if field
            .as_str()
            .is_some_and(|field| !spec.fields.contains_key(field))
        {
            kind.entry(setting).or_insert_with(|| field.clone());
        }
    }
    let inherited = like
        .and_then(|like| like.get("name")?.as_str())
        .or(name.map(String::as_str));
    kind.insert(
        "name".into(),
        spec.kind.as_deref().or(inherited).unwrap_or(source).into(),
    );
    kind.extend(
        like.and_then(|like| like.get("mixes_vendors"))
            .map(|mixes| ("mixes_vendors".into(), mixes.clone())),
    );
    kind.insert("fields".into(), fields.into());
    Ok(kind)
}
