//! The file to start for more work in another process.

use std::path::PathBuf;
use std::sync::OnceLock;

use marketkit_core::{Error, Result};

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Names the `marketkit` command, where this process is another program, such as Python.
pub fn set_program(path: PathBuf) {
    PROGRAM.get_or_init(|| path);
}

/// The `marketkit` command.
pub fn program() -> Result<PathBuf> {
    let own = PROGRAM
        .get()
        .cloned()
        .map_or_else(std::env::current_exe, Ok);
    own.map_err(|error| Error::failed(format!("cannot find marketkit's own file: {error}")))
}
