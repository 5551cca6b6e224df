//! A template on Python's frames and paths.

use std::collections::BTreeMap;
use std::path::PathBuf;

use marketkit::STAGES;
use marketkit_core::config;
use marketkit_core::prelude::*;
use marketkit_runner::{Engine, RunOptions};
use marketkit_scaffold::{Request, Run, Template, ensure, scratch};
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::frames::{Frames, Given, zone_of_times};
use crate::kept::Kept;
use crate::project::{Project, assignment};
use crate::stages::by_table;
use crate::work::perform;

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    map: BTreeMap<String, Option<String>>,
    as_of: Option<String>,
    /// The paths of sources, and the settings.
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// Makes the template's project in `dir`, or in a folder that lasts as long as the result, and runs
/// it. The `arguments` are JSON. Also returns what was decided.
#[pyfunction]
pub(crate) fn run(
    py: Python,
    template: String,
    dir: Option<PathBuf>,
    arguments: String,
    frames: Vec<Given>,
) -> PyResult<(Project, Vec<String>)> {
    let frames = Frames::take(frames)?;
    perform(py, &template.clone(), move |listener| {
        let options: Options = config::parse(serde_json::from_str(&arguments)?)?;
        let (found, frames) = (Template::find(&template, ".".as_ref())?, frames.read()?);
        let timezone = match options.others.contains_key("timezone") {
            true => None,
            false => zone_of_times(&frames)?,
        };
        let scratch = dir.is_none().then(scratch).transpose()?;
        let mut request = Request {
            template,
            folder: dir
                .or(scratch.as_ref().map(|own| own.path().into()))
                .unwrap_or_default(),
            base: ".".into(),
            data: Vec::new(),
            map: Vec::new(),
            set: Vec::new(),
            rust: None,
            stages: STAGES,
            now: marketkit::cli::now()?,
            ask: None,
        };
        let mut kept = fill(&mut request, &found, options.others, frames)?;
        let is_given = |name: &&str| {
            request
                .data
                .iter()
                .any(|own| own.split('=').next() == Some(name))
        };
        let given: Vec<&str> = found
            .sources
            .keys()
            .map(String::as_str)
            .filter(is_given)
            .collect();
        for (source, fields) in by_table(options.map, &given)? {
            (request.map).extend(
                fields
                    .iter()
                    .map(|(field, column)| format!("{source}.{field}={column}")),
            );
        }

        let written = ensure(&request, &found, timezone)?;
        kept.commit();
        written
            .decisions
            .iter()
            .for_each(|line| listener.note(line));
        if !written.servers.is_empty() {
            let cause = format!(
                "the template has the project talk to {}, so it is not run",
                words::list(&written.servers)
            );
            return Err(Error::usage(cause).fix(
                "give `dir=`, read the project's files there, and then use `Project(dir).run()`",
            ));
        }
        let mut last = request.folder.clone();
        for Run { folder, job, as_of } in written.runs {
            let project = marketkit_runner::Project::load(&folder, STAGES)?;
            if scratch.is_some() && !request.data.is_empty() && !project.file.privacy.is_empty() {
                return Err(Error::usage("this template spends a privacy budget, and a project that is thrown away would forget what was spent")
                    .fix("add `dir=`, and use that folder for every release from this data"));
            }
            if let Some(zone) = timezone.filter(|zone| *zone != project.timezone) {
                listener.warn(&format!(
                    "Days are counted in the project's zone, {}, and not in {zone}. For that, use another `dir=`.",
                    project.timezone
                ));
            }
            let as_of = options.as_of.clone().or(as_of);
            Engine::new(project, listener.observer()).run(&RunOptions {
                job,
                as_of,
                ..RunOptions::default()
            })?;
            last = folder;
        }
        Ok((Project::at(&last, scratch)?, listener.notes()))
    })
}

/// Gives `request` its data and settings, and writes the frames where it will find them.
fn fill(
    request: &mut Request,
    template: &Template,
    arguments: Map<String, Value>,
    frames: Vec<(String, DataFrame)>,
) -> Result<Kept> {
    for (name, value) in &arguments {
        match value {
            Value::String(path) if template.sources.contains_key(name) => {
                request.data.push(format!("{name}={path}"))
            }
            _ if template.sources.contains_key(name) => {
                return Err(
                    Error::usage(format!("`{name}` is neither a frame nor a path"))
                        .fix("give one frame, or a file, a folder or a glob")
                        .about(name),
                );
            }
            _ => request.set.push(assignment(name, value)?),
        }
    }
    let mut kept = Kept::new(&request.folder);
    for (name, rows) in frames {
        if !template.sources.contains_key(&name) {
            let cause = format!("the template has no source {}", words::quoted(&name));
            return Err(Error::usage(cause).fix(words::suggest(&name, template.sources.keys())));
        }
        let file = kept.put(&template.name, &name, rows)?;
        request.data.push(format!("{name}={}", file.display()));
        // A frame is all of its source, so the rows of an earlier one go.
        request.set.push(format!("{name}.overwritten=drop"));
    }
    Ok(kept)
}
