//! A template's source, worked out from the user's files or from simulated ones, as lines of
//! `marketkit.toml`.

use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

use marketkit_core::{Error, FieldType, Result, Tz, config, words};
use marketkit_ingest::{FieldHints, IfEmpty, Proposal, Reader, SourceSpec, list_files, propose};
use marketkit_runner::{file_mark, is_remote, sample_remote, settle_remote};
use marketkit_simulate::{SAMPLE_SEED, simulator};
use serde_json::Value;

use crate::draft::Draft;
use crate::render::toml_text;
use crate::settings::Choices;
use crate::template::TemplateSource;
use crate::{Request, questions};

pub(crate) struct Source<'a> {
    /// As the template calls it.
    pub name: &'a str,
    pub template: &'a TemplateSource,
    pub choices: &'a Choices,
    /// The names of all sources that the job gets.
    pub chosen: &'a [&'a str],
}

impl Source<'_> {
    /// Reads the user's files or, without any, adds simulated ones to `draft` at `sample`.
    pub fn propose(
        &self,
        request: &Request,
        timezone: Tz,
        sample: &str,
        draft: &mut Draft,
    ) -> Result<Proposal> {
        let own = &self.choices.sources[self.name];
        let mut settings = own.settings.clone();
        let (base, path) = match &own.path {
            Some(path) => (
                request.folder.clone(),
                locate(&request.base, &request.folder, path)?,
            ),
            None => (self.simulate(sample, draft)?, sample.into()),
        };
        settings.insert("path".into(), path.into());
        let mut spec: SourceSpec = config::parse(settings.into())?;
        spec.check()?;
        spec.max_reject_share = self.template.max_reject_share;
        spec.mixed_currencies = self
            .template
            .converted_by
            .as_deref()
            .is_some_and(|rates| self.chosen.contains(&rates));
        settle_remote(&mut spec)?;
        let fetched = sample_remote(&spec)?;
        let files = match &fetched {
            Some(files) => files.iter().map(|file| file.to_path_buf()).collect(),
            None => list_files(&base, &spec)?.files,
        };
        if own.path.is_none() {
            spec.simulated = files.iter().filter_map(|file| file_mark(file)).collect();
            spec.simulated.dedup();
        }
        let layouts = marketkit_runner::layouts(draft.folder())?;
        let (today, unset) = (
            request.now.with_timezone(&timezone).date_naive(),
            spec.clone(),
        );
        let reader = Reader {
            source: self.name,
            spec: &unset,
            layouts: &layouts,
            folder: "",
            timezone,
            today,
        };
        let (mut kind, mut mapped) = (self.template.kind()?, own.mapped.clone());
        let proposal = loop {
            let error = match propose(
                Reader {
                    spec: &spec,
                    ..reader
                },
                &kind,
                &files,
                &mapped,
            ) {
                Ok(proposal) => break proposal,
                Err(error) => error,
            };
            // A message starts with its file's path.
            let file = files
                .iter()
                .find(|file| error.cause.starts_with(&*file.to_string_lossy()));
            let settled = request.ask.zip(file).and_then(|(ask, file)| {
                questions::settle(ask, &error, (reader, &kind, file), &mut spec, &mut mapped)
            });
            settled.ok_or_else(|| as_flags(error))?;
        };
        if self.template.fields_from.is_empty() {
            return Ok(proposal);
        }
        let value_of = |setting: &str| self.choices.template.get(setting);
        for (column, field_type) in self
            .template
            .named_columns(value_of, &proposal.other_columns)
        {
            if !kind.fields.contains_key(column) && !column.starts_with('_') {
                kind.fields
                    .insert(column.clone(), FieldHints::plain(field_type));
                mapped.insert(column.clone(), column.clone());
            }
        }
        spec.planned_unless = self
            .template
            .planning_column(value_of, &proposal.other_columns)
            .filter(|column| mapped.contains_key(*column))
            .cloned();
        propose(
            Reader {
                spec: &spec,
                ..reader
            },
            &kind,
            &files,
            &mapped,
        )
        .map_err(as_flags)
    }

    /// Returns the folder that `sample` starts from.
    fn simulate(&self, sample: &str, draft: &mut Draft) -> Result<PathBuf> {
        let simulator = simulator(
            self.template
                .simulator
                .as_ref()
                .unwrap_or(&self.template.kind),
        )
        .filter(|_| !sample.is_empty())
        .ok_or_else(|| {
            Error::usage(format!("`{}` has no simulated data", self.name))
                .fix(format!("add --data {}=PATH", self.name))
        })?;
        for (name, text) in simulator.run(SAMPLE_SEED, None).files {
            let place = match (
                &self.template.simulator,
                Path::new("data")
                    .join(&name)
                    .strip_prefix(&self.template.sample),
            ) {
                (None, _) if Path::new(sample).extension().is_none() => format!("{sample}/{name}"),
                (None, _) => sample.into(),
                (Some(_), Ok(rest)) => format!("{sample}/{}", rest.display())
                    .trim_end_matches('/')
                    .into(),
                (Some(_), Err(_)) => continue,
            };
            draft.create(&place, &text)?;
        }
        Ok(draft.folder().into())
    }
}

impl TemplateSource {
    /// Those of `columns` that a setting names. As fields, a cell of theirs that is no number is a
    /// reject with its line.
    pub(crate) fn named_columns<'c, 'v>(
        &self,
        value_of: impl Fn(&str) -> Option<&'v Value>,
        columns: &'c [String],
    ) -> Vec<(&'c String, FieldType)> {
        let mut named = Vec::new();
        for (setting, &field_type) in &self.fields_from {
            let value = value_of(setting).unwrap_or(&Value::Null);
            let texts = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
                .iter()
                .filter_map(Value::as_str);
            for pattern in texts.flat_map(|text| text.split(':')) {
                let fitting = columns
                    .iter()
                    .filter(|column| words::wildcard(pattern, column).is_some());
                named.extend(fitting.map(|column| (column, field_type)));
            }
        }
        named
    }

    /// The one of `columns` for the source's `planned_unless`.
    pub(crate) fn planning_column<'c, 'v>(
        &self,
        value_of: impl Fn(&str) -> Option<&'v Value>,
        columns: &'c [String],
    ) -> Option<&'c String> {
        let only = |setting: &str| {
            value_of(setting).filter(|_| self.planned_unless.as_deref() == Some(setting))
        };
        Some(self.named_columns(only, columns).first()?.0)
    }
}

/// The user's path as the project refers to it: from the project's folder if it lies inside, else
/// absolute.
pub(crate) fn locate(base: &Path, folder: &Path, path: &str) -> Result<String> {
    if is_remote(path) {
        return Ok(path.into());
    }
    let (full, folder) = (whole_path(base, path)?, absolute(folder)?);
    let inside = full
        .strip_prefix(&folder)
        .ok()
        .filter(|rest| !rest.as_os_str().is_empty());
    let not_text = || {
        Error::usage(format!("the path {} is not UTF-8", full.display()))
            .fix("rename the file or folder")
    };
    Ok(inside
        .unwrap_or(&full)
        .to_str()
        .ok_or_else(not_text)?
        .into())
}

/// The user's `path`, which starts from `base`, as an absolute one.
pub(crate) fn whole_path(base: &Path, path: &str) -> Result<PathBuf> {
    // Most shells leave `~` alone after an equals sign.
    let home = path
        .strip_prefix("~/")
        .zip(std::env::home_dir())
        .map(|(rest, home)| home.join(rest));
    absolute(&home.unwrap_or_else(|| base.join(path)))
}

/// Without `..`, but with links kept, since a link such as `latest.csv` may be pointed elsewhere
/// later.
fn absolute(path: &Path) -> Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path)
        .map_err(|error| Error::io("find", path, error))?
        .components()
    {
        if part == Component::ParentDir && !clean.is_symlink() {
            _ = clean.pop()
        } else {
            clean.push(part)
        }
    }
    Ok(clean)
}

/// Before there is a project, a setting is given by a flag, and a missing one is a fault of the
/// call.
pub fn as_flags(error: Error) -> Error {
    let setting = match error.parameter.as_slice() {
        [setting] => setting.as_str(),
        [fields, _]
            if fields == "fields"
                && error.fix.as_ref().is_some_and(|fix| fix.contains("--map")) =>
        {
            "skip"
        }
        _ => return error,
    };
    let Some(fix) = &error.fix else { return error };
    let Ok(assignment) = regex::Regex::new(r#"(?:set )?`(\w+) = "([^"]*)"`"#) else {
        return error;
    };
    let fix = assignment
        .replace_all(fix, "--set $1=$2")
        .replace(
            &format!("the setting `{setting}`"),
            &format!("--set {setting}=NAME"),
        )
        .replace(" (in a project, as the field's `column`)", "");
    Error::usage(error.cause).fix(if fix.starts_with("--set") {
        format!("add {fix}")
    } else {
        fix
    })
}

/// The source's tables in `marketkit.toml`.
pub(crate) fn to_toml(name: &str, Proposal { spec, dialect, .. }: &Proposal) -> Result<String> {
    let mut text = format!("\n[sources.{name}]\n");
    let settings = serde_json::to_value(spec)?;
    for (key, value) in settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| *key != "fields" && !value.is_null())
    {
        let _ = writeln!(text, "{key} = {}", toml_text(value));
    }
    let found = [
        ("separator", dialect.separator.map(String::from)),
        ("encoding", dialect.encoding.map(String::from)),
        ("sheet", dialect.sheet.clone()),
    ];
    let found = found
        .into_iter()
        .filter(|(key, _)| settings[key].is_null())
        .filter_map(|(key, value)| Some(format!("# {key} = {}\n", toml_text(&value?.into()))));
    let found: String = found.collect();
    if !found.is_empty() {
        let _ = write!(
            text,
            "# These are found anew for each file. To settle one, remove its #.\n{found}"
        );
    }
    let _ = writeln!(text, "\n[sources.{name}.fields]");
    for (name, field) in &spec.fields {
        let mut value = serde_json::to_value(field)?;
        if let Some(field) = value.as_object_mut() {
            field.retain(|_, value| !value.is_null() && *value != "reject");
        }
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_bare {
            name.clone()
        } else {
            toml_text(&name.as_str().into())
        };
        let _ = writeln!(text, "{key} = {}", toml_text(&value));
    }
    Ok(text)
}

/// What was decided, for the user to check.
pub(crate) fn describe(
    name: &str,
    source: &Source,
    Proposal {
        spec,
        dialect,
        other_columns,
        remarks,
        layouts,
        ..
    }: &Proposal,
) -> Result<Vec<String>> {
    if source.choices.sources[source.name].path.is_none() {
        return Ok(vec![format!("{name}: simulated data in {}", spec.path)]);
    }
    let kind = source.template.kind()?;
    let format = if layouts.is_empty() && !is_remote(&spec.path) {
        format!(" ({dialect})")
    } else {
        String::new()
    };
    let mut lines = vec![format!("{name}: {}{format}", spec.path)];
    for (title, (files, columns)) in layouts {
        lines.push(format!(
            "  {} read as {title}: {}",
            words::counted(files, "file"),
            columns.join(", ")
        ));
    }
    for field in kind.fields.keys().filter(|_| layouts.is_empty()) {
        let origin = match spec.fields.get(field) {
            Some(found) => {
                let origin = found.product_of.as_ref().map_or_else(
                    || words::quoted(found.column.as_deref().unwrap_or(field)),
                    |[a, b]| format!("{a} × {b}"),
                );
                if found.if_empty == IfEmpty::SetAside {
                    format!("{origin}; rows without one are set aside")
                } else {
                    origin
                }
            }
            None if kind.key.as_ref() == Some(field) => {
                "no column, so each row stands alone".into()
            }
            None => continue,
        };
        lines.push(format!("  {field:<15} {origin}"));
    }
    let named: Vec<&str> = spec
        .fields
        .keys()
        .filter(|field| !kind.fields.contains_key(*field))
        .map(String::as_str)
        .collect();
    lines.extend((!named.is_empty()).then(|| {
        format!(
            "  {:<15} {}",
            "as numbers",
            words::printable(&named.join(", "))
        )
    }));
    let settings = serde_json::to_value(spec)?;
    for key in ["date_order", "decimal_mark"]
        .into_iter()
        .filter(|key| !settings[key].is_null())
    {
        lines.push(format!("  {key:<15} {}", settings[key]));
    }
    if !other_columns.is_empty() && layouts.is_empty() {
        lines.push(format!(
            "  kept for SQL: {}",
            words::printable(&other_columns.join(", "))
        ));
    }
    lines.extend(remarks.iter().map(|remark| format!("  note: {remark}")));
    Ok(lines)
}
