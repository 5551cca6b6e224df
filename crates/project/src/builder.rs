//! A project that a Rust program puts together, in place of its files.

use std::path::PathBuf;

use marketkit_core::{Error, FieldType, Result, StageKind};
use toml::{Table, Value};

use crate::names::check_name;
use crate::{Document, Project};

/// What `marketkit.toml` and `jobs/` would hold. Each `set` takes a key of the book's reference to
/// those files.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProjectBuilder {
    root: PathBuf,
    settings: Table,
    sources: Table,
    jobs: Vec<JobBuilder>,
}

/// A table under `[sources]`.
#[derive(Clone, Debug)]
#[must_use]
pub struct SourceBuilder {
    settings: Table,
    fields: Table,
}

/// A job file.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobBuilder {
    name: String,
    settings: Table,
    steps: Vec<Table>,
}

/// A `[[step]]`.
#[derive(Clone, Debug)]
#[must_use]
pub struct StepBuilder(Table);

fn with(mut table: Table, key: &str, value: impl Into<Value>) -> Table {
    table.insert(key.into(), value.into());
    table
}

impl ProjectBuilder {
    /// Its warehouse and reports go in the folder `root`, from which relative paths start.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            settings: Table::new(),
            sources: Table::new(),
            jobs: Vec::new(),
        }
    }

    /// A setting of the whole project, such as `timezone`.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self {
            settings: with(self.settings, key, value),
            ..self
        }
    }

    /// Adds the source of the table `name`.
    pub fn source(self, name: &str, source: SourceBuilder) -> Self {
        Self {
            sources: with(
                self.sources,
                name,
                with(source.settings, "fields", source.fields),
            ),
            ..self
        }
    }

    /// Adds a job.
    pub fn job(mut self, job: JobBuilder) -> Self {
        self.jobs.push(job);
        self
    }

    /// Checks it as a project's files are checked. Its steps may use `stages`.
    pub fn build(self, stages: &'static [StageKind]) -> Result<Project> {
        let document = |name: String, table: Table| {
            Document::new(
                name,
                toml::to_string(&table).map_err(|error| Error::usage(error.to_string()))?,
            )
        };
        let job = |JobBuilder {
                       name,
                       settings,
                       steps,
                   }: JobBuilder| {
            check_name(&name.replace('-', "_"))?;
            Ok((
                name.clone(),
                document(format!("jobs/{name}.toml"), with(settings, "step", steps))?,
            ))
        };
        let jobs = self.jobs.into_iter().map(job).collect::<Result<_>>()?;
        let mut project = Project::assemble(
            &self.root,
            document(
                "marketkit.toml".into(),
                with(self.settings, "sources", self.sources),
            )?,
            jobs,
            stages,
        )?;
        project.find_lookups().map(|()| project)
    }
}

impl SourceBuilder {
    /// A file, a folder, a glob, or the address of a table or of objects.
    pub fn new(path: &str) -> Self {
        Self {
            settings: with(Table::new(), "path", path),
            fields: Table::new(),
        }
    }

    /// A field that is read from the column `column`.
    pub fn field(self, name: &str, kind: FieldType, column: &str) -> Self {
        let kind = format!("{kind:?}").to_lowercase();
        Self {
            fields: with(
                self.fields,
                name,
                with(with(Table::new(), "type", kind), "column", column),
            ),
            ..self
        }
    }

    /// A setting such as `event_time` or `key`.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self {
            settings: with(self.settings, key, value),
            ..self
        }
    }
}

impl JobBuilder {
    /// Without steps yet.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            settings: Table::new(),
            steps: Vec::new(),
        }
    }

    /// Adds a step.
    pub fn step(mut self, step: StepBuilder) -> Self {
        self.steps.push(step.0);
        self
    }

    /// A setting such as `title` or `report`.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self {
            settings: with(self.settings, key, value),
            ..self
        }
    }
}

impl StepBuilder {
    /// It writes the table `name` with `stage`.
    pub fn new(name: &str, stage: &str) -> Self {
        Self(with(with(Table::new(), "name", name), "stage", stage))
    }

    /// One of the stage's parameters, or of any step's options.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self(with(self.0, key, value))
    }
}
