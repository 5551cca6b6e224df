//! Changing a template's setting in the job that was made from it.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::{Error, Result, StageKind};
use marketkit_ingest::{Reader, list_files, sample_values};
use marketkit_runner::{Project, sample_remote};
use serde_json::{Map, Value, json};

use super::PROJECT_FILE;
use super::files::{Files, item};
use crate::Template;
use crate::merge::{changed_lines, merge};
use crate::origin::Origin;
use crate::rename::Renamer;

/// Stands for the id of a ledger, which no change of a setting may replace.
const LEDGER: &str = "\u{e000}";

/// A job with the template that it was made from.
pub(super) struct Made {
    pub origin: Origin,
    pub template: Template,
    /// Those that it had before this command.
    first_settings: Map<String, Value>,
    stages: &'static [StageKind],
}

impl Made {
    /// Those of the project's `jobs` whose origin is on record. A project's only job is also known
    /// by having a built-in template's name, since a line changes only if it is as the template
    /// writes it.
    pub fn all(files: &Files, jobs: &[String], stages: &'static [StageKind]) -> Result<Vec<Self>> {
        let mut origins = Origin::all(files.folder)?;
        if let ([], [job]) = (origins.as_slice(), jobs)
            && let Ok(template) = Template::built_in(job)
        {
            let mut origin = Origin {
                template: job.clone(),
                job: job.clone(),
                settings: Map::from_iter([
                    ("job".into(), json!(job)),
                    ("mail_to".into(), json!([])),
                ]),
                ..Origin::default()
            };
            let mut project = files.document(PROJECT_FILE)?;
            let sources = template.sources.keys();
            let sources = sources.filter(|name| item(&project, &["sources", name]).is_some());
            origin.sources = sources.map(|name| (name.clone(), json!([]))).collect();
            origin.take_fields(&template, &mut project)?;
            origins.push(origin);
        }
        let mut all = Vec::new();
        for origin in origins {
            let Ok(template) = Template::built_in(&origin.template) else {
                continue;
            };
            let mut own = template
                .files_in("jobs")
                .map(|(name, _)| name)
                .chain([&*origin.job]);
            let is_there = own.any(|name| jobs.iter().any(|job| job == name));
            drop(own);
            if is_there {
                all.push(Self {
                    first_settings: origin.filler(&template, stages).settings,
                    origin,
                    template,
                    stages,
                });
            }
        }
        Ok(all)
    }

    pub fn value(&self, name: &str) -> Value {
        let settings = self.origin.filler(&self.template, self.stages).settings;
        settings.get(name).cloned().unwrap_or_default()
    }

    /// Whether its own files depend on the setting.
    pub fn uses(&self, name: &str) -> bool {
        let value = self.value(name);
        let render = |value| self.render(&self.origin, name, value).ok();
        render(&value) != render(&another(&value))
    }

    /// Returns the files that this changes.
    pub fn set(&mut self, name: &str, value: &Value, files: &mut Files) -> Result<Vec<String>> {
        let mut before = self.value(name);
        let new = self.render(&self.origin, name, value)?;
        self.require_own_steps(name, &before, value)?;
        // The user may have changed the lines since they were written with this value.
        if before == *value && self.render(&self.origin, name, &another(value)).is_ok() {
            before = another(value);
        }
        let old = self.render(&self.origin, name, &before)?;
        let is_lost = |file: &String| file.starts_with("jobs/") && !new.contains_key(file);
        let ledgers =
            |files: &BTreeMap<String, String>| files[PROJECT_FILE].matches(LEDGER).count();
        if self.value(name) != *value && (old.keys().any(is_lost) || ledgers(&old) != ledgers(&new))
        {
            return Err(Error::usage(format!(
                "`{name}` decides which jobs and ledgers the project has"
            ))
            .fix("make another project with `marketkit new`"));
        }
        let (mut changed, mut left) = (Vec::new(), String::new());
        for (file, text) in new
            .iter()
            .filter(|(file, text)| old.get(*file) != Some(text))
        {
            let merged = match (old.get(file), files.text(file)) {
                (None, Err(_)) => Ok(text.clone()),
                (None, Ok(own)) if own.lines().eq(text.lines()) => Ok(own),
                (None, Ok(_)) => Err(format!("\nmove {file} away, since the job needs that name")),
                (Some(old), own) => merge(file, old, &own.unwrap_or_default(), text),
            };
            match merged {
                Ok(merged) => changed.extend(files.put(file, merged).then(|| file.clone())),
                Err(edits) => left.push_str(&edits),
            }
        }
        if !left.is_empty() {
            return Err(Error::usage(format!(
                "`{name}` goes in lines that are no longer as the template writes them"
            ))
            .fix(format!(
                "make the change yourself, then repeat this command{left}"
            )));
        }
        self.origin.settings.insert(name.into(), value.clone());
        files.put(&self.origin.path(), self.origin.text()?);
        Ok(changed)
    }

    /// Makes fields of the columns that its settings now name, as `new` does, and of no others.
    pub fn follow_columns(&self, project: &Project, files: &mut Files) -> Result<()> {
        let settings = self.origin.filler(&self.template, self.stages).settings;
        for (name, source) in &self.template.sources {
            let name = self.origin.renames.get(name).unwrap_or(name);
            let is_changed = |key: &String| settings.get(key) != self.first_settings.get(key);
            let spec = project.sources().get(name);
            let Some(spec) = spec.filter(|_| source.fields_from.keys().any(is_changed)) else {
                continue;
            };
            let fetched = sample_remote(spec)?;
            let first = match &fetched {
                Some(fetched) => fetched.first().map(|file| file.to_path_buf()),
                None => list_files(&project.root, spec)?.files.into_iter().next(),
            };
            let Some(first) = first else { continue };
            let reader = Reader {
                source: name,
                spec,
                layouts: &project.layouts,
                folder: "",
                timezone: project.timezone,
                today: chrono::Utc::now().date_naive(),
            };
            let kind = source.kind()?;
            let is_free = |column: &String| {
                let mut fixed = spec
                    .columns()
                    .filter(|(field, _)| kind.fields.contains_key(*field));
                !kind.fields.contains_key(column)
                    && !column.starts_with('_')
                    && fixed.all(|(_, taken)| taken != column)
            };
            let columns = sample_values(reader, &kind, &first)?
                .into_iter()
                .map(|own| own.0);
            let columns: Vec<String> = columns.filter(is_free).collect();
            let [before, now] = [&self.first_settings, &settings].map(|settings| {
                let named = source.named_columns(|name| settings.get(name), &columns);
                BTreeMap::from_iter(named.into_iter().rev())
            });
            for column in &columns {
                let path = ["sources", name, "fields", column];
                let field = now
                    .get(column)
                    .map(|kind| json!({ "type": kind, "column": column, "if_empty": "keep" }));
                if before.get(column) != now.get(column) {
                    files.assign(PROJECT_FILE, &path, field.as_ref())?;
                }
            }
            let [before, now] = [&self.first_settings, &settings]
                .map(|settings| source.planning_column(|name| settings.get(name), &columns));
            if before != now {
                let path = ["sources", name, "planned_unless"];
                files.assign(PROJECT_FILE, &path, now.map(|now| json!(now)).as_ref())?;
            }
        }
        Ok(())
    }

    /// A step that it shares with another job is in that job's file, where it cannot change for
    /// this one alone.
    fn require_own_steps(&self, name: &str, before: &Value, value: &Value) -> Result<()> {
        let size = |origin: &Origin| {
            let (old, new) = (
                self.render(origin, name, before)?,
                self.render(origin, name, value)?,
            );
            let of_file = |(file, text): (&String, &String)| {
                changed_lines(file, old.get(file).map_or("", String::as_str), text)
            };
            Ok::<usize, Error>(new.iter().map(of_file).sum())
        };
        let alone = Origin {
            reused: BTreeSet::new(),
            ..self.origin.clone()
        };
        if size(&alone)? <= size(&self.origin)? {
            return Ok(());
        }
        Err(Error::usage(format!(
            "`{name}` changes a step that the job `{}` takes from another job",
            self.origin.job
        ))
        .fix(format!(
            "set it for that job, which `marketkit check` shows, or add the template again with --set {name}=VALUE"
        )))
    }

    /// What the template writes with this `value` of the setting.
    fn render(
        &self,
        origin: &Origin,
        name: &str,
        value: &Value,
    ) -> Result<BTreeMap<String, String>> {
        let mut filler = origin.filler(&self.template, self.stages);
        filler.settings.insert(name.into(), value.clone());
        filler.fresh_id = LEDGER.into();
        let job = filler.fill(self.template.file("job.toml").unwrap_or_default())?;
        let additions = Renamer::new(&job, &origin.renames, self.stages)?
            .additions(&filler.additions(&self.template)?, &origin.renames)?;
        let files = origin.files(&self.template, &filler)?.into_iter();
        Ok(files.chain([(PROJECT_FILE.into(), additions)]).collect())
    }
}

/// A value of the same kind, to find the lines that depend on a setting.
fn another(value: &Value) -> Value {
    match value {
        Value::Bool(truth) => json!(!truth),
        Value::Number(number) => json!(number.as_i64().unwrap_or(0).wrapping_add(1)),
        Value::Array(items) => match items.split_last() {
            Some((last, rest)) => rest.iter().cloned().chain([another(last)]).collect(),
            None => json!(["1"]),
        },
        other => json!(format!("1{}", other.as_str().unwrap_or_default())),
    }
}
