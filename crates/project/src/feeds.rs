//! Giving a step the tables that other jobs write for its stage.

use marketkit_core::{Feed, Result};

use crate::{Job, Project, Step};

impl Project {
    /// Has each step with a [`Feed`] read its tables, which puts its job after theirs.
    pub(crate) fn find_feeds(&mut self) -> Result<()> {
        let mut changed = Vec::new();
        for (place, job) in self.jobs.iter().enumerate() {
            for (index, step) in job.steps.iter().enumerate() {
                let feed = step.properties.feed;
                let Some(feed) = feed.filter(|own| step.parameters.get(own.parameter).is_none())
                else {
                    continue;
                };
                let tables = self.tables_of(feed, job)?;
                if !tables.is_empty() {
                    let fed = step.reading(feed.parameter, tables, &job.variables);
                    changed.push((place, index, fed.map_err(|error| step.locate(error))?));
                }
            }
        }
        self.replace_steps(changed)
    }

    /// What is found in sample data says nothing of another job's.
    fn tables_of(&self, feed: Feed, reader: &Job) -> Result<Vec<String>> {
        let mut tables = Vec::new();
        for job in self.jobs.iter().filter(|job| job.name != reader.name) {
            let is_writer = |step: &&Step| step.kind.name == feed.stage;
            for step in job.steps.iter().map(AsRef::as_ref).filter(is_writer) {
                let table = match feed.output {
                    None => step.tables.first().cloned(),
                    Some(output) => {
                        let mut side = step.stage(&job.variables)?.side_tables().into_iter();
                        side.find(|own| own.0 == output).map(|own| own.1)
                    }
                };
                tables.extend(table.filter(|_| self.simulated(&job.lineage).is_empty()));
            }
        }
        tables.sort();
        tables.dedup();
        Ok(tables)
    }
}
