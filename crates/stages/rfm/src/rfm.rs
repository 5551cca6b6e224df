//! The library call.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, Tz, calendar, frame};

use crate::cut_points::{CutPoints, add_scores};
use crate::totals::totals;
use crate::{customers, orders};

pub(crate) const DEFAULT_BINS: u32 = 5;

/// Scores customers from orders or order lines: `customer_id`, `ordered_at`, `amount` and
/// optionally `order_id`.
///
/// An order with a positive total is a purchase. Frequency counts purchases, recency is local days
/// since the last one, and monetary value is the net of all orders, refunds included.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rfm {
    bins: u32,
    timezone: Tz,
    as_of: Option<NaiveDate>,
}

impl Default for Rfm {
    fn default() -> Self {
        Self { bins: DEFAULT_BINS, timezone: Tz::UTC, as_of: None }
    }
}

impl Rfm {
    /// Five scores, in UTC, as of the last order.
    pub fn new() -> Self {
        Self::default()
    }

    /// The highest score, from 2 to 100. The default is 5.
    pub fn bins(self, bins: u32) -> Self {
        Self { bins, ..self }
    }

    /// The zone in which days are counted. The default is UTC.
    pub fn timezone(self, timezone: Tz) -> Self {
        Self { timezone, ..self }
    }

    /// The last day that is seen. The default is the day of the last order.
    pub fn as_of(self, day: NaiveDate) -> Self {
        Self { as_of: Some(day), ..self }
    }

    /// A row per customer: `customer_id`, `recency_days`, `frequency`, `monetary`, `r_score`,
    /// `f_score`, `m_score`, `tenure_days`, `activity_score` and `is_new`.
    pub fn score(&self, orders: impl IntoLazy) -> Result<DataFrame> {
        check_bins(self.bins)?;
        let measures = self.measure(orders.lazy())?;
        let cut_points = CutPoints::fit(&measures, self.bins)?;
        add_scores(measures, cut_points.as_ref())
    }

    /// The cut points that [`Rfm::score`] would use, to keep for later data.
    pub fn fit(&self, orders: impl IntoLazy) -> Result<CutPoints> {
        check_bins(self.bins)?;
        CutPoints::fit(&self.measure(orders.lazy())?, self.bins)?.ok_or_else(|| {
            Error::failed("no customer has a purchase, so there are no cut points to fit")
                .fix("give orders that have a customer id and a positive amount")
        })
    }

    /// Like [`Rfm::score`], with cut points that were fitted before.
    pub fn apply(&self, cut_points: &CutPoints, orders: impl IntoLazy) -> Result<DataFrame> {
        add_scores(self.measure(orders.lazy())?, Some(cut_points))
    }

    fn measure(&self, lines: LazyFrame) -> Result<DataFrame> {
        let lines = orders::typed(lines, self.timezone)?;
        let as_of = match self.as_of {
            Some(day) => day,
            None => last_day(lines.clone())?.unwrap_or_default(),
        };
        let seen = calendar::is_before(col("ordered_at"), calendar::end_of_day(as_of, self.timezone));
        let orders = orders::combine(orders::complete(lines.filter(seen))?.0)?;
        customers::measures(totals(orders, self.timezone)?, as_of)
    }
}

pub(crate) fn check_bins(bins: u32) -> Result<()> {
    if (2..=100).contains(&bins) {
        return Ok(());
    }
    Err(Error::usage(format!("`bins` is {bins}")).fix("set `bins` to a number from 2 to 100").about("bins"))
}

fn last_day(lines: LazyFrame) -> Result<Option<NaiveDate>> {
    let last = frame::collect(lines.select([col("ordered_at").max().dt().date()]))?;
    Ok(last.column("ordered_at")?.date()?.physical().get(0).and_then(calendar::day_from_number))
}
