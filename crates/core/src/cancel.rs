//! Stopping work from another thread. The work looks between batches, draws and shards whether it
//! should go on.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Cancellation> = RefCell::default();
}

/// A flag that its clones share. The default one can never be raised.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Option<Arc<AtomicBool>>);

impl Cancellation {
    /// One that [`Cancellation::cancel`] raises.
    pub fn new() -> Self {
        Self(Some(Arc::default()))
    }

    /// That of this thread's work. Take it before handing work to other threads.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Does `work` with this as the thread's [current](Cancellation::current) one.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(self.clone());
        let result = work();
        CURRENT.set(outer);
        result
    }

    /// Asks the work to stop.
    pub fn cancel(&self) {
        self.0
            .iter()
            .for_each(|flag| flag.store(true, Ordering::Relaxed));
    }

    /// Whether anyone could ask it to.
    pub fn is_possible(&self) -> bool {
        self.0.is_some()
    }

    /// Waits for `time`, or fails as soon as the work is asked to stop.
    pub fn sleep(&self, mut time: Duration) -> Result<()> {
        while self.check().is_ok() && !time.is_zero() {
            let nap = time.min(Duration::from_millis(50));
            std::thread::sleep(nap);
            time -= nap;
        }
        self.check()
    }

    /// An error once the work has been asked to stop.
    pub fn check(&self) -> Result<()> {
        match &self.0 {
            Some(flag) if flag.load(Ordering::Relaxed) => Err(Error::usage("the work was stopped")),
            _ => Ok(()),
        }
    }
}
