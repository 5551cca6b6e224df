//! What follows from the stored draws, with no refit.

mod budget;
mod forecast;
mod plan;
mod scenarios;
mod view_stage;
mod views;

use std::ops::Range;

pub use budget::{Budget, Limits};
pub use forecast::Forecast;
pub use plan::Plan;
pub use scenarios::{Scenario, Scenarios};
pub use view_stage::View;

use crate::data::Panel;

/// Draws for curves, where many levels of spend are tried.
const CURVE_DRAWS: usize = 200;

impl Panel {
    /// The lowest and the highest factor by which a channel's spend in `periods` can be multiplied,
    /// and still average a level that was seen while it is on.
    fn seen(&self, channel: usize, periods: Range<usize>) -> (f64, f64) {
        let totals: Vec<f64> = (0..self.periods)
            .map(|period| {
                self.channels[channel]
                    .spend
                    .iter()
                    .map(|spend| spend[period])
                    .sum()
            })
            .collect();
        let usual =
            crate::interval::mean(totals[periods].iter().copied().filter(|&spend| spend > 0.0));
        let (lowest, highest) = totals
            .iter()
            .fold((f64::INFINITY, 0.0_f64), |(lowest, highest), &spend| {
                (lowest.min(spend), highest.max(spend))
            });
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
