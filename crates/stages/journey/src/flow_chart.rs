//! The flow diagram.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use crate::flow::{EXIT, Moves};

const COLUMNS: usize = 5;
const EVENTS_SHOWN: usize = 5;

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node<'a> {
    /// With its rank in its column.
    Event(usize, &'a str),
    Other,
    Exit,
}

impl Node<'_> {
    /// With its column, since an event that comes twice would make a circle.
    fn name(self, column: usize) -> String {
        let name = match self {
            Self::Event(_, event) => event,
            Self::Other => "(other)",
            Self::Exit => EXIT,
        };
        format!("{}. {name}", column + 1)
    }
}

/// The events that get a node of their own, the most common first.
fn largest<'a>(sessions: &BTreeMap<&'a str, usize>) -> Vec<&'a str> {
    let mut events: Vec<&str> = sessions.keys().copied().collect();
    events.sort_by_key(|event| Reverse(sessions[event]));
    events.truncate(if events.len() == EVENTS_SHOWN + 1 {
        events.len()
    } else {
        EVENTS_SHOWN
    });
    events
}

pub(crate) fn exhibit<'a>(moves: &Moves<'a>) -> Result<Option<Exhibit>> {
    if moves.is_empty() {
        return Ok(None);
    }
    let drawn = || {
        moves
            .iter()
            .take_while(|((step, ..), _)| step + 1 < COLUMNS)
    };
    let mut columns = vec![BTreeMap::<&str, usize>::new(); COLUMNS];
    for (&(step, event, next), sessions) in drawn() {
        if step == 0 {
            *columns[0].entry(event).or_default() += sessions;
        }
        if let Some(next) = next {
            *columns[step + 1].entry(next).or_default() += sessions;
        }
    }
    let shown: Vec<Vec<&str>> = columns.iter().map(largest).collect();
    let node = |column: usize, event: &'a str| {
        shown[column]
            .iter()
            .position(|&other| other == event)
            .map_or(Node::Other, |rank| Node::Event(rank, event))
    };
    let mut bands = BTreeMap::<(usize, Node, Node), usize>::new();
    for (&(step, event, next), sessions) in drawn() {
        let to = next.map_or(Node::Exit, |next| node(step + 1, next));
        *bands.entry((step, node(step, event), to)).or_default() += sessions;
    }
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("from", bands.keys().map(|(step, from, _)| from.name(*step))),
        frame::text_column("to", bands.keys().map(|(step, _, to)| to.name(step + 1))),
        frame::integer_column("sessions", bands.values().map(|&sessions| sessions as i64)),
    ])?;
    let caption = format!(
        "The first events of all {}. A band is as wide as the sessions that take it, and those that go to {EXIT} end there.",
        words::counted(columns[0].values().sum::<usize>(), "session")
    );
    let chart = Chart {
        value: Some("sessions".into()),
        ..Chart::new(Kind::Flow, "How sessions flow", caption)
    };
    chart
        .plot("from", ["to"])
        .column("sessions", "Sessions", Format::Integer)
        .draw(rows)
        .map(Some)
}
