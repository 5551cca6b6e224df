//! A project's files, read and checked as far as that is possible without data.

mod builder;
mod checks;
pub(crate) mod config;
mod document;
mod job;
mod layouts;
pub(crate) mod order;
mod reach;
mod schema;
mod step;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use marketkit_core::{Error, Result, StageKind, Tz, calendar, words};
use marketkit_ingest::Layouts;
use marketkit_store::{LOG_TABLES, Store};

pub use builder::{JobBuilder, ProjectBuilder, SourceBuilder, StepBuilder};
pub use config::config_schemas;
pub(crate) use document::{Document, Place};
pub(crate) use job::Job;
pub use layouts::layouts;
pub use reach::{Reach, is_output};
pub use schema::{job_schema, project_schema};
pub(crate) use step::{Accumulation, Role, Step, Variables, configure};

use crate::alerts;
use crate::memory::Memory;
use crate::run::LastRun;
use config::ProjectFile;

pub(crate) const REJECTS: &str = "rejects";
pub(crate) const RECONCILIATION: &str = "reconciliation";

/// Sources and jobs, from a folder's files or a [`ProjectBuilder`]. An [`Engine`](crate::Engine) runs them.
pub struct Project {
    /// Its folder.
    pub root: PathBuf,
    /// The zone of its days.
    pub timezone: Tz,
    pub(crate) file: ProjectFile,
    pub(crate) document: Arc<Document>,
    /// Each after those that it follows.
    pub(crate) jobs: Vec<Job>,
    /// The tables that come from protected sources without passing a private step.
    pub(crate) protected: BTreeSet<String>,
    pub(crate) layouts: Layouts,
    pub(crate) stages: &'static [StageKind],
    pub(crate) memory: Arc<Memory>,
}

/// Two steps with equal outlines compute the same from the same tables.
#[derive(Debug, PartialEq)]
pub struct StepOutline<'a> {
    /// The step's.
    pub name: &'a str,
    /// What it writes, its own table first.
    pub tables: &'a [String],
    /// The tables that it reads.
    pub reads: Vec<&'a str>,
    logic: &'a str,
}

impl Project {
    /// The project for looking at its tables. A mistake in its files hides none of them: it then has no
    /// sources or jobs, and the time zone of its last run.
    pub fn load_to_read(root: &Path, stages: &'static [StageKind]) -> Result<Self> {
        Self::load(root, stages).or_else(|error| {
            let Some(timezone) =
                Store::read(&root.join("warehouse"))?.value::<Option<LastRun>>(LastRun::KEY)?.map(|last| last.timezone)
            else {
                return Err(error);
            };
            let (file, document) =
                (marketkit_core::config::parse(serde_json::json!({}))?, Document::read(root, "marketkit.toml")?);
            Ok(Self {
                root: root.into(),
                timezone,
                file,
                document,
                jobs: Vec::new(),
                protected: BTreeSet::new(),
                layouts: Layouts::default(),
                stages,
                memory: Memory::new(None)?.into(),
            })
        })
    }

    /// Reads the project in the folder `root`, whose steps may use `stages`.
    pub fn load(root: &Path, stages: &'static [StageKind]) -> Result<Self> {
        if !root.join("marketkit.toml").is_file() {
            let error = Error::usage(format!("there is no marketkit.toml in {}", root.display()));
            return Err(error.fix("go to a project's folder, name it with `-C DIR`, or make one with `marketkit new`"));
        }
        let document = Document::read(root, "marketkit.toml")?;
        let job = |name: String| Document::read(root, &format!("jobs/{name}.toml")).map(|document| (name, document));
        Self::assemble(
            root,
            document,
            toml_files(&root.join("jobs"))?.into_iter().map(job).collect::<Result<_>>()?,
            stages,
        )
    }

    fn assemble(
        root: &Path,
        document: Arc<Document>,
        jobs: Vec<(String, Arc<Document>)>,
        stages: &'static [StageKind],
    ) -> Result<Self> {
        let mut file: ProjectFile = document.parse()?;
        let layouts =
            if file.sources.values().any(|source| source.kind.is_some()) { layouts(root)? } else { Layouts::default() };
        let timezone = check_settings(&mut file, &layouts).map_err(|error| document.locate(&[], error))?;
        let mut project = Self {
            root: root.into(),
            memory: Memory::new(file.memory_limit)?.into(),
            timezone,
            file,
            document,
            jobs: Vec::new(),
            protected: BTreeSet::new(),
            layouts,
            stages,
        };

        let names: Vec<String> = jobs.iter().map(|(name, _)| name.clone()).collect();
        if names.is_empty() {
            return Err(Error::usage("the project has no job")
                .fix("add one with `marketkit add TEMPLATE`, or write jobs/NAME.toml"));
        }
        for (index, alert) in project.file.alert.iter().enumerate() {
            alerts::check(alert, &project.file, &names)
                .map_err(|error| Place::new(&project.document, "alert", index).locate(error))?;
        }
        let jobs =
            jobs.into_iter().map(|(name, document)| Job::read(&project, &name, document)).collect::<Result<_>>()?;
        project.jobs = order::arrange(&project, jobs)?;
        crate::privacy::protect(&mut project)?;
        Ok(project)
    }

    /// Each after those that it follows.
    pub fn job_names(&self) -> impl Iterator<Item = &str> {
        self.jobs.iter().map(|job| job.name.as_str())
    }

    /// By the names of their tables.
    pub fn sources(&self) -> &std::collections::BTreeMap<String, marketkit_ingest::SourceSpec> {
        &self.file.sources
    }

    /// Those of `sources` that have simulated files.
    pub(crate) fn simulated<'a>(&self, sources: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let is_simulated =
            |name: &&String| self.sources().get(*name).is_some_and(|spec| crate::is_simulated(&self.root, spec));
        sources.into_iter().filter(is_simulated).cloned().collect()
    }

    /// Every step, each after those of its job that it waits for.
    pub fn steps(&self) -> Vec<StepOutline<'_>> {
        let lists = self.jobs.iter().flat_map(|job| [&job.steps, &job.handlers]);
        let steps = lists.flat_map(|steps| order::of_steps(steps).into_iter().map(move |index| &steps[index]));
        steps
            .map(|step| StepOutline {
                name: step.name(),
                tables: &step.tables,
                reads: step.tables_read().collect(),
                logic: &step.logic,
            })
            .collect()
    }

    /// Whether `table` comes from a protected source without passing a private step.
    pub fn is_protected(&self, table: &str) -> bool {
        self.protected.contains(table)
    }

    /// In file order.
    pub fn alert_names(&self) -> impl Iterator<Item = &str> {
        self.file.alert.iter().map(|alert| alert.name.as_str())
    }

    pub(crate) fn job(&self, name: &str) -> Result<&Job> {
        let missing = || Error::usage(format!("there is no job `{name}`")).fix(words::suggest(name, self.job_names()));
        self.jobs.iter().find(|job| job.name == name).ok_or_else(missing)
    }

    pub(crate) fn stage(&self, name: &str) -> Result<StageKind> {
        let missing = || {
            Error::usage(format!("there is no stage `{name}`"))
                .fix(words::suggest(name, self.stages.iter().map(|kind| kind.name)))
        };
        self.stages.iter().find(|kind| kind.name == name).copied().ok_or_else(missing)
    }

    /// The tables that sources and steps write.
    pub(crate) fn tables(&self) -> Vec<String> {
        let of_steps =
            self.jobs.iter().flat_map(Job::all_steps).filter(|step| step.is_published()).flat_map(|step| &step.tables);
        let mut tables: Vec<String> = self
            .file
            .sources
            .keys()
            .chain(of_steps)
            .cloned()
            .chain([REJECTS, RECONCILIATION].map(str::to_owned))
            .collect();
        tables.sort();
        tables.dedup();
        tables
    }

    /// In file order.
    pub(crate) fn writers(&self, table: &str) -> impl Iterator<Item = &Step> {
        self.jobs.iter().flat_map(Job::all_steps).filter(move |step| step.tables.iter().any(|own| own == table))
    }

    pub(crate) fn source_place(&self, source: &str) -> Place {
        Place::new(&self.document, "sources", source)
    }
}

/// The names of the TOML files in `folder`, in order and without their ending.
fn toml_files(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten() {
        let name = entry.map_err(|error| Error::io("list", folder, error))?.file_name();
        names.extend(
            name.to_string_lossy().strip_suffix(".toml").filter(|name| !name.starts_with('.')).map(str::to_owned),
        );
    }
    names.sort();
    Ok(names)
}

fn check_settings(file: &mut ProjectFile, layouts: &Layouts) -> Result<Tz> {
    marketkit_ingest::check_reject_share(file.max_reject_share)?;
    for (name, source) in &mut file.sources {
        check_table_name(name)
            .and_then(|()| crate::settle_remote(source))
            .and_then(|()| source.check())
            .and_then(|()| layouts.check(source))
            .map_err(|error| error.about(name).about("sources"))?;
    }
    calendar::parse_timezone(&file.timezone).map_err(|error| error.about("timezone"))
}

pub(crate) fn is_built_in(table: &str) -> bool {
    [REJECTS, RECONCILIATION].contains(&table) || LOG_TABLES.iter().any(|(name, _)| *name == table)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    {
        return Ok(());
    }
    Err(Error::usage(format!("{} cannot be a name", words::quoted(name)))
        .fix("use lower-case letters, digits and `_`, starting with a letter"))
}

fn check_table_name(name: &str) -> Result<()> {
    if is_built_in(name) {
        return Err(
            Error::usage(format!("`{name}` is a table that marketkit writes itself")).fix("choose another name")
        );
    }
    check_name(name)
}
