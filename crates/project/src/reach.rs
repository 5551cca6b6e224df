//! Where a run would write or send anything, for judging a project that someone else has written.

use std::path::{Component, Path};

use marketkit_remote::is_remote;

use crate::Project;

/// What a project reaches beyond its own folder.
#[derive(Debug, Default)]
pub struct Reach {
    /// Files that it would write elsewhere, or over anything but exports and reports.
    pub files: Vec<String>,
    /// Servers that it would talk to.
    pub servers: Vec<String>,
}

/// Whether `path` lies in a folder where a project has only what its runs write.
pub fn is_output(path: &str) -> bool {
    let parts: Vec<_> = Path::new(path)
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let is_plain = |part: &Component| matches!(part, Component::Normal(name) if !name.to_string_lossy().starts_with('.'));
    matches!(&parts[..], [first, _, ..] if ["exports", "reports", "outbox"].iter().any(|name| first.as_os_str() == *name))
        && parts.iter().all(is_plain)
}

impl Project {
    /// By its exports, reports, sources, alerts and Spark.
    pub fn reach(&self) -> Reach {
        let mut reach = Reach::default();
        for job in &self.jobs {
            let (files, others): (Vec<_>, Vec<_>) =
                job.file.export.iter().partition(|export| export.is_local());
            let files = files
                .iter()
                .filter_map(|export| export.path.as_ref())
                .chain(&job.file.report_file);
            reach
                .files
                .extend(files.filter(|path| !is_output(path)).cloned());
            reach
                .servers
                .extend(others.iter().map(|export| export.destination()));
        }
        reach.servers.extend(
            self.file
                .sources
                .values()
                .map(|source| source.path.clone())
                .filter(|path| is_remote(path)),
        );
        let posting = self
            .file
            .alert
            .iter()
            .filter(|alert| alert.webhook.is_some() || alert.webhook_env.is_some());
        reach
            .servers
            .extend(posting.map(|alert| format!("the webhook of the alert `{}`", alert.name)));
        reach.servers.extend(self.file.mail.server.clone());
        let spark = &self.file.spark;
        let has_spark = spark.master.is_some() || spark.binary.is_some() || !spark.conf.is_empty();
        reach
            .servers
            .extend(has_spark.then(|| "the cluster and program under `[spark]`".into()));
        reach
    }
}
