//! `marketkit new`.

use marketkit_core::{Result, Tz, calendar};
use serde_json::{Map, Value};

use crate::draft::{Draft, render};
use crate::settings::Choices;
use crate::source::{self, Source};
use crate::{Request, Scaffolded, Template, template};

/// Writes a project from a template, or nothing at all.
pub fn new(request: &Request) -> Result<Scaffolded> {
    let template = Template::named(&request.template)?;
    let choices = Choices::new(request, &template)?;
    let timezone =
        choices.project.get("timezone").and_then(Value::as_str).map_or(Ok(Tz::UTC), calendar::parse_timezone)?;
    let mut settings = settings(&template, &choices);
    settings.insert("timezone".into(), timezone.name().into());

    let (mut draft, mut decisions) = (Draft::new()?, Vec::new());
    let mut project = render(template::text("_project/marketkit.toml")?, &settings)?;
    for (name, template_source) in &template.sources {
        let source = Source { name, template: template_source, choices: &choices.sources[name] };
        let mut proposal = source.propose(request, timezone, &template_source.sample, &mut draft)?;
        proposal.spec.max_reject_share.take_if(|_| choices.project.contains_key("max_reject_share"));
        project.push_str(&source::to_toml(name, &proposal)?);
        decisions.extend(source::describe(name, &source, &proposal)?);
    }
    project.push_str(&alerts(&template, &settings)?);

    draft.create("marketkit.toml", &project)?;
    draft.create(&format!("jobs/{}.toml", template.name), &job(&template, &settings)?)?;
    template.queries().try_for_each(|(name, text)| draft.create(&format!("sql/{name}.sql"), text))?;
    draft.create(
        "README.md",
        &format!("{}\n{}", template.file("README.md").unwrap_or_default(), template::text("_project/README.md")?),
    )?;
    draft.create(".gitignore", template::text("_project/gitignore")?)?;
    if choices.sources.values().all(|source| source.path.is_some()) && !request.folder.join("data").exists() {
        draft.create("data/.gitkeep", "")?;
    }
    draft.check(request.stages)?;
    draft.write(&request.folder)?;
    Ok(Scaffolded { job: template.name, decisions })
}

/// The values that a template's files can use.
pub(crate) fn settings(template: &Template, choices: &Choices) -> Map<String, Value> {
    let standard = [
        ("job".into(), template.name.as_str().into()),
        ("mail_to".into(), Value::Array(Vec::new())),
        ("max_reject_share".into(), 0.05.into()),
    ];
    standard.into_iter().chain(choices.project.clone()).chain(choices.template.clone()).collect()
}

pub(crate) fn job(template: &Template, settings: &Map<String, Value>) -> Result<String> {
    render(template.file("job.toml").unwrap_or_default(), settings)
}

pub(crate) fn alerts(template: &Template, settings: &Map<String, Value>) -> Result<String> {
    template.file("alerts.toml").map_or(Ok(String::new()), |text| Ok(format!("\n{}", render(text, settings)?)))
}
