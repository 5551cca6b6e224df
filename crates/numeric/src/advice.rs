//! The rule that every budget plan meets: money moves only where that is likely to pay.

use std::collections::BTreeMap;

use crate::optimiser::{Choice, Optimiser};
use crate::statistics::mean;
use marketkit_core::money::{self, CENT, Money};
use marketkit_core::words;

/// The chance with which a channel's or a campaign's move must pay.
pub const MIN_CHANCE: f64 = 0.65;

/// Brand search reaches people who were about to buy, so its spend follows demand. These are
/// patterns for [`is_among`].
pub const BRAND: [&str; 9] = [
    "brand",
    "branded",
    "brandsearch",
    "!non brand*",
    "!no brand*",
    "!ex* brand*",
    "!without brand*",
    "!brand awareness",
    "!brand video",
];
/// So do retargeting and affiliates.
pub const HARVESTING: [&str; 9] = [
    "retarget*",
    "re target*",
    "remarket*",
    "rmkt",
    "abandon*",
    "affiliate*",
    "coupon*",
    "voucher*",
    "cashback",
];

/// The default patterns for channels and campaigns whose spend follows demand.
pub fn follows_demand() -> Vec<String> {
    BRAND
        .into_iter()
        .chain(HARVESTING)
        .map(String::from)
        .collect()
}

/// Whether `name` has the words of one of `patterns`, in which a `*` stands for any letters. The
/// last pattern that fits decides, and one with `!` before it says no.
pub fn is_among(name: &str, patterns: &[String]) -> bool {
    let own = words::split(name);
    let fits = |pattern: &&String| {
        let wanted: Vec<&str> = pattern
            .split([' ', '_', '-'])
            .filter(|word| !word.is_empty())
            .collect();
        let is_wanted = |words: &[String]| {
            wanted
                .iter()
                .zip(words)
                .all(|(wanted, word)| words::is_named(wanted, word))
        };
        !wanted.is_empty()
            && (own.windows(wanted.len()).any(is_wanted) || words::is_named(pattern, name))
    };
    patterns
        .iter()
        .rfind(fits)
        .is_some_and(|pattern| !pattern.starts_with('!'))
}

/// What a plan may do with a channel or a campaign.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freedom {
    /// It moves where that is likely to pay.
    Free,
    /// Its return is in doubt. It bears its part of a cut, and gets no more than the limits on all
    /// force on it.
    Doubted,
    /// Its return is not known, so it stays whatever the budget.
    Fixed,
}

/// What one of them gets before any move, and its limits.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Before any move.
    pub usual: Money,
    /// Its lower limit.
    pub min_spend: Money,
    /// Its upper limit.
    pub max_spend: Money,
}

/// Rounded to the nearest cent.
pub fn in_cents(amount: f64) -> Money {
    Money(money::divide_rounding(Money::from_f64(amount).0, CENT) * CENT)
}

/// For each of today's amounts: its room under a budget of `total`, within `max_change` of its part
/// under today's mix.
pub fn rooms(today: &[(Money, Freedom)], total: Money, max_change: f64) -> Vec<Room> {
    let sum = |freedom: Freedom| {
        today
            .iter()
            .filter(|own| own.1 == freedom)
            .map(|own| own.0)
            .sum::<Money>()
    };
    let (free, doubted) = (sum(Freedom::Free), sum(Freedom::Doubted));
    let rest = (total - sum(Freedom::Fixed)).max(Money(0));
    let scale = rest.share_of(free + doubted).unwrap_or(1.0);
    let (lowest, highest) = (
        scale * (1.0 - max_change).max(0.0),
        scale * (1.0 + max_change),
    );
    let times = |amount: Money, factor: f64| {
        if factor == 1.0 {
            amount
        } else {
            in_cents(amount.to_f64() * factor)
        }
    };
    // A cent for each keeps rounding from putting the budget out of reach.
    let spare = times(free, highest) - Money(CENT * today.len() as i128);
    let forced = (rest - spare).share_of(doubted).unwrap_or(0.0).max(lowest);
    let of_doubted = if scale <= 1.0 {
        scale
    } else {
        forced.clamp(1.0, scale)
    };
    let of_free = (rest - times(doubted, of_doubted))
        .share_of(free)
        .unwrap_or(1.0);
    let scaled = |&(amount, freedom): &(Money, Freedom)| match freedom {
        Freedom::Free => times(amount, of_free),
        Freedom::Doubted => times(amount, of_doubted),
        Freedom::Fixed => amount,
    };
    let mut usual: Vec<Money> = today.iter().map(scaled).collect();
    let left = total - usual.iter().copied().sum();
    let movable = (0..today.len()).filter(|&index| today[index].1 != Freedom::Fixed && rest.0 > 0);
    if let Some(largest) =
        movable.max_by_key(|&index| (today[index].1 == Freedom::Free, usual[index]))
    {
        usual[largest] += left;
    }
    let room = |(&(amount, freedom), usual): (&(Money, Freedom), Money)| match freedom {
        Freedom::Free => {
            let [min_spend, max_spend] =
                [lowest, highest].map(|factor| Money::from_f64(amount.to_f64() * factor).0);
            let (min_spend, max_spend) = (
                Money((min_spend + CENT - 1) / CENT * CENT),
                Money(max_spend / CENT * CENT),
            );
            Room {
                usual,
                min_spend: min_spend.min(usual),
                max_spend: max_spend.max(usual),
            }
        }
        _ => Room {
            usual,
            min_spend: usual,
            max_spend: usual,
        },
    };
    today.iter().zip(usual).map(room).collect()
}

/// The note on one for which no move was considered, for this `reason`.
pub fn held_note(reason: &str, is_unchanged: bool) -> String {
    format!(
        "{}, as {reason}",
        if is_unchanged {
            "held"
        } else {
            "changed only as far as the budget and the limits require"
        }
    )
}

/// The test that would show what a channel or campaign adds, where its spend follows demand.
pub const SETTLING_TEST: &str =
    "pause it in some regions, or for a random holdout, and compare total sales";

/// The finding on `names`, which get no more since their spend follows demand. `witnesses` are what
/// gives them their credit.
pub fn held_for_demand(names: Vec<String>, witnesses: &str) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!(
            "The plan gives no more to {}: such ads reach people who were about to buy, so the {witnesses} overstate what they add. To find out, {SETTLING_TEST}.",
            words::short_list(names, 5)
        )
    })
}

/// A plan was followed where spend is within 10% of it.
pub fn was_followed(spend: f64, planned: f64) -> bool {
    (spend - planned).abs() <= 0.1 * planned
}

/// Adds `plan` to the last 100 `plans`, which are by their first day. A run for a past day does not
/// change what was planned then.
pub fn keep_plan<T>(plans: &mut BTreeMap<i32, T>, start: i32, plan: T) {
    if !plans.contains_key(&start) || plans.keys().next_back() == Some(&start) {
        plans.insert(start, plan);
    }
    while plans.len() > 100 {
        plans.pop_first();
    }
}

/// A change in one channel's spend, from its part of the budget under today's mix.
#[derive(Clone, Debug, Default)]
pub struct Move {
    /// Negative for a cut.
    pub spend: f64,
    /// The change in its return, in each draw.
    pub returns: Vec<f64>,
}

/// For each of `moves`, the chance that it pays: that a unit brings more there than where the plan
/// takes it from, or less than where the plan puts it. New money must bring more than `break_even`
/// a unit, where the plan chooses its own total. Any other move with none the other way has a
/// chance of 1, since the budget or the target asks for it.
pub fn chances(moves: &[Move], break_even: Option<f64>) -> Vec<f64> {
    let per_unit = |sign: f64| {
        let side = || moves.iter().filter(move |own| own.spend * sign > 0.0);
        let (spend, mut sums) = (side().map(|own| own.spend).sum::<f64>(), Vec::new());
        for own in side() {
            sums.resize(own.returns.len().max(sums.len()), 0.0);
            sums.iter_mut()
                .zip(&own.returns)
                .for_each(|(sum, gain)| *sum += gain / spend);
        }
        sums
    };
    let (of_raises, mut of_cuts) = (per_unit(1.0), per_unit(-1.0));
    if let Some(break_even) = break_even.filter(|_| of_cuts.is_empty()) {
        of_cuts = vec![break_even; of_raises.len()];
    }
    let chance = |own: &Move| {
        let others = if own.spend > 0.0 {
            &of_cuts
        } else {
            &of_raises
        };
        let pays = own
            .returns
            .iter()
            .zip(others)
            .map(|(gain, price)| f64::from(*gain > price * own.spend));
        if own.spend == 0.0 || others.is_empty() {
            1.0
        } else {
            mean(pays)
        }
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

/// The best split in which every move from the `usual` amounts is likely to pay. The least likely
/// moves are held and the rest planned again, until all pass or limits leave no other way.
///
/// `total` gives the budget for some choices, or `None` if they cannot meet it. `returns` gives the
/// change in one choice's return from its usual amount to another, in each draw. `break_even` is
/// that of [`chances`].
pub fn split(
    mut choices: Vec<Choice>,
    usual: &[Money],
    break_even: Option<f64>,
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
                *own = Move {
                    spend,
                    returns: if spend == 0.0 {
                        Vec::new()
                    } else {
                        returns(index, amounts[index])
                    },
                };
            }
        }
        let is_doubtful = |&(chance, index): &(f64, usize)| chance < MIN_CHANCE && !is_tried[index];
        let mut doubtful: Vec<(f64, usize)> = chances(&moves, break_even)
            .into_iter()
            .zip(0..)
            .filter(is_doubtful)
            .collect();
        if doubtful.is_empty() {
            break;
        }
        doubtful.sort_by(|a, b| a.0.total_cmp(&b.0));
        doubtful.truncate(doubtful.len().div_ceil(8).min(max_at_once));
        let mut held = choices.clone();
        doubtful
            .iter()
            .for_each(|&(_, index)| held[index] = held[index].held_at(usual[index]));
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
        let note = note.or_else(|| {
            is_left.then(|| {
                "held at its part of the budget, as no move to or from it is likely to pay".into()
            })
        });
        Advised {
            amount: amounts[index],
            note,
        }
    };
    Some(notes.into_iter().enumerate().map(advised).collect())
}

fn unlikely(own: &Move, chance: f64) -> String {
    let [chance, needed] = [(chance * 100.0).floor() / 100.0, MIN_CHANCE].map(words::percent);
    let verb = if own.spend > 0.0 { "raise" } else { "cut" };
    format!(
        "held at its part of the budget, as a {verb} would pay with a chance of only {chance}, and a move needs {needed}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_that_is_not_likely_to_pay_is_held_and_the_rest_planned_again() {
        // What a unit brings in each of ten draws. The second has the best mean, but beats the
        // third in only four.
        let draws = [
            [2.0; 10],
            [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 9.0, 9.0, 9.0, 9.0],
            [1.0; 10],
        ];
        let money = Money::from_f64;
        let choice = |own: &[f64; 10]| {
            let mean = own.iter().sum::<f64>() / 10.0;
            Choice::new(money(90.0), money(110.0), 2, |spends| {
                spends.iter().map(|spend| spend * mean).collect()
            })
        };
        let total = |splits: &Optimiser| {
            splits
                .range()
                .contains(&money(300.0))
                .then_some(money(300.0))
        };
        let returns = |index: usize, spend: Money| {
            draws[index]
                .map(|each| each * (spend.to_f64() - 100.0))
                .into()
        };
        let plan = split(
            draws.iter().map(choice).collect(),
            &[money(100.0); 3],
            None,
            total,
            returns,
        )
        .unwrap();
        assert_eq!(
            plan.iter().map(|own| own.amount).collect::<Vec<_>>(),
            [110.0, 100.0, 90.0].map(money)
        );
        assert!(
            plan[1]
                .note
                .as_ref()
                .unwrap()
                .contains("a raise would pay with a chance of only 40%")
        );
        assert!(plan[0].note.is_none() && plan[2].note.is_none());
    }

    #[test]
    fn a_doubted_channel_bears_a_cut_and_gets_only_what_the_limits_force_on_it() {
        let today = [Freedom::Free, Freedom::Doubted, Freedom::Fixed]
            .map(|freedom| (Money::from_f64(100.0), freedom));
        let usual = |total: f64| {
            rooms(&today, Money::from_f64(total), 0.3)
                .iter()
                .map(|room| room.usual.to_f64())
                .collect::<Vec<_>>()
        };
        assert_eq!(usual(200.0), [50.0, 50.0, 100.0]);
        assert_eq!(usual(340.0), [140.0, 100.0, 100.0]);
        // Each one's part is 200, so the free one can take 260.
        assert!(
            (usual(500.0)[1] - 140.0).abs() < 0.05 && usual(500.0).iter().sum::<f64>() == 500.0
        );
    }

    #[test]
    fn brand_and_retargeting_are_known_by_rules() {
        let follows = |name: &str| is_among(name, &follows_demand());
        assert!(
            [
                "UK | Brand | Exact",
                "DPA_ReTargeting",
                "Affiliates",
                "Non-brand Retargeting"
            ]
            .into_iter()
            .all(follows)
        );
        assert!(
            ![
                "Non-Brand search",
                "Brand awareness",
                "Brandenburg",
                "Generic (excl. brand)"
            ]
            .into_iter()
            .any(follows)
        );
    }

    #[test]
    fn new_money_must_pay_for_itself_where_the_plan_chooses_its_total() {
        let raise = [Move {
            spend: 10.0,
            returns: vec![5.0, 9.0, 11.0, 30.0],
        }];
        assert_eq!(chances(&raise, Some(1.0)), [0.5]);
        assert_eq!(chances(&raise, Some(0.8)), [0.75]);
        assert_eq!(chances(&raise, None), [1.0]);
    }
}
