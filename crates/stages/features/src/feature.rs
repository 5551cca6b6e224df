//! One measure of a customer's past, and the label of their future.

use marketkit_core::prelude::*;

use crate::history::{History, Rows};

/// One column to compute. Give one of `sum`, `days_since_last` and `days_since_first`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Feature {
    /// The column to write.
    pub(crate) name: String,
    /// The column to add up.
    sum: Option<String>,
    /// A column by whose sum to divide. Where that is 0, the feature is null.
    per: Option<String>,
    /// Days from the last day on which this column was positive. Without one, the feature is null.
    days_since_last: Option<String>,
    /// The same from the first such day.
    days_since_first: Option<String>,
    /// Count only this many days, up to and including the cut-off.
    within: Option<Span>,
}

impl Feature {
    /// The sum of `column`.
    pub fn sum(name: &str, column: &str) -> Self {
        Self {
            name: name.into(),
            sum: Some(column.into()),
            ..Self::default()
        }
    }

    /// The sum of `column` over that of `per`.
    pub fn ratio(name: &str, column: &str, per: &str) -> Self {
        Self {
            per: Some(per.into()),
            ..Self::sum(name, column)
        }
    }

    /// Days from the last day on which `column` was positive.
    pub fn days_since_last(name: &str, column: &str) -> Self {
        Self {
            name: name.into(),
            days_since_last: Some(column.into()),
            ..Self::default()
        }
    }

    /// Days from the first day on which `column` was positive.
    pub fn days_since_first(name: &str, column: &str) -> Self {
        Self {
            name: name.into(),
            days_since_first: Some(column.into()),
            ..Self::default()
        }
    }

    /// Counts only the days in `span`, which ends with the cut-off.
    pub fn within(self, span: Span) -> Self {
        Self {
            within: Some(span),
            ..self
        }
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &String> {
        [
            &self.sum,
            &self.per,
            &self.days_since_last,
            &self.days_since_first,
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.columns().count() != 1 + usize::from(self.sum.is_some() && self.per.is_some())
            || (self.per.is_some() && self.sum.is_none())
        {
            return Err(self.without_measure());
        }
        let too_short = || {
            Error::usage("`within` must be at least a day")
                .fix("give one such as \"30d\"")
                .about("within")
        };
        self.within
            .is_none_or(|span| span.whole_days() > 0)
            .then_some(())
            .ok_or_else(too_short)
    }

    /// Its column, for customers whose rows up to `cutoff` are `known`.
    pub(crate) fn measure(&self, history: &History, known: &[Rows], cutoff: i32) -> Result<Column> {
        let name = self.name.as_str();
        let before = (self.within).map_or(i32::MIN, |span| cutoff - span.whole_days());
        let counted = || known.iter().map(|rows| history.split(rows, before).1);
        let sums = |column: &String| history.numbers(column).sums(name, counted());
        let ages = |column: &String, is_of_last: bool| {
            let numbers = history.numbers(column);
            let age = |rows: Rows| {
                let mut active = rows.filter(|row| numbers.is_positive(*row));
                let row = if is_of_last {
                    active.next_back()
                } else {
                    active.next()
                };
                Some(i64::from(cutoff - history.days[row?]))
            };
            Ok(frame::integer_column(name, counted().map(age)))
        };
        match (
            &self.sum,
            &self.per,
            &self.days_since_last,
            &self.days_since_first,
        ) {
            (Some(column), Some(per), ..) => {
                let floats = |column| Ok::<_, Error>(sums(column)?.cast(&DataType::Float64)?);
                let (sums, divisors) = (floats(column)?, floats(per)?);
                let pairs = sums
                    .f64()?
                    .into_no_null_iter()
                    .zip(divisors.f64()?.into_no_null_iter());
                let ratios = pairs.map(|(sum, divisor)| (divisor != 0.0).then(|| sum / divisor));
                Ok(frame::float_column(name, ratios))
            }
            (Some(column), ..) => sums(column),
            (_, _, Some(column), _) => ages(column, true),
            (.., Some(column)) => ages(column, false),
            _ => Err(self.without_measure()),
        }
    }

    fn without_measure(&self) -> Error {
        Error::usage(format!(
            "the feature `{}` must have exactly one measure",
            self.name
        ))
        .fix("give one of `sum` (with or without `per`), `days_since_last` and `days_since_first`")
    }
}

/// Yes or no, by the days after a cut-off up to its `outcome_end`. Give `any` or `none`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Label {
    /// The column to write.
    pub(crate) name: String,
    /// Yes if this column is positive on one of those days.
    any: Option<String>,
    /// Yes if it is positive on none of them, as for churn.
    none: Option<String>,
}

impl Label {
    /// Yes if `column` is positive on a day of the outcome period.
    pub fn any(name: &str, column: &str) -> Self {
        Self {
            name: name.into(),
            any: Some(column.into()),
            none: None,
        }
    }

    /// Yes if it is positive on none.
    pub fn none(name: &str, column: &str) -> Self {
        Self {
            name: name.into(),
            any: None,
            none: Some(column.into()),
        }
    }

    /// The column, and the label of someone for whom it is positive.
    pub(crate) fn test(&self) -> Result<(&String, bool)> {
        match (&self.any, &self.none) {
            (Some(column), None) => Ok((column, true)),
            (None, Some(column)) => Ok((column, false)),
            _ => Err(
                Error::usage("the label must have exactly one of `any` and `none`")
                    .fix("give one of them, such as `none = \"purchases\"`")
                    .about("label"),
            ),
        }
    }
}
