//! Making a job's steps start over where what they stored is lost or damaged.

use marketkit_core::{Error, Result};
use marketkit_exec::{Accumulation, StepState};
use marketkit_store::Severity;

use super::Run;

impl Run<'_> {
    /// After the sources are loaded, since that may bring the very same files back. Returns whether
    /// a step that writes by interval has lost its rows.
    pub(super) fn reset_damaged_steps(&mut self) -> Result<bool> {
        let (files, mut has_lost_intervals) = (&self.store.files, false);
        for step in &self.job.steps {
            let Some(mut state) = self.state(step)? else {
                continue;
            };
            let has_output = files.damaged(state.outputs.values().flatten())?.is_empty();
            let inputs = state.inputs.values().flat_map(|view| &view.parts);
            let has_memory = files
                .damaged(inputs.chain(state.kept.values().flatten()))?
                .is_empty();
            match step.accumulation {
                _ if has_output && has_memory => continue,
                Accumulation::EveryRun if !has_output && !self.request.from_scratch => {
                    let cause = format!(
                        "the rows that earlier runs added to `{}` are lost or damaged, and no source has them",
                        step.tables[0]
                    );
                    let fix = "copy what `marketkit verify` lists from a backup, or start the table anew with `marketkit run --full-refresh`";
                    return Err(step.locate(Error::failed(cause).fix(fix)));
                }
                // Running again would add the same rows twice.
                Accumulation::EveryRun if has_output => continue,
                Accumulation::Intervals if has_output => {}
                accumulation => {
                    has_lost_intervals |= accumulation == Accumulation::Intervals;
                    state.outputs.clear();
                }
            }
            if !has_output {
                // Steps that compare with the table's last state then find none, and no error.
                for table in &step.tables {
                    self.store.drop_damaged(self.store.history(table)?)?;
                    self.lost.insert(table.clone());
                }
                self.log(
                    Severity::Warning,
                    format!(
                        "stored files of `{}` are lost or damaged, so it is made anew",
                        step.tables[0]
                    ),
                );
            }
            self.keep(&StepState::key(step.name()), state.restarted().record()?);
        }
        Ok(has_lost_intervals)
    }
}
