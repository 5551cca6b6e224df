//! Each person's events in order, cut into sessions where they pause.

use derive_setters::Setters;
use marketkit_core::order::sorted;
use marketkit_core::prelude::*;

use crate::timeline::{self, is_complete};

const ORDER: [&str; 3] = ["customer_id", "occurred_at", "event"];
const NUMBERED: &str = "#numbered events";
const SUMMARY: &str = "#sessions";
const COUNTS: &str = "#counts";
const COUNTED: [&str; 4] = ["people", "sessions", "events", "dropped"];
/// Besides its columns, which are held twice while the rows are sorted.
const BYTES_PER_EVENT: u32 = 100;

/// Puts each person's events in order, and starts a session after each pause.
///
/// Writes the input's columns with `session_number` and `event_number`, both from 1.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Sessions {
    /// A pause longer than this starts a session.
    gap: Span,
    /// A column with the tracker's own session ids. Between two events that have one, it decides in
    /// place of `gap`.
    #[setters(into)]
    id: Option<String>,
    /// The zone of times that have none.
    #[serde(skip)]
    timezone: Tz,
}

impl Default for Sessions {
    fn default() -> Self {
        Self {
            gap: Span::minutes(30),
            id: None,
            timezone: Tz::UTC,
        }
    }
}

impl Sessions {
    /// A gap of 30 minutes, in UTC.
    pub fn new() -> Self {
        Self::default()
    }

    /// `events` (`customer_id`, `occurred_at`, `event`) in order, with the person's
    /// `session_number` and the `event_number` within it, both from 1. Events at one instant follow
    /// their names. Rows without one of the three are left out.
    pub fn number(&self, events: impl IntoFrame) -> Result<DataFrame> {
        let events = events.into_plan();
        let schema = frame::schema_of(&events)?;
        require_fields(&schema, &self.fields())?;
        let typed = [
            col("customer_id").cast(DataType::String),
            calendar::to_timestamp(
                col("occurred_at"),
                schema.try_get("occurred_at")?,
                self.timezone,
            ),
        ];
        // The other columns settle what is still tied, so that the order of the rows cannot.
        let others = schema.iter().filter(|(name, dtype)| {
            !ORDER.contains(&name.as_str()) && !dtype.is_nested() && !dtype.is_null()
        });
        let mut order: Vec<PlSmallStr> = ORDER
            .map(PlSmallStr::from)
            .into_iter()
            .chain(others.map(|(name, _)| name.clone()))
            .collect();
        order[ORDER.len()..].sort();
        let rows = frame::collect(events.with_columns(typed).filter(is_complete()))?;
        let mut rows = sorted(rows, order)?;

        let mut last = None;
        // The number of the session, and of the event within it.
        let mut place = (0, 0);
        let mut places = Vec::with_capacity(rows.height());
        let ids = self
            .id
            .as_ref()
            .map(|name| rows.column(name)?.cast(&DataType::String))
            .transpose()?;
        let mut ids = ids
            .as_ref()
            .map(Column::str)
            .transpose()?
            .into_iter()
            .flat_map(StringChunked::iter);
        for (person, at) in rows
            .column("customer_id")?
            .str()?
            .iter()
            .zip(frame::instants(&rows, "occurred_at")?.into_no_null_iter())
        {
            let id = ids.next().flatten();
            let goes_on = |before: i64, last_id: Option<&str>| {
                id.zip(last_id)
                    .map_or(at - before <= self.gap.micros(), |(own, last)| own == last)
            };
            place = match last.replace((person, at, id)) {
                Some((same, before, last_id)) if same == person && goes_on(before, last_id) => {
                    (place.0, place.1 + 1)
                }
                Some((same, ..)) if same == person => (place.0 + 1, 1),
                _ => (1, 1),
            };
            places.push(place);
        }
        rows.with_column(frame::integer_column(
            "session_number",
            places.iter().map(|place| place.0),
        ))?;
        rows.with_column(frame::integer_column(
            "event_number",
            places.iter().map(|place| place.1),
        ))?;
        Ok(rows)
    }

    /// From the result of [`Sessions::number`], a row for each session: `customer_id`,
    /// `session_number`, `started_at`, `ended_at`, `event_count`, `first_event`, `last_event`, and
    /// the `channel` and `campaign` of its first event that has a medium or a click id, or else a
    /// channel.
    pub fn summarise(numbered: impl IntoFrame) -> Result<DataFrame> {
        let numbered = numbered.into_rows()?;
        let firsts = numbered
            .column("event_number")?
            .i64()?
            .iter()
            .zip(0..)
            .filter_map(|(number, row)| (number == Some(1)).then_some(row));
        let starts: Vec<IdxSize> = firsts.chain([numbered.height() as IdxSize]).collect();
        let rows = |row: &dyn Fn(&[IdxSize]) -> Option<IdxSize>| {
            starts.windows(2).map(row).collect::<IdxCa>()
        };
        let (first, last) = (rows(&|ends| Some(ends[0])), rows(&|ends| Some(ends[1] - 1)));
        let filled = |name: &str| {
            numbered.column(name).map_or(Vec::new(), |tags| {
                tags.is_not_null().iter().flatten().collect::<Vec<bool>>()
            })
        };
        // A tracker's first events can have a bare referrer, and a later one the link's own tags.
        let marks = ["medium", "gclid", "dclid", "ttclid"].map(filled);
        let channels = filled("channel");
        let campaigns = filled("campaign");
        let tagged = rows(&|ends| {
            let has = |tags: &[bool], row: IdxSize| tags.get(row as usize) == Some(&true);
            let mut events = ends[0]..ends[1];
            (events
                .clone()
                .find(|&row| has(&channels, row) && marks.iter().any(|marks| has(marks, row))))
            .or_else(|| events.clone().find(|&row| has(&channels, row)))
            .or_else(|| events.find(|&row| has(&campaigns, row)))
        });
        let take = |name: &str, rows: &IdxCa, renamed: &str| {
            Ok(numbered.column(name)?.take(rows)?.with_name(renamed.into()))
        };
        let texts = ["channel", "campaign"]
            .map(|name| frame::text_or_null(numbered.schema(), name).alias(name));
        let texts = numbered.clone().lazy().with_columns(texts).collect()?;
        let tag = |name: &str| texts.column(name)?.take(&tagged);
        let columns = [
            take("customer_id", &first, "customer_id"),
            take("session_number", &first, "session_number"),
            take("occurred_at", &first, "started_at"),
            take("occurred_at", &last, "ended_at"),
            take("event_number", &last, "event_count"),
            take("event", &first, "first_event"),
            take("event", &last, "last_event"),
            tag("channel"),
            tag("campaign"),
        ];
        Ok(DataFrame::new_infer_height(
            columns.into_iter().collect::<PolarsResult<_>>()?,
        )?)
    }

    fn fields(&self) -> Vec<Field> {
        timeline::fields()
            .into_iter()
            .chain(self.id.iter().map(|name| Field::any(name).named_by("id")))
            .collect()
    }
}

impl StageConfig for Sessions {
    const NAME: &'static str = "sessions";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"events\"\ngap = \"30 minutes\"\nsummary = \"sessions\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of events: `customer_id`, `occurred_at`, `event` and optionally `channel` and `campaign`.",
        ),
        TableParameter::output(
            "summary",
            "A table to write each session to: `customer_id`, `session_number`, `started_at`, `ended_at`, `event_count`, \
             `first_event`, `last_event`, and the `channel` and `campaign` of its first event that has a medium or a click id, or else a channel.",
        ),
    ];
}

impl Stage for Sessions {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", self.fields()).holding_all_columns(BYTES_PER_EVENT),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, context: &Context| {
            let events = inputs.get("input")?;
            let numbered = self.clone().timezone(context.timezone).number(&events)?;
            let summary = Self::summarise(&numbered)?;
            let people = summary
                .column("session_number")?
                .i64()?
                .equal(1)
                .num_trues();
            let dropped = frame::count(events)? as usize - numbered.height();
            let counts = [people, summary.height(), numbered.height(), dropped];
            let column = |(name, count): (&str, usize)| frame::integer_column(name, [count as i64]);
            let counts = COUNTED.into_iter().zip(counts).map(column);
            let counts = DataFrame::new_infer_height(counts.collect())?;
            Ok(Tables::of([
                (NUMBERED, numbered.lazy()),
                (SUMMARY, summary.lazy()),
                (COUNTS, counts.lazy()),
            ]))
        };
        let pass = Pass::new(Scope::key("customer_id"), work).over("input", BYTES_PER_EVENT);
        vec![
            pass.holding_all_columns()
                .kept()
                .adding_up(COUNTS, &COUNTED),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let counts = frame::collect(inputs.get(COUNTS)?)?;
        let total = |name| Ok::<_, Error>(counts.column(name)?.i64()?.sum().unwrap_or(0) as usize);
        let mut findings = Findings::default();
        findings.drop_rows(total("dropped")?, "no person, time or event");
        if let people @ 1.. = total("people")? {
            let sessions = words::counted(total("sessions")?, "session");
            let events = words::counted(total("events")?, "event");
            findings.headlines.push(format!(
                "{} had {sessions} with {events}.",
                words::people(people)
            ));
        }
        Ok(
            Outcome::new(inputs.get(NUMBERED)?, findings)
                .with_side("summary", inputs.get(SUMMARY)?),
        )
    }
}
