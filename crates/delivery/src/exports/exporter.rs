//! Bringing one export up to date. One that fails is tried again by the next run.

use std::collections::BTreeSet;
use std::path::Path;

use marketkit_core::change::only_in;
use marketkit_core::prelude::*;
use marketkit_remote::{Remote, is_remote};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Parts, Store};

use super::outgoing::{Outgoing, Target};
use super::progress::{Progress, stamps};
use super::screen::Screen;
use super::spec::ExportSpec;
use super::traced::Traced;
use super::{file, http, text};
use crate::host::Host;

/// Writes and sends the exports of the project in `root`.
pub struct Exporter<'a> {
    pub root: &'a Path,
    pub timezone: Tz,
    pub store: &'a Store,
    pub screen: Screen<'a>,
    pub host: &'a dyn Host,
}

/// What an export has just done.
#[derive(Default)]
pub struct Exported {
    pub rows: usize,
    /// The rows that stayed behind, since they name someone who must not be contacted.
    pub suppressed: usize,
}

impl Exported {
    /// Counts a batch on its way out.
    fn count(&mut self, batch: Result<(DataFrame, usize)>) -> Result<DataFrame> {
        let (rows, suppressed) = batch?;
        (self.rows, self.suppressed) = (self.rows + rows.height(), self.suppressed + suppressed);
        Ok(rows)
    }
}

impl Exporter<'_> {
    /// Exports a table's `parts` for `job`. `None` if the export is up to date, unless it
    /// `rewrites` files and tables anyway.
    pub fn export(
        &self,
        job: &str,
        spec: &ExportSpec,
        parts: &Parts,
        traced: &Traced,
        rewrites: bool,
    ) -> Result<Option<Exported>> {
        let (target, screen) = (&Target::of(spec), &self.screen);
        let outgoing = Outgoing {
            store: self.store,
            target,
            parts,
            traced,
            screen,
            is_rewrite: false,
        };
        match &spec.path {
            Some(path) => self.export_whole(&spec.key(job), path, &outgoing, rewrites),
            None => self.export_over_http(&spec.key(job), spec, &outgoing),
        }
    }

    fn export_whole(
        &self,
        key: &str,
        path: &str,
        outgoing: &Outgoing,
        rewrites: bool,
    ) -> Result<Option<Exported>> {
        let mut progress = Progress::read(outgoing.store, key)?;
        let is_current = progress.basis == outgoing.basis() && progress.screened.is_some();
        if is_current && !rewrites && self.is_as_written(path, &progress)? {
            return Ok(None);
        }
        let exported = self.write_export(path, outgoing, &mut progress)?;
        progress.save(outgoing.store, key).map(|()| Some(exported))
    }

    fn is_as_written(&self, path: &str, progress: &Progress) -> Result<bool> {
        match Remote::parse(path)? {
            None => Ok(progress.stamps == stamps(self.root, &progress.files)),
            Some(Remote::Table(table)) => table.has_rows(progress.rows),
            Some(Remote::Objects(_)) => {
                progress
                    .files
                    .iter()
                    .try_fold(true, |all, file| match Remote::parse(file)? {
                        Some(Remote::Objects(object)) if all => object.exists(),
                        _ => Ok(false),
                    })
            }
        }
    }

    /// Writes a table in a database, or files, and notes that in `progress`.
    pub(super) fn write_export(
        &self,
        path: &str,
        outgoing: &Outgoing,
        progress: &mut Progress,
    ) -> Result<Exported> {
        let mut exported = Exported::default();
        match Remote::parse(path)? {
            Some(Remote::Table(table)) => table.replace(
                outgoing
                    .batches(lit(true))
                    .map(|batch| exported.count(batch)),
            )?,
            _ => self.write_files(path, outgoing, &mut progress.files, &mut exported)?,
        }
        *progress = Progress {
            stamps: stamps(self.root, &progress.files),
            files: std::mem::take(&mut progress.files),
            rows: exported.rows,
            is_done: true,
            arrived: outgoing.parts.clone(),
            ..self.begun(outgoing)
        };
        Ok(exported)
    }

    fn begun(&self, outgoing: &Outgoing) -> Progress {
        let (written, screened) = (
            Some((outgoing.target.clone(), outgoing.traced.clone())),
            Some(outgoing.screen.version().clone()),
        );
        Progress {
            basis: outgoing.basis(),
            began: self.host.now(),
            written,
            screened,
            ..Progress::default()
        }
    }

    /// The file of a value that has gone keeps only its header. `known` are the paths that it has
    /// written.
    fn write_files(
        &self,
        path: &str,
        outgoing: &Outgoing,
        known: &mut BTreeSet<String>,
        exported: &mut Exported,
    ) -> Result<()> {
        let (root, mut files) = (self.root, outgoing.files(path)?);
        let is_there = |file: &String| is_remote(file) || root.join(file).exists();
        for file in known.iter().filter(|file| {
            outgoing.names_people() && !files.contains_key(*file) && !is_remote(file)
        }) {
            _ = std::fs::remove_file(root.join(file));
        }
        known.retain(is_there);
        files.retain(|file, _| !outgoing.is_rewrite || known.contains(file));
        let gone = known
            .iter()
            .filter(|file| !files.contains_key(*file))
            .map(|file| (file, lit(false)));
        for (file, is_kept) in
            gone.chain(files.iter().map(|(file, is_kept)| (file, is_kept.clone())))
        {
            let batches = outgoing.batches(is_kept).map(|batch| exported.count(batch));
            let write =
                |place: &Path| file::write(place, file::Format::of(path)?, batches, self.timezone);
            match Remote::parse(file)? {
                Some(Remote::Objects(object)) => {
                    let folder = outgoing.store.files.folder();
                    let copy = tempfile::NamedTempFile::new_in(folder)
                        .map_err(|error| Error::io("write in", folder, error))?;
                    let copy = copy.into_temp_path();
                    write(&copy).and_then(|()| object.upload(&copy))?;
                }
                _ => write(&root.join(file))?,
            }
        }
        known.extend(files.into_keys());
        Ok(())
    }

    fn export_over_http(
        &self,
        key: &str,
        spec: &ExportSpec,
        outgoing: &Outgoing,
    ) -> Result<Option<Exported>> {
        let (Outgoing { store, parts, .. }, basis) = (*outgoing, outgoing.basis());
        let mut progress = Progress::read(store, key)?;
        if progress.basis == basis && progress.is_done {
            return Ok(None);
        }
        // With no record of what has arrived, everything is sent again.
        let mut arrived = if store.files.are_sound(&progress.arrived)? {
            progress.arrived.clone()
        } else {
            Parts::new()
        };
        let (rows, suppressed) = outgoing.allowed(store.files.scan(parts)?)?;
        let before = frame::collect(store.files.scan(&arrived)?)?;
        let (is_new, is_shorter) = match before.schema() == rows.schema() {
            true => (only_in(&rows, &before)?, only_in(&before, &rows)?.any()),
            false => (BooleanChunked::full("".into(), true, rows.height()), false),
        };
        let mut is_due: Vec<bool> = is_new.iter().flatten().collect();
        if progress.basis != basis {
            // A table that was written again with the same rows is no news.
            if !spec.only_changed && (is_new.any() || is_shorter) {
                (is_due, arrived) = (vec![true; rows.height()], Parts::new());
            }
            progress = Progress {
                arrived,
                ..self.begun(outgoing)
            };
            progress.save(store, key)?;
        }

        let due: Vec<IdxSize> = (0..)
            .zip(&is_due)
            .filter_map(|(row, is_due)| is_due.then_some(row))
            .collect();
        let send = |receiver: http::Receiver| {
            let mut left = due.len();
            due.chunks(spec.batch_rows).try_for_each(|batch| {
                let mut objects = Vec::new();
                let _ = text::each_object(
                    &rows.take(&IdxCa::from_slice("".into(), batch))?,
                    |object| {
                        objects.push(object);
                        Ok(())
                    },
                );
                let (objects, table) = (objects.join(",\n"), text::json_text(&spec.table));
                // Counted from the end, a batch has the same key when a later run resumes.
                let id = format!(
                    "marketkit-{}",
                    fingerprint(format!("{key} {} {left} {objects}", progress.began))
                );
                receiver.send(
                    &id,
                    &format!("{{\"id\": \"{id}\", \"table\": {table}, \"rows\": [\n{objects}\n]}}"),
                )?;
                batch.iter().for_each(|&row| is_due[row as usize] = false);
                left -= batch.len();
                Ok(())
            })
        };
        let sent = if due.is_empty() {
            Ok(())
        } else {
            http::Receiver::new(self.host, spec).and_then(send)
        };
        progress.is_done = sent.is_ok();
        progress.arrived =
            match progress.is_done && !outgoing.screen.is_on() && spec.leave_out.is_empty() {
                true => parts.clone(),
                false => vec![
                    store
                        .files
                        .write(rows.filter(&!BooleanChunked::from_slice("".into(), &is_due))?)?,
                ],
            };
        progress.save(store, key).and(sent).map(|()| {
            (!due.is_empty()).then_some(Exported {
                rows: due.len(),
                suppressed,
            })
        })
    }
}
