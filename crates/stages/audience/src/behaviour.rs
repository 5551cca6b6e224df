//! What people did and when, for rules to ask about.

use std::collections::BTreeSet;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::codes::Coded;
use marketkit_core::prelude::*;

use crate::Rule;

/// How many names of events a message may suggest from.
pub(crate) const MAX_SUGGESTIONS: usize = 40;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    person: usize,
    instant: i64,
    day: i32,
    name: u32,
}

#[derive(Default)]
pub(crate) struct Behaviour {
    names: Vec<String>,
    /// In order.
    events: Vec<Event>,
    as_of: i32,
    timezone: Tz,
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("occurred_at", FieldType::Timestamp),
        Field::new("event", FieldType::Text),
    ]
}

/// The `fields` of an optional table under their stored types. Without the table, there are no
/// rows.
pub(crate) fn typed_or_empty(
    table: Option<LazyFrame>,
    fields: &[Field],
    timezone: Tz,
) -> Result<LazyFrame> {
    let Some(table) = table else {
        let columns = fields
            .iter()
            .filter_map(|field| Some((field.name.as_str(), field.kind?.data_type(timezone))));
        return Ok(DataFrame::empty_with_schema(&frame::schema(columns)).lazy());
    };
    typed_fields(table, fields, timezone)
}

impl Behaviour {
    /// From typed `events`, those of the people `ids` up to and including `as_of`.
    pub fn read(
        events: LazyFrame,
        ids: &[Option<&str>],
        as_of: NaiveDate,
        timezone: Tz,
    ) -> Result<Self> {
        let rows = frame::collect(events.drop_nulls(None))?;
        let names = Coded::new(rows.column("event")?.str()?);
        let as_of = calendar::day_number(as_of);
        let places: PlHashMap<Option<&str>, usize> = ids.iter().copied().zip(0..).collect();
        let times = frame::instants(&rows, "occurred_at")?
            .into_no_null_iter()
            .zip(frame::days(&rows, "occurred_at")?);
        let mut events: Vec<_> = (rows
            .column("customer_id")?
            .str()?
            .iter()
            .zip(times)
            .zip(&names.codes))
        .filter_map(|((id, (instant, day)), name)| {
            Some(Event {
                person: *places.get(&id)?,
                instant,
                day: day.filter(|&day| day <= as_of)?,
                name: *name,
            })
        })
        .collect();
        events.sort_unstable();
        Ok(Self {
            names: names.names,
            events,
            as_of,
            timezone,
        })
    }

    fn is_midnight(&self, instant: i64) -> bool {
        calendar::start_of_day(calendar::day_of(instant, self.timezone), self.timezone) == instant
    }

    fn matches(&self, event: &str) -> Vec<bool> {
        self.names
            .iter()
            .map(|name| words::is_named(event, name))
            .collect()
    }

    /// Enough of the events' names to tell whether each of `wanted` occurs, and to suggest another
    /// if it does not.
    pub fn names_for<'a>(&self, wanted: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
        let found =
            wanted.filter_map(|event| self.names.iter().find(|name| words::is_named(event, name)));
        self.names
            .iter()
            .take(MAX_SUGGESTIONS)
            .chain(found)
            .cloned()
            .collect()
    }

    pub fn did(&self, rule: &Rule, people: usize) -> Vec<bool> {
        let [is_wanted, is_ending] = [&rule.did, &rule.then_not].map(|event| {
            event.as_ref().map_or_else(
                || vec![false; self.names.len()],
                |event| self.matches(event),
            )
        });
        let start = rule
            .within
            .map_or(i32::MIN, |span| self.as_of - span.whole_days());
        let mut truths = vec![false; people];
        for own in self.events.chunk_by(|a, b| a.person == b.person) {
            let wanted = own
                .iter()
                .filter(|event| event.day > start && is_wanted[event.name as usize]);
            let Some(last) = wanted.clone().next_back() else {
                continue;
            };
            // An order that has only a date may have come at any time of that day.
            let is_after = |event: &Event| {
                event.instant >= last.instant
                    || (event.day == last.day && self.is_midnight(event.instant))
            };
            truths[last.person] = wanted.count() >= rule.at_least.unwrap_or(1)
                && !own
                    .iter()
                    .any(|event| is_ending[event.name as usize] && is_after(event));
        }
        truths
    }
}
