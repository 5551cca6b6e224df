//! `marketkit schedule` in the foreground.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use marketkit_core::{Result, calendar};
use marketkit_runner::Engine;

use super::terminal::say;

/// The project is read again this often, so that an edit takes effect without a restart.
const MAX_SLEEP: Duration = Duration::from_secs(30);

/// Calls `schedule --once` at each tick. Each call is a process of its own, so one that crashes or
/// overruns its time limit takes nothing else with it, and years of runs leave nothing in memory.
pub(super) fn stay(folder: &Path, open: impl Fn() -> Result<Engine>) -> Result<()> {
    let program = marketkit_runner::program()?;
    let clock = open()?;
    let mut next = clock.next_due().map(|_| Some(clock.now()))?;
    while let Some(due) = next {
        let (now, mut has_run) = (clock.now(), false);
        if due <= now {
            let mut once = Command::new(&program);
            once.arg("-C").arg(folder).args(["schedule", "--once"]);
            if std::env::var_os("MARKETKIT_NOW").is_some() {
                once.env(
                    "MARKETKIT_NOW",
                    calendar::format_time(now, clock.project.timezone),
                );
            }
            has_run = once
                .status()
                .inspect_err(|error| say(&format!("error: cannot start a run: {error}")))
                .is_ok();
        }
        // From the moment before the run, so that a tick which passed during it is not lost.
        let after = open().and_then(|engine| engine.starting_at(now).next_due());
        next = after
            .inspect_err(|error| say(&format!("error: {error}")))
            .unwrap_or(Some(now + MAX_SLEEP.as_micros() as i64));
        if let Some(next) = next {
            if has_run {
                say(&format!(
                    "next run at {}",
                    calendar::format_time(next, clock.project.timezone)
                ));
            }
            std::thread::sleep(
                Duration::from_micros((next - clock.now()).max(0) as u64).min(MAX_SLEEP),
            );
        }
    }
    say("every schedule has ended");
    Ok(())
}
