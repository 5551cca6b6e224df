//! The `marketkit` command. Data goes to stdout; progress and messages go to stderr.

mod arguments;
mod describe;
mod output;
mod schedule;
mod terminal;

use std::path::Path;
use std::process::ExitCode;

use chrono::DateTime;
use clap::Parser;
use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Error, Fault, Result, Tz, calendar, words};
use marketkit_privacy::{Mechanism, Release};
use marketkit_runner::{Backfill, Engine, Project, RunOptions, days_between, days_in_window};
use marketkit_scaffold::{Request, Run, Scaffolded};

pub use arguments::Arguments;
pub use describe::parameter_rows;

use crate::STAGES;
use arguments::{Choices, Command, Format};
use output::{print_sections, print_table, print_text};
use terminal::{Terminal, say};

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let worker =
        std::thread::Builder::new().stack_size(marketkit_runner::STACK_BYTES).spawn(move || execute(arguments));
    let crashed = || Err(Error::failed("marketkit crashed, which is a defect in it; nothing unfinished was published"));
    let Err(error) = worker.map_or_else(|_| crashed(), |worker| worker.join().unwrap_or_else(|_| crashed())) else {
        return ExitCode::SUCCESS;
    };
    say(&format!("error: {error}"));
    ExitCode::from(if error.fault == Fault::Usage { 2 } else { 1 })
}

fn execute(Arguments { folder, command }: Arguments) -> Result<()> {
    let engine = || open(Project::load(&folder, STAGES)?);
    let reader = || open(Project::load_to_read(&folder, STAGES)?);
    match command {
        Command::Templates => print_text(&describe::templates()?),
        Command::Suggest { dir } => {
            print_text(&describe::suggestions(&marketkit_scaffold::suggest(&folder, &dir, now()?.date_naive())?))
        }
        Command::Stages { stage, json } => print_text(&describe::stages(stage.as_deref(), json)?),
        Command::Simulate { kind, dir, size, seed } => simulate(&kind, &folder.join(dir), size, seed),
        Command::New { template, dir, choices } => {
            scaffold(marketkit_scaffold::new, template, &within(&folder, &dir), &folder, choices)
        }
        Command::Add { template, choices } => {
            scaffold(marketkit_scaffold::add, template, &folder, Path::new("."), choices)
        }
        Command::Check => print_text(&describe::chains(&engine()?.check()?)),
        Command::Run { job, as_of, select, full_refresh, variables } => {
            engine()?.run(&RunOptions { job, as_of, select, full_refresh, variables })
        }
        Command::Query { sql, output } => print_table(&reader()?.query(&sql)?, output.format),
        Command::History { table, output } => print_table(&reader()?.history(&table)?, output.format),
        Command::Explain { kind, id, output } => {
            print_sections(&engine()?.explain(&id_column(&kind), &id)?, output.format)
        }
        Command::Diff { from, to, table, output } => {
            print_sections(&reader()?.diff(from, to, table.as_deref())?, output.format)
        }
        Command::Runs { run, last, output } => runs(&reader()?, run, last, output.format),
        Command::Rejects { replay: None, output } => {
            print_table(&reader()?.query("select * from rejects order by source, file, line")?, output.format)
        }
        Command::Rejects { replay: Some(file), .. } => engine()?.replay_rejects(&file),
        Command::Events { last, output } => print_table(
            &reader()?
                .query(&format!("select * from (select * from event_log order by 1 desc limit {last}) order by 1"))?,
            output.format,
        ),
        Command::Alerts { send, output } => {
            let engine = engine()?;
            let waiting = if send { engine.send_alerts()? } else { 0 };
            let columns = if output.format == Format::Table { "* exclude (body, delivered_at)" } else { "*" };
            print_table(&engine.query(&format!("select {columns} from alert_log"))?, output.format)?;
            (waiting == 0).then_some(()).ok_or_else(|| {
                Error::failed(format!("{} could not be delivered", words::counted(waiting, "alert")))
                    .fix("see `last_error` above")
            })
        }
        Command::Backfill(arguments) => backfill(&folder, arguments),
        Command::Schedule { list: true, output, .. } => print_table(&engine()?.schedules()?, output.format),
        Command::Schedule { once: true, .. } => engine()?.run_due(),
        Command::Schedule { .. } => schedule::stay(&folder, engine),
        Command::Suspend { job } => engine()?.set_suspended(&job, true),
        Command::Resume { job } => engine()?.set_suspended(&job, false),
        Command::Rollback { table, snapshot } => engine()?.rollback(&table, snapshot),
        Command::Vacuum { older_than } => engine()?.vacuum(older_than),
        Command::Budget { start: true, .. } => print_text(&engine()?.start_ledgers()?),
        Command::Budget { output, .. } => print_sections(&engine()?.budget()?, output.format),
        Command::Margins(arguments) => margins(&arguments),
        Command::Forget { kind, name } => {
            let engine = engine()?;
            if kind == "file" { engine.forget_file(&name) } else { engine.forget_id(&id_column(&kind), &name) }?;
            engine.run(&RunOptions::default())
        }
    }
}

fn open(project: Project) -> Result<Engine> {
    let start = clock_setting(project.timezone)?;
    let engine = Engine::new(project, Terminal::new());
    Ok(start.into_iter().fold(engine, Engine::starting_at))
}

/// `MARKETKIT_NOW` sets the clock, to rehearse a schedule.
fn clock_setting(timezone: Tz) -> Result<Option<i64>> {
    let unreadable = || Error::usage("MARKETKIT_NOW is not a time").fix("write it as '2025-01-31 09:30', or unset it");
    std::env::var("MARKETKIT_NOW")
        .ok()
        .map(|text| calendar::parse_instant(&text, timezone).ok_or_else(unreadable))
        .transpose()
}

fn now() -> Result<DateTime<chrono::Utc>> {
    Ok(clock_setting(Tz::UTC)?.and_then(DateTime::from_timestamp_micros).unwrap_or_else(chrono::Utc::now))
}

fn within(folder: &Path, dir: &Path) -> std::path::PathBuf {
    if folder == Path::new(".") { dir.into() } else { folder.join(dir) }
}

/// `customer` as `customer_id`.
fn id_column(kind: &str) -> String {
    format!("{}_id", kind.to_lowercase().trim_end_matches("_id"))
}

fn scaffold(
    write: fn(&Request) -> Result<Scaffolded>,
    template: String,
    folder: &Path,
    base: &Path,
    choices: Choices,
) -> Result<()> {
    let Choices { data, map, set, run } = choices;
    let now = now()?;
    let Scaffolded { job, decisions, runs } =
        write(&Request { template, folder: folder.into(), base: base.into(), data, map, set, stages: STAGES, now })?;
    decisions.iter().for_each(|line| say(line));
    say(&format!("wrote the job {job} in {}; correct any of this in marketkit.toml", folder.display()));
    for Run { folder, job } in runs {
        if run {
            open(Project::load(&folder, STAGES)?)?.run(&RunOptions { job, ..RunOptions::default() })?;
        } else {
            say(format!("next: marketkit -C {} run {}", folder.display(), job.unwrap_or_default()).trim_end());
        }
    }
    Ok(())
}

fn margins(arguments: &arguments::Margins) -> Result<()> {
    let mechanism = if arguments.gaussian { Mechanism::Gaussian } else { Mechanism::Laplace };
    let mut all = DataFrame::empty();
    for &epsilon in &arguments.epsilon {
        let release = Release::new(epsilon)
            .delta(arguments.delta)
            .mechanism(mechanism)
            .by(["segment"])
            .max_groups(arguments.max_segments);
        let release = arguments.value_max.into_iter().fold(release, |release, most| release.sum("value", 0.0, most));
        let plan = release.plan(&arguments.people)?;
        all = if all.width() == 0 { plan } else { all.vstack(&plan)? };
    }
    print_table(&all, arguments.output.format)
}

fn runs(engine: &Engine, run: Option<i64>, last: u32, format: Format) -> Result<()> {
    let chosen = run.map_or(format!("select * from run_log order by run_id desc limit {last}"), |run| {
        format!("select * from run_log where run_id = {run}")
    });
    let runs = engine.query(&format!("select * from ({chosen}) order by run_id"))?;
    if let (Some(run), 0) = (run, runs.height()) {
        return Err(Error::usage(format!("there is no run {run}")).fix("take a run_id from `marketkit runs`"));
    }
    if format != Format::Table {
        let columns = "run_id, job, trigger, r.status as run_status, started_at, interval_start, interval_end, s.* exclude (run_id), r.message as run_message";
        return print_table(
            &engine.query(&format!(
                "select {columns} from (select * from ({chosen}) order by run_id) r left join step_log s using (run_id)"
            ))?,
            format,
        );
    }
    let steps = engine.query(&format!("select * from step_log where run_id in (select run_id from ({chosen}))"))?;
    print_sections(&describe::runs(&runs, &steps)?, format)
}

fn backfill(folder: &Path, arguments: arguments::Backfill) -> Result<()> {
    let days = match (arguments.from.zip(arguments.to), arguments.base.zip(arguments.window)) {
        (Some((first, last)), _) => days_between(first, last)?,
        (_, Some((base, window))) => days_in_window(base, &window)?,
        _ => Vec::new(),
    };
    if arguments.dry_run {
        return print_text(&days.iter().map(|day| format!("{day}\n")).collect::<String>());
    }
    open(Project::load(folder, STAGES)?)?.backfill(&Backfill {
        job: arguments.job,
        days,
        parallel: arguments.parallel.into(),
        send_alerts: arguments.alerts,
    })
}

fn simulate(kind: &str, folder: &Path, size: Option<u32>, seed: u64) -> Result<()> {
    let known = marketkit_simulate::SIMULATORS.iter().map(|simulator| simulator.name);
    let simulator = marketkit_simulate::simulator(kind)
        .ok_or_else(|| Error::usage(format!("there is no simulator `{kind}`")).fix(words::suggest(kind, known)))?;
    if size.is_some() && simulator.size.is_none() {
        return Err(Error::usage(format!("`{kind}` has a fixed size")).fix("leave out --size"));
    }
    let simulated = simulator.run(seed, size);
    let files: Vec<_> = simulated
        .files
        .into_iter()
        .chain(simulated.truth.map(|truth| (format!("{kind}_truth.csv"), truth)))
        .map(|(name, text)| (folder.join(name), text))
        .collect();
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(Error::usage(format!("{} already exists, and no file is ever overwritten", taken.display()))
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
