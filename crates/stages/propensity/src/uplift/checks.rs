//! Whether a feature was known before the treatment, and is alike in both groups.
//!
//! A feature that differs between random groups comes from after the treatment. But it also
//! differs where the groups are not random, so it is only put down to the first with more evidence.

use marketkit_core::prelude::*;
use marketkit_numeric::statistics;
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::arms::says_no;
use crate::encoding::{Feature, Values};
use crate::examples::{Example, rows_of};
use crate::model::MAX_TRAINING_ROWS;
use crate::ranking::alone;

/// The chance that some feature of two random groups is called unlike.
const FALSE_ALARMS: f64 = 0.001;
/// A feature that looks like an outcome needs only this p-value to be taken for one.
const SUSPECT_BELOW: f64 = 0.05;
/// How the words in the names of outcomes start.
const OUTCOME_STEMS: &str = "open click visit conver purchas bought order spend spent revenue sales redeem \
    redemp respon unsub optout consent churn retain renew after";
const EARLIER_WORDS: &str = "before pre prior past previous prev last history historic historical since ago \
    lifetime first baseline avg average";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Used,
    /// With the evidence.
    After(&'static str),
    Unlike,
    /// With the reason.
    Unused(&'static str),
}

pub(super) struct Check {
    pub feature: String,
    pub verdict: Verdict,
    /// The chance of random groups that differ so much in it.
    pub p_value: Option<f64>,
}

/// A test's people. An example's yes is being treated.
pub(super) struct Test<'a> {
    pub people: &'a [Example],
    pub outcomes: &'a [f64],
    /// How many features are checked.
    pub features: usize,
}

impl Test<'_> {
    /// A feature that `is_trusted` is known to come from before the treatment.
    pub fn check(&self, feature: &Feature, is_trusted: bool) -> Check {
        let p_value = self.balance(feature);
        let evidence = (!is_trusted).then(|| self.sign_of_after(feature, p_value));
        Check {
            feature: feature.name.clone(),
            verdict: match evidence.flatten() {
                Some(evidence) => Verdict::After(evidence),
                None if self.is_unlike(p_value) => Verdict::Unlike,
                None => Verdict::Used,
            },
            p_value: Some(p_value),
        }
    }

    fn is_unlike(&self, p_value: f64) -> bool {
        p_value < FALSE_ALARMS / self.features as f64
    }

    /// Pearson's test on its categories or tenths, and for numbers also a test of a trend over them.
    fn balance(&self, feature: &Feature) -> f64 {
        let mut counts: Vec<[f64; 2]> = Vec::new();
        for (group, person) in (feature.groups(&rows_of(self.people)).into_iter()).zip(self.people)
        {
            counts.resize(counts.len().max(group + 1), [0.0; 2]);
            counts[group][0] += 1.0;
            counts[group][1] += f64::from(person.is_yes);
        }
        let all = self.people.len() as f64;
        let share = counts.iter().map(|own| own[1]).sum::<f64>() / all;
        let variance = share * (1.0 - share);
        let tail = |squares: f64, freedom: usize| match ChiSquared::new(freedom as f64) {
            Ok(chi) if squares.is_finite() && squares > 0.0 => chi.sf(squares),
            _ => 1.0,
        };
        // The test fails for a group in which the smaller arm expects few people.
        counts.retain(|own| own[0] * share.min(1.0 - share) >= 5.0);
        let excess = |own: &[f64; 2]| own[1] - share * own[0];
        let rest = counts.iter().fold([all, share * all], |rest, own| {
            [rest[0] - own[0], rest[1] - own[1]]
        });
        let (mut below, mut trend, mut spread) = (0.0, 0.0, 0.0);
        for own in &counts {
            let rank = below + own[0] / 2.0 - (all - rest[0]) / 2.0;
            (trend, spread) = (trend + rank * excess(own), spread + rank * rank * own[0]);
            below += own[0];
        }
        counts.extend((rest[0] * share.min(1.0 - share) >= 5.0).then_some(rest));
        let squares = counts
            .iter()
            .map(|own| excess(own).powi(2) / (variance * own[0]));
        let pearson = tail(squares.sum(), counts.len().saturating_sub(1));
        match feature.values {
            Values::Numbers(_) if counts.len() > 2 => {
                (2.0 * pearson.min(tail(trend * trend / (variance * spread), 1))).min(1.0)
            }
            _ => pearson,
        }
    }

    fn sign_of_after(&self, feature: &Feature, p_value: f64) -> Option<&'static str> {
        // By whether the feature has a value, and then by the group or by having an outcome.
        let (mut by_group, mut by_outcome) = ([[0.0_f64; 2]; 2], [[0.0_f64; 2]; 2]);
        for person in self.people {
            let has_value = usize::from(!is_blank(feature, person.row));
            by_group[has_value][usize::from(person.is_yes)] += 1.0;
            by_outcome[has_value][usize::from(self.outcomes[person.row] != 0.0)] += 1.0;
        }
        // Whether a cell has under a fiftieth of the ten or more people that chance would give it.
        let is_empty = |counts: [[f64; 2]; 2], row: usize, column: usize| {
            let expected = (counts[row][0] + counts[row][1])
                * (counts[0][column] + counts[1][column])
                / self.people.len() as f64;
            expected >= 10.0 && counts[row][column] < expected / 50.0
        };
        let name = words::split(&feature.name);
        let has_word = |fits: fn(&str, &str) -> bool, known: &str| {
            (name.iter()).any(|word| known.split_whitespace().any(|own| fits(word, own)))
        };
        let is_earlier = has_word(|word, own| word == own, EARLIER_WORDS);
        let differs = p_value < SUSPECT_BELOW;
        Some(match () {
            () if is_named_after(&name) => "its name says so",
            () if is_empty(by_outcome, 1, 0) => "only people with the outcome have it",
            () if is_earlier => return None,
            () if is_empty(by_group, 1, 0) => "only the treated have it",
            () if self.is_unlike(p_value) && self.restates_group(feature) => {
                "it only says which group someone is in"
            }
            () if differs && is_empty(by_outcome, 0, 1) => "nobody has the outcome without it",
            () if differs && has_word(|word, own| word.starts_with(own), OUTCOME_STEMS) => {
                "it is named like an outcome, and differs between the groups"
            }
            () if self.foretells(feature) > if differs { 0.9 } else { 0.98 } => {
                "it gives the outcome away"
            }
            () => return None,
        })
    }

    fn restates_group(&self, feature: &Feature) -> bool {
        let mut first = [None; 2];
        self.people.iter().all(|person| {
            let value = feature.order(person.row).to_bits();
            *first[usize::from(person.is_yes)].get_or_insert(value) == value
        })
    }

    /// Its AUC for an outcome above the median, or for a yes.
    fn foretells(&self, feature: &Feature) -> f64 {
        let people = &self.people[..self.people.len().min(MAX_TRAINING_ROWS / 10)];
        let outcomes = || people.iter().map(|person| self.outcomes[person.row]);
        let median = statistics::median(outcomes());
        let has_higher = outcomes().any(|outcome| outcome > median);
        let is_high = |outcome: f64| outcome > median || (!has_higher && outcome == median);
        let examples = Vec::from_iter(
            (people.iter().zip(outcomes())).map(|(own, outcome)| own.saying(is_high(outcome))),
        );
        if crate::examples::are_enough(&examples) {
            alone(feature, &examples).auc
        } else {
            0.5
        }
    }
}

/// Such as `spend_after` and `post_test_visits`, but not `post_code` or `days_after_signup`.
fn is_named_after(name: &[String]) -> bool {
    matches!(
        Vec::from_iter(name.iter().map(String::as_str))[..],
        [.., "after" | "afterwards"]
            | [
                ..,
                "after" | "post",
                "test" | "treatment" | "campaign" | "send"
            ]
            | ["post", "test" | "treatment" | "campaign" | "period", ..]
    )
}

fn is_blank(feature: &Feature, row: usize) -> bool {
    match &feature.values {
        Values::Numbers(numbers) => numbers[row] == 0.0 || numbers[row].is_nan(),
        Values::Texts(texts) => says_no(texts.name(row)),
    }
}

impl Check {
    pub fn unused(feature: &str, reason: &'static str) -> Self {
        Self {
            feature: feature.into(),
            verdict: Verdict::Unused(reason),
            p_value: None,
        }
    }

    /// `feature`, `verdict`, `reason` and `p_value`.
    pub fn table(checks: &[Self]) -> Result<DataFrame> {
        let told = || {
            checks.iter().map(|check| match check.verdict {
                Verdict::Used => ("used", None),
                Verdict::After(evidence) => ("from after the treatment", Some(evidence)),
                Verdict::Unlike => ("differs between the groups", None),
                Verdict::Unused(reason) => ("not used", Some(reason)),
            })
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("feature", checks.iter().map(|check| &check.feature)),
            frame::text_column("verdict", told().map(|own| own.0)),
            frame::optional_text_column("reason", told().map(|own| own.1)),
            frame::float_column("p_value", checks.iter().map(|check| check.p_value)),
        ])?)
    }
}
