//! Progress and messages on stderr.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use marketkit_core::words::{counted, printable};
use marketkit_runner::{Observer, Progress, Severity, StepLog};

use super::profile::Profiler;

/// Prints lines, and keeps going if nobody reads them. Text from files cannot drive the terminal.
pub(super) fn say(message: &str) {
    let lines: String = message
        .lines()
        .map(|line| printable(&line.replace('\t', "    ")) + "\n")
        .collect();
    let _ = std::io::stderr().write_all(lines.as_bytes());
}

/// Shows a spinner with the work under way, where stderr is a terminal.
pub(super) struct Terminal {
    working: Mutex<(Option<ProgressBar>, Vec<String>)>,
    profiler: Option<Arc<Profiler>>,
}

impl Terminal {
    pub fn new(profiler: Option<Arc<Profiler>>) -> Self {
        Self {
            working: Mutex::default(),
            profiler,
        }
    }
}

impl Observer for Terminal {
    fn observe(&self, progress: Progress) {
        self.profiler
            .iter()
            .for_each(|profiler| profiler.observe(&progress));
        let Ok(mut working) = self.working.lock() else {
            return;
        };
        let (spinner, under_way) = &mut *working;
        let (line, rows) = match progress {
            Progress::Working { on, rows } => {
                under_way.extend((!under_way.iter().any(|name| name == on)).then(|| on.into()));
                (None, rows)
            }
            Progress::Idle { on } => {
                under_way.retain(|name| name != on);
                (None, None)
            }
            Progress::Step(log) => (Some(step_line(log)), None),
            Progress::Message(Severity::Warning, message) => {
                (Some(format!("warning: {message}")), None)
            }
            Progress::Message(Severity::Error, message) => {
                (Some(format!("error: {message}")), None)
            }
            Progress::Message(_, message) => (Some(message.into()), None),
        };
        if under_way.is_empty() {
            spinner
                .take()
                .iter()
                .for_each(ProgressBar::finish_and_clear);
        } else {
            let rows = rows.map_or(String::new(), |rows| format!(", {}", counted(rows, "row")));
            spinner
                .get_or_insert_with(new_spinner)
                .set_message(format!("{}{rows}", under_way.join(", ")));
        }
        match (line, spinner) {
            (Some(line), Some(spinner)) => spinner.suspend(|| say(&line)),
            (Some(line), None) => say(&line),
            (None, _) => {}
        }
    }
}

fn new_spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

fn step_line(log: &StepLog) -> String {
    let rows = log
        .rows_out
        .map_or(String::new(), |rows| counted(rows, "row"));
    let seconds = if ["ran", "loaded"].contains(&log.status) {
        format!("{:.2} s", log.seconds)
    } else {
        String::new()
    };
    let note = log
        .message
        .as_deref()
        .filter(|_| log.status != "failed")
        .unwrap_or_default();
    format!(
        "  {:<11} {:<28} {rows:>15} {seconds:>8}  {note}",
        log.status, log.step
    )
    .trim_end()
    .into()
}

/// The way to put a question, if someone is there to answer.
pub(super) fn asker() -> Option<marketkit_scaffold::Ask> {
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then_some(ask)
}

fn ask(question: &str, answers: &[String]) -> Option<usize> {
    say(question);
    answers
        .iter()
        .zip(1..)
        .for_each(|(answer, number)| say(&format!("{number:>4}  {answer}")));
    loop {
        say("Type its number, or nothing to stop:");
        let line = std::io::stdin()
            .lines()
            .next()?
            .ok()
            .filter(|line| !line.trim().is_empty())?;
        if let Some(number) = line
            .trim()
            .parse()
            .ok()
            .filter(|number| (1..=answers.len()).contains(number))
        {
            return Some(number - 1);
        }
    }
}
