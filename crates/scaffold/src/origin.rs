//! How a job was made from its template, so that it can follow when a setting changes, or a
//! source gains or loses a field.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use marketkit_core::{Error, Result, StageKind, words};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml_edit::DocumentMut;

use crate::Template;
use crate::draft::{Draft, read, write};
use crate::loan::Loans;
use crate::merge::merge;
use crate::rename::{self, Renamer, Renames};
use crate::render::Filler;

const FOLDER: &str = ".origins";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub template: String,
    pub job: String,
    pub settings: Map<String, Value>,
    /// The fields of each source, under the template's name for it.
    pub sources: Map<String, Value>,
    /// For a job that was added: the names that it changed, and the steps that the project already
    /// had.
    pub renames: Renames,
    pub reused: BTreeSet<String>,
    /// The sources that it makes from another job's tables.
    #[serde(default, skip_serializing_if = "Loans::is_empty")]
    pub loans: Loans,
}

impl Origin {
    pub fn new(template: &Template, job: &str, filler: &Filler) -> Self {
        Self {
            template: template.name.clone(),
            job: job.into(),
            settings: filler.settings.clone(),
            sources: filler.sources.clone(),
            renames: Renames::new(),
            reused: BTreeSet::new(),
            loans: Loans::new(),
        }
    }

    /// Those of the project in `folder`, in the order of their jobs' names.
    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for file in fs::read_dir(folder.join(FOLDER))
            .into_iter()
            .flatten()
            .flatten()
        {
            all.extend(serde_json::from_str(&read(&file.path())?).ok());
        }
        all.sort_by(|a, b| a.job.cmp(&b.job));
        Ok(all)
    }

    pub fn path(&self) -> String {
        format!("{FOLDER}/{}.json", self.job)
    }

    /// With the defaults of the settings that the template has gained since.
    pub fn filler(&self, template: &Template, stages: &'static [StageKind]) -> Filler {
        let defaults = template.settings.iter();
        let defaults = defaults.map(|(name, setting)| (name.clone(), setting.default.clone()));
        Filler {
            settings: defaults.chain(self.settings.clone()).collect(),
            sources: self.sources.clone(),
            stages,
            fresh_id: String::new(),
        }
    }

    /// The path and text of each job and query.
    pub fn files(&self, template: &Template, filler: &Filler) -> Result<Vec<(String, String)>> {
        let own = template
            .file("job.toml")
            .map(|text| (self.job.as_str(), text));
        let mut files = Vec::new();
        for (name, text) in own.into_iter().chain(template.files_in("jobs")) {
            let job = filler.fill(text)?;
            if job.trim().is_empty() {
                continue;
            }
            let kept = rename::without_steps(&job, &self.reused)?;
            if name != self.job && kept != job && !rename::has_steps(&kept)? {
                continue;
            }
            let renamer = Renamer::new(&job, &self.renames, filler.stages)?;
            let mut renamed = renamer.job(&kept)?;
            for (source, loan) in self.loans.iter().filter(|_| name == self.job) {
                let table = self.renames.get(source).unwrap_or(source);
                renamed = format!(
                    "{}\n\n{}",
                    renamed.trim_end(),
                    loan.steps(source, table, filler, &[])?
                );
            }
            let path = format!("jobs/{name}.toml");
            files.push((
                self.renames.get(&path).cloned().unwrap_or(path),
                filler.job_file(&renamed),
            ));
            let unused = if kept == job {
                BTreeSet::new()
            } else {
                &rename::query_files(&job)? - &rename::query_files(&kept)?
            };
            for (name, text) in filler
                .queries(template, &job)?
                .into_iter()
                .filter(|(name, _)| !unused.contains(*name))
            {
                files.push((
                    rename::query_path(name, &self.renames),
                    renamer.query(&text)?,
                ));
            }
        }
        Ok(files)
    }

    /// A template from outside may be gone or changed later, so its jobs stay as they were written.
    pub fn keep(&self, template: &Template, draft: &mut Draft) -> Result<()> {
        if template.is_from_outside {
            Ok(())
        } else {
            draft.create(&self.path(), &self.text()?)
        }
    }

    pub fn text(&self) -> Result<String> {
        Ok(format!("{}\n", serde_json::to_string(self)?))
    }

    /// Takes the fields that `project` has now, and sets what `--map` would have. Returns those
    /// that came or went.
    pub fn take_fields(
        &mut self,
        template: &Template,
        project: &mut DocumentMut,
    ) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for (name, known) in &mut self.sources {
            let own_name = self.renames.get(name).unwrap_or(name);
            let source = project.get_mut("sources").and_then(|all| {
                all.as_table_like_mut()?
                    .get_mut(own_name)?
                    .as_table_like_mut()
            });
            let Some(source) = source else { continue };
            let fields = source
                .get("fields")
                .and_then(|fields| fields.as_table_like());
            let now: BTreeSet<String> = fields
                .iter()
                .flat_map(|fields| fields.iter())
                .map(|(name, _)| name.into())
                .collect();
            let before: BTreeSet<String> = serde_json::from_value(known.clone())?;
            let Some(kind) = template
                .sources
                .get(name)
                .filter(|_| now != before)
                .map(|own| own.kind())
                .transpose()?
            else {
                continue;
            };
            for (setting, field) in [
                ("key", &kind.key),
                ("value", &kind.value),
                ("event_time", &kind.event_time),
            ] {
                if let Some(field) = field.as_ref().filter(|field| {
                    now.contains(*field)
                        && !before.contains(*field)
                        && !source.contains_key(setting)
                }) {
                    source.insert(setting, toml_edit::value(field));
                }
            }
            let differing = now
                .symmetric_difference(&before)
                .filter(|field| kind.fields.contains_key(*field));
            changed.extend(differing.map(|field| format!("`{own_name}.{field}`")));
            *known = now.into_iter().collect();
        }
        Ok(changed)
    }
}

/// Changes the jobs and queries in `folder` to what `--map` would have written for the fields that
/// its sources have now, and keeps the user's edits. Returns a line for each job that it changed.
pub fn follow_fields(folder: &Path, stages: &'static [StageKind]) -> Result<Vec<String>> {
    let mut told = Vec::new();
    for mut origin in Origin::all(folder)? {
        // Loading the project says what is wrong with its settings.
        let Some(text) = read(&folder.join("marketkit.toml")).ok() else {
            break;
        };
        let Ok(mut project) = text.parse::<DocumentMut>() else {
            continue;
        };
        let template = Template::built_in(&origin.template)?;
        let before = origin.sources.clone();
        let changed = origin.take_fields(&template, &mut project)?;
        if changed.is_empty() || !folder.join(format!("jobs/{}.toml", origin.job)).exists() {
            continue;
        }
        let render = |sources: &Map<String, Value>| {
            let filler = Filler {
                sources: sources.clone(),
                ..origin.filler(&template, stages)
            };
            origin.files(&template, &filler).map(BTreeMap::from_iter)
        };
        let old = render(&before)?;
        let mut writes = Vec::new();
        for (name, new) in render(&origin.sources)?
            .into_iter()
            .filter(|(name, new)| old.get(name) != Some(new))
        {
            let merged = match (old.get(&name), read(&folder.join(&name))) {
                (None, Err(_)) => new,
                (_, Err(_)) => continue,
                (old, Ok(own)) => {
                    let old = old.map_or("", String::as_str);
                    merge(&name, old, &own, &new).map_err(|_| {
                        conflict(
                            &name,
                            &changed,
                            &diffy::create_patch(old, &new).to_string(),
                            &origin.job,
                        )
                    })?
                }
            };
            writes.push((name, merged));
        }
        if !writes.is_empty() {
            told.push(format!(
                "changed {} to go with the change of {}",
                words::list(writes.iter().map(|(name, _)| name)),
                words::list(&changed)
            ));
        }
        writes.extend(
            Some(("marketkit.toml".into(), project.to_string())).filter(|(_, new)| *new != text),
        );
        writes.push((origin.path(), origin.text()?));
        for (name, text) in writes {
            write(&folder.join(name), &text)?;
        }
    }
    Ok(told)
}

fn conflict(file: &str, fields: &[String], patch: &str, job: &str) -> Error {
    Error::usage(format!(
        "{file} must change with {}, in lines that you have edited:\n{}",
        words::list(fields),
        patch.trim_end()
    ))
    .fix(format!(
        "make that change yourself, then delete {FOLDER}/{job}.json"
    ))
}
