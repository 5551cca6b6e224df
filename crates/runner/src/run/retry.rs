//! Trying work again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use marketkit_core::{Cancellation, Error, Fault, Result, Span};
use marketkit_project::{Job, Step};

const MAX_WAIT: Duration = Duration::from_secs(3_600);

/// How long and how often work is tried.
#[derive(Clone, Copy)]
pub(super) struct RetryPolicy {
    retries: u32,
    first_wait: Duration,
    pub time_limit: Option<Span>,
}

impl RetryPolicy {
    pub fn of(job: &Job, step: Option<&Step>) -> Self {
        let own = step.map(|step| &step.options);
        Self {
            retries: own.and_then(|own| own.retries).unwrap_or(job.file.retries),
            first_wait: own
                .and_then(|own| own.retry_wait)
                .unwrap_or(job.file.retry_wait)
                .duration(),
            time_limit: own.and_then(|own| own.time_limit).or(job.file.time_limit),
        }
    }

    /// The outcome of `work`, and the attempts that it took. A fault in the project is not tried
    /// again.
    pub fn attempt<T>(self, work: impl Fn() -> Result<T>) -> (Result<T>, u32) {
        let (mut attempts, mut wait) = (1, self.first_wait);
        loop {
            let crashed = |_| {
                Err(Error::failed("marketkit crashed, which is a defect in it")
                    .fix("report it with the message above"))
            };
            match catch_unwind(AssertUnwindSafe(&work)).unwrap_or_else(crashed) {
                Err(error) if error.fault == Fault::Failed && attempts <= self.retries => {
                    if Cancellation::current().sleep(wait.min(MAX_WAIT)).is_err() {
                        return (Err(error), attempts);
                    }
                }
                outcome => return (outcome, attempts),
            }
            (attempts, wait) = (attempts + 1, wait.saturating_mul(2));
        }
    }
}
