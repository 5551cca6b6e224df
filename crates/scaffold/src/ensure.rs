//! One request that can be made again, as a notebook's cell is.

use std::collections::BTreeMap;

use marketkit_core::prelude::Tz;
use marketkit_core::{Error, Result, words};
use marketkit_runner::Project;
use serde::{Deserialize, Serialize};

use crate::draft::{read, write};
use crate::settings::split;
use crate::source::locate;
use crate::{Request, Run, Scaffolded, Template, add, new, scratch, set};

/// What was last asked of a template in a project.
#[derive(Serialize, Deserialize)]
struct Asked {
    data: BTreeMap<String, String>,
    map: BTreeMap<String, String>,
    set: BTreeMap<String, String>,
    was_added: bool,
}

/// Has the project hold the template's job with the request's settings: by `new`, by `add`, or where
/// it was asked before, by `set`. `timezone` is that of the data's times, which a project takes
/// unless the job is one that was added to it.
pub fn ensure(request: &Request, template: &Template, timezone: Option<Tz>) -> Result<Scaffolded> {
    let pairs = |arguments: &[String]| -> Result<BTreeMap<String, String>> {
        let pair = |text: &String| {
            split("a request", text, '=', "KEY=VALUE").map(|own| (own.0.into(), own.1.into()))
        };
        arguments.iter().map(pair).collect()
    };
    let (folder, name) = (&request.folder, &template.name);
    let record = folder.join(format!(".origins/{name}.asked"));
    let before = read(&record)
        .ok()
        .and_then(|text| serde_json::from_str::<Asked>(&text).ok());
    let exists = folder.join("marketkit.toml").exists();
    let was_added = exists && before.as_ref().is_none_or(|own| own.was_added);
    let own_zone = timezone.filter(|_| !was_added);
    let request = &Request {
        set: (own_zone.map(|zone| format!("timezone={zone}")).into_iter())
            .chain(request.set.clone())
            .collect(),
        ..request.clone()
    };
    let mut asked = Asked {
        data: pairs(&request.data)?,
        map: pairs(&request.map)?,
        set: pairs(&request.set)?,
        was_added,
    };
    for path in asked.data.values_mut() {
        *path = locate(&request.base, folder, path)?;
    }
    let mut written = match before {
        _ if !exists => new(request)?,
        Some(before) if (&before.data, &before.map) == (&asked.data, &asked.map) => {
            require_same_fields(request, template, &asked)?;
            change(request, template, &before, &asked)?
        }
        None if Project::load(folder, request.stages)?
            .job_names()
            .all(|job| job != name) =>
        {
            add(request)?
        }
        _ => {
            let cause = format!(
                "{} already has the job `{name}`, made from other data, other sources or another map",
                folder.display()
            );
            return Err(Error::usage(cause)
                .fix("use another folder, or open that project and run it as it is"));
        }
    };
    if exists {
        keep_to_own_jobs(
            &mut written,
            template,
            &Project::load(folder, request.stages)?,
        );
    }
    write(&record, serde_json::to_string(&asked)?)?;
    Ok(written)
}

/// Other templates' jobs keep the day that they were run for.
fn keep_to_own_jobs(written: &mut Scaffolded, template: &Template, project: &Project) {
    let own = template.files_in("jobs").map(|(name, _)| name);
    let own = Vec::from_iter(own.chain(written.jobs.iter().map(String::as_str)));
    if let [run] = written.runs.as_slice()
        && project.job_names().any(|job| !own.contains(&job))
    {
        let of_job = |job: &str| Run {
            folder: run.folder.clone(),
            job: Some(job.into()),
            as_of: run.as_of.clone(),
        };
        written.runs = (project.job_names().filter(|job| own.contains(job)))
            .map(of_job)
            .collect();
    }
}

/// A job that was made without a field would pass over its new column.
fn require_same_fields(request: &Request, template: &Template, asked: &Asked) -> Result<()> {
    let (project, scratch) = (Project::load(&request.folder, request.stages)?, scratch()?);
    let afresh = Request {
        folder: scratch.path().into(),
        ..request.clone()
    };
    // What only a new project would ask, this one has settled.
    let Ok(afresh) = new(&afresh).and_then(|_| Project::load(scratch.path(), request.stages))
    else {
        return Ok(());
    };
    for (name, path) in &asked.data {
        let own = project.sources().values().find(|own| own.path == *path);
        let (Some(own), Some(new), Some(source)) =
            (own, afresh.sources().get(name), template.sources.get(name))
        else {
            continue;
        };
        let kind = source.kind()?;
        let is_new =
            |field: &&String| kind.fields.contains_key(*field) && !own.fields.contains_key(*field);
        let added = Vec::from_iter(
            new.fields
                .keys()
                .filter(is_new)
                .map(|field| words::quoted(field)),
        );
        if !added.is_empty() {
            return Err(Error::usage(format!(
                "`{name}` now has {}, and the job in {} was made without",
                words::list(added),
                request.folder.display()
            ))
            .fix("use another folder, which gets a job that reads them"));
        }
    }
    Ok(())
}

/// A setting that is no longer asked for goes back to its default.
fn change(
    request: &Request,
    template: &Template,
    before: &Asked,
    now: &Asked,
) -> Result<Scaffolded> {
    let dropped = before.set.keys().filter(|key| !now.set.contains_key(*key));
    let changed = (now.set.iter()).filter(|(key, value)| before.set.get(*key) != Some(value));
    let assignment = |(key, value): (&String, String)| match template.settings.contains_key(key) {
        true => format!("{}.{key}={value}", template.name),
        false => format!("{key}={value}"),
    };
    // An empty value would empty a list.
    let default = |key: &String| {
        let own = template.settings.get(key).map(|own| &own.default);
        own.filter(|own| own.is_array())
            .map_or(String::new(), ToString::to_string)
    };
    let assignments: Vec<String> = (dropped.map(|key| (key, default(key))))
        .chain(changed.map(|(key, value)| (key, value.clone())))
        .map(assignment)
        .collect();
    Ok(Scaffolded {
        jobs: vec![template.name.clone()],
        decisions: match assignments.is_empty() {
            true => Vec::new(),
            false => set(&request.folder, &assignments, request.stages)?,
        },
        runs: vec![Run {
            folder: request.folder.clone(),
            job: None,
            as_of: template
                .sample_as_of
                .clone()
                .filter(|_| now.data.is_empty()),
        }],
        servers: Vec::new(),
    })
}
