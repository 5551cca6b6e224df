//! Which rows may leave: none that is about someone who has opted out, or that cannot be traced to a person.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use marketkit_contacts::{Identifier, KEY_COLUMN, Keys, OptOuts};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, frame};
use marketkit_store::{Parts, Store};
use serde_json::{Value, json};

use crate::Engine;
use crate::people::{Register, Traced};

pub(super) struct Screen<'a> {
    store: &'a Store,
    /// In a project without opt-outs, every row may leave.
    pub is_on: bool,
    register: Register,
    country: Option<&'static str>,
    /// The tables that jobs name in `suppresses`.
    lists: BTreeMap<String, Parts>,
    /// Why someone may be missing from all this. Nothing about people then leaves.
    doubt: Option<Error>,
    barred: OnceCell<Result<(OptOuts, PlHashSet<String>)>>,
}

impl<'a> Screen<'a> {
    /// From what is stored. `failed` names the jobs that have just failed, and `taken` is how taking in opt-outs went.
    pub fn new(engine: &Engine, store: &'a Store, failed: &BTreeSet<&String>, taken: Result<()>) -> Result<Self> {
        let (mut lists, mut doubt) = (BTreeMap::new(), taken.err());
        for (job, table) in
            engine.project.jobs.iter().filter_map(|job| Some((&job.name, job.file.suppresses.as_ref()?)))
        {
            match store.current(table)?.filter(|_| !failed.contains(job)) {
                Some(list) => _ = lists.insert(table.clone(), list.parts),
                None => {
                    let error = Error::failed(format!("the job `{job}` has not said who must not be contacted"));
                    doubt = Some(error.fix("run that job to its end first: `marketkit run` runs all"));
                }
            }
        }
        Ok(Self {
            is_on: engine.screens_exports(store)? || !lists.is_empty() || doubt.is_some(),
            register: Register::read(store)?,
            country: engine.project.consent_rules().country,
            barred: OnceCell::new(),
            store,
            lists,
            doubt,
        })
    }

    /// For taking people out of what has been written, which doubt about others must not hold up.
    pub fn without_doubt(self) -> Self {
        Self { doubt: None, ..self }
    }

    /// Of the opt-outs.
    pub fn version(&self) -> String {
        self.register.version()
    }

    /// Changes whenever what may leave does.
    pub fn basis(&self) -> Value {
        json!([self.is_on, self.version(), self.lists, self.doubt.is_some()])
    }

    /// Whether `table` is itself a list of those who are barred, which is there to be handed on.
    pub fn is_list(&self, table: &str) -> bool {
        self.lists.contains_key(table)
    }

    /// What may leave of `rows`. Someone who has opted out only of calls or texts stays, without their phone.
    pub fn apply(&self, mut rows: DataFrame, traced: &Traced) -> Result<DataFrame> {
        let columns = traced.columns.within(rows.schema());
        let (named, mentioned) = (Keys::of_rows(&rows, &columns, self.country)?, Keys::in_texts(&rows, &columns)?);
        if columns.subjects().next().is_none() && named.iter().chain(&mentioned).all(Keys::is_empty) {
            return Ok(rows);
        }
        if let Some(doubt) = &self.doubt {
            return Err(Error {
                cause: format!("it names people, and {}", doubt.cause),
                parameter: Vec::new(),
                ..doubt.clone()
            });
        }
        let (opt_outs, listed) = self.barred.get_or_init(|| self.read()).as_ref().map_err(Clone::clone)?;
        let is_barred = |keys: &Keys| opt_outs.bars_row(keys) || keys.all().any(|key| listed.contains(key));
        let could_be_anyone = |keys: &Keys| keys.is_empty() && traced.is_partial && !opt_outs.is_empty();
        let allows = |(named, mentioned)| !is_barred(named) && !is_barred(mentioned) && !could_be_anyone(named);
        for (name, _) in columns.0.iter().filter(|(_, column)| column.holds.iter().eq([&Identifier::Phone])) {
            let stays =
                BooleanChunked::from_iter_values("".into(), named.iter().map(|keys| !opt_outs.bars_phone(keys)));
            let phones = rows.column(name)?;
            rows.with_column(phones.zip_with(&stays, &Column::full_null(name.into(), phones.len(), phones.dtype()))?)?;
        }
        Ok(rows.filter(&BooleanChunked::from_iter_values("".into(), named.iter().zip(&mentioned).map(allows)))?)
    }

    fn read(&self) -> Result<(OptOuts, PlHashSet<String>)> {
        let mut listed = PlHashSet::new();
        for parts in self.lists.values() {
            let list = frame::collect(self.store.files.scan(parts)?.select([col(KEY_COLUMN)]))?;
            listed.extend(frame::texts(&list, KEY_COLUMN)?.into_iter().flatten().map(str::to_owned));
        }
        Ok((self.register.opt_outs(self.store)?, listed))
    }
}

pub(crate) fn untraceable(table: &str) -> Error {
    Error::usage(format!(
        "the rows of `{table}` are about people, and no column says who each is, so those who opted out cannot be left out"
    ))
    .fix(
        "select the source's `customer_id`, `email` or `phone` as it is, under any name, and put it in `leave_out`; \
         or if the rows tell of nobody, set `anonymous = true`",
    )
    .about("table")
}
