//! What follows from the stored draws, with no refit.

mod budget;
mod forecast;
mod future;
mod plan;
mod scenarios;
mod split;
mod view_stage;
mod views;

use std::ops::Range;

pub use budget::{Budget, Limits};
pub use forecast::Forecast;
pub use future::{Commitment, FuturePlan, PlanReview, Planned, PriceChange};
pub use plan::Plan;
pub use scenarios::{Scenario, Scenarios};
pub use view_stage::View;

use crate::data::Panel;
use crate::interval::mean;

/// Draws for curves, where many levels of spend are tried.
const CURVE_DRAWS: usize = 200;

/// The lowest and the highest of some amounts of spend.
fn extremes(spends: impl Iterator<Item = f64>) -> (f64, f64) {
    spends.fold((f64::INFINITY, 0.0), |(lowest, highest), spend| {
        (lowest.min(spend), highest.max(spend))
    })
}

impl Panel {
    /// A channel's spend in all geos on each of `periods`.
    fn totals(&self, channel: usize, periods: Range<usize>) -> impl Iterator<Item = f64> {
        let geos = &self.channels[channel].spend;
        periods.map(|period| geos.iter().map(|spend| spend[period]).sum())
    }

    /// The lowest and the highest factor by which a channel's spend in `periods` can be multiplied,
    /// and still average a level that was seen while it is on.
    fn seen(&self, channel: usize, periods: Range<usize>) -> (f64, f64) {
        let usual = mean(self.totals(channel, periods).filter(|&spend| spend > 0.0));
        let (lowest, highest) = extremes(self.totals(channel, 0..self.periods));
        if usual > 0.0 {
            ((lowest / usual).min(1.0), (highest / usual).max(1.0))
        } else {
            (1.0, 1.0)
        }
    }

    /// Whether returns can be set against spend. `sales` can be units, but those would seldom
    /// exceed the spend.
    pub(crate) fn is_money(&self) -> bool {
        let words = marketkit_core::words::split(&self.kpi_name);
        let has = |wanted: &str| {
            words
                .iter()
                .any(|word| wanted.split(' ').any(|own| own == word))
        };
        let kpi: f64 = self.kpi.iter().flatten().flatten().sum();
        let spend: f64 = self
            .channels
            .iter()
            .map(|channel| channel.spend_in(0..self.periods))
            .sum();
        let is_named = has("revenue turnover umsatz gmv profit margin")
            || (has("sales ventas vendas ventes") && kpi > spend);
        self.value.is_some() || (is_named && !has("units unit volume count number quantity qty"))
    }

    /// What returns are in.
    fn unit(&self) -> &str {
        if self.value.is_some() {
            "value"
        } else {
            &self.kpi_name
        }
    }
}
