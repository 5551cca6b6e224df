//! `run --profile`: where a run's time and memory went.

use std::sync::Arc;
use std::time::{Duration, Instant};

use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Result, frame, words};
use marketkit_runner::Progress;
use parking_lot::Mutex;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

const TICK: Duration = Duration::from_millis(10);
/// Planning, reconciling, publishing, exports and the report.
const BETWEEN: &str = "(between steps)";

/// Samples the process. Steps that run side by side share each moment equally, so their seconds add
/// up to the whole.
pub(super) struct Profiler {
    state: Mutex<State>,
}

struct State {
    system: System,
    sampled: Instant,
    /// In milliseconds.
    processor_time: u64,
    under_way: Vec<String>,
    costs: Vec<Cost>,
}

#[derive(Clone, Default)]
struct Cost {
    step: String,
    seconds: f64,
    processor_seconds: f64,
    peak_bytes: u64,
    rows: Option<u64>,
}

impl Profiler {
    pub fn start() -> Arc<Self> {
        let state = State {
            system: System::new(),
            sampled: Instant::now(),
            processor_time: 0,
            under_way: Vec::new(),
            costs: Vec::new(),
        };
        let profiler = Arc::new(Self {
            state: Mutex::new(state),
        });
        let watched = Arc::downgrade(&profiler);
        std::thread::spawn(move || {
            while let Some(profiler) = watched.upgrade() {
                profiler.sampled(|_| ());
                std::thread::sleep(TICK);
            }
        });
        profiler
    }

    pub fn observe(&self, progress: &Progress) {
        match *progress {
            Progress::Working { on, rows: None } => {
                self.sampled(|state| state.under_way.push(on.into()))
            }
            Progress::Idle { on } => {
                self.sampled(|state| state.under_way.retain(|step| step != on))
            }
            Progress::Step(log) => self.sampled(|state| {
                let own = state.costs.iter_mut().filter(|cost| cost.step == log.step);
                own.for_each(|cost| cost.rows = log.rows_in.or(cost.rows));
            }),
            _ => {}
        }
    }

    /// The costliest step first, and last the whole run.
    pub fn table(&self) -> Result<DataFrame> {
        let mut costs = self.sampled(|state| state.costs.clone());
        costs.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let whole = Cost {
            step: "(whole run)".into(),
            seconds: costs.iter().map(|cost| cost.seconds).sum(),
            processor_seconds: costs.iter().map(|cost| cost.processor_seconds).sum(),
            peak_bytes: costs.iter().map(|cost| cost.peak_bytes).max().unwrap_or(0),
            rows: None,
        };
        let rounded = |value: f64| (value * 100.0).round() / 100.0;
        let all = || costs.iter().chain([&whole]);
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("step", all().map(|cost| &cost.step)),
            frame::float_column("seconds", all().map(|cost| rounded(cost.seconds))),
            frame::text_column(
                "share",
                all().map(|cost| words::percent(cost.seconds / whole.seconds)),
            ),
            frame::float_column(
                "cpu_seconds",
                all().map(|cost| rounded(cost.processor_seconds)),
            ),
            frame::integer_column(
                "peak_mb",
                all().map(|cost| (cost.peak_bytes / 1_000_000) as i64),
            ),
            frame::integer_column(
                "rows_in",
                all().map(|cost| cost.rows.map(|rows| rows as i64)),
            ),
        ])?)
    }

    /// Books the time since the last sample, and then calls `change`.
    fn sampled<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let (bytes, time) = own_use(&mut state.system).unwrap_or((0, state.processor_time));
        let steps = if state.under_way.is_empty() {
            vec![BETWEEN.into()]
        } else {
            state.under_way.clone()
        };
        let seconds = std::mem::replace(&mut state.sampled, Instant::now())
            .elapsed()
            .as_secs_f64();
        let busy =
            time.saturating_sub(std::mem::replace(&mut state.processor_time, time)) as f64 / 1e3;
        for step in &steps {
            let index = state
                .costs
                .iter()
                .position(|cost| cost.step == *step)
                .unwrap_or_else(|| {
                    state.costs.push(Cost {
                        step: step.clone(),
                        ..Cost::default()
                    });
                    state.costs.len() - 1
                });
            let cost = &mut state.costs[index];
            cost.seconds += seconds / steps.len() as f64;
            cost.processor_seconds += busy / steps.len() as f64;
            cost.peak_bytes = cost.peak_bytes.max(bytes);
        }
        change(state)
    }
}

/// The process's resident bytes, and its milliseconds on all cores so far.
fn own_use(system: &mut System) -> Option<(u64, u64)> {
    let (id, wanted) = (
        sysinfo::get_current_pid().ok()?,
        ProcessRefreshKind::nothing()
            .without_tasks()
            .with_memory()
            .with_cpu(),
    );
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
    system
        .process(id)
        .map(|process| (process.memory(), process.accumulated_cpu_time()))
}
