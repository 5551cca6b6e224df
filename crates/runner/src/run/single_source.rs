//! Reading one source for a program, without a job.

use marketkit_core::prelude::*;
use marketkit_sources::{SourceState, example_reject};
use marketkit_store::{Severity, row_count};

use super::loading::one_currency;
use crate::Engine;

impl Engine {
    /// The rows that a job would get from the source's files, with their
    /// [hidden columns](frame::HIDDEN_COLUMNS). Nothing is published, and the observer is told of
    /// the rows that are left out.
    pub fn read_source(&self, source: &str) -> Result<DataFrame> {
        let store = self.lock_store()?;
        let loader = self.loader(&store, source)?;
        let synced = loader.sync(SourceState::default(), |_| Ok(None))?;
        let state = synced.state;
        if let Some(refusal) = synced.refusal {
            return Err(refusal.fix("correct those rows, or raise `max_reject_share`"));
        }
        if !loader.spec.mixed_currencies {
            one_currency(None, [&state].into_iter())
                .map_err(|error| error.fix("convert the amounts first"))?;
        }
        for (severity, note) in &synced.notes {
            self.say(*severity, note);
        }
        for (parts, reason, example) in [
            (
                &state.rejects,
                "unreadable",
                example_reject(state.entries.iter()),
            ),
            (&state.aside, "cancelled or repeated", String::new()),
        ] {
            if let count @ 1.. = row_count(parts) {
                let rows = words::counted(count, "row");
                let message = format!("{source}: left out {rows} as {reason}{example}");
                self.say(Severity::Warning, &message);
            }
        }
        frame::collect(store.files.scan_stored(&state.rows)?)
    }
}
