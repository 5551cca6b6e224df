//! Which steps some tables need, and running those that a job needs of other jobs.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::Result;
use marketkit_exec::Accumulation;
use marketkit_project::{Job, Step};
use marketkit_store::Store;

use super::publish::publish_job;
use super::{Request, Timing};
use crate::Engine;

impl Engine {
    /// For each job, the steps that the `wanted` tables need.
    pub(super) fn steps_for(
        &self,
        mut wanted: BTreeSet<String>,
    ) -> BTreeMap<String, BTreeSet<usize>> {
        let mut needed = BTreeMap::new();
        for job in self.project.jobs.iter().rev() {
            let steps = job.completed(
                job.select(|step| step.tables.iter().any(|table| wanted.contains(table))),
            );
            let reads = steps.iter().flat_map(|&step| job.steps[step].tables_read());
            wanted.extend(reads.map(str::to_owned));
            needed.insert(job.name.clone(), steps);
        }
        needed
    }

    /// Brings up to date what `job` reads of the other jobs that `is_left_out` names, so that it
    /// does not put old results beside new rows. A job is left alone if that would do more than
    /// recompute tables.
    pub(crate) fn run_needs(
        &self,
        store: &Store,
        job: &Job,
        trigger: &'static str,
        timing: Timing,
        is_left_out: impl Fn(&Job) -> bool,
    ) -> Result<()> {
        let reads = job.steps.iter().flat_map(|step| step.tables_read());
        let needed = self.steps_for(reads.map(str::to_owned).collect());
        let only_computes = |step: &Step| {
            matches!(
                step.accumulation,
                Accumulation::None | Accumulation::NewRows
            ) && step.properties.disclosure.is_none()
        };
        for other in &self.project.jobs {
            let steps = &needed[&other.name];
            if other.name != job.name
                && is_left_out(other)
                && !steps.is_empty()
                && steps
                    .iter()
                    .all(|&index| only_computes(&other.steps[index]))
            {
                let request = Request {
                    timing,
                    steps: Some(other.with_checks(steps.clone())),
                    ..Request::new(trigger)
                };
                publish_job(self, store, other, request)?;
            }
        }
        Ok(())
    }
}
