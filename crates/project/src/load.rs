//! Reading a project's files.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use marketkit_core::calendar::Interval;
use marketkit_core::{Error, Result, StageKind, Tz, calendar};
use marketkit_exec::Memory;
use marketkit_ingest::Layouts;
use marketkit_sources::settle_remote;
use marketkit_store::Store;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Project;
use crate::arrange::arrange;
use crate::config::ProjectFile;
use crate::document::{Document, Place, toml_files};
use crate::job::{Job, JobSetting};
use crate::layouts::layouts;
use crate::names::{check_name, check_table_name};
use crate::step::StepSetting;

/// What queries outside a run know of the last one.
#[derive(Default, Serialize, Deserialize)]
pub struct LastRun {
    pub timezone: Tz,
    pub interval: Option<Interval>,
}

impl LastRun {
    pub const KEY: &str = "last_run";
}

impl Project {
    /// The project for looking at its tables. A mistake in its files hides none of them: it then
    /// has no sources or jobs, and the time zone of its last run.
    pub fn load_to_read(root: &Path, stages: &'static [StageKind]) -> Result<Self> {
        Self::read(root, stages).or_else(|error| {
            let Some(last) =
                Store::read(&root.join("warehouse"))?.value::<Option<LastRun>>(LastRun::KEY)?
            else {
                return Err(error);
            };
            Ok(Self {
                timezone: last.timezone,
                document: Document::read(root, "marketkit.toml")?,
                ..Self::empty(root, stages)?
            })
        })
    }

    /// One without sources or jobs, in UTC. It reads no file.
    pub fn empty(root: &Path, stages: &'static [StageKind]) -> Result<Self> {
        Ok(Self {
            root: root.into(),
            timezone: Tz::UTC,
            file: marketkit_core::config::parse(serde_json::json!({}))?,
            document: Document::new("marketkit.toml".into(), String::new())?,
            jobs: Vec::new(),
            protected: BTreeSet::new(),
            layouts: Layouts::default(),
            stages,
            memory: Memory::new(None)?.into(),
            last_tracing: Mutex::default(),
        })
    }

    /// Reads the project in the folder `root`, whose steps may use `stages`.
    pub fn load(root: &Path, stages: &'static [StageKind]) -> Result<Self> {
        let mut project = Self::read(root, stages)?;
        project.find_lookups().map(|()| project)
    }

    /// The same from its files alone, so before [`Project::find_lookups`].
    pub fn read(root: &Path, stages: &'static [StageKind]) -> Result<Self> {
        if !root.join("marketkit.toml").is_file() {
            let error = Error::usage(format!("there is no marketkit.toml in {}", root.display()));
            return Err(error.fix(
                "go to a project's folder, name it with `-C DIR`, or make one with `marketkit new`",
            ));
        }
        let document = Document::read(root, "marketkit.toml")?;
        let job = |name: String| {
            Document::read(root, &format!("jobs/{name}.toml")).map(|document| (name, document))
        };
        Self::assemble(
            root,
            document,
            toml_files(&root.join("jobs"))?
                .into_iter()
                .map(job)
                .collect::<Result<_>>()?,
            stages,
        )
    }

    pub(crate) fn assemble(
        root: &Path,
        document: Arc<Document>,
        jobs: Vec<(String, Arc<Document>)>,
        stages: &'static [StageKind],
    ) -> Result<Self> {
        let mut file: ProjectFile = document.parse()?;
        let layouts = if file.sources.values().any(|source| source.kind.is_some()) {
            layouts(root)?
        } else {
            Layouts::default()
        };
        let timezone =
            check_settings(&mut file, &layouts).map_err(|error| document.locate(&[], error))?;
        file.report
            .check(root)
            .map_err(|error| document.locate(&[], error.about("report")))?;
        let mut project = Self {
            root: root.into(),
            memory: Memory::new(file.memory_limit)?.into(),
            timezone,
            file,
            document,
            jobs: Vec::new(),
            protected: BTreeSet::new(),
            layouts,
            last_tracing: Mutex::default(),
            stages,
        };

        let names: Vec<String> = jobs.iter().map(|(name, _)| name.clone()).collect();
        if names.is_empty() {
            return Err(Error::usage("the project has no job")
                .fix("add one with `marketkit add TEMPLATE`, or write jobs/NAME.toml"));
        }
        for (index, alert) in project.file.alert.iter().enumerate() {
            check_name(&alert.name)
                .map_err(|error| error.about("name"))
                .and_then(|()| alert.check(&project.file.alert, &project.file.mail, &names))
                .map_err(|error| Place::new(&project.document, "alert", index).locate(error))?;
        }
        let setting = JobSetting {
            steps: StepSetting { root, stages },
            timezone,
            file: &project.file,
            document: &project.document,
        };
        let jobs = jobs
            .into_iter()
            .map(|(name, document)| Job::read(&setting, &name, document))
            .collect::<Result<_>>()?;
        project.jobs = arrange(&project, jobs)?;
        crate::protection::protect(&mut project)?;
        Ok(project)
    }
}

fn check_settings(file: &mut ProjectFile, layouts: &Layouts) -> Result<Tz> {
    marketkit_ingest::check_reject_share(file.max_reject_share)?;
    for (name, source) in &mut file.sources {
        check_table_name(name)
            .and_then(|()| settle_remote(source))
            .and_then(|()| source.check())
            .and_then(|()| layouts.check(source))
            .map_err(|error| error.about(name).about("sources"))?;
    }
    calendar::parse_timezone(&file.timezone).map_err(|error| error.about("timezone"))
}
