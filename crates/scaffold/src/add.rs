//! `marketkit add`: a second template's job in a project.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;

use marketkit_core::{Error, Result, words};
use marketkit_runner::{Project, Reach, StepOutline};

use crate::draft::{Draft, read};
use crate::loan::{Loan, Loans};
use crate::origin::Origin;
use crate::rename::{self, Renamer, Renames};
use crate::render::Filler;
use crate::settings::Choices;
use crate::source::{self, Source};
use crate::toml_file::TomlFile;
use crate::{Request, Run, Scaffolded, Template, outside, schemas};

/// Adds the template's job. A source or a step that means the same as the project's is reused, and
/// any other name that is taken gets the job's as a prefix.
pub fn add(request: &Request) -> Result<Scaffolded> {
    let template = Template::find(&request.template, &request.base)?;
    let project = Project::load(&request.folder, request.stages)?;
    if template.parts.is_some() || template.file("job.toml").is_none() {
        let cause = match template.parts {
            Some(_) => format!("each party of `{}` is a project of its own", template.name),
            None => format!(
                "`{}` has several jobs, so it is a project of its own",
                template.name
            ),
        };
        return Err(Error::usage(cause).fix("make it with `marketkit new`"));
    }
    let choices = Choices::new(request, &template, &[])?;
    if let Some(key) = choices
        .project
        .keys()
        .find(|key| !["mail_to", "schedule"].contains(&key.as_str()))
    {
        return Err(
            Error::usage(format!("`{key}` is a setting of the whole project"))
                .fix("change it in marketkit.toml"),
        );
    }
    let numbered = (2..).map(|number| format!("{}-{number}", template.name));
    let job = [template.name.clone()]
        .into_iter()
        .chain(numbered)
        .find(|name| project.job_names().all(|taken| taken != name))
        .unwrap_or_default();

    let steps = project.steps();
    let of_steps = steps
        .iter()
        .flat_map(|step| step.tables.iter().map(String::as_str).chain([step.name]));
    let taken: BTreeSet<&str> = of_steps
        .chain(project.sources().keys().map(String::as_str))
        .chain(project.alert_names())
        .collect();
    let prefixed = |name: &str| format!("{}_{name}", job.replace('-', "_"));
    let free = |name: &str| {
        if taken.contains(name) {
            prefixed(name)
        } else {
            name.into()
        }
    };

    let mut draft = Draft::new()?;
    draft.add_layouts(&request.folder, &template)?;
    let mut reused = BTreeSet::new();
    let mut renames = Renames::new();
    let mut decisions = Vec::new();
    let (mut sources, mut stand_ins) = (String::new(), String::new());
    let mut fitting = Vec::new();
    for (name, template_source) in &template.sources {
        let kind = template_source.kind()?;
        fitting.extend(
            project
                .sources()
                .get(name)
                .filter(|own| kind.is_met_by(own))
                .map(|_| name.as_str()),
        );
    }
    // Simulated rows never join real ones.
    let is_real =
        |name: &&str| !marketkit_runner::is_simulated(&request.folder, &project.sources()[*name]);
    if !choices.given().is_empty() || fitting.iter().any(is_real) {
        fitting.retain(is_real);
    }
    // Only the first form has samples that belong together.
    let of_other_forms = template.forms.iter().skip(1).flatten();
    fitting.retain(|name| is_real(name) || of_other_forms.clone().all(|other| other != name));
    let has_real = fitting.iter().copied().filter(is_real).collect::<Vec<_>>();
    let mut lent = Vec::new();
    for name in template.sources.keys().map(String::as_str) {
        if !fitting.contains(&name) && !choices.given().contains(&name) {
            lent.extend(Loan::find(&project, name)?.map(|(loan, fields)| (name, loan, fields)));
        }
    }
    let is_lent = |name: &str| lent.iter().any(|own| own.0 == name);
    fitting.extend(lent.iter().map(|own| own.0));
    let chosen = template.chosen_sources(&choices.given(), &fitting)?;
    let is_simulated = choices.given().is_empty()
        && chosen.iter().all(|(name, source)| {
            (source.optional && !template.one_of.contains(name))
                || !fitting.contains(&name.as_str())
        });
    let is_own = |(name, _): &(&String, _)| has_real.contains(&name.as_str()) || is_lent(name);
    let is_sample = is_simulated || (choices.given().is_empty() && !chosen.iter().any(is_own));
    let choices = Choices::for_data(request, &template, &[], is_sample)?;
    let (mut filler, mut loans) = (Filler::new(&job, &choices, request.stages), Loans::new());
    let names = &chosen
        .iter()
        .map(|(name, _)| name.as_str())
        .collect::<Vec<_>>();
    for &(name, template_source) in &chosen {
        let source = Source {
            name,
            template: template_source,
            choices: &choices,
            chosen: names,
        };
        stand_ins.push_str(&format!("[sources.{name}]\npath = \"data\"\n"));
        if let Some((_, loan, fields)) = lent.iter().find(|own| own.0 == name) {
            // A lender refuses here where it has nothing to give.
            loan.steps(name, &free(name), &filler, &project.empty_tables())?;
            filler.sources.insert(name.clone(), fields.clone().into());
            decisions.push(format!(
                "{}: made from the project's own tables",
                free(name)
            ));
            renames.insert(name.clone(), free(name));
            loans.insert(name.clone(), loan.clone());
            continue;
        }
        let own = project.sources().get(name);
        let has_fields = !is_simulated && fitting.contains(&name.as_str());
        let sample = template_source.sample.replace(name, &free(name));
        let proposal = (choices.sources[name].path.is_some() || !has_fields)
            .then(|| source.propose(request, project.timezone, &sample, &mut draft))
            .transpose()?;
        match proposal
            .filter(|proposal| !has_fields || own.is_none_or(|own| own.path != proposal.spec.path))
        {
            Some(proposal) => {
                choices.require_settings(&template, name, &proposal.other_columns)?;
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
    let job_text = filler.fill(template.file("job.toml").unwrap_or_default())?;
    // The template alone, under its own names, shows which of its steps the project already has.
    let alone = Draft::new()?;
    alone.show("marketkit.toml", &stand_ins)?;
    let mut job_texts = Vec::new();
    for (name, text) in Origin::new(&template, "alone", &filler).files(&template, &filler)? {
        alone.show(&name, &text)?;
        job_texts.extend(name.starts_with("jobs/").then_some((name, text)));
    }
    let alone = alone.check(request.stages)?;
    let wanted = alone.steps();
    let mut shared = project.steps();
    if alone.steps_of_last_jobs().next().is_none() {
        shared.retain(|step| project.steps_of_last_jobs().all(|name| name != step.name));
    }
    let same = same_steps(&wanted, &shared, &reused);
    for step in &wanted {
        let names = step.tables.iter().map(String::as_str).chain([step.name]);
        if same.contains(&step) {
            reused.extend(names.map(str::to_owned));
        } else {
            renames.extend(names.map(|name| (name.to_owned(), free(name))));
        }
    }
    if wanted.iter().all(|step| reused.contains(step.name)) {
        return Err(Error::usage(format!(
            "the project already has every step of `{}`",
            template.name
        ))
        .fix("give other data with --data, or other settings with --set"));
    }
    for (path, text) in &job_texts {
        if let Some(name) = path
            .strip_prefix("jobs/")
            .filter(|_| request.folder.join(path).exists())
        {
            renames.insert(path.clone(), format!("jobs/{job}-{name}"));
        }
        // The steps of one `for_each` are reused or renamed together.
        for (name, made) in rename::repeated_steps(text)? {
            if made.iter().all(|step| reused.contains(step)) {
                reused.insert(name);
            } else if made.iter().any(|step| taken.contains(step.as_str())) {
                reused.retain(|step| !made.contains(step));
                renames.extend(
                    made.iter()
                        .chain([&name])
                        .map(|name| (name.clone(), prefixed(name))),
                );
            }
        }
        for name in rename::query_files(&rename::without_steps(text, &reused)?)? {
            if request
                .folder
                .join(rename::query_path(&name, &renames))
                .exists()
            {
                renames.insert(
                    format!("sql/{name}.sql"),
                    format!("sql/{}.sql", prefixed(&name)),
                );
            }
        }
    }
    let renamer = Renamer::new(&job_text, &renames, request.stages)?;
    let additions = filler.additions(&template)?;
    // The report keeps the project's own look.
    let mut additions = TomlFile::parse(&additions)?;
    additions.remove_key("report");
    let additions = additions.finish();
    let alerts: Renames = rename::alert_names(&additions)?
        .iter()
        .map(|name| (name.clone(), free(name)))
        .collect();
    let additions = renamer.additions(&additions, &alerts)?;
    decisions.extend((!reused.is_empty()).then(|| format!("reused: {}", words::list(&reused))));
    let changed: BTreeSet<_> = renamer
        .renames
        .iter()
        .chain(&alerts)
        .filter(|(old, new)| old != new)
        .collect();
    decisions.extend(
        changed
            .into_iter()
            .map(|(old, new)| format!("{old} is taken, so this job's is {new}")),
    );
    // An alert may have the name of a table that keeps its own.
    let is_table =
        |name: &str| reused.contains(name) || wanted.iter().any(|step| step.reads.contains(&name));
    renames.extend(alerts.into_iter().filter(|(name, _)| !is_table(name)));

    draft.show_project(&request.folder)?;
    let origin = Origin {
        renames,
        reused,
        loans,
        ..Origin::new(&template, &job, &filler)
    };
    origin
        .files(&template, &filler)?
        .iter()
        .try_for_each(|(name, text)| draft.create(name, text))?;
    origin.keep(&template, &mut draft)?;
    schemas::files(request.stages)
        .iter()
        .try_for_each(|(name, text)| draft.create_if_absent(&request.folder, name, text))?;
    let path = request.folder.join("marketkit.toml");
    let addition = format!("\n{}\n", (sources + &additions).trim_end());
    draft.show("marketkit.toml", &(read(&path)? + &addition))?;
    let drafted = draft.check(request.stages)?;
    for step in drafted
        .steps()
        .iter()
        .filter(|step| !taken.contains(step.name))
    {
        require_renamed(step, &renamer.renames)?;
    }
    let Reach { files, servers } = project.reach();
    let servers = template
        .is_from_outside
        .then(|| outside::judge(&drafted, &[files, servers, choices.servers()].concat()))
        .transpose()?;
    draft
        .check_in(&request.folder, request.stages)
        .map_err(|error| error.within("nothing was added"))?;
    crate::consent::require(request, &template, &drafted)?;
    draft.write(&request.folder)?;
    let appended = fs::File::options()
        .append(true)
        .open(&path)
        .and_then(|mut file| file.write_all(addition.as_bytes()));
    appended.map_err(|error| Error::io("write", &path, error))?;
    marketkit_runner::start_ledgers_in(&drafted, &request.folder, &filler.fresh_id)?;
    let runs = vec![Run {
        folder: request.folder.clone(),
        job: None,
        as_of: None,
    }];
    Ok(Scaffolded {
        jobs: vec![job],
        decisions,
        runs,
        servers: servers.unwrap_or_default(),
    })
}

/// Those of the `wanted` steps that the project has as its `own`. A table is the same only if all
/// its writers are, here and in the project, and so is all that they read.
fn same_steps<'a>(
    wanted: &'a [StepOutline<'a>],
    own: &'a [StepOutline<'a>],
    reused_sources: &BTreeSet<String>,
) -> Vec<&'a StepOutline<'a>> {
    let mut same: Vec<_> = wanted.iter().filter(|step| own.contains(step)).collect();
    loop {
        let is_same = |table: &str| {
            let writes = |step: &&StepOutline| step.tables.iter().any(|written| written == table);
            let writers: Vec<_> = wanted.iter().chain(own).filter(writes).collect();
            if writers.is_empty() {
                return reused_sources.contains(table);
            }
            wanted.iter().any(|step| writes(&step))
                && writers.iter().all(|writer| same.contains(writer))
        };
        let differs = |step: &&StepOutline| {
            !step
                .reads
                .iter()
                .copied()
                .chain(step.tables.iter().map(String::as_str))
                .all(is_same)
        };
        let Some(index) = same.iter().position(differs) else {
            return same;
        };
        same.remove(index);
    }
}

/// A new step that kept an old name would read another job's table, and give a wrong result without
/// a word.
fn require_renamed(step: &StepOutline, renames: &Renames) -> Result<()> {
    match step.reads.iter().find(|table| renames.contains_key(**table)) {
        Some(table) => {
            Err(Error::usage(format!("the step `{}` would read the project's `{table}`, not its own job's", step.name))
                .fix("name that table in the template's step, or make a separate project with `marketkit new`"))
        }
        None => Ok(()),
    }
}
