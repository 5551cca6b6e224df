//! What is known of the conversions and touches before they are linked.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use super::{Windows, is_incomplete, touch_fields};
use crate::conversions::Settled;
use crate::counts::Counts;

/// Fewer conversions may all be at midnight by chance or by hand.
const MIN_DATE_ONLY: usize = 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Survey {
    pub conversions: Counts<Settled>,
    /// The sales have no times, and nothing says whether touches later on their days count.
    pub is_unsettled: bool,
    pub touches: TouchCounts,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TouchCounts {
    pub all: u64,
    pub anonymous: u64,
    /// Touches with a customer, but without a channel or a time.
    pub untagged: u64,
    /// The times of the first and the last usable touch.
    pub span: Option<(i64, i64)>,
}

impl TouchCounts {
    pub fn of(touches: LazyFrame, timezone: Tz) -> Result<Self> {
        let touches = typed_fields(touches, &touch_fields(), timezone)?;
        // As filters on nulls, these are answered from Parquet's statistics where there are none.
        let anonymous = frame::count(touches.clone().filter(col("customer_id").is_null()))?;
        let incomplete = frame::count(touches.clone().filter(is_incomplete()))?;
        let time = || col("touched_at").to_physical();
        let usable = if incomplete > 0 {
            touches.filter(is_incomplete().not())
        } else {
            touches
        };
        let ends = frame::collect(usable.select([
            time().min().alias("first"),
            time().max().alias("last"),
            len(),
        ]))?;
        let end = |name: &str| Ok::<_, Error>(ends.column(name)?.get(0)?.extract::<i64>());
        Ok(Self {
            all: end("len")?.unwrap_or(0) as u64 + incomplete,
            anonymous,
            untagged: incomplete - anonymous,
            span: end("first")?.zip(end("last")?),
        })
    }

    pub fn and(self, other: &Self) -> Self {
        let spans = self.span.into_iter().chain(other.span);
        Self {
            all: self.all + other.all,
            anonymous: self.anonymous + other.anonymous,
            untagged: self.untagged + other.untagged,
            span: spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
        }
    }
}

impl Survey {
    pub fn new(windows: &Windows, conversions: Counts<Settled>, touches: TouchCounts) -> Self {
        Self {
            is_unsettled: windows.same_day_touches.is_none()
                && conversions.of(Settled::Sales) > 0
                && conversions.of(Settled::Timed) == 0,
            conversions,
            touches,
        }
    }

    /// A date alone reads as midnight, which would lose the touches that led to the sale on its own
    /// day. `missing` sales would lose some.
    pub fn require_times(&self, missing: usize) -> Result<()> {
        let sales = self.conversions.of(Settled::Sales);
        match missing as f64 / sales as f64 {
            share if sales < MIN_DATE_ONLY || share < 0.1 => Ok(()),
            share => Err(Error::failed(format!(
                "the conversions have dates but no times, and {} of them have a touch later on the same day, which may have come before or after",
                percent(share)
            ))
            .fix("export the conversions with their times, or set `same_day_touches` to true (such touches count) or false")
            .about("same_day_touches")),
        }
    }
}
