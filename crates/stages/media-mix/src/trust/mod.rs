//! Whether to believe a fit.

mod back_test;
mod measurability;
mod next_test;
mod verdict;

pub use back_test::BackTest;
pub use measurability::Measurability;
pub use next_test::NextTest;
pub use verdict::Verdict;

use crate::Posterior;

/// Past this many channels times geos times periods, fewer refits are made.
const LARGE: usize = 50_000;

impl Posterior {
    fn is_large(&self) -> bool {
        self.effects.len() * self.panel.geos.len() * self.panel.periods > LARGE
    }
}
