//! Which touches count for which conversion.

mod explain;
mod findings;
mod index;
mod link;
mod passes;

use marketkit_core::Section;
use marketkit_core::prelude::*;

use crate::conversions::{self, Conversions};
use crate::{Links, links};
use link::Tally;
use passes::{LINKS, SURVEY, Survey, TALLIES};

/// A window of its own for some touches. Names match in any letter case.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// The channel that it is for. Unset, it is for all.
    pub channel: Option<String>,
    /// The kind of touch that it is for, such as "click" or "view". Unset, it is for all.
    pub kind: Option<String>,
    /// Its length.
    pub lookback: Span,
}

impl Window {
    fn covers(&self, channel: &str, kind: &str) -> bool {
        let fits = |wanted: &Option<String>, name: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.to_lowercase() == name.to_lowercase())
        };
        fits(&self.channel, channel) && fits(&self.kind, kind)
    }
}

/// Links each conversion to the touches in its window, net of refunds.
///
/// Writes a row for each such touch: `conversion_id`, `customer_id`, `converted_at`, `conversion_count` (0 once it is
/// refunded in full), `conversion_value`, `window_start`, `window_is_cut` (it starts before the touches do), `position`,
/// `touched_at`, `channel`, `campaign`, `kind` and `is_milestone`. A conversion without a touch has one row, at position 0.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Windows {
    /// How long before a conversion a touch counts. A day is 24 hours.
    lookback: Span,
    /// Other lengths for some touches. Of those that cover a touch, the first holds.
    windows: Vec<Window>,
    /// Whether a touch counts for each conversion that follows it, or only for the next.
    reuse_touches: bool,
    /// For conversions that have a date and no time: whether touches later on that day count. Unset, the step stops where it matters.
    same_day_touches: Option<bool>,
    #[serde(skip)]
    milestones: Option<LazyFrame>,
    #[serde(skip)]
    timezone: Tz,
}

impl std::fmt::Debug for Windows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Windows")
            .field("lookback", &self.lookback)
            .field("windows", &self.windows)
            .finish_non_exhaustive()
    }
}

impl Default for Windows {
    fn default() -> Self {
        Self {
            lookback: Span::days(30),
            windows: Vec::new(),
            reuse_touches: true,
            same_day_touches: None,
            milestones: None,
            timezone: Tz::UTC,
        }
    }
}

impl Windows {
    /// Thirty days, with touches reused, in UTC.
    pub fn new() -> Self {
        Self::default()
    }

    /// A touch counts from exactly this long before a conversion, up to and including the conversion's instant.
    pub fn lookback(self, lookback: Span) -> Self {
        Self { lookback, ..self }
    }

    /// Adds a window for some touches. Of those that cover a touch, the first holds.
    pub fn window(mut self, window: Window) -> Self {
        self.windows.push(window);
        self
    }

    /// Whether a touch counts for each conversion that follows it, or only for the next.
    pub fn reuse_touches(self, reuse_touches: bool) -> Self {
        Self { reuse_touches, ..self }
    }

    /// For conversions that have a date and no time: whether touches later on that day count.
    pub fn same_day_touches(self, count: bool) -> Self {
        Self { same_day_touches: Some(count), ..self }
    }

    /// Rows of `customer_id` and `reached_at`, such as becoming a lead, for [`crate::Rule::WShaped`].
    pub fn milestones(self, milestones: impl IntoFrame) -> Self {
        Self { milestones: Some(milestones.into_plan()), ..self }
    }

    /// The zone of days, and of times that have none.
    pub fn timezone(self, timezone: Tz) -> Self {
        Self { timezone, ..self }
    }

    /// `touches` has `customer_id`, `touched_at`, `channel` and optionally `campaign` and `kind`. `conversions` has
    /// `customer_id`, `converted_at` and optionally `value`, `conversion_id` and `refund_of`; a negative value is a refund.
    pub fn link(&self, touches: impl IntoFrame, conversions: impl IntoFrame) -> Result<Links> {
        let conversions = conversions.into_plan();
        if frame::schema_of(&conversions)?.get("currency").is_some_and(DataType::is_string)
            && frame::count(conversions.clone().select([col("currency").drop_nulls().unique()]))? > 1
        {
            return Err(Error::failed(
                "the conversions are in more than one currency, and those never add without a rate",
            )
            .fix("convert `value` to one currency first, or keep the rows of one currency"));
        }
        let mut tables = Tables::of([("input", touches.into_plan()), ("conversions", conversions)]);
        tables.0.extend(self.milestones.clone().map(|rows| ("milestones".into(), rows)));
        let tables = Pass::run_all(&self.passes(), tables, &Context::new(self.timezone))?;
        Links::read(linked(&tables)?.0, self.timezone)
    }

    /// The index of the window that covers such a touch, unless that is the usual one.
    fn window_of(&self, channel: &str, kind: &str) -> Option<usize> {
        self.windows.iter().position(|window| window.covers(channel, kind))
    }

    fn length(&self, window: Option<usize>) -> Span {
        window.map_or(self.lookback, |index| self.windows[index].lookback)
    }

    fn longest(&self) -> i64 {
        self.windows.iter().map(|window| window.lookback.micros()).fold(self.lookback.micros(), i64::max)
    }
}

impl StageConfig for Windows {
    const NAME: &'static str = "windows";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "touches"
conversions = "conversions"
lookback = "30d"
windows = [{ kind = "view", lookback = "1d" }]"#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of touches: `customer_id`, `touched_at`, `channel` and optionally `campaign` and `kind`.",
        ),
        TableParameter::input(
            "conversions",
            "The table of conversions: `customer_id`, `converted_at` and optionally `value`, `conversion_id`, `refund_of`, `status` and `converted`.",
        ),
        TableParameter::optional(
            "milestones",
            "A table of `customer_id` and `reached_at`, such as becoming a lead, for the model `w_shaped`.",
        ),
    ];
}

impl Stage for Windows {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", touch_fields()).holding(100),
            Input::of("conversions", conversions::fields()).holding(400),
            Input::of("milestones", milestone_fields()),
        ])
    }

    fn schemas(&self, _: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(links::schema(context.timezone)))
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        passes::of(self)
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (links, survey, tally) = linked(inputs)?;
        Ok(Outcome::new(links, findings::describe(self, survey, tally, context)))
    }

    fn explain(
        &self,
        column: &str,
        rows: &DataFrame,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Vec<Section>> {
        if column != "conversion_id" {
            return Ok(Vec::new());
        }
        let conversions = Conversions::read(inputs.get("conversions")?, context.timezone)?;
        self.clone().timezone(context.timezone).explain_conversion(rows, inputs.get("input")?, &conversions)
    }
}

/// What the passes have left in `tables`.
fn linked(tables: &Tables<LazyFrame>) -> Result<(LazyFrame, Survey, Tally)> {
    let survey: Survey = tables.note(SURVEY)?;
    let tally = Tally::sum(tables.notes(TALLIES)?);
    survey.require_times(tally.missing_same_day)?;
    Ok((tables.get(LINKS)?, survey, tally))
}

pub(crate) fn touch_fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("touched_at", FieldType::Timestamp),
        Field::new("channel", FieldType::Text),
        Field::new("campaign", FieldType::Text).optional(),
        Field::new("kind", FieldType::Text).optional(),
    ]
}

fn milestone_fields() -> Vec<Field> {
    vec![Field::new("customer_id", FieldType::Id), Field::new("reached_at", FieldType::Timestamp)]
}

fn is_incomplete() -> Expr {
    col("customer_id").is_null().or(col("touched_at").is_null()).or(col("channel").is_null())
}

/// The touches that have a customer, a time and a channel.
pub(crate) fn usable_touches(touches: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    Ok(typed_fields(touches, &touch_fields(), timezone)?.filter(is_incomplete().not()))
}
