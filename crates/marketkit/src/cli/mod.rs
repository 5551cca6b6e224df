//! The `marketkit` command. Data goes to stdout; progress and messages go to stderr.

mod arguments;
mod describe;
mod generate;
mod memory;
mod output;
mod profile;
mod query;
mod sample_size;
mod schedule;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use chrono::DateTime;
use clap::{CommandFactory, Parser};
use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Error, Fault, Result, StageKind, Tz, calendar, words};
use marketkit_privacy::{Mechanism, Release};
use marketkit_runner::{Backfill, Engine, Project, RunOptions, days_between, days_in_window};

pub use arguments::Arguments;
pub use describe::parameter_rows;
pub use memory::OrExit;
pub use query::answer;

use arguments::{Command, Format, Place};
use output::{print_json, print_sections, print_table, print_text};
use profile::Profiler;
use terminal::{Terminal, say};

type Stages = &'static [StageKind];

/// The whole program.
pub fn main() -> ExitCode {
    main_with(crate::STAGES, std::env::args_os())
}

/// The program with other `stages`, such as those of [`stages_with`](crate::stages_with). The first
/// of `arguments` is its name.
pub fn main_with(
    stages: Stages,
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> ExitCode {
    let arguments = Arguments::parse_from(arguments);
    memory::watch();
    let worker = std::thread::Builder::new()
        .stack_size(marketkit_core::threads::STACK_BYTES)
        .spawn(move || execute(arguments, stages));
    let crashed = || {
        Err(Error::failed(
            "marketkit crashed, which is a defect in it; nothing unfinished was published",
        ))
    };
    let Err(error) = worker.map_or_else(
        |_| crashed(),
        |worker| worker.join().unwrap_or_else(|_| crashed()),
    ) else {
        return ExitCode::SUCCESS;
    };
    say(&format!("error: {error}"));
    ExitCode::from(if error.fault == Fault::Usage { 2 } else { 1 })
}

fn execute(Arguments { folder, command }: Arguments, stages: Stages) -> Result<()> {
    let project = || {
        marketkit_scaffold::follow_fields(&folder, stages)?
            .iter()
            .for_each(|line| say(line));
        Project::load(&folder, stages)
    };
    let engine = || open(project()?);
    let reader = || open(Project::load_to_read(&folder, stages)?);
    match command {
        Command::Templates { json: true } => print_json(&describe::templates_json()?),
        Command::Templates { .. } => print_text(&describe::templates()?),
        Command::Suggest { dir, json } => {
            let found = marketkit_scaffold::suggest(&folder, &dir, now()?.date_naive())?;
            if json {
                print_json(&describe::suggestions_json(&found))
            } else {
                print_text(&describe::suggestions(&found))
            }
        }
        Command::Stages { stage, json } => {
            print_text(&describe::stages(stages, stage.as_deref(), json)?)
        }
        Command::Schema => marketkit_scaffold::write_schemas(&folder, stages)
            .map(|files| say(&format!("wrote {}", words::list(files)))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "marketkit", &mut script);
            print_text(&String::from_utf8_lossy(&script))
        }
        Command::Simulate {
            kind,
            dir,
            size,
            seed,
        } => generate::simulate(&kind, &folder.join(dir), size, seed),
        Command::New {
            template,
            dir,
            choices,
            rust,
        } => generate::new(template, &folder, &dir, choices, rust, stages),
        Command::Add { template, choices } => generate::add(template, &folder, choices, stages),
        Command::Set { settings } => generate::set(&folder, &settings, stages),
        Command::Save { dir } => generate::save(&folder, &dir, stages),
        Command::Check { json: true } => print_json(&serde_json::to_value(engine()?.check()?)?),
        Command::Check { .. } => print_text(&describe::chains(&engine()?.check()?)),
        Command::Run {
            engine: Place::Local,
            master: Some(_),
            ..
        } => Err(Error::usage("`--master` is for Spark").fix("add `--engine spark`")),
        Command::Run {
            job,
            as_of,
            select,
            full_refresh,
            variables,
            profile,
            json,
            engine: place,
            master,
        } => {
            let profiler = profile.then(Profiler::start);
            let engine = open_with(project()?, profiler.clone())?;
            let engine = if place == Place::Spark {
                engine.on_spark(master)
            } else {
                engine
            };
            let before = json.then(|| run_count(&engine)).transpose()?;
            let ran = engine.run(&RunOptions {
                job,
                as_of,
                select,
                full_refresh,
                variables,
            });
            before.map_or(Ok(()), |before| {
                runs(&engine, None, run_count(&engine)? - before, Format::Json)
            })?;
            ran.and(profiler.map_or(Ok(()), |profiler| {
                print_table(&profiler.table()?, Format::Table)
            }))
        }
        Command::Work => {
            let request = std::io::read_to_string(std::io::stdin())
                .map_err(|error| Error::io("read", "stdin".as_ref(), error))?;
            print_text(&marketkit_runner::work(&request, stages)?)
        }
        Command::Open => open_report(&folder, engine),
        Command::Report {
            single_file: Some(file),
            with_people,
        } => engine()?.write_single_file(&file, with_people),
        Command::Report { .. } => engine()?.write_report().map(drop),
        Command::Query(arguments) => query::run(&arguments, &folder, stages),
        Command::Views { remove: true } => engine()?.remove_views(),
        Command::Views { .. } => print_text(&engine()?.views()?),
        Command::History { table, output } => {
            print_table(&reader()?.history(&table)?, output.format())
        }
        Command::Explain { kind, id, output } => {
            print_sections(&engine()?.explain(&id_column(&kind), &id)?, output.format())
        }
        Command::Diff {
            from,
            to,
            table,
            output,
        } => print_sections(
            &reader()?.diff(from, to, table.as_deref())?,
            output.format(),
        ),
        Command::Runs { run, last, output } => runs(&reader()?, run, last, output.format()),
        Command::Rejects {
            replay: None,
            output,
        } => print_table(
            &reader()?.query("select * from rejects order by source, file, line")?,
            output.format(),
        ),
        Command::Rejects {
            replay: Some(file), ..
        } => engine()?.replay_rejects(&file),
        Command::Events { last, output } => print_table(
            &reader()?.query(&format!(
                "select * from (select * from event_log order by 1 desc limit {last}) order by 1"
            ))?,
            output.format(),
        ),
        Command::Alerts { send, output } => {
            let engine = engine()?;
            let waiting = if send { engine.send_alerts()? } else { 0 };
            let columns = if output.format() == Format::Table {
                "* exclude (body, delivered_at)"
            } else {
                "*"
            };
            print_table(
                &engine.query(&format!("select {columns} from alert_log"))?,
                output.format(),
            )?;
            (waiting == 0).then_some(()).ok_or_else(|| {
                Error::failed(format!(
                    "{} could not be delivered",
                    words::counted(waiting, "alert")
                ))
                .fix("see `last_error` above")
            })
        }
        Command::Backfill(arguments) => backfill(arguments, engine),
        Command::Schedule {
            list: true, output, ..
        } => print_table(&engine()?.schedules()?, output.format()),
        Command::Schedule { once: true, .. } => engine()?.run_due(),
        Command::Schedule { .. } => schedule::stay(&folder, engine),
        Command::Suspend { job } => engine()?.set_suspended(&job, true),
        Command::Resume { job } => engine()?.set_suspended(&job, false),
        Command::Rollback { table, snapshot } => engine()?.rollback(&table, snapshot),
        Command::Vacuum { older_than } => engine()?.vacuum(older_than),
        Command::Verify {
            drop_lost: true, ..
        } => engine()?.drop_lost(),
        Command::Verify { output, .. } => verify(&reader()?, output.format()),
        Command::Backup { dir } => reader()?.back_up(&dir),
        Command::OptOuts { rebuild: true, .. } => engine()?.rebuild_opt_outs(),
        Command::OptOuts { who, output, .. } => {
            print_table(&reader()?.opt_outs(who.as_deref())?, output.format())
        }
        Command::OptOut { who } => engine()?.opt_out(&who),
        Command::OptIn {
            from: Some(from), ..
        } => engine()?.withdraw_opt_outs(&from),
        Command::OptIn { who, .. } => engine()?.opt_in(&who.unwrap_or_default()),
        Command::Budget { start: true, .. } => print_text(&engine()?.start_ledgers()?),
        Command::Budget { output, .. } => print_sections(&engine()?.budget()?, output.format()),
        Command::Margins(arguments) => margins(&arguments),
        Command::SampleSize(arguments) => sample_size::run(&arguments),
        Command::Forget { kind, name } => {
            let engine = engine()?;
            match kind.as_str() {
                "file" => engine.forget_file(&name),
                "email" => engine.forget_id(&kind, &name),
                _ => engine.forget_id(&id_column(&kind), &name),
            }?;
            engine.run(&RunOptions::default())
        }
    }
}

fn open(project: Project) -> Result<Engine> {
    open_with(project, None)
}

fn open_with(project: Project, profiler: Option<Arc<Profiler>>) -> Result<Engine> {
    let start = clock_setting(project.timezone)?;
    let engine = Engine::new(project, Terminal::new(profiler));
    Ok(start.into_iter().fold(engine, Engine::starting_at))
}

/// A page that is there opens at once, even while a run goes on.
fn open_report(folder: &std::path::Path, engine: impl Fn() -> Result<Engine>) -> Result<()> {
    let page = Some(folder.join("reports/index.html")).filter(|page| page.exists());
    let page = page.map_or_else(|| engine()?.write_report(), Ok)?;
    let page = std::path::absolute(&page).map_err(|error| Error::io("find", &page, error))?;
    say(&format!("opening {}", page.display()));
    opener::open_browser(&page).map_err(|error| {
        Error::failed(format!("cannot start a browser: {error}"))
            .fix("open that file yourself, or name a browser in BROWSER")
    })
}

/// `MARKETKIT_NOW` sets the clock, to rehearse a schedule.
fn clock_setting(timezone: Tz) -> Result<Option<i64>> {
    let unreadable = || {
        Error::usage("MARKETKIT_NOW is not a time")
            .fix("write it as '2025-01-31 09:30', or unset it")
    };
    std::env::var("MARKETKIT_NOW")
        .ok()
        .map(|text| calendar::parse_instant(&text, timezone).ok_or_else(unreadable))
        .transpose()
}

/// The time on the system's clock, or on that which `MARKETKIT_NOW` sets.
pub fn now() -> Result<DateTime<chrono::Utc>> {
    Ok(clock_setting(Tz::UTC)?
        .and_then(DateTime::from_timestamp_micros)
        .unwrap_or_else(chrono::Utc::now))
}

/// `customer` as `customer_id`.
pub fn id_column(kind: &str) -> String {
    format!("{}_id", kind.to_lowercase().trim_end_matches("_id"))
}

fn verify(engine: &Engine, format: Format) -> Result<()> {
    let damage = engine.verify()?;
    if damage.height() > 0 || format != Format::Table {
        print_table(&damage, format)?;
    }
    (damage.height() == 0).then_some(()).ok_or_else(|| {
        Error::failed(format!(
            "the warehouse has {} lost or damaged",
            words::counted(damage.height(), "file")
        ))
        .fix("see `remedy` above")
    })
}

fn margins(arguments: &arguments::Margins) -> Result<()> {
    let mechanism = if arguments.gaussian {
        Mechanism::Gaussian
    } else {
        Mechanism::Laplace
    };
    let mut all = DataFrame::empty();
    for &epsilon in &arguments.epsilon {
        let release = Release::new(epsilon)
            .delta(arguments.delta)
            .mechanism(mechanism)
            .by(["segment"])
            .max_groups(arguments.max_segments);
        let release = arguments
            .value_max
            .into_iter()
            .fold(release, |release, most| release.sum("value", 0.0, most));
        let plan = release.plan(&arguments.people)?;
        all = if all.width() == 0 {
            plan
        } else {
            all.vstack(&plan)?
        };
    }
    print_table(&all, arguments.output.format())
}

fn run_count(engine: &Engine) -> Result<u32> {
    Ok(engine.query("select run_id from run_log")?.height() as u32)
}

fn runs(engine: &Engine, run: Option<i64>, last: u32, format: Format) -> Result<()> {
    let chosen = run.map_or(
        format!("select * from run_log order by run_id desc limit {last}"),
        |run| format!("select * from run_log where run_id = {run}"),
    );
    let runs = engine.query(&format!("select * from ({chosen}) order by run_id"))?;
    if let (Some(run), 0) = (run, runs.height()) {
        return Err(Error::usage(format!("there is no run {run}"))
            .fix("take a run_id from `marketkit runs`"));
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
    let steps = engine.query(&format!(
        "select * from step_log where run_id in (select run_id from ({chosen}))"
    ))?;
    print_sections(&describe::runs(&runs, &steps)?, format)
}

fn backfill(arguments: arguments::Backfill, open: impl Fn() -> Result<Engine>) -> Result<()> {
    let days = match (
        arguments.from.zip(arguments.to),
        arguments.base.zip(arguments.window),
    ) {
        (Some((first, last)), _) => days_between(first, last)?,
        (_, Some((base, window))) => days_in_window(base, &window)?,
        _ => Vec::new(),
    };
    if arguments.dry_run {
        return print_text(
            &days
                .iter()
                .map(|day| format!("{day}\n"))
                .collect::<String>(),
        );
    }
    open()?.backfill(&Backfill {
        job: arguments.job,
        days,
        parallel: arguments.parallel.into(),
        send_alerts: arguments.alerts,
    })
}
