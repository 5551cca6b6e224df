//! How many of those who first came in one week or month come back in each later one.

use std::collections::BTreeMap;

use marketkit_core::chrono::{Datelike, NaiveDate};
use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use crate::timeline::{self, BYTES_PER_EVENT, Timeline};

/// Data that spans fewer days has weekly cohorts.
const MONTHLY_FROM: i64 = 120;
const SHOWN_COHORTS: usize = 12;
const SHOWN_PERIODS: i32 = 6;
const ACTIVITY: &str = "#activity";

/// The length of a cohort. Weeks start on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    /// From Monday to Sunday.
    Week,
    /// A calendar month.
    Month,
}

impl Period {
    fn number(self, day: NaiveDate) -> i32 {
        match self {
            // 1 January 1970 was a Thursday.
            Self::Week => (calendar::day_number(day) + 3).div_euclid(7),
            Self::Month => day.year() * 12 + day.month0() as i32,
        }
    }

    fn start(self, number: i32) -> NaiveDate {
        match self {
            Self::Week => calendar::day_from_number(number * 7 - 3),
            Self::Month => {
                NaiveDate::from_ymd_opt(number.div_euclid(12), number.rem_euclid(12) as u32 + 1, 1)
            }
        }
        .unwrap_or_default()
    }
}

/// Some people's activity. Whether cohorts are weeks or months may depend on everyone's, so it can
/// hold both.
#[derive(Default, Serialize, Deserialize)]
struct Activity {
    /// The times of the first event and the last.
    span: Option<(i64, i64)>,
    /// For weeks and for months: by cohort and then by period, the people who were active.
    active: [BTreeMap<i32, BTreeMap<i32, usize>>; 2],
}

impl Activity {
    fn count(events: LazyFrame, every: Option<Period>, timezone: Tz) -> Result<Self> {
        let timeline = Timeline::read(events, timezone)?;
        let first_time = timeline.events.iter().map(|event| event.at).min();
        let mut activity = Self {
            span: first_time.zip(timeline.last_time()),
            ..Self::default()
        };
        let periods = every.map_or(vec![Period::Week, Period::Month], |period| vec![period]);
        let (mut days, mut numbers) = (Vec::new(), Vec::new());
        for events in timeline.by_person() {
            days.clear();
            days.extend(
                events
                    .iter()
                    .map(|event| calendar::day_of(event.at, timezone)),
            );
            days.sort_unstable();
            days.dedup();
            for &period in &periods {
                numbers.clear();
                numbers.extend(days.iter().map(|&day| period.number(day)));
                numbers.dedup();
                let cohort = activity.active[period as usize]
                    .entry(numbers[0])
                    .or_default();
                for &number in &numbers {
                    *cohort.entry(number).or_default() += 1;
                }
            }
        }
        Ok(activity)
    }
}

struct Cohorts {
    period: Period,
    /// For each cohort, the people who were active in each period since.
    active: BTreeMap<i32, Vec<usize>>,
    /// The first period that had not ended when the data did.
    open: i32,
}

/// From `customer_id`, `occurred_at` and `event`: each `cohort`'s first day, `period` (0 is its
/// own), `people`, how many were `active`, their `active_share`, and whether the period
/// `is_complete` by the last event's day.
pub fn retention(events: impl IntoFrame, period: Period, timezone: Tz) -> Result<DataFrame> {
    let activity = Activity::count(events.into_plan(), Some(period), timezone)?;
    Cohorts::new(&[activity], Some(period), None, timezone).table()
}

impl Cohorts {
    fn new(
        shards: &[Activity],
        period: Option<Period>,
        as_of: Option<NaiveDate>,
        timezone: Tz,
    ) -> Self {
        let day = |at: i64| calendar::day_of(at, timezone);
        let spans = || shards.iter().filter_map(|shard| shard.span);
        let last = as_of
            .max(spans().map(|span| span.1).max().map(day))
            .unwrap_or_default();
        let first = spans().map(|span| span.0).min().map_or(last, day);
        let period = period.unwrap_or(if (last - first).num_days() < MONTHLY_FROM {
            Period::Week
        } else {
            Period::Month
        });
        let mut active: BTreeMap<i32, Vec<usize>> = BTreeMap::new();
        for (&cohort, own) in shards
            .iter()
            .flat_map(|shard| &shard.active[period as usize])
        {
            let counts = active
                .entry(cohort)
                .or_insert_with(|| vec![0; (period.number(last) - cohort) as usize + 1]);
            for (number, people) in own {
                counts[(number - cohort) as usize] += people;
            }
        }
        Self {
            period,
            active,
            open: period.number(last.succ_opt().unwrap_or(last)),
        }
    }

    fn table(&self) -> Result<DataFrame> {
        let cells = self.active.iter().flat_map(|(&cohort, counts)| {
            counts
                .iter()
                .zip(0..)
                .map(move |(&active, since)| (cohort, since, counts[0], active))
        });
        let starts: Vec<NaiveDate> = cells
            .clone()
            .map(|(cohort, ..)| self.period.start(cohort))
            .collect();
        Ok(DataFrame::new_infer_height(vec![
            Column::new("cohort".into(), starts),
            frame::integer_column(
                "period",
                cells.clone().map(|(_, since, ..)| i64::from(since)),
            ),
            frame::integer_column("people", cells.clone().map(|(.., people, _)| people as i64)),
            frame::integer_column("active", cells.clone().map(|(.., active)| active as i64)),
            frame::float_column(
                "active_share",
                cells
                    .clone()
                    .map(|(.., people, active)| active as f64 / people as f64),
            ),
            frame::flag_column(
                "is_complete",
                cells.map(|(cohort, since, ..)| cohort + since < self.open),
            ),
        ])?)
    }

    fn describe(&self) -> Result<Findings> {
        let mut findings = Findings::default();
        let unit = if self.period == Period::Week {
            "week"
        } else {
            "month"
        };
        let (mut people, mut back) = (0, 0);
        for (_, counts) in self
            .active
            .iter()
            .filter(|(cohort, _)| **cohort + 1 < self.open)
        {
            people += counts[0];
            back += counts[1];
        }
        if people == 0 {
            return Ok(findings);
        }
        findings.headlines.push(format!(
            "{} of people come back in the {unit} after their first.",
            percent(back as f64 / people as f64)
        ));
        let first = self
            .active
            .keys()
            .rev()
            .take(SHOWN_COHORTS)
            .min()
            .copied()
            .unwrap_or_default();
        // A cohort whose next period has not ended keeps its row, with an empty cell.
        let shown = col("is_complete").or(col("period").eq(lit(1)));
        let rows = (self.table()?.lazy())
            .filter(
                col("cohort")
                    .to_physical()
                    .gt_eq(lit(calendar::day_number(self.period.start(first)))),
            )
            .filter(
                col("period")
                    .gt(lit(0))
                    .and(col("period").lt_eq(lit(SHOWN_PERIODS)))
                    .and(shown),
            )
            .with_column(
                when(col("is_complete"))
                    .then(col("active_share"))
                    .otherwise(lit(NULL))
                    .alias("active_share"),
            );
        let caption = format!(
            "The share of each cohort that is active in each later {unit} that has ended. The earliest cohorts also hold people who first came before the data starts."
        );
        let chart = Chart {
            value: Some("active_share".into()),
            ..Chart::new(Kind::Heatmap, "Retention", caption)
        }
        .plot("period", ["cohort"])
        .details(["people"])
        .column(
            "period",
            words::title(&format!("{unit}s later")),
            Format::Integer,
        )
        .column("cohort", format!("First {unit}"), Format::Text)
        .column("active_share", "Active", Format::Percent)
        .column("people", "People in the cohort", Format::Integer);
        findings.exhibits.push(chart.draw(rows)?);
        Ok(findings)
    }
}

/// Groups people by the week or month of their first event, and counts those who are active in each
/// later one.
///
/// Writes each `cohort`'s first day, `period` (0 is its own), `people`, how many were `active`,
/// their `active_share`, and whether the period `is_complete` by the as-of day.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    /// "week" or "month". Unset, it is weeks for under 120 days of data.
    every: Option<Period>,
}

impl StageConfig for Retention {
    const NAME: &'static str = "retention";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"events\"\nevery = \"month\"";
    const TABLES: &'static [TableParameter] = &[timeline::EVENTS];
}

impl Stage for Retention {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", timeline::fields())])
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, context: &Context| {
            Ok(Tables::of([(
                ACTIVITY,
                note(&Activity::count(
                    inputs.get("input")?,
                    self.every,
                    context.timezone,
                )?)?,
            )]))
        };
        vec![Pass::new(Scope::key("customer_id"), work).over("input", BYTES_PER_EVENT)]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let cohorts = Cohorts::new(
            &inputs.notes(ACTIVITY)?,
            self.every,
            context.as_of(),
            context.timezone,
        );
        Ok(Outcome::new(cohorts.table()?.lazy(), cohorts.describe()?))
    }
}
