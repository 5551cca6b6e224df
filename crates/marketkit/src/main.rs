use std::process::ExitCode;

// Polars allocates and frees large buffers on many threads, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    marketkit::cli::main()
}
