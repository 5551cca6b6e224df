//! The project's memory limit, and sharing it among work that runs side by side.

use bytesize::ByteSize;
use marketkit_core::{Error, Result};
use parking_lot::{Condvar, Mutex};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

const VARIABLE: &str = "MARKETKIT_MEMORY_LIMIT";
/// What the program takes before it holds any row, and what any work takes to stream rows in and
/// out.
const IDLE: u64 = 100 << 20;
const STREAMING: u64 = 100 << 20;

pub struct Memory {
    /// What the machine or container allows.
    allowed: u64,
    limit: u64,
    reserved: Mutex<u64>,
    freed: Condvar,
}

/// Gives its memory back when dropped.
pub struct Reservation<'a>(&'a Memory, u64);

impl Memory {
    /// `setting` is the project's, which the environment overrides.
    pub fn new(setting: Option<ByteSize>) -> Result<Self> {
        let unreadable = |_| {
            Error::usage(format!("{VARIABLE} is not a size"))
                .fix("write it as 4GB or 512MB, or unset it")
        };
        let setting = std::env::var(VARIABLE).map_or(Ok(setting), |text| {
            text.parse().map(Some).map_err(unreadable)
        })?;
        let allowed = allowed();
        let limit = setting.map_or(allowed / 5 * 4, |size| size.as_u64());
        if limit < 1_000_000 {
            return Err(
                Error::usage(format!("the memory limit is {}", format_size(limit)))
                    .fix("give it with a unit, such as \"4GB\""),
            );
        }
        Ok(Self {
            allowed,
            limit,
            reserved: Mutex::new(0),
            freed: Condvar::new(),
        })
    }

    /// What work that runs alone may hold.
    pub fn room(&self) -> u64 {
        self.limit
            .saturating_sub(IDLE + STREAMING)
            .max(self.limit / 2)
    }

    /// What each of as many pieces of work as there are cores may hold.
    pub fn share(&self) -> u64 {
        let cores = marketkit_core::threads::cores() as u64;
        (self.room() / cores)
            .saturating_sub(STREAMING)
            .max((self.room() / 3).min(4 * STREAMING))
    }

    /// Waits until `bytes` are free, or nothing else runs.
    pub fn reserve(&self, bytes: u64) -> Reservation<'_> {
        let bytes = bytes + STREAMING;
        let mut reserved = self.reserved.lock();
        let is_full = |reserved: &mut u64| *reserved > 0 && *reserved + bytes + IDLE > self.limit;
        self.freed.wait_while(&mut reserved, is_full);
        *reserved += bytes;
        Reservation(self, bytes)
    }

    /// Refuses work that has to hold `bytes` of `what` at once.
    pub fn require(&self, bytes: u64, what: impl FnOnce() -> String) -> Result<()> {
        if bytes <= self.room() {
            return Ok(());
        }
        let (needed, limit) = (
            format_size(bytes + self.limit - self.room()),
            format_size(self.limit),
        );
        Err(Error::usage(format!(
            "it has to hold {} at once, which takes about {needed}, and the memory limit is {limit}",
            what()
        ))
        .fix(format!(
            "raise `memory_limit` in marketkit.toml (this machine allows {}), or give the step fewer rows",
            format_size(self.allowed)
        )))
    }

    /// An error if the system is about to end the process, which an estimate that was too low can
    /// lead to.
    pub fn check_use(&self) -> Result<()> {
        if !holds_more_than(self.allowed / 100 * 93) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "it was about to use all the {} that this machine allows",
            format_size(self.allowed)
        ))
        .fix("give it more memory or fewer rows, lower `memory_limit` for smaller shards, or give a query a `key`"))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.0.reserved.lock() -= self.1;
        self.0.freed.notify_all();
    }
}

/// Whether the process holds more than `bytes`, where the system tells.
pub fn holds_more_than(bytes: u64) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    });
    kilobytes.is_some_and(|used: u64| used * 1024 > bytes)
}

fn format_size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// The least of [`machine_memory`] and any `ulimit`.
fn allowed() -> u64 {
    let limits = [machine_memory()].into_iter();
    #[cfg(unix)]
    let limits = limits.chain({
        // Address space also holds the program, stacks and mapped files.
        let space = rlimit::Resource::AS.get_soft().map(|bytes| bytes / 2);
        [space, rlimit::Resource::DATA.get_soft()]
            .into_iter()
            .flatten()
            .filter(|&bytes| bytes > 0)
    });
    limits.min().unwrap_or_default()
}

/// The least of the machine's memory and the container's, past which the system ends a process
/// without a word.
pub fn machine_memory() -> u64 {
    let mut system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let own = sysinfo::get_current_pid().ok().and_then(|id| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[id]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(id)?.cgroup_limits()
    });
    let groups = [own, system.cgroup_limits()]
        .into_iter()
        .flatten()
        .map(|group| group.total_memory);
    groups
        .chain([system.total_memory()])
        .filter(|&bytes| bytes > 0)
        .min()
        .unwrap_or(u64::MAX / 2)
}
