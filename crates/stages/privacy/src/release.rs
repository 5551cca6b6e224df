//! The stage `private_totals`: what to release, and how much any one person may add to it.

use derive_setters::Setters;
use marketkit_core::prelude::*;
use marketkit_core::privacy::{Cost, Disclosure};
use serde_json::Value;

use crate::findings;
use crate::noise::{Allowance, Mechanism, Noise};

const MAX_BOUND: f64 = 1e15;
const OWN_COLUMNS: [&str; 5] = ["people", "rows", "total", "mean", "rate"];

/// Releases totals by group with differential privacy: bounds each person, chooses the groups that
/// may be named, and adds noise.
///
/// Writes the columns of `by` as text, `people`, and any of `rows`, `total`, `mean`, `rate` and
/// quantiles such as `p50`, each with its 95% `_margin`. Each kind of figure takes an equal share
/// of `epsilon`. The input must come from a protected source, whose ledger pays.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Setters)]
#[serde(deny_unknown_fields)]
#[setters(generate = false)]
#[must_use]
pub struct Release {
    /// What this release spends. A smaller one gives more privacy and wider margins.
    pub(crate) epsilon: f64,
    /// The chance that the guarantee fails, as by naming a group of one person.
    #[serde(default = "delta")]
    #[setters(generate)]
    pub(crate) delta: f64,
    /// "laplace", or "gaussian" where a person counts in dozens of groups.
    #[serde(default, rename(deserialize = "noise"))]
    #[setters(generate)]
    pub(crate) mechanism: Mechanism,
    /// The column that names a person.
    #[serde(default = "person")]
    #[setters(generate, into)]
    pub(crate) person: String,
    /// The columns that name a group.
    #[serde(default)]
    pub(crate) by: Vec<String>,
    /// A public list of groups. All of them are released, and no other. Unset, a group must pass a
    /// noisy threshold.
    pub(crate) groups: Option<Vec<String>>,
    /// The most groups in which one person counts.
    #[serde(default = "one")]
    #[setters(generate)]
    pub(crate) max_groups: usize,
    /// Count rows too, up to this many for a person in a group.
    #[setters(generate, strip_option, rename = "count_rows")]
    pub(crate) max_rows: Option<u32>,
    /// A column to give the total of, and the mean for each person.
    pub(crate) value: Option<String>,
    /// The least that a person's sum in a group counts for. Unset, it is minus the most.
    pub(crate) value_min: Option<f64>,
    /// The most. Unset, it is estimated for a share of epsilon. Choose it without looking at the
    /// data.
    pub(crate) value_max: Option<f64>,
    /// A column of yes or no, to give the share of the people with a yes.
    #[setters(generate, into, strip_option)]
    pub(crate) rate: Option<String>,
    /// Quantiles of people's sums, such as 0.5 for the median.
    #[serde(default)]
    pub(crate) quantiles: Vec<f64>,
    /// The heading of its table in the report.
    #[serde(default = "title")]
    pub(crate) title: String,
}

/// What may be shown to anyone.
#[derive(Clone, Debug)]
pub struct Released {
    /// The columns of `by` as text, `people`, and any of `rows`, `total`, `mean`, `rate` and `p50`,
    /// each with its 95% `_margin`.
    pub totals: DataFrame,
    /// The noise on the counts of people.
    pub noise: Noise,
    /// Without a public list, a group is named if its noisy count is above this.
    pub threshold: Option<i64>,
    /// The bounds of a person's sum. `None` if they were to be estimated, and there are too few
    /// people.
    pub range: Option<(Money, Money)>,
}

fn delta() -> f64 {
    1e-6
}

fn person() -> String {
    "person_id".into()
}

fn one() -> usize {
    1
}

fn title() -> String {
    "Private totals".into()
}

pub(crate) fn quantile_name(share: f64) -> String {
    format!("p{:.0}", share * 100.0)
}

impl Release {
    /// The number of distinct `person_id`, with Laplace noise and a delta of one in a million.
    pub fn new(epsilon: f64) -> Self {
        Self {
            epsilon,
            delta: delta(),
            mechanism: Mechanism::default(),
            person: person(),
            by: Vec::new(),
            groups: None,
            max_groups: one(),
            max_rows: None,
            value: None,
            value_min: None,
            value_max: None,
            rate: None,
            quantiles: Vec::new(),
            title: title(),
        }
    }

    /// The columns that name a group. Without [`Release::groups`], only groups above a noisy
    /// threshold are named.
    pub fn by<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            by: columns.into_iter().map(str::to_owned).collect(),
            ..self
        }
    }

    /// A public list of groups, for one column. All of them are released, and no other.
    pub fn groups<'a>(self, groups: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            groups: Some(groups.into_iter().map(str::to_owned).collect()),
            ..self
        }
    }

    /// Also gives the total and the mean for each person of `column`. A person's sum in a group is
    /// held from `min` to `max`.
    pub fn sum(self, column: &str, min: f64, max: f64) -> Self {
        Self {
            value: Some(column.into()),
            value_min: Some(min),
            value_max: Some(max),
            ..self
        }
    }

    /// The same with a bound that is estimated, for a share of epsilon.
    pub fn sum_unbounded(self, column: &str) -> Self {
        Self {
            value: Some(column.into()),
            value_min: None,
            value_max: None,
            ..self
        }
    }

    /// Also gives these quantiles of people's sums.
    pub fn quantiles(self, shares: impl IntoIterator<Item = f64>) -> Self {
        Self {
            quantiles: shares.into_iter().collect(),
            ..self
        }
    }

    /// What one call of [`Release::run`] spends.
    pub fn cost(&self) -> Cost {
        self.allowance().cost
    }

    pub(crate) fn has_threshold(&self) -> bool {
        !self.by.is_empty() && self.groups.is_none()
    }

    pub(crate) fn estimates_bound(&self) -> bool {
        self.value.is_some() && self.value_max.is_none()
    }

    pub(crate) fn allowance(&self) -> Allowance {
        let kinds = [
            true,
            self.max_rows.is_some(),
            self.value.is_some(),
            self.estimates_bound(),
            self.rate.is_some(),
            !self.quantiles.is_empty(),
        ];
        let shares = kinds.into_iter().filter(|&is_wanted| is_wanted).count();
        let groups = if self.by.is_empty() {
            1
        } else {
            self.max_groups
        };
        Allowance::new(
            self.mechanism,
            self.epsilon,
            self.delta,
            self.has_threshold(),
            shares,
            groups,
        )
    }

    /// In millionths. Without a `value_min`, refunds count down to minus the maximum, which costs
    /// no more noise.
    pub(crate) fn range(&self, most: i128) -> (i128, i128) {
        let least = self
            .value_min
            .map_or(-most.abs(), |least| Money::from_f64(least).0);
        (least, most.max(least))
    }

    pub(crate) fn given_range(&self) -> Option<(i128, i128)> {
        self.value_max
            .map(|most| self.range(Money::from_f64(most).0))
    }

    /// Checks the parameters, and gives the columns that are read.
    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        let has_bounds = self.value_min.is_some() || self.value_max.is_some();
        let is_too_large = |bound: &f64| !(-MAX_BOUND..=MAX_BOUND).contains(bound);
        let is_bad_quantile = |share: &f64| {
            let percent = share * 100.0;
            !(1.0..=99.0).contains(&percent.round()) || (percent - percent.round()).abs() > 1e-9
        };
        let (name, cause, fix) = match () {
            () if !(1e-3..=1e6).contains(&self.epsilon) => {
                ("epsilon", "must be from 0.001 to 1,000,000", "1 is usual")
            }
            () if !(1e-30..=1e-3).contains(&self.delta) => (
                "delta",
                "must be from 1e-30 to 0.001",
                "keep it well under one over the number of people",
            ),
            () if !(1..=10_000).contains(&self.max_groups) => {
                ("max_groups", "is out of range", "give 1 to 10,000")
            }
            () if self.max_rows == Some(0) => ("max_rows", "is 0", "give 1 or more"),
            () if self.groups.is_some() && self.by.len() != 1 => (
                "groups",
                "lists the values of one column",
                "name exactly one column in `by`",
            ),
            () if self.value.is_none() && (has_bounds || !self.quantiles.is_empty()) => (
                "value",
                "is missing",
                "name the column that the bounds and quantiles are of",
            ),
            () if self
                .value_min
                .iter()
                .chain(&self.value_max)
                .any(is_too_large) =>
            {
                (
                    "value_max",
                    "or `value_min` is too large",
                    "give bounds within 10^15",
                )
            }
            () if self
                .given_range()
                .is_some_and(|(least, most)| least >= most) =>
            {
                (
                    "value_max",
                    "must be above `value_min`",
                    "raise it, or lower `value_min`",
                )
            }
            () if self.quantiles.iter().any(is_bad_quantile) => (
                "quantiles",
                "must be whole percents from 0.01 to 0.99",
                "give shares such as 0.5",
            ),
            () if !self.quantiles.is_sorted_by(|a, b| a < b) => (
                "quantiles",
                "must rise",
                "give each once, from the lowest up",
            ),
            () => return self.columns(),
        };
        Err(Error::usage(format!("`{name}` {cause}"))
            .fix(fix)
            .about(name))
    }

    fn columns(&self) -> Result<Vec<Field>> {
        let mut fields = vec![Field::new(&self.person, FieldType::Id).named_by("person")];
        fields.extend(self.by.iter().map(|name| Field::any(name).named_by("by")));
        fields.extend(
            self.value
                .iter()
                .map(|name| Field::new(name, FieldType::Money).named_by("value")),
        );
        fields.extend(
            self.rate
                .iter()
                .map(|name| Field::new(name, FieldType::Flag).named_by("rate")),
        );
        let mut names = PlHashSet::new();
        let is_own = |name: &str| {
            OWN_COLUMNS.contains(&name)
                || self
                    .quantiles
                    .iter()
                    .any(|&share| quantile_name(share) == name)
        };
        let is_taken =
            |name: &String| self.by.contains(name) && is_own(name.trim_end_matches("_margin"));
        match fields
            .iter()
            .find(|field| !names.insert(field.name.clone()) || is_taken(&field.name))
        {
            Some(field) => Err(Error::usage(format!(
                "the column {} is used twice, or has the name of a released figure",
                words::quoted(&field.name)
            ))
            .fix("rename it in an earlier step")
            .about("by")),
            None => Ok(fields),
        }
    }

    /// Ledgers know a release by this text. If it changes, old questions are answered afresh and
    /// paid for again.
    fn question(&self) -> Value {
        let mut release = self.clone();
        if let Some(groups) = &mut release.groups {
            groups.sort();
        }
        let mut question = serde_json::json!(release);
        if let Some(parameters) = question.as_object_mut() {
            parameters.shift_remove("title");
        }
        question
    }
}

impl StageConfig for Release {
    const NAME: &'static str = "private_totals";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customers"
epsilon = 1.0
person = "customer_id"
by = ["country"]
value = "monetary"
value_max = 2000
quantiles = [0.5]
terms = "release_terms""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table of records."),
        TableParameter::output(
            "terms",
            "A table to write `name` and `value` to: `epsilon`, `delta`, `people_noise_scale`, `named_above`, `value_min` and `value_max`.",
        ),
    ];
}

impl Stage for Release {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", self.fields()?)])
    }

    fn properties(&self) -> Properties {
        let disclosure = Disclosure {
            cost: self.cost(),
            question: self.question(),
            title: self.title.clone(),
            person: self.person.clone(),
            groups: self.by.clone(),
            measures: self.value.iter().chain(&self.rate).cloned().collect(),
        };
        Properties {
            disclosure: Some(disclosure),
            ..Properties::default()
        }
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let released = Release::run(self, inputs.get("input")?)?;
        let terms = [
            ("epsilon", Some(self.epsilon)),
            ("delta", Some(self.cost().delta)),
            ("people_noise_scale", Some(released.noise.scale)),
            (
                "named_above",
                released.threshold.map(|threshold| threshold as f64),
            ),
            ("value_min", released.range.map(|range| range.0.to_f64())),
            ("value_max", released.range.map(|range| range.1.to_f64())),
        ];
        let terms = frame::named_values(
            terms
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?))),
        )?;
        let findings = findings::describe(self, &released, context.currency.as_deref())?;
        Ok(Outcome::new(released.totals.lazy(), findings).with_side("terms", terms.lazy()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_question_is_as_ledgers_hold_it() {
        let job =
            r#"{"title":"Any","noise":"gaussian","epsilon":1,"by":["tier"],"groups":["b","a"]}"#;
        let stored = concat!(
            r#"{"epsilon":1.0,"delta":1e-6,"mechanism":"gaussian","person":"person_id","by":["tier"],"groups":["a","b"],"#,
            r#""max_groups":1,"max_rows":null,"value":null,"value_min":null,"value_max":null,"rate":null,"quantiles":[]}"#,
        );
        assert_eq!(
            serde_json::from_str::<Release>(job)
                .unwrap()
                .question()
                .to_string(),
            stored
        );
    }
}
