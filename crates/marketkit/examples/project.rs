//! Runs the jobs of the project in a folder, through the library.

use std::error::Error;

use marketkit::runner::{Engine, Progress, Project, RunOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().nth(1).ok_or("give a project's folder")?;
    let project = Project::load(folder.as_ref(), marketkit::STAGES)?;
    Engine::new(project, |_: Progress| {}).run(&RunOptions::default())?;
    Ok(())
}
