//! The store's record of opt-outs, and the commands that show and change it. No run, rollback or vacuum removes it.

use std::collections::BTreeMap;

use marketkit_contacts::devices::CUSTOMER;
use marketkit_contacts::{Identifier, Keys, OptOuts, Reason};
use marketkit_core::consent::StoredOptOuts;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, calendar, frame, words};
use marketkit_store::{Commit, Parts, Record, Severity, Store};
use serde::{Deserialize, Serialize};

use crate::Engine;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Register {
    /// Whether exports are screened. Once they are, they stay so.
    pub is_enforced: bool,
    /// A fingerprint of all that was last taken in.
    pub(super) basis: String,
    /// The last time that it has given out.
    clock: i64,
    /// For each source, when each of its files' contents was first seen.
    pub(super) arrivals: BTreeMap<String, BTreeMap<String, i64>>,
    #[serde(skip)]
    rows: Parts,
}

impl Register {
    pub const KEY: &str = "opt_outs";

    pub fn read(store: &Store) -> Result<Self> {
        let Some(record) = store.record(Self::KEY)? else { return Ok(Self::default()) };
        Ok(Self { rows: record.parts("rows"), ..record.read()? })
    }

    /// Changes whenever the opt-outs do.
    pub fn version(&self) -> String {
        self.rows.iter().filter(|_| self.is_enforced).map(|part| part.file.as_str()).collect()
    }

    pub fn stored(&self, store: &Store) -> Result<StoredOptOuts> {
        if let Some(part) = store.files.damaged(&self.rows)?.pop() {
            return Err(Error::failed(format!("the record of opt-outs, warehouse/data/{}, is lost or damaged", part.file))
                .fix("copy that file from a backup; or `marketkit opt-outs --rebuild` starts anew with only those that are still in your files"));
        }
        let rows =
            if self.rows.is_empty() { DataFrame::empty() } else { frame::collect(store.files.scan(&self.rows)?)? };
        Ok(StoredOptOuts { key: super::hash_key(store)?.0, version: self.version(), rows })
    }

    pub fn opt_outs(&self, store: &Store) -> Result<OptOuts> {
        OptOuts::from_stored(&self.stored(store)?)
    }

    /// `now`, or just after the last time given, so that the order of events survives a clock that is set back.
    pub(super) fn tick(&mut self, now: i64) -> i64 {
        self.clock = now.max(self.clock + 1);
        self.clock
    }

    /// Puts `opt_outs` in its place, and itself in `commit`.
    pub(super) fn stage(&mut self, opt_outs: &OptOuts, store: &Store, commit: &mut Commit) -> Result<()> {
        self.rows = vec![store.files.write(opt_outs.to_rows()?)?];
        let record = Record { contents: [("rows".into(), self.rows.clone())].into(), ..Record::of(self)? };
        commit.records.insert(Self::KEY.into(), Some(record));
        Ok(())
    }
}

impl Engine {
    /// The recorded opt-outs, counted by where they came from; or each of those of the person `who`.
    pub fn opt_outs(&self, who: Option<&str>) -> Result<DataFrame> {
        let store = self.read_store()?;
        let mut rows = Register::read(&store)?.opt_outs(&store)?.list(who.map(|who| self.keys_of(who)).as_ref())?;
        let times = calendar::timestamps("latest", rows.column("time")?.i64()?.clone(), self.project.timezone);
        rows.with_column(times)?;
        let by = [col("reason"), col("from"), col("only_phone")];
        let counted = rows.lazy().group_by(&by).agg([len().alias("opt_outs"), col("latest").max()]);
        frame::collect(counted.sort_by_exprs(&by, SortMultipleOptions::default()))
    }

    /// Records that the person with this customer id, address or phone must not be contacted, and takes them out of the exports.
    pub fn opt_out(&self, who: &str) -> Result<()> {
        let keys = self.keys_of(who);
        self.change_opt_outs(|opt_outs, time| {
            if keys.is_empty() {
                return Err(Error::usage(format!("{} is no id, address or phone", words::quoted(who)))
                    .fix("check its spelling"));
            }
            opt_outs.opt_out(&keys, Reason::Command, time);
            Ok("recorded an opt-out; it holds whether or not that person is in your files yet".into())
        })
    }

    /// Lifts all that person's opt-outs. A later one counts again.
    pub fn opt_in(&self, who: &str) -> Result<()> {
        let keys = self.keys_of(who);
        self.change_opt_outs(|opt_outs, time| {
            let lifted = opt_outs.list(Some(&keys))?.height();
            if lifted == 0 {
                return Err(Error::usage(format!("no opt-out is recorded for {}", words::quoted(who)))
                    .fix("check the spelling; someone who has never said yes needs a yes in your files"));
            }
            opt_outs.opt_in(&keys, time);
            Ok(format!(
                "lifted {}; take the person off your lists too, since a file that is saved with them in it bars them again",
                words::counted(lifted, "opt-out")
            ))
        })
    }

    /// Drops the opt-outs that were read from a table or a column by mistake. `from` is as [`Engine::opt_outs`] gives it.
    pub fn withdraw_opt_outs(&self, from: &str) -> Result<()> {
        self.change_opt_outs(|opt_outs, _| match opt_outs.withdraw(from) {
            0 => Err(Error::usage(format!("no opt-out comes from {}", words::quoted(from)))
                .fix("take the name from the column `from` of `marketkit opt-outs`")),
            count => Ok(format!(
                "dropped {} from {}; those that the `consent` step still reads there are recorded again",
                words::counted(count, "opt-out"),
                words::printable(from)
            )),
        })
    }

    /// Gives up a record of opt-outs that is lost or damaged, and starts one from today's files.
    pub fn rebuild_opt_outs(&self) -> Result<()> {
        let store = self.write_store()?;
        let (mut register, mut commit) = (Register::read(&store)?, Commit::default());
        if store.files.are_sound(&register.rows)? {
            return Err(Error::usage("the record of opt-outs is sound").fix("lift one with `marketkit opt-in`"));
        }
        register.basis.clear();
        register.stage(&OptOuts::default(), &store, &mut commit)?;
        let message = "the record of opt-outs starts anew: those that are no longer in any file are lost";
        self.log(&mut commit, None, None, Severity::Warning, message.into());
        store.commit(&commit).and_then(|()| self.take_in_opt_outs(&store, None))
    }

    fn change_opt_outs(&self, change: impl FnOnce(&mut OptOuts, i64) -> Result<String>) -> Result<()> {
        let store = self.write_store()?;
        // What has arrived comes before the command. A source that cannot be read stops exports, and not this.
        _ = self.take_in_opt_outs(&store, None);
        let (mut register, mut commit) = (Register::read(&store)?, Commit::default());
        let mut opt_outs = register.opt_outs(&store)?;
        let message = change(&mut opt_outs, register.tick(self.now()))?;
        (register.is_enforced, register.basis) = (true, String::new());
        register.stage(&opt_outs, &store, &mut commit)?;
        self.commit_event(&store, commit, message)?;
        let taken = self.take_in_opt_outs(&store, None);
        self.screen_written_exports(&store, false, true).and(taken)
    }

    /// What someone typed may be an id, an address or a phone, and a long number both the first and the last.
    fn keys_of(&self, who: &str) -> Keys {
        let (who, country) = (marketkit_ingest::normal_id(who), self.project.consent_rules().country);
        let is_phone = who.chars().all(|c| c.is_ascii_digit() || "+-(). /".contains(c));
        let shared = if is_phone { Keys::of(&Identifier::Phone, &who, country).shared } else { Vec::new() };
        let kind = if who.contains('@') || who.starts_with('+') { Identifier::Email } else { Identifier::id(CUSTOMER) };
        Keys { shared, ..Keys::of(&kind, &who, country) }
    }
}
