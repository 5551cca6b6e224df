//! Which touches count for which conversion.

mod explain;
mod findings;
mod index;
mod link;
mod revise;
mod stage;
mod survey;

use derive_setters::Setters;
use marketkit_core::prelude::*;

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
            wanted
                .as_ref()
                .is_none_or(|wanted| wanted.to_lowercase() == name.to_lowercase())
        };
        fits(&self.channel, channel) && fits(&self.kind, kind)
    }
}

/// Links each conversion to the touches in its window, net of refunds.
///
/// Writes a row for each such touch: `conversion_id`, `customer_id`, `converted_at`,
/// `conversion_count` (0 once it is refunded in full), `conversion_value`, `window_start`,
/// `window_is_cut` (it starts before the touches do), `position`, `touched_at`, `channel`,
/// `campaign`, `kind` and `is_milestone`. A conversion without a touch has one row, at position 0.
#[derive(Clone, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Windows {
    /// How long before a conversion a touch counts. A day is 24 hours.
    lookback: Span,
    /// Other lengths for some touches. Of those that cover a touch, the first holds.
    #[setters(skip)]
    windows: Vec<Window>,
    /// Whether a touch counts for each conversion that follows it, or only for the next.
    reuse_touches: bool,
    /// For conversions that have a date and no time: whether touches later on that day count.
    /// Unset, the step stops where it matters.
    same_day_touches: Option<bool>,
    #[serde(skip)]
    #[setters(skip)]
    milestones: Option<LazyFrame>,
    /// The zone of days, and of times that have none.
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
    /// Thirty days, with touches reused, in UTC. A window includes both its start and the
    /// conversion's instant.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a window for some touches. Of those that cover a touch, the first holds.
    pub fn window(mut self, window: Window) -> Self {
        self.windows.push(window);
        self
    }

    /// Rows of `customer_id` and `reached_at`, such as becoming a lead, for
    /// [`crate::Rule::WShaped`].
    pub fn milestones(self, milestones: impl IntoFrame) -> Self {
        Self {
            milestones: Some(milestones.into_plan()),
            ..self
        }
    }

    /// The index of the window that covers such a touch, unless that is the usual one.
    fn window_of(&self, channel: &str, kind: &str) -> Option<usize> {
        self.windows
            .iter()
            .position(|window| window.covers(channel, kind))
    }

    fn length(&self, window: Option<usize>) -> Span {
        window.map_or(self.lookback, |index| self.windows[index].lookback)
    }

    fn longest(&self) -> i64 {
        self.windows
            .iter()
            .map(|window| window.lookback.micros())
            .fold(self.lookback.micros(), i64::max)
    }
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
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("reached_at", FieldType::Timestamp),
    ]
}

fn is_incomplete() -> Expr {
    col("customer_id")
        .is_null()
        .or(col("touched_at").is_null())
        .or(col("channel").is_null())
}

/// The touches that have a customer, a time and a channel.
pub(crate) fn usable_touches(touches: LazyFrame, timezone: Tz) -> Result<LazyFrame> {
    Ok(typed_fields(touches, &touch_fields(), timezone)?.filter(is_incomplete().not()))
}
