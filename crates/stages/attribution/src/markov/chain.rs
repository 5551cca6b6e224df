//! The states and moves that paths pass through, and how often each is taken.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, thousands};

use crate::Paths;

const MAX_STATES: usize = 1_000_000;
/// Of [`Chain::work`]. It takes about ten seconds.
const MAX_WORK: usize = 1_000_000_000;

/// State 0 is the start. Each other is the last `order` touches of a journey.
pub(super) struct Chain {
    /// For each state, the channel of its last touch.
    pub channel_of: Vec<u32>,
    /// The moves from state `s` are `first_move[s]..first_move[s + 1]`.
    pub first_move: Vec<usize>,
    pub targets: Vec<u32>,
    channels: usize,
    /// For each path, its moves and the state in which it ends.
    walks: Vec<(Vec<u32>, u32)>,
}

/// How often each move is made, and for each state how often it is left and what the journeys that
/// end there bring.
pub(super) struct Counts {
    pub moves: Vec<f64>,
    pub visits: Vec<f64>,
    pub conversions: Vec<f64>,
}

impl Chain {
    pub fn new(paths: &Paths, order: usize) -> Result<Self> {
        let mut states: PlIndexSet<&[u32]> = PlIndexSet::from_iter([&[][..]]);
        let mut moves: PlIndexMap<(u32, u32), u32> = PlIndexMap::default();
        let mut walks = Vec::new();
        for path in paths.taken() {
            let (mut state, mut walk) = (0, Vec::with_capacity(path.channels.len()));
            for (at, &channel) in path.channels.iter().enumerate() {
                let entry = moves.entry((state, channel));
                walk.push(entry.index() as u32);
                state = *entry.or_insert_with(|| {
                    states
                        .insert_full(&path.channels[(at + 1).saturating_sub(order)..=at])
                        .0 as u32
                });
                if states.len() > MAX_STATES
                    || work(paths.channels.len(), states.len(), moves.len()) > MAX_WORK
                {
                    let cause = format!(
                        "a Markov chain of order {order} over {} has more than {} states and {} moves, which is past the limit for solving it",
                        counted(paths.channels.len(), "channel"),
                        thousands(states.len() - 1),
                        thousands(moves.len() - 1),
                    );
                    return Err(Error::failed(cause)
                        .fix("lower the order, group the channels into fewer, or leave the model out")
                        .about("order"));
                }
            }
            walks.push((walk, state));
        }

        let mut first_move = vec![0; states.len() + 1];
        moves
            .keys()
            .for_each(|&(from, _)| first_move[from as usize + 1] += 1);
        (0..states.len()).for_each(|state| first_move[state + 1] += first_move[state]);
        let (mut next, mut targets, mut places) =
            (first_move.clone(), vec![0; moves.len()], Vec::new());
        for (&(from, _), &to) in &moves {
            targets[next[from as usize]] = to;
            places.push(next[from as usize] as u32);
            next[from as usize] += 1;
        }
        walks
            .iter_mut()
            .flat_map(|(walk, _)| walk)
            .for_each(|step| *step = places[*step as usize]);
        let channel_of = states
            .iter()
            .map(|state| state.last().copied().unwrap_or(u32::MAX))
            .collect();
        Ok(Self {
            channel_of,
            first_move,
            targets,
            channels: paths.channels.len(),
            walks,
        })
    }

    /// Roughly the operations of one round of the solver for every channel.
    pub fn work(&self) -> usize {
        work(self.channels, self.channel_of.len(), self.targets.len())
    }

    /// `outcomes` gives what each path has brought, in conversions or in value, and its journeys.
    pub fn count(&self, outcomes: impl Iterator<Item = [f64; 2]>) -> Counts {
        let none = vec![0.0; self.channel_of.len()];
        let mut counts = Counts {
            moves: vec![0.0; self.targets.len()],
            visits: none.clone(),
            conversions: none,
        };
        for ((walk, end), [conversions, journeys]) in self.walks.iter().zip(outcomes) {
            walk.iter()
                .for_each(|&step| counts.moves[step as usize] += journeys);
            counts.conversions[*end as usize] += conversions;
            counts.visits[*end as usize] += journeys;
        }
        for (visits, moves) in counts.visits.iter_mut().zip(self.first_move.windows(2)) {
            *visits += counts.moves[moves[0]..moves[1]].iter().sum::<f64>();
        }
        counts
    }
}

fn work(channels: usize, states: usize, moves: usize) -> usize {
    channels * (2 * moves + 40 * states)
}
