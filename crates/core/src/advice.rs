//! The bar that every budget plan meets: money moves only where that is likely to pay.

use crate::money::Money;
use crate::numbers::mean;
use crate::optimiser::{Choice, Optimiser};
use crate::words;

/// The chance with which a channel's or a campaign's move must pay.
pub const MIN_CHANCE: f64 = 0.65;

/// Names of channels and campaigns that reach people who were about to buy, so that their spend follows demand.
/// A `*` stands for any text, and a name that meets a pattern with `!` before it is not one of them.
pub const FOLLOWS_DEMAND: [&str; 14] = [
    "*brand*",
    "!*nonbrand*",
    "!*unbrand*",
    "!*nobrand*",
    "!*brand*awareness*",
    "!*brand*video*",
    "*retarget*",
    "*remarket*",
    "*rmkt*",
    "*abandon*",
    "*affiliate*",
    "*coupon*",
    "*voucher*",
    "*cashback*",
];

/// [`FOLLOWS_DEMAND`] as a parameter's default.
pub fn follows_demand() -> Vec<String> {
    FOLLOWS_DEMAND.map(String::from).into()
}

/// Whether `name` meets one of `patterns`, and none of those with `!` before them.
pub fn is_among(name: &str, patterns: &[String]) -> bool {
    let (except, wanted): (Vec<&String>, Vec<&String>) = patterns.iter().partition(|pattern| pattern.starts_with('!'));
    let meets = |patterns: Vec<&String>| patterns.into_iter().any(|pattern| words::is_named(pattern, name));
    meets(wanted) && !meets(except)
}

/// The test that would show what a channel or campaign adds, where its spend follows demand.
pub const SETTLING_TEST: &str = "pause it in some regions, or for a random holdout, and compare total sales";

/// The finding on `names`, which are held since their spend follows demand. `witnesses` are what gives them their credit.
pub fn held_for_demand(names: Vec<String>, witnesses: &str) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!(
            "The plan holds {}: such ads reach people who were about to buy, so the {witnesses} overstate what they add. To find out, {SETTLING_TEST}.",
            words::short_list(names, 5)
        )
    })
}

/// A change in one channel's spend, from its part of the budget under today's mix.
#[derive(Clone, Debug, Default)]
struct Move {
    /// Negative for a cut.
    spend: f64,
    /// The change in its return, in each draw.
    returns: Vec<f64>,
}

/// For each of `moves`, the chance that it pays: that a unit brings more there than where the plan takes it from, or
/// less than where the plan puts it. It is 1 where nothing moves the other way, since the budget then forces it.
fn chances(moves: &[Move]) -> Vec<f64> {
    let per_unit = |sign: f64| {
        let side = || moves.iter().filter(move |own| own.spend * sign > 0.0);
        let (spend, mut sums) = (side().map(|own| own.spend).sum::<f64>(), Vec::new());
        for own in side() {
            sums.resize(own.returns.len().max(sums.len()), 0.0);
            sums.iter_mut().zip(&own.returns).for_each(|(sum, gain)| *sum += gain / spend);
        }
        sums
    };
    let (of_raises, of_cuts) = (per_unit(1.0), per_unit(-1.0));
    let chance = |own: &Move| {
        let others = if own.spend > 0.0 { &of_cuts } else { &of_raises };
        let pays = own.returns.iter().zip(others).map(|(gain, price)| f64::from(*gain > price * own.spend));
        if own.spend == 0.0 || others.is_empty() { 1.0 } else { mean(pays) }
    };
    moves.iter().map(chance).collect()
}

/// What one choice gets.
#[derive(Clone, Debug)]
pub struct Advised {
    /// Its part of the budget.
    pub amount: Money,
    /// Why it stays where it is, though its limits would let it move.
    pub note: Option<String>,
}

/// The best split in which every move from the `usual` amounts is likely to pay. The least likely moves are held and the
/// rest planned again, until all pass or limits leave no other way.
///
/// `total` gives the budget for some choices, or `None` if they cannot meet it. `returns` gives the change in one choice's
/// return from its usual amount to another, in each draw.
pub fn split(
    mut choices: Vec<Choice>,
    usual: &[Money],
    total: impl Fn(&Optimiser) -> Option<Money>,
    mut returns: impl FnMut(usize, Money) -> Vec<f64>,
) -> Option<Vec<Advised>> {
    let best = |choices: &[Choice]| {
        let optimiser = Optimiser::new(choices);
        total(&optimiser).map(|total| optimiser.split(total))
    };
    let (mut amounts, mut moves) = (best(&choices)?, vec![Move::default(); choices.len()]);
    let (mut notes, mut is_tried) = (vec![None; choices.len()], vec![false; choices.len()]);
    let mut max_at_once = usize::MAX;
    loop {
        for (index, own) in moves.iter_mut().enumerate() {
            let spend = (amounts[index] - usual[index]).to_f64();
            if spend != own.spend {
                *own = Move { spend, returns: if spend == 0.0 { Vec::new() } else { returns(index, amounts[index]) } };
            }
        }
        let is_doubtful = |&(chance, index): &(f64, usize)| chance < MIN_CHANCE && !is_tried[index];
        let mut doubtful: Vec<(f64, usize)> = chances(&moves).into_iter().zip(0..).filter(is_doubtful).collect();
        if doubtful.is_empty() {
            break;
        }
        doubtful.sort_by(|a, b| a.0.total_cmp(&b.0));
        doubtful.truncate(doubtful.len().div_ceil(8).min(max_at_once));
        let mut held = choices.clone();
        doubtful.iter().for_each(|&(_, index)| held[index] = held[index].held_at(usual[index]));
        if let Some(replanned) = best(&held) {
            for &(chance, index) in &doubtful {
                notes[index] = Some(unlikely(&moves[index], chance));
            }
            (choices, amounts) = (held, replanned);
        } else if doubtful.len() > 1 {
            max_at_once = doubtful.len() / 2;
        } else {
            is_tried[doubtful[0].1] = true;
        }
    }
    let advised = |(index, note): (usize, Option<String>)| {
        let is_left = amounts[index] == usual[index] && choices[index].can_move();
        let note = note.or_else(|| is_left.then(|| "held, as no move to or from it is likely to pay".into()));
        Advised { amount: amounts[index], note }
    };
    Some(notes.into_iter().enumerate().map(advised).collect())
}

fn unlikely(own: &Move, chance: f64) -> String {
    let [chance, bar] = [(chance * 100.0).floor() / 100.0, MIN_CHANCE].map(words::percent);
    let verb = if own.spend > 0.0 { "raise" } else { "cut" };
    format!("held, as a {verb} would pay with a chance of only {chance}, and a move needs {bar}")
}
