//! `marketkit set`: changing a project's settings in its files.

mod files;
mod jobs;

use std::collections::BTreeMap;
use std::path::Path;

use marketkit_core::{Error, Result, StageKind, words};
use marketkit_runner::{Engine, Progress, Project, toml_files};
use serde_json::Value;

use crate::draft::Draft;
use crate::render::toml_text;
use crate::settings::{COMMON_SETTINGS, PROJECT_SETTINGS, split, value_of};
use crate::source::locate;
use files::{Files, item};
use jobs::Made;

const PROJECT_FILE: &str = "marketkit.toml";

/// Makes all the `assignments`, each as `KEY=VALUE`, in the project in `folder`, or none of them.
/// Returns a line for each thing that it did.
pub fn set(
    folder: &Path,
    assignments: &[String],
    stages: &'static [StageKind],
) -> Result<Vec<String>> {
    if !folder.join(PROJECT_FILE).is_file() {
        return Project::load(folder, stages).map(|_| Vec::new());
    }
    let files = Files {
        folder,
        changed: BTreeMap::new(),
    };
    let jobs = toml_files(&folder.join("jobs"))?;
    let mut change = Change {
        made: Made::all(&files, &jobs, stages)?,
        jobs,
        files,
        told: Vec::new(),
        stages,
    };
    assignments
        .iter()
        .try_for_each(|assignment| change.assign(assignment))
        .and_then(|()| change.check())
        .map_err(|error| error.within("nothing was changed"))?;
    change.files.write().map(|()| change.told)
}

struct Change<'a> {
    files: Files<'a>,
    jobs: Vec<String>,
    made: Vec<Made>,
    told: Vec<String>,
    stages: &'static [StageKind],
}

impl Change<'_> {
    fn assign(&mut self, assignment: &str) -> Result<()> {
        marketkit_runner::refuse_secrets(assignment)?;
        let (key, text) = split("set", assignment, '=', "KEY=VALUE")?;
        let (key, text) = (
            key.trim(),
            if text.trim().is_empty() {
                text
            } else {
                text.trim()
            },
        );
        let (owner, name) = key
            .split_once('.')
            .map_or((None, key), |(owner, name)| (Some(owner), name));
        let holders: Vec<usize> = (0..self.made.len())
            .filter(|&index| {
                let Made {
                    origin, template, ..
                } = &self.made[index];
                template.settings.contains_key(name) && owner.is_none_or(|job| job == origin.job)
            })
            .collect();
        let common = COMMON_SETTINGS.iter().position(|(own, _)| *own == name);
        let value = Some(value_of(name, text, None)).filter(|_| !text.is_empty());
        match (name, common) {
            _ if !holders.is_empty() => self.set_in_jobs(holders, name, text),
            ("schedule", _) => {
                let job = only("job", owner, &self.jobs, name)?;
                let path = &["schedule", "cron"][..if value.is_some() { 2 } else { 1 }];
                self.write(key, &format!("jobs/{job}.toml"), path, value)
            }
            ("path", _) => {
                let source = only("source", owner, &self.sources()?, name)?;
                let path =
                    (!text.is_empty()).then(|| locate(".".as_ref(), self.files.folder, text));
                let path = path.transpose()?.map(Value::from);
                self.write(key, PROJECT_FILE, &["sources", &source, name], path)
            }
            ("mail_to", _) if owner.is_none() => {
                let value = value_of(name, text, None);
                for made in self.made.iter_mut().filter(|made| made.uses(name)) {
                    made.set(name, &value, &mut self.files)?;
                }
                self.write(
                    key,
                    PROJECT_FILE,
                    &["mail", "allowed_recipients"],
                    Some(value),
                )
            }
            ("smtp_server", _) if owner.is_none() => {
                self.write(key, PROJECT_FILE, &["mail", "server"], value)
            }
            (_, Some(..PROJECT_SETTINGS)) if owner.is_none() => {
                self.write(key, PROJECT_FILE, &[name], value)
            }
            (_, Some(PROJECT_SETTINGS..)) | ("max_reject_share", _) => {
                let mut sources = self.sources()?;
                if owner.is_some() {
                    sources = vec![only("source", owner, &sources, name)?];
                }
                sources.iter().try_for_each(|source| {
                    let path = ["sources", source, name];
                    self.write(
                        &format!("{source}.{name}"),
                        PROJECT_FILE,
                        &path,
                        value.clone(),
                    )
                })
            }
            _ => Err(self.unknown(key, name)),
        }
    }

    fn set_in_jobs(&mut self, mut holders: Vec<usize>, name: &str, text: &str) -> Result<()> {
        let users = holders.iter().copied();
        let users: Vec<usize> = users.filter(|&own| self.made[own].uses(name)).collect();
        if !users.is_empty() {
            let jobs = users.iter().map(|&own| self.made[own].origin.job.clone());
            only("job", None, &jobs.collect::<Vec<_>>(), name)?;
            holders = users;
        }
        for index in holders {
            let made = &mut self.made[index];
            let default = &made.template.settings[name].default;
            let value = match text {
                "" if !default.is_array() => default.clone(),
                _ => value_of(name, text, Some(default)),
            };
            let changed = made.set(name, &value, &mut self.files)?;
            let setting = format!("{}.{name} = {}", made.origin.job, toml_text(&value));
            self.told.push(match changed.as_slice() {
                [] if made.uses(name) => format!("{setting}, as it already was"),
                [] => format!("{setting}, which no step of the job depends on"),
                files => format!("{setting}, in {}", words::list(files)),
            });
        }
        Ok(())
    }

    /// Sets or removes one key of a file.
    fn write(&mut self, key: &str, file: &str, path: &[&str], value: Option<Value>) -> Result<()> {
        let document = self.files.document(file)?;
        let old = item(&document, path)
            .and_then(|old| old.as_value())
            .cloned();
        let old = old.map_or(String::new(), |old| {
            format!(" (was {})", old.decorated("", ""))
        });
        let setting = value.as_ref().map_or(format!("{key} is unset"), |value| {
            format!("{key} = {}", toml_text(value))
        });
        self.told
            .push(if self.files.assign(file, path, value.as_ref())? {
                format!("{setting}{old}, in {file}")
            } else {
                format!("{setting}, as it already was")
            });
        Ok(())
    }

    fn sources(&self) -> Result<Vec<String>> {
        let project = self.files.document(PROJECT_FILE)?;
        let sources = project.get("sources").and_then(|all| all.as_table_like());
        let names = sources.into_iter().flat_map(|all| all.iter());
        Ok(names.map(|(name, _)| name.into()).collect())
    }

    fn unknown(&self, key: &str, name: &str) -> Error {
        let mut known: Vec<String> = COMMON_SETTINGS.map(|(name, _)| name.into()).into();
        known.push("path".into());
        for Made {
            origin, template, ..
        } in &self.made
        {
            let job =
                Some(&origin.job).filter(|_| key != name && template.settings.contains_key(name));
            let own = template.settings.keys();
            known.extend(own.map(|own| job.map_or(own.clone(), |job| format!("{job}.{own}"))));
        }
        known.sort();
        known.dedup();
        let is_common = known.iter().any(|own| own == name);
        let has_job = known.iter().any(|own| own.contains('.'));
        let mut fix = words::suggest(if has_job && !is_common { key } else { name }, known);
        if !fix.starts_with("did") && self.made.len() < self.jobs.len() {
            fix.push_str(
                "; a job that was not made from a built-in template is changed in its file",
            );
        }
        Error::usage(format!("there is no setting {}", words::quoted(key))).fix(fix)
    }

    /// Passes what `marketkit check` would, or what it would refuse just as it did before.
    fn check(&mut self) -> Result<()> {
        let project = self.drafted()?;
        for made in &self.made {
            made.follow_columns(&project, &mut self.files)?;
        }
        let fault = |project: Result<Project>| {
            let checked = project.and_then(|own| Engine::new(own, |_: Progress| {}).check());
            checked.err()
        };
        let first_line = |error: &Error| error.cause.lines().next().map(str::to_owned);
        match fault(self.drafted()) {
            None => Ok(()),
            Some(error) => match fault(Project::load(self.files.folder, self.stages)) {
                Some(old) if first_line(&old) == first_line(&error) => {
                    self.told
                        .push(format!("warning: the project still has a fault: {error}"));
                    Ok(())
                }
                _ => Err(error),
            },
        }
    }

    /// The changed files, with the project's own data and warehouse.
    fn drafted(&self) -> Result<Project> {
        let draft = Draft::new()?;
        draft.show_project(self.files.folder)?;
        for (name, text) in &self.files.changed {
            draft.show(name, text)?;
        }
        draft.check_in(self.files.folder, self.stages)
    }
}

/// The one of `all` that `owner` names, or the only one, for the setting `name`.
fn only(kind: &str, owner: Option<&str>, all: &[String], name: &str) -> Result<String> {
    match (owner, all) {
        (Some(owner), _) if all.iter().any(|own| own == owner) => Ok(owner.into()),
        (Some(owner), _) => Err(Error::usage(format!(
            "there is no {kind} {}",
            words::quoted(owner)
        ))
        .fix(words::suggest(owner, all))),
        (None, [only]) => Ok(only.clone()),
        (None, []) => Err(Error::usage(format!("the project has no {kind}"))
            .fix("add one with `marketkit add TEMPLATE`")),
        (None, _) => {
            let keys: Vec<String> = all.iter().map(|own| format!("{own}.{name}")).collect();
            Err(Error::usage(format!(
                "the {kind}s {} each have `{name}`",
                words::list(all)
            ))
            .fix(format!("write {}", keys.join(" or "))))
        }
    }
}
