//! `marketkit add`: a second template's job in a project.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use marketkit_core::{Error, Result, words};
use marketkit_runner::{Project, Reach};
use regex::{Captures, Regex};

use crate::draft::Draft;
use crate::origin::Origin;
use crate::render::Filler;
use crate::settings::Choices;
use crate::source::{self, Source};
use crate::{Request, Run, Scaffolded, Template, outside, schemas};

/// Old names and new.
pub(crate) type Renames = BTreeMap<String, String>;

/// Adds the template's job. A source or a step that means the same as the project's is reused, and
/// any other name that is taken gets the job's as a prefix.
pub fn add(request: &Request) -> Result<Scaffolded> {
    let (template, project) =
        (Template::find(&request.template, &request.base)?, Project::load(&request.folder, request.stages)?);
    if template.parts.is_some() || template.file("job.toml").is_none() {
        let what = if template.parts.is_some() { "each party of" } else { "with its several jobs," };
        return Err(Error::usage(format!("{what} `{}` is a project of its own", template.name))
            .fix("make it with `marketkit new`"));
    }
    let choices = Choices::new(request, &template, &[])?;
    if let Some(key) = choices.project.keys().find(|key| !["mail_to", "schedule"].contains(&key.as_str())) {
        return Err(
            Error::usage(format!("`{key}` is a setting of the whole project")).fix("change it in marketkit.toml")
        );
    }
    let numbered = (2..).map(|number| format!("{}-{number}", template.name));
    let job = [template.name.clone()]
        .into_iter()
        .chain(numbered)
        .find(|name| project.job_names().all(|taken| taken != name))
        .unwrap_or_default();
    let mut filler = Filler::new(&job, &choices, request.stages);

    let steps = project.steps();
    let of_steps = steps.iter().flat_map(|step| step.tables.iter().map(String::as_str).chain([step.name]));
    let taken: BTreeSet<&str> =
        of_steps.chain(project.sources().keys().map(String::as_str)).chain(project.alert_names()).collect();
    let free =
        |name: &str| if taken.contains(name) { format!("{}_{name}", job.replace('-', "_")) } else { name.into() };

    // The template alone, under its own names, shows which of its steps the project already has.
    let (mut draft, alone) = (Draft::new()?, Draft::new()?);
    draft.add_layouts(&request.folder, &template)?;
    let (mut reused, mut renames, mut decisions) = (BTreeSet::new(), Renames::new(), Vec::new());
    let (mut sources, mut stand_ins) = (String::new(), String::new());
    let mut fitting = Vec::new();
    for (name, template_source) in &template.sources {
        let kind = template_source.kind()?;
        fitting.extend(project.sources().get(name).filter(|own| kind.is_met_by(own)).map(|_| name.as_str()));
    }
    // Simulated rows never join real ones.
    let is_real = |name: &&str| !marketkit_runner::is_simulated(&request.folder, &project.sources()[*name]);
    if !choices.given().is_empty() || fitting.iter().any(is_real) {
        fitting.retain(is_real);
    }
    let chosen = template.chosen_sources(&choices.given(), &fitting)?;
    let is_simulated = choices.given().is_empty()
        && chosen.iter().all(|(name, source)| {
            (source.optional && !template.one_of.contains(name)) || !fitting.contains(&name.as_str())
        });
    let names = &chosen.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>();
    for &(name, template_source) in &chosen {
        let source = Source {
            name,
            template: template_source,
            choices: &choices.sources[name],
            settings: &choices.template,
            chosen: names,
        };
        stand_ins.push_str(&format!("[sources.{name}]\npath = \"data\"\n"));
        let (own, has_fields) = (project.sources().get(name), !is_simulated && fitting.contains(&name.as_str()));
        let sample = template_source.sample.replace(name, &free(name));
        let proposal = (source.choices.path.is_some() || !has_fields)
            .then(|| source.propose(request, project.timezone, &sample, &mut draft))
            .transpose()?;
        match proposal.filter(|proposal| !has_fields || own.is_none_or(|own| own.path != proposal.spec.path)) {
            Some(proposal) => {
                choices.require_settings(&template, &proposal.other_columns)?;
                filler.add_source(name, &proposal.spec);
                sources.push_str(&source::to_toml(&free(name), &proposal)?);
                decisions.extend(source::describe(&free(name), &source, &proposal)?);
                renames.insert(name.clone(), free(name));
            }
            None => {
                own.into_iter().for_each(|own| filler.add_source(name, own));
                reused.insert(name.clone());
            }
        }
    }
    let job_text = filler.job(&template)?;
    let queries = filler.queries(&template, &job_text)?;
    alone.show("marketkit.toml", &stand_ins)?;
    alone.show("jobs/alone.toml", &job_text)?;
    queries.iter().try_for_each(|(name, text)| alone.show(&format!("sql/{name}.sql"), text))?;
    let alone = alone.check(request.stages)?;
    let wanted = alone.steps();
    let mut same: Vec<_> = wanted.iter().filter(|step| steps.contains(step)).collect();
    // A table is the same only if all its writers are, here and in the project, and so is all that they read.
    while let Some(differs) = same.iter().position(|step| {
        let is_same = |table: &str| {
            let mut writers =
                wanted.iter().chain(&steps).filter(|writer| writer.tables.iter().any(|own| own == table)).peekable();
            if writers.peek().is_some() {
                wanted.iter().any(|writer| writer.tables.iter().any(|own| own == table))
                    && writers.all(|writer| same.contains(&writer))
            } else {
                reused.contains(table)
            }
        };
        !step.reads.iter().copied().chain(step.tables.iter().map(String::as_str)).all(is_same)
    }) {
        same.remove(differs);
    }
    for step in &wanted {
        let names = step.tables.iter().map(String::as_str).chain([step.name]);
        if same.contains(&step) {
            reused.extend(names.map(str::to_owned));
        } else {
            renames.extend(names.map(|name| (name.to_owned(), free(name))));
        }
    }
    if wanted.iter().all(|step| reused.contains(step.name)) {
        return Err(Error::usage(format!("the project already has every step of `{}`", template.name))
            .fix("give other data with --data, or other settings with --set"));
    }
    let alerts = filler.additions(&template)?;
    renames.extend(blocks(&alerts).filter_map(|block| name_in(&block)).map(|name| (name.clone(), free(&name))));
    decisions.extend((!reused.is_empty()).then(|| format!("reused: {}", words::list(&reused))));
    decisions.extend(
        renames
            .iter()
            .filter(|(old, new)| old != new)
            .map(|(old, new)| format!("{old} is taken, so this job's is {new}")),
    );

    copy_project(&request.folder, &draft)?;
    let origin = Origin { renames: renames.clone(), reused, ..Origin::new(&template, &job, &filler) };
    origin.files(&template, &filler)?.iter().try_for_each(|(name, text)| draft.create(name, text))?;
    origin.keep(&template, &mut draft)?;
    schemas::files(request.stages)
        .iter()
        .try_for_each(|(name, text)| draft.create_if_absent(&request.folder, name, text))?;
    let (path, addition) =
        (request.folder.join("marketkit.toml"), format!("\n{}\n", (sources + &rename(&alerts, &renames)).trim_end()));
    draft.show("marketkit.toml", &(read(&path)? + &addition))?;
    let (drafted, Reach { files, servers }) = (draft.check(request.stages)?, project.reach());
    let servers = template
        .is_from_outside
        .then(|| outside::judge(&drafted, &[files, servers, choices.servers()].concat()))
        .transpose()?;
    crate::consent::require(request, &template, &drafted)?;
    draft.write(&request.folder)?;
    let appended =
        fs::File::options().append(true).open(&path).and_then(|mut file| file.write_all(addition.as_bytes()));
    appended.map_err(|error| Error::io("write", &path, error))?;
    drafted.start_ledgers_in(&request.folder, &filler.fresh_id)?;
    let runs = vec![Run { folder: request.folder.clone(), job: None, as_of: None }];
    Ok(Scaffolded { job, decisions, runs, servers: servers.unwrap_or_default() })
}

/// A TOML text cut before each `[[table]]`. A comment goes with the table below it.
pub(crate) fn blocks(text: &str) -> impl Iterator<Item = String> {
    let mut blocks: Vec<String> = Vec::new();
    for paragraph in text.split_inclusive("\n\n") {
        match blocks.last_mut() {
            Some(block) if !paragraph.lines().any(|line| line.starts_with("[[")) => block.push_str(paragraph),
            _ => blocks.push(paragraph.into()),
        }
    }
    blocks.into_iter()
}

pub(crate) fn name_in(block: &str) -> Option<String> {
    Some(block.lines().find_map(|line| line.strip_prefix("name = \""))?.split('"').next()?.into())
}

/// Replaces names where they stand for tables: as a whole TOML string, a query's file, or after FROM or JOIN.
/// A column or a parameter may have a table's name, and keeps it.
pub(crate) fn rename(text: &str, renames: &Renames) -> String {
    let Ok(name) = Regex::new(r#"(\bfrom |\bjoin |"sql/)(\w+)|"(\w+)""#) else { return text.into() };
    let new = |old: &str| {
        let of_check = || Some(renames.get(&format!("check_{old}"))?.replace(&format!("check_{old}"), old));
        renames.get(old).cloned().or_else(of_check).unwrap_or_else(|| old.into())
    };
    let replace = |found: &Captures| match found.get(3) {
        Some(whole) => format!("\"{}\"", new(whole.as_str())),
        None => format!("{}{}", &found[1], new(&found[2])),
    };
    let is_kept = |line: &str| {
        let keys = [
            "#",
            "--",
            "{",
            "stage ",
            "stages ",
            "description ",
            "title ",
            "job ",
            "on ",
            "subject ",
            "say ",
            "chart ",
        ];
        keys.iter().any(|start| line.trim_start().starts_with(start))
    };
    text.split_inclusive('\n')
        .map(|line| if is_kept(line) { line.into() } else { name.replace_all(line, replace) })
        .collect()
}

/// Shows the draft the project's jobs and queries, so that the new job is checked among them.
fn copy_project(folder: &Path, draft: &Draft) -> Result<()> {
    let is_generated = |entry: &walkdir::DirEntry| {
        entry.depth() == 1
            && ["warehouse", "reports", "data", "target", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    for entry in walkdir::WalkDir::new(folder)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| !is_generated(entry))
        .flatten()
    {
        if entry.file_type().is_file()
            && entry.path().extension().is_some_and(|extension| extension == "toml" || extension == "sql")
        {
            draft.show(
                &entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy(),
                &read(entry.path())?,
            )?;
        }
    }
    Ok(())
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| Error::io("read", path, error))
}
