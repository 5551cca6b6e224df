//! Columns to points: skew tamed, then each feature scaled to mean 0 and deviation 1.

use marketkit_core::polars::prelude::*;
use marketkit_core::{Field, FieldType, Result, require_fields};
use ndarray::{Array2, Axis};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long tails are tamed before scaling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Skew {
    /// ln(1 + x), mirrored for negative values.
    #[default]
    Log,
    /// Values as they are.
    None,
}

/// Which columns make a point, and how each value is transformed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Features {
    pub names: Vec<String>,
    pub skew: Skew,
    pub floor: Option<f64>,
}

/// The rows that have a finite value for every feature.
pub(crate) struct Points {
    pub values: Array2<f64>,
    /// For each row of the frame, whether it is among `values`.
    pub is_complete: Vec<bool>,
}

impl Features {
    pub fn fields(&self) -> Vec<Field> {
        self.names.iter().map(|name| Field::new(name, FieldType::Number).named_by("features")).collect()
    }

    pub fn points(&self, rows: &DataFrame) -> Result<Points> {
        require_fields(rows.schema(), &self.fields())?;
        let mut values = Array2::from_elem((rows.height(), self.names.len()), f64::NAN);
        for (name, mut target) in self.names.iter().zip(values.columns_mut()) {
            let column = rows.column(name)?.cast(&DataType::Float64)?;
            for (slot, value) in target.iter_mut().zip(column.f64()?.iter()) {
                *slot = value.filter(|value| value.is_finite()).map_or(f64::NAN, |value| self.tame(value));
            }
        }
        let is_complete: Vec<bool> =
            values.rows().into_iter().map(|row| row.iter().all(|value| !value.is_nan())).collect();
        let kept: Vec<usize> = (0..rows.height()).filter(|&row| is_complete[row]).collect();
        Ok(Points { values: take_rows(&values, &kept), is_complete })
    }

    fn tame(&self, value: f64) -> f64 {
        let value = self.floor.map_or(value, |floor| value.max(floor));
        // Adding zero turns -0 into 0, so that equal values sort as equal.
        0.0 + match self.skew {
            Skew::Log => value.abs().ln_1p().copysign(value),
            Skew::None => value,
        }
    }
}

/// The points in an order of their own, so that sums and seeded draws ignore the order of rows.
pub(crate) fn in_canonical_order(points: &Array2<f64>) -> Array2<f64> {
    let mut order: Vec<(f64, usize)> = points.column(points.ncols() - 1).iter().copied().zip(0..).collect();
    order.par_sort_unstable_by(|a, b| {
        a.0.total_cmp(&b.0).then_with(|| {
            let pairs = points.row(a.1).into_iter().zip(points.row(b.1));
            pairs.map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        })
    });
    take_rows(points, &order.into_iter().map(|(_, row)| row).collect::<Vec<_>>())
}

/// Several times faster than ndarray's `select` for many short rows.
pub(crate) fn take_rows(points: &Array2<f64>, rows: &[usize]) -> Array2<f64> {
    Array2::from_shape_fn((rows.len(), points.ncols()), |(row, column)| points[[rows[row], column]])
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaler {
    means: Vec<f64>,
    deviations: Vec<f64>,
}

impl Scaler {
    pub fn fit(points: &Array2<f64>) -> Self {
        let columns = || points.axis_iter(Axis(1));
        // A constant feature stays at zero and so has no say.
        let deviation = |deviation: f64| if deviation > 1e-12 { deviation } else { 1.0 };
        Self {
            means: columns().map(|column| column.mean().unwrap_or(0.0)).collect(),
            deviations: columns().map(|column| deviation(column.std(0.0))).collect(),
        }
    }

    pub fn scale(&self, points: &mut Array2<f64>) {
        for ((mut column, mean), deviation) in points.axis_iter_mut(Axis(1)).zip(&self.means).zip(&self.deviations) {
            column.mapv_inplace(|value| (value - mean) / deviation);
        }
    }
}
