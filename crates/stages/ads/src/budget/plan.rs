//! The split of a budget among campaigns with the highest expected result.

use std::collections::BTreeMap;

use derive_setters::Setters;
use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use marketkit_numeric::advice::{self, Freedom, in_cents};
use marketkit_numeric::optimiser::{Choice, Optimiser, check_amount};
use marketkit_numeric::statistics::{mean, quantile};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

pub use marketkit_numeric::optimiser::Limits;

use super::outlook::Outlook;
use super::{Planned, findings};
use crate::daily::{Daily, Metric};

const CURVE_POINTS: usize = 60;
const DRAWS: usize = 1_000;

/// What a plan seeks the most of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// Revenue where every campaign with conversions has it, else conversions.
    #[default]
    Auto,
    /// The number of conversions.
    Conversions,
    /// Their revenue.
    Revenue,
}

/// Splits a budget among the running campaigns, under diminishing returns and within limits.
///
/// Writes `platform`, `account`, `campaign`, `period_start`, `period_end`, `planned_spend`,
/// `current_spend`, `change`, `min_spend`, `max_spend`, `elasticity`, and a `note` on a campaign
/// that is held. The plan spends the budget to the cent.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Reallocation {
    /// What to spend in the period. Unset, it goes on as in the last 28 days.
    budget: Option<f64>,
    /// How long the plan is for, from the day after the data ends.
    period: Span,
    /// The largest share by which a campaign moves from its part of the budget under today's split.
    most_change: f64,
    /// Limits for single campaigns, by "NAME" or "PLATFORM/NAME".
    #[setters(skip)]
    limits: BTreeMap<String, Limits>,
    /// "conversions", "revenue", or "auto" for revenue where every campaign has it.
    goal: Goal,
    /// Words in the names of campaigns that are held since their spend follows demand. A `*` stands
    /// for any letters, and a `!` makes an exception to those before it.
    #[setters(skip)]
    follows_demand: Vec<String>,
}

pub(super) struct Row<'a> {
    pub outlook: Outlook<'a>,
    pub planned: Planned,
    pub current: Money,
    /// Its part of the budget under today's split.
    usual: Money,
    min_spend: Money,
    max_spend: Money,
    /// One that follows demand is doubted.
    pub freedom: Freedom,
    /// Why no move is proposed, where one was considered.
    note: Option<String>,
}

pub(super) struct Plan<'a> {
    pub rows: Vec<Row<'a>>,
    pub metric: Metric,
    /// The gain over today's split in each draw, or none if that split stays.
    pub gains: Vec<f64>,
}

impl Default for Reallocation {
    fn default() -> Self {
        Self {
            budget: None,
            period: Span::days(28),
            most_change: 0.3,
            limits: BTreeMap::new(),
            goal: Goal::Auto,
            follows_demand: advice::follows_demand(),
        }
    }
}

impl Reallocation {
    /// Today's total over the next 28 days, with no campaign moving by more than 30%.
    pub fn new() -> Self {
        Self::default()
    }

    /// `campaign` is a name, or `PLATFORM/NAME`.
    pub fn limits(mut self, campaign: &str, limits: Limits) -> Self {
        self.limits.insert(campaign.into(), limits);
        self
    }

    /// Patterns for the campaigns that are held since their spend follows demand, in place of those
    /// for brand, retargeting and affiliates.
    pub fn follows_demand(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            follows_demand: patterns.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// From a table like `ad_performance`, the table that [`Reallocation`] describes. It is empty
    /// if the data is too short.
    pub fn plan(&self, performance: impl IntoFrame) -> Result<DataFrame> {
        self.make(&Daily::read(performance.into_plan(), Tz::UTC)?)?
            .table()
    }

    fn check(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.most_change) {
            return Err(Error::not_a_share("most_change"));
        }
        if !(1..=366).contains(&self.period.whole_days()) {
            return Err(
                Error::usage(format!("a plan cannot be for {}", self.period))
                    .fix("give from a day to a year")
                    .about("period"),
            );
        }
        check_amount("budget", self.budget)?;
        self.limits
            .iter()
            .try_for_each(|(name, limits)| limits.check(name))
    }

    fn make<'a>(&self, daily: &'a Daily) -> Result<Plan<'a>> {
        self.check()?;
        let last = daily.last_day().unwrap_or(0);
        let days = self.period.whole_days();
        let outlooks = Outlook::all(daily, last);
        let lacks_revenue = |own: &Outlook| {
            own.level(Metric::Conversions).is_some() && own.level(Metric::Revenue).is_none()
        };
        let metric = match self.goal {
            Goal::Auto if outlooks.iter().any(lacks_revenue) => Metric::Conversions,
            Goal::Conversions => Metric::Conversions,
            _ => Metric::Revenue,
        };
        let row = |outlook: Outlook<'a>| {
            let current = in_cents(outlook.daily_spend * f64::from(days));
            let planned = Planned {
                name: outlook.campaign.name.clone(),
                days: (last + 1, last + days),
                spend: current,
            };
            let freedom = match () {
                () if outlook.level(metric).is_none() || current.0 == 0 => Freedom::Fixed,
                () if advice::is_among(planned.name.campaign(), &self.follows_demand) => {
                    Freedom::Doubted
                }
                () => Freedom::Free,
            };
            Row {
                freedom,
                note: None,
                outlook,
                planned,
                current,
                usual: current,
                min_spend: current,
                max_spend: current,
            }
        };
        let mut plan = Plan {
            rows: outlooks.into_iter().map(row).collect(),
            metric,
            gains: Vec::new(),
        };
        if plan.rows.iter().all(|row| row.freedom == Freedom::Fixed) {
            return Ok(Plan {
                rows: Vec::new(),
                ..plan
            });
        }
        let total = self.bound(&mut plan.rows)?;

        let choice = |row: &Row| {
            let result = |&spend: &f64| {
                row.outlook
                    .expect(metric, spend, f64::from(days))
                    .map_or(0.0, |(mean, _)| mean)
            };
            Choice::new(row.min_spend, row.max_spend, CURVE_POINTS, |spends| {
                spends.iter().map(result).collect()
            })
        };
        let usual: Vec<Money> = plan
            .rows
            .iter()
            .map(|row| row.usual.clamp(row.min_spend, row.max_spend))
            .collect();
        let fixed = |splits: &Optimiser| splits.range().contains(&total).then_some(total);
        let moved = |index: usize, spend: Money| plan.draw_gains(index, usual[index], spend);
        let advised = advice::split(
            plan.rows.iter().map(choice).collect(),
            &usual,
            None,
            fixed,
            moved,
        )
        .unwrap_or_default();
        let gains = (advised.par_iter().zip(&plan.rows).enumerate())
            .map(|(index, (advised, row))| plan.draw_gains(index, row.usual, advised.amount));
        let gains = Vec::from_par_iter(gains);
        for (index, (advised, gains)) in advised.into_iter().zip(gains).enumerate() {
            plan.gains.resize(gains.len().max(plan.gains.len()), 0.0);
            plan.gains
                .iter_mut()
                .zip(gains)
                .for_each(|(sum, gain)| *sum += gain);
            (plan.rows[index].planned.spend, plan.rows[index].note) =
                (advised.amount, advised.note);
        }
        plan.rows
            .sort_by_key(|row| std::cmp::Reverse(row.planned.spend));
        Ok(plan)
    }

    /// Sets each row's room, and returns the budget.
    fn bound(&self, rows: &mut [Row]) -> Result<Money> {
        let total = self
            .budget
            .map_or(rows.iter().map(|row| row.current).sum(), in_cents);
        let today: Vec<(Money, Freedom)> =
            rows.iter().map(|row| (row.current, row.freedom)).collect();
        for (row, room) in rows
            .iter_mut()
            .zip(advice::rooms(&today, total, self.most_change))
        {
            (row.usual, row.min_spend, row.max_spend) =
                (room.usual, room.min_spend, room.max_spend);
        }
        for (name, limits) in &self.limits {
            let is_meant = |row: &&mut Row| {
                let own = &row.planned.name;
                [
                    own.campaign().to_owned(),
                    format!("{}/{}", own.platform().unwrap_or_default(), own.campaign()),
                ]
                .iter()
                .any(|own| own.to_lowercase() == name.to_lowercase())
            };
            let known: Vec<String> = rows
                .iter()
                .take(200)
                .map(|row| row.planned.name.campaign().into())
                .collect();
            let refusal = |subject: &str, fix: String| {
                Error::failed(format!("{subject} called {}", quoted(name)))
                    .fix(fix)
                    .about("limits")
            };
            let mut meant = rows.iter_mut().filter(is_meant);
            let row = meant
                .next()
                .ok_or_else(|| refusal("no running campaign is", words::suggest(name, known)))?;
            if meant.next().is_some() {
                return Err(refusal(
                    "several campaigns are",
                    "write it as \"PLATFORM/NAME\"".into(),
                ));
            }
            (row.min_spend, row.max_spend) = limits.around(row.min_spend, row.max_spend);
            if row.freedom != Freedom::Free {
                let held = row.usual.clamp(row.min_spend, row.max_spend);
                (row.min_spend, row.max_spend) = (held, held);
            }
        }
        let [min_spend, max_spend] = [|row: &Row| row.min_spend, |row: &Row| row.max_spend]
            .map(|bound| rows.iter().map(bound).sum::<Money>());
        if !(min_spend..=max_spend).contains(&total) {
            let (side, bound) = if total < min_spend {
                ("least", min_spend)
            } else {
                ("most", max_spend)
            };
            return Err(Error::failed(format!(
                "the budget is {}, but the limits and the campaigns that are held take at {side} {} in {}",
                total.rounded(None),
                bound.rounded(None),
                self.period
            ))
            .fix("change `budget` or `period`, or widen `limits` or `most_change`")
            .about("budget"));
        }
        Ok(total)
    }
}

impl StageConfig for Reallocation {
    const NAME: &'static str = "reallocation";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"ad_performance\"\nperiod = \"30 days\"\nmost_change = 0.2";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "A table like `ad_performance`.",
    )];
}

impl Stage for Reallocation {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", Daily::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let daily = Daily::read(inputs.get("input")?, context.timezone)?;
        let plan = self.make(&daily)?;
        Ok(Outcome::new(
            plan.table()?.lazy(),
            findings::describe(&daily, &plan, context.currency.as_deref())?,
        ))
    }
}

impl Plan<'_> {
    /// What one row gains by spending `to` in place of `from`, in each draw. A row's draws are the
    /// same for any amounts. Nothing is claimed for one that follows demand.
    fn draw_gains(&self, index: usize, from: Money, to: Money) -> Vec<f64> {
        let row = &self.rows[index];
        let Some(level) = row
            .outlook
            .level(self.metric)
            .filter(|_| from != to && row.freedom == Freedom::Free)
        else {
            return Vec::new();
        };
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(index as u64);
        let days = row.planned.length();
        let spread = level.relative_variance.ln_1p().sqrt();
        let [from, to] = [from, to].map(|spend| row.outlook.factor(spend.to_f64(), days).ln());
        let draw = |_| {
            let [first, second]: [f64; 2] = [(); 2].map(|()| random.sample(StandardNormal));
            let elasticity =
                (row.outlook.elasticity.0 + first * row.outlook.elasticity.1).clamp(0.01, 1.0);
            let result = |spend: f64| (spread * (second - spread / 2.0) + elasticity * spend).exp();
            level.daily * days * (result(to) - result(from))
        };
        (0..DRAWS).map(draw).collect()
    }

    /// The mean, and the ends of a 90% interval.
    pub fn gain(&self) -> [f64; 3] {
        let gains = || self.gains.iter().copied();
        [
            mean(gains()),
            quantile(gains(), 0.05),
            quantile(gains(), 0.95),
        ]
    }

    /// What moves between campaigns, besides any change of the total.
    pub fn moved(&self) -> Money {
        self.rows
            .iter()
            .map(|row| (row.planned.spend - row.usual).max(Money(0)))
            .sum()
    }

    pub fn table(&self) -> Result<DataFrame> {
        let rows = || self.rows.iter();
        let amounts = |name: &str, amount: fn(&Row) -> Money| {
            money::column(name, rows().map(|row| Some(amount(row).0)))
        };
        let mut columns = Planned::columns(rows().map(|row| &row.planned));
        columns.extend([
            amounts("current_spend", |row| row.current),
            amounts("change", |row| row.planned.spend - row.current),
            amounts("min_spend", |row| row.min_spend),
            amounts("max_spend", |row| row.max_spend),
            frame::float_column(
                "elasticity",
                rows()
                    .map(|row| (row.freedom == Freedom::Free).then_some(row.outlook.elasticity.0)),
            ),
            frame::optional_text_column(
                "note",
                rows().map(|row| match row.outlook.change_of_pace() {
                    _ if row.freedom == Freedom::Doubted => {
                        let reason = format!(
                            "its spend follows demand: to test it, {}",
                            advice::SETTLING_TEST
                        );
                        Some(advice::held_note(&reason, row.planned.spend == row.current))
                    }
                    _ if row.freedom == Freedom::Fixed => {
                        Some(format!("held: too few days with {}", self.metric.name()))
                    }
                    Some(pace) => {
                        let held = row
                            .note
                            .iter()
                            .map(|note| format!("; {note}"))
                            .collect::<String>();
                        Some(format!(
                            "the last week ran at {pace:.1} times this pace{held}"
                        ))
                    }
                    None => row.note.clone(),
                }),
            ),
        ]);
        Ok(DataFrame::new_infer_height(columns)?)
    }
}
