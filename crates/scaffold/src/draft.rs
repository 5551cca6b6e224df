//! Files on their way into a project. They are checked in a scratch folder first, so a mistake
//! writes nothing.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path};

use marketkit_core::{Error, Result, StageKind};
use marketkit_runner::Project;
use tempfile::TempDir;

use crate::Template;

pub(crate) struct Draft {
    scratch: TempDir,
    new_files: Vec<String>,
}

impl Draft {
    pub fn new() -> Result<Self> {
        Ok(Self {
            scratch: crate::reading::scratch()?,
            new_files: Vec::new(),
        })
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Adds a file that the project will get.
    pub fn create(&mut self, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        // Two jobs may read one query.
        self.new_files
            .extend((!self.new_files.iter().any(|known| known == name)).then(|| name.into()));
        self.show(name, text)
    }

    /// Adds a file that is only there to be checked against.
    pub fn show(&self, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        if !Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
        {
            return Err(Error::usage(format!(
                "the template would write {name}, outside the project"
            ))
            .fix("correct the template"));
        }
        write(&self.folder().join(name), text)
    }

    /// Shows the settings, jobs, queries and logo of the project in `folder`, so that a change is
    /// checked among them.
    pub fn show_project(&self, folder: &Path) -> Result<()> {
        let is_generated = |entry: &walkdir::DirEntry| {
            entry.depth() == 1
                && ["warehouse", "reports", "data", "target", ".git"]
                    .iter()
                    .any(|name| entry.file_name() == *name)
        };
        let walk = walkdir::WalkDir::new(folder).follow_links(true).into_iter();
        let files = walk.filter_entry(|entry| !is_generated(entry)).flatten();
        let files = files.filter(|entry| {
            let ending = entry.path().extension().unwrap_or_default();
            entry.file_type().is_file() && (ending == "toml" || ending == "sql")
        });
        let settings = read(&folder.join("marketkit.toml"))?.parse::<toml_edit::DocumentMut>();
        let logo = settings
            .ok()
            .and_then(|settings| Some(folder.join(settings.get("report")?.get("logo")?.as_str()?)));
        let logo = logo.filter(|path| path.is_file());
        for path in files.map(walkdir::DirEntry::into_path).chain(logo) {
            let bytes = fs::read(&path).map_err(|error| Error::io("read", &path, error))?;
            self.show(
                &path.strip_prefix(folder).unwrap_or(&path).to_string_lossy(),
                bytes,
            )?;
        }
        Ok(())
    }

    /// Shows the layouts that `folder` already has, since a source may name one, and adds the
    /// template's others.
    pub fn add_layouts(&mut self, folder: &Path, template: &Template) -> Result<()> {
        for file in fs::read_dir(folder.join("layouts"))
            .into_iter()
            .flatten()
            .flatten()
        {
            self.show(
                &format!("layouts/{}", file.file_name().display()),
                fs::read_to_string(file.path()).unwrap_or_default(),
            )?;
        }
        template.files_in("layouts").try_for_each(|(name, text)| {
            self.create_if_absent(folder, &format!("layouts/{name}.toml"), text)
        })
    }

    pub fn create_if_absent(&mut self, folder: &Path, name: &str, text: &str) -> Result<()> {
        if folder.join(name).symlink_metadata().is_ok() {
            Ok(())
        } else {
            self.create(name, text)
        }
    }

    pub fn check(&self, stages: &'static [StageKind]) -> Result<Project> {
        Project::read(self.folder(), stages)
    }

    /// The same with the data and the warehouse of the project in `folder`, which decide where
    /// its jobs find each other's columns.
    pub fn check_in(&self, folder: &Path, stages: &'static [StageKind]) -> Result<Project> {
        let mut project = self.check(stages)?;
        project.root = folder.into();
        project.find_lookups().map(|()| project)
    }

    /// Copies the new files into `folder`, unless any of them is there already.
    pub fn write(&self, folder: &Path) -> Result<()> {
        if let Some(taken) = self
            .new_files
            .iter()
            .map(|name| folder.join(name))
            .find(|path| path.symlink_metadata().is_ok())
        {
            let fix = if folder.join("marketkit.toml").exists() {
                "use another folder, or `marketkit add` to add a job to this project"
            } else {
                "use another folder, or move that file away"
            };
            return Err(Error::usage(format!(
                "{} already exists, and no file is ever overwritten",
                taken.display()
            ))
            .fix(fix));
        }
        self.new_files.iter().try_for_each(|name| {
            let path = folder.join(name);
            let copy = || {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                File::create_new(&path)?.write_all(&fs::read(self.folder().join(name))?)
            };
            copy().map_err(|error| Error::io("write", &path, error))
        })
    }
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| Error::io("read", path, error))
}

/// Also makes its folder.
pub(crate) fn write(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text));
    written.map_err(|error| Error::io("write", path, error))
}
