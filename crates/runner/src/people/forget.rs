//! `marketkit forget customer`: all of one person, and nothing of anyone else.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use marketkit_contacts::normalise::address_key;
use marketkit_contacts::{IdColumns, Identifier, Keys, Reason};
use marketkit_core::TableRef;
use marketkit_core::frame::FILE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_core::words::counted;
use marketkit_delivery::exports::{Servers, Traced, mark_unscreened, written_table};
use marketkit_exec::{Accumulation, Catalogue, StepState};
use marketkit_project::Tracing;
use marketkit_sources::{self as sources, Corrections, Forgotten, SourceState};
use marketkit_store::{Commit, Part, Record, Replacement, Severity, Store};

use super::own_names::own_names;
use super::{Register, take_in_opt_outs};
use crate::time::Coverage;
use crate::{Engine, exports, report};

/// What is known of one stored file, from every table that holds it.
#[derive(Default)]
struct Holding {
    columns: IdColumns,
    source: Option<String>,
    /// As in [`Traced`].
    is_untraceable: bool,
    is_telling: bool,
    /// The table, unless its rows were added run by run and could not be made again.
    can_be_made: Option<String>,
}

#[derive(Default)]
struct Erasure {
    /// By the file whose place it takes.
    replacements: BTreeMap<String, Replacement>,
    /// The person's rows, by their file.
    removed: BTreeMap<String, DataFrame>,
    /// The tables that have people's details and do not say whose.
    emptied: BTreeSet<String>,
}

impl Engine {
    /// Removes the rows of the person or thing whose `column` (a kind of id, or `email`) is `id`
    /// from every table, all history and the exports, and keeps them from loading again.
    pub fn forget_id(&self, column: &str, id: &str) -> Result<()> {
        let (store, id) = (self.write_store()?, marketkit_ingest::normal_id(id));
        let kind = if column == "email" {
            Identifier::Email
        } else {
            Identifier::id(column)
        };
        if kind == Identifier::Email && address_key(&id).is_none() {
            return Err(
                Error::usage(format!("{} is not an address", words::quoted(&id)))
                    .fix("check its spelling"),
            );
        }
        // Their rows in a list are about to go, and their opt-out must not go with them.
        if let Err(error) = take_in_opt_outs(self, &store, None) {
            self.say(Severity::Warning, &error.cause);
        }
        let catalogue = Catalogue::published(&store, self.project.timezone);
        let tracing = self.project.trace_stored(&catalogue, |_| true)?;
        let (parts, holdings) = (store.all_parts()?, self.holdings(&store, &tracing)?);
        if !holdings
            .values()
            .flat_map(|holding| holding.columns.0.values())
            .any(|own| own.holds.contains(&kind))
        {
            return Err(Error::usage(format!("no table has a column `{column}`"))
                .fix("name what the id is of, as in `marketkit forget customer 12347` or `marketkit forget email ann@example.com`"));
        }

        let (mut all, country) = (
            Forgotten::read(&store)?,
            self.project.consent_rules().country,
        );
        let (mut only, mut contacts) = (all.nobody(), Keys::default());
        let mut parts: Vec<(&Part, &Holding)> = parts
            .iter()
            .filter_map(|part| Some((part, holdings.get(&part.file).filter(|_| part.rows > 0)?)))
            .collect();
        parts.sort_by_key(|(_, holding)| holding.source.is_none());
        let of_sources = parts.iter().filter(|(_, holding)| holding.source.is_some());
        let (own, shared) = own_names(
            &store.files,
            of_sources.map(|(part, holding)| (*part, &holding.columns)),
            &(kind.clone(), id),
        )?;
        for (identifier, value) in &own {
            [&mut all, &mut only]
                .into_iter()
                .for_each(|forgotten| forgotten.add(identifier, value, country));
            if *identifier == Identifier::Phone
                || (identifier.is_personal() && address_key(value).is_some())
            {
                let keys = Keys::of(identifier, value, country);
                contacts.own.extend(keys.own);
                contacts.shared.extend(keys.shared);
            }
        }
        all.columns = tracing.columns.clone();

        let Erasure {
            replacements,
            removed,
            emptied,
        } = self.erasure(&store, &parts, &only, &tracing)?;
        let rows = removed.values().map(DataFrame::height).sum::<usize>();
        let mut commit = records_without(&store, &only, &removed)?;
        commit
            .records
            .insert(Forgotten::KEY.into(), Some(Record::of(&all)?));
        if !contacts.is_empty() {
            // An opt-out that they send later is not loaded, so it is taken as given.
            let mut register = Register::read(&store)?;
            let mut opt_outs = register.opt_outs(&store)?;
            opt_outs.opt_out(&contacts, Reason::Forgotten, register.tick(self.now()));
            register.stage(&opt_outs, &store, &mut commit)?;
        }
        mark_unscreened(&store, &mut commit)?;
        report::remove(self)?;
        store.erase(&replacements, &commit, |is_rows, text| {
            if is_rows {
                only.is_in(text)
            } else {
                only.is_in_message(text)
            }
        })?;

        if rows == 0 {
            self.say(
                Severity::Warning,
                &format!("no stored row had that `{column}`; check its spelling"),
            );
        }
        if shared > 0 {
            let stays = format!(
                "{} of theirs stays, since it is also on someone else's record",
                if shared > 1 {
                    "more than one address or phone"
                } else {
                    "an address or phone"
                }
            );
            self.say(Severity::Warning, &stays);
        }
        if !emptied.is_empty() {
            let tables = words::list(emptied.iter().map(|table| format!("`{table}`")));
            self.say(Severity::Warning, &format!("emptied {tables}, with its history, to be made anew: it has people's details and no column that says whose"));
        }
        let files = counted(replacements.len(), "stored file");
        let message = format!(
            "forgot one value of `{column}`: removed {} from {files}",
            counted(rows, "row")
        );
        self.commit_event(&store, Commit::default(), message)?;
        exports::rescreen(self, &store, Servers::Require)
    }

    /// Writes the files that take the place of those in `parts` which hold `person`. The sources'
    /// come first.
    fn erasure(
        &self,
        store: &Store,
        parts: &[(&Part, &Holding)],
        person: &Forgotten,
        tracing: &Tracing,
    ) -> Result<Erasure> {
        let (mut erasure, mut is_found) = (Erasure::default(), false);
        // Their orders' ids find them in a table that names no customer. Two sources may use one
        // id, so only there.
        let mut with_keys = person.clone();
        for (part, holding) in parts {
            let rows = frame::collect(store.files.scan_stored(from_ref(part))?)?;
            let is_anonymous = holding.source.is_none() && holding.is_untraceable;
            let all = |is_erased| BooleanChunked::full("".into(), is_erased, rows.height());
            let (kept, gone, is_erased) = match &holding.can_be_made {
                _ if is_of_rejects(rows.schema()) => (
                    self.redacted(store, person, &rows, tracing)?,
                    rows.clear(),
                    all(false),
                ),
                Some(table) if is_anonymous && holding.is_telling && is_found => {
                    erasure.emptied.insert(table.clone());
                    (rows.clear(), rows.clear(), all(true))
                }
                _ => {
                    let sought = if is_anonymous { &with_keys } else { person };
                    let (rows, is_theirs) = sought.find(rows.clone(), &holding.columns)?;
                    (
                        rows.filter(&!&is_theirs)?,
                        rows.filter(&is_theirs)?,
                        is_theirs,
                    )
                }
            };
            if let Some(source) = holding
                .source
                .as_ref()
                .filter(|_| gone.height() > 0 && holding.columns.subjects().next().is_some())
            {
                is_found = true;
                let key = self.project.file.sources[source]
                    .key
                    .as_ref()
                    .filter(|key| !Identifier::id(key).is_personal());
                for key in key.into_iter().filter(|key| gone.schema().contains(key)) {
                    let of_others: PlHashSet<&str> =
                        frame::texts(&kept, key)?.into_iter().flatten().collect();
                    let own = frame::texts(&gone, key)?
                        .into_iter()
                        .flatten()
                        .filter(|id| !of_others.contains(id));
                    own.for_each(|id| with_keys.add(&Identifier::id(key), id, None));
                }
            }
            if !kept.equals_missing(&rows) {
                let erased = (0..)
                    .zip(is_erased.iter())
                    .filter(|own| own.1 == Some(true));
                let replacement = Replacement {
                    file: store.files.write(kept)?,
                    erased: erased.map(|(at, _)| at).collect(),
                };
                erasure.replacements.insert(part.file.clone(), replacement);
                erasure.removed.insert(part.file.clone(), gone);
            }
        }
        Ok(erasure)
    }

    /// For each stored file but those of the opt-outs.
    fn holdings(&self, store: &Store, tracing: &Tracing) -> Result<BTreeMap<String, Holding>> {
        let mut holdings: BTreeMap<String, Holding> = BTreeMap::new();
        let mut note = |table: &str, parts: &[Part], traced: Option<Traced>| {
            let mut writers = self.project.writers(table).peekable();
            let can_be_made = writers.peek().is_some()
                && writers.all(|step| step.accumulation != Accumulation::EveryRun);
            for part in parts {
                let holding = holdings.entry(part.file.clone()).or_default();
                holding.source = holding.source.take().or(self
                    .project
                    .file
                    .sources
                    .contains_key(table)
                    .then(|| table.into()));
                holding.can_be_made = holding
                    .can_be_made
                    .take()
                    .or(can_be_made.then(|| table.into()));
                if let Some(traced) = &traced {
                    holding.columns.extend(&traced.columns);
                    holding.is_untraceable |= traced.is_untraceable;
                    holding.is_telling |= !traced.telling.is_empty();
                }
            }
        };
        for snapshot in store.all_snapshots()? {
            note(
                &snapshot.table,
                &snapshot.parts,
                tracing.snapshot(&snapshot, &store.files).ok(),
            );
        }
        for key in store
            .record_keys("")?
            .into_iter()
            .filter(|key| key != Register::KEY)
        {
            let record = store.record(&key)?.unwrap_or_default();
            let source = self
                .project
                .file
                .sources
                .keys()
                .find(|source| key.ends_with(&SourceState::key(source)));
            let exported = written_table(&key, &record)?;
            for (name, parts) in &record.contents {
                let of_step = name.strip_prefix("in/").or(name.strip_prefix("out/"));
                let table = source
                    .cloned()
                    .unwrap_or_else(|| TableRef::parse(of_step.unwrap_or(name)).name);
                match &exported {
                    Some((table, traced)) => note(table, parts, Some(traced.clone())),
                    None => note(&table, parts, tracing.table(&table).ok()),
                }
            }
        }
        // Headers are all there is to go by in a step's working files, and in a table that has left
        // the project.
        for part in store.all_parts()? {
            let Some(holding) = holdings.get_mut(&part.file) else {
                continue;
            };
            let schema = frame::schema_of(&store.files.scan_stored(from_ref(&part))?)?;
            let mut columns = IdColumns::of_headers(&schema);
            columns.0.extend(holding.columns.within(&schema).0);
            holding.columns = columns;
        }
        Ok(holdings)
    }

    /// A file of rejects is one source's.
    fn redacted(
        &self,
        store: &Store,
        person: &Forgotten,
        rejects: &DataFrame,
        tracing: &Tracing,
    ) -> Result<DataFrame> {
        let source = rejects.column("source")?.str()?.get(0).unwrap_or_default();
        let (spec, columns) = (
            self.project.file.sources.get(source),
            tracing.columns.get(source),
        );
        let state = SourceState::stored(store, source)?;
        person.redact(
            rejects.clone(),
            &state,
            &spec.cloned().unwrap_or_default(),
            &columns.cloned().unwrap_or_default(),
        )
    }
}

fn is_of_rejects(schema: &Schema) -> bool {
    ["source", "raw", FILE_COLUMN, frame::AMOUNT_COLUMN]
        .iter()
        .all(|name| schema.contains(name))
}

/// The runner's records, without the person and without anything that was computed from their rows.
fn records_without(
    store: &Store,
    person: &Forgotten,
    removed: &BTreeMap<String, DataFrame>,
) -> Result<Commit> {
    let mut commit = Commit::default();
    for key in store.record_keys(&SourceState::key(""))? {
        let state = SourceState::from_record(&store.record(&key)?.unwrap_or_default())?;
        commit
            .records
            .insert(key, Some(book_forgotten(state, removed, person)?.record()?));
    }
    for key in store.record_keys(&Corrections::key(""))? {
        let mut corrections: Corrections = store.value(&key)?;
        corrections
            .0
            .retain(|raw, text| !person.is_in(raw) && !person.is_in(text));
        commit.records.insert(key, Some(Record::of(&corrections)?));
    }
    for key in store.record_keys(&Coverage::key(""))? {
        let record = store.record(&key)?.unwrap_or_default();
        let mut coverage: Coverage = record.read()?;
        coverage.invalidate_from(i64::MIN);
        commit.records.insert(
            key,
            Some(Record {
                contents: record.contents,
                ..Record::of(&coverage)?
            }),
        );
    }
    // Totals still include the person, and findings may name them, so every step runs again.
    for key in store.record_keys(&StepState::key(""))? {
        let state = StepState::from_record(&store.record(&key)?.unwrap_or_default())?;
        commit.records.insert(
            key,
            Some(
                StepState {
                    logic: String::new(),
                    findings: Default::default(),
                    memo: None,
                    // No lineage says whose their rows are.
                    kept: Default::default(),
                    ..state
                }
                .record()?,
            ),
        );
    }
    let derived = [
        store.record_keys(report::KEY_PREFIX)?,
        store.record_keys("resume/")?,
    ]
    .concat();
    commit
        .records
        .extend(derived.into_iter().map(|key| (key, None)));
    Ok(commit)
}

/// Books the `removed` rows of a source's files as forgotten, so that its accounts still add up.
fn book_forgotten(
    mut state: SourceState,
    removed: &BTreeMap<String, DataFrame>,
    person: &Forgotten,
) -> Result<SourceState> {
    for entry in &mut state.entries {
        for rows in state
            .rows
            .iter()
            .chain(&state.replaced)
            .chain(&state.aside)
            .filter_map(|part| removed.get(&part.file))
        {
            entry.forgotten += sources::count(
                &rows.filter(&rows.column(FILE_COLUMN)?.u32()?.equal(entry.id))?,
                state.value.as_deref(),
            )?;
        }
        entry
            .tally
            .first_reject
            .take_if(|reason| person.is_in_message(reason));
    }
    // Rows that the person's had replaced count again, as they would in a fresh load.
    Ok(SourceState {
        combining: String::new(),
        ..state
    })
}
