//! Points for who a lead is, and for what they did, which fade.

use std::collections::BTreeSet;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::codes::Coded;
use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Field, FieldType, Input, Outcome, Result, Span, Stage, StageConfig, Tables, Tz, calendar, frame,
    require_fields, typed_fields, words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Rule;
use crate::behaviour::Behaviour;

const REASONS: usize = 3;
const DEFAULT_HALF_LIFE: Span = Span::days(30);

/// What an activity is worth on its day.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Worth {
    /// Its name, in any letter case and spacing. A `*` stands for any text, and the first that fits counts.
    activity: String,
    /// Its points, which may be negative.
    points: f64,
}

/// What being someone is worth, for good.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Trait {
    /// The reason that a lead is given.
    name: String,
    /// A rule on the lead's columns, as for `audiences`.
    #[schemars(with = "serde_json::Value")]
    when: Rule,
    /// Its points, which may be negative.
    points: f64,
}

/// Scores leads by rules.
#[derive(Clone, Debug)]
#[must_use]
pub struct Points {
    worth: Vec<Worth>,
    traits: Vec<Trait>,
    half_life: Span,
    timezone: Tz,
}

fn activity_fields() -> Vec<Field> {
    vec![
        Field::new("lead_id", FieldType::Id),
        Field::new("occurred_at", FieldType::Timestamp),
        Field::new("activity", FieldType::Text),
    ]
}

impl Points {
    /// An activity's points halve in `half_life`.
    pub fn new(half_life: Span) -> Self {
        Self { worth: Vec::new(), traits: Vec::new(), half_life, timezone: Tz::UTC }
    }

    /// Points for each activity of this name. A `*` stands for any text, and the first that fits counts.
    pub fn activity(mut self, activity: &str, points: f64) -> Self {
        self.worth.push(Worth { activity: activity.into(), points });
        self
    }

    /// Points for leads of whom a rule is true.
    pub fn when(mut self, name: &str, when: Rule, points: f64) -> Self {
        self.traits.push(Trait { name: name.into(), when, points });
        self
    }

    /// `lead_id`, `points` and their top `reasons`. `activities` has `lead_id`, `occurred_at` and `activity`.
    pub fn score(&self, leads: &DataFrame, activities: Option<LazyFrame>, as_of: NaiveDate) -> Result<DataFrame> {
        self.describe(leads, activities, as_of).map(|(scores, _)| scores)
    }

    fn fields(&self) -> Result<Vec<Field>> {
        if self.half_life.whole_days() < 1 {
            return Err(Error::usage("`half_life` is under a day").fix("give one such as \"30d\"").about("half_life"));
        }
        let mut fields = vec![Field::new("lead_id", FieldType::Id)];
        for (index, own) in self.traits.iter().enumerate() {
            let asks = own
                .when
                .events()
                .next()
                .map(|_| Error::usage("a trait cannot ask what a lead did").fix("give that its `worth`"));
            let own =
                asks.map_or_else(|| own.when.fields(), Err).map_err(|error| error.about(index).about("traits"))?;
            fields.extend(own.into_iter().map(|field| field.named_by("traits")));
        }
        Ok(fields)
    }

    fn describe(
        &self,
        leads: &DataFrame,
        activities: Option<LazyFrame>,
        as_of: NaiveDate,
    ) -> Result<(DataFrame, Findings)> {
        require_fields(leads.schema(), &self.fields()?)?;
        let (ids, mut findings) = (leads.column("lead_id")?.cast(&DataType::String)?, Findings::default());
        let mut earned: Vec<Vec<(String, f64)>> = vec![Vec::new(); leads.height()];
        for own in &self.traits {
            let truths = own.when.holds(leads, &Behaviour::default())?;
            earned
                .iter_mut()
                .zip(truths)
                .filter(|(_, truth)| *truth == Some(true))
                .for_each(|(all, _)| all.push((own.name.clone(), own.points)));
        }
        if let Some(activities) = activities {
            let rows = frame::collect(typed_fields(activities, &activity_fields(), self.timezone)?)?;
            let (names, as_of) = (Coded::new(rows.column("activity")?.str()?), calendar::day_number(as_of));
            let worth: Vec<Option<f64>> = names
                .names
                .iter()
                .map(|name| {
                    Some(self.worth.iter().find(|own| marketkit_core::words::is_named(&own.activity, name))?.points)
                })
                .collect();
            let places: PlHashMap<&str, usize> =
                ids.str()?.iter().zip(0..).filter_map(|(id, row)| Some((id?, row))).collect();
            let mut done: Vec<(usize, u32, i32)> =
                (rows.column("lead_id")?.str()?.iter().zip(&names.codes).zip(frame::days(&rows, "occurred_at")?))
                    .filter_map(|((id, name), day)| Some((*places.get(id?)?, *name, day.filter(|&day| day <= as_of)?)))
                    .collect();
            findings.drop_rows(rows.height() - done.len(), "activities of no known lead, or without a time");
            done.sort_unstable();
            // Twenty page views on one day are one visit.
            done.dedup();
            let mut unscored = BTreeSet::new();
            for same in done.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
                let (name, left) = (&names.names[same[0].1 as usize], |day: i32| {
                    0.5_f64.powf(f64::from(as_of - day) / f64::from(self.half_life.whole_days()))
                });
                match worth[same[0].1 as usize] {
                    Some(points) => {
                        earned[same[0].0].push((name.clone(), points * same.iter().map(|own| left(own.2)).sum::<f64>()))
                    }
                    None => _ = unscored.insert(words::quoted(name)),
                }
            }
            findings.warnings.extend((!unscored.is_empty()).then(|| {
                format!("These activities have no `worth`, and earn no points: {}.", words::short_list(unscored, 8))
            }));
        }
        let reasons = |own: &mut Vec<(String, f64)>| {
            own.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
            let top = own.iter().take(REASONS).filter(|own| own.1.abs() >= 0.5);
            top.map(|(name, points)| format!("{name} ({points:+.0})")).collect::<Vec<_>>().join("; ")
        };
        let points = frame::float_column(
            "points",
            earned.iter().map(|own| (100.0 * own.iter().map(|own| own.1).sum::<f64>()).round() / 100.0 + 0.0),
        );
        Ok((
            DataFrame::new_infer_height(vec![
                ids,
                points,
                frame::text_column("reasons", earned.iter_mut().map(reasons)),
            ])?,
            findings,
        ))
    }
}

/// Gives leads points for who they are and for what they did. An activity counts once a day, and its points fade.
///
/// Writes `lead_id`, `points` and their top `reasons`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PointsStep {
    /// A row for each `lead_id`.
    input: String,
    /// A table of `lead_id`, `occurred_at` and `activity`.
    activities: Option<String>,
    /// The points of each activity.
    #[serde(default)]
    worth: Vec<Worth>,
    /// Points by the lead's columns.
    #[serde(default)]
    traits: Vec<Trait>,
    /// The time in which an activity's points halve.
    #[serde(default = "half_life")]
    half_life: Span,
}

fn half_life() -> Span {
    DEFAULT_HALF_LIFE
}

impl StageConfig for PointsStep {
    const NAME: &'static str = "points";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "leads"
activities = "activities"
worth = [{ activity = "*demo*", points = 30 }, { activity = "*", points = 2 }]
traits = [{ name = "referred", when = { column = "source", one_of = ["referral"] }, points = 15 }]"#;
}

impl PointsStep {
    fn points(&self, timezone: Tz) -> Points {
        Points { worth: self.worth.clone(), traits: self.traits.clone(), half_life: self.half_life, timezone }
    }
}

impl Stage for PointsStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let activities = self.activities.iter().map(|table| Input::new("activities", table, activity_fields()));
        Ok([Input::new("input", &self.input, self.points(Tz::UTC).fields()?)].into_iter().chain(activities).collect())
    }

    fn depends_on_time(&self) -> bool {
        true
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (leads, activities) = (
            frame::collect(inputs.get(&self.input)?)?,
            self.activities.as_ref().map(|table| inputs.get(table)).transpose()?,
        );
        let (scores, findings) =
            self.points(context.timezone).describe(&leads, activities, context.as_of().unwrap_or_default())?;
        Ok(Outcome::new(scores.lazy(), findings))
    }
}
