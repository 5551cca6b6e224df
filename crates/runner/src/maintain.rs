//! `rollback`, `vacuum` and `forget`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::slice::from_ref;

use marketkit_core::frame::{self, FILE_COLUMN};
use marketkit_core::identity::{CUSTOMER, DEVICE, UNKNOWN_PREFIX, device_owners};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, counted};
use marketkit_core::{Error, Result};
use marketkit_store::{Commit, Record, Severity, Snapshot, Store, row_count};

use crate::sources::forgotten::Forgotten;
use crate::sources::{self, Corrections, Loader, Placing, SourceState, Stored};
use crate::steps::StepState;
use crate::time::Coverage;
use crate::{Engine, Span, report};

impl Engine {
    /// Makes an earlier snapshot of `table` current again, as a new snapshot. Unset, it is the one before the current.
    pub fn rollback(&self, table: &str, snapshot: Option<i64>) -> Result<()> {
        let store = self.write_store()?;
        let history = self.history_of(&store, table)?;
        // A rollback's parent is the state that it restored, so the step back starts from there.
        let parent = |child: &&Snapshot| history.iter().find(|snapshot| Some(snapshot.id) == child.parent);
        let restored = std::iter::successors(history.last(), parent).find(|snapshot| snapshot.operation != "rollback");
        let wanted = snapshot.or(restored.and_then(|current| current.parent));
        let target = history.iter().find(|snapshot| Some(snapshot.id) == wanted).ok_or_else(|| {
            let which = wanted.map_or("earlier snapshot".into(), |id| format!("snapshot {id}"));
            Error::usage(format!("`{table}` has no {which}"))
                .fix(format!("take a snapshot_id from `marketkit history {table}`"))
        })?;
        let restored = store.next_snapshot(&[], table, target.parts.clone(), self.now())?;
        let message = format!(
            "{table} is back at snapshot {} ({}), as snapshot {}; it stays so until it is next written",
            target.id,
            counted(row_count(&target.parts), "row"),
            restored.id
        );
        let restored = Snapshot {
            parent: Some(target.id),
            operation: "rollback".into(),
            origin: target.origin.clone(),
            ..restored
        };
        let temporary_tables =
            self.project.writers(table).filter(|step| step.options.temporary).map(|_| table.into()).collect();
        self.commit_event(&store, Commit { snapshots: vec![restored], temporary_tables, ..Commit::default() }, message)
    }

    /// Drops history and temporary tables older than `lifetime` (unset, the project's), and merges small files.
    pub fn vacuum(&self, lifetime: Option<Span>) -> Result<()> {
        let store = self.write_store()?;
        let steps = || self.project.jobs.iter().flat_map(|job| job.all_steps());
        let records_of = |table: &str| self.project.writers(table).map(|step| StepState::key(step.name())).collect();
        let mut commit = Commit::default();
        // What a step that has left the project knew goes once the history of its tables has.
        for key in store
            .record_keys(&StepState::key(""))?
            .into_iter()
            .filter(|key| steps().all(|step| StepState::key(step.name()) != *key))
        {
            let tables = StepState::from_record(&store.record(&key)?.unwrap_or_default())?.outputs.into_keys();
            if tables.map(|table| store.history(&table)).collect::<Result<Vec<_>>>()?.iter().all(Vec::is_empty) {
                commit.records.insert(key, None);
            }
        }
        store.commit(&commit)?;

        let done = store.vacuum(self.now() - lifetime.unwrap_or(self.project.file.lifetime).micros(), records_of)?;
        let dropped = format!(
            "{} and {}",
            counted(done.snapshots, "snapshot"),
            counted(done.temporary_tables.len(), "temporary table")
        );
        let freed = format!("{} ({:.1} MB)", counted(done.removed_files, "file"), done.freed_bytes as f64 / 1e6);
        let message =
            format!("dropped {dropped}, merged {}, and removed {freed}", counted(done.merged_files, "small file"));
        self.commit_event(&store, Commit::default(), message)
    }

    /// Takes a file's rows out of its source. That content is not loaded again, even if the file is still there.
    pub fn forget_file(&self, name: &str) -> Result<()> {
        let store = self.write_store()?;
        let resolve = |path: &Path| std::path::absolute(path).unwrap_or(path.into());
        let is_meant = |stored: &str| {
            Path::new(stored).ends_with(name) || resolve(&self.project.root.join(stored)) == resolve(Path::new(name))
        };
        let (mut commit, mut names, mut matched) = (Commit::default(), Vec::new(), BTreeSet::new());
        for source in self.project.file.sources.keys() {
            let mut state = SourceState::stored(&store, source)?;
            names.extend(state.entries.iter().map(|entry| entry.name.clone()));
            let gone: Vec<_> = state.entries.extract_if(.., |entry| is_meant(&entry.name)).collect();
            if gone.is_empty() {
                continue;
            }
            matched.extend(gone.iter().map(|entry| entry.name.clone()));
            state.ignored.extend(gone.iter().map(|entry| entry.content.clone()));
            let (loader, removed) = (Loader::new(self, &store, source)?, gone.iter().map(|entry| entry.id).collect());
            Placing { loader: &loader, removed, fresh: BTreeSet::new(), new: Stored::default(), rearrange: true }
                .apply(&mut state, &mut Vec::new())?;
            let snapshot = store.next_snapshot(&commit.snapshots, source, state.rows.clone(), self.now())?;
            let origin = store.current(source)?.map(|current| current.origin).unwrap_or_default();
            commit.snapshots.push(Snapshot { operation: "forget".into(), origin, ..snapshot });
            commit.records.insert(SourceState::key(source), Some(state.record()?));
            let rows = counted(gone.iter().map(|entry| entry.tally.read.rows).sum::<u64>(), "row");
            self.log_quietly(
                &mut commit,
                None,
                None,
                Severity::Info,
                format!("{source}: forgot {} and its {rows}", gone[0].name),
            );
        }
        match matched.len() {
            0 => Err(Error::usage(format!("no source has loaded {}", words::quoted(name))).fix(format!(
                "{}; a copy of another file is loaded under that one's name",
                words::suggest(name, names.iter().take(50))
            ))),
            1 => store
                .commit(&commit)
                .inspect(|()| commit.events.iter().for_each(|event| self.say(Severity::Info, &event.message))),
            _ => {
                Err(Error::usage(format!("{} could each be meant", words::list(&matched))).fix("give more of the path"))
            }
        }
    }

    /// Removes the rows whose `column` is `id` from every table and all history, and keeps them from loading again.
    pub fn forget_id(&self, column: &str, id: &str) -> Result<()> {
        let (store, id) = (self.write_store()?, marketkit_ingest::normal_id(id));
        let (mut all, mut only): (Forgotten, Forgotten) = (store.value(Forgotten::KEY)?, Forgotten::default());
        let devices = if column == CUSTOMER { own_devices(&store, &id)? } else { BTreeSet::new() };
        for forgotten in [&mut all, &mut only] {
            forgotten.add(column, &id);
            for device in &devices {
                forgotten.add(DEVICE, device);
                forgotten.add(column, &format!("{UNKNOWN_PREFIX}{device}"));
            }
        }

        let (mut replacements, mut removed) = (BTreeMap::new(), BTreeMap::new());
        let mut has_column = false;
        for part in store.all_parts()? {
            let plan = store.files.scan_stored(from_ref(&part))?;
            let schema = frame::schema_of(&plan)?;
            let is_rejects =
                schema.contains("raw") && schema.contains(FILE_COLUMN) && schema.contains(frame::AMOUNT_COLUMN);
            let names_id = schema.iter_names().any(|name| name.to_lowercase().ends_with(column));
            has_column |= names_id;
            if is_rejects || names_id || (schema.contains(DEVICE) && !devices.is_empty()) {
                let rows = frame::collect(plan)?;
                let (kept, gone) =
                    if is_rejects { (only.redact(rows.clone())?, rows.clear()) } else { only.split(rows.clone())? };
                if !kept.equals_missing(&rows) {
                    replacements.insert(part.file.clone(), store.files.write(kept)?);
                    removed.insert(part.file, gone);
                }
            }
        }
        if !has_column {
            return Err(Error::usage(format!("no table has a column `{column}`"))
                .fix("name what the id is of, as in `marketkit forget customer 12347`"));
        }

        let mut commit =
            Commit { records: [(Forgotten::KEY.into(), Some(Record::of(&all)?))].into(), ..Commit::default() };
        for key in store.record_keys(&SourceState::key(""))? {
            let state = SourceState::from_record(&store.record(&key)?.unwrap_or_default())?;
            commit.records.insert(key, Some(book_forgotten(state, &removed, &only)?.record()?));
        }
        for key in store.record_keys(&Corrections::key(""))? {
            let mut corrections: Corrections = store.value(&key)?;
            corrections.0.retain(|raw, text| !only.is_in(raw) && !only.is_in(text));
            commit.records.insert(key, Some(Record::of(&corrections)?));
        }
        for key in store.record_keys(&Coverage::key(""))? {
            let record = store.record(&key)?.unwrap_or_default();
            let mut coverage: Coverage = record.read()?;
            coverage.invalidate_from(i64::MIN);
            commit.records.insert(key, Some(Record { contents: record.contents, ..Record::of(&coverage)? }));
        }
        // Totals still include the person, and findings may name them, so every step runs again.
        for key in store.record_keys(&StepState::key(""))? {
            let state = StepState::from_record(&store.record(&key)?.unwrap_or_default())?;
            commit
                .records
                .insert(key, Some(StepState { logic: String::new(), findings: Default::default(), ..state }.record()?));
        }
        commit.records.extend(
            [store.record_keys(report::KEY_PREFIX)?, store.record_keys("resume/")?]
                .concat()
                .into_iter()
                .map(|key| (key, None)),
        );
        store.erase(&replacements, &commit, |text| only.is_in(text))?;
        let page = self.project.root.join("reports/index.html");
        page.exists()
            .then(|| std::fs::remove_file(&page))
            .transpose()
            .map_err(|error| Error::io("remove", &page, error))?;

        if removed.is_empty() {
            self.say(Severity::Warning, &format!("no stored row had that `{column}`; check its spelling"));
        }
        let rows = counted(removed.values().map(DataFrame::height).sum::<usize>(), "row");
        let message = format!(
            "forgot one value of `{column}`: removed {rows} from {}",
            counted(replacements.len(), "stored file")
        );
        self.commit_event(&store, Commit::default(), message)
    }

    fn commit_event(&self, store: &Store, mut commit: Commit, message: String) -> Result<()> {
        self.log_quietly(&mut commit, None, None, Severity::Info, message.clone());
        store.commit(&commit).inspect(|()| self.say(Severity::Info, &message))
    }
}

/// The devices on which only `customer` has signed in. Their anonymous rows are that person's too.
fn own_devices(store: &Store, customer: &str) -> Result<BTreeSet<String>> {
    let (mut pairs, ids) = (Vec::new(), [CUSTOMER, DEVICE]);
    for part in store.all_parts()? {
        let plan = store.files.scan_stored(from_ref(&part))?;
        let schema = frame::schema_of(&plan)?;
        if ids.iter().all(|id| schema.contains(id)) {
            pairs.push(
                frame::collect(
                    plan.select(ids.map(|id| col(id).cast(DataType::String))).unique(None, UniqueKeepStrategy::Any),
                )?
                .lazy(),
            );
        }
    }
    if pairs.is_empty() {
        return Ok(BTreeSet::new());
    }
    let own =
        frame::collect(device_owners(concat(pairs, UnionArgs::default())?).filter(col("_owner").eq(lit(customer))))?;
    Ok(own.column(DEVICE)?.str()?.iter().flatten().map(str::to_owned).collect())
}
/// Books the `removed` rows of a source's files as forgotten, so that its accounts still add up.
fn book_forgotten(
    mut state: SourceState,
    removed: &BTreeMap<String, DataFrame>,
    person: &Forgotten,
) -> Result<SourceState> {
    for entry in &mut state.entries {
        for rows in
            state.rows.iter().chain(&state.replaced).chain(&state.aside).filter_map(|part| removed.get(&part.file))
        {
            entry.forgotten += sources::count(
                &rows.filter(&rows.column(FILE_COLUMN)?.u32()?.equal(entry.id))?,
                state.value.as_deref(),
            )?;
        }
        entry.tally.first_reject.take_if(|reason| person.is_in(reason));
    }
    // Rows that the person's had replaced count again, as they would in a fresh load.
    Ok(SourceState { combining: String::new(), ..state })
}
