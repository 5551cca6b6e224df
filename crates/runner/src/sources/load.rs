//! Loading what is new in a source's files.

use std::collections::BTreeSet;

use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, list, percent, thousands};
use marketkit_core::{Error, Result, calendar};
use marketkit_ingest::{Count, Overwritten, Reader, Sink, SourceSpec, list_files};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Files, Part, PartWriter, Severity, Store, row_count};
use serde_json::json;

use super::arrivals::{self, Found};
use super::forgotten::Forgotten;
use super::ledger::{Entry, SourceState, Status};
use super::overlap::Placing;
use super::replay::Corrections;
use crate::{Engine, Progress};

/// Raise it when the same file starts to load differently, so that files are read again.
const REVISION: u32 = 1;

const ARCHIVES: [&str; 7] = ["7z", "bz2", "rar", "tar", "xz", "zip", "zst"];

pub(crate) struct Loader<'a> {
    pub engine: &'a Engine,
    pub files: &'a Files,
    pub source: &'a str,
    pub spec: &'a SourceSpec,
    forgotten: Forgotten,
    pub(super) corrections: Corrections,
}

pub(crate) struct Synced {
    pub state: SourceState,
    /// The rows read from files, if any file was.
    pub rows_read: Option<u64>,
    pub notes: Vec<(Severity, String)>,
    /// Why the state must not be published. Its rejects still are.
    pub refusal: Option<Error>,
}

struct PartSink<'a> {
    kept: PartWriter,
    rejects: PartWriter,
    loader: &'a Loader<'a>,
    forgotten: Count,
    rows: u64,
}

impl Sink for PartSink<'_> {
    fn write(&mut self, kept: DataFrame, rejects: DataFrame) -> Result<()> {
        self.rows += (kept.height() + rejects.height()) as u64;
        self.loader.engine.observer.observe(Progress::Working { on: self.loader.source, rows: Some(self.rows) });
        let (kept, forgotten) = self.loader.forgotten.split(kept)?;
        self.forgotten += super::accounts::count(&forgotten, self.loader.spec.value.as_deref())?;
        self.kept.write(kept)?;
        self.rejects.write(self.loader.forgotten.redact(rejects)?)
    }
}

impl<'a> Loader<'a> {
    pub fn new(engine: &'a Engine, store: &'a Store, source: &'a str) -> Result<Self> {
        let missing = || {
            Error::usage(format!("there is no source `{source}`"))
                .fix(marketkit_core::words::suggest(source, engine.project.file.sources.keys()))
        };
        let spec = engine.project.file.sources.get(source).ok_or_else(missing)?;
        Ok(Self {
            engine,
            files: &store.files,
            source,
            spec,
            forgotten: store.value(Forgotten::KEY)?,
            corrections: store.value(&Corrections::key(source))?,
        })
    }

    pub fn reader(&self) -> Reader<'a> {
        Reader {
            source: self.source,
            spec: self.spec,
            timezone: self.engine.project.timezone,
            today: self.engine.today(),
        }
    }

    /// `state` brought up to date with the files. `unpublished` gives what a failed run loaded, by its identity.
    pub fn sync(
        &self,
        mut state: SourceState,
        unpublished: impl Fn(&str) -> Result<Option<SourceState>>,
    ) -> Result<Synced> {
        let (spec, project) = (self.spec, &self.engine.project);
        let listing = list_files(&project.root, &spec.path).map_err(|error| error.about("path"))?;
        if listing.files.is_empty() && (state.rows.is_empty() || state.path != spec.path) {
            return Err(Error::failed(format!("there is no data file at {}", spec.path))
                .fix("correct the path, or put the files there")
                .about("path"));
        }
        let found = arrivals::identify(&project.root, &listing.files, &mut state.stamps)?;
        let seen: Vec<_> = found.iter().map(|file| (&file.name, &file.content)).collect();
        let loaded: Vec<_> =
            state.entries.iter().map(|entry| (entry.id, entry.tally.rejected.rows, entry.forgotten.rows)).collect();
        let identity = fingerprint(
            json!([
                seen,
                loaded,
                self.corrections,
                state.combining,
                state.rows,
                spec,
                project.timezone,
                self.engine.today(),
                REVISION
            ])
            .to_string(),
        );
        let mut notes: Vec<(Severity, String)> = listing
            .passed_over
            .iter()
            .map(|path| {
                let is_archive = path
                    .extension()
                    .is_some_and(|extension| ARCHIVES.iter().any(|archive| extension.eq_ignore_ascii_case(archive)));
                let (severity, why) = if is_archive {
                    (Severity::Warning, "unpack it if it holds data")
                } else {
                    (Severity::Debug, "it is not a table")
                };
                (severity, format!("{} is not read: {why}", path.display()))
            })
            .collect();

        let (state, fresh) = match unpublished(&identity)? {
            Some(loaded) => (loaded, Vec::new()),
            None => self.update(state, found, &mut notes)?,
        };
        let vanished: Vec<&Entry> = state.entries.iter().filter(|entry| entry.status == Status::Vanished).collect();
        if !vanished.is_empty() {
            let names = vanished
                .iter()
                .take(5)
                .map(|entry| entry.name.clone())
                .chain((vanished.len() > 5).then(|| format!("{} more", vanished.len() - 5)));
            let rows = counted(vanished.iter().map(|entry| entry.tally.read.rows).sum::<u64>(), "row");
            notes.push((
                Severity::Warning,
                format!(
                    "{}: {} vanished; the {rows} from there are kept (`marketkit forget file NAME` removes them)",
                    self.source,
                    list(names)
                ),
            ));
        }
        let all: Vec<&Entry> = state.entries.iter().collect();
        let fresh: Vec<&Entry> = all.iter().copied().filter(|entry| fresh.contains(&entry.id)).collect();
        let refusal = self.too_many_rejects(&fresh).or_else(|| self.too_many_rejects(&all));
        let rows_read = (!fresh.is_empty()).then(|| fresh.iter().map(|entry| entry.tally.read.rows).sum());
        Ok(Synced { state: SourceState { identity, ..state }, rows_read, notes, refusal })
    }

    /// The new state, and the ids of the entries that were read for it.
    fn update(
        &self,
        mut state: SourceState,
        found: Vec<Found>,
        notes: &mut Vec<(Severity, String)>,
    ) -> Result<(SourceState, Vec<u32>)> {
        let (spec, project) = (self.spec, &self.engine.project);
        let cuts_before = cuts(&state);
        let arrivals = arrivals::compare(&mut state, found.clone());
        notes.extend(
            arrivals
                .copies
                .iter()
                .map(|(copy, first)| (Severity::Info, format!("{copy} is a copy of {first}, and counts once"))),
        );
        let mut removed: BTreeSet<u32> = BTreeSet::new();
        if state.path != spec.path {
            for entry in state
                .entries
                .iter()
                .filter(|entry| entry.status == Status::Vanished && project.root.join(&entry.name).exists())
            {
                notes.push((
                    Severity::Warning,
                    format!(
                        "{} is no longer named by the source's path, so its rows leave `{}`",
                        entry.name, self.source
                    ),
                ));
                removed.insert(entry.id);
            }
        }
        let shape = fingerprint(
            json!([
                spec.fields.iter().map(|(name, field)| json!([name, field.kind])).collect::<Vec<_>>(),
                spec.event_time,
                spec.value,
                project.timezone
            ])
            .to_string(),
        );
        let spelling = fingerprint(
            json!([
                spec.fields,
                spec.date_order,
                spec.decimal_mark,
                spec.separator,
                spec.encoding,
                spec.sheet,
                REVISION
            ])
            .to_string(),
        );
        let combining = fingerprint(json!([spec.key, spec.overlap]).to_string());

        let mut wanted: Vec<(u32, &Found)> = Vec::new();
        let tomorrow = calendar::end_of_day(self.engine.today(), project.timezone);
        for entry in state.entries.iter().filter(|entry| {
            !removed.contains(&entry.id) && arrivals.changed.iter().all(|(changed, _)| changed.id != entry.id)
        }) {
            let is_stale = state.shape != shape
                || state.spelling != spelling
                || entry.tally.first_future.is_some_and(|first| first < tomorrow);
            match is_stale.then(|| found.iter().find(|file| file.content == entry.content)) {
                Some(Some(file)) => wanted.push((entry.id, file)),
                Some(None) if state.shape != shape => {
                    let error = Error::failed(format!(
                        "the source's fields or the time zone have changed, and {} is no longer there to be read again",
                        entry.name
                    ));
                    return Err(error.fix(
                        "put the file back, undo the change, or drop its rows with `marketkit forget file NAME`",
                    ));
                }
                _ => {}
            }
        }
        removed.extend(wanted.iter().map(|(id, _)| id));
        wanted.extend((state.last_id + 1..).zip(&arrivals.new));
        state.last_id += arrivals.new.len() as u32;
        state.entries.retain(|entry| !removed.contains(&entry.id));

        let (mut new_rows, mut new_rejects) = (Vec::new(), Vec::new());
        for &(id, file) in &wanted {
            let (entry, rows, rejects) = self.load(self.reader(), id, &file.path, &file.name, &file.content)?;
            state.entries.push(entry);
            new_rows.push(rows);
            new_rejects.push(rejects);
        }
        for (old, content) in &arrivals.changed {
            let new = state
                .entries
                .iter()
                .find(|entry| entry.content == *content)
                .map(|entry| entry.tally.clone())
                .unwrap_or_default();
            let (start, end) = new.span.unzip();
            let has_shrunk = new.read.rows < old.tally.read.rows || end < old.tally.span.map(|(_, last)| last);
            if has_shrunk && start <= old.tally.span.map(|(first, _)| first) {
                let rows = format!("{} where it had {}", counted(new.read.rows, "row"), thousands(old.tally.read.rows));
                notes.push((
                    Severity::Warning,
                    format!("{} now ends earlier or has fewer rows ({rows}); check that it is complete", old.name),
                ));
            }
            match (self.keeps_until(old, start)?, state.entries.iter_mut().find(|entry| entry.id == old.id)) {
                (Some(cut), Some(entry)) if state.shape == shape => entry.status = Status::Overwritten(cut),
                (Some(_), _) => {
                    return Err(Error::failed(format!("{} and the source's fields have changed at once", old.name))
                        .fix("undo the change of fields for one run"));
                }
                (None, _) => _ = removed.insert(old.id),
            }
        }
        state.entries.retain(|entry| !(removed.contains(&entry.id) && wanted.iter().all(|(id, _)| *id != entry.id)));
        state.entries.sort_by_key(|entry| entry.id);

        new_rows.extend(self.apply_corrections(&mut state.entries, &mut new_rejects, notes)?);
        let mut rearrange = state.combining != combining || cuts(&state) != cuts_before;
        state.rejects = self.without_files(&state.rejects, &removed)?;
        let corrected = fingerprint(json!(self.corrections).to_string());
        if std::mem::replace(&mut state.corrected, corrected.clone()) != corrected {
            let rows = self.apply_corrections(&mut state.entries, &mut state.rejects, notes)?;
            rearrange |= !rows.is_empty();
            new_rows.extend(rows);
        }
        (state.shape, state.spelling, state.combining, state.path) = (shape, spelling, combining, spec.path.clone());
        state.value = spec.value.clone();
        let replaced_before = state.replaced.clone();
        Placing { loader: self, removed, new_rows, new_rejects, rearrange }.apply(&mut state)?;
        if state.replaced != replaced_before && !state.replaced.is_empty() {
            notes.push((
                Severity::Info,
                format!(
                    "{}: newer files replace {} of older ones",
                    self.source,
                    counted(row_count(&state.replaced), "row")
                ),
            ));
        }
        Ok((state, wanted.iter().map(|(id, _)| *id).collect()))
    }

    /// One file as an entry, its rows and its rejects.
    pub(super) fn load(
        &self,
        reader: Reader,
        id: u32,
        path: &std::path::Path,
        name: &str,
        content: &str,
    ) -> Result<(Entry, Part, Part)> {
        let sink = || {
            Ok(PartSink {
                kept: self.files.writer(),
                rejects: self.files.writer(),
                loader: self,
                forgotten: Count::default(),
                rows: 0,
            })
        };
        let loaded = reader.load(path, name, id, sink)?;
        let PartSink { kept, rejects, forgotten, .. } = loaded.sink;
        let entry = Entry {
            id,
            name: name.into(),
            content: content.into(),
            status: Status::Present,
            raw_form: (loaded.tally.rejected.rows > 0).then_some(loaded.raw_form),
            tally: loaded.tally,
            forgotten,
        };
        Ok((entry, kept.finish()?, rejects.finish()?))
    }

    /// For a file whose new content starts at `start`: the instant before which its `old` rows stay, if any do.
    fn keeps_until(&self, old: &Entry, start: Option<i64>) -> Result<Option<i64>> {
        let Some((old_start, _)) = old.tally.span.filter(|&(old_start, _)| start.is_none_or(|start| start > old_start))
        else {
            return Ok(None);
        };
        let spell = |instant| calendar::spell(instant, self.engine.project.timezone);
        match self.spec.overwritten {
            Some(Overwritten::Keep) => Ok(Some(start.unwrap_or(i64::MAX))),
            Some(Overwritten::Drop) => Ok(None),
            None => {
                let now = start.map_or("now has no rows that can be read".into(), |start| {
                    format!("now starts at {}", spell(start))
                });
                Err(Error::failed(format!("{} started at {} and {now}, so loading it would lose the older rows", old.name, spell(old_start)))
                    .fix(format!("under [sources.{}], set `overwritten = \"keep\"` to keep them or `overwritten = \"drop\"` to drop them", self.source))
                    .about("overwritten"))
            }
        }
    }

    fn too_many_rejects(&self, entries: &[&Entry]) -> Option<Error> {
        let (read, rejected) = entries.iter().fold((0, 0), |(read, rejected), entry| {
            (read + entry.tally.read.rows, rejected + entry.tally.rejected.rows)
        });
        let (share, limit) = (
            rejected as f64 / read as f64,
            self.spec.max_reject_share.unwrap_or(self.engine.project.file.max_reject_share),
        );
        let example = example_reject(entries.iter().copied());
        (share > limit).then(|| {
            let counts = format!("{} of {} ({})", thousands(rejected), counted(read, "row"), percent(share));
            Error::failed(format!(
                "{}: {counts} cannot be read, which is more than the {} allowed{example}",
                self.source,
                percent(limit)
            ))
            .fix(
                "see them with `marketkit rejects` and correct the file, or raise `max_reject_share` in marketkit.toml",
            )
        })
    }
}

/// Such as `, such as a.csv, line 7: …`.
pub(crate) fn example_reject<'a>(mut entries: impl Iterator<Item = &'a Entry>) -> String {
    entries
        .find_map(|entry| Some(format!(", such as {}, {}", entry.name, entry.tally.first_reject.as_ref()?)))
        .unwrap_or_default()
}

fn cuts(state: &SourceState) -> Vec<(u32, Status)> {
    state
        .entries
        .iter()
        .filter(|entry| matches!(entry.status, Status::Overwritten(_)))
        .map(|entry| (entry.id, entry.status))
        .collect()
}
