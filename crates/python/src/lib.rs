//! `marketkit._native`: stages, projects and the command, for the Python package beside this crate.
//!
//! Frames cross as Arrow C streams, and everything else as JSON.

mod arrow;
mod frames;
mod kept;
mod messages;
mod project;
mod read;
mod run;
mod stages;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use marketkit::cli::OrExit;
use mimalloc::MiMalloc;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: OrExit<MiMalloc> = OrExit(MiMalloc);

/// The command line, where `program` starts it again. Returns the exit status.
#[pyfunction]
fn main(py: Python, program: PathBuf, arguments: Vec<OsString>) -> u8 {
    marketkit_runner::set_program(program);
    let status = py.detach(|| marketkit::cli::main_with(marketkit::STAGES, arguments));
    (0..=2)
        .find(|&own| ExitCode::from(own) == status)
        .unwrap_or(1)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{arrow::Table, main, project::Project, read::read, run::run, stages::call};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
