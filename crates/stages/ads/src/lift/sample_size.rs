//! How many people a test needs for `Lift` to give a verdict.

use marketkit_core::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use super::reading::{ALPHA, Looks, Reading, check_alpha};
use crate::intervals::{self, Sample};

const MAX_PEOPLE: f64 = 1e11;
const MAX_VARIANTS: u32 = 1_000;

/// The change that a test is to find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// As a share of the baseline: 0.1 takes a rate of 4% to 4.4%.
    Relative(f64),
    /// In the outcome's own units: 0.01 takes a rate of 4% to 5%.
    Absolute(f64),
}

/// Sizes a test on people that [`Lift`](crate::Lift) will read. Each answer is for daily looks, and
/// then for a single look at the end.
///
/// ```
/// use marketkit_ads::{Effect, SampleSize};
///
/// let [daily, once] = SampleSize::of_rate(0.04).people_for(Effect::Relative(0.1))?;
/// assert_eq!(once.holdout_people, 39_475);
/// assert!(daily.people > once.people);
/// # Ok::<(), marketkit_ads::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SampleSize {
    baseline: f64,
    /// `None` for a yes or no.
    deviation: Option<f64>,
    power: f64,
    alpha: f64,
    holdout_share: Option<f64>,
    variants: u32,
}

/// A test's size, and what it can find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TestSize {
    /// How it is read.
    pub looks: Looks,
    /// In all groups.
    pub people: u64,
    /// In the holdout.
    pub holdout_people: u64,
    /// In each other group.
    pub people_per_variant: u64,
    /// The change, in the outcome's own units.
    pub difference: f64,
    /// The same as a share of the baseline, unless that is 0.
    pub lift: Option<f64>,
    /// The chance that a variant with this change has the right verdict once all the people are in.
    pub power: f64,
}

impl SampleSize {
    /// For a yes or no, whose share of yes is `baseline` in the holdout.
    pub fn of_rate(baseline: f64) -> Self {
        Self {
            baseline,
            deviation: None,
            power: 0.8,
            alpha: ALPHA,
            holdout_share: None,
            variants: 1,
        }
    }

    /// For an amount, with this mean and standard deviation over all people, those with 0 included.
    pub fn of_mean(mean: f64, deviation: f64) -> Self {
        Self {
            deviation: Some(deviation),
            ..Self::of_rate(mean)
        }
    }

    /// The chance of finding the effect. Unset, 0.8.
    pub fn power(self, power: f64) -> Self {
        Self { power, ..self }
    }

    /// The chance of a false alarm in either direction, over all variants. Unset, 0.05.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// The holdout's share of all people. Unset, the groups are equal.
    pub fn holdout_share(self, share: f64) -> Self {
        Self {
            holdout_share: Some(share),
            ..self
        }
    }

    /// The number of groups besides the holdout. Unset, 1.
    pub fn variants(self, variants: u32) -> Self {
        Self { variants, ..self }
    }

    /// The fewest people that find `effect`.
    pub fn people_for(&self, effect: Effect) -> Result<[TestSize; 2]> {
        let difference = self.difference(effect)?;
        both(|looks| {
            let groups = |people: f64| self.shares().map(|share| share * people);
            let people = least(MAX_PEOPLE, |people| {
                self.power_at(groups(people), difference, looks) >= self.power
            })
            .ok_or_else(|| {
                Error::usage(
                    "no test can find so small a lift: it would need over 100 billion people",
                )
                .fix("give a larger lift")
            })?;
            Ok(self.size(groups(people).map(f64::ceil), difference, looks))
        })
    }

    /// The smallest rise that `people` in all can find.
    pub fn smallest_lift(&self, people: u64) -> Result<[TestSize; 2]> {
        self.check()?;
        let groups = self.split(people)?;
        let most = (self.deviation).map_or(1.0 - self.baseline, |deviation| 100.0 * deviation);
        both(|looks| {
            let difference = least(most, |difference| {
                self.power_at(groups, difference, looks) >= self.power
            })
            .ok_or_else(|| too_few(people))?;
            Ok(self.size(groups, difference, looks))
        })
    }

    /// The chance that `people` in all find `effect`.
    pub fn power_of(&self, people: u64, effect: Effect) -> Result<[TestSize; 2]> {
        let (difference, groups) = (self.difference(effect)?, self.split(people)?);
        both(|looks| Ok(self.size(groups, difference, looks)))
    }

    fn check(&self) -> Result<()> {
        let is_share = |value: f64| value > 0.0 && value < 1.0;
        let refuse = |cause: &str, fix: &str| Err(Error::usage(cause).fix(fix));
        match self.deviation {
            None if !is_share(self.baseline) => refuse(
                "the baseline rate must be above 0% and below 100%",
                "give the share who say yes without the campaign, such as 4%",
            ),
            Some(deviation) if !(deviation > 0.0 && (deviation + self.baseline).is_finite()) => {
                refuse(
                    "the mean must be a number, and the standard deviation above 0",
                    "take both over all people, with 0 for those who bought nothing",
                )
            }
            _ if !(0.5..1.0).contains(&self.power) => refuse(
                "the power must be at least 50% and below 100%",
                "give one such as 80%",
            ),
            _ if !self.holdout_share.is_none_or(is_share) => refuse(
                "the holdout must be above 0% and below 100% of the people",
                "give a share such as 10%",
            ),
            _ if !(1..=MAX_VARIANTS).contains(&self.variants) => refuse(
                "a test has from 1 to 1,000 variants",
                "count the groups besides the holdout",
            ),
            _ => check_alpha(self.alpha),
        }
    }

    fn difference(&self, effect: Effect) -> Result<f64> {
        self.check()?;
        let difference = match effect {
            Effect::Relative(lift) => lift * self.baseline.abs(),
            Effect::Absolute(difference) => difference,
        };
        if difference == 0.0 || !difference.is_finite() {
            return Err(Error::usage("the lift must change the baseline").fix(
                "give the smallest change that would matter; for a mean of 0, an absolute one",
            ));
        }
        let changed = self.baseline + difference;
        if self.deviation.is_none() && !(0.0..=1.0).contains(&changed) {
            return Err(Error::usage(format!(
                "that lift would take the rate to {}%",
                words::figure(100.0 * changed)
            ))
            .fix("give one that leaves it between 0% and 100%"));
        }
        Ok(difference)
    }

    /// Of one variant, and of the holdout.
    fn shares(&self) -> [f64; 2] {
        let variants = f64::from(self.variants);
        let held = self.holdout_share.unwrap_or(1.0 / (variants + 1.0));
        [(1.0 - held) / variants, held]
    }

    fn split(&self, people: u64) -> Result<[f64; 2]> {
        let own = (self.shares()[0] * people as f64 + 1e-6).floor();
        let held = people as f64 - own * f64::from(self.variants);
        (own.min(held) >= 2.0)
            .then_some([own, held])
            .ok_or_else(|| too_few(people))
    }

    /// The sums that `count` people are expected to have. An amount is measured from the baseline
    /// in standard deviations, which keeps its squares exact.
    fn expected(&self, count: f64, difference: f64) -> Sample {
        let (total, squares) = match self.deviation {
            None => (
                count * (self.baseline + difference),
                count * (self.baseline + difference),
            ),
            Some(deviation) => {
                let mean = difference / deviation;
                (count * mean, count - 1.0 + count * mean * mean)
            }
        };
        Sample {
            count,
            total,
            squares,
        }
    }

    fn power_at(&self, [own, held]: [f64; 2], difference: f64, looks: Looks) -> f64 {
        let groups = [self.expected(own, difference), self.expected(held, 0.0)];
        let reading = Reading {
            groups,
            is_flag: self.deviation.is_none(),
            alpha: self.alpha,
            variants: self.variants as usize,
        };
        let Some(margin) = reading.margin(looks).filter(|_| own.min(held) >= 2.0) else {
            return 0.0;
        };
        let known = |own: &Sample| own.mean() * (1.0 - own.mean()) / own.count;
        let error = match self.deviation {
            None => groups.iter().map(known).sum::<f64>().sqrt(),
            Some(_) => reading.error(),
        };
        let excess = (reading.difference().abs() - margin) / error;
        // A shifted t is close to the noncentral one, and matters only for small groups.
        match intervals::welch(groups[0], groups[1]) {
            Some(t) if !reading.is_flag && t.freedom() < 1e4 => t.cdf(excess),
            _ => Normal::standard().cdf(excess),
        }
    }

    fn size(&self, groups: [f64; 2], difference: f64, looks: Looks) -> TestSize {
        let [own, held] = groups.map(|people| people as u64);
        TestSize {
            looks,
            people: held + own * u64::from(self.variants),
            holdout_people: held,
            people_per_variant: own,
            difference,
            lift: (self.baseline != 0.0).then(|| difference / self.baseline.abs()),
            power: self.power_at(groups, difference, looks),
        }
    }
}

impl TestSize {
    /// The days until all its people are in.
    pub fn days(&self, people_per_day: u64) -> u64 {
        self.people.div_ceil(people_per_day.max(1))
    }

    /// A row for each of `sizes`, with estimates to four digits, and `days` where `people_per_day`
    /// is known.
    pub fn table(sizes: &[Self], people_per_day: Option<u64>) -> Result<DataFrame> {
        let counts = |name: &str, of: &dyn Fn(&Self) -> u64| {
            frame::integer_column(name, sizes.iter().map(|size| of(size) as i64))
        };
        let estimates = |name: &str, of: fn(&Self) -> Option<f64>| {
            let rounded = |size| format!("{:.3e}", of(size)?).parse::<f64>().ok();
            frame::float_column(name, sizes.iter().map(rounded))
        };
        let mut columns = vec![
            frame::text_column("looks", sizes.iter().map(|size| size.looks.label())),
            counts("people", &|size| size.people),
            counts("holdout_people", &|size| size.holdout_people),
            counts("people_per_variant", &|size| size.people_per_variant),
            estimates("lift", |size| size.lift),
            estimates("difference", |size| Some(size.difference)),
            estimates("power", |size| Some(size.power)),
        ];
        columns.extend(people_per_day.map(|daily| counts("days", &|size| size.days(daily))));
        Ok(DataFrame::new_infer_height(columns)?)
    }
}

fn both(size: impl Fn(Looks) -> Result<TestSize>) -> Result<[TestSize; 2]> {
    Ok([size(Looks::Daily)?, size(Looks::Once)?])
}

fn too_few(people: u64) -> Error {
    Error::usage(format!(
        "a test of {} is too small to find any lift",
        words::people(people as usize)
    ))
    .fix("give more people, or make the groups more equal")
}

/// The least value up to `most` that is enough, by bisection.
fn least(most: f64, is_enough: impl Fn(f64) -> bool) -> Option<f64> {
    let (mut low, mut high) = (0.0, most);
    for _ in 0..80 {
        let middle = f64::midpoint(low, high);
        *(if is_enough(middle) {
            &mut high
        } else {
            &mut low
        }) = middle;
    }
    is_enough(high).then_some(high)
}
