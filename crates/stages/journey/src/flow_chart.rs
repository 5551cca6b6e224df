//! The layout of the flow diagram.

use std::collections::BTreeMap;

use marketkit_core::findings::{Chart, Exhibit, FlowBand, FlowColumn, FlowNode};
use marketkit_core::words::{counted, thousands};

use crate::flow::{EXIT, Moves};

const COLUMNS: usize = 5;
const EVENTS_SHOWN: usize = 5;
/// Shares of the height: that of all sessions, the least that a node takes so that its label fits, and the gap below it.
const ALL: f64 = 0.62;
const MIN_HEIGHT: f64 = 0.06;
const GAP: f64 = 0.02;

/// In order from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node<'a> {
    /// With its rank in its column.
    Event(usize, &'a str),
    Other,
    Exit,
}

pub(crate) fn exhibit<'a>(moves: &Moves<'a>) -> Option<Exhibit> {
    let columns = COLUMNS.min(moves.keys().next_back()?.0 + 1);
    let at = |column: usize| {
        moves
            .iter()
            .filter(move |((step, ..), _)| *step == column)
            .map(|(&(_, event, next), &sessions)| (event, next, sessions))
    };
    let largest = |column: usize| {
        let mut sessions: BTreeMap<&str, usize> = BTreeMap::new();
        at(column).for_each(|(event, _, count)| *sessions.entry(event).or_default() += count);
        let mut events: Vec<&str> = sessions.keys().copied().collect();
        events.sort_by_key(|event| std::cmp::Reverse(sessions[event]));
        events.truncate(if events.len() == EVENTS_SHOWN + 1 { events.len() } else { EVENTS_SHOWN });
        events
    };
    let shown: Vec<Vec<&str>> = (0..columns).map(largest).collect();
    let node = |column: usize, event: &'a str| {
        shown[column].iter().position(|&other| other == event).map_or(Node::Other, |rank| Node::Event(rank, event))
    };
    let name = |node: Node<'a>| match node {
        Node::Event(_, event) => event,
        Node::Other => "(other)",
        Node::Exit => EXIT,
    };

    let mut nodes = vec![BTreeMap::<Node, usize>::new(); columns];
    let mut bands = vec![BTreeMap::<(Node, Node), usize>::new(); columns];
    for column in 0..columns {
        for (event, next, sessions) in at(column) {
            *nodes[column].entry(node(column, event)).or_default() += sessions;
            if column + 1 < columns {
                *bands[column]
                    .entry((node(column, event), next.map_or(Node::Exit, |next| node(column + 1, next))))
                    .or_default() += sessions;
                if next.is_none() {
                    *nodes[column + 1].entry(Node::Exit).or_default() += sessions;
                }
            }
        }
    }

    let all: usize = nodes[0].values().sum();
    let slot = |sessions: usize| (ALL * sessions as f64 / all as f64).max(MIN_HEIGHT) + GAP;
    let tallest = nodes.iter().map(|nodes| nodes.values().map(|&sessions| slot(sessions)).sum()).fold(0.0, f64::max);
    let height = |sessions: usize| ALL * sessions as f64 / all as f64 / tallest;
    let tops = |nodes: &BTreeMap<Node<'a>, usize>| {
        let mut next = 0.0;
        let place = |(&node, &sessions): (&Node<'a>, &usize)| {
            let top = next;
            next += slot(sessions) / tallest;
            (node, top)
        };
        nodes.iter().map(place).collect::<BTreeMap<Node, f64>>()
    };
    let column = |column: usize| {
        let own = tops(&nodes[column]);
        let mut leaving = own.clone();
        let mut arriving = nodes.get(column + 1).map(tops).unwrap_or_default();
        let mut band = |(&(from, to), &sessions): (&(Node<'a>, Node<'a>), &usize)| {
            let take = |tops: &mut BTreeMap<Node<'a>, f64>, node: Node<'a>| {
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
        let node = |(&node, &sessions): (&Node<'a>, &usize)| FlowNode {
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
