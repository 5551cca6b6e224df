//! A segment defined by conditions on columns.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

/// A segment for the rows that meet every condition. A null value meets none.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Rule {
    /// The segment.
    pub(crate) name: String,
    /// A condition for each column, such as `{ monetary = { min = 1000 } }`.
    when: BTreeMap<String, Condition>,
}

/// What a column's value must be.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a condition such as { min = 4 }, { max = 2 } or { one_of = [\"a\"] }"
)]
struct Condition {
    /// A number is at least this.
    min: Option<f64>,
    /// A number is at most this.
    max: Option<f64>,
    /// A text is exactly one of these.
    one_of: Option<Vec<String>>,
    /// A yes or no is this.
    is: Option<bool>,
}

impl Rule {
    /// A rule without conditions yet, which every row meets.
    pub fn new(segment: &str) -> Self {
        Self {
            name: segment.into(),
            when: BTreeMap::new(),
        }
    }

    /// The number in `column` must be `min` or more.
    pub fn at_least(mut self, column: &str, min: f64) -> Self {
        self.when.entry(column.into()).or_default().min = Some(min);
        self
    }

    /// The number in `column` must be `max` or less.
    pub fn at_most(mut self, column: &str, max: f64) -> Self {
        self.when.entry(column.into()).or_default().max = Some(max);
        self
    }

    /// The text in `column` must be one of `texts`.
    pub fn one_of<'a>(mut self, column: &str, texts: impl IntoIterator<Item = &'a str>) -> Self {
        self.when.entry(column.into()).or_default().one_of =
            Some(texts.into_iter().map(str::to_owned).collect());
        self
    }

    /// The yes or no in `column` must be `wanted`.
    pub fn is(mut self, column: &str, wanted: bool) -> Self {
        self.when.entry(column.into()).or_default().is = Some(wanted);
        self
    }

    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        let field = |(column, condition): (&String, &Condition)| {
            let kind = match (condition.min, condition.max, &condition.one_of) {
                (None, None, None) => condition.is.map(|_| FieldType::Flag),
                _ if condition.is.is_some() => None,
                (None, None, Some(_)) => Some(FieldType::Text),
                (Some(min), Some(max), None) => (min <= max).then_some(FieldType::Number),
                (Some(_), None, None) | (None, Some(_), None) => Some(FieldType::Number),
                _ => None,
            };
            kind.map(|kind| Field::new(column, kind).named_by("rules")).ok_or_else(|| {
                Error::usage(format!("the condition on `{column}` can never be met"))
                    .fix("give `min`, `max` or both (with min up to max) for a number, `one_of` for a text, or `is` for a yes or no")
                    .about(column)
                    .about("when")
            })
        };
        self.when.iter().map(field).collect()
    }

    pub(crate) fn matches(&self, table: &DataFrame) -> Result<Vec<bool>> {
        let mut matches = vec![true; table.height()];
        for (column, condition) in &self.when {
            let values = table.column(column)?;
            if condition.is.is_some() {
                matches
                    .iter_mut()
                    .zip(values.bool()?.iter())
                    .for_each(|(matches, value)| *matches &= value == condition.is);
            } else if let Some(texts) = &condition.one_of {
                let texts: PlHashSet<&str> = texts.iter().map(String::as_str).collect();
                let pairs = matches.iter_mut().zip(values.str()?.iter());
                pairs.for_each(|(matches, value)| {
                    *matches &= value.is_some_and(|value| texts.contains(value))
                });
            } else {
                let range = condition.min.unwrap_or(f64::NEG_INFINITY)
                    ..=condition.max.unwrap_or(f64::INFINITY);
                let values = values.cast(&DataType::Float64)?;
                let pairs = matches.iter_mut().zip(values.f64()?.iter());
                pairs.for_each(|(matches, value)| {
                    *matches &= value.is_some_and(|value| range.contains(&value))
                });
            }
        }
        Ok(matches)
    }
}
