//! Sums of floats whose last digits do not depend on the order of the rows or on threads.
//!
//! Sorting first would not do, since Polars drops a sort that only a sum sees. Each float is cut into
//! its whole part and its fraction, and both are added up as integers.

use marketkit_core::prelude::*;

use crate::types::map_column;

/// Four billion integers below this add up within 128 bits.
const LIMIT: f64 = (1_u128 << 94) as f64;

/// The whole part, the fraction times [`LIMIT`], and what those two cannot hold.
fn pieces(value: f64) -> (i128, i128, f64) {
    if value.abs() < LIMIT {
        let fraction = value.fract() * LIMIT;
        (value as i128, fraction as i128, fraction.fract() / LIMIT)
    } else {
        (0, 0, value)
    }
}

/// It is 0 without a value.
pub(crate) fn sum(values: Expr) -> Expr {
    let of_integers = |piece: fn(f64) -> i128| {
        let integers = map_column(values.clone(), DataType::Int128, move |values| {
            let integers: Int128Chunked = values
                .f64()?
                .apply_nonnull_values_generic(DataType::Int128, piece);
            Ok(integers.into_column())
        });
        integers.sum().cast(DataType::Float64)
    };
    let (whole, fraction) = (
        of_integers(|own| pieces(own).0),
        of_integers(|own| pieces(own).1),
    );
    let rest = map_column(values, DataType::Float64, |values| {
        Ok(values
            .f64()?
            .apply_values(|own| pieces(own).2)
            .into_column())
    });
    whole + (fraction * lit(LIMIT.recip()) + rest.sum())
}

/// Of those that are not null.
pub(crate) fn count(values: Expr) -> Expr {
    values.count().cast(DataType::Float64)
}

/// The mean of `values`, and their distances from it. Those of equal values are exactly 0.
pub(crate) fn centred(values: Expr) -> (Expr, Expr) {
    let least = values.clone().min();
    let above = values.clone() - least.clone();
    let mean = sum(above.clone()) / count(values);
    (least + mean.clone(), above - mean)
}

/// Null unless there are more values than `degrees` of freedom are lost.
pub(crate) fn variance(values: Expr, degrees: u8) -> Expr {
    let left = count(values.clone()) - lit(f64::from(degrees));
    when(left.clone().gt(lit(0.0)))
        .then(sum(centred(values).1.pow(2)) / left)
        .otherwise(lit(NULL))
}
