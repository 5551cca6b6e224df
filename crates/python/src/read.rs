//! Files, or a frame, as a kind of source.

use std::collections::BTreeMap;
use std::sync::Arc;

use marketkit_core::config;
use marketkit_core::prelude::*;
use marketkit_scaffold::{Reading, scratch, write_frame};
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::arrow::Table;
use crate::frames::{Frames, Given, table, timezone_of};
use crate::stages::by_table;
use crate::work::perform;

#[derive(Deserialize)]
struct Options {
    path: Option<String>,
    #[serde(default)]
    map: BTreeMap<String, Option<String>>,
    timezone: Option<String>,
    exact: bool,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

/// Reads the `path` among the `arguments`, which are JSON, or else the one of `frames`.
#[pyfunction]
pub(crate) fn read(
    py: Python,
    kind: String,
    arguments: String,
    frames: Vec<Given>,
) -> PyResult<Table> {
    let frames = Frames::take(frames)?;
    perform(py, &kind.clone(), move |listener| {
        let options: Options = config::parse(serde_json::from_str(&arguments)?)?;
        let (mut frames, folder) = (frames.read()?, scratch()?);
        let reading = Reading {
            source: kind.clone(),
            mapped: by_table(options.map, &[&kind])?
                .remove(&kind)
                .unwrap_or_default(),
            settings: options.settings,
            timezone: timezone_of(options.timezone.as_deref(), &frames)?,
            now: marketkit::cli::now()?,
            observer: Arc::new(listener.observer()),
        };
        let file = folder.path().join("frame.parquet");
        frames
            .pop()
            .map_or(Ok(()), |(_, rows)| write_frame(&file, rows))?;
        let path = options
            .path
            .unwrap_or_else(|| file.to_string_lossy().into());
        table(reading.files(&path, &kind)?, options.exact)
    })
}
