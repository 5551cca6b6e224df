//! How much more or less the treated geos spent than they would have.

use std::ops::Range;

use marketkit_core::money::Money;

use crate::data::Panel;
use crate::model::window::Split;

/// A change under this share of the usual spend is taken for chance.
const MIN_CHANGE: f64 = 0.03;

/// Over the periods of changed spend. `None` where the data has no spend, or shows no change.
pub(super) fn change(panel: &Panel, split: &Split) -> Option<f64> {
    let spend = panel.spend.as_ref()?;
    let spent = |geos: &[usize], periods: &Range<usize>| -> f64 {
        geos.iter()
            .flat_map(|&geo| &spend[geo][periods.clone()])
            .sum()
    };
    // Budgets change, so only the latest periods say what is usual.
    let test = &panel.test;
    let lately = test.start.saturating_sub(test.len().max(28))..test.start;
    let (own, others) = (
        spent(&split.treated, &lately),
        spent(&split.controls, &lately),
    );
    let others_now = spent(&split.controls, test);
    let usual = if others > 0.0 {
        own * others_now / others
    } else {
        // Where spend began in the controls alone, the treated geos went without their share of it.
        let size = panel.total(&split.treated, lately.clone())
            / panel.total(&split.controls, lately.clone());
        own * test.len() as f64 / lately.len() as f64
            + if size.is_finite() {
                size * others_now
            } else {
                0.0
            }
    };
    Some(Money::from_f64(spent(&split.treated, test) - usual).to_f64())
        .filter(|change| change.abs() > MIN_CHANGE * usual.abs())
}
