//! What people did and when, for rules to ask about.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::codes::Coded;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Field, FieldType, Result, Tz, calendar, frame, typed_fields, words};

use crate::Rule;

#[derive(Default)]
pub(crate) struct Behaviour {
    names: Vec<String>,
    /// Each event's person, instant, day and name, in order.
    events: Vec<(usize, i64, i32, u32)>,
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

impl Behaviour {
    /// Of the people `ids`, up to and including `as_of`.
    pub fn read(events: LazyFrame, ids: &[Option<&str>], as_of: NaiveDate, timezone: Tz) -> Result<Self> {
        let rows = frame::collect(typed_fields(events, &fields(), timezone)?.drop_nulls(None))?;
        let (names, as_of) = (Coded::new(rows.column("event")?.str()?), calendar::day_number(as_of));
        let places: PlHashMap<Option<&str>, usize> = ids.iter().copied().zip(0..).collect();
        let times = frame::instants(&rows, "occurred_at")?.into_no_null_iter().zip(frame::days(&rows, "occurred_at")?);
        let mut events: Vec<_> = (rows.column("customer_id")?.str()?.iter().zip(times).zip(&names.codes))
            .filter_map(|((id, (at, day)), name)| {
                Some((*places.get(&id)?, at, day.filter(|&day| day <= as_of)?, *name))
            })
            .collect();
        events.sort_unstable();
        Ok(Self { names: names.names, events, as_of, timezone })
    }

    fn is_midnight(&self, instant: i64) -> bool {
        calendar::start_of_day(calendar::day_of(instant, self.timezone), self.timezone) == instant
    }

    fn matches(&self, event: &str) -> Vec<bool> {
        self.names.iter().map(|name| words::is_named(event, name)).collect()
    }

    /// For a name that no event has, the one that was probably meant.
    pub fn lacks(&self, event: &str) -> Option<String> {
        (!self.matches(event).contains(&true)).then(|| words::suggest(event, self.names.iter().take(40)))
    }

    pub fn did(&self, rule: &Rule, people: usize) -> Vec<bool> {
        let [is_wanted, is_ending] = [&rule.did, &rule.then_not]
            .map(|event| event.as_ref().map_or_else(|| vec![false; self.names.len()], |event| self.matches(event)));
        let (start, mut truths) =
            (rule.within.map_or(i32::MIN, |span| self.as_of - span.whole_days()), vec![false; people]);
        for own in self.events.chunk_by(|a, b| a.0 == b.0) {
            let wanted = own.iter().filter(|event| event.2 > start && is_wanted[event.3 as usize]);
            let Some(last) = wanted.clone().next_back() else { continue };
            // An order that has only a date may have come at any time of that day.
            let is_after =
                |event: &(usize, i64, i32, u32)| event.1 >= last.1 || (event.2 == last.2 && self.is_midnight(event.1));
            truths[last.0] = wanted.count() >= rule.at_least.unwrap_or(1)
                && !own.iter().any(|event| is_ending[event.3 as usize] && is_after(event));
        }
        truths
    }
}
