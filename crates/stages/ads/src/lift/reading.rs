//! The rule behind a verdict. `Lift` applies it to a test's results, and `SampleSize` to the
//! results that a planned test is expected to have.

use marketkit_core::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::intervals::{self, Bounds, Sample};

pub(super) const ALPHA: f64 = 0.05;
/// The variance of the mixture, for differences in standard deviations of the outcome. It makes the
/// sequence tightest at 3,300 people in two equal groups, and a fifth wider at 100 times as many.
const MIXTURE_VARIANCE: f64 = 0.01;

/// How often a test is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Looks {
    /// As often as you like, and you may stop at any verdict.
    #[default]
    Daily,
    /// Once, at an end that was fixed beforehand.
    Once,
}

impl Looks {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Daily => "daily",
            Self::Once => "once",
        }
    }
}

pub(super) fn check_alpha(alpha: f64) -> Result<()> {
    (1e-6..=0.5).contains(&alpha).then_some(()).ok_or_else(|| {
        Error::usage("`alpha` is the chance of a false alarm, above 0 and at most a half")
            .fix("give one such as 0.05")
            .about("alpha")
    })
}

/// One group against its holdout.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub groups: [Sample; 2],
    pub is_flag: bool,
    pub alpha: f64,
    /// The groups that are compared with this holdout. They share `alpha` (Bonferroni).
    pub variants: usize,
}

impl Reading {
    pub fn difference(self) -> f64 {
        self.groups[0].mean() - self.groups[1].mean()
    }

    /// The standard error of the difference, from each group's own variance.
    pub fn error(self) -> f64 {
        (self.groups[0].variance() + self.groups[1].variance()).sqrt()
    }

    /// The size of a single group whose mean is as precise as the difference.
    fn effective_people(self) -> f64 {
        (self.groups[0].count.recip() + self.groups[1].count.recip()).recip()
    }

    /// The standard error if both groups are one population.
    fn pooled_error(self) -> f64 {
        let [a, b] = self.groups;
        let count = a.count + b.count;
        let variance = (a.squares + b.squares) / count - ((a.total + b.total) / count).powi(2);
        (variance.max(0.0) / self.effective_people()).sqrt()
    }

    /// Early on, a small group with hardly a buyer makes one of the two errors far too small.
    fn sequence_error(self) -> f64 {
        self.error().max(self.pooled_error())
    }

    fn information(self) -> f64 {
        MIXTURE_VARIANCE * self.effective_people()
    }

    /// How far from 0 the difference must be for a verdict. `None` where nothing varies.
    ///
    /// For daily looks it is the normal mixture boundary (Robbins 1970) with an estimated variance:
    /// the asymptotic confidence sequence of Waudby-Smith and others (2024).
    pub fn margin(self, looks: Looks) -> Option<f64> {
        let alpha = self.alpha / self.variants as f64;
        let [a, b] = self.groups;
        let margin = match looks {
            Looks::Daily => {
                let r = self.information();
                ((1.0 + r.recip()) * (r.ln_1p() - 2.0 * alpha.ln())).sqrt() * self.sequence_error()
            }
            Looks::Once if self.is_flag => {
                Normal::standard().inverse_cdf(1.0 - alpha / 2.0) * self.pooled_error()
            }
            Looks::Once => {
                intervals::t_quantile(intervals::welch(a, b)?, 1.0 - alpha / 2.0) * self.error()
            }
        };
        (margin > 0.0 && a.count.min(b.count) > 1.0).then_some(margin)
    }

    pub fn difference_bounds(self, looks: Looks) -> Option<Bounds> {
        let margin = self.margin(looks)?;
        Some((self.difference() - margin, self.difference() + margin))
    }

    /// Of the ratio less 1, as many of its own standard errors wide as the difference's.
    pub fn lift_bounds(self, looks: Looks) -> Option<Bounds> {
        let [a, b] = self.groups;
        let errors = Some(self.margin(looks)? / self.error()).filter(|own| own.is_finite())?;
        intervals::ratio_of_means(a, b, errors)
    }

    /// The lowest `alpha` at which daily looks give a verdict today.
    pub fn anytime_p_value(self) -> Option<f64> {
        self.margin(Looks::Daily)?;
        let (r, z) = (
            self.information(),
            self.difference() / self.sequence_error(),
        );
        let likelihood_ratio = (z * z * r / (1.0 + r) / 2.0).exp() / (1.0 + r).sqrt();
        Some((self.variants as f64 / likelihood_ratio).min(1.0))
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_distr::{Binomial, LogNormal};
    use rand_xoshiro::Xoshiro256PlusPlus as Random;

    use super::*;
    use crate::SampleSize;

    /// Adds `people`, and buyers drawn from `at_risk`. With `spread`, each spends a log-normal amount.
    fn add(
        own: &mut Sample,
        [people, at_risk]: [u64; 2],
        (rate, spread): (f64, f64),
        random: &mut Random,
    ) {
        own.count += people as f64;
        for _ in 0..random.sample(Binomial::new(at_risk, rate).unwrap()) {
            let value = random.sample(LogNormal::new(0.0, spread).unwrap());
            own.total += value;
            own.squares += value * value;
        }
    }

    fn has_verdict(groups: [Sample; 2], is_flag: bool, variants: usize, looks: Looks) -> bool {
        let reading = Reading {
            groups,
            is_flag,
            alpha: ALPHA,
            variants,
        };
        (reading.margin(looks)).is_some_and(|margin| reading.difference().abs() > margin)
    }

    #[test]
    fn ninety_daily_looks_at_no_effect_keep_the_error_rate() {
        const TESTS: usize = 1_000;
        let random = &mut Random::seed_from_u64(1);
        for (case, sizes, outcome, arrive_daily) in [
            ("equal groups", [200, 200], (0.05, 0.0), true),
            ("rare, small holdout", [950, 50], (0.002, 0.0), true),
            ("skewed revenue", [450, 50], (0.02, 1.5), true),
            ("one send, late buyers", [1_650, 1_650], (0.002, 0.0), false),
        ] {
            let mut alarms = [0, 0];
            for _ in 0..TESTS {
                let (mut groups, mut alarmed) = ([Sample::default(); 2], [false; 2]);
                for day in 0..90 {
                    for (own, size) in groups.iter_mut().zip(sizes) {
                        let people = match arrive_daily || day == 0 {
                            true => [size, size],
                            false => [0, size - own.total as u64],
                        };
                        add(own, people, outcome, random);
                    }
                    for (own, looks) in alarmed.iter_mut().zip([Looks::Daily, Looks::Once]) {
                        *own = *own || has_verdict(groups, outcome.1 == 0.0, 1, looks);
                    }
                }
                alarms = [0, 1].map(|rule| alarms[rule] + usize::from(alarmed[rule]));
            }
            println!("{case}: {alarms:?} false alarms in {TESTS}");
            assert!(alarms[0] <= TESTS / 20, "{case}: {alarms:?}");
            assert!(alarms[1] >= TESTS / 4, "{case}: {alarms:?}");
        }
    }

    #[test]
    fn a_test_of_the_planned_size_has_the_planned_power() {
        const TESTS: usize = 2_000;
        let random = &mut Random::seed_from_u64(2);
        for (holdout, variants) in [(0.5, 1), (0.1, 1), (0.25, 3)] {
            let test = SampleSize::of_rate(0.04)
                .holdout_share(holdout)
                .variants(variants);
            for size in test.people_for(crate::Effect::Relative(0.5)).unwrap() {
                let found = (0..TESTS).filter(|_| {
                    let planned = [(size.people_per_variant, 0.06), (size.holdout_people, 0.04)];
                    let groups = planned.map(|(people, rate)| {
                        let total = random.sample(Binomial::new(people, rate).unwrap()) as f64;
                        Sample {
                            count: people as f64,
                            total,
                            squares: total,
                        }
                    });
                    has_verdict(groups, true, variants as usize, size.looks)
                });
                let power = found.count() as f64 / TESTS as f64;
                println!("{size:?}: {power}");
                assert!((power - 0.8).abs() < 0.04, "{size:?}: {power}");
            }
        }
    }
}
