//! Ending with a message when memory runs out, before Rust aborts or the system kills the process.

use std::io::Write;
use std::sync::Once;
use std::time::Duration;

use marketkit_runner::{holds_more_than, machine_memory};

const MESSAGE: &str = "error: marketkit ran out of memory; nothing unfinished was published\n\
    fix: give it more memory or fewer rows: check that each join says which rows match, add a LIMIT, or give a step a `key`\n";

/// Says so and exits with 1. It allocates nothing, so an allocator may call it.
pub fn exit_out_of_memory() -> ! {
    static SAID: Once = Once::new();
    SAID.call_once(|| _ = std::io::stderr().write_all(MESSAGE.as_bytes()));
    std::process::exit(1)
}

/// Linux grants more than it has, so no allocation fails. A step is stopped a little earlier, with
/// its name.
pub(super) fn watch() {
    const TICK: Duration = Duration::from_millis(10);
    let watch = || {
        std::thread::sleep(TICK);
        let most = machine_memory() / 100 * 96;
        while !holds_more_than(most) {
            std::thread::sleep(TICK);
        }
        exit_out_of_memory()
    };
    if cfg!(target_os = "linux") {
        _ = std::thread::Builder::new().spawn(watch);
    }
}
