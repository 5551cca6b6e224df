//! A project's folder, and what can be asked of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use marketkit::STAGES;
use marketkit::cli::{answer, id_column};
use marketkit_core::config;
use marketkit_core::prelude::*;
use marketkit_runner::{Engine, RunOptions};
use marketkit_scaffold::scratch;
use pyo3::prelude::*;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::arrow::Table;
use crate::frames::table;
use crate::work::{Listener, perform};

/// It is loaded anew for each call, so that it follows edits of its files.
#[pyclass(frozen)]
#[derive(Clone)]
pub(crate) struct Project {
    #[pyo3(get)]
    folder: PathBuf,
    /// The folder is removed with the last of these.
    scratch: Option<Arc<TempDir>>,
}

#[derive(Deserialize)]
struct Run {
    job: Option<String>,
    as_of: Option<String>,
    select: Vec<String>,
    full_refresh: bool,
    #[serde(default)]
    variables: Map<String, Value>,
}

impl Project {
    pub fn at(folder: &Path, scratch: Option<TempDir>) -> Result<Self> {
        Ok(Self {
            folder: std::path::absolute(folder)
                .map_err(|error| Error::io("find", folder, error))?,
            scratch: scratch.map(Arc::new),
        })
    }

    fn with<T: Send + 'static>(
        &self,
        py: Python,
        title: &str,
        work: impl FnOnce(&Self, &Listener) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let own = self.clone();
        perform(py, title, move |listener| work(&own, listener))
    }

    fn engine(&self, listener: &Listener) -> Result<Engine> {
        let changes = marketkit_scaffold::follow_fields(&self.folder, STAGES)?;
        changes.iter().for_each(|line| listener.note(line));
        Ok(Engine::new(
            marketkit_runner::Project::load(&self.folder, STAGES)?,
            listener.observer(),
        ))
    }

    /// It opens even where a job has a mistake.
    fn reader(&self, listener: &Listener) -> Result<Engine> {
        Ok(Engine::new(
            marketkit_runner::Project::load_to_read(&self.folder, STAGES)?,
            listener.observer(),
        ))
    }
}

#[pymethods]
impl Project {
    #[new]
    fn open(py: Python, folder: PathBuf) -> PyResult<Self> {
        perform(py, "open", move |listener| {
            let own = Self::at(&folder, None)?;
            own.reader(listener).map(|_| own)
        })
    }

    #[getter]
    fn is_temporary(&self) -> bool {
        self.scratch.is_some()
    }

    /// The `arguments` are JSON. Returns what the run said.
    fn run(&self, py: Python, arguments: String) -> PyResult<Vec<String>> {
        self.with(py, "run", move |own, listener| {
            let run: Run = config::parse(serde_json::from_str(&arguments)?)?;
            let variables = run
                .variables
                .iter()
                .map(|(name, value)| (name.clone(), text(value)));
            own.engine(listener)?.run(&RunOptions {
                job: run.job,
                as_of: run.as_of,
                select: run.select,
                full_refresh: run.full_refresh,
                variables: variables.collect(),
            })?;
            Ok(listener.notes())
        })
    }

    /// The `settings` are JSON. Returns what was changed.
    fn set(&self, py: Python, settings: String) -> PyResult<Vec<String>> {
        self.with(py, "set", move |own, _| {
            let settings: Map<String, Value> = serde_json::from_str(&settings)?;
            let assignments = settings.iter().map(|(name, value)| assignment(name, value));
            marketkit_scaffold::set(
                &own.folder,
                &assignments.collect::<Result<Vec<_>>>()?,
                STAGES,
            )
        })
    }

    /// The sources and each job's steps, as JSON.
    fn check(&self, py: Python) -> PyResult<String> {
        self.with(py, "check", |own, listener| {
            Ok(serde_json::to_string(&own.engine(listener)?.check()?)?)
        })
    }

    fn table(&self, py: Python, name: String, exact: bool) -> PyResult<Table> {
        self.with(py, &name.clone(), move |own, listener| {
            let (tables, _) = own.reader(listener)?.tables([name.as_str()])?;
            table(frame::collect(tables.get(&name)?)?, exact)
        })
    }

    fn query(&self, py: Python, sql: String, exact: bool) -> PyResult<Table> {
        self.with(py, "query", move |own, listener| {
            table(answer(&own.reader(listener)?, &sql, &[])?.0, exact)
        })
    }

    fn explain(&self, py: Python, kind: String, id: String) -> PyResult<Vec<(String, Table)>> {
        self.with(py, "explain", move |own, listener| {
            let sections = own.engine(listener)?.explain(&id_column(&kind), &id)?;
            (sections
                .into_iter()
                .map(|own| Ok((own.title, table(own.rows, false)?))))
            .collect()
        })
    }

    /// The report as one page.
    fn report(&self, py: Python, with_people: bool) -> PyResult<String> {
        self.with(py, "report", move |own, listener| {
            let folder = scratch()?;
            let file = folder.path().join("report.html");
            own.engine(listener)?
                .write_single_file(&file, with_people)?;
            std::fs::read_to_string(&file).map_err(|error| Error::io("read", &file, error))
        })
    }
}

/// As `--set` takes it.
pub(crate) fn assignment(name: &str, value: &Value) -> Result<String> {
    if value.is_object() {
        return Err(Error::usage(format!("`{name}` cannot be a dict"))
            .fix("write it as `marketkit templates` shows it, as text or as a list")
            .about(name));
    }
    Ok(format!("{name}={}", text(value)))
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
