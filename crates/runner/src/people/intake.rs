//! Reading the opt-outs that have arrived, from the sources as they are now: no as-of time or
//! rollback hides one.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_contacts::{Arrivals, Evidence, IdColumns, Role};
use marketkit_core::consent::ConsentRules;
use marketkit_core::prelude::*;
use marketkit_exec::Catalogue;
use marketkit_project::{Job, Step};
use marketkit_project::{Tracing, schema_of};
use marketkit_sources::{SourceState, reject_cells};
use marketkit_store::rows::fingerprint;
use marketkit_store::{Commit, Parts, Store, row_count};
use serde_json::json;

use super::register::Register;
use super::rounds::{self, Witness};
use crate::engine::Engine;

struct Intake<'a> {
    engine: &'a Engine,
    catalogue: Catalogue<'a>,
    rules: ConsentRules,
    sources: BTreeMap<&'a String, Source>,
    /// The first reason why an opt-out may have been missed.
    doubt: Option<Error>,
}

/// What a run has loaded and computed, and not yet published.
#[derive(Clone, Copy)]
pub(crate) struct Staged<'a>(pub &'a Commit);

impl Staged<'_> {
    fn source(self, source: &str) -> Result<Option<SourceState>> {
        let record = self
            .0
            .records
            .get(&SourceState::key(source))
            .and_then(Option::as_ref);
        record.map(SourceState::from_record).transpose()
    }
}

/// Which sources' files are looked at.
#[derive(Clone, Copy)]
enum Reach<'a> {
    /// None: the sources count as they were last loaded.
    Stored,
    /// Those that the run has loaded, and those that a `consent` step reads.
    Run(Staged<'a>),
    /// All that are about people.
    All,
}

struct Source {
    state: SourceState,
    /// Whether it is up to date with its files. Otherwise it only says who is who.
    is_fresh: bool,
    failure: Option<Error>,
    arrivals: Arrivals,
}

impl Source {
    /// A row that a newer file has replaced has still been said.
    fn parts(&self) -> Parts {
        [
            &self.state.rows[..],
            &self.state.replaced,
            &self.state.aside,
        ]
        .concat()
    }
}

/// Commits all the opt-outs that can be read, whatever becomes of any run, and then fails if some
/// may not have been.
pub(crate) fn take_in_opt_outs(engine: &Engine, store: &Store, run: Option<Staged>) -> Result<()> {
    if !Register::screens_exports(&engine.project, store)? {
        return Ok(());
    }
    // Rows that were loaded before there was a record may be gone from the files by now.
    if !Register::read(store)?.is_enforced && !store.record_keys(&SourceState::key(""))?.is_empty()
    {
        _ = take_in(engine, store, Reach::Stored);
    }
    take_in(engine, store, run.map_or(Reach::All, Reach::Run))
}

fn take_in(engine: &Engine, store: &Store, reach: Reach) -> Result<()> {
    let staged = if let Reach::Run(Staged(commit)) = reach {
        &commit.snapshots[..]
    } else {
        &[]
    };
    let catalogue = Catalogue {
        store,
        staged,
        timezone: engine.project.timezone,
    };
    let mut intake = Intake {
        engine,
        catalogue,
        rules: engine.project.consent_rules(),
        sources: BTreeMap::new(),
        doubt: None,
    };
    let before = Register::read(store)?;
    let mut register = before.clone();
    register.is_enforced = true;
    intake.open_sources(reach, &mut register)?;
    let tracing = intake.trace()?;
    register.basis = intake.basis(&tracing)?;
    if register != before {
        let (mut opt_outs, mut commit) = (register.opt_outs(store)?, Commit::default());
        let (witnesses, room) = (intake.witnesses(&tracing), engine.project.memory.room());
        let doubt = rounds::take_in(&mut opt_outs, &witnesses, &intake.rules, room);
        intake.doubt = intake.doubt.or(doubt.err());
        // The same doubt must come up again.
        if intake.doubt.is_some() {
            register.basis.clear();
        }
        register.stage(&opt_outs, store, &mut commit)?;
        store.commit(&commit)?;
    }
    intake.doubt.map_or(Ok(()), Err)
}

impl Intake<'_> {
    fn doubt(&mut self, error: Error) {
        self.doubt.get_or_insert(error);
    }

    fn named_tables(&self) -> impl Iterator<Item = &String> {
        self.rules.records.iter().chain(&self.rules.lists)
    }

    /// `table` and all that it is made from.
    fn behind<'t>(&'t self, table: &'t str) -> BTreeSet<&'t str> {
        let (mut found, mut open) = (BTreeSet::from([table]), vec![table]);
        while let Some(table) = open.pop() {
            open.extend(
                self.engine
                    .project
                    .writers(table)
                    .flat_map(Step::tables_read)
                    .filter(|read| found.insert(read)),
            );
        }
        found
    }

    fn is_named(&self, source: &str) -> bool {
        self.named_tables()
            .any(|table| self.behind(table).contains(source))
    }

    fn open_sources(&mut self, reach: Reach, register: &mut Register) -> Result<()> {
        let (engine, store) = (self.engine, self.catalogue.store);
        for name in engine.project.file.sources.keys() {
            let (stored, is_named) = (SourceState::stored(store, name)?, self.is_named(name));
            let schema = schema_of(&store.files, &stored.rows)
                .ok()
                .filter(|_| !stored.rows.is_empty());
            let has_people = schema
                .is_none_or(|schema| IdColumns::of_headers(&schema).subjects().next().is_some());
            let mut source = Source {
                state: stored,
                is_fresh: false,
                failure: None,
                arrivals: Arrivals::default(),
            };
            match reach {
                // An export must not tell who is in a protected source.
                _ if engine.project.protected.contains(name) && !is_named => continue,
                Reach::Stored => source.is_fresh = true,
                Reach::Run(run) if let Some(state) = run.source(name)? => {
                    (source.state, source.is_fresh) = (state, true)
                }
                _ if is_named || (matches!(reach, Reach::All) && has_people) => {
                    match self.sync(name, source.state.clone()) {
                        Ok((state, refusal)) => {
                            (source.state, source.is_fresh, source.failure) = (state, true, refusal)
                        }
                        Err(error) => source.failure = Some(error),
                    }
                }
                _ => {}
            }
            let seen = register.arrivals.get(name).cloned().unwrap_or_default();
            let mut times = BTreeMap::new();
            for entry in &source.state.entries {
                let new = || {
                    if source.is_fresh {
                        register.tick(engine.now())
                    } else {
                        i64::MIN
                    }
                };
                let time = seen.get(&entry.content).copied().unwrap_or_else(new);
                times.insert(entry.content.clone(), time);
                source
                    .arrivals
                    .files
                    .insert(entry.id, (entry.name.clone(), time));
            }
            source.arrivals.between = (i64::MIN, times.values().copied().max().unwrap_or(i64::MIN));
            register
                .arrivals
                .extend(source.is_fresh.then(|| (name.clone(), times)));
            self.sources.insert(name, source);
        }
        Ok(())
    }

    /// The source with its files as they are now, and why that may be incomplete. Nothing is
    /// published.
    fn sync(&self, source: &str, stored: SourceState) -> Result<(SourceState, Option<Error>)> {
        let store = self.catalogue.store;
        let left_by_failed_run = |identity: &str| {
            let mut keys = self
                .engine
                .project
                .jobs
                .iter()
                .map(|job| job.resume_key(&SourceState::key(source)));
            keys.find_map(|key| SourceState::resumed(store, &key, identity).transpose())
                .transpose()
        };
        let loader = self.engine.loader(store, source)?;
        let synced = loader.sync(loader.without_damage(stored)?, left_by_failed_run)?;
        Ok((synced.state, synced.refusal))
    }

    fn trace(&self) -> Result<std::sync::Arc<Tracing>> {
        let (store, mut schemas) = (self.catalogue.store, BTreeMap::new());
        for (name, source) in self
            .sources
            .iter()
            .filter(|(_, source)| !source.state.rows.is_empty())
        {
            schemas.extend(
                schema_of(&store.files, &source.state.rows)
                    .ok()
                    .map(|schema| ((*name).clone(), schema)),
            );
        }
        self.engine.project.trace(store, schemas)
    }

    fn basis(&self, tracing: &Tracing) -> Result<String> {
        let mut all = vec![json!([
            format!("{:?}", self.rules),
            tracing.columns,
            env!("CARGO_PKG_VERSION")
        ])];
        for (name, source) in &self.sources {
            let (parts, failure) = (
                source.parts(),
                source.failure.as_ref().map(|error| &error.cause),
            );
            all.push(json!([
                name,
                parts,
                source.state.rejects,
                source.arrivals.files,
                source.is_fresh,
                failure
            ]));
        }
        for table in self.named_tables().flat_map(|table| self.behind(table)) {
            all.extend(
                self.engine
                    .project
                    .writers(table)
                    .map(|step| json!(step.logic)),
            );
            if !self.engine.project.file.sources.contains_key(table)
                && self.plain_query(table).is_none()
            {
                all.push(json!(self.catalogue.current(table)?));
            }
        }
        Ok(fingerprint(json!(all).to_string()))
    }

    fn roles(&self, table: &String) -> Vec<Role> {
        let roles = [
            (&self.rules.records, Role::Records),
            (&self.rules.lists, Role::List),
        ];
        roles
            .into_iter()
            .filter(|(tables, _)| tables.contains(table))
            .map(|(_, role)| role)
            .collect()
    }

    fn witnesses(&mut self, tracing: &Tracing) -> Vec<Witness> {
        let mut all = Vec::new();
        for name in Vec::from_iter(self.sources.keys().copied()) {
            if let Err(error) = self.add_source(name, tracing, &mut all) {
                self.doubt(rounds::unreadable(name, error));
            }
        }
        let derived: BTreeSet<String> = self
            .named_tables()
            .filter(|table| !self.sources.contains_key(table))
            .cloned()
            .collect();
        for name in &derived {
            if let Err(error) = self.add_derived(name, &mut all) {
                self.doubt(error);
            }
        }
        all
    }

    fn add_source(&self, name: &String, tracing: &Tracing, all: &mut Vec<Witness>) -> Result<()> {
        let (source, files) = (&self.sources[name], &self.catalogue.store.files);
        let (spec, columns) = (
            &self.engine.project.file.sources[name],
            tracing.columns.get(name).cloned().unwrap_or_default(),
        );
        let mut roles = self.roles(name);
        roles.extend(roles.is_empty().then_some(Role::Other));
        let mut may_hold_opt_outs = self.is_named(name);
        if columns.subjects().next().is_some() {
            let rows = files.scan_stored(&source.parts())?;
            let evidence = Evidence::new(self.rules.clone());
            may_hold_opt_outs |= evidence.may_hold_opt_outs(&frame::schema_of(&rows)?, roles[0]);
            // A row with an unreadable date or amount can still say no.
            let rejects = reject_cells(
                &frame::collect(files.scan_stored(&source.state.rejects)?)?,
                &source.state,
                spec,
            )?;
            let rejects = rejects.into_iter().map(IntoLazy::lazy);
            for rows in [rows].into_iter().chain(rejects) {
                for &role in if source.is_fresh {
                    &roles[..]
                } else {
                    &[Role::Links]
                } {
                    all.push(Witness {
                        name: name.clone(),
                        rows: rows.clone(),
                        columns: columns.clone(),
                        role,
                        event_time: spec.event_time.clone(),
                        arrivals: source.arrivals.clone(),
                    });
                }
            }
        }
        match (&source.failure, row_count(&source.state.rejects)) {
            (Some(error), _) if may_hold_opt_outs => Err(error.clone()),
            (_, rejected @ 1..) if roles.contains(&Role::List) => Err(Error::failed(format!(
                "{} went to `rejects`",
                words::counted(rejected, "row")
            ))
            .fix("see them with `marketkit rejects`, and correct the file")),
            _ => Ok(()),
        }
    }

    fn add_derived(&self, name: &String, all: &mut Vec<Witness>) -> Result<()> {
        let rows = self.rows_now(name)?;
        let behind = self.behind(name);
        let sources = self
            .sources
            .iter()
            .filter(|(source, _)| behind.contains(source.as_str()));
        let times: Vec<i64> = sources
            .flat_map(|(_, source)| source.arrivals.files.values())
            .map(|(_, time)| *time)
            .collect();
        let between = [times.iter().min(), times.iter().max()]
            .map(|time| time.copied().unwrap_or(0))
            .into();
        let (columns, arrivals) = (
            IdColumns::of_headers(&frame::schema_of(&rows)?),
            Arrivals {
                between,
                ..Arrivals::default()
            },
        );
        for role in self.roles(name) {
            all.push(Witness {
                name: name.clone(),
                rows: rows.clone(),
                columns: columns.clone(),
                role,
                event_time: None,
                arrivals: arrivals.clone(),
            });
        }
        Ok(())
    }

    /// The one step that makes `table`, if it is SQL that keeps nothing from earlier runs.
    fn plain_query(&self, table: &str) -> Option<(&Job, &Step)> {
        let writers = self
            .engine
            .project
            .jobs
            .iter()
            .flat_map(|job| job.all_steps().map(move |step| (job, step)));
        let writers: Vec<_> = writers
            .filter(|(_, step)| step.tables.iter().any(|own| own == table))
            .collect();
        let [(job, step)] = writers[..] else {
            return None;
        };
        let is_whole = step.replaces_all() && step.when.is_none();
        let is_set = |name: &String| {
            job.all_steps()
                .any(|setter| setter.options.sets.contains(name))
        };
        let has_past =
            step.reads.iter().any(|(_, table)| table.contains('@')) || step.uses.iter().any(is_set);
        (step.kind.query.is_some() && is_whole && !has_past).then_some((job, step))
    }

    /// What `table` would be if it were made now, from every row of the sources.
    fn rows_now(&self, table: &str) -> Result<LazyFrame> {
        let files = &self.catalogue.store.files;
        if let Some((_, source)) = self.sources.iter().find(|(name, _)| name.as_str() == table) {
            return files.scan(&source.state.rows);
        }
        if let Some((job, step)) = self.plain_query(table) {
            let inputs = step
                .reads
                .iter()
                .map(|(_, read)| Ok((read.clone(), self.rows_now(read)?)))
                .collect::<Result<_>>()?;
            let end = calendar::end_of_day(self.engine.today(), self.catalogue.timezone);
            let context = Context {
                interval: Some(
                    self.engine
                        .project
                        .with_calendar(job, |calendar| calendar.interval_until(end))?,
                ),
                variables: job
                    .variables
                    .clone()
                    .into_iter()
                    .chain(step.constants.clone())
                    .collect(),
                ..self.engine.project.context()
            };
            let outcome = step
                .stage(&context.variables)
                .and_then(|stage| stage.run(inputs, &context));
            return outcome
                .map(|outcome| outcome.tables.main)
                .map_err(|error| step.locate(error));
        }
        let (behind, mut parts) = (self.behind(table), self.catalogue.current(table)?);
        for (name, source) in self
            .sources
            .iter()
            .filter(|(name, _)| behind.contains(name.as_str()))
        {
            if self.catalogue.current(name)?.as_ref() != Some(&source.state.rows) {
                parts = None;
            }
        }
        let stale = || {
            Error::failed(format!(
                "`{table}` holds opt-outs, and is not up to date with its sources"
            ))
            .fix("run the job that writes it first: `marketkit run` runs all")
        };
        files.scan(&parts.ok_or_else(stale)?)
    }
}
