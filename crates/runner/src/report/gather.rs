//! A job's findings, charts, checks and chain, from its steps and tables.

use marketkit_core::TableRef;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, thousands};
use marketkit_delivery::exports::Traced;
use marketkit_exec::StepState;
use marketkit_project::{Role, Step};
use marketkit_report::{CheckResult, JobReport, Link, SourceFacts};
use marketkit_store::row_count;

use super::{accounts, returns};
use crate::run::Run;

/// A page is no place for a whole list of customers.
const MAX_PEOPLE: usize = 100;

pub(super) fn gather(run: &Run) -> Result<JobReport> {
    let (job, project) = (run.job, &run.engine.project);
    for table in job
        .steps
        .iter()
        .map(|step| &step.tables[0])
        .chain(&job.file.report)
    {
        run.refuse_old_secrets(&TableRef::parse(table))?;
    }
    let as_of = run
        .context
        .interval
        .map(|interval| format!("As of {}", project.format_as_of(interval.end)));
    let currency = run
        .context
        .currency
        .as_ref()
        .map(|currency| format!("amounts in {currency}"));
    let facts = [
        as_of,
        Some(format!("days in {}", project.timezone)),
        currency,
        run.id.map(|id| format!("run {id}")),
    ];
    let mut report = JobReport {
        title: job
            .file
            .title
            .clone()
            .unwrap_or_else(|| words::title(&job.name)),
        facts: facts.into_iter().flatten().collect(),
        currency: run.context.currency.clone(),
        simulated: project.simulated(&job.lineage),
        returns: returns::view(run)?,
        ..JobReport::default()
    };
    add_sentences(run, &mut report)?;
    add_exhibits(run, &mut report.findings.exhibits)?;
    add_sources(run, &mut report)?;
    add_steps(run, &mut report)?;
    Ok(report)
}

fn is_protected(run: &Run, step: &Step) -> bool {
    run.engine.project.is_protected(&step.tables[0])
}

/// Nothing, for a step on protected rows.
fn state(run: &Run, step: &Step) -> Result<StepState> {
    Ok(run
        .state(step)?
        .filter(|_| !is_protected(run, step))
        .unwrap_or_default())
}

/// `None` where it is not known whom the table is about.
fn people(run: &Run, table: &str) -> Result<Option<Traced>> {
    Ok(run.trace()?.table(table).ok())
}

fn add_sentences(run: &Run, report: &mut JobReport) -> Result<()> {
    let findings = &mut report.findings;
    if !run.job.is_guarded {
        findings.warnings = run.warnings.clone();
    }
    for step in run.job.steps.iter().filter(|step| step.role == Role::Table) {
        let own = state(run, step)?.findings;
        // A query's sentences can hold any of its cells.
        if step.kind.query.is_some()
            && people(run, &step.tables[0])?.is_none_or(|people| !people.telling.is_empty())
        {
            report
                .personal_sentences
                .extend(own.headlines.iter().chain(&own.actions).cloned());
        }
        findings.headlines.extend(own.headlines);
        findings.actions.extend(own.actions);
        findings
            .warnings
            .extend(own.warnings.into_iter().filter(|_| run.job.is_guarded));
    }
    let mut said = std::collections::HashSet::new();
    findings
        .warnings
        .retain(|warning| said.insert(warning.clone()));
    Ok(())
}

/// Those of the tables that the job lists, and then those of its other steps.
fn add_exhibits(run: &Run, exhibits: &mut Vec<Exhibit>) -> Result<()> {
    let job = run.job;
    let listed = job.file.report.iter().filter(|table| {
        job.file
            .returns
            .as_ref()
            .is_none_or(|own| own.table != **table)
    });
    for table in listed {
        let writers: Vec<&Step> = run.engine.project.writers(table).collect();
        let before = exhibits.len();
        for step in writers.iter().filter(|step| step.tables[0] == *table) {
            exhibits.extend(of_step(run, step)?);
        }
        if exhibits.len() == before
            && let Some(step) = writers.first()
        {
            let caption = step
                .options
                .description
                .clone()
                .filter(|_| step.options.into.is_none() && step.tables[0] == *table);
            exhibits.extend(draw(
                run,
                table,
                Chart::new(
                    Kind::Table,
                    words::title(table),
                    caption.unwrap_or_default(),
                ),
            )?);
        }
    }
    for step in job
        .steps
        .iter()
        .filter(|step| !job.file.report.contains(&step.tables[0]))
    {
        exhibits.extend(of_step(run, step)?);
    }
    Ok(())
}

/// The charts that the job file gives a step, and then its stage's own.
fn of_step(run: &Run, step: &Step) -> Result<Vec<Exhibit>> {
    let (table, mut exhibits) = (&step.tables[0], Vec::new());
    for (index, chart) in step
        .charts
        .iter()
        .enumerate()
        .filter(|_| !is_protected(run, step))
    {
        let mut chart = chart.clone();
        if chart.title.is_empty() && chart.kind() == Kind::Table {
            chart.title = words::title(table);
        }
        exhibits.extend(
            draw(run, table, chart).map_err(|error| step.locate(step.in_chart(index, error)))?,
        );
    }
    for mut exhibit in state(run, step)?.findings.exhibits {
        exhibit.names_people |=
            people(run, table)?.is_some_and(|people| has_telling_column(&exhibit, &people));
        exhibits.push(exhibit);
    }
    Ok(exhibits)
}

fn has_telling_column(exhibit: &Exhibit, people: &Traced) -> bool {
    exhibit
        .data
        .iter()
        .any(|column| people.telling.contains(&column.name))
}

/// `None` if the table has not been written.
fn draw(run: &Run, table: &str, chart: Chart) -> Result<Option<Exhibit>> {
    let Some(parts) = run.catalogue().current(table)? else {
        return Ok(None);
    };
    let (rows, people) = (run.store.files.scan(&parts)?, people(run, table)?);
    let is_personal = people
        .as_ref()
        .is_none_or(|people| people.is_untraceable || !people.telling.is_empty());
    let is_list = chart.kind() == Kind::Table && !chart.adds_up();
    let mut exhibit = if is_personal {
        chart.draw_first(rows, MAX_PEOPLE)?
    } else {
        chart.draw(rows)?
    };
    exhibit.names_people = people.is_none_or(|people| has_telling_column(&exhibit, &people))
        || (is_personal && is_list);
    Ok(Some(exhibit))
}

fn add_sources(run: &Run, report: &mut JobReport) -> Result<()> {
    let mut whole = Vec::new();
    for source in &run.job.lineage {
        let mut link = Link {
            name: source.clone(),
            description: None,
            facts: vec!["protected source".into()],
        };
        if !run.engine.project.is_protected(source) {
            let (rows, loaded) = (
                row_count(&run.catalogue().current(source)?.unwrap_or_default()),
                &run.loaded[source],
            );
            link.facts = vec![
                format!("source of {}", counted(loaded.files, "file")),
                counted(rows, "row"),
            ];
            let last_day = loaded
                .last_event
                .map(|last| calendar::day_of(last, run.context.timezone).to_string());
            report.sources.push(SourceFacts {
                name: source.clone(),
                files: loaded.files,
                rows,
                last_day,
            });
            let all = accounts::account(run, source, &mut report.findings, &mut report.accounts)?;
            whole.extend(all.map(|rows| format!("{} of {source}", counted(rows, "row"))));
        }
        report.chain.push(link);
    }
    if !whole.is_empty() && !run.job.is_guarded {
        report
            .findings
            .headlines
            .push(format!("All {} were read.", list(whole)));
    }
    Ok(())
}

fn add_steps(run: &Run, report: &mut JobReport) -> Result<()> {
    for step in run.job.steps.iter().filter(|step| step.is_published()) {
        let state = state(run, step)?;
        let rows = row_count(&state.output(&step.tables[0]));
        if let Role::Check(_, promise) = &step.role
            && !is_protected(run, step)
        {
            report.checks.push(CheckResult {
                promise: promise.clone(),
                failed_rows: rows,
            });
        }
        let size = if is_protected(run, step) {
            "protected".into()
        } else {
            format!("{} out", counted(rows, "row"))
        };
        let mut facts = vec![step.summary(), size];
        for dropped in &state.findings.dropped {
            facts.push(format!(
                "{} left out: {}",
                thousands(dropped.rows),
                dropped.reason
            ));
        }
        report.chain.push(Link {
            name: step.name().into(),
            description: step.description(),
            facts,
        });
    }
    for export in &run.job.file.export {
        let facts = vec![format!("export to {}", export.destination())];
        report.chain.push(Link {
            name: export.table.clone(),
            description: None,
            facts,
        });
    }
    Ok(())
}
