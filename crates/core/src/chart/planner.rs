//! What a page needs to let a reader move budgets: returns to look up, and nothing to model.

use serde::{Deserialize, Serialize};

/// Returns and best mixes that a stage has worked out in advance. The exhibit that carries it has a
/// row for each of its `channels`, with the columns `channel`, `usual_spend`, `planned_spend`,
/// `mean`, `lower` and `upper`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planner {
    /// Whether spend can be taken off a return.
    pub is_money: bool,
    /// How many draws lie outside each end of an interval.
    pub tail: usize,
    /// For each draw, what the usual spend brings.
    pub usual_returns: Vec<f64>,
    /// The channels.
    pub channels: Vec<PlannedChannel>,
    /// Each channel's spend in the best mix, for rising totals. Between two, it follows a straight
    /// line.
    pub mixes: Vec<Vec<f64>>,
    /// The plan's dates.
    pub dates: Vec<String>,
    /// Its geos.
    pub geos: Vec<String>,
}

/// One channel of a [`Planner`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedChannel {
    /// As the data has it.
    pub name: String,
    /// The lowest and the highest spend that the data has seen.
    pub seen: [f64; 2],
    /// Why its return is in doubt.
    pub doubt: Option<String>,
    /// Rising amounts of spend. With only one, the channel cannot be moved.
    pub levels: Vec<f64>,
    /// For each level and draw, the return in multiples of `unit`, which keeps a page small.
    pub returns: Vec<Vec<u32>>,
    /// See `returns`.
    pub unit: f64,
    /// For each geo and date, the spend that is committed. Empty without any.
    pub committed: Vec<f64>,
    /// For each geo and date, its share of the other spend.
    pub shares: Vec<f64>,
}
