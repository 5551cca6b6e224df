//! Work on threads of its own, for tasks that themselves wait for rayon's pool.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Cancellation, Error, Result};

/// The stack of a thread that plans queries. The deepest that is allowed needs far more without
/// optimisation.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) {
    128 << 20
} else {
    16 << 20
};

/// How many tasks can run at once.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// `work` on each of `tasks`, on all cores, with the results in their order. After a failure no
/// other task starts.
pub fn side_by_side<I, T: Send>(
    tasks: I,
    work: impl Fn(I::Item) -> Result<T> + Sync,
) -> Result<Vec<T>>
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
{
    let tasks = tasks.into_iter();
    let threads = tasks.len().min(cores());
    let (waiting, has_failed) = (Mutex::new(tasks.enumerate()), AtomicBool::new(false));
    let next = || {
        waiting
            .lock()
            .ok()?
            .next()
            .filter(|_| !has_failed.load(Ordering::Relaxed))
    };
    let cancellation = Cancellation::current();
    let take_turns = || {
        let mut results = Vec::new();
        while let Some((index, task)) = next() {
            let result = cancellation
                .check()
                .and_then(|()| cancellation.during(|| work(task)));
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            results.push((index, result));
        }
        results
    };
    std::thread::scope(|scope| {
        let start = |_| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, take_turns)
        };
        let others = (1..threads).map(start).collect::<Result<Vec<_>, _>>();
        let others =
            others.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
        let mut results = take_turns();
        for other in others {
            results.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    })
}
