//! Gathering a job's findings for the report, and writing the file.

mod returns;

use std::io::Write;

use marketkit_core::TableRef;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, thousands, title};
use marketkit_ingest::Tally;
use marketkit_report::{JobReport, Link};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Record, Severity, Store, row_count};
use serde_json::json;

pub(crate) use returns::check_returns;

use crate::Engine;
use crate::run::Run;
use marketkit_project::{Job, Project, RECONCILIATION, REJECTS, Role, Step};

const MAX_ROWS: usize = 25;

pub(crate) const KEY_PREFIX: &str = "report/";

/// Stages the job's part of the report, so that it is published with the tables that it describes.
pub(crate) fn update(run: &mut Run) -> Result<()> {
    let key = key(run.job);
    let last_snapshot = run.commit.snapshots.last().map_or(run.store.last_snapshot_id()?, |snapshot| snapshot.id);
    let basis = fingerprint(
        json!([
            last_snapshot,
            run.job.document.text,
            run.context.interval,
            run.warnings,
            run.engine.project.protected,
            run.engine.project.simulated(&run.job.lineage),
            env!("CARGO_PKG_VERSION")
        ])
        .to_string(),
    );
    if run.record(&key)?.is_none_or(|record| record.value[0] != basis) {
        let report = gather(run)?;
        run.keep(&key, Record::of(&(basis, report))?);
    }
    Ok(())
}

pub(crate) fn write(engine: &Engine, store: &Store) -> Result<()> {
    let save = |jobs: &[JobReport], file: &str| {
        let (page, path) = (marketkit_report::render(jobs)?, engine.project.root.join(file));
        marketkit_delivery::exports::replace_file(&path, |out| out.write_all(page.as_bytes())).map_err(|error| {
            Error::io("write", &path, error)
                .fix("the tables are published; free some space and run again for the report")
        })?;
        engine.say(Severity::Info, &format!("report: {}", path.strip_prefix(".").unwrap_or(&path).display()));
        Ok(())
    };
    let (jobs, reports): (Vec<&Job>, Vec<JobReport>) = published(&engine.project, store)?.into_iter().unzip();
    for (job, report) in jobs.iter().zip(&reports) {
        job.file.report_file.iter().try_for_each(|file| save(std::slice::from_ref(report), file))?;
    }
    save(&reports, "reports/index.html")
}

/// The jobs that have a part of the report, each with its part.
pub(crate) fn published<'a>(project: &'a Project, store: &Store) -> Result<Vec<(&'a Job, JobReport)>> {
    let mut reports = Vec::new();
    for job in &project.jobs {
        let Some(record) = store.record(&key(job))? else { continue };
        let (_, mut report): (String, JobReport) = record.read()?;
        report.returns.take_if(|_| job.file.returns.is_none());
        reports.push((job, report));
    }
    Ok(reports)
}

/// Removes the pages, which may name someone who is being forgotten.
pub(crate) fn remove(engine: &Engine) -> Result<()> {
    let own = engine.project.jobs.iter().filter_map(|job| job.file.report_file.as_deref());
    let mut pages =
        own.chain(["reports/index.html"]).map(|file| engine.project.root.join(file)).filter(|page| page.exists());
    pages.try_for_each(|page| std::fs::remove_file(&page).map_err(|error| Error::io("remove", &page, error)))
}

/// A report from before the job's sources were protected is under another key, and so is never shown again.
fn key(job: &Job) -> String {
    format!("{KEY_PREFIX}{}{}", job.name, if job.is_guarded { "/guarded" } else { "" })
}

fn gather(run: &Run) -> Result<JobReport> {
    let (job, project) = (run.job, &run.engine.project);
    let shown = job.steps.iter().map(|step| &step.tables[0]).chain(&job.file.report);
    shown.map(|table| TableRef::parse(table)).try_for_each(|table| run.refuse_old_secrets(&table))?;
    let is_protected = |step: &Step| project.protected.contains(&step.tables[0]);
    let state = |step: &Step| Ok::<_, Error>(run.state(step)?.filter(|_| !is_protected(step)).unwrap_or_default());
    let mut findings =
        Findings { warnings: if job.is_guarded { Vec::new() } else { run.warnings.clone() }, ..Findings::default() };
    for step in job.steps.iter().filter(|step| step.role == Role::Table) {
        let own = state(step)?.findings;
        findings.headlines.extend(own.headlines);
        findings.warnings.extend(own.warnings.into_iter().filter(|_| job.is_guarded));
    }
    let listed =
        job.file.report.iter().filter(|table| job.file.returns.as_ref().is_none_or(|own| own.table != **table));
    for (table, step) in listed.filter_map(|table| Some((table, project.writers(table).next()?))) {
        let own = if *table == step.tables[0] { state(step)?.findings.exhibits } else { Vec::new() };
        if !own.is_empty() {
            findings.exhibits.extend(own);
        } else if let Some(parts) = run.catalogue().current(table)? {
            let caption = step.options.description.clone().filter(|_| step.options.into.is_none()).unwrap_or_default();
            findings.exhibits.push(exhibit(&title(table), caption, run.store.files.scan(&parts)?, row_count(&parts))?);
        }
    }
    for step in job.steps.iter().filter(|step| !job.file.report.contains(&step.tables[0])) {
        findings.exhibits.extend(state(step)?.findings.exhibits);
    }

    let (mut accounts, mut chain, mut whole) = (Vec::new(), Vec::new(), Vec::new());
    for source in &job.lineage {
        if project.protected.contains(source) {
            chain.push(Link { name: source.clone(), description: None, facts: vec!["protected source".into()] });
            continue;
        }
        let rows = row_count(&run.catalogue().current(source)?.unwrap_or_default());
        let facts = vec![format!("source of {}", counted(run.loaded[source].files, "file")), counted(rows, "row")];
        chain.push(Link { name: source.clone(), description: None, facts });
        whole.extend(
            account(run, source, &mut findings, &mut accounts)?
                .map(|rows| format!("{} of {source}", counted(rows, "row"))),
        );
    }
    findings
        .headlines
        .extend((!whole.is_empty() && !job.is_guarded).then(|| format!("All {} are in these figures.", list(whole))));
    for step in job.steps.iter().filter(|step| step.is_published()) {
        let state = state(step)?;
        let size = format!("{} out", counted(row_count(&state.output(&step.tables[0])), "row"));
        let mut facts = vec![step.summary(), if is_protected(step) { "protected".into() } else { size }];
        facts.extend(
            state
                .findings
                .dropped
                .iter()
                .map(|dropped| format!("{} left out: {}", thousands(dropped.rows), dropped.reason)),
        );
        chain.push(Link { name: step.name().into(), description: step.description(), facts });
    }

    chain.extend(job.file.export.iter().map(|export| Link {
        name: export.table.clone(),
        description: None,
        facts: vec![format!("export to {}", export.destination())],
    }));

    let as_of = run.context.interval.map(|interval| format!("As of {}", run.engine.project.format_as_of(interval.end)));
    let currency = run.context.currency.as_ref().map(|currency| format!("amounts in {currency}"));
    let facts = [as_of, Some(format!("days in {}", project.timezone)), currency, run.id.map(|id| format!("run {id}"))];
    Ok(JobReport {
        title: job.file.title.clone().unwrap_or(job.name.clone()),
        facts: facts.into_iter().flatten().collect(),
        simulated: project.simulated(&job.lineage),
        findings,
        accounts,
        chain,
        returns: returns::view(run)?,
    })
}

/// What became of a source's rows, as a table and, where not all of them count, as a finding. Where all do, returns their number.
fn account(run: &Run, source: &str, findings: &mut Findings, accounts: &mut Vec<Exhibit>) -> Result<Option<i64>> {
    let of_source =
        |table: &str| Ok::<_, Error>(run.view(table)?.scan(&run.store.files)?.filter(col("source").eq(lit(source))));
    let sums = [col("rows").sum(), frame::sum_or_null(col("amount")).alias("amount")];
    let lines = of_source(RECONCILIATION)?.group_by_stable([col("outcome"), col("reason")]).agg(sums).collect()?;
    let (outcomes, reasons, rows) =
        (lines.column("outcome")?.str()?, lines.column("reason")?.str()?, lines.column("rows")?.i64()?);
    let amounts = marketkit_core::money::millionths(lines.column("amount")?)?;
    let amount = |amount: Option<i128>| {
        amount.map(|amount| {
            marketkit_core::money::Money(amount)
                .rounded(run.loaded[source].currency.as_deref().or(run.context.currency.as_deref()))
        })
    };
    let (mut table, mut left_out) = (Vec::new(), Vec::new());
    for (((outcome, reason), rows), value) in
        outcomes.iter().flatten().zip(reasons.iter()).zip(rows.into_no_null_iter()).zip(amounts.iter())
    {
        table.push(
            [title(outcome) + &reason.map_or(String::new(), |reason| format!(": {reason}")), thousands(rows)]
                .into_iter()
                .chain(amount(value))
                .collect::<Vec<_>>(),
        );
        let worth =
            amount(value.filter(|&value| value != 0)).map_or(String::new(), |amount| format!(" worth {amount}"));
        left_out.extend(
            reason
                .filter(|reason| *reason != Tally::TOTAL_ROW)
                .map(|reason| format!("{}{worth} ({reason})", counted(rows, "row"))),
        );
    }
    let (all_rows, has_amounts) = (rows.sum().unwrap_or(0), amounts.null_count() < amounts.len());
    table.push(
        ["All rows read".into(), thousands(all_rows)]
            .into_iter()
            .chain(amount(amounts.sum().filter(|_| has_amounts)))
            .collect(),
    );
    if !left_out.is_empty() {
        findings.headlines.push(format!(
            "Of the {} of {source}, these figures leave out {}.",
            counted(all_rows, "row"),
            list(&left_out)
        ));
    }
    let columns = [TableColumn::text("Outcome"), TableColumn::number("Rows")]
        .into_iter()
        .chain(has_amounts.then(|| TableColumn::number("Amount")))
        .collect();
    let caption = "Every row that was read is on exactly one line.".into();
    accounts.push(Exhibit {
        title: format!("What was kept and set aside from {source}"),
        caption,
        chart: Chart::Table { columns, rows: table },
    });

    let totals = of_source(RECONCILIATION)?;
    if frame::schema_of(&totals)?.contains("difference") {
        let totals = totals.filter(col("difference").is_not_null()).sort_by_exprs(
            [col("difference").abs(), col("file")],
            SortMultipleOptions::default().with_order_descending_multi([true, false]),
        );
        let totals = totals.select(["file", "sum_of_rows", "own_total", "difference"].map(col));
        if let count @ 1.. = frame::count(totals.clone())? {
            accounts.push(exhibit(
                &format!("The files of {source} against their own totals"),
                "Where they differ, the rows count.".into(),
                totals,
                count,
            )?);
        }
    }
    let rejects = of_source(REJECTS)?.select([col("file"), col("line"), col("reason")]);
    let count = frame::count(rejects.clone())?;
    if count > 0 {
        accounts.push(exhibit(&format!("Rows of {source} that cannot be read"), String::new(), rejects, count)?);
    }
    let kept = outcomes
        .iter()
        .zip(rows.into_no_null_iter())
        .filter_map(|(outcome, rows)| (outcome == Some("kept")).then_some(rows))
        .sum();
    Ok(Some(kept).filter(|&kept| left_out.is_empty() && kept > 0))
}

/// The first rows of a table with `rows` in all.
fn exhibit(title: &str, mut caption: String, plan: LazyFrame, rows: u64) -> Result<Exhibit> {
    let head = frame::collect(plan.limit(MAX_ROWS as IdxSize))?;
    if rows > MAX_ROWS as u64 || rows == 0 {
        caption = format!("{caption} Showing {} of {}.", head.height(), counted(rows, "row")).trim_start().into();
    }
    let cell = |column: &Column, row: usize| Ok(frame::for_people(column.name(), &column.get(row)?));
    let columns = head
        .columns()
        .iter()
        .map(|column| TableColumn { title: words::title(column.name()), numeric: column.dtype().is_numeric() })
        .collect();
    let rows = (0..head.height())
        .map(|row| head.columns().iter().map(|column| cell(column, row)).collect())
        .collect::<Result<_>>()?;
    Ok(Exhibit { title: title.into(), caption, chart: Chart::Table { columns, rows } })
}
