//! The commands that show and change opt-outs.

use marketkit_contacts::devices::CUSTOMER;
use marketkit_contacts::{Identifier, Keys, OptOuts, Reason};
use marketkit_core::prelude::*;
use marketkit_delivery::exports::Servers;
use marketkit_store::{Commit, Severity};

use super::{Register, take_in_opt_outs};
use crate::{Engine, exports};

impl Engine {
    /// The recorded opt-outs, counted by where they came from; or each of those of the person
    /// `who`.
    pub fn opt_outs(&self, who: Option<&str>) -> Result<DataFrame> {
        let store = self.read_store()?;
        let mut rows = Register::read(&store)?
            .opt_outs(&store)?
            .list(who.map(|who| self.keys_of(who)).as_ref())?;
        let times = calendar::timestamps(
            "latest",
            rows.column("time")?.i64()?.clone(),
            self.project.timezone,
        );
        rows.with_column(times)?;
        let by = [col("reason"), col("from"), col("only_phone")];
        let counted = rows
            .lazy()
            .group_by(&by)
            .agg([len().alias("opt_outs"), col("latest").max()]);
        frame::collect(counted.sort_by_exprs(&by, SortMultipleOptions::default()))
    }

    /// Records that the person with this customer id, address or phone must not be contacted, and
    /// takes them out of the exports.
    pub fn opt_out(&self, who: &str) -> Result<()> {
        let keys = self.keys_of(who);
        self.change_opt_outs(|opt_outs, time| {
            if keys.is_empty() {
                return Err(Error::usage(format!(
                    "{} is no id, address or phone",
                    words::quoted(who)
                ))
                .fix("check its spelling"));
            }
            opt_outs.opt_out(&keys, Reason::Command, time);
            Ok(
                "recorded an opt-out; it holds whether or not that person is in your files yet"
                    .into(),
            )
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
                "lifted {}; take the person off your lists too, since a file that is saved with them in it opts them out again",
                words::counted(lifted, "opt-out")
            ))
        })
    }

    /// Drops the opt-outs that were read from a table or a column by mistake. `from` is as
    /// [`Engine::opt_outs`] gives it.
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
            return Err(Error::usage("the record of opt-outs is sound")
                .fix("lift one with `marketkit opt-in`"));
        }
        register.basis.clear();
        register.stage(&OptOuts::default(), &store, &mut commit)?;
        let message =
            "the record of opt-outs starts anew: those that are no longer in any file are lost";
        self.log(&mut commit, None, None, Severity::Warning, message.into());
        store
            .commit(&commit)
            .and_then(|()| take_in_opt_outs(self, &store, None))
    }

    fn change_opt_outs(
        &self,
        change: impl FnOnce(&mut OptOuts, i64) -> Result<String>,
    ) -> Result<()> {
        let store = self.write_store()?;
        // What has arrived comes before the command. A source that cannot be read stops exports,
        // and not this.
        _ = take_in_opt_outs(self, &store, None);
        let (mut register, mut commit) = (Register::read(&store)?, Commit::default());
        let mut opt_outs = register.opt_outs(&store)?;
        let message = change(&mut opt_outs, register.tick(self.now()))?;
        (register.is_enforced, register.basis) = (true, String::new());
        register.stage(&opt_outs, &store, &mut commit)?;
        self.commit_event(&store, commit, message)?;
        let taken = take_in_opt_outs(self, &store, None);
        exports::rescreen(self, &store, Servers::Try).and(taken)
    }

    /// What someone typed may be an id, an address or a phone, and a long number both the first and
    /// the last.
    fn keys_of(&self, who: &str) -> Keys {
        let (who, country) = (
            marketkit_ingest::normal_id(who),
            self.project.consent_rules().country,
        );
        let is_phone = who
            .chars()
            .all(|c| c.is_ascii_digit() || "+-(). /".contains(c));
        let shared = if is_phone {
            Keys::of(&Identifier::Phone, &who, country).shared
        } else {
            Vec::new()
        };
        let kind = if who.contains('@') || who.starts_with('+') {
            Identifier::Email
        } else {
            Identifier::id(CUSTOMER)
        };
        Keys {
            shared,
            ..Keys::of(&kind, &who, country)
        }
    }
}
