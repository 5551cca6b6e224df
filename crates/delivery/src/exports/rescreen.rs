//! Keeping what is already exported clear of people who have since opted out or been forgotten.

use std::collections::BTreeSet;
use std::path::Path;

use marketkit_core::{Error, Result, words};
use marketkit_remote::is_remote;
use marketkit_store::{Parts, Severity, Store};

use super::exporter::Exporter;
use super::file;
use super::outgoing::{Outgoing, Target};
use super::progress::{Progress, stamps};
use super::spec::{ExportSpec, KEY_PREFIX};
use super::traced::Traced;

/// Gives a table as it is published, with its people.
type Published<'a> = &'a dyn Fn(&str) -> Result<Option<(Parts, Traced)>>;

/// What to do about exports that lie on a server.
#[derive(Clone, Copy, PartialEq)]
pub enum Servers {
    /// They wait for a later command.
    Skip,
    /// One that cannot be reached is a warning.
    Try,
    /// One that cannot be reached is a failure.
    Require,
}

/// Whether anything has ever been exported.
pub fn has_exported(store: &Store) -> Result<bool> {
    Ok(!store.record_keys(KEY_PREFIX)?.is_empty())
}

impl Exporter<'_> {
    /// Writes each file or table that is out there again, from the rows that it was written from,
    /// if someone has opted out or been forgotten since. `specs` are today's exports with their
    /// jobs. Returns those that failed.
    pub fn rescreen(
        &self,
        specs: &[(&str, &ExportSpec)],
        published: Published,
        servers: Servers,
    ) -> Result<Vec<Error>> {
        let mut failures = Vec::new();
        for key in self.store.record_keys(KEY_PREFIX)? {
            let progress = Progress::read(self.store, &key)?;
            let spec = specs
                .iter()
                .find(|(job, spec)| spec.key(job) == key)
                .map(|(_, spec)| *spec);
            let Some(target) = progress
                .written
                .as_ref()
                .map(|own| own.0.clone())
                .or(spec.map(Target::of))
            else {
                continue;
            };
            let Some(path) = target
                .path
                .as_ref()
                .filter(|_| progress.screened.as_ref() != Some(self.screen.version()))
            else {
                continue;
            };
            // What an export that has left the project wrote is touched only while it is as it was
            // written.
            let is_ours = spec.is_some()
                || (!is_remote(path) && progress.stamps == stamps(self.root, &progress.files));
            if !is_ours || (is_remote(path) && servers == Servers::Skip) {
                continue;
            }
            let Err(error) = self.rewrite(&key, &target, path, progress, published) else {
                continue;
            };
            let error = error.within(format!(
                "{} may still hold someone who has opted out or been forgotten",
                words::printable(path)
            ));
            if is_remote(path) && servers == Servers::Try {
                self.host.say(Severity::Warning, &error.cause);
            } else {
                failures.push(error);
            }
        }
        Ok(failures)
    }

    fn rewrite(
        &self,
        key: &str,
        target: &Target,
        path: &str,
        mut progress: Progress,
        published: Published,
    ) -> Result<()> {
        let (parts, traced) = match &progress.written {
            Some((_, traced)) if self.store.files.are_sound(&progress.arrived)? => {
                (progress.arrived.clone(), traced.clone())
            }
            _ => match published(&target.table)? {
                Some(table) => table,
                None => return Ok(()),
            },
        };
        let outgoing = Outgoing {
            store: self.store,
            target,
            parts: &parts,
            traced: &traced,
            screen: &self.screen,
            is_rewrite: true,
        };
        let before = progress.rows;
        let written = self.write_export(path, &outgoing, &mut progress)?;
        if let fewer @ 1.. = before.saturating_sub(written.rows) {
            let message = format!(
                "took {} out of {}",
                words::counted(fewer, "row"),
                words::printable(path)
            );
            self.host.say(Severity::Info, &message);
        }
        progress.basis.clear();
        progress.save(self.store, key)
    }
}

/// A write that was killed leaves a temporary file with its rows. Removes those beside `paths` and
/// beside all earlier exports.
pub fn remove_unfinished(root: &Path, store: &Store, mut paths: BTreeSet<String>) -> Result<()> {
    for key in store.record_keys(KEY_PREFIX)? {
        paths.extend(
            Progress::read(store, &key)?
                .written
                .and_then(|(target, _)| target.path),
        );
    }
    paths
        .iter()
        .filter(|path| !is_remote(path))
        .try_for_each(|path| file::remove_unfinished(root, path))
}
