//! Loading files on other machines, which write straight into the warehouse's folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use marketkit_contacts::HashKey;
use marketkit_core::prelude::*;
use marketkit_ingest::{Layouts, Reader, SourceSpec};
use marketkit_store::Files;
use marketkit_store::rows::{file_fingerprint, fingerprint};
use serde_json::Value;

use crate::arrivals::Found;
use crate::forgotten::Forgotten;
use crate::ledger::Entry;
use crate::loader::{Corrections, LoadObserver, Loader, Settings, Stored};

/// Machines that each answer a task with [`load_for_driver`].
pub trait Executors: Sync {
    /// The answers in the order of `tasks`.
    fn load(&self, tasks: Vec<Value>, files: &Files) -> Result<Vec<Value>>;
}

/// One file, with all that loading it depends on.
#[derive(Serialize, Deserialize)]
struct Task {
    root: PathBuf,
    source: String,
    spec: SourceSpec,
    /// A fingerprint of those that may read the source.
    layouts: String,
    timezone: Tz,
    today: NaiveDate,
    forgotten: (Forgotten, [u8; 16]),
    id: u32,
    path: PathBuf,
    folder: String,
    name: String,
    content: String,
}

struct Unobserved;

impl LoadObserver for Unobserved {
    fn rows_read(&self, _: &str, _: u64) {}
}

fn fingerprint_of(layouts: &Layouts, spec: &SourceSpec) -> String {
    fingerprint(layouts.texts_for(spec).join("\0"))
}

impl Loader<'_> {
    /// Those of `files` that executors have loaded, by their ids. A single one is quicker here,
    /// where it has all cores.
    pub(crate) fn load_elsewhere(
        &self,
        files: &[&(u32, &Found)],
    ) -> Result<BTreeMap<u32, (Entry, Stored)>> {
        let settings = self.settings;
        let Some(executors) = settings.executors.filter(|_| files.len() > 1) else {
            return Ok(BTreeMap::new());
        };
        let absolute =
            |path: &Path| std::path::absolute(path).map_err(|error| Error::io("find", path, error));
        let task = |&&(id, file): &&(u32, &Found)| {
            Ok(serde_json::to_value(Task {
                root: absolute(settings.root)?,
                source: self.source.into(),
                spec: self.spec.clone(),
                layouts: fingerprint_of(settings.layouts, self.spec),
                timezone: settings.timezone,
                today: settings.today,
                forgotten: (self.forgotten.clone(), self.forgotten.key.0),
                id,
                path: absolute(file.readable())?,
                folder: self.folder_of(&file.path),
                name: file.name.clone(),
                content: file.content.clone(),
            })?)
        };
        let answers = executors.load(files.iter().map(task).collect::<Result<_>>()?, self.files)?;
        let loaded: Vec<Option<(Entry, Stored)>> = serde_json::from_value(answers.into())?;
        Ok((loaded.into_iter().flatten().map(|own| (own.0.id, own))).collect())
    }
}

/// Does a task of [`Executors::load`]. It leaves a file to the driver if it does not see the same
/// bytes, or the same `layouts` in the project's folder.
pub fn load_for_driver(
    task: Value,
    files: &Files,
    layouts: impl FnOnce(&Path) -> Result<Layouts>,
) -> Result<Value> {
    let task: Task = serde_json::from_value(task)?;
    let is_same = |own: &Layouts| {
        fingerprint_of(own, &task.spec) == task.layouts
            && file_fingerprint(&task.path).is_ok_and(|content| content == task.content)
    };
    let Some(layouts) = layouts(&task.root).ok().filter(is_same) else {
        return Ok(Value::Null);
    };
    let (mut forgotten, key) = task.forgotten;
    forgotten.key = HashKey(key);
    let loader = Loader {
        source: &task.source,
        spec: &task.spec,
        // The limits, like the corrections, apply once the driver has all files.
        settings: Settings {
            root: &task.root,
            layouts: &layouts,
            timezone: task.timezone,
            today: task.today,
            max_reject_share: 1.0,
            memory: u64::MAX,
            observer: &Unobserved,
            executors: None,
        },
        files,
        forgotten,
        corrections: Corrections::default(),
    };
    let reader = Reader {
        folder: &task.folder,
        ..loader.reader()
    };
    let loaded = loader.load(reader, task.id, &task.path, &task.name, &task.content)?;
    Ok(serde_json::to_value(loaded)?)
}
