//! Which files to read, and which rows leave, when a source's files or settings have changed.

use std::collections::BTreeSet;

use marketkit_core::words::{counted, thousands};
use marketkit_core::{Error, Result, calendar};
use marketkit_ingest::{Overwritten, Tally};
use marketkit_remote::is_remote;
use marketkit_store::rows::fingerprint;
use marketkit_store::{Severity, row_count};
use serde_json::json;

use crate::arrivals::{self, Found};
use crate::ledger::{Entry, SourceState, Status};
use crate::loader::{Loader, Notes, REVISION};
use crate::overlap::Placing;

/// Fingerprints of the settings, by what a change to them costs. [`SourceState`] keeps those that
/// it was loaded with.
struct Settings {
    shape: String,
    spelling: String,
    combining: String,
}

impl Loader<'_> {
    /// The new state, and the ids of the entries that were read for it.
    pub(crate) fn update(
        &self,
        mut state: SourceState,
        found: Vec<Found>,
        notes: &mut Notes,
    ) -> Result<(SourceState, Vec<u32>)> {
        let (settings, cuts_before) = (self.settings(), cuts(&state));
        let arrivals = arrivals::compare(&mut state, found.clone());
        for (copy, first) in &arrivals.copies {
            notes.push((
                Severity::Info,
                format!("{copy} is a copy of {first}, and counts once"),
            ));
        }
        let mut removed = self.outside_the_path(&state, notes);
        if self.is_mirror() {
            removed.extend(
                state
                    .entries
                    .iter()
                    .filter(|entry| entry.status == Status::Vanished)
                    .map(|entry| entry.id),
            );
        }
        let is_unchanged = |entry: &&Entry| {
            !removed.contains(&entry.id)
                && arrivals
                    .changed
                    .iter()
                    .all(|(changed, _)| changed.id != entry.id)
        };
        let mut wanted = Vec::new();
        for entry in state.entries.iter().filter(is_unchanged) {
            wanted.extend(
                self.file_to_read_again(entry, &state, &settings, &found)?
                    .map(|file| (entry.id, file)),
            );
        }
        removed.extend(wanted.iter().map(|(id, _)| id));
        wanted.extend((state.last_id + 1..).zip(&arrivals.new));
        state.last_id += arrivals.new.len() as u32;
        state.entries.retain(|entry| !removed.contains(&entry.id));

        let (entries, mut stored) = self.load_all(&wanted)?;
        state.entries.extend(entries);
        for (old, content) in &arrivals.changed {
            let new = state.entries.iter().find(|entry| entry.content == *content);
            let new = new.map(|entry| entry.tally.clone()).unwrap_or_default();
            notes.extend(shrinking_note(old, &new).filter(|_| !self.is_mirror()));
            match self.keeps_until(old, new.span.map(|(start, _)| start))? {
                Some(cut) if state.shape == settings.shape => {
                    let kept = state.entries.iter_mut().filter(|entry| entry.id == old.id);
                    kept.for_each(|entry| entry.status = Status::Overwritten(cut));
                }
                Some(_) => {
                    return Err(Error::failed(format!(
                        "{} and the source's fields have changed at once",
                        old.name
                    ))
                    .fix("undo the change of fields for one run"));
                }
                None => {
                    state.entries.retain(|entry| entry.id != old.id);
                    removed.insert(old.id);
                }
            }
        }
        state.entries.sort_by_key(|entry| entry.id);

        let corrected = self.apply_corrections(&mut state.entries, &mut stored.rejects, notes)?;
        stored.extend(corrected);
        let mut rearrange = state.combining != settings.combining || cuts(&state) != cuts_before;
        state.rejects = self.without_files(&state.rejects, &removed)?;
        let corrected = fingerprint(json!(self.corrections).to_string());
        if std::mem::replace(&mut state.corrected, corrected.clone()) != corrected {
            let rows = self.apply_corrections(&mut state.entries, &mut state.rejects, notes)?;
            rearrange |= !rows.rows.is_empty();
            stored.extend(rows);
        }
        (state.shape, state.spelling, state.combining) =
            (settings.shape, settings.spelling, settings.combining);
        (state.path, state.value) = (self.spec.path.clone(), self.spec.value.clone());
        let replaced_before = state.replaced.clone();
        let fresh = wanted.iter().map(|(id, _)| *id).collect();
        Placing {
            loader: self,
            removed,
            fresh,
            new: stored,
            rearrange,
        }
        .apply(&mut state, notes)?;
        if self.spec.period_start.is_none()
            && state.replaced != replaced_before
            && !state.replaced.is_empty()
        {
            let rows = counted(row_count(&state.replaced), "row");
            notes.push((
                Severity::Info,
                format!("{}: newer files replace {rows} of older ones", self.source),
            ));
        }
        Ok((state, wanted.iter().map(|(id, _)| *id).collect()))
    }

    fn settings(&self) -> Settings {
        let spec = self.spec;
        let kinds: Vec<_> = spec
            .fields
            .iter()
            .map(|(name, field)| json!([name, field.kind]))
            .collect();
        let shape = json!([kinds, spec.event_time, spec.value, self.settings.timezone]);
        let spelling = json!([
            spec.fields,
            spec.date_order,
            spec.decimal_mark,
            spec.separator,
            spec.encoding,
            spec.sheet,
            spec.converted,
            spec.keep_cancelled,
            REVISION
        ]);
        Settings {
            shape: fingerprint(shape.to_string()),
            spelling: fingerprint(
                spelling.to_string()
                    + &self.settings.layouts.texts_for(spec).concat()
                    + spec.period_start.as_deref().unwrap_or_default()
                    + spec.planned_unless.as_deref().unwrap_or_default(),
            ),
            combining: fingerprint(format!(
                "{}{}",
                json!([spec.key, spec.overlap]),
                if spec.refunds_share_key {
                    "refunds"
                } else {
                    ""
                }
            )),
        }
    }

    /// The entries whose files are still there, but which the source's new path leaves out.
    fn outside_the_path(&self, state: &SourceState, notes: &mut Notes) -> BTreeSet<u32> {
        if state.path == self.spec.path && self.spec.skip.is_empty() {
            return BTreeSet::new();
        }
        let root = self.settings.root;
        let is_still_there = |name: &str| match is_remote(name) {
            true => state.path != self.spec.path || self.spec.skips(name.as_ref()),
            false => root.join(name).exists(),
        };
        let is_left_out =
            |entry: &&Entry| entry.status == Status::Vanished && is_still_there(&entry.name);
        let mut ids = BTreeSet::new();
        for entry in state.entries.iter().filter(is_left_out) {
            let note = format!(
                "{} is no longer named by the source's path, so its rows leave `{}`",
                entry.name, self.source
            );
            notes.push((Severity::Warning, note));
            ids.insert(entry.id);
        }
        ids
    }

    /// Whether `entry` would load the same today: its settings and its subfolder are the same, and
    /// no future row is due.
    fn is_settled(&self, entry: &Entry, state: &SourceState, settings: &Settings) -> bool {
        let tomorrow = calendar::end_of_day(self.settings.today, self.settings.timezone);
        let has_due_rows = entry
            .tally
            .first_future
            .is_some_and(|first| first < tomorrow);
        let has_moved = entry.status == Status::Present
            && entry.folder != self.folder_of(&self.settings.root.join(&entry.name));
        state.shape == settings.shape
            && state.spelling == settings.spelling
            && !has_due_rows
            && !has_moved
    }

    /// The contents that an update will not read.
    pub(crate) fn settled_contents(&self, state: &SourceState) -> BTreeSet<String> {
        let settings = self.settings();
        let is_same_place =
            |entry: &&Entry| state.path == self.spec.path && entry.status == Status::Present;
        let settled = state
            .entries
            .iter()
            .filter(is_same_place)
            .filter(|entry| self.is_settled(entry, state, &settings));
        settled
            .map(|entry| entry.content.clone())
            .chain(state.ignored.clone())
            .collect()
    }

    /// The file of an `entry` that is not settled.
    fn file_to_read_again<'f>(
        &self,
        entry: &Entry,
        state: &SourceState,
        settings: &Settings,
        found: &'f [Found],
    ) -> Result<Option<&'f Found>> {
        if self.is_settled(entry, state, settings) {
            return Ok(None);
        }
        let file = found.iter().find(|file| file.content == entry.content);
        if file.is_none() && state.shape != settings.shape {
            let cause = "the source's fields or the time zone have changed";
            return Err(Error::failed(format!("{cause}, and {} is no longer there to be read again", entry.name))
                .fix("put the file back, undo the change, or drop its rows with `marketkit forget file NAME`"));
        }
        Ok(file)
    }

    /// For a file whose new content starts at `start`: the instant before which its `old` rows
    /// stay, if any do.
    fn keeps_until(&self, old: &Entry, start: Option<i64>) -> Result<Option<i64>> {
        let Some((old_start, _)) = old
            .tally
            .span
            .filter(|&(old_start, _)| start.is_none_or(|start| start > old_start))
        else {
            return Ok(None);
        };
        let format = |instant| calendar::format_time(instant, self.settings.timezone);
        match self.spec.overwritten {
            Some(Overwritten::Keep) => Ok(Some(start.unwrap_or(i64::MAX))),
            Some(Overwritten::Drop) => Ok(None),
            None => {
                let now = start.map_or("now has no rows that can be read".into(), |start| {
                    format!("now starts at {}", format(start))
                });
                Err(Error::failed(format!("{} started at {} and {now}, so loading it would lose the older rows", old.name, format(old_start)))
                    .fix(format!("under [sources.{}], set `overwritten = \"keep\"` to keep them or `overwritten = \"drop\"` to drop them", self.source))
                    .about("overwritten"))
            }
        }
    }
}

/// A file that starts later is for [`Loader::keeps_until`]; one that starts no later and has lost
/// rows may be cut short.
fn shrinking_note(old: &Entry, new: &Tally) -> Option<(Severity, String)> {
    let ((old_start, old_end), (start, end)) = (old.tally.span.unzip(), new.span.unzip());
    let has_shrunk = new.read.rows < old.tally.read.rows || end < old_end;
    let rows = format!(
        "{} where it had {}",
        counted(new.read.rows, "row"),
        thousands(old.tally.read.rows)
    );
    let note = format!(
        "{} now ends earlier or has fewer rows ({rows}); check that it is complete",
        old.name
    );
    (has_shrunk && start <= old_start).then_some((Severity::Warning, note))
}

fn cuts(state: &SourceState) -> Vec<(u32, Status)> {
    state
        .entries
        .iter()
        .filter(|entry| matches!(entry.status, Status::Overwritten(_)))
        .map(|entry| (entry.id, entry.status))
        .collect()
}
