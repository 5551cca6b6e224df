//! The layout of the flow diagram.

use std::collections::BTreeMap;

use marketkit_core::findings::{Chart, Exhibit, FlowBand, FlowColumn, FlowNode};
use marketkit_core::words::{counted, thousands};

use crate::flow::{EXIT, Moves};

const COLUMNS: usize = 5;
const EVENTS_SHOWN: usize = 5;
/// Shares of the height: that of all sessions, the least that a node takes so that its label fits, and the gap below it.
const ALL: f64 = 0.62;
const LEAST: f64 = 0.06;
const GAP: f64 = 0.02;

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    /// With its rank in its column.
    Event(usize, u32),
    Other,
    Exit,
}

pub(crate) fn exhibit(moves: &Moves, names: &[String]) -> Option<Exhibit> {
    let columns = COLUMNS.min(moves.keys().next_back()?.0 + 1);
    let at = |column: usize| {
        moves
            .iter()
            .filter(move |((step, ..), _)| *step == column)
            .map(|(&(_, event, next), &sessions)| (event, next, sessions))
    };
    let largest = |column: usize| {
        let mut sessions: BTreeMap<u32, usize> = BTreeMap::new();
        at(column).for_each(|(event, _, count)| *sessions.entry(event).or_default() += count);
        let mut events: Vec<u32> = sessions.keys().copied().collect();
        events.sort_by_key(|event| std::cmp::Reverse(sessions[event]));
        events.truncate(if events.len() == EVENTS_SHOWN + 1 { events.len() } else { EVENTS_SHOWN });
        events
    };
    let shown: Vec<Vec<u32>> = (0..columns).map(largest).collect();
    let node = |column: usize, event: u32| {
        shown[column].iter().position(|&other| other == event).map_or(Node::Other, |rank| Node::Event(rank, event))
    };
    let name = |node: Node| match node {
        Node::Event(_, event) => names[event as usize].as_str(),
        Node::Other => "(other)",
        Node::Exit => EXIT,
    };

    let (mut nodes, mut bands) =
        (vec![BTreeMap::<Node, usize>::new(); columns], vec![BTreeMap::<(Node, Node), usize>::new(); columns]);
    for column in 0..columns {
        for (event, next, sessions) in at(column) {
            *nodes[column].entry(node(column, event)).or_default() += sessions;
            if column + 1 < columns {
                *bands[column]
                    .entry((node(column, event), next.map_or(Node::Exit, |next| node(column + 1, next))))
                    .or_default() += sessions;
                next.is_none().then(|| *nodes[column + 1].entry(Node::Exit).or_default() += sessions);
            }
        }
    }

    let all: usize = nodes[0].values().sum();
    let slot = |sessions: usize| (ALL * sessions as f64 / all as f64).max(LEAST) + GAP;
    let tallest = nodes.iter().map(|nodes| nodes.values().map(|&sessions| slot(sessions)).sum()).fold(0.0, f64::max);
    let height = |sessions: usize| ALL * sessions as f64 / all as f64 / tallest;
    let tops = |nodes: &BTreeMap<Node, usize>| {
        let mut next = 0.0;
        let place = |(&node, &sessions): (&Node, &usize)| {
            let top = next;
            next += slot(sessions) / tallest;
            (node, top)
        };
        nodes.iter().map(place).collect::<BTreeMap<Node, f64>>()
    };
    let column = |column: usize| {
        let (own, mut leaving, mut arriving) =
            (tops(&nodes[column]), tops(&nodes[column]), nodes.get(column + 1).map(tops).unwrap_or_default());
        let mut band = |(&(from, to), &sessions): (&(Node, Node), &usize)| {
            let take = |tops: &mut BTreeMap<Node, f64>, node: Node| {
                *tops.entry(node).and_modify(|top| *top += height(sessions)).or_default() - height(sessions)
            };
            let label = format!("{} → {}: {}", name(from), name(to), counted(sessions, "session"));
            FlowBand {
                from_top: take(&mut leaving, from),
                to_top: take(&mut arriving, to),
                height: height(sessions),
                is_end: to == Node::Exit,
                label,
            }
        };
        let node = |(&node, &sessions): (&Node, &usize)| FlowNode {
            name: name(node).into(),
            label: thousands(sessions),
            top: own[&node],
            height: height(sessions),
            is_end: node == Node::Exit,
        };
        FlowColumn {
            title: format!("Event {}", column + 1),
            nodes: nodes[column].iter().map(node).collect(),
            bands: bands[column].iter().map(&mut band).collect(),
        }
    };
    let caption = format!(
        "The first events of all {}. A band is as wide as the sessions that take it, and grey ones end there.",
        counted(all, "session")
    );
    Some(Exhibit::new("How sessions flow", caption, Chart::Flow { columns: (0..columns).map(column).collect() }))
}
