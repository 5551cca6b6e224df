//! What to release, and how much any one person may add to it.

use marketkit_core::money::Money;
use marketkit_core::polars::prelude::*;
use marketkit_core::privacy::Cost;
use marketkit_core::{Error, Field, FieldType, Result, words};

use crate::noise::{Allowance, Mechanism};

pub(crate) const DEFAULT_DELTA: f64 = 1e-6;
const MAX_BOUND: f64 = 1e15;
const OWN_COLUMNS: [&str; 5] = ["people", "rows", "total", "mean", "rate"];

/// Noisy figures by group. Distinct people are always counted, and each further kind of figure takes an equal share of epsilon.
#[derive(Clone, Debug, serde::Serialize)]
#[must_use]
pub struct Release {
    pub(crate) epsilon: f64,
    pub(crate) delta: f64,
    pub(crate) mechanism: Mechanism,
    pub(crate) person: String,
    pub(crate) by: Vec<String>,
    pub(crate) groups: Option<Vec<String>>,
    pub(crate) max_groups: usize,
    pub(crate) max_rows: Option<u32>,
    pub(crate) value: Option<String>,
    pub(crate) value_min: Option<f64>,
    pub(crate) value_max: Option<f64>,
    pub(crate) rate: Option<String>,
    pub(crate) quantiles: Vec<f64>,
}

pub(crate) fn quantile_name(share: f64) -> String {
    format!("p{:.0}", share * 100.0)
}

impl Release {
    /// The number of distinct `person_id`, with Laplace noise and a delta of one in a million.
    pub fn new(epsilon: f64) -> Self {
        let (mechanism, by, groups, max_rows, value, value_min, value_max, rate, quantiles) = Default::default();
        Self {
            epsilon,
            delta: DEFAULT_DELTA,
            mechanism,
            person: "person_id".into(),
            by,
            groups,
            max_groups: 1,
            max_rows,
            value,
            value_min,
            value_max,
            rate,
            quantiles,
        }
    }

    /// The chance that the guarantee fails, as by naming a group of one person.
    pub fn delta(self, delta: f64) -> Self {
        Self { delta, ..self }
    }

    /// The distribution of the noise.
    pub fn mechanism(self, mechanism: Mechanism) -> Self {
        Self { mechanism, ..self }
    }

    /// The column that names a person.
    pub fn person(self, column: &str) -> Self {
        Self { person: column.into(), ..self }
    }

    /// The columns that name a group. Without [`Release::groups`], only groups above a noisy threshold are named.
    pub fn by<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { by: columns.into_iter().map(str::to_owned).collect(), ..self }
    }

    /// A public list of groups, for one column. All of them are released, and no other.
    pub fn groups<'a>(self, groups: impl IntoIterator<Item = &'a str>) -> Self {
        Self { groups: Some(groups.into_iter().map(str::to_owned).collect()), ..self }
    }

    /// The most groups in which one person counts.
    pub fn max_groups(self, max_groups: usize) -> Self {
        Self { max_groups, ..self }
    }

    /// Also counts rows, up to `most` for a person in a group.
    pub fn count_rows(self, most: u32) -> Self {
        Self { max_rows: Some(most), ..self }
    }

    /// Also gives the total and the mean for each person of `column`. A person's sum in a group is held from `min` to `max`.
    pub fn sum(self, column: &str, min: f64, max: f64) -> Self {
        Self { value: Some(column.into()), value_min: Some(min), value_max: Some(max), ..self }
    }

    /// The same with a bound that is estimated, for a share of epsilon.
    pub fn sum_unbounded(self, column: &str) -> Self {
        Self { value: Some(column.into()), value_min: None, value_max: None, ..self }
    }

    /// Also gives the share of the people who have a yes in `column`.
    pub fn rate(self, column: &str) -> Self {
        Self { rate: Some(column.into()), ..self }
    }

    /// Also gives these quantiles of people's sums.
    pub fn quantiles(self, shares: impl IntoIterator<Item = f64>) -> Self {
        Self { quantiles: shares.into_iter().collect(), ..self }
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
        let (shares, groups) = (
            kinds.into_iter().filter(|&is_wanted| is_wanted).count(),
            if self.by.is_empty() { 1 } else { self.max_groups },
        );
        Allowance::new(self.mechanism, self.epsilon, self.delta, self.has_threshold(), shares, groups)
    }

    /// In millionths. Without a `value_min`, refunds count down to minus the maximum, which costs no more noise.
    pub(crate) fn range(&self, most: i128) -> (i128, i128) {
        let least = self.value_min.map_or(-most.abs(), |least| Money::from_f64(least).0);
        (least, most.max(least))
    }

    pub(crate) fn given_range(&self) -> Option<(i128, i128)> {
        self.value_max.map(|most| self.range(Money::from_f64(most).0))
    }

    /// Checks the parameters, and gives the columns that are read.
    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        let has_bounds = self.value_min.is_some() || self.value_max.is_some();
        let percents = || self.quantiles.iter().map(|share| share * 100.0);
        let (name, fix) = match () {
            () if !(1e-3..=1e6).contains(&self.epsilon) => ("epsilon", "give 0.001 or more; 1 is usual"),
            () if !(1e-30..=1e-3).contains(&self.delta) => {
                ("delta", "give a positive chance of at most 0.001, well under one over the number of people")
            }
            () if !(1..=10_000).contains(&self.max_groups) => ("max_groups", "give 1 to 10,000"),
            () if self.max_rows == Some(0) => ("max_rows", "give 1 or more"),
            () if self.groups.is_some() && self.by.len() != 1 => ("groups", "a public list is for one column in `by`"),
            () if self.value.is_none() && (has_bounds || !self.quantiles.is_empty()) => {
                ("value", "name the column that the bounds and quantiles are of")
            }
            () if self
                .value_min
                .iter()
                .chain(&self.value_max)
                .any(|bound| !(-MAX_BOUND..=MAX_BOUND).contains(bound)) =>
            {
                ("value_max", "give bounds within 10^15")
            }
            () if self.given_range().is_some_and(|(least, most)| least >= most) => {
                ("value_max", "give one above `value_min`")
            }
            () if percents().any(|own| !(1.0..=99.0).contains(&own.round()) || (own - own.round()).abs() > 1e-9) => {
                ("quantiles", "give whole percents as shares, such as 0.5")
            }
            () if !self.quantiles.is_sorted_by(|a, b| a < b) => ("quantiles", "give each once, from the lowest up"),
            () => return self.columns(),
        };
        Err(Error::usage(format!("`{name}` cannot be so")).fix(fix).about(name))
    }

    fn columns(&self) -> Result<Vec<Field>> {
        let mut fields = vec![Field::new(&self.person, FieldType::Id).named_by("person")];
        fields.extend(self.by.iter().map(|name| Field::any(name).named_by("by")));
        fields.extend(self.value.iter().map(|name| Field::new(name, FieldType::Money).named_by("value")));
        fields.extend(self.rate.iter().map(|name| Field::new(name, FieldType::Flag).named_by("rate")));
        let mut names = PlHashSet::new();
        let is_own = |name: &str| {
            OWN_COLUMNS.contains(&name) || self.quantiles.iter().any(|&share| quantile_name(share) == name)
        };
        let is_taken = |name: &String| self.by.contains(name) && is_own(name.trim_end_matches("_margin"));
        match fields.iter().find(|field| !names.insert(field.name.clone()) || is_taken(&field.name)) {
            Some(field) => Err(Error::usage(format!("the column {} has two uses", words::quoted(&field.name)))
                .fix("rename it in an earlier step")
                .about("by")),
            None => Ok(fields),
        }
    }
}
