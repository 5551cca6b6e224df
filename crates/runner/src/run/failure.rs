//! A failed run: nothing is published, and what explains it or saves work next time is kept.

use marketkit_core::{Cancellation, Error, Result, Variable};
use marketkit_delivery::alerts::Occasion;
use marketkit_project::REJECTS;
use marketkit_store::{Commit, Record, RunStatus, Severity};

use super::Run;

impl Run<'_> {
    /// Records the failure and runs the job's `on_error` steps. The run has failed whatever they
    /// do.
    pub(super) fn fail(&mut self, error: Error) -> Error {
        // Whoever stops a run needs no alert of it, and no mark on the report.
        let is_stopped = Cancellation::current().check().is_err();
        self.request.send_alerts &= !is_stopped;
        self.request.reports &= !is_stopped;
        let events = std::mem::take(&mut self.commit).events;
        let mut notes = Commit {
            events,
            ..Commit::default()
        };
        self.engine.log_quietly(
            &mut notes,
            Some(self.job),
            self.id,
            Severity::Error,
            error.to_string(),
        );
        if self.request.send_alerts {
            self.engine.raise_all(
                &mut notes,
                Occasion::Failure,
                self.job,
                self.id,
                error.to_string(),
            );
        }
        notes.run_end = self.end(RunStatus::Failed, Some(error.cause.clone()));
        // On a full disk, giving up the finished work makes room for the log.
        let recorded = self.keep_survivors(notes.clone()).or_else(|_| {
            self.store.files.discard_unpublished();
            self.store.commit(&notes)
        });
        if let Err(second) = recorded.and_then(|()| self.handle(&error)) {
            self.engine
                .say(Severity::Warning, &format!("after the failure: {second}"));
        }
        error
    }

    fn keep_survivors(&mut self, notes: Commit) -> Result<()> {
        // An error can quote a cell, so the page only points to it. Of a job on protected rows it
        // says nothing.
        if self.request.reports && !self.job.is_guarded {
            let day = self.engine.today();
            let cause = self
                .failed_check
                .as_deref()
                .unwrap_or("`marketkit runs` says why.");
            let failure = format!(
                "The run on {day} failed, so these figures are from an earlier one. {cause}"
            );
            self.survivors.records.insert(
                crate::report::failure_key(self.job),
                Some(Record::of(&failure)?),
            );
        }
        let mut commit = Commit {
            records: std::mem::take(&mut self.survivors.records),
            snapshots: std::mem::take(&mut self.survivors.snapshots),
            ..notes
        };
        if let Some(parts) = self.gathered(REJECTS, &commit)? {
            commit
                .snapshots
                .push(self.snapshot(&commit.snapshots, REJECTS, parts, "replace")?);
        }
        if self.request.send_alerts {
            self.raise_on_rejects(&mut commit)?;
        }
        self.store.commit(&commit)
    }

    /// The handlers see the published tables, and their own are published on their own.
    fn handle(&mut self, error: &Error) -> Result<()> {
        let handlers = &self.job.handlers;
        if handlers.is_empty() || Cancellation::current().check().is_err() {
            return Ok(());
        }
        (
            self.logs,
            self.cuts,
            self.request.computed,
            self.request.from_scratch,
            self.request.is_past,
        ) = Default::default();
        let message = error.cause.lines().next().unwrap_or_default();
        self.context
            .variables
            .insert("error".into(), Variable::Text(message.into()));
        let handled = self.execute(handlers, &(0..handlers.len()).collect());
        let commit = if handled.is_ok() {
            std::mem::take(&mut self.commit)
        } else {
            Commit::default()
        };
        self.store
            .commit(&Commit {
                run_end: self.end(RunStatus::Failed, Some(error.cause.clone())),
                ..commit
            })
            .and(handled)
    }
}
