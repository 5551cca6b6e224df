//! What a campaign caused: the difference between the people who got it and a holdout who did not.

mod before;
mod findings;
mod groups;
mod reading;
mod sample_size;

use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

use crate::intervals::{self, Bounds, Contrast, Sample};
pub use groups::Lift;
use groups::{Group, Split, Test};
pub use reading::Looks;
use reading::Reading;
pub use sample_size::{Effect, SampleSize, TestSize};

/// Each campaign's groups and their outcomes, from [`Lift::measure`].
#[derive(Clone, Debug)]
pub struct Measured {
    tests: Vec<(Test, Option<Split>)>,
    /// Each with whether it is a yes or no.
    outcomes: Vec<(String, bool)>,
    looks: Looks,
    alpha: f64,
}

/// One group against its holdout, on one outcome.
struct Comparison<'a> {
    group: &'a Group,
    outcome: &'a (String, bool),
    own: Sample,
    held: Sample,
    /// The share of the variance that is taken away by allowing for their past.
    variance_reduction: Option<f64>,
    contrast: Contrast,
    reading: Reading,
    looks: Looks,
    /// The lowest chance, over the values from before, of groups as different as these.
    before_p_value: Option<f64>,
    split: &'a Split,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    BrokenSplit,
    DifferedBefore,
    Higher,
    Lower,
    Unclear,
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Self::BrokenSplit => "broken split",
            Self::DifferedBefore => "groups differed before",
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::Unclear => "no clear difference",
        }
    }
}

impl Lift {
    /// `people` has the outcomes, and any of `customer_id`, `campaign`, `variant` and a `holdout`
    /// flag. The rows of one id add up.
    pub fn measure(&self, people: impl IntoFrame) -> Result<Measured> {
        self.check()?;
        let (tests, are_flags) = self.read(people.into_plan())?;
        let checked = |test: Test| {
            let split = test
                .holdout()
                .map(|holdout| test.split(holdout, self.holdout_share));
            (test, split)
        };
        Ok(Measured {
            tests: tests.into_iter().map(checked).collect(),
            outcomes: self.outcomes.iter().cloned().zip(are_flags).collect(),
            looks: self.looks,
            alpha: self.alpha,
        })
    }
}

impl StageConfig for Lift {
    const NAME: &'static str = "lift";
    const REVISION: u32 = 3;
    const EXAMPLE: &'static str =
        "input = \"recipients\"\noutcomes = [\"converted\", \"revenue\"]\nrates = \"group_rates\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "A table of people, with any of `customer_id`, `campaign`, `variant` and a `holdout` flag.",
        ),
        TableParameter::output(
            "rates",
            "A table to write each group's own figures to: `campaign`, `variant`, `outcome`, `people`, `is_holdout`, `total`, `rate`, `rate_lower` and `rate_upper`.",
        ),
    ];
}

impl Stage for Lift {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", self.fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let measured = self.measure(inputs.get("input")?)?;
        Ok(
            Outcome::new(measured.lifts()?.lazy(), findings::describe(&measured)?)
                .with_side("rates", measured.rates()?.lazy()),
        )
    }
}

impl Comparison<'_> {
    fn difference(&self) -> f64 {
        self.reading.difference()
    }

    fn lift(&self) -> Option<f64> {
        let [_, held] = self.reading.groups;
        (held.total > 0.0).then(|| self.difference() / held.mean())
    }

    fn differed_before(&self) -> bool {
        self.before_p_value
            .is_some_and(|chance| chance < before::DIFFERED_BELOW)
    }

    fn shows_cause(&self) -> bool {
        self.split.fault.is_none() && !self.differed_before()
    }

    fn verdict(&self) -> Verdict {
        match self.reading.difference_bounds(self.looks) {
            _ if self.split.fault.is_some() => Verdict::BrokenSplit,
            _ if self.differed_before() => Verdict::DifferedBefore,
            Some((lower, _)) if lower > 0.0 => Verdict::Higher,
            Some((_, upper)) if upper < 0.0 => Verdict::Lower,
            _ => Verdict::Unclear,
        }
    }
}

fn with_bounds(
    name: &str,
    rows: impl Iterator<Item = (Option<f64>, Option<Bounds>)> + Clone,
) -> [Column; 3] {
    let [lower, upper] = bounds(name, rows.clone().map(|(_, bounds)| bounds));
    [
        frame::float_column(name, rows.map(|(value, _)| value)),
        lower,
        upper,
    ]
}

fn bounds(name: &str, rows: impl Iterator<Item = Option<Bounds>> + Clone) -> [Column; 2] {
    [
        frame::float_column(
            &format!("{name}_lower"),
            rows.clone().map(|bounds| Some(bounds?.0)),
        ),
        frame::float_column(&format!("{name}_upper"), rows.map(|bounds| Some(bounds?.1))),
    ]
}

fn naming<'a>(rows: impl Iterator<Item = (&'a Group, &'a (String, bool))> + Clone) -> Vec<Column> {
    vec![
        frame::optional_text_column(
            "campaign",
            rows.clone().map(|(group, _)| group.campaign.as_ref()),
        ),
        frame::text_column("variant", rows.clone().map(|(group, _)| &group.variant)),
        frame::text_column("outcome", rows.clone().map(|(_, outcome)| &outcome.0)),
        frame::integer_column("people", rows.map(|(group, _)| group.people as i64)),
    ]
}

impl Measured {
    fn comparisons(&self) -> Vec<Comparison<'_>> {
        let mut all = Vec::new();
        for (test, split) in &self.tests {
            let Some((holdout, split)) = test.holdout().zip(split.as_ref()) else {
                continue;
            };
            for group in test.groups.iter().filter(|group| !group.is_holdout) {
                let before = |index: usize| group.before[index].zip(holdout.before[index]);
                let chances = (0..self.outcomes.len())
                    .filter_map(before)
                    .filter_map(|(a, b)| before::p_value(a, b));
                let before_p_value = chances.reduce(f64::min);
                for (index, outcome) in self.outcomes.iter().enumerate() {
                    let (own, held) = (group.samples[index], holdout.samples[index]);
                    let adjusted = before(index)
                        .and_then(|(a, b)| before::adjust([(own, a), (held, b)], outcome.1));
                    let reading = Reading {
                        groups: adjusted.map_or([own, held], |adjusted| adjusted.0),
                        is_flag: outcome.1 && adjusted.is_none(),
                        alpha: self.alpha,
                        variants: test.groups.len() - 1,
                    };
                    let contrast = match reading.groups {
                        [own, held] if reading.is_flag => intervals::of_shares(own, held),
                        [own, held] => intervals::of_means(own, held),
                    };
                    all.push(Comparison {
                        group,
                        outcome,
                        own,
                        held,
                        variance_reduction: adjusted.map(|adjusted| adjusted.1),
                        contrast,
                        reading,
                        looks: self.looks,
                        before_p_value,
                        split,
                    });
                }
            }
        }
        all
    }

    /// For each `campaign`, `variant` and `outcome`: `people`, whether it `is_holdout`, the
    /// `total`, and the `rate` per person with `rate_lower` and `rate_upper`.
    pub fn rates(&self) -> Result<DataFrame> {
        let groups = self.tests.iter().flat_map(|(test, _)| &test.groups);
        let rows = groups.flat_map(|group| {
            self.outcomes
                .iter()
                .zip(&group.samples)
                .map(move |(outcome, &own)| (group, outcome, own))
        });
        let bounds = |is_flag: bool, own: Sample| {
            if is_flag {
                statistics::wilson(own.total, own.count)
            } else {
                intervals::mean_bounds(own)
            }
        };
        let mut columns = naming(rows.clone().map(|(group, outcome, _)| (group, outcome)));
        columns.push(frame::flag_column(
            "is_holdout",
            rows.clone().map(|(group, ..)| group.is_holdout),
        ));
        columns.push(money::column(
            "total",
            rows.clone()
                .map(|(.., own)| Some(Money::from_f64(own.total).0)),
        ));
        columns.extend(with_bounds(
            "rate",
            rows.map(|(_, outcome, own)| (Some(own.mean()), bounds(outcome.1, own))),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// The table that [`Lift`] describes.
    pub fn lifts(&self) -> Result<DataFrame> {
        let all = self.comparisons();
        let rows = || all.iter();
        let mut columns = naming(rows().map(|row| (row.group, row.outcome)));
        columns.extend([
            frame::integer_column("holdout_people", rows().map(|row| row.held.count as i64)),
            frame::float_column("rate", rows().map(|row| row.own.mean())),
            frame::float_column("holdout_rate", rows().map(|row| row.held.mean())),
        ]);
        columns.extend(with_bounds(
            "difference",
            rows().map(|row| (Some(row.difference()), row.contrast.difference)),
        ));
        columns.extend(with_bounds(
            "lift",
            rows().map(|row| (row.lift(), row.contrast.lift)),
        ));
        columns.extend([
            frame::float_column(
                "incremental",
                rows().map(|row| row.difference() * row.own.count),
            ),
            frame::float_column("p_value", rows().map(|row| row.contrast.p_value)),
            frame::float_column("split_p_value", rows().map(|row| row.split.p_value)),
            frame::text_column("verdict", rows().map(|row| row.verdict().label())),
            frame::float_column("before_p_value", rows().map(|row| row.before_p_value)),
            frame::float_column(
                "variance_reduction",
                rows().map(|row| row.variance_reduction),
            ),
        ]);
        columns.extend(bounds(
            "anytime_difference",
            rows().map(|row| row.reading.difference_bounds(Looks::Daily)),
        ));
        columns.extend(bounds(
            "anytime_lift",
            rows().map(|row| row.reading.lift_bounds(Looks::Daily)),
        ));
        columns.push(frame::float_column(
            "anytime_p_value",
            rows().map(|row| row.reading.anytime_p_value()),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }
}
