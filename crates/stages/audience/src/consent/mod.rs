//! Who may be contacted: those who have said yes, and have not opted out.

mod step;

use std::collections::BTreeSet;

use marketkit_contacts::devices::CUSTOMER;
use marketkit_contacts::{Arrivals, Evidence, HashKey, IdColumns, Identifier, OptOuts, Reason, Record, Role, Table};
use marketkit_core::consent::ConsentRules;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Field, FieldType, Input, Result, frame, words};
use pathfinding::undirected::connected_components::separate_components;

pub use step::ConsentStep;

const NO_CONSENT: &str = "no consent on record";

/// What is on record about people's wishes.
#[derive(Clone, Default)]
#[must_use]
pub struct Consent {
    tables: Vec<(String, LazyFrame, Role)>,
    rules: ConsentRules,
    /// A project's own, which have already taken these tables in.
    recorded: Option<OptOuts>,
}

/// What follows from it.
#[derive(Clone, Debug)]
pub struct Permissions {
    /// `customer_id`, `may_contact`, `may_phone`, and the `reason` why not.
    pub people: DataFrame,
    /// `contact` and `reason`: each id, address and phone that must be in no export.
    pub barred: DataFrame,
    /// The columns that were read as consent or as opt-outs.
    columns: BTreeSet<String>,
}

impl Consent {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A table with any of `customer_id`, `email` and `phone`. Columns of consent and of opt-outs are known by their names.
    /// With `ordered_at`, only a customer's latest answer counts.
    pub fn records(mut self, table: DataFrame) -> Self {
        self.tables.push((format!("table {}", self.tables.len() + 1), table.lazy(), Role::Records));
        self
    }

    /// A table with any of those three columns, of people who must not be contacted. Addresses and phones may be hashed.
    pub fn suppress(mut self, table: DataFrame) -> Self {
        self.tables.push((format!("table {}", self.tables.len() + 1), table.lazy(), Role::List));
        self
    }

    /// Takes everyone who has not said no to have said yes.
    pub fn assumed(mut self) -> Self {
        self.rules.is_assumed = true;
        self
    }

    /// For each `customer_id` of `people`. It takes a yes, so without any column of consent this is an error.
    pub fn decide(&self, people: &DataFrame) -> Result<Permissions> {
        let mut evidence = Evidence::new(self.rules.clone());
        evidence.add_people(people, &subjects(people.schema()))?;
        // Rows in memory have no time of their own, so they come after every date in them.
        let arrivals = Arrivals { between: (i64::MAX, i64::MAX), ..Arrivals::default() };
        for (name, rows, role) in &self.tables {
            let columns = subjects(&frame::schema_of(rows)?);
            evidence.read(&Table {
                name,
                rows: rows.clone(),
                columns: &columns,
                role: *role,
                event_time: None,
                arrivals: &arrivals,
            })?;
        }
        evidence.require_readable_lists().map_err(|error| error.about("lists"))?;
        // Whether a status is one of consent shows only in its values.
        if evidence.consent_columns.is_empty()
            && !self.rules.is_assumed
            && (people.height() > 0 || !evidence.has_status)
        {
            return Err(no_consent(&evidence));
        }
        if self.recorded.is_some() {
            evidence.forget_answers();
        }
        let mut opt_outs = self.recorded.clone().unwrap_or_else(|| OptOuts::new(HashKey::default()));
        opt_outs.take_in(&evidence);

        let (records, consents) = (&evidence.records, pooled(&evidence.records));
        let reason = |index: usize| {
            let lacks_consent = !self.rules.is_assumed && !consents[index].0;
            opt_outs.reason(&records[index].keys).map(Reason::text).or(lacks_consent.then_some(NO_CONSENT))
        };
        let reasons: Vec<Option<&str>> = (0..records.len()).map(reason).collect();
        let barred = records.iter().zip(&reasons).filter_map(|(record, reason)| Some((record, (*reason)?)));
        let mut barred: Vec<(&String, &str)> =
            barred.flat_map(|(record, reason)| record.keys.all().map(move |key| (key, reason))).collect();
        barred.sort_unstable();
        barred.dedup_by_key(|own| own.0);
        let may_phone = |index: usize| {
            let keys = &records[index].keys;
            let is_barred = |phone: &String| barred.binary_search_by_key(&phone, |own| own.0).is_ok();
            let consents = consents[index].1 || evidence.phone_consent_columns.is_empty();
            reasons[index].is_none() && consents && !opt_outs.bars_phone(keys) && !keys.shared.iter().any(is_barred)
        };

        let own = &reasons[..people.height()];
        let columns = [&evidence.consent_columns, &evidence.phone_consent_columns, &evidence.opt_out_columns];
        Ok(Permissions {
            people: DataFrame::new_infer_height(vec![
                people.column(CUSTOMER)?.cast(&DataType::String)?,
                frame::flag_column("may_contact", own.iter().map(Option::is_none)),
                frame::flag_column("may_phone", (0..own.len()).map(may_phone)),
                frame::optional_text_column("reason", own.iter().copied()),
            ])?,
            barred: DataFrame::new_infer_height(vec![
                frame::text_column(marketkit_contacts::KEY_COLUMN, barred.iter().map(|own| own.0)),
                frame::text_column("reason", barred.iter().map(|own| own.1)),
            ])?,
            columns: columns.into_iter().flatten().cloned().collect(),
        })
    }
}

/// A table's customer id, addresses and phones.
fn subjects(schema: &Schema) -> IdColumns {
    let mut columns = IdColumns::of_headers(schema);
    let is_used = |own: &Identifier| !matches!(own, Identifier::Id(kind) if kind != CUSTOMER);
    columns.0.retain(|_, column| column.is_subject && column.holds.iter().all(is_used));
    columns
}

fn no_consent(evidence: &Evidence) -> Error {
    let column = evidence.likely_columns().first().map_or("COLUMN".into(), |name| words::printable(name));
    evidence
        .no_consent()
        .fix(format!(
            "name the column with `consent_columns = [\"{column}\"]`, or if everyone in your files has agreed, set `assume_consent = true`"
        ))
        .about("consent_columns")
}

/// For each record, whether one that is tied to it, however indirectly, consents: in general, and by phone.
fn pooled(records: &[Record]) -> Vec<(bool, bool)> {
    let groups: Vec<Vec<&String>> = records.iter().map(|record| record.keys.own.iter().collect()).collect();
    let (people, mut consents) = (separate_components(&groups).1, PlHashMap::<usize, (bool, bool)>::new());
    for (record, &person) in records.iter().zip(&people) {
        let all = consents.entry(person).or_default();
        *all = (all.0 || record.consents, all.1 || record.consents_by_phone);
    }
    let of_record = |(record, person): (&Record, usize)| match record.keys.own.is_empty() {
        true => (record.consents, record.consents_by_phone),
        false => consents[&person],
    };
    records.iter().zip(people).map(of_record).collect()
}

/// The table of a `consent` step, as another step reads it.
pub(crate) fn input(table: &str) -> Input {
    let flags = ["may_contact", "may_phone"].map(|name| Field::new(name, FieldType::Flag));
    Input::new("consent", table, [Field::new("customer_id", FieldType::Text)].into_iter().chain(flags).collect())
}

/// Whether that table's `column` says yes for each of `ids`. For someone who is not in it, it does not.
pub(crate) fn allows(consent: LazyFrame, column: &str, ids: &[Option<&str>]) -> Result<Vec<bool>> {
    let allowed = frame::collect(consent.filter(col(column)).select([col("customer_id")]))?;
    let allowed: PlHashSet<&str> = allowed.column("customer_id")?.str()?.iter().flatten().collect();
    Ok(ids.iter().map(|id| id.is_some_and(|id| allowed.contains(id))).collect())
}
