//! `marketkit new`.

use marketkit_core::{Result, Tz, calendar};
use serde_json::Value;

use crate::draft::Draft;
use crate::origin::Origin;
use crate::render::Filler;
use crate::settings::Choices;
use crate::source::{self, Source};
use crate::{Request, Run, Scaffolded, Template, outside, rust, schemas, template};

/// Writes a project from a template, or nothing at all.
pub fn new(request: &Request) -> Result<Scaffolded> {
    let template = Template::find(&request.template, &request.base)?;
    let choices = Choices::new(request, &template, &template.set)?;
    if let Some(parts) = template
        .parts
        .as_ref()
        .filter(|parts| parts.are_wanted(request))
    {
        return parts.write(request);
    }
    let timezone = choices
        .project
        .get("timezone")
        .and_then(Value::as_str)
        .map_or(Ok(Tz::UTC), calendar::parse_timezone)?;
    let mut filler = Filler::new(&template.name, &choices, request.stages);
    filler
        .settings
        .insert("timezone".into(), timezone.name().into());

    let mut draft = Draft::new()?;
    let mut decisions = Vec::new();
    draft.add_layouts(&request.folder, &template)?;
    let mut project = schemas::OF_PROJECT.to_owned()
        + &filler.fill(template::text("_project/marketkit.toml")?)?;
    let sources = template.chosen_sources(&choices.given(), &[])?;
    let chosen = &sources
        .iter()
        .map(|(name, _)| name.as_str())
        .collect::<Vec<_>>();
    for &(name, template_source) in &sources {
        let source = Source {
            name,
            template: template_source,
            choices: &choices,
            chosen,
        };
        let mut proposal =
            source.propose(request, timezone, &template_source.sample, &mut draft)?;
        proposal
            .spec
            .max_reject_share
            .take_if(|_| choices.project.contains_key("max_reject_share"));
        choices.require_settings(&template, name, &proposal.other_columns)?;
        filler.add_source(name, &proposal.spec);
        project.push_str(&source::to_toml(name, &proposal)?);
        decisions.extend(source::describe(name, &source, &proposal)?);
    }
    project.push_str(&filler.additions(&template)?);

    draft.create("marketkit.toml", &project)?;
    for (name, bytes) in &template.logos {
        if project.contains(name) {
            draft.create(name, bytes)?;
        }
    }
    let origin = Origin::new(&template, &template.name, &filler);
    let files = origin.files(&template, &filler)?;
    let written: Vec<&str> = files
        .iter()
        .filter_map(|(name, _)| name.strip_prefix("jobs/")?.strip_suffix(".toml"))
        .collect();
    files
        .iter()
        .try_for_each(|(name, text)| draft.create(name, text))?;
    origin.keep(&template, &mut draft)?;
    draft.create(
        "README.md",
        format!(
            "{}\n{}",
            template.file("README.md").unwrap_or_default(),
            template::text("_project/README.md")?
        ),
    )?;
    let built = if request.rust.is_some() {
        "/target/\n"
    } else {
        ""
    };
    draft.create(
        ".gitignore",
        template::text("_project/gitignore")?.to_owned() + built,
    )?;
    schemas::files(request.stages)
        .iter()
        .try_for_each(|(name, text)| draft.create(name, text))?;
    if !choices.given().is_empty() && !request.folder.join("data").exists() {
        draft.create("data/.gitkeep", "")?;
    }
    let drafted = draft.check(request.stages)?;
    let servers = template
        .is_from_outside
        .then(|| outside::judge(&drafted, &choices.servers()))
        .transpose()?;
    crate::consent::require(request, &template, &drafted)?;
    if let Some(origin) = &request.rust {
        rust::add_package(request, origin, &drafted, &mut filler, &mut draft)?;
    }
    draft.write(&request.folder)?;
    marketkit_runner::start_ledgers_in(&drafted, &request.folder, &filler.fresh_id)?;
    let as_of = template
        .sample_as_of
        .clone()
        .filter(|_| choices.given().is_empty());
    let runs = vec![Run {
        folder: request.folder.clone(),
        job: None,
        as_of,
    }];
    Ok(Scaffolded {
        jobs: written.into_iter().map(str::to_owned).collect(),
        decisions,
        runs,
        servers: servers.unwrap_or_default(),
    })
}
