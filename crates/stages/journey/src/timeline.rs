//! Each person's events in order, as numbers.

use marketkit_core::codes::Coded;
use marketkit_core::prelude::*;
use rayon::prelude::*;

/// The parameter of a stage that reads [`fields`].
pub(crate) const EVENTS: TableParameter = TableParameter::input(
    "input",
    "The table of events: `customer_id`, `occurred_at` and `event`.",
);
/// The parameter of one that reads [`session_fields`].
pub(crate) const SESSION_EVENTS: TableParameter =
    TableParameter::input("input", "The table that the stage `sessions` writes.");
/// The memory that an event takes while a [`Timeline`] is read.
pub(crate) const BYTES_PER_EVENT: u32 = 112;

/// The derived order is that of a person's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    pub person: u32,
    /// 0 unless sessions are read.
    pub session: i64,
    pub at: i64,
    pub name: u32,
}

/// People and names are numbered in the order of their texts, so a person's events are in the same
/// order in any shard.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub people: Vec<String>,
    pub names: Vec<String>,
    pub events: Vec<Event>,
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("occurred_at", FieldType::Timestamp),
        Field::new("event", FieldType::Text),
    ]
}

pub(crate) fn session_fields() -> Vec<Field> {
    fields()
        .into_iter()
        .chain([Field::any("session_number")])
        .collect()
}

pub(crate) fn is_complete() -> Expr {
    col("customer_id")
        .is_not_null()
        .and(col("occurred_at").is_not_null())
        .and(col("event").is_not_null())
}

impl Timeline {
    /// Rows without a person, a time or a name are passed over.
    pub fn read(rows: LazyFrame, timezone: Tz) -> Result<Self> {
        Self::new(
            typed_fields(rows, &fields(), timezone)?.with_column(lit(0).alias("session_number")),
        )
    }

    pub fn read_sessions(rows: LazyFrame) -> Result<Self> {
        Self::new(typed_fields(rows, &session_fields(), Tz::UTC)?)
    }

    fn new(rows: LazyFrame) -> Result<Self> {
        let rows = frame::collect(
            rows.filter(is_complete())
                .with_column(col("session_number").strict_cast(DataType::Int64)),
        )?;
        let (people, names) = (
            rows.column("customer_id")?.str()?,
            rows.column("event")?.str()?,
        );
        let (people, names) = rayon::join(|| Coded::new(people), || Coded::new(names));
        let sessions = rows.column("session_number")?.i64()?.iter();
        let times = frame::instants(&rows, "occurred_at")?.into_no_null_iter();
        let mut events = Vec::with_capacity(rows.height());
        for (row, (session, at)) in sessions.zip(times).enumerate() {
            events.push(Event {
                person: people.codes[row],
                session: session.unwrap_or(0),
                at,
                name: names.codes[row],
            });
        }
        drop(rows);
        // A stored table is mostly a few sorted runs, which this sort only has to merge.
        events.par_sort();
        Ok(Self {
            people: people.names,
            names: names.names,
            events,
        })
    }

    pub fn by_person(&self) -> impl Iterator<Item = &[Event]> {
        self.events.chunk_by(|a, b| a.person == b.person)
    }

    pub fn by_session(&self) -> impl Iterator<Item = &[Event]> {
        self.events
            .chunk_by(|a, b| (a.person, a.session) == (b.person, b.session))
    }

    pub fn last_time(&self) -> Option<i64> {
        self.events.iter().map(|event| event.at).max()
    }
}
