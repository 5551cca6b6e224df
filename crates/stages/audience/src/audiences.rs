//! Who is in each audience, and who is held out.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Field, FieldType, Result, Tz, frame, require_fields, words};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Rule;
use crate::behaviour::Behaviour;

pub(crate) const DEFAULT_HOLDOUT: f64 = 0.1;
const MAX_AUDIENCES: usize = 200;

/// Those for whom a rule is true.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Audience {
    /// Lower-case letters, digits and `_`.
    pub name: String,
    /// The rule.
    pub when: Rule,
}

/// Named rules, and one holdout across all of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Audiences {
    pub(crate) audiences: Vec<Audience>,
    pub(crate) holdout: f64,
    pub(crate) salt: String,
    pub(crate) timezone: Tz,
}

/// What one audience's rule says of each person.
pub(crate) struct Verdicts<'a> {
    pub name: &'a str,
    pub truths: Vec<Option<bool>>,
    /// Why it is left empty.
    pub fault: Option<String>,
}

impl Verdicts<'_> {
    pub fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.truths.len()).filter(|&row| self.truths[row] == Some(true))
    }
}

impl Default for Audiences {
    fn default() -> Self {
        Self::new()
    }
}

impl Audiences {
    /// None yet, with a tenth of all people held out, in UTC.
    pub fn new() -> Self {
        Self { audiences: Vec::new(), holdout: DEFAULT_HOLDOUT, salt: String::new(), timezone: Tz::UTC }
    }

    /// Adds one.
    pub fn audience(mut self, name: &str, when: Rule) -> Self {
        self.audiences.push(Audience { name: name.into(), when });
        self
    }

    /// The share of the people who get nothing.
    pub fn holdout(self, holdout: f64) -> Self {
        Self { holdout, ..self }
    }

    /// The zone of days.
    pub fn timezone(self, timezone: Tz) -> Self {
        Self { timezone, ..self }
    }

    /// `audience`, `customer_id` and `is_holdout`. `people` has a row for each `customer_id`, and `events` has `customer_id`,
    /// `occurred_at` and `event`. A rule that names an event which nobody has had gets no members.
    pub fn members(&self, people: &DataFrame, events: Option<LazyFrame>, as_of: NaiveDate) -> Result<DataFrame> {
        let people = self.people(people.clone().lazy())?;
        let ids = frame::texts(&people, "customer_id")?;
        self.table(&self.judge(&people, events, as_of)?, &ids, &vec![true; ids.len()])
    }

    /// By the SHA-256 of the salt and the id, so that it never changes, and a larger holdout contains a smaller one.
    pub fn is_held_out(&self, customer_id: &str) -> bool {
        let hash = Sha256::new().chain_update(&self.salt).chain_update(customer_id).finalize();
        f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])) < self.holdout * 2_f64.powi(32)
    }

    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        if !(0.0..1.0).contains(&self.holdout) {
            return Err(Error::not_a_share("holdout"));
        }
        if self.audiences.len() > MAX_AUDIENCES {
            return Err(Error::usage(format!("there are more than {MAX_AUDIENCES} audiences, the limit"))
                .fix("use several steps")
                .about("audiences"));
        }
        let (mut fields, mut names) = (vec![Field::new("customer_id", FieldType::Id)], PlHashSet::new());
        for (index, Audience { name, when }) in self.audiences.iter().enumerate() {
            let here = |error: Error| error.about(index).about("audiences");
            if name.is_empty()
                || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
                || !names.insert(name)
            {
                let error = Error::usage(format!("{} cannot name this audience", words::quoted(name)));
                return Err(here(error.fix("give each its own name, of lower-case letters, digits and `_`")));
            }
            fields.extend(when.fields().map_err(here)?.into_iter().map(|field| field.named_by("audiences")));
        }
        Ok(fields)
    }

    /// In order of their ids.
    pub(crate) fn people(&self, people: LazyFrame) -> Result<DataFrame> {
        require_fields(&frame::schema_of(&people)?, &self.fields()?)?;
        let named =
            people.with_column(col("customer_id").cast(DataType::String)).filter(col("customer_id").is_not_null());
        let people = frame::collect(named)?.sort(["customer_id"], Default::default())?;
        if let Some(pair) = frame::texts(&people, "customer_id")?.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::failed(format!(
                "the customer {} has two rows",
                words::quoted(pair[0].unwrap_or_default())
            ))
            .fix("keep one row for each person")
            .about("input"));
        }
        Ok(people)
    }

    pub(crate) fn judge(
        &self,
        people: &DataFrame,
        events: Option<LazyFrame>,
        as_of: NaiveDate,
    ) -> Result<Vec<Verdicts<'_>>> {
        let ids = frame::texts(people, "customer_id")?;
        let behaviour =
            events.map(|events| Behaviour::read(events, &ids, as_of, self.timezone)).transpose()?.unwrap_or_default();
        let mut all = Vec::new();
        for Audience { name, when } in &self.audiences {
            // Under `not` or `then_not`, a misspelt event would let everyone in.
            let fault = when.events().find_map(|event| {
                Some(format!("nobody has had the event {}; {}", words::quoted(event), behaviour.lacks(event)?))
            });
            let truths = if fault.is_some() { vec![None; ids.len()] } else { when.holds(people, &behaviour)? };
            all.push(Verdicts { name, truths, fault });
        }
        Ok(all)
    }

    pub(crate) fn table(&self, verdicts: &[Verdicts], ids: &[Option<&str>], is_allowed: &[bool]) -> Result<DataFrame> {
        let rows = || {
            verdicts.iter().flat_map(|own| {
                own.members().filter(|&row| is_allowed[row]).map(|row| (own.name, ids[row].unwrap_or_default()))
            })
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("audience", rows().map(|row| row.0)),
            frame::text_column("customer_id", rows().map(|row| row.1)),
            frame::flag_column("is_holdout", rows().map(|row| self.is_held_out(row.1))),
        ])?)
    }
}
