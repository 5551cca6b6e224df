//! Columns to points: skew reduced, then each feature scaled to mean 0 and deviation 1.

use marketkit_core::prelude::*;
use ndarray::{Array2, Axis};
use rayon::prelude::*;

const BATCH_ROWS: usize = 16_384;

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
        self.names
            .iter()
            .map(|name| Field::new(name, FieldType::Number).named_by("features"))
            .collect()
    }

    pub fn points(&self, rows: &DataFrame) -> Result<Points> {
        require_fields(rows.schema(), &self.fields())?;
        let width = self.names.len().max(1);
        let mut values = vec![f64::NAN; rows.height() * width];
        values
            .par_chunks_mut(BATCH_ROWS * width)
            .enumerate()
            .try_for_each(|(batch, values)| {
                for (feature, name) in self.names.iter().enumerate() {
                    let column = rows
                        .column(name)?
                        .slice((batch * BATCH_ROWS) as i64, BATCH_ROWS)
                        .cast(&DataType::Float64)?;
                    for (point, value) in values
                        .chunks_exact_mut(width)
                        .zip(column.rechunk().f64()?.downcast_as_array())
                    {
                        point[feature] = value
                            .filter(|value| value.is_finite())
                            .map_or(f64::NAN, |&value| self.transform(value));
                    }
                }
                PolarsResult::Ok(())
            })?;
        let is_complete: Vec<bool> = values
            .chunks_exact(width)
            .map(|point| point.iter().all(|value| !value.is_nan()))
            .collect();
        let mut is_kept = is_complete
            .iter()
            .flat_map(|&is_complete| std::iter::repeat_n(is_complete, width));
        values.retain(|_| is_kept.next() == Some(true));
        let values = Array2::from_shape_vec((values.len() / width, width), values);
        Ok(Points {
            values: values.map_err(|error| Error::failed(error.to_string()))?,
            is_complete,
        })
    }

    fn transform(&self, value: f64) -> f64 {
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
    let (values, width) = (points.as_slice().unwrap_or_default(), points.ncols());
    let mut order: Vec<(f64, usize)> = each_point(points)
        .map(|point| point[width - 1])
        .zip(0..)
        .collect();
    order.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    order
        .par_chunk_by_mut(|a, b| a.0 == b.0)
        .filter(|tied| tied.len() > 1)
        .for_each(|tied| {
            tied.par_sort_unstable_by(|a, b| {
                let pairs = values[a.1 * width..][..width]
                    .iter()
                    .zip(&values[b.1 * width..]);
                pairs
                    .map(|(a, b)| a.total_cmp(b))
                    .find(|order| order.is_ne())
                    .unwrap_or(std::cmp::Ordering::Equal)
            })
        });
    take_rows(points, order.iter().map(|&(_, row)| row))
}

/// As plain slices, which is several times faster than ndarray's rows where they are many and
/// short.
pub(crate) fn each_point(points: &Array2<f64>) -> std::slice::ChunksExact<'_, f64> {
    points
        .as_slice()
        .unwrap_or_default()
        .chunks_exact(points.ncols())
}

pub(crate) fn take_rows(
    points: &Array2<f64>,
    rows: impl ExactSizeIterator<Item = usize>,
) -> Array2<f64> {
    let (values, width) = (points.as_slice().unwrap_or_default(), points.ncols());
    let mut taken = Array2::zeros((rows.len(), width));
    for (point, row) in taken
        .as_slice_mut()
        .unwrap_or_default()
        .chunks_exact_mut(width)
        .zip(rows)
    {
        point
            .iter_mut()
            .zip(&values[row * width..])
            .for_each(|(own, value)| *own = *value);
    }
    taken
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
            means: columns()
                .map(|column| column.mean().unwrap_or(0.0))
                .collect(),
            deviations: columns().map(|column| deviation(column.std(0.0))).collect(),
        }
    }

    pub fn scale(&self, points: &mut Array2<f64>) {
        for ((mut column, mean), deviation) in points
            .axis_iter_mut(Axis(1))
            .zip(&self.means)
            .zip(&self.deviations)
        {
            column.mapv_inplace(|value| (value - mean) / deviation);
        }
    }
}
