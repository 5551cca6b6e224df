//! A funnel's stages, and how a person's events pass through them.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, quoted};

use crate::timeline::{self, Event};

const MAX_STAGES: usize = 32;
/// What shops and their trackers call each stage, likeliest first. The last stage is the goal.
const SHOP: [&[&str]; 4] = [
    &[
        "viewitem",
        "productview",
        "productviewed",
        "viewproduct",
        "viewedproduct",
        "viewcontent",
        "view",
    ],
    &[
        "addtocart",
        "productadded",
        "addedtocart",
        "productaddedtocart",
        "addtobasket",
        "cart",
    ],
    &[
        "begincheckout",
        "checkoutstarted",
        "startcheckout",
        "startedcheckout",
        "initiatecheckout",
        "checkout",
        "shippingdetails",
        "addshippinginfo",
    ],
    &[
        "purchase",
        "ordercompleted",
        "checkoutcompleted",
        "placedorder",
        "transaction",
        "order",
        "conversion",
    ],
];

#[derive(Clone, Debug)]
pub(crate) struct Stages {
    pub names: Vec<String>,
    /// For each event name, by its number, a bit for each stage that it is.
    of_event: Vec<u32>,
}

/// An event's name without letter case, spacing and punctuation.
fn plain(name: &str) -> String {
    let plain: String = marketkit_core::words::plain(name);
    if plain.is_empty() {
        name.trim().into()
    } else {
        plain
    }
}

pub(crate) fn check(stages: &[String]) -> Result<()> {
    if stages.len() == 1 || stages.len() > MAX_STAGES {
        return Err(Error::usage(format!(
            "a funnel cannot have {}",
            counted(stages.len(), "stage")
        ))
        .fix(format!("list 2 to {MAX_STAGES} events, in order"))
        .about("stages"));
    }
    Ok(())
}

pub(crate) fn table_fields() -> Vec<Field> {
    vec![
        Field::any("step"),
        Field::new("stage", FieldType::Text),
        Field::new("event", FieldType::Text),
    ]
}

impl Stages {
    /// Each of `wanted` is one of `events`, or several with `|` between them. Without events there
    /// are no stages.
    pub fn new(wanted: &[String], events: &[String]) -> Self {
        let known: Vec<String> = events.iter().map(|name| plain(name)).collect();
        let names = if known.is_empty() {
            Vec::new()
        } else {
            wanted.to_vec()
        };
        let mut of_event = vec![0; known.len()];
        for (stage, name) in names.iter().enumerate() {
            let aliases: Vec<String> = name.split('|').chain([name.as_str()]).map(plain).collect();
            for (stages, event) in of_event.iter_mut().zip(&known) {
                *stages |= u32::from(aliases.contains(event)) << stage;
            }
        }
        Self { names, of_event }
    }

    /// From a table as [`Stages::table`] gives it.
    pub fn read(table: LazyFrame, events: &[String]) -> Result<Self> {
        let rows = frame::collect(
            typed_fields(table, &table_fields(), Tz::UTC)?
                .with_column(col("step").strict_cast(DataType::Int64)),
        )?;
        let mut stages: BTreeMap<(i64, &str), Vec<&str>> = BTreeMap::new();
        let (names, own_events) = (frame::texts(&rows, "stage")?, frame::texts(&rows, "event")?);
        for (row, step) in rows.column("step")?.i64()?.iter().enumerate() {
            if let Some(stage) = step.zip(names[row]) {
                stages.entry(stage).or_default().extend(own_events[row]);
            }
        }
        let names: Vec<String> = stages.keys().map(|(_, name)| name.to_string()).collect();
        if names.len() > 1 {
            check(&names)?;
        }
        let bits = |name: &String| {
            stages
                .values()
                .enumerate()
                .map(|(stage, events)| u32::from(events.contains(&name.as_str())) << stage)
                .sum()
        };
        Ok(Self {
            of_event: events.iter().map(bits).collect(),
            names,
        })
    }

    /// `step`, `stage`, each `event` that is the stage, and whether it `is_goal`. A stage without
    /// events has a null.
    pub fn table(&self, events: &[String]) -> Result<DataFrame> {
        let mut rows: Vec<(usize, Option<&str>)> = Vec::new();
        for stage in 0..self.names.len() {
            for (name, number) in events.iter().zip(0..) {
                if self.is(number, stage) {
                    rows.push((stage, Some(name)));
                }
            }
            if self.is_unseen(stage) {
                rows.push((stage, None));
            }
        }
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("step", rows.iter().map(|row| row.0 as i64 + 1)),
            frame::text_column("stage", rows.iter().map(|row| &self.names[row.0])),
            frame::optional_text_column("event", rows.iter().map(|row| row.1)),
            frame::flag_column(
                "is_goal",
                rows.iter().map(|row| row.0 + 1 == self.names.len()),
            ),
        ])?)
    }

    fn is(&self, name: u32, stage: usize) -> bool {
        self.of_event[name as usize] >> stage & 1 == 1
    }

    pub fn is_goal(&self, event: &Event) -> bool {
        self.names
            .len()
            .checked_sub(1)
            .is_some_and(|last| self.is(event.name, last))
    }

    pub fn is_unseen(&self, stage: usize) -> bool {
        !(0..self.of_event.len() as u32).any(|name| self.is(name, stage))
    }

    /// For each time that a person enters the funnel, in order, the times at which they then reach
    /// each stage `within` that long. Events at one instant count in the funnel's order, and one
    /// event is only one stage.
    pub fn attempts(
        &self,
        events: &[Event],
        within: i64,
    ) -> impl Iterator<Item = Vec<i64>> + use<> {
        let mut own: Vec<(i64, u32)> = events
            .iter()
            .map(|event| (event.at, self.of_event[event.name as usize]))
            .filter(|&(_, stages)| stages != 0)
            .collect();
        own.sort_unstable_by_key(|&(at, stages)| (at, stages.trailing_zeros(), stages));
        let places = |stage: usize| {
            (0..own.len())
                .filter(|&place| own[place].1 >> stage & 1 == 1)
                .collect()
        };
        let places: Vec<Vec<usize>> = (0..if own.is_empty() { 0 } else { self.names.len() })
            .map(places)
            .collect();
        (0..places.first().map_or(0, Vec::len)).map(move |entry| {
            let mut place = places[0][entry];
            let mut times = vec![own[place].0];
            for later in &places[1..] {
                match later.get(later.partition_point(|&other| other <= place)) {
                    Some(&next) if own[next].0 - times[0] <= within => place = next,
                    _ => break,
                }
                times.push(own[place].0);
            }
            times
        })
    }
}

/// A shop's usual stages, under the names that `events` has for them. None if there are no events.
pub(crate) fn usual(events: LazyFrame, timezone: Tz) -> Result<Vec<String>> {
    let events =
        typed_fields(events, &timeline::fields(), timezone)?.filter(timeline::is_complete());
    let rows = frame::collect(
        events
            .group_by([col("event")])
            .agg([len().cast(DataType::Int64)]),
    )?;
    let names = rows.column("event")?.str()?.iter().flatten();
    let mut counts: Vec<(&str, i64)> = names
        .zip(rows.column("len")?.i64()?.into_no_null_iter())
        .collect();
    if counts.is_empty() {
        return Ok(Vec::new());
    }
    counts.sort_unstable();
    let known: Vec<String> = counts.iter().map(|(name, _)| plain(name)).collect();
    let find = |aliases: &[&str]| {
        aliases
            .iter()
            .find_map(|alias| known.iter().position(|name| name == alias))
    };
    let mut found: Vec<String> = SHOP
        .into_iter()
        .filter_map(find)
        .map(|index| counts[index].0.into())
        .collect();
    if found.len() >= 2 {
        // A shop that has sold nothing yet still has that goal.
        found.extend(
            find(SHOP[SHOP.len() - 1])
                .is_none()
                .then(|| "purchase".into()),
        );
        return Ok(found);
    }
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let common = list(counts.iter().take(15).map(|(name, _)| quoted(name)));
    Err(Error::usage(format!("the funnel has no stages, and the events are not a shop's usual ones; the most common are {common}"))
        .fix("list its events in order, as in `stages = [\"visit\", \"sign_up\"]` (--set funnel=visit,sign_up for a new project)")
        .about("stages"))
}
