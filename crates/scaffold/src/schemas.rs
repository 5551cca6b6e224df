//! The JSON Schemas in a project, and the lines by which an editor finds them.

use std::path::Path;

use marketkit_core::{Error, Result, StageKind};
use marketkit_runner::{job_schema, project_schema};

pub(crate) const OF_PROJECT: &str = "#:schema schemas/project.json\n";
pub(crate) const OF_JOB: &str = "#:schema ../schemas/job.json\n";

/// Each file's name and text.
pub(crate) fn files(stages: &[StageKind]) -> [(&'static str, String); 2] {
    [
        ("schemas/project.json", format!("{}\n", project_schema())),
        ("schemas/job.json", format!("{}\n", job_schema(stages))),
    ]
}

/// Writes the schemas of the project in `folder` anew, and returns their names.
pub fn write_schemas(folder: &Path, stages: &[StageKind]) -> Result<Vec<&'static str>> {
    if !folder.join("marketkit.toml").is_file() {
        return Err(Error::usage(format!(
            "there is no marketkit.toml in {}",
            folder.display()
        ))
        .fix("name a project's folder with `-C DIR`"));
    }
    files(stages)
        .into_iter()
        .map(|(name, text)| crate::draft::write(&folder.join(name), &text).map(|()| name))
        .collect()
}
