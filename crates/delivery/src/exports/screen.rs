//! Which rows may leave: none that is about someone who has opted out, or that cannot be traced to
//! a person.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use marketkit_contacts::{Identifier, KEY_COLUMN, Keys, OptOuts};
use marketkit_core::prelude::*;
use marketkit_store::{Parts, Store};
use serde_json::{Value, json};

use super::traced::Traced;

/// What a project knows of who must not be contacted.
pub struct Suppression<'a> {
    /// In a project without opt-outs, every row may leave.
    pub is_on: bool,
    /// Changes whenever the opt-outs do.
    pub version: String,
    /// Reads the opt-outs, which only a table about people needs.
    pub opt_outs: Box<dyn Fn() -> Result<OptOuts> + 'a>,
    /// That of phone numbers without a prefix.
    pub country: Option<&'static str>,
    /// The tables that jobs name in `suppresses`.
    pub lists: BTreeMap<String, Parts>,
    /// Why someone may be missing from all this. Nothing about people then leaves.
    pub doubt: Option<Error>,
}

pub struct Screen<'a> {
    store: &'a Store,
    rules: Suppression<'a>,
    suppressed: OnceCell<Result<(OptOuts, PlHashSet<String>)>>,
}

impl<'a> Screen<'a> {
    pub fn new(store: &'a Store, rules: Suppression<'a>) -> Self {
        Self {
            store,
            rules,
            suppressed: OnceCell::new(),
        }
    }

    pub fn is_on(&self) -> bool {
        self.rules.is_on
    }

    /// Of the opt-outs.
    pub fn version(&self) -> &String {
        &self.rules.version
    }

    /// Changes whenever what may leave does.
    pub fn basis(&self) -> Value {
        json!([
            self.rules.is_on,
            self.version(),
            self.rules.lists,
            self.rules.doubt.is_some()
        ])
    }

    /// Whether `table` is itself a list of those who are suppressed, which is there to be handed
    /// on.
    pub fn is_list(&self, table: &str) -> bool {
        self.rules.lists.contains_key(table)
    }

    /// What may leave of `rows`. Someone who has opted out only of calls or texts stays, without
    /// their phone.
    pub fn apply(&self, mut rows: DataFrame, traced: &Traced) -> Result<DataFrame> {
        let columns = traced.columns.within(rows.schema());
        let (named, mentioned) = (
            Keys::of_rows(&rows, &columns, self.rules.country)?,
            Keys::in_texts(&rows, &columns)?,
        );
        if columns.subjects().next().is_none() && named.iter().chain(&mentioned).all(Keys::is_empty)
        {
            return Ok(rows);
        }
        if let Some(doubt) = &self.rules.doubt {
            return Err(Error {
                cause: format!("it names people, and {}", doubt.cause),
                parameter: Vec::new(),
                ..doubt.clone()
            });
        }
        let (opt_outs, listed) = self
            .suppressed
            .get_or_init(|| self.read())
            .as_ref()
            .map_err(Clone::clone)?;
        let is_suppressed = |keys: &Keys| {
            opt_outs.suppresses_row(keys) || keys.all().any(|key| listed.contains(key))
        };
        let could_be_anyone =
            |keys: &Keys| keys.is_empty() && traced.is_partial && !opt_outs.is_empty();
        let allows = |(named, mentioned)| {
            !is_suppressed(named) && !is_suppressed(mentioned) && !could_be_anyone(named)
        };
        for (name, _) in columns
            .0
            .iter()
            .filter(|(_, column)| column.holds.iter().eq([&Identifier::Phone]))
        {
            let stays = BooleanChunked::from_iter_values(
                "".into(),
                named.iter().map(|keys| !opt_outs.suppresses_phone(keys)),
            );
            let phones = rows.column(name)?;
            rows.with_column(phones.zip_with(
                &stays,
                &Column::full_null(name.into(), phones.len(), phones.dtype()),
            )?)?;
        }
        Ok(rows.filter(&BooleanChunked::from_iter_values(
            "".into(),
            named.iter().zip(&mentioned).map(allows),
        ))?)
    }

    fn read(&self) -> Result<(OptOuts, PlHashSet<String>)> {
        let mut listed = PlHashSet::new();
        for parts in self.rules.lists.values() {
            let list = frame::collect(self.store.files.scan(parts)?.select([col(KEY_COLUMN)]))?;
            listed.extend(
                frame::texts(&list, KEY_COLUMN)?
                    .into_iter()
                    .flatten()
                    .map(str::to_owned),
            );
        }
        Ok(((self.rules.opt_outs)()?, listed))
    }
}

pub fn untraceable(table: &str) -> Error {
    Error::usage(format!(
        "the rows of `{table}` are about people, and no column says who each is, so those who opted out cannot be left out"
    ))
    .fix(
        "select the source's `customer_id`, `email` or `phone` as it is, under any name, and put it in `leave_out`; \
         or if the rows tell of nobody, set `anonymous = true`",
    )
    .about("table")
}
