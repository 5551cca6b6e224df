//! The margins to expect, from sizes that someone states. It reads no data, and so costs nothing.

use marketkit_core::prelude::*;

use crate::Release;
use crate::released::{largest, ratio_margin};

impl Release {
    /// For groups of each of `sizes`: `epsilon`, `people`, `people_margin`, `named_above`, and with bounds `total_margin` and `mean_margin`.
    pub fn plan(&self, sizes: &[u32]) -> Result<DataFrame> {
        self.fields()?;
        let allowance = self.allowance();
        let each = || sizes.iter().map(|&size| i128::from(size.max(1)));
        let margin = allowance.noise(1).margin()?;
        let threshold = self.has_threshold().then(|| allowance.threshold()).transpose()?;
        let mut columns = vec![
            frame::float_column("epsilon", each().map(|_| self.epsilon)),
            frame::integer_column("people", each().map(|size| size as i64)),
            frame::integer_column("people_margin", each().map(|_| margin as i64)),
            frame::integer_column("named_above", each().map(|_| threshold.map(|threshold| threshold as i64))),
        ];
        if let Some(most) = self.given_range().map(largest) {
            let total = allowance.noise(most).margin()?;
            let rounded_up = |millionths: i128| (Money(millionths).to_f64() * 100.0).ceil() / 100.0;
            columns.push(frame::float_column("total_margin", each().map(|_| rounded_up(total))));
            columns.push(frame::float_column(
                "mean_margin",
                each().map(|size| rounded_up(ratio_margin(total, margin, most, size) as i128)),
            ));
        }
        Ok(DataFrame::new_infer_height(columns)?)
    }
}
