use marketkit::cli::OrExit;
use mimalloc::MiMalloc;

/// Polars allocates and frees large buffers on many threads, which mimalloc does faster than the
/// system's allocator.
#[global_allocator]
static ALLOCATOR: OrExit<MiMalloc> = OrExit(MiMalloc);

fn main() -> std::process::ExitCode {
    marketkit::cli::main()
}
