//! Work on a thread of its own, while Python's thread shows progress and listens for Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use marketkit_core::threads::STACK_BYTES;
use marketkit_core::{Cancellation, Error, Result, words};
use marketkit_runner::{Progress, Severity};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::messages::{exception, reworded, warn};

const TICK: Duration = Duration::from_millis(50);
/// Work that is quicker shows no progress.
const QUIET: Duration = Duration::from_secs(2);
/// How long work that was told to stop is waited for. It then ends on its own, and publishes
/// nothing.
const GRACE: Duration = Duration::from_secs(1);

/// The process that started Polars' threads. A fork of it has none, and would wait for them forever.
static PROCESS: OnceLock<u32> = OnceLock::new();

/// What the work has said so far.
#[derive(Clone, Default)]
pub(crate) struct Listener(Arc<Mutex<Said>>);

#[derive(Default)]
struct Said {
    under_way: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl Listener {
    pub fn observer(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let own = self.clone();
        move |progress| own.hear(progress)
    }

    fn hear(&self, progress: Progress) {
        let mut said = self.0.lock();
        match progress {
            Progress::Working { on, .. } if said.under_way.iter().all(|own| own != on) => {
                said.under_way.push(on.into())
            }
            Progress::Idle { on } => said.under_way.retain(|own| own != on),
            Progress::Message(Severity::Warning | Severity::Error, text) => {
                said.warnings.push(text.into())
            }
            Progress::Message(_, text) => said.notes.push(reworded(text)),
            _ => {}
        }
    }

    pub fn warn(&self, text: &str) {
        self.hear(Progress::Message(Severity::Warning, text));
    }

    pub fn note(&self, text: &str) {
        self.hear(Progress::Message(Severity::Info, text));
    }

    /// What was said that is no warning.
    pub fn notes(&self) -> Vec<String> {
        self.0.lock().notes.clone()
    }
}

/// Does `work`, which progress calls `title`, without the GIL.
pub(crate) fn perform<T: Send + 'static>(
    py: Python,
    title: &str,
    work: impl FnOnce(&Listener) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    if *PROCESS.get_or_init(std::process::id) != std::process::id() {
        let error = Error::usage(
            "this process is a fork of one that has used marketkit, and lacks its threads",
        )
        .fix("start processes with `multiprocessing.get_context(\"spawn\")`, or use threads");
        return Err(exception(py, &error));
    }
    let (listener, cancellation, (sender, mut receiver)) =
        (Listener::default(), Cancellation::new(), channel());
    let (own_listener, own_cancellation) = (listener.clone(), cancellation.clone());
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                own_cancellation.during(|| work(&own_listener))
            }));
            _ = sender.send(outcome.unwrap_or_else(|_| Err(crashed())));
        })?;

    let (started, mut shown) = (Instant::now(), String::new());
    let outcome = loop {
        if let Some(outcome) = wait(py, &mut receiver, TICK) {
            break Ok(outcome);
        }
        let status = Some(started.elapsed())
            .filter(|time| *time > QUIET)
            .map(|time| {
                let under_way = listener.0.lock().under_way.join(", ");
                let on = if under_way.is_empty() {
                    title
                } else {
                    &under_way
                };
                format!("{} ({} s)", words::printable(on), time.as_secs())
            });
        let heard = py
            .check_signals()
            .and_then(|()| show(py, &mut shown, status.unwrap_or_default()));
        if let Err(interrupt) = heard {
            cancellation.cancel();
            wait(py, &mut receiver, GRACE);
            break Err(interrupt);
        }
    };
    show(py, &mut shown, String::new())?;
    let outcome = outcome?;
    let warnings = std::mem::take(&mut listener.0.lock().warnings);
    let warned = warnings.iter().try_for_each(|text| warn(py, text));
    let value = outcome.map_err(|error| exception(py, &error))?;
    warned.map(|()| value)
}

fn wait<T: Send>(
    py: Python,
    receiver: &mut Receiver<Result<T>>,
    time: Duration,
) -> Option<Result<T>> {
    py.detach(move || match receiver.recv_timeout(time) {
        Ok(outcome) => Some(outcome),
        Err(RecvTimeoutError::Timeout) => None,
        Err(RecvTimeoutError::Disconnected) => Some(Err(crashed())),
    })
}

/// Puts `status` in place of the one that is `shown`.
fn show(py: Python, shown: &mut String, status: String) -> PyResult<()> {
    if *shown != status {
        py.import("marketkit._progress")?
            .call_method1("show", (&*shown, &status))?;
        *shown = status;
    }
    Ok(())
}

fn crashed() -> Error {
    Error::failed("marketkit crashed, which is a defect in it; nothing unfinished was published")
        .fix("report it with the message on standard error")
}
