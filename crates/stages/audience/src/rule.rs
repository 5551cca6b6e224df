//! The rule language. A rule is true, false, or unknown where a value is missing.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use serde_json::Value;

use crate::behaviour::Behaviour;

/// One of `all`, `any`, `not`, `column` with its tests, and `did` with its limits.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a rule such as { column = \"age\", min = 18 } or { did = \"purchase\" }"
)]
#[must_use]
pub struct Rule {
    /// Rules that must all be true.
    #[schemars(with = "Option<Vec<Value>>")]
    all: Option<Vec<Rule>>,
    /// Rules of which one must be.
    #[schemars(with = "Option<Vec<Value>>")]
    any: Option<Vec<Rule>>,
    /// A rule that must be false. The opposite of unknown is unknown.
    #[schemars(with = "Option<Value>")]
    not: Option<Box<Rule>>,
    /// The column to test. Where it has no value, any test but `is_missing` is unknown.
    column: Option<String>,
    /// Its number or day is at least this.
    min: Option<Limit>,
    /// Its number or day is at most this.
    max: Option<Limit>,
    /// Its value is one of these, in any letter case.
    one_of: Option<Vec<Value>>,
    /// Its text contains one of these, in any letter case.
    contains: Option<Vec<String>>,
    /// Whether it has no value.
    is_missing: Option<bool>,
    /// An event that the person had, in any letter case and spacing. `*` is any event.
    pub(crate) did: Option<String>,
    /// How often, if not once.
    pub(crate) at_least: Option<usize>,
    /// In this many days, up to and including the as-of day.
    pub(crate) within: Option<Span>,
    /// An event that they have not had since the last of those.
    pub(crate) then_not: Option<String>,
}

/// An end of a range.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a number, or a day such as 2025-01-31")]
enum Limit {
    Number(f64),
    Day(#[schemars(with = "String")] NaiveDate),
}

impl Limit {
    fn number(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Day(day) => calendar::day_number(day).into(),
        }
    }

    fn kind(self) -> FieldType {
        match self {
            Self::Number(_) => FieldType::Number,
            Self::Day(_) => FieldType::Timestamp,
        }
    }
}

impl std::ops::Not for Rule {
    type Output = Self;

    fn not(self) -> Self {
        Self {
            not: Some(Box::new(self)),
            ..Self::default()
        }
    }
}

impl Rule {
    /// All of `rules`.
    pub fn all(rules: impl IntoIterator<Item = Self>) -> Self {
        Self {
            all: Some(rules.into_iter().collect()),
            ..Self::default()
        }
    }

    /// One of `rules`, or more.
    pub fn any(rules: impl IntoIterator<Item = Self>) -> Self {
        Self {
            any: Some(rules.into_iter().collect()),
            ..Self::default()
        }
    }

    /// The number in `column` is at least `min`.
    pub fn at_least(column: &str, min: f64) -> Self {
        Self {
            column: Some(column.into()),
            min: Some(Limit::Number(min)),
            ..Self::default()
        }
    }

    /// The number in `column` is at most `max`.
    pub fn at_most(column: &str, max: f64) -> Self {
        Self {
            column: Some(column.into()),
            max: Some(Limit::Number(max)),
            ..Self::default()
        }
    }

    /// The value in `column` is one of `values`, in any letter case.
    pub fn one_of<'a>(column: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            column: Some(column.into()),
            one_of: Some(values.into_iter().map(Value::from).collect()),
            ..Self::default()
        }
    }

    /// The person had `event` at least `times` in the last days.
    pub fn did(event: &str, times: usize, within: Span) -> Self {
        Self {
            did: Some(event.into()),
            at_least: Some(times),
            within: Some(within),
            ..Self::default()
        }
    }

    /// For [`Rule::did`]: and has not had `event` since.
    pub fn then_not(self, event: &str) -> Self {
        Self {
            then_not: Some(event.into()),
            ..self
        }
    }

    /// This rule and all within it.
    fn parts(&self) -> Vec<&Self> {
        let inner = self
            .all
            .iter()
            .chain(&self.any)
            .flatten()
            .chain(self.not.as_deref());
        [self]
            .into_iter()
            .chain(inner.flat_map(Self::parts))
            .collect()
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &String> {
        self.parts()
            .into_iter()
            .flat_map(|rule| rule.did.iter().chain(&rule.then_not))
    }

    /// Checks the rule, and gives the columns that it reads.
    pub(crate) fn fields(&self) -> Result<Vec<Field>> {
        self.parts()
            .into_iter()
            .filter_map(|rule| rule.field().transpose())
            .collect()
    }

    fn field(&self) -> Result<Option<Field>> {
        let kinds = [
            self.all.is_some(),
            self.any.is_some(),
            self.not.is_some(),
            self.column.is_some(),
            self.did.is_some(),
        ];
        let is_range = self.min.is_some() || self.max.is_some();
        let tests = [
            is_range,
            self.one_of.is_some(),
            self.contains.is_some(),
            self.is_missing.is_some(),
        ];
        let has_limits =
            self.at_least.is_some() || self.within.is_some() || self.then_not.is_some();
        let is_empty =
            |(min, max): (Limit, Limit)| min.kind() != max.kind() || min.number() > max.number();
        let count = |given: &[bool]| given.iter().filter(|&&given| given).count();
        let fix = match () {
            () if count(&kinds) != 1 => {
                "give one of `all`, `any`, `not`, `column` and `did`; put several in `all = [...]`"
            }
            () if count(&tests) != usize::from(self.column.is_some()) => {
                "give a `column` one test: `min` and `max`, `one_of`, `contains` or `is_missing`"
            }
            () if has_limits && self.did.is_none() => {
                "`at_least`, `within` and `then_not` go with `did`"
            }
            () if self.all.iter().chain(&self.any).any(Vec::is_empty) => "put a rule in the list",
            () if self.min.zip(self.max).is_some_and(is_empty) => "give a `min` up to `max`",
            () if self.at_least == Some(0) => "for never, write `not = { did = … }`",
            () if self.within.is_some_and(|span| span.whole_days() < 1) => {
                "give `within` a day or more"
            }
            () => {
                return Ok(self.column.as_ref().map(|name| Field {
                    kind: self.min.or(self.max).map(Limit::kind),
                    ..Field::any(name)
                }));
            }
        };
        Err(Error::usage("the rule is invalid").fix(fix))
    }

    /// For each of `people`.
    pub(crate) fn holds(
        &self,
        people: &DataFrame,
        behaviour: &Behaviour,
    ) -> Result<Vec<Option<bool>>> {
        // One rule with this value decides the list, whatever else is unknown.
        let combine = |rules: &[Self], decisive: bool| {
            rules
                .iter()
                .try_fold(vec![Some(!decisive); people.height()], |sofar, rule| {
                    let both = |(a, b): (Option<bool>, Option<bool>)| {
                        if [a, b].contains(&Some(decisive)) {
                            Some(decisive)
                        } else {
                            a.and(b)
                        }
                    };
                    Ok(sofar
                        .into_iter()
                        .zip(rule.holds(people, behaviour)?)
                        .map(both)
                        .collect())
                })
        };
        match self {
            Self {
                all: Some(rules), ..
            } => combine(rules, false),
            Self {
                any: Some(rules), ..
            } => combine(rules, true),
            Self {
                not: Some(rule), ..
            } => Ok(rule
                .holds(people, behaviour)?
                .into_iter()
                .map(|truth| Some(!truth?))
                .collect()),
            Self {
                column: Some(column),
                ..
            } => self.test(people, column),
            _ => Ok(behaviour
                .did(self, people.height())
                .into_iter()
                .map(Some)
                .collect()),
        }
    }

    fn test(&self, people: &DataFrame, name: &str) -> Result<Vec<Option<bool>>> {
        if let Some(limit) = self.min.or(self.max) {
            let range = self.min.map_or(f64::NEG_INFINITY, Limit::number)
                ..=self.max.map_or(f64::INFINITY, Limit::number);
            let values = match limit {
                Limit::Number(_) => frame::floats(people, name)?,
                Limit::Day(_) => frame::days(people, name)?
                    .into_iter()
                    .map(|day| day.map(f64::from))
                    .collect(),
            };
            return Ok(values
                .into_iter()
                .map(|value| Some(range.contains(&value?)))
                .collect());
        }
        let column = people.column(name)?;
        let tidy = |text: &str| text.trim().to_lowercase();
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), tidy);
        let wanted: PlHashSet<String> = self.one_of.iter().flatten().map(as_text).collect();
        let is_day =
            |text: &&String| calendar::parse_day(text).is_some_and(|day| day.to_string() == **text);
        if column.dtype().is_date()
            && let Some(other) = wanted.iter().filter(|text| !is_day(text)).min()
        {
            return Err(Error::usage(format!(
                "`{name}` holds days, so it is never {}",
                words::quoted(other)
            ))
            .fix("write a day as 2025-01-01, or give a range with `min` and `max`"));
        }
        let numbers: Vec<f64> = wanted
            .iter()
            .filter(|_| column.dtype().is_numeric())
            .filter_map(|text| text.parse().ok())
            .collect();
        let pieces: Vec<String> = self
            .contains
            .iter()
            .flatten()
            .map(|piece| piece.to_lowercase())
            .collect();
        let test = |text: Option<&str>| {
            let text = text.map(tidy).filter(|text| !text.is_empty());
            let is_among = |text: String| {
                wanted.contains(&text)
                    || text.parse().is_ok_and(|number| numbers.contains(&number))
                    || pieces.iter().any(|piece| text.contains(piece))
            };
            self.is_missing
                .map(|is_missing| is_missing == text.is_none())
                .or_else(|| text.map(is_among))
        };
        Ok(column
            .cast(&DataType::String)?
            .str()?
            .iter()
            .map(test)
            .collect())
    }
}
