//! Points for who a lead is, and for what they did, which fade.

use std::collections::BTreeSet;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::codes::Coded;
use marketkit_core::prelude::*;

use crate::Rule;
use crate::behaviour::{Behaviour, typed_or_empty};

const REASONS: usize = 3;

const LEADS: &str = "#leads";
const ACTIVITIES: &str = "#activities";
const SCORES: &str = "#scores";
const UNSCORED: &str = "#unscored";

/// What an activity is worth on its day.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Worth {
    /// Its name, in any letter case and spacing. A `*` stands for any text, and the first that fits
    /// counts.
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

/// Gives leads points for who they are and for what they did. An activity counts once a day, and
/// its points fade.
///
/// Writes `lead_id`, `points` and their top `reasons`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Points {
    /// The points of each activity.
    worth: Vec<Worth>,
    /// Points by the lead's columns.
    traits: Vec<Trait>,
    /// The time in which an activity's points halve.
    half_life: Span,
}

impl Default for Points {
    fn default() -> Self {
        Self::new(Span::days(30))
    }
}

/// The activities that earned nothing.
#[derive(Default, Serialize, Deserialize)]
struct Unscored {
    /// Those of no known lead, or without a time.
    rows: usize,
    /// The quoted names that have no worth.
    names: BTreeSet<String>,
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
        Self {
            worth: Vec::new(),
            traits: Vec::new(),
            half_life,
        }
    }

    /// Points for each activity of this name. A `*` stands for any text, and the first that fits
    /// counts.
    pub fn activity(mut self, activity: &str, points: f64) -> Self {
        self.worth.push(Worth {
            activity: activity.into(),
            points,
        });
        self
    }

    /// Points for leads of whom a rule is true.
    pub fn when(mut self, name: &str, when: Rule, points: f64) -> Self {
        self.traits.push(Trait {
            name: name.into(),
            when,
            points,
        });
        self
    }

    /// `lead_id`, `points` and their top `reasons`. `activities` has `lead_id`, `occurred_at` and
    /// `activity`.
    pub fn score(
        &self,
        leads: impl IntoFrame,
        activities: Option<LazyFrame>,
        as_of: NaiveDate,
    ) -> Result<DataFrame> {
        let leads = self.typed_leads(leads.into_plan())?;
        Ok(self
            .add_up(
                leads,
                typed_or_empty(activities, &activity_fields(), Tz::UTC)?,
                as_of,
            )?
            .0)
    }

    fn fields(&self) -> Result<Vec<Field>> {
        if self.half_life.whole_days() < 1 {
            return Err(Error::usage("`half_life` is under a day")
                .fix("give one such as \"30d\"")
                .about("half_life"));
        }
        let mut fields = vec![Field::new("lead_id", FieldType::Id)];
        for (index, own) in self.traits.iter().enumerate() {
            let here = |error: Error| error.about(index).about("traits");
            if own.when.events().next().is_some() {
                return Err(here(
                    Error::usage("a trait cannot use `did`")
                        .fix("give the activity points in `worth`"),
                ));
            }
            fields.extend(
                own.when
                    .fields()
                    .map_err(here)?
                    .into_iter()
                    .map(|field| field.named_by("traits")),
            );
        }
        Ok(fields)
    }

    fn typed_leads(&self, leads: LazyFrame) -> Result<LazyFrame> {
        require_fields(&frame::schema_of(&leads)?, &self.fields()?)?;
        Ok(leads.with_column(col("lead_id").cast(DataType::String)))
    }

    /// Each lead's row depends on no other lead's.
    fn add_up(
        &self,
        leads: LazyFrame,
        activities: LazyFrame,
        as_of: NaiveDate,
    ) -> Result<(DataFrame, Unscored)> {
        let leads = frame::collect(leads)?;
        let mut earned: Vec<Vec<(&str, f64)>> = vec![Vec::new(); leads.height()];
        for own in &self.traits {
            for (row, truth) in own
                .when
                .holds(&leads, &Behaviour::default())?
                .into_iter()
                .enumerate()
            {
                if truth == Some(true) {
                    earned[row].push((&own.name, own.points));
                }
            }
        }

        let rows = frame::collect(activities)?;
        let names = Coded::new(rows.column("activity")?.str()?);
        let as_of = calendar::day_number(as_of);
        let worth_of = |name: &String| {
            Some(
                self.worth
                    .iter()
                    .find(|own| words::is_named(&own.activity, name))?
                    .points,
            )
        };
        let worth: Vec<Option<f64>> = names.names.iter().map(worth_of).collect();
        let ids = leads.column("lead_id")?;
        let places: PlHashMap<&str, usize> = ids
            .str()?
            .iter()
            .zip(0..)
            .filter_map(|(id, row)| Some((id?, row)))
            .collect();
        let mut done: Vec<(usize, u32, i32)> = (rows
            .column("lead_id")?
            .str()?
            .iter()
            .zip(&names.codes)
            .zip(frame::days(&rows, "occurred_at")?))
        .filter_map(|((id, name), day)| {
            Some((*places.get(id?)?, *name, day.filter(|&day| day <= as_of)?))
        })
        .collect();
        let mut unscored = Unscored {
            rows: rows.height() - done.len(),
            ..Unscored::default()
        };
        done.sort_unstable();
        // Twenty page views on one day are one visit.
        done.dedup();
        let decay = |day: i32| {
            0.5_f64.powf(f64::from(as_of - day) / f64::from(self.half_life.whole_days()))
        };
        for same in done.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (lead, code, _) = same[0];
            let name = &names.names[code as usize];
            match worth[code as usize] {
                Some(points) => earned[lead].push((
                    name,
                    points * same.iter().map(|own| decay(own.2)).sum::<f64>(),
                )),
                None => _ = unscored.names.insert(words::quoted(name)),
            }
        }

        let total = |own: &Vec<(&str, f64)>| {
            (100.0 * own.iter().map(|own| own.1).sum::<f64>()).round() / 100.0 + 0.0
        };
        let points = frame::float_column("points", earned.iter().map(total));
        let reasons = frame::text_column("reasons", earned.into_iter().map(top_reasons));
        Ok((
            DataFrame::new_infer_height(vec![ids.clone(), points, reasons])?,
            unscored,
        ))
    }
}

fn top_reasons(mut earned: Vec<(&str, f64)>) -> String {
    earned.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let top = earned
        .iter()
        .take(REASONS)
        .filter(|(_, points)| points.abs() >= 0.5);
    top.map(|(name, points)| format!("{name} ({points:+.0})"))
        .collect::<Vec<_>>()
        .join("; ")
}

impl StageConfig for Points {
    const NAME: &'static str = "points";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "leads"
activities = "activities"
worth = [{ activity = "*demo*", points = 30 }, { activity = "*", points = 2 }]
traits = [{ name = "referred", when = { column = "source", one_of = ["referral"] }, points = 15 }]"#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "A row for each `lead_id`."),
        TableParameter::optional(
            "activities",
            "A table of `lead_id`, `occurred_at` and `activity`.",
        ),
    ];
}

impl Stage for Points {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", self.fields()?),
            Input::of("activities", activity_fields()),
        ])
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        // Ids become text first, so that both tables are split alike.
        let leads = Pass::new(Scope::Row, |tables, _| {
            Ok(Tables::of([(
                LEADS,
                self.typed_leads(tables.get("input")?)?,
            )]))
        });
        let activities = Pass::new(Scope::Row, |tables, context| {
            let activities = typed_or_empty(
                tables.optional("activities"),
                &activity_fields(),
                context.timezone,
            )?;
            Ok(Tables::of([(ACTIVITIES, activities)]))
        });
        let add_up = Pass::new(Scope::key("lead_id"), |tables, context| {
            let as_of = context.as_of().unwrap_or_default();
            let (scores, unscored) =
                self.add_up(tables.get(LEADS)?, tables.get(ACTIVITIES)?, as_of)?;
            Ok(Tables::of([
                (SCORES, scores.lazy()),
                (UNSCORED, note(&unscored)?),
            ]))
        });
        vec![
            leads.over("input", 0),
            activities.over("activities", 0),
            add_up.over(LEADS, 400).over(ACTIVITIES, 112),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let unscored: Vec<Unscored> = inputs.notes(UNSCORED)?;
        let mut findings = Findings::default();
        findings.drop_rows(
            unscored.iter().map(|own| own.rows).sum(),
            "activities of no known lead, or without a time",
        );
        let names: BTreeSet<String> = unscored.into_iter().flat_map(|own| own.names).collect();
        if !names.is_empty() {
            let names = words::short_list(names, 8);
            findings.warnings.push(format!(
                "These activities have no `worth`, and earn no points: {names}."
            ));
        }
        Ok(Outcome::new(inputs.get(SCORES)?, findings))
    }
}
