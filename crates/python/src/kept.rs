//! The frames that a project keeps as its sources.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use marketkit_scaffold::write_frame;

/// One call's hold on them. Unless it [commits](Kept::commit), the earlier frames come back.
pub(crate) struct Kept {
    folder: PathBuf,
    replaced: Vec<PathBuf>,
    /// Until this call has run, another's frames must not take the place of its own.
    lock: Option<File>,
}

fn earlier(file: &Path) -> PathBuf {
    file.with_file_name(".earlier")
}

impl Kept {
    pub fn new(project: &Path) -> Self {
        Self {
            folder: project.join("data/frames"),
            replaced: Vec::new(),
            lock: None,
        }
    }

    /// Returns the file that has the `rows`.
    pub fn put(&mut self, template: &str, source: &str, rows: DataFrame) -> Result<PathBuf> {
        let file = self
            .folder
            .join(template)
            .join(source)
            .join("frame.parquet");
        let failed = |error| Error::io("write", &file, error);
        if self.lock.is_none() {
            self.lock = Some(self.take_turn().map_err(failed)?);
            Cancellation::current().check()?;
        }
        if file.exists() {
            fs::rename(&file, earlier(&file)).map_err(failed)?;
            self.replaced.push(file.clone());
        }
        write_frame(&file, rows).map(|()| file)
    }

    fn take_turn(&self) -> std::io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let lock = File::create(self.folder.join(".lock"))?;
        lock.lock()?;
        fs::write(self.folder.join(".gitignore"), "*\n").map(|()| lock)
    }

    pub fn commit(&mut self) {
        for file in self.replaced.drain(..) {
            _ = fs::remove_file(earlier(&file));
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        for file in &self.replaced {
            _ = fs::rename(earlier(file), file);
        }
    }
}
