//! One measure of a customer's past, and the label of their future.

use marketkit_core::prelude::*;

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
            return Err(Error::usage(format!("the feature `{}` must have exactly one measure", self.name))
                .fix("give one of `sum` (with or without `per`), `days_since_last` and `days_since_first`"));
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

    /// What to gather for each customer, from rows whose `day` is a number and at most `cutoff`.
    pub(crate) fn aggregates(&self, cutoff: i32) -> Vec<Expr> {
        let is_in = col("day").gt(lit(self
            .within
            .map_or(i32::MIN, |span| cutoff - span.whole_days())));
        let kept = |test: Expr, values: Expr| when(test).then(values).otherwise(lit(NULL));
        let sum = |column: &String| kept(is_in.clone(), frame::named(column)).sum();
        let ages = |column: &String| {
            kept(
                is_in.clone().and(is_positive(column)),
                (lit(cutoff) - col("day")).cast(DataType::Int64),
            )
        };
        let own = (self.sum.iter().map(sum))
            .chain(self.days_since_last.iter().map(|column| ages(column).min()))
            .chain(
                self.days_since_first
                    .iter()
                    .map(|column| ages(column).max()),
            )
            .map(|values| values.alias(self.name.as_str()));
        own.chain(
            self.per
                .iter()
                .map(|column| sum(column).alias(self.divisor())),
        )
        .collect()
    }

    /// The feature, from its [`Feature::aggregates`].
    pub(crate) fn value(&self) -> Expr {
        let own = frame::named(&self.name);
        if self.per.is_none() {
            return own;
        }
        let divisor = frame::named(&self.divisor()).cast(DataType::Float64);
        when(divisor.clone().neq(lit(0.0)))
            .then(own.cast(DataType::Float64) / divisor)
            .otherwise(lit(NULL))
            .alias(self.name.as_str())
    }

    fn divisor(&self) -> String {
        format!("_per_{}", self.name)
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

pub(crate) fn is_positive(column: &str) -> Expr {
    frame::named(column).cast(DataType::Float64).gt(lit(0.0))
}
