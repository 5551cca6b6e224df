//! Ending with a message when memory runs out, before Rust aborts or the system kills the process.

use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;
use std::sync::Once;
use std::time::Duration;

use marketkit_runner::{holds_more_than, machine_memory};

const MESSAGE: &str = "error: marketkit ran out of memory; nothing unfinished was published\n\
    fix: give it more memory or fewer rows: check that each join says which rows match, add a LIMIT, or give a step a `key`\n";

/// The allocator `A`, which says so and exits where it fails. Stable Rust has no other hook for a
/// failed allocation, which would abort.
pub struct OrExit<A>(pub A);

fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        exit_out_of_memory()
    } else {
        memory
    }
}

// SAFETY: each call goes to `A` with its arguments as they are, and exiting does not unwind.
#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl<A: GlobalAlloc> GlobalAlloc for OrExit<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { self.0.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_exit(unsafe { self.0.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        or_exit(unsafe { self.0.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(memory, layout) }
    }
}

/// Says so and exits with 1. It allocates nothing, so an allocator may call it.
fn exit_out_of_memory() -> ! {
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
