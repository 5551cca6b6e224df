//! Each job's part of the report: gathering it, storing it with the job's tables, and writing the
//! pages.

mod accounts;
mod gather;
mod pages;
mod returns;

use marketkit_core::Result;
use marketkit_delivery::alerts::{Notice, Occasion};
use marketkit_store::rows::fingerprint;
use marketkit_store::{FORMAT_VERSION, Record};
use serde_json::json;

pub(crate) use pages::{KEY_PREFIX, failure_key, published, remove, write};
pub(crate) use returns::check_returns;

use crate::run::Run;

/// Stages the job's part of the report, so that it is published with the tables that it describes.
/// If it is new and the run `sends_alerts`, so are the alerts that carry its headlines.
pub(crate) fn update(run: &mut Run, sends_alerts: bool) -> Result<()> {
    let (engine, job) = (run.engine, run.job);
    let last_snapshot = run
        .commit
        .snapshots
        .last()
        .map_or(run.store.last_snapshot_id()?, |snapshot| snapshot.id);
    let basis = json!([
        last_snapshot,
        job.document.text,
        run.context.interval,
        run.warnings,
        engine.project.protected,
        engine.project.simulated(&job.lineage),
        env!("CARGO_PKG_VERSION"),
        FORMAT_VERSION
    ]);
    let (key, basis) = (pages::key(job), fingerprint(basis.to_string()));
    run.commit.records.insert(failure_key(job), None);
    if run
        .record(&key)?
        .is_some_and(|record| record.value[0] == basis)
    {
        return Ok(());
    }
    let report = gather::gather(run)?;
    for alert in engine
        .alerts_on(Occasion::Report, job)
        .filter(|_| sends_alerts)
    {
        // A report has nothing protected in it, so its text is not withheld as a job's other
        // messages are.
        let notice = Notice::new(
            &job.name,
            run.id,
            marketkit_report::digest(&report, &engine.project.file.report.labels),
        );
        run.commit.alerts.extend(alert.raise(&notice, engine.now()));
    }
    run.keep(&key, Record::of(&(basis, report))?);
    Ok(())
}
