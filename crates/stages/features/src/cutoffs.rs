//! The days on which a model is trained, tested and used.

use derive_setters::Setters;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::horizon::{self, Horizon};

pub(crate) const MAX_CUTOFFS: usize = 100;
/// Also what "auto" falls back on.
const DEFAULT_HORIZON: Span = Span::days(90);

/// Chooses the days to train on, a later one to test on, and the as-of day to predict from.
///
/// Writes `cutoff`, `part` ("train", "test" or "current") and `outcome_end`. Every training outcome
/// ends by the test's cut-off.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Cutoffs {
    /// The length of the outcome period, or "auto" for a round one within which nine in ten returns
    /// come. That needs a `customer_id`.
    #[setters(skip)]
    horizon: Horizon,
    /// Keep the "auto" horizon of the last published run, as a frozen model needs.
    #[setters(skip)]
    freeze: bool,
    /// The time between two training cut-offs.
    every: Span,
    /// The data that a training cut-off needs before it.
    history: Span,
    /// The most training cut-offs.
    training: usize,
}

impl Default for Cutoffs {
    fn default() -> Self {
        let horizon = Horizon(Some(DEFAULT_HORIZON));
        Self {
            horizon,
            freeze: false,
            every: Span::days(30),
            history: Span::days(60),
            training: 6,
        }
    }
}

impl Cutoffs {
    /// Outcomes over 90 days, and up to six training cut-offs, 30 days apart, with 60 days of
    /// history. There may be 1 to 98 training cut-offs, a day or more apart.
    pub fn new() -> Self {
        Self::default()
    }

    /// The length of the outcome period, from a day up.
    pub fn horizon(self, horizon: Span) -> Self {
        Self {
            horizon: Horizon(Some(horizon)),
            ..self
        }
    }

    fn outcome_period(&self) -> Span {
        self.horizon.0.unwrap_or(DEFAULT_HORIZON)
    }

    fn check(&self) -> Result<()> {
        for (name, span) in [("horizon", self.outcome_period()), ("every", self.every)] {
            if span.whole_days() < 1 {
                return Err(Error::usage(format!("`{name}` must be at least a day"))
                    .fix("give one such as \"90d\"")
                    .about(name));
            }
        }
        if !(1..MAX_CUTOFFS - 1).contains(&self.training) {
            return Err(
                Error::usage(format!("`training` cannot be {}", self.training))
                    .fix("give 1 to 98")
                    .about("training"),
            );
        }
        Ok(())
    }

    /// `cutoff`, `part` ("train", "test" or "current") and `outcome_end`, for data from `first` to
    /// `last`, seen on `as_of`. Where the data is too short to train and test, there is only the
    /// current one.
    pub fn plan(&self, first: NaiveDate, last: NaiveDate, as_of: NaiveDate) -> Result<DataFrame> {
        self.check()?;
        let [first, last, as_of] = [first, last, as_of].map(calendar::day_number);
        table(&self.days(first, last, as_of))
    }

    fn days(&self, first: i32, last: i32, as_of: i32) -> Vec<(i32, &'static str, Option<i32>)> {
        let horizon = self.outcome_period().whole_days();
        // Days after the last row may only be missing from the files, and would make everyone look
        // gone.
        let end = last.min(as_of);
        let mut days: Vec<_> = std::iter::successors(Some(end - 2 * horizon), |day| {
            Some(day - self.every.whole_days())
        })
        .take(self.training)
        .take_while(|day| *day >= first + self.history.whole_days())
        .map(|day| (day, "train", Some(day + horizon)))
        .collect();
        days.reverse();
        days.extend((!days.is_empty()).then_some((end - horizon, "test", Some(end))));
        days.push((as_of, "current", None));
        days
    }
}

fn table(days: &[(i32, &str, Option<i32>)]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::day_column("cutoff", days.iter().map(|day| day.0)),
        frame::text_column("part", days.iter().map(|day| day.1)),
        frame::day_column("outcome_end", days.iter().map(|day| day.2)),
    ])?)
}

impl StageConfig for Cutoffs {
    const NAME: &'static str = "cutoffs";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"customer_days\"\nhorizon = \"90d\"";
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "A table whose column `day` spans the time in which outcomes were recorded.",
    )];
}

fn fields() -> Vec<Field> {
    vec![Field::new("day", FieldType::Timestamp)]
}

impl Stage for Cutoffs {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", fields())])
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let ends = [
            col("day").min().alias("first"),
            col("day").max().alias("last"),
        ];
        let ends = frame::collect(
            typed_fields(inputs.get("input")?, &fields(), context.timezone)?.select(ends),
        )?;
        let mut findings = Findings::default();
        let Some((first, last)) =
            frame::days(&ends, "first")?[0].zip(frame::days(&ends, "last")?[0])
        else {
            return Ok(Outcome::new(table(&[])?.lazy(), findings));
        };
        let longest = (last - first - self.history.whole_days()) / 2;
        let horizon = match self
            .horizon
            .0
            .or(context.stored_model()?.filter(|_| self.freeze))
        {
            None => horizon::usual(inputs.get("input")?, longest)?.unwrap_or(DEFAULT_HORIZON),
            Some(horizon) => horizon,
        };
        let days = self.horizon(horizon).days(
            first,
            last,
            context.as_of().map_or(last, calendar::day_number),
        );
        if days.len() == 1 {
            findings.warnings.push(format!(
                "No model is trained: the data spans {}, and a horizon of {} needs {}. Set a shorter `horizon`, or add older data.",
                words::counted(last - first + 1, "day"),
                horizon,
                2 * horizon.whole_days() + self.history.whole_days() + 1,
            ));
        }
        Outcome::new(table(&days)?.lazy(), findings)
            .with_model((days.len() > 1).then_some(&horizon))
    }
}
