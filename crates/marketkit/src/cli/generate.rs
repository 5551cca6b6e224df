//! The commands that write files: `new`, `add`, `set`, `save` and `simulate`.

use std::path::Path;
use std::process::Command;

use marketkit_core::{Error, Result, words};
use marketkit_runner::{Project, RunOptions};
use marketkit_scaffold::{Request, Run, Scaffolded};

use super::arguments::Choices;
use super::terminal::{asker, say};
use super::{Stages, now, open};

/// `dir` and the paths in `choices` start from `base`.
pub(super) fn new(
    template: String,
    base: &Path,
    dir: &Path,
    choices: Choices,
    rust: Option<String>,
    stages: Stages,
) -> Result<()> {
    let (
        Choices {
            data,
            map,
            set,
            run,
        },
        folder,
    ) = (
        choices,
        if base == Path::new(".") {
            dir.into()
        } else {
            base.join(dir)
        },
    );
    let request = Request {
        template,
        folder,
        base: base.into(),
        data,
        map,
        set,
        rust,
        stages,
        now: now()?,
        ask: asker(),
    };
    follow(&request, marketkit_scaffold::new(&request)?, run)
}

pub(super) fn add(
    template: String,
    folder: &Path,
    Choices {
        data,
        map,
        set,
        run,
    }: Choices,
    stages: Stages,
) -> Result<()> {
    let request = Request {
        template,
        folder: folder.into(),
        base: ".".into(),
        data,
        map,
        set,
        rust: None,
        stages,
        now: now()?,
        ask: asker(),
    };
    follow(&request, marketkit_scaffold::add(&request)?, run)
}

/// Says what was written, and runs it or says how to.
fn follow(
    request: &Request,
    Scaffolded {
        jobs,
        decisions,
        runs,
        servers,
    }: Scaffolded,
    run: bool,
) -> Result<()> {
    decisions.iter().for_each(|line| say(line));
    say(&format!(
        "wrote the job{} {} in {}; correct any of this in marketkit.toml",
        if jobs.len() > 1 { "s" } else { "" },
        words::list(&jobs),
        request.folder.display()
    ));
    if !servers.is_empty() {
        let cause = format!(
            "the template has the project talk to {}",
            words::list(&servers)
        );
        if run {
            return Err(
                Error::usage(format!("{cause}, so it is written and not run"))
                    .fix("read its files, then use `marketkit run`"),
            );
        }
        say(&format!("warning: {cause}"));
    }
    for Run { folder, job, as_of } in runs {
        match (run, &request.rust) {
            (true, None) => open(Project::load(&folder, request.stages)?)?.run(&RunOptions {
                job,
                as_of,
                ..RunOptions::default()
            })?,
            (true, Some(_)) => cargo_run(&folder)?,
            (false, None) => {
                let job = job.map(|job| format!(" {job}")).unwrap_or_default();
                let as_of = as_of
                    .map(|time| format!(" --as-of '{time}'"))
                    .unwrap_or_default();
                say(&format!(
                    "next: marketkit -C {} run{job}{as_of}",
                    folder.display()
                ))
            }
            (false, Some(_)) => say(&format!("next: cd {} && cargo run", folder.display())),
        }
    }
    Ok(())
}

/// Only the package's own program has its stages.
fn cargo_run(folder: &Path) -> Result<()> {
    match Command::new("cargo")
        .arg("run")
        .current_dir(folder)
        .status()
    {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(Error::failed("`cargo run` failed").fix("see its messages above")),
        Err(error) => Err(Error::usage(format!("cannot start cargo: {error}"))
            .fix("install Rust, then use `cargo run` in the project")),
    }
}

pub(super) fn set(folder: &Path, settings: &[String], stages: Stages) -> Result<()> {
    for line in marketkit_scaffold::set(folder, settings, stages)? {
        say(&line);
    }
    let place = Some(folder).filter(|folder| *folder != Path::new("."));
    let place = place.map_or(String::new(), |folder| format!(" -C {}", folder.display()));
    say(&format!("next: marketkit{place} run"));
    Ok(())
}

pub(super) fn save(folder: &Path, target: &Path, stages: Stages) -> Result<()> {
    marketkit_scaffold::save(folder, target, stages)?
        .iter()
        .for_each(|what| say(&format!("left out: {what}")));
    say(&format!(
        "wrote the template {}; comments, queries and variables are as you wrote them, so read it before you share it",
        target.display()
    ));
    Ok(())
}

pub(super) fn simulate(kind: &str, folder: &Path, size: Option<u32>, seed: u64) -> Result<()> {
    let known = marketkit_simulate::SIMULATORS
        .iter()
        .map(|simulator| simulator.name);
    let simulator = marketkit_simulate::simulator(kind).ok_or_else(|| {
        Error::usage(format!("there is no simulator `{kind}`")).fix(words::suggest(kind, known))
    })?;
    if size.is_some() && simulator.size.is_none() {
        return Err(Error::usage(format!("`{kind}` has a fixed size")).fix("leave out --size"));
    }
    let simulated = simulator.run(seed, size);
    let files: Vec<_> = simulated
        .files
        .into_iter()
        .chain(
            simulated
                .truth
                .map(|truth| (format!("{kind}_truth.csv"), truth)),
        )
        .map(|(name, text)| (folder.join(name), text))
        .collect();
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(Error::usage(format!(
            "{} already exists, and no file is ever overwritten",
            taken.display()
        ))
        .fix("use another folder"));
    }
    say(simulator.description);
    files.iter().try_for_each(|(path, text)| {
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(path, text))
            .map_err(|error| Error::io("write", path, error))?;
        say(&format!("wrote {}", path.display()));
        Ok(())
    })
}
